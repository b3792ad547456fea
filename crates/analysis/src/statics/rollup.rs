//! Adds up a section's bytes by file, namespace or crate.

use std::sync::Arc;

use foldhash::HashMap;
use memlens_model::{Address, Language, SectionId, UnitId};
use rayon::prelude::*;

use super::{Static, Statics, of_section, paths};
use crate::demangle;
use crate::ownership::{Owner, Owners};

/// What to add up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupBy {
    /// The source file that defines a static or a function.
    File,
    /// The namespace, module or class around a static or a function.
    Namespace,
    /// The outermost of those.
    Crate,
}

/// Who some bytes are counted under.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    /// A file, a namespace or a crate.
    Named(String),
    /// What is in no namespace.
    Global,
    /// Statics and functions whose file is not known.
    UnknownFile,
    /// String literals that belong to no known file or function.
    Literals,
    /// Bytes that no symbol covers: alignment, and constants and tables without names.
    Unclaimed,
}

/// One group's share of a section.
#[derive(Clone, Debug)]
pub struct Part {
    /// The group.
    pub group: Group,
    /// Its bytes.
    pub size: u64,
    /// How many statics and functions they are in.
    pub count: u64,
}

impl Statics<'_, '_> {
    /// The parts of some sections, which add up to their size: largest first, then the unclaimed bytes.
    /// A Rust program's own come before those of its libraries.
    pub fn roll_up(&self, sections: &[SectionId], by: GroupBy) -> Vec<Part> {
        let statics = sections.par_iter().flat_map(|&id| self.in_section(id));
        let functions =
            sections.par_iter().flat_map(|&id| of_section(&self.functions, id, |each| &each.extent));
        let has_code = sections.iter().any(|&id| self.code_size(id) > 0);
        let files =
            (by == GroupBy::File && has_code).then(|| self.files.get_or_init(|| self.function_files()));
        let functions = functions.map(|function| match files {
            Some(files) => {
                let file = files.get(&function.extent.address);
                (file.map_or(Group::UnknownFile, |file| Group::Named(file.to_string())), function.extent.cost)
            }
            _ => (scope(&demangle(&function.symbol), by), function.extent.cost),
        });
        let claims: Vec<_> =
            statics.map(|each| (group(each, by), each.extent.cost)).chain(functions).collect();

        let mut totals = HashMap::<Group, (u64, u64)>::default();
        for (group, cost) in claims.into_iter().filter(|(_, cost)| *cost > 0) {
            let (size, count) = totals.entry(group).or_default();
            (*size, *count) = (size.saturating_add(cost), *count + 1);
        }
        let mut parts: Vec<_> =
            totals.into_iter().map(|(group, (size, count))| Part { group, size, count }).collect();
        parts.sort_by(|a, b| b.size.cmp(&a.size).then_with(|| a.group.cmp(&b.group)));
        if let Some(debug) = self.debug.filter(|_| self.has_rust) {
            let owners = self.owners.get_or_init(|| Owners::new(debug, [Language::Rust]));
            parts.sort_by_cached_key(|part| match &part.group {
                Group::Named(file) if by == GroupBy::File => {
                    Owner::of_file(file) != Owner::Own || !file.contains('/')
                }
                Group::Named(scope) => owners.of(&format!("{scope}::"), Language::Rust, None) != Owner::Own,
                _ => true,
            });
        }
        let size = sections.iter().fold(0_u64, |sum, &id| sum.saturating_add(self.unclaimed(id)));
        parts.extend((size > 0).then_some(Part { group: Group::Unclaimed, size, count: 0 }));
        parts
    }

    /// The file that defines the code at the start of each function, and of each part split off one.
    fn function_files(&self) -> HashMap<Address, Arc<str>> {
        let Some(debug) = self.debug else { return HashMap::default() };
        let mut units: Vec<_> = debug.unit_ranges().into_iter().map(|(_, unit)| unit).collect();
        units.sort_unstable();
        units.dedup();
        let of_unit = |&unit: &UnitId| {
            let reader = debug.reader();
            let mut starts = Vec::new();
            for function in reader.functions(unit) {
                let Some(line) = reader.prototype(function.id).and_then(|found| found.declared) else {
                    continue;
                };
                starts.extend(function.ranges.iter().map(|range| (range.start, Arc::clone(&line.file))));
            }
            starts
        };
        units.par_iter().flat_map_iter(of_unit).collect::<Vec<_>>().into_iter().collect()
    }
}

fn group(each: &Static, by: GroupBy) -> Group {
    match (by, each.file()) {
        (GroupBy::File, Some(file)) => Group::Named(file.to_owned()),
        _ if each.is_literal() => Group::Literals,
        (GroupBy::File, None) => Group::UnknownFile,
        _ => scope(each.function.as_ref().unwrap_or(&each.name), by),
    }
}

fn scope(name: &str, by: GroupBy) -> Group {
    match &paths::scopes(name)[..] {
        [] => Group::Global,
        [outermost, ..] if by == GroupBy::Crate => Group::Named((*outermost).to_owned()),
        scopes => Group::Named(scopes.join("::")),
    }
}
