//! Puts generated code into Rust source without moving a line, and takes it out of rustc's messages again.

use std::ops::Range;

const OPEN: &str = "/*__memlens<*/";
const CLOSE: &str = "/*>__memlens*/";

/// Code that goes at a byte offset. It has no line break.
#[derive(Clone, Copy)]
pub struct Insertion<'a> {
    pub offset: usize,
    pub code: &'a str,
}

/// The text with marked insertions, those at one offset in their order. Those at the end get a line each.
pub fn insert(text: &str, mut insertions: Vec<Insertion>) -> String {
    insertions.sort_by_key(|insertion| insertion.offset);
    let mut edited = String::new();
    let mut copied = 0;
    for Insertion { offset, code } in insertions {
        let line_break = if offset == text.len() { "\n" } else { "" };
        edited.extend([&text[copied..offset], line_break, OPEN, code, CLOSE]);
        copied = offset;
    }
    edited + &text[copied..]
}

/// rustc's messages as they would be for the text without insertions.
///
/// A quoted line loses its insertions, and the lines of carets under it lose the same columns.
pub fn hide_insertions(messages: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    let mut hidden = Vec::new();
    let mut location = None;
    for line in messages.lines() {
        let margin = line.split_once('|').map(|(margin, _)| margin);
        let is_annotation = margin.is_some_and(|margin| margin.trim().is_empty());
        if !is_annotation {
            hidden = inserted_columns(line);
        }
        if line.trim_start().starts_with("--> ") {
            location = Some(lines.len());
        }
        if let (Some(index), Some(margin)) = (location, margin)
            && let Some(corrected) = correct_location(&lines[index], margin, &hidden)
        {
            lines[index] = corrected;
            location = None;
        }
        let end = if is_annotation { label_start(line) } else { usize::MAX };
        let is_hidden = |column| column < end && hidden.iter().any(|range| range.contains(&column));
        let kept = line.chars().enumerate().filter(|&(column, _)| !is_hidden(column));
        lines.push(kept.map(|(_, character)| character).collect());
    }
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

/// The column from which a line of carets is words, which stay even if they run under an insertion.
fn label_start(line: &str) -> usize {
    let drawing = line.split(|character| !" |^-_+~/".contains(character)).next().unwrap_or_default();
    if drawing.trim_end().ends_with('|') { drawing.len() } else { drawing.trim_end().len() }
}

fn inserted_columns(line: &str) -> Vec<Range<usize>> {
    let column = |offset: usize| line[..offset].chars().count();
    let pairs = line.match_indices(OPEN).zip(line.match_indices(CLOSE));
    pairs.map(|((open, _), (close, _))| column(open)..column(close) + CLOSE.len()).collect()
}

/// `--> file:line:column` with the column as typed, if the quoted line with this margin is the one it means.
fn correct_location(location: &str, margin: &str, hidden: &[Range<usize>]) -> Option<String> {
    let (file_and_line, column) = location.rsplit_once(':')?;
    let column: usize = column.parse().ok()?;
    (file_and_line.rsplit(':').next() == Some(margin.trim())).then(|| {
        // The quoted text starts after the margin, a bar and a space, and columns count from 1.
        let shown = margin.len() + 1 + column;
        let before: usize = hidden.iter().map(|range| shown.min(range.end).saturating_sub(range.start)).sum();
        format!("{file_and_line}:{}", column.saturating_sub(before))
    })
}
