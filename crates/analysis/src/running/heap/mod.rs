//! The blocks of the heap: as a recording watched them, or as glibc's own tables list them.

mod glibc;
mod reach;
mod survey;

use std::borrow::Cow;
use std::cell::OnceCell;

use memlens_model::{Block, BlockSource, RunAddress};

pub use self::reach::Reach;
pub(super) use self::survey::Survey;
pub use self::survey::{BlockType, BlockTypes};
use super::Moment;

/// The blocks at one moment.
pub struct Heap<'m> {
    /// Oldest first if they were watched, and else by address.
    pub blocks: Cow<'m, [Block]>,
    /// Whether their sizes are those that were asked for, rather than those that the allocator gave.
    pub is_watched: bool,
    /// Where the allocator's tables stop making sense, so that blocks are missing.
    pub damage: Vec<RunAddress>,
    /// By address.
    live: Vec<usize>,
    /// By address.
    freed: OnceCell<Vec<usize>>,
}

impl<'m> Heap<'m> {
    fn new(blocks: Cow<'m, [Block]>, is_watched: bool, damage: Vec<RunAddress>) -> Self {
        let mut live: Vec<_> = (0..blocks.len()).filter(|&index| !blocks[index].is_freed).collect();
        live.sort_by_key(|&index| blocks[index].address);
        Self { blocks, is_watched, damage, live, freed: OnceCell::new() }
    }

    /// What a block is called.
    pub fn name(&self, index: usize) -> String {
        self.blocks[index].name()
    }

    /// The place of the block that has a number.
    pub fn numbered(&self, number: u64) -> Option<usize> {
        self.blocks.binary_search_by_key(&number, |block| block.number).ok()
    }

    /// The blocks in use, by address.
    pub fn live(&self) -> &[usize] {
        &self.live
    }

    /// The freed blocks whose bytes no later block has taken, by address.
    pub fn freed(&self) -> &[usize] {
        self.freed.get_or_init(|| {
            let mut kept = Block::uppermost(self.blocks.iter().map(Block::range));
            kept.retain(|&index| self.blocks[index].is_freed);
            kept
        })
    }

    /// The block in use that holds an address.
    pub fn live_at(&self, address: RunAddress) -> Option<usize> {
        self.holder(&self.live, address)
    }

    /// The freed block that holds an address.
    pub fn freed_at(&self, address: RunAddress) -> Option<usize> {
        self.holder(self.freed(), address)
    }

    /// The block in use that ends just before an address, with the distance from its end.
    pub fn just_before(&self, address: RunAddress) -> Option<(usize, u64)> {
        let index = self.last_from(&self.live, address)?;
        let block = &self.blocks[index];
        let distance = address.offset_from(block.range().end)?;
        (block.source == BlockSource::Allocator && distance < slack_after(block.size))
            .then_some((index, distance))
    }

    fn last_from(&self, sorted: &[usize], address: RunAddress) -> Option<usize> {
        sorted[..sorted.partition_point(|&index| self.blocks[index].address <= address)].last().copied()
    }

    fn holder(&self, sorted: &[usize], address: RunAddress) -> Option<usize> {
        let holds = |&index: &usize| {
            self.blocks[index].address == address || self.blocks[index].range().contains(&address)
        };
        self.last_from(sorted, address).filter(holds)
    }
}

/// The bytes between the end of a block and the start of the next, in glibc: what rounding adds, and a size.
pub fn slack_after(size: u64) -> u64 {
    (size.saturating_add(8 + 15) & !15).max(32).saturating_sub(size)
}

impl<'m> Moment<'m, '_> {
    /// The heap, unless its allocator is not known.
    pub fn heap(&self) -> Option<&Heap<'m>> {
        let find = || match &self.snapshot.blocks {
            Some(watched) => Some(Heap::new(watched.into(), true, Vec::new())),
            None => glibc::walk(self).map(|(blocks, damage)| Heap::new(blocks.into(), false, damage)),
        };
        self.heap.get_or_init(find).as_ref()
    }
}
