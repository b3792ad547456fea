//! What recordings and cores share as files: how one is recognised and mapped, and the shape of an error.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use memmap2::Mmap;

/// A file that cannot be read, with the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError<Cause> {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: Cause,
}

/// A count or a size that is past what memlens reads.
#[derive(Debug, thiserror::Error)]
#[error("it has over {limit} {what}, which is more than memlens reads")]
pub struct Excess {
    what: &'static str,
    limit: u64,
}

/// Refuses an amount of something that is over its limit.
pub(crate) fn at_most(limit: u64, what: &'static str, amount: u64) -> Result<(), Excess> {
    if amount > limit { Err(Excess { what, limit }) } else { Ok(()) }
}

/// Opens a plain file. That is asked first, because opening a pipe waits for a writer.
fn open(path: &Path) -> io::Result<Option<File>> {
    path.metadata()?.is_file().then(|| File::open(path)).transpose()
}

/// Up to `size` of a plain file's first bytes.
pub(crate) fn start(path: &Path, size: u64) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    open(path).ok()??.take(size).read_to_end(&mut start).ok().map(|_| start)
}

/// A file's bytes, unless it is no plain file.
#[allow(unsafe_code)]
pub(crate) fn map(path: &Path) -> io::Result<Option<Mmap>> {
    // SAFETY: the map is only read. Nothing rewrites a core in place, and a recorder only ever appends.
    open(path)?.map(|file| unsafe { Mmap::map(&file) }).transpose()
}
