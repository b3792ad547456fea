//! Where virtual calls go: to one slot of the vtable of each class that may derive from the static one.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use memlens_model::{Address, BinaryKind, DebugInfo, Platform, Role, Symbol, TypeEntry, TypeId, TypeQuery};

use super::Gap;
use super::arrays::Item;
use super::body::{Body, Call, Key};
use crate::catalog::map_types;
use crate::functions::{CodeMap, Functions, Listed};
use crate::{Types, demangle, names};

/// More classes than any has among its bases.
const MOST_BASES: usize = 256;

/// The names of a class and its bases, unless some of these are defined nowhere.
type Lineage = Option<Vec<String>>;

/// Each function that a slot can hold, with its vtable; `None` if a vtable is not all there.
type Overriders<'f> = Option<Vec<(Key<'f>, Address)>>;

/// Which vtables are of classes that may derive from which, by their places in the list of them.
#[derive(Default)]
struct Families {
    by_base: HashMap<String, Vec<usize>>,
    /// Those with a base that is defined nowhere.
    open: Vec<usize>,
    /// Those whose classes are not described.
    undescribed: Vec<usize>,
}

/// The function in each word of a vtable, and the words at which its tables start.
struct Contents<'f> {
    slots: Vec<Option<Key<'f>>>,
    starts: Vec<usize>,
}

pub(super) struct Vtables<'f, 'a> {
    /// Each with the name of its class.
    tables: Vec<(&'f Symbol<'a>, String)>,
    families: Option<Families>,
    /// What has been read of each of `tables`.
    contents: HashMap<usize, Option<Contents<'f>>>,
    known: HashMap<(String, u64), Overriders<'f>>,
}

impl<'f, 'a> Vtables<'f, 'a> {
    /// Other files derive from a library's classes, so only a program has all the vtables.
    /// Symbols tell where they are, so none count if `ld -x` or `strip -x` has taken the local ones.
    pub fn new(functions: &'f Functions<'a>) -> Self {
        let code = &functions.code;
        let is_program = matches!(code.binary.kind, BinaryKind::Executable | BinaryKind::PositionIndependent);
        let is_table =
            |symbol: &&Symbol| is_program && ["_ZTV", "_ZTC"].iter().any(|tag| symbol.name.starts_with(tag));
        let class = |symbol: &Symbol| names::key(demangle(&symbol.name).trim_start_matches("vtable for "));
        let mut tables: Vec<_> =
            code.symbols().iter().filter(is_table).map(|symbol| (symbol, class(symbol))).collect();
        let lost_symbol = |each: &Listed| each.unit.is_some() && code.symbols_at(each.code.start).is_empty();
        if !tables.is_empty() && functions.all().iter().any(lost_symbol) {
            tables.clear();
        }
        Self { tables, families: None, contents: HashMap::default(), known: HashMap::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    /// Turns each virtual call of a body into calls, or else into a gap.
    pub fn resolve(&mut self, functions: &'f Functions<'a>, body: &mut Body<'f>) {
        for call in std::mem::take(&mut body.virtual_calls) {
            let slot = (call.class, call.offset);
            if !self.known.contains_key(&slot) {
                let found = self.overriders(functions, &slot.0, slot.1);
                self.known.insert(slot.clone(), found);
            }
            let bytes = call.bytes;
            match self.known[&slot].as_ref().filter(|found| !found.is_empty()) {
                Some(found) => body.calls.extend(found.iter().map(|&(to, table)| Call::One {
                    to,
                    bytes,
                    table: Some(table),
                })),
                None => body.gaps.push(Gap::Unresolved { at: call.at, bytes }),
            }
        }
    }

    fn overriders(&mut self, functions: &'f Functions<'a>, class: &str, offset: u64) -> Overriders<'f> {
        let (code, debug) = (&functions.code, functions.debug?);
        // Apple's programs are all linked dynamically, with the loader's tables in no section.
        let is_dynamic = code.binary.target.platform == Platform::Apple
            || code.binary.sections.iter().any(|section| section.role == Role::Linking);
        if is_dynamic && is_of_runtime(class) {
            return None;
        }
        let families = &*self.families.get_or_insert_with(|| Families::new(debug, &self.tables));
        let may_derive = |index: &&usize| {
            let name = &self.tables[**index].1;
            is_of_runtime(class) || !is_of_runtime(name) || name.contains('<')
        };
        let derived = families.by_base.get(class).into_iter().flatten().chain(&families.open);
        let derived: BTreeSet<_> = derived.chain(families.undescribed.iter().filter(may_derive)).collect();
        let slot = (offset / u64::from(code.binary.target.pointer_size)) as usize;
        let mut found = Vec::new();
        for &index in derived {
            let table = self.tables[index].0;
            let Contents { slots, starts } =
                self.contents.entry(index).or_insert_with(|| Contents::read(functions, table)).as_ref()?;
            let held = starts.iter().filter_map(|start| *slots.get(start.checked_add(slot)?)?);
            found.extend(held.filter(|&key| !is_placeholder(code, key)).map(|key| (key, table.address)));
        }
        Some(found)
    }
}

impl Families {
    fn new(debug: &dyn DebugInfo, tables: &[(&Symbol, String)]) -> Self {
        let (lineages, mut families) = (lineages(debug), Self::default());
        for (index, (_, name)) in tables.iter().enumerate() {
            match lineages.get(name) {
                None => families.undescribed.push(index),
                Some(all) if all.contains(&None) => families.open.push(index),
                Some(all) => {
                    for base in all.iter().flatten().flatten() {
                        families.by_base.entry(base.clone()).or_default().push(index);
                    }
                }
            }
        }
        families
    }
}

impl<'f> Contents<'f> {
    /// There are none if the vtable is not all there.
    fn read(functions: &'f Functions, table: &Symbol) -> Option<Self> {
        let code = &functions.code;
        let word = u64::from(code.binary.target.pointer_size);
        let fixups = code.memory.fixups(table.address, table.size);
        let size = table.size.min(code.memory.section_at(table.address)?.1.file_size());
        if size == 0 || fixups.iter().any(|fixup| fixup.value == memlens_model::FixupValue::Copy) {
            return None;
        }
        let function_at = |index: u64| {
            let item = Item::at(code, table.address.plus(index * word), word as u32)?;
            Key::of(functions, item).filter(|&key| item != Item::Number(0) && is_function(functions, key))
        };
        let slots: Vec<_> = (0..size / word).map(function_at).collect();
        // A class with several bases has several tables in one. Each starts after words that are no functions.
        let starts = (2..slots.len()).filter(|&start| slots[start - 2..start] == [None, None]).collect();
        Some(Self { slots, starts })
    }
}

fn is_of_runtime(class: &str) -> bool {
    ["std::", "__cxxabiv1::", "__gnu_cxx::"].iter().any(|namespace| class.starts_with(namespace))
}

/// Firmware keeps type info among its code, and a program may import that too.
fn is_function(functions: &Functions, key: Key) -> bool {
    match key {
        Key::Import(symbol) => !symbol.starts_with("_ZTI"),
        _ => key
            .address()
            .is_some_and(|address| functions.at(address).is_some_and(|each| each.code.start == address)),
    }
}

/// Whether it only ends a program that has called a pure virtual function.
fn is_placeholder(code: &CodeMap, key: Key) -> bool {
    const SYMBOL: &str = "__cxa_pure_virtual";
    key == Key::Import(SYMBOL)
        || key
            .address()
            .is_some_and(|address| matches!(code.symbols_at(address), [only] if only.name == SYMBOL))
}

/// The lineage of each class, by its name.
fn lineages(debug: &dyn DebugInfo) -> HashMap<String, Vec<Lineage>> {
    let named = |types: &Types<'_>, entry: TypeEntry| {
        Some((names::key(&types.name(entry.id)?), lineage(types, entry.id)))
    };
    let mut all: HashMap<_, Vec<_>> = HashMap::default();
    for (name, lineage) in map_types(debug, &debug.types(TypeQuery::Definitions), named) {
        all.entry(name).or_default().push(lineage);
    }
    all
}

fn lineage(types: &Types<'_>, class: TypeId) -> Lineage {
    let (mut open, mut seen, mut found) = (vec![class], HashSet::default(), Vec::new());
    while let Some(id) = open.pop().map(|id| types.peel(id).0) {
        if seen.insert(id) {
            found.extend(types.name(id).map(|name| names::key(&name)));
            open.extend(
                types.layout(id).filter(|_| seen.len() <= MOST_BASES)?.bases.iter().map(|base| base.ty),
            );
        }
    }
    Some(found)
}
