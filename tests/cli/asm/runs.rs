//! Names against real runs: the address that an instruction touches must be the address that gdb works out
//! for its path.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use serde_json::Value;

use super::with_program;
use crate::support::{items, repository};

/// Builds a program, runs it under gdb, and asserts that no name is wrong and that these paths were confirmed.
#[track_caller]
fn assert_true(source: &str, compiler: &str, functions: &[&str], paths: &[&str]) {
    let scratch = with_program(source);
    scratch.sh(&format!("{compiler} -g {source} -o program"));
    scratch.write("listing.json", scratch.text(&[&["asm", "program", "--json"], functions].concat()));
    scratch
        .sh(&format!("gdb -batch -nx -x '{}' program", repository("tests/cli/asm/check_names.py").display()));
    let verdict: Value = serde_json::from_slice(&scratch.read("verdict.json")).unwrap();
    assert!(items(&verdict["wrong"]).is_empty(), "{compiler}: {:#}", verdict["wrong"]);
    for path in paths {
        assert!(
            items(&verdict["confirmed"]).contains(&(*path).into()),
            "{compiler}: {path} is not in {}",
            verdict["confirmed"]
        );
    }
}

#[test]
fn c_names_hold_in_a_run() {
    let paths = [
        "pool[i].path[i].x",
        "gone->id",
        "p->next->id",
        "second[1].x",
        "c->as.halves.high",
        "f->level",
        "here.x",
    ];
    for compiler in ["gcc", "gcc -O2", "gcc -Os -fno-pic -no-pie", "clang-19", "clang-19 -O2"] {
        assert_true("traps.c", compiler, &["--all"], &paths);
    }
}

#[test]
fn cpp_names_hold_in_a_run() {
    let functions = ["main", "paint", "count", "greet", "app::*"];
    for compiler in ["g++", "g++ -O2", "clang++-19", "clang++-19 -O2"] {
        assert_true(
            "classes.cc",
            compiler,
            &functions,
            &["shape.shade", "shape.y", "other->x", "left->left", "app::Scene::made"],
        );
    }
}

#[test]
fn rust_names_hold_in_a_run() {
    for compiler in ["rustc", "rustc -O"] {
        assert_true(
            "owners.rs",
            compiler,
            &["owners::*"],
            &["node.at.x", "node.pair.1", "node.id", "*length"],
        );
    }
}
