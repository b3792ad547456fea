//! What each architecture's relocations do to data. Those that patch instructions are not here.

use memlens_model::{Arch, Endian, Target};
use object::elf::{self, RelocationType};

/// What clang's unwind tables use. The `object` crate has no name for it.
const R_MIPS_PC32: RelocationType = RelocationType(248);

/// How the symbol's value plus the addend goes into the place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Set,
    /// Set, less the bias that the ABI gives offsets in a thread-local block.
    SetThreadLocal(u64),
    /// Set, less the address of the place.
    SetRelative,
    Add,
    Subtract,
}

/// The bits that a relocation changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Bytes(usize),
    LowSixBits,
    Uleb128,
}

/// The effect of an object's relocation, if it is one that data can have.
pub(super) fn effect(target: Target, kind: RelocationType) -> Option<(Operation, Field)> {
    use Arch::{Aarch64, Arm, I386, Mips, PowerPc, RiscV, X86_64};
    use Operation::{Add, Set, SetRelative, SetThreadLocal, Subtract};
    let (operation, size) = match (target.arch, kind) {
        (X86_64, elf::R_X86_64_64 | elf::R_X86_64_DTPOFF64) => (Set, 8),
        (X86_64, elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_DTPOFF32) => (Set, 4),
        (X86_64, elf::R_X86_64_16) => (Set, 2),
        (X86_64, elf::R_X86_64_8) => (Set, 1),
        (X86_64, elf::R_X86_64_PC64) => (SetRelative, 8),
        (X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) => (SetRelative, 4),

        (I386, elf::R_386_32 | elf::R_386_TLS_LDO_32 | elf::R_386_TLS_DTPOFF32) => (Set, 4),
        (I386, elf::R_386_16) => (Set, 2),
        (I386, elf::R_386_8) => (Set, 1),
        (I386, elf::R_386_PC32) => (SetRelative, 4),

        (Arm, elf::R_ARM_ABS32 | elf::R_ARM_TARGET1 | elf::R_ARM_TLS_LDO32) => (Set, 4),
        (Arm, elf::R_ARM_ABS16) => (Set, 2),
        (Arm, elf::R_ARM_ABS8) => (Set, 1),
        (Arm, elf::R_ARM_REL32) => (SetRelative, 4),

        (Aarch64, elf::R_AARCH64_ABS64 | elf::R_AARCH64_TLS_DTPREL) => (Set, 8),
        (Aarch64, elf::R_AARCH64_ABS32 | elf::R_AARCH64_P32_ABS32) => (Set, 4),
        (Aarch64, elf::R_AARCH64_ABS16) => (Set, 2),
        (Aarch64, elf::R_AARCH64_PREL64) => (SetRelative, 8),
        (Aarch64, elf::R_AARCH64_PREL32 | elf::R_AARCH64_PLT32) => (SetRelative, 4),

        (RiscV, elf::R_RISCV_64) => (Set, 8),
        (RiscV, elf::R_RISCV_32 | elf::R_RISCV_SET32) => (Set, 4),
        (RiscV, elf::R_RISCV_SET16) => (Set, 2),
        (RiscV, elf::R_RISCV_SET8) => (Set, 1),
        (RiscV, elf::R_RISCV_32_PCREL | elf::R_RISCV_PLT32) => (SetRelative, 4),
        (RiscV, elf::R_RISCV_TLS_DTPREL64) => (SetThreadLocal(0x800), 8),
        (RiscV, elf::R_RISCV_TLS_DTPREL32) => (SetThreadLocal(0x800), 4),
        (RiscV, elf::R_RISCV_ADD64) => (Add, 8),
        (RiscV, elf::R_RISCV_ADD32) => (Add, 4),
        (RiscV, elf::R_RISCV_ADD16) => (Add, 2),
        (RiscV, elf::R_RISCV_ADD8) => (Add, 1),
        (RiscV, elf::R_RISCV_SUB64) => (Subtract, 8),
        (RiscV, elf::R_RISCV_SUB32) => (Subtract, 4),
        (RiscV, elf::R_RISCV_SUB16) => (Subtract, 2),
        (RiscV, elf::R_RISCV_SUB8) => (Subtract, 1),
        (RiscV, elf::R_RISCV_SET6) => return Some((Set, Field::LowSixBits)),
        (RiscV, elf::R_RISCV_SUB6) => return Some((Subtract, Field::LowSixBits)),
        (RiscV, elf::R_RISCV_SET_ULEB128) => return Some((Set, Field::Uleb128)),
        (RiscV, elf::R_RISCV_SUB_ULEB128) => return Some((Subtract, Field::Uleb128)),

        (PowerPc, elf::R_PPC64_ADDR64 | elf::R_PPC64_UADDR64) => (Set, 8),
        (PowerPc, elf::R_PPC_ADDR32 | elf::R_PPC_UADDR32) => (Set, 4),
        (PowerPc, elf::R_PPC64_REL64) => (SetRelative, 8),
        (PowerPc, elf::R_PPC_REL32) => (SetRelative, 4),
        // PowerPC 64 gives this number to the 64-bit form.
        (PowerPc, elf::R_PPC_DTPREL32) => (SetThreadLocal(0x8000), target.pointer_size.into()),

        (Mips, elf::R_MIPS_64) => (Set, 8),
        (Mips, elf::R_MIPS_32) => (Set, 4),
        (Mips, R_MIPS_PC32) => (SetRelative, 4),
        (Mips, elf::R_MIPS_TLS_DTPREL64) => (SetThreadLocal(0x8000), 8),
        (Mips, elf::R_MIPS_TLS_DTPREL32) => (SetThreadLocal(0x8000), 4),
        _ => return None,
    };
    Some((operation, Field::Bytes(size)))
}

impl Operation {
    /// Changes the field that starts `bytes`, which lie at `address`. Without an addend, the field holds it.
    pub(super) fn apply(
        self,
        field: Field,
        (bytes, address): (&mut [u8], u64),
        (symbol, addend): (u64, Option<i64>),
        endian: Endian,
    ) -> Option<()> {
        let size = match field {
            Field::Bytes(size) => size,
            Field::LowSixBits => 1,
            Field::Uleb128 => bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1,
        };
        let bytes = bytes.get_mut(..size)?;
        let old = match field {
            Field::Uleb128 => bytes.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)),
            _ => endian.number(bytes) as u64,
        };
        let value = symbol.wrapping_add(addend.map_or(old, i64::cast_unsigned));
        let new = match self {
            Self::Set => value,
            Self::SetThreadLocal(bias) => value.wrapping_sub(bias),
            Self::SetRelative => value.wrapping_sub(address),
            Self::Add => old.wrapping_add(value),
            Self::Subtract => old.wrapping_sub(value),
        };
        match (field, endian) {
            (Field::Bytes(_), Endian::Little) => bytes.copy_from_slice(&new.to_le_bytes()[..size]),
            (Field::Bytes(_), Endian::Big) => bytes.copy_from_slice(&new.to_be_bytes()[8 - size..]),
            (Field::LowSixBits, _) => bytes[0] = bytes[0] & 0xc0 | new as u8 & 0x3f,
            (Field::Uleb128, _) => {
                for (index, byte) in bytes.iter_mut().enumerate() {
                    *byte = *byte & 0x80 | (new >> (7 * index)) as u8 & 0x7f;
                }
            }
        }
        Some(())
    }
}
