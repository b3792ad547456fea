//! The operations of each major opcode.

use super::compressed;
use super::fields::*;
use super::registers::{F0, RA, SP, T0, TP};
use crate::bits::Bits;
use crate::lift::{Lift, OPERAND, VALUE};
use crate::{Condition, Control, Destination, Operand, Operation, Operator, Register, RegisterSet, Sum};

impl Fields {
    /// The address of a load or a store.
    fn address(self, offset: i64) -> Sum {
        let base = (self.rs1 != 0).then(|| register(self.rs1));
        Sum { base, ..Sum::link(offset as u64) }
    }
}

/// Lifts the instruction at the start of `bytes`, and returns its length.
pub(crate) fn lift(lift: &mut Lift, bytes: &[u8]) -> Option<usize> {
    let first = u16::from_le_bytes(*bytes.first_chunk()?);
    if first & 3 != 3 {
        operations(lift, compressed::expand(Bits(first.into()), lift.machine.word == 8)?);
        return Some(2);
    }
    operations(lift, Fields::of(Bits(u32::from_le_bytes(*bytes.first_chunk()?))));
    Some(4)
}

/// A register to write or to address with. What is written to `x0` is thrown away.
fn register(number: u32) -> Register {
    match number {
        0 => VALUE,
        TP => Register::THREAD,
        _ => Register::real(number),
    }
}

fn source(number: u32) -> Operand {
    if number == 0 { 0.into() } else { register(number).into() }
}

fn operations(lift: &mut Lift, fields: Fields) {
    let Fields { opcode, funct3, rd, rs1, rs2, immediate, .. } = fields;
    let to = if rd == TP { VALUE } else { register(rd) };
    let memory = fields.address(immediate).sized(1 << (funct3 & 3));
    match opcode {
        LOAD => lift.load_extended(to, memory, funct3 < 4),
        STORE => lift.store(memory, source(rs2)),
        LOAD_FLOAT | STORE_FLOAT => float_transfer(lift, fields),
        LUI => lift.copy(to, immediate),
        AUIPC => lift.address(to, Sum::link(lift.relative(immediate).0)),
        IMMEDIATE if rd == 0 => {}
        IMMEDIATE | IMMEDIATE_32 => with_immediate(lift, to, fields),
        REGISTERS | REGISTERS_32 => with_registers(lift, to, fields),
        ATOMIC => atomic(lift, to, fields),
        BRANCH => {
            use Condition::*;
            let condition = [Equal, NotEqual, Other, Other, Less, GreaterOrEqual, Below, AboveOrEqual];
            lift.compare(source(rs1), source(rs2), lift.machine.word);
            lift.control = Control::Branch(condition[funct3 as usize], lift.relative(immediate));
        }
        JAL => transfer(lift, rd, Destination::Direct(lift.relative(immediate))),
        JALR => jump_to_register(lift, fields),
        FENCE => {}
        SYSTEM => match (funct3, immediate) {
            (0, 0) => lift.clobber(RegisterSet::span(10, 11)),
            // `ebreak`, and `unimp`, which writes to the cycle counter.
            (0, 1) | (1, -0x400) => lift.control = Control::Stop,
            (0, 0x102 | 0x302) => lift.control = Control::Return,
            _ => lift.clobber(to),
        },
        // Comparisons, conversions to integers and moves to integer registers.
        FLOAT if matches!(fields.funct7 >> 2, 0x14 | 0x18 | 0x1c) => lift.clobber(to),
        FLOAT if fields.funct7 >> 2 == 4 && funct3 == 0 && rs1 == rs2 => {
            lift.copy(Register::real(F0 + rd), Register::real(F0 + rs1));
        }
        FLOAT | 0x43 | 0x47 | 0x4b | 0x4f => lift.clobber(Register::real(F0 + rd)),
        // Vector arithmetic writes a scalar register only in `vset` and in moves out of a vector.
        0x57 if funct3 != 7 && fields.funct7 >> 1 != 0x10 => {}
        _ => lift.clobber(RegisterSet::from(to) | Register::real(F0 + rd).into()),
    }
}

fn float_transfer(lift: &mut Lift, fields: Fields) {
    let is_scalar = (1..=4).contains(&fields.funct3);
    let memory = if is_scalar {
        fields.address(fields.immediate).sized(1 << fields.funct3)
    } else {
        fields.address(0).sized(0)
    };
    match (fields.opcode, is_scalar) {
        (LOAD_FLOAT, true) => lift.load(Register::real(F0 + fields.rd), memory),
        (LOAD_FLOAT, false) => lift.load(VALUE, memory),
        (_, true) => lift.store(memory, Register::real(F0 + fields.rs2)),
        (_, false) => lift.store(memory, Operand::Unknown),
    }
}

fn with_immediate(lift: &mut Lift, to: Register, fields: Fields) {
    let Fields { funct3, immediate, .. } = fields;
    let (left, is_32) = (source(fields.rs1), fields.opcode == IMMEDIATE_32);
    let (operator, right) = match (funct3, immediate >> 6) {
        (0, _) if fields.rs1 == 0 => return lift.copy(to, immediate),
        (0, _) if immediate == 0 => return lift.extend(to, left, if is_32 { 4 } else { 8 }, true),
        (0, _) => (Operator::Add, immediate),
        (4, _) => (Operator::Xor, immediate),
        (6, _) => (Operator::Or, immediate),
        (7, _) => (Operator::And, immediate),
        (1, 0) => (Operator::ShiftLeft, immediate),
        (5, 0) => (Operator::ShiftRight, immediate),
        (5, 0x10) => (Operator::ShiftRightSigned, immediate & 63),
        // Zba's `slli.uw`.
        (1, 2) if is_32 => {
            lift.extend(OPERAND, left, 4, false);
            return lift.compute(to, Operator::ShiftLeft, OPERAND, immediate & 63);
        }
        _ => return lift.clobber(to),
    };
    compute(lift, to, operator, left, right.into(), is_32);
}

fn with_registers(lift: &mut Lift, to: Register, fields: Fields) {
    let (mut left, right, is_32) = (source(fields.rs1), source(fields.rs2), fields.opcode == REGISTERS_32);
    let operator = match (fields.funct7, fields.funct3) {
        (0, 0) => Operator::Add,
        (0x20, 0) => Operator::Subtract,
        (0, 1) => Operator::ShiftLeft,
        (0, 4) => Operator::Xor,
        (0, 5) => Operator::ShiftRight,
        (0x20, 5) => Operator::ShiftRightSigned,
        (0, 6) => Operator::Or,
        (0, 7) => Operator::And,
        (1, 0) => Operator::Multiply,
        (1, 4) => Operator::DivideSigned,
        (1, 5) => Operator::Divide,
        // Zba's `sh1add` to `sh3add` and `add.uw`, with which arrays are indexed.
        (0x10, 2 | 4 | 6) | (4, 0) if is_32 || fields.funct7 == 0x10 => {
            if is_32 {
                lift.extend(OPERAND, left, 4, false);
                left = OPERAND.into();
            }
            lift.compute(OPERAND, Operator::ShiftLeft, left, i64::from(fields.funct3 / 2));
            return lift.compute(to, Operator::Add, right, OPERAND);
        }
        _ => return lift.clobber(to),
    };
    compute(lift, to, operator, left, right, is_32);
}

fn compute(lift: &mut Lift, to: Register, operator: Operator, left: Operand, right: Operand, is_32: bool) {
    if is_32 {
        lift.compute_sized(VALUE, operator, left, right, 4);
        lift.extend(to, VALUE, 4, true);
    } else {
        lift.compute(to, operator, left, right);
    }
}

fn atomic(lift: &mut Lift, to: Register, fields: Fields) {
    let memory = fields.address(0).sized(1 << fields.funct3);
    match fields.funct7 >> 2 {
        1 => lift.exchange(to, memory, source(fields.rs2), true),
        2 => lift.load_extended(to, memory, true),
        3 => {
            lift.store(memory, Operand::Unknown);
            lift.clobber(to);
        }
        _ => lift.exchange(to, memory, Operand::Unknown, true),
    }
}

fn jump_to_register(lift: &mut Lift, fields: Fields) {
    let base = register(fields.rs1);
    let destination = match *lift.previous() {
        // `auipc` and `jalr` are one far call.
        [Operation::Address { to, sum }] if to == base => {
            Destination::Direct(lift.wrap(sum.plus(fields.immediate).displacement as u64))
        }
        _ if (fields.rd, fields.rs1, fields.immediate) == (0, RA, 0) => {
            return lift.control = Control::Return;
        }
        _ if fields.immediate == 0 && fields.rs1 != 0 => Destination::Indirect(base),
        _ => {
            lift.address(VALUE, fields.address(fields.immediate));
            Destination::Indirect(VALUE)
        }
    };
    transfer(lift, fields.rd, destination);
}

fn transfer(lift: &mut Lift, link: u32, destination: Destination) {
    lift.control = if link == 0 { Control::Jump(destination) } else { Control::Call(destination) };
}

/// Replaces the prologues and epilogues that `-msave-restore` calls. `routine` lacks its underscores.
pub(crate) fn substitute(lift: &mut Lift, routine: &str) {
    if routine.starts_with("riscv_restore_") {
        lift.control = Control::Return;
    }
    let count = routine.strip_prefix("riscv_save_").and_then(|count| count.parse::<usize>().ok());
    let Some(count) = count.filter(|&count| count <= 12) else { return };
    let (word, stack) = (i64::from(lift.machine.word), Register::real(SP));
    let mut offset = 0;
    for number in [RA, 8, 9].into_iter().chain(18..28).take(count + 1) {
        offset -= word;
        lift.store(Sum::at(stack, offset).sized(word as u32), Register::real(number));
    }
    lift.advance(stack, offset & !15);
    lift.clobber(RegisterSet::span(T0, T0 + 1));
    lift.control = Control::Next;
}
