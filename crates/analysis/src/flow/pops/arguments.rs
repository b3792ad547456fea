//! The words at the stack pointer that have been written for the next call.

use super::limits::FAR;

const WORD: i64 = 4;

/// Each set has a bit for each word from the stack pointer upwards.
#[derive(Clone, Copy, Default)]
pub(super) struct Arguments {
    written: u128,
    /// Those that hold something else than a register did at entry, which may be pushed only to make room.
    meant: u128,
    pushed: u128,
}

impl Arguments {
    /// What either of two paths has written.
    pub fn or(self, other: Self) -> Self {
        Self {
            written: self.written | other.written,
            meant: self.meant | other.meant,
            pushed: self.pushed | other.pushed,
        }
    }

    /// Follows the stack pointer up or down.
    pub fn shift(&mut self, bytes: i64) {
        let words = u32::try_from((bytes / WORD).unsigned_abs()).unwrap_or(u32::MAX);
        for set in [&mut self.written, &mut self.meant, &mut self.pushed] {
            *set = if bytes > 0 { set.unbounded_shr(words) } else { set.unbounded_shl(words) };
        }
    }

    pub fn write(&mut self, offset: i64, size: i64, is_push: bool, is_meant: bool) {
        let below = |end: i64| !u128::MAX.unbounded_shl((end / WORD).clamp(0, u128::BITS.into()) as u32);
        let words = below(offset + size + WORD - 1) & !below(offset);
        self.written |= words;
        self.meant |= if is_meant { words } else { 0 };
        self.pushed = if is_push && is_meant { self.pushed | words } else { self.pushed & !words };
    }

    /// The most bytes that they can take.
    pub fn most(self) -> i64 {
        if self.written == u128::MAX { FAR } else { WORD * i64::from(self.written.trailing_ones()) }
    }

    /// How many bytes they seem to take.
    pub fn likely(self) -> i64 {
        WORD * i64::from(self.meant.trailing_ones())
    }

    /// How many of those bytes were pushed.
    pub fn pushed(self) -> i64 {
        WORD * i64::from(self.pushed.trailing_ones())
    }
}
