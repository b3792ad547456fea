//! Reads the entries of symbol tables and relocation tables, widened to 64 bits.

use memlens_model::{Arch, Endian};
use object::read::elf::{Crel, CrelIterator, Rel, Rela, RelrIterator, Sym};
use object::{Endianness, Pod, elf};

use super::{Elf, SectionHeader, android};
use crate::{Cause, limits};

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
    name: u32,
    pub(super) kind: elf::SymbolType,
    pub(super) global: bool,
    pub(super) weak: bool,
    pub(super) value: u64,
    pub(super) size: u64,
    pub(super) home: Home,
}

#[derive(Clone, Copy)]
pub(super) struct SymbolTable<'e, 's> {
    file: &'e Elf<'s>,
    entries: &'s [u8],
    names: &'s [u8],
    /// The section indexes that do not fit in an entry.
    extended: &'s [u8],
    /// Each entry's version, which only dynamic symbols have apart from their names.
    versions: &'s [u8],
}

impl<'s> SymbolTable<'_, 's> {
    pub(super) fn len(&self) -> usize {
        let entry = if self.file.wide {
            size_of::<elf::Sym64<Endianness>>()
        } else {
            size_of::<elf::Sym32<Endianness>>()
        };
        self.entries.len() / entry
    }

    /// A symbol's name, without the version that follows an `@`.
    pub(super) fn name(&self, symbol: &RawSymbol) -> &'s [u8] {
        let rest = self.names.get(symbol.name as usize..).unwrap_or_default();
        &rest[..memchr::memchr2(0, b'@', rest).unwrap_or(0)]
    }

    /// Whether the symbol at an index, whose [`name`](Self::name) has `length` bytes, is `name@V` and not `name@@V`.
    pub(super) fn has_hidden_version(&self, index: usize, symbol: &RawSymbol, length: usize) -> bool {
        const HIDDEN: u64 = 0x8000;
        match self.versions.get(index * 2..index * 2 + 2) {
            Some(bytes) => self.file.number(bytes) & HIDDEN != 0,
            None => {
                matches!(self.names.get(symbol.name as usize + length..), Some([b'@', next, ..]) if *next != b'@')
            }
        }
    }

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
        RawSymbol {
            name: symbol.st_name(endian),
            kind: symbol.st_type(),
            global: !symbol.is_local(),
            weak: symbol.is_weak(),
            value: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            home,
        }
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
            return Ok(SymbolTable { file: self, entries: &[], names: &[], extended: &[], versions: &[] });
        };
        let companion = |kind| {
            let found = self.sections.iter().find(|other| other.kind == kind && other.link == index);
            found.map_or(Ok(&[][..]), |other| self.table(other))
        };
        let table = SymbolTable {
            file: self,
            entries: self.table(&self.sections[index])?,
            names: self
                .sections
                .get(self.sections[index].link)
                .map_or(Ok(&[][..]), |names| self.table(names))?,
            extended: companion(elf::SHT_SYMTAB_SHNDX)?,
            // Versions only rank aliases, so damage to them costs no symbol.
            versions: companion(elf::SHT_GNU_VERSYM).unwrap_or_default(),
        };
        limits::SYMBOLS.check(table.len()).map(|()| table)
    }

    /// Calls `visit` with each entry of a section, if it is a relocation table.
    pub(super) fn each_relocation(
        &self,
        table: &SectionHeader,
        mut visit: impl FnMut(RawRelocation),
    ) -> Result<(), Cause> {
        let bytes = self.table(table)?;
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
            (elf::SHT_ANDROID_REL | elf::SHT_ANDROID_RELA, wide) => {
                let has_addend = table.kind == elf::SHT_ANDROID_RELA;
                android::unpack(bytes, wide, self.data.len() / 4, |entry| emit(entry, has_addend))
                    .ok_or_else(|| table.damaged("cannot be unpacked"))?;
            }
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

    /// Calls `visit` with each address to rebase, if a section is a packed list of them.
    pub(super) fn each_packed_address(
        &self,
        table: &SectionHeader,
        visit: impl FnMut(u64),
    ) -> Result<(), Cause> {
        if matches!(table.kind, elf::SHT_RELR | elf::SHT_ANDROID_RELR) {
            let bytes = self.bytes(table)?;
            match self.wide {
                true => {
                    RelrIterator::<elf::FileHeader64<_>>::new(self.endian, entries(bytes)).for_each(visit)
                }
                false => RelrIterator::<elf::FileHeader32<_>>::new(self.endian, entries(bytes))
                    .map(u64::from)
                    .for_each(visit),
            }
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
