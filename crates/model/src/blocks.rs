//! A heap's blocks, and the ways to find one by its address.

use std::ops::{Deref, Range};
use std::sync::OnceLock;

use crate::{Block, RunAddress};

/// Blocks by rising number. A freed one may share addresses with later ones, and may then be left out.
#[derive(Clone, Debug)]
pub struct Blocks {
    list: Vec<Block>,
    live: OnceLock<ByAddress>,
    freed: OnceLock<ByAddress>,
}

/// Some of the blocks, by rising address.
#[derive(Clone, Debug)]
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

    fn insert(&mut self, start: RunAddress, place: usize) {
        let at = self.starts.partition_point(|other| *other <= start);
        self.starts.insert(at, start);
        self.places.insert(at, place);
    }

    fn remove(&mut self, entries: Range<usize>) {
        self.starts.drain(entries.clone());
        self.places.drain(entries);
    }

    /// Its entries for the blocks of `list` that share a byte with one, as far as none of them lies in another.
    fn around(&self, list: &[Block], block: &Block) -> Range<usize> {
        let own = with_a_byte(block.range());
        let end = self.starts.partition_point(|start| *start < own.end);
        let reaches = |place: &&usize| with_a_byte(list[**place].range()).end > own.start;
        end - self.places[..end].iter().rev().take_while(reaches).count()..end
    }
}

/// An empty block has its address to itself all the same.
fn with_a_byte(Range { start, end }: Range<RunAddress>) -> Range<RunAddress> {
    start..end.max(RunAddress(start.0.saturating_add(1)))
}

impl Blocks {
    /// Takes them in the order of their numbers.
    pub fn new(list: Vec<Block>) -> Self {
        Self { list, live: OnceLock::new(), freed: OnceLock::new() }
    }

    /// Takes in a new block after the last, or the end of the one at `place`. That is far quicker than starting anew.
    pub fn update(&mut self, place: usize, block: Block) {
        let Self { list, live, freed } = self;
        if !block.is_freed {
            live.get_mut().into_iter().for_each(|live| live.insert(block.address, place));
            freed.get_mut().into_iter().for_each(|freed| freed.remove(freed.around(list, &block)));
            return list.push(block);
        }
        let is_alone = |sorted: &ByAddress, own: &[usize]| sorted.places[sorted.around(list, &block)] == *own;
        match (live.get_mut(), freed.get().is_none_or(|freed| is_alone(freed, &[]))) {
            (Some(live), true) if is_alone(live, &[place]) => {
                live.remove(live.around(list, &block));
                freed.get_mut().into_iter().for_each(|freed| freed.insert(block.address, place));
            }
            _ => (*live, *freed) = Default::default(),
        }
        list[place] = block;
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
        let mut all: Vec<_> =
            ranges.map(with_a_byte).enumerate().map(|(place, own)| (own.start, place, own.end)).collect();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BlockSource;

    #[test]
    fn updates_agree_with_a_fresh_start() {
        let (mut blocks, mut random) = (Blocks::new(Vec::new()), 1u64);
        for number in 1..2000 {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let (address, size, source) =
                (RunAddress(random >> 56), random >> 40 & 15, BlockSource::Allocator);
            let new = Block { number, address, size, source, allocated: None, is_freed: false, freed: None };
            match blocks.live().places[blocks.live().around(&blocks, &new)].first() {
                Some(&old) => blocks.update(old, Block { is_freed: true, ..blocks[old].clone() }),
                None => blocks.update(blocks.len(), new),
            }
            let fresh = Blocks::new(blocks.to_vec());
            assert_eq!(blocks.live().places, fresh.live().places);
            assert_eq!(blocks.freed().places, fresh.freed().places);
        }
    }
}
