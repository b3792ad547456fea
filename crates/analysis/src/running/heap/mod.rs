//! The blocks of the heap: as a recording watched them, or as glibc's own tables list them.

mod glibc;
mod reach;
mod survey;

use std::sync::Arc;

use memlens_model::{BlockSource, Blocks, ByAddress, RunAddress};

pub use self::reach::Reach;
pub(super) use self::survey::Survey;
pub use self::survey::{BlockType, BlockTypes};
use super::{Moment, QueryError};

/// The blocks at one moment.
pub struct Heap {
    /// Oldest first if they were watched, and else by address.
    pub blocks: Arc<Blocks>,
    /// Whether their sizes are those that were asked for, rather than those that the allocator gave.
    pub is_watched: bool,
    /// Where the allocator's tables stop making sense, so that blocks are missing.
    pub damage: Vec<RunAddress>,
}

impl Heap {
    /// What a block is called.
    pub fn name(&self, index: usize) -> String {
        self.blocks[index].name()
    }

    /// The place of the block that has a number, unless a later one has taken some of its bytes.
    pub fn numbered(&self, number: u64) -> Option<usize> {
        let is_there = |&index: &usize| {
            !self.blocks[index].is_freed || self.freed_at(self.blocks[index].address) == Some(index)
        };
        self.listed(number).filter(is_there)
    }

    /// The same for any block that is still listed.
    pub fn listed(&self, number: u64) -> Option<usize> {
        self.blocks.binary_search_by_key(&number, |block| block.number).ok()
    }

    /// The blocks in use, by address.
    pub fn live(&self) -> &[usize] {
        &self.blocks.live().places
    }

    /// The freed blocks whose bytes no later block has taken, by address.
    pub fn freed(&self) -> &[usize] {
        &self.blocks.freed().places
    }

    /// The block in use that holds an address.
    pub fn live_at(&self, address: RunAddress) -> Option<usize> {
        self.holder(self.blocks.live(), address)
    }

    /// The freed block that holds an address.
    pub fn freed_at(&self, address: RunAddress) -> Option<usize> {
        self.holder(self.blocks.freed(), address)
    }

    /// The block in use that ends just before an address, with the distance from its end.
    pub fn just_before(&self, address: RunAddress) -> Option<(usize, u64)> {
        let index = self.blocks.live().last_from(address)?;
        let block = &self.blocks[index];
        let distance = address.offset_from(block.range().end)?;
        (block.source == BlockSource::Allocator && distance < slack_after(block.size))
            .then_some((index, distance))
    }

    fn holder(&self, sorted: &ByAddress, address: RunAddress) -> Option<usize> {
        let holds = |&index: &usize| {
            self.blocks[index].address == address || self.blocks[index].range().contains(&address)
        };
        sorted.last_from(address).filter(holds)
    }
}

/// The bytes between the end of a block and the start of the next, in glibc: what rounding adds, and a size.
pub fn slack_after(size: u64) -> u64 {
    (size.saturating_add(8 + 15) & !15).max(32).saturating_sub(size)
}

impl Moment<'_, '_> {
    /// The number of the block that a query failed to find because its bytes have been given out again.
    pub fn gone_block(&self, error: &QueryError) -> Option<u64> {
        let QueryError::NoName(name, _) = error else { return None };
        let number = name.strip_prefix("heap#")?.parse().ok()?;
        (1..=self.heap()?.blocks.last()?.number).contains(&number).then_some(number)
    }

    /// The heap, unless its allocator is not known.
    pub fn heap(&self) -> Option<&Heap> {
        let find = || match &self.snapshot.blocks {
            Some(watched) => Some(Heap { blocks: Arc::clone(watched), is_watched: true, damage: Vec::new() }),
            None => glibc::walk(self).map(|(blocks, damage)| Heap {
                blocks: Blocks::new(blocks).into(),
                is_watched: false,
                damage,
            }),
        };
        self.heap.get_or_init(find).as_ref()
    }
}
