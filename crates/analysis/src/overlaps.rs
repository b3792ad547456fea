//! Finds the ranges that touch a stretch, without looking at the others.

use std::ops::{Range, RangeInclusive};

/// Numbered ranges, by where they start. A search is quick unless a long range comes before many short ones.
#[derive(Debug)]
pub(crate) struct Overlaps<K>(Vec<Entry<K>>);

#[derive(Debug)]
struct Entry<K> {
    number: usize,
    range: Range<K>,
    /// The furthest end of this range and those before it.
    reach: K,
}

impl<K> Default for Overlaps<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Copy + Ord> FromIterator<(usize, Range<K>)> for Overlaps<K> {
    fn from_iter<I: IntoIterator<Item = (usize, Range<K>)>>(ranges: I) -> Self {
        let entries = ranges.into_iter().map(|(number, range)| Entry { number, reach: range.end, range });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable_by_key(|entry| (entry.range.start, entry.number));
        for later in 1..entries.len() {
            entries[later].reach = entries[later].reach.max(entries[later - 1].reach);
        }
        Self(entries)
    }
}

impl<K: Copy + Ord> Overlaps<K> {
    /// The numbers of those that start by the stretch's end and end after its start, by where they start.
    pub fn touching(&self, stretch: RangeInclusive<K>) -> impl Iterator<Item = usize> {
        let (first, last) = stretch.into_inner();
        let rest = self.0[self.0.partition_point(|entry| entry.reach <= first)..].iter();
        let near = rest.take_while(move |entry| entry.range.start <= last);
        near.filter(move |entry| entry.range.end > first).map(|entry| entry.number)
    }
}

#[cfg(test)]
mod tests {
    use super::Overlaps;

    #[test]
    fn it_finds_what_a_look_at_every_range_finds() {
        let ranges = [4..6, 0..9, 2..2, 7..12, 4..5, 14..15];
        let overlaps: Overlaps<u32> = ranges.iter().cloned().enumerate().collect();
        for (first, last) in (0..16).flat_map(|first| (first..16).map(move |last| (first, last))) {
            let mut found: Vec<_> = overlaps.touching(first..=last).collect();
            found.sort_unstable();
            let expected =
                (0..ranges.len()).filter(|&each| ranges[each].start <= last && ranges[each].end > first);
            assert_eq!(found, expected.collect::<Vec<_>>(), "{first}..={last}");
        }
    }
}
