//! Inputs that are wrong, incomplete or damaged.

use std::process::Stdio;

use super::by_name;
use crate::support::Scratch;

fn two_units() -> Scratch {
    let scratch = Scratch::with("a.c", "struct first { char c; int i; } one; int main(void) {}");
    scratch.write("b.c", "struct second { char c; long l; } two;");
    scratch
}

#[track_caller]
fn assert_fails(scratch: &Scratch, args: &[&str], status: i32, words: &[&str]) -> String {
    let run = scratch.run(args);
    assert_eq!(run.status, status, "{run:?}");
    assert!(words.iter().all(|word| run.stderr.contains(word)), "{words:?} are not in {run:?}");
    run.stdout
}

#[test]
fn a_file_without_debug_info_names_the_flag() {
    let scratch = two_units();
    scratch.sh("gcc a.c -o plain && gcc -g1 a.c -o lines");
    assert_fails(&scratch, &["layout", "plain"], 2, &["plain", "no debug info", "-g"]);
    assert_fails(&scratch, &["layout", "lines"], 2, &["lines", "-g"]);
    assert_fails(&scratch, &["layout", "lines", "first"], 2, &["lines", "-g"]);
}

#[test]
fn a_missing_companion_is_named() {
    let scratch = two_units();
    scratch.sh("gcc -g -gsplit-dwarf -c a.c b.c && gcc a.o b.o -o split && rm a.dwo");
    let rest = assert_fails(&scratch, &["layout", "split", "--all"], 2, &["a.dwo", "missing"]);
    assert!(rest.contains("struct second"));
    scratch.sh("echo 'int added;' >> a.c && gcc -g -gsplit-dwarf -c a.c");
    assert_fails(&scratch, &["layout", "split", "--all"], 2, &["a.dwo", "another build"]);
    scratch.sh("gcc -g a.c -o linked && objcopy --only-keep-debug linked gone.debug && strip linked");
    scratch.sh("objcopy --add-gnu-debuglink=gone.debug linked && rm gone.debug");
    assert_fails(&scratch, &["layout", "linked"], 2, &["gone.debug"]);
}

#[test]
fn a_cut_off_or_foreign_file_is_refused() {
    let scratch = two_units();
    scratch.sh("gcc -g a.c && head -c 5000 a.out > half && echo hello > prose");
    assert_fails(&scratch, &["layout", "half"], 2, &["half", "cut off"]);
    assert_fails(&scratch, &["layout", "prose"], 2, &["prose", "ELF"]);
    assert_fails(&scratch, &["layout", "absent"], 2, &["absent"]);
}

/// Changes the `.debug_info` of `a.out`.
fn edit_debug_info(scratch: &Scratch, edit: impl FnOnce(&mut [u8])) {
    scratch.sh("objcopy --dump-section .debug_info=info a.out");
    let mut info = scratch.read("info");
    edit(&mut info);
    scratch.write("info", info);
    scratch.sh("objcopy --update-section .debug_info=info a.out");
}

#[test]
fn a_damaged_unit_is_reported_and_hides_no_other() {
    // An entry's abbreviation, the unit's length, its version, and its table of abbreviations.
    for (at, place) in [(0x2e, "a.c"), (2, "0x0"), (4, "0x0"), (10, "0x0")] {
        let scratch = two_units();
        scratch.sh("gcc -g a.c b.c");
        edit_debug_info(&scratch, |info| info[at] = 0x7f);
        let printed = assert_fails(&scratch, &["layout", "a.out", "--all", "--json"], 2, &["a.out", place]);
        assert_eq!(by_name(&serde_json::from_str(&printed).unwrap())["second"]["size"], 16);
    }
}

#[test]
fn escape_sequences_in_names_never_reach_the_terminal() {
    let scratch = Scratch::with("a.c", "struct XXXXname { int XXXXfield; } XXXXvariable;");
    scratch.sh("gcc -g -c a.c && sed -i 's/XXXX/\\x1b[2J/g' a.o");
    for args in [&["layout", "a.o"][..], &["layout", "a.o", "--all"], &["layout", "a.o", "name"]] {
        let run = scratch.run(args);
        let printed = run.stdout + &run.stderr;
        assert!(printed.contains(r"\u{1b}[2Jname") && !printed.contains('\x1b'), "{printed}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let source: String = (0..3000).map(|n| format!("struct s{n} {{ char c; int i; }} v{n};")).collect();
    let scratch = Scratch::with("a.c", source);
    let mut child =
        scratch.command(&["layout", "a.c"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}
