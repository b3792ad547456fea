//! Running programs: recordings, cores and live processes.
//!
//! [`replay`] reads a recording on any platform. An engine makes one through a [`writer::Writer`].

pub mod format;
pub mod replay;
pub mod writer;
