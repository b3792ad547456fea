//! Just enough of C's lexical grammar to tell where declarations start and end.

use crate::compile::is_word_character;

/// A word, a literal, `::`, a whole directive, or one other character.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

pub fn is_identifier(token: &str) -> bool {
    token.starts_with(|first: char| is_word_character(first) && !first.is_ascii_digit())
        && !token.ends_with('"')
}

/// The tokens of a text, without its comments.
pub fn tokenize(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let is_comment = rest.starts_with("//") || rest.starts_with("/*");
        let length = match first {
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            '/' if is_comment => line_length(rest),
            '#' if !rest[1..].starts_with(['[', '!']) => directive_length(rest),
            '"' | '\'' => quoted_length(rest, first).unwrap_or(1),
            ':' if rest.starts_with("::") => 2,
            _ if is_word_character(first) => word_length(rest),
            _ => first.len_utf8(),
        };
        if !is_comment && !first.is_whitespace() && first != '\u{feff}' {
            tokens.push(Token { text: &rest[..length], start });
        }
        start += length;
    }
    tokens
}

pub fn texts(text: &str) -> Vec<&str> {
    tokenize(text).iter().map(|token| token.text).collect()
}

/// Whether every bracket is closed by one of its kind.
pub fn is_balanced(tokens: &[Token]) -> bool {
    let mut expected = Vec::new();
    for token in tokens {
        match token.text {
            "(" => expected.push(")"),
            "[" => expected.push("]"),
            "{" => expected.push("}"),
            ")" | "]" | "}" if expected.pop() != Some(token.text) => return false,
            _ => {}
        }
    }
    expected.is_empty()
}

/// Up to the first line end that no backslash precedes.
fn line_length(text: &str) -> usize {
    let mut ends = text.match_indices('\n').map(|(end, _)| end);
    ends.find(|&end| !text[..end].trim_end_matches('\r').ends_with('\\')).unwrap_or(text.len())
}

/// A directive's line, short of a comment that runs on past it.
fn directive_length(text: &str) -> usize {
    let line = &text[..line_length(text)];
    line.rfind("/*").filter(|&comment| !line[comment..].contains("*/")).unwrap_or(line.len())
}

fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '\n') => return None,
            (_, '\\') => drop(characters.next()),
            (at, character) if character == quote => return Some(at + 1),
            _ => {}
        }
    }
}

/// An identifier, a number with its digit separators, or a C++ raw string.
fn word_length(text: &str) -> usize {
    let is_number = text.starts_with(|first: char| first.is_ascii_digit());
    let ends_word = |character| !(is_word_character(character) || is_number && character == '\'');
    let length = text.find(ends_word).unwrap_or(text.len());
    let raw_string = || {
        let (delimiter, _) = text.strip_prefix("R\"")?.split_once('(')?;
        let closer = format!("){delimiter}\"");
        Some(text.find(&closer)? + closer.len())
    };
    raw_string().unwrap_or(length)
}
