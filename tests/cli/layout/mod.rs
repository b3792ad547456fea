//! `memlens layout`.

mod cases;
mod encodings;
mod errors;
mod formats;
mod limits;
mod oddities;
mod queries;
pub mod random_c;
pub mod random_classes;
mod random_rust;
mod reorder;
mod snapshots;
mod standards;
mod synthetic;

use std::collections::BTreeMap;

use proptest::prelude::Strategy;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::support::{items, seed};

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

/// One value of a strategy. A compiler run is too slow to shrink with, so each test makes one large
/// input; `MEMLENS_SEED` chooses another.
pub fn generate<T: std::fmt::Debug>(strategy: impl Strategy<Value = T>, salt: usize) -> T {
    let config = Config { rng_seed: RngSeed::Fixed(seed() * 1000 + salt as u64), ..Config::default() };
    strategy.new_tree(&mut TestRunner::new(config)).unwrap().current()
}

fn by_name(document: &Value) -> BTreeMap<&str, &Value> {
    items(&document["types"]).iter().map(|ty| (ty["name"].as_str().unwrap(), ty)).collect()
}

fn covered(body: &Value, spans: &mut Vec<(u64, u64)>) {
    for field in items(&body["fields"]) {
        if field["name"].is_null() && field["role"] == "field" {
            covered(field, spans)
        } else {
            spans.push(span(field))
        }
    }
    spans.extend(
        items(&body["bases"])
            .iter()
            .map(|base| (8 * base["offset"].as_u64().unwrap(), 8 * base["size"].as_u64().unwrap())),
    );
    items(&body["variants"]).iter().for_each(|variant| covered(variant, spans));
}

/// Every bit is in a member or in exactly one hole, and every hole has a known cause.
#[track_caller]
fn assert_tiled(ty: &Value) {
    let mut uses = vec![0; 8 * ty["size"].as_u64().unwrap() as usize];
    let mut spans = Vec::new();
    covered(ty, &mut spans);
    for (start, size) in spans {
        uses[start as usize..][..size as usize].fill(1);
    }
    assert_eq!(ty["padding_bits"], uses.iter().filter(|uses| **uses == 0).count(), "{ty}");
    for (start, size) in items(&ty["holes"]).iter().map(span) {
        uses[start as usize..][..size as usize].iter_mut().for_each(|uses| *uses += 1);
    }
    assert!(uses.iter().all(|uses| *uses == 1), "not tiled: {ty}");
}

#[track_caller]
fn assert_explained(ty: &Value) {
    let is_unknown = |hole: &Value| hole["reason"].as_str().unwrap().contains("unknown");
    assert!(!items(&ty["holes"]).iter().any(is_unknown), "a hole has no reason: {ty}");
}
