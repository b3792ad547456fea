//! The process at one moment, and the steps from there on.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::vec;

use memlens_model::{
    Arch, Fault, Memory, Process, Region, RegisterNumber, RunAddress, Snapshot, Target, Thread,
};

use super::bytes::Bytes;
use super::chunk::Flow;
use super::notes::Notes;
use super::stores::Stores;
use super::{Allocation, Cause, Ending, Error, Origin, Recording, Write};
use crate::format::words::{self, Words};
use crate::format::{Change, Column, Mapping};

const TARGET: Target = Target::new(Arch::X86_64, 8);

/// A recorded process before one of its steps.
///
/// Its memory has every byte that can change. Code and constants are left to the modules' files, and each
/// byte of an environment value reads as `*`.
pub struct Moment<'r> {
    recording: &'r Recording,
    notes: &'r Notes,
    allocations: &'r [Allocation],
    number: u64,
    bytes: Bytes<'r>,
    cursor: Cursor,
    snapshot: OnceLock<Snapshot>,
}

/// One instruction of the program's own code, and all that changed until the next.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its number.
    pub number: u64,
    /// The thread that took it.
    pub thread: u32,
    /// The instruction.
    pub pc: RunAddress,
    /// Where that led, which may be into a library.
    pub next: RunAddress,
    /// The registers that the instruction changed.
    pub registers: Vec<RegisterChange>,
    /// Those of the same thread that a library or the kernel then changed.
    pub library_registers: Vec<RegisterChange>,
    /// The instruction's writes, then those of libraries, which may be for an earlier step's call.
    pub writes: Vec<Write>,
}

/// A register with a new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterChange {
    /// The register.
    pub register: RegisterNumber,
    /// What it held.
    pub before: u128,
    /// What it holds now.
    pub after: u128,
}

/// The threads and regions at some point of a chunk, and the rest of that chunk.
struct Cursor {
    place: usize,
    flow: Flow,
    values: vec::IntoIter<u64>,
    changes: Peekable<vec::IntoIter<(u64, Change)>>,
    stores: Arc<Stores>,
    stores_done: usize,
    /// Each thread's ID, program counter and registers.
    threads: Vec<(u32, u64, Words)>,
    current: usize,
    regions: BTreeMap<u64, Mapping>,
}

impl Recording {
    /// The process before step `number`, or with [`steps`](Self::steps) after the last.
    pub fn moment(&self, number: u64) -> Result<Moment<'_>, Error> {
        if number > self.steps() {
            return Err(self.error(Cause::PastEnd { asked: number, steps: self.steps() }));
        } else if number < self.first() {
            return Err(self.error(Cause::BeforeStart { asked: number, first: self.first() }));
        }
        let (bytes, (allocations, notes)) =
            rayon::join(|| Bytes::at(self, number), || (self.allocations(), self.notes()));
        let (bytes, allocations, notes) = (bytes?, allocations?, notes?);
        let mut cursor = Cursor::new(self, self.contents.chunk_of(number))?;
        let first = self.contents.chunks[cursor.place].first;
        for moment in first..number {
            cursor.change(moment);
            cursor.step((moment - first) as usize);
        }
        cursor.change(number);
        cursor.stores_done = cursor.stores.list.partition_point(|store| store.moment <= number);
        Ok(Moment { recording: self, notes, allocations, number, bytes, cursor, snapshot: OnceLock::new() })
    }
}

impl Cursor {
    fn new(recording: &Recording, place: usize) -> Result<Self, Error> {
        let stores = recording.stores(place)?;
        recording.decode(place, |columns| {
            let flow = columns.flow()?;
            let values = columns.register_values(&flow)?.into_iter();
            let changes = columns.events(Column::Changes)?.into_iter().peekable();
            let (threads, regions) = Default::default();
            Some(Self { place, flow, values, changes, stores, stores_done: 0, threads, current: 0, regions })
        })
    }

    /// Applies the changes that a moment is the first to show.
    fn change(&mut self, moment: u64) {
        while let Some((_, change)) = self.changes.next_if(|(due, _)| *due <= moment) {
            match change {
                Change::Thread { id, pc, words } => {
                    let known = self.threads.iter().position(|thread| thread.0 == id);
                    self.current = known.unwrap_or(self.threads.len());
                    self.threads.extend(known.is_none().then_some((id, pc, [0; words::COUNT])));
                    let thread = &mut self.threads[self.current];
                    thread.1 = pc;
                    for (word, value) in
                        words.into_iter().filter(|(word, _)| usize::from(*word) < words::COUNT)
                    {
                        thread.2[usize::from(word)] = value;
                    }
                }
                Change::ThreadEnd(id) => {
                    self.threads.retain(|thread| thread.0 != id);
                    self.current = 0;
                }
                Change::Map(mapping) => drop(self.regions.insert(mapping.range.start, mapping)),
                Change::Unmap(start) => drop(self.regions.remove(&start)),
            }
        }
    }

    /// Applies a step of the chunk to the registers, and gives its instruction and where that led.
    fn step(&mut self, index: usize) -> (u64, u64) {
        let site = &self.flow.sites[self.flow.steps[index] as usize];
        if let Some((_, pc, words)) = self.threads.get_mut(self.current) {
            *pc = site.next;
            words::each(site.words).zip(&mut self.values).for_each(|(word, value)| words[word] = value);
        }
        (site.pc, site.next)
    }
}

impl Moment<'_> {
    /// Its number, which is that of the step that it comes before.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Every register word of a thread, with the halves of vector registers that have no DWARF number.
    pub fn words(&self, thread: u32) -> Option<&Words> {
        self.cursor.threads.iter().find(|(id, ..)| *id == thread).map(|(.., words)| words)
    }

    /// What is [masked](Recording::masked) by now.
    pub fn masked(&self) -> &[(u64, Range<RunAddress>)] {
        &self.notes.masked[..self.notes.masked.partition_point(|(since, _)| *since <= self.number)]
    }

    /// Takes the next step, and becomes the moment after it. The last moment has none.
    pub fn advance(&mut self) -> Result<Option<Step>, Error> {
        let (recording, number) = (self.recording, self.number);
        if number == recording.steps() {
            return Ok(None);
        }
        let (thread, _, before) =
            self.cursor.threads.get(self.cursor.current).copied().unwrap_or((0, 0, [0; words::COUNT]));
        let (pc, next) =
            self.cursor.step((number - recording.contents.chunks[self.cursor.place].first) as usize);
        let after = self.words(thread).copied().unwrap_or(before);
        self.number += 1;
        self.snapshot.take();
        let mut writes = Vec::new();
        self.catch_up(&mut writes)?;
        while self.cursor.place < recording.contents.chunk_of(self.number) {
            self.cursor = Cursor::new(recording, self.cursor.place + 1)?;
            self.catch_up(&mut writes)?;
        }
        let registers = register_changes(&before, &after);
        let library_registers = register_changes(&after, self.words(thread).unwrap_or(&after));
        let (pc, next) = (RunAddress(pc), RunAddress(next));
        Ok(Some(Step { number, thread, pc, next, registers, library_registers, writes }))
    }

    /// Applies what the chunk has for this moment.
    fn catch_up(&mut self, writes: &mut Vec<Write>) -> Result<(), Error> {
        let cursor = &mut self.cursor;
        cursor.change(self.number);
        for store in
            cursor.stores.list[cursor.stores_done..].iter().take_while(|store| store.moment <= self.number)
        {
            cursor.stores_done += 1;
            if store.origin == Origin::Mapping {
                self.bytes.apply(&cursor.stores, store)?;
            } else {
                let write = Write::new(&cursor.stores, store, &store.range);
                writes.push(Write { before: self.bytes.replace(store.range.start, &write.after)?, ..write });
            }
        }
        Ok(())
    }

    fn take_snapshot(&self) -> Snapshot {
        let (number, Cursor { threads, current, regions, .. }) = (self.number, &self.cursor);
        let signal = match self.recording.ending() {
            Ending::Killed(signal) if number == self.recording.steps() => Some(signal),
            _ => None,
        };
        let first = signal.map(|signal| signal.thread).or(threads.get(*current).map(|thread| thread.0));
        let names = self.notes.thread_names.iter().rev().filter(|(since, ..)| *since <= number);
        let thread = |(id, pc, words): &(u32, u64, Words)| Thread {
            id: *id,
            name: names.clone().find(|(_, named, _)| named == id).map(|(.., name)| name.clone()),
            pc: RunAddress(*pc),
            thread_pointer: Some(RunAddress(words[words::FS_BASE])),
            registers: words::registers(words).collect(),
        };
        let mut threads: Vec<_> = threads.iter().map(thread).collect();
        threads.sort_by_key(|thread| Some(thread.id) != first);
        let loaded = self.notes.modules.iter().filter(|(life, _)| life.contains(&number));
        let born = self.allocations.iter().take_while(|allocation| allocation.born <= number);
        Snapshot {
            target: TARGET,
            threads,
            regions: regions.values().map(Region::from).collect(),
            modules: loaded.map(|(_, module)| module.clone()).collect(),
            blocks: Some(
                born.map(|each| {
                    let is_freed = each.died.is_some_and(|died| died <= number);
                    memlens_model::Block {
                        is_freed,
                        freed: each.block.freed.filter(|_| is_freed),
                        ..each.block.clone()
                    }
                })
                .collect(),
            ),
            environment: self.notes.environment.clone(),
            fault: signal
                .map(|signal| Fault { signal: signal.number, address: signal.address.map(RunAddress) }),
        }
    }
}

fn register_changes(before: &Words, after: &Words) -> Vec<RegisterChange> {
    if before == after {
        return Vec::new();
    }
    let pairs =
        words::registers(before).zip(words::registers(after)).filter(|(before, after)| before != after);
    pairs.map(|((register, before), (_, after))| RegisterChange { register, before, after }).collect()
}

impl Memory for Moment<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let Some(end) = address.checked_add(buffer.len() as u64) else { return false };
        let mut known = address;
        while known < end {
            match self.cursor.regions.range(..=known).next_back() {
                Some((_, region)) if region.recorded && region.range.end > known => known = region.range.end,
                _ => return false,
            }
        }
        self.bytes.read(address, buffer).is_ok()
    }
}

impl Process for Moment<'_> {
    fn snapshot(&self) -> &Snapshot {
        self.snapshot.get_or_init(|| self.take_snapshot())
    }
}
