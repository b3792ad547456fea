//! What the words of the source say, where code and debug info are the same for two meanings.

use memlens_model::{SourceFile, SourceLine};

use super::Namer;

/// How many lines one statement is read over.
const MAX_LINES: u32 = 6;

/// The text of source files.
pub trait SourceLines {
    /// A whole line, counted from 1, if its file is still as it was compiled.
    fn line(&self, file: &SourceFile, number: u32) -> Option<String>;
}

/// One line or a few, which are not parsed: comments and strings count as code.
pub(super) struct Words(String);

impl Namer<'_, '_> {
    /// An instruction's line, and those after it up to the end of its statement.
    pub(super) fn statement(&self, instruction: usize) -> Option<Words> {
        let (sources, (file, first)) = (self.sources?, self.file_and_line(instruction)?);
        let mut text = sources.line(file, first)?;
        for number in (first..first.saturating_add(MAX_LINES)).skip(1) {
            match (!text.contains([';', '{'])).then(|| sources.line(file, number)).flatten() {
                Some(next) => text.extend([" ", &next]),
                None => break,
            }
        }
        Some(Words(text))
    }

    pub(super) fn source_line(&self, line: &SourceLine) -> Option<Words> {
        let sources = self.sources?;
        sources.line(self.files().iter().find(|file| file.path == line.file)?, line.line).map(Words)
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

impl Words {
    /// What comes before and after each mention of a name.
    fn around<'w>(&'w self, name: &'w str) -> impl Iterator<Item = (&'w str, &'w str)> {
        let sides = self.0.match_indices(name).map(|(at, _)| (&self.0[..at], &self.0[at + name.len()..]));
        sides.filter(|(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
    }

    pub fn mention(&self, name: &str) -> bool {
        self.around(name).next().is_some()
    }

    /// Whether they may step to the end of something with a name: `a + 4`, `&a[4]`, `(&s)[1]` or `std::end(a)`.
    pub fn step_past(&self, name: &str, is_array: bool) -> bool {
        self.around(name).any(|(before, after)| {
            let next = after.trim_start_matches([' ', '\t', ')']);
            let outer = before.trim_end_matches(|letter| is_in_word(letter) || ".->".contains(letter));
            let caller = outer.trim_end_matches([' ', '&', '(']);
            let has_address = outer.trim_end_matches([' ', '(']).ends_with('&');
            let is_summed = next.starts_with('+') && !next.starts_with("++") && !next.starts_with("+=")
                || outer.trim_end_matches([' ', '&']).ends_with('+');
            let callee = caller.rsplit(|letter| !is_in_word(letter)).next().unwrap_or_default();
            is_summed && (is_array || has_address)
                || next.starts_with('[') && has_address
                || [".end", ".cend"].iter().any(|method| next.starts_with(method))
                || caller.len() < outer.trim_end().len() && is_end(callee)
        })
    }

    /// Whether they may step to the end of anything, as through a pointer or in a macro.
    pub fn step(&self) -> bool {
        self.0.split("++").any(|part| part.contains(['+', '[']))
            || self.0.split(|letter| !is_in_word(letter)).any(is_end)
    }

    /// If they declare a variable, the column at which the statements before that end; 0 if there are none.
    pub fn statements_before(&self, variable: &str) -> Option<usize> {
        let declares = |before: &&str| {
            let ty = before.trim_end_matches([' ', '\t', '*', '&']);
            let is_listed = before.trim_end().ends_with(',') && !is_in_expression(before);
            ty.ends_with(|letter| is_in_word(letter) || letter == '>')
                && !ty.ends_with("->")
                && !ty.ends_with("return")
                || is_listed
        };
        let before = self.around(variable).map(|(before, _)| before).filter(declares).last()?;
        let has_condition = ["if", "while", "switch"].iter().any(|word| Self(before.into()).mention(word));
        let has_sibling =
            before.trim_end().strip_suffix(',').is_some_and(|first| first.ends_with([')', '}']));
        let end = before
            .rfind([';', ')', '{', '}'])
            .filter(|_| before.contains(';') || has_condition || has_sibling);
        Some(end.map_or(0, |at| at + 1))
    }
}

/// Whether some text ends among the arguments of a call or the elements of an initialiser.
fn is_in_expression(text: &str) -> bool {
    let mut depth = 0;
    let mut openings = text.rmatch_indices(['(', ')', '{', '}', ';']).map_while(|(at, mark)| {
        depth += i32::from(matches!(mark, ")" | "}")) - i32::from(matches!(mark, "(" | "{"));
        let is_open = depth < 0;
        depth = depth.max(0);
        (mark != ";" || depth > 0).then_some(is_open.then_some((text[..at].trim_end(), mark)))
    });
    openings.any(|opening| {
        opening.is_some_and(
            |(before, mark)| if mark == "(" { !before.ends_with("for") } else { before.ends_with('=') },
        )
    })
}

/// `end`, `cend`, `ARRAY_END` and `endOf`, but not `send`.
fn is_end(word: &str) -> bool {
    word == "cend"
        || word.ends_with("End")
        || word.split('_').any(|part| part.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("end")))
}
