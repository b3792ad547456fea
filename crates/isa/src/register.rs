//! Registers as numbers that mean the same on every processor.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// A whole register: `eax` and `rax` are one. [`Machine`](crate::Machine) knows its names.
///
/// The processor's general registers come first, then its floating-point and vector registers. A few
/// pseudo-registers precede both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(u8);

impl Register {
    /// Where link address 0 is loaded. A pc-relative address is this plus a link address.
    pub const IMAGE: Self = Self(0);
    /// The thread pointer: `fs` on x86-64, `gs` on i386, `tpidr_el0`, `tpidruro`, `tp`.
    pub const THREAD: Self = Self(1);
    /// The base of a kernel's data for this processor or task: `gs` on x86-64, `fs` on i386, `sp_el0`.
    pub const SYSTEM: Self = Self(2);
    /// These carry values between the operations of one instruction.
    pub const SCRATCH: [Self; 3] = [Self(3), Self(4), Self(5)];
    /// The first register that is not a pseudo-register.
    pub const FIRST_REAL: Self = Self(6);
    /// More than any register's [`index`](Self::index).
    pub const LIMIT: usize = 70;

    /// The processor's register at this position of its own list.
    pub(crate) const fn real(number: u32) -> Self {
        Self(Self::FIRST_REAL.0 + number as u8)
    }

    /// The inverse of [`real`](Self::real).
    pub(crate) fn number(self) -> Option<usize> {
        self.0.checked_sub(Self::FIRST_REAL.0).map(usize::from)
    }

    /// A small number for indexing tables.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The inverse of [`index`](Self::index).
    pub const fn from_index(index: usize) -> Self {
        Self(index as u8)
    }
}

/// A set of registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u128);

impl RegisterSet {
    /// No registers.
    pub const EMPTY: Self = Self(0);

    /// The real registers from number `first` to number `last`.
    pub(crate) const fn span(first: u32, last: u32) -> Self {
        Self(((1 << (last - first + 1)) - 1) << Register::real(first).0)
    }

    /// These and the real registers from number `first` to number `last`.
    pub(crate) const fn and_span(self, first: u32, last: u32) -> Self {
        Self(self.0 | Self::span(first, last).0)
    }

    /// Whether `register` is a member.
    pub fn contains(self, register: Register) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    /// Adds `register`.
    pub fn insert(&mut self, register: Register) {
        self.0 |= 1 << register.0;
    }

    /// Whether there are no members.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The member with the highest index.
    pub fn last(self) -> Option<Register> {
        self.0.checked_ilog2().map(|index| Register(index as u8))
    }

    /// The members, by rising index.
    pub fn iter(self) -> impl Iterator<Item = Register> {
        let (mut low, mut high) = (self.0 as u64, (self.0 >> 64) as u64);
        std::iter::from_fn(move || {
            let (word, start) = if low != 0 { (&mut low, 0) } else { (&mut high, 64) };
            let index = (*word != 0).then(|| word.trailing_zeros() as u8)?;
            *word &= *word - 1;
            Some(Register(start + index))
        })
    }
}

impl From<Register> for RegisterSet {
    fn from(register: Register) -> Self {
        Self(1 << register.0)
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        registers.into_iter().fold(Self::EMPTY, |set, register| set | register.into())
    }
}

impl BitOr for RegisterSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for RegisterSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for RegisterSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The real registers with these numbers, as an array.
macro_rules! registers {
    ($($number:expr),*) => { [$($crate::Register::real($number)),*] };
}
pub(crate) use registers;
