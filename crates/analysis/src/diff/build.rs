//! One build, reduced to what is compared.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use memlens_model::{DebugInfo, Language, TypeEntry, TypeId, TypeKind, TypeQuery};
use rayon::prelude::*;
use smallvec::SmallVec;

use super::anonymous;
use super::blame::Contents;
use super::compare::is_alike;
use super::pairing;
use super::shape::{Shape, record_key};
use crate::catalog::map_types;
use crate::ownership::{Owner, Owners};
use crate::statics::{Statics, with_types};
use crate::{Types, names};

/// How many functions share one cache of types, which keeps their units open.
const FUNCTIONS_PER_BATCH: usize = 64;

/// The types, sections, statics and frames of a build, by name.
#[derive(Debug, Default)]
pub struct Build {
    /// Its records and enums.
    pub types: Vec<Shape>,
    /// The frames that may differ from the other build's.
    pub frames: HashMap<String, Sized>,
    pub(super) sections: HashMap<String, Sized>,
    pub(super) statics: HashMap<String, Sized>,
    owners: Owners,
}

/// A section, a static or a frame.
#[derive(Clone, Debug, Default)]
pub struct Sized {
    /// Its bytes. Statics of one name are added up; of frames, the largest counts.
    pub size: u64,
    /// A static's section.
    pub section: Option<Arc<str>>,
    /// Its variables.
    pub(super) contents: Contents,
    /// The types of the statics, which are read only if these differ, each with its digest if it is anonymous.
    pub(super) types: SmallVec<[(Option<u64>, TypeId); 1]>,
}

impl Sized {
    fn digests(&self) -> impl Iterator<Item = u64> {
        self.types.iter().filter_map(|(digest, _)| *digest)
    }
}

impl Build {
    /// Reads the types.
    pub fn new(debug: &dyn DebugInfo, is_hidden: fn(&str) -> bool) -> Self {
        let entries = debug.types(TypeQuery::Layouts);
        let owners = Owners::new(debug, entries.iter().map(|entry| entry.language));
        let mut types =
            map_types(debug, &entries, |types, entry| anonymous::of_type(types, entry.id, &owners));
        let functions = debug.anonymous_signatures();
        types.par_extend(functions.par_chunks(FUNCTIONS_PER_BATCH).flat_map_iter(|batch| {
            let types = Types::new(debug);
            Vec::from_iter(
                batch.iter().flat_map(|&function| anonymous::of_function(&types, function, &owners)),
            )
        }));
        types.retain(|shape| !is_hidden(shape.holder.as_ref().unwrap_or(&shape.name)));
        Self { types, owners, ..Self::default() }
    }

    /// Reads what is needed only where two builds differ: the types of statics, and what it takes to pair the
    /// types that their names do not pair. `is_asked` names further statics whose anonymous types are wanted.
    pub fn prepare(
        (old, old_debug): (&mut Self, &dyn DebugInfo),
        (new, new_debug): (&mut Self, &dyn DebugInfo),
        is_asked: impl Fn(&str) -> bool + Sync,
    ) {
        let is_wanted = |(name, one): &(&String, &Sized)| {
            let differs = |other: &Sized| one.size != other.size || one.digests().ne(other.digests());
            new.statics
                .get(*name)
                .is_some_and(|other| differs(other) || one.digests().next().is_some() && is_asked(name))
        };
        let mut wanted: Vec<_> =
            old.statics.par_iter().filter(is_wanted).map(|(name, _)| name.clone()).collect();
        wanted.sort_unstable();
        rayon::join(|| old.read_statics(old_debug, &wanted), || new.read_statics(new_debug, &wanted));

        let (before, after) = rayon::join(|| old.by_key(), || new.by_key());
        let has_more = |one: &ByKey<'_>, other: &ByKey<'_>| {
            one.par_iter().any(|(key, shapes)| !other.contains_key(key) && shapes[0].holder.is_none())
        };
        let may_be_renamed = has_more(&before, &after) && has_more(&after, &before);
        let unclear = [&before, &after].into_iter().flatten().filter(|(_, shapes)| shapes.len() > 1);
        let unclear = HashSet::from_iter(unclear.map(|(key, _)| key)).into_iter().filter_map(|key| {
            let (shapes, others) = before.get(key).zip(after.get(key))?;
            are_unclear(shapes, others).then(|| shapes[0])
        });
        let unclear: Vec<_> =
            unclear.map(|shape| names::Pattern::new(shape.holder.as_ref().unwrap_or(&shape.name))).collect();
        let stems: Vec<_> = unclear.iter().filter_map(names::Pattern::stem).collect();
        drop((before, after));
        let complete = |build: &mut Self, debug| {
            if !stems.is_empty() {
                build.add_copies(debug, &stems);
            }
            if may_be_renamed {
                build.add_aliases(debug);
            }
        };
        rayon::join(|| complete(old, old_debug), || complete(new, new_debug));
        if may_be_renamed {
            let renamed = pairing::renamed(&old.types, &new.types);
            old.types.iter_mut().filter(|_| !renamed.is_empty()).for_each(|shape| shape.follow(&renamed));
        }
    }

    fn read_statics(&mut self, debug: &dyn DebugInfo, names: &[String]) {
        let typed =
            names.iter().flat_map(|name| self.statics[name].types.iter().map(move |&(_, ty)| (name, ty)));
        let read = |types: Option<&Types<'_>>, &(name, ty): &(&String, TypeId)| {
            let mut shapes = anonymous::of_holder(types?, ty, name, &self.owners);
            shapes.iter_mut().for_each(|shape| set_origin(shape, ""));
            let mut contents = Contents::default();
            contents.add(types?, ty, shapes.first().map(|shape| shape.key.as_str()));
            Some((name.clone(), contents, shapes))
        };
        let found = with_types(Some(debug), &Vec::from_iter(typed), |&(_, ty)| Some(ty), read);
        for (name, contents, shapes) in found.into_iter().flatten() {
            self.statics.entry(name).or_default().contents.extend(contents);
            self.types.extend(shapes);
        }
    }

    fn by_key(&self) -> ByKey<'_> {
        let mut groups = ByKey::with_capacity_and_hasher(self.types.len(), Default::default());
        self.types.iter().for_each(|shape| groups.entry(&shape.key).or_default().push(shape));
        groups
    }

    /// Adds each unit's copy of the types with some names.
    fn add_copies(&mut self, debug: &dyn DebugInfo, stems: &[&str]) {
        let copy = |types: &Types<'_>, entry: TypeEntry| {
            let mut shapes = anonymous::of_type(types, entry.id, &self.owners);
            let unit = types.reader().unit_name(entry.id).unwrap_or_default();
            shapes.iter_mut().for_each(|shape| set_origin(shape, &unit));
            shapes
        };
        let copies = map_types(debug, &debug.types(TypeQuery::Copies(stems)), copy);
        self.types.extend(copies);
    }

    fn add_aliases(&mut self, debug: &dyn DebugInfo) {
        let alias = |types: &Types<'_>, entry: TypeEntry| {
            let TypeKind::Alias(target) = types.get(entry.id).kind else { return None };
            let name = types.name(entry.id).filter(|name| !name.contains('<'))?;
            Some((record_key(types, target)?, names::key(&name)))
        };
        let mut aliases = HashMap::<String, Vec<String>>::default();
        for (key, alias) in map_types(debug, &debug.types(TypeQuery::Everything), alias) {
            aliases.entry(key).or_default().push(alias);
        }
        for shape in &mut self.types {
            shape.aliases.extend(aliases.get(&shape.key).into_iter().flatten().cloned());
        }
    }

    /// Adds the sections and statics.
    pub fn add_statics(
        &mut self,
        statics: &Statics<'_, '_>,
        debug: &dyn DebugInfo,
        is_hidden: fn(&str) -> bool,
    ) {
        for section in &statics.binary.sections {
            let size = &mut self.sections.entry(section_family(&section.name).into()).or_default().size;
            *size = size.saturating_add(section.size);
        }
        let named: Vec<_> =
            statics.all().iter().filter(|each| !each.is_literal() && !is_hidden(&each.path())).collect();
        // Generated code has thousands of anonymous types, so only those whose hashes differ get shapes.
        let anonymous: HashMap<_, _> = debug.anonymous_statics().into_iter().collect();
        let families: Vec<Arc<str>> =
            statics.binary.sections.iter().map(|each| section_family(&each.name).into()).collect();
        self.statics.reserve(named.len());
        for each in named {
            let file = || each.declared.as_ref().map(|line| line.file_name());
            let digest =
                each.ty.and_then(|ty| Some(FixedState::default().hash_one((anonymous.get(&ty)?, file()))));
            let total = self.statics.entry(without_numbers(&each.path())).or_default();
            let section = Arc::clone(&families[each.extent.section.0 as usize]);
            total.size = total.size.saturating_add(each.extent.size);
            total.section = total.section.take().into_iter().chain([section]).min();
            total.types.extend(each.ty.map(|ty| (digest, ty)));
        }
        self.statics.values_mut().for_each(|each| each.types.sort_unstable());
    }
}

type ByKey<'b> = HashMap<&'b str, SmallVec<[&'b Shape; 1]>>;

/// Whether types of one name differ within a build, and are not each in the other build just as they were.
fn are_unclear(old: &[&Shape], new: &[&Shape]) -> bool {
    let differ = |shapes: &[&Shape]| shapes[1..].iter().any(|other| !is_alike(shapes[0], other));
    let are_in = |shapes: &[&Shape], others: &[&Shape]| {
        shapes.iter().all(|a| others.iter().any(|b| a.file_name() == b.file_name() && is_alike(a, b)))
    };
    // A Rust name has its crate and module in it, and the standard library's types do not count.
    old[0].language != Language::Rust
        && old.iter().any(|shape| shape.owner != Owner::Standard && shape.origin.is_none())
        && (differ(old) || differ(new))
        && !(are_in(old, new) && are_in(new, old))
}

/// Folders are left out, as two builds seldom share them.
fn set_origin(shape: &mut Shape, unit: &str) {
    let unit = unit.rsplit(['/', '\\']).next().unwrap_or_default();
    shape.origin = Some(format!("{unit}/{}", shape.file_name().unwrap_or_default()));
}

/// An object has a section for each function and variable, whose names carry hashes.
fn section_family(name: &str) -> &str {
    const FAMILIES: [&str; 8] =
        [".text", ".rodata", ".data.rel.ro", ".data", ".bss", ".tdata", ".tbss", ".gcc_except_table"];
    let is_of = |family: &&str| {
        name.strip_prefix(family).is_some_and(|rest| rest.starts_with('.') && !rest.starts_with(".."))
    };
    FAMILIES.into_iter().find(|family| name == *family || is_of(family)).unwrap_or(name)
}

/// rustc numbers closures and `impl` blocks, so one more renames all that follow.
pub(super) fn without_numbers(name: &str) -> String {
    let mut parts = name.split('#');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |name, part| name + part.trim_start_matches(|letter: char| letter.is_ascii_digit()))
}

/// The first of some types that a build lacks the definition of, but still declares.
pub fn only_declared<'b>(debug: &dyn DebugInfo, missing: &[&'b Shape]) -> Option<&'b str> {
    let patterns: Vec<_> = missing.iter().map(|shape| names::Pattern::new(&shape.name)).collect();
    let stems: Vec<_> = patterns.iter().filter_map(names::Pattern::stem).collect();
    let entries = if stems.is_empty() { Vec::new() } else { debug.types(TypeQuery::Declared(&stems)) };
    let key = |types: &Types<'_>, entry: TypeEntry| {
        types.size(entry.id).is_none().then(|| Some(names::key(&types.name(entry.id)?)))?
    };
    let declared: HashSet<String> = map_types(debug, &entries, key).into_iter().collect();
    missing.iter().find(|shape| declared.contains(&shape.key)).map(|shape| shape.name.as_str())
}
