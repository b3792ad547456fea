//! What is in each byte of a function's stack frame.
//!
//! The code gives the size, the return address, the saved registers and the canary. Debug info gives the
//! variables (`variables`), as offsets from registers that the data flow turns into places (`anchors`).
//! What is left is told apart by how the instructions use it (`unnamed`).
//!
//! Every offset counts from the CFA. Below a realigned stack pointer no offset is fixed, so there they are
//! those of the case that skips the most bytes.

mod anchors;
mod arrays;
mod ranking;
mod unnamed;
mod variables;

use std::cmp::Reverse;
use std::ops::Range;

use memlens_isa::{Register, RegisterSet};

pub use self::anchors::Anchors;
pub use self::arrays::Array;
pub use self::ranking::Ranking;
pub use self::unnamed::is_unoptimised;
pub use self::variables::{Home, Outsider};
use crate::flow::{
    Flow, FrameBase, FrameFacts, Guard, Realignment, SavedRegister, StackAddress, StackBase, StackSpan,
};
use crate::functions::{Analysed, Reader};

/// Only damage makes a frame larger.
const MAX_SIZE: u64 = 1 << 40;

/// A function's stack frame.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The bytes from the CFA down to the lowest fixed stack pointer.
    pub size: u64,
    /// Whether `size` is only the most that it can be.
    pub upper_bound: bool,
    /// Whether it also grows at run time.
    pub dynamic: bool,
    /// How many bytes below `size` the function uses without moving the stack pointer.
    pub red_zone: u64,
    /// How the stack pointer is realigned, if it is.
    pub realignment: Option<Realignment>,
    /// The registers that point into it: first the one that the code mostly counts from, and last the stack
    /// pointer at its lowest.
    pub pointers: Vec<Pointer>,
    /// The registers that are pushed only to make room for local variables.
    pub fillers: Vec<Register>,
    /// From the highest down. Each byte is in one at least, and in several if they take turns.
    pub slots: Vec<Slot>,
    /// The variables that have no slot.
    pub outsiders: Vec<Outsider>,
    /// The lowest offset whose place realigning does not change.
    fixed_floor: i64,
}

/// A register that points into a frame.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    /// The register.
    pub register: Register,
    /// Where it points.
    pub offset: i64,
    /// What that is fixed to.
    pub base: StackBase,
}

/// Some bytes of a frame. Those from the CFA upwards are arguments, in the caller's frame.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// Its first byte.
    pub offset: i64,
    /// How many bytes it has.
    pub size: u64,
    /// What its place is fixed to.
    pub base: StackBase,
    /// What it holds.
    pub content: Content,
}

/// What a slot holds. A number is a place in [`Function::variables`](memlens_model::Function::variables).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A variable, or a part of one.
    Variable(Stay),
    /// The address that the function returns to.
    ReturnAddress,
    /// What the caller had in a register.
    Saved(Register),
    /// The stack protector's copy of its guard.
    Canary(Guard),
    /// Something that is used, and has no name.
    Temporary(Temporary),
    /// Arguments for a callee.
    Outgoing,
    /// Room in which a callee may keep its register arguments.
    HomeSpace,
    /// What grows at run time, from here down: a variable-length array, or else what `alloca` gives.
    Dynamic(Option<usize>),
    /// Nothing: no instruction and no pointer reaches it.
    Unused(Unused),
    /// No instruction names it, but a pointer may reach it.
    Unknown {
        /// Whether the address of its first byte is taken.
        address_taken: bool,
    },
}

/// A variable's stay in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stay {
    /// The variable.
    pub variable: usize,
    /// Unless all of it is here, the offset in it of the first byte that is.
    pub part: Option<u64>,
    /// Whether its type's size is known. If not, the slot runs up to the next one.
    pub is_sized: bool,
    /// The registers that it is in at other times.
    pub registers: RegisterSet,
    /// Whether it is here throughout its scope.
    pub throughout: bool,
}

/// What is known of a temporary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporary {
    /// It holds the address of a variable that lies elsewhere.
    Pointer(usize),
    /// It holds the argument that came in a register.
    Argument(Register),
    /// It lies in the caller's frame, where arguments are passed.
    Incoming,
    /// It is written and read back, and no pointer leads to it.
    Spill,
    /// It is written, but never read.
    NeverRead,
    /// A pointer may lead to it, so it may be a part of something larger.
    Object,
}

/// Why bytes are unused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unused {
    /// This register was pushed only to move the stack pointer.
    Pushed(Register),
    /// Realigning the stack pointer skips up to so many.
    Realigning,
    /// The code does not tell.
    Untouched,
}

impl Slot {
    fn new(flow: &Flow, start: StackAddress, size: u64, content: Content) -> Self {
        Self { offset: offset_of(flow, start), size, base: start.base, content }
    }

    /// Its bytes, as offsets.
    pub fn bytes(&self) -> Range<i64> {
        self.offset..self.offset.saturating_add_unsigned(self.size)
    }

    /// The variable that it holds, if any.
    pub fn stay(&self) -> Option<&Stay> {
        if let Content::Variable(stay) = &self.content { Some(stay) } else { None }
    }
}

impl Frame {
    /// The frame of a function.
    pub fn of(reader: &Reader, function: &Analysed) -> Self {
        Self::from_facts(reader, function, &function.flow.frame(&function.around))
    }

    pub(crate) fn from_facts(reader: &Reader, function: &Analysed, facts: &FrameFacts) -> Self {
        let (flow, binary) = (&function.flow, reader.functions.code.binary);
        let anchors = Anchors::new(function, facts, binary.kind);
        let slot = |span: StackSpan, content| Slot::new(flow, span.start, span.size.into(), content);
        let mut slots = Vec::with_capacity(16);
        slots.extend(facts.return_address.map(|span| slot(span, Content::ReturnAddress)));
        slots.extend(
            facts.saved_registers.iter().map(|saved| slot(saved.span, Content::Saved(saved.register))),
        );
        slots.extend(facts.canary.map(|canary| slot(canary.span, Content::Canary(canary.guard))));
        let mut frame = Self {
            size: facts.size.min(MAX_SIZE),
            upper_bound: facts.upper_bound,
            dynamic: facts.dynamic,
            red_zone: facts.red_zone,
            realignment: facts.realignment,
            pointers: Vec::new(),
            fillers: Vec::new(),
            slots,
            outsiders: Vec::new(),
            fixed_floor: 0,
        };
        if let (Some(body), Some(types)) = (&function.body, reader.types()) {
            frame.place_variables(flow, body, types, &anchors);
            let is_local = |slot: &&Slot| {
                slot.stay().is_some_and(|stay| stay.throughout && !body.variables[stay.variable].parameter)
            };
            let makes_room = |filler: &&SavedRegister| {
                let pushed = slot(filler.span, Content::Outgoing).bytes();
                frame.slots.iter().filter(is_local).any(|local| pushed.contains(&local.offset))
            };
            frame.fillers = facts.fillers.iter().filter(makes_room).map(|filler| filler.register).collect();
        }
        if frame.dynamic && !frame.slots.iter().any(|slot| matches!(slot.content, Content::Dynamic(_))) {
            frame.slots.push(frame.dynamic_slot(None));
        }
        frame.measure(flow, facts, &anchors);
        frame.add_outgoing(flow, facts);
        frame.add_unnamed(flow, facts, function.body.as_ref(), binary.target.arch);
        frame.slots.sort_by_key(|slot| Reverse(slot.offset));
        frame
    }

    /// Finds what the slots so far tell of the frame's extent, and the registers that point into it.
    fn measure(&mut self, flow: &Flow, facts: &FrameFacts, anchors: &Anchors) {
        // A variable that is never used still has its place in the red zone.
        let lowest = self.slots.iter().map(|slot| slot.offset).min().unwrap_or(0);
        let is_leaf = flow.calls().iter().all(|call| call.is_tail);
        let below = lowest.min(0).unsigned_abs().saturating_sub(self.size);
        self.red_zone =
            self.red_zone.max(below.min(if is_leaf { flow.machine().red_zone.into() } else { 0 }));

        let fixed = self
            .slots
            .iter()
            .filter(|slot| slot.base == StackBase::Cfa && slot.size > 0)
            .map(|slot| slot.offset);
        let accessed = facts.accessed.iter().filter_map(|span| span.start.cfa_offset());
        let skipped = Some(self.skipped(flow)).filter(|skipped| !skipped.is_empty());
        self.fixed_floor = fixed.chain(accessed).chain(skipped.map(|skipped| skipped.end)).min().unwrap_or(0);

        let pointer =
            |FrameBase { register, at }| Pointer { register, offset: offset_of(flow, at), base: at.base };
        self.pointers.push(pointer(facts.base));
        let machine = flow.machine();
        if self.realignment.is_some() {
            let mut kept = machine.frame_pointers.iter().filter(|register| **register != facts.base.register);
            self.pointers.extend(kept.find_map(|&register| {
                Some(pointer(FrameBase { register, at: anchors.first_place(register)? }))
            }));
        }
        let Slot { offset, base, .. } = self.dynamic_slot(None);
        if self
            .pointers
            .last()
            .is_some_and(|last| (last.register, last.offset) != (machine.stack_pointer, offset))
        {
            self.pointers.push(Pointer { register: machine.stack_pointer, offset, base });
        }
    }

    fn dynamic_slot(&self, variable: Option<usize>) -> Slot {
        let base = self.realignment.map_or(StackBase::Cfa, |realignment| realignment.base);
        Slot { offset: -(self.size as i64), size: 0, base, content: Content::Dynamic(variable) }
    }
}

/// A place's offset from the CFA, or the lowest that it can have.
fn offset_of(flow: &Flow, place: StackAddress) -> i64 {
    let limit = MAX_SIZE as i64;
    place.cfa_offset().unwrap_or_else(|| 0i64.saturating_sub_unsigned(flow.depth(place))).clamp(-limit, limit)
}
