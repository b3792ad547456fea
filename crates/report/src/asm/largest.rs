//! The largest functions of a program, for when none is named.

use std::cmp::Reverse;
use std::io;

use memlens_analysis::functions::{Functions, Reader};
use schemars::JsonSchema;
use serde::Serialize;

use super::Hex;
use super::build::shown;
use crate::frame::wording::no_functions;
use crate::text::{Column, Style, Table, count};
use crate::{Input, Output, Place, Report};

/// The functions with the most code.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Largest {
    input: Input,
    function_count: usize,
    code_size: u64,
    functions: Vec<Ranked>,
}

/// A function in the ranking.
#[derive(Debug, Serialize, JsonSchema)]
struct Ranked {
    name: String,
    address: Hex,
    size: u64,
    declared: Option<Place>,
}

impl Largest {
    /// Ranks the `top` largest.
    pub fn new(input: Input, functions: &Functions, top: usize) -> Self {
        let mut sizes: Vec<_> =
            functions.all().iter().map(|each| (each.code.end.0 - each.code.start.0, each)).collect();
        sizes.sort_by_key(|(size, _)| Reverse(*size));
        let reader = Reader::new(functions);
        let ranked = sizes.iter().take(top).map(|&(size, listed)| {
            let heading = reader.heading(listed);
            let declared = heading.prototype.and_then(|prototype| prototype.declared).map(Into::into);
            Ranked {
                name: heading.name.into_owned(),
                address: shown(&functions.code, listed.code.start),
                size,
                declared,
            }
        });
        let code_size = sizes.iter().fold(0u64, |sum, (size, _)| sum.saturating_add(*size));
        Self { input, function_count: sizes.len(), code_size, functions: ranked.collect() }
    }
}

impl Report for Largest {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            self.input.write_compilation(text);
            if self.functions.is_empty() {
                text.line(Style::Note, &no_functions(&self.input));
                return;
            }
            let (functions, bytes) =
                (count(self.function_count as u64, "function"), count(self.code_size, "byte"));
            text.add(Style::Title, &self.input.name)
                .line(Style::Plain, &format!("   {functions} with {bytes} of code, the largest first"));
            let mut table = Table::new(&[Column::Right, Column::Left(60), Column::Left(40)]);
            table.headings(&["bytes", "function"]);
            for each in &self.functions {
                let origin =
                    each.declared.as_ref().map_or_else(|| format!("{:#x}", each.address.0), Place::short);
                table
                    .number(Style::Plain, each.size)
                    .cell(Style::Plain, &each.name)
                    .cell(Style::Note, &origin)
                    .end_row();
            }
            table.write(text, 2);
            text.line(Style::Note, "Name a function to see its instructions, or give --all.");
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}
