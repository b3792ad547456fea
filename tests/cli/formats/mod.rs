//! Containers other than ELF. One program goes through each, and must read as its source says.

mod archives;
mod limits;
mod links;
mod macho;
mod wasm;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Scratch, find, items, repository};

/// A folder with `first.o` and `second.o`, compiled by clang with some flags.
fn objects(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(&format!("cp '{}'/* .", repository("tests/programs/formats").display()));
    scratch.sh(&format!("clang-19 -g -fno-stack-protector -fstack-usage {flags} -c first.c second.c"));
    scratch
}

fn apple_objects(arch: &str) -> Scratch {
    objects(&format!("--target={arch}-apple-macos13"))
}

/// The start of a command that links for macOS.
fn apple_linker(arch: &str) -> String {
    format!("ld64.lld-19 -arch {arch} -platform_version macos 13 13 -e _start system.tbd")
}

const WASM_LINKER: &str = "wasm-ld-19 --no-entry --export=start --allow-undefined first.o second.o";

/// The program's statics have their source's sizes and values. `word` is the size of a pointer.
#[track_caller]
fn assert_statics(scratch: &Scratch, input: &[&str], word: u64) -> Value {
    let map = scratch.json(&[&["map", "--all"], input].concat());
    let entry = 16 + 2 * word;
    for (name, size, value) in [
        ("table", 4 * entry, "{{.tag = 1"),
        ("three", 3, "{1 "),
        ("after", word, "5"),
        ("zeroed", 400, "{0"),
        ("per_thread", 4, "3"),
        ("per_zero", entry, "{0"),
        ("far_thread", 4, "2"),
        ("greeting", word, "\"hello there\""),
        ("third", word, "&table[2]"),
        ("calls", 4, "0"),
        ("both", 8, "{0"),
    ] {
        let variable = find(&map["variables"], "name", name);
        assert_eq!(variable["size"], size, "{input:?}: {variable}");
        assert!(variable["type"].is_string(), "{input:?}: {variable}");
        assert!(variable["value"].as_str().unwrap().starts_with(value), "{input:?}: {variable}");
    }
    map
}

/// The program's stores, lines and calls are those of its source, and its frames those that clang reports.
#[track_caller]
fn assert_code(scratch: &Scratch, input: &[&str]) {
    let listing = scratch.json(&[&["asm"], input, &["start"]].concat());
    let (source, mut stores) = (String::from_utf8(scratch.read("first.c")).unwrap(), BTreeSet::new());
    for instruction in items(&listing["functions"][0]["instructions"]) {
        for memory in items(&instruction["memory"]) {
            if memory["access"] == "write" && memory["kind"] == "variable" {
                let path = memory["path"].as_str().unwrap();
                let line = source.lines().nth(instruction["line"].as_u64().unwrap() as usize - 1).unwrap();
                assert!(line.trim().starts_with(path), "{input:?}: {instruction}");
                stores.insert(path);
            }
        }
    }
    let expected = ["far_thread", "local.count", "other", "per_thread", "per_zero.tail", "table[2].tail"];
    assert_eq!(stores, expected.into(), "{input:?}");

    let frames = scratch.json(&[&["frame", "--all"], input].concat());
    assert_eq!(find(&find(&frames["frames"], "function", "start")["slots"], "name", "local")["size"], 32);
    // clang leaves x86's return address out.
    let pushed = if frames["input"]["target"] == "x86-64" { 8 } else { 0 };
    let usage = scratch.sh("grep -h :start first.su | cut -f 2").trim().parse::<u64>().unwrap();
    assert_eq!(find(&frames["frames"], "function", "start")["size"], usage + pushed, "{input:?}");

    let stack = scratch.run(&[&["stack"], input, &["start"]].concat()).stdout;
    assert!(stack.contains("puts is in another file") && stack.contains("> helper"), "{input:?}: {stack}");
    let uses = scratch.json(&[&["uses"], input, &["pair.b"]].concat());
    assert_eq!((&uses["writes"], &uses["functions"][0]["name"]), (&1.into(), &"helper".into()), "{input:?}");
}

/// What memlens says, where it must fail.
#[track_caller]
fn refusal(scratch: &Scratch, args: &[&str]) -> String {
    let run = scratch.run(args);
    assert_eq!(run.status, 2, "{args:?}: {run:?}");
    run.stderr
}
