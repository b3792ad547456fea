//! Recordings, held against the process that they are of and against what a writer was told.

mod limits;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod live;
mod round_trip;
mod version_1;

use memlens_process::format::{Mapping, Source};

/// A heap whose bytes are recorded.
fn heap(range: std::ops::Range<u64>) -> Mapping {
    Mapping { range, read: true, write: true, execute: false, recorded: true, source: Source::Heap }
}
