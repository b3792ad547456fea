//! A memory operand, in JSON and in words.

use memlens_analysis::frame::{Content, Temporary};
use memlens_analysis::operands::{Fit, Namer, Operand, Place, Subject, Usage, address_of};
use memlens_isa::{Operand as Input, Operation, Register};
use memlens_model::Platform;
use schemars::JsonSchema;
use serde::Serialize;

use super::page::Site;
use crate::frame::Kind;
use crate::text::{Style, Text};

/// How many of the members that overlap or follow the text lists.
const MAX_LISTED: usize = 3;

/// Memory that an instruction reads or writes, or whose address it takes.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Memory {
    /// `read`, `write`, `read_write` or `address`.
    pub access: &'static str,
    pub(super) size: u32,
    /// `variable` if there is a path; otherwise a slot's kind, `constant`, `got` or `unknown`.
    kind: &'static str,
    /// As in the source, down to the member of the accessed width.
    pub(super) path: Option<String>,
    /// The member by its type, as in `node.id`.
    field: Option<String>,
    /// Without either, the way to it from a pointer that has changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    former: Option<String>,
    /// Whether it is the bytes around a bitfield.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    bitfield: bool,
    /// Whether it is a C++ reference itself, and not what that refers to.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reference: bool,
    /// How far into `path` or `field` the access starts, if it is not the whole of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    /// How many elements it covers from that one on, if several.
    #[serde(skip_serializing_if = "Option::is_none")]
    elements: Option<u64>,
    /// The members after the first that it also covers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also: Vec<String>,
    /// The members that overlap there, of which it means one. For an address, they may also be `path` and
    /// the end of the array before that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    one_of: Vec<String>,
    /// What it is, if it is no variable: a literal, a function, `saved rbp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    what: Option<String>,
    /// What is written, or read back from a temporary.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip)]
    usage: Usage,
    /// The colour of `what`, unless that is a value.
    #[serde(skip)]
    style: Style,
    /// How much of `field` is the name of a type.
    #[serde(skip)]
    type_length: usize,
    /// The register that is written, for want of a `value`.
    #[serde(skip)]
    source: Option<String>,
    #[serde(skip)]
    pub(super) site: Option<Site>,
}

impl Memory {
    pub fn new(namer: &Namer, instruction: usize, operand: Operand) -> Self {
        let is_told = matches!(
            operand.subject,
            Subject::Place(_)
                | Subject::Unknown
                | Subject::Slot(Content::Temporary(_) | Content::Outgoing | Content::Unknown { .. })
        );
        let value = match operand.subject {
            Subject::Slot(Content::Temporary(_)) if operand.usage == Usage::Read => {
                namer.reloaded(instruction, &operand)
            }
            _ => is_told.then(|| namer.stored(instruction, &operand)).flatten(),
        };
        let mut memory = Self {
            access: match operand.usage {
                Usage::Read => "read",
                Usage::Write => "write",
                Usage::ReadWrite => "read_write",
                Usage::Address => "address",
            },
            size: operand.size,
            kind: "unknown",
            path: None,
            field: None,
            former: None,
            bitfield: false,
            reference: false,
            offset: None,
            elements: None,
            also: Vec::new(),
            one_of: Vec::new(),
            what: None,
            source: None,
            value,
            usage: operand.usage,
            style: Style::Hidden,
            type_length: 0,
            site: Site::of(namer, &operand),
        };
        (memory.kind, memory.what) = match operand.subject {
            Subject::Place(place) => {
                // A variable that only moves from a register to its slot.
                memory.value.take_if(|value| place.path.as_ref() == Some(value));
                let is_plain =
                    memory.value.is_none() && operand.usage == Usage::Write && place.fit == Fit::Exact;
                memory.source = is_plain.then(|| stored_register(namer, instruction, operand.size)).flatten();
                let kind = if place.path.is_some() { "variable" } else { "unknown" };
                memory.set_place(place);
                (kind, None)
            }
            Subject::Slot(content) => {
                // A variable that could be named would be a place.
                let kind =
                    Some(Kind::of(content)).filter(|kind| *kind != Kind::Variable).unwrap_or(Kind::Unknown);
                memory.style = kind.style();
                (kind.key(), Some(slot_name(namer, content)))
            }
            Subject::Guard => ("canary", Some("the guard".into())),
            Subject::Constant(text) | Subject::Code(text) => ("constant", Some(text)),
            Subject::Got(symbol) => {
                let table = address_table(namer);
                (
                    "got",
                    Some(symbol.map_or_else(
                        || format!("a slot of the {table}"),
                        |symbol| format!("&{symbol}, from the {table}"),
                    )),
                )
            }
            Subject::Unknown => ("unknown", None),
        };
        memory
    }

    fn set_place(&mut self, place: Place) {
        (self.path, self.former) = (place.path, place.former);
        (self.bitfield, self.reference) = (place.fit == Fit::Bits, place.is_reference);
        if let Some(field) = place.field {
            (self.field, self.type_length) = (Some(field.text), field.type_length);
        }
        match place.fit {
            Fit::Exact | Fit::Bits | Fit::Wider => {}
            Fit::Part(offset) => self.offset = Some(offset),
            Fit::Several => self.also = place.others,
            Fit::Elements(count) => self.elements = Some(count).filter(|count| *count > 1),
            Fit::OneOf(offset) => (self.offset, self.one_of) = (Some(offset), place.others),
        }
    }

    fn name(&self) -> Option<&String> {
        self.path.as_ref().or(self.field.as_ref()).or(self.former.as_ref())
    }

    /// Whether the text has anything to say of it.
    pub fn is_told(&self) -> bool {
        self.name().is_some() || self.what.is_some()
    }

    /// Whether the text gives a path, which may be that of a register's variable too.
    pub fn tells(&self, path: &str) -> bool {
        self.value.as_deref() == Some(path) || self.path.as_deref() == Some(path)
    }

    pub fn is_got(&self) -> bool {
        self.kind == "got"
    }

    /// Writes it as a statement or an expression: `guest.visits = 3`, `&guest.name`, `(node).id`.
    pub fn write(&self, text: &mut Text) {
        let is_address = self.usage == Usage::Address;
        match (self.name(), &self.what) {
            (Some(name), _) if is_address && self.type_length == 0 => {
                text.plain(&address_of(name));
                if let [own, end] = &self.one_of[..]
                    && own == name
                {
                    text.add(Style::Note, " or ").plain(&address_of(end));
                }
                self.offset
                    .filter(|offset| *offset > 0)
                    .map(|offset| text.plain(&format!(" + {offset} bytes")));
            }
            (Some(name), _) => self.write_place(text.plain(if is_address { "&" } else { "" }), name),
            (None, Some(what)) if matches!(self.kind, "constant" | "got") => _ = text.add(Style::Value, what),
            (None, Some(what)) => {
                _ = text.add(self.style, if is_address { "&" } else { "" }).add(self.style, what)
            }
            (None, None) => return,
        }
        if let Some(value) = &self.value {
            let (sign, value) = match self.usage {
                Usage::Read => (" holding ", &**value),
                _ => self.path.as_ref().and_then(|path| compound(path, value)).unwrap_or((" = ", value)),
            };
            text.plain(sign).add(Style::Value, value);
        } else if let Some(register) = &self.source {
            text.plain(" = ").add(Style::Note, register);
        }
    }

    fn write_place(&self, text: &mut Text, name: &str) {
        let (first, rest, joint) = match &self.one_of[..] {
            [first, rest @ ..] => (&**first, rest, " or "),
            [] => (name, &self.also[..], ", "),
        };
        match first.split_at_checked(self.type_length) {
            Some((ty, member)) if !ty.is_empty() => {
                text.plain("(").add(Style::Type, ty).plain(")").plain(member)
            }
            _ => text.plain(first),
        };
        text.add(Style::Note, if self.reference { " (the reference)" } else { "" });
        for other in rest.iter().take(MAX_LISTED - 1) {
            text.add(Style::Note, joint).plain(without_shared_start(other, first));
        }
        if rest.len() >= MAX_LISTED {
            text.add(Style::Note, joint).add(Style::Note, "…");
        }
        match (self.elements, self.offset.filter(|_| self.one_of.is_empty())) {
            (Some(count), _) => _ = text.add(Style::Note, &format!(" and {} more", count - 1)),
            (_, Some(offset)) if self.size == 1 => _ = text.add(Style::Note, &format!(" (byte {offset})")),
            (_, Some(offset)) if self.size > 1 => {
                text.add(
                    Style::Note,
                    &format!(" (bytes {offset} to {})", offset.saturating_add(u64::from(self.size) - 1)),
                );
            }
            _ => {}
        }
    }
}

/// The sign and the right side of `x += y`, for `x = x + y` and its like.
fn compound<'v>(path: &str, value: &'v str) -> Option<(&'static str, &'v str)> {
    const SIGNS: [(&str, &str); 5] =
        [(" + ", " += "), (" - ", " -= "), (" | ", " |= "), (" & ", " &= "), (" ^ ", " ^= ")];
    let after =
        SIGNS.iter().find_map(|(sign, whole)| Some((*whole, value.strip_prefix(path)?.strip_prefix(sign)?)));
    let before = || Some((" += ", value.strip_suffix(path)?.strip_suffix(" + ")?));
    after.filter(|(sign, rest)| *sign == " += " || !rest.contains(' ')).or_else(before)
}

/// A path from the last member that it shares with another: `.y` for `p->at.y` after `p->at.x`.
fn without_shared_start<'p>(path: &'p str, other: &str) -> &'p str {
    let shared = path.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let start = path.as_bytes()[..shared]
        .iter()
        .enumerate()
        .rposition(|(at, byte)| *byte == b'.' || path.as_bytes()[at..].starts_with(b"->"));
    &path[start.unwrap_or(0)..]
}

fn stored_register(namer: &Namer, instruction: usize, size: u32) -> Option<String> {
    let flow = &namer.function().flow;
    let mut stored = flow.operations(instruction).iter().filter_map(|operation| {
        if let Operation::Store { from, .. } = operation { Some(*from) } else { None }
    });
    match (stored.next()?, stored.next()) {
        (Input::Register(register), None) if register >= Register::FIRST_REAL => {
            Some(flow.machine().part_name(register, size))
        }
        _ => None,
    }
}

/// A slot's name in words.
fn slot_name(namer: &Namer, content: Content) -> String {
    let variable = |index: usize| namer.function().body.as_ref()?.variables[index].name.as_deref();
    match content {
        Content::Saved(register) => format!("saved {}", namer.function().flow.machine().name(register)),
        Content::ReturnAddress => "return address".into(),
        Content::Canary(_) => "canary".into(),
        Content::Temporary(Temporary::Pointer(index)) if let Some(name) = variable(index) => {
            format!("(pointer to {name})")
        }
        Content::Temporary(Temporary::Incoming) => "(incoming argument)".into(),
        Content::Temporary(_) => "(temporary)".into(),
        Content::Outgoing | Content::HomeSpace => "(outgoing argument)".into(),
        Content::Dynamic(_) => "(dynamic)".into(),
        Content::Unused(_) => "(unused)".into(),
        Content::Variable(_) | Content::Unknown { .. } => "(in the frame)".into(),
    }
}

/// What the table that the loader fills with addresses is called.
pub(crate) fn address_table(namer: &Namer) -> &'static str {
    if namer.code().binary.target.platform == Platform::Windows { "IAT" } else { "GOT" }
}
