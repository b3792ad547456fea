//! Each folder of `tests/cases` is a kind of input that is easy to misread, with the compiler's own answer.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use super::{positions, span};
use crate::support::{Scratch, items, repository};

fn spans(members: &Value) -> BTreeMap<String, (u64, u64)> {
    members.as_object().unwrap().iter().map(|(name, at)| (name.clone(), span(at))).collect()
}

fn agrees(got: &Value, want: &Value) -> bool {
    let entries = |key: &str| want[key].as_object().into_iter().flatten();
    let named = |key: &str, name: &String| items(&got[key]).iter().find(|item| item["name"] == *name);
    ["name", "size", "align", "padding_bits"]
        .iter()
        .all(|key| want.get(key).is_none_or(|value| got[key] == *value))
        && want.get("members").is_none_or(|members| positions(&got["fields"]) == spans(members))
        && entries("bases")
            .all(|(name, offset)| named("bases", name).is_some_and(|base| base["offset"] == *offset))
        && entries("variants").all(|(name, members)| {
            named("variants", name).is_some_and(|variant| positions(&variant["fields"]) == spans(members))
        })
}

#[test]
fn every_case_reads_as_its_compiler_laid_it_out() {
    let folders: Vec<_> =
        fs::read_dir(repository("tests/cases")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(folders.len() >= 27);
    for folder in folders {
        let scratch = Scratch::new();
        for file in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
            scratch.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
        }
        let case: Value = serde_json::from_slice(&scratch.read("case.json")).unwrap();
        for command in items(&case["build"]) {
            scratch.sh(command.as_str().unwrap());
        }
        let all = scratch.json(&["layout", "out", "--all"]);
        for want in items(&case["types"]) {
            let named = scratch.json(&["layout", "out", want["name"].as_str().unwrap()]);
            for answer in [&named, &all] {
                let found = items(&answer["types"]).iter().any(|got| agrees(got, want));
                assert!(found, "{}: want {want}\ngot {named}", folder.display());
            }
        }
    }
}
