//! Expands a 16-bit instruction into the fields of the 32-bit one that it stands for.

use super::fields::*;
use super::registers::{RA, SP};
use crate::Machine;
use crate::bits::Bits;

/// The bytes of the 32-bit instruction that a 16-bit one stands for, but for the distance of a jump.
pub(crate) fn expanded(machine: &Machine, bytes: &[u8]) -> Option<[u8; 4]> {
    let bits = Bits(u16::from_le_bytes(*bytes.first_chunk()?).into());
    let Fields { opcode, funct3, funct7, rd, rs1, rs2, immediate } = expand(bits, machine.word == 8)?;
    let (immediate, middle) = (immediate as u32, rs1 << 15 | funct3 << 12);
    let operands = match opcode {
        STORE | STORE_FLOAT => immediate >> 5 << 25 | rs2 << 20 | middle | (immediate & 31) << 7,
        REGISTERS | REGISTERS_32 => funct7 << 25 | rs2 << 20 | middle | rd << 7,
        BRANCH | JAL => middle | rd << 7,
        LUI => immediate | rd << 7,
        _ => immediate << 20 | middle | rd << 7,
    };
    Some((operands | opcode).to_le_bytes())
}

/// `None` for an encoding that is reserved, or that belongs to an extension not known here.
pub(super) fn expand(bits: Bits, is_64: bool) -> Option<Fields> {
    let (full, low, high) = (bits.get(11, 7), 8 + bits.get(4, 2), 8 + bits.get(9, 7));
    let small = bits.gather_signed(&[(12, 12), (6, 2)], 0);
    let jump = || bits.gather_signed(SHORT_JUMP_DISTANCE, 1);
    Some(match (bits.get(1, 0), bits.get(15, 13)) {
        (0, 0) => {
            let offset = bits.gather(&[(10, 7), (12, 11), (5, 5), (6, 6)], 2);
            (offset != 0).then_some(Fields::immediate(IMMEDIATE, 0, low, SP, offset))?
        }
        (0, 4) => byte_or_half(bits, low, high)?,
        (0, kind) => {
            let (word, double): (&[_], &[_]) = (&[(5, 5), (12, 10), (6, 6)], &[(6, 5), (12, 10)]);
            transfer(kind, is_64, low, high, bits.gather(word, 2), bits.gather(double, 3))
        }
        (1, 0) => Fields::immediate(IMMEDIATE, 0, full, full, small),
        (1, 1) if is_64 => Fields::immediate(IMMEDIATE_32, 0, full, full, small),
        (1, 1) => Fields::immediate(JAL, 0, RA, 0, jump()),
        (1, 2) => Fields::immediate(IMMEDIATE, 0, full, 0, small),
        (1, 3) if full == SP => {
            let bytes = bits.gather_signed(&[(12, 12), (4, 3), (5, 5), (2, 2), (6, 6)], 4);
            Fields::immediate(IMMEDIATE, 0, SP, SP, bytes)
        }
        // With no immediate it is one of the shadow stack's instructions, which change no register.
        (1, 3) => Fields::immediate(LUI, 0, if small == 0 { 0 } else { full }, 0, small << 12),
        (1, 4) => arithmetic(bits, high, low, small),
        (1, 5) => Fields::immediate(JAL, 0, 0, 0, jump()),
        (1, kind) => {
            Fields::immediate(BRANCH, kind - 6, 0, high, bits.gather_signed(SHORT_BRANCH_DISTANCE, 1))
        }
        (_, 0) => Fields::immediate(IMMEDIATE, 1, full, full, small & 63),
        (_, 4) => match (bits.has(12), full, bits.get(6, 2)) {
            (true, 0, 0) => Fields::immediate(SYSTEM, 0, 0, 0, 1),
            (links, _, 0) => Fields::immediate(JALR, 0, links.into(), full, 0),
            (false, _, source) => Fields::immediate(IMMEDIATE, 0, full, source, 0),
            (true, _, source) => Fields::registers(REGISTERS, 0, 0, full, source),
        },
        (_, kind @ 1..4) => {
            let (word, double): (&[_], &[_]) = (&[(3, 2), (12, 12), (6, 4)], &[(4, 2), (12, 12), (6, 5)]);
            transfer(kind, is_64, full, SP, bits.gather(word, 2), bits.gather(double, 3))
        }
        (_, kind) => {
            let (word, double): (&[_], &[_]) = (&[(8, 7), (12, 9)], &[(9, 7), (12, 10)]);
            transfer(kind, is_64, bits.get(6, 2), SP, bits.gather(word, 2), bits.gather(double, 3))
        }
    })
}

/// A load or a store, whose offset is scattered in one way for four bytes and in another for eight.
fn transfer(kind: u32, is_64: bool, data: u32, base: u32, word_offset: i64, double_offset: i64) -> Fields {
    let (is_float, is_double) = match kind & 3 {
        1 => (true, true),
        2 => (false, false),
        _ => (!is_64, is_64),
    };
    let opcode = [[LOAD, LOAD_FLOAT], [STORE, STORE_FLOAT]][usize::from(kind > 4)][usize::from(is_float)];
    let offset = if is_double { double_offset } else { word_offset };
    Fields { rs2: data, ..Fields::immediate(opcode, 2 + u32::from(is_double), data, base, offset) }
}

/// The loads and stores of Zcb.
fn byte_or_half(bits: Bits, data: u32, base: u32) -> Option<Fields> {
    let (byte, half) = (bits.gather(&[(5, 5), (6, 6)], 0), bits.gather(&[(5, 5)], 1));
    let (opcode, width, offset) = match bits.get(12, 10) {
        0 => (LOAD, 4, byte),
        1 => (LOAD, if bits.has(6) { 1 } else { 5 }, half),
        2 => (STORE, 0, byte),
        3 => (STORE, 1, half),
        _ => return None,
    };
    Some(Fields { rs2: data, ..Fields::immediate(opcode, width, data, base, offset) })
}

fn arithmetic(bits: Bits, to: u32, source: u32, small: i64) -> Fields {
    match (bits.get(11, 10), bits.has(12), bits.get(6, 5)) {
        (0, ..) => Fields::immediate(IMMEDIATE, 5, to, to, small & 63),
        (1, ..) => Fields::immediate(IMMEDIATE, 5, to, to, small & 63 | 0x400),
        (2, ..) => Fields::immediate(IMMEDIATE, 7, to, to, small),
        (_, false, 0) => Fields::registers(REGISTERS, 0, 0x20, to, source),
        (_, false, kind) => Fields::registers(REGISTERS, [4, 6, 7][kind as usize - 1], 0, to, source),
        (_, true, 0) => Fields::registers(REGISTERS_32, 0, 0x20, to, source),
        (_, true, 1) => Fields::registers(REGISTERS_32, 0, 0, to, source),
        (_, true, 2) => Fields::registers(REGISTERS, 0, 1, to, source),
        // Zcb's widenings and `not`: no instruction has this function, so the register is clobbered.
        _ => Fields::registers(REGISTERS, 0, 0x7f, to, source),
    }
}
