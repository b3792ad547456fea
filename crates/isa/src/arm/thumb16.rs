//! The fields of Thumb's 16-bit instructions.

use super::integer::{ADD, Data, SUBTRACT};
use super::memory::{Direction, Indexing, Offset, Transfer};
use super::registers::{LR, PC, SP};
use super::{Arm, condition};
use crate::bits::Bits;
use crate::{Condition, Control, Operator, Register};

impl Arm<'_, '_> {
    pub(super) fn thumb16(&mut self, bits: Bits) {
        let (rd, rn, rm, high) = (bits.get(2, 0), bits.get(5, 3), bits.get(8, 6), bits.get(10, 8));
        let (five, eight, loads) = (bits.get(10, 6), bits.get(7, 0), bits.has(11));
        // Arithmetic on the low registers sets flags, except inside an `it` block.
        self.lift.sets_flags = bits.0 < 0x4400 && self.lift.predicate.is_none();
        match bits.get(15, 11) {
            kind @ 0..3 => {
                let value = self.shifted(rn, kind, five);
                self.data(Data::Move, rd, 0, value);
            }
            3 => {
                let right = if bits.has(10) { i64::from(rm).into() } else { Register::real(rm).into() };
                self.data(if bits.has(9) { SUBTRACT } else { ADD }, rd, rn, right);
            }
            kind @ 4..8 => {
                let kind = [Data::Move, Data::Compare, ADD, SUBTRACT][kind as usize - 4];
                self.data(kind, high, high, i64::from(eight).into());
            }
            8 if bits.has(10) => self.high_registers(bits),
            8 => self.low_registers(bits.get(9, 6), rd, rn),
            9 => self.transfer_at(Transfer::Load(4, false), high, PC, eight * 4),
            10 | 11 => {
                let transfer = match bits.get(11, 9) {
                    3 => Transfer::Load(1, true),
                    7 => Transfer::Load(2, true),
                    kind => Transfer::plain(loads, 4 >> (kind & 3)),
                };
                self.transfer(transfer, rd, rn, Offset::Index(rm, 0), Indexing::Offset);
            }
            kind @ 12..18 => {
                let size = [4, 1, 2][(kind as usize - 12) / 2];
                self.transfer_at(Transfer::plain(loads, size), rd, rn, five * size);
            }
            18 | 19 => self.transfer_at(Transfer::plain(loads, 4), high, SP, eight * 4),
            20 => self.lift.address(Register::real(high), self.literal(i64::from(eight) * 4)),
            21 => self.data(ADD, high, SP, (i64::from(eight) * 4).into()),
            22 | 23 => self.thumb16_miscellaneous(bits),
            24 | 25 => self.multiple(loads, high, eight, Direction::UP, true),
            26 | 27 => match bits.get(11, 8) {
                14 => self.lift.control = Control::Stop,
                // `svc` leaves its result in r0.
                15 => self.clobber(0),
                code => self.branch(condition(code), bits.signed(7, 0) * 2),
            },
            _ => self.branch(None, bits.signed(10, 0) * 2),
        }
    }

    fn low_registers(&mut self, opcode: u32, rd: u32, rm: u32) {
        let kind = match opcode {
            0 => Data::Plain(Operator::And),
            1 => Data::Plain(Operator::Xor),
            2 => Data::Plain(Operator::ShiftLeft),
            3 => Data::Plain(Operator::ShiftRight),
            4 => Data::Plain(Operator::ShiftRightSigned),
            8 | 11 => Data::Test,
            9 => return self.data(Data::ReverseSubtract, rd, rm, 0.into()),
            10 => Data::Compare,
            12 => Data::Plain(Operator::Or),
            13 => Data::Plain(Operator::Multiply),
            14 => Data::Inverted(Operator::And),
            15 => Data::MoveInverted,
            _ => Data::Other,
        };
        self.data(kind, rd, rd, Register::real(rm).into());
    }

    fn high_registers(&mut self, bits: Bits) {
        let (rd, rm) = (bits.get(7, 7) << 3 | bits.get(2, 0), bits.get(6, 3));
        match [ADD, Data::Compare, Data::Move].get(bits.get(9, 8) as usize) {
            Some(&kind) => {
                let right = self.source(rm);
                self.data(kind, rd, rd, right.into());
            }
            None => self.branch_to_register(rm, bits.has(7)),
        }
    }

    fn thumb16_miscellaneous(&mut self, bits: Bits) {
        let (rd, list) = (bits.get(2, 0), bits.get(7, 0));
        match bits.get(11, 8) {
            0 => {
                self.data(if bits.has(7) { SUBTRACT } else { ADD }, SP, SP, bits.gather(&[(6, 0)], 2).into())
            }
            1 | 3 | 9 | 11 => {
                self.lift.compare(Register::real(rd), 0, 4);
                let condition = if bits.has(11) { Condition::NotEqual } else { Condition::Equal };
                self.branch(Some(condition), bits.gather(&[(9, 9), (7, 3)], 1));
            }
            2 => self.widen([rd, PC, bits.get(5, 3)], 2 >> bits.get(6, 6), !bits.has(7), 0),
            4 | 5 => self.multiple(false, SP, list | bits.get(8, 8) << LR, Direction::DOWN, true),
            12 | 13 => self.multiple(true, SP, list | bits.get(8, 8) << PC, Direction::UP, true),
            10 => self.clobber(rd),
            // A debugger answers `bkpt` in r0, for semihosting.
            14 => self.clobber(0),
            7 | 8 => self.lift.control = Control::Stop,
            _ => {}
        }
    }
}
