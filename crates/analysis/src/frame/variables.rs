//! Where each variable lives: in slots of the frame, or elsewhere.

use memlens_isa::{Machine, Register, RegisterSet};
use memlens_model::{Anchor, Function, Location, Piece, TypeId, TypeKind, Variable};
use smallvec::SmallVec;

use super::{Anchors, Content, Frame, Slot, Stay, Temporary};
use crate::Types;
use crate::flow::{Flow, StackAddress};

/// No variable lies further from the CFA.
const MAX_DISTANCE: i64 = 1 << 40;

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
        let floor = -(self.size as i64).saturating_add(flow.machine().red_zone.into());
        for (index, variable) in body.variables.iter().enumerate() {
            let mut stored = SmallVec::<[Stored; 4]>::new();
            let mut pointers = SmallVec::<[StackAddress; 2]>::new();
            let may_be_stored =
                |piece: &Piece| matches!(piece.location, Location::Memory(..) | Location::Indirect(..));
            let is_in_memory = variable.pieces.iter().any(may_be_stored);
            let is_dynamic = (is_in_memory || self.dynamic) && has_dynamic_size(types, variable.ty);
            let size = is_in_memory.then(|| types.size(variable.ty)).flatten().filter(|_| !is_dynamic);
            for piece in &variable.pieces {
                let at = piece.during.as_ref().map(|during| during.start);
                match piece.location {
                    Location::Memory(anchor, offset) if let Some(base) = anchors.place(anchor, at) => {
                        stored.extend(size.and_then(|size| Stored::new(base.plus(offset), piece, size)));
                    }
                    // For a time only, it says no more than that some pointer to the variable is there.
                    Location::Indirect(anchor, offset, _) if at.is_none() || is_dynamic => {
                        pointers.extend(anchors.place(anchor, at).map(|base| base.plus(offset)))
                    }
                    _ => {}
                }
            }
            pointers.sort_unstable();
            pointers.dedup();
            let registers = registers(flow.machine(), variable);
            let throughout = variable.pieces.iter().all(|piece| piece.during.is_none());
            let own = merged(stored).into_iter().map(|Stored { origin, start, end }| {
                let part = (Some(end - start) != size).then_some(start);
                let stay = Stay { variable: index, part, registers, throughout };
                Slot::new(flow, origin.plus(start as i64), end - start, Content::Variable(stay))
            });
            let word = flow.machine().word.into();
            let pointers = pointers
                .into_iter()
                .map(|place| Slot::new(flow, place, word, Content::Temporary(Temporary::Pointer(index))));
            let is_sane =
                |slot: &Slot| (floor..MAX_DISTANCE).contains(&slot.offset) && slot.size < MAX_DISTANCE as u64;
            self.slots.extend(pointers.filter(is_sane));
            let before = self.slots.len();
            self.slots.extend(own.filter(is_sane));
            if is_dynamic && self.dynamic && !variable.parameter {
                self.slots.push(self.dynamic_slot(Some(index)));
            } else if self.slots.len() == before {
                let home = if size == Some(0) { Home::Empty } else { home(variable, registers, anchors) };
                self.outsiders.push(Outsider { variable: index, home });
            }
        }
        self.drop_copies(body);
    }

    /// An optimiser places a variable in another that holds the same value for a time. That is no slot of its own.
    fn drop_copies(&mut self, body: &Function) {
        let owners: Vec<_> = self
            .slots
            .iter()
            .filter(|slot| slot.stay().is_some_and(|stay| stay.throughout))
            .copied()
            .collect();
        let mut dropped = Vec::new();
        self.slots.retain(|slot| {
            let Some(stay) = slot.stay().filter(|stay| !stay.throughout) else { return true };
            let holds = |owner: &Slot| {
                let scope = owner.stay().map(|stay| body.variables[stay.variable].scope);
                owner.offset <= slot.offset
                    && slot.bytes().end <= owner.bytes().end
                    && body.outwards(body.variables[stay.variable].scope).any(|(id, _)| Some(id) == scope)
            };
            let is_copy = owners.iter().any(holds);
            dropped.extend(is_copy.then_some(*stay));
            !is_copy
        });
        dropped.dedup_by_key(|stay| stay.variable);
        dropped.retain(|stay| {
            !self.slots.iter().filter_map(Slot::stay).any(|kept| kept.variable == stay.variable)
        });
        self.outsiders.extend(dropped.iter().map(|stay| Outsider {
            variable: stay.variable,
            home: if stay.registers.is_empty() { Home::Computed } else { Home::Registers(stay.registers) },
        }));
        self.outsiders.sort_by_key(|outsider| outsider.variable);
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

fn home(variable: &Variable, registers: RegisterSet, anchors: &Anchors) -> Home {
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
    if variable.pieces.is_empty() {
        Home::OptimisedOut
    } else if !registers.is_empty() {
        Home::Registers(registers)
    } else if any(&|piece| matches!(piece.location, Location::Static(_))) {
        Home::Static
    } else if any(&is_pointed) {
        Home::Pointed
    } else if variable.pieces.iter().all(is_constant) {
        Home::Constant
    } else if any(&|piece| {
        matches!(
            piece.location,
            Location::Register(_) | Location::Memory(..) | Location::Expression { in_memory: true, .. }
        )
    }) {
        Home::Unknown
    } else {
        Home::Computed
    }
}
