//! Entries as the model's types.

use memlens_model::{
    Class, Encoding, Enumerator, Location, Name, Piece, PointerKind, Qualifier, Record, RecordKind,
    RunTimeLength, Signature, SourceLine, Type, TypeId, TypeKind, TypeReader,
};

use super::entry::{Die, Entry};
use super::records::signed_constant;
use super::session::Session;
use super::{MAX_DEPTH, catalog, files};

/// A [`TypeId`] has room for this many dimensions.
const MAX_DIMENSIONS: usize = 63;

impl<'s> Session<'_, 's> {
    pub fn type_entry(&self, id: TypeId) -> Option<Entry<'_, 's>> {
        self.entry(Die::from_id(id).0).map(|entry| self.defining(entry))
    }

    /// The type behind typedefs and qualifiers.
    pub fn without_aliases(&self, id: TypeId) -> TypeId {
        let aliased = |id: &TypeId| match self.ty(*id).kind {
            TypeKind::Alias(target) | TypeKind::Qualified(_, target) => Some(target),
            _ => None,
        };
        std::iter::successors(Some(id), aliased).take(MAX_DEPTH).last().unwrap_or(id)
    }

    fn kind(&self, entry: &Entry<'_, 's>, dimension: usize) -> TypeKind {
        let pointer = |kind| TypeKind::Pointer { kind, target: entry.type_id() };
        let qualified = |qualifier| TypeKind::Qualified(qualifier, entry.type_id());
        let declared = entry.flag(gimli::DW_AT_declaration);
        let record = |kind| if declared { TypeKind::Declared(Some(kind)) } else { TypeKind::Record(kind) };
        match entry.tag() {
            gimli::DW_TAG_base_type => TypeKind::Scalar(encoding(entry)),
            // An assembler uses the same tag for the type that it does not know.
            gimli::DW_TAG_unspecified_type => match entry.bytes(gimli::DW_AT_name) {
                Some(b"decltype(nullptr)" | b"nullptr_t") => TypeKind::Scalar(Encoding::NullPointer),
                _ => TypeKind::Void,
            },
            gimli::DW_TAG_pointer_type => pointer(PointerKind::Pointer),
            gimli::DW_TAG_reference_type => pointer(PointerKind::Reference),
            gimli::DW_TAG_rvalue_reference_type => pointer(PointerKind::RvalueReference),
            gimli::DW_TAG_ptr_to_member_type => TypeKind::MemberPointer {
                class: entry.reference(gimli::DW_AT_containing_type).map_or(TypeId::UNKNOWN, Die::id),
                target: entry.type_id(),
            },
            gimli::DW_TAG_array_type => array(entry, dimension),
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_template_alias
            | gimli::DW_TAG_variable
            | gimli::DW_TAG_formal_parameter => TypeKind::Alias(entry.type_id()),
            gimli::DW_TAG_const_type | gimli::DW_TAG_immutable_type => qualified(Qualifier::Const),
            gimli::DW_TAG_volatile_type => qualified(Qualifier::Volatile),
            gimli::DW_TAG_restrict_type => qualified(Qualifier::Restrict),
            gimli::DW_TAG_atomic_type => qualified(Qualifier::Atomic),
            gimli::DW_TAG_structure_type => record(RecordKind::Struct),
            gimli::DW_TAG_class_type => record(RecordKind::Class),
            gimli::DW_TAG_union_type => record(RecordKind::Union),
            gimli::DW_TAG_enumeration_type if declared && !entry.has(gimli::DW_AT_byte_size) => {
                TypeKind::Declared(None)
            }
            gimli::DW_TAG_enumeration_type => {
                TypeKind::Enum { underlying: entry.reference(gimli::DW_AT_type).map(Die::id) }
            }
            gimli::DW_TAG_subroutine_type => TypeKind::Function,
            _ => TypeKind::Unknown,
        }
    }
}

impl<'a, 's: 'a> TypeReader<'a> for Session<'_, 's> {
    fn ty(&self, id: TypeId) -> Type {
        let Some(entry) = self.type_entry(id) else {
            return Type::bare(if id == TypeId::VOID { TypeKind::Void } else { TypeKind::Unknown });
        };
        let dimension = Die::from_id(id).1;
        let whole = |name| entry.number(name).filter(|_| dimension == 0);
        Type {
            kind: self.kind(&entry, dimension),
            named: self.origins(entry).any(|origin| origin.has(gimli::DW_AT_name)),
            size: whole(gimli::DW_AT_byte_size),
            align: whole(gimli::DW_AT_alignment).filter(|align| align.is_power_of_two()),
            producer: entry.unit.producer,
        }
    }

    fn name(&self, id: TypeId) -> Option<Name<'a>> {
        self.qualified_name(self.type_entry(id)?)
    }

    fn scope(&self, id: TypeId) -> Option<String> {
        Some(self.scope_name(self.scope_of(self.type_entry(id)?)?).to_string())
    }

    fn declared(&self, id: TypeId) -> Option<SourceLine> {
        files::declared(self.origins(self.type_entry(id)?))
    }

    fn unit_name(&self, id: TypeId) -> Option<Name<'a>> {
        self.type_entry(id)?.unit.name()
    }

    fn record(&self, id: TypeId) -> Record<'a> {
        self.type_entry(id).map(|entry| self.read_record(entry)).unwrap_or_default()
    }

    fn class(&self, id: TypeId) -> Class {
        self.type_entry(id).map(|entry| self.read_class(entry)).unwrap_or_default()
    }

    fn enumerators(&self, id: TypeId) -> Vec<Enumerator<'a>> {
        let children = self.type_entry(id).into_iter().flat_map(|entry| entry.children());
        let enumerator = |child: Entry<'_, 's>| {
            let value = signed_constant(&child, gimli::DW_AT_const_value)?;
            Some(Enumerator { name: child.text(gimli::DW_AT_name)?, value })
        };
        children.filter(|child| child.tag() == gimli::DW_TAG_enumerator).filter_map(enumerator).collect()
    }

    fn signature(&self, id: TypeId) -> Signature {
        let entry = self.type_entry(id);
        let result = entry.map_or(TypeId::UNKNOWN, |entry| entry.type_id());
        let mut signature = Signature { result, parameters: Vec::new(), variadic: false };
        for child in entry.into_iter().flat_map(|entry| entry.children()) {
            match child.tag() {
                gimli::DW_TAG_formal_parameter if !child.flag(gimli::DW_AT_artificial) => {
                    signature.parameters.push(child.type_id());
                }
                gimli::DW_TAG_unspecified_parameters => signature.variadic = true,
                _ => {}
            }
        }
        signature
    }

    fn type_arguments(&self, id: TypeId) -> Vec<TypeId> {
        let children = self.type_entry(id).into_iter().flat_map(|entry| entry.children());
        let arguments = children.filter(|child| child.tag() == gimli::DW_TAG_template_type_parameter);
        arguments.map(|argument| argument.type_id()).collect()
    }

    fn run_time_length(&self, array: TypeId) -> Option<RunTimeLength<'a>> {
        let mut ranges =
            self.type_entry(array)?.children().filter(|child| child.tag() == gimli::DW_TAG_subrange_type);
        let range = ranges.nth(Die::from_id(array).1)?;
        let pieces = |name| match range.value(name)? {
            gimli::AttributeValue::Exprloc(expression) => {
                let location = Location::Expression { code: expression.0.slice(), in_memory: false };
                Some(vec![Piece { during: None, bit_offset: 0, bit_size: None, location }])
            }
            _ => Some(self.follow(&range, name)?.pieces(gimli::DW_AT_location)),
        };
        let count = pieces(gimli::DW_AT_count).map(RunTimeLength::Count);
        count.or_else(|| pieces(gimli::DW_AT_upper_bound).map(RunTimeLength::LastIndex))
    }

    fn definition(&self, id: TypeId) -> Option<TypeId> {
        catalog::definition(self.dwarf, &self.name(id)?).map(Die::id)
    }
}

fn encoding(entry: &Entry<'_, '_>) -> Encoding {
    match gimli::DwAte(entry.number(gimli::DW_AT_encoding).unwrap_or(0) as u8) {
        gimli::DW_ATE_boolean => Encoding::Bool,
        gimli::DW_ATE_signed => Encoding::Signed,
        gimli::DW_ATE_unsigned | gimli::DW_ATE_address => Encoding::Unsigned,
        gimli::DW_ATE_signed_char => Encoding::SignedChar,
        gimli::DW_ATE_unsigned_char => Encoding::UnsignedChar,
        gimli::DW_ATE_UTF => Encoding::Unicode,
        gimli::DW_ATE_float => Encoding::Float,
        gimli::DW_ATE_decimal_float => Encoding::Decimal,
        // gcc and clang give complex integers the first vendor code.
        gimli::DW_ATE_complex_float | gimli::DW_ATE_lo_user => Encoding::Complex,
        _ => Encoding::Other,
    }
}

fn array(entry: &Entry<'_, '_>, dimension: usize) -> TypeKind {
    let mut ranges =
        entry.children().filter(|child| child.tag() == gimli::DW_TAG_subrange_type).skip(dimension);
    let count = ranges.next().and_then(|range| {
        // g++ writes a length of zero as an upper bound of all ones, in the width of an address.
        let all_ones = u64::MAX >> (64 - 8 * u32::from(entry.unit.raw.header.address_size()).clamp(1, 8));
        let from_bounds = || {
            let upper = signed_constant(&range, gimli::DW_AT_upper_bound)? as u64;
            Some(
                upper.wrapping_add(1).wrapping_sub(range.number(gimli::DW_AT_lower_bound).unwrap_or(0))
                    & all_ones,
            )
        };
        range.number(gimli::DW_AT_count).or_else(from_bounds)
    });
    let element = match ranges.next() {
        None => entry.type_id(),
        Some(_) if dimension + 1 < MAX_DIMENSIONS => entry.die().dimension_id(dimension + 1),
        Some(_) => TypeId::UNKNOWN,
    };
    TypeKind::Array { element, count, vector: entry.flag(gimli::DW_AT_GNU_vector) }
}
