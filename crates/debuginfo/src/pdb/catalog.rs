//! Which record defines each name, where it was declared, and the lists of types.
//!
//! Types refer to a struct by a forward reference, which has only its name. C lets two structs share one: the
//! reference then stays a declaration.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashMapExt, HashSet};
use memlens_model::{RecordKind, TypeEntry, TypeQuery};
use rayon::prelude::*;

use super::ids::{GLOBALS, Id};
use super::leaves::{FIRST_INDEX, MODULE_SOURCE_LINE, SOURCE_LINE, Table, Tag};
use super::names::{RUST_ENUM, has_word, is_placeholder, last_part};
use super::shape::shape;
use super::{CodeView, primitives};

/// The kind of a symbol record that gives a type a name.
pub const TYPEDEF: u16 = 0x1108;

/// How many entries are said to share a unit, and so are read together.
const BATCH: usize = 512;

/// The first definition with each key, and whether all others agree with it.
type ByKey<'s> = HashMap<&'s [u8], (u32, bool)>;

pub struct Catalog<'s> {
    by_key: ByKey<'s>,
    /// The definitions, without copies.
    distinct: Vec<u32>,
    /// For each type, the ID that has its source line, or 0.
    lines: Vec<u32>,
}

/// The typedefs that are outside functions.
#[derive(Default)]
pub struct Typedefs {
    /// Their offsets among the global symbols.
    all: Vec<u32>,
    /// The first one of each anonymous type.
    pub naming: HashMap<u32, u32>,
}

impl<'s> Catalog<'s> {
    pub fn new(types: &Table<'s>, ids: &Table<'s>) -> Self {
        let ((by_key, distinct), lines) = rayon::join(|| definitions(types), || lines(types, ids));
        Self { by_key, distinct, lines }
    }

    pub fn definition(&self, forward: &Tag) -> Option<u32> {
        self.by_key.get(forward.key()).filter(|(_, is_sole)| *is_sole).map(|(index, _)| *index)
    }

    pub fn line_id(&self, index: u32) -> Option<u32> {
        self.lines.get(index.checked_sub(FIRST_INDEX)? as usize).copied()
    }
}

fn definitions<'s>(types: &Table<'s>) -> (ByKey<'s>, Vec<u32>) {
    let defined = |index| Some((index, types.tag(index).filter(|tag| !tag.is_forward)?.key()));
    let all: Vec<_> = types.indexes().into_par_iter().filter_map(defined).collect();
    let (mut by_key, mut distinct) = (HashMap::with_capacity(all.len()), Vec::new());
    // Only namesakes are compared.
    let (mut compared, mut shapes) = (HashSet::default(), HashSet::default());
    for (index, key) in all {
        match by_key.entry(key) {
            Entry::Vacant(place) => drop(place.insert((index, true))),
            Entry::Occupied(mut place) => {
                let (first, is_sole) = place.get_mut();
                if compared.insert(*first) {
                    shapes.insert((*first, shape(types, *first)));
                }
                if !shapes.insert((*first, shape(types, index))) {
                    continue;
                }
                *is_sole = false;
            }
        }
        distinct.push(index);
    }
    (by_key, distinct)
}

fn lines(types: &Table, ids: &Table) -> Vec<u32> {
    let mut lines = vec![0; types.indexes().len()];
    for id in ids.indexes().rev() {
        let record = ids.record(id).filter(|record| matches!(record.kind, SOURCE_LINE | MODULE_SOURCE_LINE));
        let index = record.and_then(|mut record| record.body.u32()?.checked_sub(FIRST_INDEX));
        if let Some(line) = index.and_then(|index| lines.get_mut(index as usize)) {
            *line = id;
        }
    }
    lines
}

impl<'s> CodeView<'s> {
    pub fn typedefs(&self) -> &Typedefs {
        self.typedefs.get_or_init(|| {
            let (mut typedefs, mut seen) = (Typedefs::default(), HashSet::default());
            for mut record in self.globals().filter(|record| record.kind == TYPEDEF) {
                let Some((index, name)) = record.body.u32().zip(record.body.text()) else { continue };
                let (index, tag) = self.resolve(index);
                // Compilers repeat the name of every record as a typedef.
                if tag.is_some_and(|tag| tag.name == name)
                    || is_placeholder(name)
                    || !seen.insert((name, index))
                {
                    continue;
                }
                typedefs.all.push(record.offset as u32);
                if tag.is_some_and(|tag| is_placeholder(tag.name)) {
                    typedefs.naming.entry(index).or_insert(record.offset as u32);
                }
            }
            typedefs
        })
    }

    pub fn select(&self, query: TypeQuery<'_>) -> Vec<TypeEntry> {
        let ids = match query {
            TypeQuery::Definitions | TypeQuery::Layouts => self.definitions(true, |_| true),
            TypeQuery::Copies(words) => self.definitions(true, |name| has_word(name, words)),
            TypeQuery::Everything => self.named(|_| true),
            TypeQuery::Named(words) => self.named(|name| has_word(name, words)),
            TypeQuery::Declared(words) => {
                let is_declared = |index: &u32| {
                    self.resolve(*index).1.is_some_and(|tag| tag.is_forward && has_word(tag.name, words))
                };
                let declared = self.types.indexes().into_par_iter().filter(is_declared);
                declared.map(|index| self.id(index, self.main_language())).collect()
            }
            TypeQuery::OfVariables(words) => self.scan(|reader, unit| {
                reader.variables(unit, |name| words.iter().any(|word| word.as_bytes() == last_part(name)))
            }),
            TypeQuery::OfAllVariables => self.scan(|reader, unit| {
                reader.variables(unit, |name| name != b"this" && !name.starts_with(b"__"))
            }),
        };
        let entry = |(place, id): (usize, Id)| TypeEntry {
            id: self.pack(id),
            unit: (place / BATCH) as u32,
            language: id.language,
        };
        ids.into_iter().enumerate().map(entry).collect()
    }

    /// The records and enums that have a name, or with `typedefs` are given one by a typedef.
    fn definitions(&self, typedefs: bool, wanted: impl Fn(&[u8]) -> bool + Sync) -> Vec<Id> {
        let naming = &self.typedefs().naming;
        let listed = |index: &u32| {
            let tag = self.types.tag(*index).filter(|tag| wanted(tag.name))?;
            let is_variant = tag.name.starts_with(RUST_ENUM) && tag.kind != Some(RecordKind::Union);
            let is_named = !is_placeholder(tag.name) || typedefs && naming.contains_key(index);
            (is_named && !is_variant).then(|| self.id(*index, self.main_language()))
        };
        self.catalog.distinct.par_iter().filter_map(listed).collect()
    }

    /// The definitions, typedefs and scalars with some names.
    fn named(&self, wanted: impl Fn(&[u8]) -> bool + Sync) -> Vec<Id> {
        let mut ids = self.definitions(false, &wanted);
        for &offset in &self.typedefs().all {
            let named = self.typed_name(GLOBALS, offset).filter(|(_, name)| wanted(name));
            ids.extend(
                named.map(|(ty, _)| Id::symbol(GLOBALS, offset, self.id(ty, self.main_language()).language)),
            );
        }
        let mut seen = HashSet::default();
        for language in self.producers.iter().map(|producer| producer.language) {
            let named = primitives::ALL.iter().map(|each| (each.index, each.name(language)));
            let listed =
                named.filter(|(_, name)| !name.is_empty() && wanted(name.as_bytes()) && seen.insert(*name));
            ids.extend(listed.map(|(index, _)| self.id(index, language)));
        }
        ids
    }
}
