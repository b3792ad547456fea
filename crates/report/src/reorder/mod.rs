//! The report of `memlens layout --reorder`.

mod source;

use std::cmp::Reverse;
use std::io;

use memlens_analysis::Types;
use memlens_analysis::layout::{Layout, Role};
use memlens_analysis::reorder::{Advice, Instances, Refusal, advise};
use memlens_model::TypeId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::layout::{TypeReport, origin, title};
use crate::text::{Column, Style, Table, Text, count, cut, grouped, list};
use crate::{Input, Output, Report};

/// How many members a one-line hint lists.
const MAX_HINTED: usize = 6;
const MAX_TITLE: usize = 60;

/// The smallest order of a record's members.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Reorder {
    /// The members' names, in that order; an anonymous member has none.
    pub order: Vec<Option<String>>,
    /// The record's size in that order.
    pub size: u64,
    /// How many members have to be moved.
    pub moves: usize,
    /// The bytes that each instance saves.
    pub saving: u64,
    /// The saving times the instances below, or once if there are none.
    pub worth: u64,
    /// How many instances statics hold, at any depth.
    pub in_statics: u64,
    /// How many other types hold directly.
    pub in_types: u64,
    /// The members' declarations, in that order.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// Why the order stays as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Reorder {
    /// The advice for a type, if it is a record.
    pub fn new(types: &Types<'_>, id: TypeId, instances: Instances) -> Option<Self> {
        let layout = types.layout(id)?;
        let advised = advise(types, &layout);
        let declared = (0..layout.fields.len()).filter(|&index| layout.fields[index].role == Role::Field);
        let unchanged =
            || Advice { order: declared.map(|index| (index, false)).collect(), size: layout.size };
        let advice = advised.clone().unwrap_or_else(|_| unchanged());
        let saving = layout.size - advice.size;
        Some(Self {
            order: advice
                .order
                .iter()
                .map(|(index, _)| layout.fields[*index].name.as_deref().map(str::to_owned))
                .collect(),
            size: advice.size,
            moves: advice.order.iter().filter(|(_, moved)| *moved).count(),
            saving,
            worth: saving.saturating_mul(instances.in_statics.saturating_add(instances.in_types).max(1)),
            in_statics: instances.in_statics,
            in_types: instances.in_types,
            source: if saving > 0 { source::members(types, &layout, &advice) } else { String::new() },
            reason: advised.err().map(|refusal| reason(&layout, refusal)),
        })
    }

    /// One sentence for the plain layout of a type that could be smaller.
    pub fn hint(&self) -> Option<String> {
        let names: Option<Vec<&str>> = self.order.iter().map(Option::as_deref).collect();
        let size = count(self.size, "byte");
        (self.saving > 0).then(|| match names.filter(|names| names.len() <= MAX_HINTED) {
            Some(names) => format!("Ordered {} it takes {size}.", names.join(", ")),
            None => {
                format!("With {} moved it takes {size}: see --reorder.", count(self.moves as u64, "member"))
            }
        })
    }

    fn instances(&self) -> String {
        let counts = [(self.in_statics, "in statics"), (self.in_types, "in other types")];
        let parts: Vec<_> = counts
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, place)| format!("{} {place}", grouped(*number)))
            .collect();
        parts.join(", ")
    }
}

fn reason(layout: &Layout<'_>, refusal: Refusal) -> String {
    match refusal {
        Refusal::Smallest => "No order of its members is smaller.".into(),
        Refusal::Union => "A union's members overlap in any order.".into(),
        Refusal::HasEmpty => {
            "No advice: it has an empty base or member, whose place follows rules of its own.".into()
        }
        Refusal::Unexplained => {
            "No advice: something that debug info omits, such as an unnamed bitfield, shapes it.".into()
        }
        Refusal::Rustc => {
            let most =
                layout.variants.iter().map(|variant| variant.used_bits()).max().filter(|most| *most > 0);
            let largest = layout.variants.iter().filter(|variant| Some(variant.used_bits()) == most);
            let name = |variant: &memlens_analysis::layout::VariantLayout<'_>| match &variant.line {
                Some(line) if variant.is_waiting() => {
                    format!("the await at {}:{}", line.file_name(), line.line)
                }
                Some(_) => "its arguments".into(),
                None => format!("the variant {}", variant.name),
            };
            let mut names: Vec<_> = largest.take(3).map(name).collect();
            names.dedup();
            let setter = most.map(|bits| {
                format!(" Its size is set by {}, with {}.", list(&names, "and"), count(bits / 8, "byte"))
            });
            "rustc orders its fields itself.".to_owned() + &setter.unwrap_or_default()
        }
    }
}

/// Types with their smallest orders, the most valuable first.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Reordering {
    input: Input,
    /// How many of the chosen types could be smaller.
    total: usize,
    #[serde(skip)]
    #[schemars(!skip)]
    types: Vec<TypeReport>,
    #[serde(skip)]
    is_ranking: bool,
}

impl Reordering {
    /// With `top`, a ranking of that many; otherwise each type with its source.
    pub fn new(input: Input, mut types: Vec<TypeReport>, top: Option<usize>) -> Self {
        let worth = |report: &TypeReport| report.reorder.as_ref().map_or(0, |reorder| reorder.worth);
        types.sort_by_key(|report| (report.owner, Reverse(worth(report))));
        let total = types.iter().filter(|report| worth(report) > 0).count();
        if let Some(top) = top {
            types.retain(|report| worth(report) > 0);
            types.truncate(top);
        }
        Self { input, total, types, is_ranking: top.is_some() }
    }

    fn write_ranking(&self, text: &mut Text) {
        let found = format!("{} could be smaller", count(self.total as u64, "type"));
        text.add(Style::Title, &self.input.name).pad(3).line(Style::Plain, &found);
        if self.types.is_empty() {
            return;
        }
        let mut table = Table::new(&[
            Column::Right,
            Column::Right,
            Column::Right,
            Column::Left(MAX_TITLE),
            Column::Left(48),
            Column::Left(0),
        ]);
        table.headings(&["worth", "bytes", "moves", "type", "instances"]);
        for (report, reorder) in
            self.types.iter().filter_map(|report| Some((report, report.reorder.as_ref()?)))
        {
            table
                .number(Style::Padding, reorder.worth)
                .cell(Style::Plain, &sizes(reorder))
                .number(Style::Plain, reorder.moves as u64);
            table.cell(Style::Type, &cut(&title(report), MAX_TITLE)).cell(Style::Plain, &reorder.instances());
            table.cell(Style::Note, &origin(report)).end_row();
        }
        table.write(text, 2);
        text.line(
            Style::Note,
            "Worth is the bytes saved times the instances; those on the heap and stack are not counted.",
        );
        text.line(Style::Note, "Name a type to get its members in the new order.");
    }
}

fn sizes(reorder: &Reorder) -> String {
    format!("{} -> {}", grouped(reorder.size + reorder.saving), grouped(reorder.size))
}

fn write_advice(text: &mut Text, report: &TypeReport) {
    let Some(reorder) = &report.reorder else { return };
    let facts = match reorder.saving {
        0 => count(reorder.size, "byte"),
        _ => format!("{} bytes, by moving {}", sizes(reorder), count(reorder.moves as u64, "member")),
    };
    let origin = origin(report);
    text.add(Style::Title, &title(report))
        .pad(3)
        .plain(&facts)
        .pad(if origin.is_empty() { 0 } else { 3 })
        .line(Style::Note, &origin);
    for line in reorder.source.lines() {
        text.pad(4).line(Style::Plain, line);
    }
    if let Some(reason) = &reorder.reason {
        text.pad(2).line(Style::Note, reason);
    } else if reorder.worth > reorder.saving {
        text.pad(2).line(
            Style::Note,
            &format!("Worth {}, with {}.", count(reorder.worth, "byte"), reorder.instances()),
        );
    }
    text.end_line();
}

impl Report for Reordering {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| self.input.write_compilation(text))?;
        if self.is_ranking {
            return out.text(|text| self.write_ranking(text));
        }
        out.text_of_each(&self.types, write_advice)?;
        out.text(|text| {
            let caution = "A new order changes the ABI, the meaning of positional initialisers and the order of construction.";
            text.line(Style::Note, if self.total > 0 { caution } else { "Nothing here gets smaller in another order." });
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "types", &self.types)
    }
}
