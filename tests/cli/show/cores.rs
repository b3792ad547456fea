//! Cores, which gdb writes wherever the kernel would have put its own.

use super::{assert_values, assert_workers, built, column};
use crate::support::{Scratch, find, items};

const CORE: [&str; 2] = ["show", "core"];

/// Runs `program` until it dies, leaves `core`, and gives what it printed.
pub fn dump(scratch: &Scratch, arguments: &str) -> String {
    let commands =
        format!("-ex 'handle SIGUSR1 nostop pass' -ex 'run {arguments} >printed' -ex 'gcore core'");
    scratch.sh(&format!("SECRET=hunter2 gdb -q -nx -batch {commands} ./program"));
    String::from_utf8(scratch.read("printed")).unwrap()
}

fn crashed_list(flags: &str) -> Scratch {
    let scratch = Scratch::with_lesson("list.c");
    scratch.sh(&format!("gcc -g -DCRASH {flags} list.c -o program"));
    dump(&scratch, "");
    scratch
}

#[test]
fn a_crash_shows_its_frames_and_its_list() {
    for flags in ["", "-no-pie", "-static"] {
        let scratch = crashed_list(flags);
        let shown = scratch.json(&CORE);
        assert_eq!(column(&shown["threads"][0]["frames"], "function")[..2], ["sum", "main"]);
        assert_eq!(shown["fault"], "Ended by SIGSEGV on using 0x0: the null address.");
        assert_values(&scratch, &CORE, &[("total", "60"), ("at", "NULL"), ("head->next->value", "20")]);
        let nodes = items(&shown["heap"]).iter().filter(|block| block["contents"]["type"] == "struct node");
        assert_eq!(nodes.count(), 3, "{flags}");
        assert_eq!(shown["heap_totals"]["leaked"], 0, "{flags}");

        let address = scratch.json(&["show", "core", "head->next->next"])["values"][0]["address"].clone();
        let text = scratch.text(&["show", "core", address.as_str().unwrap()]);
        assert!(text.starts_with("head->next->next = "), "{text}");
        assert!(
            text.contains("field next (+8) of a struct node, in a live heap block of 24 bytes"),
            "{text}"
        );
    }
}

#[test]
fn threads_heaps_and_a_signal_frame() {
    for compiler in ["gcc", "clang-19"] {
        let scratch = built("workers.c", compiler);
        let printed = dump(&scratch, "crash");
        assert_workers(&scratch, &CORE, &printed);
        assert_values(
            &scratch,
            &CORE,
            &[("numbers", "{7, 6, 5}"), ("number", "10"), ("left", "@ → numbers")],
        );
        let frames = &scratch.json(&CORE)["threads"][0]["frames"];
        let own = items(frames).iter().filter(|frame| frame["own"] == true || frame["signal"] == true);
        assert_eq!(
            own.map(|frame| frame["function"].as_str()).collect::<Vec<_>>(),
            [Some("on_signal"), None, Some("compare"), Some("main")]
        );
    }
}

#[test]
fn optimised_code_has_inlined_frames_and_lost_variables() {
    let source = "
        static inline int inner(int *at, int doubled) { return *(volatile int *)at + doubled; }
        __attribute__((noipa)) int outer(int *at, int kept) { return inner(at, kept * 2) * kept; }
        __attribute__((noipa)) int number(void) { return 21; }
        int main(void) { int gone = number(); return outer(0, gone + 1) + 1; }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g -O2 a.c -o program");
    dump(&scratch, "");
    let frames = &scratch.json(&CORE)["threads"][0]["frames"];
    assert_eq!(column(frames, "function")[..3], ["inner", "outer", "main"]);
    assert_eq!(frames[0]["inlined"], true);
    assert_eq!(find(&frames[0]["variables"], "name", "doubled")["value"], "44");
    assert_eq!(find(&frames[1]["variables"], "name", "kept")["registers"][0], "rsi");
    assert_eq!(find(&frames[2]["variables"], "name", "gone")["value"], "(optimised out)");
}

#[test]
fn the_handles_of_cpp() {
    for compiler in ["g++", "clang++-19 -std=c++17"] {
        let scratch = built("handles.cc", compiler);
        dump(&scratch, "");
        let expected = [
            ("brief", "\"short\""),
            ("lengthy", "\"too long to fit in the string itself\""),
            ("view", "\"too long to fit in the string itself\""),
            ("main::numbers", "{1, 2, 3}"),
            ("numbers[2]", "3"),
            ("words", "{\"one\", \"two\"}"),
            ("nothing", "nullptr"),
            ("shared", "shared_ptr({.x = 3, .y = 4})"),
            ("weak->y", "4"),
            ("some", "5"),
            ("none", "nullopt"),
            ("row[2].x", "5"),
            ("cell", "{.whole = 65 or .low = 65 'A'}"),
            ("colour", "Green"),
        ];
        assert_values(&scratch, &CORE, &expected);
        let shown = scratch.json(&["show", "core", "shared", "main::numbers"]);
        assert_eq!(shown["values"][0]["pointers"][0]["handle"], "2 owners and 1 weak");
        assert_eq!(shown["values"][1]["pointers"][0]["handle"], "3 elements with room for 10");
        assert!(
            items(&shown["heap"]).iter().any(|block| block["contents"]["type"] == "Circle"),
            "{compiler}"
        );
    }
}

#[test]
fn the_handles_of_rust() {
    let scratch = built("handles.rs", "rustc");
    dump(&scratch, "");
    let expected = [
        ("numbers", "vec![1, 2, 3]"),
        ("empty", "vec![]"),
        ("text", "\"héllo\""),
        ("words[1]", "\"two\""),
        ("slice", "&[2, 3]"),
        ("borrowed", "\"h\""),
        ("boxed", "Box(5)"),
        ("chain.next", "Some(Box(Link { value: 2, next: None }))"),
        ("chain.next.value", "2"),
        ("again.1", "4"),
        ("name", "Arc(\"name\")"),
        ("some", "Some(5)"),
        ("none", "None"),
        ("shape", "Line { length: 9 }"),
    ];
    assert_values(&scratch, &CORE, &expected);
    assert!(scratch.text(&["show", "core", "ring", "--all"]).starts_with("ring = Rc(Ring { next: RefCell"));
}

#[test]
fn another_build_is_refused_with_both_ids() {
    let scratch = crashed_list("-Wl,--build-id=0x1111");
    scratch.sh("gcc -g list.c -o other -Wl,--build-id=0x2222 && mv program moved");
    let refused = scratch.run(&["show", "core", "--program", "other"]);
    assert_eq!(refused.status, 2);
    assert!(refused.stderr.contains("2222") && refused.stderr.contains("1111"), "{}", refused.stderr);
    assert!(scratch.run(&CORE).stderr.contains("give the program with --program"));
    assert_values(&scratch, &["show", "core", "--program", "moved"], &[("total", "60")]);
}

#[test]
fn bytes_that_were_not_saved_are_unknown() {
    let source = "
        #include <sys/mman.h>
        int *hidden;
        int main(void) {
            hidden = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            *hidden = 7;
            madvise(hidden, 4096, MADV_DONTDUMP);
            __builtin_trap();
        }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g a.c -o program");
    dump(&scratch, "");
    let shown = scratch.run(&["show", "core", "*hidden"]);
    assert_eq!(shown.status, 2);
    assert!(shown.stdout.starts_with("*hidden = (unknown)"), "{}", shown.stdout);
    // It never called malloc, so nothing tells that glibc's allocator is the one in use.
    assert!(scratch.json(&CORE)["heap"].is_null());
}

#[test]
fn a_program_is_not_taken_for_a_core() {
    let scratch = built("sorting.c", "gcc");
    assert!(scratch.run(&["show", "program"]).stderr.contains("neither a recording nor a core"));
}

#[test]
fn a_query_that_names_nothing_says_why() {
    let scratch = crashed_list("");
    for (query, status, reason) in [
        ("hed", 1, "did you mean head?"),
        ("head->nex", 1, "did you mean next?"),
        ("at->value", 1, "at is null"),
        ("fresh", 1, "it is a variable of push"),
        ("*total", 1, "total is not a pointer"),
        ("head->", 2, "ends too soon"),
    ] {
        let run = scratch.run(&["show", "core", query]);
        assert!(run.status == status && run.stderr.contains(reason), "{query}: {run:?}");
    }
}
