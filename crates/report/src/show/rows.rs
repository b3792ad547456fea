//! The rows of the page's cards: one for each innermost value.

use std::ops::Range;

use memlens_analysis::running::{Moment, Object, Slot, SlotKind};
use memlens_isa::Register;
use memlens_model::RunAddress;
use serde::Serialize;

use super::readings::readings;
use super::threads::slot;
use super::value::{Detail, Form, State, Value};

/// An array has a row for each element if it has no more than so many.
const MAX_ELEMENTS: usize = 16;
const MAX_STATIC_ELEMENTS: usize = 4;

/// How many bytes are shown of a value, and of bytes that have no name.
const MAX_BYTES: usize = 32;
const MAX_NAMELESS_BYTES: usize = 16;

/// What some rows are drawn from. With the same bytes and names around it, it gives the same rows at any moment.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub object: Object,
    pub(super) role: Role,
    /// What its rows' places count from: a register's value, or the start of a block.
    pub(super) base: Option<(Option<Register>, RunAddress)>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Live,
    Static,
    /// A variable that is out of scope.
    Vacant,
    Freed,
    Slot(SlotKind),
}

/// A value that is not split further, or some bytes between values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Row {
    /// `variable`, `padding`, or a slot's kind.
    kind: &'static str,
    name: String,
    /// The variable that it is a part of.
    owner: String,
    #[serde(rename = "type")]
    ty: Option<String>,
    /// Where it is, as instructions or the source would say.
    place: String,
    address: Option<u64>,
    size: u64,
    value: String,
    bytes: String,
    /// For a row of bytes, the character that each prints as, or a space.
    #[serde(skip_serializing_if = "String::is_empty")]
    letters: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arrows: Vec<Arrow>,
    /// How its bytes make its value, as labelled steps.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    readings: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Arrow {
    pub to: u64,
    dangling: bool,
}

impl Row {
    pub fn range(&self) -> Option<Range<RunAddress>> {
        self.address.map(|address| RunAddress(address)..RunAddress(address.saturating_add(self.size)))
    }
}

impl Subject {
    pub fn rows(&self, moment: &Moment) -> Vec<Row> {
        let mut rows = match &self.role {
            Role::Slot(kind) => {
                vec![slot_row(moment, &Slot { kind: kind.clone(), object: self.object.clone() })]
            }
            Role::Static => rows_of(moment, &self.object, MAX_STATIC_ELEMENTS),
            _ => rows_of(moment, &self.object, MAX_ELEMENTS),
        };
        for row in &mut rows {
            match self.role {
                Role::Vacant => row.state = Some("vacant"),
                Role::Freed => (row.kind, row.value, row.letters) = ("unused", String::new(), String::new()),
                _ => {}
            }
            let Some(((register, base), address)) = self.base.zip(row.address) else { continue };
            let (sign, distance) = (if address < base.0 { '-' } else { '+' }, address.abs_diff(base.0));
            row.place = match register {
                Some(register) => format!("{}{sign}{distance:#04x}", moment.program.machine.name(register)),
                None => format!("{sign}{distance}"),
            };
        }
        rows
    }
}

fn slot_row(moment: &Moment, own: &Slot) -> Row {
    let described = slot(moment, own, Detail::DRAWN);
    let mut row = leaf(moment, &described.value, own.object.path.clone(), &described.value);
    row.bytes.truncate(2 * MAX_NAMELESS_BYTES);
    Row { kind: described.kind, state: described.damaged.then_some("damaged"), ..row }
}

/// An object's rows. An array has one for each element if it has no more than `max_elements`.
fn rows_of(moment: &Moment, object: &Object, max_elements: usize) -> Vec<Row> {
    let (mut whole, mut rows) = (Value::unplaced(moment, object, Detail::DRAWN), Vec::new());
    if whole.members.len() > max_elements && moment.elements(object).is_some() {
        whole.members.clear();
    }
    add_parts(moment, &whole, object.path.clone(), &whole, &mut rows);
    rows
}

fn add_parts(moment: &Moment, value: &Value, path: String, whole: &Value, rows: &mut Vec<Row>) {
    let members = &value.members;
    let is_element = |member: &Value| member.name.as_ref().is_some_and(|name| name.starts_with('['));
    let is_union = members.len() > 1 && members.iter().all(|member| member.offset == members[0].offset);
    if members.is_empty() || !(value.form == Form::Struct || is_union || members.iter().all(is_element)) {
        return rows.push(leaf(moment, value, path, whole));
    }
    for member in members {
        let path = match &member.name {
            Some(name) if is_element(member) => format!("{path}{name}"),
            Some(name) => format!("{path}.{name}"),
            None => "(padding)".into(),
        };
        add_parts(moment, member, path, whole, rows);
    }
}

fn leaf(moment: &Moment, value: &Value, name: String, whole: &Value) -> Row {
    let number = |hex: &str| u64::from_str_radix(hex.strip_prefix("0x").unwrap_or(hex), 16).ok();
    let address = value.start.map(|start| start.0);
    let holds = |at: Option<u64>| match address.zip(at) {
        Some((start, at)) => at.checked_sub(start).is_some_and(|offset| offset < value.size),
        None => false,
    };
    let pointers =
        whole.pointers.iter().filter(|each| holds(each.at.as_deref().and_then(number)) || each.from == name);
    let bytes = &value.bytes[..value.bytes.len().min(2 * MAX_BYTES)];
    let each_byte =
        || (0..bytes.len()).step_by(2).map(|at| number(&bytes[at..at + 2]).map(|byte| byte as u8));
    let letter = |byte: Option<u8>| byte.filter(u8::is_ascii_graphic).map_or(' ', char::from);
    let is_text = value.form == Form::Bytes && value.ty.is_some() && value.state.is_none();
    let known =
        each_byte().collect::<Option<Vec<_>>>().filter(|_| value.state.is_none() && value.bits.is_none());
    let is_scalar = value.form == Form::Whole && value.members.is_empty() && value.ty.is_some();
    let mut readings = (known.filter(|_| is_scalar && matches!(value.size, 2 | 4 | 8)))
        .map_or_else(Vec::new, |known| readings(&known, &value.value, moment.snapshot.target.endian));
    readings.extend(
        pointers
            .clone()
            .filter_map(|each| Some(("It holds", each.handle.clone().filter(|words| !words.is_empty())?))),
    );
    Row {
        kind: if value.state == Some(State::Padding) { "padding" } else { "variable" },
        owner: whole.name.clone().unwrap_or_default(),
        ty: value.ty.clone(),
        place: address
            .map_or_else(|| value.registers.join(" "), |address| format!("…{:04x}", address & 0xffff)),
        address,
        size: value.size,
        value: value.value.clone(),
        bytes: bytes.into(),
        letters: if is_text { each_byte().map(letter).collect() } else { String::new() },
        state: value.state.filter(|state| *state != State::Padding).map(|_| "absent"),
        arrows: pointers
            .filter_map(|each| Some(Arrow { to: number(&each.to)?, dangling: each.dangling }))
            .collect(),
        readings,
        name,
    }
}
