//! Where a variable is: pieces that change with the program counter.

use std::ops::Range;

use crate::{Address, Memory, StaticPlace, UnitId};

/// A register, by the number that its processor's ABI gives it for debug info and unwind tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegisterNumber(pub u16);

/// What an offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Anchor {
    /// What a register holds.
    Register(RegisterNumber),
    /// The function's [`frame_base`](crate::Function::frame_base).
    FrameBase,
    /// The canonical frame address: the caller's stack pointer before the call.
    Cfa,
    /// The stack pointer just after the prologue has realigned it.
    Aligned,
}

/// Where some bits of a variable are, or what they are if nothing stores them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location<'a> {
    /// In a register.
    Register(RegisterNumber),
    /// In memory, at an anchor plus an offset.
    Memory(Anchor, i64),
    /// In memory, at the pointer that is stored at an anchor plus the first offset, plus the second.
    Indirect(Anchor, i64, i64),
    /// In a static or a thread-local.
    Static(StaticPlace),
    /// Nowhere: its value is this number, extended with its sign if its type has one.
    Constant(i64),
    /// Nowhere: its value is these bytes, in memory order.
    Bytes(&'a [u8]),
    /// Nowhere: its value is this address.
    AddressOf(Address),
    /// Nowhere: its value is an anchor plus a constant.
    Value(Anchor, i64),
    /// Nowhere: its value is what a register held when the function was entered, plus a constant.
    EntryValue(RegisterNumber, i64),
    /// As an expression of the debug format says, which only the reader that gave it can evaluate.
    Expression {
        /// The expression.
        code: &'a [u8],
        /// Whether it gives an address, and not the value.
        in_memory: bool,
        /// The unit whose types and addresses it refers to. An unwind table's has none.
        unit: Option<UnitId>,
    },
}

/// A part of a variable, during a part of its function. Bits that no piece covers are optimised out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// The instructions before which it holds. Without a range it holds throughout the variable's scope.
    pub during: Option<Range<Address>>,
    /// Its first bit in the variable.
    pub bit_offset: u64,
    /// How many bits it has, unless it is the whole variable.
    pub bit_size: Option<u64>,
    /// Where it is.
    pub location: Location<'a>,
}

impl Piece<'_> {
    /// Whether it holds before the instruction at `address`, if that is in the variable's scope.
    pub fn holds_at(&self, address: Address) -> bool {
        self.during.as_ref().is_none_or(|during| during.contains(&address))
    }
}

/// Where an array's length is, if it is chosen at run time.
#[derive(Clone, Debug)]
pub enum RunTimeLength<'a> {
    /// The location of a variable of one word that holds the number of elements.
    Count(Vec<Piece<'a>>),
    /// The same, for the last index.
    LastIndex(Vec<Piece<'a>>),
}

/// What a location can refer to in one call of a function.
pub trait FrameState: Memory {
    /// What an anchor stands for.
    fn anchor(&self, anchor: Anchor) -> Option<u64>;

    /// All the bits of a register.
    fn register(&self, register: RegisterNumber) -> Option<u128>;

    /// Where a static or a thread-local is at run time.
    fn place(&self, place: StaticPlace) -> Option<u64>;
}
