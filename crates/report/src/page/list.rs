//! A long list within a size: an index with an entry for each item, and the items' sheets in chunks.
//!
//! The script searches the index, and opens a chunk when it shows one of its sheets.

use rayon::prelude::*;
use serde::Serialize;

use super::{Block, to_json};

/// A chunk ends once it has this much JSON, which a browser reads within a few milliseconds.
const CHUNK_SIZE: usize = 128 << 10;

/// A list that is being filled.
pub struct List<E> {
    pub(super) noun: &'static str,
    room: usize,
    entries: Vec<E>,
    /// The number of each chunk's first item.
    starts: Vec<usize>,
    chunks: Vec<Block>,
    size: usize,
}

#[derive(Serialize)]
struct Index<'i, E> {
    entries: &'i [E],
    starts: &'i [usize],
}

impl<E: Serialize> List<E> {
    /// An empty list of items called `noun`, which may take `room` bytes of a page.
    pub fn new(noun: &'static str, room: usize) -> Self {
        Self { noun, room, entries: Vec::new(), starts: Vec::new(), chunks: Vec::new(), size: 0 }
    }

    /// Adds the entries and sheets that `prepare` makes of the items, `batch` at a time, while there is room.
    pub fn fill<T, S: Serialize + Send>(
        &mut self,
        items: &[T],
        batch: usize,
        mut prepare: impl FnMut(&[T]) -> Vec<(E, S)>,
    ) {
        for batch in items.chunks(batch) {
            if self.size < self.room {
                self.extend(prepare(batch));
            }
        }
    }

    /// If not all fit, the last are dropped in the end.
    fn extend<S: Serialize + Send>(&mut self, items: Vec<(E, S)>) {
        let mut next = self.entries.len();
        let (mut entries, sheets): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        self.entries.append(&mut entries);
        let sheets: Vec<_> = sheets.into_par_iter().map(|sheet| to_json(&sheet)).collect();
        let mut size = 0;
        let ends_chunk = |sheet: &Vec<u8>| {
            size = if size >= CHUNK_SIZE { 0 } else { size } + sheet.len();
            size >= CHUNK_SIZE
        };
        let groups: Vec<_> = sheets.split_inclusive(ends_chunk).collect();
        for group in &groups {
            self.starts.push(next);
            next += group.len();
        }
        let (noun, first) = (self.noun, self.chunks.len());
        self.chunks.par_extend(groups.par_iter().enumerate().map(|(number, group)| {
            Block::new(&format!("{noun}/{}", first + number), &[b"[", &*group.join(&b','), b"]"].concat())
        }));
        self.size += self.chunks[first..].iter().map(|chunk| chunk.0.len()).sum::<usize>();
    }

    /// How many items fit, and their blocks.
    pub(super) fn finish(mut self) -> (usize, Vec<Block>) {
        loop {
            let index = Index { entries: &self.entries, starts: &self.starts };
            let index = Block::new(self.noun, &to_json(&index));
            let share = index.0.len() / self.entries.len().max(1);
            let mut excess = (self.size + index.0.len()).saturating_sub(self.room);
            if excess == 0 || self.chunks.is_empty() {
                self.chunks.push(index);
                return (self.entries.len(), self.chunks);
            }
            while excess > 0
                && let Some((start, chunk)) = self.starts.pop().zip(self.chunks.pop())
            {
                excess = excess.saturating_sub(chunk.0.len() + share * (self.entries.len() - start));
                self.size -= chunk.0.len();
                self.entries.truncate(start);
            }
        }
    }
}
