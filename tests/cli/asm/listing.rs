//! The listing around the names: source lines, calls, syntax, and inputs that lack something.

use std::fs::File;
use std::time::{Duration, SystemTime};

use super::{assert_line, operands, with_program};
use crate::support::{Scratch, items};

#[test]
fn a_store_reads_as_its_statement() {
    let text = Scratch::with_lesson("overflow.c").text(&[
        "asm",
        "overflow.c",
        "main",
        "--flags",
        "-fstack-protector-strong",
    ]);
    assert_line(&text, &["35 | guest.visits = 3;"]);
    assert_line(&text, &["c7 45 ec 03 00 00 00", "mov dword [rbp-0x14], 3", "guest.visits = 3"]);
    assert_line(&text, &["lea rax, [rbp-0x20]", "&guest.name"]);
    assert_line(&text, &["mov qword [rbp-8], rax", "canary"]);
}

#[test]
fn strings_floats_and_calls_are_spelled_out() {
    let text = Scratch::with_lesson("greeting.c").text(&["asm", "greeting.c"]);
    assert_line(&text, &["lea", "\"Good day\""]);
    assert_line(&text, &["call", "through the PLT"]);
    let text = Scratch::new().text(&["asm", "-e", "double d = 2.5; float f = 0.25f;"]);
    assert_line(&text, &["[rip+", "2.5"]);
    assert_line(&text, &["[rip+", "0.25"]);
}

#[test]
fn snippets_work_in_three_languages() {
    for (language, snippet) in [("c", "int a = 5;"), ("c++", "int a = 5;"), ("rust", "let a: i32 = 5;")] {
        let text = Scratch::new().text(&["asm", "--lang", language, "-e", snippet]);
        assert_line(&text, &["1 | ", snippet]);
        assert_line(&text, &["mov dword", "a = 5"]);
    }
    assert_line(
        &Scratch::new().text(&["asm", "-e", "int a = 5;", "--syntax", "att"]),
        &["movl $5, -4(%rbp)", "a = 5"],
    );
}

#[test]
fn instructions_and_lines_are_those_of_binutils() {
    let scratch = with_program("traps.c");
    scratch.sh("gcc -g -O2 traps.c -o out");
    let listing = scratch.json(&["asm", "out", "main", "inlined"]);
    let rows: Vec<_> =
        items(&listing["functions"]).iter().flat_map(|function| items(&function["instructions"])).collect();
    let addresses: Vec<_> = rows.iter().map(|row| row["address"].as_str().unwrap()).collect();
    let lines = scratch.sh(&format!("llvm-addr2line-19 -s -e out {}", addresses.join(" ")));
    let dump = scratch.sh("objdump -d --insn-width=15 out");
    for (row, line) in rows.iter().zip(lines.lines()) {
        assert_eq!(line.split([':', ' ']).nth(1).unwrap(), row["line"].to_string(), "{row}");
        assert!(
            dump.contains(&format!(
                "{}:\t{} ",
                &row["address"].as_str().unwrap()[2..],
                row["bytes"].as_str().unwrap()
            )),
            "{row}"
        );
    }
    assert_line(&scratch.text(&["asm", "out", "inlined"]), &["inlined move_to", "p->x = x;"]);
}

#[test]
fn a_changed_source_is_flagged_and_a_missing_one_is_not_fatal() {
    // gcc records no digest, so for its builds the time of the change tells.
    for (compiler, change) in [("clang-19", -100), ("gcc", 100)] {
        let scratch = Scratch::with("a.c", "int main(void) { return 1; }\n");
        scratch.sh(&format!("{compiler} -g a.c -o out"));
        assert_line(&scratch.text(&["asm", "out", "main"]), &["1 | int main(void) { return 1; }"]);
        scratch.write("a.c", "int main(void) { return 2; }\n");
        let then = SystemTime::now() - Duration::from_secs(100) + Duration::from_secs((100 + change) as u64);
        File::options().write(true).open(scratch.path("a.c")).unwrap().set_modified(then).unwrap();
        let text = scratch.text(&["asm", "out", "main"]);
        assert!(text.contains("a.c has changed since the build") && !text.contains("return 2"), "{text}");
        scratch.sh("rm a.c");
        assert_line(&scratch.text(&["asm", "out", "main"]), &["a.c:1"]);
    }
}

#[test]
fn any_source_stays_text() {
    let scratch =
        Scratch::with("a.c", b"\xef\xbb\xbfint main(void) {\r\n\treturn 0; /* caf\xe9 \x1b[2J */\r\n}\r\n");
    let text = scratch.text(&["asm", "a.c"]);
    assert!(
        text.contains("1 | int main(void) {\n")
            && text.contains("2 | return 0; /* caf\u{fffd} \\u{1b}[2J */\n"),
        "{text}"
    );
}

#[test]
fn symbols_alone_name_statics_calls_and_saved_registers() {
    let scratch = Scratch::with(
        "a.c",
        "int puts(const char *); int count; int main(void) { count++; return puts(\"some text\"); }",
    );
    for build in ["gcc a.c -o out", "gcc -c a.c -o out", "gcc -fno-plt a.c -o out"] {
        scratch.sh(build);
        let text = scratch.text(&["asm", "out", "main"]);
        for words in [["mov", "count"], ["lea", "\"some text\""], ["call", "puts"], ["push rbp", "saved rbp"]]
        {
            assert_line(&text, &words);
        }
    }
}

#[test]
fn bytes_that_are_no_instruction_are_shown_as_bytes() {
    let scratch =
        Scratch::with("a.s", ".globl f\n.type f, @function\nf: push %rbx\n.byte 0x06\nret\n.size f, .-f\n");
    scratch.sh("gcc -c a.s");
    assert_line(&scratch.text(&["asm", "a.o", "f"]), &["06", ".byte 0x06"]);
    assert_eq!(operands(&scratch.json(&["asm", "a.o", "f"]), "f").next().unwrap()["kind"], "saved_register");
}

#[test]
fn output_is_the_same_on_one_thread() {
    let scratch = with_program("classes.cc");
    scratch.sh("clang++-19 -g -O1 classes.cc -o out");
    let alone = scratch.command(&["asm", "out", "--all"]).env("RAYON_NUM_THREADS", "1").output().unwrap();
    assert_eq!(String::from_utf8(alone.stdout).unwrap(), scratch.text(&["asm", "out", "--all"]));
}
