//! Running programs: recordings, cores and live processes.
//!
//! [`replay`] reads a recording on any platform. An engine of [`record`] makes one through a [`writer::Writer`].

pub mod allocators;
pub mod core;
mod file;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod forbidden;
pub mod format;
mod kernel;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod live;
mod modules;
pub mod record;
pub mod replay;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod tracee;
pub mod writer;

pub use file::{Excess, FileError};
pub use modules::{VDSO, vdso};
