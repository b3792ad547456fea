//! Symbolic values and what they are made of.

use memlens_isa::{Operator, Register};

/// A number that the pass cannot split further. [`Values::node`](super::Values::node) tells what it is.
///
/// An atom made by an instruction stands for that instruction's latest run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Atom(u64);

/// The atoms that arise by the dozen carry their whole meaning, and need no entry in the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The site is an index into the table.
    Listed,
    Cfa,
    Entry,
    Join,
    Returned,
    Unknown,
}

impl Atom {
    /// The terms of a constant.
    pub(super) const NONE: Self = Self(u64::MAX);
    pub(super) const CFA: Self = Self::new(Kind::Cfa, 0, Register::IMAGE);
    pub(super) const IMAGE: Self = Self::entry(Register::IMAGE);

    pub(super) const fn new(kind: Kind, site: usize, register: Register) -> Self {
        Self((kind as u64) << 56 | (register.index() as u64) << 32 | site as u32 as u64)
    }

    pub(super) const fn entry(register: Register) -> Self {
        Self::new(Kind::Entry, 0, register)
    }

    /// Tells apart the unknowns that the operations of one instruction make.
    pub(super) fn numbered(self, serial: u16) -> Self {
        Self(self.0 | u64::from(serial) << 40)
    }

    pub(super) fn is(self, kind: Kind) -> bool {
        self.0 >> 56 == kind as u64
    }

    pub(super) fn site(self) -> usize {
        self.0 as u32 as usize
    }

    pub(super) fn register(self) -> Register {
        Register::from_index((self.0 >> 32) as u8 as usize)
    }
}

/// A constant plus multiples of atoms, which [`Values::terms`](super::Values::terms) lists.
///
/// It has meaning only within the [`Flow`](super::Flow) that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    /// One atom, or the table's entry for a sum of multiples, or none.
    pub(super) terms: Atom,
    /// The constant part.
    pub constant: i64,
}

impl Value {
    /// A plain number.
    pub const fn number(constant: i64) -> Self {
        Self { terms: Atom::NONE, constant }
    }

    /// What a register held when the function was entered.
    pub fn at_entry(register: Register) -> Self {
        Atom::entry(register).into()
    }

    /// The register that held it when the function was entered.
    pub fn entry_register(self) -> Option<Register> {
        (self.terms.is(Kind::Entry) && self.constant == 0).then(|| self.terms.register())
    }

    /// The number, if it has no atoms.
    pub fn as_number(self) -> Option<i64> {
        (self.terms == Atom::NONE).then_some(self.constant)
    }

    /// This plus a constant.
    #[must_use]
    pub fn plus(self, constant: i64) -> Self {
        Self { constant: self.constant.wrapping_add(constant), ..self }
    }

    /// `self - other`, if that is a constant.
    pub fn distance_from(self, other: Self) -> Option<i64> {
        (self.terms == other.terms).then(|| self.constant.wrapping_sub(other.constant))
    }
}

impl From<Atom> for Value {
    fn from(atom: Atom) -> Self {
        Self { terms: atom, constant: 0 }
    }
}

/// What an [`Atom`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant's sentence explains its fields")]
pub enum Node {
    /// The canonical frame address: the stack pointer before the call to this function.
    Cfa,
    /// Where link address 0 is loaded. Code that is not position-independent uses plain numbers instead.
    Image,
    /// The thread pointer.
    ThreadPointer,
    /// The base of a kernel's data for this processor or task.
    SystemBase,
    /// What a register held when the function was entered.
    Entry(Register),
    /// `value`, an address in the stack, rounded down to a multiple of `alignment`.
    Aligned { value: Value, alignment: u64 },
    /// Bytes from memory, widened with zeros.
    Load(Load),
    /// The low `size` bytes of `value`, widened with their sign or with zeros.
    Extend { value: Value, size: u8, signed: bool },
    /// `left operator right`, where that is no sum of multiples.
    Compute { operator: Operator, left: Value, right: Value },
    /// What `register` holds before `instruction`, where paths with different values meet.
    Join { instruction: usize, register: Register },
    /// What `register` holds after the instruction `call`: a result, or what the callee left there.
    Returned { call: usize, register: Register },
    /// Something that `instruction` makes and that is not modelled, or that no known path brings to it.
    Unknown { instruction: usize },
}

/// One read of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    /// The instruction that reads.
    pub instruction: usize,
    /// The first byte.
    pub address: Value,
    /// How many bytes.
    pub size: u32,
    /// What it gets, where the function itself stored that in its frame.
    pub known: Option<Value>,
}

/// What an address in the frame counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StackBase {
    /// The canonical frame address.
    Cfa,
    /// A [`Node::Aligned`], which has no fixed distance from the CFA.
    Aligned(Atom),
}

/// A fixed place in the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackAddress {
    /// What it counts from.
    pub base: StackBase,
    /// How far above the base it lies.
    pub offset: i64,
}

impl StackAddress {
    /// The place `offset` bytes above the CFA.
    pub const fn from_cfa(offset: i64) -> Self {
        Self { base: StackBase::Cfa, offset }
    }

    /// How far above the CFA it lies, if that is fixed.
    pub fn cfa_offset(self) -> Option<i64> {
        (self.base == StackBase::Cfa).then_some(self.offset)
    }

    /// The place `bytes` further up.
    #[must_use]
    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}
