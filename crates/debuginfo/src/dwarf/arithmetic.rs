//! The typed values on an expression's stack.
//!
//! gimli has its own, but 0.34 converts a negative integer to a huge float, drops the sign of a register's zero,
//! and has no integers of 1 or 128 bits.

use std::cmp::Ordering;

use gimli::Operation;

use super::Slice;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An integer as wide as an address, whose sign each operation chooses.
    Generic,
    Signed,
    Unsigned,
    Float,
}

/// A value's type, of 1 to 128 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Base {
    pub kind: Kind,
    pub width: u32,
}

#[derive(Clone, Copy)]
pub struct Value {
    pub base: Base,
    pub bits: u128,
}

impl Base {
    /// The value with the low bits of a number.
    pub fn of(self, bits: u128) -> Value {
        Value { base: self, bits: bits & u128::MAX >> (128 - self.width) }
    }

    fn of_float(self, number: f64) -> Option<Value> {
        match (self.kind, self.width) {
            (Kind::Float, 32) => Some(self.of((number as f32).to_bits().into())),
            (Kind::Float, 64) => Some(self.of(number.to_bits().into())),
            (Kind::Float, _) => None,
            // What does not fit has no defined result.
            _ => Some(self.of((number as i128).cast_unsigned()))
                .filter(|value| value.extended().cast_signed() as f64 == number.trunc()),
        }
    }
}

impl Value {
    fn signed(self) -> i128 {
        (self.bits << (128 - self.base.width)).cast_signed() >> (128 - self.base.width)
    }

    /// Its bits, with its sign before them unless it is known to have none.
    fn extended(self) -> u128 {
        if self.base.kind == Kind::Unsigned { self.bits } else { self.signed().cast_unsigned() }
    }

    fn float(self) -> Option<f64> {
        match self.base.width {
            32 => Some(f32::from_bits(self.bits as u32).into()),
            64 => Some(f64::from_bits(self.bits as u64)),
            _ => None,
        }
    }

    /// The bits of a variable that has this value, and may be wider.
    pub fn result(self) -> u128 {
        if self.base.kind == Kind::Signed { self.extended() } else { self.bits }
    }

    pub fn convert(self, to: Base) -> Option<Self> {
        match (self.base.kind, to.kind, to.width) {
            (Kind::Float, ..) => to.of_float(self.float()?),
            // By way of a double it would be rounded twice.
            (Kind::Unsigned, Kind::Float, 32) => to.of_float((self.bits as f32).into()),
            (_, Kind::Float, 32) => to.of_float((self.signed() as f32).into()),
            (Kind::Unsigned, Kind::Float, _) => to.of_float(self.bits as f64),
            (_, Kind::Float, _) => to.of_float(self.signed() as f64),
            _ => Some(to.of(self.extended())),
        }
    }

    pub fn unary(self, operation: Operation<Slice<'_>>) -> Option<Self> {
        let Self { base, bits } = self;
        Some(base.of(match (operation, base.kind) {
            (Operation::Abs, Kind::Float) => return base.of_float(self.float()?.abs()),
            (Operation::Neg, Kind::Float) => return base.of_float(-self.float()?),
            (_, Kind::Float) => return None,
            (Operation::Abs, Kind::Unsigned) => bits,
            (Operation::Abs, _) => self.signed().unsigned_abs(),
            (Operation::Neg, _) => bits.wrapping_neg(),
            (Operation::Not, _) => !bits,
            (Operation::PlusConstant { value }, _) => bits.wrapping_add(value.into()),
            _ => return None,
        }))
    }

    pub fn binary(self, operation: Operation<Slice<'_>>, right: Self) -> Option<Self> {
        let Self { base, bits } = self;
        if base.kind == Kind::Float || right.base.kind == Kind::Float {
            let (left, right) = self.float().zip(right.float()).filter(|_| base == right.base)?;
            return base.of_float(match operation {
                Operation::Plus => left + right,
                Operation::Minus => left - right,
                Operation::Mul => left * right,
                Operation::Div => left / right,
                _ => return None,
            });
        }
        let shift = u32::try_from(right.bits).unwrap_or(u32::MAX);
        Some(base.of(match operation {
            Operation::Shl => bits.unbounded_shl(shift),
            Operation::Shr => bits.unbounded_shr(shift),
            Operation::Shra => self.signed().unbounded_shr(shift).cast_unsigned(),
            // clang leaves a constant generic beside a typed value. That matters only where signs do.
            _ if base != right.base && right.base.kind != Kind::Generic => return None,
            Operation::Plus => bits.wrapping_add(right.extended()),
            Operation::Minus => bits.wrapping_sub(right.extended()),
            Operation::Mul => bits.wrapping_mul(right.extended()),
            Operation::And => bits & right.extended(),
            Operation::Or => bits | right.extended(),
            Operation::Xor => bits ^ right.extended(),
            _ if base != right.base => return None,
            Operation::Div if base.kind == Kind::Unsigned => bits.checked_div(right.bits)?,
            Operation::Div => self.signed().checked_div(right.signed())?.cast_unsigned(),
            Operation::Mod if base.kind == Kind::Signed => {
                self.signed().checked_rem(right.signed())?.cast_unsigned()
            }
            Operation::Mod => bits.checked_rem(right.bits)?,
            _ => return None,
        }))
    }

    pub fn compare(self, operation: Operation<Slice<'_>>, right: Self) -> Option<bool> {
        let order = match self.base.kind {
            _ if self.base != right.base => return None,
            Kind::Float => self.float()?.partial_cmp(&right.float()?),
            Kind::Unsigned => Some(self.bits.cmp(&right.bits)),
            Kind::Signed | Kind::Generic => Some(self.signed().cmp(&right.signed())),
        };
        Some(match operation {
            Operation::Eq => order.is_some_and(Ordering::is_eq),
            Operation::Ne => order.is_none_or(Ordering::is_ne),
            Operation::Lt => order.is_some_and(Ordering::is_lt),
            Operation::Le => order.is_some_and(Ordering::is_le),
            Operation::Gt => order.is_some_and(Ordering::is_gt),
            Operation::Ge => order.is_some_and(Ordering::is_ge),
            _ => return None,
        })
    }
}
