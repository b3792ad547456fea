//! Frames, heap blocks and statics as the page draws them: cards, and what their rows are of.

use memlens_analysis::ownership::Owner;
use memlens_analysis::running::{FrameId, Holder, Moment, Object, Slot, SlotKind};
use memlens_isa::Register;
use memlens_model::{BlockSource, RegisterNumber, RunAddress};
use serde::Serialize;

use super::rows::{Role, Subject};
use super::threads::join_nameless;
use super::wording;
use crate::Place;
use crate::text::count;

/// How many variables of one frame, and how many statics, have rows.
const MAX_VARIABLES: usize = 48;

/// A frame, a heap block, or the statics of one section.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Card<R = Subject> {
    /// `frame`, `library`, `block`, `freed`, `section` or `note`.
    pub kind: &'static str,
    pub title: String,
    pub note: String,
    /// For a frame, where it ends.
    pub cfa: Option<u64>,
    pub rows: Vec<R>,
}

impl Card {
    /// One that has only words.
    pub fn said(kind: &'static str, title: String, note: String) -> Self {
        Self { kind, title, note, cfa: None, rows: Vec::new() }
    }

    /// A frame. `is_filled` tells whether its call has written all of some bytes.
    pub fn of_frame(moment: &Moment, id: FrameId, is_filled: &dyn Fn(&Object) -> bool) -> Self {
        let (frame, call, variables) = (moment.frame(id), moment.activation(id), moment.variables(id));
        let base = frame_base(moment, id).map(|(register, address)| (Some(register), address));
        let subject = |object, role| Subject { object, role, base };
        let shown = variables.iter().take(MAX_VARIABLES);
        let mut rows: Vec<_> = shown.map(|variable| subject(variable.object.clone(), Role::Live)).collect();
        let mut slots = if frame.is_inlined { Vec::new() } else { Vec::from_iter(moment.slots(id)) };
        // rustc gives the last variables of a function no scope, so they would never be seen.
        slots.retain(|each| {
            let Some(variable) = tenant(moment, id, each, is_filled) else { return true };
            rows.push(subject(variable, Role::Vacant));
            false
        });
        let slots = join_nameless(&slots, false).into_iter();
        rows.extend(slots.map(|Slot { kind, object }| subject(object, Role::Slot(kind))));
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
    pub fn of_block(moment: &Moment, index: usize) -> Option<Self> {
        let (heap, object) = moment.heap().zip(moment.block_object(index))?;
        let (block, name) = (&heap.blocks[index], heap.name(index));
        // What is left in a freed block is the allocator's, and has no type.
        let (shown, role) = match block.is_freed {
            true => (Object::untyped(name.clone(), block.address, block.size), Role::Freed),
            false => (object.clone(), Role::Live),
        };
        let rows = vec![Subject { object: shown, role, base: Some((None, block.address)) }];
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
    pub fn of_statics(moment: &Moment) -> Vec<Self> {
        let (all, mut cards) = (moment.statics(0), Vec::<Self>::new());
        for (_, object) in all.iter().take(MAX_VARIABLES) {
            let title = match object.address().map(|address| moment.site_without_block(address).holder) {
                Some(Holder::Section { section, .. }) => section,
                _ => "elsewhere".into(),
            };
            if cards.last().is_none_or(|last| last.title != title) {
                cards.push(Self::said("section", title, String::new()));
            }
            let subject = || Subject { object: object.clone(), role: Role::Static, base: None };
            cards.last_mut().into_iter().for_each(|card| card.rows.push(subject()));
        }
        cards.extend(omitted(all.len(), "static").map(|note| Self::said("note", String::new(), note)));
        cards
    }
}

fn omitted(total: usize, noun: &str) -> Option<String> {
    (total > MAX_VARIABLES).then(|| format!("{MAX_VARIABLES} of {}", count(total as u64, noun)))
}

/// The frame pointer if it points into the frame, and else the stack pointer.
fn frame_base(moment: &Moment, id: FrameId) -> Option<(Register, RunAddress)> {
    let (call, machine) = (moment.activation(id), moment.program.machine);
    let own = call.stack_pointer?..call.cfa?;
    let held = |register| call.registers.address(RegisterNumber(machine.dwarf_number(register)?));
    let pointers = machine.frame_pointers.iter().filter_map(|&register| Some((register, held(register)?)));
    let mut inside = pointers.filter(|(_, address)| call.saves.iter().any(|(_, slot)| slot == address));
    Some(inside.next().unwrap_or((machine.stack_pointer, own.start)))
}

/// The variable of the user's that a slot is kept for, while it is out of scope, if the slot `is_filled`.
fn tenant(
    moment: &Moment,
    id: FrameId,
    Slot { kind, object }: &Slot,
    is_filled: &dyn Fn(&Object) -> bool,
) -> Option<Object> {
    let SlotKind::Vacant(name) = kind else { return None };
    let place = is_filled(object).then(|| moment.activation(id).place)?;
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
