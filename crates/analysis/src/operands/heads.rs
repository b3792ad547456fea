//! Records that may be a part of a larger one.
//!
//! `p[1].a` compiles like a member of a larger record that `p` is cast to. Compilers describe the types of casts,
//! so the unit's records tell whether there is one that the code could mean.

use std::rc::Rc;

use memlens_model::{Language, TypeId, TypeKind};

use super::linear::Linear;
use super::members::{Descent, Hit, Want, is_alike};
use super::{Fit, Namer};
use crate::Types;

impl Namer<'_, '_> {
    /// Whether an access `rest` beyond a pointer to a record can only be to a later element. An optimiser makes
    /// such sums of unrelated pointers too.
    pub(super) fn is_later_element(&self, record: TypeId, rest: &Linear, want: Want) -> bool {
        let is_plain = self.is_unoptimised && !self.is_rust() && matches!(want, Want::Bytes { .. });
        let Some(types) = self.types().filter(|_| is_plain && rest.constant > 0) else { return false };
        let fits = |hit: Option<Hit>| hit.is_some_and(|hit| hit.misfit() == 0);
        Descent::new(types)
            .element(record, None, rest, want)
            .is_some_and(|hit| matches!(hit.fit, Fit::Exact | Fit::Bits))
            && self.extensions(record).is_some_and(|larger| {
                !larger.iter().any(|ty| fits(Descent::new(types).within(*ty, rest, want, true)))
            })
    }

    /// The unit's larger records that start as one does. There is no answer if some are not described, or embed it.
    fn extensions(&self, record: TypeId) -> Option<Rc<[TypeId]>> {
        let (types, unit) = (self.types()?, self.listed.unit?);
        let find = || {
            let all = types.reader().unit_records(unit)?;
            // C++ compilers leave out classes that the code does use.
            let is_declared = |ty: &TypeId| matches!(types.get(*ty).kind, TypeKind::Declared(_));
            if self.language() != Language::C && all.iter().any(is_declared) {
                return None;
            }
            let (size, first) = (types.size(record)?, types.outline(record)?.fields.first()?.ty);
            let mut larger = all;
            larger.retain(|ty| !is_declared(ty) && types.size(*ty) > Some(size));
            if larger.iter().any(|ty| embeds(types, *ty, record)) {
                return None;
            }
            larger.retain(|ty| starts_with(types, *ty, first));
            Some(larger.into())
        };
        self.reader.extensions.borrow_mut().entry((unit, record)).or_insert_with(find).clone()
    }
}

/// Whether a record has a part of some type at its start.
fn starts_with(types: &Types<'_>, record: TypeId, part: TypeId) -> bool {
    let hit = Descent::new(types).within(record, &Linear::number(0), Want::Start(Some(part)), true);
    hit.is_some_and(|hit| is_alike(types, hit.ty, part) || !hit.others.is_empty())
}

/// Whether a record has another as a member or a base, from which `container_of` or a cast leads out.
fn embeds(types: &Types<'_>, record: TypeId, part: TypeId) -> bool {
    types.outline(record).is_some_and(|layout| {
        let mut parts =
            layout.bases.iter().map(|base| base.ty).chain(layout.fields.iter().map(|field| field.ty));
        parts.any(|ty| is_alike(types, ty, part))
    })
}
