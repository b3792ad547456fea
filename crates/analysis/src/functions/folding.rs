//! Functions that share their code: aliases, and those that a compiler or a linker has folded into one.

use foldhash::HashSet;
use memlens_model::{Name, SymbolKind};

use super::{Functions, Listed};
use crate::demangle;
use crate::statics::own_name;

impl Functions<'_> {
    /// Whether a function's code goes by several names.
    pub(crate) fn is_shared(&self, function: &Listed) -> bool {
        !self.shared_names(function).is_empty()
    }

    /// How many functions have been folded into another. Unlike an alias, each has a definition of its own.
    pub fn folded(&self) -> usize {
        let shared: Vec<_> =
            self.all().iter().map(|each| self.shared_names(each)).filter(|names| !names.is_empty()).collect();
        let wanted: HashSet<_> = shared.iter().flatten().map(|name| bare(name)).collect();
        let debug = self.debug.filter(|_| !wanted.is_empty());
        let defined =
            debug.and_then(|debug| debug.defined_functions(&|name| wanted.contains(without_arguments(name))));
        let defined: Option<HashSet<_>> =
            defined.as_ref().map(|names| names.iter().map(|name| without_arguments(name)).collect());
        let is_defined = |name: &&Name| defined.as_ref().is_none_or(|defined| defined.contains(bare(name)));
        shared.iter().map(|names| names.iter().filter(is_defined).count().saturating_sub(1)).sum()
    }

    /// The names of a function's code, if it has several.
    fn shared_names(&self, function: &Listed) -> HashSet<Name<'_>> {
        let symbols @ [_, _, ..] = self.code.symbols_at(function.code.start) else {
            return HashSet::default();
        };
        let functions = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        // A constructor has two symbols, and gcc adds `name.localalias`.
        let names: HashSet<_> =
            functions.map(|symbol| demangle(symbol.name.trim_end_matches(".localalias"))).collect();
        if names.len() > 1 { names } else { HashSet::default() }
    }
}

/// A name without its scopes and its template arguments, which debug info spells in its own way.
fn bare(name: &str) -> &str {
    without_arguments(own_name(name))
}

fn without_arguments(name: &str) -> &str {
    name.split_once('<').map_or(name, |(start, _)| start)
}
