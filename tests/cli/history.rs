//! `memlens history`, and what the summary of `memlens run` points out.

use serde_json::Value;

use crate::show::{built, column, line, recorded};
use crate::support::{Scratch, items};

fn history(scratch: &Scratch, arguments: &[&str]) -> Value {
    scratch.json(&[&["history", "run.mlrec"], arguments].concat())
}

fn summary(scratch: &Scratch) -> String {
    String::from_utf8(scratch.read("summary")).unwrap()
}

#[test]
fn an_overflow_reaches_the_neighbour() {
    for compiler in ["gcc -fstack-protector-strong", "clang-19 -fstack-protector-strong", "gcc -DGLOBAL"] {
        let scratch = recorded("overflow.c", compiler, "ABCDEFGHIJKLMN\n");
        let writes = &history(&scratch, &["guest.visits"])["writes"];
        assert_eq!(column(writes, "value"), ["3", "77", "20045", "20045"], "{compiler}");
        assert_eq!(items(writes).iter().map(|write| &write["line"]).collect::<Vec<_>>(), [35, 26, 26, 27]);
        assert_eq!(writes[1]["note"], "wrote 'M' at guest.name+12, past the end of char[10]");
        assert!(writes[3]["note"].as_str().unwrap().ends_with("value unchanged"));
        assert!(
            summary(&scratch)
                .contains("past the end of guest.name, a char[10], into padding and guest.visits.")
        );
    }
}

#[test]
fn a_longer_one_reaches_the_canary_and_the_return_address() {
    let scratch = recorded("overflow.c", "gcc -fstack-protector-strong", &"x".repeat(44));
    assert!(
        summary(&scratch)
            .contains("the canary of main, the saved rbp of main and the return address of main.")
    );
    assert_eq!(items(&history(&scratch, &["guest.visits"])["writes"]).len(), 5);
    let text = scratch.text(&["show", "run.mlrec"]);
    assert!(text.contains("overwritten") && text.contains("which is not code"), "{text}");
    assert!(
        !summary(&recorded("overflow.c", "gcc -fstack-protector-strong", "123456789\n")).contains("wrote")
    );
}

#[test]
fn a_history_keeps_to_one_lifetime() {
    let scratch = recorded("recursion.c", "gcc", "");
    // printf uses the same bytes later.
    assert_eq!(column(&history(&scratch, &["below", "--at", "factorial#2"])["writes"], "value"), ["2"]);
    let scratch = recorded("list.c", "clang-19", "");
    assert_eq!(column(&history(&scratch, &["total"])["writes"], "value"), ["0", "30", "50", "60"]);
    assert_eq!(column(&history(&scratch, &["value", "--at", "push#2"])["writes"], "value"), ["20"]);
    let node = history(&scratch, &["*head", "--at", &line(&scratch, "list.c", "printf(")]);
    assert_eq!(
        column(&node["writes"], "value"),
        ["{.value = 30, .next = ?}", "{.value = 30, .next = &heap#2}"]
    );
    let scratch = recorded("storage.c", "gcc", "");
    let array = history(&scratch, &["local_array", "--at", "use_local_array"]);
    assert_eq!(column(&array["writes"], "library"), ["memset"]);
}

#[test]
fn each_sort_of_stray_write_is_pointed_out() {
    for compiler in ["gcc", "clang-19"] {
        let scratch = built("strays.c", compiler);
        for (function, finding) in [
            ("off_by_one", "4 bytes past the end of sums.row, an int[4], into sums.total."),
            ("indexed", "4 bytes past the end of scores, an int[4]"),
            ("terminator", "1 byte past the end of guest.name, a char[12], into guest.visits."),
            ("copied", "strcpy wrote 2 bytes past the end of guest.name, a char[12], into guest.visits."),
            ("past_block", "past the end of heap#1, a block of 4 bytes"),
            (
                "after_free",
                "wrote to heap#1, a block of 24 bytes allocated at strays.c:60 and freed at strays.c:62.",
            ),
            ("leak", "strays.c:68: 1 block of struct guest leaked (24 bytes)"),
        ] {
            let summary = scratch.run(&["run", "./program", "--", function]).stderr;
            assert!(summary.contains(finding), "{compiler}, {function}: {summary}");
            let next = summary.lines().find_map(|line| line.strip_prefix("Next: memlens ")).unwrap();
            let shown = scratch.text(&next.split(' ').collect::<Vec<_>>());
            assert!(shown.contains(if function == "leak" { "leaked" } else { finding }), "{next}: {shown}");
        }
    }
}

#[test]
fn ordinary_writes_raise_no_alarm() {
    for compiler in ["gcc", "clang-19", "gcc -O1", "gcc -O3", "clang-19 -O2", "gcc -Os -static"] {
        let run = built("strays.c", compiler).run(&["run", "./program", "--", "innocent"]);
        assert!(
            run.status == 0 && !run.stderr.contains("wrote") && !run.stderr.contains("leaked"),
            "{compiler}: {run:?}"
        );
    }
}

/// Compiles a C program without optimisation, and records it as `run.mlrec`.
fn recorded_source(source: &str, compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("program.c", source);
    scratch.sh(&format!("{compiler} -g program.c -o program"));
    assert_eq!(scratch.run(&["run", "./program", "-o", "run.mlrec"]).status, 0);
    scratch
}

#[test]
fn a_bitfield_has_only_its_own_writes() {
    let source = "struct { unsigned low : 3, high : 4; } flags;
        int main(void) {
            flags.low = 1;
            flags.high = 2;
            flags.low = 1;
            flags.high = 2;
            flags.low += 2;
            return 0;
        }";
    for compiler in ["gcc", "clang-19"] {
        let scratch = recorded_source(source, compiler);
        for (query, lines) in [("flags.low", &[3, 5, 7][..]), ("flags.high", &[4, 6])] {
            let writes = &history(&scratch, &[query])["writes"];
            assert_eq!(
                items(writes).iter().map(|write| &write["line"]).collect::<Vec<_>>(),
                lines,
                "{compiler}"
            );
            assert!(writes[0]["changed"] == true && writes[1]["changed"] == false);
        }
    }
}

#[test]
fn a_mask_ends_when_its_byte_is_written_again() {
    let source = r#"char *getenv(const char *), *strcpy(char *, const char *);
        union { char text[65536]; int number; } reused, kept;
        char moved, moved_over;
        int main(int count, char **arguments) {
            char *path = getenv("PATH");
            strcpy(reused.text, path), strcpy(kept.text, path);
            moved = moved_over = path[0];
            reused.number = 42, moved_over = '*';
            for (volatile int turn = 0; turn < (count - 1) * 1000000; turn++) {}
            return 0;
        }"#;
    let scratch = recorded_source(source, "gcc -w -fno-builtin");
    let is_masked = |value: &Value| value["value"].as_str().unwrap().contains("masked");
    let writes =
        |query| items(&history(&scratch, &[query])["writes"]).iter().map(is_masked).collect::<Vec<_>>();
    assert_eq!([writes("reused.number"), writes("moved_over")], [[true, false]; 2]);

    // The last run keeps none of those writes.
    for options in [&["./program"][..], &["--last", "100", "./program", "--", "long"]] {
        assert_eq!(scratch.run(&[&["run", "-o", "run.mlrec"], options].concat()).status, 0);
        let shown = ["reused.number", "moved_over", "reused.text[5]", "kept.number", "moved"].map(|query| {
            is_masked(&scratch.json(&["show", "run.mlrec", "--at", "program.c:10", query])["values"][0])
        });
        assert_eq!(shown, [false, false, true, true, true], "{options:?}");
    }
}

#[test]
fn odd_values_say_what_they_are() {
    let source = r#"char *getenv(const char *), *strcpy(char *, const char *);
        char copy[65536], stars[] = "************";
        double half = 0.5, *place = &half;
        void work(void) {
            double unused;
            strcpy(copy, getenv("PATH"));
            ((char *)place)[0] = 0x59;
        }
        void main(void) { work(); __builtin_exit(0); }"#;
    let scratch = recorded_source(source, "gcc -w -fno-builtin");
    let value = |query| {
        let shown = scratch.json(&["show", "run.mlrec", "--at", "program.c:7", query]);
        shown["values"][0]["value"].as_str().unwrap().to_owned()
    };
    assert_eq!(value("((int *)place)[1]"), (0.5f64.to_bits() >> 32).to_string());
    assert_eq!(value("((unsigned short *)place)[3]"), (0.5f64.to_bits() >> 48).to_string());
    assert_eq!(value("**(uint64_t **)&place"), 0.5f64.to_bits().to_string());
    assert_eq!(value("unused"), "(never used, so it has no place)");
    assert!(value("copy").ends_with("(masked: from the environment)") && !value("stars").contains("masked"));
    assert!(history(&scratch, &["copy"])["writes"][0]["value"].as_str().unwrap().contains("(masked"));
    assert!(scratch.text(&["show", "run.mlrec", "--steps"]).contains("half+0 = 0x59"));
}

#[test]
fn a_long_run_keeps_its_types_its_numbers_and_its_strays() {
    let source = "void *malloc(unsigned long), free(void *);
        struct node { long value; struct node *next; } *kept;
        struct pair { double x, y; } *point;
        struct { int row[4], total; } sums;
        long count;
        static void *get(unsigned long size) { return malloc(size); }
        static void churn(void) {
            for (int round = 0; round < 6000; round++) {
                struct node *fresh = get(sizeof *fresh);
                for (int i = 0; i < 50; i++) count++;
                free(kept);
                kept = fresh;
            }
        }
        int main(void) {
            churn();
            point = get(sizeof *point);
            for (int i = 0; i <= 4; i++) sums.row[i] = 7;
            churn();
            return 0;
        }";
    let scratch = recorded_source(source, "gcc");
    let end = scratch.json(&["show", "run.mlrec", "heap#6001", "heap#12001"]);
    assert_eq!(column(&end["values"], "type"), ["struct pair", "struct node"]);
    assert!(end["heap_totals"]["live"] == 2 && end["heap_totals"]["freed"] == 11_999);
    let earlier = scratch.json(&["show", "run.mlrec", "--at", "churn#2", "heap#6001", "heap#6000"]);
    assert_eq!(column(&earlier["values"], "type"), ["struct pair", "struct node"]);
    let text = scratch.text(&["history", "run.mlrec", "sums.total"]);
    assert!(text.contains("4 bytes past the end of sums.row"), "{text}");
    let text = scratch.text(&["history", "run.mlrec", "count"]);
    assert!(text.contains("599,950 writes more"), "{text}");
    assert!(text.trim_end().ends_with("600000"), "{text}");
}

#[test]
fn two_runs_show_what_the_linker_fixed() {
    let scratch = Scratch::with_lesson("storage.c");
    for (flags, is_fixed) in [("-no-pie", true), ("-fPIE -pie", false)] {
        let run = scratch.run(&["run", "storage.c", "--twice", "--flags", flags]);
        let row = run.stderr.lines().find(|line| line.contains(" initialised ")).unwrap();
        assert_eq!(row.ends_with("fixed by the linker"), is_fixed, "{row}");
        let printed: Vec<_> =
            run.stdout.lines().filter_map(|line| line.strip_prefix("initialised ")).collect();
        assert_eq!(row.split_whitespace().collect::<Vec<_>>()[3..5], printed);
    }
}

#[test]
fn a_copied_value_and_a_bitfield_are_told_as_they_are() {
    let source = "#include <stdlib.h>\nstruct s { unsigned a : 3, b : 5; };\nint main(void) {\n\
        int *a = malloc(8); a[0] = 7;\nstruct s *p = calloc(1, sizeof *p); p->b = 2;\n\
        a = realloc(a, 400);\nreturn 0; }";
    let scratch = Scratch::with("run.c", source);
    scratch.run(&["run", "run.c"]);
    let text = scratch.text(&["history", "run.mlrec", "a[0]", "--at", "run.c:7"]);
    assert!(text.contains("It has held 7 since realloc made its block."), "{text}");
    let field = history(&scratch, &["p->b", "--at", "run.c:7"]);
    assert!(field["explanation"].as_str().unwrap().starts_with("field b "), "{field}");
}

#[test]
fn a_panics_blocks_are_not_the_programs() {
    let scratch = Scratch::with(
        "run.rs",
        "fn main() { let v = vec![1]; let i = v.len() + 1; println!(\"{}\", v[i]); }",
    );
    let output = scratch.command(&["run", "run.rs"]).env("RUST_BACKTRACE", "0").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("1 block (4 bytes), given back") && !said.contains("leaked"), "{said}");
}

#[test]
fn a_call_that_allocates_very_often_keeps_its_blocks_and_its_writes() {
    let source = "#include <list>\nint main() {\nstd::list<int> all(1000, 7);\nreturn 0; }";
    let scratch = Scratch::with("run.cc", source);
    let said = scratch.run(&["run", "run.cc"]).stderr;
    assert!(
        said.contains("1,000 blocks (24,000 bytes), all given back") && !said.contains("wrote"),
        "{said}"
    );
    let last = scratch.json(&["show", "run.mlrec", "--at", "run.cc:4", "(all._M_impl._M_node._M_prev+1)@4"]);
    assert_eq!(last["values"][0]["bytes"], "07000000");
}
