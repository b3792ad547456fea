//! The parts of a linker script that bear on regions. All else is stepped over.

use std::ops::Range;

use foldhash::HashMap;

use super::cursor::{Cursor, line_after, without_comments};
use super::expression;

/// ld allows includes ten deep.
const MOST_NESTING: usize = 10;
const MOST_INCLUDES: usize = 1000;

/// Finds the files that a script includes.
pub trait Sources {
    /// The path and the text of the file with this name. `folders` are those that `SEARCH_DIR` has named.
    fn include(&self, name: &str, folders: &[String]) -> Result<(String, String), String>;
}

/// What one or more linker scripts say.
#[derive(Debug, Default)]
pub struct Script {
    /// The path of the first one.
    pub(super) path: String,
    pub(super) regions: Vec<StatedRegion>,
    aliases: HashMap<String, String>,
    /// By symbol, in the order of the text.
    pub(super) assignments: HashMap<String, Vec<Assignment>>,
    /// By output section.
    pub(super) placements: HashMap<String, Placement>,
    folders: Vec<String>,
    includes: usize,
}

/// A region, with its expressions as text.
#[derive(Debug)]
pub(super) struct StatedRegion {
    pub name: String,
    /// The file and the line that state it.
    pub place: String,
    pub origin: String,
    pub length: String,
}

#[derive(Debug)]
pub(super) struct Assignment {
    /// The expression, unless the assignment changes an earlier value.
    pub value: Option<String>,
    /// Whether it holds only if nothing else defines the symbol.
    pub is_default: bool,
}

/// The regions after `>` and after `AT >`.
#[derive(Debug, Default)]
pub(super) struct Placement {
    pub runs: Option<String>,
    pub stored: Option<String>,
}

/// A script without comments, and with each included file in place of its `INCLUDE`.
#[derive(Default)]
struct Expanded {
    text: String,
    /// Where each piece of a file starts in the text, with that file and its line.
    pieces: Vec<(usize, String, usize)>,
}

impl Expanded {
    fn push(&mut self, path: &str, text: &str, piece: Range<usize>) {
        self.pieces.push((self.text.len(), path.into(), line_after(&text[..piece.start])));
        self.text.extend([&text[piece], "\n"]);
    }

    /// `file:line` of what a cursor comes to next, or else of the last word.
    fn place(&self, cursor: Cursor) -> String {
        let at = (self.text.len() - cursor.0.trim_start().len()).min(self.text.trim_end().len());
        let (start, path, line) = &self.pieces[self.pieces.partition_point(|(start, ..)| *start <= at) - 1];
        format!("{path}:{}", line + line_after(&self.text[*start..at]) - 1)
    }
}

impl Script {
    /// Adds what a script says, as each `-T` does. An error starts with its file and its line.
    pub fn read(&mut self, path: &str, text: &str, sources: &dyn Sources) -> Result<(), String> {
        if self.path.is_empty() {
            self.path = path.into();
        }
        let mut expanded = Expanded::default();
        self.expand((path, text), sources, 0, &mut expanded)?;
        let mut cursor = Cursor(&expanded.text);
        self.commands(&mut cursor, &expanded).map_err(|cause| format!("{}: {cause}", expanded.place(cursor)))
    }

    fn commands(&mut self, cursor: &mut Cursor, whole: &Expanded) -> Result<(), String> {
        while cursor.peek().is_some() {
            match self.statement(cursor)? {
                Some("MEMORY") if cursor.eat("{") => self.memory(cursor, whole)?,
                Some("SECTIONS") if cursor.eat("{") => self.sections(cursor)?,
                Some("REGION_ALIAS") if cursor.eat("(") => {
                    let (alias, _, region) = (cursor.name(), cursor.eat(","), cursor.name());
                    self.aliases
                        .extend(alias.zip(region).map(|(alias, region)| (alias.into(), region.into())));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The place among the regions of the one with this name or alias.
    pub(super) fn region(&self, name: &str) -> Option<usize> {
        let names = std::iter::successors(Some(name), |name| self.aliases.get(*name).map(String::as_str));
        names.take(MOST_NESTING).find_map(|name| self.regions.iter().position(|region| region.name == name))
    }

    /// The aliases of the region at this place, sorted.
    pub(super) fn aliases_of(&self, index: usize) -> Vec<String> {
        let mut aliases: Vec<_> =
            self.aliases.keys().filter(|alias| self.region(alias) == Some(index)).cloned().collect();
        aliases.sort_unstable();
        aliases
    }

    fn expand(
        &mut self,
        (path, text): (&str, &str),
        sources: &dyn Sources,
        depth: usize,
        expanded: &mut Expanded,
    ) -> Result<(), String> {
        let text = without_comments(text.trim_start_matches('\u{feff}'))
            .map_err(|line| format!("{path}:{line}: a comment is never closed"))?;
        let (mut cursor, mut copied) = (Cursor(&text), 0);
        while let Some(letter) = cursor.peek() {
            let start = text.len() - cursor.0.len();
            match cursor.name().filter(|_| letter != '"') {
                Some("INCLUDE") => {
                    let here = |cause| format!("{path}:{}: {cause}", line_after(&text[..start]));
                    let name = cursor.path().ok_or_else(|| here(cursor.unexpected("a file's name")))?;
                    self.includes += 1;
                    if depth == MOST_NESTING || self.includes > MOST_INCLUDES {
                        return Err(here(format!("INCLUDE {name} is nested too deeply")));
                    }
                    let included = sources.include(name, &self.folders).map_err(here)?;
                    expanded.push(path, &text, copied..start);
                    self.expand((&included.0, &included.1), sources, depth + 1, expanded)?;
                    copied = text.len() - cursor.0.len();
                }
                Some("SEARCH_DIR") if cursor.eat("(") => self.folders.extend(cursor.path().map(String::from)),
                None if start == text.len() - cursor.0.len() => cursor.0 = &cursor.0[letter.len_utf8()..],
                _ => {}
            }
        }
        expanded.push(path, &text, copied..text.len());
        Ok(())
    }

    /// Reads an assignment, or else steps over something. Returns the word that starts any other statement.
    fn statement<'t>(&mut self, cursor: &mut Cursor<'t>) -> Result<Option<&'t str>, String> {
        let Some(mut word) = cursor.name() else {
            cursor.skip();
            return Ok(None);
        };
        let is_default = word.starts_with("PROVIDE");
        if matches!(word, "PROVIDE" | "PROVIDE_HIDDEN" | "HIDDEN") && cursor.eat("(") {
            word = cursor.name().ok_or_else(|| cursor.unexpected("a symbol"))?;
        }
        let changes =
            ["+=", "-=", "*=", "/=", "<<=", ">>=", "&=", "|=", "^="].iter().any(|sign| cursor.eat(sign));
        if !changes && !cursor.eat("=") {
            return Ok(Some(word));
        }
        let value = Some(expression::text(cursor)?).filter(|_| !changes);
        self.assignments.entry(word.into()).or_default().push(Assignment { value, is_default });
        Ok(None)
    }

    fn memory(&mut self, cursor: &mut Cursor, whole: &Expanded) -> Result<(), String> {
        while !cursor.eat("}") {
            let place = whole.place(*cursor);
            let name = cursor.name().ok_or_else(|| cursor.unexpected("a region's name"))?.to_owned();
            if cursor.peek() == Some('(') {
                cursor.skip();
            }
            cursor.expect(":")?;
            let mut setting = |spellings: [&str; 3]| {
                if !spellings.iter().any(|spelling| cursor.eat(spelling)) {
                    return Err(cursor.unexpected(spellings[0]));
                }
                cursor.expect("=")?;
                expression::text(cursor).inspect(|_| _ = cursor.eat(","))
            };
            let (origin, length) = (setting(["ORIGIN", "org", "o"])?, setting(["LENGTH", "len", "l"])?);
            self.regions.push(StatedRegion { name, place, origin, length });
        }
        Ok(())
    }

    fn sections(&mut self, cursor: &mut Cursor) -> Result<(), String> {
        while !cursor.eat("}") {
            cursor.peek().ok_or("SECTIONS is never closed")?;
            let Some(section) = self.statement(cursor)?.filter(|&word| word != "ENTRY" && word != "ASSERT")
            else {
                continue;
            };
            while !matches!(cursor.peek(), None | Some('{' | '}' | ';')) {
                cursor.skip();
            }
            if cursor.peek() == Some('{') {
                cursor.skip();
                self.placements.entry(section.into()).or_insert(placement(cursor)?);
            }
        }
        Ok(())
    }
}

/// Reads what follows an output section's contents.
fn placement(cursor: &mut Cursor) -> Result<Placement, String> {
    let mut placement = Placement::default();
    loop {
        let mut ahead = *cursor;
        if cursor.eat(">") {
            placement.runs = cursor.name().map(String::from);
        } else if ahead.name() == Some("AT") && ahead.eat(">") {
            placement.stored = ahead.name().map(String::from);
            *cursor = ahead;
        } else if cursor.eat(":") {
            cursor.name();
        } else if cursor.eat("=") {
            // Not read as an expression, which would take a `/DISCARD/` after it for a division.
            cursor.symbol();
        } else {
            return Ok(placement);
        }
    }
}
