//! x86-64 and i386, decoded by iced-x86.

mod calls;
mod footprint;
mod lift;
mod meaning;
pub mod movable;
mod phrases;
mod registers;
mod routines;
mod text;
mod unmodelled;

pub use calls::apparent_calls;
pub use footprint::{Access, Footprint, Habit, Store};
pub(crate) use lift::Lifter;
pub(crate) use meaning::meaning;
pub(crate) use registers::{I386, MS_ABI, SYSV_ABI, WINDOWS_I386, WINDOWS_X86_64, X86_64};
pub use routines::popped_arguments;
pub(crate) use routines::{inspect_callee, substitute, substitute_probe};
pub(crate) use text::Printer;
