//! A shadow of the heap: the block that each address was last in.

use std::collections::BTreeMap;
use std::ops::Range;

use memlens_analysis::running::slack_after;
use memlens_model::{Block, BlockSource, RunAddress};

use super::Offence;
use crate::replay::Allocation;

/// From this size on glibc gives a freed block back to the kernel, which may hand its addresses to anything.
const MAPPED_SIZE: u64 = 128 << 10;

#[derive(Default)]
pub(super) struct Blocks {
    /// How many of a moment's allocations it has taken in.
    born: usize,
    moment: u64,
    latest: BTreeMap<RunAddress, usize>,
}

impl Blocks {
    pub fn catch_up(&mut self, all: &[Allocation], moment: u64) {
        self.moment = moment;
        if self.born == 0 {
            let uppermost = Block::uppermost(all.iter().map(|each| each.block.range())).into_iter();
            (self.born, self.latest) =
                (all.len(), uppermost.map(|index| (all[index].block.address, index)).collect());
        }
        while let Some(new) = all.get(self.born) {
            let range = new.block.range();
            while let Some((&start, &older)) = self.latest.range(..range.end).next_back()
                && (start >= range.start || all[older].block.range().end > range.start)
            {
                self.latest.remove(&start);
            }
            self.latest.insert(range.start, self.born);
            self.born += 1;
        }
    }

    /// The last block that starts no later than an address.
    pub fn before<'a>(&self, all: &'a [Allocation], address: RunAddress) -> Option<&'a Allocation> {
        self.latest.range(..=address).next_back().map(|(_, index)| &all[*index])
    }

    /// What is wrong with a write to some bytes, as far as the heap tells.
    pub fn check(
        &self,
        all: &[Allocation],
        bytes: &Range<RunAddress>,
        stack_pointer: RunAddress,
    ) -> Option<Offence> {
        let own = self.before(all, bytes.start).filter(|own| own.block.source == BlockSource::Allocator)?;
        let range = own.block.range();
        if own.died.is_some_and(|died| died <= self.moment) {
            let is_reused = own.block.size >= MAPPED_SIZE || range.contains(&stack_pointer);
            return (range.contains(&bytes.start) && !is_reused).then(|| Offence::Freed(own.block.clone()));
        }
        (bytes.end > range.end && bytes.start < range.end.plus(slack_after(own.block.size)))
            .then(|| Offence::PastBlock(own.block.clone()))
    }
}
