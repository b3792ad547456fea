//! What each target's ABI says and debug info does not: alignments, and the sizes of a few types.

use memlens_model::{Address, Arch, Compiler, Encoding, Platform, Target};

/// The instruction that a pointer to code leads to. Pointers to Thumb code are odd.
pub(crate) fn code_address(target: Target, pointer: Address) -> Address {
    Address(pointer.0 & !u64::from(target.arch == Arch::Arm))
}

/// The alignment of a scalar inside a record.
pub(crate) fn scalar_align(target: Target, encoding: Encoding, size: u64, is_bit_int: bool) -> u64 {
    let size = if matches!(encoding, Encoding::Complex | Encoding::ComplexInteger) { size / 2 } else { size };
    let limit = match target.arch {
        // MinGW's `long double` has 12 bytes, and so keeps 4.
        Arch::I386 if target.platform == Platform::Windows && !is_bit_int => 16,
        Arch::I386 if target.platform == Platform::Windows => 8,
        Arch::I386 if is_bit_int => 4,
        // Only `__float128`, `__int128` and the decimal types are exempt from the limit of 4.
        Arch::I386 if size < 16 && encoding != Encoding::Decimal => 4,
        Arch::Arm => 8,
        Arch::Aarch64 => 16,
        _ if is_bit_int => 8,
        _ => 16,
    };
    largest_power_of_two_in(size).min(limit)
}

/// The alignment of a SIMD vector.
pub(crate) fn vector_align(target: Target, size: u64) -> u64 {
    let limit = match target.arch {
        Arch::Arm => 8,
        Arch::Aarch64 => 16,
        // As long as AVX is not turned on, which debug info does not tell.
        _ if target.platform == Platform::Apple => 16,
        _ => u64::MAX,
    };
    largest_power_of_two_in(size).min(limit)
}

/// The size of an `_Atomic` type, and its alignment if that is not the plain type's.
pub(crate) fn atomic(target: Target, compiler: Compiler, size: u64) -> (u64, Option<u64>) {
    if compiler != Compiler::Clang {
        let limit = if target.arch == Arch::Arm { 8 } else { 16 };
        return (size, (size.is_power_of_two() && size <= 16).then_some(size.min(limit)));
    }
    // clang pads to a power of two whatever one instruction could then update.
    let widest = match (target.arch, target.pointer_size) {
        (Arch::I386 | Arch::Arm | Arch::Wasm, _) | (Arch::Mips, 8) => 8,
        (Arch::Mips | Arch::PowerPc, 4) => 4,
        _ => 16,
    };
    if size <= widest { (size.next_power_of_two(), Some(size.next_power_of_two())) } else { (size, None) }
}

/// How a binary floating-point number spends its bits, after the one for its sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    /// On the exponent.
    pub exponent: u32,
    /// On the significand. Only x87 stores its leading 1.
    pub significand: u32,
}

impl FloatFormat {
    pub(crate) const X87: Self = Self { exponent: 15, significand: 64 };

    /// That of a type, if the ABI settles it. Formats of one size differ by the type's name.
    pub(crate) fn of(arch: Arch, name: &str, size: u64) -> Option<Self> {
        let is_quad = name.contains("128") && !name.contains("ibm");
        let (exponent, significand) = match (size, arch) {
            (2, _) if name.contains("bf") => (8, 7),
            (2, _) => (5, 10),
            (4, _) => (8, 23),
            (8, _) => (11, 52),
            (10 | 12 | 16, Arch::I386 | Arch::X86_64) if !is_quad => return Some(Self::X87),
            // A compiler flag makes PowerPC's `long double` a pair of doubles or a quad.
            (16, Arch::PowerPc | Arch::Other) if !is_quad => return None,
            (16, _) => (15, 112),
            _ => return None,
        };
        Some(Self { exponent, significand })
    }
}

/// The largest power of two that divides a size; 1 for a size of zero.
pub(crate) fn largest_power_of_two_in(size: u64) -> u64 {
    (size & size.wrapping_neg()).max(1)
}

/// `number` rounded up to a multiple of `unit`, or as far as a `u64` goes.
pub(crate) fn round_up(number: u64, unit: u64) -> u64 {
    number.checked_next_multiple_of(unit).unwrap_or(u64::MAX)
}
