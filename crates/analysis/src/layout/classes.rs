//! Base classes under the Itanium C++ ABI (section 2.4).
//!
//! Debug info gives a virtual base's offset as code to run on a live object. Its place in a complete
//! object follows from the ABI's rules, which are applied here and then held against the stated size.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memlens_model::{Base, Record, TypeId};

use super::{Alignment, BaseLayout, Basis, Field, Layout, Role};
use crate::Types;
use crate::abi::round_up;

/// How many subobjects one walk may visit: repeated bases can double at each level.
const MAX_SUBOBJECTS: usize = 10_000;

/// What a class brings to those derived from it.
#[derive(Debug, Default)]
pub(super) struct Class {
    empty: bool,
    dynamic: bool,
    /// Whether it is plain enough that its tail padding is its own. Default member initialisers
    /// undo that without a trace in debug info, so a true here is only likely.
    plain: bool,
    /// The bytes up to the end of its last non-virtual part, if plain classes keep their tails and if none does.
    data_size: [u64; 2],
    /// Where its last empty base ends, which may be past its data.
    empty_bases_end: u64,
    /// Its alignment without its virtual bases.
    own_align: u64,
    /// The virtual base that shares its vtable pointer.
    primary_virtual: Option<Arc<str>>,
    /// How many of [`Layout::bases`] it names itself.
    direct_bases: usize,
}

impl<'d> Layout<'d> {
    /// Whether it is a C++ class without data, which as a base takes no room.
    pub fn is_empty_class(&self) -> bool {
        self.class.empty
    }

    /// Whether a member is an empty class that lies where another member or a base does.
    pub fn overlaps_if_empty(&self, types: &Types<'d>, field: &Field<'d>) -> bool {
        let holds = |start: u64, size: Option<u64>| {
            (start..start.saturating_add(size.unwrap_or(0))).contains(&field.bit_offset)
        };
        let in_base = |base: &BaseLayout| {
            base.offset
                .is_some_and(|at| holds(at.saturating_mul(8), base.size.map(|size| size.saturating_mul(8))))
        };
        field.bit_size == Some(8)
            && types.layout(field.ty).is_some_and(|member| member.class.empty)
            && (self.fields.iter().filter(|other| holds(other.bit_offset, other.bit_size)).count() > 1
                || self.bases.iter().any(in_base))
    }

    /// The bytes that it keeps to itself as a base; with `reuse`, even a plain class gives up its tail.
    fn size_as_base(&self, reuse: bool) -> u64 {
        match self.class {
            Class { empty: true, .. } => 0,
            Class { plain: true, .. } if !reuse => self.size,
            Class { data_size, empty_bases_end, .. } => data_size[usize::from(reuse)].max(empty_bases_end),
        }
    }

    pub(super) fn add_bases(&mut self, types: &Types<'d>, direct: &[Base]) {
        self.bases.extend(direct.iter().map(|base| base_layout(types, base.ty, base.offset)));
        self.class.direct_bases = direct.len();
        for index in 0..direct.len() {
            let Some(base) = types.layout(self.bases[index].ty) else { continue };
            for inherited in base.bases.iter().filter(|base| base.is_virtual) {
                let name = identity(types, inherited.ty);
                if !self.bases.iter().any(|known| known.is_virtual && identity(types, known.ty) == name) {
                    self.bases.push(base_layout(types, inherited.ty, None));
                }
            }
        }
    }

    pub(super) fn finish_class(&mut self, types: &Types<'d>, record: &Record<'d>) {
        let of_base = |base: &BaseLayout, test: fn(&Class) -> bool| {
            types.layout(base.ty).is_some_and(|base| test(&base.class))
        };
        let is_plain = |ty| element_layout(types, ty).is_none_or(|member| member.class.plain);
        self.class.dynamic = record.polymorphic
            || self.fields.iter().any(|field| field.role == Role::Vptr)
            || self.bases.iter().any(|base| base.is_virtual || of_base(base, |class| class.dynamic));
        self.class.empty = !self.class.dynamic
            && self.fields.is_empty()
            && self.bases.iter().all(|base| of_base(base, |class| class.empty));
        self.class.plain = !(self.class.dynamic || record.encapsulated)
            && self.bases.is_empty()
            && self.fields.iter().all(|field| is_plain(field.ty));
        self.class.data_size = [false, true].map(|reuse| self.end_of_own_data(types, reuse));
        let empty_bases = self.bases.iter().filter(|base| base.size == Some(0));
        let ends = empty_bases.filter_map(|base| Some(base.offset?.saturating_add(types.size(base.ty)?)));
        self.class.empty_bases_end = ends.max().unwrap_or(0);
        self.class.own_align = self.own_align(types);
        if self.bases.iter().any(|base| base.is_virtual) {
            self.place_virtual_bases(types);
        }
        self.trim_reused_tails(types);
    }

    fn end_of_own_data(&self, types: &Types<'d>, reuse: bool) -> u64 {
        let fields = self.fields.iter().map(|field| field.bit_end().map_or(self.size, |end| end.div_ceil(8)));
        let bases = self.bases.iter().filter(|base| base.size != Some(0)).filter_map(|base| {
            let size = types.layout(base.ty).map_or(base.size, |base| Some(base.size_as_base(reuse)));
            Some(base.offset?.saturating_add(size.unwrap_or(self.size)))
        });
        let vptr = if self.class.dynamic { types.target().pointer_size.into() } else { 0 };
        fields.chain(bases).fold(vptr, u64::max).min(self.size)
    }

    fn own_align(&self, types: &Types<'d>) -> u64 {
        let most = |is_virtual| {
            self.bases
                .iter()
                .filter(move |base| base.is_virtual == is_virtual)
                .map(|base| base.align.bytes)
                .max()
        };
        if most(true).is_none_or(|of_virtual| self.align.bytes > of_virtual) {
            return self.align.bytes;
        }
        let vptr = u64::from(types.target().pointer_size).min(self.align.bytes);
        self.fields.iter().map(|field| field.align.bytes).chain(most(false)).fold(vptr, u64::max)
    }

    /// Where something lies in a base's tail padding, that base was not plain after all.
    fn trim_reused_tails(&mut self, types: &Types<'d>) {
        for index in 0..self.bases.len() {
            let BaseLayout { ty, offset: Some(offset), size: Some(size), .. } = self.bases[index] else {
                continue;
            };
            let Some(data) = types.layout(ty).map(|base| base.size_as_base(true)).filter(|data| *data < size)
            else {
                continue;
            };
            let tail = offset.saturating_add(data)..offset.saturating_add(size);
            let bases = self.bases.iter().filter(|base| base.size != Some(0)).filter_map(|base| base.offset);
            if self
                .fields
                .iter()
                .map(|field| field.bit_offset / 8)
                .chain(bases)
                .any(|start| tail.contains(&start))
            {
                self.bases[index].size = Some(data);
            }
        }
    }

    fn place_virtual_bases(&mut self, types: &Types<'d>) {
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

    fn direct_bases(&self) -> &[BaseLayout] {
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
    fn empty_subobjects(&self, types: &Types<'d>) -> HashSet<(Arc<str>, u64)> {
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

fn base_layout(types: &Types<'_>, ty: TypeId, offset: Option<u64>) -> BaseLayout {
    let (size, align) = match types.layout(ty) {
        Some(base) => {
            let basis = base.align.basis.max(Basis::Abi);
            (Some(base.size_as_base(false)), Alignment { bytes: base.class.own_align.max(1), basis })
        }
        None => (types.size(ty), types.align(ty)),
    };
    BaseLayout { ty, offset, size, align, is_virtual: offset.is_none() }
}

/// Each unit has its own copy of a class, so only its name identifies it.
fn identity(types: &Types<'_>, ty: TypeId) -> Arc<str> {
    types.spell(types.peel(ty).0)
}

/// The layout of a record, or of the records that an array holds.
fn element_layout<'d>(types: &Types<'d>, ty: TypeId) -> Option<Rc<Layout<'d>>> {
    types.layout(types.innermost_element(ty))
}
