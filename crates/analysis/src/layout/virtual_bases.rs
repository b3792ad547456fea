//! Virtual bases under the Itanium C++ ABI (section 2.4).
//!
//! Debug info gives a virtual base's offset as code to run on a live object. Its place in a complete
//! object follows from the ABI's rules, which are applied here and then held against the stated size.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::classes::{element_layout, identity};
use super::{BaseLayout, Layout, Role};
use crate::Types;
use crate::abi::round_up;

/// How many subobjects one walk may visit: repeated bases can double at each level.
const MAX_SUBOBJECTS: usize = 10_000;

impl<'d> Layout<'d> {
    pub(super) fn place_virtual_bases(&mut self, types: &Types<'d>) {
        let Some(order) = self.virtual_bases_in_graph_order(types) else { return };
        let claimed: HashSet<Arc<str>> = self.inherited_primaries(types);
        let word = u64::from(types.target().pointer_size);
        let has_own_vptr = self.fields.iter().any(|field| field.role == Role::Vptr)
            || self
                .bases
                .iter()
                .any(|base| !base.is_virtual && types.layout(base.ty).is_some_and(|base| base.class.dynamic));
        if !has_own_vptr {
            let nearly_empty =
                order.iter().filter(|(_, base)| base.class.dynamic && base.size_as_base(false) == word);
            let primary = nearly_empty.min_by_key(|(name, _)| claimed.contains(name));
            self.class.primary_virtual = primary.map(|(name, _)| Arc::clone(name));
        }
        let offsets =
            [false, true].into_iter().find_map(|reuse| self.allocate(types, &order, &claimed, reuse));
        for base in self.bases.iter_mut().filter(|base| base.is_virtual) {
            base.offset =
                offsets.as_ref().and_then(|offsets| offsets.get(&identity(types, base.ty)).copied());
        }
    }

    /// Depth first and left to right, each one once; unknown if any base is defined nowhere.
    fn virtual_bases_in_graph_order(&self, types: &Types<'d>) -> Option<Vec<(Arc<str>, Rc<Layout<'d>>)>> {
        let mut order: Vec<(Arc<str>, Rc<Layout<'d>>)> = Vec::new();
        let mut pending: Vec<BaseLayout> = self.direct_bases().iter().rev().copied().collect();
        for _ in 0..MAX_SUBOBJECTS {
            let Some(base) = pending.pop() else { return Some(order) };
            let (name, layout) = (identity(types, base.ty), types.layout(base.ty)?);
            if base.is_virtual {
                if order.iter().any(|(known, _)| *known == name) {
                    continue;
                }
                order.push((name, Rc::clone(&layout)));
            }
            pending.extend(layout.direct_bases().iter().rev());
        }
        None
    }

    pub(super) fn direct_bases(&self) -> &[BaseLayout] {
        &self.bases[..self.class.direct_bases]
    }

    /// The virtual bases that some base already keeps its vtable pointer in.
    fn inherited_primaries(&self, types: &Types<'d>) -> HashSet<Arc<str>> {
        let mut claimed = HashSet::default();
        let mut pending = self.direct_bases().to_vec();
        for _ in 0..MAX_SUBOBJECTS {
            let Some(base) = pending.pop().and_then(|base| types.layout(base.ty)) else { break };
            claimed.extend(base.class.primary_virtual.clone());
            pending.extend(base.direct_bases());
        }
        claimed
    }

    /// The offset of each virtual base, if together they give the stated size.
    fn allocate(
        &self,
        types: &Types<'d>,
        order: &[(Arc<str>, Rc<Layout<'d>>)],
        claimed: &HashSet<Arc<str>>,
        reuse: bool,
    ) -> Option<HashMap<Arc<str>, u64>> {
        let mut offsets: HashMap<Arc<str>, u64> =
            self.class.primary_virtual.iter().map(|name| (Arc::clone(name), 0)).collect();
        let mut taken = self.empty_subobjects(types);
        let mut data_end = self.class.data_size[usize::from(reuse)];
        let mut end = self.class.empty_bases_end;
        for (name, base) in order {
            let is_primary = self.class.primary_virtual.as_ref() == Some(name);
            if claimed.contains(name) && !is_primary {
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
            offsets.insert(Arc::clone(name), offset);
            if base.class.empty {
                end = end.max(offset.saturating_add(base.size));
            } else {
                data_end = data_end.max(offset.saturating_add(base.size_as_base(reuse)));
            }
        }
        self.place_inherited_primaries(types, &mut offsets);
        (round_up(end.max(data_end), self.align.bytes) == self.size).then_some(offsets)
    }

    /// A virtual base that is a primary lies at the start of the first base that has it as one.
    fn place_inherited_primaries(&self, types: &Types<'d>, offsets: &mut HashMap<Arc<str>, u64>) {
        // For each primary, the virtual base (or none, for the class itself) that its user lies in, and where.
        let mut users: Vec<(Arc<str>, Option<Arc<str>>, u64)> = Vec::new();
        let mut pending: Vec<_> = self.direct_bases().iter().rev().map(|base| (*base, None, 0u64)).collect();
        for _ in 0..MAX_SUBOBJECTS {
            let Some((base, anchor, start)) = pending.pop() else { break };
            let Some(layout) = types.layout(base.ty) else { continue };
            let (anchor, start) = match base.offset {
                Some(offset) if !base.is_virtual => (anchor, start.saturating_add(offset)),
                _ => (Some(identity(types, base.ty)), 0),
            };
            if let Some(primary) = &layout.class.primary_virtual
                && !users.iter().any(|(known, ..)| known == primary)
            {
                users.push((Arc::clone(primary), anchor.clone(), start));
            }
            pending.extend(layout.direct_bases().iter().rev().map(|base| (*base, anchor.clone(), start)));
        }
        for _ in 0..users.len() {
            for (primary, anchor, start) in &users {
                if let Some(anchor) = anchor.as_ref().map_or(Some(0), |anchor| offsets.get(anchor).copied()) {
                    offsets.entry(Arc::clone(primary)).or_insert(anchor.saturating_add(*start));
                }
            }
        }
    }

    /// The empty classes in its non-virtual part, with their offsets: two of one type may not share one.
    pub(super) fn empty_subobjects(&self, types: &Types<'d>) -> HashSet<(Arc<str>, u64)> {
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
        for _ in 0..MAX_SUBOBJECTS {
            let Some((ty, start, complete)) = pending.pop() else { break };
            if let Some(layout) = element_layout(types, ty) {
                visit(&layout, start, complete, &mut pending);
            }
        }
        found
    }
}
