//! Running programs: recordings, cores and live processes.
//!
//! [`replay`] reads a recording on any platform. An engine of [`record`] makes one through a [`writer::Writer`].

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod forbidden;
pub mod format;
pub mod record;
pub mod replay;
pub mod writer;
