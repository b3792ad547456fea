//! Types for the thread-locals that debug info describes without a place.
//!
//! On AArch64 gcc 12 and clang 19 give no location for one, nor does gcc on RISC-V, so its symbol
//! is matched by name and size.

use memlens_model::{Arch, TypeKind, TypeQuery};

use super::{Static, Statics, paths};
use crate::Types;

impl Statics<'_, '_> {
    pub(super) fn type_thread_locals(&mut self) {
        let binary = self.binary;
        let Some(debug) = self.debug.filter(|_| matches!(binary.target.arch, Arch::Aarch64 | Arch::RiscV))
        else {
            return;
        };
        let lacks_type =
            |each: &&mut Static| each.ty.is_none() && binary.section(each.extent.section).is_thread_local();
        let untyped: Vec<_> = self.list.iter_mut().filter(lacks_type).collect();
        if untyped.is_empty() {
            return;
        }
        let words: Vec<_> = untyped.iter().map(|each| paths::own(&each.name)).collect();
        let types = Types::new(debug);
        let variables = debug.types(TypeQuery::OfVariables(&words)).into_iter().filter_map(|entry| {
            let TypeKind::Alias(ty) = types.get(entry.id).kind else { return None };
            Some((types.name(entry.id)?, entry.id, ty))
        });
        let variables: Vec<_> = variables.collect();
        for each in untyped {
            let (path, size) = (each.path().into_owned(), Some(each.extent.size));
            // gcc's symbol for a static in a C function is `name.N`, which does not say what function.
            let is_local =
                each.function.is_none() && each.symbol.as_ref().is_some_and(|symbol| symbol.contains('.'));
            let is_named = |name: &str| {
                if is_local { name.contains("::") && paths::own(name) == path } else { name == path }
            };
            let fitting: Vec<_> =
                variables.iter().filter(|(name, _, ty)| is_named(name) && types.size(*ty) == size).collect();
            if let Some(&&(ref name, variable, ty)) = fitting.first()
                && fitting.iter().all(|(.., other)| types.spell(*other) == types.spell(ty))
            {
                (each.ty, each.language) = (Some(ty), types.get(variable).producer.language);
                if !is_local || fitting.len() == 1 {
                    each.declared = types.declared(variable);
                }
                if is_local && fitting.len() == 1 {
                    each.function = name.rsplit_once("::").map(|(function, _)| function.to_owned().into());
                }
            }
        }
    }
}
