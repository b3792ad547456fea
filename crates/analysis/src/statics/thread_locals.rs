//! Types for the thread-locals that debug info describes without a place.
//!
//! On AArch64 gcc 12 and clang 19 give no location for one, nor does gcc on RISC-V, so its symbol
//! is matched by name and size.

use memlens_model::{Arch, DebugInfo, Name, TypeId, TypeKind, TypeQuery};

use super::{Statics, paths};
use crate::Types;

/// What debug info has for a symbol.
pub(crate) struct Match {
    pub ty: TypeId,
    variable: TypeId,
    /// Whether the symbol tells this variable from the others of its name and type.
    is_certain: bool,
    /// Its function, where the symbol does not say.
    function: Option<String>,
}

/// The match for each of some thread-locals' symbols, given with their sizes. Empty if none is needed.
pub(crate) fn match_unplaced(
    debug: &dyn DebugInfo,
    arch: Arch,
    symbols: &[(&Name, u64)],
) -> Vec<Option<Match>> {
    if symbols.is_empty() || !matches!(arch, Arch::Aarch64 | Arch::RiscV) {
        return Vec::new();
    }
    let names: Vec<_> = symbols.iter().map(|(symbol, _)| paths::from_symbol(symbol)).collect();
    let words: Vec<_> = names.iter().map(|(_, name)| paths::own(name)).collect();
    let types = Types::new(debug);
    let variables = debug.types(TypeQuery::OfVariables(&words)).into_iter().filter_map(|entry| {
        let TypeKind::Alias(ty) = types.get(entry.id).kind else { return None };
        Some((types.name(entry.id)?, entry.id, ty))
    });
    let variables: Vec<_> = variables.collect();
    let matches = symbols.iter().zip(&names).map(|(&(symbol, size), (function, name))| {
        let path =
            function.as_ref().map_or_else(|| name.to_string(), |function| format!("{function}::{name}"));
        // gcc's symbol for a static in a C function is `name.N`, which does not say what function.
        let is_local = function.is_none() && symbol.contains('.');
        let is_named = |name: &str| {
            if is_local { name.contains("::") && paths::own(name) == path } else { name == path }
        };
        let fitting: Vec<_> = variables
            .iter()
            .filter(|(name, _, ty)| is_named(name) && types.size(*ty) == Some(size))
            .collect();
        let &&(ref name, variable, ty) = fitting.first()?;
        let is_certain = !is_local || fitting.len() == 1;
        let function = name
            .rsplit_once("::")
            .filter(|_| is_local && is_certain)
            .map(|(function, _)| function.to_owned());
        fitting.iter().all(|(.., other)| types.spell(*other) == types.spell(ty)).then_some(Match {
            ty,
            variable,
            is_certain,
            function,
        })
    });
    matches.collect()
}

impl Statics<'_, '_> {
    pub(super) fn type_thread_locals(&mut self) {
        let (binary, Some(debug)) = (self.binary, self.debug) else { return };
        let untyped = self.list.iter_mut().filter(|each| {
            each.ty.is_none()
                && each.symbol.is_some()
                && binary.section(each.extent.section).is_thread_local()
        });
        let untyped: Vec<_> = untyped.collect();
        let symbols: Vec<_> =
            untyped.iter().filter_map(|each| Some((each.symbol.as_ref()?, each.extent.size))).collect();
        let matches = match_unplaced(debug, binary.target.arch, &symbols);
        let types = Types::new(debug);
        for (each, found) in untyped.into_iter().zip(matches) {
            let Some(Match { ty, variable, is_certain, function }) = found else { continue };
            (each.ty, each.language) = (Some(ty), types.get(variable).producer.language);
            if is_certain {
                each.declared = types.declared(variable);
            }
            each.function = function.map(Name::from).or(each.function.take());
        }
    }
}
