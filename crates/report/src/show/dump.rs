//! Values as rows of address, name, type, bytes and meaning.

use super::value::{Form, State, Value};
use crate::text::{Column, Style, Table, Text, count, cut};

/// How many bytes a row shows, and how many rows a dump of plain bytes has unless all are asked for.
const ROW_BYTES: usize = 8;
const DUMP_BYTES: usize = 16;
const MAX_DUMP_ROWS: usize = 16;

const MAX_TYPE: usize = 36;

/// Address, name, type, bytes, value, and the registers that point here.
pub(super) const COLUMNS: [Column; 6] = [
    Column::Left(18),
    Column::Left(28),
    Column::Left(MAX_TYPE),
    Column::Left(32),
    Column::Left(28),
    Column::Left(0),
];

/// A value that takes one row, with its name in full.
pub(super) struct Row<'v> {
    pub name: String,
    pub value: &'v Value,
    /// The outermost value, which knows the pointers.
    root: &'v Value,
    pub style: Style,
}

/// Hex digits in pairs.
pub(super) fn spaced(hex: &str, limit: usize) -> String {
    let pairs: Vec<_> = (0..hex.len() / 2).take(limit).map(|index| &hex[2 * index..][..2]).collect();
    pairs.join(" ")
}

impl Value {
    /// Its rows by rising address. `opens` says which values show their members in place of themselves.
    pub(super) fn rows(&self, name: &str, opens: &dyn Fn(&Value) -> bool) -> Vec<Row<'_>> {
        let (mut rows, mut pending) = (Vec::new(), vec![(name.to_owned(), self)]);
        while let Some((name, value)) = pending.pop() {
            if value.members.is_empty() || !opens(value) {
                let style = if value.state == Some(State::Padding) { Style::Padding } else { Style::Plain };
                rows.push(Row { name, value, root: self, style });
                continue;
            }
            pending.extend(value.members.iter().rev().map(|member| match member.name.as_deref() {
                None => ("(padding)".to_owned(), member),
                // A tuple's field keeps its dot, as in a layout.
                Some(own) if name.is_empty() && own.parse::<u32>().is_err() || own.starts_with('[') => {
                    (format!("{name}{own}"), member)
                }
                Some(own) => (format!("{name}.{own}"), member),
            }));
        }
        rows
    }

    /// Its text, with where its data is if it is a handle.
    pub(super) fn meaning(&self, root: &Value) -> (String, Style) {
        let style = match self.state {
            Some(_) => Style::Note,
            None => Style::Value,
        };
        let is_own = |arrow: &&super::value::Arrow| {
            arrow.at == self.address && (self.address.is_some() || std::ptr::eq(self, root))
        };
        let Some(arrow) = root.pointers.iter().find(is_own).filter(|_| self.state.is_none()) else {
            return (self.noted(), style);
        };
        let style = if arrow.dangling || self.note.is_some() { Style::Warning } else { style };
        let place = arrow.target.as_deref().or(arrow.region).unwrap_or_default();
        let is_named = self.value.trim_start_matches('&') == place;
        let text = match arrow.handle.as_deref().filter(|_| self.form != Form::Struct) {
            None => self.noted(),
            Some(handle) if handle.ends_with("itself") => format!("{}  ({handle})", self.value),
            Some(handle) => {
                let value = match self.value.strip_suffix(&format!("→ {place}")) {
                    _ if is_named => String::new(),
                    Some(address) => address.into(),
                    None => format!("{}  ", self.value),
                };
                format!("{value}→ {place}{}{handle}", if handle.is_empty() { "" } else { ": " })
            }
        };
        (text, style)
    }

    /// Writes the answer to a query: what it is and where, then its bytes with their fields and padding.
    pub(super) fn write_answer(&self, text: &mut Text, all: bool) {
        if self.state == Some(State::NoMatch) {
            return;
        }
        let (meaning, style) = self.meaning(self);
        let is_dumped = self.form == Form::Bytes && self.size > ROW_BYTES as u64;
        text.add(Style::Title, self.path.as_deref().unwrap_or_default());
        if !meaning.is_empty() && (self.ty.is_some() || !is_dumped && self.state.is_none() && self.size > 1) {
            text.plain(if meaning.starts_with('→') { " " } else { " = " }).add(style, &meaning);
        }
        text.end_line();
        if let Some(explanation) = &self.explanation {
            text.pad(2).line(Style::Note, explanation);
        }
        self.write_dump(text, all);
        if let Some(data) = &self.data {
            text.pad(2).line(Style::Note, &format!("its data, {}:", count(data.size, "byte")));
            data.write_dump(text, all);
        }
    }

    fn write_dump(&self, text: &mut Text, all: bool) {
        if self.bytes.bytes().all(|digit| digit == b'?') {
            return;
        } else if self.size > 16 && self.members.is_empty()
            || self.form == Form::Bytes && self.size > ROW_BYTES as u64
        {
            return self.write_bytes(text, all);
        }
        let mut table = Table::new(&COLUMNS);
        for mut row in self.rows("", &|_| true) {
            let is_whole = std::ptr::eq(row.value, self);
            row.name = short_path(&row.name);
            row.write(&mut table, 16, !is_whole).end_row();
        }
        table.write(text, 2);
    }

    fn write_bytes(&self, text: &mut Text, all: bool) {
        let lines: Vec<_> = self
            .bytes
            .as_bytes()
            .chunks(2 * DUMP_BYTES)
            .map(|line| str::from_utf8(line).unwrap_or_default())
            .collect();
        let (mut index, mut written) = (0, 0);
        while index < lines.len() && (all || written < MAX_DUMP_ROWS) {
            let line = lines[index];
            let run = lines[index..].iter().take_while(|each| **each == line).count();
            let letter = |at: usize| {
                u8::from_str_radix(&line[2 * at..][..2], 16)
                    .ok()
                    .filter(|byte| (32..127).contains(byte))
                    .map_or('.', char::from)
            };
            let address = self
                .start
                .map_or_else(String::new, |start| start.plus((index * DUMP_BYTES) as u64).to_string());
            text.pad(2)
                .add(Style::Note, &address)
                .pad(2)
                .plain(&format!("{:47}", spaced(line, DUMP_BYTES)))
                .pad(2);
            text.add(Style::Value, &(0..line.len() / 2).map(letter).collect::<String>());
            if run > 2 {
                text.pad(2).add(Style::Note, &format!("× {run} rows"));
            }
            text.end_line();
            (index, written) = (index + if run > 2 { run } else { 1 }, written + 1);
        }
        if let Some(more @ 1..) = self.size.checked_sub((index * DUMP_BYTES) as u64) {
            text.pad(2).line(
                Style::Note,
                &format!("… {} more{}", count(more, "byte"), if all { "" } else { "; --all shows them" }),
            );
        }
    }
}

/// The wrappers of the standard libraries nest deeply, and their ends say the most.
fn short_path(path: &str) -> String {
    let names: Vec<_> = path.split('.').collect();
    match &names[..] {
        [first, _, .., last] if path.len() > 28 => format!("{first}…{last}"),
        _ => path.to_owned(),
    }
}

impl Row<'_> {
    /// Adds its cells, with up to `limit` of its bytes.
    pub fn write<'t, 'c>(
        &self,
        table: &'t mut Table<'c>,
        limit: usize,
        with_meaning: bool,
    ) -> &'t mut Table<'c> {
        let value = self.value;
        let place = value.address.clone().unwrap_or_else(|| value.registers.join(" "));
        let bits = value.bits.map_or_else(String::new, |(_, width)| format!(" : {width}"));
        let ty = value.ty.as_ref().map_or_else(
            || if value.size > limit as u64 { count(value.size, "byte") } else { String::new() },
            |ty| cut(ty, MAX_TYPE) + &bits,
        );
        let more = if value.size > limit as u64 && !value.bytes.is_empty() { " …" } else { "" };
        let (meaning, style) =
            if with_meaning { value.meaning(self.root) } else { (String::new(), Style::Plain) };
        let is_stale = matches!(value.state, Some(State::Unwritten | State::Padding | State::Spare))
            || value.ty.is_none() && value.value.is_empty();
        table
            .cell(Style::Note, &place)
            .cell(self.style, &self.name)
            .cell(if value.ty.is_some() { Style::Type } else { Style::Note }, &ty);
        table
            .cell(if is_stale { Style::Note } else { Style::Plain }, &spaced(&value.bytes, limit))
            .append(more);
        table.cell(if self.style == Style::Warning { self.style } else { style }, &meaning)
    }

    /// Adds its cells as a listing of variables has them.
    pub fn write_brief<'t, 'c>(&self, table: &'t mut Table<'c>) -> &'t mut Table<'c> {
        self.write(table, ROW_BYTES, true)
    }
}
