//! Archives and rlibs.

use super::{assert_code, assert_statics, objects, refusal};
use crate::support::{Scratch, find};

#[test]
fn every_flavour_reads_as_one_program_and_names_its_members() {
    let scratch = objects("--target=x86_64-linux-gnu -fno-pic -mllvm -fast-isel=0");
    scratch.sh("echo notes > README && mkdir elsewhere && ar rc gnu.a first.o README second.o
         ar rcT elsewhere/thin.a second.o first.o && llvm-ar-19 --format=bsd rc bsd.a first.o second.o");
    for input in ["gnu.a", "elsewhere/thin.a", "bsd.a"] {
        let map = assert_statics(&scratch, &[input], 8);
        assert_code(&scratch, &[input]);
        for result in [
            find(&map["variables"], "name", "both"),
            &scratch.json(&["layout", input, "pair"])["types"][0],
            &scratch.json(&["frame", input, "helper"])["frames"][0],
            &scratch.json(&["asm", input, "helper"])["functions"][0],
            &scratch.json(&["uses", input, "both"])["functions"][0],
            &scratch.json(&["stack", input, "helper"])["roots"][0],
        ] {
            assert!(result["member"].as_str().unwrap().ends_with("second.o"), "{input}: {result}");
        }
    }
    for (command, name) in [("layout", "pair"), ("map", "both"), ("frame", "helper"), ("asm", "helper")] {
        assert!(scratch.text(&[command, "gnu.a", name]).contains("second.o"), "{command}");
    }
}

#[test]
fn a_member_that_cannot_be_used_is_named_and_hides_no_other() {
    let scratch = objects("--target=x86_64-linux-gnu");
    scratch.sh(
        "clang-19 -g -flto -c second.c -o bitcode.o && clang-19 -g --target=aarch64-linux-gnu -c second.c -o arm.o
         ar rcS mixed.a first.o bitcode.o arm.o && ar rcS lto.a bitcode.o && ar rc empty.a
         ar rcT thin.a first.o second.o && rm second.o",
    );
    for (input, reason) in [("mixed.a", "(bitcode.o)"), ("mixed.a", "(arm.o)"), ("thin.a", "second.o")] {
        let run = scratch.run(&["layout", input, "entry"]);
        assert!(run.status == 2 && run.stderr.contains(reason) && run.stdout.contains("ratio"), "{run:?}");
    }
    assert!(refusal(&scratch, &["layout", "lto.a"]).contains("LLVM bitcode"));
    assert!(refusal(&scratch, &["layout", "empty.a"]).contains("holds no object"));
}

#[test]
fn an_rlib_has_types_and_statics_also_when_its_debug_info_is_split() {
    let scratch = Scratch::with(
        "shapes.rs",
        "pub struct Point(pub u8, pub u32); pub static ORIGIN: Point = Point(1, 2);",
    );
    for split in ["off", "packed"] {
        scratch.sh(&format!("rustc -g --crate-type rlib -C split-debuginfo={split} shapes.rs"));
        assert_eq!(scratch.json(&["layout", "libshapes.rlib", "Point"])["types"][0]["size"], 8);
        assert_eq!(
            scratch.json(&["map", "libshapes.rlib", "ORIGIN"])["variables"][0]["type"],
            "shapes::Point"
        );
    }
}
