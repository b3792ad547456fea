//! C and C++ projects: `compile_commands.json`, several sources, `-I` and `-D`.

use serde_json::json;

use crate::support::{Scratch, find};

/// Its size says which definition of `SLOTS` the compiler got.
const HEADER: &str = "#include <limits_of_app.h>\nstruct table { cell slots[SLOTS]; };\n";

fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("the config/limits_of_app.h", "typedef char cell;\n");
    scratch.write("include/table.h", HEADER);
    scratch.write(
        "src/main.c",
        "#include \"table.h\"\nstruct table first;\nint other(void);\nint main(void) { return other(); }\n",
    );
    scratch.write("src/other.c", "struct only_here { short s[3]; } second;\nint other(void) { return 7; }\n");
    scratch
}

fn size(scratch: &Scratch, arguments: &[&str]) -> serde_json::Value {
    scratch.json(&[&["layout"], arguments, &["table"]].concat())["types"][0]["size"].clone()
}

fn write_database(scratch: &Scratch, arguments: &[&str]) {
    let entry = json!([{ "directory": scratch.path("src"), "file": "main.c", "arguments": arguments }]);
    scratch.write("compile_commands.json", format!("\u{feff}{entry:#}\n").replace('\n', "\r\n"));
}

#[test]
fn a_source_and_a_header_get_the_flags_that_cmake_lists() {
    let scratch = project();
    scratch.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n\
         add_library(other src/other.c)\ntarget_compile_definitions(other PRIVATE SLOTS=1)\n\
         add_executable(app src/main.c)\ntarget_include_directories(app PRIVATE include \"the config\")\n\
         target_compile_definitions(app PRIVATE SLOTS=13 \"NAME=\\\"a b\\\"\")\n",
    );
    scratch.sh("cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON");
    assert_eq!(size(&scratch, &["src/main.c"]), 13);
    assert_eq!(size(&scratch, &["include/table.h"]), 13);
    let redefined = scratch.run(&["layout", "include/table.h", "-DSLOTS=5"]);
    assert!(redefined.stdout.contains("5 bytes") && redefined.stderr.is_empty(), "{redefined:?}");
    assert!(redefined.stdout.contains("as build/compile_commands.json says for src/main.c"), "{redefined:?}");
    assert_eq!(scratch.run(&["layout", "src/main.c", "--no-compile-commands"]).status, 2);
}

#[test]
fn the_listed_compiler_decides_the_target_unless_the_user_does() {
    let scratch = project();
    scratch.write("the config/limits_of_app.h", "typedef long cell;\n");
    scratch.write("src/flags.rsp", "-I../include -I '../the config'");
    write_database(
        &scratch,
        &["ccache", "arm-none-eabi-gcc", "-mthumb", "@flags.rsp", "-D", "SLOTS=3", "-c", "main.c"],
    );
    assert_eq!(size(&scratch, &["src/main.c"]), 12);
    assert_eq!(size(&scratch, &["src/main.c", "--cc", "clang-19"]), 12);
    assert_eq!(size(&scratch, &["src/main.c", "--target", "x86_64"]), 24);
}

#[test]
fn a_database_starts_no_program_of_its_own_and_writes_no_file() {
    let scratch = project();
    scratch.write("tools/gcc", format!("#!/bin/sh\ntouch '{}'\n", scratch.path("ran").display()));
    scratch.sh("chmod +x tools/gcc");
    let flags = ["-I../include", "-I../the config", "-DSLOTS=2"];
    write_database(&scratch, &[&["../tools/gcc"], &flags[..]].concat());
    let refused = scratch.run(&["layout", "src/main.c"]);
    assert!(refused.status == 2 && refused.stderr.contains("is part of the project"), "{refused:?}");

    let before = scratch.sh("find . | sort");
    let risky = ["-wrapper", "tools/gcc", "-fplugin=x.so", "-Wp,-MMD,deps.d", "-save-temps", "-o", "main.o"];
    write_database(&scratch, &[&["gcc"], &flags[..], &risky[..]].concat());
    assert_eq!(size(&scratch, &["src/main.c"]), 2);
    assert_eq!(scratch.sh("find . | sort"), before);

    scratch.write("compile_commands.json", "[{\"file\": ");
    let damaged = scratch.run(&["layout", "src/main.c"]);
    assert!(damaged.status == 2 && damaged.stderr.contains("line 1"), "{damaged:?}");
}

#[test]
fn several_sources_are_one_program() {
    let scratch = project();
    let with = |command, rest: &[&'static str]| {
        [&[command, "src/main.c", "src/other.c", "-I", "include", "-Ithe config", "-D", "SLOTS=9"], rest]
            .concat()
    };
    let types = &scratch.json(&with("layout", &[]))["types"];
    assert_eq!(
        (&find(types, "name", "table")["size"], &find(types, "name", "only_here")["size"]),
        (&json!(9), &json!(6))
    );
    let variables = &scratch.json(&with("map", &[]))["variables"];
    assert_ne!(find(variables, "name", "first")["address"], find(variables, "name", "second")["address"]);
    assert_eq!(scratch.json(&with("stack", &["main"]))["roots"][0]["path"], json!(["main", "other"]));
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    assert_eq!(scratch.run(&with("run", &[])).status, 7);
}

#[test]
fn each_spelling_of_a_listed_flag_counts_and_the_users_folders_come_first() {
    let scratch = project();
    scratch.write("src/slots.h", "#define SLOTS 6\n");
    scratch.write("mine/limits_of_app.h", "typedef short cell;\n");
    let cases: [(&str, &[&str], u64); 6] = [
        ("gcc", &["-Wp,-USLOTS,-DSLOTS=40"], 40),
        ("gcc", &["-Xpreprocessor", "-DSLOTS=7", "-Xpreprocessor", "-fno-such-flag"], 7),
        ("gcc", &["--std=c99", "--define-macro", "SLOTS=__STDC_VERSION__"], 199_901),
        ("gcc", &["--include", "slots.h"], 6),
        ("clang-19", &["-Xclang", "-fno-pch-timestamp", "-Xclang", "-include", "-Xclang", "slots.h"], 6),
        ("clang-19", &["-Xclang", "-fwchar-type=short", "-DSLOTS=__SIZEOF_WCHAR_T__"], 2),
    ];
    for (compiler, flags, bytes) in cases {
        write_database(&scratch, &[&[compiler, "-I../include", "-I../the config"], flags].concat());
        assert_eq!(size(&scratch, &["src/main.c"]), bytes, "{flags:?}");
    }
    assert_eq!(size(&scratch, &["src/main.c", "-I", "mine"]), 4);
}

#[test]
fn a_missing_cross_compiler_is_not_replaced_by_the_hosts() {
    let scratch = project();
    write_database(&scratch, &["nowhere/avr-gcc"]);
    let missing = scratch.run(&["layout", "src/other.c"]);
    assert!(
        missing.status == 2 && missing.stderr.contains("avr-gcc`, which is not installed"),
        "{missing:?}"
    );
}

#[test]
fn fixed_code_links_and_a_failed_link_says_why() {
    let scratch = Scratch::with(
        "src/main.c",
        "int twice = 1;\nint main(void) { int *volatile at = &twice; return *at; }",
    );
    write_database(&scratch, &["gcc", "-fno-pie"]);
    assert_eq!(scratch.run(&["map", "src/main.c"]).stderr, "");
    scratch.write("src/again.c", "int twice = 2;");
    let failed = scratch.run(&["map", "src/main.c", "src/again.c"]);
    assert!(failed.stderr.ends_with("multiple definition of `twice'\n"), "{failed:?}");
    let shared = scratch.run(&["map", "src/main.c", "--flags", "-shared"]);
    assert!(shared.stderr.contains("relocation R_"), "{shared:?}");
}

#[test]
fn headers_and_links_find_their_entries() {
    let scratch = Scratch::with("elsewhere/real.c", "struct table { char slots[SLOTS]; };");
    scratch.write("app/near.c", "");
    scratch.write("app/far/code.cc", "");
    scratch.write("app/class.h", "class table { char slots[SLOTS]; };");
    scratch.write("app/plain.h", "struct table { char slots[SLOTS]; };");
    scratch.write("app/early.h", "#pragma once\nstruct early { int i; };");
    scratch.write("app/all.h", "#pragma GCC system_header\n#include \"early.h\"\n");
    scratch.sh("ln -s ../elsewhere/real.c app/link.c");
    let entry = |file, command| json!({ "directory": scratch.path("app"), "file": file, "command": command });
    let entries = json!([
        entry("near.c", "gcc -DSLOTS=2 -include all.h"),
        entry("far/code.cc", "g++ -DSLOTS=3"),
        entry("link.c", "gcc -DSLOTS=5"),
    ]);
    scratch.write("app/compile_commands.json", entries.to_string());
    for (file, bytes) in [("app/plain.h", 2), ("app/class.h", 3), ("app/link.c", 5)] {
        assert_eq!(size(&scratch, &[file]), bytes, "{file}");
    }
    scratch.sh("clang-19 -x c-header app/all.h -o app/all.h.pch");
    for compiler in ["gcc", "clang-19"] {
        find(&scratch.json(&["layout", "app/early.h", "--cc", compiler])["types"], "name", "early");
    }
}

#[test]
fn a_section_without_statics_is_no_finding() {
    let scratch = Scratch::with("app.c", "int main(void) { return 0; }");
    scratch.sh("gcc -g -c app.c");
    let empty = scratch.run(&["map", "app.o", ".data"]);
    assert!(empty.status == 0 && empty.stderr.contains("no named static in `.data`"), "{empty:?}");
}

#[test]
fn sources_that_are_not_linked_go_by_their_own_names() {
    let scratch = Scratch::with("both.h", "struct pair { WIDTH x; };");
    scratch.write("a.c", "#define WIDTH int\n#include \"both.h\"\n");
    scratch.write("b.c", "#define WIDTH char\n#include \"both.h\"\n");
    let text = scratch.text(&["layout", "a.c", "b.c", "pair"]);
    assert!(text.contains("both.h:1, in a.c") && text.contains("both.h:1, in b.c"), "{text}");
}
