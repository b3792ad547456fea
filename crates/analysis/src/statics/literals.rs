//! Finds string literals in constant bytes that no symbol claims.
//!
//! Only clang describes literals, so the rest are inferred: a run of text that ends in a zero
//! byte, or a long one that does not, as Rust packs them. Tables of numbers often hold a few
//! printable bytes, so a short run counts only if it looks like a word or a format,
//! or touches a literal.

use std::ops::Range;

/// Shorter text needs other evidence.
const SURE_LENGTH: usize = 4;
/// Text that follows other data or has no terminator needs this many bytes.
const SURE_LENGTH_UNDELIMITED: usize = 12;

/// What some constant bytes may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pool {
    OnlyStrings,
    Mixed,
    /// Rust's literals too, which have no terminator.
    MixedWithRust,
}

/// The literals in some bytes, each with its terminator.
pub(super) fn find(bytes: &[u8], pool: Pool) -> Vec<Range<usize>> {
    let only_strings = pool == Pool::OnlyStrings;
    let mut found: Vec<Range<usize>> = Vec::new();
    // Short runs that abut one another, waiting for a literal to follow them.
    let mut doubtful: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let rest = &bytes[start..];
        let length =
            if only_strings { memchr::memchr(0, rest).unwrap_or(rest.len()) } else { text_length(rest) };
        if length == 0 {
            start += 1;
            continue;
        }
        let terminated = rest.get(length) == Some(&0);
        let delimited = terminated && (start == 0 || bytes[start - 1] == 0);
        let run = start..start + length + usize::from(terminated);
        if doubtful.last().is_some_and(|last| last.end != start) {
            doubtful.clear();
        }
        let follows_literal = found.last().is_some_and(|last| last.end == start);
        start = run.end;
        if only_strings
            || length >= SURE_LENGTH_UNDELIMITED && (terminated || pool == Pool::MixedWithRust)
            || delimited && (length >= SURE_LENGTH || is_wordlike(&rest[..length]) || follows_literal)
        {
            found.append(&mut doubtful);
            found.push(run);
        } else if delimited {
            doubtful.push(run);
        }
    }
    found
}

/// Whether a few bytes are like `hi`, `Ok!` or `%d`. The high bytes of floats and addresses are capitals and signs.
fn is_wordlike(text: &[u8]) -> bool {
    match text {
        [b'%', letter, ..] => letter.is_ascii_alphabetic(),
        [first, rest @ ..] if !rest.is_empty() => {
            first.is_ascii_alphabetic()
                && rest.iter().all(|byte| byte.is_ascii_lowercase() || b" \n!.:".contains(byte))
        }
        _ => false,
    }
}

/// How many of the first bytes are printable UTF-8.
fn text_length(bytes: &[u8]) -> usize {
    // Linux starts a message with its level.
    let mut length = usize::from(matches!(bytes, [1, b'0'..=b'7' | b'c', b' '..=b'~', ..]));
    loop {
        length += match bytes.get(length) {
            Some(b' '..=b'~' | b'\t' | b'\n' | b'\r' | 0x1b) => 1,
            Some(0xc2..=0xf4) => {
                let next = bytes[length..bytes.len().min(length + 4)].utf8_chunks().next();
                match next.and_then(|chunk| chunk.valid().chars().next()) {
                    Some(character) if !character.is_control() => character.len_utf8(),
                    _ => return length,
                }
            }
            _ => return length,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::{Pool, find};

    #[test]
    fn text_is_told_from_numbers() {
        let bytes =
            b"\0\0HB\0\0\0\0r\0caf\xc3\xa9\0w\0\0\0AR@\0\0hi\0\0%d\n\0\xff\xffpacked one after another\x01";
        let found: Vec<_> = find(bytes, Pool::MixedWithRust).into_iter().map(|range| &bytes[range]).collect();
        assert_eq!(
            found,
            [&b"r\0"[..], b"caf\xc3\xa9\0", b"w\0", b"hi\0", b"%d\n\0", b"packed one after another"]
        );
    }
}
