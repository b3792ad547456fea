//! Damage to plain bytes. The fuzz targets use this file too.

use std::ops::Range;

use fastrand::Rng;

/// A place at or just after a byte that is not zero. Most of a linked file or a page is padding.
pub fn place(bytes: &[u8], dice: &mut Rng) -> usize {
    let mut at = 0;
    for _ in 0..if bytes.is_empty() { 0 } else { 200 } {
        at = dice.usize(..bytes.len());
        if bytes[at.saturating_sub(3)..=at].iter().any(|byte| *byte != 0) {
            break;
        }
    }
    at
}

/// Up to `size` bytes around such a place.
pub fn window(bytes: &[u8], size: usize, dice: &mut Rng) -> Range<usize> {
    let start = place(bytes, dice).saturating_sub(size / 2);
    start..bytes.len().min(start + size)
}

/// A number at which arithmetic overflows or an allocation is huge.
pub fn extreme(dice: &mut Rng) -> u64 {
    let bits = if dice.bool() { dice.choice([16, 31, 32, 61, 63, 64]).unwrap() } else { dice.u32(..=64) };
    1u64.unbounded_shl(bits).wrapping_sub(dice.choice([0, 1, 1, 2, 8, 4096]).unwrap())
}

fn leb128(number: u64) -> Vec<u8> {
    postcard::to_allocvec(&number).unwrap()
}

/// Overwrites a byte or a number, and moves nothing.
pub fn overwrite(bytes: &mut [u8], dice: &mut Rng) {
    let at = place(bytes, dice);
    let Some(&old) = bytes.get(at) else { return };
    let (at, new) = match dice.u8(..10) {
        0..3 => (at, vec![dice.u8(..)]),
        3 => (at, vec![dice.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap()]),
        4 => (at, vec![old.wrapping_add_signed(dice.i8(-8..=8))]),
        5 => (at & !7, extreme(dice).to_le_bytes().into()),
        6 => (at, extreme(dice).to_le_bytes()[..dice.choice([4, 8]).unwrap()].into()),
        7 => (at, leb128(extreme(dice))),
        // Another entry's reference or offset makes cycles and overlaps.
        _ => (at, bytes[window(bytes, dice.choice([1, 2, 4, 8]).unwrap(), dice)].into()),
    };
    bytes[at..].iter_mut().zip(new).for_each(|(byte, new)| *byte = new);
}

/// Replaces one LEB128 number with an extreme one, so that those after it still decode.
pub fn replace_number(bytes: &mut Vec<u8>, dice: &mut Rng) {
    let at = place(bytes, dice);
    let start = bytes[..at].iter().rposition(|byte| *byte < 0x80).map_or(0, |last| last + 1);
    let end = bytes[at..].iter().position(|byte| *byte < 0x80).map_or(bytes.len(), |last| at + last + 1);
    bytes.splice(start..end, leb128(extreme(dice)));
}
