//! WebAssembly.

use super::{WASM_LINKER, assert_statics, objects, refusal};
use crate::layout::random_c;
use crate::support::find;

#[test]
fn statics_are_placed_in_every_sort_of_module() {
    for (compiling, linking, word) in [
        ("--target=wasm32", "", 4),
        ("--target=wasm32", "--stack-first", 4),
        ("--target=wasm32 -gdwarf-5 -matomics -mbulk-memory", "--shared-memory", 4),
        ("--target=wasm64", "-mwasm64", 8),
    ] {
        let scratch = objects(compiling);
        scratch.sh(&format!("{WASM_LINKER} {linking} -o out && llvm-ar-19 rc lib.a first.o second.o"));
        assert_statics(&scratch, &["lib.a"], word);
        let map = assert_statics(&scratch, &["out"], word);
        let per_zero = find(&map["variables"], "name", "per_zero");
        assert_eq!(per_zero["thread_offset"].is_u64(), linking == "--shared-memory", "{per_zero}");
    }
}

#[test]
fn commands_that_need_code_say_so() {
    let scratch = objects("--target=wasm32");
    scratch.sh(&format!("{WASM_LINKER} -o out"));
    for args in
        [&["frame", "out"][..], &["asm", "out", "start"], &["stack", "out"], &["uses", "out", "table"]]
    {
        assert!(refusal(&scratch, args).contains("does not decode WebAssembly"));
    }
    for args in [&["out"][..], &["diff", "out", "out"], &["view", "out", "-o", "page.html"]] {
        scratch.text(args);
    }
}

#[test]
fn a_separate_debug_file_must_have_the_same_build_id() {
    let scratch = objects("--target=wasm32");
    scratch.write("link", b"\x09full.wasm");
    scratch.sh(&format!(
        "{WASM_LINKER} --build-id=0x1234abcd -o full.wasm
         llvm-objcopy-19 --strip-debug --add-section external_debug_info=link full.wasm out"
    ));
    assert_statics(&scratch, &["out"], 4);
    scratch.sh(&format!("{WASM_LINKER} --build-id=0x5678abcd -o full.wasm"));
    assert!(refusal(&scratch, &["layout", "out"]).contains("its ID is 5678abcd, not 1234abcd"));
}

#[test]
fn random_records_agree_with_clang() {
    random_c::records_agree(
        "clang-19 -g --target=wasm32",
        "wasm-ld-19 --no-entry --export-all a.o -o out",
        "out",
        110,
    );
}
