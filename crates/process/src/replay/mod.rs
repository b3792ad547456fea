//! Reads a recording, on any platform.
//!
//! Steps are numbered from 0. **Moment N is before step N**: its thread's program counter is at that step's
//! instruction, and all that earlier steps and their library calls did is there to see. So the moments run
//! from [`first`](Recording::first) to [`steps`](Recording::steps), and the last has no step after it.
//!
//! | For | Ask |
//! |---|---|
//! | What was run, and how it ended | [`Recording::run`], [`ending`](Recording::ending), [`end`](Recording::end) |
//! | Threads, regions, modules, blocks and memory | [`Recording::moment`], which is a `Process` |
//! | The steps from there on, with what each changed | [`Moment::advance`] |
//! | Who wrote some bytes | [`Recording::writes`], [`last_write`](Recording::last_write), [`written`](Recording::written) |
//! | Only the registers of some steps | [`Recording::trace`] |
//! | When an instruction ran | [`Recording::arrivals`] |
//! | Blocks, output and signals of the whole run | [`Recording::heap_changes`], [`output`](Recording::output), [`signals`](Recording::signals) |
//! | Modules as `Image`s, and sources | [`Recording::store`], [`source`](Recording::source) |
//!
//! Opening reads only the heads of records. A moment is the nearest keyframe before it, whose pages are
//! inflated when they are read, with the writes since then replayed over it.

mod bytes;
mod chunk;
mod contents;
mod cursor;
mod cut;
mod error;
mod heap;
mod keyframes;
mod masks;
mod moment;
mod notes;
mod recent;
mod search;
mod stores;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use memlens_image::Store;
use memmap2::Mmap;
use zstd::zstd_safe::DCtx;

use self::contents::Contents;
pub use self::error::{Cause, Error};
pub use self::moment::{Moment, Narrowed, RegisterChange, Step};
pub use self::notes::Output;
use self::recent::Recent;
pub use self::search::{Arrival, Write};
use crate::file;
use crate::format::framing::Body;
pub use crate::format::{Allocation, Ending, Family, HeapChange, Origin, Run, Signal};
use crate::format::{FileRole, MAGIC};

/// An open recording, shared between threads.
pub struct Recording {
    path: PathBuf,
    file: Mmap,
    contents: Contents,
    notes: OnceLock<notes::Notes>,
    allocations: OnceLock<Vec<Allocation>>,
    recent_stores: Recent<stores::Stores>,
    recent_steps: Recent<cursor::Steps>,
    /// The moment that the latest trace began at.
    latest_trace: Mutex<Option<(u64, cursor::Cursor)>>,
    recent_flows: Recent<chunk::Flow>,
    recent_heap: Recent<Vec<HeapChange>>,
}

impl Recording {
    /// Whether a file starts as a recording does.
    pub fn recognises(path: &Path) -> bool {
        file::start(path, MAGIC.len() as u64).is_some_and(|start| start == MAGIC)
    }

    /// Opens a recording that has at least one step. One that was cut off opens as far as it goes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let file = file::map(path)?.ok_or(Cause::Foreign)?;
            Ok((Contents::read(&file)?, file))
        };
        let (contents, file) = open().map_err(|cause| Error { path: path.to_owned(), cause })?;
        let (notes, allocations) = Default::default();
        let longest = contents.chunks.iter().map(|chunk| chunk.moments().count()).max().unwrap_or(0) as u64;
        let path = path.to_owned();
        Ok(Self {
            path,
            file,
            contents,
            notes,
            allocations,
            recent_stores: Recent::new(longest),
            recent_steps: Recent::new(longest),
            latest_trace: Mutex::default(),
            recent_flows: Recent::new(longest),
            recent_heap: Recent::new(longest),
        })
    }

    /// What was run.
    pub fn run(&self) -> &Run {
        &self.contents.run
    }

    /// Its first moment: 0, unless only the last steps of the run were kept.
    pub fn first(&self) -> u64 {
        self.contents.start.first
    }

    /// How many steps the run took while it was recorded, with any that were not kept.
    pub fn steps(&self) -> u64 {
        self.contents.steps
    }

    /// How it ends.
    pub fn ending(&self) -> Ending {
        self.contents.ending
    }

    /// The moment that `end` stands for. If the program exited, that is before its last step, while the
    /// last frame is still there. Otherwise it is the last moment: that of the fault, or of the bound.
    pub fn end(&self) -> u64 {
        self.steps() - u64::from(matches!(self.ending(), Ending::Exited(_)))
    }

    /// A store that holds the embedded modules and their debug info, and opens no other file. Give it to
    /// `Image::open` with a module's path. Modules without own code have only symbols and unwind tables.
    pub fn store(&self) -> Result<Store, Error> {
        use rayon::prelude::*;
        let files = self.contents.files.par_iter().filter(|(head, _)| head.role != FileRole::Source);
        let files = files.map(|(head, body)| Ok((head.path.as_str().into(), self.inflate(body, head.size)?)));
        Ok(Store::holding(files.collect::<Result<Vec<_>, Error>>()?))
    }

    /// Whether the module at `path` holds some of the program's own code.
    pub fn is_own_module(&self, path: &str) -> bool {
        self.contents.files.iter().any(|(head, _)| head.role == FileRole::Own && head.path == path)
    }

    /// The text of one of the user's sources, by the path that the debug info gives it.
    pub fn source(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let found =
            self.contents.files.iter().find(|(head, _)| head.role == FileRole::Source && head.path == path);
        found.map(|(head, body)| self.inflate(body, head.size)).transpose()
    }

    /// The paths of the embedded sources.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        let sources = self.contents.files.iter().filter(|(head, _)| head.role == FileRole::Source);
        sources.map(|(head, _)| head.path.as_str())
    }

    fn inflate(&self, body: &Body, size: u64) -> Result<Vec<u8>, Error> {
        body.read(&self.file).ok().and_then(|packed| inflate(packed, size)).ok_or_else(|| self.damaged(body))
    }

    fn damaged(&self, body: &Body) -> Error {
        self.error(Cause::Damaged(body.range.start))
    }

    fn error(&self, cause: Cause) -> Error {
        Error { path: self.path.clone(), cause }
    }
}

/// The `size` bytes that a zstd frame holds, if it holds just that many.
fn inflate(packed: &[u8], size: u64) -> Option<Vec<u8>> {
    /// No zstd frame holds more than this for each of its bytes.
    const MAX_RATIO: u64 = 1 << 15;
    thread_local! {
        /// Making one takes longer than inflating a small column.
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    }
    let mut plain = Vec::new();
    if size > 0 && size / MAX_RATIO <= packed.len() as u64 {
        plain.try_reserve_exact(size.try_into().ok()?).ok()?;
        CONTEXT.with_borrow_mut(|context| context.decompress(&mut plain, packed)).ok()?;
    }
    (plain.len() as u64 == size).then_some(plain)
}

/// The value in `cell`, which `read` gives the first time that it succeeds.
fn once<T>(cell: &OnceLock<T>, read: impl FnOnce() -> Result<T, Error>) -> Result<&T, Error> {
    match cell.get() {
        Some(value) => Ok(value),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}
