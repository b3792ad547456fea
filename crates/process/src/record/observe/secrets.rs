//! Keeps the environment's values out of a recording, by putting `*` in their place.
//!
//! Three things are hidden: the values in the environment block; any whole value that a library copies or
//! prints; and any eight bytes of the block in a register or in the stack that libraries have used, where
//! they end up whenever something looks for a variable.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use foldhash::HashSet;

use super::ranges;

pub const FILLER: u8 = b'*';

/// Anything shorter would be found in innocent data.
pub const WINDOW: usize = 8;

pub struct Secrets {
    /// Where the values lie in the block.
    values: Vec<Range<u64>>,
    whole: AhoCorasick,
    windows: HashSet<[u8; WINDOW]>,
}

impl Secrets {
    /// Those of the environment `block` at `address`. Copies of a value that one of the `public` texts has
    /// are left alone: the recording has those texts anyway.
    pub fn new(address: u64, block: &[u8], public: &[&[u8]]) -> Self {
        let (mut values, mut texts, mut start) = (Vec::new(), Vec::new(), address);
        for entry in block.split(|byte| *byte == 0) {
            let value = entry.splitn(2, |byte| *byte == b'=').last().unwrap_or_default();
            let end = start + entry.len() as u64;
            values.push(end - value.len() as u64..end);
            texts.push(value);
            start = end + 1;
        }
        let is_public = |value| public.iter().any(|text| memchr::memmem::find(text, value).is_some());
        texts.retain(|value| value.len() >= WINDOW && !is_public(value));
        let whole = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts);
        let whole = whole.expect("an environment is far smaller than an automaton may be");
        Self { values: ranges::union(values), whole, windows: block.array_windows().copied().collect() }
    }

    /// Hides what is secret of `bytes`, which lie at `address`. The `scratch` addresses are libraries' to use.
    pub fn hide(&self, address: u64, bytes: &mut [u8], scratch: &[Range<u64>]) {
        let here = address..address + bytes.len() as u64;
        let offsets = |range: Range<u64>| (range.start - address) as usize..(range.end - address) as usize;
        let mut secret: Vec<_> = ranges::within(&self.values, &here).map(offsets).collect();
        for part in ranges::within(scratch, &here).map(offsets) {
            let windows = (part.start..).zip(bytes[part].array_windows());
            secret.extend(
                windows.filter(|(_, window)| self.windows.contains(*window)).map(|(at, _)| at..at + WINDOW),
            );
        }
        self.hide_copies(bytes);
        secret.into_iter().for_each(|range| bytes[range].fill(FILLER));
    }

    /// Hides each whole value.
    pub fn hide_copies(&self, bytes: &mut [u8]) {
        let found: Vec<_> = self.whole.find_iter(&*bytes).collect();
        found.into_iter().for_each(|copy| bytes[copy.range()].fill(FILLER));
    }

    /// What a register word is recorded as.
    pub fn hide_word(&self, word: u64) -> u64 {
        if self.windows.contains(&word.to_le_bytes()) { u64::from_le_bytes([FILLER; 8]) } else { word }
    }
}
