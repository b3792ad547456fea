//! Statics that LLVM narrows to a flag of one byte, because they only ever have two values.

use memlens_model::{Endian, Memory, TypeKind};

use super::Static;
use crate::Types;

impl Static<'_> {
    /// The size of its type, if only a flag is stored. LLVM 19 does not say so of a 128-bit integer.
    pub(crate) fn size_before_narrowing(&self, types: &Types) -> Option<u64> {
        let ty = self.ty.filter(|_| self.extent.size == 1)?;
        let is_wide = |size| size == 16 && matches!(types.peel(ty).1.kind, TypeKind::Scalar(_));
        types.size(ty).filter(|&size| size <= 16 && (self.narrowed.is_some() || is_wide(size)))
    }

    /// The bytes of the value that the flag stands for, if the debug info tells.
    pub(crate) fn widened(&self, flag: u8, size: u64, endian: Endian) -> Option<Vec<u8>> {
        let value = *self.narrowed.filter(|_| size <= 8)?.get(usize::from(flag))?;
        Some(endian.bytes(value.into(), size as usize))
    }
}

/// What such a flag is called, so that its 0 or 1 is not taken for the static's value.
pub(crate) fn flag_name(of: &str) -> String {
    format!("(flag of {of})")
}

/// A widened value's bytes, from address 0.
pub(super) struct Widened(pub Vec<u8>);

impl Memory for Widened {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let bytes = self.0.get(address as usize..).and_then(|rest| rest.get(..buffer.len()));
        bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }
}

impl crate::value::Places for Widened {}
