//! The `.mlrec` format, which `docs/recording-format.md` specifies.
//!
//! Every type here that derives `Serialize` is on disk as postcard encodes it: by the order of its fields
//! and variants. That order is frozen.

mod events;
pub(crate) mod framing;
mod ledger;
pub(crate) mod numbers;
pub mod words;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::events::{Call, Family, Library, Mapping, Origin, Signal, Source};
pub(crate) use self::events::{Caller, Change, HeapEvent, Note, Timed, WriteEvent};
pub use self::ledger::{Allocation, HeapChange, NewBlock};
pub(crate) use self::ledger::{BlocksHead, Ledger};

pub(crate) const MAGIC: &[u8; 8] = b"\x89MLREC\r\n";
pub(crate) const VERSION: u32 = 2;

/// Memory is kept, cleared and copied into keyframes in pages of this size.
pub const PAGE_SIZE: u64 = 4096;

/// The index of written addresses counts in cells of this size.
pub(crate) const CELL_SIZE: u64 = 8;

/// The most that a step can store without a [`WriteEvent`].
pub const MAX_STORE: usize = 64;

/// Limits that a reader may rely on, so that a damaged file cannot ask for much memory.
pub(crate) const MAX_CHUNK_STEPS: u32 = 1 << 20;
pub(crate) const MAX_COLUMN_SIZE: u64 = 64 << 20;
pub(crate) const MAX_CHUNK_THREADS: usize = 1 << 15;
pub(crate) const MAX_RECORD_PAGES: u64 = 1 << 14;
pub(crate) const MAX_LEDGER_SIZE: u64 = 1 << 30;

/// The same for what a reader holds at once: all embedded files, and all notes, which have the program's output.
pub(crate) const MAX_FILES_SIZE: u64 = 8 << 30;
pub(crate) const MAX_NOTES_SIZE: u64 = 2 << 30;

/// What was run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The name that the user knows the program by.
    pub name: String,
    /// The path of its executable, which is embedded.
    pub program: String,
    /// Its arguments, without its own name.
    pub arguments: Vec<String>,
    /// The compiler's command, if memlens compiled it.
    pub command: Option<String>,
}

/// How a recording ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The program exited with this status.
    Exited(u8),
    /// A signal killed it.
    Killed(Signal),
    /// It replaced itself with another program.
    Replaced,
    /// It reached the place that recording was to stop at, and ran on.
    ReachedPlace,
    /// It took as many steps as were allowed, and ran on.
    ReachedLimit,
    /// The recorder was stopped or could not write.
    CutShort,
    /// The file grew as large as was allowed, and the program ran on.
    ReachedSize,
}

/// The head of the record that stands for the steps that were cut from the start of a recording.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    /// How many steps came before the first chunk.
    pub steps: u64,
    /// The first moment that counts as recorded.
    pub first: u64,
    /// The notes of those steps that still hold.
    pub notes: Vec<Note>,
}

/// The head of an embedded file's record.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FileHead {
    pub role: FileRole,
    pub path: String,
    pub size: u64,
}

/// Why a file is embedded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileRole {
    /// A module with the program's own code, whole.
    Own,
    /// Another module, with only its headers, symbols and unwind tables.
    Outline,
    /// A file of debug info.
    Companion,
    /// One of the user's sources.
    Source,
}

/// The head of a chunk's record. From version 2 on, a few ranges follow it that cover the cells of its index.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChunkHead {
    pub steps: u32,
    /// The size of each [`Column`], compressed and then plain.
    pub columns: Vec<(u32, u32)>,
}

/// The parts of a chunk, each compressed by itself so that a question reads only those that it needs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Column {
    Index,
    Sites,
    Flow,
    Registers,
    Addresses,
    Values,
    Writes,
    Bytes,
    Changes,
    Heap,
    Notes,
}

impl Column {
    pub const COUNT: usize = Self::Notes as usize + 1;
}

/// What the steps of a chunk have in common that run one instruction to the same effect.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SiteEntry {
    /// From where the site before it leads, or from 0.
    pub to_pc: i64,
    /// From its instruction to the next.
    pub to_next: i64,
    /// A bit for each register word that it sets.
    pub words: u128,
    /// How many bytes it stores.
    pub stored: u8,
    /// How many of the chunk's steps it has.
    pub count: u32,
}

impl SiteEntry {
    /// How many numbers each step of a site has: its register words, then its store's address and words.
    pub fn slots(words: u128, stored: u8) -> usize {
        words.count_ones() as usize + usize::from(stored > 0) + usize::from(stored).div_ceil(8)
    }
}

/// The bytes from `start` on, as far as addresses go.
pub(crate) fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

/// What two ranges have in common, if anything.
#[inline]
pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|common| !common.is_empty())
}

/// Copies bytes to the start of a slice, without a call for the sizes that most stores have.
#[inline(always)]
pub(crate) fn copy_small(to: &mut [u8], bytes: &[u8]) {
    match bytes.len() {
        8 => to[..8].copy_from_slice(&bytes[..8]),
        4 => to[..4].copy_from_slice(&bytes[..4]),
        1 => to[0] = bytes[0],
        size => to[..size].copy_from_slice(bytes),
    }
}

/// Cuts `size` bytes at `address` into pages: each page's number, the part of it, and that part of the bytes.
pub(crate) fn by_page(address: u64, size: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = address.wrapping_add(done as u64);
        let offset = (at % PAGE_SIZE) as usize;
        let length = (size - done).min(PAGE_SIZE as usize - offset);
        done += length;
        (length > 0).then(|| (at / PAGE_SIZE, offset..offset + length, done - length..done))
    })
}
