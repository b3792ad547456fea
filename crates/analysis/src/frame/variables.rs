//! Where each variable lives: in slots of the frame, or elsewhere.

use memlens_isa::{Machine, Register, RegisterSet};
use memlens_model::{Anchor, Function, Location, Piece, TypeId, TypeKind, Variable};
use smallvec::SmallVec;

use super::{Anchors, Content, Frame, MAX_SIZE, Slot, Stay, Temporary};
use crate::Types;
use crate::flow::{Flow, StackAddress};
use crate::overlaps::Overlaps;

/// A variable that has no slot.
#[derive(Clone, Copy, Debug)]
pub struct Outsider {
    /// Its place in [`Function::variables`].
    pub variable: usize,
    /// Where it is.
    pub home: Home,
}

/// Where a variable without a slot is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In these registers, each at some time.
    Registers(RegisterSet),
    /// In memory that a pointer leads to, such as the caller's.
    Pointed,
    /// In a static or a thread-local.
    Static,
    /// Nowhere: the compiler knows its value.
    Constant,
    /// Nowhere: it can be worked out from other values.
    Computed,
    /// Nowhere: its type has no bytes.
    Empty,
    /// Nowhere, and its value is lost.
    OptimisedOut,
    /// In memory, at a place that is not understood.
    Unknown,
}

/// Some bytes of a variable, at a place in the stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    /// Where its first byte would be if the whole variable were here.
    origin: StackAddress,
    start: u64,
    end: u64,
}

impl Frame {
    pub(super) fn place_variables(&mut self, flow: &Flow, body: &Function, types: &Types, anchors: &Anchors) {
        for (index, variable) in body.variables.iter().enumerate() {
            self.place(flow, (index, variable), types, anchors);
        }
        self.settle_overlaps(body, flow.machine());
        self.bound_unsized();
        let mut has_slot = vec![false; body.variables.len()];
        for slot in &self.slots {
            if let Content::Variable(Stay { variable, .. }) | Content::Dynamic(Some(variable)) = slot.content
            {
                has_slot[variable] = true;
            }
        }
        let outsiders = body.variables.iter().enumerate().filter(|(index, _)| !has_slot[*index]);
        let outsider = |(index, variable)| Outsider {
            variable: index,
            home: home(flow.machine(), variable, types, anchors),
        };
        self.outsiders = outsiders.map(outsider).collect();
    }

    /// Adds the slots that hold a variable, its parts or its address.
    fn place(
        &mut self,
        flow: &Flow,
        (index, variable): (usize, &Variable),
        types: &Types,
        anchors: &Anchors,
    ) {
        let is_in_memory =
            |piece: &Piece| matches!(piece.location, Location::Memory(..) | Location::Indirect(..));
        if !self.dynamic && !variable.pieces.iter().any(is_in_memory) {
            return;
        }
        let is_dynamic = has_dynamic_size(types, variable.ty);
        if is_dynamic && self.dynamic && !variable.parameter {
            self.slots.push(self.dynamic_slot(Some(index)));
        }
        let floor = -(self.size as i64) - i64::from(flow.machine().red_zone);
        let mut add = |start, size, content| {
            let slot = Slot::new(flow, start, size, content);
            self.slots
                .extend(((floor..MAX_SIZE as i64).contains(&slot.offset) && size < MAX_SIZE).then_some(slot));
        };
        let size = types.size(variable.ty);
        let mut stored = SmallVec::<[Stored; 4]>::new();
        for piece in &variable.pieces {
            let at = piece.during.as_ref().map(|during| during.start);
            match piece.location {
                Location::Memory(anchor, offset)
                    if !is_dynamic && let Some(base) = anchors.place(anchor, at) =>
                {
                    stored.extend(Stored::new(base.plus(offset), piece, size.unwrap_or(1)));
                }
                // For a time only, it says no more than that some pointer to the variable is there.
                Location::Indirect(anchor, offset, _)
                    if at.is_none()
                        && let Some(base) = anchors.place(anchor, at) =>
                {
                    add(
                        base.plus(offset),
                        flow.machine().word.into(),
                        Content::Temporary(Temporary::Pointer(index)),
                    );
                }
                _ => {}
            }
        }
        for Stored { origin, start, end } in merged(stored) {
            let stay = Stay {
                variable: index,
                part: size.is_some_and(|size| end - start != size).then_some(start),
                is_sized: size.is_some(),
                registers: registers(flow.machine(), variable),
                throughout: variable.pieces.iter().all(|piece| piece.during.is_none()),
            };
            add(origin.plus(start as i64), end - start, Content::Variable(stay));
        }
    }

    /// Drops the slots that only seem to be there, because two things have the same value.
    fn settle_overlaps(&mut self, body: &Function, machine: &Machine) {
        let is_owner = |slot: &&Slot| slot.stay().is_none_or(|stay| stay.throughout);
        let owners: Vec<_> = self.slots.iter().filter(is_owner).copied().collect();
        let by_bytes: Overlaps<_> = owners.iter().map(Slot::bytes).enumerate().collect();
        self.slots.retain(|slot| {
            let near = by_bytes.touching(slot.offset..=slot.offset);
            let mut around =
                near.map(|index| &owners[index]).filter(|owner| slot.bytes().end <= owner.bytes().end);
            match slot.content {
                // An optimiser says that a variable is wherever its value is for a time.
                Content::Variable(stay) if !stay.throughout => {
                    let variable = &body.variables[stay.variable];
                    let is_alive = |owner: &Stay| {
                        body.outwards(variable.scope)
                            .any(|(id, _)| id == body.variables[owner.variable].scope)
                    };
                    (slot.offset < machine.home_space.into() || variable.parameter)
                        && !around.any(|owner| owner.stay().is_none_or(is_alive))
                }
                // Assembly that takes a snapshot of the registers stores them in a variable.
                Content::Saved(_) => !around.any(|owner| owner.stay().is_some()),
                _ => true,
            }
        });
    }

    /// Gives a variable of unknown size the bytes up to the next slot.
    fn bound_unsized(&mut self) {
        if self.slots.iter().filter_map(Slot::stay).all(|stay| stay.is_sized) {
            return;
        }
        let mut starts: Vec<_> = self.slots.iter().map(|slot| slot.offset).chain([0]).collect();
        starts.sort_unstable();
        for slot in self.slots.iter_mut().filter(|slot| slot.stay().is_some_and(|stay| !stay.is_sized)) {
            if let Some(next) = starts.get(starts.partition_point(|start| *start <= slot.offset)) {
                slot.size = next.abs_diff(slot.offset);
            }
        }
    }
}

impl Stored {
    fn new(place: StackAddress, piece: &Piece, size: u64) -> Option<Self> {
        let start = piece.bit_offset / 8;
        let end = piece.bit_size.map_or(size, |bits| start.saturating_add(bits.div_ceil(8)).min(size));
        (start < end).then(|| Self { origin: place.plus((start as i64).wrapping_neg()), start, end })
    }
}

/// Joins the parts that lie as they do in the variable and touch each other.
fn merged(mut parts: SmallVec<[Stored; 4]>) -> SmallVec<[Stored; 4]> {
    parts.sort_unstable();
    parts.dedup_by(|next, kept| {
        let joins = next.origin == kept.origin && next.start <= kept.end;
        kept.end = if joins { kept.end.max(next.end) } else { kept.end };
        joins
    });
    parts
}

/// Whether a type is an array with a length that is chosen at run time, in any dimension.
fn has_dynamic_size(types: &Types, ty: TypeId) -> bool {
    let dimension = |ty| match types.peel(ty).1.kind {
        TypeKind::Array { element, count, .. } => Some((element, count)),
        _ => None,
    };
    let dimensions = std::iter::successors(dimension(ty), |(element, _)| dimension(*element));
    dimensions.take(crate::types::MAX_NESTING).any(|(_, count)| count.is_none())
}

fn registers(machine: &Machine, variable: &Variable) -> RegisterSet {
    let register = |piece: &Piece| -> Option<Register> {
        let Location::Register(number) = piece.location else { return None };
        machine.register_of_dwarf(number.0)
    };
    variable.pieces.iter().filter_map(register).collect()
}

fn home(machine: &Machine, variable: &Variable, types: &Types, anchors: &Anchors) -> Home {
    let any = |test: &dyn Fn(&Piece) -> bool| variable.pieces.iter().any(test);
    let is_pointed = |piece: &Piece| match piece.location {
        Location::Indirect(..) => true,
        Location::Memory(anchor @ Anchor::Register(_), _) => {
            anchors.place(anchor, piece.during.as_ref().map(|during| during.start)).is_none()
        }
        _ => false,
    };
    let is_constant = |piece: &Piece| {
        matches!(piece.location, Location::Constant(_) | Location::Bytes(_) | Location::AddressOf(_))
    };
    let is_lost = |piece: &Piece| match piece.location {
        Location::Register(_) => true,
        Location::Memory(..) | Location::Expression { in_memory: true, .. } => piece.during.is_none(),
        _ => false,
    };
    match registers(machine, variable) {
        _ if variable.pieces.is_empty() => Home::OptimisedOut,
        registers if !registers.is_empty() => Home::Registers(registers),
        _ if any(&|piece| matches!(piece.location, Location::Static(_))) => Home::Static,
        _ if any(&is_pointed) => Home::Pointed,
        _ if variable.pieces.iter().all(is_constant) => Home::Constant,
        _ if !any(&is_lost) => Home::Computed,
        _ if types.size(variable.ty) == Some(0) && !has_dynamic_size(types, variable.ty) => Home::Empty,
        _ => Home::Unknown,
    }
}
