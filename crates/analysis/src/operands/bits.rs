//! Which of the members that share some bytes an instruction means: a bitfield by the masks that are
//! applied, and a member of a union by the type of the value that is moved.

use std::ops::Range;

use memlens_isa::{Operand as Input, Operation, Operator, Register};
use memlens_model::{Endian, TypeId};

use super::bindings::Tie;
use super::locate::{Origin, Route};
use super::members::{Hit, Want, is_alike};
use super::{Fit, Namer, demand};
use crate::flow::{Access, Node, Value};

/// How far after a load its mask and its store are looked for.
const MAX_DISTANCE: usize = 8;

impl<'a> Namer<'_, 'a> {
    /// A route that ends above members that overlap, taken on to one of them if the code tells which.
    pub(super) fn narrowed(&self, mut route: Route<'a>, instruction: usize, access: &Access) -> Route<'a> {
        if route.hit.others.iter().any(|hit| hit.fit == Fit::Bits) {
            let narrowed = self.bits_used(instruction, access).and_then(|bits| {
                self.find(access.address, Want::Bytes { size: access.size.into(), bits }, instruction)
            });
            return narrowed.unwrap_or(route);
        }
        let Some(types) = self.types() else { return route };
        let moved = access.stored.or(access.loaded).map(|value| self.types_of(value)).unwrap_or_default();
        let mut fitting =
            route.hit.others.iter().filter(|hit| moved.iter().any(|ty| is_alike(types, *ty, hit.ty)));
        // A variable of the union's own type takes it whole.
        if let (Some(only), None, false) =
            (fitting.next(), fitting.next(), moved.iter().any(|ty| is_alike(types, *ty, route.hit.ty)))
        {
            route.hit = only.clone();
        } else if let Some(hit) = access.loaded.and_then(|loaded| self.followed(&route, instruction, loaded))
        {
            route.hit = hit;
        }
        route
    }

    /// The types of the variables that ever have a value.
    fn types_of(&self, value: Value) -> Vec<TypeId> {
        let values = self.flow.values();
        let value = values.unextended(values.resolved(value));
        let bindings = values.atom(value).into_iter().flat_map(|atom| self.bindings.from(atom));
        let own = bindings
            .filter(|binding| values.unextended(binding.value) == value && binding.tie != Tie::Address);
        own.take(MAX_DISTANCE).filter_map(|binding| Some(self.part_route(&binding.part)?.hit.ty)).collect()
    }

    /// The bits that a store changes, or that the code goes on to use of a load.
    fn bits_used(&self, instruction: usize, access: &Access) -> Option<u64> {
        if self.code().binary.target.endian == Endian::Big {
            return None;
        }
        let all = u64::MAX >> (64 - 8 * access.size.clamp(1, 8));
        let following = instruction..self.flow.block_around(instruction).end.min(instruction + MAX_DISTANCE);
        let is_same = |other: &&Access| {
            other.size == access.size && self.flow.values().spelled_alike(other.address, access.address)
        };
        let mut same = following.clone().flat_map(|index| self.flow.accesses(index)).filter(is_same);
        // A load is for the store that follows it, unless the bytes are loaded again first.
        let next = if access.stored.is_some() { Some(access) } else { same.nth(1) };
        let extracted = || self.bits_extracted(following.clone()).filter(|bits| bits & all != 0);
        match next.and_then(|next| next.stored) {
            Some(stored) if stored.as_number().is_none() || access.stored.is_some() => {
                let changed = Some(!self.bits_kept(stored, access)? & all).filter(|bits| *bits != 0)?;
                let also_read = match access.stored {
                    Some(_) => 0,
                    None => self.bits_read_beside(instruction, access.loaded?, (stored, changed))?,
                };
                Some(changed | also_read & all)
            }
            _ => extracted(),
        }
    }

    /// The bits of a load that are used for more than being stored back: for the bits that the store
    /// changes, or for anything else in the instructions that follow.
    fn bits_read_beside(&self, load: usize, loaded: Value, (stored, changed): (Value, u64)) -> Option<u64> {
        let (flow, values) = (&self.flow, self.flow.values());
        let source = values.atom(values.unextended(loaded))?;
        let needed = |value, wanted| demand::needed(values, source, value, wanted);
        let end = flow.block_around(load).end.min(load + 2 * MAX_DISTANCE);
        let carries = |index| {
            flow.accesses(index).iter().any(|access| access.stored == Some(stored))
                || flow.results(index).iter().any(|(_, value)| needed(*value, u64::MAX) != 0)
        };
        // Whether a register is read, and only by the store or for results that are looked at in their turn.
        let is_passed_on = |register, after: usize| {
            let mut is_read = false;
            for index in after + 1..end {
                let operations = flow.operations(index);
                if operations.iter().any(|operation| operation.reads().contains(register)) {
                    if !carries(index) {
                        return false;
                    }
                    is_read = true;
                }
                if operations.iter().any(|operation| operation.writes().contains(register)) {
                    break;
                }
            }
            is_read
        };
        let mut bits = needed(stored, changed);
        for index in load..end {
            for &(register, value) in flow.results(index) {
                let more = needed(value, u64::MAX) & !bits;
                if more != 0 && (!is_passed_on(register, index) || !self.types_of(value).is_empty()) {
                    bits |= more;
                }
            }
        }
        Some(bits)
    }

    /// Which bits of a value are those that the accessed bytes had before, if any are.
    fn bits_kept(&self, value: Value, access: &Access) -> Option<u64> {
        let values = self.flow.values();
        let value = values.unextended(value);
        if let Some((whole, mask)) = self.as_masked(value) {
            return Some(self.bits_kept(whole, access)? & mask);
        }
        match values.sole_node(value)? {
            Node::Load(load) => values.spelled_alike(load.address, access.address).then_some(u64::MAX),
            Node::Compute { operator: Operator::ReplaceLow(size), right, .. }
                if u32::from(size) >= access.size =>
            {
                self.bits_kept(right, access)
            }
            Node::Compute { operator, left, right } => {
                let (kept, other) = match (self.bits_kept(left, access), self.bits_kept(right, access)) {
                    (Some(kept), None) => (kept, right),
                    (None, Some(kept)) => (kept, left),
                    _ => return None,
                };
                match (operator, other.as_number()) {
                    (Operator::And, Some(mask)) => Some(kept & mask as u64),
                    (Operator::Or | Operator::Xor, Some(mask)) => Some(kept & !mask as u64),
                    (Operator::Or, None) if kept != u64::MAX => Some(kept),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The flow pass has a mask that clears the lowest bits as `(whole >> n & m) * 2ⁿ`. This gives `whole` and that mask.
    fn as_masked(&self, value: Value) -> Option<(Value, u64)> {
        let values = self.flow.values();
        let mut terms = values.terms(value);
        let (atom, factor) = terms.next().filter(|_| value.constant == 0 && terms.next().is_none())?;
        let Node::Compute { operator: Operator::And, left, right: mask } = values.node(atom) else {
            return None;
        };
        let Node::Compute { operator: Operator::ShiftRight, left: whole, right } = values.sole_node(left)?
        else {
            return None;
        };
        let (mask, shift) = (mask.as_number()? as u64, u32::try_from(right.as_number()?).ok()?);
        (1i64.checked_shl(shift) == Some(factor)).then(|| (whole, mask << shift))
    }

    /// The bits that are left of what the first of some instructions loads, once shifts and a mask have
    /// overwritten it. While the register keeps the whole, the code may use any.
    fn bits_extracted(&self, instructions: Range<usize>) -> Option<u64> {
        let mut operations = instructions.flat_map(|index| self.flow.operations(index));
        let mut holder =
            operations.find_map(
                |operation| if let Operation::Load { to, .. } = operation { Some(*to) } else { None },
            )?;
        // The bits that are left, and how far down they have moved.
        let (mut bits, mut shift) = (u64::MAX, 0i64);
        let unshifted = |mask: u64, shift: i64| {
            if shift < 0 { mask.unbounded_shr(-shift as u32) } else { mask.unbounded_shl(shift as u32) }
        };
        for operation in operations {
            let takes_over = |to: Register| to == holder || holder < Register::FIRST_REAL;
            match *operation {
                _ if !(operation.reads() | operation.writes()).contains(holder) => {}
                Operation::Copy { to, from: Input::Register(from) } | Operation::Extend { to, from, .. }
                    if from == holder && takes_over(to) =>
                {
                    holder = to
                }
                Operation::Compute { to, operator: Operator::ReplaceLow(_), right, .. }
                    if right == holder.into() && takes_over(to) =>
                {
                    holder = to
                }
                Operation::Compute { to, operator, left, right: Input::Constant(number), size }
                    if left == holder.into() && (takes_over(to) || to < Register::FIRST_REAL) =>
                {
                    let width = u64::MAX.unbounded_shr(64 - 8 * u32::from(size.min(8)));
                    match operator {
                        Operator::And => return Some(bits & unshifted(number as u64 & width, shift)),
                        Operator::ShiftLeft if (0..64).contains(&number) => shift -= number,
                        Operator::ShiftRight | Operator::ShiftRightSigned if (0..64).contains(&number) => {
                            shift += number
                        }
                        _ => break,
                    }
                    (bits, holder) = (bits & unshifted(width, shift), to);
                }
                _ => break,
            }
        }
        (shift != 0).then_some(bits)
    }

    /// The one of some pointers that overlap that the code goes on through.
    fn followed(&self, route: &Route<'a>, instruction: usize, loaded: Value) -> Option<Hit<'a>> {
        let mut rest =
            instruction + 1..self.flow.block_around(instruction).end.min(instruction + MAX_DISTANCE);
        let (user, access) = rest.find_map(|index| {
            Some((
                index,
                self.flow
                    .accesses(index)
                    .iter()
                    .find(|access| access.address.distance_from(loaded).is_some())?,
            ))
        })?;
        let Origin::Pointee { pointer, .. } =
            self.find(access.address, Want::bytes(access.size.max(1).into()), user)?.origin
        else {
            return None;
        };
        route.hit.others.iter().find(|hit| hit.steps == pointer.hit.steps && !hit.steps.is_empty()).cloned()
    }
}
