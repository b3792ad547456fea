//! A program's text inside other languages: for a terminal, JSON, Markdown, TOML and a shell.

use std::borrow::Cow;

/// Whether a character can move a terminal's cursor, start an escape sequence, or reorder the text around it.
fn is_control(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Without an early exit, the compiler tests many bytes at once.
fn is_plain(bytes: &[u8]) -> bool {
    bytes.iter().fold(true, |plain, byte| plain & (0x20..0x7f).contains(byte))
}

pub(super) fn is_plain_ascii(text: &str) -> bool {
    is_plain(text.as_bytes())
}

/// Most text that is not ASCII has only an ellipsis or an arrow, so only pieces with such bytes are decoded.
fn has_control(text: &str) -> bool {
    const PIECE: usize = 32;
    let mut others = text.as_bytes().chunks(PIECE).enumerate().filter(|(_, piece)| !is_plain(piece));
    others.any(|(index, _)| {
        text[text.floor_char_boundary(index * PIECE)..text.ceil_char_boundary((index + 1) * PIECE)]
            .contains(is_control)
    })
}

fn with_escapes(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if is_plain_ascii(text) || !has_control(text) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_control(letter) { escaped += &escape(letter) } else { escaped.push(letter) }
    }
    escaped.into()
}

/// Text with its control characters, and the marks that change its direction, written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    with_escapes(text, |letter| letter.escape_default().to_string())
}

/// A value as one line of JSON that a terminal can show. serde_json escapes only the controls below a space.
pub(crate) fn json(value: &impl serde::Serialize) -> serde_json::Result<Vec<u8>> {
    let json = serde_json::to_string(value)?;
    Ok(match with_escapes(&json, |letter| format!("\\u{:04x}", u32::from(letter))) {
        Cow::Borrowed(_) => json.into_bytes(),
        Cow::Owned(escaped) => escaped.into_bytes(),
    })
}

/// Text that Markdown shows as it is.
pub fn markdown(text: &str) -> String {
    let (text, mut escaped) = (printable(text), String::new());
    for (at, letter) in text.trim_start().char_indices() {
        let (before, after) = text.trim_start().split_at(at);
        let is_number = || at <= 9 && at > 0 && before.bytes().all(|byte| byte.is_ascii_digit());
        let is_markup = match letter {
            // These would start a list, and GitHub makes a link of a bare address.
            '-' | '+' => at == 0 && !after[1..].starts_with(|next: char| next.is_ascii_digit()),
            ')' => is_number(),
            '.' => is_number() || before.ends_with("www"),
            ':' => after.starts_with("://"),
            _ => "\\`*_[]<>|~&#!$@".contains(letter),
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([letter]));
    }
    escaped
}

/// Text as a TOML string.
pub fn toml_string(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", with_escapes(&text, |letter| format!("\\u{:04X}", u32::from(letter))))
}

/// A name as a TOML key, which is quoted only if it must be.
pub fn toml_key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_bare { name.to_owned() } else { toml_string(name) }
}

/// Words as they are typed into a shell, each quoted only if it must be.
pub fn shell_words<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> String {
    words.into_iter().map(|word| shell_word(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// shlex would quote each `-std=c11`, and leave a control character as it is.
fn shell_word(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-+=.,/:@%".contains(letter);
    if word.contains(is_control) {
        let octal = |letter: char| letter.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect();
        format!("$'{}'", with_escapes(&word.replace('\\', "\\\\").replace('\'', "\\'"), octal))
    } else if word.chars().all(is_plain) && word.starts_with(|first| first != '=') {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: &str = "é\x1b[2J\x7f\u{9b}\n\u{202e}'\"\\";

    #[test]
    fn controls_become_escapes() {
        assert_eq!(printable(AWKWARD), r#"é\u{1b}[2J\u{7f}\u{9b}\n\u{202e}'"\"#);
        let json = String::from_utf8(json(&AWKWARD).unwrap()).unwrap();
        assert_eq!(json, r#""é\u001b[2J\u007f\u009b\n\u202e'\"\\""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), AWKWARD);
    }

    #[test]
    fn markup_stays_text() {
        assert_eq!(markdown("- <b> http://www.a.b"), r"\- \<b\> http\://www\.a.b");
        assert_eq!(["1. a", "-24", "a::b.c"].map(markdown), [r"1\. a", "-24", "a::b.c"]);
    }

    #[test]
    fn a_shell_reads_the_words_back() {
        let words = [AWKWARD, "", "a b", "-std=c++11", "$HOME`x`*", "it's", "~"];
        let line = shell_words(words);
        assert!(line.contains(" -std=c++11 ") && !line.contains(is_control), "{line}");
        let shell = std::process::Command::new("bash").arg("-c").arg(format!("printf '%s|' {line}")).output();
        assert_eq!(String::from_utf8(shell.unwrap().stdout).unwrap(), words.join("|") + "|");
    }
}
