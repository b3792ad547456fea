//! A type as the page draws it.

use memlens_analysis::layout::owner_of_closure;
use memlens_analysis::names::shorten;
use memlens_analysis::ownership::Owner;
use memlens_model::Language;
use serde::Serialize;

use super::rows::{self, Part, field_labels, largest_wait, type_label};
use super::text::{align_label, origin, range_label, size_label, state_label, title};
use super::{Kind, Role, TypeReport, Variant};
use crate::page::{Links, Row, RowKind, TypeName};
use crate::text::{bits, count};

/// A type in the list.
#[derive(Serialize)]
pub struct Entry {
    /// What links and the address bar call it.
    key: String,
    name: String,
    /// Its name without a keyword or a path, for where there is little room.
    brief: String,
    size: Option<u64>,
    wasted: u64,
    own: bool,
}

/// A type in full.
#[derive(Serialize)]
pub struct Sheet {
    facts: Vec<String>,
    origin: String,
    notes: Vec<String>,
    /// One for a record, and one for each variant of an enum or state of a future.
    layouts: Vec<Layout>,
    /// Each name with its value, as text: not all fit a JSON number.
    enumerators: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Layout {
    title: String,
    facts: Vec<String>,
    /// The tag's bytes, in hex.
    tag: Option<String>,
    rows: Vec<Row>,
}

impl TypeReport {
    /// Its entry and its sheet.
    pub fn for_page(&self, links: &Links) -> (Entry, Sheet) {
        let variable = self.variable.as_ref().map_or_else(String::new, |variable| format!("{variable}: "));
        let entry = Entry {
            key: [&*variable, &self.name].concat(),
            name: variable.clone() + &title(self),
            brief: variable + &brief(self),
            size: self.size,
            wasted: self.wasted_bits / 8,
            own: self.owner == Owner::Own,
        };
        let range = self.range.as_deref().map(|range| format!("It holds {}.", range_label(range)));
        let sheet = Sheet {
            facts: self.facts(),
            origin: origin(self),
            notes: range.into_iter().chain(self.notes.iter().cloned()).collect(),
            layouts: self.layouts(links),
            enumerators: self
                .enumerators
                .iter()
                .map(|each| (each.name.clone(), each.value.to_string()))
                .collect(),
        };
        (entry, sheet)
    }

    fn facts(&self) -> Vec<String> {
        let mut facts = vec![size_label(self)];
        facts.extend(align_label(self));
        facts.extend((self.padding_bits > 0).then(|| bits(self.padding_bits) + " of padding"));
        facts
    }

    fn layouts(&self, links: &Links) -> Vec<Layout> {
        let (body, is_future) = (&self.body, self.kind == Kind::Future);
        if body.variants.is_empty() {
            let mut rows = convert(&rows::of_body(body), self.language, links);
            if rows.is_empty() && self.size > Some(0) {
                let bits = self.size.map(|size| size.saturating_mul(8));
                rows.push(Row { name: title(self), start: Some(0), bits, drawn: true, ..Row::default() });
            }
            return vec![Layout { title: String::new(), facts: Vec::new(), tag: None, rows }];
        }
        let layout = |variant: &Variant| {
            let sets_size = largest_wait(body).is_some_and(|largest| std::ptr::eq(largest, variant));
            let facts = [
                (variant.used > 0).then(|| format!("keeps {}", count(variant.used, "byte"))),
                sets_size.then(|| "the largest state".into()),
            ];
            Layout {
                title: if is_future { state_label(variant) } else { variant.name.clone() },
                facts: facts.into_iter().flatten().collect(),
                tag: variant.tag.clone(),
                rows: convert(&rows::of_variant(body, variant, true), self.language, links),
            }
        };
        if is_future {
            rows::live_states(body).map(layout).collect()
        } else {
            body.variants.iter().map(layout).collect()
        }
    }
}

fn brief(report: &TypeReport) -> String {
    match (report.kind, owner_of_closure(&report.name)) {
        (Kind::Future, Some(function)) => shorten(function) + " (future)",
        (Kind::Closure, Some(function)) => shorten(function) + " (closure)",
        _ => shorten(&type_label(&report.name, report.language)),
    }
}

fn convert(rows: &[rows::Row<'_>], language: Language, links: &Links) -> Vec<Row> {
    let convert = |(row, drawn): (&rows::Row<'_>, bool)| {
        let (start, bits) = row.part.span();
        Row {
            start: start.and_then(|start| start.try_into().ok()),
            bits,
            level: row.level,
            drawn,
            ..describe(row.part, language, links)
        }
    };
    rows.iter().zip(rows::drawn(rows)).map(convert).collect()
}

fn describe(part: Part<'_>, language: Language, links: &Links) -> Row {
    let (kind, name, ty, note) = match part {
        Part::Field(field) => {
            let (name, text) = field_labels(field, language);
            let ty = TypeName { text: text.into_owned(), ..links.name(&field.ty, language) };
            let kind = if field.role == Role::Field { RowKind::Data } else { RowKind::Hidden };
            (kind, name.into_owned(), Some(ty), field.note.clone())
        }
        Part::Base(base) => (
            RowKind::Data,
            rows::base_label(base).into(),
            Some(links.name(&base.name, language)),
            base.note.clone(),
        ),
        Part::Hole(hole) => {
            let kind = if hole.kind == "unused" { RowKind::Spare } else { RowKind::Padding };
            (kind, hole.kind.into(), None, Some(hole.reason.clone()))
        }
        Part::Variant(variant) => (RowKind::Heading, variant.name.clone(), None, None),
    };
    Row { kind, name, ty, note: note.unwrap_or_default(), ..Row::default() }
}
