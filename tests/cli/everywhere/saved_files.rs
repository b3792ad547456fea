//! Sources and settings as people save them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::Scratch;

const SOURCE: &str = "/* cafe */\nstruct s { char c;\tint i; } g;\n\nint main(void)\n{\n\tg.i = 3; /* cafe */\n\treturn g.i;\n}";

#[test]
fn a_listing_has_the_right_lines() {
    let latin_1 = |text: String| text.chars().map(|letter| letter as u8).collect::<Vec<_>>();
    for (name, text) in [
        ("crlf.c", format!("\u{feff}{}\r\n", SOURCE.replace('\n', "\r\n")).into_bytes()),
        ("-latin 1.c", latin_1(SOURCE.replace("cafe", "café \u{85}"))),
        ("größe/cr.c", SOURCE.replace('\n', "\r").into_bytes()),
        ("twice.c", SOURCE.replace('\n', "\r\r\n").into_bytes()),
    ] {
        let listing = Scratch::with(name, text).text(&["asm", "--", name]);
        let mut lines = listing.lines().skip_while(|line| !line.contains("| g.i = 3;"));
        assert!(lines.nth(1).is_some_and(|line| line.ends_with("g.i = 3")), "{name}: {listing}");
        assert!(listing.contains("| return g.i;\n"), "{name}: {listing}");
    }
}

#[test]
fn a_rust_module_with_a_byte_order_mark_keeps_its_last_variable() {
    let scratch = Scratch::with("main.rs", "\u{feff}mod part;\r\nfn main() { part::work() }");
    scratch.write("part.rs", "\u{feff}pub fn work() {\r\n    let last = 5_u64;\r\n}");
    let frames = scratch.json(&["frame", "main.rs", "work"]);
    assert_eq!(crate::support::find(&frames["frames"][0]["slots"], "name", "last")["size"], 8);
}

#[test]
fn a_lone_carriage_return_ends_no_line_of_rust() {
    let source =
        "/* one\rtwo\rthree */\nfn main() {\n    let first = 41_u8;\n    std::hint::black_box(first);\n}\n";
    let listing = Scratch::with("a.rs", source).text(&["asm", "a.rs", "a::main"]);
    assert!(listing.contains("3 | let first = 41_u8;\n"), "{listing}");
}

#[test]
fn a_file_whose_name_is_not_utf_8_has_its_types_and_its_text() {
    let (scratch, name) = (Scratch::new(), OsStr::from_bytes(b"caf\xe9.c"));
    std::fs::write(scratch.path("").join(name), SOURCE).unwrap();
    let print =
        |command| String::from_utf8(scratch.command(&[command]).arg(name).output().unwrap().stdout).unwrap();
    assert!(print("layout").contains("struct s   8 bytes"));
    assert!(print("asm").contains("| return g.i;"), "{}", print("asm"));

    scratch.sh("gcc -g caf*.c -o app");
    let has_text = || scratch.text(&["asm", "app", "main"]).contains(" | ");
    assert!(has_text());
    scratch.sh(r"cp -p caf*.c $(printf 'caf\350.c')");
    assert!(!has_text(), "either of two files may be the source");
}

#[test]
fn response_files_may_come_from_windows_and_name_others() {
    let scratch = Scratch::with("a.c", "struct s { char a[A], b[B], c[C]; };");
    let entry = r#"{"directory": ".", "file": "a.c", "command": "gcc @outer.rsp -c a.c"}"#;
    scratch.write("compile_commands.json", format!("\u{feff}[\r\n{entry}\r\n]"));
    scratch.write("outer.rsp", "\u{feff}-DA=1\r\n\r\n\"@é inner.rsp\"\r\n-DC=4\r\n");
    scratch.write("é inner.rsp", "\t'-DB=1 + 1'");
    assert_eq!(scratch.json(&["layout", "a.c"])["types"][0]["size"], 7);
    assert!(scratch.text(&["layout", "a.c"]).contains("-DA=1 '-DB=1 + 1' -DC=4"));
    for (inner, cause) in
        [("@outer.rsp", "more than 100"), ("'-DB", "open quote"), ("@/dev/zero", "not a regular file")]
    {
        scratch.write("é inner.rsp", inner);
        let run = scratch.run(&["layout", "a.c"]);
        assert!(run.status == 2 && run.stderr.contains(cause), "{inner}: {run:?}");
    }
}

#[test]
fn endless_and_deep_files_are_refused() {
    let scratch = Scratch::with("a.c", SOURCE);
    scratch.sh("gcc -g a.c -o app && truncate -s 2G huge.json huge.c");
    scratch.write("deep.toml", format!("a = {}", "[".repeat(1 << 20)));
    scratch.write("deep.json", format!("[{{\"arguments\": {}", "[".repeat(1 << 20)));
    for (line, cause) in [
        ("stack app --config /dev/zero", "limit of 16M"),
        ("stack app --config deep.toml", "deep.toml"),
        ("map app -T /dev/zero", "limit of 16M"),
        ("layout /dev/zero --lang c", "not a regular file"),
        ("layout huge.c", "limit of 256M"),
        ("layout a.c --compile-commands huge.json", "limit of 1024M"),
        ("layout a.c --compile-commands deep.json", "deep.json"),
    ] {
        let run = scratch.run(&line.split(' ').collect::<Vec<_>>());
        assert!(run.status == 2 && run.stderr.contains(cause), "{line}: {:.300}", run.stderr);
    }
}

#[test]
fn a_wide_encoding_is_named() {
    let scratch = Scratch::with("a.c", SOURCE);
    scratch.write("plain.ld", "MEMORY { RAM : ORIGIN = 0, LENGTH = 1M }");
    scratch.sh("gcc -g a.c -o app");
    for encoding in ["UTF-16", "UTF-16LE", "UTF-16BE", "UTF-32", "UTF-32BE"] {
        scratch.sh(&format!("iconv -f UTF-8 -t {encoding} plain.ld >wide.ld"));
        let run = scratch.run(&["map", "app", "-T", "wide.ld"]);
        assert!(run.status == 2 && run.stderr.contains(&encoding[..6]), "{encoding}: {run:?}");
    }
}
