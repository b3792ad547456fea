//! `memlens frame`, held against running programs, gcc's own sizes and the lessons.

use serde_json::{Value, json};

use crate::support::{Scratch, find, items};

/// Functions that print where their locals are: the function, the name, the offset from the CFA, the size.
const REPORTING: &str = r#"
#include <stdio.h>
#define KEEP __attribute__((noinline))
struct pair { char tag; long value; };
KEEP void say(const char *function, const char *name, void *at, long size, void *cfa) {
    printf("%s %s %ld %ld\n", function, name, (long)((char *)at - (char *)cfa), size);
}
#define SAY(v) say(__func__, #v, &v, sizeof v, __builtin_dwarf_cfa());
KEEP long nine(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    __asm__ volatile("" : : "r"(a + b + c + d + e + f + g + h + i));
    return i;
}
KEEP void plain(void) { char c; struct pair p; short row[5]; SAY(c) SAY(p) SAY(row) }
KEEP void large(void) { char page[9000]; int n; SAY(page) SAY(n) }
KEEP void pushes(long x) { long before = nine(x, x, x, x, x, x, x, x + 1, x + 2); SAY(before) }
KEEP void turns(int n) { if (n) { char a[64]; SAY(a) } else { int b[20]; SAY(b) } }
KEEP void grows(int n) { char line[n]; int fixed; SAY(fixed) __asm__ volatile("" : : "r"(line) : "memory"); }
static inline __attribute__((always_inline)) void guest(void *cfa) {
    char lent[24];
    say("host", "lent", lent, sizeof lent, cfa);
}
KEEP void host(void) { guest(__builtin_dwarf_cfa()); }
KEEP void never_called(void) { char room[20000]; SAY(room) }
int main(int count, char **words) {
    plain(); large(); pushes(count); turns(count); turns(count - 1); grows(count + 9); host();
}
"#;

/// Functions of many shapes that need no header.
const SHAPES: &str = r#"
void use(void *);
long many(long, long, long, long, long, long, long, long, long, long);
int leaf(int a) { int b = a * 2; return b + 1; }
void small(void) { char c; use(&c); }
void large(void) { char page[70000]; use(page); }
long passes(long x) { int y = x; use(&y); return many(x, 2, 3, 4, 5, 6, 7, 8, 9, y) + x; }
double floats(double x) { use(0); return x * 2; }
int cases(int n) {
    char a[9];
    switch (n) { case 1: use(a); break; case 2: return 7; case 3: use(0); case 4: n++; case 5: use(&n); }
    return n;
}
"#;

fn frame<'a>(document: &'a Value, function: &str) -> &'a Value {
    find(&document["frames"], "function", function)
}

fn slot<'a>(frame: &'a Value, name: &str) -> &'a Value {
    find(&frame["slots"], "name", name)
}

fn bytes(slot: &Value) -> (i64, i64) {
    (slot["cfa_offset"].as_i64().unwrap(), slot["size"].as_i64().unwrap())
}

fn functions(document: &Value) -> Vec<&str> {
    items(&document["frames"]).iter().map(|frame| frame["function"].as_str().unwrap()).collect()
}

/// Every byte is in a slot, and only variables share theirs.
#[track_caller]
fn assert_tiled(frame: &Value) {
    let mut slots: Vec<_> = items(&frame["slots"]).iter().filter(|slot| slot["size"] != 0).collect();
    slots.sort_by_key(|slot| bytes(slot));
    let mut reached = -frame["size"].as_i64().unwrap() - frame["red_zone"].as_i64().unwrap();
    for slot in slots.into_iter().filter(|slot| bytes(slot).0 < 0) {
        let (start, size) = bytes(slot);
        assert!(start == reached || start < reached && slot["shared"] == true, "{slot} in {frame}");
        reached = reached.max(start + size);
    }
    assert_eq!(reached, 0, "{frame}");
}

/// Builds `a`, and holds its frames against the lines that it prints.
#[track_caller]
fn assert_as_reported(scratch: &Scratch, build: &str, lines: usize) -> Value {
    let truth = scratch.sh(&format!("{build} && ./a"));
    assert_eq!(truth.lines().count(), lines, "{build}");
    let document = scratch.json(&["frame", "a", "--all"]);
    for line in truth.lines() {
        let [function, name, offset, size] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let frame = frame(&document, function);
        assert_eq!(
            bytes(slot(frame, name)),
            (offset.parse().unwrap(), size.parse().unwrap()),
            "{build}: {line}"
        );
        assert_tiled(frame);
    }
    document
}

#[test]
fn locals_are_where_the_running_program_says() {
    let scratch = Scratch::with("a.c", REPORTING);
    for compiler in ["gcc", "clang-19"] {
        for flags in [
            "-O0",
            "-O2",
            "-Os -fstack-protector-all",
            "-O2 -fstack-clash-protection -fno-omit-frame-pointer",
        ] {
            let document = assert_as_reported(&scratch, &format!("{compiler} -g {flags} a.c -o a"), 10);
            assert_eq!(slot(frame(&document, "host"), "lent")["inlined"], "guest");
            let grown = find(&frame(&document, "grows")["slots"], "kind", "dynamic");
            // Without optimisation, clang describes no variable-length array in a function with assembly.
            assert!(
                grown["name"] == "line" || (compiler, flags) == ("clang-19", "-O0"),
                "{compiler} {flags}"
            );
            assert_eq!(frame(&document, "large")["dynamic"], false);
            assert!(
                find(&frame(&document, "pushes")["slots"], "kind", "outgoing")["size"].as_u64() >= Some(8)
            );
        }
    }
}

#[test]
fn every_form_of_debug_info_places_them() {
    let scratch = Scratch::with("a.c", REPORTING);
    for build in [
        "gcc -gdwarf-2 -O2 a.c -o a",
        "gcc -gdwarf-4 -gz -O2 a.c -o a",
        "gcc -g -gdwarf64 -O2 a.c -o a",
        "gcc -g -O2 -flto -fno-ipa-cp a.c -o a",
        "gcc -gdwarf-4 -gsplit-dwarf -O2 a.c -o a",
        "gcc -gdwarf-5 -gsplit-dwarf -O2 a.c -o a",
        "clang-19 -g -gsplit-dwarf -O2 -c a.c && clang-19 a.o -o a && llvm-dwp-19 a.dwo -o a.dwp && rm a.dwo",
        "gcc -g -O2 a.c -o a && cp a b && dwz -m shared a b",
        "gcc -g -O2 a.c -o a && objcopy --only-keep-debug a a.debug && objcopy -S --add-gnu-debuglink=a.debug a",
        "gcc -g -O2 -fno-asynchronous-unwind-tables -ffunction-sections -Wl,--gc-sections a.c -o a",
        "clang-19 -g -O2 -ffunction-sections -fuse-ld=lld -Wl,--gc-sections a.c -o a",
    ] {
        let document = assert_as_reported(&scratch, &format!("rm -f a.dwp && {build}"), 10);
        let count = find(&frame(&document, "turns")["elsewhere"], "name", "n");
        assert!(items(&count["registers"]).contains(&json!("rdi")), "{build}: {count}");
    }
}

#[test]
fn cpp_locals_keep_their_places_around_exceptions() {
    let source = r#"
        #include <cstdio>
        #include <sstream>
        #include <string>
        #define SAY(f, v) std::printf(f " " #v " %ld %zu\n", (char *)&v - (char *)__builtin_dwarf_cfa(), sizeof v);
        namespace ns {
        template <class T> struct Box {
            __attribute__((noinline)) void open(int n) {
                std::string label(n, 'x');
                T items[3];
                SAY("ns::Box<int>::open", label) SAY("ns::Box<int>::open", items)
                try { throw label; } catch (const std::string &) { int caught; SAY("ns::Box<int>::open", caught) }
            }
        };
        }
        int main(int count, char **) { std::ostringstream out; out << count; ns::Box<int>().open(count); }
    "#;
    let scratch = Scratch::with("a.cc", source);
    for compiler in ["g++ -O0", "g++ -O2 -fno-ipa-sra", "clang++-19 -O2"] {
        let document = assert_as_reported(&scratch, &format!("{compiler} -g a.cc -o a"), 3);
        // Only the library defines this class, so its size is not known.
        assert!(slot(frame(&document, "main"), "out")["note"].as_str().unwrap().contains("at most"));
    }
    assert_eq!(functions(&scratch.json(&["frame", "a", "Box::open"])), ["ns::Box<int>::open"]);
}

#[test]
fn rust_locals_lie_as_far_apart_as_the_running_program_says() {
    let source = r#"
        struct Point;
        impl std::fmt::Display for Point {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result { f.write_str("") }
        }
        fn main() {
            let page = std::hint::black_box([0u8; 9000]);
            let names = vec![Point.to_string()];
            println!("{}", &raw const names as isize - &raw const page as isize);
        }
    "#;
    let scratch = Scratch::with("a.rs", source);
    let distance: i64 = scratch.sh("rustc -g a.rs && ./a").trim().parse().unwrap();
    let document = scratch.json(&["frame", "a", "main", "Point::fmt"]);
    assert_eq!(functions(&document), ["a::main", "<a::Point as core::fmt::Display>::fmt"]);
    let main = frame(&document, "a::main");
    assert_eq!(bytes(slot(main, "names")), (bytes(slot(main, "page")).0 + distance, 24));
    assert_tiled(main);
    assert_eq!(functions(&scratch.json(&["frame", "a", "--top", "3"]))[0], "a::main");
}

#[test]
fn sizes_are_the_compilers_own_on_every_processor() {
    let scratch = Scratch::with("a.c", SHAPES);
    scratch.write("fail.c", "void __stack_chk_fail_local(void) { for (;;); }");
    for compiler in [
        "gcc",
        "gcc -m32",
        "aarch64-linux-gnu-gcc",
        "arm-linux-gnueabihf-gcc -marm",
        "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4",
        "riscv64-linux-gnu-gcc",
    ] {
        for level in ["-O0", "-O2"] {
            let flags = "-g -fPIC -fstack-protector-strong -fstack-usage -ffunction-sections";
            scratch.sh(&format!(
                "{compiler} {level} {flags} -c a.c && {compiler} -shared -nostdlib a.o fail.c -o a.so"
            ));
            let truth = scratch.sh("cat a.su");
            assert_eq!(truth.lines().count(), 6);
            for file in ["a.o", "a.so"] {
                let document = scratch.json(&["frame", file, "--all"]);
                for line in truth.lines() {
                    let words: Vec<_> = line.rsplit(':').next().unwrap().split('\t').collect();
                    let frame = frame(&document, words[0]);
                    assert_eq!(frame["size"].to_string(), words[1], "{compiler} {level} {file}: {line}");
                    assert_tiled(frame);
                }
                let large = frame(&document, "large");
                assert_eq!(bytes(slot(large, "page")).1, 70000);
                assert!(bytes(find(&large["slots"], "kind", "canary")).0 > bytes(slot(large, "page")).0);
            }
        }
    }
}

#[test]
fn clang_counts_from_the_stack_pointer_before_arguments_are_pushed() {
    let scratch = Scratch::with("a.c", SHAPES);
    scratch.sh("clang-19 -m32 -fno-pic -g -O2 -c a.c");
    let document = scratch.json(&["frame", "a.o", "passes"]);
    // The ABI puts the first argument at the CFA.
    assert_eq!(bytes(slot(frame(&document, "passes"), "x")), (0, 4));
    assert_tiled(frame(&document, "passes"));
}

#[test]
fn discarded_functions_do_not_hide_the_one_at_address_zero() {
    let source = "
        void dropped(void) { volatile char gone[300]; gone[0] = gone[9] + gone[7] * gone[8]; }
        void start(void) { volatile int kept[4]; kept[1] = 2; for (;;); }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("arm-none-eabi-gcc -g -mthumb -ffunction-sections -nostdlib -Wl,--gc-sections,-Ttext=0,-estart a.c -o a");
    let document = scratch.json(&["frame", "a", "--all"]);
    assert_eq!(functions(&document), ["start"]);
    assert_eq!(bytes(slot(frame(&document, "start"), "kept")).1, 16);
    assert_eq!(scratch.run(&["frame", "a", "dropped"]).status, 1);
}

#[test]
fn bytes_that_a_pointer_may_reach_are_not_called_unused() {
    let source = "
        void use(void *);
        struct big { long words[5]; } make(void);
        void nameless(void) { make(); }
        void aligned(void) { _Alignas(64) char block[100]; use(block); }";
    let scratch = Scratch::with("a.c", source);
    for compiler in ["gcc -O0", "clang-19 -O2", "arm-linux-gnueabihf-gcc -O0", "aarch64-linux-gnu-gcc -O2"] {
        scratch.sh(&format!("{compiler} -g -c a.c"));
        let document = scratch.json(&["frame", "a.o", "--all"]);
        let in_use = |function| {
            let slots = items(&frame(&document, function)["slots"]).iter();
            slots
                .filter(|slot| slot["kind"] == "unknown" || slot["kind"] == "variable")
                .map(|slot| bytes(slot).1)
                .sum::<i64>()
        };
        let is_arm = compiler.starts_with("arm");
        assert!(in_use("nameless") >= if is_arm { 20 } else { 40 }, "{compiler}");
        // The stack pointer is a multiple of 8, so the block may start anywhere in 56 bytes.
        assert!(in_use("aligned") >= if is_arm { 156 } else { 100 }, "{compiler}");
        items(&document["frames"]).iter().for_each(assert_tiled);
    }
}

#[test]
fn names_lead_to_clones_twins_and_callers() {
    let source = "
        void use(void *); void abort(void);
        static void helper(void) { char lent[8]; use(lent); }
        void caller(int n) { helper(); if (n == 7) abort(); use(0); }
        void twin(int) __attribute__((alias(\"caller\")));
        static __attribute__((noinline)) void cloned(int fixed, char *p) { use(p + fixed); use(0); }
        void first(char *p) { cloned(3, p); }";
    let scratch = Scratch::with("a.c", source);
    scratch.write("b.c", "static __attribute__((used)) void first(void) {}");
    scratch.sh("gcc -g -O2 -shared -fPIC a.c b.c -o a.so && nm a.so | grep -q caller.cold");
    let first_line = |name| scratch.text(&["frame", "a.so", name]).lines().next().unwrap().to_owned();
    assert_eq!(first_line("helper"), "helper has no code of its own: it was inlined into caller.");
    assert_eq!(first_line("twin"), "twin has the same code as caller.");
    assert!(first_line("cloned").starts_with("cloned.constprop.0 "));
    assert!(first_line("caller.cold").starts_with("caller "));
    assert_eq!(functions(&scratch.json(&["frame", "a.so", "c*er"])), ["caller"]);

    let namesakes = scratch.text(&["frame", "a.so", "first"]);
    assert!(namesakes.contains("a.c:7") && namesakes.contains("b.c:1"), "{namesakes}");
    let missing = scratch.run(&["frame", "a.so", "callre"]);
    assert_eq!((missing.status, &*missing.stdout), (1, ""));
    assert!(missing.stderr.contains("did you mean caller?"), "{}", missing.stderr);
}

#[test]
fn a_stripped_program_has_the_same_frames_without_names() {
    let scratch = Scratch::with("a.c", REPORTING);
    scratch.sh("gcc -g -O2 -fstack-protector-all a.c -o a && strip a -o stripped");
    let (named, stripped) =
        (scratch.json(&["frame", "a", "--all"]), scratch.json(&["frame", "stripped", "--all"]));
    for function in ["plain", "large", "pushes"] {
        let full = frame(&named, function);
        let bare = frame(&stripped, full["address"].as_str().unwrap());
        assert_eq!(bare["size"], full["size"]);
        assert_eq!(find(&bare["slots"], "kind", "canary"), find(&full["slots"], "kind", "canary"));
        assert_tiled(bare);
        for unused in items(&bare["slots"]).iter().filter(|slot| slot["kind"] == "unused").map(bytes) {
            let variables = items(&full["slots"]).iter().filter(|slot| slot["kind"] == "variable");
            assert!(
                variables
                    .map(bytes)
                    .all(|(start, size)| start + size <= unused.0 || unused.0 + unused.1 <= start)
            );
        }
    }
    let ranking = scratch.json(&["frame", "a"]);
    assert_eq!(functions(&ranking)[..2], ["never_called", "large"]);
    assert!(scratch.text(&["frame", "a"]).contains("room: char[20000]"));
}

#[test]
fn the_overflow_lesson_shows_what_an_overrun_hits() {
    let scratch = Scratch::with_lesson("overflow.c");
    let main = |flags: &str| scratch.text(&["frame", "overflow.c", "main", "--cc", "gcc", "--flags", flags]);
    let expected = "\
main   48 bytes   overflow.c:30
  rbp+0x08   8  return address
  rbp+0x00   8  saved rbp
  rbp-0x08   8  canary          copied from fs:0x28
  rbp-0x10   8  (unused)
            16  guest           struct guest
  rbp-0x14   4    guest.visits  int
  rbp-0x16   2    guest (hole)
  rbp-0x20  10    guest.name    char[10]  <- rsp
From guest.name: visits at +12, the canary at +24, the return address at +40.
";
    assert_eq!(main("-fstack-protector-strong").split_once("\n\n").unwrap().1, expected);
    assert!(main("-fstack-protector-strong -DPACKED").contains("visits at +10, the canary at +14"));
    assert!(!main("-fstack-protector-strong -DGLOBAL").contains("canary"));
}

#[test]
fn the_rust_lesson_names_each_last_variable_and_keeps_its_code() {
    let scratch = Scratch::with_lesson("offsets.rs");
    let document = scratch.json(&["frame", "offsets.rs", "--flags", "-C no-redzone=yes"]);
    scratch.sh("rustc -g -C no-redzone=yes offsets.rs");
    let untouched = scratch.json(&["frame", "offsets", "offsets::*"]);
    assert_eq!(functions(&document).len(), 6);
    for function in functions(&document) {
        assert_eq!(frame(&document, function)["size"], frame(&untouched, function)["size"], "{function}");
    }
    let place = |function: &str, name| bytes(slot(frame(&document, &format!("offsets::{function}")), name));
    assert_eq!(place("three_i32", "green").0 - place("three_i32", "red").0, 4);
    assert_eq!(place("three_i16", "green").0 - place("three_i16", "red").0, 2);
    assert_eq!(place("a_struct", "screen"), place("an_array", "sides"));
    assert_eq!(place("a_vec", "sides").1, 24);
    assert_eq!(
        find(&frame(&document, "offsets::main")["slots"], "kind", "unused")["note"],
        "pushing rax only reserves it"
    );
}

#[test]
fn snippets_have_a_frame_in_each_language() {
    for (language, snippet) in [("c", "int a = 5;"), ("c++", "auto a = 5;"), ("rust", "let a = [5u8; 4];")] {
        let document = Scratch::new().json(&["frame", "--lang", language, "-e", snippet]);
        let [main] = items(&document["frames"]) else { panic!("{document}") };
        assert_eq!(bytes(slot(main, "a")).1, 4, "{language}");
        assert_tiled(main);
    }
}

#[test]
fn a_library_shows_no_generated_main() {
    let scratch = Scratch::with("sums.rs", "pub fn next(a: u32) -> u32 { a + 1 }");
    assert_eq!(functions(&scratch.json(&["frame", "sums.rs", "--flags", "-O"])), ["sums::next"]);
}

#[test]
fn output_is_the_same_on_one_thread_and_on_many() {
    let scratch = Scratch::with("a.c", REPORTING);
    scratch.sh("gcc -g -O2 -static a.c -o large && objcopy --only-keep-debug large only");
    let on = |threads| {
        scratch
            .command(&["frame", "large", "--all"])
            .env("RAYON_NUM_THREADS", threads)
            .output()
            .unwrap()
            .stdout
    };
    assert!(on("1").len() > 100_000 && on("1") == on("4"));
    assert!(scratch.run(&["frame", "only"]).stderr.contains("holds only debug info"));
}
