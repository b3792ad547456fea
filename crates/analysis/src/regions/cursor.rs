//! Reads a linker script's text piece by piece. What a word may hold depends on where it stands.

/// The text that is still to be read, without comments.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'t>(pub &'t str);

impl<'t> Cursor<'t> {
    /// The next character, after any space.
    pub fn peek(&mut self) -> Option<char> {
        self.0 = self.0.trim_start();
        self.0.chars().next()
    }

    /// Steps over `text` if it comes next.
    pub fn eat(&mut self, text: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Result<(), String> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub fn unexpected(&self, wanted: &str) -> String {
        match self.0.trim_start().lines().next() {
            Some(line) => {
                format!("expected {wanted} before `{}`", line.chars().take(40).collect::<String>().trim_end())
            }
            None => format!("expected {wanted} at the end"),
        }
    }

    /// A quoted string, or a run of the characters that `is_part` accepts.
    pub fn run(&mut self, is_part: impl Fn(char) -> bool) -> Option<&'t str> {
        if self.eat("\"") {
            let (inside, rest) = self.0.split_once('"').unwrap_or((self.0, ""));
            self.0 = rest;
            return Some(inside);
        }
        self.peek()?;
        let (word, rest) = self.0.split_at(self.0.find(|letter| !is_part(letter)).unwrap_or(self.0.len()));
        self.0 = rest;
        Some(word).filter(|word| !word.is_empty())
    }

    /// A symbol or a number in an expression.
    pub fn symbol(&mut self) -> Option<&'t str> {
        self.run(is_symbol_part)
    }

    /// The name of a command, a section or a region.
    pub fn name(&mut self) -> Option<&'t str> {
        self.run(|letter| letter.is_alphanumeric() || "_.$-/".contains(letter))
    }

    /// A file's name.
    pub fn path(&mut self) -> Option<&'t str> {
        self.run(|letter| !letter.is_whitespace() && !";(){}".contains(letter))
    }

    /// Steps over one character, one string, or all that is in a pair of brackets.
    pub fn skip(&mut self) {
        let mut depth = 0_usize;
        while let Some(letter) = self.peek() {
            match letter {
                '"' => _ = self.run(|_| false),
                _ => self.0 = &self.0[letter.len_utf8()..],
            }
            depth = (depth + usize::from("({".contains(letter))).saturating_sub(")}".contains(letter).into());
            if depth == 0 {
                break;
            }
        }
    }
}

pub(super) fn is_symbol_part(letter: char) -> bool {
    letter.is_alphanumeric() || "_.$".contains(letter)
}

/// Text with a space and the same line breaks in place of each comment, or else the line of one that is never closed.
pub(super) fn without_comments(mut text: &str) -> Result<String, usize> {
    let mut kept = String::with_capacity(text.len());
    while let Some(at) = text.find(['/', '#', '"']) {
        let (before, rest) = text.split_at(at);
        kept.push_str(before);
        let (length, is_comment) = match rest.as_bytes() {
            [b'/', b'*', ..] if let Some(length) = rest_of_pattern(&kept, rest) => (length, false),
            [b'/', b'*', ..] => (rest[2..].find("*/").ok_or_else(|| line_after(&kept))? + 4, true),
            [b'#', ..] => (rest.find('\n').unwrap_or(rest.len()), true),
            [b'"', ..] => (rest[1..].find('"').map_or(1, |end| end + 2), false),
            _ => (1, false),
        };
        kept.push_str(if is_comment { " " } else { &rest[..length] });
        kept.extend(rest[..length].matches('\n').filter(|_| is_comment));
        text = &rest[length..];
    }
    Ok(kept + text)
}

/// How long the rest of a pattern of files is, if a `/*` is in one, as in `drivers/*.o(.text)`.
fn rest_of_pattern(before: &str, rest: &str) -> Option<usize> {
    const MAX_LENGTH: usize = 256;
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_./*?-+~$:[]".contains(&byte);
    before.bytes().next_back().filter(|&byte| is_part(byte) && byte != b':')?;
    let length = rest.bytes().take(MAX_LENGTH).position(|byte| !is_part(byte))?;
    let is_comment = rest[..length].ends_with("*/");
    (!is_comment && rest[length..].trim_start_matches([' ', '\t']).starts_with(['(', ')'])).then_some(length)
}

/// The number of the line on which some text ends.
pub(super) fn line_after(text: &str) -> usize {
    text.matches('\n').count() + 1
}
