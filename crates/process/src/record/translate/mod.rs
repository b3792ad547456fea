//! Copies of the program's code that log what they do, so that it can run without a stop at each step.
//!
//! Each instruction is copied into an arena in the process, followed by code that pushes a record onto a log:
//! the number of a [`Template`], and the values that the template lists. Own code logs each step. Other code
//! logs only its stores, its returns, and its arrivals at watched functions and at own code.
//!
//! The copies leave the stack, the flags and the vector registers as the originals would, and push the
//! originals' return addresses. General registers that they borrow wait in the arena. Every address of a
//! copy has a [`Mark`], which says what the program's state is if a thread stops there.
//!
//! Copies jump straight to one another. A computed jump goes through a table, by the low 16 bits of its
//! key, to a chain of doors, each of which compares the key with its own.

pub mod arena;
mod assembler;
mod logging;
mod translator;

use std::ops::Range;

use foldhash::HashMap;
use memlens_isa::movable::{MAX_LENGTH, Movable, Mover, Transfer};

use self::arena::Arena;
pub use self::assembler::{RCX, RDI};
use self::translator::Translator;
use super::observe::memory::{LiveMemory, Peek};
use super::observe::modules::Modules;
use super::observe::{maps, ranges};
use crate::format::{PAGE_SIZE, overlap, span};

/// What a record of the log tells of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An instruction of own code.
    Step,
    /// A return, which is one too.
    Return,
    /// A store by other code.
    Store,
    /// That other code has returned, or has come to a watched function.
    Arrival,
    /// That it has come to own code.
    Entrance,
}

/// What the records of one place in the code have in common.
///
/// A record is pushed in this order: the template's number; where it leads, unless `next` says; the words of
/// `set`, the highest first; and for a store its address, the address after it if it is repeated, and its bytes.
#[derive(Clone, Copy)]
pub struct Template {
    pub kind: Kind,
    pub next: Option<u64>,
    pub set: u128,
    pub stored: Stored,
    /// Whether the address of its store is relative to `fs_base`.
    pub is_thread_local: bool,
    /// Whether its instruction is one that the engine must act at.
    pub is_watched: bool,
    /// Whether it may lead out of own code.
    pub may_leave: bool,
    pub copy: Option<Transfer>,
}

/// How many bytes a record's instruction has stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Nothing,
    /// They are padded to whole words.
    Bytes(u16),
    /// As many as the record says, without padding.
    Repeated,
}

/// The program's state at some addresses of the arena.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    /// Its program counter, or none if that is in [`Slot::Target`](arena::Slot::Target).
    pub pc: Option<u64>,
    /// A bit for each general register whose value is in its slot.
    pub borrowed: u16,
    pub phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The log has all that it has done.
    Logged,
    /// The log lacks the instruction before this one.
    Owing,
    /// The log lacks the elements that this repeated instruction has got through.
    Repeating,
    /// It is entering a system call.
    InKernel,
    /// It has just trapped.
    Trapped(Reason),
}

/// Why a copy traps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    LogIsFull,
    Untranslated,
    /// No door has the key that is in `rax`.
    NoDoor,
    /// The instruction has to run where it is.
    Declined,
}

/// A way into the copies: an address, or its complement if code that is not own comes to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub u64);

impl Key {
    pub fn new(pc: u64, is_from_own: bool) -> Self {
        Self(if is_from_own { pc } else { !pc })
    }

    fn is_from_own(self) -> bool {
        self.0 >> 63 == 0
    }

    fn pc(self) -> u64 {
        if self.is_from_own() { self.0 } else { !self.0 }
    }
}

/// The copies that an arena holds.
pub struct Cache {
    pub arena: Arena,
    copies: Copies,
    originals: Originals,
}

/// Places in the arena's code are offsets from its start.
#[derive(Default)]
struct Copies {
    size: u32,
    labels: HashMap<Key, u32>,
    /// The traps that stand in for what has no copy yet.
    stubs: HashMap<Key, u32>,
    /// Each holds from its place up to the next.
    marks: Vec<(u32, Mark)>,
    templates: Vec<Template>,
    /// The first door of each chain. Place 0 is the trap at which every chain ends.
    table: Vec<u32>,
    /// The routine that logs an arrival in own code.
    entrance: u32,
}

/// The code that may be copied: what cannot change without a system call.
#[derive(Default)]
struct Originals {
    /// None until the mappings have been read again.
    ranges: Option<Vec<Range<u64>>>,
    /// The pages that were read, each with the start of the next.
    pages: HashMap<u64, Vec<u8>>,
    mover: Mover,
}

/// The bytes that the instructions which start in a page can have.
fn reach_of(page: u64) -> Range<u64> {
    span(page * PAGE_SIZE, PAGE_SIZE + MAX_LENGTH as u64)
}

impl Originals {
    fn contains(&self, pc: u64) -> bool {
        ranges::contains(self.ranges.as_deref().unwrap_or_default(), pc)
    }

    fn instruction(&mut self, pc: u64, memory: &LiveMemory) -> Option<Movable> {
        let page = self.pages.entry(pc / PAGE_SIZE).or_insert_with(|| {
            let wanted = reach_of(pc / PAGE_SIZE);
            let known = ranges::within(self.ranges.as_deref().unwrap_or_default(), &wanted).next();
            let known = known.filter(|known| known.start == wanted.start);
            known.map_or(Vec::new(), |known| memory.bytes(known.start, known.end - known.start))
        });
        self.mover.describe(page.get((pc % PAGE_SIZE) as usize..)?, pc)
    }
}

impl Cache {
    pub fn new(arena: Arena) -> Self {
        Self { arena, copies: Copies::default(), originals: Originals::default() }
    }

    /// Whether the code at `pc` can be copied.
    pub fn covers(&mut self, pc: u64, memory: &LiveMemory, modules: &Modules) -> std::io::Result<bool> {
        if self.originals.ranges.is_none() {
            let is_steady = |maps::Listed { mapping, shared, inode, .. }: &maps::Listed| {
                // Even a private view of a file shows what is written to the file, as a compiler at run time does.
                let is_module = modules.ranges.iter().any(|module| module.contains(&mapping.range.start));
                mapping.execute && !mapping.write && !shared && (*inode == 0 || is_module)
            };
            let steady = memory.mappings()?.into_iter().filter(is_steady).map(|each| each.mapping.range);
            let users = steady.filter(|range| Key(range.start).is_from_own()).collect();
            self.originals.ranges = Some(ranges::without(&ranges::union(users), &[self.arena.range()]));
        }
        Ok(self.originals.contains(pc))
    }

    /// The address of the copy of `pc`, which the cache [covers](Self::covers). `door` is to lead there too.
    pub fn copy_of(&mut self, pc: u64, door: Option<Key>, memory: &LiveMemory, modules: &Modules) -> u64 {
        if self.copies.size > arena::CODE_SIZE - translator::MAX_BATCH_SIZE {
            self.forget(memory);
        }
        let key = Key::new(pc, true);
        if door.is_some() || !self.copies.labels.contains_key(&key) {
            Translator::new(self, memory, modules).translate(key, door);
        }
        self.arena.code() + u64::from(self.copies.labels[&key])
    }

    /// The state of a thread that has stopped at `address`.
    pub fn mark(&self, address: u64) -> Option<Mark> {
        let place =
            address.checked_sub(self.arena.code()).filter(|place| *place < self.copies.size.into())?;
        let after = self.copies.marks.partition_point(|(start, _)| u64::from(*start) <= place);
        Some(self.copies.marks[after - 1].1)
    }

    pub fn templates(&self) -> &[Template] {
        &self.copies.templates
    }

    /// Notes that some addresses now have other contents or permissions, and whether they may now hold code.
    pub fn remapped(&mut self, changed: &Range<u64>, is_executable: bool, memory: &LiveMemory) {
        let known = self.originals.ranges.as_deref();
        if !is_executable && known.is_some_and(|known| ranges::within(known, changed).next().is_none()) {
            return;
        }
        self.originals.ranges = None;
        if self.originals.pages.keys().any(|page| overlap(&reach_of(*page), changed).is_some()) {
            self.forget(memory);
            self.originals.pages.clear();
        }
    }

    fn forget(&mut self, memory: &LiveMemory) {
        self.copies = Copies::default();
        memory.write(self.arena.table(), &vec![0; arena::TABLE_LENGTH * size_of::<u32>()]);
    }
}
