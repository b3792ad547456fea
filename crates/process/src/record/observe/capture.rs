//! Brings the writer's copy of memory up to date with the process.
//!
//! Only pages that the kernel reports as written are read and compared with the copy. A mapping that cannot
//! be watched, or that other processes share, is compared each time.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::maps::{self, Listed};
use super::memory::LiveMemory;
use super::pages::Pages;
use super::ranges::{self, union, within, without};
use super::secrets::{FILLER, Secrets, WINDOW};
use crate::format::{Call, Mapping, Origin, PAGE_SIZE, Source, by_page};
use crate::writer::Writer;

/// How much is read at a time.
const PIECE_SIZE: u64 = 1 << 20;

/// A larger file, or shared area, would have to be read whole although little of it may be used.
const MAX_READ_WHOLE: u64 = 64 << 20;

/// Files that are not the program's data, or that reading would disturb.
const FOREIGN_FILES: [&str; 5] = ["/usr/lib/", "/usr/share/locale/", "/etc/ld.so", "/sys/", "anon_inode:"];

/// Who is answerable for the changes that are found.
pub struct Blame<'b> {
    pub thread: u32,
    pub origin: Origin,
    pub by: Option<Call>,
    /// The stack below this address has been libraries' alone.
    pub stack: u64,
    /// Bytes that are known to have been written, whether or not they changed.
    pub exact: Vec<Range<u64>>,
    /// Bytes that the kernel may be writing for other threads.
    pub busy: Vec<Range<u64>>,
    /// Where modules are loaded.
    pub modules: &'b [Range<u64>],
}

pub struct Capture {
    pages: Pages,
    pub secrets: Secrets,
    regions: Vec<Mapping>,
    recorded: Vec<Range<u64>>,
    /// What is compared each time, and whether even its untouched pages are.
    polled: Vec<(Range<u64>, bool)>,
    may_have_moved: bool,
    /// Pages whose contents the kernel has dropped or replaced.
    stale: Vec<Range<u64>>,
    /// The true values of the bytes that were recorded as [`FILLER`].
    hidden: BTreeMap<u64, u8>,
    /// Where the program's arguments lie, which are no secret.
    arguments: Range<u64>,
    buffer: Vec<u8>,
}

/// One comparison of memory with the writer's copy.
struct Pass<'p> {
    memory: &'p LiveMemory,
    writer: &'p mut Writer,
    by: Option<Call>,
    scratch: Vec<Range<u64>>,
}

impl Capture {
    pub fn new(pages: Pages, secrets: Secrets, arguments: Range<u64>) -> Self {
        let (regions, recorded, polled, stale, hidden) = Default::default();
        let buffer = vec![0; PIECE_SIZE as usize];
        Self {
            pages,
            secrets,
            regions,
            recorded,
            polled,
            may_have_moved: true,
            stale,
            hidden,
            arguments,
            buffer,
        }
    }

    /// Notes that the mappings may have changed, and that the pages of `lost` no longer hold what they did.
    pub fn remapped(&mut self, lost: Range<u64>) {
        self.may_have_moved = true;
        if within(&self.recorded, &lost).next().is_some() {
            self.stale.push(lost.start..lost.end.next_multiple_of(PAGE_SIZE));
            self.stale = union(std::mem::take(&mut self.stale));
        }
    }

    /// Notes where the heap now ends. What lay above reads as zero if it grows again.
    pub fn heap_ends_at(&mut self, end: u64) {
        let heap = self.regions.iter().rfind(|region| region.source == Source::Heap);
        self.remapped(end.next_multiple_of(PAGE_SIZE)..heap.map_or(0, |heap| heap.range.end));
    }

    /// Notes an instruction's store, which the writer has been given, and says whether it is in a known region.
    pub fn stored(&mut self, range: Range<u64>) -> bool {
        self.hidden.extract_if(range.clone(), |_, _| true).for_each(drop);
        let is_known = ranges::contains(&self.recorded, range.start);
        self.may_have_moved |=
            !is_known && !self.regions.iter().any(|region| region.range.contains(&range.start));
        !self.may_have_moved
    }

    /// Records every change since the last call.
    pub fn update(&mut self, memory: &LiveMemory, writer: &mut Writer, blame: Blame) -> io::Result<()> {
        let mut pass = Pass { memory, writer, by: blame.by, scratch: Vec::new() };
        let mut written = self.pages.written()?;
        // A stack grows without a system call.
        let has_grown = !without(&written, &self.recorded).is_empty()
            || self.polled.iter().any(|(range, _)| range.contains(&blame.stack));
        let fresh =
            if self.may_have_moved || has_grown { self.list_regions(&mut pass, &blame)? } else { Vec::new() };
        pass.scratch = self.scratch(pass.writer.steps(), &blame);
        for (range, is_filled) in fresh {
            match is_filled {
                true => self.compare(&mut pass, Origin::Mapping, range, false),
                false => written.extend(self.pages.resident(&range)?),
            }
        }
        for (range, is_filled) in &self.polled {
            written.extend(if *is_filled { vec![range.clone()] } else { self.pages.resident(range)? });
        }
        let (exact, changed) = (union(blame.exact), without(&union(written), &union(blame.busy)));
        for (set, is_exact) in [(exact, true), (changed, false)] {
            let parts: Vec<_> = set.iter().flat_map(|range| within(&self.recorded, range)).collect();
            parts.into_iter().for_each(|part| self.compare(&mut pass, blame.origin, part, is_exact));
        }
        Ok(())
    }

    /// Where libraries may have left parts of the environment.
    fn scratch(&self, steps: u64, blame: &Blame) -> Vec<Range<u64>> {
        let stack = self.regions.iter().find(|region| region.range.contains(&blame.stack));
        let mut scratch: Vec<_> = stack.map(|stack| stack.range.start..blame.stack).into_iter().collect();
        if steps == 0 {
            // The loader has taken some variables apart, on the stack and in its own memory.
            let is_loaders = |region: &&Mapping| matches!(region.source, Source::Stack | Source::Anonymous);
            let all =
                union(self.regions.iter().filter(is_loaders).map(|region| region.range.clone()).collect());
            let public = blame.modules.iter().take(1).cloned().chain(Some(self.arguments.start..u64::MAX));
            scratch.extend(without(&all, &union(public.collect())));
        }
        union(scratch)
    }

    /// Rereads the mappings. Gives the parts that are newly recorded, and whether each may hold bytes that
    /// this process has not touched.
    fn list_regions(&mut self, pass: &mut Pass, blame: &Blame) -> io::Result<Vec<(Range<u64>, bool)>> {
        let mut listed = maps::read(blame.thread)?;
        let kept = without(&self.recorded, &std::mem::take(&mut self.stale));
        let mut fresh = Vec::new();
        self.polled.clear();
        for place in 0..listed.len() {
            let Listed { mapping, shared } = &listed[place];
            let range = mapping.range.clone();
            if within(&kept, &range).next().is_none()
                && !is_worth_recording(mapping, listed.get(place + 1), blame.modules)
            {
                continue;
            }
            let is_shared = *shared && range.end - range.start <= MAX_READ_WHOLE;
            if !self.pages.watch(&range) && mapping.write || is_shared {
                self.polled.push((range.clone(), is_shared));
            }
            let is_filled = is_shared || matches!(mapping.source, Source::File(..));
            fresh.extend(without(&[range], &kept).into_iter().map(|part| (part, is_filled)));
            listed[place].mapping.recorded = true;
        }
        self.regions = listed.into_iter().map(|listed| listed.mapping).collect();
        let recorded =
            self.regions.iter().filter(|region| region.recorded).map(|region| region.range.clone());
        let old = std::mem::replace(&mut self.recorded, union(recorded.collect()));
        for lost in union([without(&old, &kept), without(&old, &self.recorded)].concat()) {
            self.hidden.extract_if(lost.clone(), |_, _| true).for_each(drop);
            pass.writer.clear(pass.by, lost);
        }
        pass.writer.regions(self.regions.clone());
        self.may_have_moved = false;
        Ok(fresh)
    }

    /// Records the bytes of a range that differ from the writer's, or all of them if `is_exact`.
    fn compare(&mut self, pass: &mut Pass, origin: Origin, range: Range<u64>, is_exact: bool) {
        for start in range.clone().step_by(PIECE_SIZE as usize) {
            let size = PIECE_SIZE.min(range.end - start) as usize;
            let live = pass.memory.read(start, &mut self.buffer[..size]);
            let here = start..start + live.len() as u64;
            let offset = |address: u64| (address - start) as usize;
            self.hidden
                .extract_if(here.clone(), |at, byte| is_exact || live[offset(*at)] != *byte)
                .for_each(drop);
            let still_hidden: Vec<_> = self.hidden.range(here).map(|(at, _)| offset(*at)).collect();
            still_hidden.into_iter().for_each(|at| live[at] = FILLER);
            // Nobody asks which bytes of a new mapping, or of the first moment, were zero already.
            let is_coarse = origin == Origin::Mapping || pass.writer.steps() == 0;
            let runs = match is_exact {
                true => std::iter::once(0..live.len()).collect(),
                false => differences(pass.writer, start, live, is_coarse),
            };
            for group in runs.chunk_by(|run, next| next.start - run.end < 8 * WINDOW) {
                let around = group[0].start.saturating_sub(WINDOW)
                    ..live.len().min(group[group.len() - 1].end + WINDOW);
                let mut shown = live[around.clone()].to_vec();
                self.secrets.hide(start + around.start as u64, &mut shown, &pass.scratch);
                for run in group {
                    let (address, shown) =
                        (start + run.start as u64, &shown[run.start - around.start..][..run.len()]);
                    if *shown != live[run.clone()] {
                        let pairs = (address..).zip(live[run.clone()].iter().zip(shown));
                        self.hidden.extend(
                            pairs.filter(|(_, (live, shown))| live != shown).map(|(at, pair)| (at, *pair.0)),
                        );
                    }
                    pass.writer.write(origin, pass.by, address, shown);
                }
            }
        }
    }
}

fn is_worth_recording(mapping: &Mapping, next: Option<&Listed>, modules: &[Range<u64>]) -> bool {
    match &mapping.source {
        Source::Kernel(_) => false,
        _ if !mapping.read && !mapping.write => false,
        // The loader fills in the part before a module's variables, and then makes it read-only.
        Source::File(..) if modules.iter().any(|module| module.contains(&mapping.range.start)) => {
            mapping.write || !mapping.execute && next.is_some_and(|next| next.mapping.write)
        }
        Source::File(path, _) => {
            let is_device = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
            let is_foreign = is_device || FOREIGN_FILES.iter().any(|start| path.starts_with(start));
            !is_foreign && mapping.range.end - mapping.range.start <= MAX_READ_WHOLE
        }
        _ => true,
    }
}

/// The runs of `live`, which lies at `address`, that differ from the writer's copy; or the pages that do.
fn differences(writer: &Writer, address: u64, live: &[u8], whole_pages: bool) -> Vec<Range<usize>> {
    const STRIDE: usize = 64;
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut add = |new: Range<usize>| match runs.last_mut() {
        Some(last) if last.end == new.start => last.end = new.end,
        _ => runs.push(new),
    };
    for (number, within, part) in by_page(address, live.len()) {
        let (old, new) = (&writer.memory().page(number)[within], &live[part.clone()]);
        if old == new {
            continue;
        } else if whole_pages {
            add(part);
            continue;
        }
        for (first, (old, new)) in
            (part.start..).step_by(STRIDE).zip(old.chunks(STRIDE).zip(new.chunks(STRIDE)))
        {
            if old != new {
                (first..)
                    .zip(old.iter().zip(new))
                    .filter(|(_, (old, new))| old != new)
                    .for_each(|(at, _)| add(at..at + 1));
            }
        }
    }
    runs
}
