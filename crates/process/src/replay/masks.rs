//! Tells a `*` that stands for a byte of the environment from one that the program stored.
//!
//! A mask is noted at the first moment of its write, and lasts until the byte is written again.

use std::collections::BTreeMap;
use std::ops::Range;

use memlens_model::RunAddress;

use super::search::among;
use super::{Error, Recording, Write};
use crate::format::{overlap, span};

#[derive(Default)]
pub(super) struct Masks {
    /// The moments at which the bytes from a start to an end were masked, in order.
    moments: BTreeMap<(u64, u64), Vec<u64>>,
    longest: u64,
}

impl Masks {
    pub fn add(&mut self, moment: u64, bytes: Range<u64>) {
        self.longest = self.longest.max(bytes.end.saturating_sub(bytes.start));
        self.moments.entry((bytes.start, bytes.end)).or_default().push(moment);
    }

    /// The parts of some bytes that were masked by a moment, each with the last time.
    fn within(&self, bytes: Range<u64>, moment: u64) -> impl Iterator<Item = (Range<u64>, u64)> {
        let near = self.moments.range((bytes.start.saturating_sub(self.longest), 0)..(bytes.end, 0));
        near.filter_map(move |(&(start, end), moments)| {
            let earlier = &moments[..moments.partition_point(|since| *since <= moment)];
            Some((overlap(&(start..end), &bytes)?, *earlier.last()?))
        })
    }
}

impl Recording {
    /// Whether a write put a `*` in place of a byte of the environment.
    pub fn is_masked(&self, write: &Write) -> Result<bool, Error> {
        let mut masks =
            self.notes()?.masks.within(span(write.address.0, write.after.len() as u64), write.moment);
        Ok(masks.any(|(_, since)| since == write.moment))
    }

    /// The addresses among `bytes` at which a `*` stands for a byte of the environment at a moment, in order.
    pub fn masked(&self, bytes: Range<RunAddress>, moment: u64) -> Result<Vec<RunAddress>, Error> {
        let (bytes, mut masked) = (bytes.start.0..bytes.end.0, BTreeMap::new());
        for (part, since) in self.notes()?.masks.within(bytes.clone(), moment) {
            for address in part {
                masked.entry(address).and_modify(|last| *last = since.max(*last)).or_insert(since);
            }
        }
        let moments = masked.values().copied().min().unwrap_or(moment)..=moment;
        // Backward, because a byte that is in use again is soon found to be.
        for place in self.chunks_between(&moments).rev() {
            let Some((first, last)) = masked.keys().next().zip(masked.keys().next_back()) else { break };
            let open = *first..last + 1;
            let Some(stores) = self.stores_if_touching(place, &open, false)? else { continue };
            for (store, part) in among(&stores, &open, &moments).rev() {
                masked.extract_if(part, |_, since| *since < store.moment).for_each(drop);
                if masked.is_empty() {
                    break;
                }
            }
        }
        Ok(masked.into_keys().map(RunAddress).collect())
    }

    /// All that is masked at a moment.
    pub(super) fn all_masked(&self, moment: u64) -> Result<Vec<Range<u64>>, Error> {
        let masked = self.masked(RunAddress(0)..RunAddress(u64::MAX), moment)?;
        let runs = masked.chunk_by(|byte, next| byte.plus(1) == *next);
        Ok(runs.map(|run| span(run[0].0, run.len() as u64)).collect())
    }
}
