//! Keeps the environment's values out of a recording, by putting `*` in their place.
//!
//! Four things are hidden: the values in the environment block; any eight bytes in a row of a value that a
//! library copies or prints, unless they are the program's own text; a shorter value that a library copies or
//! prints after the program has asked for it; and any eight bytes of the block in a register or in the stack that
//! libraries have used, where they end up whenever something looks for a variable.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use foldhash::HashSet;

use super::ranges;

pub const FILLER: u8 = b'*';

/// Anything shorter would be found in innocent data.
pub const WINDOW: usize = 8;

/// Even of a value that the program has asked for, anything shorter would be.
const MIN_ASKED: usize = 4;

pub struct Secrets {
    /// Where the values lie in the block.
    values: Vec<Range<u64>>,
    whole: AhoCorasick,
    /// The short values that are in no public text, each with its name and where it lies.
    short: Vec<(Vec<u8>, Range<u64>, Vec<u8>)>,
    /// Those of them that the program has asked for.
    asked: Vec<Vec<u8>>,
    /// Those of the whole block, with its names.
    windows: HashSet<[u8; WINDOW]>,
    /// Those of the values that are in no public text.
    parts: HashSet<[u8; WINDOW]>,
}

impl Secrets {
    /// Those of the environment `block` at `address`. Copies of what one of the `public` texts has
    /// are left alone: the recording has those texts anyway.
    pub fn new(address: u64, block: &[u8], public: &[&[u8]]) -> Self {
        let is_public = |value| public.iter().any(|text| memchr::memmem::find(text, value).is_some());
        let (mut values, mut texts, mut short, mut start) = (Vec::new(), Vec::new(), Vec::new(), address);
        for entry in block.split(|byte| *byte == 0) {
            let value = entry.splitn(2, |byte| *byte == b'=').last().unwrap_or_default();
            let end = start + entry.len() as u64;
            let place = end - value.len() as u64..end;
            if (MIN_ASKED..WINDOW).contains(&value.len()) && !is_public(value) {
                let name = &entry[..(entry.len() - value.len()).saturating_sub(1)];
                short.push((name.to_vec(), place.clone(), value.to_vec()));
            }
            values.push(place);
            texts.push(value);
            start = end + 1;
        }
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
            short,
            asked: Vec::new(),
            windows: block.array_windows().copied().collect(),
            parts,
        }
    }

    /// Notes that the program asks for the variable `name`.
    pub fn ask_for(&mut self, name: &[u8]) {
        self.asked.extend(self.short.extract_if(.., |(each, ..)| each == name).map(|(.., value)| value));
    }

    /// Notes that own code reads a hidden byte at `address`.
    pub fn ask_at(&mut self, address: u64) {
        self.asked.extend(
            self.short.extract_if(.., |(_, place, _)| place.contains(&address)).map(|(.., value)| value),
        );
    }

    /// Hides what is secret of `bytes`, which lie at `address`. The `scratch` addresses are libraries' to use.
    pub fn hide(&self, address: u64, bytes: &mut [u8], scratch: &[Range<u64>]) {
        let here = address..address + bytes.len() as u64;
        let offsets = |range: Range<u64>| (range.start - address) as usize..(range.end - address) as usize;
        let mut secret: Vec<_> = ranges::within(&self.values, &here).map(offsets).collect();
        for part in ranges::within(scratch, &here).map(offsets) {
            let windows = (part.start..).zip(bytes[part].array_windows());
            secret.extend(
                windows
                    .filter(|(_, window)| self.is_window(u64::from_le_bytes(**window)))
                    .map(|(at, _)| at..at + WINDOW),
            );
        }
        self.hide_copies(bytes);
        secret.into_iter().for_each(|range| bytes[range].fill(FILLER));
    }

    /// Hides each whole value, and each part of one that is long enough to tell.
    pub fn hide_copies(&self, bytes: &mut [u8]) {
        let mut found = find_parts(&self.parts, bytes);
        found.extend(self.whole.find_iter(&*bytes).map(|copy| copy.range()));
        for value in &self.asked {
            found.extend(memchr::memmem::find_iter(bytes, value).map(|at| at..at + value.len()));
        }
        found.into_iter().for_each(|copy| bytes[copy].fill(FILLER));
    }

    /// Whether a word that a library has left in a register is eight bytes of the block.
    pub fn is_window(&self, word: u64) -> bool {
        // No entry is empty, so most numbers and all pointers are ruled out.
        word >> 48 != 0 && self.windows.contains(&word.to_le_bytes())
    }

    /// Whether a word is eight bytes of a value, and of no public text.
    pub fn is_part(&self, word: u64) -> bool {
        word >> 56 != 0 && self.parts.contains(&word.to_le_bytes())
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
