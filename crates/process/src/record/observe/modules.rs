//! The modules that are loaded: their own code, the ways into it, and the functions that are watched.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use memlens_image::{Image, Store};
use memlens_isa::Footprint;
use memlens_model::{Address, FixupValue, Memory, Role, SymbolKind};

use super::maps::Listed;
use super::memory::{LiveMemory, Peek};
use super::routines::{self, Routine};
use super::{outline, ranges};
use crate::allocators::{self, Service};
use crate::format::{Family, FileRole, Library, PAGE_SIZE, Source, overlap};
use crate::record::{Error, Guide, Survey};
use crate::writer::Writer;

/// The addresses at which an engine must get control.
#[derive(Default)]
pub struct Stops {
    /// Every place at which other code can enter own code, but for the return from a signal's handler.
    pub entrances: Vec<u64>,
    pub allocators: HashMap<u64, (Family, Service)>,
    /// `getenv` and its like.
    pub lookups: Vec<u64>,
    pub from: Vec<u64>,
    pub until: Vec<u64>,
}

impl Stops {
    /// Whether there is anything to do at an instruction, once recording has begun.
    pub fn is_watched(&self, pc: u64) -> bool {
        self.allocators.contains_key(&pc) || self.lookups.contains(&pc) || self.until.contains(&pc)
    }
}

#[derive(Default)]
pub struct Modules {
    /// Where each is, the program first.
    pub ranges: Vec<Range<u64>>,
    pub stops: Stops,
    own: Vec<Range<u64>>,
    /// Routines by their addresses, and by those of the GOT's slots for them.
    routines: HashMap<u64, Routine>,
    routine_slots: Vec<(u64, Routine)>,
    /// What the places that own code has jumped to turned out to be.
    targets: HashMap<u64, Option<Routine>>,
    embedded: HashSet<String>,
}

impl Modules {
    pub fn is_own(&self, address: u64) -> bool {
        ranges::contains(&self.own, address)
    }

    pub fn are_in_one(&self, a: u64, b: u64) -> bool {
        self.ranges.iter().any(|module| module.contains(&a) && module.contains(&b))
    }

    /// Takes in the modules whose code has been mapped since the last call.
    pub fn discover(
        &mut self,
        thread: u32,
        memory: &LiveMemory,
        guide: &mut dyn Guide,
        writer: &mut Writer,
    ) -> Result<(), Error> {
        let program = std::fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
        let mut code = memory.mappings()?;
        code.retain(|listed| listed.mapping.execute);
        code.sort_by_key(|listed| listed.file != program);
        for listed in code {
            if !self.ranges.iter().any(|module| module.contains(&listed.mapping.range.start)) {
                // A file that is not a module, or is gone, stays a plain mapping.
                self.load(&listed, listed.file == program, guide, writer).transpose()?;
            }
        }
        Ok(())
    }

    fn load(
        &mut self,
        Listed { mapping, file, .. }: &Listed,
        is_program: bool,
        guide: &mut dyn Guide,
        writer: &mut Writer,
    ) -> Option<Result<(), Error>> {
        let Source::File(path, offset) = &mapping.source else { return None };
        let store = Store::default();
        let image = Image::open(&store, file).ok()?;
        let binary = image.binary().ok()?;
        let page = |address: u64| address - address % PAGE_SIZE;
        let mut code = binary.segments.iter().filter(|segment| segment.permissions.execute);
        let mapped = code.find(|segment| page(segment.file_offset.0) == *offset)?;
        let bias = mapping.range.start.wrapping_sub(page(mapped.address.0));
        let moved = |address: Address| address.0.wrapping_add(bias);
        let start = binary.segments.iter().map(|segment| page(moved(segment.address))).min()?;
        let end =
            binary.segments.iter().map(|segment| moved(segment.address.plus(segment.memory_size))).max()?;

        let survey = match guide.survey(&image, is_program) {
            Ok(survey) => survey,
            Err(reason) => return Some(Err(Error::Refused(reason))),
        };
        let is_whole = is_program || !survey.own.is_empty();
        self.embed(&store, is_whole, &survey, writer);
        let build_id = image.build_id().map(Vec::from);
        writer.load(Library { path: path.clone(), build_id, bias, range: start..end });
        self.ranges.push(start..end);

        let debug_file = is_whole.then(|| image.separate_debug_file().ok()?).flatten();
        for symbol in image.symbols(&binary, debug_file.as_ref()).unwrap_or_default() {
            let address = moved(symbol.address);
            if symbol.kind == SymbolKind::Function && binary.section(symbol.section).role != Role::Stubs {
                // A static link leaves the allocator local to a position-independent program.
                let is_shared = symbol.global || !survey.own.iter().any(|own| own.start == symbol.address);
                if let Some(function) = allocators::recognise(&symbol.name).filter(|_| is_shared) {
                    self.stops.allocators.insert(address, function);
                }
                self.stops
                    .lookups
                    .extend(matches!(&*symbol.name, "getenv" | "secure_getenv").then_some(address));
                self.routines.extend(routines::recognise(&symbol.name).map(|routine| (address, routine)));
            }
        }
        if is_whole {
            let memory = image.memory(&binary).ok()?;
            for fixup in memory.fixups(Address(0), u64::MAX) {
                if let FixupValue::Import(symbol, 0) = &fixup.value
                    && memory
                        .section_at(fixup.address)
                        .is_some_and(|(_, section)| section.role == Role::AddressTable)
                {
                    self.routine_slots
                        .extend(routines::recognise(symbol).map(|routine| (moved(fixup.address), routine)));
                }
            }
            self.add_own(survey, &memory, bias);
        }
        Some(Ok(()))
    }

    fn add_own(&mut self, survey: Survey, memory: &dyn Memory, bias: u64) {
        let moved = |address: Address| address.0.wrapping_add(bias);
        let mut entrances: Vec<_> = survey.landing_pads.into_iter().map(moved).collect();
        for range in survey.own {
            let mut code = vec![0; range.end.offset_from(range.start).unwrap_or(0) as usize];
            if memory.read(range.start.0, &mut code) {
                entrances.push(moved(range.start));
                entrances.extend(Footprint::return_addresses(&code, moved(range.start)));
                self.own.push(moved(range.start)..moved(range.end));
            }
        }
        self.own = ranges::union(std::mem::take(&mut self.own));
        entrances.retain(|address| self.is_own(*address));
        self.stops.entrances.append(&mut entrances);
        self.stops.from.extend(survey.from.into_iter().map(moved));
        self.stops.until.extend(survey.until.into_iter().map(moved));
    }

    /// Embeds a module, which is the first file of its store, and for own code the other files and the sources.
    fn embed(&mut self, store: &Store, is_whole: bool, survey: &Survey, writer: &mut Writer) {
        let mut add = |role, path: &str, bytes: &[u8]| {
            if self.embedded.insert(path.to_owned()) {
                writer.embed(role, path, bytes);
            }
        };
        for (place, (path, bytes)) in store.mapped().enumerate() {
            let path = path.to_string_lossy();
            match (place, is_whole) {
                (0, true) => add(FileRole::Own, &path, bytes),
                (0, false) => outline::outline(bytes)
                    .into_iter()
                    .for_each(|outline| add(FileRole::Outline, &path, &outline)),
                (_, true) => add(FileRole::Companion, &path, bytes),
                (_, false) => {}
            }
        }
        survey.sources.iter().for_each(|(path, text)| add(FileRole::Source, path, text));
    }

    /// Forgets the modules that start in an unmapped range, and says whether there were any.
    pub fn unload(&mut self, gone: &Range<u64>, writer: &mut Writer) -> bool {
        let is_gone = |module: &mut Range<u64>| gone.contains(&module.start);
        if self.ranges.extract_if(.., is_gone).map(|module| writer.unload(module.start)).count() == 0 {
            return false;
        }
        let Stops { entrances, allocators, lookups, from, until } = &mut self.stops;
        [entrances, lookups, from, until]
            .into_iter()
            .for_each(|list| list.retain(|address| !gone.contains(address)));
        allocators.retain(|address, _| !gone.contains(address));
        self.own.retain(|range| overlap(range, gone).is_none());
        self.routines.retain(|address, _| !gone.contains(address));
        self.routine_slots.retain(|(slot, _)| !gone.contains(slot));
        self.targets.clear();
        true
    }

    /// The routine that a jump to `target` leads to.
    pub fn routine_at(&mut self, target: u64, memory: &LiveMemory) -> Option<Routine> {
        *self.targets.entry(target).or_insert_with(|| {
            let through = Footprint::slot_of_stub(memory.read(target, &mut [0; 16]), target);
            let function = through.map_or(target, |slot| memory.word(slot));
            let leads_there =
                |(slot, _): &&(u64, Routine)| through == Some(*slot) || memory.word(*slot) == function;
            self.routine_slots
                .iter()
                .find(leads_there)
                .map(|(_, routine)| routine)
                .or(self.routines.get(&function))
                .copied()
        })
    }
}
