//! From a type to its report.

use std::cell::Cell;

use memlens_analysis::layout::{self, Basis, Form, Gap, Layout, Reason, Tail, VariantLayout};
use memlens_analysis::ownership::{Owner, Owners};
use memlens_analysis::{Allowance, Types};
use memlens_model::{Encoding, Language, RecordKind, Type, TypeId, TypeKind};

use super::{
    AWAITEE, Array, Base, Body, Enumerator, Field, Hole, Integer, Kind, Range, Role, TypeReport, Variant,
    explain,
};
use crate::text::hex_bytes;

/// How many levels of members and bases are shown.
const MAX_LEVELS: usize = 100;

const CUT_SHORT: &str = "Its parts are too many or too deep to open them all: ask for their types by name.";

/// An array with more elements shows only its first few and its last.
const MAX_ELEMENTS: u64 = 8;

/// How far a report looks into members.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// How many levels of named members are opened.
    pub depth: usize,
    /// Whether bases, and the futures that a future awaits, are opened at any depth.
    pub inherited: bool,
}

/// What an id is the name of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    /// A type or typedef.
    Type,
    /// A variable, whose type is meant.
    Variable,
}

/// Builds the report of one type.
pub struct Builder<'t, 'd> {
    types: &'t Types<'d>,
    detail: Detail,
    asked: TypeId,
    allowance: Allowance<'t, 'd>,
    is_cut_short: Cell<bool>,
}

/// Where in the listed type a nested part lies.
#[derive(Clone, Copy)]
struct At {
    bit: u64,
    /// How many more levels may be opened.
    depth: usize,
    /// How many have been, for any reason.
    level: usize,
}

impl At {
    fn inside(self, bit_offset: u64) -> Self {
        Self { bit: self.bit.saturating_add(bit_offset), level: self.level + 1, ..self }
    }
}

impl<'t, 'd> Builder<'t, 'd> {
    /// Prepares to report on a type or a variable.
    pub fn new(types: &'t Types<'d>, asked: TypeId, detail: Detail) -> Self {
        Self {
            types,
            detail,
            asked,
            allowance: Allowance::for_showing(types),
            is_cut_short: Cell::new(false),
        }
    }

    /// The report of a type, or of a variable's type.
    pub fn build(self, named: Named, owners: &Owners) -> TypeReport {
        let Self { types, asked, .. } = self;
        let (id, variable) = match (named, types.get(asked).kind) {
            (Named::Variable, TypeKind::Alias(id)) => (id, types.name(asked).map(|name| name.into_owned())),
            _ => (asked, None),
        };
        let (peeled, ty) = types.peel(id);
        // Of the typedefs of an anonymous type, the one that was asked for names it.
        let is_own_name = !ty.named && variable.is_none() && types.get(id).named;
        let shown = if is_own_name { id } else { self.name_bearer(id, peeled, ty) };
        let (align, size) = (types.align(id), types.size(id));
        let declared = types.declared(if named == Named::Variable { asked } else { shown });
        let mut report = TypeReport {
            name: self.name(shown),
            kind: Kind::Incomplete,
            anonymous: is_record_or_enum(ty) && !ty.named,
            language: types.get(shown).producer.language,
            size,
            align: size.map(|_| align.bytes),
            align_basis: match align.basis {
                Basis::Stated => "stated",
                Basis::Abi => "abi",
                Basis::Inferred => "inferred",
                Basis::AtLeast => "at_least",
            },
            padding_bits: 0,
            wasted_bits: 0,
            declared: declared.map(Into::into),
            origin: None,
            member: types.member_of(shown).map(str::to_owned),
            typedef: (shown != id && matches!(types.get(id).kind, TypeKind::Alias(_))).then(|| self.name(id)),
            variable,
            body: Body::default(),
            enumerators: Vec::new(),
            range: None,
            array: None,
            notes: Vec::new(),
            matches: Vec::new(),
            reorder: None,
            owner: Owner::Own,
            has_namesake: false,
        };
        report.owner =
            owners.of(&report.name, report.language, report.declared.as_ref().map(|place| &*place.file));
        let unit = || types.reader().unit_name(shown).map(|name| name.into_owned());
        report.origin = match report.language {
            Language::Rust => owners.crate_file_in(&report.name, unit).map(str::to_owned),
            _ => unit(),
        };
        if matches!(types.get(shown).kind, TypeKind::Alias(_)) && (ty.named || !is_record_or_enum(ty)) {
            report.notes.push(format!("{} is a name for {}.", report.name, types.spell(peeled)));
        }
        self.fill(&mut report, id, ty);
        report.notes.extend(self.is_cut_short.get().then(|| CUT_SHORT.into()));
        report
    }

    /// What a variable of a type holds: a record's members, or the elements of a short array.
    pub(crate) fn members(self) -> Option<Box<Body>> {
        let top = At { bit: 0, depth: self.detail.depth, level: 0 };
        match self.types.peel(self.asked).1.kind {
            TypeKind::Array { element, count: Some(count @ 2..=4), .. }
                if self.types.size(element) > Some(1) =>
            {
                Some(Box::new(Body { fields: self.elements(element, count, top), ..Body::default() }))
            }
            _ => self.open(self.asked, top),
        }
    }

    fn name(&self, id: TypeId) -> String {
        let is_scalar = matches!(self.types.get(id).kind, TypeKind::Scalar(_));
        self.types
            .name(id)
            .filter(|_| !is_scalar)
            .map_or_else(|| self.types.spell(id).to_string(), |name| name.into_owned())
    }

    /// A record or enum goes by its own name or its nearest typedef, unless that would misstate its size or alignment.
    fn name_bearer(&self, id: TypeId, peeled: TypeId, ty: Type) -> TypeId {
        let types = self.types;
        let extent = |id| (types.size(id), types.align(id).bytes);
        if !is_record_or_enum(ty) {
            return id;
        }
        let named = types.synonyms(id).filter(|(synonym, ty)| ty.named && extent(*synonym) == extent(id));
        named.last().map_or(peeled, |(synonym, _)| synonym)
    }

    fn fill(&self, report: &mut TypeReport, id: TypeId, ty: Type) {
        let types = self.types;
        let top = At { bit: 0, depth: self.detail.depth, level: 0 };
        match ty.kind {
            TypeKind::Record(kind) if ty.size.is_none() => {
                report.kind = record_kind(kind, Form::Plain);
                report.notes.push("Its size and its members' places are chosen at run time.".into());
            }
            TypeKind::Record(_) => {
                let Some(layout) = types.layout(id) else { return };
                let (form, gaps) = (layout.form(&report.name), layout.gaps(types));
                let total =
                    |counts: fn(&&Gap<'_>) -> bool| gaps.iter().filter(counts).map(|gap| gap.bit_size).sum();
                report.padding_bits = total(|_| true);
                report.wasted_bits =
                    total(|gap| !matches!(gap.reason, Reason::Extended(_) | Reason::EmptyClass));
                report.kind = record_kind(layout.kind, form);
                report.body = self.body(&layout, form, &gaps, top, true);
                report.notes.extend(explain::record(types, &layout, form));
            }
            TypeKind::Enum { underlying } => {
                report.kind = Kind::Enum;
                let named = types.enumerators(id).into_iter();
                let is_unsigned = underlying
                    .is_some_and(|ty| types.peel(ty).1.kind == TypeKind::Scalar(Encoding::Unsigned));
                let value = |bits: i128| match is_unsigned {
                    true => Integer::Unsigned(bits.cast_unsigned()),
                    false => Integer::Signed(bits),
                };
                report.enumerators = named
                    .map(|named| Enumerator { name: named.name.into_owned(), value: value(named.value) })
                    .collect();
                report.notes.extend(
                    underlying.map(|underlying| format!("It is stored as {}.", types.spell(underlying))),
                );
            }
            TypeKind::Array { element, count, .. } => {
                report.kind = Kind::Array;
                let stride = types.size(element);
                report.array = Some(Box::new(Array { element: types.spell(element), stride, count }));
                report.body.fields = self.elements(element, count.unwrap_or(0), top);
                report.notes.extend(explain::array(stride, count));
                report.size = report.size.filter(|_| count.is_some());
            }
            TypeKind::Scalar(_) => {
                report.kind = Kind::Scalar;
                let range = layout::value_range(types, id);
                report
                    .notes
                    .extend(range.as_ref().and_then(|range| explain::float(range.float?, report.size?)));
                report.range = range.map(|range| Box::new(Range { min: range.min, max: range.max }));
            }
            TypeKind::Pointer { .. } | TypeKind::MemberPointer { .. } => report.kind = Kind::Pointer,
            TypeKind::Declared(record) => {
                report.notes.push("It is only declared here.".into());
                report.notes.extend(
                    (report.language == Language::Cpp && record.is_some())
                        .then(|| explain::UNDEFINED_TYPE.into()),
                );
            }
            _ => {}
        }
    }

    fn elements(&self, element: TypeId, count: u64, at: At) -> Vec<Field> {
        let Some(stride) = self.types.size(element).map(|size| size.saturating_mul(8)) else {
            return Vec::new();
        };
        let indexes =
            if count <= MAX_ELEMENTS { (0..count).chain(None) } else { (0..3).chain(Some(count - 1)) };
        let field = |index: u64| {
            let bit_offset = index.saturating_mul(stride);
            Field {
                name: Some(format!("[{index}]")),
                ty: self.types.spell(element),
                role: Role::Field,
                bit_offset,
                bit_size: Some(stride),
                bitfield: false,
                note: (count > MAX_ELEMENTS && index == 2).then(|| "and so on".into()),
                body: at
                    .depth
                    .checked_sub(1)
                    .and_then(|depth| self.open(element, At { depth, ..at.inside(bit_offset) })),
            }
        };
        indexes.map(field).collect()
    }

    fn body(&self, layout: &Layout<'d>, form: Form, gaps: &[Gap<'d>], at: At, complete: bool) -> Body {
        let bases = layout.bases.iter().filter(|base| complete || !base.is_virtual);
        Body {
            fields: layout.fields.iter().map(|field| self.field(layout, field, at)).collect(),
            bases: bases.map(|base| self.base(base, at)).collect(),
            variants: layout.variants.iter().map(|variant| self.variant(layout, variant, form, at)).collect(),
            holes: self.holes(gaps, at),
        }
    }

    fn holes(&self, gaps: &[Gap<'d>], at: At) -> Vec<Hole> {
        let hole = |gap: &Gap<'d>| Hole {
            kind: match gap {
                Gap { reason: Reason::OtherVariant, .. } => "unused",
                Gap { is_tail: true, .. } => "tail",
                _ => "hole",
            },
            bit_offset: at.bit.saturating_add(gap.bit_offset),
            bit_size: gap.bit_size,
            reason: explain::gap(self.types, &gap.reason),
        };
        gaps.iter().map(hole).collect()
    }

    /// The layout of a part, if there is still room to show it.
    fn affordable(&self, ty: TypeId, at: At) -> Option<std::rc::Rc<Layout<'d>>> {
        let layout = self.types.layout(ty)?;
        let has_room = at.level < MAX_LEVELS && self.allowance.spend(layout.part_count());
        self.is_cut_short.set(self.is_cut_short.get() || !has_room);
        has_room.then_some(layout)
    }

    fn open(&self, ty: TypeId, at: At) -> Option<Box<Body>> {
        let layout = self.affordable(ty, at)?;
        let form = if layout.variants.is_empty() { Form::Plain } else { layout.form(&self.types.spell(ty)) };
        Some(Box::new(self.body(&layout, form, &layout.gaps(self.types), at, true)))
    }

    fn field(&self, owner: &Layout<'d>, field: &layout::Field<'d>, at: At) -> Field {
        let types = self.types;
        let (ty, inside) = (types.spell(field.ty), at.inside(field.bit_offset));
        let is_nameless_type = || !types.synonyms(field.ty).any(|(_, ty)| ty.named);
        let is_awaited = || {
            self.detail.inherited
                && field.name.as_deref() == Some(AWAITEE)
                && layout::owner_of_closure(&ty).is_some()
        };
        let body = match field.name {
            _ if field.is_bitfield
                || field.role != layout::Role::Field
                || field.tail == Some(Tail::Slice) =>
            {
                None
            }
            None => self
                .affordable(field.ty, at)
                .map(|inner| Box::new(self.body(&inner, Form::Plain, &[], inside, true))),
            Some(_) if at.depth > 0 => self.open(field.ty, At { depth: at.depth - 1, ..inside }),
            Some(_) => (is_nameless_type() || is_awaited()).then(|| self.open(field.ty, inside)).flatten(),
        };
        Field {
            name: field.name.as_ref().map(|name| name.to_string()),
            ty: if field.tail == Some(Tail::Slice) { format!("[{ty}]").into() } else { ty },
            role: match field.role {
                layout::Role::Field => Role::Field,
                layout::Role::Vptr => Role::Vptr,
                layout::Role::Tag => Role::Tag,
            },
            bit_offset: inside.bit,
            bit_size: field.bit_size,
            bitfield: field.is_bitfield,
            note: explain::field(types, owner, field),
            body,
        }
    }

    fn base(&self, base: &layout::BaseLayout, at: At) -> Base {
        let open = || {
            let inside = at.inside(base.offset?.saturating_mul(8));
            let layout = self.affordable(base.ty, inside).filter(|_| base.size != Some(0))?;
            Some(Box::new(self.body(
                &layout,
                Form::Plain,
                &layout.gaps_as_base(self.types, base.size?),
                inside,
                false,
            )))
        };
        Base {
            name: self.types.spell(self.name_bearer(base.ty, base.ty, self.types.peel(base.ty).1)),
            offset: base.offset.map(|offset| offset.saturating_add(at.bit / 8)),
            is_virtual: base.is_virtual,
            size: base.size,
            note: explain::base(self.types, base),
            body: (self.detail.inherited || at.depth > 0).then(open).flatten(),
        }
    }

    fn variant(&self, layout: &Layout<'d>, variant: &VariantLayout<'d>, form: Form, at: At) -> Variant {
        let field = |field: &layout::Field<'d>| {
            let mut built = self.field(layout, field, at);
            if form == Form::Future && field.name.as_deref() != Some(AWAITEE) {
                built.note = explain::kept(self.types, layout, field);
            }
            built
        };
        Variant {
            name: variant.name.to_string(),
            tag: layout.tag_bytes(self.types, variant).map(|bytes| hex_bytes(&bytes)),
            used: variant.used_bits().div_ceil(8),
            waiting: form == Form::Future && variant.is_waiting(),
            awaiting: variant.line.clone().filter(|_| variant.is_waiting()).map(Into::into),
            fields: variant.fields.iter().map(field).collect(),
            holes: self.holes(&layout.variant_gaps(self.types, variant), at),
        }
    }
}

fn is_record_or_enum(ty: Type) -> bool {
    matches!(ty.kind, TypeKind::Record(_) | TypeKind::Enum { .. } | TypeKind::Declared(_))
}

fn record_kind(kind: RecordKind, form: Form) -> Kind {
    match (form, kind) {
        (Form::Plain, RecordKind::Struct) => Kind::Struct,
        (Form::Plain, RecordKind::Class) => Kind::Class,
        (Form::Plain, RecordKind::Union) => Kind::Union,
        (Form::Enum, _) => Kind::Enum,
        (Form::Tuple, _) => Kind::Tuple,
        (Form::SlicePointer | Form::DynPointer, _) => Kind::Pointer,
        (Form::Closure, _) => Kind::Closure,
        (Form::Future, _) => Kind::Future,
    }
}
