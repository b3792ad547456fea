//! RISC-V, 32-bit and 64-bit.
//!
//! Operations come from the instruction's own fields: capstone leaves out the operands that an alias
//! hides, and knows no extension beyond G and C. A compressed instruction is expanded first.

mod compressed;
pub(crate) mod fields;
mod lift;
mod meaning;
mod registers;

pub(crate) use compressed::expanded;
pub(crate) use lift::{lift, substitute};
pub(crate) use meaning::meaning;
pub(crate) use registers::{RV32, RV64};
