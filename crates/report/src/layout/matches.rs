//! The answers to `--contains` and `--at-offset`.

use std::io;
use std::sync::Arc;

use memlens_analysis::Types;
use memlens_analysis::layout::Found;
use memlens_model::Language;
use schemars::JsonSchema;
use serde::Serialize;

use super::TypeReport;
use super::rows::{member_label, type_label};
use super::text::{origin, title};
use crate::text::{Column, Style, Table, bits, grouped};
use crate::{Input, Output, Report};

/// The members that answer a question, with the types that hold them.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Matches {
    /// What was read.
    pub input: Input,
    /// What was asked.
    #[serde(flatten)]
    pub question: Question,
    /// The types that hold a match.
    #[serde(skip)]
    #[schemars(!skip)]
    pub types: Vec<TypeReport>,
}

/// A reverse question.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Which members have a type of this name?
    Contains(String),
    /// Which members hold this byte?
    AtOffset(u64),
}

/// A member at any depth, or padding.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Match {
    /// The way to it; for padding, to the record that has it.
    pub path: String,
    /// Its type; padding has none.
    #[serde(rename = "type")]
    pub ty: Option<Arc<str>>,
    /// Its first bit.
    pub bit_offset: u64,
    /// Its size.
    pub bit_size: Option<u64>,
}

impl Match {
    /// Describes what a search found.
    pub fn new(types: &Types<'_>, found: Found) -> Self {
        Self {
            path: found.path,
            ty: found.ty.map(|ty| types.spell(ty)),
            bit_offset: found.bit_offset,
            bit_size: found.bit_size,
        }
    }

    fn path_label(&self, language: Language) -> String {
        if language != Language::Rust {
            return type_label(&self.path, language).into_owned();
        }
        self.path
            .split('.')
            .map(|step| member_label(step).trim_start_matches('.').to_owned())
            .collect::<Vec<_>>()
            .join(".")
    }
}

impl Report for Matches {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        let mut table = Table::new(&[
            Column::Left(40),
            Column::Right,
            Column::Right,
            Column::Left(48),
            Column::Left(40),
            Column::Left(0),
        ]);
        table.headings(&["in", "offset", "size", "member"]);
        for report in &self.types {
            for found in &report.matches {
                let (byte, bit) = (found.bit_offset / 8, found.bit_offset % 8);
                let size = found.bit_size.map_or_else(
                    || "?".into(),
                    |size| if size % 8 == 0 { grouped(size / 8) } else { bits(size) },
                );
                table.cell(Style::Title, &title(report)).number(Style::Plain, byte);
                table
                    .append(&if bit == 0 { String::new() } else { format!(":{bit}") })
                    .cell(Style::Plain, &size);
                let path = found.path_label(report.language);
                match &found.ty {
                    Some(ty) => {
                        table.cell(Style::Plain, &path).cell(Style::Type, &type_label(ty, report.language))
                    }
                    None if path.is_empty() => table.cell(Style::Padding, "(padding)").cell(Style::Type, ""),
                    None => table.cell(Style::Padding, &format!("(padding in {path})")).cell(Style::Type, ""),
                };
                let inside = match self.question {
                    Question::AtOffset(offset) if offset > byte => {
                        format!("byte {} of it", grouped(offset - byte))
                    }
                    _ => String::new(),
                };
                let origin = if report.has_namesake { origin(report) } else { String::new() };
                table.cell(Style::Note, [inside, origin].join("  ").trim()).end_row();
            }
        }
        out.text(|text| {
            self.input.write_compilation(text);
            if !self.types.is_empty() {
                table.write(text, 0);
            }
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "types", &self.types)
    }
}
