//! What an instruction means to a reader.
//!
//! [`Operation`]s follow values, and leave out what a reader needs most: the operands as the text writes
//! them, and floating point. A [`Meaning`] keeps those. The ideas that processors share are its variants,
//! and the rest are phrases in each processor's own table. Other processors than x86 are read from their
//! text, by `assembly`.

pub(crate) mod assembly;

use memlens_model::Endian;

use crate::machine::Family;
use crate::{Condition, Content, Instruction, Machine, Operation, Printer, Register, Syntax};
use crate::{aarch64, arm, riscv, x86};

/// An operand, as the instruction's text has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's sentence explains its fields")]
pub enum Term {
    /// The low `size` bytes of a register, which go by `name`.
    Register { register: Register, size: u32, name: String },
    /// A number of `size` bytes, widened with its sign.
    Number { value: i64, size: u32 },
    /// `size` bytes at an address such as `rbp-0x14`.
    Memory { size: u32, address: String },
    /// Anything else, in words or as a formula: `st0`, `(x1 << 3)`.
    Text(String),
}

/// How an instruction reads the bits that it works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// As integers, with the same result whether they are signed or not.
    Integers,
    /// As signed integers.
    Signed,
    /// As unsigned integers.
    Unsigned,
    /// As floating-point numbers of so many bytes.
    Floats(u32),
}

/// A function of two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

/// What decides between two outcomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    /// The flags that an earlier instruction set.
    Flags(Condition),
    /// x86's parity flag is set, or clear. A comparison with a NaN sets it.
    Parity(bool),
    /// Two operands relate in this way.
    Operands(Term, Condition, Term),
    /// The bit with this number is set, or clear.
    Bit(Term, i64, bool),
}

/// A change to the base register of a load or a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The register's name.
    pub base: String,
    /// What is added to it.
    pub bytes: i64,
    /// Whether that happens before the access.
    pub is_first: bool,
}

/// What one instruction does. Where it leads is in its [`Control`](crate::Control).
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's sentence explains its fields")]
pub enum Meaning {
    /// `to = from`, where neither is memory.
    Copy { to: Term, from: Term },
    /// `to = from`, widened with its sign or with zeros.
    Widen { to: Term, from: Term, signed: bool },
    /// Fills registers from one run of memory, which is widened if `signed` says how.
    Load { to: Vec<Term>, from: Term, signed: Option<bool>, step: Option<Step> },
    /// Writes values to one run of memory.
    Store { to: Term, from: Vec<Term>, step: Option<Step> },
    /// Lowers the stack pointer, and stores these there.
    Push(Vec<Term>),
    /// Loads these from the stack pointer, and raises it.
    Pop(Vec<Term>),
    /// `to` = an address as memory operands write it, with no access to memory.
    Sum { to: Term, sum: String },
    /// `to = left arithmetic right`.
    Compute { to: Term, arithmetic: Arithmetic, left: Term, right: Term, numbers: Numbers },
    /// Divides `left` by `right`, and keeps both results.
    Divide { left: Term, right: Term, quotient: Term, remainder: Term, signed: bool },
    /// `to` = the number `from`, in another format.
    Convert { to: Term, from: Term, old: Numbers, new: Numbers },
    /// Sets the flags from `left - right`.
    Compare { left: Term, right: Term, numbers: Numbers },
    /// Sets the flags from `left & right`.
    TestBits { left: Term, right: Term },
    /// Copies the outcome of the latest floating-point comparison into the flags.
    FloatFlags,
    /// `to = yes` if the test holds, or else `no`.
    Select { to: Term, test: Test, yes: Term, no: Term },
    /// Jumps if the test holds.
    Branch(Test),
    /// Jumps, to the address in an operand if it has one.
    Jump(Option<Term>),
    /// Calls, the address in an operand if it has one.
    Call(Option<Term>),
    /// Returns, and takes so many bytes of arguments off the stack.
    Return(u32),
    /// Anything else, as a clause in which `{0}` to `{3}` stand for the terms.
    Phrase(&'static str, Vec<Term>),
}

/// Tells what the instructions of one machine mean. Keep one for each thread.
pub struct Interpreter {
    machine: &'static Machine,
    printer: Option<Printer>,
}

impl Interpreter {
    /// An interpreter for `machine`.
    pub fn new(machine: &'static Machine, endian: Endian) -> Self {
        let printer = (machine.family != Family::X86).then(|| Printer::new(machine, endian, Syntax::Intel));
        Self { machine, printer }
    }

    /// What an instruction means, given its own bytes and operations, unless it is a rare one.
    pub fn meaning(
        &mut self,
        instruction: &Instruction,
        bytes: &[u8],
        operations: &[Operation],
    ) -> Option<Meaning> {
        if instruction.content == Content::Data {
            return None;
        }
        let Some(printer) = &mut self.printer else {
            return x86::meaning(self.machine, instruction, bytes, operations);
        };
        let mut text = String::new();
        printer.write(instruction, bytes, &mut text);
        let assembly = assembly::Assembly::new(self.machine, instruction, operations, &text);
        match self.machine.family {
            Family::Aarch64 => aarch64::meaning(&assembly),
            Family::Arm => arm::meaning(&assembly),
            _ => riscv::meaning(&assembly),
        }
    }
}

impl Machine {
    /// What a condition says after a floating-point comparison: a relation, and whether a NaN also meets it.
    pub fn float_relation(&self, condition: Condition) -> Option<(&'static str, bool)> {
        let is_x86 = self.family == Family::X86;
        Some(match condition {
            Condition::Equal => ("==", is_x86),
            Condition::NotEqual => ("!=", !is_x86),
            Condition::Above => (">", !is_x86),
            Condition::AboveOrEqual => (">=", !is_x86),
            Condition::Below => ("<", is_x86),
            Condition::BelowOrEqual => ("<=", is_x86),
            _ if is_x86 => return None,
            Condition::Greater => (">", false),
            Condition::GreaterOrEqual => (">=", false),
            Condition::Negative => ("<", false),
            Condition::NotNegative => (">=", true),
            Condition::Less => ("<", true),
            Condition::LessOrEqual => ("<=", true),
            _ => return None,
        })
    }
}

impl Term {
    /// The whole register, if it is part of one.
    pub fn register(&self) -> Option<Register> {
        if let Self::Register { register, .. } = self { Some(*register) } else { None }
    }

    /// How many bytes it has, if that is known.
    pub fn size(&self) -> Option<u32> {
        match *self {
            Self::Register { size, .. } | Self::Number { size, .. } | Self::Memory { size, .. } => Some(size),
            Self::Text(_) => None,
        }
    }

    pub(crate) fn part(machine: &Machine, register: Register, size: u32) -> Self {
        Self::Register { register, size, name: machine.part_name(register, size) }
    }
}

impl From<i64> for Term {
    fn from(value: i64) -> Self {
        Self::Number { value, size: 8 }
    }
}

/// The clauses that several processors need.
pub(crate) mod phrases {
    pub const NOTHING: &str = "does nothing";
    pub const TRAP: &str = "traps: a program that gets here is stopped";
    pub const LANDING: &str = "marks a place where an indirect call or jump may land, and changes nothing";
    pub const NEGATE: &str = "sets {0} to the negative of {1}";
    pub const NOT: &str = "sets {0} to {1} with every bit flipped";
    pub const ABSOLUTE: &str = "sets {0} to the absolute value of {1}";
    pub const ROOT: &str = "sets {0} to the square root of {1}";
    pub const LEADING_ZEROS: &str = "sets {0} to the number of zero bits above the highest 1 of {1}";
    pub const REVERSE: &str = "sets {0} to {1} with its bytes in reverse order";
    pub const ROTATE: &str = "sets {0} to {1} with its bits rotated right by {2}";
    pub const MULTIPLY_ADD: &str = "sets {0} to {1} * {2} + {3}";
    pub const MULTIPLY_SUBTRACT: &str = "sets {0} to {3} - {1} * {2}";
    pub const HIGH_SIGNED: &str = "sets {0} to the upper half of the signed product of {1} and {2}";
    pub const HIGH_UNSIGNED: &str = "sets {0} to the upper half of the unsigned product of {1} and {2}";
}
