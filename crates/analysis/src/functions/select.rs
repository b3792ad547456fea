//! Finds the functions that a typed name stands for.
//!
//! Symbols answer nearly every name at once. Only if none does is all debug info read, for names that
//! symbols spell otherwise and for functions that were inlined.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use memlens_model::{Address, Name, Symbol, SymbolKind, UnitId};
use rayon::prelude::*;

use super::{Functions, Listed, Reader};
use crate::demangle;
use crate::names::{Pattern, Rank, best};

/// A function that a typed name leads to.
#[derive(Clone, Debug)]
pub struct Match<'f> {
    /// The function.
    pub function: &'f Listed,
    /// How the name leads to it.
    pub relation: Relation,
}

/// How a typed name leads to a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It is the function's own.
    Own,
    /// The function of this name has no code of its own: it shares this one's.
    SameCode(String),
    /// The function of this name has no code of its own: it was inlined into this one.
    Inlined(String),
}

impl<'a> Functions<'a> {
    /// The functions that best match a name, a symbol, a glob or an address, by address.
    pub fn matching(&self, pattern: &Pattern) -> Vec<Match<'_>> {
        if let Some(address) = pattern.address() {
            let function = self.holding(address).filter(|_| self.code.binary.kind.is_linked());
            return function
                .map(|function| Match { function, relation: Relation::Own })
                .into_iter()
                .collect();
        }
        let mut found = self.by_symbol(pattern);
        if found.is_empty() {
            found = self.by_debug_info(pattern);
        }
        found.sort_by_key(|each| (each.function.code.start, each.relation != Relation::Own));
        found.dedup_by_key(|each| each.function.code.start);
        found
    }

    /// The name of each function that has a symbol.
    pub fn names(&self) -> Vec<Name<'_>> {
        self.function_symbols()
            .filter(|symbol| self.at(symbol.address).is_some())
            .map(|symbol| demangle(&symbol.name))
            .collect()
    }

    fn function_symbols(&self) -> impl ParallelIterator<Item = &Symbol<'a>> {
        let is_code = |symbol: &Symbol| self.code.binary.section(symbol.section).permissions.execute;
        self.code.symbols.par_iter().filter(move |symbol| symbol.kind != SymbolKind::Data && is_code(symbol))
    }

    /// The function that holds an address in any of its parts.
    pub fn holding(&self, address: Address) -> Option<&Listed> {
        let is_cold = |function: &&Listed| function.cold.as_ref().is_some_and(|cold| cold.contains(&address));
        self.at(address).or_else(|| self.list.iter().find(is_cold))
    }

    fn by_symbol(&self, pattern: &Pattern) -> Vec<Match<'_>> {
        // Mangling keeps words whole, except those of operators and some in the standard library.
        let word = pattern.stem().filter(|word| !pattern.is_glob() && !word.starts_with("operator"));
        let word = word.filter(|word| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        let ranked = self.function_symbols().filter_map(|symbol| {
            let (mut rank, function) = if symbol.name == pattern.text() {
                (Rank::Exact, self.holding(symbol.address)?)
            } else if word.is_none_or(|word| symbol.name.contains(word)) {
                let rank = rank(pattern, &demangle(&symbol.name))?;
                (rank, self.at(symbol.address).filter(|function| function.code.start == symbol.address)?)
            } else {
                return None;
            };
            // rustc makes a `main` without debug info, which only starts the runtime for the program's own.
            if symbol.name == "main" && function.unit.is_none() {
                rank = Rank::Glob;
            }
            Some((rank, (symbol, function)))
        });
        let reader = Reader::new(self);
        let relate = |(symbol, function): (&Symbol, _)| {
            let name = demangle(&symbol.name);
            let is_shared = self.code.symbols_at(symbol.address).len() > 1 && !pattern.is_glob();
            let own = is_shared.then(|| reader.heading(function).symbol).flatten();
            let is_other = own.is_some_and(|own| demangle(&own) != name);
            Match {
                function,
                relation: if is_other { Relation::SameCode(name.into_owned()) } else { Relation::Own },
            }
        };
        best(ranked.collect::<Vec<_>>()).into_iter().map(relate).collect()
    }

    fn by_debug_info(&self, pattern: &Pattern) -> Vec<Match<'_>> {
        let units: HashSet<_> = self.list.iter().filter_map(|function| function.unit).collect();
        let mut units: Vec<_> = units.into_iter().collect();
        units.sort_unstable();
        let found: Vec<_> = units.par_iter().flat_map_iter(|&unit| self.in_unit(pattern, unit)).collect();
        let (own, inlined): (Vec<_>, _) =
            found.into_iter().partition(|(_, each)| each.relation == Relation::Own);
        best(if own.is_empty() { inlined } else { own })
    }

    fn in_unit(&self, pattern: &Pattern, unit: UnitId) -> Vec<(Rank, Match<'_>)> {
        let Some(reader) = self.debug.map(|debug| debug.reader()) else { return Vec::new() };
        let entries: HashMap<_, _> =
            reader.functions(unit).iter().map(|entry| (entry.id, &entry.ranges[0])).collect();
        let mut pairs = reader.inlinings(unit);
        pairs.extend(reader.functions(unit).iter().map(|entry| (entry.id, entry.id)));
        let mut found = Vec::new();
        for callers in pairs.chunk_by(|a, b| a.0 == b.0) {
            let callee = callers[0].0;
            let Some(name) = reader.function_name(callee) else { continue };
            let Some(rank) = pattern.rank(&name) else { continue };
            for (_, caller) in callers {
                let relation =
                    if *caller == callee { Relation::Own } else { Relation::Inlined(name.to_string()) };
                // Discarded functions all claim address 0.
                let is_real =
                    |code: &Range<Address>, function: &Listed| code.start.0 != 0 || function.code == *code;
                let function = entries
                    .get(caller)
                    .and_then(|code| self.at(code.start).filter(|function| is_real(code, function)));
                found.extend(function.map(|function| (rank, Match { function, relation })));
            }
        }
        found
    }
}

/// How well a demangled symbol matches, as it is or as people call it.
fn rank(pattern: &Pattern, name: &str) -> Option<Rank> {
    pattern.rank(name).or_else(|| pattern.rank(&as_called(name)?))
}

/// A Rust function as a call spells it: `Point::fmt` for `<Point as Display>::fmt`.
fn as_called(name: &str) -> Option<String> {
    let Some(rest) = name.strip_prefix('<') else {
        return name.contains("::<").then(|| name.replace("::<", "<"));
    };
    let (mut depth, mut type_end) = (0usize, None);
    for (at, byte) in rest.bytes().enumerate() {
        match byte {
            b'<' => depth += 1,
            b'>' if rest[..at].ends_with('-') => {}
            b'>' if depth > 0 => depth -= 1,
            b'>' => {
                let owner = rest[..type_end.unwrap_or(at)].trim_start_matches('&').trim_start_matches("mut ");
                return Some([owner, &rest[at + 1..]].concat().replace("::<", "<"));
            }
            b' ' if depth == 0 && rest[at..].starts_with(" as ") => type_end = Some(at),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn rust_methods_go_by_their_types() {
        for (symbol, called) in [
            ("<app::Point as core::fmt::Display>::fmt", Some("app::Point::fmt")),
            ("<&mut app::Ring<fn() -> u8> as app::Sink<u8>>::put", Some("app::Ring<fn() -> u8>::put")),
            ("<app::Point>::scale::<f32>", Some("app::Point::scale<f32>")),
            ("app::main", None),
        ] {
            assert_eq!(super::as_called(symbol).as_deref(), called);
        }
    }
}
