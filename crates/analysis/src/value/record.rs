//! Structs, classes and unions, and what Rust describes as structs: tuples, enums and slices.

use memlens_model::{Language, RecordKind, TypeId};

use super::scalar::mask;
use super::{MAX_DEPTH, Span, Writer};
use crate::Types;
use crate::layout::{Field, Form, Layout, Role, Tail, VariantLayout};
use crate::names::shorten;
use crate::ownership::root_of;

/// A C or C++ record with more members shows only those that are not zero, as its initialiser would.
const MAX_MEMBERS_IN_FULL: usize = 6;

impl Writer<'_> {
    pub(super) fn record(&mut self, types: &Types, id: TypeId, span: Span) {
        let is_rust = types.get(id).producer.language == Language::Rust;
        if self.optional(types, id, span) {
            return;
        } else if !is_rust && self.is_zero(span) {
            return self.push(if span.size == 0 { "{}" } else { "{0}" });
        }
        let Some(layout) = types.layout(id) else { return self.untyped(span) };
        if let ([base], [], true) = (&layout.bases[..], &layout.fields[..], is_standard(types, &layout)) {
            self.value(types, base.ty, span.part(base.offset.unwrap_or(0), base.size.unwrap_or(0)));
        } else if let Some(field) = wrapped(types, &layout) {
            self.field(types, field, span);
        } else if is_rust {
            self.rust_record(types, &layout, span);
        } else {
            self.push("{");
            self.members(types, &layout, span, (self.out.len(), true));
            self.push("}");
        }
    }

    /// Writes the bases and members as one list that began at `start`. Only a complete object has virtual bases.
    fn members(&mut self, types: &Types, layout: &Layout, span: Span, (start, is_complete): (usize, bool)) {
        self.depth += 1;
        for base in layout.bases.iter().filter(|base| is_complete || !base.is_virtual) {
            self.steps += 1;
            let can_descend = self.depth < MAX_DEPTH && self.room() > 0;
            if let Some((inner, offset)) = types.layout(base.ty).zip(base.offset).filter(|_| can_descend) {
                self.members(types, &inner, span.part(offset, inner.size), (start, false));
            } else if self.next_item(self.out.len() == start, ", ") {
                // clang may describe a base only where it is constructed.
                self.write(format_args!("{} = ?", types.spell(base.ty)));
            }
        }
        // Nothing in memory tells which member of a union is meant.
        let separator = if layout.kind == RecordKind::Union { " or " } else { ", " };
        for field in &layout.fields {
            if field_span(field, span).size == 0
                || layout.fields.len() > MAX_MEMBERS_IN_FULL && self.is_zero_field(types, field, span)
            {
                continue;
            } else if !self.next_item(self.out.len() == start, separator) {
                break;
            }
            match &field.name {
                _ if field.role == Role::Vptr => self.push("vptr = "),
                Some(name) => self.write(format_args!(".{name} = ")),
                None => {}
            }
            self.field(types, field, span);
        }
        self.depth -= 1;
    }

    fn is_zero_field(&mut self, types: &Types, field: &Field, record: Span) -> bool {
        match field.bit_size {
            Some(width) if field.is_bitfield => {
                matches!(self.bits(types, field.ty, record, (field.bit_offset, width)), Some((0, _)))
            }
            _ => self.is_zero(field_span(field, record)),
        }
    }

    fn field(&mut self, types: &Types, field: &Field, record: Span) {
        match field.bit_size {
            Some(width) if field.is_bitfield => {
                self.bitfield(types, field.ty, record, (field.bit_offset, width))
            }
            Some(_) if field.role == Role::Vptr => self.address(None, field_span(field, record)),
            Some(_) => self.value(types, field.ty, field_span(field, record)),
            None => self.push("?"),
        }
    }

    pub(super) fn bitfield(&mut self, types: &Types, ty: TypeId, record: Span, place: (u64, u64)) {
        match self.bits(types, ty, record, place) {
            Some((bits, width)) => self.integer(types, ty, bits, width),
            None => self.push("?"),
        }
    }

    fn rust_record(&mut self, types: &Types, layout: &Layout, span: Span) {
        let name = types.spell(layout.id);
        match layout.form(&name) {
            Form::Enum | Form::Future => match self.variant(layout, span) {
                Some(variant) => self.rust_fields(types, &variant.name, &variant.fields, span),
                None => self.hex(span),
            },
            Form::Tuple | Form::SlicePointer | Form::DynPointer => {
                self.rust_fields(types, "", &layout.fields, span)
            }
            Form::Plain | Form::Closure => {
                let name = shorten(&name);
                self.rust_fields(types, name.split('<').next().unwrap_or_default(), &layout.fields, span);
            }
        }
    }

    pub(super) fn variant<'l, 't>(
        &self,
        layout: &'l Layout<'t>,
        span: Span,
    ) -> Option<&'l VariantLayout<'t>> {
        let tag = layout.tag().map(|tag| self.number(field_span(tag, span)));
        let width = layout.tag().and_then(|tag| tag.bit_size).unwrap_or(0).min(128) as u32;
        let with_tag =
            |tag| layout.variants.iter().find(|each| each.tag_value.map(|value| value & mask(width)) == tag);
        match tag {
            Some(Some(tag)) => with_tag(Some(tag)).or_else(|| with_tag(None)),
            // Only an address can be unknown here, and no tag is one.
            Some(None) if self.holds_address(layout.tag().map_or(span, |tag| field_span(tag, span))) => {
                with_tag(None)
            }
            Some(None) => None,
            None => layout.variants.first(),
        }
    }

    fn rust_fields(&mut self, types: &Types, name: &str, fields: &[Field], span: Span) {
        self.push(name);
        let Some(first) = fields.first() else { return };
        let is_tuple = first.name.as_deref() == Some("__0");
        self.push(if is_tuple {
            "("
        } else if name.is_empty() {
            "{ "
        } else {
            " { "
        });
        for (index, field) in fields.iter().enumerate() {
            if !self.next_item(index == 0, ", ") {
                break;
            }
            if let Some(name) = field.name.as_ref().filter(|_| !is_tuple) {
                self.write(format_args!("{name}: "));
            }
            self.field(types, field, span);
        }
        self.push(if is_tuple { ")" } else { " }" });
    }
}

/// The bytes of a member. A flexible array has the rest of its record's.
fn field_span(field: &Field, record: Span) -> Span {
    let offset = field.bit_offset / 8;
    match field.tail {
        Some(Tail::Flexible) => record.part(offset, record.size.saturating_sub(offset)),
        _ => record.part(offset, field.bit_size.map_or(1, |bits| bits.div_ceil(8))),
    }
}

/// The only member of a standard library's wrapper, such as an atomic or a cell, which says nothing of its own.
fn wrapped<'l, 'd>(types: &Types, layout: &'l Layout<'d>) -> Option<&'l Field<'d>> {
    let mut sized = layout.fields.iter().filter(|field| field.bit_size != Some(0));
    let only = sized.next().filter(|_| sized.next().is_none() && layout.variants.is_empty())?;

    let is_alone = layout.bases.is_empty() && layout.kind != RecordKind::Union && only.role == Role::Field;
    (is_alone && is_standard(types, layout)).then_some(only)
}

fn is_standard(types: &Types, layout: &Layout) -> bool {
    layout.language != Language::C
        && matches!(root_of(&types.spell(layout.id)), Some("std" | "core" | "alloc"))
}
