//! Arithmetic on general registers.

use super::registers::{destination, or_sp, source};
use crate::bits::Bits;
use crate::lift::{Lift, OPERAND, VALUE};
use crate::{Operand, Operator, Register, Sum};

const LOGIC: [Operator; 4] = [Operator::And, Operator::Or, Operator::Xor, Operator::And];
const SHIFTS: [Operator; 3] = [Operator::ShiftLeft, Operator::ShiftRight, Operator::ShiftRightSigned];

fn size(bits: Bits) -> u8 {
    4 << bits.get(31, 31)
}

pub(super) fn with_immediate(lift: &mut Lift, bits: Bits) {
    let (rd, rn, size) = (bits.get(4, 0), bits.get(9, 5), size(bits));
    let to = destination(rd);
    match bits.get(25, 23) {
        0 | 1 => {
            let distance = bits.gather_signed(&[(23, 5), (30, 29)], 0);
            let page = (lift.address & !0xfff).wrapping_add_signed(distance << 12);
            lift.address(to, Sum::link(if bits.has(31) { page } else { lift.relative(distance).0 }));
        }
        2 => {
            let immediate = bits.gather(&[(21, 10)], 12 * bits.get(22, 22));
            add(lift, bits, if bits.has(29) { to } else { or_sp(rd) }, or_sp(rn).into(), immediate.into());
        }
        3 => lift.clobber(or_sp(rd)),
        4 => logic(lift, bits, if bits.get(30, 29) == 3 { to } else { or_sp(rd) }, bit_mask(bits)),
        5 => {
            let shift = 16 * bits.get(22, 21);
            let half = bits.gather(&[(20, 5)], shift);
            match bits.get(30, 29) {
                0 => lift.extend(to, !half, size, false),
                2 => lift.copy(to, half),
                _ => {
                    lift.compute_sized(VALUE, Operator::And, to, !(0xffff_i64 << shift), size);
                    lift.compute_sized(to, Operator::Or, VALUE, half, size);
                }
            }
        }
        6 if bits.get(30, 29) != 1 => bit_field(lift, bits, to),
        _ => lift.clobber(to),
    }
}

/// A logical instruction's immediate: a run of ones, rotated within an element that is repeated.
fn bit_mask(bits: Bits) -> Operand {
    let Some(log) = (bits.get(22, 22) << 6 | !bits.get(15, 10) & 63).checked_ilog2() else {
        return Operand::Unknown;
    };
    let width = 1 << log;
    let run = u64::MAX >> (63 - bits.get(15, 10) % width);
    let repeated = (0..64).step_by(width as usize).fold(0, |mask, shift| mask | run << shift);
    (repeated.rotate_right(bits.get(21, 16)) as i64).into()
}

/// `sbfm` and `ubfm`: shifts by a constant, widenings, and the two at once.
fn bit_field(lift: &mut Lift, bits: Bits, to: Register) {
    let (size, signed) = (size(bits), !bits.has(30));
    let (width, rotation, top) =
        (i64::from(size) * 8, bits.gather(&[(21, 16)], 0), bits.gather(&[(15, 10)], 0));
    let right = if signed { Operator::ShiftRightSigned } else { Operator::ShiftRight };
    let mut field = source(bits.get(9, 5));
    if top == width - 1 {
        return lift.compute_sized(to, right, field, rotation, size);
    }
    if top + 1 != rotation {
        match top {
            7 | 15 | 31 => lift.extend(VALUE, field, (top + 1) as u8 / 8, signed),
            _ if signed => {
                lift.compute(VALUE, Operator::ShiftLeft, field, 63 - top);
                lift.compute(VALUE, right, VALUE, 63 - top);
            }
            _ => lift.compute(VALUE, Operator::And, field, (u64::MAX >> (63 - top)) as i64),
        }
        field = VALUE.into();
    }
    if top < rotation {
        lift.compute_sized(to, Operator::ShiftLeft, field, width - rotation, size);
    } else {
        lift.compute_sized(to, right, field, rotation, size);
    }
}

pub(super) fn with_registers(lift: &mut Lift, bits: Bits) {
    let (rd, rn, rm, size) = (bits.get(4, 0), bits.get(9, 5), bits.get(20, 16), size(bits));
    let to = destination(rd);
    match (bits.has(28), bits.get(24, 21)) {
        (false, 0..8) => {
            let mut right = shifted(lift, bits);
            if bits.has(21) {
                lift.compute_sized(OPERAND, Operator::Xor, right, -1, size);
                right = OPERAND.into();
            }
            logic(lift, bits, to, right);
        }
        (false, _) if bits.has(21) => {
            lift.extend(OPERAND, source(rm), 1 << bits.get(14, 13), bits.has(15));
            lift.compute(OPERAND, Operator::ShiftLeft, OPERAND, bits.gather(&[(12, 10)], 0));
            add(lift, bits, if bits.has(29) { to } else { or_sp(rd) }, or_sp(rn).into(), OPERAND.into());
        }
        (false, _) => {
            let right = shifted(lift, bits);
            add(lift, bits, to, source(rn), right);
        }
        // A conditional comparison.
        (true, 2) => lift.sets_flags = true,
        (true, 4) if !bits.has(30) && !bits.has(10) => {
            lift.compute_sized(to, Operator::Either, source(rn), source(rm), size);
        }
        (true, 6) if !bits.has(30) && matches!(bits.get(15, 10), 2 | 3 | 8..=10) => {
            let operator = match bits.get(15, 10) {
                2 => Operator::Divide,
                3 => Operator::DivideSigned,
                shift => SHIFTS[shift as usize - 8],
            };
            lift.compute_sized(to, operator, source(rn), source(rm), size);
        }
        (true, 8 | 9 | 13) => multiply_add(lift, bits, to),
        _ => {
            lift.sets_flags = bits.has(29);
            lift.clobber(to);
        }
    }
}

fn shifted(lift: &mut Lift, bits: Bits) -> Operand {
    let (value, amount) = (source(bits.get(20, 16)), bits.gather(&[(15, 10)], 0));
    match SHIFTS.get(bits.get(23, 22) as usize) {
        _ if amount == 0 => value,
        Some(&shift) => {
            lift.compute_sized(OPERAND, shift, value, amount, size(bits));
            OPERAND.into()
        }
        None => Operand::Unknown,
    }
}

fn add(lift: &mut Lift, bits: Bits, to: Register, left: Operand, right: Operand) {
    let (size, subtracts) = (size(bits), bits.has(30));
    lift.sets_flags = bits.has(29);
    if lift.sets_flags && subtracts {
        lift.compare(left, right, size);
    }
    if to != VALUE {
        lift.compute_sized(to, if subtracts { Operator::Subtract } else { Operator::Add }, left, right, size);
    }
}

fn logic(lift: &mut Lift, bits: Bits, to: Register, right: Operand) {
    let (kind, rn, size) = (bits.get(30, 29), bits.get(9, 5), size(bits));
    if (kind, rn) == (1, 31) {
        return lift.extend(to, right, size, false);
    }
    lift.compute_sized(to, LOGIC[kind as usize], source(rn), right, size);
    if kind == 3 {
        lift.compare(to, 0, size);
    }
}

fn multiply_add(lift: &mut Lift, bits: Bits, to: Register) {
    let (mut left, mut right) = (source(bits.get(9, 5)), source(bits.get(20, 16)));
    if bits.has(21) {
        lift.extend(VALUE, left, 4, !bits.has(23));
        lift.extend(OPERAND, right, 4, !bits.has(23));
        (left, right) = (VALUE.into(), OPERAND.into());
    }
    lift.compute(VALUE, Operator::Multiply, left, right);
    let operator = if bits.has(15) { Operator::Subtract } else { Operator::Add };
    lift.compute_sized(to, operator, source(bits.get(14, 10)), VALUE, size(bits));
}
