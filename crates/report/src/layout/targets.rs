//! The same types on several targets, side by side.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use super::rows::{self, Part, field_labels, type_label};
use super::text::{number_label, range_label, title};
use super::{Kind, TypeReport};
use crate::text::{Column, Style, Table, Text, bits, count, grouped};
use crate::{Input, Output, Report};

/// The answer of `memlens layout` with several `--target`s.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Comparison {
    /// What each target gave, in the order asked for.
    pub targets: Vec<Side>,
}

/// The types on one target.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Side {
    /// The target as it was typed.
    pub target: String,
    /// How the source was compiled for it.
    pub input: Input,
    /// Its types.
    pub types: Vec<TypeReport>,
}

/// A line of the table: its label, and a cell for each target that has it.
type Line = (String, Vec<String>);

impl Report for Comparison {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            for side in &self.targets {
                let command = side.input.command.as_deref().unwrap_or_default();
                text.line(Style::Note, &format!("{}: {command}", side.target));
            }
            let mut scalars = Vec::new();
            for versions in self.versions() {
                let Some(first) = versions.iter().flatten().next() else { continue };
                if matches!(first.kind, Kind::Scalar | Kind::Pointer) {
                    scalars.push((
                        first.typedef.clone().unwrap_or_else(|| title(first)),
                        cells(&versions, scalar),
                    ));
                } else {
                    self.write_table(text.end_line(), &title(first), &lines(&versions));
                }
            }
            if !scalars.is_empty() {
                self.write_table(text.end_line(), "size/align", &scalars);
            }
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}

impl Comparison {
    /// For each type, its report on each target.
    fn versions(&self) -> Vec<Vec<Option<&TypeReport>>> {
        let key = |report: &TypeReport| {
            (
                memlens_analysis::names::key(report.typedef.as_ref().unwrap_or(&report.name)),
                report.variable.clone(),
            )
        };
        let mut places = foldhash::HashMap::default();
        let mut versions = Vec::new();
        for (column, side) in self.targets.iter().enumerate() {
            for report in &side.types {
                let row = *places.entry(key(report)).or_insert(versions.len());
                versions.resize(versions.len().max(row + 1), vec![None; self.targets.len()]);
                versions[row][column] = Some(report);
            }
        }
        versions
    }

    fn write_table(&self, text: &mut Text, heading: &str, lines: &[Line]) {
        let columns = vec![Column::Left(56); self.targets.len() + 2];
        let mut table = Table::new(&columns);
        table.cell(Style::Title, heading);
        self.targets.iter().fold(&mut table, |table, side| table.cell(Style::Title, &side.target)).end_row();
        for (label, cells) in lines {
            let differs = cells.iter().any(|cell| *cell != cells[0]);
            table.cell(Style::Plain, "  ").append(label);
            cells.iter().fold(&mut table, |table, cell| {
                table.cell(if differs { Style::Warning } else { Style::Plain }, cell)
            });
            table.cell(Style::Note, if differs { "differs" } else { "" }).end_row();
        }
        table.write(text, 0);
    }
}

fn cells(versions: &[Option<&TypeReport>], cell: impl Fn(&TypeReport) -> String) -> Vec<String> {
    versions.iter().map(|version| version.map_or_else(|| "absent".into(), &cell)).collect()
}

fn scalar(report: &TypeReport) -> String {
    // The range of a one-byte type shows whether it has a sign, which `char` leaves to the target.
    let range = report
        .range
        .as_deref()
        .filter(|_| report.size == Some(1))
        .map(|range| format!(", {}", range_label(range)));
    format!("{}/{}{}", number_label(report.size), number_label(report.align), range.unwrap_or_default())
}

fn lines(versions: &[Option<&TypeReport>]) -> Vec<Line> {
    let mut lines = vec![
        ("size".into(), cells(versions, |report| number_label(report.size))),
        ("align".into(), cells(versions, |report| number_label(report.align))),
        (
            "padding".into(),
            cells(versions, |report| {
                if report.padding_bits % 8 == 0 {
                    grouped(report.padding_bits / 8)
                } else {
                    bits(report.padding_bits)
                }
            }),
        ),
    ];
    let mut members: Vec<Line> = Vec::new();
    for (column, report) in
        versions.iter().enumerate().filter_map(|(column, report)| Some((column, (*report)?)))
    {
        let mut next = 0;
        for (label, cell) in members_of(report) {
            let found =
                members.iter().position(|(known, cells)| *known == label && cells[column] == "absent");
            let row = found.unwrap_or_else(|| {
                members.insert(next, (label, vec!["absent".into(); versions.len()]));
                next
            });
            (members[row].1[column], next) = (cell, row + 1);
        }
    }
    lines.append(&mut members);
    lines
}

fn members_of(report: &TypeReport) -> Vec<(String, String)> {
    let variants = report.body.variants.iter().flat_map(|variant| {
        rows::of_variant(&report.body, variant, false).into_iter().map(|row| (variant.name.as_str(), row))
    });
    let rows = rows::of_body(&report.body).into_iter().map(|row| ("", row)).chain(variants);
    let member = |(variant, row): (&str, rows::Row<'_>)| {
        let (name, in_bits) = match row.part {
            Part::Field(field) => (field_labels(field, report.language).0.into_owned(), field.bitfield),
            Part::Base(base) => (format!("(base {})", type_label(&base.name, report.language)), false),
            Part::Hole(_) | Part::Variant(_) => return None,
        };
        let cell = match row.part.span() {
            (Some(start), Some(size)) if in_bits => {
                format!("at {}:{}, {}", start / 8, start % 8, count(size, "bit"))
            }
            (start, size) => {
                format!(
                    "at {}, size {}",
                    number_label(start.map(|bit| bit / 8)),
                    number_label(size.map(|bits| bits / 8))
                )
            }
        };
        Some((
            format!("{}{variant}{}{name}", "  ".repeat(row.level), if variant.is_empty() { "" } else { " " }),
            cell,
        ))
    };
    rows.filter_map(member).collect()
}
