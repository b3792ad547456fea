//! Listing types: each unit is scanned and hashed alone, and the first type with each hash is kept.

use foldhash::{HashMap, HashSet};
use memlens_model::{Language, TypeEntry, TypeId, TypeQuery};
use rayon::prelude::*;

use super::entry::{Die, Entry, is_record};
use super::fingerprint::Fingerprints;
use super::noted::Noted;
use super::session::Session;
use super::sieve::Sieve;
use super::unit::Unit;
use super::{Dwarf, UnitSlot};

const QUALIFIERS: [gimli::DwTag; 2] = [gimli::DW_TAG_const_type, gimli::DW_TAG_volatile_type];
/// The types that can stand between a name and an anonymous type.
pub const STEPS: [gimli::DwTag; 8] = [
    QUALIFIERS[0],
    QUALIFIERS[1],
    gimli::DW_TAG_pointer_type,
    gimli::DW_TAG_array_type,
    gimli::DW_TAG_restrict_type,
    gimli::DW_TAG_atomic_type,
    gimli::DW_TAG_reference_type,
    gimli::DW_TAG_rvalue_reference_type,
];
const MAX_STEPS: usize = 64;

pub fn select(dwarf: &Dwarf<'_>, query: TypeQuery<'_>) -> Vec<TypeEntry> {
    match query {
        TypeQuery::Definitions => definitions(dwarf).to_vec(),
        _ => distinct(dwarf, query),
    }
}

fn definitions<'d>(dwarf: &'d Dwarf<'_>) -> &'d [TypeEntry] {
    // Not `get_or_init`: a thread that waits for a scan runs other jobs meanwhile, which may come here too.
    dwarf.definitions.get().unwrap_or_else(|| {
        let found = distinct(dwarf, TypeQuery::Definitions);
        dwarf.definitions.get_or_init(|| found)
    })
}

fn distinct<'s>(dwarf: &Dwarf<'s>, query: TypeQuery<'_>) -> Vec<TypeEntry> {
    let sieve = match query {
        TypeQuery::Named(words)
        | TypeQuery::Declared(words)
        | TypeQuery::OfVariables(words)
        | TypeQuery::Copies(words) => Sieve::new(dwarf, words),
        _ => None,
    };
    let may_match = |slot: &UnitSlot<'s>| sieve.as_ref().is_none_or(|sieve| sieve.passes(dwarf, slot));
    let units = dwarf.scan_where(may_match, |session, unit| {
        (unit.index, unit.producer.language, hash_selected(session, unit, query))
    });
    let mut seen = HashSet::default();
    let (mut entries, mut definitions) = (Vec::new(), Vec::new());
    for (unit, language, hashed) in units {
        for Hashed { hash, offset, is_definition } in hashed {
            if seen.insert(hash) || matches!(query, TypeQuery::Copies(_)) {
                let entry = TypeEntry { id: Die { unit, offset }.id(), unit, language };
                entries.push(entry);
                definitions.extend(is_definition.then_some(entry));
            }
        }
    }
    if matches!(query, TypeQuery::Layouts) {
        dwarf.definitions.get_or_init(|| definitions);
    }
    entries
}

struct Hashed {
    hash: u64,
    offset: u32,
    /// Whether it is one of the layouts that are definitions too, which then need no scan of their own.
    is_definition: bool,
}

fn hash_selected<'s>(session: &Session<'_, 's>, unit: &Unit<'_, 's>, query: TypeQuery<'_>) -> Vec<Hashed> {
    let (mut selected, mut noted) = (Vec::new(), Vec::new());
    // Whoever compares layouts asks for the statics next.
    let notes_statics = matches!(query, TypeQuery::Layouts);
    unit.declarations(|entry| {
        if selects(session, &entry, query) {
            selected.push(entry);
        } else if notes_statics && Noted::concerns(&entry) {
            noted.push(entry);
        }
    });
    if notes_statics {
        Noted::keep(session, unit, &noted);
    }
    if matches!(query, TypeQuery::OfVariables(_) | TypeQuery::OfAllVariables) {
        // A definition has a type of its own where it completes that of its declaration, as of `extern int a[]`.
        let completed: HashSet<_> =
            selected.iter().filter_map(|entry| entry.reference(gimli::DW_AT_specification)).collect();
        selected.retain(|entry| !completed.contains(&entry.die()));
    }
    // Parents are known only once the walk is over.
    if unit.producer.language == Language::Rust {
        selected.retain(|entry| !is_variant(entry) && selects_closure(entry, query));
    }
    let mut fingerprints = Fingerprints::new(session, selected.len());
    let hashed = |entry| Hashed {
        hash: fingerprints.of(entry),
        offset: entry.offset,
        is_definition: matches!(query, TypeQuery::Layouts) && is_listed_definition(session, entry),
    };
    selected.iter().map(hashed).collect()
}

#[inline(always)]
fn selects<'u, 's>(session: &'u Session<'_, 's>, entry: &Entry<'u, 's>, query: TypeQuery<'_>) -> bool {
    let is_variable = || {
        // The only members that come here are static ones, before DWARF 5.
        matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter | gimli::DW_TAG_member)
            && (entry.has(gimli::DW_AT_name) || entry.has(gimli::DW_AT_specification))
            && entry.has(gimli::DW_AT_type)
    };
    let is_named_type = || is_definition(entry) && is_named(session, entry) || is_alias_or_scalar(entry);
    match query {
        TypeQuery::Definitions => is_listed_definition(session, entry),
        TypeQuery::Layouts => {
            is_definition(entry)
                && (entry.tag() == gimli::DW_TAG_enumeration_type || is_named(session, entry))
                || names_anonymous_type(session, entry, &STEPS)
        }
        TypeQuery::Copies(words) => is_listed_definition(session, entry) && has_stem(session, entry, words),
        TypeQuery::Everything => is_named_type(),
        TypeQuery::Named(words) => is_named_type() && (has_stem(session, entry, words) || is_closure(entry)),
        TypeQuery::Declared(words) => {
            is_record_or_enum(entry) && !is_definition(entry) && has_stem(session, entry, words)
        }
        TypeQuery::OfVariables(words) => is_variable() && has_stem(session, entry, words),
        // gcc does not mark the parameters of its initialisers as artificial, but their names are reserved.
        TypeQuery::OfAllVariables => {
            is_variable()
                && !entry.flag(gimli::DW_AT_artificial)
                && name_onwards(session, entry).is_some_and(|name| !name.starts_with(b"__"))
        }
    }
}

#[inline(always)]
fn is_record_or_enum(entry: &Entry<'_, '_>) -> bool {
    is_record(entry.tag()) || entry.tag() == gimli::DW_TAG_enumeration_type
}

#[inline(always)]
fn is_definition(entry: &Entry<'_, '_>) -> bool {
    is_record_or_enum(entry) && !entry.flag(gimli::DW_AT_declaration) && !entry.has(gimli::DW_AT_signature)
}

#[inline(always)]
fn is_named<'u, 's>(session: &'u Session<'_, 's>, entry: &Entry<'u, 's>) -> bool {
    entry.has(gimli::DW_AT_name) || session.origins(*entry).any(|origin| origin.has(gimli::DW_AT_name))
}

#[inline(always)]
fn is_alias_or_scalar(entry: &Entry<'_, '_>) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_typedef | gimli::DW_TAG_base_type)
}

#[inline(always)]
fn is_listed_definition<'u, 's>(session: &'u Session<'_, 's>, entry: &Entry<'u, 's>) -> bool {
    is_definition(entry) && is_named(session, entry) || names_anonymous_type(session, entry, &QUALIFIERS)
}

/// Whether a typedef leads to an anonymous record or enum, by way of types with some tags.
#[inline(always)]
fn names_anonymous_type<'u, 's>(
    session: &'u Session<'_, 's>,
    entry: &Entry<'u, 's>,
    through: &[gimli::DwTag],
) -> bool {
    entry.tag() == gimli::DW_TAG_typedef && leads_to_anonymous_type(session, entry, through)
}

/// The same of any entry that has a type.
pub fn leads_to_anonymous_type<'u, 's>(
    session: &'u Session<'_, 's>,
    entry: &Entry<'u, 's>,
    through: &[gimli::DwTag],
) -> bool {
    let target = |entry: &Entry<'u, 's>| session.follow(entry, gimli::DW_AT_type);
    std::iter::successors(target(entry), |entry| through.contains(&entry.tag()).then(|| target(entry))?)
        .take(MAX_STEPS)
        .last()
        .map(|target| session.defining(target))
        .is_some_and(|target| is_definition(&target) && !is_named(session, &target))
}

#[inline(always)]
fn has_stem<'u, 's>(session: &'u Session<'_, 's>, entry: &Entry<'u, 's>, words: &[&str]) -> bool {
    name_onwards(session, entry).is_some_and(|name| starts_with_stem(name, words))
}

#[inline(always)]
fn name_onwards<'u, 's>(session: &'u Session<'_, 's>, entry: &Entry<'u, 's>) -> Option<&'s [u8]> {
    match entry.name_onwards() {
        Some(name) => Some(name),
        None => session.origins(*entry).find_map(|origin| origin.bytes(gimli::DW_AT_name)),
    }
}

#[inline(always)]
fn starts_with_stem(name: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| {
        name.first() == word.as_bytes().first()
            && matches!(name.strip_prefix(word.as_bytes()), Some([] | [0 | b'<', ..]))
    })
}

/// rustc names closures and futures `{closure_env#0}`, `{async_fn_env#0}` and so on.
#[inline(always)]
fn is_closure(entry: &Entry<'_, '_>) -> bool {
    entry.unit.producer.language == Language::Rust
        && entry.name_onwards().is_some_and(|name| name.starts_with(b"{"))
}

fn selects_closure(entry: &Entry<'_, '_>, query: TypeQuery<'_>) -> bool {
    let TypeQuery::Named(words) = query else { return true };
    let mut names =
        std::iter::successors(Some(*entry), Entry::parent).map_while(|entry| entry.bytes(gimli::DW_AT_name));
    let mut past_function = false;
    names.any(|name| {
        !std::mem::replace(&mut past_function, !name.starts_with(b"{")) && starts_with_stem(name, words)
    })
}

/// rustc gives each variant of an enum a struct inside the enum's own.
fn is_variant(entry: &Entry<'_, '_>) -> bool {
    entry.tag() == gimli::DW_TAG_structure_type
        && entry.parent().is_some_and(|parent| is_record(parent.tag()))
}

/// The one definition that has a qualified name. Namesakes of different sizes leave it unknown.
pub fn definition(dwarf: &Dwarf<'_>, name: &str) -> Option<Die> {
    let build = || memlens_model::on_own_threads(|| index_by_name(dwarf));
    dwarf
        .definitions_by_name
        .get_or_init(|| build().unwrap_or_default())
        .get(name)?
        .map(|id| Die::from_id(id).0)
}

fn index_by_name(dwarf: &Dwarf<'_>) -> HashMap<String, Option<TypeId>> {
    let describe = |entries: &[TypeEntry]| {
        let session = Session::new(dwarf);
        let describe = |listed: &TypeEntry| {
            let entry = session.entry(Die::from_id(listed.id).0).filter(is_definition)?;
            Some((session.qualified_name(entry)?.into_owned(), *listed, entry.number(gimli::DW_AT_byte_size)))
        };
        entries.iter().filter_map(describe).collect::<Vec<_>>()
    };
    let named: Vec<_> =
        definitions(dwarf).par_chunk_by(|a, b| a.unit == b.unit).flat_map_iter(describe).collect();
    crate::namesakes::index(named)
}
