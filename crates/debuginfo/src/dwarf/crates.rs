//! The crates of a Rust program. Only a crate's functions say where its sources were.

use std::sync::Arc;

use foldhash::HashSet;
use memlens_model::{Crate, Language};

use super::session::Session;
use super::unit::Unit;
use super::{Dwarf, files};

pub fn list(dwarf: &Dwarf<'_>) -> Vec<Crate> {
    let mut seen = HashSet::default();
    let mut all: Vec<_> = dwarf.scan(of_unit).into_iter().flatten().collect();
    all.sort_by_cached_key(|found| is_of_another_crate(&found.file, &found.name));
    all.into_iter().filter(|found| seen.insert(found.name.clone())).collect()
}

/// A function that a macro declares has the macro's file, and Cargo and rustc keep each crate under its name.
fn is_of_another_crate(file: &str, name: &str) -> bool {
    (file.contains("/registry/src/") || file.starts_with("/rustc/"))
        && !file.replace('-', "_").contains(&format!("/{name}"))
}

fn of_unit<'s>(session: &Session<'_, 's>, unit: &Unit<'_, 's>) -> Vec<Crate> {
    if unit.producer.language != Language::Rust {
        return Vec::new();
    }
    let namespaces = unit.outermost_scopes().filter(|(scope, _)| scope.tag() == gimli::DW_TAG_namespace);
    let crates = namespaces.filter_map(|(namespace, inside)| {
        // A function without variables is no scope of the outline.
        let functions =
            inside.chain(namespace.children()).filter(|scope| scope.tag() == gimli::DW_TAG_subprogram);
        let name = namespace.text(gimli::DW_AT_name)?.into_owned();
        let mut files =
            functions.filter_map(|function| Some(files::declared(session.origins(function))?.file));
        let is_own = |file: &Arc<str>| !is_of_another_crate(file, &name);
        let first = files.next()?;
        let file = if is_own(&first) { first } else { files.find(is_own).unwrap_or(first) };
        Some(Crate { name, file })
    });
    crates.collect()
}
