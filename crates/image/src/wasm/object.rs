//! An object's segments, symbols and relocations, by the linking conventions that LLVM follows.

use memlens_model::{Address, Fixup, FixupValue, Role, Section, SectionId, Symbol, SymbolKind};
use wasmparser::{
    LinkingSectionReader, RelocSectionReader, RelocationEntry, RelocationType, SegmentFlags, SymbolFlags,
    SymbolInfo,
};

use super::{Parts, Wasm, memory};
use crate::placement::{GAP, OBJECT_BASE, aligned};
use crate::store::Buffer;
use crate::{Cause, Store, limits};

/// What an object tells the linker.
pub(super) struct Linking<'s> {
    symbols: Vec<SymbolInfo<'s>>,
    relocations: Vec<RelocSectionReader<'s>>,
    data_section: u32,
    /// Where each segment's bytes are in the data section.
    offsets: Vec<u64>,
}

/// One section for each segment, with the thread-local ones at the lowest addresses.
pub(super) fn lay_out<'s>(
    parts: &Parts<'s>,
    reader: &LinkingSectionReader<'s>,
) -> Result<(Vec<Section<'s>>, Linking<'s>), Cause> {
    let (mut symbols, mut described) = (Vec::new(), Vec::new());
    for part in reader.subsections() {
        match part? {
            wasmparser::Linking::SymbolTable(table) => {
                limits::SYMBOLS.check(table.count())?;
                symbols = table.into_iter().collect::<Result<_, _>>()?
            }
            wasmparser::Linking::SegmentInfo(list) => {
                limits::SECTIONS.check(list.count())?;
                described = list.into_iter().collect::<Result<_, _>>()?
            }
            _ => {}
        }
    }
    let section = |(segment, info): (&wasmparser::Data<'s>, &wasmparser::Segment<'s>)| {
        let role = match info.flags.contains(SegmentFlags::STRINGS) {
            true => Role::Strings,
            false => memory::role(info.name, info.flags.contains(SegmentFlags::TLS)),
        };
        memory::section(info.name, 0, segment.data, role)
    };
    let mut sections: Vec<_> = parts.segments.iter().zip(&described).map(section).collect();
    let mut next = OBJECT_BASE;
    for per_thread in [true, false] {
        for (section, info) in
            sections.iter_mut().zip(&described).filter(|(each, _)| each.is_thread_local() == per_thread)
        {
            section.address = Address(aligned(next, 1 << info.alignment.min(16)));
            next = section.end().0 + GAP;
        }
    }
    let (data_section, start) = parts.data_section;
    let offsets = parts.segments.iter().map(|each| each.range.end - each.data.len() as u64 - start).collect();
    Ok((sections, Linking { symbols, relocations: parts.relocations.clone(), data_section, offsets }))
}

impl<'s> Wasm<'s> {
    pub(super) fn data_symbols(&self) -> Vec<Symbol<'s>> {
        self.linking
            .iter()
            .flat_map(|linking| &linking.symbols)
            .filter_map(|info| self.defined(info))
            .collect()
    }

    fn defined(&self, info: &SymbolInfo<'s>) -> Option<Symbol<'s>> {
        let SymbolInfo::Data { flags, name, symbol: Some(place) } = *info else { return None };
        Some(Symbol {
            name: name.into(),
            address: self.sections.get(place.index as usize)?.address.plus(place.offset.into()),
            size: place.size.into(),
            size_is_bound: false,
            section: SectionId(place.index),
            kind: SymbolKind::Data,
            global: !flags.contains(SymbolFlags::BINDING_LOCAL),
            weak: flags.contains(SymbolFlags::BINDING_WEAK),
            hidden_version: false,
            file: None,
        })
    }

    /// A section of debug info with the addresses of data filled in. Its other numbers are right as they are.
    pub(super) fn relocated(&self, store: &'s Store, index: u32, bytes: &'s [u8]) -> Result<&'s [u8], Cause> {
        let entries = self.relocations_of(index)?;
        if entries.is_empty() {
            return Ok(bytes);
        }
        let mut buffer = Buffer::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        for entry in entries {
            let (size, FixupValue::Address(address)) = self.effect(&entry) else { continue };
            if let Some(field) = buffer.get_mut(entry.offset as usize..).and_then(|rest| rest.get_mut(..size))
            {
                field.copy_from_slice(&address.0.to_le_bytes()[..size]);
            }
        }
        Ok(store.keep(buffer))
    }

    pub(super) fn data_fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        let Some(linking) = &self.linking else { return Ok(Vec::new()) };
        let fixup = |entry: RelocationEntry| {
            let offset = u64::from(entry.offset);
            let segment = linking.offsets.partition_point(|start| *start <= offset).checked_sub(1)?;
            let address = self.sections.get(segment)?.address.plus(offset - linking.offsets[segment]);
            let (size, value) = self.effect(&entry);
            Some(Fixup { address, size: size as u64, value })
        };
        Ok(self.relocations_of(linking.data_section)?.into_iter().filter_map(fixup).collect())
    }

    fn relocations_of(&self, section: u32) -> Result<Vec<RelocationEntry>, Cause> {
        let mut tables = self.linking.iter().flat_map(|linking| &linking.relocations);
        let Some(table) = tables.find(|table| table.section_index() == section) else {
            return Ok(Vec::new());
        };
        Ok(table.entries().into_iter().collect::<Result<_, _>>()?)
    }

    /// How many bytes a relocation sets, and to what. A thread-local stands for its offset in the block.
    fn effect(&self, entry: &RelocationEntry) -> (usize, FixupValue<'s>) {
        let info = self.linking.as_ref().and_then(|linking| linking.symbols.get(entry.index as usize));
        let is_address = matches!(entry.ty, RelocationType::MemoryAddrI32 | RelocationType::MemoryAddrI64);
        let value = match info.filter(|_| is_address) {
            Some(info) if let Some(symbol) = self.defined(info) => {
                let origin =
                    if self.sections[symbol.section.0 as usize].is_thread_local() { OBJECT_BASE } else { 0 };
                FixupValue::Address(Address(symbol.address.0 - origin).plus(entry.addend.cast_unsigned()))
            }
            Some(&SymbolInfo::Data { name, .. }) => FixupValue::Import(name.into(), entry.addend),
            _ => FixupValue::Unknown,
        };
        (entry.ty.extent(), value)
    }
}
