//! The parts of a linker script that bear on regions. All else is stepped over.

use foldhash::HashMap;

use super::cursor::{Cursor, line_after, without_comments};
use super::expression;

/// ld allows includes ten deep.
const MOST_NESTING: usize = 10;
/// Of includes, of folders to search, of regions and of aliases.
const MOST_OF_EACH: usize = 1000;
/// Of all scripts, with what they include.
const MOST_TEXT: usize = 16 << 20;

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
    /// By name, the place among the regions.
    places: HashMap<String, usize>,
    aliases: HashMap<String, String>,
    /// By symbol, in the order of the text.
    pub(super) assignments: HashMap<String, Vec<Assignment>>,
    /// By output section.
    pub(super) placements: HashMap<String, Placement>,
    folders: Vec<String>,
    includes: usize,
    size: usize,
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
    line_ends: Vec<usize>,
}

impl Expanded {
    /// Adds a piece of a file that starts on a line. Gives the line on which it ends.
    fn push(&mut self, path: &str, line: usize, piece: &str) -> usize {
        let (start, known) = (self.text.len(), self.line_ends.len());
        self.pieces.push((start, path.into(), line));
        self.line_ends.extend(piece.match_indices('\n').map(|(at, _)| start + at));
        self.text.extend([piece, "\n"]);
        line + self.line_ends.len() - known
    }

    /// `file:line` of what a cursor comes to next, or else of the last word.
    fn place(&self, mut cursor: Cursor) -> String {
        let at = if cursor.peek().is_some() {
            self.text.len() - cursor.0.len()
        } else {
            self.text.trim_end().len()
        };
        let (start, path, line) = &self.pieces[self.pieces.partition_point(|(start, ..)| *start <= at) - 1];
        let lines_before = |at| self.line_ends.partition_point(|&end| end < at);
        format!("{path}:{}", line + lines_before(at) - lines_before(*start))
    }
}

fn within_limit(count: usize, things: &str) -> Result<(), String> {
    if count <= MOST_OF_EACH { Ok(()) } else { Err(format!("there are more than {MOST_OF_EACH} {things}")) }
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
                    within_limit(self.aliases.len(), "aliases")?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The place among the regions of the one with this name or alias.
    pub(super) fn region(&self, name: &str) -> Option<usize> {
        let names = std::iter::successors(Some(name), |name| self.aliases.get(*name).map(String::as_str));
        names.take(MOST_NESTING).find_map(|name| self.places.get(name).copied())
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
        self.size += text.len();
        if self.size > MOST_TEXT {
            return Err(format!("{path}: the scripts are larger than the limit of {}M", MOST_TEXT >> 20));
        }
        let text =
            without_comments(text).map_err(|line| format!("{path}:{line}: a comment is never closed"))?;
        let (mut cursor, mut copied, mut line) = (Cursor(&text), 0, 1);
        while let Some(letter) = cursor.peek() {
            let start = text.len() - cursor.0.len();
            let here = |cause| format!("{path}:{}: {cause}", line_after(&text[..start]));
            match cursor.name().filter(|_| letter != '"') {
                Some("INCLUDE") => {
                    let name = cursor.path().ok_or_else(|| here(cursor.unexpected("a file's name")))?;
                    self.includes += 1;
                    within_limit(self.includes, "includes").map_err(here)?;
                    if depth == MOST_NESTING {
                        return Err(here(format!(
                            "INCLUDE {name} is nested too deeply: more than {MOST_NESTING} levels"
                        )));
                    }
                    let included = sources.include(name, &self.folders).map_err(here)?;
                    line = expanded.push(path, line, &text[copied..start]);
                    self.expand((&included.0, &included.1), sources, depth + 1, expanded)?;
                    copied = text.len() - cursor.0.len();
                    line += line_after(&text[start..copied]) - 1;
                }
                Some("SEARCH_DIR") if cursor.eat("(") => {
                    self.folders.extend(cursor.path().map(String::from));
                    within_limit(self.folders.len(), "folders to search").map_err(here)?;
                }
                None if start == text.len() - cursor.0.len() => cursor.0 = &cursor.0[letter.len_utf8()..],
                _ => {}
            }
        }
        expanded.push(path, line, &text[copied..]);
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
            self.places.entry(name.clone()).or_insert(self.regions.len());
            self.regions.push(StatedRegion { name, place, origin, length });
            within_limit(self.regions.len(), "regions")?;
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
