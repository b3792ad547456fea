//! Virtual bases under the Itanium C++ ABI (section 2.4).
//!
//! Debug info gives a virtual base's offset as code to run on a live object. Its place in a complete
//! object follows from the ABI's rules, which are applied here and then held against the stated size.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::classes::{element_layout, identity};
use super::{BaseLayout, Layout, Role};
use crate::abi::round_up;
use crate::{Allowance, Types};

/// A base class, direct or not.
struct Subobject<'d> {
    name: Arc<str>,
    layout: Rc<Layout<'d>>,
    is_virtual: bool,
    /// The virtual base that it is or lies in; none for the non-virtual part of the class.
    anchor: Option<Arc<str>>,
    /// Its offset in that.
    start: u64,
}

/// Empty classes by name and offset: two of one type may not share one.
type Empties = HashSet<(Arc<str>, u64)>;

impl<'d> Layout<'d> {
    pub(super) fn place_virtual_bases(&mut self, types: &Types<'d>) {
        let Some(graph) = self.inheritance_graph(types) else { return };
        // The virtual bases that some base already keeps its vtable pointer in, each with the first such base.
        let mut claimed = HashMap::default();
        for base in &graph {
            if let Some(primary) = &base.layout.class.primary_virtual {
                claimed.entry(&**primary).or_insert(base);
            }
        }
        let order: Vec<_> = graph.iter().filter(|base| base.is_virtual).collect();
        let word = u64::from(types.target().pointer_size);
        let has_own_vptr = self.fields.iter().any(|field| field.role == Role::Vptr)
            || self
                .bases
                .iter()
                .any(|base| !base.is_virtual && types.layout(base.ty).is_some_and(|base| base.class.dynamic));
        if !has_own_vptr {
            let nearly_empty = order
                .iter()
                .filter(|base| base.layout.class.dynamic && base.layout.size_as_base(false) == word);
            let primary = nearly_empty.min_by_key(|base| claimed.contains_key(&*base.name));
            self.class.primary_virtual = primary.map(|base| Arc::clone(&base.name));
        }
        let offsets =
            [false, true].into_iter().find_map(|reuse| self.allocate(types, &order, &claimed, reuse));
        for base in self.bases.iter_mut().filter(|base| base.is_virtual) {
            base.offset =
                offsets.as_ref().and_then(|offsets| offsets.get(&*identity(types, base.ty)).copied());
        }
    }

    /// Its bases, depth first and left to right; unknown if any is defined nowhere. A class that comes again has
    /// no new virtual bases or primaries, so it is not entered again, and is listed only if it is first virtual there.
    fn inheritance_graph(&self, types: &Types<'d>) -> Option<Vec<Subobject<'d>>> {
        let (mut graph, mut entered, mut shared) = (Vec::new(), HashSet::default(), HashSet::default());
        let mut pending: Vec<_> = self.direct_bases().iter().rev().map(|base| (*base, None, 0u64)).collect();
        while let Some((base, anchor, start)) = pending.pop() {
            let (name, layout) = (identity(types, base.ty), types.layout(base.ty)?);
            let (anchor, start) = match base.offset {
                Some(offset) if !base.is_virtual => (anchor, start.saturating_add(offset)),
                _ => (Some(Arc::clone(&name)), 0),
            };
            let is_new = entered.insert(layout.id);
            if is_new {
                pending.extend(layout.direct_bases().iter().rev().map(|base| (*base, anchor.clone(), start)));
            }
            let is_listed = if base.is_virtual { shared.insert(Arc::clone(&name)) } else { is_new };
            if is_listed {
                graph.push(Subobject { name, layout, is_virtual: base.is_virtual, anchor, start });
            }
        }
        Some(graph)
    }

    pub(crate) fn direct_bases(&self) -> &[BaseLayout] {
        &self.bases[..self.class.direct_bases]
    }

    /// The offset of each virtual base, if together they give the stated size.
    fn allocate<'g>(
        &self,
        types: &Types<'d>,
        order: &[&'g Subobject<'d>],
        claimed: &HashMap<&'g str, &Subobject<'d>>,
        reuse: bool,
    ) -> Option<HashMap<&'g str, u64>> {
        let mut offsets = HashMap::default();
        let mut taken = self.empty_subobjects(types);
        let mut data_end = self.class.data_size[usize::from(reuse)];
        let mut end = self.class.empty_bases_end;
        for Subobject { name, layout: base, .. } in order {
            let is_primary = self.class.primary_virtual.as_ref() == Some(name);
            if claimed.contains_key(&**name) && !is_primary {
                continue;
            }
            let empties = base.empty_subobjects(types);
            let shifted = |offset: u64| {
                empties.iter().map(move |(name, at)| (Arc::clone(name), at.saturating_add(offset)))
            };
            let align = base.class.own_align.clamp(1, self.align.bytes);
            let after_data =
                std::iter::successors(Some(round_up(data_end, align)), |offset| offset.checked_add(align));
            let mut places = (base.class.empty || is_primary).then_some(0).into_iter().chain(after_data);
            let offset =
                places.find(|offset| is_primary || shifted(*offset).all(|empty| !taken.contains(&empty)))?;
            taken.extend(shifted(offset));
            offsets.insert(&**name, offset);
            if base.class.empty {
                end = end.max(offset.saturating_add(base.size));
            } else {
                data_end = data_end.max(offset.saturating_add(base.size_as_base(reuse)));
            }
        }
        place_inherited_primaries(claimed, &mut offsets);
        (round_up(end.max(data_end), self.align.bytes) == self.size).then_some(offsets)
    }

    /// The empty classes in its non-virtual part.
    pub(super) fn empty_subobjects(&self, types: &Types<'d>) -> Empties {
        let allowance = Allowance::new(types, self.id);
        let mut found = HashSet::default();
        let mut pending = Vec::new();
        let mut visit = |layout: &Self, start: u64, complete: bool, pending: &mut Vec<_>| {
            if layout.class.empty {
                found.insert((identity(types, layout.id), start));
            }
            let bases = layout.bases.iter().filter(|base| complete || !base.is_virtual);
            pending
                .extend(bases.filter_map(|base| Some((base.ty, start.saturating_add(base.offset?), false))));
            pending.extend(
                layout
                    .fields
                    .iter()
                    .map(|field| (field.ty, start.saturating_add(field.bit_offset / 8), true)),
            );
        };
        visit(self, 0, false, &mut pending);
        while let Some((ty, start, complete)) = pending.pop() {
            if let Some(layout) =
                element_layout(types, ty).filter(|layout| allowance.spend(layout.part_count()))
            {
                visit(&layout, start, complete, &mut pending);
            }
        }
        found
    }
}

/// A virtual base that is a primary lies at the start of the first base that has it as one, which may itself be one.
fn place_inherited_primaries<'g>(
    claimed: &HashMap<&'g str, &Subobject<'_>>,
    offsets: &mut HashMap<&'g str, u64>,
) {
    for &primary in claimed.keys() {
        let (mut chain, mut next) = (Vec::new(), Some(primary));
        while let Some(name) = next.filter(|name| !offsets.contains_key(name) && chain.len() < claimed.len())
            && let Some((&name, user)) = claimed.get_key_value(name)
        {
            chain.push((name, user.start));
            next = user.anchor.as_deref();
        }
        let Some(mut offset) = next.map_or(Some(0), |anchor| offsets.get(anchor).copied()) else { continue };
        for (name, start) in chain.into_iter().rev() {
            offset = offset.saturating_add(start);
            offsets.insert(name, offset);
        }
    }
}
