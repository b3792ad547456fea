//! The library functions whose arguments tell which bytes they write.
//!
//! Comparing memory misses a byte that is given the value it had, as when `memset` zeroes a fresh buffer.

use std::ops::Range;

use super::memory::Peek;
use crate::format::span;

/// What a function writes at its first argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// As many bytes as this argument says.
    Fill(usize),
    /// As many as its third argument says, which it reads at its second.
    Copy,
    /// A string.
    String,
    /// A string, unless its second argument allows no bytes.
    BoundedString,
    /// A string, unless it returns null.
    Line,
    /// More of the string that is there.
    Append,
    /// As many items as it returns, of the size in this argument.
    Items(usize),
    /// Nothing there, but a value at each pointer after the format, which is this argument.
    Scan(usize),
}

/// The routine that a symbol names, or is a variant of: `__memset_chk` and `__memset_avx2` are `memset`.
pub fn recognise(symbol: &str) -> Option<Routine> {
    let variant =
        symbol.strip_prefix("__").map(|rest| rest.split('_').find(|word| !word.starts_with("isoc")));
    Some(match variant.unwrap_or(Some(symbol))? {
        "memset" | "strncpy" | "stpncpy" => Routine::Fill(2),
        "bzero" | "explicit_bzero" => Routine::Fill(1),
        "memcpy" | "memmove" | "mempcpy" => Routine::Copy,
        "strcpy" | "stpcpy" | "sprintf" | "vsprintf" => Routine::String,
        "snprintf" | "vsnprintf" => Routine::BoundedString,
        "fgets" | "gets" => Routine::Line,
        "strcat" | "strncat" => Routine::Append,
        "fread" => Routine::Items(if symbol.ends_with("_chk") { 2 } else { 1 }),
        "scanf" => Routine::Scan(0),
        "sscanf" | "fscanf" => Routine::Scan(1),
        _ => return None,
    })
}

/// A call of a routine that has yet to return.
#[derive(Clone, Copy)]
pub struct Underway {
    routine: Routine,
    arguments: [u64; 6],
}

impl Underway {
    pub fn start(routine: Routine, mut arguments: [u64; 6], memory: &impl Peek) -> Self {
        if routine == Routine::Append {
            arguments[0] = arguments[0].wrapping_add(memory.string(arguments[0]).len() as u64);
        }
        Self { routine, arguments }
    }

    /// The bytes that it copies from.
    pub fn source(&self) -> Option<Range<u64>> {
        (self.routine == Routine::Copy).then(|| span(self.arguments[1], self.arguments[2]))
    }

    /// The bytes that it wrote, now that it has returned `result`.
    pub fn written(&self, result: u64, memory: &impl Peek) -> Vec<Range<u64>> {
        let arguments = self.arguments;
        let size = match self.routine {
            Routine::Fill(size) => arguments[size],
            Routine::Copy => arguments[2],
            Routine::BoundedString if arguments[1] == 0 => 0,
            Routine::Line if result == 0 => 0,
            Routine::String | Routine::BoundedString | Routine::Line | Routine::Append => {
                string_size(arguments[0], memory)
            }
            Routine::Items(size) => result.saturating_mul(arguments[size]),
            Routine::Scan(format) => {
                let text = memory.string(arguments[format]);
                let assigned =
                    conversions(&text).zip(&arguments[format + 1..]).take((result as i32).max(0) as usize);
                return assigned
                    .map(|(size, at)| span(*at, size.unwrap_or_else(|| string_size(*at, memory))))
                    .collect();
            }
        };
        std::iter::once(span(arguments[0], size)).collect()
    }
}

fn string_size(address: u64, memory: &impl Peek) -> u64 {
    memory.string(address).len() as u64 + 1
}

/// The size of what each conversion of a `scanf` format assigns, or none for a string. It stops at the
/// first that is not a plain number, character or word.
fn conversions(format: &[u8]) -> impl Iterator<Item = Option<u64>> {
    format.split(|byte| *byte == b'%').skip(1).filter(|rest| !rest.starts_with(b"*")).map_while(|rest| {
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let letters = rest[digits..].iter().take_while(|byte| b"hlzjtL".contains(byte)).count();
        Some(match (&rest[digits..][..letters], rest.get(digits + letters)?) {
            (b"", b's') => None,
            (b"", b'c') if digits == 0 => Some(1),
            (b"", b'a' | b'e' | b'f' | b'g') => Some(4),
            (b"l", b'a' | b'e' | b'f' | b'g') | (b"", b'p') => Some(8),
            (length, b'd' | b'i' | b'u' | b'o' | b'x' | b'X') => Some(match length {
                b"hh" => 1,
                b"h" => 2,
                b"" => 4,
                _ => 8,
            }),
            _ => return None,
        })
    })
}
