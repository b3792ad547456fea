//! 32-bit Arm and Thumb.
//!
//! The three encodings (`a32`, `thumb16`, `thumb32`) pick their fields apart and call the shared
//! operations of `integer`, `memory` and `coprocessor`.

mod a32;
mod coprocessor;
mod integer;
mod meaning;
mod memory;
mod registers;
mod thumb16;
mod thumb32;

pub(crate) use meaning::meaning;
use memlens_model::{Address, Endian};
pub(crate) use registers::ARM;
use registers::{LR, PC};
pub(crate) use thumb32::{FAR_BRANCH, NEAR_BRANCH, flip_far_branch};

use crate::bits::Bits;
use crate::decoder::Sweep;
use crate::lift::{Lift, POINTER, VALUE};
use crate::{Condition, Content, Control, Destination, MemoryOperand, Operand, Operation, Register, Sum};

/// The conditions in the order of their encodings.
const CONDITIONS: [Condition; 14] = {
    use Condition::*;
    [
        Equal,
        NotEqual,
        AboveOrEqual,
        Below,
        Negative,
        NotNegative,
        Overflow,
        NoOverflow,
        Above,
        BelowOrEqual,
        GreaterOrEqual,
        Less,
        Greater,
        LessOrEqual,
    ]
};

/// The condition with this encoding; `None` for "always".
pub(crate) fn condition(code: u32) -> Option<Condition> {
    CONDITIONS.get(code as usize).copied()
}

/// The `it` instruction that makes the next one depend on `condition`.
pub(crate) fn if_then(condition: Condition) -> [u8; 2] {
    let code = CONDITIONS.iter().position(|&known| known == condition).unwrap_or(CONDITIONS.len());
    [(code as u8) << 4 | 8, 0xbf]
}

/// Decodes up to the end of `bytes`.
pub(crate) fn run(sweep: &mut Sweep, bytes: &[u8], content: Content) {
    // The processor's ITSTATE: the next condition above, and a mask of what follows it below.
    let mut if_then = 0;
    match content {
        Content::Thumb => sweep.run(bytes, content, 2, |lift, bytes| lift_thumb(lift, bytes, &mut if_then)),
        _ => sweep.run(bytes, content, 4, lift_a32),
    }
}

fn lift_a32(lift: &mut Lift, bytes: &[u8]) -> Option<usize> {
    let bits = Bits(u32::from_le_bytes(*bytes.first_chunk()?));
    lift.predicate = condition(bits.get(31, 28));
    let pc = lift.relative(8).0;
    Arm { lift, pc }.a32(bits);
    Some(4)
}

fn lift_thumb(lift: &mut Lift, bytes: &[u8], if_then: &mut u32) -> Option<usize> {
    let first = u32::from(u16::from_le_bytes(*bytes.first_chunk()?));
    let state = std::mem::take(if_then);
    if state & 15 != 0 {
        lift.predicate = condition(state >> 4);
        *if_then = state & 0xe0 | state << 1 & 0x1f;
    }
    let pc = lift.relative(4).0;
    if first >= 0xe800 {
        let second = u16::from_le_bytes(*bytes.get(2..)?.first_chunk()?);
        Arm { lift, pc }.thumb32(Bits(first << 16 | u32::from(second)));
        return Some(4);
    }
    if first >> 8 == 0xbf && first & 15 != 0 {
        *if_then = first & 0xff;
    } else {
        Arm { lift, pc }.thumb16(Bits(first));
    }
    Some(2)
}

/// The instruction that is being lifted, with the value that it reads as `pc`.
struct Arm<'a, 'b> {
    lift: &'a mut Lift<'b>,
    pc: u64,
}

impl Arm<'_, '_> {
    /// A register that is read.
    fn source(&mut self, number: u32) -> Register {
        if number != PC {
            return Register::real(number);
        }
        self.lift.address(POINTER, Sum::link(self.pc));
        POINTER
    }

    /// A register that is written. Writing `pc` is a jump.
    fn destination(&mut self, number: u32) -> Register {
        if number != PC {
            return Register::real(number);
        }
        self.jump_to(VALUE);
        VALUE
    }

    /// Clobbers a register, unless its field holds the 15 that means "none".
    fn clobber(&mut self, number: u32) {
        if number != PC {
            self.lift.clobber(Register::real(number));
        }
    }

    /// The address `distance` bytes from `pc` rounded down to a word, as literals are found.
    fn literal(&self, distance: i64) -> Sum {
        Sum::link(self.lift.wrap((self.pc & !3).wrapping_add_signed(distance)).0)
    }

    fn target(&self, distance: i64) -> Address {
        self.lift.wrap(self.pc.wrapping_add_signed(distance))
    }

    fn branch(&mut self, condition: Option<Condition>, distance: i64) {
        let target = self.target(distance);
        self.lift.control = match condition {
            Some(condition) => Control::Branch(condition, target),
            None => Control::Jump(Destination::Direct(target)),
        };
    }

    fn call(&mut self, target: Address) {
        self.lift.control = Control::Call(Destination::Direct(target));
    }

    /// `bx` and `blx`, and `mov pc`.
    fn branch_to_register(&mut self, number: u32, links: bool) {
        let register = self.source(number);
        match number {
            _ if links => self.lift.control = Control::Call(Destination::Indirect(register)),
            LR => self.lift.control = Control::Return,
            _ => self.jump_to(register),
        }
    }

    fn jump_to(&mut self, register: Register) {
        // ARMv4 has no `blx`, so it calls with `mov lr, pc` and a jump.
        let link = Operation::Copy { to: Register::real(LR), from: Operand::Register(POINTER) };
        let destination = Destination::Indirect(register);
        let links = self.lift.previous().contains(&link);
        self.lift.control = if links { Control::Call(destination) } else { Control::Jump(destination) };
    }
}

/// Jumps to `origin` plus `unit` times the number in `entry`.
fn branch_by_table(lift: &mut Lift, entry: MemoryOperand, signed: bool, origin: u64, unit: u8) {
    lift.load_extended(VALUE, entry, signed);
    lift.address(VALUE, Sum::link(origin).indexed(VALUE, unit));
    lift.jump_to_register(VALUE);
}

/// The length of the table at the start of `bytes`, which ends where its first case begins.
pub(crate) fn branch_table_length(bytes: &[u8], entry_size: usize) -> usize {
    let (mut length, mut first_case) = (0, bytes.len());
    for entry in bytes.chunks_exact(entry_size) {
        if length >= first_case {
            break;
        }
        length += entry_size;
        let case = 2 * Endian::Little.number(entry) as usize;
        if case >= length {
            first_case = first_case.min(case);
        }
    }
    length
}

/// Replaces the routines that stand in for `tbb` on Thumb-1, and the one that reads the thread pointer.
pub(crate) fn substitute(lift: &mut Lift, next: Address, routine: &str) {
    let r0 = Register::real(0);
    let (size, signed) = match routine {
        "gnu_thumb1_case_uqi" => (1, false),
        "gnu_thumb1_case_sqi" => (1, true),
        "gnu_thumb1_case_uhi" => (2, false),
        "gnu_thumb1_case_shi" => (2, true),
        "gnu_thumb1_case_si" => (4, true),
        "aeabi_read_tp" => {
            lift.copy(r0, Register::THREAD);
            return lift.control = Control::Next;
        }
        // The profiler's hook pops the `lr` that its caller pushed.
        "gnu_mcount_nc" => {
            lift.advance(lift.machine.stack_pointer, 4);
            return lift.control = Control::Next;
        }
        _ => return,
    };
    let (table, unit) = if size == 4 { (next.plus(3).0 & !3, 1) } else { (next.0, 2) };
    branch_by_table(lift, Sum::link(table).indexed(r0, size).sized(size.into()), signed, table, unit);
}
