//! Whether a record is laid out as the records that it holds would leave it, had nothing else changed.
//!
//! Each part of the new record is placed after the one before it, with the alignment that it had in the old
//! record. Only the alignment of a held record may be new. Any other outcome is a change of the holder's own.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use memlens_model::{Language, Platform, RecordKind, TypeId};

use crate::abi::round_up;
use crate::layout::{Alignment, BaseLayout, Basis, Field, Layout, Role};
use crate::reorder::Item;
use crate::{Allowance, Types};

/// The parts of a record, in the order in which they are placed.
#[derive(Clone, Debug)]
pub(super) struct Arrangement {
    parts: Vec<Part>,
    end: Place,
    align: Alignment,
    is_packed: bool,
}

/// The bit at which something starts, and the first that was free for it.
#[derive(Clone, Copy, Debug)]
struct Place {
    start: u64,
    free: u64,
}

/// A base or a member.
#[derive(Clone, Debug)]
struct Part {
    /// A hash of a member's name. Bases go by their offsets, so those that change places count as moved.
    name: u64,
    place: Place,
    item: Item,
    align_basis: Basis,
    /// The alignment in bits of the record or enum that it holds, if any.
    held_align: Option<u64>,
    /// That record, if it is anonymous.
    inner: Option<Box<Arrangement>>,
}

impl Arrangement {
    pub fn of(types: &Types<'_>, layout: &Layout<'_>, allowance: &Allowance<'_, '_>) -> Option<Self> {
        allowance.spend(layout.part_count()).then_some(())?;
        let fields = |fields: &[Field<'_>], role| {
            let fields = fields.iter().filter(|field| field.role == role);
            fields.map(|field| Part::of_field(types, layout, field, allowance)).collect::<Option<Vec<_>>>()
        };
        let bases = |is_virtual| {
            let bases = layout.bases.iter().filter(|base| base.is_virtual == is_virtual);
            Vec::from_iter(bases.filter_map(Part::of_base))
        };
        let by_offset = |mut parts: Vec<Part>| {
            parts.sort_by_key(|part| part.place.start);
            parts
        };
        let mut parts = fields(&layout.fields, Role::Vptr)?;
        parts.extend(fields(&layout.fields, Role::Tag)?.into_iter().chain(bases(false)));
        parts = by_offset(parts);
        let own = fields(&layout.fields, Role::Field)?;
        parts.extend(if layout.language == Language::Rust { by_offset(own) } else { own });
        parts.extend(by_offset(bases(true)));
        let mut free = match layout.kind {
            RecordKind::Union => parts.iter().map(|part| part.item.size).max().unwrap_or(0),
            _ => follow_on(&mut parts),
        };
        // A tag in a niche goes wherever that is, and the variants make way for it.
        let has_niche = layout.variants.iter().any(|variant| variant.tag_value.is_none());
        let first = if has_niche { u64::MAX } else { free };
        parts.iter_mut().filter(|_| has_niche).for_each(|tag| tag.place.free = first);
        for variant in &layout.variants {
            let mut own = by_offset(fields(&variant.fields, Role::Field)?);
            free = free.max(follow_on(&mut own));
            own.iter_mut().take(1).for_each(|part| part.place.free = first);
            parts.extend(own);
        }
        // An empty class has a byte.
        let end = Place { start: layout.bit_size(), free: free.max(layout.bit_size().min(8)) };
        Some(Self { parts, end, align: layout.align, is_packed: layout.packed })
    }

    /// Whether new sizes and alignments of the held records are all that it takes to get `new`.
    pub fn leads_to(&self, new: &Self) -> bool {
        let widest = self.parts.iter().map(|part| part.item.align).max().unwrap_or(8);
        let unasked =
            self.parts.iter().filter(|part| part.align_basis != Basis::Stated).map(|part| part.item.align);
        let limit = if self.is_packed { unasked.max().unwrap_or(8) } else { u64::MAX };
        let mut needed = 8;
        let mut follows = |(old, new): (&Part, &Part)| {
            let align = old.align_in(new, limit);
            needed = align.max(needed);
            let is_inside_alike = match (&old.inner, &new.inner) {
                (Some(old), Some(new)) => old.leads_to(new),
                (old, new) => old.is_none() && new.is_none(),
            };
            let item = Item { align, size: new.item.size, ..old.item };
            let is_placed = old.place.leads_to((old.item, item), old.align_basis, new.place);
            old.name == new.name && is_inside_alike && is_placed
        };
        if self.parts.len() != new.parts.len() || !self.parts.iter().zip(&new.parts).all(&mut follows) {
            return false;
        }
        let (before, after) = (bits(self.align.bytes), bits(new.align.bytes));
        let align = expected_align((widest, needed), (before, after), self.align.basis == Basis::Stated);
        // Packing leaves no trace where it happens to move nothing.
        let is_unsure = self.is_packed && !new.is_packed && new.align.basis != Basis::Stated
            || self.align.basis.max(new.align.basis) == Basis::AtLeast && after < align;
        let end = |align| Item { size: 0, align, reach: None };
        let basis = if self.parts.iter().any(|part| part.align_basis == Basis::AtLeast) {
            Basis::AtLeast
        } else {
            self.align.basis
        };
        (after == align || is_unsure) && self.end.leads_to((end(before), end(align)), basis, new.end)
    }
}

impl Place {
    /// Whether `item`, which was `before` when it lay here, would now get the `new` place.
    fn leads_to(self, (before, item): (Item, Item), align_basis: Basis, new: Self) -> bool {
        let unstated = [16, 32, 64, 128].into_iter().filter(|_| align_basis == Basis::AtLeast);
        [1].into_iter().chain(unstated).filter(|least| self.start.is_multiple_of(*least)).any(|least| {
            let [before, item] = [before, item].map(|each| Item { align: each.align.max(least), ..each });
            self.leads_to_if_aligned(before, new, item)
        })
    }

    fn leads_to_if_aligned(self, before: Item, new: Self, item: Item) -> bool {
        let is_next = new.start == item.start(new.free);
        match self.start.checked_sub(before.start(self.free)) {
            Some(0) => is_next,
            // It shared room with others, as an empty class does.
            None => is_next || new.start < new.free,
            // Something unstated lay before it, such as an unnamed bitfield of any type.
            Some(gap) => {
                let after_unit = |unit| {
                    let size = self.start.checked_sub(round_up(self.free, unit))?;
                    Some(item.start(round_up(new.free, unit).saturating_add(size)))
                };
                new.start == self.start
                    || new.start == item.start(new.free.saturating_add(gap))
                    || [1, 8, 16, 32, 64].into_iter().any(|unit| after_unit(unit) == Some(new.start))
            }
        }
    }
}

impl Part {
    fn of_field(
        types: &Types<'_>,
        layout: &Layout<'_>,
        field: &Field<'_>,
        allowance: &Allowance<'_, '_>,
    ) -> Option<Self> {
        // What is defined nowhere leaves a gap, which has to stay.
        let undefined = Item { size: 0, align: 8, reach: None };
        let (mut start, mut item) = (field.bit_offset, Item::of(types, layout, field).unwrap_or(undefined));
        // Under Microsoft's rules a bitfield takes all of its unit, or shares it with those before.
        if field.is_bitfield && types.target().platform == Platform::Windows && !layout.packed {
            let unit = item.reach.take()?;
            (start, item.size) = (start - start.checked_rem(unit)?, unit);
        }
        let element = types.innermost_element(field.ty);
        let is_named = types.record_name(element).is_some();
        let inner = match types.layout(element).filter(|_| !is_named) {
            Some(inner) => Some(Box::new(Arrangement::of(types, &inner, allowance)?)),
            None => None,
        };
        let name = field.name.as_deref().filter(|_| field.role == Role::Field);
        Some(Self {
            name: FixedState::default().hash_one(name),
            place: Place { start, free: 0 },
            item: Item { size: if field.is_overlaid { 0 } else { item.size }, ..item },
            align_basis: field.align.basis,
            held_align: (is_named || inner.is_some()).then(|| align_of(types, element)),
            inner,
        })
    }

    fn of_base(base: &BaseLayout) -> Option<Self> {
        let align = bits(base.align.bytes);
        Some(Self {
            name: 0,
            place: Place { start: bits(base.offset?), free: 0 },
            item: Item { size: bits(base.size.unwrap_or(0)), align, reach: None },
            align_basis: base.align.basis,
            held_align: Some(align),
            inner: None,
        })
    }

    /// Its alignment once it holds what `new` does, in a record that is packed to some `limit`.
    fn align_in(&self, new: &Self, limit: u64) -> u64 {
        let own = self.item.align;
        match self.held_align.zip(new.held_align) {
            Some((before, after)) if own < before => after.min(own),
            Some((before, after)) => expected_align(
                (before, after.min(limit)),
                (own, new.item.align),
                self.align_basis == Basis::Stated,
            ),
            None => own,
        }
    }
}

/// The alignment that something should now have, given what its contents needed and need, and what it had and has.
fn expected_align((needed, needs): (u64, u64), (had, has): (u64, u64), was_stated: bool) -> u64 {
    // One that is stated and no more than was needed may have been asked for, or only passed on.
    let was_asked_for = had > needed || was_stated && has == had;
    if was_asked_for { needs.max(had) } else { needs }
}

/// Lets each part be free to start where those before it end. Returns where all do.
fn follow_on(parts: &mut [Part]) -> u64 {
    parts.iter_mut().fold(0, |free, part| {
        part.place.free = free;
        free.max(part.place.start.saturating_add(part.item.size))
    })
}

fn align_of(types: &Types<'_>, id: TypeId) -> u64 {
    bits(types.align(types.peel(id).0).bytes)
}

fn bits(bytes: u64) -> u64 {
    bytes.saturating_mul(8)
}
