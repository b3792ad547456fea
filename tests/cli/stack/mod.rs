//! `memlens stack`, held against the compiler's own figures and against real runs.

mod indexes;
mod random;
mod unseen;

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{Scratch, find, items, repository};

/// A folder with the Cortex-M image `firmware`, its source and its script.
pub fn firmware(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    for name in ["firmware.c", "firmware.ld"] {
        std::fs::copy(repository("tests/programs").join(name), scratch.path(name)).unwrap();
    }
    scratch.sh(&format!("arm-none-eabi-gcc -g -Os -mcpu=cortex-m4 {flags} -fstack-usage -c firmware.c"));
    scratch.sh("arm-none-eabi-gcc -nostdlib -T firmware.ld firmware.o -o firmware");
    scratch
}

/// The frame of each function, as `-fstack-usage` wrote it.
pub fn frames(scratch: &Scratch, file: &str) -> HashMap<String, u64> {
    let row = |line: &str| {
        let words: Vec<_> = line.split('\t').collect();
        (words[0].rsplit(':').next().unwrap().to_owned(), words[1].parse().unwrap())
    };
    String::from_utf8(scratch.read(file)).unwrap().lines().map(row).collect()
}

fn root<'r>(report: &'r Value, name: &str) -> &'r Value {
    find(&report["roots"], "function", name)
}

/// The kinds of what keeps a root from being bounded.
fn causes<'r>(report: &'r Value, name: &str) -> Vec<&'r str> {
    let kind = |cause: &Value| report["causes"][cause.as_u64().unwrap() as usize]["kind"].as_str().unwrap();
    let kinds: Vec<_> = items(&root(report, name)["causes"]).iter().map(kind).collect();
    assert_eq!(root(report, name)["bounded"], kinds.is_empty());
    kinds
}

#[test]
fn a_vector_table_gives_the_roots() {
    let scratch = firmware("");
    let (own, report) = (frames(&scratch, "firmware.su"), scratch.json(&["stack", "firmware"]));
    let path = ["reset", "dispatch", "dump", "emit"];
    assert_eq!(root(&report, "reset")["path"], json!(path));
    assert_eq!(root(&report, "reset")["depth"], path.iter().map(|name| own[*name]).sum::<u64>());
    assert_eq!(
        ["reset", "on_timer", "on_uart"].map(|name| causes(&report, name)),
        [vec![], vec!["recursion"], vec!["unresolved"]]
    );
    assert_eq!(report["nested"]["bounded"], false);
    insta::assert_snapshot!(scratch.text(&["stack", "firmware"]));
}

#[test]
fn the_configuration_supplies_what_the_code_does_not_tell() {
    let scratch = firmware("");
    let own = frames(&scratch, "firmware.su");
    let rules = "[stack]\nrecursion.walk = 10\ncalls.on_uart = ['status']\n";
    scratch.write("memlens.toml", rules);
    let report = scratch.json(&["stack", "firmware"]);
    let depths = ["reset", "on_timer", "on_uart"].map(|name| root(&report, name)["depth"].as_u64().unwrap());
    assert_eq!(
        depths[1..],
        [own["on_timer"] + 10 * own["walk"], own["on_uart"] + own["status"] + own["emit"]]
    );
    assert_eq!(report["nested"]["bounded"], true);
    assert_eq!(report["nested"]["depth"], depths.iter().sum::<u64>() + 2 * 36);

    scratch.write("memlens.toml", format!("{rules}priority.'on_*' = 3\n"));
    assert_eq!(scratch.json(&["stack", "firmware"])["nested"]["depth"], depths[0] + depths[1] + 36);

    scratch.write("memlens.toml", format!("{rules}depth.wakl = 3\n"));
    let run = scratch.run(&["stack", "firmware"]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("memlens.toml:4: no function matches `wakl`"), "{}", run.stderr);
}

#[test]
fn floating_point_code_has_larger_exception_frames() {
    let scratch = firmware("");
    scratch.write("float.c", "float half(float x) { return x / 2; }");
    scratch.sh("arm-none-eabi-gcc -Os -mcpu=cortex-m4 -mfloat-abi=hard -nostdlib -T firmware.ld firmware.c float.c -o out");
    assert_eq!(scratch.json(&["stack", "out"])["nested"]["exception_frame"], 108);
    scratch.write("float.c", "void round_up(void) { __builtin_arm_set_fpscr(1 << 22); }");
    scratch.sh("arm-none-eabi-gcc -Os -mcpu=cortex-m4 -mfloat-abi=hard -nostdlib -T firmware.ld firmware.c float.c -o out");
    assert_eq!(scratch.json(&["stack", "out"])["nested"]["exception_frame"], 108);
}

const UNPROVED: &str = r#"
#include <pthread.h>
#include <stdio.h>
#define KEPT __attribute__((noipa))
KEPT void small(void) { volatile char pad[8]; pad[0] = 1; }
KEPT void large(void) { volatile char pad[900]; pad[0] = 1; }
void (*hook)(void) = small;
void (*changing[2])(void) = {small, small};
void (*const before[2])(void) = {small, small};
void (*const after[2])(void) = {large, large};
KEPT void by_variable(void) { hook(); }
KEPT void by_writable_table(int n) { changing[n & 1](); }
KEPT void by_either(int n) { (n ? hook : small)(); hook = 0; }
KEPT void from_one(long n) { after[n - 1](); }
void (*const mixed[3])(void) = {small, small, large};
KEPT void bump(unsigned *n) { ++*n; }
KEPT void moved_on(unsigned n) { if (n < 2) { bump(&n); mixed[n](); } }
KEPT void grows(int n) { volatile char pad[n]; pad[0] = 1; }
KEPT void prints(void) { puts("x"); }
KEPT int odd(int n);
KEPT int even(int n) { return n ? odd(n - 1) : 1; }
KEPT int odd(int n) { return n ? even(n - 1) : 0; }
KEPT void *worker(void *unused) { large(); return unused; }
int main(void) { pthread_t thread; return pthread_create(&thread, 0, worker, 0); }
"#;

#[test]
fn what_is_not_proved_is_never_bounded() {
    let scratch = Scratch::with("a.c", UNPROVED);
    for compiler in [
        "gcc",
        "gcc -no-pie -fno-pie",
        "aarch64-linux-gnu-gcc",
        "arm-linux-gnueabihf-gcc",
        "riscv64-linux-gnu-gcc",
    ] {
        scratch.sh(&format!("{compiler} -O2 -fno-toplevel-reorder a.c -o a"));
        let report = scratch.json(&["stack", "a", "*"]);
        for (name, due) in [
            ("by_variable", &["unresolved"][..]),
            ("by_writable_table", &["unresolved"]),
            ("by_either", &["unresolved"]),
            ("grows", &["dynamic"]),
            ("prints", &["import"]),
            ("even", &[]),
        ] {
            assert_eq!(causes(&report, name), due, "{name} by {compiler}");
        }
        for root in ["from_one", "moved_on"].map(|name| root(&report, name)) {
            assert!(root["bounded"] == false || root["depth"].as_u64() > Some(900), "{compiler}: {root}");
        }
        assert_eq!(root(&scratch.json(&["stack", "a"]), "worker")["kind"], "thread", "{compiler}");
    }
}

#[test]
fn a_virtual_call_reaches_each_overrider_and_no_other_class() {
    let source = "
        #define FILL(n) { volatile char pad[n]; pad[pad[0] % n] = 1; return pad[0]; }
        struct Named { virtual int name() FILL(8) };
        struct Shape { virtual int sides() = 0; virtual int area() FILL(16) };
        struct Circle : Named, Shape { int sides() override FILL(8) int area() override FILL(700) };
        struct Other { virtual int a() FILL(3000) virtual int b() FILL(3000) };
        struct Ops { int (*first)(void *); int (*second)(void *); };
        struct Plain { Ops *ops; };
        Circle circle; Other other;
        __attribute__((noinline)) int measure(Shape *shape) { return shape->area() + 1; }
        __attribute__((noinline)) int lookalike(Plain *plain) { return plain->ops->second(plain) + 1; }
        int main() {}";
    let scratch = Scratch::with("a.cc", source);
    for compiler in ["g++ -O0", "g++ -O2", "clang++-19 -O2 -fno-rtti -fstandalone-debug"] {
        scratch.sh(&format!("{compiler} -g a.cc -o a"));
        let report = scratch.json(&["stack", "a", "measure", "lookalike"]);
        assert!(causes(&report, "measure").is_empty(), "{compiler}: {report}");
        assert!(
            (700..3000).contains(&root(&report, "measure")["depth"].as_u64().unwrap()),
            "{compiler}: {report}"
        );
        assert_eq!(causes(&report, "lookalike"), ["unresolved"], "{compiler}");
    }
}

#[test]
fn assembly_is_followed_where_it_sets_the_stack_runs_on_or_jumps_inside() {
    let source = "
        .syntax unified; .thumb
        .section .vectors, \"a\"; .word 0x20002000, reset
        .text
        .macro function name
        .global \\name; .type \\name, %function; \\name:
        .endm
        function reset; ldr r0, =0x20002000; mov sp, r0; push {r0, r1}; bl first; b .; .ltorg
        function first; movs r0, #0
        function second; push {r4, lr}; b inside
        function third; push {r4, lr}; inside: sub sp, #64; add sp, #64; pop {r4, pc}
        function broken; movs r0, #0; .word 0xffffffff";
    let scratch = firmware("");
    scratch.write("a.s", format!("{source}\n"));
    scratch.sh("arm-none-eabi-gcc -mcpu=cortex-m4 -nostdlib -T firmware.ld a.s -o a");
    let report = scratch.json(&["stack", "a", "reset", "broken"]);
    assert_eq!((causes(&report, "reset"), &root(&report, "reset")["depth"]), (vec![], &json!(8 + 8 + 64)));
    assert_eq!(causes(&report, "broken"), ["undecodable"]);
}

#[test]
fn an_index_with_an_offset_reaches_the_table_beside_the_one_it_counts_from() {
    let source = "
        void small(void) {}
        void big(void) { volatile char pad[3000]; pad[0] = 0; }
        void (*const a[])(void) = {small, small};
        void (*const b[])(void) = {small, big};
        void (*const c[])(void) = {small, small};
        void below(long n) { b[n - 2](); }
        void above(long n) { b[n + 2](); }
        void checked(long n) { if (n >= 2 && n < 4) b[n - 2](); }
        void masked(long n) { a[n & 1](); }
        int main() {}";
    let scratch = Scratch::with("a.c", source);
    for flags in ["-O0", "-O2 -fno-pie -no-pie -fno-toplevel-reorder"] {
        scratch.sh(&format!("gcc -g {flags} a.c -o a"));
        let report = scratch.json(&["stack", "a", "*"]);
        for root in ["below", "above", "checked"].map(|name| root(&report, name)) {
            assert!(root["bounded"] == true && root["depth"].as_u64() > Some(3000), "{flags}: {root}");
            assert_eq!(root["steps"][0]["table"], "b", "{flags}: {root}");
        }
        assert!(root(&report, "masked")["depth"].as_u64() < Some(3000), "{flags}");
    }
}

#[test]
fn a_handler_that_never_returns_can_interrupt_itself() {
    let source = r#"
        void fault(void) { volatile char pad[400]; pad[0] = 1; for (;;); }
        void reset(void) { for (;;); }
        __attribute__((section(".vectors"))) void *const vectors[16] =
            {(void *)0x20001000, reset, fault, fault, fault, fault, fault};"#;
    let scratch = firmware("");
    scratch.write("a.c", source);
    scratch.sh("arm-none-eabi-gcc -Os -mcpu=cortex-m4 -fstack-usage -c a.c");
    scratch.sh("arm-none-eabi-gcc -nostdlib -T firmware.ld a.o -o a");
    let own = frames(&scratch, "a.su");
    // With one priority for the rest, NMI and HardFault still come on top.
    for (rules, levels) in [("", 5), ("stack.priority.fault = 1", 3)] {
        scratch.write("memlens.toml", rules);
        let due = own["reset"] + levels * (own["fault"] + 36);
        assert_eq!(scratch.json(&["stack", "a"])["nested"]["depth"], due, "{rules}");
    }
}

#[test]
fn sigaction_gives_roots() {
    let source = "
        #include <signal.h>
        volatile int seen;
        void on_local(int n) { seen = n; }
        void on_constant(int n) { seen = -n; }
        const struct sigaction constant = {.sa_handler = on_constant};
        int main() {
            struct sigaction local = {0};
            local.sa_handler = on_local;
            sigaction(SIGINT, &local, 0);
            return sigaction(SIGTERM, &constant, 0);
        }";
    let scratch = Scratch::with("a.c", source);
    for compiler in ["gcc -O0", "gcc -O2", "aarch64-linux-gnu-gcc -O2"] {
        scratch.sh(&format!("{compiler} a.c -o a"));
        let report = scratch.json(&["stack", "a"]);
        for name in ["on_local", "on_constant"] {
            assert_eq!(root(&report, name)["kind"], "thread", "{compiler}");
        }
    }
}

#[test]
fn of_overlapping_globs_the_largest_bound_holds() {
    let scratch =
        crate::support::Scratch::with("a.c", "int getchar(void); int main(void) { return getchar(); }");
    scratch.sh("gcc -g a.c");
    let depth = |rules: &str| {
        scratch.write("memlens.toml", format!("[stack.depth]\n{rules}"));
        scratch.json(&["stack", "a.out", "main"])["roots"][0]["depth"].as_u64().unwrap()
    };
    assert_eq!(depth("'get*' = 900\n'*char' = 8"), depth("getchar = 900"));
}

#[test]
fn stripped_firmware_has_the_same_depths() {
    for flags in ["", "-O0", "-O2 -mcpu=cortex-m0plus", "-ffunction-sections"] {
        let scratch = firmware(flags);
        // Sorted by name, some callees come after their callers.
        scratch.sh("sed -i 's/(.text\\*)/(SORT(.text*))/' firmware.ld");
        scratch.sh("arm-none-eabi-gcc -nostdlib -T firmware.ld firmware.o -o firmware");
        scratch.sh("arm-none-eabi-strip firmware -o stripped");
        let [whole, stripped] = ["firmware", "stripped"].map(|file| {
            let report = scratch.json(&["stack", file]);
            let row = |root: &Value| ["kind", "depth", "bounded"].map(|key| root[key].to_string());
            let mut rows: Vec<_> = items(&report["roots"]).iter().map(row).collect();
            rows.sort();
            rows
        });
        assert_eq!((stripped.len(), stripped), (3, whole), "{flags}");
    }
}

#[test]
fn an_aligned_local_is_bounded() {
    let source = "
        void use(char *pad) { *pad = 0; }
        void small(void) { _Alignas(256) char pad[300]; use(pad); }
        void probed(void) { _Alignas(256) char pad[90000]; use(pad); }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -O2 -fno-inline -fno-ipa-modref -fno-ipa-pure-const -fstack-clash-protection -fstack-usage -c a.c");
    let (own, report) = (frames(&scratch, "a.su"), scratch.json(&["stack", "a.o", "small", "probed"]));
    for name in ["small", "probed"] {
        let depth = root(&report, name)["depth"].as_u64().unwrap();
        assert!(causes(&report, name).is_empty() && depth.abs_diff(own[name]) <= 256, "{own:?}: {report}");
    }
}

#[test]
fn instructions_before_a_symbol_belong_to_its_function() {
    let source = "
        .syntax unified; .thumb
        early: sub sp, #16; add sp, #16; bx lr
        .global compare; .type compare, %function
        compare: cmp r0, r1; bne early; bx lr
        .size compare, . - compare
    ";
    let scratch = Scratch::with("a.s", format!("{source}\n"));
    scratch.sh("arm-none-eabi-gcc -mcpu=cortex-m4 -nostdlib -e compare a.s -o a");
    let report = scratch.json(&["stack", "a", "compare"]);
    assert_eq!((causes(&report, "compare"), &root(&report, "compare")["depth"]), (vec![], &json!(16)));
}

#[test]
fn a_stripped_endless_loop_is_read_past_its_calls() {
    let source = r#"
        #define KEPT __attribute__((noipa))
        void deep(void), shallow(void);
        KEPT void work(void) { for (;;) { shallow(); deep(); } }
        KEPT void reset(void) { work(); }
        KEPT void shallow(void) { volatile char pad[8]; pad[0] = 1; }
        KEPT void deep(void) { volatile char pad[400]; pad[0] = 1; }
        __attribute__((section(".vectors"))) void *const vectors[16] = {(void *)0x20001000, reset};"#;
    let scratch = firmware("");
    scratch.write("a.c", source);
    scratch.sh("arm-none-eabi-gcc -Os -mcpu=cortex-m4 -fno-toplevel-reorder -fstack-usage -c a.c");
    scratch.sh("arm-none-eabi-gcc -s -nostdlib -T firmware.ld a.o -o a");
    let (own, report) = (frames(&scratch, "a.su"), scratch.json(&["stack", "a"]));
    let root = &report["roots"][0];
    assert_eq!(
        (&root["bounded"], &root["depth"]),
        (&json!(true), &json!(own["reset"] + own["work"] + own["deep"]))
    );
}

#[test]
fn an_array_in_the_red_zone_counts_wherever_its_index_counts_from() {
    let source = "int pick(long n, long m) { volatile char pad[100]; pad[n - 500] = 1; return pad[m + 90]; }";
    let scratch = Scratch::with("a.c", source);
    for compiler in ["gcc", "clang-19"] {
        scratch.sh(&format!("{compiler} -O2 -c a.c"));
        let report = scratch.json(&["stack", "a.o", "pick"]);
        assert!(root(&report, "pick")["depth"].as_u64() >= Some(8 + 100), "{compiler}: {report}");
    }
}

#[test]
fn a_profiling_hook_is_a_call() {
    let scratch = Scratch::with("a.c", "int main(void) {}");
    scratch.sh("gcc -O2 -pg -mfentry -fno-pie -no-pie a.c");
    assert_eq!(causes(&scratch.json(&["stack", "a.out", "main"]), "main"), ["import"]);
}

#[test]
fn assembly_is_followed_into_a_second_entry_and_from_a_label_in_the_vectors() {
    let source = "
        .syntax unified; .thumb
        .section .vectors, \"a\"; .word 0x20002000, reset, 0, .Lfault + 1
        .text
        .type leaf, %function; leaf: bx lr
        .size leaf, . - leaf
        .type reset, %function; reset: push {r4, lr}; bl leaf
        .type resume, %function; resume: sub sp, #64; b .
        .Lfault: sub sp, #400; b .
        .size resume, . - resume; .size reset, . - reset";
    let scratch = firmware("");
    scratch.write("a.s", format!("{source}\n"));
    scratch.sh("arm-none-eabi-gcc -mcpu=cortex-m4 -nostdlib -T firmware.ld a.s -o a");
    let report = scratch.json(&["stack", "a"]);
    assert!(root(&report, "reset")["depth"].as_u64() >= Some(8 + 64), "{report}");
    assert_eq!(report["nested"]["handler_depth"], 400, "{report}");
}

#[test]
fn folded_functions_do_not_share_a_class() {
    let source = "
        #define FILL(n) { volatile char pad[n]; pad[at] = 1; return pad[0]; }
        struct Small { virtual int run(int at) FILL(8) } small;
        struct Big { virtual int run(int at) FILL(3000) } big;
        int first(Small *p) { return p->run(1) + 1; }
        int second(Big *p) { return p->run(1) + 1; }
        int main() {}";
    let scratch = Scratch::with("a.cc", source);
    scratch
        .sh("clang++-19 -g -O2 -fstandalone-debug -ffunction-sections -fuse-ld=lld -Wl,--icf=all a.cc -o a");
    let report = scratch.json(&["stack", "a", "second"]);
    let root = &report["roots"][0];
    assert!(root["bounded"] == false || root["depth"].as_u64() > Some(3000), "{root}");
}

#[test]
fn a_push_of_zcmp_is_not_taken_for_a_store() {
    let scratch =
        Scratch::with("a.c", "void use(char *); int f(int n) { char pad[40]; use(pad); return n; }");
    scratch.sh("clang-19 --target=riscv32-none-elf -march=rv32imac_zcmp -Os -c a.c");
    assert!(causes(&scratch.json(&["stack", "a.o", "f"]), "f").contains(&"undecodable"));
}
