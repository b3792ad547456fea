//! What an answer about a moment rests on, so that it can be kept for the next moment if none of that has changed.

use std::ops::Range;

use memlens_model::RunAddress;

use super::Moment;

/// The addresses that some work has looked at.
#[derive(Clone, Debug, Default)]
pub struct Grounds {
    /// The bytes that it read.
    pub read: Ranges,
    /// Those of which it asked what holds them.
    pub named: Ranges,
}

/// The same while the work is under way.
#[derive(Default)]
pub(super) struct Trail {
    read: Vec<Range<RunAddress>>,
    named: Vec<Range<RunAddress>>,
}

/// Most work reads on from where it has just read.
fn add(ranges: &mut Vec<Range<RunAddress>>, new: Range<RunAddress>) {
    match ranges.last_mut().filter(|last| last.start <= new.end && new.start <= last.end) {
        Some(last) => *last = last.start.min(new.start)..last.end.max(new.end),
        None => ranges.push(new),
    }
}

/// Ranges of addresses that are quick to search.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    list: Vec<Range<RunAddress>>,
    /// The [`sieve`] of each, together.
    sieve: u64,
}

/// A bit for each 16 bytes, again in every KiB. Ranges that overlap have one in common.
#[inline]
fn sieve(bytes: &Range<RunAddress>) -> u64 {
    let (first, last) = (bytes.start.0 / 16, bytes.end.0 / 16);
    (u64::MAX >> (63 - last.wrapping_sub(first).min(63))).rotate_left(first as u32 % 64)
}

impl From<Vec<Range<RunAddress>>> for Ranges {
    fn from(mut ranges: Vec<Range<RunAddress>>) -> Self {
        memlens_model::join_ranges(&mut ranges);
        Self { sieve: ranges.iter().fold(0, |all, range| all | sieve(range)), list: ranges }
    }
}

impl Ranges {
    /// Those that overlap some bytes. They rise, and none touches the next.
    pub fn among(&self, bytes: &Range<RunAddress>) -> &[Range<RunAddress>] {
        let rest = &self.list[self.list.partition_point(|each| each.end <= bytes.start)..];
        &rest[..rest.partition_point(|each| each.start < bytes.end)]
    }

    /// Whether any overlaps some bytes.
    #[inline]
    pub fn meet(&self, bytes: &Range<RunAddress>) -> bool {
        let first = || self.list.get(self.list.partition_point(|each| each.end <= bytes.start));
        self.sieve & sieve(bytes) != 0 && first().is_some_and(|first| first.start < bytes.end)
    }

    /// Each in turn.
    pub fn iter(&self) -> impl Iterator<Item = Range<RunAddress>> {
        self.list.iter().cloned()
    }
}

impl Moment<'_, '_> {
    /// Does some work on this moment, and gives what that rests on beside the frames' variables and slots.
    pub fn with_grounds<T>(&self, work: impl FnOnce() -> T) -> (T, Grounds) {
        let outer = self.grounds.replace(Some(Trail::default()));
        let result = work();
        let Trail { read, named } = self.grounds.replace(outer).unwrap_or_default();
        let own = Grounds { read: read.into(), named: named.into() };
        self.rest_on(&own);
        (result, own)
    }

    /// Says that the work under way uses an answer with these grounds.
    pub fn rest_on(&self, more: &Grounds) {
        more.read.iter().for_each(|bytes| self.note_read(bytes));
        more.named.iter().for_each(|bytes| self.note_named(bytes));
    }

    /// Says that the work under way depends on some bytes.
    pub fn note_read(&self, bytes: Range<RunAddress>) {
        if let Some(grounds) = &mut *self.grounds.borrow_mut() {
            add(&mut grounds.read, bytes);
        }
    }

    pub(super) fn note_named(&self, bytes: Range<RunAddress>) {
        if let Some(grounds) = &mut *self.grounds.borrow_mut() {
            add(&mut grounds.named, bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::running::{overlap, span};

    #[test]
    fn ranges_meet_what_any_of_them_overlaps() {
        let spans = || {
            (0..2200)
                .step_by(37)
                .flat_map(|start| [1, 16, 100, 1024].map(|size| span(RunAddress(start), size)))
        };
        for one in spans() {
            let both = vec![span(RunAddress(1016), 8), one];
            let ranges = Ranges::from(both.clone());
            for bytes in spans() {
                assert_eq!(ranges.meet(&bytes), both.iter().any(|own| overlap(own, &bytes)));
            }
        }
    }
}
