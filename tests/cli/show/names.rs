//! A name in a query means what it means in the source, whose program prints that.

use std::fs;

use super::{assert_values, line};
use crate::support::{Scratch, repository};

/// Records a program of `tests/programs/names`, and gives what it printed.
fn record(build: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    for file in fs::read_dir(repository("tests/programs/names")).unwrap().map(Result::unwrap) {
        scratch.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    let memlens = env!("CARGO_BIN_EXE_memlens");
    let printed =
        scratch.sh(&format!("{build} -g -o program && '{memlens}' run ./program -o run.mlrec 2>summary"));
    (scratch, printed)
}

/// Asks for each printed name at its line. Gives those that have several candidates, of which one must be right.
fn doubtful_names(build: &str) -> Vec<String> {
    let (scratch, printed) = record(build);
    let mut doubtful = Vec::new();
    assert!(printed.lines().count() > 4);
    for line in printed.lines() {
        let [at, name, wanted] = Vec::from_iter(line.splitn(3, '|'))[..] else { panic!("{line}") };
        let value = |query: &str| {
            let run = scratch.run(&["show", "run.mlrec", "--at", at, query]);
            run.stdout.lines().find_map(|line| Some(line.split_once(" = ")?.1.to_owned())).ok_or(run.stderr)
        };
        match value(name) {
            Ok(shown) => assert_eq!(shown, wanted, "{build}: {line}"),
            Err(complaint) => {
                let addresses = complaint.split([' ', ')']).filter(|word| word.starts_with("0x"));
                let values =
                    Vec::from_iter(addresses.map(|address| value(&format!("*(int *){address}")).unwrap()));
                assert!(
                    values.len() > 1 && values.iter().any(|each| each == wanted),
                    "{build}: {line}: {complaint}"
                );
                doubtful.push(name.to_owned());
            }
        }
    }
    doubtful
}

#[test]
fn names_follow_namespaces_classes_and_using() {
    for flags in ["", "-gdwarf-4 -fdebug-types-section"] {
        assert_eq!(doubtful_names(&format!("g++ {flags} scopes.cc other.cc")), ["unseen", "dependent"]);
        assert_eq!(
            doubtful_names(&format!("clang++-19 {flags} scopes.cc other.cc")),
            ["elsewhere", "unseen", "dependent", "hoisted", "y"]
        );
    }
}

#[test]
fn a_c_name_is_its_own_files() {
    for compiler in ["gcc", "gcc -flto", "clang-19"] {
        let library = format!("{compiler} -g -shared -fPIC library.c -o libown.so");
        let program = format!("{compiler} -no-pie -fno-pie first.c second.c -L. -lown -Wl,-rpath,$PWD");
        assert_eq!(doubtful_names(&format!("{library} && {program}")), [""; 0], "{compiler}");
    }
}

#[test]
fn a_rust_name_is_its_functions_or_its_modules() {
    assert_eq!(doubtful_names("rustc -A warnings modules.rs"), ["USED"]);
}

#[test]
fn history_follows_the_name_that_the_source_means() {
    let (scratch, _) = record("g++ scopes.cc other.cc");
    let at = line(&scratch, "scopes.cc", "SHOW(x) SHOW(::x)");
    assert_eq!(scratch.json(&["history", "run.mlrec", "x", "--at", &at])["path"], "a::x");
    let run = scratch.run(&["history", "run.mlrec", "only"]);
    assert!(run.status == 1 && run.stderr.contains("b::only") && run.stderr.contains("d::only"), "{run:?}");
    assert_values(&scratch, &["show", "run.mlrec"], &[("both.Left::side", "1"), ("both.Right::side", "2")]);
    assert!(scratch.run(&["show", "run.mlrec", "both.side"]).stderr.contains("both.Right::side"));
}
