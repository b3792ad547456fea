//! The registers of an x86-64 thread, but for its program counter, as a row of 64-bit words.
//!
//! Words 0 to 15 are the general registers, in DWARF's order.

use memlens_model::RegisterNumber;

/// The stack pointer.
pub const RSP: usize = 7;
/// `rflags`.
pub const FLAGS: usize = 16;
/// `fs_base`, which `gs_base` follows.
pub const FS_BASE: usize = 17;
/// `mxcsr`, which the x87 control and status words follow.
pub const MXCSR: usize = 19;
/// `xmm0` to `xmm15`, each low word first.
pub const XMM: usize = 22;
/// `st0` to `st7`, two words each.
pub const X87: usize = 54;
/// The upper halves of `ymm0` to `ymm15`, two words each.
pub const YMM_HIGH: usize = 70;
/// How many words there are.
pub const COUNT: usize = 102;

/// A value for every word.
pub type Words = [u64; COUNT];

/// Runs of registers: the first one's DWARF number, its first word, how many there are, and the words of each.
const RUNS: [(u16, usize, u16, usize); 6] = [
    (0, 0, 16, 1),
    (17, XMM, 16, 2),
    (33, X87, 8, 2),
    (49, FLAGS, 1, 1),
    (58, FS_BASE, 2, 1),
    (64, MXCSR, 3, 1),
];

/// The registers that have a DWARF number, with their values.
pub fn registers(words: &Words) -> impl Iterator<Item = (RegisterNumber, u128)> {
    RUNS.into_iter().flat_map(move |(number, first, count, width)| {
        (0..count).map(move |index| {
            (RegisterNumber(number + index), value(&words[first + usize::from(index) * width..][..width]))
        })
    })
}

/// The value of a register that has these words.
pub fn value(words: &[u64]) -> u128 {
    words.iter().rev().fold(0, |value, part| value << 64 | u128::from(*part))
}

/// The register that has a word, if that has a DWARF number, with all of its words.
pub fn register_with(word: usize) -> Option<(RegisterNumber, std::ops::Range<usize>)> {
    let (number, first, _, width) = RUNS
        .into_iter()
        .find(|(_, first, count, width)| (*first..first + usize::from(*count) * width).contains(&word))?;
    let index = (word - first) / width;
    Some((RegisterNumber(number + index as u16), first + index * width..first + (index + 1) * width))
}

/// The word that holds a register, or its low half.
pub fn first_word(register: RegisterNumber) -> Option<usize> {
    RUNS.into_iter().find_map(|(number, first, count, width)| {
        let index = register.0.checked_sub(number).filter(|index| *index < count)?;
        Some(first + usize::from(index) * width)
    })
}

/// A bit for each word that differs.
pub fn differing(old: &Words, new: &Words) -> u128 {
    let half = |old: &[u64], new: &[u64]| {
        old.iter()
            .zip(new)
            .enumerate()
            .fold(0u64, |mask, (word, (old, new))| mask | u64::from(old != new) << word)
    };
    // The upper words are x87's and AVX's, which seldom change.
    let upper = if old[X87..] == new[X87..] { 0 } else { half(&old[X87..], &new[X87..]) };
    u128::from(half(&old[..X87], &new[..X87])) | u128::from(upper) << X87
}

/// The words that have a bit in `mask`, in rising order.
#[inline]
pub fn each(mut mask: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let word = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(word)
    })
}
