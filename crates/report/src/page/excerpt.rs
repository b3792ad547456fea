//! The lines of a source file that a page holds.

use std::sync::Arc;

use memlens_model::SourceLine;
use serde::Serialize;

use crate::asm::Source;
use crate::text::cut;

/// Generated code can have longer functions and lines than anybody reads.
const MAX_LINES: u32 = 3000;
const MAX_LINE_LENGTH: usize = 400;

/// How far above a function's name its code may start, as that of an attribute does.
const MAX_LEAD: u32 = 3;

/// How far past a function's last line with code its closing brace is looked for.
const MAX_TAIL: u32 = 40;

/// Some lines of a file.
#[derive(Serialize)]
pub struct Excerpt {
    file: Arc<str>,
    /// Whether the file is `current`, `changed` or `missing`. Only a current one has lines.
    source: Source,
    /// The number of the first line.
    first: u32,
    lines: Vec<String>,
}

impl Excerpt {
    /// The lines from `first` to `last`, as far as the file has them.
    pub fn new(file: Arc<str>, source: &Source, first: u32, last: u32) -> Self {
        let lines = (first..=last).map_while(|number| source.whole_line(number));
        let lines = lines.map(|line| cut(line.trim_end(), MAX_LINE_LENGTH)).collect();
        // The folders are of use only to say which file is lacking.
        let file =
            if let Source::Current(_) = source { SourceLine::file_name_of(&file).into() } else { file };
        Self { file, source: source.clone(), first, lines }
    }

    /// The function that is declared at line `first`, and has code at some lines.
    pub(crate) fn of_function(
        file: Arc<str>,
        source: &Source,
        first: u32,
        used: impl Iterator<Item = u32>,
    ) -> Self {
        let near = first.saturating_sub(MAX_LEAD)..first.saturating_add(MAX_LINES);
        let (start, last) = used
            .filter(|line| near.contains(line))
            .fold((first, first), |(start, last), line| (start.min(line), last.max(line)));
        let indent = |line: &str| line.len() - line.trim_start().len();
        let outermost = source.whole_line(first).map_or(0, indent);
        // Optimised code often has no instruction for its last lines.
        let closes = |number: &u32| {
            source.whole_line(*number).is_some_and(|line| indent(line) <= outermost && line.contains('}'))
        };
        let end = (last..last.saturating_add(MAX_TAIL)).find(closes);
        Self::new(file, source, start, end.unwrap_or(last))
    }
}
