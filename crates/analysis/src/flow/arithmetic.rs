//! Arithmetic on values. It keeps sums of multiples wherever it can, and makes an atom where it cannot.

use memlens_isa::Operator;

use super::values::Terms;
use super::{Atom, Node, StackBase, Value, Values};

/// No address has more terms than this; longer sums are checksums, and become one atom.
const MOST_TERMS: usize = 6;
/// A common factor up to this size is taken for the size of an element.
const LARGEST_STRIDE: u64 = 1 << 16;

/// The greatest common divisor.
pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The low `size` bytes of a number, widened with their sign or with zeros.
pub(crate) fn extend_number(number: i64, size: u8, signed: bool) -> i64 {
    let unused = 64 - 8 * u32::from(size.clamp(1, 8));
    if signed { number << unused >> unused } else { ((number as u64) << unused >> unused) as i64 }
}

impl Values {
    /// `left + factor * right`.
    pub(super) fn add(&mut self, left: Value, right: Value, factor: i64) -> Value {
        let constant = left.constant.wrapping_add(right.constant.wrapping_mul(factor));
        if right.terms == Atom::NONE {
            return self.wrapped(Value { constant, ..left });
        }
        if left.terms == Atom::NONE && factor == 1 {
            return self.wrapped(Value { constant, ..right });
        }
        let mut terms: Terms = self.terms(left).collect();
        for (atom, own) in self.terms(right) {
            let at = terms.partition_point(|&(known, _)| known < atom);
            if terms.get(at).is_none_or(|&(known, _)| known != atom) {
                terms.insert(at, (atom, 0));
            }
            terms[at].1 =
                extend_number(terms[at].1.wrapping_add(own.wrapping_mul(factor)), self.machine.word, true);
        }
        terms.retain(|(_, factor)| *factor != 0);
        if terms.len() > MOST_TERMS {
            let right = self.multiply(right, factor);
            return self.intern(Node::Compute { operator: Operator::Add, left, right });
        }
        self.sum(&terms, constant)
    }

    fn multiply(&mut self, value: Value, factor: i64) -> Value {
        self.add(Value::number(0), value, factor)
    }

    /// The low `size` bytes of a value, widened to a word.
    pub(super) fn extend(&mut self, value: Value, size: u8, signed: bool) -> Value {
        if size >= self.machine.word || self.fits(value, size, signed) {
            return value;
        }
        let mut low = self.without_extensions(value, size);
        if let Some(number) = low.as_number() {
            return Value::number(extend_number(number, size, signed));
        }
        low.constant = extend_number(low.constant, size, true);
        if self.fits(low, size, signed) {
            return low;
        }
        let common = self
            .terms(low)
            .fold(low.constant.unsigned_abs(), |all, (_, factor)| gcd(all, factor.unsigned_abs()));
        if size == 4 && (2..=LARGEST_STRIDE).contains(&common) {
            let common = common as i64;
            let terms = self.terms(low).map(|(atom, factor)| (atom, factor / common)).collect();
            let quotient = self.sum(&terms, low.constant / common);
            let index = self.extend(quotient, size, signed);
            return self.multiply(index, common);
        }
        self.intern(Node::Extend { value: low, size, signed })
    }

    /// A value with the same low `size` bytes, without the widenings that do not touch those.
    fn without_extensions(&mut self, value: Value, size: u8) -> Value {
        let mut low = value;
        for (atom, factor) in self.terms(value).collect::<Terms>() {
            let (Node::Extend { value: inner, size: kept, .. }
            | Node::Compute { operator: Operator::ReplaceLow(kept), right: inner, .. }) = self.node(atom)
            else {
                continue;
            };
            if kept < size {
                continue;
            }
            low = if low.terms == atom {
                inner.plus(low.constant)
            } else {
                let rest = self.add(low, atom.into(), factor.wrapping_neg());
                self.add(rest, inner, factor)
            };
        }
        low
    }

    /// Whether widening a value's low `size` bytes is known to give the value.
    fn fits(&self, value: Value, size: u8, signed: bool) -> bool {
        // On x32, addresses are computed in the low halves of registers.
        if size >= self.target.pointer_size
            && (value.terms == Atom::IMAGE || self.stack_origin(value).is_some())
        {
            return true;
        }
        let bits = match self.sole_node(value) {
            Some(Node::Extend { size: own, signed: true, .. }) => return signed && own <= size,
            Some(Node::Extend { size, .. }) => 8 * u32::from(size),
            Some(Node::Load(load)) if load.size > 0 => load.size.saturating_mul(8),
            Some(Node::Compute { operator: Operator::And, right, .. }) => {
                right.as_number().map_or(64, |mask| 64 - mask.leading_zeros())
            }
            _ => return false,
        };
        bits + u32::from(signed) <= 8 * u32::from(size)
    }

    /// `left operator right` on numbers of `size` bytes, widened with zeros.
    pub(super) fn compute(
        &mut self,
        operator: Operator,
        mut left: Value,
        mut right: Value,
        size: u8,
    ) -> Value {
        if size >= self.machine.word {
            return self.apply(operator, left, right);
        }
        let signed = matches!(operator, Operator::DivideSigned | Operator::ShiftRightSigned);
        // These look at the upper bytes of what they are given.
        if signed || matches!(operator, Operator::Divide | Operator::ShiftRight) {
            (left, right) = (self.extend(left, size, signed), self.extend(right, size, signed));
        } else if operator == Operator::And && right.as_number().is_some() {
            right = self.extend(right, size, false);
            return self.apply(operator, left, right);
        }
        let result = self.apply(operator, left, right);
        self.extend(result, size, false)
    }

    /// `left operator right` on whole words.
    pub(super) fn apply(&mut self, operator: Operator, left: Value, right: Value) -> Value {
        use Operator::*;
        let bits = i64::from(self.machine.word) * 8;
        let number = match (operator, left.as_number(), right.as_number()) {
            (Add, ..) => return self.add(left, right, 1),
            (Subtract, ..) => return self.add(left, right, -1),
            (Multiply, _, Some(factor)) => return self.multiply(left, factor),
            (Multiply | And | Or | Xor, Some(_), None) => return self.apply(operator, right, left),
            (ShiftLeft, _, Some(shift)) if (0..bits).contains(&shift) => {
                return self.multiply(left, 1 << shift);
            }
            (Or | Xor | ShiftRight | ShiftRightSigned, _, Some(0)) => return left,
            (Either | And | Or, ..) if left == right => return left,
            (ShiftRight | ShiftRightSigned, None, Some(shift))
                if let Some(widened) = self.shift_back(left, shift, operator == ShiftRightSigned) =>
            {
                return widened;
            }
            (And, None, Some(mask)) => return self.mask(left, mask),
            // clang adds to an aligned address with `or`.
            (Or, None, Some(low)) if self.has_zero_bits(left, low) => return left.plus(low),
            (And, Some(left), Some(right)) => left & right,
            (Or, Some(left), Some(right)) => left | right,
            (Xor, Some(left), Some(right)) => left ^ right,
            (ShiftRight | ShiftRightSigned, Some(number), Some(shift)) if (0..bits).contains(&shift) => {
                let is_signed = operator == ShiftRightSigned;
                if is_signed { number >> shift } else { (self.to_address(number).0 >> shift) as i64 }
            }
            (ReplaceLow(size), Some(old), Some(new)) => old ^ extend_number(old ^ new, size, false),
            _ => return self.intern(Node::Compute { operator, left, right }),
        };
        self.wrapped(Value::number(number))
    }

    /// RISC-V and Thumb-1 widen, and often scale too, by shifting left and then right. This is the second
    /// shift, if `value` is the result of such a first.
    fn shift_back(&mut self, value: Value, shift: i64, signed: bool) -> Option<Value> {
        let zeros = self.terms(value).fold(value.constant, |all, (_, factor)| all | factor).trailing_zeros();
        let unused = |size: u8| 8 * i64::from(self.machine.word - size);
        let size =
            [1, 2, 4].into_iter().find(|&size| (shift.max(1)..=zeros.into()).contains(&unused(size)))?;
        let raised = unused(size);
        let terms = self.terms(value).map(|(atom, factor)| (atom, factor >> raised)).collect();
        let low = self.sum(&terms, value.constant >> raised);
        let widened = self.extend(low, size, signed);
        Some(self.multiply(widened, 1_i64.checked_shl((raised - shift).try_into().ok()?)?))
    }

    fn mask(&mut self, value: Value, mask: i64) -> Value {
        let and = |left, mask| Node::Compute { operator: Operator::And, left, right: Value::number(mask) };
        let zeros = mask.trailing_zeros();
        match mask {
            0 => Value::number(0),
            -1 => value,
            0xff | 0xffff | 0xffff_ffff => self.extend(value, (mask.count_ones() / 8) as u8, false),
            ..0 if mask.unsigned_abs().is_power_of_two() && self.stack_origin(value).is_some() => {
                self.intern(Node::Aligned { value: self.resolved(value), alignment: mask.unsigned_abs() })
            }
            // Compilers merge the shift that scales an index into the mask that extracts it.
            1.. if (1..=8).contains(&zeros) && mask >> zeros & 3 == 3 => {
                let shifted = self.apply(Operator::ShiftRight, value, Value::number(zeros.into()));
                let index = self.intern(and(shifted, mask >> zeros));
                self.multiply(index, 1 << zeros)
            }
            _ => self.intern(and(value, mask)),
        }
    }

    /// Whether a value is an address in the stack that is known to have none of `bits`.
    fn has_zero_bits(&self, value: Value, bits: i64) -> bool {
        self.stack_address(value).is_some_and(|address| {
            let alignment = match address.base {
                StackBase::Aligned(atom) if let Node::Aligned { alignment, .. } = self.node(atom) => {
                    alignment
                }
                _ => self.machine.stack_alignment.into(),
            };
            (bits as u64) < alignment && address.offset & bits == 0
        })
    }
}
