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
