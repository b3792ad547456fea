//! The size of a pointer to a member, which DWARF leaves to the C++ ABI.

use memlens_model::{Compiler, Platform, Record, TypeId, TypeKind};

use crate::Types;
use crate::abi::round_up;

/// How many classes are read to tell how one inherits.
const MAX_CLASSES: usize = 4096;

/// The size and the alignment of a pointer to a member of `class`, unless they depend on what is not described.
pub(crate) fn member_pointer(
    types: &Types<'_>,
    class: TypeId,
    is_function: bool,
    stated: Option<u64>,
) -> Option<(u64, u64)> {
    let word = u64::from(types.target().pointer_size);
    let is_microsoft = match types.get(class).producer.compiler {
        Compiler::Gcc => false,
        _ if types.target().platform != Platform::Windows => false,
        _ => record(types, class).map(|own| own.microsoft).or(stated.map(|_| true))?,
    };
    if !is_microsoft {
        // A pointer to a member function also holds an adjustment for `this`.
        return Some((stated.unwrap_or(if is_function { 2 * word } else { word }), word));
    }
    // Microsoft's is an address or an `int`, and then the `int`s that the class's inheritance needs.
    let first = if is_function { word } else { 4 };
    let size =
        stated.or_else(|| Some(round_up(first + 4 * adjustments(types, class, is_function)?, first)))?;
    Some((size, if word == 4 && size > 4 { 8 } else { first }))
}

fn record<'d>(types: &Types<'d>, class: TypeId) -> Option<Record<'d>> {
    let (id, ty) = types.peel(class);
    matches!(ty.kind, TypeKind::Record(_)).then(|| types.reader().record(id))
}

/// A virtual base takes an index into their table. A function also needs an offset if any base may have one.
fn adjustments(types: &Types<'_>, class: TypeId, is_function: bool) -> Option<u64> {
    let (mut pending, mut is_multiple) = (vec![class], false);
    // Along a chain of single bases, whether any has virtual functions, and whether the last one has.
    let (mut is_polymorphic, mut is_root_polymorphic) = (false, false);
    for _ in 0..MAX_CLASSES {
        let Some(next) = pending.pop() else {
            return Some(u64::from(is_function && (is_multiple || is_polymorphic && !is_root_polymorphic)));
        };
        let own = record(types, next)?;
        if own.bases.iter().any(|base| base.offset.is_none()) {
            return Some(1 + u64::from(is_function));
        }
        is_multiple |= own.bases.len() > 1;
        (is_polymorphic, is_root_polymorphic) = (is_polymorphic || own.polymorphic, own.polymorphic);
        pending.extend(own.bases.iter().map(|base| base.ty));
    }
    None
}
