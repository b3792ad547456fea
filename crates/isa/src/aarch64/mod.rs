//! AArch64. Operations come from the instruction's own fields, by the manual's encoding groups.

mod control;
mod integer;
mod meaning;
mod memory;
mod registers;
mod vector;

pub(crate) use meaning::meaning;
pub(crate) use registers::{AARCH64, APPLE, WINDOWS};

use crate::Control;
use crate::bits::Bits;
use crate::lift::Lift;

/// Lifts the instruction at the start of `bytes`, and returns its length.
pub(crate) fn lift(lift: &mut Lift, bytes: &[u8]) -> Option<usize> {
    let bits = Bits(u32::from_le_bytes(*bytes.first_chunk()?));
    match bits.get(28, 25) {
        0b0000 if bits.get(31, 16) == 0 => lift.control = Control::Stop,
        0b0000 if !bits.has(31) => return None,
        0b0001 | 0b0011 => return None,
        0b0000 | 0b0010 => vector::scalable(lift, bits),
        0b1000 | 0b1001 => integer::with_immediate(lift, bits),
        0b0101 | 0b1101 => integer::with_registers(lift, bits),
        0b1010 | 0b1011 => control::lift(lift, bits),
        0b0111 | 0b1111 => vector::arithmetic(lift, bits),
        _ => memory::lift(lift, bits),
    }
    Some(4)
}
