//! An open unit: what its root entry says, and the strings and units that its entries refer to.

use std::cell::OnceCell;
use std::fmt::Display;
use std::sync::Arc;

use gimli::{AttributeValue, Reader, RunTimeEndian, Section, UnitType};
use memlens_model::{Compiler, Language, Name, Producer};

use super::abbreviations::Shapes;
use super::entry::{Die, Entry, Step};
use super::files::FileTable;
use super::places::Holder;
use super::{Dwarf, Slice, UnitSlot};

/// A unit whose entries can be read.
pub struct Unit<'d, 's> {
    pub dwarf: &'d Dwarf<'s>,
    pub slot: &'d UnitSlot<'s>,
    pub holder: &'d Holder<'s>,
    pub sections: &'d gimli::Dwarf<Slice<'s>>,
    pub index: u32,
    /// gimli's view, without the line program, which a scan does not need.
    pub raw: gimli::Unit<Slice<'s>, usize>,
    /// The whole unit, so that an offset in it is an index.
    pub bytes: &'s [u8],
    pub strings: &'s [u8],
    pub endian: RunTimeEndian,
    pub shapes: Arc<Shapes>,
    pub merged_strings: bool,
    pub producer: Producer,
    /// The file that holds its line table, and the table's offset there.
    pub lines: Option<(usize, gimli::DebugLineOffset)>,
    pub file_table: OnceCell<Option<FileTable<'s>>>,
}

impl<'d, 's> Unit<'d, 's> {
    /// Opens a unit, or reports why it cannot be.
    pub fn open(dwarf: &'d Dwarf<'s>, index: usize) -> Option<Self> {
        let slot = dwarf.units.get(index)?;
        let report = |error| dwarf.report(dwarf.unnamed(slot), error);
        let mut unit = Self::unread(dwarf, slot, index).map_err(report).ok()?;
        unit.read_root()?;
        if let Some(skeleton) = slot.skeleton.and_then(|skeleton| Self::open(dwarf, skeleton)) {
            unit.raw.copy_relocated_attributes(&skeleton.raw);
            unit.raw.comp_dir = unit.raw.comp_dir.or(skeleton.raw.comp_dir);
            if !unit.is_type_unit() {
                unit.lines = skeleton.lines;
            }
        }
        Some(unit)
    }

    fn unread(dwarf: &'d Dwarf<'s>, slot: &'d UnitSlot<'s>, index: usize) -> gimli::Result<Self> {
        let (file, header) = (&dwarf.files[slot.file], slot.header);
        let sections = &file.sections;
        let parse = || Ok(Arc::new(Shapes::new(header.abbreviations(&sections.debug_abbrev)?, &header)));
        let shapes =
            slot.shared_shapes.as_ref().map_or_else(parse, |shared| shared.get_or_init(parse).clone())?;
        let (encoding, file_type) = (header.encoding(), sections.file_type);
        let raw = gimli::Unit {
            header,
            abbreviations: Arc::default(),
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: gimli::DebugStrOffsetsBase::default_for_encoding_and_file(encoding, file_type),
            addr_base: gimli::DebugAddrBase(0),
            loclists_base: gimli::DebugLocListsBase::default_for_encoding_and_file(encoding, file_type),
            rnglists_base: gimli::DebugRngListsBase::default_for_encoding_and_file(encoding, file_type),
            line_program: None,
            dwo_id: match header.type_() {
                UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
                _ => None,
            },
        };
        Ok(Self {
            dwarf,
            slot,
            holder: dwarf.holder_of(slot),
            sections,
            index: index as u32,
            raw,
            bytes: dwarf.bytes_of(slot),
            strings: sections.debug_str.reader().slice(),
            endian: sections.debug_info.reader().endian(),
            shapes,
            merged_strings: file.merged_strings,
            producer: slot.inherited,
            lines: None,
            file_table: OnceCell::new(),
        })
    }

    fn read_root(&mut self) -> Option<()> {
        let root = self.root()?;
        let bases = [
            gimli::DW_AT_str_offsets_base,
            gimli::DW_AT_addr_base,
            gimli::DW_AT_GNU_addr_base,
            gimli::DW_AT_loclists_base,
            gimli::DW_AT_rnglists_base,
            gimli::DW_AT_GNU_ranges_base,
            gimli::DW_AT_GNU_dwo_id,
            gimli::DW_AT_stmt_list,
        ];
        for value in bases.map(|name| root.value(name)).into_iter().flatten() {
            match value {
                AttributeValue::DebugStrOffsetsBase(base) => self.raw.str_offsets_base = base,
                AttributeValue::DebugAddrBase(base) => self.raw.addr_base = base,
                AttributeValue::DebugLocListsBase(base) => self.raw.loclists_base = base,
                AttributeValue::DebugRngListsBase(base) => self.raw.rnglists_base = base,
                AttributeValue::DwoId(id) => self.raw.dwo_id = Some(id),
                AttributeValue::DebugLineRef(offset) => self.lines = Some((self.slot.file, offset)),
                _ => {}
            }
        }
        // Strings and addresses can be read only now that their bases are known.
        let root = self.root()?;
        let slice = |name| root.bytes(name).map(|bytes| Slice::new(bytes, self.endian));
        let (name, comp_dir) = (slice(gimli::DW_AT_name), slice(gimli::DW_AT_comp_dir));
        let low_pc =
            root.value(gimli::DW_AT_low_pc).and_then(|pc| self.sections.attr_address(&self.raw, pc).ok()?);
        let producer = Producer {
            language: root.number(gimli::DW_AT_language).map_or(self.producer.language, language),
            compiler: root.text(gimli::DW_AT_producer).map_or(self.producer.compiler, |text| compiler(&text)),
        };
        (self.raw.name, self.raw.comp_dir, self.raw.low_pc) = (name, comp_dir, low_pc.unwrap_or(0));
        self.producer = producer;
        Some(())
    }

    /// Whether its names are mangled in Microsoft's way or in Itanium's, if any tells. Only clang has both.
    pub fn has_microsoft_names(&self) -> Option<bool> {
        let first = || {
            let mut offset = self.root()?.end;
            loop {
                offset = match Step::at(self, offset) {
                    Step::Entry(entry) => match entry.bytes(gimli::DW_AT_linkage_name) {
                        Some([b'?', ..]) => return Some(true),
                        Some([b'_', b'Z', ..]) => return Some(false),
                        _ => entry.end,
                    },
                    Step::Close(next) => next,
                    Step::Stop => return None,
                };
            }
        };
        if self.producer.compiler == Compiler::Clang {
            *self.slot.microsoft_names.get_or_init(first)
        } else {
            Some(false)
        }
    }

    pub fn is_type_unit(&self) -> bool {
        matches!(self.raw.header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
    }

    /// The main source file.
    pub fn name(&self) -> Option<Name<'s>> {
        self.raw.name.map(|name| name.to_string_lossy())
    }

    /// The compiler's name and version: `gcc 12.2.0`.
    pub fn compiler_version(&self) -> Option<String> {
        let (name, before_version) = match self.producer.compiler {
            Compiler::Gcc => ("gcc", "GNU "),
            Compiler::Clang => ("clang", "clang version"),
            Compiler::Rustc => ("rustc", "rustc version"),
            Compiler::Other => return None,
        };
        let producer = self.root()?.text(gimli::DW_AT_producer).filter(|text| !text.starts_with("GNU AS"))?;
        let is_version = |word: &&str| word.starts_with(|letter: char| letter.is_ascii_digit());
        Some(format!("{name} {}", producer.split_once(before_version)?.1.split(' ').find(is_version)?))
    }

    pub fn root(&self) -> Option<Entry<'_, 's>> {
        self.entry(self.raw.header.header_size() as u32)
    }

    /// The entry at an offset; anything else there is damage.
    #[inline]
    pub fn entry(&self, offset: u32) -> Option<Entry<'_, 's>> {
        match Step::at(self, offset) {
            Step::Entry(entry) => return Some(entry),
            Step::Stop if (offset as usize) < self.bytes.len() => {}
            Step::Stop | Step::Close(_) => self.damaged(offset, "a reference leads to no entry"),
        }
        None
    }

    #[inline(always)]
    pub fn slice_from(&self, position: usize) -> Slice<'s> {
        Slice::new(self.bytes.get(position..).unwrap_or_default(), self.endian)
    }

    /// The entry that a reference of any form means.
    pub fn resolve(&self, value: AttributeValue<Slice<'s>>, from: u32) -> Option<Die> {
        let die = match value {
            AttributeValue::UnitRef(offset) => Some(Die { unit: self.index, offset: offset.0 as u32 }),
            AttributeValue::DebugInfoRef(offset) => self.dwarf.die_at(self.slot.file, offset.0),
            AttributeValue::DebugInfoRefSup(offset) => {
                self.dwarf.supplement.and_then(|file| self.dwarf.die_at(file, offset.0))
            }
            AttributeValue::DebugTypesRef(signature) => self.dwarf.signatures.get(&signature.0).copied(),
            _ => return None,
        };
        if die.is_none() {
            self.damaged(from, "a reference leads to no unit");
        }
        die
    }

    /// Records damage at an offset in this unit.
    #[cold]
    pub fn damaged(&self, offset: u32, cause: impl Display) {
        self.report(format_args!("damaged at {:#x}: {cause}", self.raw.header.offset().0 + offset as usize));
    }

    /// Records that what is at an offset in this unit is past a limit.
    #[cold]
    pub fn refuse(&self, offset: u32, cause: &str) {
        self.report(format_args!("refused at {:#x}: {cause}", self.raw.header.offset().0 + offset as usize));
    }

    fn report(&self, cause: impl Display) {
        let place =
            self.name().map_or_else(|| self.dwarf.unnamed(self.slot), |name| format!("the unit {name}"));
        self.dwarf.report(place, cause);
    }
}

impl<'s> Dwarf<'s> {
    /// What a message calls a unit whose name cannot be read.
    fn unnamed(&self, slot: &UnitSlot<'s>) -> String {
        let member = self.holder_of(slot).name.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        format!("the unit at {:#x}{member}", slot.header.offset().0)
    }

    /// A whole unit, with its header.
    pub(super) fn bytes_of(&self, slot: &UnitSlot<'s>) -> &'s [u8] {
        let sections = &self.files[slot.file].sections;
        let section = match slot.header.section() {
            gimli::SectionId::DebugTypes => sections.debug_types.reader(),
            _ => sections.debug_info.reader(),
        };
        &section.slice()[slot.header.offset().0..][..slot.header.length_including_self()]
    }

    fn die_at(&self, file: usize, offset: usize) -> Option<Die> {
        let range = self.files[file].units.clone();
        let after = self.units[range.clone()].partition_point(|slot| slot.header.offset().0 <= offset);
        let unit = range.start + after.checked_sub(1)?;
        let offset = u32::try_from(offset - self.units[unit].header.offset().0).ok()?;
        Some(Die { unit: unit as u32, offset })
    }
}

fn language(code: u64) -> Language {
    const C23: gimli::DwLang = gimli::DwLang(0x3e);
    const CPP23: gimli::DwLang = gimli::DwLang(0x3a);
    match gimli::DwLang(code as u16) {
        gimli::DW_LANG_C89
        | gimli::DW_LANG_C
        | gimli::DW_LANG_C99
        | gimli::DW_LANG_C11
        | gimli::DW_LANG_C17
        | C23 => Language::C,
        gimli::DW_LANG_C_plus_plus
        | gimli::DW_LANG_C_plus_plus_03
        | gimli::DW_LANG_C_plus_plus_11
        | gimli::DW_LANG_C_plus_plus_14
        | gimli::DW_LANG_C_plus_plus_17
        | gimli::DW_LANG_C_plus_plus_20
        | CPP23 => Language::Cpp,
        gimli::DW_LANG_Rust => Language::Rust,
        _ => Language::Other,
    }
}

fn compiler(producer: &str) -> Compiler {
    // rustc calls itself "clang LLVM (rustc version ...)".
    [("rustc", Compiler::Rustc), ("clang", Compiler::Clang), ("GNU ", Compiler::Gcc)]
        .into_iter()
        .find_map(|(word, compiler)| producer.contains(word).then_some(compiler))
        .unwrap_or_default()
}
