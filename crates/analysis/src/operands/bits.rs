//! Which of the members that share some bytes an instruction means: a bitfield by the masks that are
//! applied, and a member of a union by the type of the value that is moved.

use memlens_isa::Operator;
use memlens_model::{Endian, TypeId};

use super::bindings::Tie;
use super::locate::Route;
use super::members::{Want, is_alike};
use super::{Fit, Namer};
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
        let stores = following.clone().flat_map(|index| self.flow.accesses(index)).filter(is_same);
        if let Some(kept) = stores.filter_map(|store| self.bits_kept(store.stored?, access)).next() {
            return Some(!kept & all).filter(|changed| *changed != 0);
        }
        let loaded = access.loaded?;
        let results = following.flat_map(|index| self.flow.results(index)).map(|(_, value)| *value);
        results.filter_map(|value| self.bits_extracted(value, loaded)).next().filter(|bits| bits & all != 0)
    }

    /// Which bits of a value are those that the accessed bytes had before, if any are.
    fn bits_kept(&self, value: Value, access: &Access) -> Option<u64> {
        let values = self.flow.values();
        match values.sole_node(values.unextended(value))? {
            Node::Load(load) => values.spelled_alike(load.address, access.address).then_some(u64::MAX),
            Node::Compute { operator: Operator::ReplaceLow(size), right, .. }
                if u32::from(size) >= access.size =>
            {
                self.bits_kept(right, access)
            }
            Node::Compute { operator, left, right } => {
                let (kept, other) = self
                    .bits_kept(left, access)
                    .map(|kept| (kept, right))
                    .or_else(|| Some((self.bits_kept(right, access)?, left)))?;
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

    /// Which bits of `loaded` a value is made of, if it masks them.
    fn bits_extracted(&self, value: Value, loaded: Value) -> Option<u64> {
        let values = self.flow.values();
        let shift_of = |value: Value| match values.sole_node(values.unextended(value))? {
            _ if values.unextended(value) == loaded => Some(0),
            Node::Compute { operator: Operator::ShiftRight | Operator::ShiftRightSigned, left, right }
                if values.unextended(left) == loaded =>
            {
                right.as_number().filter(|shift| (0..64).contains(shift))
            }
            _ => None,
        };
        let (atom, factor) = values.terms(values.unextended(value)).next()?;
        let Node::Compute { operator: Operator::And, left, right } = values.node(atom) else { return None };
        Some((right.as_number().filter(|_| factor > 0)? as u64) << shift_of(left)?)
    }
}
