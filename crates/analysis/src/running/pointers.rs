//! The pointers in an object.

use memlens_model::{Language, RunAddress, TypeKind};

use super::{Moment, Object, Typed};
use crate::layout::Role;
use crate::types::MAX_NESTING;
use crate::value::Handle;

/// More parts than a `RawVec` has.
const RAW_VECTOR_PARTS: usize = 16;

/// A pointer that is not null, or a handle.
#[derive(Clone, Debug)]
pub struct Pointer {
    /// The pointer or the handle itself.
    pub holder: Object,
    /// What its type says is at the address that it holds.
    pub target: Object,
    /// What it is, if it is a handle.
    pub handle: Option<Handle>,
}

impl Moment<'_, '_> {
    /// The pointers in an object, looking at no more parts than `budget`, which is lowered by those looked at.
    ///
    /// A union's members are left out: nothing tells which of them is meant.
    pub fn pointers(&self, object: &Object, budget: &mut usize) -> Vec<Pointer> {
        let mut found = Vec::new();
        self.add_pointers(object, budget, 0, &mut found);
        found
    }

    fn add_pointers(&self, object: &Object, budget: &mut usize, depth: usize, found: &mut Vec<Pointer>) {
        if *budget == 0 || depth > MAX_NESTING || !object.ty.is_some_and(|ty| self.may_point(ty)) {
            return;
        }
        *budget -= 1;
        if let Some(target) = self.follow(object) {
            let is_null = target.address() == Some(RunAddress(0));
            found.extend((!is_null).then(|| Pointer {
                holder: object.clone(),
                target,
                handle: self.handle(object),
            }));
        } else if let Some(room) = self.raw_vector(object) {
            found.push(room);
        } else if let Some((_, count)) = self.elements(object) {
            for element in
                (0..count.min(*budget as u64)).map_while(|index| self.element(object, index as i64))
            {
                self.add_pointers(&element, budget, depth + 1, found);
            }
        } else {
            for member in self
                .members(object)
                .iter()
                .filter(|member| !member.is_alternative && member.role == Role::Field)
            {
                self.add_pointers(&member.object, budget, depth + 1, found);
            }
        }
    }

    /// The pointer in the `RawVec` of Rust's `VecDeque` and its like, which rustc describes as one to bytes.
    fn raw_vector(&self, object: &Object) -> Option<Pointer> {
        let ty =
            object.ty.filter(|ty| object.count.is_none() && self.program.language(*ty) == Language::Rust)?;
        let types = self.program.types(ty);
        types.spell(ty.id).starts_with("alloc::raw_vec::RawVec<").then_some(())?;
        let element = ty.sibling(*types.reader().type_arguments(ty.id).first()?);
        let inner = self.members(object).into_iter().find(|member| member.name == "inner")?;
        let Pointer { holder, target, .. } = self.pointers(&inner.object, &mut { RAW_VECTOR_PARTS }).pop()?;
        Some(Pointer {
            holder,
            target: self.object(target.path.clone(), element, None, target.address()?),
            handle: None,
        })
    }

    /// Whether an object's text may name other things, and so depend on the moment.
    pub fn may_hold_pointers(&self, object: &Object) -> bool {
        object.ty.is_none_or(|ty| self.may_point(ty))
    }

    fn may_point(&self, ty: Typed) -> bool {
        let types = self.program.types(ty);
        let element = types.innermost_element(types.unaliased(ty.id).0);
        matches!(
            types.unaliased(element).1,
            TypeKind::Pointer { .. } | TypeKind::Record(_) | TypeKind::Declared(Some(_))
        )
    }
}
