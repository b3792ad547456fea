//! The report of `memlens frame`.

mod build;
mod kind;
mod members;
pub(crate) mod page;
mod ranking;
mod text;
pub(crate) mod wording;

use std::io;
use std::sync::Arc;

use memlens_analysis::functions::{Functions, Listed};
use memlens_model::Language;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use self::build::Detail;
pub(crate) use self::kind::Kind;
pub use self::ranking::Largest;
pub(crate) use self::ranking::SummaryKeys;
pub(crate) use self::text::title;
use crate::layout::Body;
use crate::text::Style;
use crate::{Input, Output, Place, Report};

/// Some functions' frames in full. They are read while they are written.
pub struct Frames<'f, 'a> {
    /// What they are read from.
    pub input: Input,
    /// The program's functions.
    pub functions: &'f Functions<'a>,
    /// Those to show.
    pub chosen: &'f [&'f Listed],
    /// Sentences on how they were chosen.
    pub notes: &'f [String],
    /// How many levels of members are shown, unless that is left to each variable's size.
    pub depth: Option<usize>,
}

/// The frames of the chosen functions.
#[derive(Serialize, JsonSchema)]
struct Keys<'k> {
    input: &'k Input,
    /// Whether the program has debug info.
    debug_info: bool,
    /// Sentences on how the functions were chosen.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'k [String],
}

/// One function's frame.
#[derive(Debug, Serialize, JsonSchema)]
struct FrameReport {
    function: String,
    symbol: Option<String>,
    /// Absent in an object, where no address has been chosen yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    declared: Option<Place>,
    /// The member of an archive that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<Arc<str>>,
    /// From the CFA to the lowest stack pointer.
    size: u64,
    /// Whether `size` is only the most that it can be, because a callee may pop its arguments.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    upper_bound: bool,
    /// Whether it grows by an amount that is known only at run time.
    dynamic: bool,
    /// How many bytes are in use below the stack pointer.
    red_zone: u64,
    /// What the stack pointer is rounded down to a multiple of.
    #[serde(skip_serializing_if = "Option::is_none")]
    realigned_to: Option<u64>,
    /// The registers that point into it, first the one that places count from, last the stack pointer at its lowest.
    pointers: Vec<Pointer>,
    /// Every byte of the frame is in one of them.
    slots: Vec<Slot>,
    /// The variables that have no slot.
    elsewhere: Vec<Elsewhere>,
    arrays: Vec<Array>,
    notes: Vec<String>,
    /// How many variables of inlined functions were left out of `elsewhere`.
    #[serde(skip)]
    omitted: u64,
    #[serde(skip)]
    language: Language,
}

/// A register, and where in the frame it points.
#[derive(Debug, Serialize, JsonSchema)]
struct Pointer {
    register: String,
    cfa_offset: i64,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Slot {
    kind: Kind,
    name: Option<String>,
    /// From the canonical frame address, so negative for the frame's own.
    cfa_offset: i64,
    size: u64,
    /// Its first byte as the code writes it.
    place: Operand,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    ty: Option<Arc<str>>,
    /// The register that it saves.
    #[serde(skip_serializing_if = "Option::is_none")]
    register: Option<String>,
    /// If only a part of the variable is here, where that starts in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    part_offset: Option<u64>,
    /// The inlined function whose variable it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    inlined: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    declared: Option<Place>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    parameter: bool,
    /// Whether other variables use its bytes too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    shared: bool,
    /// Whether it lies below a realigned stack pointer, so that `cfa_offset` is only the lowest possible.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    realigned: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
    #[serde(flatten)]
    members: Option<Box<Body>>,
}

/// A place as a register and an offset: `rbp-0x14`, `sp+24`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String")]
struct Operand {
    register: Arc<str>,
    offset: i64,
    hexadecimal: bool,
}

/// A variable without a slot.
#[derive(Debug, Serialize, JsonSchema)]
struct Elsewhere {
    name: String,
    #[serde(rename = "type")]
    ty: Arc<str>,
    /// `register`, `pointer`, `static`, `constant`, `computed`, `empty`, `optimised_out` or `unknown`.
    location: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    registers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inlined: Option<Arc<str>>,
}

/// An array, with the distances from its first byte to what lies near it.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "LocalArray")]
struct Array {
    path: String,
    cfa_offset: i64,
    size: u64,
    /// What lies next at higher addresses.
    above: Option<Neighbour>,
    /// What lies next at lower addresses.
    below: Option<Neighbour>,
    /// The distance from its start to the canary.
    canary: Option<i64>,
    /// The distance from its start to the return address.
    return_address: Option<i64>,
}

/// What lies beside an array.
#[derive(Debug, Serialize, JsonSchema)]
struct Neighbour {
    path: String,
    distance: i64,
}

/// The schema of the JSON of [`Frames`].
pub(crate) fn shape(generator: &mut SchemaGenerator) -> Schema {
    crate::schema::shape_with_list::<Keys, FrameReport>(generator, "frames")
}

impl Report for Frames<'_, '_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            self.input.write_compilation(text);
            for note in self.notes {
                text.line(Style::Warning, note).end_line();
            }
            if self.chosen.is_empty() {
                text.line(Style::Note, &wording::no_functions(&self.input));
            } else if self.functions.debug.is_none() {
                text.line(Style::Note, wording::NO_DEBUG_INFO).end_line();
            }
        })?;
        let detail = Detail { depth: self.depth, inlined_outsiders: false };
        out.text_of_functions(self.functions, self.chosen, |text, reader, function| {
            FrameReport::new(reader, function, detail)?.write(text, self.depth);
            Some(())
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        let keys = Keys { input: &self.input, debug_info: self.functions.debug.is_some(), notes: self.notes };
        let detail = Detail { depth: self.depth, inlined_outsiders: true };
        out.json_of_functions((&keys, "frames"), self.functions, self.chosen, |reader, function| {
            FrameReport::new(reader, function, detail)
        })
    }
}
