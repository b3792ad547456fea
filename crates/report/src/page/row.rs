//! The one form in which the page gets the parts of a type or a frame.

use serde::Serialize;

use super::TypeName;

/// A line of a table, which may also be a box among the bytes.
#[derive(Default, Serialize)]
pub struct Row {
    pub kind: RowKind,
    pub name: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub ty: Option<TypeName>,
    /// Its first bit, from the start of a type or from a frame's CFA.
    pub start: Option<i64>,
    pub bits: Option<u64>,
    /// How far it is indented.
    pub level: usize,
    /// Whether it gets a box: no other rows break it down, and it is no part of one that has a box.
    pub drawn: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    /// What the program declares.
    #[default]
    Data,
    /// What the compiler adds: a tag, a vtable pointer, a return address.
    Hidden,
    Padding,
    /// Room that only other variants use, or bytes whose use is not known.
    Spare,
    /// The name of a variant, above its members.
    Heading,
}
