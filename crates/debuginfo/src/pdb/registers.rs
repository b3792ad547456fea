//! CodeView's numbers for registers, as the model's.

use memlens_model::{Arch, RegisterNumber};

/// i386's virtual frame pointer, which is no register.
pub const VIRTUAL_FRAME: u16 = 30006;

/// A register, and how many of its low bytes the number stands for.
pub fn register(arch: Arch, number: u16) -> Option<(RegisterNumber, u64)> {
    let (own, size) = match arch {
        Arch::I386 | Arch::X86_64 => x86(number, arch == Arch::X86_64)?,
        Arch::Aarch64 => match number {
            10..=40 => (number - 10, 4),
            50..=81 => (number - 50, 8),
            100..=131 => (number - 100 + 64, 4),
            140..=171 => (number - 140 + 64, 8),
            180..=211 => (number - 180 + 64, 16),
            _ => return None,
        },
        _ => return None,
    };
    Some((RegisterNumber(own), size))
}

fn x86(number: u16, is_wide: bool) -> Option<(u16, u64)> {
    // The first eight come in the order of their encoding, which x86-64's ABI does not keep.
    let old = |index: u16| if is_wide { [0, 2, 1, 3, 7, 6, 4, 5][usize::from(index)] } else { index };
    let xmm = if is_wide { 17 } else { 21 };
    Some(match number {
        1..=4 => (old(number - 1), 1),
        9..=16 => (old(number - 9), 2),
        17..=24 => (old(number - 17), 4),
        154..=161 => (xmm + number - 154, 16),
        162..=193 if (number - 162).is_multiple_of(4) => (xmm + (number - 162) / 4, 4),
        194..=201 => (xmm + number - 194, 8),
        _ if !is_wide => return None,
        252..=259 => (xmm + 8 + number - 252, 16),
        324..=327 => (4 + number - 324, 1),
        328..=335 => ([0, 3, 2, 1, 4, 5, 6, 7][usize::from(number - 328)], 8),
        336..=367 => (8 + (number - 336) % 8, [8, 1, 2, 4][usize::from(number - 336) / 8]),
        368..=383 => (xmm + number - 368, 32),
        _ => return None,
    })
}

/// The register that two bits of a frame's description choose: none, the stack pointer, the frame pointer or a third.
pub fn frame_register(arch: Arch, choice: u32) -> u16 {
    let choices = match arch {
        Arch::I386 => [0, VIRTUAL_FRAME, 22, 20],
        Arch::X86_64 => [0, 335, 334, 341],
        Arch::Aarch64 => [0, 81, 79, 69],
        _ => [0; 4],
    };
    choices[choice as usize & 3]
}
