//! Definitions that share the name of a declared type, and are shown by its place to be of another.
//!
//! A type that one unit only declares is looked up by name in the others. Where what is found would run past its
//! record, or into the next member, the part stays a declaration.

use memlens_model::{Base, MAX_NESTING, RecordKind, Type, TypeId, TypeKind};

use super::classes::is_hollow;
use super::{Alignment, Layout};
use crate::Types;

impl<'d> Layout<'d> {
    /// Leaves unknown the size of each member whose type was taken from another unit and cannot fit.
    pub(super) fn reject_misfit_fields(&mut self, types: &Types<'d>) {
        let mut next = None;
        let (size, is_union) = (self.bit_size(), self.kind == RecordKind::Union);
        for field in self.fields.iter_mut().rev() {
            let (start, end) = (field.bit_offset, field.bit_end().unwrap_or(0));
            let limit = next.replace(start).filter(|next| *next > start && !is_union).unwrap_or(size);
            let is_suspect = end > limit || is_uneven(types, field.ty);
            // With `[[no_unique_address]]`, the next member may lie in this one's tail padding.
            if is_suspect
                && !field.is_bitfield
                && is_borrowed(types, field.ty)
                && (end > size
                    || is_uneven(types, field.ty)
                    || start.saturating_add(data_bits(types, field.ty)) > limit)
            {
                (field.ty, field.bit_size, field.align) =
                    (undefined(types, field.ty), None, Alignment::UNKNOWN);
            }
        }
    }

    /// The same for the bases, before they are added.
    pub(super) fn reject_misfit_bases(&self, types: &Types<'d>, bases: &mut [Base]) {
        for index in 0..bases.len() {
            let Base { ty, offset } = bases[index];
            if !is_borrowed(types, ty) {
                continue;
            }
            // Bases are not always in the order of their offsets, and an empty part may lie inside another.
            let others = bases.iter().filter_map(|base| Some((base.ty, base.offset?.saturating_mul(8))));
            let others = others.chain(self.fields.iter().map(|field| (field.ty, field.bit_offset)));
            let start = offset.unwrap_or(0).saturating_mul(8);
            let later = others.filter(|(ty, at)| offset.is_some() && *at > start && !is_hollow(types, *ty));
            let limit = later.map(|(_, at)| at).min().unwrap_or(self.bit_size());
            if start.saturating_add(data_bits(types, ty)) > limit {
                bases[index].ty = undefined(types, ty);
            }
        }
    }
}

/// Whether a type, or the element of an array, is declared here and defined elsewhere.
fn is_borrowed(types: &Types<'_>, ty: TypeId) -> bool {
    let element = types.innermost_element(ty);
    matches!(types.unaliased(element).1, TypeKind::Declared(_)) && types.size(element).is_some()
}

/// Whether an array has a stated size, as in CodeView, that is no multiple of its element's.
fn is_uneven(types: &Types<'_>, ty: TypeId) -> bool {
    matches!(types.get(ty), Type { kind: TypeKind::Array { count: None, .. }, size: Some(1..), .. })
}

/// How far the data of a type reaches, without its virtual bases and any tail padding, however deep.
fn data_bits(types: &Types<'_>, mut ty: TypeId) -> u64 {
    let mut start = 0_u64;
    for _ in 0..MAX_NESTING {
        let Some(layout) = types.layout(ty) else { break };
        let bases = layout.bases.iter().filter(|base| !base.is_virtual);
        let bases = bases.filter_map(|base| Some((base.offset?.saturating_mul(8), base.ty, None)));
        let fields = layout
            .fields
            .iter()
            .map(|field| (field.bit_offset, field.ty, field.bit_size.filter(|_| field.is_bitfield)));
        let last = bases.chain(fields).filter(|(_, ty, _)| !is_hollow(types, *ty)).max_by_key(|(at, ..)| *at);
        let Some((at, part, width)) = last else { return start };
        (start, ty) = (start.saturating_add(at), part);
        if let Some(width) = width {
            return start.saturating_add(width);
        }
    }
    start.saturating_add(types.size(ty).unwrap_or(0).saturating_mul(8))
}

/// A declaration that is spelled as a type is, and has no definition.
fn undefined(types: &Types<'_>, ty: TypeId) -> TypeId {
    let declared = types.get(types.unaliased(types.innermost_element(ty)).0);
    types.make_up(&types.spell(ty), Type { size: None, ..declared })
}
