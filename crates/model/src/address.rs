//! The kinds of position, as types that do not mix.

use std::fmt;
use std::ops::Range;

/// An address as the linker assigned it.
///
/// An object's sections all start at 0, so its reader lays them out one after another, and an
/// address names one byte there too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// The address `bytes` further on.
    #[must_use]
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// How far past `start` this address lies, unless it lies before it.
    pub fn offset_from(self, start: Self) -> Option<u64> {
        self.0.checked_sub(start.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The lowest four bits of a number as an ASCII digit, for text that is written too often to use a formatter.
#[inline]
pub const fn hex_digit(number: u64) -> u8 {
    // The mask lets the compiler see that it is ASCII.
    b"0123456789abcdef"[number as usize & 15] & 0x7f
}

/// A distance from the start of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address in a running program: a module's [`Address`] plus its bias, or a place on a stack or in the heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunAddress(pub u64);

impl RunAddress {
    /// The address `bytes` further on.
    #[must_use]
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// The address a signed distance away.
    #[must_use]
    pub fn moved(self, bytes: i64) -> Self {
        Self(self.0.wrapping_add_signed(bytes))
    }

    /// How far past `start` this address lies, unless it lies before it.
    pub fn offset_from(self, start: Self) -> Option<u64> {
        self.0.checked_sub(start.0)
    }
}

impl fmt::Display for RunAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Sorts some ranges, and joins those that touch.
pub fn join_ranges<T: Copy + Ord>(ranges: &mut Vec<Range<T>>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
}
