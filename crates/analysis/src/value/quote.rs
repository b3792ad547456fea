//! Text from a program's memory, as a string literal.

use std::fmt::Write;

use memlens_model::Endian;

/// Appends `bytes` in quotes, with escapes, cut short with `…` after about `limit` bytes.
pub fn quote(out: &mut String, bytes: &[u8], limit: usize) {
    let end = out.len().saturating_add(limit);
    out.push('"');
    // In C an escape takes in the digits that follow it, so the literal is ended before them.
    let mut open_radix = None;
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid().chars().map(Ok);
        for character in valid.chain(chunk.invalid().iter().map(|&byte| Err(byte))) {
            if out.len() > end {
                return out.push_str("\"…");
            }
            if character.ok().zip(open_radix).is_some_and(|(character, radix)| character.is_digit(radix)) {
                out.push_str("\" \"");
            }
            let start = out.len();
            match character {
                Ok(character) => escape(out, character, '"'),
                Err(byte) => _ = write!(out, "\\x{byte:02x}"),
            }
            open_radix = match out.as_bytes()[start..] {
                [b'\\', b'0'] => Some(8),
                [b'\\', b'x', ..] => Some(16),
                _ => None,
            };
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

#[cfg(test)]
mod tests {
    #[test]
    fn an_escape_does_not_take_in_the_digits_after_it() {
        let mut out = String::new();
        super::quote(&mut out, b"a\x0012\x01f\xffA\x009\x01g\\0", 100);
        assert_eq!(out, r#""a\0" "12\x01" "f\xff" "A\09\x01g\\0""#);
    }
}
