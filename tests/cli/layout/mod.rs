//! `memlens layout`.

mod cases;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::items;

/// The bit offset and size of each named member, those of anonymous members included.
fn positions(fields: &Value) -> BTreeMap<String, (u64, u64)> {
    let mut found = BTreeMap::new();
    for field in items(fields).iter().filter(|field| field["role"] == "field") {
        match field["name"].as_str() {
            Some(name) => found.extend([(name.to_owned(), span(field))]),
            None => found.extend(positions(&field["fields"])),
        }
    }
    found
}

fn span(part: &Value) -> (u64, u64) {
    (part["bit_offset"].as_u64().unwrap(), part["bit_size"].as_u64().unwrap())
}
