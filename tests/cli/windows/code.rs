//! Statics, frames and instructions under Windows' conventions.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{LINK, PROCESSORS, PROGRAM, built};
use crate::support::{Scratch, find, items};

fn written(scratch: &Scratch, input: &str) -> BTreeSet<String> {
    let code = scratch.json(&["asm", input, "work"]);
    let memory = items(&code["functions"][0]["instructions"]).iter().flat_map(|each| items(&each["memory"]));
    let stores = memory.filter(|each| each["access"] == "write");
    stores.filter_map(|each| each["path"].as_str().map(str::to_owned)).collect()
}

fn slots(scratch: &Scratch, function: &str) -> Value {
    scratch.json(&["frame", "a.dll", function])["frames"][0]["slots"].take()
}

#[test]
fn variables_are_found_in_objects_and_linked_files() {
    for processor in PROCESSORS {
        let scratch = built(PROGRAM, processor, "");
        for input in ["a.o", "a.dll"] {
            let stores = written(&scratch, input);
            for path in ["local.y", "corners[2].x", "zeros[n]", "calls", "text[3]", "depth"] {
                assert!(stores.contains(path), "{processor} {input}: {path} is not in {stores:?}");
            }
            let statics = scratch.json(&["map", input, "--all"]);
            for (name, size) in [("corners", 48), ("zeros", 5000), ("depth", 4), ("calls", 4)] {
                assert_eq!(find(&statics["variables"], "name", name)["size"], size, "{processor} {input}");
            }
            let listing = scratch.text(&["asm", input, "work"]);
            for words in ["puts, through the IAT", "putchar", "inlined square, a.c:12"] {
                assert!(listing.contains(words), "{processor}: no `{words}` in\n{listing}");
            }
        }
    }
}

/// What the unwind data says that the prologue pushes and reserves, with the return address.
#[test]
fn frames_have_the_size_that_the_unwind_data_states() {
    for flags in ["-O0", "-O2"] {
        let scratch = built(PROGRAM, "x86_64", flags);
        let dump = scratch.sh("llvm-readobj-19 --unwind a.o");
        let own = dump.split("StartAddress: ").find(|part| part.starts_with("work ")).unwrap();
        let reserved = own
            .lines()
            .filter_map(|line| line.split_once(" size="))
            .map(|(_, size)| size.parse::<usize>().unwrap());
        let size = 8 + 8 * own.matches("PUSH_NONVOL").count() + reserved.sum::<usize>();
        for input in ["a.o", "a.dll"] {
            assert_eq!(scratch.json(&["frame", input, "work"])["frames"][0]["size"], size, "{flags} {input}");
        }
    }
}

#[test]
fn a_frame_shows_its_home_space_and_its_cookie() {
    let scratch = built(PROGRAM, "x86_64", "-fstack-protector-strong");
    let slots = slots(&scratch, "work");
    assert_eq!(find(&slots, "kind", "canary")["size"], 8);
    let outgoing: Vec<_> =
        items(&slots).iter().filter(|slot| slot["kind"] == "outgoing").map(|slot| &slot["size"]).collect();
    assert_eq!(outgoing, [16, 32]);
    let explained =
        scratch.text(&["asm", "a.dll", "work", "--explain"]).split_whitespace().collect::<Vec<_>>().join(" ");
    for words in [
        "ecx carries the first",
        "xmm1 carries the second",
        "r8d carries the third",
        "stack probe",
        "home space",
    ] {
        assert!(explained.contains(words), "no `{words}` in {explained}");
    }
    assert!(!explained.contains("red zone"));
}

#[test]
fn a_source_for_windows_is_read_under_its_conventions() {
    let scratch = Scratch::with(
        "a.cc",
        "struct A { virtual void f(); }; struct B : virtual A { virtual void g(); } b;
        void take(int); void work(int n) { take(n); }",
    );
    assert!(scratch.text(&["frame", "a.cc", "work", "--target", "windows"]).contains("home space"));
    assert_eq!(scratch.json(&["layout", "a.cc", "B", "--target", "windows"])["types"][0]["size"], 24);
}

#[test]
fn locals_on_i386_count_from_the_virtual_frame_pointer() {
    let source = "int take(char *); int plain(void) { char a[40]; return take(a) + 1; }
        int aligned(void) { _Alignas(64) char a[40]; return take(a) + 1; }";
    let scratch = built(source, "i686", "-O2 -fomit-frame-pointer");
    for function in ["plain", "aligned"] {
        let listing = scratch.text(&["asm", "a.o", function]);
        assert!(listing.contains("&a") && !listing.contains("&a["), "{listing}");
    }
}

/// MSVC's forms, which clang does not make: the jumps of an incremental link, and a table among the code.
#[test]
fn incremental_jumps_and_tables_in_code_are_seen_through() {
    let source = ".intel_syntax noprefix
        .byte 0xcc, 0xcc, 0xcc, 0xcc, 0xcc
        to_choose: .byte 0xe9; .long choose - . - 4
        .byte 0xe9; .long start - . - 4
        .globl start, choose
        start: push rax; call to_choose; pop rcx; ret
        choose: lea rdx, [rip + __ImageBase]
        .byte 0x8b, 0x8c, 0x8a; .rva table
        add rcx, rdx; jmp rcx
        case: ret
        table: .rva case; .byte 0xc8, 0x00, 0x10, 0x00";
    let scratch = Scratch::with(
        "a.s",
        source.replace("case", ".Lcase").replace("table", ".Ltable").replace("to_choose", ".Lthunk"),
    );
    scratch.sh(&format!("clang-19 --target=x86_64-pc-windows-msvc -c a.s -o a.o && {LINK}"));
    assert!(scratch.text(&["asm", "a.dll", "start"]).contains("call choose"));
    assert!(!scratch.text(&["asm", "a.dll", "choose"]).contains("enter"));
    assert_eq!(scratch.json(&["frame", "a.dll", "choose"])["frames"][0]["size"], 8);
}

#[test]
fn without_a_pdb_functions_come_from_the_unwind_data_and_imports_keep_their_names() {
    for processor in ["x86_64", "aarch64"] {
        let scratch = built(PROGRAM, processor, "");
        scratch.sh(&format!("{} c.lib /export:work && rm a.pdb", LINK.replace("/debug ", "")));
        let listing = scratch.text(&["asm", "a.dll", "work"]);
        assert!(listing.contains("puts") && listing.contains("putchar"), "{listing}");
    }
}

#[test]
fn a_catch_funclet_is_unbounded_and_outside_the_frame() {
    let source = "void (*volatile hook)(); __declspec(noinline) void risky() { if (!hook) throw 1; }
        int guarded() { try { risky(); } catch (int) { return 2; } return 1; }
        int plain() { return 3; }";
    for processor in PROCESSORS {
        let scratch = Scratch::with("a.cc", source);
        scratch
            .sh(&format!("clang++-19 -g -O1 --target={processor}-pc-windows-msvc -c a.cc -o a.o && {LINK}"));
        for input in ["a.o", "a.dll"] {
            let stack = scratch.run(&["stack", input, "guarded"]).stdout;
            assert!(stack.contains("guarded has exception handlers"), "{processor} {input}: {stack}");
            assert!(!scratch.text(&["stack", input, "plain"]).contains("unbounded"), "{processor} {input}");
        }
        if processor == "x86_64" {
            // Only the funclet writes to its home space.
            let frame = scratch.text(&["frame", "a.dll", "guarded"]);
            assert!(!frame.contains("the caller's frame ends here"), "{frame}");
        }
    }
}

#[test]
fn a_funclet_of_i386_shares_the_variables_but_not_the_stack() {
    let source = "void (*volatile hook)(int *, int, int, int); __declspec(noinline) void risky() { if (!hook) throw 1; }
        int guarded(int n) { int a = n; try { risky(); } catch (int) { int b = 77; hook(&b, 1, 2, 3); } return a; }";
    let scratch = Scratch::with("a.cc", source);
    scratch.sh(&format!("clang++-19 -g --target=i686-pc-windows-msvc -c a.cc -o a.o && {LINK}"));
    let code = scratch.text(&["asm", "a.dll", "guarded"]);
    assert!(code.contains("b = 77") && code.contains("&b"), "{code}");
    let own = |input| scratch.json(&["frame", input, "guarded"])["frames"][0]["slots"].take();
    assert_eq!(own("a.dll"), own("a.o"));
}

#[test]
fn mingws_landing_pads_are_no_funclets() {
    let scratch = Scratch::with("a.cc", "void risky(); void guarded() { try { risky(); } catch (int) {} }");
    scratch.sh("clang++-19 -g --target=x86_64-w64-windows-gnu -c a.cc");
    let stack = scratch.run(&["stack", "a.o", "guarded"]).stdout;
    assert!(stack.contains("is in another file") && !stack.contains("exception handlers"), "{stack}");
}

#[test]
fn uses_owns_up_to_folded_functions() {
    let source = "struct a { int x, y; }; struct b { int p, q; };
        void set_a(struct a *a) { a->y = 1; } void set_b(struct b *b) { b->q = 1; }";
    let scratch = built(source, "x86_64", "-O1 -ffunction-sections");
    assert_eq!(scratch.json(&["uses", "a.dll", "b.q"])["folded"], 0);
    scratch.sh(&format!("{LINK} /opt:icf"));
    let answer = scratch.run(&["uses", "a.dll", "b.q"]).stdout;
    assert!(answer.contains("1 function folded into"), "{answer}");
}

#[test]
fn a_struct_that_is_passed_in_memory_has_a_pointer_in_its_slot() {
    let source = "struct big { long long a[4]; };
        __declspec(dllexport) long long work(struct big h, int k) { k = 1; return h.a[1] + k; }";
    let scratch = built(source, "x86_64", "");
    assert_eq!(find(&slots(&scratch, "work"), "name", "h")["size"], 8);
    assert_eq!(written(&scratch, "a.o"), ["h".to_owned(), "k".to_owned()].into());
}
