//! A name in a query means what it means in the source, whose program prints that.

use std::fs;

use serde_json::Value;

use super::{assert_values, column, line};
use crate::support::{Scratch, items, repository};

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

/// The values that the writes to an object gave it.
fn history(scratch: &Scratch, query: &[&str]) -> Vec<String> {
    let history = scratch.json(&[&["history", "run.mlrec"], query].concat());
    column(&history["writes"], "value").into_iter().map(str::to_owned).collect()
}

#[test]
fn a_reference_means_what_it_refers_to() {
    for compiler in ["g++", "clang++-19"] {
        let (scratch, printed) = record(&format!("{compiler} references.cc"));
        assert_eq!(printed.lines().count(), 9);
        for line in printed.lines().skip(2) {
            let [at, name, wanted] = Vec::from_iter(line.split('|'))[..] else { panic!("{line}") };
            assert_values(&scratch, &["show", "run.mlrec", "--at", at], &[(name, wanted)]);
        }
        let at = line(&scratch, "references.cc", "sum += x") + "#2";
        let shown = scratch.json(&["show", "run.mlrec", "--at", &at, "sum", "&sum", "main::sum"]);
        assert_eq!(column(&shown["values"], "value"), ["2"; 3], "{compiler}");
        assert!(column(&shown["values"], "address").windows(2).all(|pair| pair[0] == pair[1]), "{shown}");
        assert_eq!(history(&scratch, &["sum", "--at", &at]), ["0", "2", "5"], "{compiler}");
        let unbound = scratch.run(&["history", "run.mlrec", "&alias", "--at", "main"]);
        assert!(unbound.status == 2 && unbound.stdout.is_empty(), "{unbound:?}");
    }
}

#[test]
fn nothing_is_read_through_a_slot_that_is_not_ready() {
    for compiler in ["g++", "g++ -fstack-protector-all", "clang++-19", "clang++-19 -fomit-frame-pointer"] {
        let (scratch, _) = record(&format!("{compiler} references.cc"));
        let trace = scratch.json(&["show", "run.mlrec", "--steps", "0..end"]);
        for (opening, query, wanted) in
            [("auto plus", "base", "7"), ("int copied", "owner.value", "8"), ("int realigned", "number", "9")]
        {
            let first: u64 =
                line(&scratch, "references.cc", opening).split_once(':').unwrap().1.parse().unwrap();
            let is_inside = |step: &&Value| {
                step["function"] != "main" && (first..first + 3).any(|line| step["line"] == line)
            };
            let value = |step: &Value| {
                let run = scratch.run(&["show", "run.mlrec", "--at", &step["step"].to_string(), query]);
                let value = run.stdout.lines().next().and_then(|line| line.split_once(" = "));
                value
                    .map(|(_, value)| value.to_owned())
                    .filter(|value| !["(unknown)", "(not yet written)"].contains(&&**value))
            };
            let known = Vec::from_iter(items(&trace["trace"]).iter().filter(is_inside).filter_map(value));
            assert!(
                known.len() > 1 && known.iter().all(|each| each == wanted),
                "{compiler} {query}: {known:?}"
            );
        }
    }
}

#[test]
fn a_callers_variable_comes_before_a_function() {
    for compiler in ["g++", "clang++-19"] {
        let (scratch, _) = record(&format!("{compiler} callers.cc"));
        let at = line(&scratch, "callers.cc", "return v * 2");
        assert_values(&scratch, &["show", "run.mlrec", "--at", &at], &[("count", "4"), ("size", "40")]);
        assert_eq!(history(&scratch, &["count", "--at", &at]), ["4", "84"]);
        assert!(
            scratch.text(&["show", "run.mlrec", "--at", &at, "Counter::size"]).contains("first instruction")
        );
    }
}

#[test]
fn a_variable_that_is_declared_later_has_the_history_and_is_pointed_out() {
    for compiler in ["g++", "clang++-19"] {
        let (scratch, _) = record(&format!("{compiler} callers.cc"));
        assert_eq!(history(&scratch, &["total", "--at", "main"]), ["84", "85"]);
        assert_eq!(history(&scratch, &["::total", "--at", "main"]), [""; 0]);
        let shown = scratch.json(&["show", "run.mlrec", "--at", "main", "total", "main::total", "size"]);
        assert_eq!(column(&shown["values"], "value")[..2], ["100", "(not yet written)"]);
        let hint =
            format!("later, at {}: ask for main::total", line(&scratch, "callers.cc", "total = count"));
        let explanations = column(&shown["values"], "explanation");
        assert!(explanations[0].ends_with(&hint) && !explanations[1..].concat().contains("later"), "{shown}");
    }
}

#[test]
fn mains_variables_have_no_history_before_main() {
    let (scratch, _) = record("g++ callers.cc");
    let history = scratch.json(&["history", "run.mlrec", "pad"]);
    assert_eq!(column(&history["writes"], "function"), ["main"]);
}

#[test]
fn a_static_that_is_narrowed_to_a_flag_has_its_address_and_its_history() {
    let (scratch, _) = record("clang-19 -O2 narrowed.c");
    assert_eq!(scratch.json(&["map", "program", "level"])["variables"][0]["size"], 1);
    let history = scratch.json(&["history", "run.mlrec", "level"]);
    assert_eq!((&history["initial"], column(&history["writes"], "value")), (&"5".into(), vec!["9", "5"]));
    let shown = scratch.json(&["show", "run.mlrec", "--at", "get", "level", "&level"]);
    assert_eq!([&shown["values"][0]["value"], &shown["values"][0]["bytes"]], ["9", "01"]);
    assert_eq!(column(&shown["values"], "address"), [history["address"].as_str().unwrap(); 2]);
}
