//! Sets of addresses, as rising ranges that do not overlap.

use std::ops::Range;

use crate::format::overlap;

/// Makes a set of any ranges.
pub fn union(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    memlens_model::join_ranges(&mut ranges);
    ranges
}

/// The parts of a set that lie within `range`.
pub fn within<'s>(set: &'s [Range<u64>], range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<'s> {
    let range = range.clone();
    set[set.partition_point(|each| each.end <= range.start)..]
        .iter()
        .map_while(move |each| overlap(each, &range))
}

pub fn contains(set: &[Range<u64>], address: u64) -> bool {
    within(set, &(address..address.saturating_add(1))).next().is_some()
}

/// The parts of one set that are not in another.
pub fn without(set: &[Range<u64>], holes: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut rest = Vec::new();
    for range in set {
        let mut start = range.start;
        for hole in within(holes, range).chain(std::iter::once(range.end..range.end)) {
            rest.extend((start < hole.start).then_some(start..hole.start));
            start = hole.end;
        }
    }
    rest
}
