//! Which bits of a record hold what.
//!
//! Debug info states offsets and sizes. From those and the ABI this derives the alignment
//! (`alignment`), the room that bases take (`classes`), the places of virtual ones (`virtual_bases`,
//! `microsoft`), and the padding with its reasons (`gaps`).

mod alignment;
mod classes;
mod gaps;
mod member_pointers;
mod microsoft;
mod namesakes;
mod ranges;
mod rust;
mod search;
mod virtual_bases;
mod vtable;

use std::cell::{Cell, OnceCell};
use std::ops::RangeInclusive;

use memlens_model::{
    Compiler, Encoding, Language, MAX_NESTING, Member, Name, Platform, RecordKind, SourceLine, Type, TypeId,
    TypeKind,
};

pub use self::alignment::{Alignment, Basis};
use self::classes::Class;
pub use self::gaps::{Gap, Reason, Subject, Suspect};
pub(crate) use self::member_pointers::member_pointer;
pub use self::ranges::{ValueRange, value_range};
pub use self::rust::{Form, owner_of_closure};
pub use self::search::{Found, at_offset, members_of_type, starting_at};
pub(crate) use self::vtable::{Slot, Vtable};
use crate::Types;
pub use crate::abi::FloatFormat;
use crate::abi::{round_up, scalar_align};
use crate::overlaps::Overlaps;

/// A struct, class, union, or Rust enum. It never holds itself, nor parts more than [`MAX_NESTING`] deep:
/// a part that would has an unknown type.
#[derive(Debug)]
pub struct Layout<'d> {
    /// The record's type.
    pub id: TypeId,
    /// The keyword that declared it.
    pub kind: RecordKind,
    /// The language that declared it.
    pub language: Language,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment.
    pub align: Alignment,
    /// Whether some member lies where its type's alignment would not put it.
    pub packed: bool,
    /// Its direct bases, then the virtual bases that it has through them.
    pub bases: Vec<BaseLayout>,
    /// Its own members, in declaration order. An enum's tag is one of them.
    pub fields: Vec<Field<'d>>,
    /// The variants of a Rust enum, or the states of a future.
    pub variants: Vec<VariantLayout<'d>>,
    /// Whether it is a Rust enum or future, even one without variants.
    is_enum: bool,
    /// The greatest height of its parts' types.
    pub(crate) height: usize,
    class: Class,
    /// The bits of each of `fields`.
    by_bits: OnceCell<Overlaps<u64>>,
}

/// One member.
#[derive(Clone, Debug)]
pub struct Field<'d> {
    /// Its name, unless it is anonymous.
    pub name: Option<Name<'d>>,
    /// Its type.
    pub ty: TypeId,
    /// What it is there for.
    pub role: Role,
    /// Its first bit, from the start of the record, in memory order.
    pub bit_offset: u64,
    /// How many bits it takes; unknown if its type is defined nowhere.
    pub bit_size: Option<u64>,
    /// Whether it was declared with a width.
    pub is_bitfield: bool,
    /// Whether it is an empty class that lies where something else does, as `[[no_unique_address]]` allows.
    pub is_overlaid: bool,
    /// The alignment that it has in this record.
    pub align: Alignment,
    /// How it may run past the end of the record.
    pub tail: Option<Tail>,
}

/// What a member is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The program declared it.
    Field,
    /// It points at the class's virtual functions and bases.
    Vptr,
    /// It tells an enum's variants apart.
    Tag,
}

/// A last member that can be longer than its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// An array declared with `[]` or `[0]`.
    Flexible,
    /// An array declared with `[1]`, as older code does to the same end.
    OneElement,
    /// A Rust slice, of which [`Field::ty`] is the element.
    Slice,
    /// Any other unsized Rust type.
    Unsized,
}

/// One base class.
#[derive(Clone, Copy, Debug)]
pub struct BaseLayout {
    /// Its type.
    pub ty: TypeId,
    /// Its offset in bytes; for a virtual base, in a complete object, and unknown if the ABI's rules do not add up.
    pub offset: Option<u64>,
    /// The bytes that it keeps to itself: without virtual bases, or tail padding that may be reused.
    pub size: Option<u64>,
    /// The alignment that it needs as a base.
    pub align: Alignment,
    /// Whether it is shared by every class that names it.
    pub is_virtual: bool,
}

/// One variant of a Rust enum, or one state of a future.
#[derive(Debug)]
pub struct VariantLayout<'d> {
    /// Its name.
    pub name: Name<'d>,
    /// The tag that selects it; without one, any tag that no other variant has selects it.
    pub tag_value: Option<u128>,
    /// Its fields, with offsets from the start of the enum.
    pub fields: Vec<Field<'d>>,
    /// For a future's state, the line at which it waits.
    pub line: Option<SourceLine>,
    /// How many more variables a future's state keeps, which debug info has lost to their namesakes.
    pub undescribed: usize,
}

impl<'d> Field<'d> {
    fn new(types: &Types<'d>, member: Member<'d>, role: Role, compiler: Compiler) -> Self {
        Self::with_alignment(types.align(member.ty), types, member, role, compiler)
    }

    fn with_alignment(
        natural: Alignment,
        types: &Types<'d>,
        member: Member<'d>,
        role: Role,
        compiler: Compiler,
    ) -> Self {
        let align = match member.align {
            // clang repeats what was asked for, even where that is less than the type needs.
            Some(bytes) if compiler != Compiler::Clang || bytes >= natural.bytes => {
                Alignment { bytes, basis: Basis::Stated }
            }
            // A C++ bitfield that is wider than its type is aligned as the widest integer that it could hold.
            _ if let Some(width @ 16..) = member.bit_width
                && types.size(member.ty).is_some_and(|size| size < width / 8) =>
            {
                let size = 1 << (width / 8).min(8).ilog2();
                Alignment {
                    bytes: scalar_align(types.target(), Encoding::Unsigned, size, false).max(natural.bytes),
                    ..natural
                }
            }
            _ => natural,
        };
        // rustc gives a fieldless enum the size of its tag, whatever `repr(align)` makes of it.
        let size = types.size(member.ty).map(|size| match types.get(member.ty).kind {
            TypeKind::Enum { .. } if compiler == Compiler::Rustc => round_up(size, align.bytes),
            _ => size,
        });
        Self {
            name: member.name,
            ty: member.ty,
            role: if member.vptr { Role::Vptr } else { role },
            bit_offset: member.bit_offset,
            bit_size: member.bit_width.or_else(|| Some(size?.saturating_mul(8))),
            is_overlaid: false,
            is_bitfield: member.bit_width.is_some(),
            align,
            tail: None,
        }
    }

    /// The bit after its last.
    pub fn bit_end(&self) -> Option<u64> {
        Some(self.bit_offset.saturating_add(self.bit_size?))
    }
}

impl<'d> Layout<'d> {
    fn of_fields(id: TypeId, ty: Type, kind: RecordKind, fields: Vec<Field<'d>>) -> Option<Self> {
        Some(Self {
            id,
            kind,
            language: ty.producer.language,
            size: ty.size?,
            align: Alignment::UNKNOWN,
            packed: false,
            bases: Vec::new(),
            fields,
            variants: Vec::new(),
            is_enum: false,
            height: 0,
            class: Class::default(),
            by_bits: OnceCell::new(),
        })
    }

    /// Where the members of a C record lie, without their alignments.
    pub(crate) fn outline(types: &Types<'d>, id: TypeId, ty: Type, kind: RecordKind) -> Option<Self> {
        let field = |member| {
            Field::with_alignment(Alignment::UNKNOWN, types, member, Role::Field, ty.producer.compiler)
        };
        let fields = types.reader().record(id).members.into_iter().map(field).collect();
        let mut layout = Self::of_fields(id, ty, kind, fields)?;
        layout.reject_misfit_fields(types);
        layout.mark_flexible_tail(types);
        Some(layout)
    }

    pub(crate) fn build(types: &Types<'d>, id: TypeId, ty: Type, kind: RecordKind) -> Option<Self> {
        let mut record = types.reader().record(id);
        let height = Cell::new(0);
        let part = |ty| {
            let own = types.height(ty);
            height.set(height.get().max(own));
            if own < MAX_NESTING { ty } else { TypeId::UNKNOWN }
        };
        record.bases.iter_mut().for_each(|base| base.ty = part(base.ty));
        let field = |member: Member<'d>, role| {
            Field::new(types, Member { ty: part(member.ty), ..member }, role, ty.producer.compiler)
        };
        let fields = record.members.drain(..).map(|member| field(member, Role::Field)).collect();
        let mut layout =
            Self { is_enum: record.variants.is_some(), ..Self::of_fields(id, ty, kind, fields)? };
        if let Some(variants) = record.variants.take() {
            layout.fields.extend(variants.tag.map(|tag| field(tag, Role::Tag)));
            layout.variants.extend(variants.variants.into_iter().map(|variant| {
                let members = types.reader().record(variant.ty).members;
                let fields = members.into_iter().map(|member| field(member, Role::Field)).collect();
                VariantLayout {
                    name: variant.name,
                    tag_value: variant.tag_value,
                    fields,
                    line: variant.line,
                    undescribed: 0,
                }
            }));
        }
        layout.height = height.get();
        layout.reject_misfit_fields(types);
        layout.reject_misfit_bases(types, &mut record.bases);
        // Microsoft's rules, which gcc does not follow here, leave a union's alignment to its other members.
        if kind == RecordKind::Union
            && types.target().platform == Platform::Windows
            && ty.producer.compiler != Compiler::Gcc
        {
            layout
                .fields
                .iter_mut()
                .filter(|field| field.is_bitfield)
                .for_each(|field| field.align.bytes = 1);
        }
        if layout.language == Language::Rust {
            layout.restore_arguments();
            layout.mark_unsized_tail(types, record.unsized_tail);
        } else {
            layout.mark_flexible_tail(types);
        }
        layout.add_bases(types, &record.bases);
        layout.add_microsoft_base_pointer(types, &record);
        layout.infer_alignment(types, ty.align);
        if layout.language == Language::Cpp {
            layout.finish_class(types, &record, ty.producer.compiler);
        }
        Some(layout)
    }

    fn mark_flexible_tail(&mut self, types: &Types<'d>) {
        let has_head = self.fields.len() > 1 || self.kind == RecordKind::Union;
        let Some(last) = self.fields.last_mut() else { return };
        // `va_list` and `jmp_buf` are arrays of one only so that they are passed by address.
        let may_grow = has_head && !matches!(types.get(last.ty).kind, TypeKind::Alias(_));
        last.tail = match types.peel(last.ty).1.kind {
            TypeKind::Array { count: None | Some(0), .. } => Some(Tail::Flexible),
            TypeKind::Array { count: Some(1), vector: false, .. } if may_grow => Some(Tail::OneElement),
            _ => None,
        };
    }

    /// The places in `fields` of those that may lie on some bits, by their offsets.
    pub(crate) fn fields_near(&self, bits: RangeInclusive<u64>) -> impl Iterator<Item = usize> {
        let reach =
            |field: &Field| field.bit_offset..field.tail.map_or(field.bit_end().unwrap_or(0), |_| u64::MAX);
        self.by_bits.get_or_init(|| self.fields.iter().map(reach).enumerate().collect()).touching(bits)
    }

    /// The tag of a Rust enum or future.
    pub fn tag(&self) -> Option<&Field<'d>> {
        self.fields.iter().find(|field| field.role == Role::Tag)
    }

    /// Whether a member or base has a type that is defined nowhere.
    pub fn has_undefined_parts(&self) -> bool {
        self.fields.iter().any(|field| field.bit_size.is_none())
            || self.bases.iter().any(|base| base.size.is_none())
    }

    /// How many bases, members and variants' members it has, for an [`Allowance`](crate::Allowance).
    pub fn part_count(&self) -> usize {
        self.bases.len()
            + self.fields.len()
            + self.variants.iter().map(|variant| 1 + variant.fields.len()).sum::<usize>()
    }

    /// The size in bits.
    pub fn bit_size(&self) -> u64 {
        self.size.saturating_mul(8)
    }
}
