//! Why a recording cannot be read.

use std::io;

use crate::file::{Excess, FileError};
use crate::format::VERSION;

/// A recording that cannot be read, with the cause.
pub type Error = FileError<Cause>;

/// What is wrong with a recording, or with the question put to it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system would not open or map it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is some other file.
    #[error("not a recording; `memlens run` makes one")]
    Foreign,
    /// It is in a later version of the format.
    #[error("this recording is in version {0} of the format, and this memlens reads only up to {VERSION}")]
    Version(u32),
    /// The record near this offset fails its checksum or contradicts the format.
    #[error("the recording is damaged near byte {0}")]
    Damaged(usize),
    /// It has too much of something.
    #[error(transparent)]
    TooLarge(#[from] Excess),
    /// It ends before its first step.
    #[error("the recording ends before its first step")]
    NoSteps,
    /// A moment was asked for that was not kept.
    #[error("step {asked} was not kept: the recording starts at step {first}")]
    BeforeStart {
        /// The moment.
        asked: u64,
        /// The first that was.
        first: u64,
    },
    /// A moment past the last was asked for.
    #[error("there is no step {asked}: the recording has {steps}")]
    PastEnd {
        /// The moment.
        asked: u64,
        /// The number of steps.
        steps: u64,
    },
}
