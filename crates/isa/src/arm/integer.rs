//! Arithmetic, in every encoding.

use super::Arm;
use super::registers::{LR, PC};
use crate::lift::{OPERAND, VALUE};
use crate::{Operand, Operator, Register};

/// The data-processing operations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Data {
    Plain(Operator),
    /// With the second operand inverted: `bic` and `orn`.
    Inverted(Operator),
    ReverseSubtract,
    Move,
    MoveInverted,
    Compare,
    /// `tst`, `teq` and `cmn`.
    Test,
    /// Any other that writes its destination.
    Other,
}

pub(super) const ADD: Data = Data::Plain(Operator::Add);
pub(super) const SUBTRACT: Data = Data::Plain(Operator::Subtract);
const SHIFTS: [Operator; 3] = [Operator::ShiftLeft, Operator::ShiftRight, Operator::ShiftRightSigned];

impl Arm<'_, '_> {
    /// `rd = rn kind right`. Set `sets_flags` first.
    pub(super) fn data(&mut self, kind: Data, rd: u32, rn: u32, mut right: Operand) {
        if matches!(kind, Data::Inverted(_) | Data::MoveInverted) {
            right = self.inverted(right);
        }
        match kind {
            Data::Test => self.lift.sets_flags = true,
            Data::Compare => {
                let left = self.source(rn);
                self.lift.compare(left, right, 4);
            }
            Data::Move if rd == PC && right == Register::real(LR).into() => {
                self.branch_to_register(LR, false)
            }
            // Assemblers pad with `mov r8, r8` and `mov r0, r0`.
            Data::Move if right == Register::real(rd).into() => {}
            Data::Move | Data::MoveInverted => {
                let to = self.destination(rd);
                self.lift.copy(to, right);
            }
            Data::Other => {
                let to = self.destination(rd);
                self.lift.clobber(to);
            }
            Data::ReverseSubtract => {
                let (subtrahend, to) = (self.source(rn), self.destination(rd));
                self.lift.compute(to, Operator::Subtract, right, subtrahend);
            }
            Data::Plain(operator) | Data::Inverted(operator) => {
                let (left, to) = (self.source(rn), self.destination(rd));
                if self.lift.sets_flags && kind == SUBTRACT {
                    self.lift.compare(left, right, 4);
                }
                self.lift.compute(to, operator, left, right);
            }
        }
    }

    fn inverted(&mut self, value: Operand) -> Operand {
        if let Operand::Constant(constant) = value {
            return (!constant).into();
        }
        self.lift.compute(OPERAND, Operator::Xor, value, -1);
        OPERAND.into()
    }

    /// A register shifted by an amount as it is encoded, where a shift right by 0 means by 32.
    pub(super) fn shifted(&mut self, rm: u32, kind: u32, amount: u32) -> Operand {
        match (kind, amount) {
            (0, 0) => self.source(rm).into(),
            (_, 0) => Operand::Unknown,
            _ => self.shifted_by(rm, kind, i64::from(amount).into()),
        }
    }

    pub(super) fn shifted_by(&mut self, rm: u32, kind: u32, amount: Operand) -> Operand {
        let Some(&shift) = SHIFTS.get(kind as usize) else { return Operand::Unknown };
        let value = self.source(rm);
        self.lift.compute(OPERAND, shift, value, amount);
        OPERAND.into()
    }

    /// `movt`.
    pub(super) fn set_top(&mut self, rd: u32, half: i64) {
        let register = Register::real(rd);
        self.lift.compute(register, Operator::ReplaceLow(2), half << 16, register);
    }

    /// `sxtb` and its like, which add `rn` unless that is 15.
    pub(super) fn widen(&mut self, [rd, rn, rm]: [u32; 3], size: u8, signed: bool, rotation: u32) {
        if rotation != 0 {
            self.clobber(rd);
        } else if rn == PC {
            self.lift.extend(Register::real(rd), Register::real(rm), size, signed);
        } else {
            self.lift.extend(OPERAND, Register::real(rm), size, signed);
            self.data(ADD, rd, rn, OPERAND.into());
        }
    }

    /// `ubfx`.
    pub(super) fn extract(&mut self, rd: u32, rn: u32, lowest: u32, width: u32) {
        self.lift.compute(VALUE, Operator::ShiftRight, Register::real(rn), i64::from(lowest));
        self.lift.compute(Register::real(rd), Operator::And, VALUE, (1 << width) - 1);
    }

    /// `mla` and `mls`: `rd = ra kind rn * rm`.
    pub(super) fn multiply_add(&mut self, kind: Data, [rd, rn, rm, ra]: [u32; 4]) {
        self.lift.compute(OPERAND, Operator::Multiply, Register::real(rn), Register::real(rm));
        self.data(kind, rd, ra, OPERAND.into());
    }

    /// `smulbb` and `smlabb`, with which compilers scale a small index. They add `ra` unless that is 15.
    pub(super) fn multiply_halves(&mut self, [rd, rn, rm, ra]: [u32; 4]) {
        self.lift.extend(VALUE, Register::real(rn), 2, true);
        self.lift.extend(OPERAND, Register::real(rm), 2, true);
        self.lift.compute(OPERAND, Operator::Multiply, VALUE, OPERAND);
        self.data(if ra == PC { Data::Move } else { ADD }, rd, ra, OPERAND.into());
    }
}
