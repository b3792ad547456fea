//! What lies near each array of a frame, and so what an index out of bounds would hit.

use memlens_model::{Function, RecordKind, TypeId, TypeKind};

use super::{Content, Frame, Slot, Stay};
use crate::Types;

/// How deep in a variable arrays are looked for, and how many members of one variable are looked at.
const MAX_DEPTH: usize = 3;
const MAX_MEMBERS: usize = 256;

/// Among how many variables on each side one is sought that is alive together with an array.
const MAX_NEIGHBOURS: usize = 256;

/// An array in a frame. Distances count from its first byte, and are left out where realigning lets them vary.
#[derive(Clone, Debug)]
pub struct Array {
    /// The variable, or the way to the member: `guest.name`.
    pub path: String,
    /// Its first byte, from the CFA.
    pub offset: i64,
    /// Its size in bytes.
    pub size: u64,
    /// The nearest member or variable above it, and the distance to that.
    pub above: Option<(String, i64)>,
    /// The nearest below it.
    pub below: Option<(String, i64)>,
    /// The distance to the canary.
    pub canary: Option<i64>,
    /// The distance to the return address.
    pub return_address: Option<i64>,
}

/// A variable, or a member of one that is not opened further.
struct Leaf<'f> {
    path: String,
    offset: i64,
    size: u64,
    is_array: bool,
    slot: &'f Slot,
    stay: &'f Stay,
}

impl Frame {
    /// The arrays among its variables and their members, from the highest down.
    pub fn arrays(&self, body: &Function, types: &Types) -> Vec<Array> {
        let stays = || self.slots.iter().filter_map(|slot| Some((slot, slot.stay()?)));
        let is_whole_array =
            |stay: &Stay| stay.part.is_none() && holds_array(types, body.variables[stay.variable].ty, 0);
        if !stays().any(|(_, stay)| is_whole_array(stay)) {
            return Vec::new();
        }
        let mut leaves = Vec::new();
        for (slot, stay) in stays() {
            let variable = &body.variables[stay.variable];
            let Some(name) = &variable.name else { continue };
            let leaf = Leaf {
                path: name.to_string(),
                offset: slot.offset,
                size: slot.size,
                is_array: false,
                slot,
                stay,
            };
            match is_whole_array(stay) {
                true => open(types, variable.ty, leaf, 0, &mut leaves),
                false => leaves.push(leaf),
            }
        }
        leaves.sort_by_key(|leaf| leaf.offset);
        let canary = self.slots.iter().find(|slot| matches!(slot.content, Content::Canary(_)));
        let return_address = self.slots.iter().find(|slot| slot.content == Content::ReturnAddress);
        let first_from = |offset| leaves.partition_point(|leaf| leaf.offset < offset);
        let describe = |array: &Leaf| {
            let scope_of = |leaf: &Leaf| body.variables[leaf.stay.variable].scope;
            let encloses = |outer, inner| body.outwards(inner).any(|(id, _)| id == outer);
            let coexists = |other: &&Leaf| {
                let (own, theirs) = (scope_of(array), scope_of(other));
                other.slot.base == array.slot.base && (encloses(own, theirs) || encloses(theirs, own))
            };
            let named = |leaf: &Leaf| (leaf.path.clone(), leaf.offset - array.offset);
            let distance = |slot: &Slot| (slot.base == array.slot.base).then(|| slot.offset - array.offset);
            // What lies beyond the CFA is the caller's.
            let is_on_same_side = |other: &&Leaf| (other.offset < 0) == (array.offset < 0);
            let later = leaves[first_from(array.offset + array.size as i64)..].iter().take(MAX_NEIGHBOURS);
            let earlier = leaves[..first_from(array.offset)].iter().rev();
            let earlier = earlier.filter(|other| other.offset + other.size as i64 <= array.offset);
            Array {
                path: array.path.clone(),
                offset: array.offset,
                size: array.size,
                above: later.take_while(is_on_same_side).find(coexists).map(named),
                below: earlier.take(MAX_NEIGHBOURS).take_while(is_on_same_side).find(coexists).map(named),
                canary: canary.and_then(distance),
                return_address: return_address.and_then(distance),
            }
        };
        leaves.iter().rev().filter(|leaf| leaf.is_array).map(describe).collect()
    }
}

/// `va_list` and `jmp_buf` are arrays of one, only so as to be passed by address.
fn is_array(types: &Types, ty: TypeId) -> bool {
    matches!(types.peel(ty).1.kind, TypeKind::Array { count: Some(2..), vector: false, .. })
}

/// The layout of a struct or class. What a union's array runs into depends on which member is in use.
fn members<'d>(
    types: &Types<'d>,
    ty: TypeId,
    depth: usize,
) -> Option<std::rc::Rc<crate::layout::Layout<'d>>> {
    let is_open = depth < MAX_DEPTH
        && matches!(types.peel(ty).1.kind, TypeKind::Record(kind) if kind != RecordKind::Union);
    is_open.then(|| types.layout(ty))?.filter(|layout| layout.fields.len() <= MAX_MEMBERS >> (2 * depth))
}

fn holds_array(types: &Types, ty: TypeId, depth: usize) -> bool {
    is_array(types, ty)
        || members(types, ty, depth)
            .is_some_and(|layout| layout.fields.iter().any(|field| holds_array(types, field.ty, depth + 1)))
}

fn open<'f>(types: &Types, ty: TypeId, whole: Leaf<'f>, depth: usize, leaves: &mut Vec<Leaf<'f>>) {
    let Some(layout) = members(types, ty, depth).filter(|_| holds_array(types, ty, depth)) else {
        return leaves.push(Leaf { is_array: is_array(types, ty), ..whole });
    };
    for field in &layout.fields {
        let (offset, size) = (field.bit_offset / 8, field.bit_size.unwrap_or(0).div_ceil(8));
        if size == 0 || offset.saturating_add(size) > whole.size {
            continue;
        }
        let path =
            field.name.as_ref().map_or_else(|| whole.path.clone(), |name| format!("{}.{name}", whole.path));
        open(
            types,
            field.ty,
            Leaf { path, offset: whole.offset + offset as i64, size, ..whole },
            depth + 1,
            leaves,
        );
    }
}
