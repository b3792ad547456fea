//! C++ classes as bases: which are empty, and which give up their tail padding.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use memlens_model::{Base, Compiler, MAX_NESTING, PointerKind, Record, RecordKind, TypeId, TypeKind};

use super::{Alignment, BaseLayout, Basis, Field, Layout, Role};
use crate::Types;
use crate::abi::round_up;

/// How many virtual bases a class may have, directly or not. Each is listed again in every derived class.
const MAX_VIRTUAL_BASES: usize = 1024;

/// What a class brings to those derived from it.
#[derive(Debug, Default)]
pub(super) struct Class {
    pub empty: bool,
    /// Whether it holds nothing but empty classes. It is then empty if they are `[[no_unique_address]]`,
    /// which debug info does not state.
    hollow: bool,
    pub dynamic: bool,
    /// Whether it or a base has virtual functions.
    pub polymorphic: bool,
    /// Whether it follows Microsoft's ABI.
    pub follows_microsoft: bool,
    /// Whether it has virtual bases under Microsoft's ABI.
    pub microsoft: bool,
    /// If so, the order in which they lie.
    pub virtual_order: Option<Vec<TypeId>>,
    /// Whether it is plain enough that its tail padding is its own. Default member initialisers
    /// undo that without a trace in debug info, so a true here is only likely.
    plain: bool,
    /// The bytes up to the end of its last non-virtual part, if plain classes keep their tails and if none does.
    pub data_size: [u64; 2],
    /// Where its last empty base ends, which may be past its data.
    pub empty_bases_end: u64,
    /// Its alignment without its virtual bases.
    pub own_align: u64,
    /// The virtual base that shares its vtable pointer.
    pub primary_virtual: Option<Arc<str>>,
    /// How many of [`Layout::bases`] it names itself.
    pub direct_bases: usize,
}

impl<'d> Layout<'d> {
    /// Whether it is a C++ class without data, which as a base takes no room.
    pub fn is_empty_class(&self) -> bool {
        self.class.empty
    }

    /// The bytes that it keeps to itself as a base; with `reuse`, even a plain class gives up its tail.
    pub(crate) fn size_as_base(&self, reuse: bool) -> u64 {
        match self.class {
            Class { empty: true, .. } => 0,
            Class { microsoft: true, data_size, own_align, .. } => round_up(data_size[0], own_align),
            Class { plain: true, .. } if !reuse => self.size,
            Class { data_size, empty_bases_end, .. } => data_size[usize::from(reuse)].max(empty_bases_end),
        }
    }

    pub(super) fn add_bases(&mut self, types: &Types<'d>, direct: &[Base]) {
        self.bases.extend(direct.iter().map(|base| base_layout(types, base.ty, base.offset)));
        self.class.direct_bases = direct.len();
        let is_virtual = |base: &&BaseLayout| base.is_virtual;
        let mut known: HashSet<_> =
            self.bases.iter().filter(is_virtual).map(|base| identity(types, base.ty)).collect();
        for base in direct.iter().filter_map(|base| types.layout(base.ty)) {
            let fresh =
                base.bases.iter().filter(is_virtual).filter(|base| known.insert(identity(types, base.ty)));
            self.bases.extend(fresh.map(|inherited| base_layout(types, inherited.ty, None)));
        }
        if known.len() > MAX_VIRTUAL_BASES {
            types.refuse(self.id, "a class has more than 1,024 virtual bases");
            self.bases.truncate(direct.len());
            self.bases.iter_mut().for_each(|base| *base = base_layout(types, TypeId::UNKNOWN, base.offset));
            // What derives from it is refused with it.
            self.height = MAX_NESTING;
        }
    }

    /// Under the Itanium ABI, a class that is not trivial to copy, move or destroy travels by its address.
    pub(crate) fn is_passed_by_reference(&self, types: &Types<'d>) -> bool {
        types.reader().class(self.id).passed_by_reference.unwrap_or_else(|| {
            let mut parts =
                self.fields.iter().map(|field| field.ty).chain(self.bases.iter().map(|base| base.ty));
            self.class.dynamic || parts.any(|ty| types.is_passed_by_reference(ty))
        })
    }

    pub(super) fn finish_class(&mut self, types: &Types<'d>, record: &Record<'d>, compiler: Compiler) {
        let of_base = |base: &BaseLayout, test: fn(&Class) -> bool| {
            types.layout(base.ty).is_some_and(|base| test(&base.class))
        };
        let is_plain = |field: &Field<'d>| match types.peel(field.ty).1.kind {
            TypeKind::Pointer { kind, .. } => kind == PointerKind::Pointer,
            // clang overlooks the ABI's rule that `[[no_unique_address]]` counts.
            _ if field.is_overlaid && compiler == Compiler::Gcc => false,
            _ => element_layout(types, field.ty).is_none_or(|member| member.class.plain),
        };
        self.class.polymorphic =
            record.polymorphic || self.bases.iter().any(|base| of_base(base, |class| class.polymorphic));
        self.class.dynamic = record.polymorphic
            || self.fields.iter().any(|field| field.role == Role::Vptr)
            || self.bases.iter().any(|base| base.is_virtual || of_base(base, |class| class.dynamic));
        let has_unnamed_bitfields =
            self.fields.is_empty() && self.bases.is_empty() && self.size > self.align.bytes;
        let parts = self.fields.iter().map(|field| field.ty).chain(self.bases.iter().map(|base| base.ty));
        let hollow_parts = parts.filter(|ty| is_hollow(types, *ty)).count();
        self.class.hollow = !(self.class.dynamic || has_unnamed_bitfields)
            && hollow_parts == self.fields.len() + self.bases.len();
        if hollow_parts > 0 && self.kind != RecordKind::Union {
            self.find_overlaid_parts(types);
        }
        self.class.empty = self.class.hollow
            && self.fields.iter().all(|field| field.is_overlaid)
            && self.bases.iter().all(|base| base.size == Some(0));
        self.class.plain = !(self.class.dynamic || record.encapsulated)
            && self.bases.is_empty()
            && self.fields.iter().all(is_plain);
        self.class.plain |= record.microsoft;
        self.class.follows_microsoft = record.microsoft;
        self.class.data_size = [false, true].map(|reuse| self.end_of_own_data(types, reuse));
        let empty_bases = self.bases.iter().filter(|base| base.size == Some(0));
        let ends = empty_bases.filter_map(|base| Some(base.offset?.saturating_add(types.size(base.ty)?)));
        self.class.empty_bases_end = ends.max().unwrap_or(0);
        self.class.own_align = self.own_align(types);
        if self.class.microsoft {
            return self.place_microsoft_virtual_bases(types);
        }
        if self.bases.iter().any(|base| base.is_virtual) {
            self.place_virtual_bases(types);
        }
        self.trim_reused_tails(types);
    }

    /// A hollow member or base that lies where something else does takes no room.
    fn find_overlaid_parts(&mut self, types: &Types<'d>) {
        let fields =
            self.fields.iter().filter_map(|field| Some((field.bit_offset / 8, field.bit_end()?.div_ceil(8))));
        let bases = self
            .bases
            .iter()
            .filter_map(|base| Some((base.offset?, base.offset?.saturating_add(base.size?))));
        let (mut starts, mut ends): (Vec<_>, Vec<_>) = fields.chain(bases).unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        let up_to = |edges: &[u64], at| edges.partition_point(|edge| *edge <= at);
        let is_overlaid = |ty, at| up_to(&starts, at) > up_to(&ends, at) + 1 && is_hollow(types, ty);
        for field in &mut self.fields {
            field.is_overlaid = is_overlaid(field.ty, field.bit_offset / 8);
        }
        for base in
            self.bases.iter_mut().filter(|base| base.offset.is_some_and(|at| is_overlaid(base.ty, at)))
        {
            base.size = Some(0);
        }
    }

    fn end_of_own_data(&self, types: &Types<'d>, reuse: bool) -> u64 {
        let fields = self.fields.iter().filter(|field| !field.is_overlaid);
        let fields = fields.map(|field| field.bit_end().map_or(self.size, |end| end.div_ceil(8)));
        let bases = self.bases.iter().filter(|base| base.size != Some(0)).filter_map(|base| {
            let itanium = types.layout(base.ty).filter(|_| !self.class.microsoft);
            let size = itanium.map_or(base.size, |base| Some(base.size_as_base(reuse)));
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
        if self.bases.is_empty() {
            return;
        }
        let fields = self.fields.iter().filter(|field| !field.is_overlaid).map(|field| field.bit_offset / 8);
        let bases = self.bases.iter().filter(|base| base.size != Some(0)).filter_map(|base| base.offset);
        let mut starts: Vec<_> = fields.chain(bases).collect();
        starts.sort_unstable();
        for base in &mut self.bases {
            let (Some(offset), Some(size), Some(layout)) = (base.offset, base.size, types.layout(base.ty))
            else {
                continue;
            };
            // Where a base's own data ends is not known if it holds a type that is defined nowhere.
            let data = Some(layout.size_as_base(true)).filter(|_| !layout.has_undefined_parts());
            let tail = offset.saturating_add(data.unwrap_or(1));
            let next = starts.get(starts.partition_point(|start| *start < tail)).map(|start| start - offset);
            if let Some(next) = next.filter(|next| *next < size) {
                base.size = data.or(Some(next));
            }
        }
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

pub(super) fn is_hollow(types: &Types<'_>, ty: TypeId) -> bool {
    types.layout(ty).is_some_and(|layout| layout.class.hollow && layout.size > 0)
}

/// Each unit has its own copy of a class, so only its name identifies it.
pub(super) fn identity(types: &Types<'_>, ty: TypeId) -> Arc<str> {
    types.spell(types.peel(ty).0)
}

/// The layout of a record, or of the records that an array holds.
pub(super) fn element_layout<'d>(types: &Types<'d>, ty: TypeId) -> Option<Rc<Layout<'d>>> {
    types.layout(types.innermost_element(ty))
}
