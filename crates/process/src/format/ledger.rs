//! The heap's blocks at one moment, as the writer and a reader both keep them.
//!
//! A freed block matters only until a later one takes its bytes. Dropping those keeps a ledger as small as the
//! heap, however long the run is, and the writer stores it now and then so that a reader can start from there.

use foldhash::HashMap;
use memlens_model::{Block, BlockEvent, BlockSource, RunAddress};
use serde::{Deserialize, Serialize};

use super::numbers::{distance, put_value};
use super::{Call, Caller, Family};

/// A block as an allocator gives it out.
#[derive(Clone, Copy, Debug)]
pub struct NewBlock {
    /// Its first byte.
    pub address: u64,
    /// How many bytes were asked for.
    pub size: u64,
    /// How many of its first bytes have a value already, as those of `calloc` and `realloc` do.
    pub filled: u64,
    /// Who gave it out.
    pub family: Family,
    /// Whether the program's own code called the allocator, rather than a library on its behalf.
    pub direct: bool,
}

/// A block, with its life so far.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The block. It names no call if it was allocated before the first step.
    pub block: Block,
    /// The first moment that has it.
    pub born: u64,
    /// The first moment at which it is freed.
    pub died: Option<u64>,
    /// How many of its first bytes had a value from the start: all of `calloc`'s, and those that `realloc` kept.
    pub filled: u64,
    /// Who gave it out.
    pub family: Family,
    /// Whether the program's own code called the allocator. `printf`'s buffer and a `Vec`'s are not direct.
    pub direct: bool,
    /// Whether its call had allocated before it, as `make_shared` and `format!` do.
    pub follows: bool,
}

/// The start or the end of a block. `realloc` ends one and starts another.
#[derive(Clone, Debug)]
pub enum HeapChange {
    /// A new block. It has no number until it [follows](Allocation::follow) another.
    Allocated(Allocation),
    /// The end of the block at an address.
    Released {
        /// Its first byte.
        address: RunAddress,
        /// The first moment at which it is freed.
        moment: u64,
        /// The call that freed it.
        by: Option<BlockEvent>,
    },
}

impl Allocation {
    pub(crate) fn new(new: NewBlock, born: u64, by: Option<Call>) -> Self {
        let NewBlock { address, size, filled, family, direct } = new;
        let source = if family == Family::Mapping { BlockSource::Mapping } else { BlockSource::Allocator };
        let (address, allocated) = (RunAddress(address), by.map(BlockEvent::from));
        let block = Block { number: 0, address, size, source, allocated, is_freed: false, freed: None };
        Self { block, born, died: None, filled, family, direct, follows: false }
    }

    /// Gives it its place in the run, after the block before it.
    pub fn follow(&mut self, before: Option<&Block>) {
        self.block.number = before.map_or(1, |before| before.number.saturating_add(1));
        self.follows = before.is_some_and(|before| before.allocated == self.block.allocated);
    }

    /// Ends its life.
    pub fn end(&mut self, moment: u64, by: Option<BlockEvent>) {
        (self.died, self.block.is_freed, self.block.freed) = (Some(moment), true, by);
    }
}

impl HeapChange {
    /// The first moment that shows it.
    pub fn moment(&self) -> u64 {
        match self {
            Self::Allocated(new) => new.born,
            Self::Released { moment, .. } => *moment,
        }
    }
}

/// The head of a ledger's record.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BlocksHead {
    /// How many blocks there have been.
    pub allocated: u64,
    /// The size of the plain entries.
    pub size: u64,
}

/// A stored block. Its number, birth and address count from those of the one before it.
#[derive(Serialize, Deserialize)]
struct Entry {
    number: u64,
    born: u64,
    distance: i64,
    size: u64,
    filled: u64,
    family: Family,
    direct: bool,
    follows: bool,
    by: Option<Caller>,
    /// How long it lived, and who freed it.
    end: Option<(u64, Option<Caller>)>,
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// Oldest first. The newest is never dropped.
    pub list: Vec<Allocation>,
    /// The place of the latest block at each address, among the first `indexed`.
    places: HashMap<RunAddress, usize>,
    indexed: usize,
    /// The places of freed blocks whose very address a later one has, which spares sorting most that go.
    replaced: Vec<usize>,
}

impl Ledger {
    /// Gives the place of the block that changed, unless there was none to release.
    pub fn apply(&mut self, change: HeapChange) -> Option<usize> {
        match change {
            HeapChange::Allocated(mut new) => {
                new.follow(self.list.last().map(|last| &last.block));
                self.list.push(new);
                Some(self.list.len() - 1)
            }
            HeapChange::Released { address, moment, by } => {
                self.index();
                let place = *self.places.get(&address).filter(|place| self.list[**place].died.is_none())?;
                self.list[place].end(moment, by);
                Some(place)
            }
        }
    }

    fn index(&mut self) {
        self.places.reserve(if self.indexed == 0 { self.list.len() } else { 0 });
        for place in std::mem::replace(&mut self.indexed, self.list.len())..self.list.len() {
            let Block { address, size, .. } = self.list[place].block;
            let older = self.places.insert(address, place);
            // One that is larger may hide further blocks.
            self.replaced.extend(older.filter(|older| self.list[*older].block.size <= size));
        }
    }

    /// Drops the freed blocks whose bytes a later block has taken.
    pub fn prune(&mut self) {
        let mut is_kept = vec![true; self.list.len()];
        self.replaced.drain(..).for_each(|place| is_kept[place] = false);
        let rivals: Vec<_> = (0..self.list.len()).filter(|place| is_kept[*place]).collect();
        is_kept.fill(false);
        let ranges = rivals.iter().map(|place| self.list[*place].block.range());
        Block::uppermost(ranges).into_iter().for_each(|rival| is_kept[rivals[rival]] = true);
        let mut is_kept = is_kept.into_iter();
        self.list.retain(|each| is_kept.next() == Some(true) || each.died.is_none());
        self.places.clear();
        self.indexed = 0;
    }

    /// How many blocks there have been.
    pub fn allocated(&self) -> u64 {
        self.list.last().map_or(0, |last| last.block.number)
    }

    /// Its entries, before compression.
    pub fn encode(&self) -> Vec<u8> {
        let (mut bytes, mut last) = (Vec::new(), (0, 0, 0));
        for &Allocation { ref block, born, died, filled, family, direct, follows } in &self.list {
            let caller = |by: Option<BlockEvent>, moment| {
                by.map(|by| Caller::new(Call { step: by.step, pc: by.pc.0 }, moment))
            };
            let entry = Entry {
                number: block.number - last.0,
                born: born - last.1,
                distance: distance(last.2, block.address.0),
                size: block.size,
                filled,
                family,
                direct,
                follows,
                by: caller(block.allocated, born),
                end: died.map(|died| (died - born, caller(block.freed, died))),
            };
            put_value(&mut bytes, &entry);
            last = (block.number, born, block.address.0);
        }
        bytes
    }

    /// The ledger that was stored at a moment, unless its entries contradict that.
    pub fn decode(mut bytes: &[u8], allocated: u64, moment: u64) -> Option<Self> {
        /// Less than an entry takes, which leaves room for the changes that follow.
        const ENTRY_SIZE: usize = 8;
        let (mut list, mut number, mut born, mut address) = (Vec::new(), 0u64, 0u64, 0u64);
        list.try_reserve(bytes.len() / ENTRY_SIZE).ok()?;
        while !bytes.is_empty() {
            let entry: Entry;
            (entry, bytes) = postcard::take_from_bytes(bytes).ok()?;
            number = number
                .checked_add(entry.number)
                .filter(|next| (number..allocated).contains(&next.wrapping_sub(1)))?;
            born = born.checked_add(entry.born).filter(|born| *born <= moment)?;
            address = address.wrapping_add_signed(entry.distance);
            let Entry { size, filled, family, direct, by, end, .. } = entry;
            let new = NewBlock { address, size, filled, family, direct };
            let mut new = Allocation::new(new, born, by.and_then(|by| by.at(born)));
            (new.block.number, new.follows) = (number, entry.follows);
            if let Some((life, by)) = end {
                let died = born.checked_add(life).filter(|died| *died <= moment)?;
                new.end(died, by.and_then(|by| by.at(died)).map(BlockEvent::from));
            }
            list.push(new);
        }
        Some(Self { list, ..Self::default() })
    }
}
