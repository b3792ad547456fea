//! `memlens history`.

mod findings;
mod flags;

use serde_json::Value;

use crate::show::{column, line, recorded};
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

/// Records a source, whose name gives its language, and gives what `run` said.
fn run_source(name: &str, source: &str, options: &[&str]) -> (Scratch, String) {
    let scratch = Scratch::with(name, source);
    let said = scratch.run(&[&["run", name, "-o", "run.mlrec"], options].concat()).stderr;
    assert!(said.contains("recorded"), "{said}");
    (scratch, said)
}

fn history_text(scratch: &Scratch, arguments: &[&str]) -> String {
    scratch.text(&[&["history", "run.mlrec"], arguments].concat())
}

#[test]
fn the_call_that_makes_a_block_also_writes_to_it() {
    let source = r#"#include <cstdio>
        #include <cstdlib>
        #include <cstring>
        #include <memory>
        #include <vector>
        int main() {
            std::vector<int> v, zeros(64);
            for (int each : {11, 22, 33, 44}) v.push_back(each);
            auto unique = std::make_unique<int>(5);
            auto shared = std::make_shared<int>(6);
            char *copy = strdup("hello"), *printed, *grown = (char *)malloc(6);
            asprintf(&printed, "%d", 789);
            strcpy(grown, "world"), grown = (char *)realloc(grown, 100);
            return 0;
        }"#;
    for options in [&[][..], &["--single-step"]] {
        let (scratch, _) = run_source("run.cc", source, options);
        let at_end = |query| [query, "--at", "run.cc:14"];
        for (query, value) in [
            ("v[0]", "11"),
            ("v[2]", "33"),
            ("v[3]", "44"),
            ("*unique", "5"),
            ("*shared", "6"),
            ("*copy", "104 'h'"),
            ("*printed", "55 '7'"),
        ] {
            assert_eq!(column(&history(&scratch, &at_end(query))["writes"], "value"), [value], "{query}");
        }
        assert_eq!(
            history(&scratch, &at_end("v[3]"))["writes"][0]["note"],
            "std::vector<int>::push_back wrote it"
        );
        // A store of the zero that was there leaves no trace.
        assert!(
            history_text(&scratch, &at_end("zeros[40]"))
                .contains("It has held 0 since std::vector<int>::vector made")
        );
        let text = history_text(&scratch, &at_end("*grown@100"));
        assert!(text.contains("It has held \"world\"") && text.contains("since realloc made"), "{text}");
    }
    let source = "fn main() {\nlet mut v = Vec::new();\nv.push(11u32);\nlet s = String::from(\"hi\");\nprintln!(\"{v:?} {s}\"); }";
    let (scratch, _) = run_source("run.rs", source, &[]);
    for (query, line) in [("v[0]", 3), ("s[0]", 4)] {
        assert_eq!(history(&scratch, &[query, "--at", "run.rs:5"])["writes"][0]["line"], line);
    }
}

#[test]
fn a_librarys_write_is_told_by_the_members_that_changed() {
    let source = r#"#include <string>
        #include <time.h>
        std::string text = "short";
        struct tm parts;
        int main() {
            text.append(" and much longer than that");
            strptime("44", "%M", &parts);
            strptime("1 2", "%S %H", &parts);
        }"#;
    let (scratch, _) = run_source("run.cc", source, &[]);
    let notes = history(&scratch, &["parts"]);
    assert_eq!(
        column(&notes["writes"], "note"),
        ["strptime wrote parts.tm_min = 44", "strptime wrote to parts.tm_sec and parts.tm_hour"]
    );
    assert_eq!(
        history(&scratch, &["text"])["writes"][1]["note"],
        "std::string::append wrote to text._M_dataplus._M_p, text._M_string_length and text._M_local_buf"
    );
}

#[test]
fn a_thread_local_lasts_as_long_as_its_thread() {
    let source = "#include <pthread.h>
        __thread long mine = 9;
        void *work(void *value) { mine = (long)value; return 0; }
        int main(void) {
            pthread_t thread;
            for (long i = 1; i <= 3; i++) pthread_create(&thread, 0, work, (void *)i), pthread_join(thread, 0);
        }";
    let (scratch, _) = run_source("run.c", source, &[]);
    for turn in ["1", "2", "3"] {
        let own = history(&scratch, &["mine", "--at", &format!("work#{turn}")]);
        assert_eq!(column(&own["writes"], "value"), [turn]);
        assert!(own["initial"] == "9" && own["lifetime"] == "thread", "{own}");
    }
}

#[test]
fn a_history_ends_on_what_is_there_or_says_why_not() {
    let source = "#include <stdlib.h>
        #include <sys/mman.h>
        void *aligned;
        long *dead(void) { long x[8] = {5, 5, 5, 5, 5, 5, 5, 5}, *p = x; return p; }
        int main(void) {
            long *gone = dead(), *freed = malloc(16), *reused = malloc(32);
            posix_memalign(&aligned, 64, 64);
            *freed = *reused = 3, free(freed), free(reused);
            reused[1] = 4;
            long *page = mmap(0, 4096, PROT_WRITE | PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            *page = 8, munmap(page, 4096);
            return 0;
        }";
    let (scratch, _) = run_source("run.c", source, &[]);
    for query in ["(*gone@8)", "aligned", "(*reused@2)"] {
        let own = history(&scratch, &[query]);
        let before_exit =
            items(&own["writes"]).iter().rfind(|write| write["line"].as_u64() < Some(13)).unwrap();
        let shown = scratch.json(&["show", "run.mlrec", query]);
        assert_eq!(before_exit["value"], shown["values"][0]["value"], "{query}");
    }
    assert_eq!(column(&history(&scratch, &["*freed"])["writes"], "value"), ["3"]);
    assert!(history_text(&scratch, &["*freed"]).contains("(run.c:8), once its block was freed."));
    assert!(history_text(&scratch, &["*page"]).contains("(run.c:11), when its pages were unmapped"));
}

#[test]
fn a_numbered_block_keeps_its_own_lifetime() {
    let source = "#include <stdlib.h>
        int main(int count, char **arguments) {
            int *a = malloc(4); *a = 1; free(a);
            int *b = malloc(4); *b = 2;
            b = realloc(b, 8); b[0] = 3;
            for (int i = 0; i < (count - 1) * 20000; i++) free(malloc(100));
            return 0;
        }";
    // A long run no longer lists the blocks that are gone.
    for options in [&[][..], &["--", "long"]] {
        let (scratch, _) = run_source("run.c", source, options);
        for (block, line) in [("heap#1", 3), ("heap#2", 4), ("heap#3", 5)] {
            let own = history(&scratch, &[block]);
            assert_eq!(items(&own["writes"]).iter().map(|write| &write["line"]).collect::<Vec<_>>(), [line]);
            assert!(own["explanation"].as_str().unwrap().contains(block), "{own}");
        }
        let shown = scratch.run(&["show", "run.mlrec", "heap#1"]);
        assert!(shown.status == 1 && shown.stderr.contains("heap#1 was freed"), "{shown:?}");
        assert!(
            scratch.text(&["show", "run.mlrec", "heap#1", "--at", "run.c:4"]).contains("a freed heap block")
        );
    }
}
