//! `memlens map`, against the sources' own initialisers, readelf and running programs.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Scratch, find, items, repository};

/// A folder with a copy of one of the programs in `tests/programs`.
fn with_program(name: &str) -> Scratch {
    Scratch::with(name, std::fs::read(repository("tests/programs").join(name)).unwrap())
}

fn list<'v>(value: &'v Value, key: &str) -> &'v [Value] {
    items(&value[key])
}

fn text<'v>(value: &'v Value, key: &str) -> &'v str {
    value[key].as_str().unwrap_or_else(|| panic!("no {key} in {value}"))
}

fn number(value: &Value, key: &str) -> u64 {
    value[key].as_u64().unwrap()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// The only static of a name.
fn only<'v>(map: &'v Value, name: &str) -> &'v Value {
    find(&map["variables"], "name", name)
}

fn names(map: &Value) -> Vec<&str> {
    list(map, "variables").iter().map(|each| text(each, "name")).collect()
}

/// Every sized data symbol is listed, and the statics, functions and unclaimed bytes add up to each section.
fn assert_complete(scratch: &Scratch, file: &str, case: &str) -> Value {
    let map = scratch.json(&["map", file, "--all"]);
    let placed = list(&map, "variables").iter().filter(|each| each["address"].is_string());
    let ours: BTreeSet<_> = placed.map(|each| (hex(text(each, "address")), number(each, "size"))).collect();
    let symbols = scratch.sh(&format!(
        "llvm-readelf-19 -sW {file} | awk '$4 == \"OBJECT\" && $3 && $(NF-1) + 0 {{ print $2, $3 }}'"
    ));
    assert!(!symbols.is_empty(), "{case}");
    for (address, size) in symbols.lines().map(|line| line.split_once(' ').unwrap()) {
        assert!(ours.contains(&(hex(address), size.parse().unwrap())), "{case}: {size} bytes at {address}");
    }
    let sum = |items: &[Value], key| items.iter().map(|each| number(each, key)).sum::<u64>();
    let sections = list(&map, "sections");
    let counted =
        sum(list(&map, "variables"), "cost") + sum(sections, "code_size") + sum(sections, "unclaimed");
    assert_eq!(counted, sum(sections, "memory_size"), "{case}");
    map
}

#[test]
fn c_values_read_as_they_were_written_on_every_target() {
    let scratch = with_program("values.c");
    let clang = [
        "i386",
        "thumbv7-linux-gnueabihf",
        "aarch64_be",
        "riscv32",
        "powerpc64le-linux",
        "mips-linux",
        "mips64el-linux",
    ];
    let clang = clang.map(|target| format!("clang-19 --target={target}"));
    let gcc = ["gcc", "gcc -O2 -gdwarf-2", "arm-linux-gnueabihf-gcc", "riscv64-linux-gnu-gcc"];
    for compiler in gcc.into_iter().chain(clang.iter().map(String::as_str)) {
        scratch.sh(&format!("{compiler} -g -fPIC -c values.c && ld.lld-19 -shared values.o -o values.so"));
        for file in ["values.o", "values.so"] {
            let case = format!("{compiler}, {file}");
            let map = assert_complete(&scratch, file, &case);
            for (name, value) in [
                ("pool", r#"{{.id = 1, .at = {.x = 2, .y = 3}, .label = "one", .next = &pool[1]}, {0}, …}"#),
                ("inner", "&pool[2].at.y"),
                ("bits", "{.a = 5, .b = -3, .c = GREEN, .d = 1234567890123, .e = true}"),
                ("flex", "{.n = 3, .v = {7, 8, 9}}"),
                ("either", "{.i = 1069547520 or .f = 1.5}"),
                ("ops", "{.open = start, .put = puts}"),
                ("colour", "DARK"),
                ("flags", "A | C"),
                ("letter", "65 'A'"),
                ("name", r#""ab\n\x1b""#),
                ("bytes", "{1, 2, 3, 255}"),
                ("ratio", "0.1"),
                ("sparse", "{1, 0 × 98, 7}"),
                ("small", "0x8"),
                ("number", "&ratio"),
                ("calls", "3"),
            ] {
                assert_eq!(only(&map, name)["value"], value, "{case}");
            }
            if !compiler.contains("powerpc") {
                assert_eq!(only(&map, "wide")["value"], "-1.5", "{case}");
            }
            assert_eq!(only(&map, "calls")["function"], "start", "{case}");
            assert_eq!(
                (text(only(&map, "other"), "shares"), number(only(&map, "other"), "cost")),
                ("original", 0)
            );
        }
    }
}

#[test]
fn cpp_statics_have_their_scopes_values_and_reasons() {
    let scratch = with_program("values.cc");
    for compiler in ["g++", "clang++-19 -fstandalone-debug -fno-pie -no-pie"] {
        scratch.sh(&format!("{compiler} -g -std=c++17 values.cc -o out"));
        let map = assert_complete(&scratch, "out", compiler);
        assert_eq!(only(&map, "geo::box")["value"], "{vptr = &vtable for geo::Box+16, .id = 7, .side = 3}");
        assert_eq!(
            only(&map, "vtable for geo::Box")["value"],
            "{0, &typeinfo for geo::Box, geo::Shape::area}"
        );
        assert_eq!(only(&map, "hits")["value"], "4");
        assert_eq!(only(&map, "ref")["value"], "&geo::Shape::count");
        assert_eq!(only(&map, "n")["function"], "geo::next");
        assert!(text(only(&map, "greeting"), "reason").contains("until its initialiser runs"));
        let copied = only(&map, "std::cout");
        assert!(copied["value"].is_null() && text(copied, "reason").contains("the loader copies it"));
        for typed in ["geo::Shape::count", "Shape::count", "count", "_ZN3geo5Shape5countE", "*::c?unt"] {
            assert_eq!(names(&scratch.json(&["map", "out", typed])), ["geo::Shape::count"], "{typed}");
        }
        assert_eq!(
            list(&scratch.json(&["map", "out", "Pool<long>::slots"]), "variables")[0]["value"],
            "{1, 0, 0, 0}"
        );
    }
    scratch.write(
        "b.cc",
        "struct Base { constexpr Base() {} virtual void f(); int a = 1; }; struct D : Base { int b = 2; } d;",
    );
    scratch.sh("clang++-19 -g -c b.cc");
    assert_eq!(only(&scratch.json(&["map", "b.o", "d"]), "d")["value"], "{Base = ?, .b = 2}");
}

#[test]
fn rust_values_read_as_they_were_written() {
    let scratch = with_program("values.rs");
    scratch.sh("rustc -g --edition 2021 values.rs -o out");
    assert_complete(&scratch, "out", "rustc");
    let map = scratch.json(&["map", "out", "CONFIG", "HITS", "MIXED", "DEPTH"]);
    for (name, value) in [
        (
            "values::CONFIG",
            r#"Config { name: "demo", ports: &[80, 443], shape: Rect { w: 2, h: 3 }, next: Some(&values::inner::SEVEN), run: values::main }"#,
        ),
        ("values::HITS", "3"),
        ("values::MIXED", r#"(None, Some(Circle(1.0)), &-5, b"bytes")"#),
        ("values::DEPTH", "2"),
    ] {
        assert_eq!(only(&map, name)["value"], value);
    }
    let summary = scratch.text(&["map", "out"]);
    assert!(
        summary
            .split_once("program's own statics\n")
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap()
            .contains("values::CONFIG")
    );
    let groups = scratch.json(&["map", "out", "--by", "crate", "--all", ".text"]);
    let crates: Vec<_> = list(&groups["groups"][0], "parts").iter().map(|part| text(part, "name")).collect();
    assert!(["values", "std", "core"].iter().all(|name| crates.contains(name)), "{crates:?}");
}

#[test]
fn addresses_are_those_that_the_running_program_prints() {
    let scratch = Scratch::with_lesson("storage.c");
    for (flags, meaning) in [("-no-pie", "fixed"), ("-pie -fPIE", "from_base")] {
        let printed = scratch.sh(&format!("gcc -g {flags} storage.c -o out && ./out"));
        let map = scratch.json(&["map", "out", "--all"]);
        let base = |name: &str| {
            let line = printed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap();
            hex(line) - hex(text(only(&map, name), "address"))
        };
        let bases: BTreeSet<_> = ["initialised", "zeroed", "table", "calls", "heap_block"].map(base).into();
        assert_eq!(
            (bases.len(), bases.contains(&0), text(&map, "addresses")),
            (1, meaning == "fixed", meaning)
        );
    }
}

#[test]
fn a_source_shows_its_own_statics() {
    let scratch = Scratch::with_lesson("storage.c");
    let map = scratch.json(&["map", "storage.c", "--flags", "-DZEROED_COUNT=4000000"]);
    let variables = list(&map, "variables").iter().filter(|each| each["kind"] == "variable");
    let homes: BTreeSet<_> = variables.map(|each| (text(each, "name"), text(each, "section"))).collect();
    let expected = [
        ("table", ".rodata"),
        ("per_thread", ".tdata"),
        ("initialised", ".data"),
        ("calls", ".data"),
        ("zeroed", ".bss"),
        ("heap_block", ".bss"),
        ("mapped_block", ".bss"),
    ];
    assert_eq!(homes, expected.into());
    assert_eq!(only(&map, "zeroed")["value"], "{0 × 4000000}");
    assert_eq!(only(&map, r#""%s %p\n""#)["size"], 7);
    let bss = list(&map, "sections").iter().find(|section| section["name"] == ".bss").unwrap();
    assert!(number(bss, "memory_size") > 16_000_000 && bss["file_size"] == 0);
}

#[test]
fn the_text_of_an_object() {
    let scratch = Scratch::with_lesson("storage.c");
    scratch.sh("clang-19 -g -fdebug-compilation-dir=/src -fcommon -w -c storage.c -o storage.o");
    let listed = scratch.text(&["map", "storage.o", ".data", ".bss", "COMMON", ".tdata", "table"]);
    insta::assert_snapshot!(listed + "\n" + &scratch.text(&["map", "storage.o", "use_static_local::calls"]));
}

#[test]
fn thread_locals_do_not_borrow_the_bytes_of_the_section_that_they_overlap() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "_Thread_local long first = 1, zero[8]; void *const after[8] = {(void *)after}; int main(void) {}",
    );
    for compiler in ["gcc", "gcc -gsplit-dwarf", "aarch64-linux-gnu-gcc", "riscv64-linux-gnu-gcc"] {
        scratch.sh(&format!("{compiler} -g a.c -o out"));
        let map = assert_complete(&scratch, "out", compiler);
        let zero = only(&map, "zero");
        assert!(zero["address"].is_null() && number(zero, "thread_offset") >= 8, "{compiler}");
        assert_eq!((text(zero, "value"), text(only(&map, "first"), "value")), ("{0 × 8}", "1"), "{compiler}");
        assert_eq!(only(&map, "after")["value"], "{&after, NULL × 7}", "{compiler}");
    }
}

#[test]
fn firmware_keeps_what_is_at_address_zero_and_drops_what_was_discarded() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        r#"int unused[4] = {1}, kept = 2; const char *message = "started up";
           void reset(void) { kept += *message; }
           __attribute__((section(".vectors"))) void (*const vectors[4])(void) = {0, reset};"#,
    );
    scratch.write(
        "a.ld",
        "MEMORY { FLASH : ORIGIN = 0, LENGTH = 64K  RAM : ORIGIN = 0x20000000, LENGTH = 8K }
         SECTIONS { .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH  .data : { *(.data*) } > RAM AT> FLASH }",
    );
    scratch.sh("arm-none-eabi-gcc -g -mcpu=cortex-m4 -fdata-sections -nostdlib -Wl,--gc-sections,-ereset -T a.ld a.c -o out");
    let map = assert_complete(&scratch, "out", "firmware");
    assert_eq!(names(&map), ["vectors", "\"started up\"", "kept", "message"]);
    assert_eq!(only(&map, "vectors")["value"], "{NULL, reset, NULL, NULL}");
    assert_eq!(only(&map, "message")["value"], "\"started up\"");
    let stored = scratch.sh("llvm-objdump-19 -h --show-lma out | awk '$2 == \".data\" { print $5 }'");
    assert_eq!(hex(text(&map["sections"][1], "load_address")), hex(stored.trim()));
}

#[test]
fn groups_add_up_to_their_sections() {
    let scratch = with_program("values.cc");
    scratch.write("b.c", "long other[100] = {1}; long *get(void) { return other; }");
    scratch.sh("gcc -g -c b.c && g++ -g -std=c++17 values.cc b.o -o out");
    let part = |by, section, name: &str| {
        let map = scratch.json(&["map", "out", "--by", by, section, "--all"]);
        let found = list(&map["groups"][0], "parts").iter().find(|part| text(part, "name").ends_with(name));
        number(found.unwrap_or_else(|| panic!("no {name} in {map}")), "size")
    };
    assert_eq!(part("file", ".data", "/b.c"), 800);
    let code = scratch.sh("nm -S out | awk '$4 == \"get\" { print $2 }'");
    assert_eq!(part("file", ".text", "/b.c"), hex(code.trim()));
    assert_eq!(part("namespace", ".data", "geo::Pool"), 32);
    assert_eq!(part("crate", ".data", "geo"), 32 + 16 + 4 + 4);
    for args in [["file", "--all"], ["namespace", "--top=1"], ["crate", "--all"]] {
        let map = scratch.json(&["map", "out", "--by", args[0], args[1]]);
        assert!(list(&map, "groups").len() > 3);
        for group in list(&map, "groups") {
            let parts = list(group, "parts").iter().map(|part| number(part, "size"));
            assert_eq!(parts.sum::<u64>(), number(group, "size"), "{group}");
        }
    }
}

#[test]
fn symbols_are_enough_and_debug_files_are_followed() {
    let scratch = Scratch::with_lesson("storage.c");
    scratch.sh(
        "gcc -g storage.c -o out && strip -g out -o symbols && objcopy --only-keep-debug out out.debug &&
            objcopy --strip-all --add-gnu-debuglink=out.debug out stripped",
    );
    let plain = assert_complete(&scratch, "symbols", "no debug info");
    assert!(only(&plain, "calls")["type"].is_null() && only(&plain, "calls")["value"] == "64 00 00 00");
    assert!(scratch.text(&["map", "symbols"]).contains("-g"));

    let whole = scratch.json(&["map", "out", "--all"]);
    assert_eq!(scratch.json(&["map", "stripped", "--all"])["variables"], whole["variables"]);
    let debug = scratch.json(&["map", "out.debug", "--all"]);
    assert!(only(&debug, "initialised")["value"].is_null() && only(&debug, "heap_block")["value"] == "NULL");

    scratch.sh("rm out.debug");
    let alone = scratch.run(&["map", "stripped"]);
    assert!(alone.status == 0 && alone.stderr.contains("out.debug"));
}

#[test]
fn a_name_without_a_match_is_a_finding() {
    let scratch = Scratch::with_lesson("storage.c");
    scratch.sh("gcc -g storage.c -o out");
    for (name, said) in [
        ("initialized", "did you mean initialised?"),
        ("main", "it is a function"),
        ("_end", "without a size"),
    ] {
        let output = scratch.run(&["map", "out", name]);
        let message = output.stderr;
        assert!(output.status == 1 && output.stdout.is_empty() && message.contains(said), "{message}");
    }
    let inside = hex(text(only(&scratch.json(&["map", "out", "table"]), "table"), "address")) + 5;
    assert_eq!(names(&scratch.json(&["map", "out", &format!("{inside:#x}")])), ["table"]);
}

#[test]
fn thread_locals_of_functions_are_typed_where_gcc_gives_them_no_place() {
    let source = "int f(void) { static __thread short n = 3; return n++; }
        long g(void) { static __thread long n; return n++; }";
    let scratch = Scratch::with("a.c", source);
    for compiler in ["aarch64-linux-gnu-gcc", "riscv64-linux-gnu-gcc"] {
        scratch.sh(&format!("{compiler} -g -c a.c"));
        let map = scratch.json(&["map", "a.o", "n"]);
        for (function, ty) in [("f", "short"), ("g", "long")] {
            assert_eq!(find(&map["variables"], "function", function)["type"], ty, "{compiler}");
        }
    }
}

#[test]
fn a_rust_programs_own_statics_come_first() {
    let source = "static mut SMALL: [u8; 200] = [1; 200];
        fn main() { std::hint::black_box(&raw mut SMALL); }";
    let scratch = Scratch::with("own.rs", source);
    scratch.sh("rustc -g own.rs");
    assert_eq!(names(&scratch.json(&["map", "own"]))[0], "own::SMALL");
    for (by, first) in [("crate", "  own\n"), ("file", "own.rs\n")] {
        let text = scratch.text(&["map", "own", "--by", by, ".text"]);
        let row = text.split_inclusive('\n').find(|line| line.contains('%')).unwrap();
        assert!(row.ends_with(first), "{text}");
    }
}

#[test]
fn a_pointer_may_be_to_the_end_of_an_array() {
    let source = "int row[5] = {1}, after = 9, *end = row + 5;
        long longs[2] = {1}; int plain = 1, *to_plain = &plain;
        short odd[3] = {1}; long aligned = 1; short *alone = odd + 3;";
    let scratch = Scratch::with("a.c", source);
    let map = scratch.json(&["map", "a.c", "--cc", "gcc", "--flags=-fno-toplevel-reorder"]);
    let values =
        ["end", "to_plain", "alone"].map(|name| text(find(&map["variables"], "name", name), "value"));
    assert_eq!(values, ["&after or &row[5]", "&plain", "&odd[3]"]);
}
