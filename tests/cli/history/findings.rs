//! What the summary of `memlens run` points out.

use super::{history, run_source};
use crate::show::built;
use crate::support::{Scratch, items};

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
fn a_write_between_blocks_is_blamed_on_the_one_that_its_pointer_came_from() {
    let source = "#include <stdlib.h>
        __attribute__((noinline)) void put(volatile int *to) { *to = 7; }
        int main(int one, char **arguments) {
            volatile int *a = malloc(16), *b = malloc(16);
            b[-1] = 0;
            a[4] = 1;
            b[-one] = 0;
            a[-one] = 0;
            put(b - 4);
            return 0;
        }";
    let walks = "#include <stdlib.h>
        int main(int one, char **arguments) {
            volatile int *a = malloc(16), *b = malloc(16);
            for (volatile int *p = a; p <= a + 4 + one; p++) *p = 0;
            for (volatile int *p = b + 3; p >= b - one; p--) *p = 0;
            return 0;
        }";
    let findings = |said: &str| {
        let lines = said.lines().filter_map(|line| line.split_once(", a block")?.0.strip_prefix("run.c:"));
        lines.map(str::to_owned).collect::<Vec<_>>()
    };
    for options in [&["--cc", "gcc"][..], &["--cc", "clang-19"], &["--cc", "gcc", "--flags", "-O1"]] {
        let (scratch, said) = run_source("run.c", source, options);
        assert_eq!(
            findings(&said),
            [
                "5: main wrote before the start of heap#2",
                "6: main wrote past the end of heap#1",
                "7: main wrote before the start of heap#2",
                "8: main wrote before the start of heap#1",
                "2: put wrote between heap#1",
            ],
            "{options:?}"
        );
        let past = history(&scratch, &["a[4]", "--at", "run.c:7"]);
        assert_eq!(items(&past["findings"]).iter().map(|each| &each["line"]).collect::<Vec<_>>(), [6, 2]);
        let shown = scratch.text(&["show", "run.mlrec", "b[-1]", "--at", "run.c:7"]);
        assert!(shown.contains("4 bytes before heap#2, and 12 bytes past the end of"), "{shown}");
        assert_eq!(
            findings(&run_source("run.c", walks, options).1),
            ["4: main wrote past the end of heap#1", "5: main wrote before the start of heap#2"],
            "{options:?}"
        );
    }
}

#[test]
fn a_block_that_is_freed_twice_is_pointed_out() {
    for (name, take, give) in [
        ("run.c", "malloc(16)", "free(a)"),
        ("run.cc", "new int[4]", "delete[] a"),
        ("run.cc", "new int", "delete a"),
    ] {
        let source = format!(
            "#include <stdlib.h>\nint main(void) {{\nint *a = {take};\n{give};\na = {take};\n{give};\n{give};\n}}"
        );
        let (scratch, said) = run_source(name, &source, &[]);
        let shown = scratch.text(&["show", "run.mlrec"]);
        scratch.text(&["view", "run.mlrec"]);
        for text in [&said, &shown, &crate::view::data(&scratch, "run.html")] {
            assert_eq!(text.matches("freed a block twice").count(), 1, "{text}");
            assert!(text.contains(&format!("{name}:7: main freed a block twice: heap#")), "{text}");
            assert!(text.contains(&format!("allocated at {name}:5 and freed at {name}:6.")), "{text}");
        }
        assert!(shown.contains(" raise  libc") && shown.contains(" free  libc"), "{shown}");
    }
}

#[test]
fn one_fault_does_not_push_another_out_of_the_summary() {
    let lines = |line: &dyn Fn(usize) -> String| (0..6).map(line).collect::<String>();
    // Many lines write to one freed block, or each to its own.
    for writes in [lines(&|at| format!("p[0][{at} + 2] = 1;\n")), lines(&|at| format!("p[{at}][2] = 1;\n"))] {
        let source = format!(
            "#include <stdlib.h>\nint main(void) {{ char *s = malloc(4); long *p[6];
            for (int i = 0; i < 6; i++) p[i] = malloc(64);
            for (int i = 0; i < 6; i++) free(p[i]);\n{writes}p[1][3] = 2;\ns[4] = 0;\nfree(s); }}"
        );
        let (_, said) = run_source("run.c", &source, &[]);
        for part in ["wrote to heap#2,", "wrote to heap#3,", "past the end of heap#1,", "and 3 more findings"]
        {
            assert!(said.contains(part), "{part}: {said}");
        }
    }
}

#[test]
fn every_function_that_frees_may_be_the_second() {
    for again in ["realloc(a, 0)", "reallocarray(a, 0, 1)"] {
        let source = format!(
            "#include <stdlib.h>\nint main(void) {{ int *a = malloc(16); free(a);\nreturn !{again}; }}"
        );
        let (_, said) = run_source("run.c", &source, &[]);
        assert!(said.contains("run.c:3: main freed a block twice: heap#1"), "{said}");
    }
}
