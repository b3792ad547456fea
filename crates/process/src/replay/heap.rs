//! The blocks of a whole run.

use foldhash::HashMap;
use memlens_model::{Block, BlockEvent, BlockSource, RunAddress};

use super::{Error, Recording, once};
use crate::format::{Call, Column, Family, HeapEvent};

/// A block, with its whole life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The block as the run leaves it. It names no call if it was allocated before the first step.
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
}

impl Allocation {
    /// The block as it is at a moment that has it.
    pub fn at(&self, moment: u64) -> Block {
        let is_freed = self.died.is_some_and(|died| died <= moment);
        Block { is_freed, freed: self.block.freed.filter(|_| is_freed), ..self.block.clone() }
    }
}

impl From<Call> for BlockEvent {
    fn from(call: Call) -> Self {
        Self { step: call.step, pc: RunAddress(call.pc) }
    }
}

impl Recording {
    /// Every block, oldest first, as in a moment's snapshot. `realloc` ends one and starts another.
    pub fn allocations(&self) -> Result<&[Allocation], Error> {
        once(&self.allocations, || Ok(pair_up(self.all_events(Column::Heap)?))).map(Vec::as_slice)
    }
}

/// Joins each release to its allocation.
fn pair_up(chunks: Vec<Vec<(u64, HeapEvent)>>) -> Vec<Allocation> {
    let (mut all, mut live) = (Vec::new(), HashMap::default());
    for events in chunks {
        let mut address = RunAddress(0);
        for (moment, event) in events {
            let (HeapEvent::Allocate { distance, by, .. } | HeapEvent::Release { distance, by }) = event;
            let call = by.and_then(|by| by.at(moment)).map(BlockEvent::from);
            address = address.moved(distance);
            if let HeapEvent::Allocate { size, filled, family, direct, .. } = event {
                let source =
                    if family == Family::Mapping { BlockSource::Mapping } else { BlockSource::Allocator };
                let block = Block { address, size, source, allocated: call, is_freed: false, freed: None };
                live.insert(address, all.len());
                all.push(Allocation { block, born: moment, died: None, filled, family, direct });
            } else if let Some(place) = live.remove(&address) {
                let ended = &mut all[place];
                (ended.died, ended.block.is_freed, ended.block.freed) = (Some(moment), true, call);
            }
        }
    }
    all
}
