//! How a linked file's code finds its thread-locals.

use std::ops::Range;

use crate::{Address, Arch, Binary, Name};

impl Binary<'_> {
    /// Where an ELF program's own block starts, from the thread pointer. On x86 the block ends there, and
    /// elsewhere it follows a header there.
    pub fn thread_block_distance(&self) -> Option<i64> {
        let (start, alignment) = (self.thread_block()?.0, self.thread_alignment.max(1));
        let end =
            self.sections.iter().filter(|each| each.is_thread_local()).map(|each| each.end().0).max()?;
        let aligned = |bytes: u64| bytes.checked_next_multiple_of(alignment);
        match self.target.arch {
            Arch::X86_64 | Arch::I386 => Some(-i64::try_from(aligned(end)? - start).ok()?),
            // Linkers disagree about a block that starts off its alignment.
            _ if start % alignment != 0 => None,
            Arch::Arm | Arch::Aarch64 => aligned(2 * u64::from(self.target.pointer_size))?.try_into().ok(),
            Arch::RiscV => Some(0),
            _ => None,
        }
    }
}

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
