//! Recordings, held against the process that they are of and against what a writer was told.

mod limits;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod live;
mod round_trip;
mod version_1;
