//! The threads and the regions at some point of a chunk. Memory is not its concern.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};

use memlens_model::RunAddress;

use super::chunk::{Columns, Flow, Site};
use super::{Error, Recording};
use crate::format::words::{self, Words};
use crate::format::{Change, Column, MAX_CHUNK_THREADS, Mapping};

/// The bounds on decoding ahead. A longer chunk could keep the work waiting for what it never needs.
const MAX_EXPECTED_MOMENTS: usize = 5000;
const MAX_EXPECTED_CHUNKS: usize = 12;
const MAX_EXPECTED_STEPS: usize = 1 << 18;

/// What a chunk says of threads and regions.
pub(super) struct Steps {
    pub flow: Arc<Flow>,
    values: Vec<u64>,
    changes: Vec<(u64, Change)>,
}

#[derive(Clone)]
pub(super) struct Cursor {
    pub place: usize,
    /// The number of the chunk's first step.
    pub first: u64,
    pub steps: Arc<Steps>,
    values_done: usize,
    changes_done: usize,
    /// Each thread's ID, program counter and registers.
    pub threads: Vec<(u32, u64, Words)>,
    pub current: usize,
    pub regions: BTreeMap<u64, Mapping>,
}

impl Recording {
    pub(super) fn flow(&self, place: usize) -> Result<Arc<Flow>, Error> {
        self.recent_flows.get(place, || self.decode(place, |columns| columns.flow()))
    }

    /// Does some work that will look at these moments, while another thread decodes the first few of their chunks.
    pub fn expecting<T>(&self, moments: impl Iterator<Item = u64>, work: impl FnOnce() -> T) -> T {
        let mut places: Vec<_> = moments
            .filter(|moment| *moment >= self.first())
            .take(MAX_EXPECTED_MOMENTS)
            .map(|moment| self.contents.chunk_of(moment))
            .collect();
        places.dedup();
        places.retain(|place| self.contents.chunks[*place].moments().count() <= MAX_EXPECTED_STEPS);
        let is_done = AtomicBool::new(false);
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                let wanted =
                    places.iter().take(MAX_EXPECTED_CHUNKS).take_while(|_| !is_done.load(Ordering::Relaxed));
                // Damage is reported by the work, if it gets there.
                wanted.for_each(|&place| drop((Cursor::new(self, place), self.heap_of(place))));
            });
            let result = work();
            is_done.store(true, Ordering::Relaxed);
            result
        })
    }

    /// Hands `visit` the instruction of each of some steps, with its thread's registers before it.
    pub fn trace(
        &self,
        steps: Range<u64>,
        mut visit: impl FnMut(RunAddress, &Words) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let steps = steps.start.clamp(self.first(), self.steps())..steps.end.min(self.steps());
        let mut cursor = self.resumed(steps.start)?;
        for number in steps {
            if self.contents.chunk_of(number) != cursor.place {
                cursor = Cursor::at(self, number)?;
            }
            let Some((.., words)) = cursor.threads.get(cursor.current) else { break };
            if visit(RunAddress(cursor.site(number).pc), words).is_break() {
                break;
            }
            cursor.step(number);
            cursor.change(number + 1);
        }
        Ok(())
    }

    /// The moments that have the thread which has an ID at one of them.
    pub fn life_of_thread(&self, thread: u32, moment: u64) -> Result<RangeInclusive<u64>, Error> {
        let mut start = None;
        for place in 0..self.contents.chunks.len() {
            for (due, change) in self.decode(place, changes)? {
                match change {
                    Change::Thread { id, .. } if id == thread => start = start.or(Some(due)),
                    Change::ThreadEnd(id) if id == thread && due <= moment => start = None,
                    Change::ThreadEnd(id) if id == thread => return Ok(start.unwrap_or(moment)..=due - 1),
                    _ => {}
                }
            }
        }
        Ok(start.unwrap_or(moment)..=self.steps())
    }

    /// A cursor at a moment. Blocks are traced from their births in turn, so it goes on from the last if it can.
    fn resumed(&self, moment: u64) -> Result<Cursor, Error> {
        let mut latest = self.latest_trace.lock().unwrap_or_else(PoisonError::into_inner);
        let place = self.contents.chunk_of(moment);
        let cursor = match latest.take().filter(|(from, cursor)| *from <= moment && cursor.place == place) {
            Some((from, cursor)) => cursor.moved(from..moment),
            None => Cursor::at(self, moment)?,
        };
        Ok(latest.insert((moment, cursor)).1.clone())
    }
}

/// A chunk's changes, unless it has more threads than it may.
fn changes(columns: &Columns) -> Option<Vec<(u64, Change)>> {
    let (mut all, mut threads, mut last) = (Vec::new(), foldhash::HashSet::default(), None);
    let read = columns.each_event(Column::Changes, |moment, change| {
        if let Change::Thread { id, .. } = change
            && last.replace(id) != Some(id)
        {
            threads.insert(id);
        }
        all.push((moment, change));
        if threads.len() > MAX_CHUNK_THREADS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    read.is_continue().then_some(all)
}

impl Cursor {
    /// At the start of a chunk, before its first changes.
    pub fn new(recording: &Recording, place: usize) -> Result<Self, Error> {
        let steps = recording.recent_steps.get(place, || {
            let flow = recording.flow(place)?;
            recording.decode(place, |columns| {
                Some(Steps { values: columns.register_values(&flow)?, changes: changes(columns)?, flow })
            })
        })?;
        let (first, (threads, regions)) = (recording.contents.chunks[place].first, Default::default());
        Ok(Self { place, first, steps, values_done: 0, changes_done: 0, threads, current: 0, regions })
    }

    pub fn at(recording: &Recording, moment: u64) -> Result<Self, Error> {
        let mut cursor = Self::new(recording, recording.contents.chunk_of(moment))?;
        let first = cursor.first;
        cursor.change(first);
        Ok(cursor.moved(first..moment))
    }

    fn moved(mut self, Range { start: mut number, end }: Range<u64>) -> Self {
        while number < end {
            let until = self.next_change().min(end);
            (number..until).for_each(|step| self.step(step));
            number = until;
            self.change(number);
        }
        self
    }

    /// The moment of the next change that is no step's.
    pub fn next_change(&self) -> u64 {
        self.steps.changes.get(self.changes_done).map_or(u64::MAX, |(due, _)| *due)
    }

    /// The mapping that the current thread's stack pointer is in.
    pub fn stack(&self) -> Range<u64> {
        let pointer = self.threads.get(self.current).map_or(0, |(.., words)| words[words::RSP]);
        self.regions.range(..=pointer).next_back().map_or(0..0, |(_, region)| region.range.clone())
    }

    pub fn site(&self, step: u64) -> &Site {
        &self.steps.flow.sites[self.steps.flow.steps[(step - self.first) as usize] as usize]
    }

    /// Applies the changes that a moment is the first to show.
    pub fn change(&mut self, moment: u64) {
        while let Some((_, change)) =
            self.steps.changes.get(self.changes_done).filter(|(due, _)| *due <= moment)
        {
            self.changes_done += 1;
            match *change {
                Change::Thread { id, pc, ref words } => {
                    let known = self.threads.iter().position(|thread| thread.0 == id);
                    self.current = known.unwrap_or(self.threads.len());
                    self.threads.extend(known.is_none().then_some((id, pc, [0; words::COUNT])));
                    let thread = &mut self.threads[self.current];
                    thread.1 = pc;
                    for &(word, value) in words.iter().filter(|(word, _)| usize::from(*word) < words::COUNT) {
                        thread.2[usize::from(word)] = value;
                    }
                }
                Change::ThreadEnd(id) => {
                    self.threads.retain(|thread| thread.0 != id);
                    self.current = 0;
                }
                Change::Map(ref mapping) => drop(self.regions.insert(mapping.range.start, mapping.clone())),
                Change::Unmap(start) => drop(self.regions.remove(&start)),
            }
        }
    }

    /// Applies a step of the chunk to the registers.
    #[inline]
    pub fn step(&mut self, number: u64) {
        let Steps { flow, values, .. } = &*self.steps;
        let site = &flow.sites[flow.steps[(number - self.first) as usize] as usize];
        let values = &values[self.values_done..][..site.registers.into()];
        self.values_done += values.len();
        if let Some((_, pc, words)) = self.threads.get_mut(self.current) {
            *pc = site.next;
            values.iter().zip(words::each(site.words)).for_each(|(value, word)| words[word] = *value);
        }
    }
}
