//! Answers questions about the memlens model: layouts, statics and values.
//!
//! Nothing here does I/O or knows a file format.

mod abi;
pub mod layout;
pub mod names;
mod types;

pub use types::Types;
