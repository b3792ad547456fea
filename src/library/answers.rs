//! What the library answers with. Each type is read from the JSON report, whose keys it has.

use serde::{Deserialize, Deserializer};

/// Which bytes of a type hold which field.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Layout {
    /// Its qualified name, without a keyword such as `struct`.
    pub name: String,
    /// Its size in bytes, unless it is defined nowhere.
    pub size: Option<u64>,
    /// Its alignment in bytes, unless it is defined nowhere.
    pub align: Option<u64>,
    /// The bits that no direct field, base or vtable pointer covers.
    pub padding_bits: u64,
    /// Its own members, by offset.
    pub fields: Vec<Field>,
    /// Its base classes.
    pub bases: Vec<Base>,
    /// The variants of a Rust enum, or the states of a future.
    pub variants: Vec<Variant>,
    /// The gaps between and after its members.
    pub holes: Vec<Hole>,
}

impl Layout {
    /// Its member of this name, which may be within an anonymous struct or union.
    pub fn field(&self, name: &str) -> Option<&Field> {
        find(&self.fields, name)
    }
}

fn find<'f>(fields: &'f [Field], name: &str) -> Option<&'f Field> {
    fields.iter().find_map(|field| match &field.name {
        Some(own) => (own == name).then_some(field),
        None => find(&field.fields, name),
    })
}

/// A member of a type.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Its name, unless it is anonymous.
    pub name: Option<String>,
    /// How its type is spelled.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Where it starts, in bits from the start of the [`Layout`].
    pub bit_offset: u64,
    /// Its size in bits, if that is known.
    pub bit_size: Option<u64>,
    /// The members of an anonymous struct or union.
    #[serde(default)]
    pub fields: Vec<Field>,
}

impl Field {
    /// The byte in which it starts.
    pub fn offset(&self) -> u64 {
        self.bit_offset / 8
    }
}

/// A base class.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Base {
    /// Its qualified name.
    pub name: String,
    /// Its offset in a complete object, if that is known.
    pub offset: Option<u64>,
    /// Whether it is a virtual base.
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
}

/// A variant of an enum.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Variant {
    /// Its name.
    pub name: String,
    /// Its members.
    pub fields: Vec<Field>,
}

/// Bits that no member covers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Hole {
    /// Where they start.
    pub bit_offset: u64,
    /// How many they are.
    pub bit_size: u64,
    /// Why they are there, for people to read.
    pub reason: String,
}

/// A variable that lives as long as the program, or as a thread.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Static {
    /// Its qualified name.
    pub name: String,
    /// The function that it is declared in, if any.
    pub function: Option<String>,
    /// How its type is spelled, if debug info describes it.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// The section that holds it, such as `.bss`.
    pub section: String,
    /// Its address as linked; in an object, its offset in the section. A thread-local has none.
    #[serde(deserialize_with = "address")]
    pub address: Option<u64>,
    /// Its size in bytes.
    pub size: u64,
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let parse = |text: String| u64::from_str_radix(text.trim_start_matches("0x"), 16);
    Option::deserialize(deserializer)?.map(parse).transpose().map_err(serde::de::Error::custom)
}

/// A function's stack frame.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// The function's qualified name.
    pub function: String,
    /// The bytes from the canonical frame address down to the lowest stack pointer.
    pub size: u64,
    /// Whether `size` is only the most that it can be, because on i386 a callee may pop its arguments.
    #[serde(default)]
    pub upper_bound: bool,
    /// Whether it grows further at run time, by `alloca` or a variable-length array.
    pub dynamic: bool,
    /// What its bytes hold.
    pub slots: Vec<Slot>,
}

/// Some bytes of a frame.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Slot {
    /// One of `variable`, `return_address`, `saved_register`, `canary`, `temporary`, `outgoing`, `dynamic`,
    /// `unused` and `unknown`.
    pub kind: String,
    /// The name of the variable, if it is one.
    pub name: Option<String>,
    /// Where it starts, from the canonical frame address.
    pub cfa_offset: i64,
    /// Its size in bytes.
    pub size: u64,
}
