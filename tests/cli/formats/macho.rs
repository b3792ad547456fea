//! Mach-O.

use super::{apple_linker, apple_objects, assert_code, assert_statics, refusal};
use crate::layout::{random_c, random_classes};
use crate::support::{Scratch, find, items};

const ARCHES: [&str; 2] = ["arm64", "x86_64"];

#[test]
fn a_dsym_or_a_debug_map_describes_the_program() {
    for arch in ARCHES {
        let (scratch, link) = (apple_objects(arch), apple_linker(arch));
        // The linker drops one function, and turns the others round.
        scratch.write("order", "_helper\n_start\n_twice\n_both\n_three\n");
        scratch.sh(&format!(
            "llvm-ar-19 --format=darwin rc lib.a second.o
             {link} first.o lib.a -no_fixup_chains -dead_strip -order_file order -o mapped
             {link} first.o second.o -fixup_chains -o chained && dsymutil-19 chained
             {link} first.o second.o -dylib -o lib.dylib && dsymutil-19 lib.dylib && llvm-strip-19 -x lib.dylib"
        ));
        for input in ["mapped", "chained", "lib.dylib", "both.a"] {
            scratch.sh("llvm-ar-19 --format=darwin rc both.a first.o second.o");
            assert_statics(&scratch, &[input], 8);
            assert_code(&scratch, &[input]);
        }
        let map = scratch.json(&["map", "chained", "--all"]);
        let table = find(&map["variables"], "name", "table")["address"].as_str().unwrap();
        assert!(scratch.sh("llvm-nm-19 chained").contains(&format!("{} D _table", &table[2..])));
        let alone = scratch.json(&["map", "chained.dSYM", "per_zero"]);
        assert_eq!(alone["variables"][0]["type"], "struct entry");
        assert!(!scratch.run(&["stack", "mapped", "start"]).stdout.contains("not known"));
        scratch.text(&["diff", "mapped", "chained"]);
        scratch.text(&["view", "mapped", "-o", "page.html"]);
    }
}

#[test]
fn a_stripped_program_keeps_its_functions() {
    for arch in ARCHES {
        let scratch = apple_objects(arch);
        scratch.sh(&format!("{} first.o second.o -o out && llvm-strip-19 out -o bare", apple_linker(arch)));
        let sizes = |input| {
            let frames = scratch.json(&["frame", input, "--all"]);
            let each =
                items(&frames["frames"]).iter().map(|each| format!("{} {}", each["address"], each["size"]));
            each.collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!((sizes("bare").len(), sizes("bare")), (4, sizes("out")));
    }
}

#[test]
fn what_follows_a_constant_is_not_taken_for_it() {
    let source = "const char few[3] = {1, 2, 3}; void use(int *); void start(void) { int many[7] = {9, 8, 7, 6, 5, 4, 3}; use(many); }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("clang-19 --target=x86_64-apple-macos13 -c a.c
         ld64.lld-19 -arch x86_64 -platform_version macos 13 13 -dylib -undefined dynamic_lookup a.o -o out");
    let few = &scratch.json(&["map", "out", "few"])["variables"][0];
    assert!(few["size"].as_u64() > Some(28) && few["size_is_bound"] == true, "{few}");
    assert!(!scratch.text(&["asm", "out", "start"]).contains("few"));
}

#[test]
fn a_landing_pad_has_its_frame() {
    let source = "void may_throw(); int start() { int seen = 0; try { may_throw(); } catch (...) { seen = 77; } return seen; }";
    for (arch, flags) in [("arm64", ""), ("x86_64", ""), ("x86_64", "-fomit-frame-pointer")] {
        let scratch = Scratch::with("a.cc", source);
        scratch.sh(&format!(
            "clang++-19 -g --target={arch}-apple-macos13 {flags} -c a.cc
             ld64.lld-19 -arch {arch} -platform_version macos 13 13 -dylib -undefined dynamic_lookup a.o -o out"
        ));
        for input in ["a.o", "out"] {
            assert!(scratch.text(&["asm", input, "start"]).contains("seen = 77"), "{arch} {flags} {input}");
        }
    }
}

#[test]
fn a_universal_file_needs_one_processor_chosen() {
    let parts = ARCHES.map(|arch| {
        let scratch = apple_objects(arch);
        scratch.sh(&format!("{} first.o second.o -o out && dsymutil-19 out", apple_linker(arch)));
        scratch
    });
    let (scratch, inner) = (Scratch::new(), "out.dSYM/Contents/Resources/DWARF/out");
    scratch.sh("mkdir -p out.dSYM/Contents/Resources/DWARF");
    for name in ["out", inner] {
        let [one, other] = parts.each_ref().map(|part| part.path(name).display().to_string());
        scratch.sh(&format!("llvm-lipo-19 -create {one} {other} -output {name}"));
    }
    drop(parts);
    for (arch, shown) in [("arm64", "AArch64"), ("x86_64", "x86-64"), ("aarch64", "AArch64")] {
        assert_eq!(assert_statics(&scratch, &["out", "--arch", arch], 8)["input"]["target"], shown);
    }
    assert!(refusal(&scratch, &["layout", "out"]).contains("x86_64, arm64; choose one with --arch"));
    assert!(refusal(&scratch, &["layout", "out", "--arch", "ppc"]).contains("not for ppc"));
}

#[test]
fn another_builds_dsym_is_refused_with_both_uuids() {
    let (scratch, link) = (apple_objects("arm64"), apple_linker("arm64"));
    scratch
        .sh(&format!("{link} first.o second.o -o out && dsymutil-19 out && {link} second.o first.o -o out"));
    let uuids = scratch.sh("llvm-dwarfdump-19 --uuid out out.dSYM | cut -d ' ' -f 2");
    assert_eq!(uuids.lines().count(), 2);
    for command in ["layout", "map"] {
        let message = refusal(&scratch, &[command, "out"]);
        assert!(uuids.lines().all(|uuid| message.contains(uuid)), "{uuids} {message}");
    }
}

#[test]
fn changed_and_missing_objects_are_refused() {
    // The linker records time stamps only when it is asked to.
    for (stamps, reason) in [("0", "its time stamp is"), ("1", "it is newer than the program")] {
        let scratch = apple_objects("arm64");
        scratch.sh(&format!("ZERO_AR_DATE={stamps} {} first.o second.o -o out", apple_linker("arm64")));
        scratch.text(&["layout", "out", "pair"]);
        scratch.sh("touch -d '+1 minute' second.o");
        let run = scratch.run(&["layout", "out", "--all"]);
        assert!(run.status == 2 && run.stderr.contains("second.o") && run.stderr.contains(reason), "{run:?}");
        assert!(run.stdout.contains("struct entry") && !run.stdout.contains("struct pair"), "{run:?}");
        scratch.sh("rm first.o second.o");
        assert!(refusal(&scratch, &["layout", "out"]).contains("first.o: this object holds debug info"));
    }
}

#[test]
fn a_source_compiles_for_apples_abi() {
    let snippet = "struct s { char c; long double d; }; _Thread_local char low = -1;";
    let scratch = Scratch::new();
    let layout = scratch.json(&["layout", "-e", snippet, "s", "--target", "arm64-apple-macos"]);
    assert_eq!((&layout["types"][0]["size"], &layout["types"][0]["align"]), (&16.into(), &8.into()));
    let map = scratch.json(&["map", "-e", snippet, "low", "--target", "arm64-apple-macos"]);
    assert!(map["variables"][0]["value"].as_str().unwrap().starts_with("-1"), "{map}");
    let leaf = "int leaf(int x) { int kept = x; return kept; }";
    let flags = "--flags=-mllvm -aarch64-redzone";
    let frames = scratch.json(&["frame", "-e", leaf, "leaf", "--target", "macos", flags]);
    assert_eq!((&frames["frames"][0]["size"], &frames["frames"][0]["red_zone"]), (&0.into(), &8.into()));
}

#[test]
fn random_records_and_classes_agree_with_clang() {
    for (salt, (arch, dwarf)) in (100..).zip([("arm64", 5), ("x86_64", 4)]) {
        let flags = format!("-gdwarf-{dwarf} --target={arch}-apple-macos13");
        let link = format!(
            "ld64.lld-19 -arch {arch} -platform_version macos 13 13 -dylib -undefined dynamic_lookup a.o -o out \
             && dsymutil-19 out && rm a.o"
        );
        random_c::records_agree(&format!("clang-19 {flags}"), &link, "out", salt);
        let (placed, unknown) =
            random_classes::hierarchies_agree(&format!("clang++-19 {flags}"), &link, "out", salt);
        assert!(placed > 20 * unknown, "{placed} placed, {unknown} unknown");
    }
}

#[test]
fn members_that_share_a_name_keep_their_own_dwarf() {
    let (scratch, link) =
        (Scratch::new(), "ld64.lld-19 -arch arm64 -platform_version macos 13 13 -dylib -all_load");
    let source = |ty: &str, body: &str| {
        format!(
            "__attribute__((used)) static {ty} v = 1; __attribute__((used)) static void f(void) {{ {body} }}"
        )
    };
    let build = |compile: &str| {
        scratch.sh(&format!(
            "for d in x y; do (cd $d && clang-19 -g --target=arm64-apple-macos13 {compile} -c reg.c); done
             rm -f dup.a && llvm-ar-19 --format=darwin qc dup.a x/reg.o y/reg.o && {link} dup.a -o out"
        ))
    };
    let types = || {
        let map = scratch.json(&["map", "out", "v"]);
        items(&map["variables"])
            .iter()
            .map(|each| each["type"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    scratch.sh("mkdir x y");
    scratch.write("x/reg.c", source("long", ""));
    scratch.write("y/reg.c", source("double", ""));
    build("");
    assert_eq!(types(), ["long", "double"]);
    build("-fdebug-compilation-dir=/same");
    assert!(refusal(&scratch, &["map", "out"]).contains("several members have this name"));
    scratch.write("y/reg.c", source("double", "v++;"));
    build("-fdebug-compilation-dir=/same");
    assert_eq!(types(), ["long", "double"]);
}

#[test]
fn a_moved_build_tree_keeps_its_objects() {
    let scratch = apple_objects("arm64");
    scratch.sh(&format!(
        "mkdir -p old/obj/a && mv first.o second.o old/obj/a
         {} old/obj/a/*.o -o old/out && mv old new",
        apple_linker("arm64")
    ));
    assert_statics(&scratch, &["new/out"], 8);
}

#[test]
fn zeros_between_functions_are_not_code() {
    let scratch = Scratch::with("a.c", "void second(void); void first(void) { second(); }");
    scratch.write("b.c", "__attribute__((aligned(64))) void second(void) {}");
    scratch.sh("clang-19 -g --target=x86_64-apple-macos13 -c a.c b.c
         ld64.lld-19 -arch x86_64 -platform_version macos 13 13 -dylib a.o b.o -o out");
    let listing = scratch.text(&["asm", "out", "first"]);
    assert!(listing.contains("first   11 bytes") && listing.trim_end().ends_with("ret"), "{listing}");
}
