//! A shadow of the heap: the block that each address was last in.

use std::collections::BTreeMap;
use std::ops::Range;

use memlens_analysis::running::slack_after;
use memlens_model::{Block, BlockSource, RunAddress};

use super::Offence;
use crate::replay::Allocation;

/// From this size on glibc gives a freed block back to the kernel, which may hand its addresses to anything.
const MAPPED_SIZE: u64 = 128 << 10;

/// How many bytes before a block are glibc's.
const HEADER_SIZE: u64 = 16;

/// What the heap tells of a write that is not within a live block.
pub(super) enum Verdict<'b> {
    Fault(Offence),
    Between(Gap<'b>),
}

/// The live blocks that some of the allocator's bytes adjoin.
pub(super) struct Gap<'b> {
    pub below: Option<&'b Allocation>,
    pub above: Option<&'b Allocation>,
}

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

    fn is_freed(&self, block: &Allocation) -> bool {
        block.died.is_some_and(|died| died <= self.moment)
    }

    /// The block that starts at an address, if it has been freed and its bytes have not been given out since.
    pub fn freed_at<'a>(&self, all: &'a [Allocation], address: RunAddress) -> Option<&'a Block> {
        let own = &all[*self.latest.get(&address)?];
        (self.is_freed(own) && own.block.source == BlockSource::Allocator).then_some(&own.block)
    }

    /// What may be wrong with a write to some bytes, as far as the heap tells.
    pub fn check<'a>(
        &self,
        all: &'a [Allocation],
        bytes: &Range<RunAddress>,
        stack_pointer: RunAddress,
    ) -> Option<Verdict<'a>> {
        let below = self.before(all, bytes.start);
        if let Some(own) = below.filter(|own| own.block.range().contains(&bytes.start)) {
            let (block, range) = (&own.block, own.block.range());
            let offence = match self.is_freed(own) {
                _ if block.source != BlockSource::Allocator => None,
                true if block.size >= MAPPED_SIZE || range.contains(&stack_pointer) => None,
                true => Some(Offence::Freed(block.clone())),
                false => (bytes.end > range.end).then(|| Offence::PastBlock(block.clone())),
            };
            return offence.map(Verdict::Fault);
        }
        let is_live = |own: &&Allocation| own.block.source == BlockSource::Allocator && !self.is_freed(own);
        let next_place = |own: &Allocation| own.block.range().end.plus(slack_after(own.block.size));
        let below = below.filter(is_live).filter(|own| bytes.start < next_place(own));
        let reach = below.map_or(bytes.start.plus(HEADER_SIZE), next_place);
        let above = self.latest.range(bytes.start.plus(1)..).next().filter(|(start, _)| **start <= reach);
        let above = above.map(|(_, index)| &all[*index]).filter(is_live);
        below.or(above).map(|_| Verdict::Between(Gap { below, above }))
    }
}
