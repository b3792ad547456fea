//! Virtual bases under Microsoft's C++ ABI, which clang follows for Windows targets.
//!
//! A pointer of its own leads to their offsets, and no tail padding is reused. Four bytes may come before a
//! virtual base, which debug info does not show: a `vtordisp` field, or distance between empty classes. So each
//! choice of those is held against the stated size, and an offset is known if all that fit agree on it.

use std::sync::Arc;

use memlens_model::{Record, TypeId};

use super::classes::identity;
use super::{Alignment, Basis, Field, Layout, Role};
use crate::Types;
use crate::abi::round_up;

/// The size of what may come before a virtual base.
pub(super) const DISPLACEMENT: u64 = 4;

/// How many virtual bases may have that, for every choice to be tried.
const MAX_DOUBTFUL: usize = 10;

/// A virtual base that is to be placed.
struct Shared {
    ty: TypeId,
    name: Arc<str>,
    size: u64,
    align: u64,
    may_be_displaced: bool,
}

impl<'d> Layout<'d> {
    /// Adds the pointer to the table of virtual bases, which DWARF leaves out.
    pub(super) fn add_microsoft_base_pointer(&mut self, types: &Types<'d>, record: &Record<'d>) {
        let inherits = |virtually| {
            let mut bases = self.bases.iter().filter(|base| base.is_virtual == virtually);
            bases.any(|base| types.layout(base.ty).is_some_and(|base| base.class.microsoft))
        };
        let shares_pointer = inherits(false);
        let has_virtual = self.bases.iter().any(|base| base.is_virtual);
        self.class.microsoft = record.microsoft && has_virtual || shares_pointer || inherits(true);
        if !self.class.microsoft {
            return;
        }
        for base in &mut self.bases {
            let is_whole =
                types.layout(base.ty).is_some_and(|base| !base.class.microsoft && !base.class.empty);
            base.size = if is_whole { types.size(base.ty) } else { base.size };
            // A base is aligned as it would be alone, with its virtual bases.
            base.align.bytes = types.align(base.ty).bytes;
        }
        // CodeView states where it is, even if it is a base's.
        let stated = self
            .fields
            .iter()
            .position(|field| field.role == Role::Vptr && field.name.as_deref() == Some("vbptr"));
        if shares_pointer || stated.is_some() {
            stated.filter(|_| shares_pointer).map(|index| self.fields.remove(index));
            return;
        }
        let word = u64::from(types.target().pointer_size);
        // It follows the vtable pointer and the base that is declared last, but goes before that if it is empty.
        let mut bases: Vec<_> = self.bases.iter().filter_map(|base| base.offset.zip(base.size)).collect();
        bases.pop_if(|(_, size)| *size == 0);
        let base_end = bases.last().map(|(offset, size)| offset.saturating_add((*size).max(1)));
        let has_vptr = self.fields.iter().any(|field| field.role == Role::Vptr);
        let vptr_end = self.fields.iter().map(|field| field.align.bytes).max().filter(|_| has_vptr);
        let pointer = Field {
            name: Some("vbptr".into()),
            ty: TypeId::VOID,
            role: Role::Vptr,
            bit_offset: round_up(base_end.or(vptr_end).unwrap_or(0), word).saturating_mul(8),
            bit_size: Some(8 * word),
            is_bitfield: false,
            is_overlaid: false,
            align: Alignment { bytes: word, basis: Basis::Abi },
            tail: None,
        };
        self.fields.insert(usize::from(has_vptr), pointer);
    }

    /// They follow everything else, each after the virtual bases that it has itself.
    pub(super) fn place_microsoft_virtual_bases(&mut self, types: &Types<'d>) {
        let Some(order) = self.microsoft_order(types) else { return };
        self.class.virtual_order = Some(order.iter().map(|base| base.ty).collect());
        let doubtful = order.iter().filter(|base| base.may_be_displaced).count();
        let offsets = |mut choice: u32| {
            let mut end = self.size_as_base(false);
            let place = |base: &Shared| {
                if base.may_be_displaced {
                    end = if choice & 1 == 1 {
                        round_up(end, DISPLACEMENT).saturating_add(DISPLACEMENT)
                    } else {
                        end
                    };
                    choice >>= 1;
                }
                let offset = round_up(end, base.align);
                end = offset.saturating_add(base.size);
                Some(offset)
            };
            let offsets: Vec<_> = order.iter().map(place).collect();
            // 32-bit targets do not round the size up.
            let is_rounded = types.target().pointer_size == 8 && round_up(end, self.align.bytes) == self.size;
            (end == self.size || is_rounded).then_some(offsets)
        };
        let agreed = |all: Vec<_>, one: Vec<_>| {
            all.into_iter().zip(one).map(|(a, b): (Option<u64>, _)| a.filter(|_| a == b)).collect()
        };
        let choices = if doubtful > MAX_DOUBTFUL { 0 } else { 1 << doubtful };
        let Some(offsets) = (0..choices).filter_map(offsets).reduce(agreed) else { return };
        for base in self.bases.iter_mut().filter(|base| base.is_virtual) {
            let name = identity(types, base.ty);
            base.offset = order.iter().position(|each| each.name == name).and_then(|index| offsets[index]);
        }
    }

    fn microsoft_order(&self, types: &Types<'d>) -> Option<Vec<Shared>> {
        let (mut order, mut may_end_empty) = (Vec::<Shared>::new(), false);
        for direct in self.direct_bases() {
            let layout = types.layout(direct.ty)?;
            let inherited =
                if layout.class.microsoft { layout.class.virtual_order.as_deref()? } else { &[][..] };
            for ty in inherited.iter().copied().chain(direct.is_virtual.then_some(direct.ty)) {
                let name = identity(types, ty);
                if order.iter().any(|known| known.name == name) {
                    continue;
                }
                let placed = types.layout(ty)?;
                let size = if placed.class.microsoft || placed.class.empty {
                    placed.size_as_base(false)
                } else {
                    placed.size
                };
                let holds_empty = !placed.empty_subobjects(types).is_empty();
                let may_be_displaced = placed.class.polymorphic || may_end_empty && holds_empty;
                may_end_empty = holds_empty || placed.bases.iter().any(|base| base.is_virtual);
                order.push(Shared { ty, name, size, align: placed.align.bytes, may_be_displaced });
            }
        }
        Some(order)
    }
}
