//! Finds a page as it was at a keyframe. Each keyframe has only the pages that changed since the last.

use foldhash::HashMap;

use crate::format::framing::Body;

/// A record of pages, and a place in it.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub record: usize,
    pub place: usize,
}

#[derive(Default)]
pub(super) struct Keyframes {
    /// The chunk that each comes before.
    starts: Vec<usize>,
    /// Each record of pages, with their number.
    pub records: Vec<(Body, usize)>,
    /// For each page, the keyframes that have it or clear it.
    versions: HashMap<u64, Vec<(usize, Option<Slot>)>>,
}

impl Keyframes {
    pub fn add_pages(&mut self, numbers: Vec<u64>, body: Body) {
        for (place, number) in numbers.iter().enumerate() {
            let slot = Slot { record: self.records.len(), place };
            self.versions.entry(*number).or_default().push((self.starts.len(), Some(slot)));
        }
        self.records.push((body, numbers.len()));
    }

    pub fn close(&mut self, cleared: Vec<u64>, next_chunk: usize) {
        for number in cleared {
            self.versions.entry(number).or_default().push((self.starts.len(), None));
        }
        self.starts.push(next_chunk);
    }

    /// How many keyframes come before a chunk, and the chunk that follows the last of them.
    pub fn before(&self, chunk: usize) -> (usize, usize) {
        let count = self.starts.partition_point(|start| *start <= chunk);
        (count, self.starts[..count].last().copied().unwrap_or(0))
    }

    /// The pages that any keyframe has or clears.
    pub fn pages(&self) -> impl Iterator<Item = u64> {
        self.versions.keys().copied()
    }

    /// Where a page is as the first `count` keyframes leave it, unless it is zero.
    pub fn find(&self, number: u64, count: usize) -> Option<Slot> {
        let versions = self.versions.get(&number)?;
        versions[..versions.partition_point(|(keyframe, _)| *keyframe < count)].last()?.1
    }
}
