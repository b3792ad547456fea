//! One thread's view of a program's types, with the sizes and alignments that the ABI implies.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
pub(crate) use memlens_model::MAX_NESTING;
use memlens_model::{
    DebugInfo, Encoding, Enumerator, Language, Name, Qualifier, SourceLine, TOO_DEEP, Target, Type, TypeId,
    TypeKind, TypeReader,
};

use crate::abi;
use crate::layout::{Alignment, Basis, Layout, Vtable};

/// Reads types and remembers them. Make one for each thread and each batch of work.
pub struct Types<'d> {
    reader: Box<dyn TypeReader<'d> + 'd>,
    debug: &'d dyn DebugInfo,
    target: Target,
    types: Memo<Type>,
    peeled: Memo<(TypeId, Type)>,
    unaliased: Memo<(TypeId, TypeKind)>,
    sizes: Memo<Option<u64>>,
    extents: Memo<Extent>,
    spellings: Memo<Arc<str>>,
    layouts: Memo<Option<Rc<Layout<'d>>>>,
    outlines: Memo<Option<Rc<Layout<'d>>>>,
    definitions: Memo<Option<TypeId>>,
    passed_by_reference: Memo<bool>,
    vtables: Memo<Option<Rc<Vtable>>>,
    depth: Cell<usize>,
    /// Whether a type has been refused, and whether a report has left parts of one out.
    pub(crate) has_refused: Cell<bool>,
    pub(crate) has_left_out: Cell<bool>,
}

type Memo<T> = RefCell<HashMap<TypeId, T>>;

#[derive(Clone, Copy)]
struct Extent {
    size: Option<u64>,
    align: Alignment,
    /// How many types lie between it and its innermost part.
    height: usize,
}

impl Extent {
    const UNKNOWN: Self = Self { size: None, align: Alignment::UNKNOWN, height: 0 };

    /// That of a type which is met inside itself.
    const ENDLESS: Self = Self { height: MAX_NESTING, ..Self::UNKNOWN };
}

impl<'d> Types<'d> {
    /// Starts with nothing read.
    pub fn new(debug: &'d dyn DebugInfo) -> Self {
        Self {
            reader: debug.reader(),
            debug,
            target: debug.target(),
            types: Memo::default(),
            peeled: Memo::default(),
            unaliased: Memo::default(),
            sizes: Memo::default(),
            extents: Memo::default(),
            spellings: Memo::default(),
            layouts: Memo::default(),
            outlines: Memo::default(),
            definitions: Memo::default(),
            passed_by_reference: Memo::default(),
            vtables: Memo::default(),
            depth: Cell::new(0),
            has_refused: Cell::new(false),
            has_left_out: Cell::new(false),
        }
    }

    /// The machine that the program was built for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The member of an archive that describes a type.
    pub fn member_of(&self, id: TypeId) -> Option<&'d str> {
        self.debug.member_of(id)
    }

    /// The reader underneath, for what needs no ABI.
    pub fn reader(&self) -> &dyn TypeReader<'d> {
        &*self.reader
    }

    /// A type as it is stated.
    pub fn get(&self, id: TypeId) -> Type {
        let known = self.types.borrow().get(&id).copied();
        known.unwrap_or_else(|| *self.types.borrow_mut().entry(id).or_insert_with(|| self.reader.ty(id)))
    }

    /// Adds a scalar or a pointer that the debug info lacks.
    pub(crate) fn make_up(&self, name: &str, ty: Type) -> TypeId {
        let mut types = self.types.borrow_mut();
        let id = TypeId(TypeId::UNKNOWN.0 - 1 - types.len() as u64);
        types.insert(id, ty);
        self.spellings.borrow_mut().insert(id, name.into());
        id
    }

    /// A type, then each type that it stands for through a typedef, a qualifier or a declaration.
    pub fn synonyms(&self, id: TypeId) -> impl Iterator<Item = (TypeId, Type)> {
        let mut last: Option<(TypeId, Type)> = None;
        let next = move || {
            let id = match last {
                None => id,
                Some((_, Type { kind: TypeKind::Alias(target) | TypeKind::Qualified(_, target), .. })) => {
                    target
                }
                Some((declared, Type { kind: TypeKind::Declared(_), .. })) => self.definition(declared)?,
                Some(_) => return None,
            };
            last = Some((id, self.get(id)));
            last
        };
        std::iter::from_fn(next).take(MAX_NESTING)
    }

    /// The type behind typedefs, qualifiers and declarations.
    pub fn peel(&self, id: TypeId) -> (TypeId, Type) {
        let unknown = (id, Type::bare(TypeKind::Unknown));
        self.memo(&self.peeled, id, unknown, || {
            let last = self
                .synonyms(id)
                .last()
                .filter(|(_, ty)| !matches!(ty.kind, TypeKind::Alias(_) | TypeKind::Qualified(..)));
            last.unwrap_or_else(|| {
                self.refuse(id, TOO_DEEP);
                unknown
            })
        })
    }

    /// The type behind typedefs and qualifiers. A declaration stays one: its definition is costly to find.
    pub(crate) fn unaliased(&self, id: TypeId) -> (TypeId, TypeKind) {
        let unknown = (id, TypeKind::Unknown);
        self.memo(&self.unaliased, id, unknown, || {
            let mut kinds = self.synonyms(id).map(|(id, ty)| (id, ty.kind));
            kinds
                .find(|(_, kind)| !matches!(kind, TypeKind::Alias(_) | TypeKind::Qualified(..)))
                .unwrap_or(unknown)
        })
    }

    /// The type itself, or for an array what is left after every subscript.
    pub fn innermost_element(&self, ty: TypeId) -> TypeId {
        let element = |ty: &TypeId| match self.peel(*ty).1.kind {
            TypeKind::Array { element, .. } => Some(element),
            _ => None,
        };
        std::iter::successors(Some(ty), element).take(MAX_NESTING).last().unwrap_or(ty)
    }

    /// A type's qualified name, if it has one of its own.
    pub fn name(&self, id: TypeId) -> Option<Name<'d>> {
        self.reader.name(id)
    }

    /// The name of a record or enum: its own, or else that of its nearest typedef.
    pub fn record_name(&self, id: TypeId) -> Option<Arc<str>> {
        let is_record = matches!(
            self.peel(id).1.kind,
            TypeKind::Record(_) | TypeKind::Enum { .. } | TypeKind::Declared(_)
        );
        let (named, _) = is_record.then(|| self.synonyms(id))?.filter(|(_, ty)| ty.named).last()?;
        Some(self.spell(named))
    }

    /// The line that declares a type.
    pub fn declared(&self, id: TypeId) -> Option<SourceLine> {
        self.reader.declared(id)
    }

    /// A type as its language writes it.
    pub fn spell(&self, id: TypeId) -> Arc<str> {
        let spell = || memlens_model::spell(self.reader(), id).into();
        Arc::clone(self.spellings.borrow_mut().entry(id).or_insert_with(spell))
    }

    /// A type's size in bytes. An array whose length is chosen at run time counts as empty.
    pub fn size(&self, id: TypeId) -> Option<u64> {
        // A record's alignment takes its whole layout to find.
        self.memo(&self.sizes, id, None, || {
            match self.synonyms(id).find(|(_, ty)| !is_transparent(ty.kind)) {
                Some((_, Type { kind: TypeKind::Record(_), size, .. })) => size,
                Some((_, Type { kind: TypeKind::Array { element, count, vector: false }, size, .. })) => {
                    size.or_else(|| self.size(element)?.checked_mul(count.unwrap_or(0)))
                }
                _ => self.extent(id).size,
            }
        })
    }

    /// A type's alignment as a member of a record.
    pub fn align(&self, id: TypeId) -> Alignment {
        self.extent(id).align
    }

    /// The layout of a record, given by any of its synonyms.
    pub fn layout(&self, id: TypeId) -> Option<Rc<Layout<'d>>> {
        let (id, ty) = self.peel(id);
        let TypeKind::Record(kind) = ty.kind else { return None };
        self.memo(&self.layouts, id, None, || Some(Rc::new(Layout::build(self, id, ty, kind)?)))
    }

    /// How many types lie between a type and its innermost part. It has been refused if that is [`MAX_NESTING`].
    pub(crate) fn height(&self, id: TypeId) -> usize {
        self.extent(id).height
    }

    /// Lists a type among the problems of the debug info, as one that is past a limit.
    #[cold]
    pub(crate) fn refuse(&self, id: TypeId, cause: &str) {
        self.has_refused.set(true);
        self.reader.refuse(id, cause);
    }

    /// Whether a type is a C++ class that travels by its address, or an array of such.
    pub(crate) fn is_passed_by_reference(&self, id: TypeId) -> bool {
        let Some(layout) = self.layout(self.innermost_element(id)) else { return false };
        self.memo(&self.passed_by_reference, layout.id, false, || layout.is_passed_by_reference(self))
    }

    /// The virtual functions of a C++ class.
    pub(crate) fn vtable(&self, id: TypeId) -> Rc<Vtable> {
        let read = |layout: Rc<Layout<'d>>| {
            self.memo(&self.vtables, layout.id, None, || Some(Rc::new(layout.vtable(self))))
        };
        self.layout(id).and_then(read).unwrap_or_else(|| Rc::new(Vtable::unknown()))
    }

    /// A layout whose alignments may be unknown. Those take the layouts of all that a record contains.
    pub(crate) fn outline(&self, id: TypeId) -> Option<Rc<Layout<'d>>> {
        self.memo(&self.outlines, id, None, || match self.peel(id) {
            (record, _) if record != id => self.outline(record),
            (_, ty @ Type { kind: TypeKind::Record(kind), .. }) if ty.producer.language == Language::C => {
                Layout::outline(self, id, ty, kind).map(Rc::new)
            }
            _ => self.layout(id),
        })
    }

    /// Whether a type is a signed integer, or an enum that is stored as one.
    pub(crate) fn is_signed(&self, id: TypeId) -> bool {
        let (id, ty) = self.peel(id);
        let kind = match ty.kind {
            TypeKind::Enum { underlying: Some(underlying) } => self.peel(underlying).1.kind,
            // Strict DWARF 2 names no underlying type.
            TypeKind::Enum { .. } => return self.reader.enumerators(id).iter().any(|each| each.value < 0),
            kind => kind,
        };
        matches!(kind, TypeKind::Scalar(Encoding::Signed | Encoding::SignedChar))
    }

    /// The values of an enum, given by any of its synonyms.
    pub fn enumerators(&self, id: TypeId) -> Vec<Enumerator<'d>> {
        let (id, ty) = self.peel(id);
        let mut enumerators = self.reader.enumerators(id);
        if self.is_signed(id)
            && let Some(size @ 1..16) = ty.size
        {
            let unused = 128 - 8 * size;
            enumerators.iter_mut().for_each(|named| named.value = named.value << unused >> unused);
        }
        enumerators
    }

    fn definition(&self, id: TypeId) -> Option<TypeId> {
        *self.definitions.borrow_mut().entry(id).or_insert_with(|| self.reader.definition(id))
    }

    /// Computes a value once. A type that contains itself meets `unknown` inside.
    #[inline]
    fn memo<T: Clone>(&self, memo: &Memo<T>, id: TypeId, unknown: T, compute: impl FnOnce() -> T) -> T {
        if let Some(known) = memo.borrow().get(&id) {
            return known.clone();
        }
        self.remember(memo, id, unknown, compute)
    }

    #[cold]
    fn remember<T: Clone>(&self, memo: &Memo<T>, id: TypeId, unknown: T, compute: impl FnOnce() -> T) -> T {
        // A record takes two steps, and so may what asks about it.
        if self.depth.get() >= 4 * MAX_NESTING {
            self.refuse(id, TOO_DEEP);
            return unknown;
        }
        memo.borrow_mut().insert(id, unknown);
        self.depth.set(self.depth.get() + 1);
        let value = compute();
        self.depth.set(self.depth.get() - 1);
        memo.borrow_mut().insert(id, value.clone());
        value
    }

    fn extent(&self, id: TypeId) -> Extent {
        self.memo(&self.extents, id, Extent::ENDLESS, || {
            let ty = self.get(id);
            let implied = self.implied_extent(id, ty);
            let stated = ty.align.map(|bytes| Alignment { bytes, basis: Basis::Stated });
            let height = (implied.height + 1).min(MAX_NESTING);
            if height == MAX_NESTING {
                self.refuse(id, TOO_DEEP);
            }
            Extent { size: implied.size, align: stated.unwrap_or(implied.align), height }
        })
    }

    fn implied_extent(&self, id: TypeId, ty: Type) -> Extent {
        let word = u64::from(self.target.pointer_size);
        let by_abi = |size, bytes| Extent {
            size: Some(size),
            align: Alignment { bytes, basis: Basis::Abi },
            height: 0,
        };
        let scalar = |encoding, size, is_bit_int| {
            by_abi(size, abi::scalar_align(self.target, encoding, size, is_bit_int))
        };
        match (ty.kind, ty.size) {
            (TypeKind::Scalar(Encoding::NullPointer) | TypeKind::Pointer { .. }, size) => {
                scalar(Encoding::Unsigned, size.unwrap_or(word), false)
            }
            (TypeKind::Scalar(encoding), Some(size)) => scalar(
                encoding,
                size,
                size >= 16 && self.name(id).is_some_and(|name| name.contains("_BitInt")),
            ),
            (TypeKind::MemberPointer { class, target }, size) => {
                let is_function = self.peel(target).1.kind == TypeKind::Function;
                match crate::layout::member_pointer(self, class, is_function, size) {
                    Some((size, align)) => by_abi(size, align),
                    None => Extent::UNKNOWN,
                }
            }
            (TypeKind::Array { element, count, vector }, size) => {
                let element = self.extent(element);
                let total = element.size.and_then(|size| size.checked_mul(count.unwrap_or(0)));
                match total.and_then(u64::checked_next_power_of_two) {
                    Some(padded) if vector => {
                        let size = size.unwrap_or(padded);
                        Extent {
                            height: element.height,
                            ..by_abi(size, abi::vector_align(self.target, size))
                        }
                    }
                    _ => Extent { size: size.or(total), ..element },
                }
            }
            (TypeKind::Qualified(Qualifier::Atomic, plain), _) => {
                let plain = self.extent(plain);
                match plain.size.map(|size| abi::atomic(self.target, ty.producer.compiler, size)) {
                    Some((size, Some(align))) => {
                        Extent { height: plain.height, ..by_abi(size, align.max(plain.align.bytes)) }
                    }
                    _ => plain,
                }
            }
            (TypeKind::Alias(target) | TypeKind::Qualified(_, target), _) => self.extent(target),
            (TypeKind::Enum { .. }, Some(size)) => scalar(Encoding::Unsigned, size, false),
            (TypeKind::Enum { underlying: Some(underlying) }, None) => self.extent(underlying),
            (TypeKind::Record(_), size @ Some(_)) => match self.layout(id) {
                Some(layout) => Extent { size, align: layout.align, height: layout.height },
                None => Extent { size, ..Extent::ENDLESS },
            },
            (TypeKind::Unknown, size) => Extent { size, ..Extent::UNKNOWN },
            (TypeKind::Declared(_), size) => match self.definition(id) {
                Some(definition) => self.extent(definition),
                None => Extent { size, ..Extent::UNKNOWN },
            },
            _ => Extent::UNKNOWN,
        }
    }
}

/// Whether a type has the size of the one that it stands for.
fn is_transparent(kind: TypeKind) -> bool {
    match kind {
        TypeKind::Qualified(qualifier, _) => qualifier != Qualifier::Atomic,
        _ => matches!(kind, TypeKind::Alias(_) | TypeKind::Declared(_)),
    }
}
