//! The report of `memlens layout`.

mod build;
mod explain;
mod listing;
mod matches;
pub mod page;
mod picture;
mod rows;
mod summary;
mod targets;
mod text;

use std::sync::Arc;

use memlens_analysis::ownership::Owner;
use memlens_model::Language;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::build::{Builder, Detail, Named};
pub use self::explain::UNDEFINED_TYPE;
pub use self::listing::{Listing, Order, Presentation, arrange};
pub use self::matches::{Match, Matches, Question};
pub(crate) use self::rows::type_label;
pub use self::summary::write_ranking;
pub use self::targets::{Comparison, Side};
pub(crate) use self::text::{origin, title};
use crate::Place;

/// One type.
#[derive(Debug, Serialize, JsonSchema)]
pub struct TypeReport {
    /// Its qualified name, without a keyword. An anonymous type goes by its typedef.
    pub name: String,
    /// What sort of type it is.
    pub kind: Kind,
    /// Whether it has no name of its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
    /// The language that declared it.
    #[serde(serialize_with = "crate::common::serialize_language")]
    #[schemars(with = "String")]
    pub language: Language,
    /// Its size in bytes, unless it is defined nowhere.
    pub size: Option<u64>,
    /// Its alignment in bytes, unless it is defined nowhere.
    pub align: Option<u64>,
    /// How the alignment is known: `stated`, `abi`, `inferred` or `at_least`.
    pub align_basis: &'static str,
    /// The bits that no direct field, base or vtable pointer covers.
    pub padding_bits: u64,
    /// The padding that a last member cannot grow into.
    pub wasted_bits: u64,
    /// The line that declares it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<Place>,
    /// The unit that it was read from; for Rust, a file of its crate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The first member of an archive that describes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The typedef that it was asked for by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typedef: Option<String>,
    /// The variable that it was asked for by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// What it holds.
    #[serde(flatten)]
    pub body: Body,
    /// The named values of a plain enum.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub enumerators: Vec<Enumerator>,
    /// The values of a scalar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Box<Range>>,
    /// The shape of an array. Its `fields` are its elements, or the first few and the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<Box<Array>>,
    /// Sentences about the type as a whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The members that answer a reverse question.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<Match>,
    /// The smallest order of its members, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reorder: Option<Box<crate::reorder::Reorder>>,
    /// Whose code it is.
    #[serde(skip)]
    pub owner: Owner,
    /// Whether a different type in the report has the same name.
    #[serde(skip)]
    pub has_namesake: bool,
}

impl TypeReport {
    /// Takes an alignment from the compiler in place of the one that was derived.
    pub fn state_alignment(&mut self, align: u64) {
        if self.align > Some(align) && !self.notes.iter().any(|note| note.contains(" is packed")) {
            self.notes.push("It is packed: it needs less alignment than its members would.".into());
        }
        (self.align, self.align_basis) = (Some(align), "stated");
    }
}

/// The sorts of type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A struct.
    Struct,
    /// A class.
    Class,
    /// A union.
    Union,
    /// An enum, with or without data.
    Enum,
    /// A Rust tuple.
    Tuple,
    /// A Rust closure.
    Closure,
    /// The state of a Rust async function or block.
    Future,
    /// An array or vector.
    Array,
    /// A number, character or truth value.
    Scalar,
    /// A pointer or reference, thin or fat.
    Pointer,
    /// A function, `void`, or a type that is defined nowhere.
    Incomplete,
}

/// The parts of a type. Offsets count from the start of the listed type, at every depth.
#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Body {
    /// Members, in declaration order.
    pub fields: Vec<Field>,
    /// Direct bases, and the virtual bases of a complete object.
    pub bases: Vec<Base>,
    /// The variants of a Rust enum, or the states of a future.
    pub variants: Vec<Variant>,
    /// Padding, in offset order. That of an anonymous member is listed with the type that holds it.
    pub holes: Vec<Hole>,
}

/// One member.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Field {
    /// Its name, unless it is anonymous or a tag.
    pub name: Option<String>,
    /// Its type.
    #[serde(rename = "type")]
    pub ty: Arc<str>,
    /// `field`, `vptr` or `tag`.
    pub role: Role,
    /// Its first bit, in memory order.
    pub bit_offset: u64,
    /// How many bits it takes, unless its type is defined nowhere.
    pub bit_size: Option<u64>,
    /// Whether it was declared with a width.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bitfield: bool,
    /// What is worth knowing about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// What it holds, if it is anonymous or expanded.
    #[serde(flatten)]
    pub body: Option<Box<Body>>,
}

/// What a member is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The program declared it.
    Field,
    /// It points at a class's vtable.
    Vptr,
    /// It tells an enum's variants apart.
    Tag,
}

/// One base class.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Base {
    /// Its qualified name.
    pub name: Arc<str>,
    /// Its offset in bytes, unless it is virtual and cannot be placed.
    pub offset: Option<u64>,
    /// Whether it is shared by every class that names it.
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
    /// The bytes that it keeps to itself, unless it is defined nowhere.
    pub size: Option<u64>,
    /// What is worth knowing about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// What it holds, if it is expanded.
    #[serde(flatten)]
    pub body: Option<Box<Body>>,
}

/// One variant of an enum, or one state of a future.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Variant {
    /// Its name.
    pub name: String,
    /// The tag's bytes for it, in hex and memory order; none if its data is there instead.
    pub tag: Option<String>,
    /// The bytes that its fields take.
    pub used: u64,
    /// Whether it is the state of a future at an `await`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waiting: bool,
    /// That `await`, if the debug info has its line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaiting: Option<Place>,
    /// Its members.
    pub fields: Vec<Field>,
    /// The bits that it does not use.
    pub holes: Vec<Hole>,
}

/// A stretch of padding.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Hole {
    /// `hole`, `tail`, or `unused` for what only other variants use.
    pub kind: &'static str,
    /// Its first bit.
    pub bit_offset: u64,
    /// Its length.
    pub bit_size: u64,
    /// Why it is there.
    pub reason: String,
}

/// A named value of an enum.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Enumerator {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: Integer,
}

/// A number of up to 128 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Integer {
    /// One with a sign.
    Signed(i128),
    /// One without.
    Unsigned(u128),
}

impl std::fmt::Display for Integer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Signed(number) => number.fmt(out),
            Self::Unsigned(number) => number.fmt(out),
        }
    }
}

/// The least and greatest value, as text: not all fit a JSON number.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Range {
    /// The least.
    pub min: String,
    /// The greatest.
    pub max: String,
}

/// The shape of an array.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Array {
    /// The type of each element.
    pub element: Arc<str>,
    /// The distance between elements, in bytes.
    pub stride: Option<u64>,
    /// The number of elements, unless it is chosen at run time.
    pub count: Option<u64>,
}

/// The name that rustc gives the future that another is waiting for.
const AWAITEE: &str = "__awaitee";
