//! The two shapes that keep a film small: each distinct thing once, and a value only where it changes.

use std::hash::Hash;

use foldhash::HashMap;
use serde::{Serialize, Serializer};

/// Distinct things, numbered in the order in which they came.
pub(super) struct Table<T>(HashMap<T, u32>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Hash + Eq> Table<T> {
    /// The number of a thing, which is added if it is new.
    pub fn number(&mut self, thing: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(thing).or_insert(next)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl<T: Serialize> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_unstable_by_key(|(_, number)| **number);
        to.collect_seq(all.into_iter().map(|(thing, _)| thing))
    }
}

/// A number that changes over a film's moments.
#[derive(Default, Serialize)]
pub(super) struct Track {
    /// For each value, how many moments after the one before it begins.
    gaps: Vec<usize>,
    values: Vec<u32>,
    #[serde(skip)]
    latest: usize,
}

impl Track {
    pub fn set(&mut self, moment: usize, value: u32) {
        if self.values.last() != Some(&value) {
            self.gaps.push(moment - std::mem::replace(&mut self.latest, moment));
            self.values.push(value);
        }
    }
}
