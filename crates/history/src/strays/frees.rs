//! Blocks that are freed twice.

use memlens_model::{Block, BlockEvent, RunAddress};
use memlens_process::format::words::Words;

use super::Search;
use super::library::ARGUMENTS;
use crate::replay::Family;

/// A call that frees a block which has been freed before.
#[derive(Debug)]
pub struct SecondFree {
    /// The call.
    pub by: BlockEvent,
    /// The block, with the call that freed it first.
    pub block: Block,
}

impl Search<'_, '_, '_> {
    /// What a step that enters a library frees again, given the registers before it.
    pub(super) fn second_free(&self, by: BlockEvent, before: &Words) -> Option<SecondFree> {
        let block = self.blocks.freed_at(self.state.allocations(), RunAddress(before[ARGUMENTS[0]]))?;
        let (family, service) = self.run.allocator_callee(by.pc)?;
        // Unmapping twice is allowed, and Rust's allocator may be the program's own, whose blocks are not all seen.
        let is_checked = matches!(family, Family::Malloc | Family::New | Family::NewArray);
        (is_checked && service.frees()).then(|| SecondFree { by, block: block.clone() })
    }
}
