//! What every format's thread-locals have in common.

use std::ops::Range;

use memlens_model::{Binary, Name, Symbol};

/// The thread-local symbols, by their bytes' offsets in the block.
pub(crate) fn symbols_in_block<'s>(binary: &Binary, symbols: Vec<Symbol<'s>>) -> Vec<(Range<u64>, Name<'s>)> {
    let block = binary.thread_block().unwrap_or_default();
    let own =
        symbols.into_iter().filter(|each| binary.section(each.section).is_thread_local() && each.size > 0);
    let placed = own.filter_map(|symbol| Some((symbol.address.offset_from(block)?, symbol)));
    let mut found: Vec<_> =
        placed.map(|(start, each)| (start..start.saturating_add(each.size), each.name)).collect();
    found.sort_by_key(|(bytes, _)| bytes.start);
    found
}
