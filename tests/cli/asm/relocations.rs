//! What an object's relocations stand for, and thread-locals that debug info does not place.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{assert_line, written};
use crate::support::{Scratch, items};

const THREAD_LOCALS: &str = "struct p { int x, y, z; };
static __thread struct p a = {1}, b = {2}; __thread struct p g; extern __thread struct p e;
void f(int v) { static __thread struct p own; a.y += v; b.z += v; g.y += v; e.z += v; own.y += v; }";

/// Asserts what `f` writes to in the file that a command makes of `a.c`.
#[track_caller]
fn assert_writes(scratch: &Scratch, command: &str, paths: &[&str]) {
    scratch.sh(&format!("{command} -g a.c -o out"));
    let expected: BTreeSet<_> = paths.iter().map(ToString::to_string).collect();
    assert_eq!(written(&scratch.json(&["asm", "out", "f"]), "f"), expected, "{command}");
}

#[test]
fn compressed_branches_go_where_they_do_without_relocations() {
    let source = "struct s { int a, b; }; void g(int);
        void f(struct s *p, int n) { for (int i = 0; i < n; i++) { if (p[i].a) g(1); else p[i].b = 2; } }";
    let scratch = Scratch::with("a.c", source);
    for target in ["riscv64-linux-gnu", "riscv32-unknown-elf"] {
        let jumps = |flag: &str| -> Vec<Value> {
            scratch.sh(&format!("clang-19 --target={target} {flag} -O1 -g -c a.c"));
            let listing = scratch.json(&["asm", "a.o", "f"]);
            items(&listing["functions"][0]["instructions"]).iter().map(|each| each["jumps"].clone()).collect()
        };
        let relocated = jumps("-mrelax");
        assert!(scratch.sh("llvm-readelf-19 -r a.o").contains("R_RISCV_RVC_JUMP"));
        assert!(relocated.iter().any(|each| !each.is_null()));
        assert_eq!(relocated, jumps("-mno-relax"), "{target}");
    }
}

#[test]
fn a_field_with_an_unknown_relocation_is_unknown() {
    let source = r#"int a[4], b;
        void f(void) { __asm__("lea a(%rip), %rax; movl $1, 4(%rax); "
            "{disp32} movl %edx, 8(%rax); .reloc .-4, R_X86_64_SIZE32, b"); }"#;
    assert_writes(&Scratch::with("a.c", source), "gcc -O2 -c", &["a[1]"]);
}

#[test]
fn a_large_extern_is_not_taken_for_the_next() {
    for pad in [4096, 3 << 20] {
        let source = format!(
            "extern struct big {{ char pad[{pad}]; int last; }} big; extern int other; void g(void);
            void f(void) {{ big.last = 1; g(); other = 2; }}"
        );
        let scratch = Scratch::with("a.c", source);
        for compiler in
            ["gcc", "gcc -m32", "aarch64-linux-gnu-gcc", "riscv64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"]
        {
            assert_writes(&scratch, &format!("{compiler} -O2 -fno-pie -c"), &["big.last", "other"]);
        }
    }
}

#[test]
fn a_number_is_not_taken_for_an_address_in_an_extern() {
    let numbers: String = (1..64).map(|step| format!("g({});", step << 22)).collect();
    let source = format!("extern char all[1 << 28]; void g(long); void f(void) {{ all[0] = 1; {numbers} }}");
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g -O2 -fno-pie -c a.c");
    let listing = scratch.json(&["asm", "a.o", "f"]);
    assert_eq!(super::operands(&listing, "f").filter(|each| each["path"].is_string()).count(), 1);
}

#[test]
fn thread_locals_without_a_place_have_members() {
    let scratch = Scratch::with("a.c", THREAD_LOCALS);
    scratch.write("m.c", "__thread struct p { int x, y, z; } e; int main(void) {}");
    for compiler in ["aarch64-linux-gnu-gcc", "riscv64-linux-gnu-gcc"] {
        let command = format!("{compiler} -O2 -static -nostdlib -Wl,-e,main m.c");
        assert_writes(&scratch, &command, &["a.y", "b.z", "g.y", "e.z", "own.y"]);
        assert_line(&scratch.text(&["uses", "out", "p.y"]), &["a.y"]);
    }
}

#[test]
fn position_independent_objects_name_their_thread_locals() {
    let scratch = Scratch::with("a.c", THREAD_LOCALS);
    for compiler in ["gcc", "gcc -mtls-dialect=gnu2", "gcc -m32"] {
        assert_writes(&scratch, &format!("{compiler} -O2 -fPIC -c"), &["a.y", "b.z", "g.y", "e.z", "own.y"]);
    }
}

#[test]
fn an_address_that_is_built_byte_by_byte_has_a_name() {
    let scratch =
        Scratch::with("a.c", "int a, b; extern int c[9]; void f(int v) { a = v; b = v; c[3] = v; }");
    assert_writes(&scratch, "arm-none-eabi-gcc -mcpu=cortex-m0 -mpure-code -O2 -c", &["a", "b", "c[3]"]);
}

#[test]
fn a_got_slot_without_a_base_register_is_found_on_i386() {
    let scratch = Scratch::with("a.c", "void g(int), h(int); void f(void) { g(1); h(2); }");
    scratch.sh("gcc -m32 -g -O1 -fno-pic -fno-plt -c a.c");
    let listing = scratch.json(&["asm", "a.o", "f"]);
    let instructions = items(&listing["functions"][0]["instructions"]).iter();
    let callees: Vec<_> = instructions.filter_map(|each| each["call"]["function"].as_str()).collect();
    assert_eq!(callees, ["g", "h"]);
}

#[test]
fn a_thread_local_is_named_after_the_sum_that_has_its_relocation() {
    let source = "struct pair { int a, b; }; __thread struct pair first, second;
        void f(void) { first.b = 11; second.a = 12; second.b = 13; }";
    let scratch = Scratch::with("a.c", source);
    for width in ["-m32", "-m64"] {
        scratch.sh(&format!("clang-19 {width} -fno-pic -g -c a.c"));
        let text = scratch.text(&["asm", "a.o", "f"]);
        for store in ["first.b = 11", "second.a = 12", "second.b = 13"] {
            assert_line(&text, &["mov dword", store]);
        }
    }
}
