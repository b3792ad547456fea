//! The report of `memlens asm`.

mod arrows;
mod build;
mod json;
mod largest;
mod operand;
mod origins;
pub mod page;
mod remarks;
mod sources;
mod text;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::operand::address_table;
use memlens_analysis::functions::{Functions, Listed};
use memlens_analysis::operands::Globals;
pub use memlens_isa::Syntax;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

pub(crate) use self::build::shown;
pub(crate) use self::build::{Describer, instruction_text};
pub use self::largest::Largest;
pub(crate) use self::operand::Memory;
pub(crate) use self::origins::Origins;
use self::remarks::Remarks;
pub use self::sources::{Source, SourceText, Sources};
pub(crate) use self::text::write_source;
use crate::explain::{Syllabus, Teaching};
use crate::frame::wording::{NO_DEBUG_INFO, no_functions};
use crate::text::Style;
use crate::{Input, Output, Place, Report};

/// The instructions of some functions. They are read while the report is written.
pub struct Listings<'r, 'a> {
    /// What they are from.
    pub input: Input,
    /// The program's functions.
    pub functions: &'r Functions<'a>,
    /// Its statics.
    pub globals: &'r Globals<'a>,
    /// The functions to show.
    pub chosen: &'r [&'r Listed],
    /// Sentences on how names led to them.
    pub notes: &'r [String],
    /// How to write x86 instructions.
    pub syntax: Syntax,
    /// Where the text of source lines comes from.
    pub sources: &'r dyn Sources,
    /// Where lessons are given, if instructions are to be explained.
    pub syllabus: Option<&'r Syllabus>,
}

/// The instructions of the chosen functions.
#[derive(Serialize, JsonSchema)]
struct Keys<'r> {
    input: &'r Input,
    /// Whether the program has debug info.
    debug_info: bool,
    /// Sentences on how names led to the functions.
    notes: &'r [String],
}

/// One function.
#[derive(Debug, Serialize, JsonSchema)]
struct Listing<'r> {
    name: String,
    symbol: Option<String>,
    address: Hex,
    /// In an object, the section that addresses count from.
    #[serde(skip_serializing_if = "Option::is_none")]
    section: Option<String>,
    /// The member of an archive that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<Arc<str>>,
    size: u64,
    declared: Option<Place>,
    /// The files that its instructions come from.
    files: Vec<File>,
    /// The calls that were inlined into it, each after the one that it is inside.
    inlined: Vec<Inlined>,
    #[serde(skip)]
    instructions: Vec<Instruction<'r>>,
    /// Their texts, one after another.
    #[serde(skip)]
    texts: String,
    /// Each jump and where it may land, as places in `instructions`, in order.
    #[serde(skip)]
    jumps: Vec<(usize, usize)>,
    /// For each instruction, if they are explained.
    #[serde(skip)]
    teachings: Vec<Option<Box<Teaching>>>,
}

/// A source file of a function.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct File {
    pub path: Arc<str>,
    /// Whether it is `current`, `changed` since the build, or `missing`.
    pub source: Source,
}

/// An inlined call.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Inlined {
    /// The function that was called.
    pub function: Arc<str>,
    /// The place in `files` and the line of the call.
    pub file: Option<u32>,
    pub line: Option<u32>,
    /// The place in `inlined` of the call that this one is inside.
    pub inside: Option<u32>,
}

/// One instruction, without its [`Remarks`]. Those are large, so text is written as they are made.
#[derive(Debug)]
struct Instruction<'r> {
    address: Hex,
    bytes: &'r [u8],
    /// A part of the function's `texts`.
    text: Range<usize>,
    /// Whether that may hold a name from the program.
    has_name: bool,
    /// A place in the function's `files`.
    file: Option<u32>,
    line: Option<u32>,
    /// A place in the function's `inlined`.
    inlined: Option<u32>,
    call: Option<Box<Call>>,
    /// If it starts a part that lies apart from the instruction above, the name of that part.
    part: Option<&'static str>,
}

impl Listing<'_> {
    fn text_of(&self, instruction: &Instruction) -> &str {
        &self.texts[instruction.text.clone()]
    }

    /// The places in `instructions` that one may jump to.
    fn jumps_from(&self, index: usize) -> Vec<usize> {
        let rest = &self.jumps[self.jumps.partition_point(|(from, _)| *from < index)..];
        rest.iter().take_while(|(from, _)| *from == index).map(|(_, to)| *to).collect()
    }

    fn teaching(&self, index: usize) -> Option<&Teaching> {
        self.teachings.get(index)?.as_deref()
    }
}

/// What a call, or a jump out of the function, goes to.
#[derive(Debug, Serialize, JsonSchema)]
struct Call {
    function: Option<String>,
    /// `plt` or `got`.
    #[serde(skip_serializing_if = "Option::is_none")]
    through: Option<&'static str>,
    /// The path of the pointer that it calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pointer: Option<String>,
    /// Whether it is a jump that leaves the function.
    tail: bool,
    /// Whether the instruction's text names the function.
    #[serde(skip)]
    is_in_text: bool,
    /// Where it goes, if that is in this file.
    #[serde(skip)]
    address: Option<memlens_model::Address>,
}

/// An address as it is shown: in an object, from the start of its section.
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "String")]
pub(crate) struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{:#x}", self.0))
    }
}

/// The schema of the JSON of [`Listings`].
pub(crate) fn shape(generator: &mut SchemaGenerator) -> Schema {
    crate::schema::shape_with_list::<Keys, json::Keys>(generator, "functions")
}

impl Report for Listings<'_, '_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            self.input.write_compilation(text);
            self.notes.iter().for_each(|note| _ = text.line(Style::Warning, note).end_line());
            match (self.chosen, self.functions.debug) {
                ([], _) => _ = text.line(Style::Note, &no_functions(&self.input)),
                (_, None) => _ = text.line(Style::Note, NO_DEBUG_INFO).end_line(),
                _ => {}
            }
        })?;
        out.text_of_functions(self.functions, self.chosen, |text, reader, function| {
            self.with_listing(reader, function, |listing, namer| listing.write(namer, text))
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        let keys = Keys { input: &self.input, debug_info: self.functions.debug.is_some(), notes: self.notes };
        out.json_of_functions((&keys, "functions"), self.functions, self.chosen, |reader, function| {
            self.with_listing(reader, function, json::Function::new)
        })
    }
}
