//! Finding types by name, and working through many of them in parallel.

use foldhash::HashMap;
use memlens_model::{Around, DebugInfo, Declared, Enclosure, TypeEntry, TypeId, TypeKind, TypeQuery};
use rayon::prelude::*;

use crate::Types;
use crate::layout::owner_of_closure;
use crate::names::lookup::{Lookup, Usage};
use crate::names::{self, Pattern, Rank};
use crate::statics::{bare_parts, own_name};

/// How many types of one unit share a cache. Whole-program builds have a single unit.
const BATCH: usize = 2048;

/// What a NAME turned out to mean.
#[derive(Clone, Debug)]
pub enum Meaning {
    /// These types.
    Types(Vec<TypeEntry>),
    /// No type, but these variables.
    Variables(Vec<TypeEntry>),
    /// Nothing; these are the names of all types.
    Nothing(Vec<String>),
}

/// Applies `work` to each entry in parallel, and keeps the order.
pub fn map_types<'d, T: Send, I: IntoIterator<Item = T>>(
    debug: &'d dyn DebugInfo,
    entries: &[TypeEntry],
    work: impl Fn(&Types<'d>, TypeEntry) -> I + Sync,
) -> Vec<T> {
    let batches: Vec<_> =
        entries.chunk_by(|a, b| a.unit == b.unit).flat_map(|unit| unit.chunks(BATCH)).collect();
    let work_through = |batch: &[TypeEntry]| {
        let types = Types::new(debug);
        batch.iter().flat_map(|entry| work(&types, *entry)).collect::<Vec<T>>()
    };
    let results: Vec<Vec<T>> = batches.into_par_iter().with_max_len(4).map(work_through).collect();
    let mut all = Vec::with_capacity(results.iter().map(Vec::len).sum());
    all.extend(results.into_iter().flatten());
    all
}

/// What each pattern means. One scan serves every plain name; a miss or a wildcard takes a full one.
pub fn find(debug: &dyn DebugInfo, patterns: &[Pattern], is_hidden: fn(&str) -> bool) -> Vec<Meaning> {
    let stems: Vec<&str> = patterns.iter().filter_map(Pattern::stem).collect();
    let named = |query| {
        let name = |types: &Types<'_>, entry: TypeEntry| {
            Some((
                entry,
                types.name(entry.id).filter(|name| !is_hidden(name))?.into_owned(),
                keyword(types, entry.id),
            ))
        };
        std::cell::LazyCell::new(move || map_types(debug, &debug.types(query), name))
    };
    let (by_stem, variables) = (named(TypeQuery::Named(&stems)), named(TypeQuery::OfVariables(&stems)));
    let everything = named(TypeQuery::Everything);
    let meaning = |pattern: &Pattern| {
        let has_stem = pattern.stem().is_some() && !pattern.is_glob();
        if let Some(found) = has_stem.then(|| best_matches(pattern, &by_stem)).flatten() {
            return Meaning::Types(found);
        }
        if let Some(found) =
            (has_stem && pattern.keyword().is_none()).then(|| best_matches(pattern, &variables)).flatten()
        {
            return Meaning::Variables(found);
        }
        let through_imports = || best_matches(&without_imports(debug, pattern, &everything)?, &everything);
        let nothing = || Meaning::Nothing(everything.iter().map(|(_, name, _)| name.clone()).collect());
        best_matches(pattern, &everything).or_else(through_imports).map_or_else(nothing, Meaning::Types)
    };
    patterns.iter().map(meaning).collect()
}

/// The own name of a type that a pattern reaches through `using` or a namespace's alias, in any unit.
fn without_imports(
    debug: &dyn DebugInfo,
    pattern: &Pattern,
    types: &[(TypeEntry, String, &[&str])],
) -> Option<Pattern> {
    let (keyword, name) = pattern.text().split_at(pattern.keyword().map_or(0, str::len));
    let (path, arguments) = name.split_at(name.find('<').unwrap_or(name.len()));
    path.contains("::").then_some(())?;
    let by_path: HashMap<_, _> =
        types.iter().filter_map(|(entry, name, _)| Some((stem_path(name)?, entry.id))).collect();
    let global = [Around { enclosure: Enclosure::Namespace(String::new()), scope: None, is_certain: true }];
    let in_unit = |unit| {
        let types = Types::new(debug);
        let reader = types.reader();
        // With type units, a namespace need not declare its types.
        let elsewhere = |path: String, _| by_path.get(&*path).copied().map(Declared::Type);
        let lookup = Lookup { types: &types, unit, line: None, elsewhere: &elsewhere };
        let id = lookup
            .meanings(&global, path.trim(), Usage::Scope)
            .into_iter()
            .find_map(|each| each.declared.ty())?;
        let scope = reader.scope(id).map(|scope| scope + "::").unwrap_or_default();
        Some(format!("{keyword} {scope}{}{arguments}", own_name(&reader.name(id)?)))
    };
    let units = debug.reader().declaring_units();
    Some(Pattern::new(&units.into_par_iter().find_map_first(in_unit)?))
}

/// A type's name without its own template arguments, unless a template is around it.
fn stem_path(name: &str) -> Option<&str> {
    match name.split_once('<') {
        Some((path, _)) => (bare_parts(name).len() == bare_parts(path).len()).then_some(path),
        None => Some(name),
    }
}

/// The keyword that may be typed before a type's name. C++ lets `struct` and `class` stand for each other.
fn keyword(types: &Types<'_>, id: TypeId) -> &'static [&'static str] {
    match types.get(id).kind {
        TypeKind::Record(memlens_model::RecordKind::Union) => &["union"],
        TypeKind::Record(_) => &["struct", "class"],
        TypeKind::Enum { .. } => &["enum"],
        _ => &[],
    }
}

fn best_matches(pattern: &Pattern, candidates: &[(TypeEntry, String, &[&str])]) -> Option<Vec<TypeEntry>> {
    let rank = |(entry, name, keywords): &(TypeEntry, String, &[&str])| {
        // A function's name finds its future, or failing that its closures, but never hides a type.
        let by_function = || {
            Some(pattern.rank(owner_of_closure(name)?)?.max(if name.contains("::{async_fn_env#") {
                Rank::DefaultArguments
            } else {
                Rank::AnyArguments
            }))
        };
        let wrong_keyword = pattern.keyword().is_some_and(|typed| !keywords.contains(&typed));
        Some(((wrong_keyword, pattern.rank(name).or_else(by_function)?), *entry))
    };
    let ranked: Vec<_> = candidates.par_iter().filter_map(rank).collect();
    Some(names::best(ranked)).filter(|found| !found.is_empty())
}
