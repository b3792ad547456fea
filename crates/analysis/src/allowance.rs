//! A bound on walks that go into members at every depth. A struct that holds two of the one before it
//! doubles their work at each level, so a few lines of source can ask for more than any machine has.
//!
//! The types around such a one are often as large, so once a walk has run out, later ones get little.

use std::cell::Cell;

use memlens_model::TypeId;

use crate::Types;

/// How many nested parts a walk may visit, if its answer needs them all.
const MAX_VISITED: usize = 250_000;

/// How many a report may show.
const MAX_SHOWN: usize = 50_000;

/// Either, once a walk of that sort has run out.
const MAX_AFTERWARDS: usize = 2_000;

/// What is left to one walk over one type.
pub struct Allowance<'t, 'd> {
    types: &'t Types<'d>,
    /// The type to refuse if that is not enough.
    needed_for: Option<TypeId>,
    left: Cell<Option<usize>>,
}

impl<'t, 'd> Allowance<'t, 'd> {
    /// For a walk whose answer is wrong unless it is complete.
    pub fn new(types: &'t Types<'d>, walked: TypeId) -> Self {
        let left = if types.has_refused.get() { MAX_AFTERWARDS } else { MAX_VISITED };
        Self { types, needed_for: Some(walked), left: Cell::new(Some(left)) }
    }

    /// For a report, which can say that it leaves parts out.
    pub fn for_showing(types: &'t Types<'d>) -> Self {
        let left = if types.has_left_out.get() { MAX_AFTERWARDS } else { MAX_SHOWN };
        Self { types, needed_for: None, left: Cell::new(Some(left)) }
    }

    /// Whether the walk may go into a type with so many parts.
    pub fn spend(&self, parts: usize) -> bool {
        let Some(left) = self.left.get() else { return false };
        self.left.set(left.checked_sub(parts + 1));
        match self.needed_for {
            _ if self.left.get().is_some() => return true,
            None => self.types.has_left_out.set(true),
            Some(_) if self.types.has_refused.get() => {}
            Some(walked) => self.types.refuse(walked, "a type has more than 250,000 nested members"),
        }
        false
    }
}
