//! A type's parts as rows, in the order in which they are read.

use std::borrow::Cow;

use memlens_analysis::layout::owner_of_closure;
use memlens_analysis::names::{shorten, shorten_cpp, tuple_index};
use memlens_model::Language;

use super::{AWAITEE, Base, Body, Field, Hole, Role, Variant};

/// One line of a type's table.
#[derive(Clone, Copy)]
pub struct Row<'r> {
    pub part: Part<'r>,
    /// How far it is indented.
    pub level: usize,
    /// Whether the rows that follow break it down, so that a picture should draw those instead.
    pub is_opened: bool,
}

#[derive(Clone, Copy)]
pub enum Part<'r> {
    Field(&'r Field),
    Base(&'r Base),
    Hole(&'r Hole),
    /// The heading of a nested enum's variant.
    Variant(&'r Variant),
}

impl Part<'_> {
    /// Its first bit and its size.
    pub fn span(self) -> (Option<u64>, Option<u64>) {
        let bits = |bytes: Option<u64>| bytes.map(|bytes| bytes.saturating_mul(8));
        match self {
            Self::Field(field) => (Some(field.bit_offset), field.bit_size),
            Self::Base(base) => (bits(base.offset), bits(base.size)),
            Self::Hole(hole) => (Some(hole.bit_offset), Some(hole.bit_size)),
            Self::Variant(_) => (None, None),
        }
    }
}

/// For each row, whether a picture draws it: not if it is broken down, nor inside a row that is drawn whole.
pub fn drawn(rows: &[Row<'_>]) -> impl Iterator<Item = bool> {
    rows.iter().scan(usize::MAX, |whole_level, row| {
        let is_inside = row.level > *whole_level;
        if !is_inside {
            *whole_level = if row.is_opened { usize::MAX } else { row.level };
        }
        Some(!is_inside && !row.is_opened)
    })
}

/// The rows of a record, without the variants of an enum.
pub fn of_body(body: &Body) -> Vec<Row<'_>> {
    let mut rows = Vec::with_capacity(body.fields.len() + body.holes.len());
    let fields = body.fields.iter().map(Part::Field);
    add_parts(&mut rows, body.bases.iter().map(Part::Base).chain(fields), &body.holes, 0);
    rows
}

/// The rows of one variant, with the enum's tag if the variant sets it.
pub fn of_variant<'r>(body: &'r Body, variant: &'r Variant, with_holes: bool) -> Vec<Row<'r>> {
    let mut rows = Vec::new();
    let tag = body.fields.iter().filter(|_| variant.tag.is_some() && with_holes);
    add_parts(
        &mut rows,
        tag.chain(&variant.fields).map(Part::Field),
        if with_holes { &variant.holes } else { &[] },
        0,
    );
    rows
}

fn add_parts<'r>(
    rows: &mut Vec<Row<'r>>,
    parts: impl Iterator<Item = Part<'r>>,
    holes: &'r [Hole],
    level: usize,
) {
    let mut parts: Vec<Part<'r>> = parts.collect();
    // What takes no room comes before what starts at the same place.
    parts.sort_by_key(|part| (part.span().0.unwrap_or(u64::MAX), part.span().1 != Some(0)));
    let first = rows.len();
    for part in parts {
        let body = match part {
            Part::Field(field) => field.body.as_deref(),
            Part::Base(base) => base.body.as_deref(),
            _ => None,
        };
        let is_opened =
            body.is_some_and(|body| body.variants.is_empty() && body.fields.len() + body.bases.len() > 0);
        rows.push(Row { part, level, is_opened });
        if let Some(body) = body {
            add_nested(rows, body, level + 1);
        }
    }
    add_holes(rows, first, holes, level);
}

fn add_nested<'r>(rows: &mut Vec<Row<'r>>, body: &'r Body, level: usize) {
    if let Some(state) = largest_wait(body) {
        return add_parts(rows, state.fields.iter().map(Part::Field), &[], level);
    }
    let fields = body.fields.iter().map(Part::Field);
    let holes = if body.variants.is_empty() { &body.holes[..] } else { &[] };
    add_parts(rows, body.bases.iter().map(Part::Base).chain(fields), holes, level);
    for variant in body.variants.iter().filter(|variant| !variant.fields.is_empty()) {
        rows.push(Row { part: Part::Variant(variant), level, is_opened: true });
        add_parts(rows, variant.fields.iter().map(Part::Field), &[], level + 1);
    }
}

/// Puts each hole after the last row that starts before it: a union's rows go back and forth.
fn add_holes<'r>(rows: &mut Vec<Row<'r>>, first: usize, holes: &'r [Hole], level: usize) {
    if holes.is_empty() {
        return;
    }
    let mut parts = rows.split_off(first);
    let mut merged = Vec::with_capacity(parts.len() + holes.len());
    for hole in holes.iter().rev() {
        let follows = |row: &mut Row<'_>| match row.part.span() {
            (Some(start), size) => start > hole.bit_offset || start == hole.bit_offset && size != Some(0),
            (None, _) => matches!(row.part, Part::Base(_)),
        };
        merged.extend(std::iter::from_fn(|| parts.pop_if(follows)));
        let next_level = merged.last().map_or(level, |next: &Row<'_>| next.level);
        merged.push(Row { part: Part::Hole(hole), level: next_level, is_opened: false });
    }
    rows.extend(parts.into_iter().chain(merged.into_iter().rev()));
}

/// The state that sets a future's size, if it ever waits.
pub fn largest_wait(body: &Body) -> Option<&Variant> {
    body.variants.iter().filter(|state| state.waiting).rev().max_by_key(|state| state.used)
}

/// The states of a future that hold something: once it has returned or panicked, nothing in it can be used.
pub fn live_states(body: &Body) -> impl Iterator<Item = &Variant> {
    body.variants.iter().filter(|state| state.waiting || state.name == "Unresumed")
}

/// What a base's row says in its name column.
pub fn base_label(base: &Base) -> &'static str {
    if base.is_virtual { "(virtual base)" } else { "(base)" }
}

/// A member's name as the source has it: rustc writes `__0` for `.0`, and `_ref__x` for a borrowed capture.
pub fn member_label(name: &str) -> Cow<'_, str> {
    match (tuple_index(name), name.strip_prefix("_ref__")) {
        (index, _) if index != name => format!(".{index}").into(),
        (_, Some(captured)) => format!("&{}", captured.replace("__", ".")).into(),
        _ => name.into(),
    }
}

/// A type's name without what people leave out.
pub fn type_label(name: &str, language: Language) -> Cow<'_, str> {
    match language {
        Language::Rust if name.contains(':') => shorten(name).into(),
        Language::Cpp if name.contains('<') => shorten_cpp(name).into(),
        _ => name.into(),
    }
}

/// What a field's row says in its name and type columns.
pub fn field_labels(field: &Field, language: Language) -> (Cow<'_, str>, Cow<'_, str>) {
    let ty = || without_long_scope(type_label(&field.ty, language));
    match (field.role, field.name.as_deref()) {
        (Role::Vptr, _) => ("(vptr)".into(), "".into()),
        (Role::Tag, _) => ("(tag)".into(), ty()),
        (_, None) => (format!("({})", field.ty.trim_end_matches(" {...}")).into(), "".into()),
        (_, Some(AWAITEE)) => {
            match owner_of_closure(&field.ty).filter(|_| field.ty.contains("::{async_fn_env")) {
                Some(function) => ("(awaiting)".into(), format!("{}(..)", shorten(function)).into()),
                None => ("(awaiting)".into(), ty()),
            }
        }
        (_, Some(name)) if language == Language::Rust => (member_label(name), ty()),
        (_, Some(name)) => (name.into(), ty()),
    }
}

/// A member's type is often declared in the very template that is being shown: `std::map<...>::key_type`.
fn without_long_scope(label: Cow<'_, str>) -> Cow<'_, str> {
    const MAX_ARGUMENTS: usize = 24;
    match (label.find('<'), label.rfind('>')) {
        (Some(open), Some(close))
            if close > open + MAX_ARGUMENTS
                && label[close..].starts_with(">::")
                && !label[..close].contains('(') =>
        {
            [&label[..=open], "...", &label[close..]].concat().into()
        }
        _ => label,
    }
}
