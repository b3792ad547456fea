//! The addresses that an object's sections are given, in every format.

use std::ops::Range;

use memlens_model::{Address, Contents, Permissions, Role, Section};

/// Where an object's first section lies: well clear of null and of small offsets from it.
pub(crate) const OBJECT_BASE: u64 = 0x10000;

/// Kept free after each section, so that the address of its end is in no other.
pub(crate) const GAP: u64 = 16;

pub(crate) fn aligned(address: u64, align: u64) -> u64 {
    address.checked_next_multiple_of(align.clamp(1, OBJECT_BASE)).unwrap_or(address)
}

/// The section that stands for the addresses which an object's common symbols were given.
pub(crate) fn common_section<'s>(range: Range<u64>) -> Section<'s> {
    Section {
        name: "COMMON".into(),
        address: Address(range.start),
        size: range.end.saturating_sub(range.start),
        contents: Contents::Zeros,
        permissions: Permissions { read: true, write: true, execute: false },
        sealed: false,
        role: Role::Common,
        segment: None,
        member: None,
    }
}
