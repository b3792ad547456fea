//! A Cortex-M's vector table.

use std::ops::Range;

use memlens_model::{Address, Arch, BinaryKind, Memory, SymbolKind};

use crate::functions::{CodeMap, Functions};

/// A Cortex-M has 16 vectors of its own, and up to 496 interrupts.
pub(super) const SYSTEM_VECTORS: u64 = 16;
pub(super) const MOST_VECTORS: u64 = 512;

pub(super) struct VectorTable {
    pub bytes: Range<Address>,
    /// The number and the handler of each vector that has one, from reset on.
    pub handlers: Vec<(u64, Address)>,
}

impl VectorTable {
    /// The table, if this is a Cortex-M's program.
    pub fn find(functions: &Functions) -> Option<Self> {
        let code = &functions.code;
        if code.binary.target.arch != Arch::Arm || code.binary.kind != BinaryKind::Executable {
            return None;
        }
        let handler = |table, index| {
            let start = Address(word_at(code, table, index).filter(|word| word & 1 == 1)? - 1);
            functions.at(start).filter(|function| function.code.start == start).map(|_| start)
        };
        let sections = code.binary.sections.iter().filter(|section| section.file_size() > 0);
        let lowest = sections.clone().map(|section| section.address).min();
        let by_section = sections.map(|section| (section.address, is_vectors(&section.name), section.size));
        let by_symbol = code.symbols().iter().filter(|symbol| symbol.kind != SymbolKind::Function);
        let by_symbol = by_symbol.map(|symbol| (symbol.address, is_vectors(&symbol.name), symbol.size));
        // A table starts with the first stack pointer and the reset handler.
        let is_table = |&(table, is_named, _): &(Address, bool, u64)| {
            word_at(code, table, 0).is_some_and(|top| top != 0 && top % 4 == 0)
                && handler(table, 1).is_some()
                && (is_named
                    || Some(table) == lowest
                    || table.0 % 128 == 0 && word_at(code, table, 1) == Some(code.binary.entry.0))
        };
        let tables: Vec<_> = by_section.chain(by_symbol).filter(is_table).collect();
        let table = tables.iter().min_by_key(|(_, is_named, _)| !is_named)?.0;
        let sizes = tables
            .iter()
            .filter(|&&(start, is_named, _)| start == table && is_named)
            .map(|&(.., size)| size / 4);
        // Some vendors keep a checksum among the first vectors, or give the table in pieces without sizes.
        let stated = sizes.max().unwrap_or(0).max(SYSTEM_VECTORS);
        let is_code =
            |index: u64| functions.at(table.plus(4 * index)).is_some_and(|each| each.code.start > table);
        let is_vector = |&index: &u64| {
            !is_code(index)
                && (index < stated
                    || word_at(code, table, index) == Some(0)
                    || handler(table, index).is_some())
        };
        let end = code.memory.section_at(table)?.1.end().0;
        let indexes = (1..MOST_VECTORS.min((end - table.0) / 4)).take_while(is_vector);
        // A handler may also be a label within a function, as where start-up code holds its default handler.
        let within = |index| {
            let start = Address(word_at(code, table, index).filter(|word| word & 1 == 1)? - 1);
            functions.at(start).map(|_| (index, start))
        };
        Some(Self {
            bytes: table..table.plus(4 * (indexes.clone().count() as u64 + 1)),
            handlers: indexes.filter_map(within).collect(),
        })
    }
}

/// An entry of a table of pointers, as the file has it.
pub(super) fn word_at(code: &CodeMap, table: Address, index: u64) -> Option<u64> {
    let word = &mut [0; 8][..code.binary.target.pointer_size.into()];
    let is_there = code.memory.read(table.plus(index * word.len() as u64).0, word);
    is_there.then(|| code.binary.target.endian.number(word) as u64)
}

pub(super) fn is_vectors(name: &str) -> bool {
    let name = name.as_bytes();
    !name.starts_with(b"_Z") && name.windows(4).any(|part| part.eq_ignore_ascii_case(b"vect"))
}
