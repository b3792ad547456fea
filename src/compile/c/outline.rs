//! Splits C or C++ into its outermost declarations and statements, by their shape alone.
//!
//! Without the headers nobody can be sure: `a * b;` may be either. A wrong guess costs one more run of the
//! compiler, which has the last word.

use super::tokens::{Token, is_identifier};
use crate::compile::is_among;

/// What a piece of source is. In a conditional block, the greatest kind stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Means the same in a function and outside: a type, a prototype or a macro.
    Neutral,
    Include,
    Variable,
    Statement,
    /// Valid only outside a function: a function, a template or a namespace.
    Outer,
}

#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub kind: Kind,
    /// Never empty.
    pub tokens: &'a [Token<'a>],
}

impl<'a> Piece<'a> {
    /// The name that a function or variable declares.
    pub fn name(&self) -> Option<&'a str> {
        let is_attribute = |word| is_among(word, "__attribute__ alignas _Alignas decltype typeof");
        let pair = self.tokens.windows(2).find(|pair| {
            is_identifier(pair[0].text) && !is_attribute(pair[0].text) && is_among(pair[1].text, "( [ = ; ,")
        })?;
        Some(pair[0].text).filter(|name| !is_among(name, TYPE_KEYWORDS))
    }

    /// Whether a word comes before the first bracket or initialiser.
    pub fn has_specifier(&self, specifiers: &str) -> bool {
        let mut head = self.tokens.iter().take_while(|token| !is_among(token.text, "{ ="));
        head.any(|token| is_among(token.text, specifiers))
    }
}

pub const TYPE_KEYWORDS: &str = "void char short int long float double signed unsigned bool _Bool _Complex \
                                 __int128 wchar_t char8_t char16_t char32_t";
const SPECIFIERS: &str = "struct union enum class const volatile static extern inline auto register constexpr \
                          thread_local _Thread_local _Atomic _BitInt alignas _Alignas typeof decltype __attribute__";
const CONTROL: &str = "if else for while do switch try catch {";

pub fn pieces<'a>(mut tokens: &'a [Token<'a>]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    while !tokens.is_empty() {
        let (kind, length) = next_piece(tokens);
        let (piece, rest) = tokens.split_at(length);
        pieces.push(Piece { kind, tokens: piece });
        tokens = rest;
    }
    pieces
}

/// The definition of a struct, class or union.
pub struct Record<'a> {
    /// Empty if the name is a typedef's.
    pub keyword: &'a str,
    pub name: &'a str,
    /// Whether it is outside all braces and templates.
    pub is_global: bool,
}

/// The records that have a name, or else a typedef.
pub fn records<'a>(tokens: &'a [Token<'a>]) -> Vec<Record<'a>> {
    let mut records = Vec::new();
    for piece in pieces(tokens) {
        let texts = without_parentheses(piece.tokens);
        let mut is_global = piece.kind != Kind::Outer;
        for (index, &keyword) in texts.iter().enumerate() {
            is_global &= keyword != "{";
            if !is_among(keyword, "struct class union") || texts[..index].ends_with(&["enum"]) {
                continue;
            }
            let rest = &texts[index + 1..];
            let head = &rest[..rest.iter().take_while(|text| is_identifier(text)).count()];
            if !rest.get(head.len()).is_some_and(|next| is_among(next, "{ :")) {
                continue;
            }
            // Macros such as `PACKED` stand on either side of a name.
            let is_name = |text: &&&str| {
                **text != "final" && !text.to_ascii_lowercase().trim_matches('_').ends_with("packed")
            };
            match head.iter().rfind(is_name) {
                Some(name) => records.push(Record { keyword, name, is_global }),
                None if is_global && texts[0] == "typedef" => {
                    let after_body = rest.rsplit(|text| *text == "}").next().unwrap_or_default();
                    let name =
                        after_body.iter().take_while(|text| is_identifier(text)).filter(is_name).last();
                    records.extend(name.map(|name| Record { keyword: "", name, is_global }));
                }
                _ => {}
            }
        }
    }
    records
}

/// The tokens outside parentheses, less the words that open them, such as `__attribute__`.
fn without_parentheses<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    let (mut texts, mut depth) = (Vec::<&str>::new(), 0_usize);
    for token in tokens {
        match (token.text, depth) {
            ("(", _) => {
                texts.pop_if(|word| depth == 0 && is_identifier(word));
                depth += 1;
            }
            (")", _) => depth = depth.saturating_sub(1),
            (text, 0) => texts.push(text),
            _ => {}
        }
    }
    texts
}

/// The word after the `#` of a directive.
pub fn directive(token: &str) -> Option<&str> {
    crate::compile::words(token.strip_prefix('#')?).next()
}

/// The kind of the first piece, and its length in tokens.
fn next_piece(tokens: &[Token]) -> (Kind, usize) {
    let first = tokens[0].text;
    if first.starts_with('#') {
        return (if directive(first) == Some("include") { Kind::Include } else { Kind::Neutral }, 1);
    }
    let is_control = is_among(first, CONTROL);
    let is_block = first == "namespace" || first == "extern" && tokens.get(2).is_some_and(|t| t.text == "{");
    let mut depth = 0_usize;
    // The tokens outside all brackets, and the outermost brackets themselves.
    let mut shape = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        depth = depth.saturating_sub(usize::from(matches!(token.text, ")" | "]" | "}")));
        if depth == 0 {
            shape.push(token.text);
            // A brace that is followed by another or by a comma ends a constructor's member initialiser.
            let goes_on = || tokens.get(index + 1).is_some_and(|next| is_among(next.text, "{ ,"));
            match token.text {
                ";" => return (classify(&shape), index + 1),
                "}" if is_control => return (Kind::Statement, index + 1),
                "}" if is_block || has_parameters(&shape) && !goes_on() => return (Kind::Outer, index + 1),
                _ => {}
            }
        }
        depth += usize::from(matches!(token.text, "(" | "[" | "{"));
    }
    (classify(&shape), tokens.len())
}

/// Whether a shape is that of a function: a parameter list, and no initialiser before it.
fn has_parameters(shape: &[&str]) -> bool {
    let opens_parameters = |pair: &[&str]| {
        pair[1] == "(" && (is_identifier(pair[0]) || pair[0] == ">") && !is_among(pair[0], SPECIFIERS)
    };
    let head = shape.split(|&token| token == "{" || token == "=" && shape[0] != "template").next();
    shape.contains(&"operator") || head.is_some_and(|head| head.windows(2).any(opens_parameters))
}

/// The kind of something that ends in a semicolon.
fn classify(shape: &[&str]) -> Kind {
    let shape = shape.strip_suffix(&[";"]).unwrap_or(shape);
    let Some(&first) = shape.first() else { return Kind::Neutral };
    let declares_only_a_type = || {
        let after_body = shape.rsplit(|&token| token == "}").next().unwrap_or_default();
        let is_forward = shape.len() == 2 && is_among(first, "struct union enum class");
        is_forward
            || shape.contains(&"{") && after_body.iter().all(|token| is_among(token, "__attribute__ ( )"))
    };
    if is_among(first, "template namespace") {
        Kind::Outer
    } else if is_among(first, "typedef using extern static_assert _Static_assert")
        || is_among(first, "struct union enum class") && !shape.contains(&"=") && declares_only_a_type()
    {
        Kind::Neutral
    } else if is_among(first, CONTROL)
        || is_among(first, "return goto break continue delete throw new sizeof asm")
    {
        Kind::Statement
    } else if is_among(first, TYPE_KEYWORDS) || is_among(first, SPECIFIERS) || starts_with_type(shape) {
        // Only a member is defined with `::` just before the initialiser.
        let declarator = shape.split(|token| is_among(token, "= ( [ {")).next().unwrap_or_default();
        if matches!(declarator, [.., "::", _]) { Kind::Outer } else { Kind::Variable }
    } else {
        Kind::Statement
    }
}

/// Whether a name, perhaps with scopes and template arguments, is followed by a declarator.
fn starts_with_type(shape: &[&str]) -> bool {
    let mut angles = 0_usize;
    let mut complete = false;
    for (index, &token) in shape.iter().enumerate() {
        match token {
            "<" if shape.get(index + 1) == Some(&"<") => return false,
            "<" => angles += 1,
            ">" if angles > 0 => angles -= 1,
            _ if angles > 0 => {}
            "::" => complete = false,
            "*" | "&" if complete => {}
            _ if is_identifier(token) && complete => return true,
            _ if is_identifier(token) => complete = true,
            _ => return false,
        }
    }
    false
}
