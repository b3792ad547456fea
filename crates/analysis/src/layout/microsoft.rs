//! Virtual bases under Microsoft's C++ ABI, which clang follows for Windows targets.
//!
//! A pointer of its own leads to their offsets, and no tail padding is reused. As for Itanium, the rules
//! are applied and then held against the stated size, which a hidden `vtordisp` field would contradict.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use memlens_model::{Record, TypeId};

use super::classes::identity;
use super::{Alignment, Basis, Field, Layout, Role};
use crate::Types;
use crate::abi::round_up;

impl<'d> Layout<'d> {
    /// Adds the pointer to the table of virtual bases, which debug info leaves out.
    pub(super) fn add_microsoft_base_pointer(&mut self, types: &Types<'d>, record: &Record<'d>) {
        let inherits = |virtually| {
            let mut bases = self.bases.iter().filter(|base| base.is_virtual == virtually);
            bases.any(|base| types.layout(base.ty).is_some_and(|base| base.class.microsoft))
        };
        let shares_pointer = inherits(false);
        self.class.microsoft = record.microsoft || shares_pointer || inherits(true);
        if !self.class.microsoft {
            return;
        }
        for base in &mut self.bases {
            let is_whole =
                types.layout(base.ty).is_some_and(|base| !base.class.microsoft && !base.class.empty);
            base.size = if is_whole { types.size(base.ty) } else { base.size };
        }
        if shares_pointer {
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
        let mut offsets = HashMap::default();
        let (mut end, mut may_end_empty) = (self.size_as_base(false), false);
        for direct in self.direct_bases() {
            let Some(layout) = types.layout(direct.ty) else { return };
            let mut inherited: Vec<_> = layout.bases.iter().collect();
            inherited.sort_by_key(|base| (base.offset, base.size));
            for base in inherited.into_iter().chain([direct]).filter(|base| base.is_virtual) {
                let Entry::Vacant(place) = offsets.entry(identity(types, base.ty)) else { continue };
                let Some(placed) = types.layout(base.ty) else { return };
                // Neighbours that meet in empty classes are kept apart, by rules that are not applied here.
                let holds_empty = !placed.empty_subobjects(types).is_empty();
                if may_end_empty && holds_empty {
                    return;
                }
                may_end_empty = holds_empty || placed.bases.iter().any(|base| base.is_virtual);
                end = place.insert(round_up(end, placed.align.bytes)).saturating_add(base.size.unwrap_or(0));
            }
        }
        // 32-bit targets do not round the size up.
        if end == self.size || round_up(end, self.align.bytes) == self.size {
            for base in self.bases.iter_mut().filter(|base| base.is_virtual) {
                base.offset = offsets.get(&identity(types, base.ty)).copied();
            }
        }
    }
}
