//! The major opcodes, and the fields of a 32-bit instruction.

use crate::bits::Bits;

pub const LOAD: u32 = 0x03;
pub const LOAD_FLOAT: u32 = 0x07;
pub const FENCE: u32 = 0x0f;
pub const IMMEDIATE: u32 = 0x13;
pub const AUIPC: u32 = 0x17;
pub const IMMEDIATE_32: u32 = 0x1b;
pub const STORE: u32 = 0x23;
pub const STORE_FLOAT: u32 = 0x27;
pub const ATOMIC: u32 = 0x2f;
pub const REGISTERS: u32 = 0x33;
pub const LUI: u32 = 0x37;
pub const REGISTERS_32: u32 = 0x3b;
pub const FLOAT: u32 = 0x53;
pub const BRANCH: u32 = 0x63;
pub const JALR: u32 = 0x67;
pub const JAL: u32 = 0x6f;
pub const SYSTEM: u32 = 0x73;

pub const STORE_OFFSET: &[(u32, u32)] = &[(31, 25), (11, 7)];
pub const BRANCH_DISTANCE: &[(u32, u32)] = &[(31, 31), (7, 7), (30, 25), (11, 8)];
pub const JUMP_DISTANCE: &[(u32, u32)] = &[(31, 31), (19, 12), (20, 20), (30, 21)];
pub const SHORT_BRANCH_DISTANCE: &[(u32, u32)] = &[(12, 12), (6, 5), (2, 2), (11, 10), (4, 3)];
pub const SHORT_JUMP_DISTANCE: &[(u32, u32)] =
    &[(12, 12), (8, 8), (10, 9), (6, 6), (7, 7), (2, 2), (11, 11), (5, 3)];

/// The fields of an instruction, named as in the manual.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub opcode: u32,
    pub funct3: u32,
    pub funct7: u32,
    pub rd: u32,
    pub rs1: u32,
    pub rs2: u32,
    pub immediate: i64,
}

impl Fields {
    pub fn immediate(opcode: u32, funct3: u32, rd: u32, rs1: u32, immediate: i64) -> Self {
        Self { opcode, funct3, funct7: 0, rd, rs1, rs2: 0, immediate }
    }

    pub fn registers(opcode: u32, funct3: u32, funct7: u32, rd: u32, rs2: u32) -> Self {
        Self { opcode, funct3, funct7, rd, rs1: rd, rs2, immediate: 0 }
    }

    pub fn of(bits: Bits) -> Self {
        let opcode = bits.get(6, 0);
        let immediate = match opcode {
            STORE | STORE_FLOAT => bits.gather_signed(STORE_OFFSET, 0),
            BRANCH => bits.gather_signed(BRANCH_DISTANCE, 1),
            JAL => bits.gather_signed(JUMP_DISTANCE, 1),
            LUI | AUIPC => bits.signed(31, 12) << 12,
            _ => bits.signed(31, 20),
        };
        let (rd, rs1, rs2) = (bits.get(11, 7), bits.get(19, 15), bits.get(24, 20));
        Self { opcode, funct3: bits.get(14, 12), funct7: bits.get(31, 25), rd, rs1, rs2, immediate }
    }
}
