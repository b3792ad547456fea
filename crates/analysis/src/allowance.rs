//! A bound on walks that go into members at every depth. A struct that holds two of the one before it
//! doubles their work at each level, so a few lines of source can ask for more than any machine has.

use std::cell::Cell;

use memlens_model::TypeId;

use crate::Types;

/// How many nested parts one walk may visit.
const MAX_PARTS: usize = 250_000;

/// The same, once a type has been refused. The command fails then, and should do so soon.
const MAX_PARTS_AFTER_REFUSAL: usize = 1_000;

/// What is left to one walk over one type.
pub struct Allowance<'t, 'd> {
    types: &'t Types<'d>,
    walked: TypeId,
    left: Cell<Option<usize>>,
}

impl<'t, 'd> Allowance<'t, 'd> {
    /// For a walk that starts at a type.
    pub fn new(types: &'t Types<'d>, walked: TypeId) -> Self {
        let left = if types.has_refused() { MAX_PARTS_AFTER_REFUSAL } else { MAX_PARTS };
        Self { types, walked, left: Cell::new(Some(left)) }
    }

    /// Whether the walk may go into a type with so many parts. If not, the type that it started at is refused.
    pub fn spend(&self, parts: usize) -> bool {
        let Some(left) = self.left.get() else { return false };
        self.left.set(left.checked_sub(parts + 1));
        if self.left.get().is_none() && !self.types.has_refused() {
            self.types.refuse(self.walked, "a type has more than 250,000 nested members");
        }
        self.left.get().is_some()
    }
}
