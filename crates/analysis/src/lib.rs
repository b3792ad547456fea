//! Answers questions about the memlens model: layouts, statics and values.
//!
//! Nothing here does I/O or knows a file format.

mod abi;
mod allowance;
pub mod catalog;
mod demangle;
pub mod diff;
pub mod flow;
pub mod frame;
pub mod functions;
pub mod layout;
pub mod names;
pub mod operands;
mod overlaps;
pub mod ownership;
mod passing;
pub mod regions;
pub mod reorder;
pub mod running;
pub mod stack;
pub mod statics;
mod types;
pub mod value;

pub use allowance::Allowance;
pub use demangle::demangle;
pub use types::Types;
