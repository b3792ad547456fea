//! Text from a program's memory, as a string literal.

use std::fmt::Write;

use memlens_model::Endian;

/// Appends `bytes` in quotes, with escapes, cut short with `…` after about `limit` bytes.
pub fn quote(out: &mut String, bytes: &[u8], limit: usize) {
    let end = out.len().saturating_add(limit);
    out.push('"');
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid().chars().map(Ok);
        for character in valid.chain(chunk.invalid().iter().map(|&byte| Err(byte))) {
            if out.len() > end {
                return out.push_str("\"…");
            }
            match character {
                Ok(character) => escape(out, character, '"'),
                Err(byte) => _ = write!(out, "\\x{byte:02x}"),
            }
        }
    }
    out.push('"');
}

/// Appends one character as it is written between two of `quote`.
pub(super) fn escape(out: &mut String, character: char, quote: char) {
    match character {
        '\\' => out.push_str("\\\\"),
        _ if character == quote => out.extend(['\\', quote]),
        ' '..='~' => out.push(character),
        '\x01'..='\x7f' if !matches!(character, '\t' | '\n' | '\r') => {
            _ = write!(out, "\\x{:02x}", character as u8)
        }
        _ => out.extend(character.escape_debug()),
    }
}

/// Whether the bytes are words rather than numbers.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    let is_printable =
        |character: char| !character.is_control() || matches!(character, '\t' | '\n' | '\r' | '\x1b');
    // A sample may end inside a character.
    let whole = str::from_utf8(bytes).or_else(|error| match error.error_len() {
        None if error.valid_up_to() >= 4 => str::from_utf8(&bytes[..error.valid_up_to()]),
        _ => Err(error),
    });
    whole.is_ok_and(|text| text.chars().all(is_printable))
}

/// UTF-16 or UTF-32, whose units have `width` bytes, as UTF-8.
pub(crate) fn to_utf8(bytes: &[u8], width: usize, endian: Endian) -> Vec<u8> {
    let units = bytes.chunks_exact(width).map(|unit| endian.number(unit) as u32);
    let text = match width {
        2 => String::from_utf16_lossy(&units.map(|unit| unit as u16).collect::<Vec<_>>()),
        _ => units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect(),
    };
    text.into_bytes()
}
