//! Machine instructions as text and as neutral operations.
//!
//! - [`Machine`] describes a processor: its registers, their names and DWARF numbers, and its calling
//!   convention.
//! - [`Decoder`] turns a range of a [`Program`] into [`Code`]: each [`Instruction`] with its
//!   [`Control`] and its [`Operation`]s.
//! - [`Machine::link`] applies an object's relocations to its instructions, before they are decoded.
//! - [`Printer`] writes an instruction's text, when someone wants it.
//! - [`Interpreter`] tells what it means to a reader.
//!
//! Operations may say less than an instruction does, but nothing false: what is not modelled becomes
//! [`Operation::Clobber`] or [`Operand::Unknown`], and its memory accesses are still listed.
//!
//! No other crate knows a decoder or a register's name.

mod aarch64;
mod arm;
mod bits;
mod decoder;
mod instruction;
mod lift;
mod link;
mod machine;
mod meaning;
mod operation;
mod recent;
mod register;
mod riscv;
mod routines;
mod text;
mod x86;

pub use decoder::{Content, Decoder, Program};
pub use instruction::{Code, Condition, Control, Destination, Instruction, RoutineUse};
pub use machine::Machine;
pub use meaning::{Arithmetic, Interpreter, Meaning, Numbers, Step, Term, Test};
pub use operation::{MemoryOperand, Operand, Operation, Operator, Sum};
pub use recent::Recent;
pub use register::{Register, RegisterSet};
pub use text::{Printer, Syntax};
pub use x86::{Access, Footprint, Habit, Store, apparent_calls, movable, popped_arguments};
