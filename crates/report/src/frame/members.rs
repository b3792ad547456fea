//! A variable's members and holes as rows.

use memlens_analysis::names::tuple_index;

use crate::layout::{Body, Field, Role};

/// A variable is opened as deep as this many rows allow. If even its own members take more than twice as
/// many, it is one row.
const MAX_ROWS: usize = 12;

/// A member that is not opened further, or a hole.
pub struct Member<'b> {
    /// The way from the variable to it, or for a hole, to the record that has it.
    pub path: String,
    /// Its type; a hole has none.
    pub ty: Option<&'b str>,
    pub bit_offset: u64,
    pub bit_size: Option<u64>,
    /// Why a hole is there.
    pub reason: &'b str,
}

/// The rows of a variable, from the highest down. Unless it is to be opened `fully`, they are few.
pub fn rows<'b>(name: &str, body: &'b Body, fully: bool) -> Vec<Member<'b>> {
    let at_depth = |depth| {
        let mut rows = Vec::new();
        add(name, body, depth, fully, &mut rows);
        rows
    };
    let mut rows = at_depth(usize::MAX);
    if !fully && rows.len() > MAX_ROWS {
        rows = Some(at_depth(1)).filter(|rows| rows.len() <= MAX_ROWS).unwrap_or_else(|| at_depth(0));
        rows.truncate(if rows.len() > 2 * MAX_ROWS { 0 } else { rows.len() });
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.bit_offset));
    rows
}

fn add<'b>(path: &str, body: &'b Body, depth: usize, fully: bool, rows: &mut Vec<Member<'b>>) {
    // Which members an enum has depends on its value.
    if !body.variants.is_empty() {
        return;
    }
    for base in body.bases.iter().filter(|base| base.size != Some(0)) {
        match (&base.body, base.offset) {
            (Some(inner), _) if !inner.fields.is_empty() || !inner.bases.is_empty() => {
                add(path, inner, depth, fully, rows)
            }
            (_, Some(offset)) => rows.push(Member {
                path: format!("{path} (base)"),
                ty: Some(&base.name),
                bit_offset: offset.saturating_mul(8),
                bit_size: base.size.map(|size| size.saturating_mul(8)),
                reason: "",
            }),
            (_, None) => {}
        }
    }
    for field in body.fields.iter().filter(|field| field.bit_size != Some(0)) {
        let path = match (&field.name, field.role) {
            (_, Role::Vptr) => format!("{path} (vtable pointer)"),
            (Some(index), _) if index.starts_with('[') => format!("{path}{index}"),
            (Some(name), _) => format!("{path}.{}", tuple_index(name)),
            (None, _) => path.to_owned(),
        };
        match &field.body {
            Some(inner) if field.name.is_none() => add(&path, inner, depth, fully, rows),
            Some(inner) if depth > 0 && inner.variants.is_empty() && (fully || has_several_parts(inner)) => {
                add(&path, inner, depth - 1, fully, rows)
            }
            _ => rows.push(Member {
                path,
                ty: Some(&field.ty),
                bit_offset: field.bit_offset,
                bit_size: field.bit_size,
                reason: "",
            }),
        }
    }
    let hole = |hole: &'b crate::layout::Hole| Member {
        path: path.to_owned(),
        ty: None,
        bit_offset: hole.bit_offset,
        bit_size: Some(hole.bit_size),
        reason: &hole.reason,
    };
    rows.extend(body.holes.iter().map(hole));
}

/// Whether opening a member would show more than one thing. A mere wrapper is better known by its own name.
fn has_several_parts(body: &Body) -> bool {
    let fields = || body.fields.iter().filter(|field| field.bit_size != Some(0));
    let bases = || body.bases.iter().filter(|base| base.size != Some(0));
    let is_split = |field: &Field| field.body.as_deref().is_some_and(has_several_parts);
    body.variants.is_empty()
        && (fields().count() + bases().count() > 1
            || fields().any(is_split)
            || bases().any(|base| base.body.as_deref().is_some_and(has_several_parts)))
}
