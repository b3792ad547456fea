//! Fills in the addresses that an object's instructions leave to the linker.
//!
//! The opcode tells which bits hold the address and which part of it they hold, so the caller needs only
//! a relocation's target. On x86, and in a literal pool, the field is a plain number like any in data.

use memlens_model::Address;

use crate::arm::{FAR_BRANCH, NEAR_BRANCH, flip_far_branch};
use crate::bits::Bits;
use crate::machine::Family;
use crate::{Content, Machine};

impl Machine {
    /// Makes the Arm, AArch64 or RISC-V instruction that starts `bytes` refer to `target`.
    ///
    /// `target` is the symbol plus the relocation's own addend; one that 32-bit Arm keeps in the
    /// instruction is added here. For RISC-V's `%pcrel_lo`, pass the target's distance from the `auipc`.
    /// Returns `None`, and changes nothing, for an instruction that holds no address.
    pub fn link(&self, bytes: &mut [u8], content: Content, address: Address, target: Address) -> Option<()> {
        let (number, distance) = (target.0 as i64, target.0.wrapping_sub(address.0) as i64);
        if self.family == Family::RiscV && bytes.first()? & 3 != 3 {
            let own = bytes.first_chunk_mut()?;
            *own = (compressed(Bits(u16::from_le_bytes(*own).into()), distance)?.0 as u16).to_le_bytes();
            return Some(());
        }
        let (own, rest) = bytes.split_first_chunk_mut()?;
        let swap = if content == Content::Thumb { 16 } else { 0 };
        let bits = Bits(u32::from_le_bytes(*own).rotate_left(swap));
        let linked = match (self.family, content) {
            (Family::X86, _) | (_, Content::Data) => None,
            (Family::Aarch64, _) => aarch64(bits, number, distance),
            (Family::Arm, Content::Thumb) => thumb(bits, number, distance),
            (Family::Arm, _) => a32(bits, number, distance),
            (Family::RiscV, _) => riscv(bits, number, distance, rest),
        }?;
        *own = linked.0.rotate_left(swap).to_le_bytes();
        Some(())
    }

    /// Whether the instruction that [`Self::link`] would change is a call, or reaches only what is near.
    pub fn refers_nearby(&self, bytes: &[u8], content: Content) -> bool {
        use crate::riscv::fields::{AUIPC, BRANCH, JAL, JALR};
        let Some(bits) = bytes.first_chunk().map(|own| Bits(u32::from_le_bytes(*own))) else { return true };
        match (self.family, content) {
            (Family::X86, _) | (_, Content::Data) => false,
            (Family::Aarch64, _) => match bits.get(28, 24) {
                0x10 => !bits.has(31),
                group => matches!(group, 0x14..=0x18 | 0x1c),
            },
            (Family::Arm, Content::Thumb) => bits.has(31),
            (Family::Arm, _) => bits.has(27),
            (Family::RiscV, _) => match bits.get(6, 0) {
                AUIPC => bytes.get(4).is_some_and(|next| u32::from(next & 0x7f) == JALR),
                opcode => matches!(opcode, BRANCH | JAL) || opcode & 3 != 3,
            },
        }
    }
}

fn aarch64(bits: Bits, target: i64, distance: i64) -> Option<Bits> {
    let pages = (target >> 12) - (target.wrapping_sub(distance) >> 12);
    Some(match bits.get(28, 24) {
        0x10 => bits.scatter(&[(23, 5), (30, 29)], if bits.has(31) { pages } else { distance }),
        0x11 => bits.scatter(&[(21, 10)], target >> (12 * bits.get(22, 22))),
        0x12 if bits.has(23) => bits.scatter(&[(20, 5)], target >> (16 * bits.get(22, 21))),
        0x14..=0x17 if bits.get(30, 29) == 0 => bits.scatter(&[(25, 0)], distance >> 2),
        0x16 | 0x17 if bits.get(30, 29) == 1 => bits.scatter(&[(18, 5)], distance >> 2),
        0x14 | 0x15 if bits.get(31, 29) != 6 => bits.scatter(&[(23, 5)], distance >> 2),
        0x18 | 0x1c if !bits.has(29) => bits.scatter(&[(23, 5)], distance >> 2),
        0x19 | 0x1d if bits.has(29) => {
            let log_size = if bits.has(26) && bits.has(23) { 4 } else { bits.get(31, 30) };
            bits.scatter(&[(21, 10)], (target & 0xfff) >> log_size)
        }
        _ => return None,
    })
}

/// `movw` or `movt`, whose fields hold an addend.
fn half(bits: Bits, fields: &[(u32, u32)], target: i64, is_top: bool) -> Bits {
    bits.scatter(fields, target.wrapping_add(bits.gather_signed(fields, 0)) >> if is_top { 16 } else { 0 })
}

fn a32(bits: Bits, target: i64, distance: i64) -> Option<Bits> {
    match bits.get(27, 20) {
        0x30 | 0x34 => Some(half(bits, &[(19, 16), (11, 0)], target, bits.has(22))),
        0xa0..=0xbf => Some(bits.scatter(&[(23, 0)], bits.signed(23, 0) + (distance >> 2))),
        _ => None,
    }
}

fn thumb(bits: Bits, target: i64, distance: i64) -> Option<Bits> {
    let moved = |bits: Bits, fields| bits.scatter(fields, bits.gather_signed(fields, 0) + (distance >> 1));
    match (bits.get(31, 27), bits.has(15)) {
        (0x1e, false) if matches!(bits.get(25, 20), 0x24 | 0x2c) => {
            Some(half(bits, &[(19, 16), (26, 26), (14, 12), (7, 0)], target, bits.has(23)))
        }
        (0x1e, true) if bits.has(14) || bits.has(12) => {
            Some(flip_far_branch(moved(flip_far_branch(bits), FAR_BRANCH)))
        }
        (0x1e, true) => Some(moved(bits, NEAR_BRANCH)),
        _ => None,
    }
}

fn riscv(bits: Bits, target: i64, distance: i64, rest: &mut [u8]) -> Option<Bits> {
    use crate::riscv::fields::*;
    // The low twelve bits are signed, so the high twenty are rounded.
    let high = |number: i64| bits.scatter(&[(31, 12)], number.wrapping_add(0x800) >> 12);
    Some(match bits.get(6, 0) {
        LUI => high(target),
        AUIPC => {
            // One relocation covers both halves of a call.
            if let Some(next) = rest.first_chunk_mut()
                && let call = Bits(u32::from_le_bytes(*next))
                && (call.get(6, 0), call.get(19, 15)) == (JALR, bits.get(11, 7))
            {
                *next = call.scatter(&[(31, 20)], distance).0.to_le_bytes();
            }
            high(distance)
        }
        LOAD | LOAD_FLOAT | IMMEDIATE | IMMEDIATE_32 | JALR => bits.scatter(&[(31, 20)], target),
        STORE | STORE_FLOAT => bits.scatter(STORE_OFFSET, target),
        BRANCH => bits.scatter(BRANCH_DISTANCE, distance >> 1),
        JAL => bits.scatter(JUMP_DISTANCE, distance >> 1),
        _ => return None,
    })
}

/// RISC-V's `c.jal`, `c.j`, `c.beqz` and `c.bnez`.
fn compressed(bits: Bits, distance: i64) -> Option<Bits> {
    use crate::riscv::fields::{SHORT_BRANCH_DISTANCE, SHORT_JUMP_DISTANCE};
    match (bits.get(1, 0), bits.get(15, 13)) {
        (1, 1 | 5) => Some(bits.scatter(SHORT_JUMP_DISTANCE, distance >> 1)),
        (1, 6 | 7) => Some(bits.scatter(SHORT_BRANCH_DISTANCE, distance >> 1)),
        _ => None,
    }
}
