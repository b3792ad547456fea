//! Keeps the environment's values out of a recording, by putting `*` in their place.
//!
//! Three things are hidden: the values in the environment block; any eight bytes in a row of a value that a
//! library copies or prints, unless they are the program's own text; and any eight bytes of the block in a
//! register or in the stack that libraries have used, where they end up whenever something looks for a variable.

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
    /// Those of the whole block, with its names.
    windows: HashSet<[u8; WINDOW]>,
    /// Those of the values that are in no public text.
    parts: HashSet<[u8; WINDOW]>,
}

impl Secrets {
    /// Those of the environment `block` at `address`. Copies of what one of the `public` texts has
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
        let mut parts: HashSet<_> = texts.iter().flat_map(|value| value.array_windows()).copied().collect();
        // A row of spaces or zeros is what any program pads with.
        parts.retain(|part: &[u8; WINDOW]| *part != [part[0]; WINDOW]);
        for text in public {
            find_parts(&parts, text).iter().for_each(|at| _ = parts.remove(&text[at.clone()]));
        }
        let whole = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts);
        let whole = whole.expect("an environment is far smaller than an automaton may be");
        Self {
            values: ranges::union(values),
            whole,
            windows: block.array_windows().copied().collect(),
            parts,
        }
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

    /// Hides each whole value, and each part of one that is long enough to tell.
    pub fn hide_copies(&self, bytes: &mut [u8]) {
        let mut found = find_parts(&self.parts, bytes);
        found.extend(self.whole.find_iter(&*bytes).map(|copy| copy.range()));
        found.into_iter().for_each(|copy| bytes[copy].fill(FILLER));
    }

    /// What a register word is recorded as.
    pub fn hide_word(&self, word: u64) -> u64 {
        if self.windows.contains(&word.to_le_bytes()) { u64::from_le_bytes([FILLER; 8]) } else { word }
    }
}

/// Where any of `parts` is in `bytes`.
fn find_parts(parts: &HashSet<[u8; WINDOW]>, bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(window) = bytes[at..].first_chunk::<WINDOW>() {
        // No value has a zero, and most of memory is zeros.
        if window[WINDOW - 1] == 0 {
            at += WINDOW;
            continue;
        } else if parts.contains(window) {
            found.push(at..at + WINDOW);
        }
        at += 1;
    }
    found
}
