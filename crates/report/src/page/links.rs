//! Where names lead. That of a type leads through pointers, arrays, qualifiers and typedefs to a record or an
//! enum, and an address leads to the static that holds it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use memlens_analysis::Types;
use memlens_analysis::catalog::map_types;
use memlens_model::{Address, DebugInfo, Language, TypeEntry, TypeKind, TypeQuery};
use serde::Serialize;

use crate::layout::{TypeReport, type_label};

/// How many pointers, arrays and typedefs a name is followed through. Typedefs of different units can form a loop.
const MAX_STEPS: usize = 32;

const PREFIXES: [&str; 12] = [
    "&mut ",
    "&",
    "*const ",
    "*mut ",
    "const ",
    "volatile ",
    "restrict ",
    "_Atomic ",
    "struct ",
    "union ",
    "enum ",
    "class ",
];
const SUFFIXES: [&str; 6] = ["*", "&", " const", "*const", "*volatile", "*restrict"];

/// A type as the page writes it.
#[derive(Serialize)]
pub struct TypeName {
    /// Its short name.
    pub text: String,
    /// The full name of the type that it leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

/// The types and statics that names can lead to.
#[derive(Default)]
pub struct Links {
    /// Each with whether a name has led to it.
    targets: HashMap<String, AtomicBool>,
    typedefs: HashMap<String, String>,
    /// The keys of statics, by address.
    statics: Vec<(Range<Address>, String)>,
}

impl Links {
    /// Links to these types, and from the program's typedefs.
    pub fn new(debug: &dyn DebugInfo, reports: &[TypeReport]) -> Self {
        let typedef = |types: &Types<'_>, entry: TypeEntry| {
            let TypeKind::Alias(target) = types.get(entry.id).kind else { return None };
            Some((types.name(entry.id)?.into_owned(), types.spell(target).to_string()))
        };
        let mut typedefs = HashMap::<String, String>::default();
        for (name, target) in map_types(debug, &debug.types(TypeQuery::Everything), typedef) {
            // A name that means different things in different units leads nowhere.
            let known = typedefs.entry(name).or_insert_with(|| target.clone());
            if *known != target {
                known.clear();
            }
        }
        let targets = reports.iter().map(|report| (report.name.clone(), false.into())).collect();
        Self { targets, typedefs, statics: Vec::new() }
    }

    /// The name of a type that is spelled so.
    pub fn name(&self, spelling: &str, language: Language) -> TypeName {
        TypeName { text: type_label(spelling, language).into_owned(), link: self.follow(spelling, language) }
    }

    /// Whether a name has led to this type.
    pub fn was_followed(&self, name: &str) -> bool {
        self.targets.get(name).is_some_and(|followed| followed.load(Ordering::Relaxed))
    }

    pub(crate) fn set_statics(&mut self, statics: Vec<(Range<Address>, String)>) {
        self.statics = statics;
        self.statics.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
    }

    /// The key of the static that holds an address.
    pub(crate) fn static_at(&self, address: Address) -> Option<&str> {
        let before = &self.statics[..self.statics.partition_point(|(bytes, _)| bytes.start <= address)];
        before.last().filter(|(bytes, _)| bytes.contains(&address)).map(|(_, key)| key.as_str())
    }

    fn follow<'s>(&'s self, mut spelling: &'s str, language: Language) -> Option<String> {
        // In C, `struct node` and the typedef `node` need not be the same.
        let mut is_tag = false;
        for _ in 0..MAX_STEPS {
            let typedef = self.typedefs.get(spelling).filter(|target| !is_tag && !target.ends_with("{...}"));
            let typedef = typedef.filter(|target| language == Language::C || *target != spelling);
            if let (Some(followed), None) = (self.targets.get(spelling), typedef) {
                followed.store(true, Ordering::Relaxed);
                return Some(spelling.to_owned());
            }
            is_tag = ["struct ", "union ", "enum "].iter().any(|keyword| spelling.starts_with(keyword))
                || is_tag && typedef.is_none();
            spelling = typedef.map(String::as_str).or_else(|| unwrap(spelling))?.trim();
        }
        None
    }
}

/// A spelling without one of its pointers, arrays, qualifiers or keywords.
fn unwrap(spelling: &str) -> Option<&str> {
    let array = || {
        let inside = spelling.strip_suffix(']')?;
        match inside.strip_prefix('[') {
            Some(rust) => Some(rust.rsplit_once("; ").map_or(rust, |(element, _)| element)),
            None => inside.rsplit_once('[').map(|(element, _)| element),
        }
    };
    let prefix = PREFIXES.iter().find_map(|prefix| spelling.strip_prefix(prefix));
    prefix.or_else(|| SUFFIXES.iter().find_map(|suffix| spelling.strip_suffix(suffix))).or_else(array)
}
