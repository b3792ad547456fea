//! Makes a translation unit of a C or C++ snippet.
//!
//! Pieces stay at file scope until the first that belongs in `main`, and from there only those that a
//! function cannot hold. `#line` and indentation keep each piece at the line and column where it was typed.

use std::fmt::Write;
use std::ops::Range;

use super::outline::{self, Kind, Piece};
use super::{headers, tokens};
use crate::compile::{Language, Variables};

/// The translation units that a snippet may mean, likeliest first. `path` holds the snippet as typed.
pub fn readings(text: &str, path: &str, language: Language, preferred: Variables) -> Vec<String> {
    let tokens = tokens::tokenize(text);
    let pieces = outline::pieces(&tokens);
    let includes = headers::includes_for(tokens.iter().map(|token| token.text), language);
    let unit = Unit { text, path: path.replace('\\', "\\\\").replace('"', "\\\"") };
    let has_main = pieces.iter().any(|piece| piece.kind == Kind::Outer && piece.name() == Some("main"));
    let mut spans = spans(&pieces);
    if let Some(last) = spans.last_mut().filter(|_| pieces.last().is_some_and(lacks_semicolon)) {
        last.add_semicolon = true;
    }

    let mut bodies = Vec::new();
    if !has_main && !tokens::is_balanced(&tokens) {
        // An unclosed function looks like a variable, and must not be nested in `main`.
        bodies.push(unit.with_main(&spans, Variables::Global));
    } else if !has_main {
        let other = if preferred == Variables::Global { Variables::Local } else { Variables::Global };
        bodies.extend([preferred, other].map(|variables| unit.with_main(&spans, variables)));
    }
    bodies.push(unit.place(&spans));
    let mut readings = Vec::new();
    // The snippet may define a name that a header does too, such as `bool`.
    for includes in [includes.as_str(), ""] {
        for reading in bodies.iter().map(|body| format!("{includes}{body}")) {
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings
}

fn lacks_semicolon(piece: &Piece) -> bool {
    piece.tokens.last().is_some_and(|last| match last.text {
        "}" if piece.kind == Kind::Outer => piece.tokens[0].text == "template",
        text => text != ";" && !text.starts_with('#'),
    })
}

/// Text that must stay together.
#[derive(Clone)]
struct Span {
    kind: Kind,
    bytes: Range<usize>,
    add_semicolon: bool,
}

/// One span for each piece, or for each block from `#if` to `#endif`.
fn spans(pieces: &[Piece]) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut conditionals = 0_usize;
    for piece in pieces {
        let bytes = piece.tokens[0].start..piece.tokens[piece.tokens.len() - 1].end();
        match spans.last_mut().filter(|_| conditionals > 0) {
            Some(block) => (block.kind, block.bytes.end) = (block.kind.max(piece.kind), bytes.end),
            None => spans.push(Span { kind: piece.kind, bytes, add_semicolon: false }),
        }
        for directive in piece.tokens.iter().filter_map(|token| outline::directive(token.text)) {
            conditionals += usize::from(directive.starts_with("if"));
            conditionals = conditionals.saturating_sub(usize::from(directive == "endif"));
        }
    }
    spans
}

struct Unit<'a> {
    text: &'a str,
    /// Escaped for a string literal.
    path: String,
}

impl Unit<'_> {
    fn with_main(&self, spans: &[Span], variables: Variables) -> String {
        // A function may use any variable that comes before it.
        let last_outer = spans.iter().rposition(|span| span.kind == Kind::Outer).unwrap_or(0);
        let (mut outside, mut inside) = (Vec::new(), Vec::new());
        for (index, span) in spans.iter().enumerate() {
            let in_main = match span.kind {
                Kind::Statement => true,
                Kind::Outer | Kind::Include => false,
                _ if index < last_outer => false,
                Kind::Variable if variables == Variables::Local => true,
                Kind::Variable | Kind::Neutral => !inside.is_empty(),
            };
            if in_main { &mut inside } else { &mut outside }.push(span.clone());
        }
        let mut unit = self.place(&outside);
        if let (Some(first), Some(last)) = (inside.first(), inside.last()) {
            let (open, close) = (self.line_of(first.bytes.start), self.line_of(last.bytes.end));
            let _ = write!(unit, "{open}int main(void) {{\n{}{close}}}\n", self.place(&inside));
        }
        unit
    }

    /// The spans' text, each where it was typed. Neighbours stay together, since clang quotes what it read.
    fn place(&self, spans: &[Span]) -> String {
        let adjoin = |a: &Span, b: &Span| tokens::tokenize(&self.text[a.bytes.end..b.bytes.start]).is_empty();
        let mut unit = String::new();
        for run in spans.chunk_by(adjoin) {
            let (start, last) = (run[0].bytes.start, &run[run.len() - 1]);
            let column = self.text[..start].rsplit('\n').next().map_or(0, str::len);
            let text = &self.text[start..last.bytes.end];
            let semicolon = if last.add_semicolon { ";" } else { "" };
            let _ = writeln!(unit, "{}{}{text}{semicolon}", self.line_of(start), " ".repeat(column));
        }
        unit
    }

    /// A directive that puts the next line where an offset is.
    fn line_of(&self, offset: usize) -> String {
        format!("#line {} \"{}\"\n", self.text[..offset].matches('\n').count() + 1, self.path)
    }
}
