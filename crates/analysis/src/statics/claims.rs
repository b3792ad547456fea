//! Counts each byte of a section once, however many symbols cover it.

use std::cmp::Reverse;
use std::ops::Range;

use memlens_model::{Address, Binary, SectionId};

/// The bytes of a static or a function.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The section that holds them.
    pub section: SectionId,
    /// The first of them.
    pub address: Address,
    /// How many there are.
    pub size: u64,
    /// How many of them are counted here: those in the section that nothing before covers.
    pub cost: u64,
}

impl Extent {
    pub(super) fn new(section: SectionId, address: Address, size: u64) -> Self {
        Self { section, address, size, cost: 0 }
    }

    /// Orders by place, with a whole before its parts.
    pub(super) fn order(&self) -> (SectionId, Address, Reverse<u64>) {
        (self.section, self.address, Reverse(self.size))
    }

    pub(super) fn end(&self) -> Address {
        Address(self.address.0.saturating_add(self.size))
    }
}

/// Sets each extent's cost, with the earlier of two equals paying. Returns the ranges that nothing covers.
pub(super) fn settle(binary: &Binary, mut extents: Vec<&mut Extent>) -> Vec<(SectionId, Range<Address>)> {
    extents.sort_by_key(|extent| extent.order());
    let mut extents = extents.into_iter().peekable();
    let mut gaps = Vec::new();
    for (id, section) in binary.each_section() {
        let mut covered = section.address;
        while let Some(extent) = extents.next_if(|extent| extent.section == id) {
            let start = extent.address.clamp(covered, section.end());
            let end = extent.end().clamp(start, section.end());
            extent.cost = end.0 - start.0;
            gaps.push((id, covered..start));
            covered = end;
        }
        gaps.push((id, covered..section.end()));
    }
    gaps.retain(|(_, gap)| !gap.is_empty());
    gaps
}
