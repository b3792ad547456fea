//! The file that `memlens view` writes. What it looks like is tested in tests/page.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Scratch, find};

/// The JSON of all of a page's blocks.
pub fn data(scratch: &Scratch, page: &str) -> String {
    let html = String::from_utf8(scratch.read(page)).unwrap();
    let unpack = |element: &str| {
        let packed = BASE64_STANDARD.decode(element.split(['>', '<']).nth(1).unwrap()).unwrap();
        let mut json = vec![0; 4 << 20];
        let size = libdeflater::Decompressor::new().zlib_decompress(&packed, &mut json).unwrap();
        String::from_utf8(json[..size].to_vec()).unwrap()
    };
    html.split("<script type=\"text/plain\"").skip(1).map(unpack).collect()
}

fn counts(written: &Value, noun: &str) -> (u64, u64) {
    let part = find(&written["parts"], "noun", noun);
    (part["embedded"].as_u64().unwrap(), part["total"].as_u64().unwrap())
}

#[test]
fn it_says_what_it_embedded_and_executes_nothing() {
    let source =
        "#include <stdio.h>\nstruct s { int i; } one;\nint main(void) { return !fopen(\"ran\", \"w\"); }";
    let scratch = Scratch::with("a.c", source);
    let text = scratch.text(&["view", "a.c"]);
    for words in ["Wrote a.html", "3 statics", "1 function", "1 type", "source lines"] {
        assert!(text.contains(words), "no `{words}` in {text}");
    }
    assert!(!scratch.path("ran").exists());
    assert_eq!(scratch.json(&["view", "a.c"])["size"], scratch.read("a.html").len());
}

#[test]
fn it_replaces_only_a_web_page() {
    let scratch = Scratch::with("a.c", "#include \"a.h\"\nint main(void) { return N; }");
    scratch.write("a.h", "#define N 0\n");
    scratch.sh("gcc -g a.c -o app && ln -s app soft && ln app hard && mkdir folder");
    let inputs = || ["a.c", "a.h", "app"].map(|name| scratch.read(name));
    let before = inputs();
    for (input, output) in [
        ("a.c", "./a.c"),
        ("a.c", "a.h"),
        ("app", "soft"),
        ("app", "hard"),
        ("app", "folder"),
        ("app", "no/a.html"),
    ] {
        let run = scratch.run(&["view", input, "-o", output]);
        assert!(run.status == 2 && run.stderr.contains(output), "{run:?}");
    }
    assert_eq!(inputs(), before);
    scratch.write("app.html", "<!DOCTYPE html>old");
    scratch.text(&["view", "app"]);
    assert!(data(&scratch, "app.html").contains("return N;"));
}

#[test]
fn a_failure_leaves_the_old_page_and_nothing_else() {
    let scratch = Scratch::with_lesson("list.c");
    scratch.sh("gcc -g list.c -o app");
    scratch.text(&["view", "app"]);
    let (page, files) = (scratch.read("app.html"), scratch.sh("ls -A"));
    for flag in ["--type", "--static", "--function"] {
        assert_eq!(scratch.run(&["view", "app", flag, "nonesuch"]).status, 1);
    }
    // The limit on a file's size fails a write as a full disk would.
    let memlens = env!("CARGO_BIN_EXE_memlens");
    let said = scratch.sh(&format!("trap '' XFSZ; ulimit -f 16; '{memlens}' view app 2>&1; echo status $?"));
    assert!(said.contains("cannot write app.html") && said.ends_with("status 2\n"), "{said}");
    assert_eq!((scratch.read("app.html"), scratch.sh("ls -A")), (page, files));
}

#[test]
fn past_the_limit_it_embeds_a_stated_part() {
    let scratch = Scratch::new();
    let mut source = fs::File::create(scratch.path("many.c")).unwrap();
    let name = |number: u64| format!("v{:x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (1..=6000).for_each(|number| writeln!(source, "char {}[{number}];", name(number)).unwrap());
    scratch.sh("gcc -g -c many.c");
    let written = scratch.json(&["view", "many.o", "--max-size", "500K"]);
    let (embedded, total) = counts(&written, "static");
    assert!(embedded > 0 && embedded < total && total == 6000, "{written}");
    assert!(scratch.read("many.o.html").len() <= 500 << 10);
    assert!(written.to_string().contains("--static NAME chooses others"));
    let kept = data(&scratch, "many.o.html");
    assert!(kept.contains(&name(6000)) && !kept.contains(&name(1)));
    let written = scratch.json(&["view", "many.o", "--max-size", "500K", "--static", &name(1)]);
    assert_eq!(counts(&written, "static"), (1, 1));
}

#[test]
fn a_chosen_function_brings_the_types_that_it_names() {
    let source = "struct inner { int i; }; struct outer { struct inner *p; }; struct apart { char c; };
        int f(void) { struct outer o = {0}; return !o.p; } int g(void) { struct apart a = {0}; return a.c; }
        enum chosen { ONE }; int h(enum chosen c) { return c; }";
    let scratch = Scratch::with("a.c", source);
    let written = scratch.json(&["view", "a.c", "--function", "f", "--type", "chosen"]);
    assert_eq!((counts(&written, "function"), counts(&written, "type")), ((1, 1), (3, 3)));
}

#[test]
fn it_holds_no_environment_and_only_the_source_of_functions() {
    let source = "// outside\nint f(void) {\n  return 1; // inside\n}\n#line 1 \"notes.txt\"\nint g(void) { return 2; }\n";
    let scratch = Scratch::with("notes.txt", "private words\n");
    scratch.write("a.c", source);
    scratch.sh("gcc -g -c a.c");
    let mut command = scratch.command(&["view", "a.o", "-o", "a.html"]);
    assert!(command.env("TOKEN", "private value").stdout(Stdio::null()).status().unwrap().success());
    let held = data(&scratch, "a.html");
    assert!(held.contains("// inside") && !held.contains("// outside") && !held.contains("private"));
    scratch.text(&["view", "a.o", "-o", "a.html", "--no-source"]);
    assert!(!data(&scratch, "a.html").contains("// inside"));
}

#[test]
fn it_embeds_what_there_is_of_a_stripped_program_or_a_debug_file() {
    let scratch = Scratch::with_lesson("list.c");
    scratch.sh("gcc -g list.c -o app && objcopy --only-keep-debug app app.debug && strip app");
    let stripped = scratch.json(&["view", "app"]);
    assert!(counts(&stripped, "function").0 > 0 && stripped["notes"].to_string().contains("no debug info"));
    let debug = scratch.json(&["view", "app.debug"]);
    assert!(counts(&debug, "type").0 > 0 && debug["notes"].to_string().contains("no frames or instructions"));
}

#[test]
fn the_page_is_the_same_on_one_thread_and_on_many() {
    let scratch = Scratch::with_lesson("sizes.cc");
    let page = |threads| {
        let mut command = scratch.command(&["view", "sizes.cc", "--all"]);
        assert!(command.env("RAYON_NUM_THREADS", threads).output().unwrap().status.success());
        scratch.read("sizes.html")
    };
    assert!(page("1") == page("4"));
}

#[cfg(target_os = "linux")]
#[test]
fn open_hands_the_page_to_the_desktop() {
    let scratch = Scratch::with("xdg-open", "#!/bin/sh\necho \"$1\" > opened\n");
    scratch.write("a.c", "int a;");
    let memlens = env!("CARGO_BIN_EXE_memlens");
    let opened = scratch.sh(&format!(
        "chmod +x xdg-open && mkfifo opened && PATH=$PWD:$PATH '{memlens}' view a.c --open >/dev/null && timeout 60 cat opened"
    ));
    assert_eq!(fs::read(opened.trim_end()).unwrap(), scratch.read("a.html"));
}
