//! `memlens demo`. What its pages look like is tested in tests/page.

use std::fs;

use crate::support::{Scratch, items, repository};
use crate::view::data;

#[test]
fn every_lesson_is_recorded_here_and_has_a_bundled_twin() {
    let scratch = Scratch::new();
    let listed = scratch.json(&["demo"]);
    assert_eq!(items(&listed["lessons"]).len(), 8);
    for name in items(&listed["lessons"]).iter().map(|lesson| lesson["name"].as_str().unwrap()) {
        let made = scratch.json(&["demo", name]);
        assert!(made["bundled"].is_null(), "{name}: {}", made["bundled"]);
        scratch.text(&["demo", name, "--bundled", "-o", "bundled.html"]);
        let [fresh, bundled] = [&format!("{name}.html"), "bundled.html"].map(|page| data(&scratch, page));
        let questions = |data: &str| data.matches("\"question\":\"").count();
        assert!(questions(&fresh) >= 3, "{name}");
        assert_eq!(questions(&fresh), questions(&bundled), "run scripts/record-lessons for {name}");
        for folder in ["/tmp/", "/home/", "/root/"] {
            assert!(!bundled.contains(folder), "{name} names {folder}");
        }
    }
}

#[test]
fn without_a_compiler_it_says_that_the_run_is_bundled() {
    let scratch = Scratch::new();
    let ended = scratch.command(&["demo", "list"]).env("PATH", scratch.path("nothing")).output().unwrap();
    let said = String::from_utf8(ended.stdout).unwrap();
    assert!(ended.status.success() && said.contains("comes with memlens") && said.contains("gcc"), "{said}");
    assert!(data(&scratch, "list.html").contains("comes with memlens"));
}

#[test]
fn where_ptrace_is_forbidden_it_says_that_the_run_is_bundled() {
    let scratch = Scratch::with("strict.c", fs::read(repository("tests/programs/run/no_ptrace.c")).unwrap());
    let memlens = env!("CARGO_BIN_EXE_memlens");
    let said = scratch.sh(&format!("gcc strict.c -o strict && ./strict {memlens} demo list; echo status $?"));
    assert!(said.ends_with("status 0\n"), "{said}");
    let page = data(&scratch, "list.html");
    for text in [&said, &page] {
        assert!(text.contains("comes with memlens") && text.contains("ptrace is forbidden"), "{said}");
    }
    assert!(page.contains("A linked list") && page.contains("heap#3"));
}

#[test]
fn the_source_is_written_out_but_never_over_a_file() {
    let scratch = Scratch::new();
    assert!(scratch.text(&["demo", "overflow", "--source"]).contains("memlens run overflow.c --flags"));
    assert_eq!(scratch.read("overflow.c"), fs::read(repository("lessons/overflow.c")).unwrap());
    scratch.write("overflow.c", "mine");
    assert_eq!(scratch.run(&["demo", "overflow", "--source"]).status, 2);
    assert_eq!(scratch.run(&["demo", "overflow", "-o", "overflow.c"]).status, 2);
    assert_eq!(scratch.read("overflow.c"), b"mine");
}

#[test]
fn a_misspelt_lesson_gets_a_suggestion() {
    let run = Scratch::new().run(&["demo", "overflwo"]);
    assert!(run.status == 1 && run.stderr.contains("did you mean overflow"), "{}", run.stderr);
}
