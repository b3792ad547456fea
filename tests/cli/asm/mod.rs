//! `memlens asm` and `memlens uses`.

mod claims;
mod conventions;
mod listing;
mod lookalikes;
mod names;
mod relocations;
mod runs;
mod uses;

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::{Scratch, find, items, repository};

/// A folder with a copy of one of the programs beside these tests.
fn with_program(name: &str) -> Scratch {
    Scratch::with(name, fs::read(repository("tests/cli/asm/programs").join(name)).unwrap())
}

/// The memory operands of a function in a listing.
fn operands<'l>(listing: &'l Value, function: &str) -> impl Iterator<Item = &'l Value> {
    items(&find(&listing["functions"], "name", function)["instructions"])
        .iter()
        .flat_map(|each| items(&each["memory"]))
}

/// The paths that a function writes to.
fn written(listing: &Value, function: &str) -> BTreeSet<String> {
    let writes = operands(listing, function)
        .filter(|each| each["access"] == "write" || each["access"] == "read_write");
    writes.filter_map(|each| Some(each["path"].as_str()?.to_owned())).collect()
}

/// Asserts that some line of a text has all of some words, in order.
#[track_caller]
fn assert_line(text: &str, words: &[&str]) {
    let has_all =
        |line: &str| words.iter().try_fold(line, |rest, word| Some(rest.split_once(word)?.1)).is_some();
    assert!(text.lines().any(has_all), "no line with {words:?} in:\n{text}");
}
