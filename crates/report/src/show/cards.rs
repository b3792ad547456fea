//! Frames, heap blocks and statics as the page draws them: cards, with a row for each innermost value.

use std::ops::Range;

use memlens_analysis::ownership::Owner;
use memlens_analysis::running::{FrameId, Holder, Moment, Object, Slot, SlotKind};
use memlens_model::{BlockSource, RegisterNumber, RunAddress};
use serde::Serialize;

use super::readings::readings;
use super::threads::{join_nameless, slot};
use super::value::{Detail, Form, State, Value};
use super::wording;
use crate::Place;
use crate::text::count;

/// How many variables of one frame, and how many statics, have rows.
const MAX_VARIABLES: usize = 48;

/// An array has a row for each element if it has no more than so many.
const MAX_ELEMENTS: usize = 16;
const MAX_STATIC_ELEMENTS: usize = 4;

/// How many bytes are shown of a value, and of bytes that have no name.
const MAX_BYTES: usize = 32;
const MAX_NAMELESS_BYTES: usize = 16;

/// A frame, a heap block, or the statics of one section.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Card<R = Row> {
    /// `frame`, `library`, `block`, `freed`, `section` or `note`.
    pub kind: &'static str,
    pub title: String,
    pub note: String,
    /// For a frame, where it ends.
    pub cfa: Option<u64>,
    pub rows: Vec<R>,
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

/// Gives what [`rows_of`] does for an object, and may have kept that from an earlier moment.
pub(crate) type Rows<'r> = &'r mut dyn FnMut(&Object, usize) -> Vec<Row>;

impl Row {
    pub fn range(&self) -> Option<Range<RunAddress>> {
        self.address.map(|address| RunAddress(address)..RunAddress(address.saturating_add(self.size)))
    }
}

impl Card {
    /// One that has only words.
    pub fn said(kind: &'static str, title: String, note: String) -> Self {
        Self { kind, title, note, cfa: None, rows: Vec::new() }
    }

    /// A frame, from its highest address down. `is_filled` tells whether its call has written all of some bytes.
    pub fn of_frame(
        moment: &Moment,
        id: FrameId,
        is_filled: &dyn Fn(&Object) -> bool,
        rows_of: Rows,
    ) -> Self {
        let (frame, call, variables) = (moment.frame(id), moment.activation(id), moment.variables(id));
        let mut rows = Vec::new();
        for variable in variables.iter().take(MAX_VARIABLES) {
            rows.extend(rows_of(&variable.object, MAX_ELEMENTS));
        }
        let mut slots = if frame.is_inlined { Vec::new() } else { moment.slots(id).to_vec() };
        // rustc gives the last variables of a function no scope, so they would never be seen.
        slots.retain(|each| {
            let Some(variable) = tenant(moment, id, each).filter(is_filled) else { return true };
            rows.extend(
                rows_of(&variable, MAX_ELEMENTS).into_iter().map(|row| Row { state: Some("vacant"), ..row }),
            );
            false
        });
        for each in &join_nameless(slots, false) {
            let described = slot(moment, each, Detail::DRAWN);
            let mut row = leaf(moment, &described.value, each.object.path.clone(), &described.value);
            row.bytes.truncate(2 * MAX_NAMELESS_BYTES);
            rows.push(Row { kind: described.kind, state: described.damaged.then_some("damaged"), ..row });
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.address));
        let base = frame_base(moment, id);
        for row in &mut rows {
            if let Some(((name, base), address)) = base.as_ref().zip(row.address) {
                let sign = if address < base.0 { '-' } else { '+' };
                row.place = format!("{name}{sign}{:#04x}", address.abs_diff(base.0));
            }
        }
        let facts = [
            frame.line.clone().map(|line| Place::from(line).short()),
            frame.is_inlined.then(|| "inlined".into()),
            omitted(variables.len(), "variable"),
        ];
        Self {
            kind: "frame",
            title: frame.function.clone().unwrap_or_else(|| call.pc.to_string()),
            note: facts.into_iter().flatten().collect::<Vec<_>>().join(", "),
            cfa: call.cfa.map(|cfa| cfa.0),
            rows,
        }
    }

    /// The block at a place in the heap's list.
    pub fn of_block(moment: &Moment, index: usize, rows_of: Rows) -> Option<Self> {
        let (heap, object) = moment.heap().zip(moment.block_object(index))?;
        let (block, name) = (&heap.blocks[index], heap.name(index));
        // What is left in a freed block is the allocator's, and has no type.
        let raw = Object::untyped(name.clone(), block.address, block.size);
        let mut rows = rows_of(if block.is_freed { &raw } else { &object }, MAX_ELEMENTS);
        for row in &mut rows {
            row.place = format!("+{}", row.address.unwrap_or(0).saturating_sub(block.address.0));
            if block.is_freed {
                (row.kind, row.value, row.letters) = ("unused", String::new(), String::new());
            }
        }
        let (verb, event) = match (block.is_freed, block.source) {
            (false, BlockSource::Allocator) => ("from", block.allocated),
            (false, BlockSource::Mapping) => ("mapped at", block.allocated),
            (true, BlockSource::Allocator) => ("freed at", block.freed),
            (true, BlockSource::Mapping) => ("unmapped at", block.freed),
        };
        let place = event.and_then(|event| wording::event_place(moment, event));
        let facts = [
            moment.type_name(&object).filter(|_| !block.is_freed),
            Some(count(block.size, "byte")),
            place.map(|place| format!("{verb} {}", place.short())).or(block.is_freed.then(|| "freed".into())),
        ];
        let note = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        Some(Self { rows, ..Self::said(if block.is_freed { "freed" } else { "block" }, name, note) })
    }

    /// The program's own statics, by section.
    pub fn of_statics(moment: &Moment, rows_of: Rows) -> Vec<Self> {
        let (all, mut cards) = (moment.statics(0), Vec::<Self>::new());
        for (_, object) in all.iter().take(MAX_VARIABLES) {
            let title = match object.address().map(|address| moment.site_without_block(address).holder) {
                Some(Holder::Section { section, .. }) => section,
                _ => "elsewhere".into(),
            };
            if cards.last().is_none_or(|last| last.title != title) {
                cards.push(Self::said("section", title, String::new()));
            }
            cards
                .last_mut()
                .into_iter()
                .for_each(|card| card.rows.extend(rows_of(object, MAX_STATIC_ELEMENTS)));
        }
        cards.extend(omitted(all.len(), "static").map(|note| Self::said("note", String::new(), note)));
        cards
    }
}

fn omitted(total: usize, noun: &str) -> Option<String> {
    (total > MAX_VARIABLES).then(|| format!("{MAX_VARIABLES} of {}", count(total as u64, noun)))
}

/// The frame pointer if it points into the frame, and else the stack pointer.
fn frame_base(moment: &Moment, id: FrameId) -> Option<(String, RunAddress)> {
    let (call, machine) = (moment.activation(id), moment.program.machine);
    let own = call.stack_pointer?..call.cfa?;
    let held = |register| call.registers.address(RegisterNumber(machine.dwarf_number(register)?));
    let pointers = machine.frame_pointers.iter().filter_map(|&register| Some((register, held(register)?)));
    let mut inside = pointers.filter(|(_, address)| call.saves.iter().any(|(_, slot)| slot == address));
    let (register, base) = inside.next().unwrap_or((machine.stack_pointer, own.start));
    Some((machine.name(register), base))
}

/// The variable of the user's that a slot is kept for, while it is out of scope.
fn tenant(moment: &Moment, id: FrameId, Slot { kind, object }: &Slot) -> Option<Object> {
    let SlotKind::Vacant(name) = kind else { return None };
    let place = moment.activation(id).place;
    let file = moment.file_at(place)?;
    let namesakes =
        file.body(file.routine(place)?)?.variables.iter().filter(|each| each.name.as_deref() == Some(name));
    namesakes
        .filter_map(|each| each.declared.as_ref())
        .find(|line| Owner::of_file(&line.file) == Owner::Own)?;
    moment
        .future_variable(object.address()?, object.size)
        .filter(|variable| variable.range() == object.range())
}

/// An object's rows. An array has one for each element if it has no more than `max_elements`.
pub(crate) fn rows_of(moment: &Moment, object: &Object, max_elements: usize) -> Vec<Row> {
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
    readings.extend(pointers.clone().filter_map(|each| Some(("It holds", each.handle.clone()?))));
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
