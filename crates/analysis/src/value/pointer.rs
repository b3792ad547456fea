//! Pointers, named by what they point at.

use memlens_model::{Arch, Language, RecordKind, TypeId, TypeKind};

use super::scalar::{is_character, mask};
use super::{Aim, MAX_DEPTH, Slot, Span, Writer, is_text};
use crate::{Types, demangle};

/// A pointer below this is likelier a small number than an address inside something.
pub(super) const SMALL: u64 = 0x10000;

/// The type that a pointer says it points at.
#[derive(Clone, Copy)]
pub(super) struct Pointee<'t, 'd> {
    pub(super) types: &'t Types<'d>,
    pub(super) ty: TypeId,
}

impl Writer<'_> {
    pub(super) fn pointer(&mut self, types: &Types, pointer: TypeId, target: TypeId, span: Span) {
        if self.number(span) == Some(0) && self.decoder.places.slot(span.address) != Slot::Address {
            return self.push(match types.get(pointer).producer.language {
                Language::Cpp => "nullptr",
                Language::Rust => "null",
                _ => "NULL",
            });
        }
        self.address(Some(Pointee { types, ty: target }), span);
    }

    /// A pointer to a data member is its offset, or -1 for none.
    pub(super) fn member_pointer(&mut self, span: Span) {
        let word = self.decoder.target.pointer_size;
        match self.number(span).filter(|_| span.size == word.into()) {
            Some(offset) if offset == mask(u32::from(word) * 8) => self.push("nullptr"),
            Some(offset) => self.write(format_args!("the member at +{offset}")),
            None => self.untyped(span),
        }
    }

    /// Writes the address that a word holds.
    pub(super) fn address(&mut self, pointee: Option<Pointee>, word: Span) {
        let places = self.decoder.places;
        let slot = places.slot(word.address);
        if let Slot::Import(symbol, offset) = slot {
            let is_function = pointee.is_some_and(|p| p.types.unaliased(p.ty).1 == TypeKind::Function);
            self.write(format_args!("{}{}", if is_function { "" } else { "&" }, demangle(symbol)));
            return self.offset(offset);
        }
        let Some(address) = self.number(word).map(|number| number as u64) else { return self.push("?") };
        let is_wasm = self.decoder.target.arch == Arch::Wasm;
        if is_wasm && pointee.is_some_and(|p| p.types.unaliased(p.ty).1 == TypeKind::Function) {
            return self.write(format_args!("function {address} of the table"));
        }
        match places.aim(address, pointee.and_then(|pointee| pointee_size(pointee.types, pointee.ty))) {
            Some(Aim::Live(_)) if self.c_string(pointee, address, true) => return,
            Some(Aim::Live(text) | Aim::Closed(text)) => return self.push(&text),
            None => {}
        }
        let object = places.object_at(address).filter(|_| slot != Slot::Number);
        // Firmware has code and constants at small addresses. WebAssembly's data always starts there.
        let is_doubtful = slot == Slot::Either && address < SMALL && !is_wasm;
        let object = object.filter(|object| !is_doubtful || object.is_function || object.address == address);
        if slot != Slot::Number && self.c_string(pointee, address, object.is_some()) {
            return;
        }
        let is_inside = object.as_ref().is_some_and(|object| object.address != address || object.is_function);
        let may_be_end = slot != Slot::Number && !is_doubtful && !is_inside;
        let end = pointee.filter(|_| may_be_end).and_then(|pointee| self.end_of_array(pointee, address));
        match (object, pointee) {
            (Some(object), _) if object.is_function => {
                self.push(&object.name);
                self.offset(address.wrapping_sub(object.address).cast_signed());
            }
            (Some(object), _) => {
                self.write(format_args!("&{}", object.name));
                let offset = address.wrapping_sub(object.address);
                let rest =
                    pointee.zip(object.ty).map_or(offset, |(pointee, ty)| self.path(pointee, ty, offset));
                self.offset(rest.cast_signed());
                end.into_iter().for_each(|end| self.write(format_args!(" or {end}")));
            }
            (None, _) if let Some(end) = end => self.push(&end),
            (None, _) if slot == Slot::Number || is_doubtful => self.write(format_args!("{address:#x}")),
            (None, Some(pointee)) if self.constant(pointee, address) => {}
            (None, _) => self.push(&places.label(address)),
        }
    }

    /// The name of an address as the end of an array of what a pointer points at.
    fn end_of_array(&self, Pointee { types, ty }: Pointee, address: u64) -> Option<String> {
        let before = self.decoder.places.object_at(address.checked_sub(1)?)?;
        let TypeKind::Array { element, count, .. } = types.peel(before.ty?).1.kind else { return None };
        let spell = |ty| types.spell(types.peel(ty).0);
        let is_end = types.size(before.ty?)? == address - before.address && spell(element) == spell(ty);
        count.filter(|_| is_end).map(|count| format!("&{}[{count}]", before.name))
    }

    fn offset(&mut self, bytes: i64) {
        if bytes != 0 {
            self.write(format_args!("{bytes:+}"));
        }
    }

    /// Writes the string at an address, if the pointer can be one to a string and there is one.
    fn c_string(&mut self, pointee: Option<Pointee>, address: u64, is_named: bool) -> bool {
        let stride = match pointee {
            Some(Pointee { types, ty }) if types.get(ty).producer.language == Language::Rust => return false,
            Some(Pointee { types, ty }) if is_character(types, ty) => types.size(ty),
            _ => None,
        };
        let declared = stride.is_some();
        let stride = stride.filter(|stride| matches!(stride, 2 | 4)).unwrap_or(1);
        if is_named && !declared {
            return false;
        }
        let mut bytes = Vec::new();
        let mut unit = vec![0; stride as usize];
        while bytes.len() < (self.room() + 8) * unit.len() {
            if !self.decoder.memory.read(address.wrapping_add(bytes.len() as u64), &mut unit) {
                return false;
            } else if unit.iter().all(|&byte| byte == 0) {
                break;
            }
            bytes.extend(&unit);
        }
        let text = if stride > 1 { self.widen(&bytes, stride) } else { bytes };
        let is_string = match (declared, is_named) {
            (true, false) => true,
            (true, true) => !text.is_empty() && is_text(&text),
            (false, _) => text.len() > 3 && is_text(&text),
        };
        if is_string {
            self.quote(&text);
        }
        is_string
    }

    /// Writes what a pointer points at, where that has no name: Rust's `&5`, or a compound literal.
    fn constant(&mut self, Pointee { types, ty }: Pointee, address: u64) -> bool {
        let size = pointee_size(types, ty).filter(|&size| size > 0);
        let Some(size) = size.filter(|_| self.room() > 0 && self.number(Span { address, size: 1 }).is_some())
        else {
            return false;
        };
        self.push("&");
        self.value(types, ty, Span { address, size });
        true
    }

    /// Writes the elements and members that lead `offset` bytes into a `whole`, down to the
    /// pointer's own type. Returns the bytes that are left over.
    fn path(&mut self, Pointee { types, ty: wanted }: Pointee, mut whole: TypeId, mut offset: u64) -> u64 {
        let wanted_size = pointee_size(types, wanted);
        for _ in 0..MAX_DEPTH {
            // Copies of a type in two units have different ids, so a size has to tell.
            if offset == 0 && (wanted_size.is_none() || types.size(whole) <= wanted_size) {
                break;
            }
            if let TypeKind::Array { element, .. } = types.peel(whole).1.kind
                && let Some(stride) = types.size(element).filter(|&stride| stride > 0)
            {
                self.write(format_args!("[{}]", offset / stride));
                (whole, offset) = (element, offset % stride);
            } else if let Some(layout) = types.layout(whole)
                && layout.kind != RecordKind::Union
                && layout.variants.is_empty()
                && let Some(field) = layout.fields.iter().find(|field| {
                    !field.is_bitfield
                        && (field.bit_offset / 8..field.bit_end().unwrap_or(0) / 8).contains(&offset)
                })
            {
                if let Some(name) = &field.name {
                    let name = if layout.language == Language::Rust {
                        crate::names::tuple_index(name)
                    } else {
                        name
                    };
                    self.write(format_args!(".{name}"));
                }
                (whole, offset) = (field.ty, offset - field.bit_offset / 8);
            } else {
                break;
            }
        }
        offset
    }
}

fn pointee_size(types: &Types, ty: TypeId) -> Option<u64> {
    match types.unaliased(ty).1 {
        TypeKind::Declared(_) | TypeKind::Function | TypeKind::Void => None,
        _ => types.size(ty),
    }
}
