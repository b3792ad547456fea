//! What an answer about a moment rests on, so that it can be kept for the next moment if none of that has changed.

use std::ops::Range;

use memlens_model::RunAddress;

use super::Moment;

/// The addresses that some work has looked at.
#[derive(Clone, Debug, Default)]
pub struct Grounds {
    /// The bytes that it read.
    pub read: Vec<Range<RunAddress>>,
    /// Those of which it asked what holds them.
    pub named: Vec<Range<RunAddress>>,
}

/// Most work reads on from where it has just read.
fn add(ranges: &mut Vec<Range<RunAddress>>, new: Range<RunAddress>) {
    match ranges.last_mut().filter(|last| last.start <= new.end && new.start <= last.end) {
        Some(last) => *last = last.start.min(new.start)..last.end.max(new.end),
        None => ranges.push(new),
    }
}

impl Moment<'_, '_> {
    /// Does some work on this moment, and gives what that rests on beside the frames' variables and slots.
    pub fn with_grounds<T>(&self, work: impl FnOnce() -> T) -> (T, Grounds) {
        let outer = self.grounds.replace(Some(Grounds::default()));
        let result = work();
        let own = self.grounds.replace(outer).unwrap_or_default();
        self.rest_on(&own);
        (result, own)
    }

    /// Says that the work under way uses an answer with these grounds.
    pub fn rest_on(&self, more: &Grounds) {
        more.read.iter().for_each(|bytes| self.note_read(bytes.clone()));
        more.named.iter().for_each(|bytes| self.note_named(bytes.clone()));
    }

    pub(super) fn note_read(&self, bytes: Range<RunAddress>) {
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
