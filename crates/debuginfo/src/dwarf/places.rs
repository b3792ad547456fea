//! From the addresses that DWARF states to those of the program.
//!
//! They differ where the DWARF is an object's: in an archive's member, and behind a Mach-O debug map.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::Expression;
use memlens_image::{Image, Member, Moves};
use memlens_model::{
    Address, LineRow, LineSequence, LineTable, Location, Platform, StaticPlace, ThreadTarget,
};

use super::Slice;
use super::ranges::CodeSections;
use super::unit::Unit;

/// A file that holds DWARF for the program.
pub struct Holder<'s> {
    pub image: Image<'s>,
    /// Its name and the way from its addresses, if it is one of several.
    pub name: Option<Arc<str>>,
    pub moves: Option<Moves>,
    pub code_sections: OnceLock<Box<CodeSections<'s>>>,
    thread_block: OnceLock<Option<Address>>,
}

/// Where the program keeps its thread-locals.
#[derive(Default)]
pub struct Threads<'s> {
    block: Address,
    descriptors: Vec<(Address, ThreadTarget<'s>)>,
}

impl<'s> Holder<'s> {
    pub fn whole(image: &Image<'s>) -> Self {
        let (code_sections, thread_block) = Default::default();
        Self { image: image.clone(), name: None, moves: None, code_sections, thread_block }
    }

    pub fn member(member: &Member<'s>, image: &Image<'s>) -> Self {
        Self { name: Some(Arc::clone(&member.name)), moves: Some(member.moves.clone()), ..Self::whole(image) }
    }

    /// Where a byte is in the program, unless the linker dropped it.
    pub fn address(&self, address: Address) -> Option<Address> {
        self.moves.as_ref().map_or(Some(address), |moves| moves.address(address))
    }

    /// Where a range of one function is, which may be empty.
    pub fn range(&self, range: Range<Address>) -> Option<Range<Address>> {
        let start = self.address(range.start)?;
        Some(start..start.plus(range.end.0.wrapping_sub(range.start.0)))
    }

    /// What the program has of ranges that may span several functions.
    pub fn ranges(&self, ranges: Vec<Range<Address>>) -> Vec<Range<Address>> {
        let Some(moves) = &self.moves else { return ranges };
        ranges.into_iter().flat_map(|range| moves.ranges(range)).collect()
    }

    /// A table of lines with a sequence for each stretch that moved as one.
    pub fn lines(&self, table: LineTable) -> LineTable {
        let Some(moves) = &self.moves else { return table };
        let (mut rows, mut sequences) = (Vec::new(), Vec::new());
        for (part, distance) in table.sequences.iter().flat_map(|each| moves.parts(each.code.clone())) {
            let moved =
                |row: &LineRow| LineRow { address: row.address.max(part.start).plus(distance), ..*row };
            let first = rows.len();
            rows.extend(table.rows_of(&part).iter().map(moved));
            let code = part.start.plus(distance)..part.end.plus(distance);
            sequences.push(LineSequence { code, rows: first..rows.len() });
        }
        sequences.sort_by_key(|sequence| sequence.code.start);
        LineTable { files: table.files, rows, sequences }
    }
}

impl<'s> Unit<'_, 's> {
    /// A location with the program's addresses, unless the linker dropped what it refers to.
    pub fn placed(&self, location: Location<'s>) -> Option<Location<'s>> {
        Some(match location {
            Location::AddressOf(address) => Location::AddressOf(self.holder.address(address)?),
            Location::Static(StaticPlace::Address(address)) => {
                Location::Static(StaticPlace::Address(self.holder.address(address)?))
            }
            Location::Static(StaticPlace::ThreadLocal(number)) => {
                Location::Static(StaticPlace::ThreadLocal(self.thread_offset(number)?))
            }
            other => other,
        })
    }

    /// WebAssembly adds a static's address to a global that holds a library's base, or the thread-local block.
    /// This is the expression without that sum, and whether the global is the block's.
    pub fn without_base(&self, expression: Expression<Slice<'s>>) -> (Expression<Slice<'s>>, bool) {
        /// `DW_OP_WASM_location`, for a global whose index takes four bytes.
        const GLOBAL: [u8; 2] = [gimli::DW_OP_WASM_location.0, 3];
        let rest = expression.0.slice().strip_prefix(&GLOBAL).and_then(<[u8]>::split_first_chunk);
        match rest.and_then(|(global, rest)| Some((global, rest.strip_suffix(&[gimli::DW_OP_plus.0])?))) {
            Some((global, address)) => (
                Expression(Slice::new(address, self.endian)),
                self.holder.image.thread_base_global() == Some(u32::from_le_bytes(*global)),
            ),
            None => (expression, false),
        }
    }

    fn thread_offset(&self, stated: u64) -> Option<u64> {
        let (holder, program) = (self.holder, &self.dwarf.program);
        let read = || {
            let binary = program.binary().ok()?;
            Some(Threads {
                block: binary.thread_block()?,
                descriptors: program.thread_links(&binary).ok()?.slots,
            })
        };
        let threads = || self.dwarf.threads.get_or_init(|| read().unwrap_or_default());
        if self.dwarf.target.platform == Platform::Apple {
            // What is stated is the address of the variable's descriptor.
            let (address, all) = (holder.address(Address(stated))?, &threads().descriptors);
            let found = all.binary_search_by_key(&address, |(address, _)| *address).ok()?;
            return if let ThreadTarget::Own(offset) = all[found].1 { Some(offset) } else { None };
        }
        if holder.moves.is_none() {
            return Some(stated);
        }
        let block = (*holder.thread_block.get_or_init(|| holder.image.binary().ok()?.thread_block()))?;
        holder.address(block.plus(stated))?.offset_from(threads().block)
    }
}
