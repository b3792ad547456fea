//! `memlens show`, held against what the programs themselves print or must hold.

mod cores;
mod dwarf;
mod live;
mod names;
mod notes;
mod recordings;
mod stale;

use std::fs;

use serde_json::Value;

use crate::support::{Scratch, items, repository};

/// A folder with one of `tests/programs`, compiled to `program`.
pub fn built(source: &str, compiler: &str) -> Scratch {
    let scratch = Scratch::with(source, fs::read(repository("tests/programs").join(source)).unwrap());
    scratch.sh(&format!("{compiler} -g {source} -o program"));
    scratch
}

/// A folder with a lesson's recording, `run.mlrec`, and without its program.
pub fn recorded(lesson: &str, compiler: &str, input: &str) -> Scratch {
    let scratch = Scratch::with_lesson(lesson);
    let memlens = env!("CARGO_BIN_EXE_memlens");
    scratch.write("input", input);
    scratch.sh(&format!("{compiler} -g {lesson} -o program"));
    scratch.sh(&format!(
        "ulimit -c 0; '{memlens}' run ./program -o run.mlrec <input >printed 2>summary; rm program"
    ));
    scratch
}

/// `FILE:LINE` for the first line of a file in the folder that has some text.
pub fn line(scratch: &Scratch, file: &str, text: &str) -> String {
    let source = String::from_utf8(scratch.read(file)).unwrap();
    format!("{file}:{}", 1 + source.lines().position(|line| line.contains(text)).unwrap())
}

/// One key of each item.
pub fn column<'v>(list: &'v Value, key: &str) -> Vec<&'v str> {
    items(list).iter().map(|item| item[key].as_str().unwrap_or_default()).collect()
}

/// Checks the value of each query. An address in a value reads as `@`.
#[track_caller]
fn assert_values(scratch: &Scratch, command: &[&str], expected: &[(&str, &str)]) {
    let queries: Vec<_> = expected.iter().map(|(query, _)| *query).collect();
    let shown = scratch.json(&[command, &queries, &["--only", "statics"]].concat());
    let plain = |value: &str| {
        value
            .split(' ')
            .map(|word| if word.starts_with("0x") { "@" } else { word })
            .collect::<Vec<_>>()
            .join(" ")
    };
    let values = column(&shown["values"], "value").into_iter().map(plain);
    for ((query, wanted), value) in expected.iter().zip(values) {
        assert_eq!(value, *wanted, "{query}");
    }
}

/// Checks what `workers.c` holds, in a core or alive, against what it printed.
#[track_caller]
fn assert_workers(scratch: &Scratch, command: &[&str], printed: &str) {
    let shown = scratch.json(command);
    let mut checked = 0;
    for (what, address) in printed.lines().filter_map(|line| line.split_once(" 0x")) {
        if !["live", "freed", "lost"].contains(&what) {
            continue;
        }
        let block = crate::support::find(&shown["heap"], "address", &format!("0x{address}"));
        assert_eq!(
            (block["freed"] == true, block["leaked"] == true),
            (what == "freed", what == "lost"),
            "{block}"
        );
        checked += 1;
    }
    assert_eq!(checked, 41);
    assert_eq!(shown["heap_totals"]["leaked"], 1);

    let threads = items(&shown["threads"]);
    let own_number = |thread: &Value| {
        crate::support::find(&thread["thread_locals"], "name", "own_number")["value"].clone()
    };
    assert_eq!(threads.iter().map(own_number).collect::<Vec<_>>(), ["-1", "1", "2"]);
    let second = threads[2]["id"].to_string();
    assert_values(
        scratch,
        &[command, &["--thread", &second]].concat(),
        &[("mine->id", "2"), ("own_name", "\"none\"")],
    );
    let expected = [
        ("ring->next->next->title", "\"first\""),
        ("ring->tries", "5"),
        ("secret", "@ → $SECRET"),
        ("wild", "@ (unmapped)"),
    ];
    assert_values(scratch, command, &expected);
    let everything = [command, &["--all", "secret@1", "*secret@20", "$sp@9000"]].concat();
    for output in
        [scratch.run(&everything).stdout, scratch.run(&[&everything[..], &["--json"]].concat()).stdout]
    {
        assert!(output.contains("SECRET") && !output.contains("hunter2") && !output.contains("68756e74"));
    }
}
