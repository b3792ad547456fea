//! Floating-point, vector and other coprocessor instructions, whose low 28 bits Arm and Thumb share.

use super::Arm;
use super::memory::Direction;
use super::registers::{PC, float, float_parts};
use crate::bits::Bits;
use crate::lift::VALUE;
use crate::{MemoryOperand, Operand, Operator, Register, RegisterSet, Sum};

/// The number of a floating-point register, from its four-bit field at `low` and its fifth bit.
fn number(bits: Bits, low: u32, fifth: u32, is_double: bool) -> u32 {
    let (four, one) = (bits.get(low + 3, low), bits.get(fifth, fifth));
    if is_double { one << 4 | four } else { four << 1 | one }
}

fn doubles(first: u32, count: u32) -> RegisterSet {
    (first..first + count).fold(RegisterSet::EMPTY, |set, number| set | float_parts(number % 32, true))
}

impl Arm<'_, '_> {
    pub(super) fn coprocessor(&mut self, bits: Bits) {
        let is_float = matches!(bits.get(11, 8), 9..=11);
        match (bits.has(25), bits.get(24, 21)) {
            (false, 2) if bits.has(20) => {
                self.clobber(bits.get(15, 12));
                self.clobber(bits.get(19, 16));
            }
            (false, 2) if bits.has(8) => self.lift.clobber(doubles(number(bits, 0, 5, true), 1)),
            (false, 2) => self.lift.clobber(doubles(number(bits, 0, 5, false) / 2, 2)),
            (false, 0) => self.vector_arithmetic(bits),
            (false, _) if is_float => self.float_transfer(bits),
            (false, _) => self.other_transfer(bits),
            (true, _) if bits.has(4) => self.move_word(bits),
            (true, _) if is_float => self.float_arithmetic(bits),
            (true, _) => self.vector_arithmetic(bits),
        }
    }

    /// `vldr`, `vstr`, `vldm` and `vstm`, of which `vpush` and `vpop` are two.
    fn float_transfer(&mut self, bits: Bits) {
        let (rn, size) = (bits.get(19, 16), 1 << bits.get(9, 8));
        let (is_double, bytes) = (size == 8, bits.gather(&[(7, 0)], if size == 2 { 1 } else { 2 }));
        let base = if rn == PC { self.literal(0) } else { Sum::at(Register::real(rn), 0) };
        let (first, step) = Direction { rises: bits.has(23), steps_first: !bits.has(23) }.span(bytes);
        let is_single = bits.has(24) && !bits.has(21);
        let (offset, count) = if is_single { (step, 1) } else { (first, (bytes as u32 / size).min(32)) };
        for index in 0..count {
            let number = (number(bits, 12, 22, is_double) + index) % 32;
            let memory = base.plus(offset + i64::from(index * size)).sized(size);
            if bits.has(20) {
                self.lift.clobber(float_parts(number, is_double) - float(number, is_double).into());
                self.lift.load(float(number, is_double), memory);
            } else {
                self.lift.store(memory, float(number, is_double));
            }
        }
        if bits.has(21) {
            self.lift.advance(Register::real(rn), step);
        }
    }

    /// A transfer of a size and at an offset that only its coprocessor knows.
    fn other_transfer(&mut self, bits: Bits) {
        self.lift.clobber(VALUE);
        let memory = Sum::at(self.source(bits.get(19, 16)), 0).indexed(VALUE, 1).sized(0);
        self.unmodelled_transfer(bits.has(20), memory, self.lift.machine.vector);
        if bits.has(21) {
            self.clobber(bits.get(19, 16));
        }
    }

    fn unmodelled_transfer(&mut self, loads: bool, memory: MemoryOperand, loaded: RegisterSet) {
        if loads {
            self.lift.load(VALUE, memory);
            self.lift.clobber(loaded);
        } else {
            self.lift.store(memory, Operand::Unknown);
        }
    }

    /// A move between a general register and a coprocessor.
    fn move_word(&mut self, bits: Bits) {
        const READ_THREAD_POINTER: u32 = 0x001d_0f70;
        let (rt, single) = (bits.get(15, 12), float(number(bits, 16, 7, false), false));
        let is_single = bits.get(11, 8) == 10 && bits.get(23, 21) == 0;
        match (bits.has(20), bits.get(11, 8)) {
            (true, _) if rt == PC => self.lift.sets_flags = true,
            (true, _) if bits.0 & 0x00ff_0fff == READ_THREAD_POINTER => {
                self.lift.copy(Register::real(rt), Register::THREAD);
            }
            (true, _) if is_single => self.lift.copy(Register::real(rt), single),
            (true, _) => self.clobber(rt),
            (false, _) if is_single => self.lift.copy(single, Register::real(rt)),
            (false, 9) => self.lift.clobber(single),
            (false, 11) => self.lift.clobber(doubles(number(bits, 16, 7, true) & !1, 2)),
            (false, _) => {}
        }
    }

    fn float_arithmetic(&mut self, bits: Bits) {
        let is_double = bits.get(9, 8) == 3;
        let parts = |is_double| float_parts(number(bits, 12, 22, is_double), is_double);
        let is_unary = bits.has(23) && bits.get(21, 20) == 3 && bits.has(6);
        match bits.get(19, 16) {
            0 if is_unary && !bits.has(7) && bits.get(31, 28) != 15 => {
                let to = float(number(bits, 12, 22, is_double), is_double);
                self.lift.clobber(parts(is_double) - to.into());
                self.lift.copy(to, float(number(bits, 0, 5, is_double), is_double));
            }
            // `vcmp`.
            4 | 5 if is_unary => {}
            // Conversions to the other precision, and to an integer.
            7 if is_unary && bits.has(7) => self.lift.clobber(parts(!is_double)),
            12 | 13 if is_unary => self.lift.clobber(parts(false)),
            2 | 3 | 9 | 14 | 15 if is_unary => self.lift.clobber(parts(false) | parts(is_double)),
            _ => self.lift.clobber(parts(is_double)),
        }
    }

    /// Neon arithmetic. Some of it, such as `vzip`, writes its second operand too.
    pub(super) fn vector_arithmetic(&mut self, bits: Bits) {
        let quad = |low, fifth| doubles(number(bits, low, fifth, true) & !1, 2);
        let permutes = bits.0 & 0x00b3_0e10 == 0x00b2_0000;
        self.lift.clobber(if permutes { quad(12, 22) | quad(0, 5) } else { quad(12, 22) });
    }

    /// `vld1` to `vld4` and `vst1` to `vst4`.
    pub(super) fn structures(&mut self, bits: Bits) {
        let size = match (bits.has(23), bits.get(11, 8)) {
            (false, 7) => 8,
            (false, 8..) => 16,
            (false, 4..) => 24,
            (false, _) => 32,
            (true, 12..) => (bits.get(9, 8) + 1) << bits.get(7, 6).min(2),
            (true, _) => (bits.get(9, 8) + 1) << bits.get(11, 10),
        };
        let base = self.source(bits.get(19, 16));
        let is_dense = matches!(bits.get(11, 8), 2 | 6 | 7 | 10) && !bits.has(23);
        let loaded = doubles(number(bits, 12, 22, true), if is_dense { size / 8 } else { 7 });
        self.unmodelled_transfer(bits.has(21), Sum::at(base, 0).sized(size), loaded);
        match bits.get(3, 0) {
            15 => {}
            13 => self.lift.advance(base, size.into()),
            step => self.lift.compute(base, Operator::Add, base, Register::real(step)),
        }
    }
}
