//! Finding a program's PDB, and files that are damaged.

use super::{PROGRAM, built};

#[test]
fn a_pdb_is_found_beside_the_program_or_where_it_was_written() {
    let scratch = built(PROGRAM, "x86_64", "");
    scratch.sh("mkdir away && cp a.dll away/b.dll");
    assert_eq!(scratch.json(&["layout", "away/b.dll", "point"])["types"][0]["size"], 12);
    scratch.sh("mv a.pdb away");
    assert_eq!(scratch.json(&["layout", "away/b.dll", "point"])["types"][0]["size"], 12);
    let missing = scratch.run(&["layout", "a.dll", "point"]);
    assert!(missing.status == 2 && missing.stderr.contains("a.pdb, which is missing"), "{missing:?}");
}

#[test]
fn the_pdb_of_another_build_is_refused_with_both_ids() {
    let (ours, other) = (built(PROGRAM, "x86_64", ""), built(PROGRAM, "x86_64", "-O1"));
    let ids =
        [&ours, &other].map(|each| each.sh("llvm-pdbutil-19 dump -summary a.pdb | sed -n 's/ *GUID: //p'"));
    let mut program = ours.read("a.dll");
    let age = program.windows(4).position(|bytes| bytes == b"RSDS").unwrap() + 20;
    program[age] = 2;
    ours.write("aged.dll", program);
    let aged = ours.run(&["layout", "aged.dll"]);
    assert!(
        aged.status == 2 && aged.stderr.contains("age 1, not") && aged.stderr.contains("age 2"),
        "{aged:?}"
    );

    ours.write("a.pdb", other.read("a.pdb"));
    let run = ours.run(&["layout", "a.dll"]);
    assert!(run.status == 2 && ids.iter().all(|id| run.stderr.contains(id.trim())), "{run:?}");
}

#[test]
fn every_static_command_answers() {
    let (old, new) =
        (built(PROGRAM, "x86_64", ""), built(&PROGRAM.replace("char tag;", "double tag;"), "x86_64", ""));
    assert!(old.text(&["a.dll"]).contains("struct point"));
    assert!(old.text(&["uses", "a.dll", "point.x"]).contains("work"));
    assert!(old.run(&["stack", "a.dll", "work"]).stdout.contains("puts"));
    assert!(old.run(&["diff", "a.dll", new.path("a.dll").to_str().unwrap()]).stdout.contains("point"));
    old.text(&["view", "a.dll", "-o", "a.html"]);
    assert!(old.read("a.html").len() > 10_000);
}

#[test]
fn a_cut_off_file_is_refused() {
    for processor in ["x86_64", "aarch64"] {
        let scratch = built(PROGRAM, processor, "-O1");
        for (name, input) in [("a.dll", "a.dll"), ("a.pdb", "a.dll"), ("a.o", "a.o")] {
            let whole = scratch.read(name);
            scratch.write(name, &whole[..whole.len() / 2]);
            let cut = scratch.run(&["layout", input]);
            assert!(
                cut.status == 2 && (cut.stderr.contains("cut off") || cut.stderr.contains("damaged")),
                "{cut:?}"
            );
            scratch.write(name, whole);
        }
    }
}

#[test]
fn the_map_allows_for_the_preferred_base_and_for_zeros_that_are_not_stored() {
    let map = built(PROGRAM, "x86_64", "").text(&["map", "a.dll", "--all"]);
    assert!(
        map.contains("Addresses are as linked.") && map.contains("but for the zeros at the end"),
        "{map}"
    );
}

#[test]
fn the_loaders_names_are_no_literals() {
    let source =
        "int puts(const char *); __declspec(dllexport) int work(void) { return puts(\"hello there\"); }";
    let map = built(source, "x86_64", "").text(&["map", "a.dll", "--all"]);
    let literals: Vec<_> = map.lines().filter(|line| line.ends_with("string literal")).collect();
    assert!(literals.len() == 1 && literals[0].contains("\"hello there\""), "{map}");
}
