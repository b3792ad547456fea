//! Type records as the model's types.

use memlens_image::codeview::text;
use memlens_model::{
    Class, CodeReader, Encoding, Enumerator, Language, Name, PointerKind, Producer, Qualifier, Record,
    RecordKind, RunTimeLength, Signature, SourceLine, Type, TypeId, TypeKind, TypeReader, UnitId, spell,
};

use super::fields::Field;
use super::ids::{Id, Sort};
use super::leaves::{ARGUMENTS, FIRST_INDEX, Leaf, Tag};
use super::names::{RUST_ENUM, is_placeholder, last_part, readable};
use super::primitives::{self, Primitive};
use super::reader::Reader;
use super::{MAX_DEPTH, Source};

impl<'s> Reader<'_, 's> {
    pub fn type_id(&self, index: u32, language: Language) -> TypeId {
        self.info.pack(self.info.id(index, language))
    }

    /// The size of the type with an index, as far as records state it.
    pub fn size_of(&self, mut index: u32) -> Option<u64> {
        let word = self.info.target.pointer_size.into();
        for _ in 0..MAX_DEPTH {
            if index < FIRST_INDEX {
                let pointer = primitives::pointer(index).map(|(_, size)| size);
                let pointer = pointer.or((index == primitives::NULL_POINTER).then_some(word));
                return pointer.or_else(|| Some(Primitive::of(index)?.size));
            }
            index = match self.info.types.leaf(self.info.resolve(index).0)? {
                Leaf::Modifier { target, .. } | Leaf::Bitfield { ty: target, .. } => target,
                Leaf::Tag(Tag { kind: None, underlying: underlying @ 1.., .. }) => underlying,
                Leaf::Tag(tag) if tag.is_forward => return self.size_elsewhere(index),
                Leaf::Tag(tag) => return Some(tag.size),
                Leaf::Pointer { size: 0, .. } => return Some(word),
                Leaf::Pointer { size, .. } | Leaf::Array { size, .. } => return Some(size),
                Leaf::Function { .. } | Leaf::TableShape => return None,
            };
        }
        None
    }

    /// The size of a record or an enum that another member of the archive defines.
    fn size_elsewhere(&self, index: u32) -> Option<u64> {
        let reader = self.whole?.reader();
        reader.ty(reader.definition(self.type_id(index, self.info.main_language()))?).size
    }

    fn tag(&self, id: TypeId) -> Option<(Id, Tag<'s>)> {
        let id = self.info.unpack(id).filter(|id| id.sort == Sort::Indexed)?;
        Some((id, self.info.types.tag(id.number)?))
    }

    /// What the type with an index is, whether it has a name, and its size.
    fn indexed(&self, id: Id) -> Option<(TypeKind, bool, Option<u64>)> {
        let (to, is_rust) = (|index| self.type_id(index, id.language), id.language == Language::Rust);
        let pointer =
            |kind, target, size| Some((TypeKind::Pointer { kind, target: to(target) }, is_rust, size));
        if let Some((target, size)) = primitives::pointer(id.number) {
            return pointer(PointerKind::Pointer, target, Some(size));
        } else if id.number == primitives::NULL_POINTER {
            return Some((TypeKind::Scalar(Encoding::NullPointer), true, None));
        } else if id.number < FIRST_INDEX {
            let scalar = Primitive::of(id.number)?;
            return Some((TypeKind::Scalar(scalar.encoding(id.language)), true, Some(scalar.size)));
        }
        let leaf = self.info.types.leaf(id.number)?;
        // One record may have several qualifiers, which the model takes one at a time.
        if let Leaf::Modifier { qualifiers, .. } | Leaf::Pointer { qualifiers, .. } = leaf
            && let left @ 1.. = qualifiers & !id.detail
        {
            let qualifier =
                [Qualifier::Const, Qualifier::Volatile, Qualifier::Restrict][left.trailing_zeros() as usize];
            let inner = match leaf {
                Leaf::Modifier { target, .. } if left.is_power_of_two() => to(target),
                _ => self.info.pack(Id { detail: id.detail | 1 << left.trailing_zeros(), ..id }),
            };
            return Some((TypeKind::Qualified(qualifier, inner), false, None));
        }
        match leaf {
            Leaf::Pointer { target, mode, size, class, .. } => {
                let size = (size > 0).then_some(size);
                match mode {
                    2 | 3 => {
                        Some((TypeKind::MemberPointer { class: to(class), target: to(target) }, false, size))
                    }
                    1 if !is_rust => pointer(PointerKind::Reference, target, size),
                    4 => pointer(PointerKind::RvalueReference, target, size),
                    _ => pointer(PointerKind::Pointer, target, size),
                }
            }
            Leaf::Array { element, size } => {
                let each = self.size_of(element).filter(|each| size.is_multiple_of(*each));
                let count = each.and_then(|each| size.checked_div(each));
                let count = count.filter(|count| *count > 0 || is_rust);
                Some((TypeKind::Array { element: to(element), count, vector: false }, false, Some(size)))
            }
            Leaf::Function { .. } => Some((TypeKind::Function, false, None)),
            Leaf::TableShape => Some((TypeKind::Void, false, None)),
            Leaf::Tag(tag) => {
                let (kind, size) = match tag.kind {
                    None if tag.underlying != 0 => (
                        TypeKind::Enum { underlying: Some(to(tag.underlying)) },
                        self.size_of(tag.underlying),
                    ),
                    Some(_) if !tag.is_forward && tag.name.starts_with(RUST_ENUM) => {
                        (TypeKind::Record(RecordKind::Struct), Some(tag.size))
                    }
                    Some(kind) if !tag.is_forward => (TypeKind::Record(kind), Some(tag.size)),
                    kind => (TypeKind::Declared(kind), None),
                };
                Some((kind, !is_placeholder(tag.name), size))
            }
            Leaf::Modifier { .. } | Leaf::Bitfield { .. } => None,
        }
    }

    /// The types of a function's result, of `this` or 0, and of its other parameters. 0 stands for `...`.
    pub fn function_type(&self, index: u32) -> Option<(u32, u32, Vec<u32>)> {
        let Leaf::Function { result, this, arguments } = self.info.types.leaf(index)? else { return None };
        let mut list = self.info.types.body(arguments, ARGUMENTS)?;
        let count = list.u32()?;
        Some((result, this, (0..count).map_while(|_| list.u32()).collect()))
    }

    /// rustc names no thin pointer, and does not say whether one may be written through.
    fn rust_pointer_name(&self, id: Id) -> Option<String> {
        let (TypeKind::Pointer { target, .. }, ..) = self.indexed(id)? else { return None };
        let spell = |ty| self.nested(|| spell(self, ty)).unwrap_or_default();
        if self.ty(target).kind == TypeKind::Function {
            let signature = self.signature(target);
            let parameters: Vec<_> = signature.parameters.into_iter().map(spell).collect();
            let result =
                (signature.result != TypeId::VOID).then(|| format!(" -> {}", spell(signature.result)));
            return Some(format!("fn({}){}", parameters.join(", "), result.unwrap_or_default()));
        }
        let is_reference = matches!(self.info.types.leaf(id.number), Some(Leaf::Pointer { mode: 1, .. }));
        Some(format!("{}{}", if is_reference { '&' } else { '*' }, spell(target)))
    }

    /// Runs one step of a recursion. It has a budget of steps, since damage can make it endless or fan out.
    pub fn nested<T>(&self, step: impl FnOnce() -> T) -> Option<T> {
        let before = self.steps.get();
        if before >= MAX_DEPTH {
            return None;
        }
        self.steps.set(before + 1);
        let result = step();
        if before == 0 {
            self.steps.set(0);
        }
        Some(result)
    }
}

impl<'a, 's: 'a> TypeReader<'a> for Reader<'_, 's> {
    fn ty(&self, id: TypeId) -> Type {
        let unknown = Type::bare(if id == TypeId::VOID { TypeKind::Void } else { TypeKind::Unknown });
        let Some(id) = self.info.unpack(id) else { return unknown };
        let found = match id.sort {
            Sort::Indexed => self.indexed(id),
            Sort::Anonymous => {
                self.anonymous(id, |group| (TypeKind::Record(group.kind), false, Some(group.size)))
            }
            Sort::Symbol => self.info.typed_name(UnitId(id.detail), id.number).map(|(index, _)| {
                let (named, bare) =
                    (self.type_id(index, id.language), self.info.bare_id(index, id.language).0);
                let is_own = self
                    .info
                    .unpack(named)
                    .is_some_and(|named| (named.number, named.detail) == (id.number, id.detail));
                (TypeKind::Alias(if is_own { self.info.pack(bare) } else { named }), true, None)
            }),
        };
        let Some((kind, named, size)) = found else { return unknown };
        let producer = self.info.producer(id.language);
        let producer = producer.unwrap_or(Producer { language: id.language, ..Producer::default() });
        Type { named, size, producer, ..Type::bare(kind) }
    }

    fn name(&self, id: TypeId) -> Option<Name<'a>> {
        if let Some((id, tag)) = self.tag(id) {
            // C's tags have no scope, though compilers give them one.
            let name = if id.language == Language::C { last_part(tag.name) } else { tag.name };
            return (!is_placeholder(name)).then(|| readable(name, id.language));
        }
        let id = self.info.unpack(id)?;
        match id.sort {
            Sort::Symbol => self.symbol_name(id),
            Sort::Indexed if id.number == primitives::NULL_POINTER => Some("std::nullptr_t".into()),
            Sort::Indexed => match Primitive::of(id.number) {
                Some(scalar) => Some(scalar.name(id.language).into()),
                None if id.language == Language::Rust => self.rust_pointer_name(id).map(Name::Owned),
                None => None,
            },
            Sort::Anonymous => None,
        }
    }

    /// Only records and enums have a line. The typedef of an anonymous one takes that.
    fn declared(&self, id: TypeId) -> Option<SourceLine> {
        let id = self.info.unpack(id)?;
        let index = match id.sort {
            Sort::Symbol => {
                let index = self.info.resolve(self.info.typed_name(UnitId(id.detail), id.number)?.0).0;
                Some(index).filter(|index| self.info.typedefs().naming.get(index) == Some(&id.number))?
            }
            _ => id.number,
        };
        let (file, line, _) = self.info.origin(index)?;
        self.source_line(file, line)
    }

    fn unit_name(&self, id: TypeId) -> Option<Name<'a>> {
        let index = match self.info.source {
            Source::Database(_) => self.info.origin(self.tag(id)?.0.number)?.2?,
            Source::Object(_) => 0,
        };
        self.unit_file(self.info.unit_id(index))
    }

    fn record(&self, id: TypeId) -> Record<'a> {
        match (self.tag(id), self.info.unpack(id)) {
            (Some((id, tag)), _) => self.read_record(id, &tag),
            (_, Some(id)) => self.anonymous_record(id).unwrap_or_default(),
            _ => Record::default(),
        }
    }

    fn class(&self, id: TypeId) -> Class {
        self.tag(id).map(|(_, tag)| self.read_class(&tag)).unwrap_or_default()
    }

    fn enumerators(&self, id: TypeId) -> Vec<Enumerator<'a>> {
        let Some((_, tag)) = self.tag(id) else { return Vec::new() };
        // MSVC writes a number in the fewest bytes that hold its bits, whatever its type.
        let unused = 128 - 8 * self.size_of(tag.underlying).unwrap_or(16).clamp(1, 16);
        let enumerator = |field| match field {
            Field::Enumerator { name, value } => {
                Some(Enumerator { name: text(name), value: ((value as u128) << unused >> unused) as i128 })
            }
            _ => None,
        };
        self.info.types.fields(tag.fields).filter_map(enumerator).collect()
    }

    fn signature(&self, id: TypeId) -> Signature {
        let read = |id: Id| {
            let (result, _, mut parameters) = self.function_type(id.number)?;
            let variadic = parameters.pop_if(|last| *last == 0).is_some();
            let parameters = parameters.into_iter().map(|index| self.type_id(index, id.language)).collect();
            Some(Signature {
                parameters,
                variadic,
                ..Signature::returning(self.type_id(result, id.language))
            })
        };
        self.info.unpack(id).and_then(read).unwrap_or_else(|| Signature::returning(TypeId::UNKNOWN))
    }

    /// CodeView has them only as a part of the name.
    fn type_arguments(&self, _: TypeId) -> Vec<TypeId> {
        Vec::new()
    }

    fn run_time_length(&self, _: TypeId) -> Option<RunTimeLength<'a>> {
        None
    }

    /// A forward reference is replaced when its ID is made, so what is still declared has no definition.
    fn definition(&self, _: TypeId) -> Option<TypeId> {
        None
    }

    fn refuse(&self, id: TypeId, cause: &str) {
        self.info.report(self.name(id).map_or_else(|| "a type".into(), |name| format!("type {name}")), cause);
    }
}
