//! One static, as the report holds it.

use std::borrow::Cow;
use std::sync::Arc;

use memlens_analysis::names::shorten;
use memlens_analysis::statics::{Description, Reason, Static, StaticKind, Statics};
use memlens_model::{Language, Role, SectionId};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{Hex, wording};
use crate::Place;

/// How many of a static's bytes its details show.
const MAX_BYTES: u64 = 64;

/// A static or a literal.
#[derive(Serialize, JsonSchema)]
pub(super) struct Variable<'a> {
    /// A literal's name is its text, in quotes.
    pub name: Cow<'a, str>,
    /// The function that declares it.
    pub function: Option<&'a str>,
    /// `variable` or `literal`.
    pub kind: &'static str,
    #[serde(rename = "type")]
    pub ty: Option<Arc<str>>,
    pub section: &'a str,
    /// The member of an archive that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<&'a str>,
    /// In an object, the offset in the section. Thread-locals of linked files and common symbols have none.
    pub address: Option<Hex>,
    /// For a thread-local, its offset in a thread's block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_offset: Option<u64>,
    pub size: u64,
    /// Whether `size` is only the room up to the next symbol, which it may not fill.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub size_is_bound: bool,
    /// How many of its bytes are counted under it.
    pub cost: u64,
    /// The static under which its first byte is counted, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shares: Option<Cow<'a, str>>,
    pub value: Option<String>,
    /// Its first bytes in hex, with `??` for those that are set later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<String>,
    /// Why it is in its section.
    #[serde(serialize_with = "sentence")]
    #[schemars(with = "String")]
    pub reason: Reason,
    pub symbol: Option<&'a str>,
    pub global: bool,
    pub declared: Option<Place>,
    /// Whether only its looks say that it is a literal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    #[serde(skip)]
    pub section_id: SectionId,
    #[serde(skip)]
    language: Language,
}

fn sentence<S: Serializer>(reason: &Reason, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(wording::reason(*reason))
}

impl<'a> Variable<'a> {
    pub fn all(statics: &'a Statics, chosen: &[&'a Static], limit: usize) -> Vec<Self> {
        let descriptions = statics.describe(chosen, limit);
        chosen
            .par_iter()
            .zip(descriptions)
            .map(|(each, description)| Self::new(statics, each, description))
            .collect()
    }

    fn new(statics: &'a Statics, each: &'a Static, description: Description) -> Self {
        let (binary, extent) = (statics.binary, each.extent);
        let section = binary.section(extent.section);
        let (address, thread_offset) = match binary.kind.is_linked() {
            _ if section.role == Role::Common => (None, None),
            false => (extent.address.offset_from(section.address), None),
            true if section.is_thread_local() => {
                (None, binary.thread_block().and_then(|block| extent.address.offset_from(block)))
            }
            true => (Some(extent.address.0), None),
        };
        let payer = (extent.cost < extent.size).then(|| statics.paying_for(extent.section, extent.address));
        let payer = payer.flatten().filter(|payer| !std::ptr::eq(*payer, each));
        Self {
            name: match each.is_literal() {
                true => description.value.clone().unwrap_or_else(|| "(literal)".to_owned()).into(),
                false => Cow::Borrowed(&each.name),
            },
            function: each.function.as_deref(),
            kind: if each.is_literal() { "literal" } else { "variable" },
            ty: description.ty,
            section: &section.name,
            member: section.member.as_deref(),
            address: address.map(Hex),
            thread_offset,
            size: extent.size,
            size_is_bound: each.size_is_bound,
            cost: extent.cost,
            shares: payer.map(|payer| if payer.is_literal() { "a literal".into() } else { payer.path() }),
            value: description.value,
            bytes: None,
            reason: description.reason,
            symbol: each.symbol.as_deref(),
            global: each.global,
            declared: each.declared.clone().map(Place::from),
            inferred: each.kind == StaticKind::InferredLiteral,
            section_id: extent.section,
            language: each.language,
        }
    }

    pub fn add_bytes(&mut self, statics: &Statics, each: &Static) {
        let bytes = statics.bytes(each, MAX_BYTES);
        let hex = |byte: &Option<u8>| byte.map_or_else(|| "??".to_owned(), |byte| format!("{byte:02x}"));
        self.bytes = bytes.iter().any(Option::is_some).then(|| bytes.iter().map(hex).collect());
    }

    pub fn is_literal(&self) -> bool {
        self.kind == "literal"
    }

    /// Its name after its function's.
    pub fn path(&self) -> Cow<'_, str> {
        match self.function.filter(|_| !self.is_literal()) {
            Some(function) => [function, "::", &self.name].concat().into(),
            None => Cow::Borrowed(&self.name),
        }
    }

    /// Its type, without the paths that Rust programmers leave out.
    pub fn short_type(&self) -> Cow<'_, str> {
        match self.ty.as_deref() {
            Some(ty) if self.language == Language::Rust => shorten(ty).into(),
            None if self.is_literal() => "string literal".into(),
            ty => ty.unwrap_or_default().into(),
        }
    }

    /// Where it is, in a few characters.
    pub fn place(&self) -> String {
        match (self.address, self.thread_offset) {
            (Some(address), _) => address.to_string(),
            (_, Some(offset)) => format!("thread+{offset:#x}"),
            _ => String::new(),
        }
    }
}
