//! The process at one moment, and the steps from there on.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use memlens_model::{
    Arch, Block, Blocks, Fault, Memory, Module, Process, Region, RegisterNumber, RunAddress, Snapshot,
    Target, Thread,
};
use rayon::prelude::*;

use super::bytes::Bytes;
use super::chunk::Site;
use super::cursor::Cursor;
use super::notes::Notes;
use super::stores::Stores;
use super::{Allocation, Cause, Ending, Error, HeapChange, Origin, Recording, Write};
use crate::format::words::{self, Words};
use crate::format::{Ledger, PAGE_SIZE};

const TARGET: Target = Target::new(Arch::X86_64, 8);

/// How many writes of a step are told apart, and how many changes to the heap are patched into its sorted blocks.
const MAX_EXACT_WRITES: usize = 4096;
const MAX_PATCHED_BLOCKS: usize = 64;

/// The bytes of some 30,000 stored blocks.
const LARGE_LEDGER: u64 = 400_000;

/// Fewer blocks are not worth copying on another thread.
const BLOCKS_PER_JOB: usize = 1 << 14;

/// A recorded process before one of its steps.
///
/// Its memory has every byte that can change. Code and constants are left to the modules' files, and each
/// byte of an environment value reads as `*`.
pub struct Moment<'r> {
    recording: &'r Recording,
    notes: &'r Notes,
    number: u64,
    bytes: Bytes<'r>,
    cursor: Cursor,
    rest: Rest,
    ledger: Ledger,
    blocks: OnceLock<Arc<Blocks>>,
    snapshot: OnceLock<Snapshot>,
    /// Those of an earlier snapshot, while no mapping has changed.
    mapped: Mutex<Option<(Vec<Region>, Vec<Module>)>>,
}

/// A moment of whose heap only one block is known, if any. It costs the same however many there are.
pub struct Narrowed<'m> {
    moment: &'m Moment<'m>,
    snapshot: Snapshot,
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
    /// The instruction's writes, then those of libraries, which may be for an earlier step's call. After the
    /// first 4,096, those to one page that is not the stack's are given as one, without their bytes.
    pub writes: Vec<Write>,
    /// The blocks that were allocated or freed, in order, by their places among the moment's allocations.
    pub blocks: Vec<usize>,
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

/// A chunk's changes to memory and to the heap, with how many of each have been applied.
struct Rest {
    stores: Arc<Stores>,
    stores_done: usize,
    heap: Arc<Vec<HeapChange>>,
    heap_done: usize,
    /// For each site, once it has been asked, whether [`Moment::skip`] stops there.
    stops: Vec<Option<bool>>,
}

impl Recording {
    /// The process before step `number`, or with [`steps`](Self::steps) after the last.
    pub fn moment(&self, number: u64) -> Result<Moment<'_>, Error> {
        self.moment_with(number, |place| self.ledger(place..place + 1, number))
    }

    /// The same. If it has many blocks, another thread lists them while `meanwhile` is lent it without any.
    pub fn moment_beside(&self, number: u64, meanwhile: impl FnOnce(&Moment)) -> Result<Moment<'_>, Error> {
        let place = self.contents.chunk_of(number);
        if !self.contents.ledgers.iter().any(|(next, head, _)| *next <= place && head.size > LARGE_LEDGER) {
            return self.moment(number);
        }
        let mut ledger = Ok(Ledger::default());
        let bare = rayon::in_place_scope(|scope| {
            scope.spawn(|_| ledger = self.ledger(place..place + 1, number));
            self.moment_without_heap(number).inspect(meanwhile)
        })?;
        let (blocks, snapshot) = Default::default();
        Ok(Moment { ledger: ledger?, blocks, snapshot, ..bare })
    }

    /// The same without the blocks so far, which take long to list if there are many.
    pub fn moment_without_heap(&self, number: u64) -> Result<Moment<'_>, Error> {
        self.moment_with(number, |_| Ok(Ledger::default()))
    }

    fn moment_with(
        &self,
        number: u64,
        ledger: impl FnOnce(usize) -> Result<Ledger, Error> + Send,
    ) -> Result<Moment<'_>, Error> {
        if number > self.steps() {
            return Err(self.error(Cause::PastEnd { asked: number, steps: self.steps() }));
        } else if number < self.first() {
            return Err(self.error(Cause::BeforeStart { asked: number, first: self.first() }));
        }
        let place = self.contents.chunk_of(number);
        let others = || (ledger(place), Cursor::at(self, number), self.notes());
        let (bytes, (ledger, cursor, notes)) = rayon::join(|| Bytes::at(self, number), others);
        let (bytes, ledger, cursor, notes, mut rest) =
            (bytes?, ledger?, cursor?, notes?, Rest::new(self, place)?);
        rest.stores_done = rest.stores.list.partition_point(|store| store.moment <= number);
        rest.heap_done = rest.heap.partition_point(|change| change.moment() <= number);
        let (blocks, snapshot, mapped) = Default::default();
        Ok(Moment { recording: self, notes, number, bytes, cursor, rest, ledger, blocks, snapshot, mapped })
    }
}

impl Rest {
    fn new(recording: &Recording, place: usize) -> Result<Self, Error> {
        let (stores, heap) = (recording.stores(place)?, recording.heap_of(place)?);
        Ok(Self { stores, stores_done: 0, heap, heap_done: 0, stops: Vec::new() })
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

    /// The blocks so far, as in its snapshot. One keeps its place as this moment advances.
    pub fn allocations(&self) -> &[Allocation] {
        &self.ledger.list
    }

    /// The same moment without the rest of the heap.
    pub fn narrowed(&self, block: Option<&Block>) -> Narrowed<'_> {
        Narrowed {
            moment: self,
            snapshot: self.take_snapshot(Blocks::new(block.into_iter().cloned().collect()).into()),
        }
    }

    /// The thread that takes the next step, with its registers.
    pub fn acting(&self) -> Option<(u32, &Words)> {
        self.cursor.threads.get(self.cursor.current).map(|(id, _, words)| (*id, words))
    }

    /// Takes steps, far faster than [`advance`](Self::advance) does, until moment `until` or an instruction that
    /// it `stops` at. It also stops before a step that anything else follows: a library, a thread, or a new chunk.
    /// `stops` is asked about an instruction only now and then, so it must keep to its answer.
    pub fn skip(&mut self, until: u64, stops: impl Fn(RunAddress) -> bool) -> Result<(), Error> {
        let (Rest { stores, stores_done, heap, heap_done, stops: known }, cursor) =
            (&mut self.rest, &mut self.cursor);
        let flow = Arc::clone(&cursor.steps.flow);
        known.resize(flow.sites.len(), None);
        let next_in_heap = heap.get(*heap_done).map_or(u64::MAX, HeapChange::moment);
        let next_event = cursor.next_change().min(next_in_heap).min(cursor.first + flow.steps.len() as u64);
        self.snapshot.take();
        while self.number < until.min(next_event.saturating_sub(1)) {
            let site = flow.steps[(self.number - cursor.first) as usize] as usize;
            let own = usize::from(flow.sites[site].stored > 0);
            if *known[site].get_or_insert_with(|| stops(RunAddress(flow.sites[site].pc)))
                || stores.list.get(*stores_done + own).is_some_and(|other| other.moment <= self.number + 1)
            {
                break;
            }
            if let Some(store) = stores.list.get(*stores_done).filter(|_| own > 0) {
                self.bytes.apply(stores, store)?;
                *stores_done += 1;
            }
            cursor.step(self.number);
            self.number += 1;
        }
        Ok(())
    }

    /// Takes the next step, and becomes the moment after it. The last moment has none.
    pub fn advance(&mut self) -> Result<Option<Step>, Error> {
        let (recording, number) = (self.recording, self.number);
        if number == recording.steps() {
            return Ok(None);
        }
        let (thread, before) = self.acting().map_or((0, [0; words::COUNT]), |(id, words)| (id, *words));
        let &Site { pc, next, words: set, .. } = self.cursor.site(number);
        self.cursor.step(number);
        let registers = register_changes(&before, self.words(thread).unwrap_or(&before), set);
        let (pc, next, (library_registers, writes, blocks)) =
            (RunAddress(pc), RunAddress(next), Default::default());
        let mut step = Step { number, thread, pc, next, registers, library_registers, writes, blocks };
        self.number += 1;
        let ends_chunk = self.number - self.cursor.first == self.cursor.steps.flow.steps.len() as u64;
        let after =
            (ends_chunk || self.cursor.next_change() <= self.number).then(|| self.words(thread).copied());
        let mapped = self.snapshot.take().map(|old| (old.regions, old.modules));
        self.mapped = mapped.filter(|_| after.is_none()).into();
        self.catch_up(&mut step)?;
        while ends_chunk && self.cursor.place < recording.contents.chunk_of(self.number) {
            let place = self.cursor.place + 1;
            (self.cursor, self.rest) = (Cursor::new(recording, place)?, Rest::new(recording, place)?);
            self.catch_up(&mut step)?;
        }
        if let Some((Some(after), now)) = after.as_ref().zip(self.words(thread)) {
            step.library_registers = register_changes(after, now, words::differing(after, now));
        }
        Ok(Some(step))
    }

    /// Applies what the chunk has for this moment.
    fn catch_up(&mut self, step: &mut Step) -> Result<(), Error> {
        let Rest { stores, stores_done, heap, heap_done, .. } = &mut self.rest;
        self.cursor.change(self.number);
        let stack = std::cell::LazyCell::new(|| self.cursor.stack());
        for store in stores.list[*stores_done..].iter().take_while(|store| store.moment <= self.number) {
            *stores_done += 1;
            if store.origin == Origin::Mapping {
                self.bytes.apply(stores, store)?;
            } else if step.writes.len() < MAX_EXACT_WRITES || stack.contains(&store.range.start) {
                let write = Write::new(stores, store, &store.range);
                step.writes
                    .push(Write { before: self.bytes.replace(store.range.start, &write.after)?, ..write });
            } else {
                self.bytes.apply(stores, store)?;
                let new = Write::bare(store, &store.range);
                let joins = |last: &&mut Write| {
                    (last.origin, last.address.0 / PAGE_SIZE) == (new.origin, new.address.0 / PAGE_SIZE)
                        && last.after.is_empty()
                        && last.address <= new.address
                };
                match step.writes.last_mut().filter(joins) {
                    Some(last) => last.whole.end = last.whole.end.max(new.whole.end),
                    None => step.writes.push(new),
                }
            }
        }
        for change in heap[*heap_done..].iter().take_while(|change| change.moment() <= self.number) {
            *heap_done += 1;
            let Some(place) = self.ledger.apply(change.clone()) else { continue };
            step.blocks.push(place);
            match self
                .blocks
                .get_mut()
                .and_then(Arc::get_mut)
                .filter(|_| step.blocks.len() <= MAX_PATCHED_BLOCKS)
            {
                Some(blocks) => blocks.update(place, self.ledger.list[place].block.clone()),
                None => drop(self.blocks.take()),
            }
        }
        Ok(())
    }

    fn take_snapshot(&self, blocks: Arc<Blocks>) -> Snapshot {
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
        let loaded = loaded.map(|(_, module)| module);
        let kept = self.mapped.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (regions, modules) = kept
            .filter(|(_, modules)| loaded.clone().eq(modules))
            .unwrap_or_else(|| (regions.values().map(Region::from).collect(), loaded.cloned().collect()));
        Snapshot {
            target: TARGET,
            threads,
            regions,
            modules,
            blocks: Some(blocks),
            environment: self.notes.environment.clone(),
            fault: signal
                .map(|signal| Fault { signal: signal.number, address: signal.address.map(RunAddress) }),
        }
    }
}

/// The registers that changed, of those that have some words.
fn register_changes(before: &Words, after: &Words, set: u128) -> Vec<RegisterChange> {
    let changed =
        words::each(set).filter(|word| before[*word] != after[*word]).filter_map(words::register_with);
    let change = |(register, own): (RegisterNumber, Range<usize>)| RegisterChange {
        register,
        before: words::value(&before[own.clone()]),
        after: words::value(&after[own]),
    };
    let mut changes: Vec<_> = changed.map(change).collect();
    changes.sort_unstable_by_key(|change| change.register.0);
    changes.dedup();
    changes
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
        let copies =
            self.allocations().par_iter().with_min_len(BLOCKS_PER_JOB).map(|each| each.block.clone());
        let blocks = || Blocks::new(copies.collect()).into();
        self.snapshot.get_or_init(|| self.take_snapshot(Arc::clone(self.blocks.get_or_init(blocks))))
    }
}

impl Memory for Narrowed<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.moment.read(address, buffer)
    }
}

impl Process for Narrowed<'_> {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}
