//! A shadow of the heap: the block that each address was last in.

use std::collections::BTreeMap;
use std::ops::Range;

use memlens_analysis::running::slack_after;
use memlens_model::{BlockSource, RunAddress};

use super::Offence;
use crate::replay::Allocation;

/// From this size on glibc gives a freed block back to the kernel, which may hand its addresses to anything.
const MAPPED_SIZE: u64 = 128 << 10;

pub(super) struct Blocks<'r> {
    all: &'r [Allocation],
    /// How many of them have been allocated.
    born: usize,
    moment: u64,
    latest: BTreeMap<RunAddress, usize>,
}

impl<'r> Blocks<'r> {
    pub fn new(all: &'r [Allocation]) -> Self {
        Self { all, born: 0, moment: 0, latest: BTreeMap::new() }
    }

    pub fn catch_up(&mut self, moment: u64) {
        self.moment = moment;
        while let Some(new) = self.all.get(self.born).filter(|new| new.born <= moment) {
            let range = new.block.range();
            while let Some((&start, &older)) = self.latest.range(..range.end).next_back()
                && (start >= range.start || self.all[older].block.range().end > range.start)
            {
                self.latest.remove(&start);
            }
            self.latest.insert(range.start, self.born);
            self.born += 1;
        }
    }

    /// What is wrong with a write to some bytes, as far as the heap tells.
    pub fn check(&self, bytes: &Range<RunAddress>, stack_pointer: RunAddress) -> Option<Offence> {
        let (_, &index) = self.latest.range(..=bytes.start).next_back()?;
        let own = Some(&self.all[index]).filter(|own| own.block.source == BlockSource::Allocator)?;
        let range = own.block.range();
        if own.died.is_some_and(|died| died <= self.moment) {
            let is_reused = own.block.size >= MAPPED_SIZE || range.contains(&stack_pointer);
            return (range.contains(&bytes.start) && !is_reused).then_some(Offence::Freed(index));
        }
        (bytes.end > range.end && bytes.start < range.end.plus(slack_after(own.block.size)))
            .then_some(Offence::PastBlock(index))
    }
}
