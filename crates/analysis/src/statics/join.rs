//! Joins the variables of the debug info with the symbols of the linker.
//!
//! A variable takes the symbol at its address that mentions its name, or else one of its size.
//! The symbol then gives the section and the size, which for a flexible array exceeds the type's.
//! Where a symbol has only the room up to the next one, the type gives the size.

use std::ops::Range;

use foldhash::HashSet;
use memlens_model::{
    Address, Arch, Binary, FileMemory, Role, Section, SectionId, StaticPlace, StaticVariable, Symbol,
};
use rayon::prelude::*;

use super::claims::Extent;
use super::{Static, StaticKind, paths};

/// How many symbols at one address are tried for a variable.
const MAX_ALIASES: usize = 256;

/// Whether a place is thread-local, and its address.
type Key = (bool, Address);

struct Join<'j, 'a> {
    binary: &'j Binary<'a>,
    thread_block: Range<Address>,
    /// The data symbols, sorted by their keys.
    symbols: Vec<(Key, Symbol<'a>)>,
    /// For each symbol, the variable that took it.
    variables: Vec<Option<StaticVariable<'a>>>,
}

/// One static for each symbol and each variable that is in the program. `sizes` measures variables' types.
pub(super) fn join<'a>(
    binary: &Binary<'a>,
    memory: &FileMemory,
    symbols: Vec<Symbol<'a>>,
    variables: Vec<StaticVariable<'a>>,
    sizes: impl Fn(&[StaticVariable<'a>]) -> Vec<Option<u64>>,
) -> Vec<Static<'a>> {
    let keyed =
        |symbol: Symbol<'a>| ((binary.section(symbol.section).is_thread_local(), symbol.address), symbol);
    let mut symbols: Vec<_> = symbols.into_iter().map(keyed).collect();
    symbols.par_sort_by_key(|(key, _)| *key);
    let ends = binary.sections.iter().filter(|section| section.is_thread_local()).map(Section::end);
    let thread_block = binary.thread_block().unwrap_or_default()..ends.max().unwrap_or_default();
    let mut join = Join { binary, thread_block, variables: vec![None; symbols.len()], symbols };

    let mut seen = HashSet::default();
    let mut strays: Vec<_> = variables.into_iter().filter_map(|variable| join.by_name(variable)).collect();
    strays.retain(|variable| {
        !join.was_discarded(variable, memory)
            && seen.insert((variable.place, variable.name.clone(), variable.function.clone()))
    });
    let mut without_symbol = Vec::new();
    for (size, variable) in sizes(&strays).into_iter().zip(strays) {
        let (thread_local, address) = join.key(&variable);
        let fits = |symbol: &Symbol| {
            size.is_some_and(|size| {
                size == symbol.size || symbol.size_is_bound && (1..symbol.size).contains(&size)
            })
        };
        if let Some(index) =
            join.at(&variable).find(|&i| join.variables[i].is_none() && fits(&join.symbols[i].1))
        {
            join.variables[index] = Some(variable);
        } else if let Some(section) = join.section_at((thread_local, address), memory) {
            without_symbol.push(described(Extent::new(section, address, size.unwrap_or(0)), variable));
        }
    }
    join.tighten_bounds(sizes);
    let pairs = join.symbols.into_par_iter().zip(join.variables);
    let mut statics: Vec<_> = pairs.map(|((_, symbol), variable)| of_symbol(symbol, variable)).collect();
    statics.append(&mut without_symbol);
    statics
}

impl<'a> Join<'_, 'a> {
    fn key(&self, variable: &StaticVariable) -> Key {
        match variable.place {
            StaticPlace::Address(address) => (false, address),
            StaticPlace::ThreadLocal(offset) => {
                let Range { start, end } = self.thread_block;
                // With -gsplit-dwarf, gcc 12 gives the address in the pattern in place of the offset.
                let is_address = offset >= end.0 - start.0 && (start..end).contains(&Address(offset));
                (true, if is_address { Address(offset) } else { start.plus(offset) })
            }
        }
    }

    /// The indexes of the symbols at a variable's place.
    fn at(&self, variable: &StaticVariable) -> impl Iterator<Item = usize> + Clone + use<> {
        let key = self.key(variable);
        let first = self.symbols.partition_point(|(other, _)| *other < key);
        first
            ..first
                + self.symbols[first..]
                    .iter()
                    .take(MAX_ALIASES)
                    .take_while(|(other, _)| *other == key)
                    .count()
    }

    /// Gives a variable the symbol that has its name, and hands it back if there is none.
    fn by_name(&mut self, variable: StaticVariable<'a>) -> Option<StaticVariable<'a>> {
        let Some(name) = &variable.name else { return Some(variable) };
        let own = paths::own(name);
        let mut named = self.at(&variable).filter(|&index| mentions(&self.symbols[index].1.name, own));
        // Every unit that uses an inline variable or a common one describes it.
        let is_copy = |index: usize| {
            let other = self.variables[index].as_ref();
            other.is_some_and(|other| (&other.name, &other.function) == (&variable.name, &variable.function))
        };
        match named.clone().find(|&index| self.variables[index].is_none()) {
            Some(index) => self.variables[index] = Some(variable),
            None if named.any(is_copy) => {}
            None => return Some(variable),
        }
        None
    }

    /// Takes the padding off the symbols whose variables tell how much of their room they use.
    fn tighten_bounds(&mut self, sizes: impl Fn(&[StaticVariable<'a>]) -> Vec<Option<u64>>) {
        let bounded =
            self.symbols.iter_mut().zip(&self.variables).filter(|((_, symbol), _)| symbol.size_is_bound);
        let (symbols, variables): (Vec<_>, Vec<_>) =
            bounded.filter_map(|((_, symbol), variable)| Some((symbol, variable.clone()?))).unzip();
        for (symbol, size) in symbols.into_iter().zip(sizes(&variables)) {
            symbol.size = size.map_or(symbol.size, |size| size.min(symbol.size));
            symbol.size_is_bound = size.is_none();
        }
    }

    /// Linkers leave the variables that they drop at address 0 or a small offset from it.
    fn was_discarded(&self, variable: &StaticVariable, memory: &FileMemory) -> bool {
        match variable.place {
            StaticPlace::ThreadLocal(offset) => offset == 0 && self.at(variable).next().is_some(),
            StaticPlace::Address(address) => {
                let holds_no_variables = |(_, section): (_, &Section)| {
                    matches!(section.role, Role::Linking | Role::Notes | Role::Stubs)
                };
                // wasm-ld gives them the last address, and a library of its making starts at 0.
                address.0 == 0 && self.binary.target.arch != Arch::Wasm
                    || memory.section_at(address).is_none_or(holds_no_variables)
            }
        }
    }

    fn section_at(&self, (thread_local, address): Key, memory: &FileMemory) -> Option<SectionId> {
        let found = match thread_local {
            true => self.binary.each_section().find(|(_, s)| s.is_thread_local() && s.contains(address)),
            false => memory.section_at(address),
        };
        found.map(|(id, _)| id)
    }
}

fn mentions(symbol: &str, name: &str) -> bool {
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R") || symbol.starts_with('?');
    // A PDB has only the qualified name of what is not public.
    symbol.rsplit("::").next() == Some(name)
        || symbol.split('.').any(|part| part == name)
        || is_mangled && symbol.contains(name)
}

fn of_symbol<'a>(symbol: Symbol<'a>, variable: Option<StaticVariable<'a>>) -> Static<'a> {
    let extent = Extent::new(symbol.section, symbol.address, symbol.size);
    let base = match variable {
        // clang files the static of a function that it always inlines under one without a name.
        Some(variable) if variable.function.as_deref() == Some("(anonymous)") => {
            let function = paths::from_symbol(&symbol.name).0.or(variable.function);
            described(extent, StaticVariable { function, ..variable })
        }
        Some(variable) => described(extent, variable),
        None => {
            let (function, name) = paths::from_symbol(&symbol.name);
            Static { name, function, ..Static::bare(StaticKind::Variable, extent) }
        }
    };
    Static {
        symbol: Some(symbol.name),
        size_is_bound: symbol.size_is_bound,
        global: symbol.global,
        unit: symbol.file,
        ..base
    }
}

fn described(extent: Extent, variable: StaticVariable<'_>) -> Static<'_> {
    let kind = if variable.name.is_some() { StaticKind::Variable } else { StaticKind::Literal };
    Static {
        name: variable.name.map(paths::without_storage).unwrap_or_default(),
        function: variable.function,
        ty: Some(variable.ty),
        whole: variable.whole,
        narrowed: variable.narrowed,
        private_to: variable.private_to,
        declared: variable.declared,
        language: variable.language,
        ..Static::bare(kind, extent)
    }
}
