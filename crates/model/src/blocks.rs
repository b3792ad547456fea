//! A heap's blocks, and the ways to find one by its address.

use std::ops::{Deref, Range};
use std::sync::OnceLock;

use crate::{Block, RunAddress};

/// Blocks by rising number. A freed one may share addresses with later ones, and may then be left out.
#[derive(Debug)]
pub struct Blocks {
    list: Vec<Block>,
    live: OnceLock<ByAddress>,
    freed: OnceLock<ByAddress>,
}

/// Some of the blocks, by rising address.
#[derive(Debug)]
pub struct ByAddress {
    /// Their places in the list.
    pub places: Vec<usize>,
    starts: Vec<RunAddress>,
}

impl ByAddress {
    /// The place of the last that starts no later than an address.
    pub fn last_from(&self, address: RunAddress) -> Option<usize> {
        self.places[..self.starts.partition_point(|start| *start <= address)].last().copied()
    }
}

impl Blocks {
    /// Takes them in the order of their numbers.
    pub fn new(list: Vec<Block>) -> Self {
        Self { list, live: OnceLock::new(), freed: OnceLock::new() }
    }

    /// The blocks in use.
    pub fn live(&self) -> &ByAddress {
        self.live.get_or_init(|| {
            let live = self.list.iter().enumerate().filter(|(_, block)| !block.is_freed);
            let mut live: Vec<_> = live.map(|(place, block)| (block.address, place)).collect();
            live.sort_by_key(|(address, _)| *address);
            let (starts, places) = live.into_iter().unzip();
            ByAddress { places, starts }
        })
    }

    /// The freed blocks whose bytes no later block has taken.
    pub fn freed(&self) -> &ByAddress {
        self.freed.get_or_init(|| {
            let first = self.list.iter().position(|block| block.is_freed).unwrap_or(self.list.len());
            let uppermost = Block::uppermost(self.list[first..].iter().map(Block::range)).into_iter();
            let freed = uppermost.map(|place| first + place).filter(|place| self.list[*place].is_freed);
            let (starts, places) = freed.map(|place| (self.list[place].address, place)).unzip();
            ByAddress { places, starts }
        })
    }
}

impl Deref for Blocks {
    type Target = [Block];

    fn deref(&self) -> &[Block] {
        &self.list
    }
}

impl Block {
    /// Of some blocks' addresses, oldest first, the places of those that no later one overlaps, by address.
    pub fn uppermost(ranges: impl Iterator<Item = Range<RunAddress>>) -> Vec<usize> {
        let with_a_byte = |(place, Range { start, end }): (usize, Range<RunAddress>)| {
            (start, place, end.max(RunAddress(start.0.saturating_add(1))))
        };
        let mut all: Vec<_> = ranges.enumerate().map(with_a_byte).collect();
        all.sort_by_key(|(start, ..)| *start);
        let (mut kept, mut rest) = (Vec::with_capacity(all.len()), &mut all[..]);
        // Each cluster of blocks that overlap is settled by itself, and most are a single block.
        while let Some(&(_, first, mut reach)) = rest.first() {
            let overlaps = |(start, _, end): &&(RunAddress, usize, RunAddress)| {
                *start < reach && {
                    reach = reach.max(*end);
                    true
                }
            };
            let count = 1 + rest[1..].iter().take_while(overlaps).count();
            let cluster;
            (cluster, rest) = rest.split_at_mut(count);
            if count == 1 {
                kept.push(first);
                continue;
            }
            cluster.sort_unstable_by_key(|(_, place, _)| *place);
            let mut latest = std::collections::BTreeMap::new();
            for &(start, place, end) in &*cluster {
                while let Some((&other, &(_, other_end))) = latest.range(..end).next_back()
                    && other_end > start
                {
                    latest.remove(&other);
                }
                latest.insert(start, (place, end));
            }
            kept.extend(latest.into_values().map(|(place, _)| place));
        }
        kept
    }
}
