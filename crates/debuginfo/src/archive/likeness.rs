//! A hash that copies of a type share, whichever format describes them.
//!
//! It leaves out what DWARF and CodeView tell differently: typedefs, the spelling of scalars, spaces in names,
//! hidden pointers, and the anonymous members around fields. Other named types count only by their names.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use memlens_model::{Encoding, TypeId, TypeKind, TypeReader};

/// How many anonymous records and steps such as pointers one type may take in. Damage can make them endless.
const MAX_STEPS: usize = 1 << 16;
const MAX_DEPTH: usize = 32;

struct Likeness<'r, 'a, H> {
    reader: &'r dyn TypeReader<'a>,
    hasher: H,
    steps: usize,
}

/// The hash of a record, an enum, a typedef or a scalar.
pub fn of(reader: &dyn TypeReader<'_>, id: TypeId) -> u64 {
    let mut likeness = Likeness { reader, hasher: FixedState::default().build_hasher(), steps: 0 };
    likeness.name(id);
    match reader.ty(id).kind {
        TypeKind::Alias(target) if likeness.is_anonymous(target) => likeness.contents(target, 0),
        TypeKind::Alias(target) => likeness.mention(target, 0),
        _ => likeness.contents(id, 0),
    }
    likeness.hasher.finish()
}

impl<H: Hasher> Likeness<'_, '_, H> {
    fn name(&mut self, id: TypeId) {
        let name = self.reader.name(id).unwrap_or_default();
        if name.contains(' ') {
            name.replace(' ', "").hash(&mut self.hasher)
        } else {
            name.hash(&mut self.hasher)
        }
    }

    fn contents(&mut self, id: TypeId, depth: usize) {
        let ty = self.reader.ty(id);
        ty.size.hash(&mut self.hasher);
        match ty.kind {
            TypeKind::Record(_) => self.fields(id, 0, depth),
            TypeKind::Enum { .. } => {
                // Compilers differ on the sign of an enum.
                let values = self.reader.enumerators(id);
                values.iter().for_each(|each| (&each.name, each.value as u32).hash(&mut self.hasher));
            }
            _ => {}
        }
    }

    fn fields(&mut self, id: TypeId, origin: u64, depth: usize) {
        let record = self.reader.record(id);
        for base in record.bases {
            base.offset.hash(&mut self.hasher);
            self.name(base.ty);
        }
        for member in record.members.iter().filter(|member| !member.vptr) {
            let offset = origin.wrapping_add(member.bit_offset);
            if member.name.is_some() {
                (&member.name, offset, member.bit_width).hash(&mut self.hasher);
                self.mention(member.ty, depth + 1);
            } else if self.may_step(depth) && matches!(self.reader.ty(member.ty).kind, TypeKind::Record(_)) {
                self.fields(member.ty, offset, depth + 1);
            }
        }
        for variant in record.variants.iter().flat_map(|all| &all.variants) {
            (&variant.name, variant.tag_value).hash(&mut self.hasher);
        }
    }

    /// The type of a field or of a typedef.
    fn mention(&mut self, id: TypeId, depth: usize) {
        if !self.may_step(depth) {
            return;
        }
        let ty = self.reader.ty(id);
        match ty.kind {
            // In CodeView, clang gives an anonymous type the name of its typedef.
            TypeKind::Alias(inner) if self.is_anonymous(inner) => self.name(id),
            TypeKind::Alias(inner) | TypeKind::Qualified(_, inner) => self.mention(inner, depth + 1),
            TypeKind::Array { element, count, .. } => {
                // CodeView states only the size, so the count is unknown where the element is just declared.
                count.filter(|_| self.is_scalar(element)).hash(&mut self.hasher);
                self.mention(element, depth + 1);
            }
            TypeKind::Pointer { target, .. } => {
                self.hasher.write_u8(b'*');
                self.mention(target, depth + 1);
            }
            TypeKind::Scalar(encoding) => {
                let is_unsigned = matches!(encoding, Encoding::Unsigned | Encoding::UnsignedChar);
                (ty.size, encoding == Encoding::Float, is_unsigned).hash(&mut self.hasher);
            }
            _ if self.is_anonymous(id) => self.contents(id, depth + 1),
            _ => self.name(id),
        }
    }

    fn is_anonymous(&self, id: TypeId) -> bool {
        let ty = self.reader.ty(id);
        !ty.named && matches!(ty.kind, TypeKind::Record(_) | TypeKind::Enum { .. })
    }

    fn is_scalar(&self, id: TypeId) -> bool {
        let inner = |kind: &TypeKind| match *kind {
            TypeKind::Alias(inner) | TypeKind::Qualified(_, inner) => Some(self.reader.ty(inner).kind),
            _ => None,
        };
        let mut kinds = std::iter::successors(Some(self.reader.ty(id).kind), inner).take(MAX_DEPTH);
        kinds.any(|kind| matches!(kind, TypeKind::Scalar(_)))
    }

    fn may_step(&mut self, depth: usize) -> bool {
        self.steps += 1;
        self.steps < MAX_STEPS && depth < MAX_DEPTH
    }
}
