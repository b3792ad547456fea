//! The reverse questions: what lies at an offset, and where a type is embedded.

use memlens_model::{MAX_NESTING, TypeId, TypeKind};

use super::{Field, Layout, Role, Tail};
use crate::{Allowance, Types};

/// How many bytes of a path cost as much as one more member.
const PATH_PER_PART: usize = 128;

/// A member at any depth.
#[derive(Clone, Debug)]
pub struct Found {
    /// The way to it, as in the source: `inet.sk.queue[2]`. A variant is named in brackets.
    pub path: String,
    /// Its type; for padding, none, and `path` leads to the record that has it.
    pub ty: Option<TypeId>,
    /// Its first bit, from the start of the outermost type.
    pub bit_offset: u64,
    /// Its size.
    pub bit_size: Option<u64>,
}

impl Found {
    fn whole(types: &Types<'_>, ty: TypeId) -> Self {
        Self {
            path: String::new(),
            ty: Some(ty),
            bit_offset: 0,
            bit_size: types.size(ty).map(|size| size.saturating_mul(8)),
        }
    }

    fn inner(&self, step: &str, ty: TypeId, bit_offset: u64, bit_size: Option<u64>) -> Self {
        let joint = if self.path.is_empty() || step.is_empty() || step.starts_with('[') { "" } else { "." };
        let bit_offset = self.bit_offset.saturating_add(bit_offset);
        Self { path: [&self.path, joint, step].concat(), ty: Some(ty), bit_offset, bit_size }
    }

    /// Pays for a look at so many of its parts, each of which repeats its path.
    fn is_affordable(&self, parts: usize, allowance: &Allowance<'_, '_>) -> bool {
        allowance.spend(parts * (1 + self.path.len() / PATH_PER_PART))
    }

    fn overlaps_byte(&self, byte_start: u64) -> bool {
        self.bit_offset < byte_start.saturating_add(8)
            && self.bit_size.is_none_or(|size| byte_start < self.bit_offset.saturating_add(size))
    }
}

/// How a record holds one of its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    Member,
    /// As a base, which leaves its virtual bases to the complete object.
    Base,
    Anonymous,
    Extensible,
}

fn parts(types: &Types<'_>, layout: &Layout<'_>, outer: &Found, held: Held) -> Vec<(Found, Held)> {
    let member = |prefix: &str, field: &Field<'_>| {
        let name = if field.role == Role::Tag { "(tag)" } else { field.name.as_deref().unwrap_or_default() };
        let held = match field.tail {
            Some(Tail::Flexible) => Held::Extensible,
            _ if name.is_empty() => Held::Anonymous,
            _ => Held::Member,
        };
        (outer.inner(&[prefix, name].concat(), field.ty, field.bit_offset, field.bit_size), held)
    };
    let bases =
        layout.bases.iter().filter(|base| held != Held::Base || !base.is_virtual).filter_map(|base| {
            let (offset, size) =
                (base.offset?.saturating_mul(8), base.size.map(|size| size.saturating_mul(8)));
            Some((outer.inner(&format!("({})", types.spell(base.ty)), base.ty, offset, size), Held::Base))
        });
    let variants = layout.variants.iter().flat_map(|variant| {
        let prefix = format!("({}).", variant.name);
        variant.fields.iter().map(move |field| member(&prefix, field))
    });
    bases.chain(layout.fields.iter().map(|field| member("", field))).chain(variants).collect()
}

/// The innermost members, or the padding, that one byte of a type belongs to: several in a union.
pub fn at_offset(types: &Types<'_>, ty: TypeId, offset: u64) -> Vec<Found> {
    let bit = offset.saturating_mul(8);
    let mut found = Vec::new();
    let mut pending = vec![(Found::whole(types, ty), Held::Member)];
    let allowance = Allowance::new(types, ty);
    let mut is_whole = true;
    while let Some((outer, held)) = pending.pop() {
        let Some(ty) = outer.ty else { continue };
        let layout = types.layout(ty);
        let count = layout.as_ref().map_or(0, |layout| layout.part_count());
        if !std::mem::take(&mut is_whole) && !outer.is_affordable(count, &allowance) {
            return Vec::new();
        }
        if let Some(layout) = layout {
            let reaches = |(part, held): &(Found, Held)| {
                part.overlaps_byte(bit) || *held == Held::Extensible && part.bit_offset <= bit
            };
            let before = pending.len();
            pending.extend(parts(types, &layout, &outer, held).into_iter().filter(reaches).rev());
            if pending.len() == before && outer.overlaps_byte(bit) {
                found.push(Found { ty: None, bit_offset: bit, bit_size: Some(8), ..outer });
            }
        } else if let TypeKind::Array { element, .. } = types.peel(ty).1.kind
            && types.height(ty) < MAX_NESTING
            && let Some(stride @ 1..) = types.size(element).map(|size| size.saturating_mul(8))
            && (held == Held::Extensible || outer.overlaps_byte(bit))
        {
            let index = bit.saturating_sub(outer.bit_offset) / stride;
            pending.push((
                outer.inner(&format!("[{index}]"), element, index * stride, Some(stride)),
                Held::Member,
            ));
        } else if outer.overlaps_byte(bit) {
            found.push(outer);
        }
    }
    found
}

/// The direct members of a record that start at an offset, those of anonymous members included.
pub fn starting_at(types: &Types<'_>, record: TypeId, offset: u64) -> Vec<Found> {
    let mut members = members_where(types, record, |_, held| held != Held::Anonymous, |_| false);
    members.retain(|member| member.bit_offset / 8 == offset);
    members
}

/// The members and bases of a record that are of a wanted type, or arrays of it; with `nested`, at any depth.
pub fn members_of_type(
    types: &Types<'_>,
    record: TypeId,
    nested: bool,
    wanted: &dyn Fn(TypeId) -> bool,
) -> Vec<Found> {
    let is_wanted = |part: &Found, _| {
        part.ty.is_some_and(|ty| {
            types.synonyms(ty).chain(types.synonyms(types.innermost_element(ty))).any(|(id, _)| wanted(id))
        })
    };
    members_where(types, record, is_wanted, |element| {
        nested || !types.synonyms(element).any(|(_, ty)| ty.named)
    })
}

/// Walks a record's members, and goes into those that are anonymous or that `opens` allows.
fn members_where(
    types: &Types<'_>,
    record: TypeId,
    is_wanted: impl Fn(&Found, Held) -> bool,
    opens: impl Fn(TypeId) -> bool,
) -> Vec<Found> {
    let mut found = Vec::new();
    let whole = Found::whole(types, record);
    let mut pending =
        types.layout(record).map_or_else(Vec::new, |layout| parts(types, &layout, &whole, Held::Member));
    pending.reverse();
    let allowance = Allowance::new(types, record);
    while let Some((mut part, held)) = pending.pop() {
        let Some(ty) = part.ty else { continue };
        let element = types.innermost_element(ty);
        if is_wanted(&part, held) {
            found.push(part);
        } else if (held == Held::Anonymous || opens(element))
            && let Some(layout) = types.layout(element)
        {
            if !part.is_affordable(layout.part_count(), &allowance) {
                return Vec::new();
            }
            part.path.push_str(if element == ty { "" } else { "[0]" });
            pending.extend(parts(types, &layout, &part, held).into_iter().rev());
        }
    }
    found
}
