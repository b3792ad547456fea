//! The engine's own memory in the process: the log, some slots, the table of doors, and the copied code.
//!
//! The log is pushed downward, toward a multiple of 4 GiB. So one byte of its cursor tells whether it is full,
//! which takes no comparison and leaves the flags alone.

use std::io;
use std::ops::Range;

use super::Mark;
use crate::format::PAGE_SIZE;
use crate::record::observe::memory::LiveMemory;

/// Small enough to stay in a core's cache, and large enough that stops cost little.
const LOG_SIZE: u64 = 512 << 10;

/// What may be logged after the log is full: one repeated store, and a run of plain records.
const LOG_SLACK: u64 = 1 << 20;

pub const TABLE_LENGTH: usize = 1 << 16;
pub const CODE_SIZE: u32 = 128 << 20;

/// How far below the program's other mappings it lies, so that they get the addresses that they would without it.
const DISTANCE: u64 = 256 << 30;

/// A word that copied code keeps.
#[derive(Clone, Copy)]
pub enum Slot {
    /// A general register, while it is borrowed.
    Register(u8),
    /// The lowest byte of the log's last whole record.
    Cursor,
    /// Where a computed jump leads.
    Target,
    /// Where an instruction stores.
    Address,
    /// Where the copy of the target is.
    Continuation,
    /// The start of room for `fxsave`.
    Scratch,
}

impl Slot {
    fn offset(self) -> u64 {
        8 * match self {
            Self::Register(number) => number.into(),
            Self::Cursor => 16,
            Self::Target => 17,
            Self::Address => 18,
            Self::Continuation => 19,
            Self::Scratch => 64,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Arena {
    /// The multiple of 4 GiB.
    base: u64,
}

impl Arena {
    /// One for a process whose libraries are mapped downward from `highest`.
    pub fn below(highest: u64) -> Option<Self> {
        Some(Self { base: highest.checked_sub(DISTANCE)? >> 32 << 32 }).filter(|arena| arena.base > 0)
    }

    pub fn range(self) -> Range<u64> {
        self.base - LOG_SLACK..self.code() + u64::from(CODE_SIZE)
    }

    pub fn slot(self, slot: Slot) -> u64 {
        self.log_top() + slot.offset()
    }

    pub fn table(self) -> u64 {
        self.log_top() + PAGE_SIZE
    }

    /// Where the code starts. All before it is data.
    pub fn code(self) -> u64 {
        self.table() + (TABLE_LENGTH * size_of::<u32>()) as u64
    }

    fn log_top(self) -> u64 {
        self.base + LOG_SIZE
    }

    pub fn empty_log(self, memory: &LiveMemory) {
        memory.write(self.slot(Slot::Cursor), &self.log_top().to_le_bytes());
    }

    /// Gives a thread that has stopped at `mark` its general registers back, and moves the log to the start of
    /// `room`. Gives the program counter and the size of the log.
    pub fn recover(
        self,
        mark: Mark,
        general: [&mut u64; 16],
        room: &mut Vec<u8>,
        memory: &LiveMemory,
    ) -> io::Result<(u64, usize)> {
        let mut slots = [[0; 8]; 18];
        memory.fill(self.log_top(), slots.as_flattened_mut())?;
        let value = |slot: Slot| u64::from_le_bytes(slots[slot.offset() as usize / 8]);
        for (number, register) in (0..).zip(general).filter(|(number, _)| mark.borrowed >> number & 1 != 0) {
            *register = value(Slot::Register(number));
        }
        let size =
            self.log_top().checked_sub(value(Slot::Cursor)).filter(|size| *size <= LOG_SIZE + LOG_SLACK);
        let size = size.ok_or_else(overwritten)? as usize;
        if size > 0 {
            room.resize(room.len().max(size), 0);
            memory.fill(value(Slot::Cursor), &mut room[..size])?;
            self.empty_log(memory);
        }
        Ok((mark.pc.unwrap_or(value(Slot::Target)), size))
    }
}

/// The error for an arena that does not hold what it should.
pub fn overwritten() -> io::Error {
    io::Error::other("it has overwritten the recorder's log; --single-step keeps none")
}
