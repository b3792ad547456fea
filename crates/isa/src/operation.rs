//! What instructions do, in terms that every processor shares.
//!
//! A register holds one word. Of a wider vector register, operations describe the lowest word.

use crate::{Register, RegisterSet};

/// An input of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// What a register holds.
    Register(Register),
    /// A number.
    Constant(i64),
    /// Something that is not modelled.
    Unknown,
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i64> for Operand {
    fn from(constant: i64) -> Self {
        Self::Constant(constant)
    }
}

/// An address: `segment + base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum {
    /// [`Register::THREAD`] or [`Register::SYSTEM`], where x86 names their segment.
    pub segment: Option<Register>,
    /// With [`Register::IMAGE`] here, the address is pc-relative and `displacement` is its link address.
    pub base: Option<Register>,
    /// The register that is scaled.
    pub index: Option<Register>,
    /// The factor of `index`.
    pub scale: u8,
    /// The constant part.
    pub displacement: i64,
}

impl Sum {
    pub(crate) fn at(base: Register, displacement: i64) -> Self {
        Self { segment: None, base: Some(base), index: None, scale: 1, displacement }
    }

    pub(crate) fn link(address: u64) -> Self {
        Self::at(Register::IMAGE, address as i64)
    }

    pub(crate) fn indexed(self, index: Register, scale: u8) -> Self {
        Self { index: Some(index), scale, ..self }
    }

    pub(crate) fn plus(self, bytes: i64) -> Self {
        Self { displacement: self.displacement.wrapping_add(bytes), ..self }
    }

    pub(crate) fn sized(self, size: u32) -> MemoryOperand {
        MemoryOperand { address: self, size, count: None }
    }

    fn registers(self) -> RegisterSet {
        [self.segment, self.base, self.index].into_iter().flatten().collect()
    }
}

/// The bytes that a load or a store touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryOperand {
    /// Where they start.
    pub address: Sum,
    /// How many there are; 0 if the instruction does not fix that (`xsave`, scalable vectors).
    pub size: u32,
    /// The register that says how many such elements follow one another (`rep stos`).
    pub count: Option<Register>,
}

/// A function of two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// `left + right`.
    Add,
    /// `left - right`.
    Subtract,
    /// `left * right`.
    Multiply,
    /// `left / right`, unsigned.
    Divide,
    /// `left / right`, signed.
    DivideSigned,
    /// `left & right`.
    And,
    /// `left | right`.
    Or,
    /// `left ^ right`.
    Xor,
    /// `left << right`.
    ShiftLeft,
    /// `left >> right`, filling with zeros.
    ShiftRight,
    /// `left >> right`, filling with the sign.
    ShiftRightSigned,
    /// One of the two, as a condition decides.
    Either,
    /// `left` with this many of its low bytes taken from `right`.
    ReplaceLow(u8),
}

/// One step of an instruction. The steps run in order, and sizes are in bytes.
///
/// An instruction that changes memory in place loads and then stores the same [`MemoryOperand`]. The
/// return address that x86's `call` pushes and `ret` pops is part of their [`Control`](crate::Control).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's formula explains its fields")]
pub enum Operation {
    /// `to = from`.
    Copy { to: Register, from: Operand },
    /// `to` = the low `size` bytes of `from`, widened with its sign or with zeros.
    Extend { to: Register, from: Register, size: u8, signed: bool },
    /// `to = sum`, with no access to memory: `lea`, `adr`, `auipc`.
    Address { to: Register, sum: Sum },
    /// `to = left operator right`, on numbers of `size` bytes, widened with zeros.
    Compute { to: Register, operator: Operator, left: Operand, right: Operand, size: u8 },
    /// `to = *from`, widened with its sign or with zeros.
    Load { to: Register, from: MemoryOperand, signed: bool },
    /// `*to` = the low bytes of `from`.
    Store { to: MemoryOperand, from: Operand },
    /// Sets what a later [`Condition`](crate::Condition) tests, from numbers of `size` bytes.
    Compare { left: Operand, right: Operand, size: u8 },
    /// These registers get values that are not modelled.
    Clobber(RegisterSet),
}

impl Operation {
    /// The registers whose values it is known to use.
    pub fn reads(&self) -> RegisterSet {
        let of = |operand| match operand {
            Operand::Register(register) => register.into(),
            _ => RegisterSet::EMPTY,
        };
        match *self {
            Self::Copy { from, .. } => of(from),
            Self::Extend { from, .. } => from.into(),
            Self::Address { sum, .. } => sum.registers(),
            Self::Compute { left, right, .. } | Self::Compare { left, right, .. } => of(left) | of(right),
            Self::Load { from, .. } => from.address.registers(),
            Self::Store { to, from } => to.address.registers() | of(from),
            Self::Clobber(_) => RegisterSet::EMPTY,
        }
    }

    /// The registers that it changes.
    pub fn writes(&self) -> RegisterSet {
        match *self {
            Self::Copy { to, .. }
            | Self::Extend { to, .. }
            | Self::Address { to, .. }
            | Self::Compute { to, .. }
            | Self::Load { to, .. } => to.into(),
            Self::Store { .. } | Self::Compare { .. } => RegisterSet::EMPTY,
            Self::Clobber(registers) => registers,
        }
    }
}
