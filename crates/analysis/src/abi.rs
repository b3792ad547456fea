//! What each target's ABI says and debug info does not: alignments, and the sizes of a few types.

use memlens_model::{Arch, Compiler, Encoding, Platform, Target};

/// The alignment of a scalar inside a record.
pub(crate) fn scalar_align(target: Target, encoding: Encoding, size: u64, is_bit_int: bool) -> u64 {
    let size = if encoding == Encoding::Complex { size / 2 } else { size };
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

/// The largest power of two that divides a size; 1 for a size of zero.
pub(crate) fn largest_power_of_two_in(size: u64) -> u64 {
    (size & size.wrapping_neg()).max(1)
}

/// `number` rounded up to a multiple of `unit`, or as far as a `u64` goes.
pub(crate) fn round_up(number: u64, unit: u64) -> u64 {
    number.checked_next_multiple_of(unit).unwrap_or(u64::MAX)
}
