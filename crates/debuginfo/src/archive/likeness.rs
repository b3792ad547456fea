//! A hash that copies of a type share, whichever format describes them.
//!
//! It leaves out what DWARF and CodeView tell differently: typedefs, qualifiers, the spelling of scalars, spaces in
//! names, hidden pointers, and the anonymous members around fields. A named type that is held by value counts with
//! its own hash, and one that is pointed at only by its name.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use memlens_model::{Encoding, MAX_NESTING, RecordKind, TypeId, TypeKind, TypeReader};

/// How many anonymous records and steps such as pointers one type may take in. Damage can make them endless.
const MAX_STEPS: usize = 1 << 16;

/// The hashes of the types of one reader.
pub struct Likenesses<'r, 'a> {
    reader: &'r dyn TypeReader<'a>,
    known: HashMap<TypeId, u64>,
}

/// One hash in the making.
struct Likeness<'l, 'r, 'a, H> {
    all: &'l mut Likenesses<'r, 'a>,
    hasher: H,
    steps: usize,
}

impl<'r, 'a> Likenesses<'r, 'a> {
    pub fn new(reader: &'r dyn TypeReader<'a>) -> Self {
        Self { reader, known: HashMap::default() }
    }

    /// The hash of a record, an enum, a typedef or a scalar.
    pub fn of(&mut self, id: TypeId) -> u64 {
        self.at_depth(id, 0)
    }

    fn at_depth(&mut self, id: TypeId, depth: usize) -> u64 {
        if let Some(known) = self.known.get(&id) {
            return *known;
        }
        // Only damage makes a type meet this inside itself.
        self.known.insert(id, 0);
        let kind = self.reader.ty(id).kind;
        let mut likeness = Likeness { all: self, hasher: FixedState::default().build_hasher(), steps: 0 };
        likeness.name(id);
        match kind {
            TypeKind::Alias(target) if likeness.is_anonymous(target) => likeness.contents(target, depth),
            TypeKind::Alias(target) => likeness.mention(target, true, depth),
            _ => likeness.contents(id, depth),
        }
        let hash = likeness.hasher.finish();
        self.known.insert(id, hash);
        hash
    }
}

impl<H: Hasher> Likeness<'_, '_, '_, H> {
    fn add(&mut self, fact: impl Hash) {
        fact.hash(&mut self.hasher);
    }

    fn name(&mut self, id: TypeId) {
        let name = self.all.reader.name(id).unwrap_or_default();
        if name.contains(' ') { self.add(name.replace(' ', "")) } else { self.add(name) }
    }

    fn contents(&mut self, id: TypeId, depth: usize) {
        let ty = self.all.reader.ty(id);
        self.add(ty.size);
        match ty.kind {
            TypeKind::Record(kind) => {
                self.add(kind == RecordKind::Union);
                self.fields(id, 0, depth);
            }
            TypeKind::Enum { .. } => {
                // Compilers differ on the sign of an enum.
                let mask = if ty.size > Some(4) { u64::MAX } else { u32::MAX.into() };
                for each in self.all.reader.enumerators(id) {
                    self.add((each.name, each.value as u64 & mask));
                }
            }
            _ => {}
        }
    }

    fn fields(&mut self, id: TypeId, origin: u64, depth: usize) {
        let reader = self.all.reader;
        let record = reader.record(id);
        for base in record.bases {
            self.add(base.offset);
            self.mention(base.ty, true, depth + 1);
        }
        for member in record.members.iter().filter(|member| !member.vptr) {
            let offset = origin.wrapping_add(member.bit_offset);
            if member.name.is_some() {
                self.add((&member.name, offset, member.bit_width));
                self.mention(member.ty, true, depth + 1);
            } else if self.may_step(depth) && matches!(reader.ty(member.ty).kind, TypeKind::Record(_)) {
                self.fields(member.ty, offset, depth + 1);
            }
        }
        for variant in record.variants.iter().flat_map(|all| &all.variants) {
            self.add((&variant.name, variant.tag_value));
            if self.may_step(depth) {
                self.fields(variant.ty, origin, depth + 1);
            }
        }
    }

    /// The type of a field or of a typedef, which is `held` by value or else pointed at.
    fn mention(&mut self, id: TypeId, held: bool, depth: usize) {
        if !self.may_step(depth) {
            return;
        }
        let reader = self.all.reader;
        let ty = reader.ty(id);
        match ty.kind {
            // In CodeView, clang gives an anonymous type the name of its typedef.
            TypeKind::Alias(inner) if self.is_anonymous(inner) => self.named(id, held, depth),
            TypeKind::Alias(inner) | TypeKind::Qualified(_, inner) => self.mention(inner, held, depth + 1),
            TypeKind::Array { element, count, .. } => {
                // CodeView states only the size, so the count is unknown where the element is defined nowhere.
                self.add(count.filter(|count| *count > 0).ok_or(ty.size.unwrap_or(0)));
                self.mention(element, held, depth + 1);
            }
            TypeKind::Pointer { kind, target } => {
                self.add((b'*', kind as u8));
                self.mention(target, false, depth + 1);
            }
            TypeKind::MemberPointer { class, target } => {
                self.name(class);
                self.mention(target, false, depth + 1);
            }
            TypeKind::Function => {
                let signature = reader.signature(id);
                for part in signature.parameters.into_iter().chain([signature.result]) {
                    self.mention(part, false, depth + 1);
                }
            }
            TypeKind::Scalar(encoding) => {
                let is_unsigned = matches!(encoding, Encoding::Unsigned | Encoding::UnsignedChar);
                self.add((ty.size, encoding == Encoding::Float, encoding == Encoding::Bool, is_unsigned));
            }
            TypeKind::Declared(_) if held && let Some(defined) = reader.definition(id) => {
                self.named(defined, held, depth);
            }
            _ if self.is_anonymous(id) => self.contents(id, depth + 1),
            _ => self.named(id, held, depth),
        }
    }

    fn named(&mut self, id: TypeId, held: bool, depth: usize) {
        if held {
            let hash = self.all.at_depth(id, depth + 1);
            self.add(hash);
        } else {
            self.name(id);
        }
    }

    fn is_anonymous(&self, id: TypeId) -> bool {
        let ty = self.all.reader.ty(id);
        !ty.named && matches!(ty.kind, TypeKind::Record(_) | TypeKind::Enum { .. })
    }

    fn may_step(&mut self, depth: usize) -> bool {
        self.steps += 1;
        self.steps < MAX_STEPS && depth < MAX_NESTING
    }
}
