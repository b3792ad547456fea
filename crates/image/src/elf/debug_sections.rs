//! Sections of debug info: found by name, inflated, joined and relocated.

use memlens_model::Arch;
use object::read::elf::CompressionHeader;
use object::{Endianness, elf};

use super::tables::SymbolTable;
use super::{Elf, SectionHeader, relocation};
use crate::inflate::{Codec, Stored};
use crate::store::Buffer;
use crate::{Cause, Store};

impl<'s> Elf<'s> {
    /// The name that a section with bytes answers to, less its first dot.
    pub(super) fn debug_name<'n>(&self, section: &'n SectionHeader) -> Option<&'n str> {
        let mut name = &*section.name;
        if self.only_bytecode {
            // gcc describes the types of an LTO object early, in sections of their own.
            name = name.strip_prefix(".gnu.debuglto_").unwrap_or(name);
        }
        let skipped = if name.starts_with(".zdebug_") { 2 } else { usize::from(name.starts_with('.')) };
        section.has_bytes().then(|| &name[skipped..])
    }

    /// The indexes of the sections that answer to a name.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        let name = name.strip_prefix('.').unwrap_or(name);
        (0..self.sections.len()).filter(move |&index| self.debug_name(&self.sections[index]) == Some(name))
    }

    pub(crate) fn debug_section(&self, store: &'s Store, name: &str) -> Result<&'s [u8], Cause> {
        let parts = self.named(name).map(|index| Ok((index, self.stored(&self.sections[index])?)));
        let parts = parts.collect::<Result<Vec<_>, Cause>>()?;
        match &parts[..] {
            [] => return Ok(&[]),
            [(index, only)] if only.codec == Codec::Plain && self.tables_for(*index).is_empty() => {
                return Ok(only.bytes);
            }
            _ => {}
        }
        let mut buffer = Buffer::zeroed(parts.iter().map(|(_, part)| part.size).sum())?;
        let symbols = self.is_object().then(|| self.symbol_table(elf::SHT_SYMTAB)).transpose()?;
        let mut rest = &mut buffer[..];
        for (index, part) in parts {
            let (bytes, after) = rest.split_at_mut(part.size);
            part.inflate_into(bytes).map_err(|how| self.sections[index].damaged(how))?;
            symbols.map(|symbols| self.relocate(index, bytes, symbols)).transpose()?;
            rest = after;
        }
        Ok(store.keep(buffer))
    }

    pub(super) fn stored(&self, section: &SectionHeader) -> Result<Stored<'s>, Cause> {
        let bytes = self.bytes(section)?;
        let header = if section.flags.contains(elf::SHF_COMPRESSED) {
            match self.wide {
                true => self.compression::<elf::CompressionHeader64<_>>(bytes),
                false => self.compression::<elf::CompressionHeader32<_>>(bytes),
            }
        } else if let Some(rest) =
            bytes.strip_prefix(b"ZLIB").filter(|_| section.name.starts_with(".zdebug_"))
        {
            rest.split_first_chunk().map(|(size, rest)| (Codec::Zlib, rest, u64::from_be_bytes(*size)))
        } else {
            return Ok(Stored::plain(bytes));
        };
        let (codec, bytes, size) =
            header.ok_or_else(|| section.damaged("is compressed in an unknown way"))?;
        Stored::compressed(codec, bytes, size).map_err(|how| section.damaged(how))
    }

    fn compression<Header>(&self, bytes: &'s [u8]) -> Option<(Codec, &'s [u8], u64)>
    where
        Header: CompressionHeader<Endian = Endianness>,
    {
        let (header, rest) = object::from_bytes::<Header>(bytes).ok()?;
        let codec = match header.ch_type(self.endian) {
            elf::ELFCOMPRESS_ZLIB => Codec::Zlib,
            elf::ELFCOMPRESS_ZSTD => Codec::Zstd,
            _ => return None,
        };
        Some((codec, rest, header.ch_size(self.endian).into()))
    }

    /// The relocation tables to apply to a section. Those that a linked file keeps, as vmlinux does,
    /// have been applied already.
    pub(super) fn tables_for(&self, index: usize) -> &[usize] {
        let tables = self.is_object().then(|| self.placement().relocated_by.get(&index));
        tables.flatten().map_or(&[], Vec::as_slice)
    }

    fn relocate(&self, index: usize, bytes: &mut [u8], symbols: SymbolTable) -> Result<(), Cause> {
        let section = &self.sections[index];
        for &table in self.tables_for(index) {
            if self.target.arch == Arch::Other {
                return Err(Cause::UnknownRelocations);
            }
            self.each_relocation(&self.sections[table], |entry| {
                let Some((operation, field)) = relocation::effect(self.target, entry.kind) else { return };
                let Some(place) = bytes.get_mut(entry.offset as usize..) else { return };
                let symbol = symbols.get(entry.symbol).and_then(|raw| self.placed_value(entry.symbol, &raw));
                let place = (place, section.address.wrapping_add(entry.offset));
                operation.apply(field, place, (symbol.unwrap_or(0), entry.addend), self.target.endian);
            })?;
        }
        Ok(())
    }
}
