//! Functions that follow another calling convention than their platform's.

use std::collections::BTreeSet;

use super::assert_line;
use crate::support::{Scratch, find, items};

const SOURCE: &str = "
struct big { long long a, b, c; };
void plain(int *p, int n);
OTHER void away(int *p, int n, double d, long long r, int s);
OTHER __attribute__((noinline)) int five(int a, int b, int c, int d, int e) { return a + b * c - d + e; }
OTHER struct big make(int *p) { return (struct big){*p, 2, 3}; }
OTHER int mixes(int *p, int n) { int own[4]; plain(own, n); return *p + own[1]; }
int calls(int n) { int v = n; away(&v, 22, 1.0, 44, 55); return five(11, v, n, 4, 5) + 1; }
";

fn compiled(attribute: &str, compiler: &str) -> Scratch {
    let scratch = Scratch::with("a.c", SOURCE.replace("OTHER", &format!("__attribute__(({attribute}))")));
    scratch.sh(&format!("{compiler} -c a.c -o a.o"));
    scratch
}

/// The registers that a function's frame is said to save.
fn saved(scratch: &Scratch, function: &str) -> BTreeSet<String> {
    let report = scratch.json(&["frame", "a.o", function]);
    let slots = items(&find(&report["frames"], "function", function)["slots"]).iter();
    let saves = slots.filter(|slot| slot["kind"] == "saved_register");
    saves.map(|slot| slot["register"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn ms_abi_saves_what_the_unwind_table_lists() {
    for compiler in ["gcc -g -O0", "gcc -g -O2", "gcc -O2", "clang-19 -g -O0", "clang-19 -O2"] {
        let scratch = compiled("ms_abi", compiler);
        let assembly = scratch.sh(&format!("{compiler} -S a.c -o - | sed -n '/^mixes:/,/cfi_endproc/p'"));
        let registers = saved(&scratch, "mixes");
        assert_eq!(registers.len(), assembly.matches(".cfi_offset").count(), "{compiler}: {registers:?}");
        assert!(["rsi", "rdi", "xmm6", "xmm15"].iter().all(|each| registers.contains(*each)), "{compiler}");
    }
}

#[test]
fn ms_abi_has_its_own_arguments() {
    for compiler in ["gcc -g -O0", "gcc -g -O2", "clang-19 -g -O0", "clang-19 -g -O2"] {
        let scratch = compiled("ms_abi", compiler);
        let explained = |function| scratch.text(&["asm", "a.o", function, "--explain"]);
        let calls = explained("calls");
        assert_line(&calls, &["ecx to 11", "carries the first argument, a, to five"]);
        assert_line(&calls, &["edx to 22", "second argument", "away"]);
        assert_line(&calls, &["55", "the stack is where away looks"]);
        assert_line(&explained("mixes"), &["esi", "second argument", "plain"]);
        assert_line(&explained("make"), &["(big).c = 3"]);
        assert_line(&scratch.text(&["frame", "a.o", "calls"]), &["32", "home space"]);
    }
}

#[test]
fn sysv_abi_has_its_own_arguments_on_windows() {
    for flags in ["-gdwarf -O0", "-gdwarf -O2", "-g -gcodeview -O0", "-g -gcodeview -O2"] {
        let scratch = compiled("sysv_abi", &format!("clang-19 --target=x86_64-pc-windows-msvc {flags}"));
        let calls = scratch.text(&["asm", "a.o", "calls", "--explain"]);
        assert_line(&calls, &["edi to 11", "first argument", "five"]);
        assert_line(&calls, &["esi to 22", "second argument", "away"]);
        assert!(!saved(&scratch, "mixes").contains("rdi"), "{flags}");
    }
}

#[test]
fn a_convention_with_unknown_registers_places_no_argument() {
    let scratch = compiled("regcall", "clang-19 -g -O0");
    assert!(!scratch.text(&["asm", "a.o", "calls", "--explain"]).contains("argument, a,"));
}

#[test]
fn i386_arguments_in_registers_are_named() {
    let source = "#define KEEP(how) __attribute__((how, noinline))
        int sum;
        KEEP(fastcall) void quick(int a, int b, int c) { sum = a; sum ^= b; sum |= c; }
        KEEP(regparm(3)) void three(int a, int b, int c) { sum = a; sum ^= b; sum |= c; }
        KEEP(cdecl) void plain(int a, int b) { sum = a; sum ^= b; }
        void calls(void) { quick(1, 2, 3); three(4, 5, 6); plain(7, 8); sum++; }
        void again(int n) { quick(n, n, n); three(n, n, n); plain(n, n); sum++; }";
    let scratch = Scratch::with("a.c", source);
    for compiler in ["gcc -O0", "gcc -O1", "clang-19 -O0", "clang-19 -O2"] {
        scratch.sh(&format!("{compiler} -m32 -fno-pic -g -c a.c"));
        let said = |function: &str| {
            let report = scratch.json(&["asm", "a.o", function, "--explain"]);
            let all = items(&report["functions"][0]["instructions"]).iter();
            all.filter_map(|each| each["explanation"].as_str()).collect::<Vec<_>>().join("\n")
        };
        let calls = said("calls");
        assert_line(&calls, &["ecx carries the first argument, a, to quick"]);
        assert_line(&calls, &["edx carries the second argument, b, to quick"]);
        assert_line(&calls, &["eax carries the first argument, a, to three"]);
        assert_line(&calls, &["ecx carries the third argument, c, to three"]);
        assert_eq!(calls.matches(" carries ").count(), 5, "{compiler}: {calls}");
        assert!(!said("plain").contains("arrived"), "{compiler}");
        if compiler.ends_with("-O0") {
            assert_line(&said("quick"), &["the second argument arrived in edx"]);
        }
    }
}
