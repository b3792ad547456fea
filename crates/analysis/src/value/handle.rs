//! The standard libraries' strings, vectors, slices and smart pointers: a few words that lead to data elsewhere.
//!
//! They are known by their names, and their members are found by name at any depth, so that the wrappers
//! around those may change between versions. One whose numbers make no sense is not taken for a handle.

use memlens_model::{Language, TypeId, TypeKind};

use super::{Aim, Decoder, Span, Writer};
use crate::Types;
use crate::layout::{Form, Tail};

/// How deep the wrappers around a member may nest.
const MAX_WRAPPERS: u32 = 10;

/// libstdc++ keeps up to this many bytes, with the terminator, in the string itself.
const SHORT_STRING: u64 = 16;

/// A value that stands for data elsewhere.
#[derive(Clone, Copy, Debug)]
pub struct Handle {
    /// What it is.
    pub kind: HandleKind,
    /// Where the data starts.
    pub data: u64,
    /// The type of the data or of each element, if debug info has it.
    pub element: Option<TypeId>,
    /// How many elements are in use, unless it leads to one object.
    pub length: Option<u64>,
    /// How many there is room for.
    pub capacity: Option<u64>,
    /// Whether the elements are the bytes of text.
    pub is_text: bool,
    /// What a shared pointer counts.
    pub counts: Option<Counts>,
}

/// The counts of a shared pointer. They mean nothing once their block is freed.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    /// Where they are.
    pub address: u64,
    /// How many owners share the data.
    pub strong: u64,
    /// How many weak pointers know of it.
    pub weak: u64,
}

/// The sorts of [`Handle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandleKind {
    /// `Vec`, `String`, `std::vector` or `std::string`.
    Buffer,
    /// A slice, a `&str` or a `std::string_view`.
    View,
    /// A smart pointer, by the name of its type.
    Pointer(&'static str),
}

impl Counts {
    fn new(address: u64, strong: u64, stored_weak: u64) -> Self {
        // The owners together count as one weak pointer.
        Self { address, strong, weak: stored_weak.saturating_sub(strong.min(1)) }
    }
}

impl Handle {
    fn new(kind: HandleKind, data: u64, element: Option<TypeId>) -> Self {
        Self { kind, data, element, length: None, capacity: None, is_text: false, counts: None }
    }
}

/// A value that is being taken apart.
#[derive(Clone, Copy)]
struct Parts<'p, 'd> {
    decoder: Decoder<'p>,
    types: &'p Types<'d>,
    ty: TypeId,
    address: u64,
}

impl Decoder<'_> {
    /// The handle at an address, if the type is one and its bytes make sense.
    pub fn handle(self, types: &Types, ty: TypeId, address: u64) -> Option<Handle> {
        let (ty, kind) = types.unaliased(ty);
        let language = types.get(ty).producer.language;
        if language == Language::C
            || !matches!(kind, TypeKind::Record(_) | TypeKind::Declared(_) | TypeKind::Pointer { .. })
        {
            return None;
        }
        let (parts, name) = (Parts { decoder: self, types, ty, address }, types.spell(ty));
        match (language, kind) {
            (Language::Rust, _) => parts.rust(&name),
            (_, TypeKind::Pointer { .. }) => None,
            _ => parts.cpp(&name),
        }
    }
}

impl Parts<'_, '_> {
    fn rust(self, name: &str) -> Option<Handle> {
        match name.split('<').next()? {
            "alloc::string::String" => {
                let bytes = self.member("vec", |_| true)?;
                Some(Handle { is_text: true, ..bytes.rust(&self.types.spell(bytes.ty))? })
            }
            "alloc::vec::Vec" => {
                let element = *self.types.reader().type_arguments(self.ty).first()?;
                let (length, capacity) = (self.number_in("len")?, self.number_in("cap")?);
                let capacity = (self.types.size(element) != Some(0)).then_some(capacity);
                buffer(self.pointer_in("pointer")?.0, Some(element), length, capacity)
            }
            "alloc::boxed::Box" if let Some((data, target)) = self.pointer() => {
                Some(Handle::new(HandleKind::Pointer("Box"), data, Some(target)))
            }
            "alloc::rc::Rc" => self.counted("Rc", "value", name),
            "alloc::sync::Arc" => self.counted("Arc", "data", name),
            _ if self.types.layout(self.ty)?.form(name) == Form::SlicePointer => {
                let ((data, element), length) = (self.pointer_in("data_ptr")?, self.number_in("length")?);
                let target = name.trim_end_matches(", alloc::alloc::Global>");
                let is_text = ["&str", " str", "<str", "::Path", "::OsStr", "::CStr"]
                    .iter()
                    .any(|end| target.ends_with(end));
                let is_slice = target.ends_with(']') && self.types.size(element).is_some();
                let kind =
                    if name.starts_with("alloc::") { HandleKind::Pointer("Box") } else { HandleKind::View };
                (is_text || is_slice).then_some(Handle {
                    length: Some(length),
                    is_text,
                    ..Handle::new(kind, data, Some(element))
                })
            }
            _ => None,
        }
    }

    /// `Rc` or `Arc`, which points at two counts and then the data.
    fn counted(self, kind: &'static str, member: &str, name: &str) -> Option<Handle> {
        let (address, ty) = self
            .pointer_in("data_ptr")
            .or_else(|| self.pointer_in("pointer").filter(|_| !name.contains("<dyn ")))?;
        let (inner, layout) = (Self { ty, address, ..self }, self.types.layout(ty)?);
        let field = layout.fields.iter().find(|field| field.name.as_deref() == Some(member))?;
        let counts = inner.number_in("strong").zip(inner.number_in("weak"));
        let counts = counts.map(|(strong, weak)| Counts::new(address, strong, weak));
        Some(Handle {
            length: self.number_in("length").filter(|_| field.tail == Some(Tail::Slice)),
            is_text: name.contains("c<str,"),
            counts,
            ..Handle::new(
                HandleKind::Pointer(kind),
                address.wrapping_add(field.bit_offset / 8),
                Some(field.ty),
            )
        })
    }

    fn cpp(self, name: &str) -> Option<Handle> {
        let word = u64::from(self.decoder.target.pointer_size);
        let pointer = |kind, (data, target)| Handle::new(HandleKind::Pointer(kind), data, Some(target));
        match name.split_once('<')? {
            // clang describes this class only where it is instantiated, so its ABI gives the members.
            ("std::__cxx11::basic_string", arguments) if arguments.starts_with("char,") => {
                let word_at = |index: u64| self.read(self.address.wrapping_add(index * word), word);
                let (data, length) = (word_at(0)?, word_at(1)?);
                let is_short = data == self.address.wrapping_add(2 * word);
                let capacity = if is_short { SHORT_STRING - 1 } else { word_at(2)? };
                let element = self.pointer_in("_M_p").map(|(_, element)| element);
                Some(Handle { is_text: true, ..buffer(data, element, length, Some(capacity))? })
            }
            ("std::basic_string_view", arguments) if arguments.starts_with("char,") => {
                let ((data, element), length) = (self.pointer_in("_M_str")?, self.number_in("_M_len")?);
                Some(Handle {
                    length: Some(length),
                    is_text: true,
                    ..Handle::new(HandleKind::View, data, Some(element))
                })
            }
            ("std::vector", _) => {
                let (data, element) = self.pointer_in("_M_start")?;
                let up_to =
                    |end| self.pointer_in(end)?.0.checked_sub(data)?.checked_div(self.types.size(element)?);
                buffer(data, Some(element), up_to("_M_finish")?, Some(up_to("_M_end_of_storage")?))
            }
            ("std::unique_ptr", _) => Some(pointer("unique_ptr", self.pointer_in("_M_head_impl")?)),
            (class @ ("std::shared_ptr" | "std::weak_ptr"), _) => {
                let control = self.pointer_in("_M_pi")?.0;
                let count = |offset| self.read(control.wrapping_add(word + offset), 4);
                let counts = count(0).zip(count(4)).map(|(strong, weak)| Counts::new(control, strong, weak));
                let kind = if class == "std::weak_ptr" { "weak_ptr" } else { "shared_ptr" };
                Some(Handle { counts, ..pointer(kind, self.pointer_in("_M_ptr")?) })
            }
            _ => None,
        }
    }

    fn read(self, address: u64, size: u64) -> Option<u64> {
        Writer::new(self.decoder).number(Span { address, size }).map(|number| number as u64)
    }

    fn pointer(self) -> Option<(u64, TypeId)> {
        let TypeKind::Pointer { target, .. } = self.types.unaliased(self.ty).1 else { return None };
        Some((self.read(self.address, self.types.size(self.ty)?)?, target))
    }

    fn pointer_in(self, name: &str) -> Option<(u64, TypeId)> {
        self.member(name, |kind| matches!(kind, TypeKind::Pointer { .. }))?.pointer()
    }

    fn number_in(self, name: &str) -> Option<u64> {
        let member = self.member(name, |_| true)?;
        self.read(member.address, self.types.size(member.ty)?)
    }

    /// The shallowest member with a name and a sort of type.
    fn member(self, name: &str, is_wanted: fn(TypeKind) -> bool) -> Option<Self> {
        let mut level = vec![self];
        for _ in 0..MAX_WRAPPERS {
            let mut next = Vec::new();
            for (outer, layout) in
                level.iter().filter_map(|outer| Some((outer, self.types.layout(outer.ty)?)))
            {
                let at = |ty, offset| Self { ty, address: outer.address.wrapping_add(offset), ..self };
                for field in &layout.fields {
                    if field.name.as_deref() == Some(name) && is_wanted(self.types.unaliased(field.ty).1) {
                        return Some(at(field.ty, field.bit_offset / 8));
                    }
                    next.push(at(field.ty, field.bit_offset / 8));
                }
                next.extend(layout.bases.iter().filter_map(|base| Some(at(base.ty, base.offset?))));
            }
            next.truncate(64);
            level = next;
        }
        None
    }
}

fn buffer(data: u64, element: Option<TypeId>, length: u64, capacity: Option<u64>) -> Option<Handle> {
    let handle = Handle { length: Some(length), capacity, ..Handle::new(HandleKind::Buffer, data, element) };
    capacity.is_none_or(|capacity| length <= capacity && capacity >> 48 == 0).then_some(handle)
}

impl Writer<'_> {
    /// Writes what a handle leads to, if the value is one.
    pub(super) fn handle(&mut self, types: &Types, ty: TypeId, span: Span) -> bool {
        let Some(handle) = self.decoder.handle(types, ty, span.address) else { return false };
        let is_rust = types.get(types.unaliased(ty).0).producer.language == Language::Rust;
        let is_empty =
            handle.length == Some(0) || handle.element.is_some_and(|element| types.size(element) == Some(0));
        match (handle.kind, self.decoder.places.aim(handle.data, None)) {
            (HandleKind::Pointer(_), _) if handle.data == 0 && !is_rust => self.push("nullptr"),
            (HandleKind::Pointer(_), _) if matches!(handle.counts, Some(Counts { strong: 0, .. })) => {
                self.push("expired")
            }
            (_, Some(Aim::Closed(text))) if !is_empty => self.push(&text),
            (HandleKind::Pointer(name), _) => {
                self.write(format_args!("{name}("));
                if self.next_item(true, "") {
                    self.handle_data(types, handle);
                }
                self.push(")");
            }
            (kind, _) => {
                let start = self.out.len();
                self.handle_data(types, handle);
                // A byte string is a reference already.
                if is_rust && self.out[start..].starts_with('[') {
                    self.out.insert_str(start, if kind == HandleKind::View { "&" } else { "vec!" });
                }
            }
        }
        true
    }

    fn handle_data(&mut self, types: &Types, handle: Handle) {
        let data = Span { address: handle.data, size: 0 };
        match (handle.length, handle.element) {
            (Some(0), _) if handle.is_text => self.quote(&[]),
            (Some(length), _) if handle.is_text => {
                match self.read(data.part(0, length.min(self.room() as u64 + 16))) {
                    Some(bytes) => self.quote(&bytes),
                    None => self.push("?"),
                }
            }
            (Some(length), Some(element)) => self.array(types, element, Some(length), data),
            (None, Some(element)) if let Some(size) = types.size(element) => {
                self.value(types, element, data.part(0, size))
            }
            _ => self.push(&self.decoder.places.label(handle.data)),
        }
    }

    /// Writes a `std::optional`, if the value is one.
    pub(super) fn optional(&mut self, types: &Types, ty: TypeId, span: Span) -> bool {
        if !types.spell(ty).starts_with("std::optional<") {
            return false;
        }
        let parts = Parts { decoder: self.decoder, types, ty, address: span.address };
        match (parts.number_in("_M_engaged"), parts.member("_M_value", |_| true)) {
            (Some(0), _) => self.push("nullopt"),
            (Some(1), Some(value)) => {
                self.value(
                    types,
                    value.ty,
                    Span { address: value.address, size: types.size(value.ty).unwrap_or(0) },
                );
            }
            _ => return false,
        }
        true
    }
}
