//! What happens between steps.

use std::ops::Range;

use memlens_model::{Backing, BlockEvent, Module, Permissions, Region, RunAddress};
use serde::{Deserialize, Serialize};

/// An event, with the number of steps since the last one in its column, or since the chunk's start.
pub(crate) type Timed<T> = (u32, T);

/// The step of the program's own code that something is recorded against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Its number.
    pub step: u64,
    /// Its instruction.
    pub pc: u64,
}

impl From<Call> for BlockEvent {
    fn from(call: Call) -> Self {
        Self { step: call.step, pc: RunAddress(call.pc) }
    }
}

/// A [`Call`] as it is stored. It counts back, so that a chunk means the same wherever it is in a file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Caller {
    steps_ago: u64,
    pc: u64,
}

impl Caller {
    pub fn new(call: Call, moment: u64) -> Self {
        Self { steps_ago: moment - call.step, pc: call.pc }
    }

    /// The call, unless it claims to come before the run's first step.
    pub fn at(self, moment: u64) -> Option<Call> {
        let step = moment.checked_sub(self.steps_ago).filter(|step| *step < moment)?;
        Some(Call { step, pc: self.pc })
    }
}

/// What changed some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// An instruction of the program's own.
    Instruction,
    /// A library or the kernel.
    Library,
    /// `malloc`, `free` or their like, for its own bookkeeping or to fill a new block.
    Allocator,
    /// Nothing wrote them: they were mapped or unmapped.
    Mapping,
}

/// A change to memory that is not the one store of a step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum WriteEvent {
    /// Who makes the writes that follow.
    By(Origin, Option<Caller>),
    /// The next bytes of their column are put this far from the end of the last such write.
    Bytes { distance: i64, size: u32 },
    /// Whole pages become zero.
    Clear { first_page: u64, pages: u64 },
}

/// A change to the threads or the address space. Each chunk starts with none of either.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    /// This thread takes the next steps, from `pc` and with some register words set. A new one has zeros.
    Thread {
        id: u32,
        pc: u64,
        words: Vec<(u8, u64)>,
    },
    ThreadEnd(u32),
    Map(Mapping),
    /// The mapping that starts here is gone. Its bytes stay until they are cleared.
    Unmap(u64),
}

/// A range of the address space.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// Its addresses.
    pub range: Range<u64>,
    /// Whether it may be read.
    pub read: bool,
    /// Whether it may be written.
    pub write: bool,
    /// Whether it may be run.
    pub execute: bool,
    /// Whether the recording has its bytes.
    pub recorded: bool,
    /// Where they came from.
    pub source: Source,
}

/// Where a [`Mapping`]'s bytes came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// Nowhere.
    Anonymous,
    /// A path, from an offset on.
    File(String, u64),
    /// `brk`.
    Heap,
    /// The first thread's stack.
    Stack,
    /// Something of the kernel's, by its name.
    Kernel(String),
}

impl From<&Mapping> for Region {
    fn from(mapping: &Mapping) -> Self {
        Self {
            range: RunAddress(mapping.range.start)..RunAddress(mapping.range.end),
            permissions: Some(Permissions {
                read: mapping.read,
                write: mapping.write,
                execute: mapping.execute,
            }),
            backing: match mapping.source.clone() {
                Source::Anonymous => Backing::Anonymous,
                Source::File(path, offset) => Backing::File { path, offset },
                Source::Heap => Backing::Heap,
                Source::Stack => Backing::Stack,
                Source::Kernel(name) => Backing::Kernel(name),
            },
        }
    }
}

/// The sort of function that gave out a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    /// `malloc` and its relatives.
    Malloc,
    /// C++'s `new`.
    New,
    /// C++'s `new[]`.
    NewArray,
    /// Rust's global allocator.
    Rust,
    /// `mmap`.
    Mapping,
}

/// A block's start or end. Its address counts from that of the event before it, or from 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum HeapEvent {
    Allocate { distance: i64, size: u64, filled: u64, family: Family, direct: bool, by: Option<Caller> },
    Release { distance: i64, by: Option<Caller> },
}

/// A module in memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    /// Its path, under which it is embedded.
    pub path: String,
    /// The ID of its build.
    pub build_id: Option<Vec<u8>>,
    /// What the loader added to its addresses.
    pub bias: u64,
    /// From its first page to the end of its last segment.
    pub range: Range<u64>,
}

impl From<&Library> for Module {
    fn from(library: &Library) -> Self {
        let Library { path, build_id, bias, range } = library.clone();
        Self { path, build_id, bias, range: RunAddress(range.start)..RunAddress(range.end) }
    }
}

/// A signal that reached a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    /// Its number on Linux.
    pub number: u32,
    /// The thread that took it.
    pub thread: u32,
    /// The address whose use raised it, if one did.
    pub address: Option<u64>,
}

/// A fact that replaying does not need.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    Load(Library),
    /// The module that starts here is gone.
    Unload(u64),
    Environment(Range<u64>),
    Output {
        descriptor: u8,
        bytes: Vec<u8>,
        by: Option<Caller>,
    },
    Signal(Signal),
    ThreadName(u32, String),
    /// Each `*` among these bytes may stand for a byte of the environment.
    Masked(Range<u64>),
}
