//! Keeps the environment's values out of a recording, by putting `*` in their place.
//!
//! Four things are hidden: the values in the environment block; any eight bytes in a row of a value that a
//! library copies or prints, unless they are the program's own text; shorter [pieces](super::pieces) of
//! a value that the program has asked for or that has been copied whole; and any eight bytes of the block in a register or in the stack that
//! libraries have used, where they end up whenever something looks for a variable.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use foldhash::{HashMap, HashSet};

use super::pieces::{Pieces, stands_alone};
use super::ranges;

pub const FILLER: u8 = b'*';

/// Anything shorter would be found in innocent data.
pub const WINDOW: usize = 8;

pub struct Secrets {
    /// Where the values lie in the block.
    values: Vec<Range<u64>>,
    whole: AhoCorasick,
    /// The variables that the program has shown no interest in so far.
    unasked: Vec<Variable>,
    /// Those of the others' values.
    pieces: Pieces,
    /// Those of the whole block, with its names.
    windows: HashSet<u64>,
    /// Those of the values that are in no public text.
    parts: HashSet<u64>,
    public: Public,
    /// The last bytes that went to descriptors 1 and 2.
    printed: [Vec<u8>; 2],
}

struct Variable {
    name: Vec<u8>,
    value: Vec<u8>,
    /// Where the value lies.
    place: Range<u64>,
}

/// The texts that a recording has anyway, so that copies of them are left alone.
struct Public {
    texts: Vec<Vec<u8>>,
    /// Whether they have a piece as a word, for those that have been found so far.
    words: HashMap<Vec<u8>, bool>,
}

impl Public {
    fn has_word(&mut self, piece: &[u8]) -> bool {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let has_it = |text: &Vec<u8>| {
            let mut places = memchr::memmem::find_iter(text, piece);
            places.any(|at| stands_alone(text, &(at..at + piece.len()), is_in_name))
        };
        *self.words.entry(piece.to_vec()).or_insert_with(|| self.texts.iter().any(has_it))
    }
}

impl Secrets {
    /// Those of the environment `block` at `address`. Copies of what one of the `public` texts has
    /// are left alone: the recording has those texts anyway.
    pub fn new(address: u64, block: &[u8], public: Vec<Vec<u8>>) -> Self {
        let is_public = |value| public.iter().any(|text| memchr::memmem::find(text, value).is_some());
        let (mut unasked, mut start) = (Vec::new(), address);
        for entry in block.split(|byte| *byte == 0) {
            let value = entry.splitn(2, |byte| *byte == b'=').last().unwrap_or_default();
            let (name, end) =
                (&entry[..(entry.len() - value.len()).saturating_sub(1)], start + entry.len() as u64);
            unasked.push(Variable {
                name: name.into(),
                value: value.into(),
                place: end - value.len() as u64..end,
            });
            start = end + 1;
        }
        let texts = unasked.iter().map(|each| &each.value[..]);
        let texts: Vec<_> = texts.filter(|value| value.len() >= WINDOW && !is_public(value)).collect();
        let mut parts: HashSet<_> = texts.iter().flat_map(|value| windows(value)).collect();
        // A row of spaces or zeros is what any program pads with.
        parts.retain(|part| *part != part.rotate_left(8));
        for text in &public {
            let found = find_parts(&parts, text).into_iter().flat_map(|at| windows(&text[at]));
            found.for_each(|part| _ = parts.remove(&part));
        }
        let whole = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts);
        let whole = whole.expect("an environment is far smaller than an automaton may be");
        Self {
            values: ranges::union(unasked.iter().map(|each| each.place.clone()).collect()),
            whole,
            unasked,
            pieces: Pieces::default(),
            windows: windows(block).collect(),
            parts,
            public: Public { texts: public, words: HashMap::default() },
            printed: Default::default(),
        }
    }

    /// Notes that the program asks for the variable `name`.
    pub fn ask_for(&mut self, name: &[u8]) {
        self.ask(|each| each.name == name);
    }

    /// Notes that own code reads a hidden byte at `address`.
    pub fn ask_at(&mut self, address: u64) {
        if ranges::contains(&self.values, address) {
            self.ask(|each| each.place.contains(&address));
        }
    }

    fn ask(&mut self, is_it: impl Fn(&Variable) -> bool) {
        self.unasked.extract_if(.., |each| is_it(each)).for_each(|each| self.pieces.add(&each.value));
    }

    /// Hides what is secret of `bytes`, which lie at `address`. The `scratch` addresses are libraries' to use.
    pub fn hide(&mut self, address: u64, bytes: &mut [u8], scratch: &[Range<u64>]) {
        let here = address..address + bytes.len() as u64;
        let offsets = |range: Range<u64>| (range.start - address) as usize..(range.end - address) as usize;
        let mut secret: Vec<_> = ranges::within(&self.values, &here).map(offsets).collect();
        let is_incidental = !secret.is_empty() || ranges::within(scratch, &here).next().is_some();
        for part in ranges::within(scratch, &here).map(offsets) {
            let windows = (part.start..).zip(windows(&bytes[part]));
            secret
                .extend(windows.filter(|(_, window)| self.is_window(*window)).map(|(at, _)| at..at + WINDOW));
        }
        // A library that walks the block itself, as Rust's `env::vars` does, asks by no name.
        for copy in self.find_copies(bytes, &mut secret).into_iter().filter(|_| !is_incidental) {
            self.ask(|each| each.value == bytes[copy.clone()]);
        }
        fill(bytes, secret);
    }

    /// Hides each whole value, and each part of one that is long enough to tell.
    pub fn hide_copies(&mut self, bytes: &mut [u8]) {
        let mut secret = Vec::new();
        self.find_copies(bytes, &mut secret);
        fill(bytes, secret);
    }

    /// The same for what is written to descriptor 1 or 2, which may go on from the last write.
    pub fn hide_output(&mut self, descriptor: u8, bytes: &mut [u8]) {
        let last = &mut self.printed[usize::from(descriptor == 2)];
        let mut joined = [last, &*bytes].concat();
        *last = joined[joined.len().saturating_sub(WINDOW)..].to_vec();
        self.hide_copies(&mut joined);
        bytes.copy_from_slice(&joined[joined.len() - bytes.len()..]);
    }

    /// Adds to `secret` what is a copy among some bytes, and gives those that are of whole values.
    fn find_copies(&mut self, bytes: &[u8], secret: &mut Vec<Range<usize>>) -> Vec<Range<usize>> {
        let whole: Vec<_> = self.whole.find_iter(bytes).map(|copy| copy.range()).collect();
        secret.extend(find_parts(&self.parts, bytes).into_iter().chain(whole.iter().cloned()));
        secret.extend(self.pieces.find(bytes).filter(|piece| !self.public.has_word(&bytes[piece.clone()])));
        whole
    }

    /// A bit for each byte of a word that a library has left in a register, and that is the environment's.
    pub fn in_register(&mut self, word: u64) -> u8 {
        if self.is_window(word) {
            return u8::MAX;
        } else if word == 0 || self.pieces.is_empty() {
            return 0;
        }
        let bytes = word.to_le_bytes();
        let secret = self.pieces.find(&bytes).filter(|piece| !self.public.has_word(&bytes[piece.clone()]));
        secret.flatten().fold(0, |bits, byte| bits | 1 << byte)
    }

    /// Whether a word is eight bytes of the block.
    fn is_window(&self, word: u64) -> bool {
        // No entry is empty, so most numbers and all pointers are ruled out.
        word >> 48 != 0 && self.windows.contains(&word)
    }

    /// Whether a word is eight bytes of a value, and of no public text.
    pub fn is_part(&self, word: u64) -> bool {
        word >> 56 != 0 && self.parts.contains(&word)
    }
}

/// Each eight bytes in a row, as a number, which is quicker to look up.
fn windows(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.array_windows().copied().map(u64::from_le_bytes)
}

fn fill(bytes: &mut [u8], secret: Vec<Range<usize>>) {
    secret.into_iter().for_each(|range| bytes[range].fill(FILLER));
}

/// Where any of `parts` is in `bytes`.
fn find_parts(parts: &HashSet<u64>, bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(window) = bytes[at..].first_chunk::<WINDOW>() {
        // No value has a zero, and most of memory is zeros.
        if window[WINDOW - 1] == 0 {
            at += WINDOW;
            continue;
        } else if parts.contains(&u64::from_le_bytes(*window)) {
            found.push(at..at + WINDOW);
        }
        at += 1;
    }
    found
}
