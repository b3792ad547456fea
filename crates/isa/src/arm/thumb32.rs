//! The fields of Thumb's 32-bit instructions, with the first halfword above the second.

use memlens_model::Address;

use super::integer::{ADD, Data, SUBTRACT};
use super::memory::{Direction, Indexing, Offset, Transfer};
use super::registers::{LR, PC, SP};
use super::{Arm, branch_by_table, condition};
use crate::bits::Bits;
use crate::{Condition, Control, Operand, Operator, Register, RegisterSet, Sum};

/// The fields of a conditional branch's distance.
pub(crate) const NEAR_BRANCH: &[(u32, u32)] = &[(26, 26), (11, 11), (13, 13), (21, 16), (10, 0)];
/// The fields of the distance of `b.w` and `bl`, after [`flip_far_branch`].
pub(crate) const FAR_BRANCH: &[(u32, u32)] = &[(26, 26), (13, 13), (11, 11), (25, 16), (10, 0)];

/// Inverts J1 and J2 unless the distance is negative, which turns them into its bits and back.
pub(crate) fn flip_far_branch(bits: Bits) -> Bits {
    Bits(if bits.has(26) { bits.0 } else { bits.0 ^ 0x2800 })
}

impl Arm<'_, '_> {
    pub(super) fn thumb32(&mut self, bits: Bits) {
        match bits.get(28, 24) {
            0x08 | 0x09 if bits.has(22) => self.pair_or_exclusive(bits),
            0x08 | 0x09 => {
                let direction = if bits.has(23) { Direction::UP } else { Direction::DOWN };
                self.multiple(bits.has(20), bits.get(19, 16), bits.get(15, 0), direction, bits.has(21));
            }
            // Armv8.1-M puts `csel` and its shifts of register pairs here.
            0x0a if bits.get(23, 20) == 5 && (bits.has(15) || matches!(bits.get(3, 0), SP | PC)) => {
                self.clobber(bits.get(11, 8));
                self.clobber(if bits.has(15) { PC } else { bits.get(19, 16) });
                self.clobber(if bits.has(15) { PC } else { bits.get(19, 16) & !1 });
            }
            0x0a | 0x0b => {
                let amount = bits.gather(&[(14, 12), (7, 6)], 0) as u32;
                let right = self.shifted(bits.get(3, 0), bits.get(5, 4), amount);
                self.thumb32_data(bits, right);
            }
            0x0f | 0x1f => self.vector_arithmetic(bits),
            0x0c..=0x0e | 0x1c..=0x1e => self.coprocessor(bits),
            0x10..=0x17 if bits.has(15) => self.thumb32_branch(bits),
            0x10..=0x17 if bits.has(25) => self.plain_immediate(bits),
            0x10..=0x17 => self.thumb32_data(bits, i64::from(modified_immediate(bits)).into()),
            0x19 if !bits.has(20) => self.structures(bits),
            0x18 | 0x19 => self.single(bits),
            0x1a => self.shift_or_widen(bits),
            _ => self.multiply_or_divide(bits),
        }
    }

    fn thumb32_data(&mut self, bits: Bits, right: Operand) {
        let (rd, rn) = (bits.get(11, 8), bits.get(19, 16));
        self.lift.sets_flags = bits.has(20);
        let kind = match bits.get(24, 21) {
            13 if rd == PC => Data::Compare,
            _ if rd == PC => Data::Test,
            0 => Data::Plain(Operator::And),
            1 => Data::Inverted(Operator::And),
            2 if rn == PC => Data::Move,
            2 => Data::Plain(Operator::Or),
            3 if rn == PC => Data::MoveInverted,
            3 => Data::Inverted(Operator::Or),
            4 => Data::Plain(Operator::Xor),
            8 => ADD,
            13 => SUBTRACT,
            14 => Data::ReverseSubtract,
            _ => Data::Other,
        };
        self.data(kind, rd, rn, right);
    }

    fn plain_immediate(&mut self, bits: Bits) {
        let (rd, rn) = (bits.get(11, 8), bits.get(19, 16));
        let twelve = bits.gather(&[(26, 26), (14, 12), (7, 0)], 0);
        let sixteen = i64::from(rn) << 12 | twelve;
        match bits.get(24, 20) {
            0x00 if rn == PC => self.lift.address(Register::real(rd), self.literal(twelve)),
            0x0a if rn == PC => self.lift.address(Register::real(rd), self.literal(-twelve)),
            0x00 => self.data(ADD, rd, rn, twelve.into()),
            0x0a => self.data(SUBTRACT, rd, rn, twelve.into()),
            0x04 => self.data(Data::Move, rd, 0, sixteen.into()),
            0x0c => self.set_top(rd, sixteen),
            0x1c => self.extract(rd, rn, bits.gather(&[(14, 12), (7, 6)], 0) as u32, bits.get(4, 0) + 1),
            _ => self.clobber(rd),
        }
    }

    fn thumb32_branch(&mut self, bits: Bits) {
        let far = flip_far_branch(bits).gather_signed(FAR_BRANCH, 1);
        match (bits.has(14), bits.has(12)) {
            (true, true) => self.call(self.target(far)),
            (true, false) if bits.has(0) => self.hardware_loop(bits),
            (true, false) => self.call(Address(self.target(far).0 & !3)),
            (false, true) => self.branch(None, far),
            (false, false) => match (condition(bits.get(25, 22)), bits.get(26, 20)) {
                (condition @ Some(_), _) => {
                    self.branch(condition, bits.gather_signed(NEAR_BRANCH, 1));
                }
                (_, 0x38 | 0x39) => self.lift.sets_flags = true,
                (_, 0x3d) => self.lift.control = Control::Return,
                (_, 0x3e | 0x3f) => self.clobber(bits.get(11, 8)),
                (_, 0x7f) if bits.has(13) => self.lift.control = Control::Stop,
                (_, 0x7e | 0x7f) => self.lift.clobber(RegisterSet::span(0, 3)),
                // `pac` and `pacbti` leave their code in ip.
                (_, 0x3a) if matches!(bits.get(10, 0), 0x0d | 0x1d) => self.clobber(12),
                _ => {}
            },
        }
    }

    /// Armv8.1-M's `dls`, `wls` and `le`, which count in `lr`.
    fn hardware_loop(&mut self, bits: Bits) {
        self.clobber(LR);
        if !bits.has(13) {
            let distance = bits.gather(&[(10, 1), (11, 11)], 1);
            self.branch(Some(Condition::Other), if bits.get(19, 16) == PC { -distance } else { distance });
        }
    }

    fn pair_or_exclusive(&mut self, bits: Bits) {
        const SECURE_GATEWAY: u32 = 0xe97f_e97f;
        let (rt, second, rn, loads) = (bits.get(15, 12), bits.get(11, 8), bits.get(19, 16), bits.has(20));
        let (offset, size) = (bits.get(7, 0) * 4, 1 << bits.get(5, 4));
        match (bits.has(23), loads) {
            _ if bits.0 == SECURE_GATEWAY => {}
            _ if bits.has(24) || bits.has(21) => {
                let indexing = Indexing::of(bits.has(24), bits.has(21));
                self.transfer(
                    Transfer::pair(loads, second),
                    rt,
                    rn,
                    Offset::constant(offset, bits.has(23)),
                    indexing,
                );
            }
            (false, true) => self.transfer_at(Transfer::Load(4, false), rt, rn, offset),
            // `tt`.
            (false, false) if rt == PC => self.clobber(second),
            (false, false) => self.store_exclusive(second, rn, offset, 4),
            (true, true) if bits.get(7, 5) == 0 => {
                let table = if rn == PC { Sum::link(self.pc) } else { Sum::at(Register::real(rn), 0) };
                let entry = table.indexed(Register::real(bits.get(3, 0)), size as u8).sized(size);
                branch_by_table(self.lift, entry, false, self.pc, 2);
            }
            (true, true) if size == 8 => self.transfer_at(Transfer::LoadPair(second), rt, rn, 0),
            (true, false) if bits.has(6) => self.store_exclusive(bits.get(3, 0), rn, 0, size),
            (true, _) => self.transfer_at(Transfer::plain(loads, size), rt, rn, 0),
        }
    }

    fn single(&mut self, bits: Bits) {
        let (rt, rn, size) = (bits.get(15, 12), bits.get(19, 16), 1 << bits.get(22, 21));
        let transfer = if bits.has(20) { Transfer::Load(size, bits.has(24)) } else { Transfer::Store(size) };
        let (offset, indexing) = if rn == PC || bits.has(23) {
            (Offset::constant(bits.get(11, 0), bits.has(23)), Indexing::Offset)
        } else if bits.has(11) {
            (Offset::constant(bits.get(7, 0), bits.has(9)), Indexing::of(bits.has(10), bits.has(8)))
        } else {
            (Offset::Index(bits.get(3, 0), bits.get(5, 4)), Indexing::Offset)
        };
        let is_prefetch = rt == PC && size < 4;
        if !is_prefetch {
            self.transfer(transfer, rt, rn, offset, indexing);
        }
    }

    fn shift_or_widen(&mut self, bits: Bits) {
        let (rd, rn, rm) = (bits.get(11, 8), bits.get(19, 16), bits.get(3, 0));
        match (bits.get(23, 20), bits.get(7, 4)) {
            (..8, 0) => {
                self.lift.sets_flags = bits.has(20);
                let value = self.shifted_by(rn, bits.get(22, 21), Register::real(rm).into());
                self.data(Data::Move, rd, 0, value);
            }
            (0 | 1 | 4 | 5, 8..) => {
                self.widen([rd, rn, rm], 2 >> bits.get(22, 22), !bits.has(20), bits.get(5, 4))
            }
            _ => self.clobber(rd),
        }
    }

    fn multiply_or_divide(&mut self, bits: Bits) {
        let fields @ [rd, rn, rm, ra] = [bits.get(11, 8), bits.get(19, 16), bits.get(3, 0), bits.get(15, 12)];
        let right = Register::real(rm).into();
        match (bits.get(23, 20), bits.get(7, 4)) {
            (0, 0) if ra == PC => self.data(Data::Plain(Operator::Multiply), rd, rn, right),
            (0, 0) => self.multiply_add(ADD, fields),
            (0, 1) => self.multiply_add(SUBTRACT, fields),
            (1, 0) => self.multiply_halves(fields),
            (9, 15) => self.data(Data::Plain(Operator::DivideSigned), rd, rn, right),
            (11, 15) => self.data(Data::Plain(Operator::Divide), rd, rn, right),
            _ => {
                self.clobber(rd);
                self.clobber(if bits.has(23) { ra } else { PC });
            }
        }
    }
}

/// A byte that is repeated in one of three patterns, or rotated.
fn modified_immediate(bits: Bits) -> u32 {
    let (byte, rotation) = (bits.get(7, 0), bits.gather(&[(26, 26), (14, 12), (7, 7)], 0) as u32);
    match [1, 0x0001_0001, 0x0100_0100, 0x0101_0101].get(rotation as usize / 2) {
        Some(pattern) => byte * pattern,
        None => (byte | 0x80).rotate_right(rotation),
    }
}
