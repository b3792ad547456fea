//! One type in full, as text.

use memlens_analysis::layout::owner_of_closure;
use memlens_model::Language;

use super::picture::Picture;
use super::rows::{self, Part, Row, field_labels, largest_wait, type_label};
use super::{Kind, Range, Role, TypeReport, Variant};
use crate::text::{Column, Style, Table, Text, bits, count, grouped};

const COLUMNS: [Column; 6] =
    [Column::Right, Column::Right, Column::Left(1), Column::Left(36), Column::Left(44), Column::Left(0)];

pub fn write_type(text: &mut Text, report: &TypeReport, cache_line: u64) {
    write_heading(text, report);
    let bit_size = report.size.unwrap_or(0).saturating_mul(8);
    let mut grid = Grid { table: Table::new(&COLUMNS), language: report.language, cache_line };
    if report.kind == Kind::Future {
        grid.add_states(report);
        grid.table.write(text, 2);
    } else if !report.body.variants.is_empty() {
        let pictures = grid.add_variants(report, bit_size);
        grid.table.write(text, 2);
        let names = report.body.variants.iter().map(|variant| variant.name.as_str());
        let indent = names.clone().map(str::len).max().unwrap_or(0) + 2;
        for (index, (name, picture)) in names.zip(&pictures).enumerate() {
            picture.write(text, name, indent, &if index == 0 { picture.legend() } else { String::new() });
        }
    } else if let rows @ [_, ..] = &rows::of_body(&report.body)[..] {
        let is_whole =
            report.array.as_ref().is_none_or(|array| array.count == Some(report.body.fields.len() as u64));
        let picture = is_whole.then(|| Picture::new(rows, bit_size));
        grid.table.headings(&["offset", "size"]);
        grid.add_rows(rows, picture.as_ref().map_or(&[], |picture| &picture.keys), is_whole);
        grid.table.write(text, 2);
        picture.inspect(|picture| picture.write(text, "", 0, &picture.legend()));
    }
    if !report.enumerators.is_empty() {
        let mut table = Table::new(&[Column::Right, Column::Left(0)]);
        for named in &report.enumerators {
            table.cell(Style::Value, &named.value.to_string()).cell(Style::Plain, &named.name).end_row();
        }
        table.write(text, 4);
    }
    if let Some(range) = &report.range {
        text.plain("  from ").line(Style::Value, &range_label(range));
    }
    for note in &report.notes {
        text.pad(2).line(Style::Plain, note);
    }
}

/// What a type is called in a heading: `struct node`, `future of app::serve`.
pub fn title(report: &TypeReport) -> String {
    let name = &report.name;
    let (path, arguments) = name.split_at(name.find('<').unwrap_or(name.len()));
    let name = match report.language {
        Language::Rust if !name.starts_with(['&', '*', '(', '[']) => {
            [path, &type_label(arguments, Language::Rust)].concat().into()
        }
        language => type_label(name, language),
    };
    let keyword = match (report.kind, owner_of_closure(&report.name)) {
        (Kind::Future, Some(function)) if path.ends_with("{async_fn_env#0}") => {
            return format!("future of {function}{}", &name[path.len()..]);
        }
        _ if name.ends_with("{...}") => "",
        (Kind::Struct, _) => "struct ",
        (Kind::Class, _) => "class ",
        (Kind::Union, _) => "union ",
        (Kind::Enum, _) => "enum ",
        (Kind::Closure, _) => "closure ",
        (Kind::Future, _) => "future ",
        _ => "",
    };
    [keyword, if report.anonymous && !keyword.is_empty() { "{...} " } else { "" }, &name].concat()
}

/// Where a type comes from: its line, and its archive's member, or if it has a namesake its unit.
pub fn origin(report: &TypeReport) -> String {
    let place = report.declared.as_ref().map(crate::Place::short);
    let is_elsewhere =
        |unit: &&String| report.declared.as_ref().is_none_or(|place| !place.file.ends_with(unit.as_str()));
    let unit = report.origin.as_ref().filter(|_| report.has_namesake).filter(is_elsewhere);
    match (place, report.member.as_ref().filter(is_elsewhere).or(unit)) {
        (Some(place), Some(unit)) => format!("{place}, in {unit}"),
        (place, unit) => place.or(unit.cloned()).unwrap_or_default(),
    }
}

pub fn size_label(report: &TypeReport) -> String {
    report.size.map_or_else(|| "size unknown".into(), |size| count(size, "byte"))
}

pub fn align_label(report: &TypeReport) -> Option<String> {
    let doubt = match report.align_basis {
        "inferred" => " (inferred)",
        "at_least" => " or more",
        _ => "",
    };
    Some(["align ", &grouped(report.align?), doubt].concat())
}

/// A number for a cell of a table.
pub fn number_label(number: Option<u64>) -> String {
    number.map_or_else(|| "?".into(), grouped)
}

pub fn range_label(range: &Range) -> String {
    let number = |text: &str| match text.strip_prefix('-').unwrap_or(text).parse() {
        Ok(number) => if text.starts_with('-') { "-" } else { "" }.to_owned() + &grouped(number),
        Err(_) => text.to_owned(),
    };
    format!("{} to {}", number(&range.min), number(&range.max))
}

fn write_heading(text: &mut Text, report: &TypeReport) {
    if let Some(variable) = &report.variable {
        text.add(Style::Title, variable).plain(": ");
    }
    let label = |name| type_label(name, report.language);
    if let Some(typedef) =
        report.typedef.as_deref().map(label).filter(|typedef| *typedef != label(&report.name))
    {
        text.add(Style::Title, &typedef).plain(" = ");
    }
    text.add(Style::Title, &title(report)).pad(3);
    text.plain(&size_label(report));
    if let Some(align) = align_label(report) {
        text.plain(", ").plain(&align);
    }
    if let Some(place) = largest_wait(&report.body).and_then(|state| state.awaiting.as_ref()) {
        text.plain(", largest while waiting at ").plain(&place.short());
    } else if report.padding_bits > 0 {
        text.plain(", ").add(Style::Padding, &(bits(report.padding_bits) + " of padding"));
    }
    let origin = origin(report);
    text.pad(if origin.is_empty() { 0 } else { 3 }).line(Style::Note, &origin);
}

/// A table of members.
struct Grid {
    table: Table<'static>,
    language: Language,
    cache_line: u64,
}

impl Grid {
    fn add_rows(&mut self, rows: &[Row<'_>], keys: &[Option<char>], with_cache_lines: bool) {
        let mut last_line = 0;
        for (index, row) in rows.iter().enumerate() {
            let line = row.part.span().0.unwrap_or(0) / 8 / self.cache_line;
            if with_cache_lines && line > last_line {
                last_line = line;
                let start = line * self.cache_line;
                self.table
                    .cell(Style::Note, "-- cache line ")
                    .append(&grouped(line))
                    .append(" starts at ")
                    .append(&grouped(start));
                let crosses = |row: &&Row<'_>| matches!(row.part.span(), (Some(at), Some(size)) if at / 8 < start && at.saturating_add(size) > start * 8);
                if let Some(Row { part: Part::Field(field), .. }) = rows[..index].last().filter(crosses) {
                    self.table.append(", inside ").append(&field_labels(field, self.language).0);
                }
                self.table.append(" --").end_line();
            }
            self.add_row(row, keys.get(index).copied().flatten());
        }
    }

    fn add_row(&mut self, row: &Row<'_>, key: Option<char>) {
        let (style, name, ty, note) = match row.part {
            Part::Field(field) => {
                let (name, ty) = field_labels(field, self.language);
                (
                    if field.role == Role::Field { Style::Plain } else { Style::Hidden },
                    name,
                    ty,
                    field.note.as_deref(),
                )
            }
            Part::Base(base) => (
                Style::Plain,
                rows::base_label(base).into(),
                type_label(&base.name, self.language),
                base.note.as_deref(),
            ),
            Part::Hole(hole) => {
                (Style::Padding, ["(", hole.kind, ")"].concat().into(), "".into(), Some(&*hole.reason))
            }
            Part::Variant(variant) => (Style::Title, variant.name.as_str().into(), "".into(), None),
        };
        self.add_span(row.part, style);
        let (table, mut buffer) = (&mut self.table, [0; 4]);
        table.cell(style, key.map_or("", |key| key.encode_utf8(&mut buffer)));
        (0..row.level).fold(table.cell(style, ""), |table, _| table.append("  ")).append(&name);
        if !ty.is_empty() {
            table.cell(Style::Type, &ty);
        }
        table.cell(Style::Note, note.unwrap_or("")).end_row();
    }

    fn add_span(&mut self, part: Part<'_>, style: Style) {
        let ((start, size), table) = (part.span(), &mut self.table);
        let unknown = if matches!(part, Part::Variant(_)) { "" } else { "?" };
        let in_bits = matches!(part, Part::Field(field) if field.bitfield)
            || (start.unwrap_or(0) | size.unwrap_or(0)) % 8 != 0;
        match start {
            Some(bit) if in_bits => {
                table.number(style, bit / 8).append(":").append(itoa::Buffer::new().format(bit % 8))
            }
            Some(bit) => table.number(style, bit / 8),
            None => table.cell(style, unknown),
        };
        match size {
            Some(bits) if in_bits => table.cell(style, &count(bits, "bit")),
            Some(bits) => table.number(style, bits / 8),
            None => table.cell(style, unknown),
        };
    }

    /// Adds each variant's rows, and returns its picture.
    fn add_variants(&mut self, report: &TypeReport, bit_size: u64) -> Vec<Picture> {
        let variants = &report.body.variants;
        let largest = variants.iter().map(|variant| variant.used).max().unwrap_or(0);
        let stands_out = variants.iter().filter(|variant| variant.used == largest).count() == 1
            && variants.iter().filter(|variant| variant.used > 0).count() > 1;
        self.table.headings(&["offset", "size"]);
        let add = |variant: &Variant| {
            let rows = rows::of_variant(&report.body, variant, true);
            let picture = Picture::new(&rows, bit_size);
            self.table.cell(Style::Title, &variant.name);
            if let Some(tag) = &variant.tag {
                self.table.cell(Style::Hidden, "tag ").append(tag);
            }
            let note = if stands_out && variant.used == largest { "the largest variant" } else { "" };
            self.table.cell(Style::Note, note).end_line();
            if !variant.fields.is_empty() {
                self.add_rows(&rows, &picture.keys, false);
            }
            picture
        };
        variants.iter().map(add).collect()
    }

    fn add_states(&mut self, report: &TypeReport) {
        self.table.headings(&["offset", "size"]);
        for tag in &report.body.fields {
            self.add_row(&Row { part: Part::Field(tag), level: 0, is_opened: false }, None);
        }
        for state in rows::live_states(&report.body) {
            self.table
                .cell(Style::Title, &state_label(state))
                .cell(Style::Plain, "keeps ")
                .append(&count(state.used, "byte"));
            self.table.cell(Style::Hidden, "tag ").append(state.tag.as_deref().unwrap_or("none")).end_line();
            self.add_rows(&rows::of_variant(&report.body, state, false), &[], false);
        }
    }
}

pub fn state_label(state: &Variant) -> String {
    match &state.awaiting {
        Some(place) => format!("waiting at {}", place.short()),
        None if state.waiting => format!("waiting in {}", state.name),
        None => "not yet polled".into(),
    }
}
