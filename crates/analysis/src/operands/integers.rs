//! The types that integer expressions have as they are written, to tell whether the code computes just that.

use memlens_model::{Arch, TypeId};

use super::Namer;
use crate::flow::{Node, Value};

/// The size and the sign of an integer type.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub size: u64,
    pub is_signed: bool,
}

impl Integer {
    pub const INT: Self = Self { size: 4, is_signed: true };

    /// The type of arithmetic on two types, by C's usual conversions.
    pub fn with(self, other: Self) -> Self {
        [self, other].into_iter().fold(Self::INT, |best, each| {
            if (each.size, !each.is_signed) > (best.size, !best.is_signed) { each } else { best }
        })
    }

    /// Whether the source means a signed or an unsigned operation. Both do the same to a small unsigned number.
    pub fn suits(self, is_signed: bool) -> bool {
        self.is_signed == is_signed || !self.is_signed && self.size < Self::INT.size
    }

    /// Whether widening the low `kept` bytes of such a number to `size` bytes needs no cast.
    pub fn widens(self, kept: u32, is_signed: bool, size: u32) -> bool {
        size <= kept || self.size <= kept.into() && self.suits(is_signed)
    }
}

impl Namer<'_, '_> {
    pub(super) fn integer(&self, ty: TypeId) -> Option<Integer> {
        let types = self.types()?;
        Some(Integer { size: types.size(ty)?, is_signed: types.is_signed(ty) })
    }

    /// The type of a variable, if the low `size` bytes of a value made from it are widened as that type is.
    pub(super) fn uncast(&self, ty: TypeId, value: Value, size: u32) -> Option<Integer> {
        let (values, own) = (self.flow.values(), self.integer(ty)?);
        let extension = |value| self.narrowed_to(value, own.size).1;
        let is_signed = extension(value).or_else(|| extension(values.resolved(value))).unwrap_or_else(|| {
            // RISC-V keeps all 32-bit numbers in registers with their sign.
            let is_loaded = values.atom(value).is_some_and(|atom| matches!(values.node(atom), Node::Load(_)));
            self.code().binary.target.arch == Arch::RiscV && own.size == 4 && !is_loaded
        });
        (u64::from(size) <= own.size || is_signed == own.is_signed).then_some(own)
    }

    /// A value without the widenings of at least `width` bytes around it, and whether the last kept the sign.
    pub(super) fn narrowed_to(&self, mut value: Value, width: u64) -> (Value, Option<bool>) {
        let mut is_signed = None;
        while let Some(Node::Extend { value: inner, size, signed }) =
            self.flow.values().atom(value).map(|atom| self.flow.values().node(atom))
            && u64::from(size) >= width
        {
            (value, is_signed) = (inner.plus(value.constant), Some(signed));
        }
        (value, is_signed)
    }
}
