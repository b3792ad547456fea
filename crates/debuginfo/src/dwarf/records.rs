//! The members, bases and variants of records.

use gimli::{AttributeValue, Operation};
use memlens_model::{
    Base, Encoding, Endian, Language, Member, Platform, PointerKind, Record, TypeKind, TypeReader, Variant,
    Variants,
};

use super::entry::Entry;
use super::files;
use super::session::Session;

impl<'s> Session<'_, 's> {
    pub fn read_record<'u>(&'u self, entry: Entry<'u, 's>) -> Record<'s> {
        let mut record = Record { unsized_tail: entry.is_unsized(), ..Record::default() };
        let is_cpp = entry.unit.producer.language == Language::Cpp;
        for child in entry.children() {
            match child.tag() {
                // Before DWARF 5 a static member is a member that is only declared.
                gimli::DW_TAG_member if !child.flag(gimli::DW_AT_declaration) => {
                    record.encapsulated |= is_cpp && !is_public(&child, &entry);
                    record.members.push(self.member(&child));
                }
                gimli::DW_TAG_inheritance => {
                    let offset = (!is_virtual(&child)).then(|| child.member_offset().unwrap_or(0));
                    let word = u64::from(self.dwarf.target.pointer_size);
                    record.microsoft |=
                        offset.is_none() && table_slot(&child).is_some_and(|at| at < 3 * word);
                    record.bases.push(Base { ty: child.type_id(), offset });
                }
                gimli::DW_TAG_subprogram if is_cpp => {
                    record.polymorphic |= is_virtual(&child);
                    record.encapsulated = record.encapsulated || self.is_special_function(&child, &entry);
                }
                gimli::DW_TAG_variant_part if entry.unit.producer.language == Language::Rust => {
                    record.variants = Some(self.variants(child));
                }
                gimli::DW_TAG_variant_part => self.add_variant_members(child, &mut record.members),
                _ => {}
            }
        }
        // Without a virtual base to tell, only the unit's names do. Where it has none, Windows makes it likely.
        let is_likely = || {
            self.dwarf.target.platform == Platform::Windows
                && record.bases.iter().all(|base| base.offset.is_some())
        };
        record.microsoft |= is_cpp && entry.unit.has_microsoft_names().unwrap_or_else(is_likely);
        record
    }

    fn member(&self, entry: &Entry<'_, 's>) -> Member<'s> {
        let name = entry.name();
        let bit_width = entry.number(gimli::DW_AT_bit_size);
        let unit_start = entry.member_offset().unwrap_or(0).wrapping_mul(8);
        let bit_offset = entry.number(gimli::DW_AT_data_bit_offset).unwrap_or_else(|| {
            unit_start
                .wrapping_add(bit_width.and_then(|width| self.old_bit_offset(entry, width)).unwrap_or(0))
        });
        Member {
            vptr: entry.flag(gimli::DW_AT_artificial)
                && name.as_ref().is_some_and(|name| name.starts_with("_vptr")),
            name,
            ty: entry.type_id(),
            bit_offset,
            bit_width,
            align: entry.number(gimli::DW_AT_alignment).filter(|align| align.is_power_of_two()),
        }
    }

    /// `DW_AT_bit_offset` counts from the most significant bit of a storage unit, and may be negative.
    fn old_bit_offset(&self, entry: &Entry<'_, 's>, width: u64) -> Option<u64> {
        let from_top = entry.constant(gimli::DW_AT_bit_offset)? as u64;
        if self.dwarf.target.endian == Endian::Big {
            return Some(from_top);
        }
        let unit = entry
            .number(gimli::DW_AT_byte_size)
            .or_else(|| self.ty(self.without_aliases(entry.type_id())).size)?;
        Some(unit.wrapping_mul(8).wrapping_sub(from_top).wrapping_sub(width))
    }

    /// Whether a member function is a constructor, destructor or copy assignment with a body of its own.
    fn is_special_function<'u>(&'u self, function: &Entry<'u, 's>, record: &Entry<'u, 's>) -> bool {
        let stem = |entry: &Entry<'u, 's>| entry.bytes(gimli::DW_AT_name)?.split(|byte| *byte == b'<').next();
        let Some(name) = stem(function) else { return false };
        let defaulted =
            function.number(gimli::DW_AT_defaulted) == Some(u64::from(gimli::DW_DEFAULTED_in_class.0));
        let special = name.starts_with(b"~")
            || name == b"operator=" && self.takes_lvalue_record(function)
            || Some(name) == self.origins(*record).find_map(|origin| stem(&origin));
        special && !defaulted && !function.flag(gimli::DW_AT_deleted)
    }

    /// Whether a function's last parameter is a record, by value or by `&`, as that of a copy assignment is.
    fn takes_lvalue_record(&self, function: &Entry<'_, 's>) -> bool {
        let parameters = function.children().filter(|child| child.tag() == gimli::DW_TAG_formal_parameter);
        let kind = |id| self.ty(self.without_aliases(id)).kind;
        let passed = parameters.last().map(|parameter| match kind(parameter.type_id()) {
            TypeKind::Pointer { kind: PointerKind::Reference, target } => kind(target),
            by_value => by_value,
        });
        matches!(passed, Some(TypeKind::Record(_) | TypeKind::Declared(_)))
    }

    /// Only rustc wraps each variant in a record. Other languages' variants are members that overlap.
    fn add_variant_members<'u>(&'u self, part: Entry<'u, 's>, members: &mut Vec<Member<'s>>) {
        for child in part.children() {
            match child.tag() {
                gimli::DW_TAG_member => members.push(self.member(&child)),
                gimli::DW_TAG_variant | gimli::DW_TAG_variant_part => {
                    self.nested(&child, || self.add_variant_members(child, members));
                }
                _ => {}
            }
        }
    }

    fn variants<'u>(&'u self, part: Entry<'u, 's>) -> Variants<'s> {
        let tag = self.follow(&part, gimli::DW_AT_discr).map(|tag| self.member(&tag));
        let is_signed = tag.as_ref().is_some_and(|tag| {
            self.ty(self.without_aliases(tag.ty)).kind == TypeKind::Scalar(Encoding::Signed)
        });
        let read_tag = if is_signed { Entry::sign_extended } else { Entry::constant };
        let is_future = part
            .parent()
            .and_then(|record| record.bytes(gimli::DW_AT_name))
            .is_some_and(|name| name.starts_with(b"{"));
        let variant = |entry: Entry<'u, 's>| {
            let member = entry.children().find(|child| child.tag() == gimli::DW_TAG_member)?;
            // A future's variants are only numbered; the name is on their structs.
            let name = self.follow(&member, gimli::DW_AT_type)?.text(gimli::DW_AT_name)?;
            // An empty list marks the default variant, as no list does.
            let list = entry.raw_value(gimli::DW_AT_discr_list);
            if list.is_some_and(|list| !matches!(list, AttributeValue::Block(tags) if tags.is_empty())) {
                entry.unit.refuse(entry.offset, "a Rust variant has a list of tags, which is not read");
            }
            let tag_value = read_tag(&entry, gimli::DW_AT_discr_value).map(i128::cast_unsigned);
            let line = is_future.then(|| files::declared(std::iter::once(member))).flatten();
            Some(Variant { name, tag_value, ty: member.type_id(), line })
        };
        Variants {
            tag,
            variants: part
                .children()
                .filter(|child| child.tag() == gimli::DW_TAG_variant)
                .filter_map(variant)
                .collect(),
        }
    }
}

/// Where in its table a virtual base's offset is kept. Itanium's vtable has two other words first.
fn table_slot(base: &Entry<'_, '_>) -> Option<u64> {
    let expression = base.value(gimli::DW_AT_data_member_location)?.exprloc_value()?;
    let mut operations = expression.operations(base.unit.raw.encoding());
    std::iter::from_fn(|| operations.next().ok()?).find_map(|operation| match operation {
        Operation::UnsignedConstant { value } => Some(value),
        _ => None,
    })
}

pub(super) fn is_virtual(entry: &Entry<'_, '_>) -> bool {
    entry.number(gimli::DW_AT_virtuality).is_some_and(|virtuality| virtuality != 0)
}

fn is_public(member: &Entry<'_, '_>, record: &Entry<'_, '_>) -> bool {
    match member.number(gimli::DW_AT_accessibility) {
        Some(access) => access == u64::from(gimli::DW_ACCESS_public.0),
        None => record.tag() != gimli::DW_TAG_class_type || record.unit.raw.header.version() == 2,
    }
}
