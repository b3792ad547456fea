//! The fields of Arm's 32-bit encoding.

use super::Arm;
use super::integer::{ADD, Data, SUBTRACT};
use super::memory::{Direction, Indexing, Offset, Transfer};
use super::registers::PC;
use crate::bits::Bits;
use crate::{Control, Operand, Operator, Register, Sum};

/// The data-processing operations in the order of their opcodes.
const DATA: [Data; 16] = [
    Data::Plain(Operator::And),
    Data::Plain(Operator::Xor),
    SUBTRACT,
    Data::ReverseSubtract,
    ADD,
    Data::Other,
    Data::Other,
    Data::Other,
    Data::Test,
    Data::Test,
    Data::Compare,
    Data::Test,
    Data::Plain(Operator::Or),
    Data::Move,
    Data::Inverted(Operator::And),
    Data::MoveInverted,
];

impl Arm<'_, '_> {
    pub(super) fn a32(&mut self, bits: Bits) {
        let (rd, rn, rm) = (bits.get(15, 12), bits.get(19, 16), bits.get(3, 0));
        // The comparisons always set flags; without that bit their opcodes mean other things.
        let is_miscellaneous = bits.get(24, 23) == 2 && !bits.has(20);
        match bits.get(27, 25) {
            _ if bits.get(31, 28) == 15 => self.unconditional(bits),
            0 if bits.get(7, 4) == 9 && bits.has(24) => self.synchronise(bits),
            0 if bits.get(7, 4) == 9 => self.multiply(bits),
            0 if bits.has(7) && bits.has(4) => self.half_or_pair(bits),
            0 if is_miscellaneous => self.miscellaneous(bits),
            0 => {
                let right = if bits.has(4) {
                    self.shifted_by(rm, bits.get(6, 5), Register::real(bits.get(11, 8)).into())
                } else {
                    self.shifted(rm, bits.get(6, 5), bits.get(11, 7))
                };
                self.a32_data(bits, right);
            }
            1 if is_miscellaneous => match (bits.get(22, 21), bits.gather(&[(19, 16), (11, 0)], 0)) {
                (0, half) => self.data(Data::Move, rd, 0, half.into()),
                (2, half) => self.set_top(rd, half),
                _ => {}
            },
            1 => self.a32_data(bits, i64::from(bits.get(7, 0).rotate_right(2 * bits.get(11, 8))).into()),
            3 if bits.has(4) => self.media(bits),
            2 | 3 => {
                let offset = match (bits.has(25), bits.has(23), bits.get(6, 5), bits.get(11, 7)) {
                    (false, adds, ..) => Offset::constant(bits.get(11, 0), adds),
                    (true, true, 0, shift @ ..8) => Offset::Index(rm, shift),
                    (true, adds, kind, amount) => Offset::Computed(self.shifted(rm, kind, amount), adds),
                };
                let transfer = Transfer::plain(bits.has(20), if bits.has(22) { 1 } else { 4 });
                self.transfer(transfer, rd, rn, offset, Indexing::of(bits.has(24), bits.has(21)));
            }
            4 => {
                let direction = Direction { rises: bits.has(23), steps_first: bits.has(24) };
                self.multiple(bits.has(20), rn, bits.get(15, 0), direction, bits.has(21));
            }
            5 if bits.has(24) => self.call(self.target(bits.signed(23, 0) * 4)),
            5 => {
                let condition = self.lift.predicate.take();
                self.branch(condition, bits.signed(23, 0) * 4);
            }
            // `svc` leaves its result in r0.
            7 if bits.has(24) => self.clobber(0),
            _ => self.coprocessor(bits),
        }
    }

    fn a32_data(&mut self, bits: Bits, right: Operand) {
        self.lift.sets_flags = bits.has(20);
        self.data(DATA[bits.get(24, 21) as usize], bits.get(15, 12), bits.get(19, 16), right);
        // Setting both `pc` and the flags returns from an exception.
        if bits.has(20) && self.lift.control != Control::Next {
            self.lift.control = Control::Return;
        }
    }

    fn unconditional(&mut self, bits: Bits) {
        match bits.get(27, 24) {
            2 | 3 => self.vector_arithmetic(bits),
            4 if !bits.has(20) => self.structures(bits),
            // `rfe`.
            8 | 9 if bits.has(20) => self.lift.control = Control::Return,
            10 | 11 => self.call(self.target(bits.gather_signed(&[(23, 0), (24, 24)], 1))),
            12..=14 => self.coprocessor(bits),
            _ => {}
        }
    }

    fn multiply(&mut self, bits: Bits) {
        let fields @ [rd, rn, rm, ra] = [bits.get(19, 16), bits.get(3, 0), bits.get(11, 8), bits.get(15, 12)];
        self.lift.sets_flags = bits.has(20);
        match bits.get(23, 21) {
            0 => self.data(Data::Plain(Operator::Multiply), rd, rn, Register::real(rm).into()),
            1 => self.multiply_add(ADD, fields),
            3 => self.multiply_add(SUBTRACT, fields),
            _ => {
                self.clobber(rd);
                self.clobber(ra);
            }
        }
    }

    fn synchronise(&mut self, bits: Bits) {
        let (rt, rn, size) = (bits.get(15, 12), bits.get(19, 16), [4, 8, 1, 2][bits.get(22, 21) as usize]);
        match (bits.has(23), bits.has(20)) {
            (false, _) => {
                let memory = Sum::at(Register::real(rn), 0).sized(size);
                self.lift.exchange(Register::real(rt), memory, Register::real(bits.get(3, 0)).into(), false);
            }
            (true, true) if size == 8 => self.transfer_at(Transfer::LoadPair(rt | 1), rt, rn, 0),
            (true, true) => self.transfer_at(Transfer::Load(size, false), rt, rn, 0),
            (true, false) if rt == PC => self.transfer_at(Transfer::Store(size), bits.get(3, 0), rn, 0),
            (true, false) => self.store_exclusive(rt, rn, 0, size),
        }
    }

    fn half_or_pair(&mut self, bits: Bits) {
        let (rt, rm, adds) = (bits.get(15, 12), bits.get(3, 0), bits.has(23));
        let transfer = match (bits.has(20), bits.get(6, 5)) {
            (loads, 1) => Transfer::plain(loads, 2),
            (true, kind) => Transfer::Load(kind - 1, true),
            (false, kind) => Transfer::pair(kind == 2, rt | 1),
        };
        let offset = match (bits.has(22), adds) {
            (true, _) => Offset::constant(bits.get(11, 8) << 4 | rm, adds),
            (false, true) => Offset::Index(rm, 0),
            (false, false) => Offset::Computed(Register::real(rm).into(), false),
        };
        self.transfer(transfer, rt, bits.get(19, 16), offset, Indexing::of(bits.has(24), bits.has(21)));
    }

    fn miscellaneous(&mut self, bits: Bits) {
        let (high, low, rm) = (bits.get(19, 16), bits.get(15, 12), bits.get(3, 0));
        match (bits.get(22, 21), bits.get(7, 4)) {
            (1, kind @ 1..=3) => self.branch_to_register(rm, kind == 3),
            (1, 7) => self.lift.control = Control::Stop,
            (3, 6) => self.lift.control = Control::Return,
            (1 | 3, 0) => self.lift.sets_flags = true,
            (_, 7) => self.clobber(0),
            (_, ..8) => self.clobber(low),
            (0, 8) => self.multiply_halves([high, rm, bits.get(11, 8), low]),
            (3, 8) => self.multiply_halves([high, rm, bits.get(11, 8), PC]),
            (kind, _) => {
                self.clobber(high);
                self.clobber(if kind == 2 { low } else { PC });
            }
        }
    }

    fn media(&mut self, bits: Bits) {
        let (high, low, rm) = (bits.get(19, 16), bits.get(15, 12), bits.get(3, 0));
        let divisor = Register::real(bits.get(11, 8)).into();
        match (bits.get(24, 20), bits.get(7, 5)) {
            (0x0a | 0x0b | 0x0e | 0x0f, 3) => {
                self.widen([low, high, rm], 1 << bits.get(20, 20), !bits.has(22), bits.get(11, 10));
            }
            (0x11, 0) => self.data(Data::Plain(Operator::DivideSigned), high, rm, divisor),
            (0x13, 0) => self.data(Data::Plain(Operator::Divide), high, rm, divisor),
            (kind @ 0x10..=0x18, _) => {
                self.clobber(high);
                self.clobber(if kind == 0x14 { low } else { PC });
            }
            (0x1e | 0x1f, 2 | 6) => self.extract(low, rm, bits.get(11, 7), bits.get(20, 16) + 1),
            (0x1f, 7) => self.lift.control = Control::Stop,
            _ => self.clobber(low),
        }
    }
}
