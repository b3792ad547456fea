//! Which bits of an atom a value depends on, found by going back through its shifts, masks and sums.

use memlens_isa::Operator;

use crate::flow::{Atom, Node, Value, Values};

/// How many nodes one question may visit. Beyond them, any bit may matter.
const MAX_VISITS: u32 = 128;

/// The bits of `source` that may decide the `wanted` bits of a value.
pub(super) fn needed(values: &Values, source: Atom, value: Value, wanted: u64) -> u64 {
    Demand { values, source, visits: 0 }.sum(value, wanted)
}

struct Demand<'v> {
    values: &'v Values,
    source: Atom,
    visits: u32,
}

impl Demand<'_> {
    fn sum(&mut self, value: Value, wanted: u64) -> u64 {
        let terms = self.values.terms(value);
        let up_to_highest = u64::MAX.unbounded_shr(wanted.leading_zeros());
        terms.clone().fold(0, |bits, (atom, factor)| {
            // Nothing is carried from below the lowest bit that the rest of the sum can have.
            let others = terms.clone().filter(|(other, _)| *other != atom);
            let rest = others.fold(value.constant, |all, term| all | term.1);
            let carried = up_to_highest & u64::MAX.unbounded_shl(rest.trailing_zeros());
            let shift = factor.trailing_zeros();
            let own = if factor.count_ones() == 1 { wanted | carried } else { up_to_highest };
            bits | self.atom(atom, own.unbounded_shr(shift))
        })
    }

    fn atom(&mut self, atom: Atom, wanted: u64) -> u64 {
        self.visits += 1;
        if wanted == 0 || atom == self.source {
            return wanted;
        } else if self.visits > MAX_VISITS {
            return u64::MAX;
        }
        let low = |size: u8| !u64::MAX.unbounded_shl(8 * u32::from(size));
        match self.values.node(atom) {
            Node::Extend { value, size, signed } => {
                let sign = if signed && wanted > low(size) { low(size) ^ low(size) >> 1 } else { 0 };
                self.sum(value, wanted & low(size) | sign)
            }
            Node::Compute { operator, left, right } => {
                let (of_left, of_right) = match (operator, right.as_number()) {
                    (Operator::And, Some(mask)) => (wanted & mask as u64, 0),
                    (Operator::And | Operator::Or | Operator::Xor | Operator::Either, _) => (wanted, wanted),
                    (Operator::ShiftRight, Some(shift @ 0..64)) => (wanted << shift, 0),
                    (Operator::ShiftRightSigned, Some(shift @ 0..64)) => {
                        (wanted << shift | u64::from(i64::from(wanted.leading_zeros()) < shift) << 63, 0)
                    }
                    (Operator::ReplaceLow(size), _) => (wanted & !low(size), wanted & low(size)),
                    _ => (u64::MAX, u64::MAX),
                };
                self.sum(left, of_left) | self.sum(right, of_right)
            }
            _ => 0,
        }
    }
}
