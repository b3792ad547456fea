//! Reads the entries of symbol tables and relocation tables, widened to 64 bits.

use memlens_model::{Arch, Endian};
use object::read::elf::{Crel, CrelIterator, Rel, Rela, Sym};
use object::{Endianness, Pod, elf};

use super::{Elf, SectionHeader};
use crate::Cause;

/// Where a symbol is defined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Undefined,
    Absolute,
    /// Nowhere yet: the linker will find it room.
    Common,
    Section(usize),
}

pub(super) struct RawSymbol {
    pub(super) value: u64,
    pub(super) size: u64,
    pub(super) home: Home,
}

#[derive(Clone, Copy)]
pub(super) struct SymbolTable<'e, 's> {
    file: &'e Elf<'s>,
    entries: &'s [u8],
    /// The section indexes that do not fit in an entry.
    extended: &'s [u8],
}

impl SymbolTable<'_, '_> {
    pub(super) fn get(&self, index: usize) -> Option<RawSymbol> {
        match self.file.wide {
            true => entries::<elf::Sym64<Endianness>>(self.entries).get(index).map(|s| self.widen(s, index)),
            false => entries::<elf::Sym32<Endianness>>(self.entries).get(index).map(|s| self.widen(s, index)),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = RawSymbol> {
        (0..).map_while(|index| self.get(index))
    }

    fn widen(&self, symbol: &impl Sym<Endian = Endianness>, index: usize) -> RawSymbol {
        const X86_64_LARGE_COMMON: u16 = 0xff02;
        let Elf { endian, target, .. } = *self.file;
        let home = match symbol.st_shndx(endian) {
            elf::SHN_UNDEF => Home::Undefined,
            elf::SHN_COMMON => Home::Common,
            elf::SHN_MIPS_SCOMMON if target.arch == Arch::Mips => Home::Common,
            other if other.0 == X86_64_LARGE_COMMON && target.arch == Arch::X86_64 => Home::Common,
            elf::SHN_XINDEX => match self.extended.get(index * 4..index * 4 + 4) {
                Some(bytes) => Home::Section(self.file.number(bytes) as usize),
                None => Home::Undefined,
            },
            other => other.index().map_or(Home::Absolute, |index| Home::Section(index as usize)),
        };
        RawSymbol { value: symbol.st_value(endian).into(), size: symbol.st_size(endian).into(), home }
    }
}

/// One relocation.
#[derive(Clone, Copy)]
pub(super) struct RawRelocation {
    pub(super) offset: u64,
    pub(super) kind: elf::RelocationType,
    pub(super) symbol: usize,
    /// Absent if the relocated bytes hold it.
    pub(super) addend: Option<i64>,
}

impl<'s> Elf<'s> {
    /// The first symbol table of a kind; empty if there is none.
    pub(super) fn symbol_table(&self, kind: elf::SectionType) -> Result<SymbolTable<'_, 's>, Cause> {
        let Some(index) = self.sections.iter().position(|section| section.kind == kind) else {
            return Ok(SymbolTable { file: self, entries: &[], extended: &[] });
        };
        let extends = |other: &&SectionHeader| other.kind == elf::SHT_SYMTAB_SHNDX && other.link == index;
        Ok(SymbolTable {
            file: self,
            entries: self.bytes(&self.sections[index])?,
            extended: self.sections.iter().find(extends).map_or(Ok(&[][..]), |other| self.bytes(other))?,
        })
    }

    /// Calls `visit` with each entry of a section, if it is a relocation table.
    pub(super) fn each_relocation(
        &self,
        table: &SectionHeader,
        mut visit: impl FnMut(RawRelocation),
    ) -> Result<(), Cause> {
        let bytes = self.bytes(table)?;
        let mut emit = |entry: Crel, has_addend: bool| {
            let addend = has_addend.then_some(entry.r_addend);
            visit(RawRelocation {
                offset: entry.r_offset,
                kind: entry.r_type,
                symbol: entry.r_sym as usize,
                addend,
            });
        };
        match (table.kind, self.wide) {
            (elf::SHT_REL, false) => self.each_rel::<elf::Rel32<_>>(bytes, emit),
            (elf::SHT_REL, true) => self.each_rel::<elf::Rel64<_>>(bytes, emit),
            (elf::SHT_RELA, false) => self.each_rela::<elf::Rela32<_>>(bytes, emit),
            (elf::SHT_RELA, true) => self.each_rela::<elf::Rela64<_>>(bytes, emit),
            (elf::SHT_CREL, _) => {
                let compact = CrelIterator::new(bytes)?;
                let has_addend = compact.is_rela();
                for entry in compact {
                    emit(entry?, has_addend);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn each_rel<Entry: Rel<Endian = Endianness>>(&self, bytes: &[u8], mut emit: impl FnMut(Crel, bool)) {
        for entry in entries::<Entry>(bytes) {
            emit(self.unscramble(Crel::from_rel(entry, self.endian)), false);
        }
    }

    fn each_rela<Entry: Rela<Endian = Endianness>>(&self, bytes: &[u8], mut emit: impl FnMut(Crel, bool)) {
        for entry in entries::<Entry>(bytes) {
            emit(self.unscramble(Crel::from_rela(entry, self.endian, false)), true);
        }
    }

    /// MIPS64 stores the symbol and then four single bytes, which is not one little-endian number.
    fn unscramble(&self, entry: Crel) -> Crel {
        if self.wide && self.target.arch == Arch::Mips && self.target.endian == Endian::Little {
            return Crel {
                r_sym: entry.r_type.0,
                r_type: elf::RelocationType(entry.r_sym.swap_bytes()),
                ..entry
            };
        }
        entry
    }
}

/// The whole entries that some bytes hold.
fn entries<Entry: Pod>(bytes: &[u8]) -> &[Entry] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<Entry>()).map_or(&[], |(entries, _)| entries)
}
