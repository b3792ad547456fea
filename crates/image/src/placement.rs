//! The addresses that an object's sections are given, in every format.

/// Where an object's first section lies: well clear of null and of small offsets from it.
pub(crate) const OBJECT_BASE: u64 = 0x10000;

/// Kept free after each section, so that the address of its end is in no other.
pub(crate) const GAP: u64 = 16;

pub(crate) fn aligned(address: u64, align: u64) -> u64 {
    address.checked_next_multiple_of(align.clamp(1, OBJECT_BASE)).unwrap_or(address)
}
