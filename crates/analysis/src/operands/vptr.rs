//! Tells a load of a vtable pointer from any other.

use memlens_model::TypeId;

use super::members::Step;
use super::{Fit, Namer};
use crate::flow::Load;

impl Namer<'_, '_> {
    /// The class that declares the vtable pointer which a load reads, if it reads one.
    pub fn vptr_owner(&self, load: Load) -> Option<TypeId> {
        let access = self.flow.accesses(load.instruction).iter().find(|each| each.address == load.address)?;
        let hit = self.accessed(load.instruction, access, load.size.into())?.hit;
        match hit.steps.last()? {
            Step::Member { record, name, .. } if name == "(vptr)" && hit.fit == Fit::Exact => Some(*record),
            _ => None,
        }
    }
}
