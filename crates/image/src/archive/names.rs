//! The names that people know an archive's members by.

use std::collections::HashMap;

use memlens_model::SourceLine;

use super::Entry;

/// Each member's name. Microsoft's librarian stores whole paths, which are kept only where they tell files apart.
pub(super) fn shown(entries: &[Entry]) -> Vec<String> {
    let mut paths = HashMap::new();
    for Entry { name, .. } in entries {
        let sole = paths.entry(SourceLine::file_name_of(name)).or_insert(Some(name));
        *sole = sole.filter(|first| *first == name);
    }
    let shown = |Entry { name, bytes, .. }: &Entry| {
        let file = SourceLine::file_name_of(name);
        match crate_of(file) {
            Some(name) => format!("crate {name}"),
            None if bytes.is_some() && paths[file].is_some() => file.to_owned(),
            None => name.clone(),
        }
    };
    entries.iter().map(shown).collect()
}

/// rustc splits a crate into objects with names such as `app-1f2e.app.3c4d-cgu.0.rcgu.o`, or
/// `app-1f2e.5a6b.7c8d.rcgu.o` in an incremental build. Only the crate means anything to people.
fn crate_of(member: &str) -> Option<&str> {
    let parts: Vec<_> = member.strip_suffix(".rcgu.o")?.split('.').collect();
    let before_unit = parts.windows(2).find(|pair| pair[1].ends_with("-cgu")).map(|pair| pair[0]);
    before_unit.unwrap_or(parts[0]).split('-').next()
}
