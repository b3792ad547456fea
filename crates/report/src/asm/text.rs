//! A listing for a terminal: source lines, and under each its instructions and what they touch.

use std::borrow::Cow;

use memlens_analysis::names::shorten_cpp;
use memlens_analysis::operands::Namer;
use memlens_analysis::ownership::Owner;
use memlens_model::{SourceLine, hex_digit};

use super::arrows::Arrows;
use super::{Instruction, Listing, Remarks, Source};
use crate::text::{Style, Text, count};

/// A longer instruction's bytes go on in a second row, and a longer text pushes its own row over.
const MAX_BYTES: usize = 8;
const MAX_TEXT_WIDTH: usize = 38;

/// The digits of the greatest line number.
const MAX_LINE_DIGITS: usize = 10;

/// About how many bytes an instruction takes, with its share of the source lines.
const USUAL_ROW_LENGTH: usize = 112;

/// A longer source line is cut short.
const MAX_SOURCE_LENGTH: usize = 160;

/// A place in `files` and a line.
type Line = (u32, u32);

/// What the lines above an instruction say of it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Heading {
    /// The line in the function itself.
    pub own: Option<Line>,
    /// The innermost inlined call whose code is the user's, and the line in that.
    pub inner: Option<(u32, Option<Line>)>,
    /// The call of library code from there.
    pub library: Option<u32>,
}

struct Columns {
    address: usize,
    bytes: usize,
    text: usize,
    line: usize,
}

impl Listing<'_> {
    pub fn write(&self, namer: &Namer, text: &mut Text) {
        text.reserve(self.instructions.len() * USUAL_ROW_LENGTH);
        self.write_title(text);
        let is_library = self.libraries();
        let (arrows, columns) = (Arrows::new(self), self.columns());
        let mut shown = Heading::default();
        for (index, instruction) in self.instructions.iter().enumerate() {
            let heading = self.heading(instruction, &is_library).unwrap_or(shown);
            if heading != shown || instruction.part.is_some() {
                let margin = &arrows.margin(index, true);
                if let Some(part) = instruction.part {
                    text.add_printable(Style::Note, margin).add(Style::Title, part).line(Style::Title, ":");
                }
                self.write_heading(text, margin, (shown, heading), columns.line);
                shown = heading;
            }
            let margin = &arrows.margin(index, false);
            instruction.write_numbers(text.add_printable(Style::Note, margin), &columns);
            let gap = columns.text.saturating_sub(instruction.text.len()) + 3;
            match instruction.has_name {
                true => text.plain(self.text_of(instruction)),
                false => text.add_printable(Style::Plain, self.text_of(instruction)),
            };
            Remarks::new(namer, index, self.teaching(index)).write(instruction.call.as_deref(), text, gap);
            text.end_line();
            if instruction.bytes.len() > MAX_BYTES {
                let margin = &arrows.margin((index + 1).min(self.instructions.len() - 1), true);
                text.add_printable(Style::Note, margin).pad(columns.line + columns.address + 3);
                text.line(Style::Note, &crate::text::hex_bytes(&instruction.bytes[MAX_BYTES..]));
            }
            if let Some(teaching) = self.teaching(index) {
                let margin = &arrows.margin((index + 1).min(self.instructions.len() - 1), true);
                teaching.write(text, margin, columns.line + columns.address + 3);
            }
        }
    }

    /// For each file, whether it is a library's.
    pub(super) fn libraries(&self) -> Vec<bool> {
        self.files.iter().map(|file| Owner::of_file(&file.path) != Owner::Own).collect()
    }

    fn write_title(&self, text: &mut Text) {
        text.add(Style::Title, &crate::frame::title(&self.name, self.symbol.as_deref()))
            .pad(3)
            .plain(&count(self.size, "byte"));
        if let Some(section) = &self.section {
            text.plain(" in ").plain(section).in_member(self.member.as_deref());
        }
        if let Some(declared) = &self.declared {
            text.pad(3).add(Style::Note, &declared.short());
        }
        text.end_line();
        for file in self.files.iter().filter(|file| matches!(file.source, Source::Changed)) {
            text.line(
                Style::Warning,
                &format!("{} has changed since the build, so its text is not shown.", file.path),
            );
        }
    }

    fn columns(&self) -> Columns {
        let all = || self.instructions.iter();
        let highest = all().map(|each| each.address.0).max().unwrap_or(0);
        let own_lines = all().filter(|each| each.file == Some(0)).filter_map(|each| each.line);
        let last_line = own_lines
            .chain(self.inlined.iter().filter(|call| call.inside.is_none()).filter_map(|call| call.line))
            .max();
        Columns {
            address: highest.checked_ilog2().map_or(1, |bit| bit as usize / 4 + 1),
            bytes: all().map(|each| each.bytes.len()).max().unwrap_or(0).min(MAX_BYTES),
            text: all()
                .map(|each| each.text.len())
                .filter(|width| *width <= MAX_TEXT_WIDTH)
                .max()
                .unwrap_or(0),
            line: last_line.and_then(u32::checked_ilog10).map_or(1, |power| power as usize + 1),
        }
    }

    pub(super) fn heading(&self, instruction: &Instruction, is_library: &[bool]) -> Option<Heading> {
        let mut line = instruction.file.zip(instruction.line);
        let (mut heading, mut call, mut is_settled) = (Heading::default(), instruction.inlined, false);
        line?;
        while let Some(place) = call {
            let inlined = &self.inlined[place as usize];
            let is_foreign = line.is_none_or(|(file, _)| is_library[file as usize] && file != 0);
            match is_settled {
                false if is_foreign => heading.library = Some(place),
                false => (heading.inner, is_settled) = (Some((place, line)), true),
                true => {}
            }
            (line, call) = (inlined.file.zip(inlined.line), inlined.inside);
        }
        Some(Heading { own: line, ..heading })
    }

    fn write_heading(
        &self,
        text: &mut Text,
        margin: &str,
        (shown, heading): (Heading, Heading),
        width: usize,
    ) {
        let was_inside = shown.inner.is_some() || shown.library.is_some();
        let is_inside = heading.inner.is_some() || heading.library.is_some();
        let is_new = heading.own != shown.own || was_inside && !is_inside;
        if let Some(own) = heading.own.filter(|_| is_new) {
            self.write_line(text.add_printable(Style::Note, margin), own, width);
            text.end_line();
        }
        let name = |call: u32| match &self.inlined[call as usize].function {
            name if name.contains('<') => Cow::from(shorten_cpp(name)),
            name => Cow::from(&**name),
        };
        if let Some((call, line)) =
            heading.inner.filter(|_| is_new || heading.inner != shown.inner || heading.library.is_none())
        {
            text.add_printable(Style::Note, margin)
                .pad(width + 1)
                .add(Style::Note, "inlined ")
                .add(Style::Plain, &name(call));
            line.into_iter().for_each(|line| self.write_line(text.add(Style::Note, ", "), line, 0));
            text.end_line();
        }
        if let Some(call) = heading.library {
            text.add_printable(Style::Note, margin)
                .pad(width + 1)
                .add(Style::Note, "inlined ")
                .line(Style::Plain, &name(call));
        }
    }

    /// Writes `35 | guest.visits = 3;`, with the file's name if it is another file or there is no text.
    pub(super) fn write_line(&self, text: &mut Text, (file, line): Line, width: usize) {
        let (is_own, file) = (file == 0, &self.files[file as usize]);
        let (source, mut buffer) = (file.source.line(line), itoa::Buffer::new());
        let number = buffer.format(line);
        match is_own && source.is_some() && width > 0 {
            true => text.pad(width.saturating_sub(number.len())),
            false => {
                text.add(Style::Note, SourceLine::file_name_of(&file.path)).add_printable(Style::Note, ":")
            }
        };
        text.add_printable(Style::Note, number);
        if let Some(source) = source {
            write_source(text.add_printable(Style::Note, " | "), source);
        }
    }
}

/// Writes the text of a source line.
pub(crate) fn write_source(text: &mut Text, source: &str) {
    let (shown, rest) = source.split_at(source.floor_char_boundary(MAX_SOURCE_LENGTH));
    for (index, run) in shown.split('\t').enumerate() {
        text.pad(index.min(1)).add(Style::Title, run);
    }
    text.add_printable(Style::Note, if rest.is_empty() { "" } else { "…" });
}

impl Instruction<'_> {
    /// Writes its address and its bytes, with the space around them.
    fn write_numbers(&self, text: &mut Text, columns: &Columns) {
        let mut row = [b' '; (MAX_LINE_DIGITS + 1 + 16 + 3 * MAX_BYTES + 3).next_multiple_of(16)];
        let (indent, mut address) = (columns.line + 1, self.address.0);
        let (left, right) = row[indent..].split_at_mut(columns.address);
        for cell in left.iter_mut().rev() {
            (*cell, address) = (hex_digit(address), address >> 4);
            if address == 0 {
                break;
            }
        }
        for (cell, byte) in right[2..].chunks_exact_mut(3).zip(self.bytes.iter().take(MAX_BYTES)) {
            (cell[0], cell[1]) = (hex_digit(u64::from(byte >> 4)), hex_digit(u64::from(*byte)));
        }
        let row = str::from_utf8(&row).unwrap_or_default();
        text.add_printable(Style::Note, &row[..indent + columns.address + 3 * columns.bytes + 3]);
    }
}
