//! Finds short pieces of the environment's values, such as the parts of a path.
//!
//! So few bytes are also found in innocent data. So only the values that the program has shown an interest in are
//! looked for, and a piece of under six bytes must stand as a word: `local` is a piece of `/usr/local`, and the
//! middle of `allocate` is not.

use std::ops::Range;

use foldhash::HashMap;

/// The shortest piece. It must be a whole word of its value too.
const MIN_SIZE: usize = 3;

/// From this size on, a piece counts whatever is around it.
const SURE_SIZE: usize = 6;

/// Longer ones are found for every value, by their windows.
const MAX_SIZE: usize = super::secrets::WINDOW - 1;

pub struct Pieces {
    /// Each piece, with whether it counts whatever is around it.
    known: HashMap<Vec<u8>, bool>,
    /// A bit for each pair of bytes that one starts with.
    starts: Vec<u64>,
}

/// Whether a word ends before the byte at `place`, or starts with it. `is_letter` tells what words are made of.
fn is_boundary(text: &[u8], place: usize, is_letter: fn(&u8) -> bool) -> bool {
    place
        .checked_sub(1)
        .and_then(|before| text.get(before..=place))
        .is_none_or(|pair| !pair.iter().all(is_letter))
}

/// Whether some bytes of a text split no word.
pub fn stands_alone(text: &[u8], part: &Range<usize>, is_letter: fn(&u8) -> bool) -> bool {
    is_boundary(text, part.start, is_letter) && is_boundary(text, part.end, is_letter)
}

/// Bytes outside ASCII are letters of other scripts, or else no text at all.
fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

fn pair(bytes: &[u8]) -> usize {
    usize::from(bytes[0]) << 8 | usize::from(bytes[1])
}

impl Default for Pieces {
    fn default() -> Self {
        Self { known: HashMap::default(), starts: vec![0; (1 << 16) / 64] }
    }
}

impl Pieces {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Looks for those of a value from now on.
    pub fn add(&mut self, value: &[u8]) {
        for size in MIN_SIZE..=MAX_SIZE {
            for (start, piece) in value.windows(size).enumerate() {
                let is_telling = piece.iter().filter(|byte| is_letter(byte)).count() >= MIN_SIZE
                    && (size > MIN_SIZE || stands_alone(value, &(start..start + size), is_letter));
                if is_telling {
                    let is_sure = size >= SURE_SIZE || size > MIN_SIZE && size == value.len();
                    *self.known.entry(piece.to_vec()).or_default() |= is_sure;
                    self.starts[pair(piece) / 64] |= 1 << (pair(piece) % 64);
                }
            }
        }
    }

    /// Where pieces are in some bytes: of those that start at one place, the longest.
    pub fn find<'f>(&'f self, bytes: &'f [u8]) -> impl Iterator<Item = Range<usize>> + 'f {
        let windows = bytes.windows(MIN_SIZE).enumerate().take(if self.is_empty() { 0 } else { usize::MAX });
        let starts =
            windows.filter(|(_, window)| self.starts[pair(window) / 64] >> (pair(window) % 64) & 1 != 0);
        starts.filter_map(|(start, _)| {
            let mut parts =
                (start + MIN_SIZE..=bytes.len().min(start + MAX_SIZE)).rev().map(|end| start..end);
            parts.find(|part| {
                let known = self.known.get(&bytes[part.clone()]);
                known.is_some_and(|is_sure| *is_sure || stands_alone(bytes, part, is_letter))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_piece_must_stand_as_a_word() {
        let mut pieces = Pieces::default();
        pieces.add(b"/usr/local/zebedee");
        let found = |text: &str| pieces.find(text.as_bytes()).next().map(|part| text[part].to_owned());
        assert_eq!(found("a local\0").as_deref(), Some("local"));
        assert_eq!(found("\"usr\"").as_deref(), Some("usr"));
        assert_eq!(found("xxzebedexx").as_deref(), Some("zebede"));
        assert_eq!([found("allocate"), found("zeb"), found("usrs")], [None, None, None]);
    }
}
