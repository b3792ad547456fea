//! How a linked file's code finds its thread-locals.

use std::ops::Range;

use crate::{Address, Name};

/// The ways that the linker has left to the thread-local block.
#[derive(Clone, Debug, Default)]
pub struct ThreadLinks<'a> {
    /// Where the block starts, from the thread pointer. That is fixed for a program, but not for a library.
    pub block: Option<i64>,
    /// The slots of the GOT that lead to a thread-local, by address. One holds its distance from the thread
    /// pointer, or is handed to a function that returns that distance or its address.
    pub slots: Vec<(Address, ThreadTarget<'a>)>,
    /// The symbols in the block, by their bytes' offsets. On AArch64 and RISC-V, gcc's debug info places none.
    pub symbols: Vec<(Range<u64>, Name<'a>)>,
}

/// What a slot of the GOT leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThreadTarget<'a> {
    /// This offset in the file's own block.
    Own(u64),
    /// Another file's thread-local, by its symbol.
    Import(Name<'a>),
}
