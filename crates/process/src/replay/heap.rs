//! The blocks at a moment, and the changes to them from a moment on.

use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;

use memlens_model::{BlockEvent, RunAddress};

use super::chunk::Columns;
use super::{Error, Recording, once};
use crate::format::{Allocation, Column, HeapChange, HeapEvent, Ledger, NewBlock};

impl Recording {
    /// Every block with its whole life, oldest first. It takes memory for each, so a long run is better read
    /// through [`heap_changes`](Self::heap_changes).
    pub fn allocations(&self) -> Result<&[Allocation], Error> {
        let all = || {
            let mut ledger = self.ledger(0..0, 0)?;
            self.changes_in(0..self.contents.chunks.len(), |change| {
                ledger.apply(change);
                ControlFlow::<()>::Continue(())
            })?;
            Ok(ledger.list)
        };
        once(&self.allocations, all).map(Vec::as_slice)
    }

    /// Whether the run allocates no more than so many blocks.
    pub fn allocates_at_most(&self, count: u64) -> Result<bool, Error> {
        let is_open = self.contents.ledgers.last().is_none_or(|(_, head, _)| head.allocated <= count);
        Ok(is_open && self.allocations()?.last().is_none_or(|last| last.block.number <= count))
    }

    /// The blocks at a moment, as [`Moment::allocations`](super::Moment::allocations) has them.
    pub fn allocations_at(&self, moment: u64) -> Result<Vec<Allocation>, Error> {
        let place = self.contents.chunk_of(moment);
        Ok(self.ledger(place..place + 1, moment)?.list)
    }

    /// Hands `visit` the changes to the heap after the first of some moments and up to the last, until it breaks off.
    pub fn heap_changes<T>(
        &self,
        moments: RangeInclusive<u64>,
        mut visit: impl FnMut(&HeapChange) -> ControlFlow<T>,
    ) -> Result<Option<T>, Error> {
        for place in
            self.chunks_between(&moments).filter(|place| self.contents.chunks[*place].has(Column::Heap))
        {
            let all = self.heap_of(place)?;
            let rest = &all[all.partition_point(|change| change.moment() <= *moments.start())..];
            let mut due = rest.iter().take_while(|change| change.moment() <= *moments.end());
            if let ControlFlow::Break(found) = due.try_for_each(&mut visit) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The changes of the chunk at `place`.
    pub(super) fn heap_of(&self, place: usize) -> Result<Arc<Vec<HeapChange>>, Error> {
        self.recent_heap.get(place, || {
            let mut all = Vec::new();
            self.changes_in(place..place + 1, |change| {
                all.push(change);
                ControlFlow::<()>::Continue(())
            })?;
            Ok(all)
        })
    }

    /// The last ledger that is stored before some chunks, with the changes up to their end and up to a moment.
    pub(super) fn ledger(&self, places: Range<usize>, moment: u64) -> Result<Ledger, Error> {
        let stored = &self.contents.ledgers;
        let (first, mut ledger) =
            match stored[..stored.partition_point(|(next, ..)| *next <= places.start)].last() {
                Some((next, head, body)) => {
                    let (entries, then) = (self.inflate(body, head.size)?, self.contents.chunks[*next].first);
                    (*next, Ledger::decode(&entries, head.allocated, then).ok_or_else(|| self.damaged(body))?)
                }
                None => (0, Ledger::default()),
            };
        self.changes_in(first..places.end, |change| {
            if change.moment() > moment {
                return ControlFlow::Break(());
            }
            ledger.apply(change);
            ControlFlow::Continue(())
        })?;
        Ok(ledger)
    }

    fn changes_in<T>(
        &self,
        places: Range<usize>,
        mut visit: impl FnMut(HeapChange) -> ControlFlow<T>,
    ) -> Result<Option<T>, Error> {
        for place in places.filter(|place| self.contents.chunks[*place].has(Column::Heap)) {
            if let ControlFlow::Break(found) =
                self.decode(place, |columns| columns.heap_changes(&mut visit))?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

impl Columns<'_> {
    fn heap_changes<T>(&self, mut visit: impl FnMut(HeapChange) -> ControlFlow<T>) -> Option<ControlFlow<T>> {
        let mut address = 0u64;
        self.each_event(Column::Heap, |moment, event| {
            let (HeapEvent::Allocate { distance, by, .. } | HeapEvent::Release { distance, by }) = event;
            let by = by.and_then(|by| by.at(moment));
            address = address.wrapping_add_signed(distance);
            visit(match event {
                HeapEvent::Allocate { size, filled, family, direct, .. } => HeapChange::Allocated(
                    Allocation::new(NewBlock { address, size, filled, family, direct }, moment, by),
                ),
                HeapEvent::Release { .. } => HeapChange::Released {
                    address: RunAddress(address),
                    moment,
                    by: by.map(BlockEvent::from),
                },
            })
        })
    }
}
