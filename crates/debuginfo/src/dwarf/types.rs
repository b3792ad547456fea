//! Entries as the model's types.

use memlens_model::{
    Class, Encoding, Endian, Enumerator, FrameState, Function, FunctionId, MAX_NESTING, Name, PointerKind,
    Qualifier, Record, RecordKind, RunTimeLength, Signature, SourceLine, Type, TypeId, TypeKind, TypeReader,
    UnitId,
};

use super::entry::{Die, Entry};
use super::session::Session;
use super::{arrays, catalog, evaluate, files, scopes};

/// In an id, a dimension that no array has stands for a scalar with its bytes reversed.
const REVERSED: usize = arrays::MAX_DIMENSIONS;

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
        std::iter::successors(Some(id), aliased).take(MAX_NESTING).last().unwrap_or(id)
    }

    /// The type of a variable, which may state a byte order of its own. Only a scalar's can be followed.
    pub fn variable_type<'u>(&'u self, origins: impl Iterator<Item = Entry<'u, 's>> + Clone) -> TypeId {
        let typed = origins.clone().find(|origin| origin.has(gimli::DW_AT_type));
        let id = typed.map_or(TypeId::UNKNOWN, |origin| origin.type_id());
        let Some(swapped) = origins.into_iter().find_map(|origin| self.is_swapped(&origin)) else {
            return id;
        };
        let plain = self.without_aliases(id);
        match self.ty(plain) {
            ty if ty.swapped == swapped => id,
            Type { kind: TypeKind::Scalar(_) | TypeKind::Enum { .. }, .. } => {
                Die::from_id(plain).0.dimension_id(REVERSED)
            }
            _ => TypeId::UNKNOWN,
        }
    }

    /// Whether an entry's byte order is not the target's, if it states one.
    fn is_swapped(&self, entry: &Entry<'_, 's>) -> Option<bool> {
        let is_big = match gimli::DwEnd(entry.number(gimli::DW_AT_endianity)? as u8) {
            gimli::DW_END_big => true,
            gimli::DW_END_little => false,
            _ => return None,
        };
        Some(is_big != (self.dwarf.target.endian == Endian::Big))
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
            gimli::DW_TAG_array_type => arrays::kind(entry, dimension),
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_template_alias
            | gimli::DW_TAG_template_type_parameter
            | gimli::DW_TAG_variable
            | gimli::DW_TAG_member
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
        let whole = |name| entry.number(name).filter(|_| matches!(dimension, 0 | REVERSED));
        Type {
            kind: self.kind(&entry, dimension),
            named: self.origins(entry).any(|origin| origin.has(gimli::DW_AT_name)),
            size: whole(gimli::DW_AT_byte_size),
            align: whole(gimli::DW_AT_alignment).filter(|align| align.is_power_of_two()),
            swapped: self.is_swapped(&entry).unwrap_or(false) != (dimension == REVERSED),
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
            let value = child.constant(gimli::DW_AT_const_value)?;
            Some(Enumerator { name: child.text(gimli::DW_AT_name)?, value })
        };
        children.filter(|child| child.tag() == gimli::DW_TAG_enumerator).filter_map(enumerator).collect()
    }

    fn signature(&self, id: TypeId) -> Signature {
        let Some(entry) = self.type_entry(id) else { return Signature::returning(TypeId::UNKNOWN) };
        let mut signature = Signature::returning(entry.type_id());
        for (index, child) in entry.children().enumerate() {
            match child.tag() {
                gimli::DW_TAG_formal_parameter if !child.flag(gimli::DW_AT_artificial) => {
                    signature.parameters.push(child.type_id());
                }
                gimli::DW_TAG_formal_parameter if index == 0 => {
                    signature.qualifiers = self.member_qualifiers(&entry, child.type_id());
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
        arrays::run_time_length(self, &self.type_entry(array)?, Die::from_id(array).1)
    }

    fn evaluate(&self, unit: UnitId, code: &[u8], frame: &dyn FrameState) -> Option<u128> {
        evaluate::in_unit(self.unit(unit.0 as usize)?, code, frame)
    }

    fn whole_function(&self, id: FunctionId) -> Option<Function<'a>> {
        Some(scopes::read_whole(self, self.entry(Die::from_id(TypeId(id.0)).0)?))
    }

    fn definition(&self, id: TypeId) -> Option<TypeId> {
        catalog::definition(self.dwarf, &self.name(id)?).map(Die::id)
    }

    fn refuse(&self, id: TypeId, cause: &str) {
        self.type_entry(id).inspect(|entry| entry.unit.refuse(entry.offset, cause));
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
        gimli::DW_ATE_complex_float => Encoding::Complex,
        // gcc and clang give these the first vendor code.
        gimli::DW_ATE_lo_user => Encoding::ComplexInteger,
        _ => Encoding::Other,
    }
}
