//! Running programs: recordings, cores and live processes.
//!
//! [`replay`] reads a recording on any platform. An engine makes one through a [`writer::Writer`].

pub mod core;
pub mod format;
mod kernel;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod live;
mod modules;
pub mod replay;
pub mod writer;

pub use modules::{VDSO, vdso};
