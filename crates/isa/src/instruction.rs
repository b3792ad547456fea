//! Decoded instructions, and where each one leads.

use memlens_model::Address;

use crate::{Content, Operation, Register};

/// How the left side of the latest [`Operation::Compare`] relates to the right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// `==`.
    Equal,
    /// `!=`.
    NotEqual,
    /// `<`, unsigned.
    Below,
    /// `>=`, unsigned.
    AboveOrEqual,
    /// `>`, unsigned.
    Above,
    /// `<=`, unsigned.
    BelowOrEqual,
    /// `<`, signed.
    Less,
    /// `>=`, signed.
    GreaterOrEqual,
    /// `>`, signed.
    Greater,
    /// `<=`, signed.
    LessOrEqual,
    /// The difference is negative.
    Negative,
    /// The difference is zero or positive.
    NotNegative,
    /// The difference overflowed, as a signed number.
    Overflow,
    /// The difference did not overflow.
    NoOverflow,
    /// A test of something else, such as parity or a single bit.
    Other,
}

/// Where a jump or a call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To an address that the code states, without Thumb's low bit.
    Direct(Address),
    /// To what a register holds once the instruction's operations have run.
    Indirect(Register),
}

/// What runs after an instruction's operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// The next instruction.
    Next,
    /// The destination.
    Jump(Destination),
    /// The address if the condition holds, or else the next instruction.
    Branch(Condition, Address),
    /// A function, which follows the calling convention.
    Call(Destination),
    /// The caller.
    Return,
    /// Nothing: a trap, or bytes that are not an instruction.
    Stop,
}

/// One instruction, or a few bytes of data or of something undecodable among instructions.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// Where it starts.
    pub address: Address,
    /// How many bytes it takes.
    pub length: u8,
    /// How its bytes were read. Undecodable bytes are [`Content::Data`].
    pub content: Content,
    /// What runs next.
    pub control: Control,
    /// On Arm, the condition without which the whole instruction is skipped.
    pub predicate: Option<Condition>,
    /// Whether it changes what conditions test, with or without an [`Operation::Compare`].
    pub sets_flags: bool,
    pub(crate) operations: (u32, u32),
}

impl Instruction {
    /// The address after its last byte.
    pub fn end(&self) -> Address {
        self.address.plus(self.length.into())
    }
}

/// A call or a jump to a compiler's helper routine, which was decoded as what the routine amounts to.
#[derive(Clone, Copy, Debug)]
pub struct RoutineUse {
    /// Its place in [`Code::instructions`].
    pub instruction: usize,
    /// Where the routine is.
    pub address: Address,
    /// Whether it is a jump.
    pub is_tail: bool,
}

/// Instructions in the order of their decoding, with their operations.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) operations: Vec<Operation>,
    pub(crate) routines: Vec<RoutineUse>,
}

impl Code {
    /// The instructions that stand for helper routines.
    pub fn routines(&self) -> &[RoutineUse] {
        &self.routines
    }

    /// All instructions.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// What one of these instructions does to registers and memory.
    pub fn operations(&self, instruction: &Instruction) -> &[Operation] {
        let (start, end) = instruction.operations;
        &self.operations[start as usize..end as usize]
    }

    /// Makes unknown what depends on a field of one of the instructions from `first` on. A jump or a call
    /// then goes to address 0, where an object has nothing.
    pub(crate) fn forget(&mut self, first: usize, field: Address) {
        let latest = &mut self.instructions[first..];
        let Some(own) = latest.get_mut(latest.partition_point(|each| each.end() <= field)) else { return };
        if let Control::Jump(Destination::Direct(to))
        | Control::Call(Destination::Direct(to))
        | Control::Branch(_, to) = &mut own.control
        {
            *to = Address(0);
            return;
        }
        for operation in &mut self.operations[own.operations.0 as usize..own.operations.1 as usize] {
            *operation = Operation::Clobber(operation.writes());
        }
    }
}
