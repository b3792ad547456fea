//! The crates of a Rust program. Only a crate's functions say where its sources were.

use foldhash::HashSet;
use memlens_model::{Crate, Language};

use super::session::Session;
use super::unit::Unit;
use super::{Dwarf, files};

pub fn list(dwarf: &Dwarf<'_>) -> Vec<Crate> {
    let mut seen = HashSet::default();
    dwarf.scan(of_unit).into_iter().flatten().filter(|found| seen.insert(found.name.clone())).collect()
}

fn of_unit<'s>(session: &Session<'_, 's>, unit: &Unit<'_, 's>) -> Vec<Crate> {
    if unit.producer.language != Language::Rust {
        return Vec::new();
    }
    let namespaces = unit.outermost_scopes().filter(|(scope, _)| scope.tag() == gimli::DW_TAG_namespace);
    let crates = namespaces.filter_map(|(namespace, inside)| {
        // A function without variables is no scope of the outline.
        let mut functions =
            inside.chain(namespace.children()).filter(|scope| scope.tag() == gimli::DW_TAG_subprogram);
        let line = functions.find_map(|function| files::declared(session.origins(function)))?;
        Some(Crate { name: namespace.text(gimli::DW_AT_name)?.into_owned(), file: line.file })
    });
    crates.collect()
}
