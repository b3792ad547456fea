//! Something that has a type and bytes, and the ways from it to its parts.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use memlens_model::{Language, RecordKind, RunAddress, TypeId, TypeKind};

use super::{Moment, Typed, span};
use crate::layout::{Field, Layout, Role, Tail};
use crate::names::tuple_index;
use crate::ownership::{Owner, root_of};
use crate::types::MAX_NESTING;
use crate::value::Handle;

/// How many members, with those of its bases, one record may have.
const MAX_MEMBERS: usize = 20_000;

/// A variable, a heap block, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    /// The way to it, as in the source.
    pub path: String,
    /// Its type, or with a `count` that of each element.
    pub ty: Option<Typed>,
    /// How many elements it has, where no array type says so.
    pub count: Option<u64>,
    /// How many bytes it has.
    pub size: u64,
    /// For a bitfield, the bits before it in its first byte, and its width.
    pub bits: Option<(u64, u64)>,
    /// Whether its elements are the bytes of a string, whatever their type.
    pub is_text: bool,
    /// Where it is.
    pub storage: Storage,
}

/// Where an [`Object`] is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// In memory.
    Memory(RunAddress),
    /// In registers or in pieces, or only known.
    Elsewhere {
        /// Its bytes, each if it is known.
        bytes: Rc<[Option<u8>]>,
        /// The registers that have some of them.
        registers: Vec<String>,
    },
    /// In one byte of memory that chooses between two values, as LLVM keeps a static that has no others.
    Flag {
        /// Where that byte is.
        address: RunAddress,
        /// The bytes of the values for 0 and 1, if the debug info tells them.
        values: Rc<[Vec<u8>]>,
    },
    /// Nowhere that can be read.
    Absent(Absence),
}

/// Why an [`Object`] has no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Absence {
    /// The compiler kept no value for it here.
    OptimisedOut,
    /// The code is not optimised and never uses it, so the compiler gave it no place.
    Unused,
    /// It is a thread-local of a library that this thread has not used.
    NotAllocated,
    /// What would tell its place is unknown.
    Unknown,
}

impl Object {
    /// Bytes in memory, of no known type.
    pub fn untyped(path: String, address: RunAddress, size: u64) -> Self {
        Self {
            path,
            ty: None,
            count: None,
            size,
            bits: None,
            is_text: false,
            storage: Storage::Memory(address),
        }
    }

    /// Its first byte, if it is in memory.
    pub fn address(&self) -> Option<RunAddress> {
        if let Storage::Memory(address) = self.storage { Some(address) } else { None }
    }

    /// Its addresses, if it is in memory.
    pub fn range(&self) -> Option<Range<RunAddress>> {
        Some(span(self.address()?, self.size))
    }

    /// What memory holds of it: itself, or the flag that stands for it.
    pub fn stored(&self) -> Cow<'_, Self> {
        match self.storage {
            Storage::Flag { address, .. } => Cow::Owned(Self::untyped(self.path.clone(), address, 1)),
            _ => Cow::Borrowed(self),
        }
    }

    fn part(&self, path: String, ty: Typed, offset: u64, size: u64) -> Self {
        let storage = match &self.storage {
            Storage::Memory(address) => Storage::Memory(address.plus(offset)),
            Storage::Elsewhere { bytes, registers } => {
                let bytes = bytes.iter().skip(offset as usize).take(size as usize).copied().collect();
                Storage::Elsewhere { bytes, registers: registers.clone() }
            }
            absent => absent.clone(),
        };
        Self { path, ty: Some(ty), count: None, size, bits: None, is_text: false, storage }
    }
}

/// A member of a record.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its name, without the record's path.
    pub name: String,
    /// The record or the base that declares it.
    pub class: Typed,
    /// What it is there for.
    pub role: Role,
    /// Its first byte in the record.
    pub offset: u64,
    /// Whether it is in a union, so that its bytes may mean something else.
    pub is_alternative: bool,
    /// The member itself.
    pub object: Object,
}

fn member_path(path: &str, name: &str, language: Language) -> String {
    match path.strip_prefix('*') {
        Some(pointer) if language == Language::Rust => format!("{}.{name}", pointer.trim_start_matches('*')),
        Some(pointer) => format!("{}->{name}", operand(pointer)),
        None => format!("{path}.{name}"),
    }
}

/// A path as the left side of `->` or `[]`.
fn operand(path: &str) -> String {
    if path.starts_with(['*', '&'])
        || path.starts_with('(') && path.contains("*)") && !path.starts_with("((") && !path.starts_with("(*")
    {
        format!("({path})")
    } else {
        path.to_owned()
    }
}

impl Moment<'_, '_> {
    /// An object of a type, or a number of them, in memory.
    pub(super) fn object(&self, path: String, ty: Typed, count: Option<u64>, address: RunAddress) -> Object {
        let size = self.size_of(ty).unwrap_or(0).saturating_mul(count.unwrap_or(1));
        Object { ty: Some(ty), count, ..Object::untyped(path, address, size) }
    }

    pub(super) fn size_of(&self, ty: Typed) -> Option<u64> {
        let types = self.program.types(ty);
        // clang only declares `std::string`, whose size its ABI fixes.
        let is_string =
            || types.spell(types.unaliased(ty.id).0).starts_with("std::__cxx11::basic_string<char,");
        types.size(ty.id).or_else(|| is_string().then(|| 2 * self.word_size() + 16))
    }

    /// An object's type as people write it.
    pub fn type_name(&self, object: &Object) -> Option<String> {
        let ty = object.ty?;
        let name = self.program.spell(ty);
        Some(match (object.count, self.program.language(ty)) {
            (None, _) => name,
            (Some(count), Language::Rust) => format!("[{name}; {count}]"),
            (Some(count), _) => {
                let (before, after) =
                    name.split_at(if name.ends_with(']') { name.find('[').unwrap_or(0) } else { name.len() });
                format!("{before}[{count}]{after}")
            }
        })
    }

    /// The type and the number of an array's elements.
    pub fn elements(&self, object: &Object) -> Option<(Typed, u64)> {
        let ty = object.ty?;
        match (object.count, self.program.types(ty).peel(ty.id).1.kind) {
            (Some(count), _) => Some((ty, count)),
            (_, TypeKind::Array { element, .. }) => {
                let element = ty.sibling(element);
                Some((element, object.size.checked_div(self.size_of(element)?)?))
            }
            _ => None,
        }
    }

    /// One element of an array, which may lie outside it.
    pub fn element(&self, array: &Object, index: i64) -> Option<Object> {
        let (element, _) = self.elements(array)?;
        let stride = self.size_of(element)?;
        let base = array.path.strip_prefix('*').filter(|_| array.count.is_some()).unwrap_or(&array.path);
        Some(array.part(
            format!("{}[{index}]", operand(base)),
            element,
            (index as u64).wrapping_mul(stride),
            stride,
        ))
    }

    /// A record's members by their offsets, with those of its bases, its anonymous members and its present variant.
    pub fn members(&self, record: &Object) -> Vec<Member> {
        let mut members = Vec::new();
        let Some(ty) = record.ty.filter(|_| record.count.is_none()) else { return members };
        let types = self.program.types(ty);
        let mut pending =
            Vec::from_iter(types.layout(ty.id).map(|layout| (layout, ty.id, 0u64, true, false)));
        for _ in 0..MAX_MEMBERS {
            let Some((layout, class, start, is_complete, in_union)) = pending.pop() else { break };
            let is_alternative =
                in_union || layout.kind == RecordKind::Union && layout.language != Language::Rust;
            for base in layout.bases.iter().filter(|base| is_complete || !base.is_virtual) {
                let placed = types.layout(base.ty).zip(base.offset);
                pending.extend(placed.map(|(layout, offset)| {
                    (layout, base.ty, start.wrapping_add(offset), false, is_alternative)
                }));
            }
            for field in self
                .present_fields(record, &layout)
                .into_iter()
                .take(MAX_MEMBERS.saturating_sub(members.len()))
            {
                let offset = start.wrapping_add(field.bit_offset / 8);
                let name = match (field.role, field.name.as_deref()) {
                    (Role::Tag, _) => "(tag)",
                    (Role::Vptr, _) => "vptr",
                    (_, Some(name)) if layout.language == Language::Rust => tuple_index(name),
                    (_, Some(name)) => name,
                    (_, None) => {
                        pending.extend(
                            types.layout(field.ty).map(|inner| (inner, class, offset, true, is_alternative)),
                        );
                        continue;
                    }
                };
                let object = self.field(
                    record,
                    ty.sibling(field.ty),
                    field,
                    (member_path(&record.path, name, layout.language), offset),
                );
                let is_alternative = is_alternative || layout.kind == RecordKind::Union;
                members.push(Member {
                    name: name.to_owned(),
                    class: ty.sibling(class),
                    role: field.role,
                    offset,
                    is_alternative,
                    object,
                });
            }
        }
        members.sort_by_key(|member| member.offset);
        members
    }

    /// Whether an object is a Rust enum with data, or a future.
    pub fn has_variants(&self, object: &Object) -> bool {
        object
            .ty
            .and_then(|ty| self.program.types(ty).layout(ty.id))
            .is_some_and(|layout| !layout.variants.is_empty())
    }

    /// Whether an object's type is the language's or its standard library's, whose members are not the user's concern.
    pub fn is_standard(&self, object: &Object) -> bool {
        object.ty.is_some_and(|ty| {
            let types = self.program.types(ty);
            let (id, peeled) = types.peel(ty.id);
            match (peeled.producer.language, root_of(&types.spell(id))) {
                (Language::Rust, None) | (_, Some("std" | "core" | "alloc")) => true,
                (Language::Rust, _) => false,
                _ => types.declared(id).is_some_and(|line| Owner::of_file(&line.file) == Owner::Standard),
            }
        })
    }

    /// A record's own fields and those of the variant that it holds now.
    fn present_fields<'l, 'd>(&self, record: &Object, layout: &'l Layout<'d>) -> Vec<&'l Field<'d>> {
        let variant = (!layout.variants.is_empty())
            .then(|| self.decode(record, 0, |decoder, address| decoder.variant(layout, address)));
        match variant.flatten().flatten() {
            // A tag that hides in this variant's fields is not there.
            Some(variant) if variant.tag_value.is_none() => variant.fields.iter().collect(),
            variant => {
                layout.fields.iter().chain(variant.into_iter().flat_map(|variant| &variant.fields)).collect()
            }
        }
    }

    fn field(&self, record: &Object, ty: Typed, field: &Field, (path, offset): (String, u64)) -> Object {
        let bits = field.bit_size.filter(|_| field.is_bitfield).map(|width| (field.bit_offset % 8, width));
        let size = match (field.tail, bits) {
            (_, Some((before, width))) => before.saturating_add(width).div_ceil(8),
            (Some(Tail::Flexible | Tail::OneElement | Tail::Slice), _) => record.size.saturating_sub(offset),
            _ => self.size_of(ty).unwrap_or(0),
        };
        let count = (field.tail == Some(Tail::Slice)).then(|| size.checked_div(self.size_of(ty)?)).flatten();
        Object { bits, count, ..record.part(path, ty, offset, size) }
    }

    /// The type that an object points at, if it is a plain pointer or a reference.
    pub fn pointed_type(&self, object: &Object) -> Option<Typed> {
        let ty = object.ty.filter(|_| object.count.is_none())?;
        let TypeKind::Pointer { target, .. } = self.program.types(ty).unaliased(ty.id).1 else {
            return None;
        };
        Some(ty.sibling(target))
    }

    /// What a pointer or a handle leads to.
    pub fn follow(&self, object: &Object) -> Option<Object> {
        match self.handle(object) {
            Some(handle) => Some(self.data_of(object, handle)),
            None => {
                let target = self.pointed_type(object)?;
                Some(self.object(
                    format!("*{}", object.path),
                    target,
                    None,
                    RunAddress(self.bits_of(object)?),
                ))
            }
        }
    }

    pub(super) fn data_of(&self, object: &Object, handle: Handle) -> Object {
        let (path, data) = (format!("*{}", object.path), RunAddress(handle.data));
        match object.ty.zip(handle.element) {
            Some((ty, element)) => Object {
                is_text: handle.is_text,
                ..self.object(path, self.plain(ty.sibling(element)), handle.length, data)
            },
            None => Object::untyped(path, data, handle.length.unwrap_or(0)),
        }
    }

    /// A type without its qualifiers, or the typedefs that a template gives it.
    pub(super) fn plain(&self, ty: Typed) -> Typed {
        let types = self.program.types(ty);
        let is_plain = |(id, each): &(TypeId, memlens_model::Type)| match each.kind {
            TypeKind::Qualified(..) => false,
            TypeKind::Alias(_) => !types.spell(*id).contains(">::"),
            _ => true,
        };
        types.synonyms(ty.id).find(is_plain).map_or(ty, |(id, _)| ty.sibling(id))
    }

    /// The objects from `whole` inwards that hold an address. With a `size`, the first that starts there and
    /// is no larger is the last. In a union the first member that is large enough is taken.
    pub fn narrow(&self, whole: Object, address: RunAddress, size: Option<u64>) -> Vec<Object> {
        let inner = |outer: &Object| {
            let offset = address.offset_from(outer.address()?).filter(|&offset| offset < outer.size)?;
            if offset == 0 && size.is_some_and(|size| outer.size <= size) {
                return None;
            } else if let Some((element, count)) = self.elements(outer) {
                let index = offset.checked_div(self.size_of(element)?).filter(|&index| index < count)?;
                return self.element(outer, index as i64);
            }
            let holds = |member: &Member| {
                offset.checked_sub(member.offset).is_some_and(|within| within < member.object.size)
            };
            let holders = self.members(outer).into_iter().filter(holds);
            holders
                .min_by_key(|member| size.is_some_and(|size| member.object.size < size))
                .map(|member| member.object)
        };
        let is_large_enough = |inner: &Object| {
            inner.address() != Some(address) || size.is_none_or(|size| inner.size >= size || size == u64::MAX)
        };
        std::iter::successors(Some(whole), |outer| inner(outer).filter(is_large_enough))
            .take(MAX_NESTING)
            .collect()
    }

    /// Whether a type says nothing of the bytes: `void`, a function, or a record that is defined nowhere.
    pub(super) fn is_opaque(&self, ty: Typed) -> bool {
        ty.id == TypeId::VOID || self.size_of(ty).is_none_or(|size| size == 0)
    }
}
