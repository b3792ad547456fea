//! A list of types: its order, and how it is shown.

use std::cmp::Reverse;
use std::hash::Hash;
use std::io;

use foldhash::HashSet;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use super::summary::{write_ranking, write_scalars};
use super::text::write_type;
use super::{Kind, TypeReport};
use crate::text::{Style, count, grouped};
use crate::{Input, Output, Report};

/// The answer of `memlens layout`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Listing {
    /// What was read.
    pub input: Input,
    /// How many types there are before a ranking is cut short.
    pub total: usize,
    /// The types.
    #[serde(skip)]
    #[schemars(!skip)]
    pub types: Vec<TypeReport>,
    /// How the text shows them.
    #[serde(skip)]
    pub presentation: Presentation,
    /// The size of a cache line, in bytes.
    #[serde(skip)]
    pub cache_line: u64,
}

/// How a list of types is shown as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presentation {
    /// Each in full.
    Full,
    /// One line each, in this order.
    Ranking(Order),
    /// A table of sizes, alignments and ranges.
    Scalars,
}

/// An order for types. In all but the first, the user's own come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// As they were found.
    Given,
    /// By the lines that declare them.
    Source,
    /// By name.
    Name,
    /// The largest first.
    Size,
    /// The most wasted bytes first.
    Padding,
}

/// Merges the types that read the same, marks the namesakes that remain, and sorts them.
pub fn arrange(types: Vec<TypeReport>, order: Order) -> Vec<TypeReport> {
    let mut indexes: Vec<usize> = (0..types.len()).collect();
    indexes.par_sort_by_key(|&index| &types[index].name);
    let mut kept: Vec<(usize, bool)> = Vec::with_capacity(types.len());
    for namesakes in indexes.chunk_by(|&a, &b| types[a].name == types[b].name) {
        let first = kept.len();
        let mut seen = HashSet::default();
        let distinct =
            namesakes.iter().filter(|&&index| namesakes.len() == 1 || seen.insert(reading(&types[index])));
        kept.extend(distinct.map(|&index| (index, false)));
        let shared = kept[first..].iter().any(|&(other, _)| {
            types[other].variable == types[kept[first].0].variable && other != kept[first].0
        });
        kept[first..].iter_mut().for_each(|(_, has_namesake)| *has_namesake = shared);
    }
    match order {
        Order::Given => kept.sort_unstable(),
        Order::Source => kept.sort_by_key(|&(index, _)| {
            let report = &types[index];
            (report.owner, report.declared.as_ref().map(|place| (&place.file, place.line)), index)
        }),
        Order::Name => kept.sort_by_key(|&(index, _)| types[index].owner),
        Order::Size => kept.sort_by_key(|&(index, _)| (types[index].owner, Reverse(types[index].size))),
        Order::Padding => {
            kept.sort_by_key(|&(index, _)| (types[index].owner, Reverse(types[index].wasted_bits)))
        }
    }
    let mut types: Vec<Option<TypeReport>> = types.into_iter().map(Some).collect();
    kept.into_iter()
        .filter_map(|(index, has_namesake)| Some(TypeReport { has_namesake, ..types[index].take()? }))
        .collect()
}

/// All that tells a type from its namesakes.
fn reading(report: &TypeReport) -> impl Hash + Eq {
    let TypeReport { size, align, variable, body, enumerators, range, array, .. } = report;
    (size, align, variable, body, enumerators, range, array)
}

impl Report for Listing {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        if self.types.is_empty() {
            return Ok(());
        }
        out.text(|text| self.input.write_compilation(text))?;
        let are_scalars = self.types.len() > 1
            && self.types.iter().all(|report| {
                matches!(report.kind, Kind::Scalar | Kind::Pointer) && report.body.fields.is_empty()
            });
        match self.presentation {
            Presentation::Ranking(order) => out.text(|text| self.write_ranking(text, order)),
            Presentation::Full if !are_scalars => {
                let (first, rest) = self.types.split_at(1);
                out.text(|text| write_type(text, &first[0], self.cache_line))?;
                out.text_of_each(rest, |text, report| write_type(text.end_line(), report, self.cache_line))
            }
            Presentation::Full | Presentation::Scalars => out.text(|text| write_scalars(text, &self.types)),
        }
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "types", &self.types)
    }
}

impl Listing {
    fn write_ranking(&self, text: &mut crate::text::Text, order: Order) {
        let order = match order {
            Order::Size => ", the largest first",
            Order::Padding => ", the most padding first",
            _ => "",
        };
        text.add(Style::Title, &self.input.name)
            .pad(3)
            .plain(&count(self.total as u64, "type"))
            .plain(order)
            .end_line();
        write_ranking(text, &self.types);
        let more = (self.total - self.types.len()) as u64;
        if more > 0 {
            text.add(
                Style::Note,
                &format!("{} more: use --top N, --sort, --file or --crate. ", grouped(more)),
            );
        }
        text.line(Style::Note, "Name a type to see its bytes, or see them all with --all.");
    }
}
