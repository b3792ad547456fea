//! Which definition a declaration means, when only its name tells.

use std::hash::Hash;

use foldhash::HashMap;
use memlens_model::{Language, TypeEntry, TypeId};

/// The definition that each name has, from a name, a type and its size for each. Namesakes that differ leave it unknown.
pub fn index<K: Eq + Hash>(
    definitions: impl IntoIterator<Item = (K, TypeEntry, Option<u64>)>,
) -> HashMap<K, Option<TypeId>> {
    let mut index = HashMap::default();
    for (name, TypeEntry { id, language, .. }, size) in definitions {
        // C++ promises that namesakes are one type, but C does not.
        let likeness = if language == Language::Cpp { size } else { Some(id.0) };
        let first = index.entry(name).or_insert((Some(id), likeness));
        first.0 = first.0.filter(|_| first.1 == likeness);
    }
    index.into_iter().map(|(name, (id, _))| (name, id)).collect()
}
