//! Calls through tables, by indexes that the code does or does not limit.

use serde_json::{Value, json};

use super::{causes, root};
use crate::support::{Scratch, items};

const PRELUDE: &str = "
    #define KEPT __attribute__((noinline, used))
    #define FILL(name, n) KEPT void name(long i) { volatile char pad[n]; pad[i] = 0; }
    FILL(small, 8) FILL(medium, 200) FILL(big, 3000) FILL(huge, 9000)
    typedef void (*action)(long);
    volatile int done;
    void _start(void) {}
";

const GCC: [&str; 2] =
    ["gcc -malign-data=abi -fno-toplevel-reorder", "arm-none-eabi-gcc -mcpu=cortex-m4 -fno-toplevel-reorder"];
const CLANG: [&str; 2] = ["clang-19 -fuse-ld=lld", "clang-19 -fuse-ld=lld --target=thumbv7em-none-eabi"];

/// Runs `check` on the report of all functions, by gcc and clang, for x86-64 and a Cortex-M.
fn with_each_compiler(flags: &str, source: &str, check: impl Fn(&Value, &str)) {
    let scratch = Scratch::with("a.c", format!("{PRELUDE}{source}"));
    for compiler in GCC.iter().chain(&CLANG) {
        check(&report(&scratch, &format!("{compiler} {flags} a.c")), &format!("{compiler} {flags}"));
    }
}

fn report(scratch: &Scratch, command: &str) -> Value {
    scratch.sh(&format!("{command} -w -fno-pie -static -nostdlib -o a"));
    scratch.json(&["stack", "a", "*", "--all"])
}

#[track_caller]
fn assert_reaches(report: &Value, name: &str, callee: &str, context: &str) {
    let root = root(report, name);
    assert_eq!((causes(report, name), &root["path"]), (vec![], &json!([name, callee])), "{context}");
}

#[track_caller]
fn assert_covers_big(report: &Value, name: &str, context: &str) {
    let root = root(report, name);
    assert!(root["bounded"] == false || root["depth"].as_u64() > Some(3000), "{context}: {root}");
}

#[test]
fn an_offset_reaches_a_table_at_any_distance() {
    let source = "
        const action a[] = {small, small};
        const long between[9998] = {1};
        const action b[] = {small, big};
        const struct { action open, close; } operations = {huge, huge};
        KEPT void far(long n) { b[n - 10000](n); done = 1; }";
    with_each_compiler("-g -O2", source, |report, compiler| assert_reaches(report, "far", "big", compiler));
}

#[test]
fn an_offset_may_lead_to_a_writable_table() {
    // The script puts `hooks` 64 elements after `a`.
    let script = "SECTIONS { .text 0x10000 : { *(.text*) } .rodata 0x20000 : { *(.rodata*) }
        .data 0x20000 + 64 * WORD : { *(.data*) } .bss : { *(.bss*) } /DISCARD/ : { *(.ARM.* .eh_frame .note.*) } }";
    let source = "
        const action a[] = {[0 ... 15] = small};
        action hooks[] = {small, big};
        KEPT void hooked(long n) { hooks[n - 64](n); done = 1; }
        KEPT void narrow(unsigned char *n) { a[*n >> 4](0); done = 1; }";
    let scratch = Scratch::with("a.c", format!("{PRELUDE}{source}"));
    for compiler in GCC.iter().chain(&CLANG) {
        scratch.write("a.ld", script.replace("WORD", if compiler.contains("eabi") { "4" } else { "8" }));
        for debug in ["-g", "-g0"] {
            let report = report(&scratch, &format!("{compiler} {debug} -O2 -T a.ld a.c"));
            assert_eq!(causes(&report, "hooked"), ["unresolved"], "{compiler} {debug}");
            assert_reaches(&report, "narrow", "small", compiler);
        }
    }
}

#[test]
fn an_offset_may_hide_recursion() {
    let source = "
        void again(long), menu(long);
        const action inner[] = {small, medium};
        const action outer[] = {again, big};
        KEPT void again(long n) { outer[n - 2](n - 1); done = 1; }
        KEPT void menu(long n) { outer[n](n); done = 1; }";
    with_each_compiler("-g -O2", source, |report, compiler| {
        assert!(!causes(report, "again").is_empty() && !causes(report, "menu").is_empty(), "{compiler}");
    });
}

#[test]
fn a_checked_nested_dispatch_is_exact() {
    let source = "
        void submenu(long);
        const action inner[] = {small, medium, small};
        const action outer[] = {submenu, big};
        KEPT void submenu(long n) { if ((unsigned long)n < 3) inner[n](n); done = 1; }
        KEPT void menu(long n) { outer[n](n); done = 1; }";
    for level in ["-g -O0", "-g -O2"] {
        with_each_compiler(level, source, |report, compiler| {
            assert_reaches(report, "menu", "big", compiler);
            assert_reaches(report, "submenu", "medium", compiler);
        });
    }
}

#[test]
fn gcc_tells_which_tables_a_source_can_name() {
    let inner =
        "const action inner[] = {small, medium}; KEPT void submenu(long n) { inner[n](n); done = 1; }";
    let scratch = Scratch::with("a.c", format!("{PRELUDE}{inner}"));
    scratch.write(
        "b.c",
        "void submenu(long), big(long); void (*const outer[])(long) = {submenu, big}, (*hooks[4])(long);",
    );
    for compiler in GCC {
        assert_reaches(
            &report(&scratch, &format!("{compiler} -g -O2 a.c b.c")),
            "submenu",
            "medium",
            compiler,
        );
        for flags in ["-g1", "-g -flto -flto-partition=1to1 -Wl,-u,outer,-u,inner"] {
            let report = report(&scratch, &format!("{compiler} {flags} -O2 a.c b.c"));
            assert_eq!(causes(&report, "submenu"), ["unresolved"], "{compiler} {flags}");
        }
    }
}

#[test]
fn a_plain_dispatch_and_a_search_are_exact() {
    let source = r#"
        struct command { const char *name; action run; };
        const struct command commands[] = {{"a", small}, {"b", medium}, {"c", small}, {0}};
        unsigned char ring[2048];
        struct { action callback; int count; } port;
        KEPT void dispatch(long n) { commands[n].run(n); done = 1; }"#;
    for level in ["-g -O0", "-g -Os"] {
        with_each_compiler(level, source, |report, compiler| {
            assert_reaches(report, "dispatch", "medium", compiler)
        });
    }
    let search = r#"
        struct command { const char *name; action run; };
        const struct command commands[] = {{"a", small}, {"b", medium}, {"c", small}, {0}};
        action hooks[4] = {huge};
        KEPT void search(long n) {
            for (const struct command *each = commands; each->name; each++) if (*each->name == done) each->run(n);
            done = 1;
        }"#;
    with_each_compiler("-Os", search, |report, compiler| {
        assert_reaches(report, "search", "medium", compiler)
    });
}

#[test]
fn a_table_of_pointers_may_lead_to_writable_structs() {
    let source = "
        struct ops { action run; };
        const struct ops fixed = {small};
        struct ops changing = {big};
        const struct ops *const a[] = {&fixed, &fixed};
        const struct ops *const b[] = {&fixed, &changing};
        KEPT void through(long n) { b[n - 2]->run(n); done = 1; }";
    with_each_compiler("-g -O2", source, |report, compiler| assert_covers_big(report, "through", compiler));
}

#[test]
fn a_comparison_proves_only_what_it_tests() {
    let source = "
        const action a[300] = {[0 ... 299] = small, [257] = big};
        const action b[] = {small, big};
        unsigned long chosen;
        KEPT void choose(void) { chosen = done; }
        KEPT void low_byte(unsigned long n) { if ((unsigned char)n < 2) a[n](n); done = 1; }
        KEPT void changed(void) { if (chosen < 2) { choose(); b[chosen - 300](0); } done = 1; }
        KEPT void wrapped(unsigned char n) { if ((unsigned char)(n - 200) < 3) a[n + 56](n); done = 1; }
        KEPT void from_rom(long n) { ((action *)0)[n & 7](n); done = 1; }";
    with_each_compiler("-g -O2 -fno-delete-null-pointer-checks", source, |report, compiler| {
        for name in ["low_byte", "changed", "wrapped", "from_rom"] {
            assert_covers_big(report, name, compiler);
        }
    });
}

#[test]
fn a_local_pointer_can_be_changed_from_above() {
    let source = "
        struct job { action run; long link; };
        KEPT void adopt(long *link) { *(action volatile *)(link - done) = big; }
        KEPT void by_member(void) { struct job job = {small}; adopt(&job.link); job.run(0); done = 1; }
        KEPT void by_index(long n) { action volatile t[4]; t[0] = small; t[n + 2] = big; t[0](0); done = 1; }
        __attribute__((returns_twice, noinline)) int setjmp(void *to) { return done; }
        KEPT void by_jump(void) {
            action volatile run = small;
            if (setjmp(0)) run(0); else { run = big; medium(0); }
            done = 1;
        }";
    with_each_compiler("-O2 -ffreestanding", source, |report, compiler| {
        for name in ["by_member", "by_index", "by_jump"] {
            assert_covers_big(report, name, compiler);
        }
    });
}

#[test]
fn a_spilled_jump_table_of_newlib_is_followed() {
    let scratch = Scratch::with("a.c", "#include <stdio.h>\nint main(int n) { return iprintf(\"%d\", n); }");
    scratch.sh("arm-none-eabi-gcc -w -O2 -mcpu=cortex-m0 --specs=nosys.specs a.c -o a");
    let report = scratch.json(&["stack", "a", "main", "--all"]);
    let unresolved = items(&report["causes"]).iter().filter(|cause| cause["kind"] == "unresolved");
    let names: Vec<_> = unresolved.map(|cause| cause["function"].as_str().unwrap()).collect();
    assert!(names.contains(&"__sfvwrite_r") && !names.contains(&"_vfiprintf_r"), "{names:?}");
}

/// The targets of a large table are listed once for all its callers, and each still counts for each.
#[test]
fn many_functions_call_through_one_large_table() {
    let source = "
        #define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
        #define LEAF(n) FILL(leaf##n, 200 + n * 16)
        #define CALLER(n) KEPT void caller##n(unsigned long i) { if (i < 13) leaves[i](n); done = 1; }
        #define LINK(n) KEPT void link##n(long i) { volatile char pad[500]; pad[i] = n; \
            if ((unsigned long)i < 12) ring[i](i + 1); done = 1; }
        #define LEAF_NAME(n) leaf##n,
        #define LINK_NAME(n) link##n,
        extern const action ring[12];
        EACH(LEAF)
        const action leaves[] = {EACH(LEAF_NAME) big};
        EACH(CALLER) EACH(LINK)
        const action ring[12] = {EACH(LINK_NAME)};";
    with_each_compiler("-g -O2", source, |report, compiler| {
        (0..12).for_each(|number| assert_reaches(report, &format!("caller{number}"), "big", compiler));
        let links = (0..12).map(|number| root(report, &format!("link{number}")));
        assert!(links.clone().all(|link| link["bounded"] == false), "{compiler}");
        // What is known of a recursion goes once through all of it.
        assert!(links.map(|link| link["depth"].as_u64()).max().flatten() > Some(12 * 500), "{compiler}");
    });
}
