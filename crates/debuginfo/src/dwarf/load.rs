//! From an image's sections to the list of units.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use gimli::{RunTimeEndian, SectionId, UnitHeader, UnitType};
use memlens_image::{Image, Member, Members};
use memlens_model::{Endian, Platform, Producer};
use rayon::prelude::*;

use super::entry::Die;
use super::places::Holder;
use super::{Dwarf, File, Slice, UnitSlot};
use crate::Error;

/// The sections that types and statics need, the largest first so that it starts inflating first.
const SECTIONS: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugTypes,
    SectionId::DebugAbbrev,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugAddr,
    SectionId::DebugCuIndex,
    SectionId::DebugTuIndex,
];

/// A split file is not kept, so what its functions need is loaded with the rest.
const SPLIT_LISTS: [SectionId; 3] = [SectionId::DebugLocLists, SectionId::DebugLoc, SectionId::DebugRngLists];

/// Bytes of an image, to be read in its byte order.
pub fn slice_of<'s>(image: &Image<'_>, bytes: &'s [u8]) -> Slice<'s> {
    let endian = match image.target().endian {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    };
    Slice::new(bytes, endian)
}

/// The debug sections of one image.
pub struct Sections<'s> {
    loaded: Vec<(SectionId, &'s [u8])>,
    endian: RunTimeEndian,
}

impl<'s> Sections<'s> {
    /// Loads the plain sections, or with `split` the `.dwo` ones.
    pub fn load(image: &Image<'s>, split: bool) -> Result<Self, memlens_image::Error> {
        let load = |&id: &SectionId| {
            let name = if split { id.dwo_name() } else { Some(id.name()) };
            Ok((id, name.map_or(Ok(&[][..]), |name| image.debug_section(name))?))
        };
        let lists = if split { &SPLIT_LISTS[..] } else { &[] };
        let loaded: Vec<Result<_, memlens_image::Error>> =
            SECTIONS.par_iter().chain(lists).with_max_len(1).map(load).collect();
        Ok(Self::of(image, loaded.into_iter().collect::<Result<_, _>>()?))
    }

    pub fn of(image: &Image<'s>, loaded: Vec<(SectionId, &'s [u8])>) -> Self {
        Self { loaded, endian: gimli::Reader::endian(&slice_of(image, &[])) }
    }

    pub fn get(&self, wanted: SectionId) -> Slice<'s> {
        let found = self.loaded.iter().find(|(id, _)| *id == wanted);
        Slice::new(found.map_or(&[], |(_, bytes)| bytes), self.endian)
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Slice<'s>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.get(id)));
        dwarf
    }
}

impl<'s> Dwarf<'s> {
    /// Loads the DWARF that `holder` has for `program`; they are often one file.
    pub fn load(program: &Image<'s>, holder: &Image<'s>) -> Result<Self, Error> {
        let mut dwarf = Self::empty(program);
        dwarf.add_holder(Holder::whole(holder), Sections::load(holder, false)?, program)?;
        Ok(dwarf.indexed())
    }

    /// Loads the DWARF of the files that `program` is made of, if they have any. One that fails hides no other.
    pub fn of_members(program: &Image<'s>, members: &Members<'s>) -> Option<Self> {
        let mut dwarf = Self::empty(program);
        let load = |member: &Member<'s>| {
            let holder = member.debug_holder();
            holder.has_section(".debug_info").then(|| (Sections::load(&holder, false), holder))
        };
        let loaded: Vec<_> = members.usable.par_iter().map(load).collect();
        let mut errors = members.refused.clone();
        for (member, loaded) in members.usable.iter().zip(loaded) {
            let Some((sections, holder)) = loaded else { continue };
            let holder = Holder::member(member, &holder);
            errors.extend(sections.and_then(|own| dwarf.add_holder(holder, own, &member.image)).err());
        }
        if dwarf.holders.is_empty() && errors.len() == members.refused.len() {
            return None;
        }
        errors.iter().for_each(|error| dwarf.report(error.path.display().to_string(), &error.cause));
        Some(dwarf.indexed())
    }

    fn empty(program: &Image<'s>) -> Self {
        Self {
            target: program.target(),
            program: program.clone(),
            holders: Vec::new(),
            threads: OnceLock::new(),
            files: Vec::new(),
            units: Vec::new(),
            supplement: None,
            has_partial_units: false,
            signatures: HashMap::default(),
            definitions: OnceLock::new(),
            definitions_by_name: OnceLock::new(),
            problems: Mutex::default(),
        }
    }

    /// Adds a file with its plain sections, and the files that it leads to. `owner` is what it describes.
    fn add_holder(
        &mut self,
        holder: Holder<'s>,
        sections: Sections<'s>,
        owner: &Image<'s>,
    ) -> Result<(), memlens_image::Error> {
        let (image, is_alone) = (&holder.image.clone(), holder.name.is_none());
        self.holders.push(holder);
        if !image.has_section(".debug_info") {
            return self.add_lone_split_file(image);
        }
        let mut sections = sections.dwarf();
        if let Some(shared) = image.supplementary_file()? {
            let shared = Sections::load(&shared, false)?;
            sections.set_sup(shared.dwarf());
            self.supplement = Some(self.files.len());
            self.add_file(shared.dwarf(), false, None);
        }
        let main = self.files.len();
        self.add_file(sections, is_alone && !image.is_object(), None);
        // Apple's tools have skeletons only for clang's modules, which dsymutil copies in.
        if self.target.platform != Platform::Apple {
            self.add_split_units(main, owner, image);
        }
        Ok(())
    }

    fn indexed(mut self) -> Self {
        self.share_abbreviations();
        self.follow_imports();
        self
    }

    /// Lists the units of a set of sections.
    pub(super) fn add_file(
        &mut self,
        sections: gimli::Dwarf<Slice<'s>>,
        merged_strings: bool,
        skeleton: Option<usize>,
    ) {
        let first = self.units.len();
        self.add_units(recovering_headers(sections.debug_info), ".debug_info", skeleton);
        let units = first..self.units.len();
        self.add_units(sections.type_units(), ".debug_types", skeleton);
        self.files.push(File {
            sections,
            holder: self.holders.len() - 1,
            units,
            merged_strings,
            folders: OnceLock::new(),
        });
    }

    fn add_units(
        &mut self,
        headers: impl Iterator<Item = gimli::Result<UnitHeader<Slice<'s>>>>,
        section: &str,
        skeleton: Option<usize>,
    ) {
        let mut end = 0;
        for header in headers {
            let lost = || format!("{section} at {end:#x}");
            let header = match header {
                Ok(header) => header,
                Err(error) => {
                    self.report(lost(), format_args!("a unit's header is damaged: {error}"));
                    continue;
                }
            };
            if self.units.len() + 1 >= 1 << Die::UNIT_BITS
                || header.length_including_self() >= u32::MAX as usize
            {
                return self.report(lost(), "over 67 million units, or a unit of over 4 GB");
            }
            end = header.offset().0 + header.length_including_self();
            let mut listed = true;
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = header.type_()
            {
                let die = Die { unit: self.units.len() as u32, offset: type_offset.0 as u32 };
                listed = *self.signatures.entry(type_signature.0).or_insert(die) == die;
            }
            self.units.push(UnitSlot {
                file: self.files.len(),
                header,
                shared_shapes: None,
                skeleton,
                inherited: Producer::default(),
                importer: None,
                partial_units: Vec::new(),
                listed,
                outline: OnceLock::new(),
                microsoft_names: OnceLock::new(),
                functions: OnceLock::new(),
            });
        }
    }

    fn share_abbreviations(&mut self) {
        let mut users: HashMap<_, Vec<usize>> = HashMap::default();
        for (index, slot) in self.units.iter().enumerate() {
            let table = gimli::Section::reader(&self.files[slot.file].sections.debug_abbrev).slice().as_ptr();
            users
                .entry((table, slot.header.debug_abbrev_offset().0, slot.header.encoding()))
                .or_default()
                .push(index);
        }
        for users in users.into_values().filter(|users| users.len() > 1) {
            let shapes = Arc::new(OnceLock::new());
            for index in users {
                self.units[index].shared_shapes = Some(Arc::clone(&shapes));
            }
        }
    }
}

/// The headers of a section's units. After a damaged one it goes on from the next place where a header
/// leads to another, or to the end.
fn recovering_headers(
    section: gimli::DebugInfo<Slice<'_>>,
) -> impl Iterator<Item = gimli::Result<UnitHeader<Slice<'_>>>> {
    let length = gimli::Section::reader(&section).len();
    let header_at = move |offset| section.header_from_offset(gimli::DebugInfoOffset(offset));
    let end_of = move |offset| header_at(offset).ok().map(|header| offset + header.length_including_self());
    let mut offset = 0;
    std::iter::from_fn(move || {
        let header = (offset < length).then(|| header_at(offset))?;
        let is_sound =
            |start: &usize| end_of(*start).is_some_and(|end| end == length || end_of(end).is_some());
        offset = end_of(offset).or_else(|| (offset + 1..length).find(is_sound)).unwrap_or(length);
        Some(header)
    })
}
