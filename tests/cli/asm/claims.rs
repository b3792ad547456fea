//! Names and sentences that must say no more than the code shows.

use super::assert_line;
use crate::support::{Scratch, items};

/// A folder with `a.o`.
fn compiled(source: &str, compiler: &str) -> Scratch {
    let scratch = Scratch::with("a.c", source);
    scratch.sh(&format!("{compiler} -g -c a.c"));
    scratch
}

/// What `asm` prints, without the source's lines.
fn listing(scratch: &Scratch, args: &[&str]) -> String {
    let text = scratch.text(&[&["asm"], args].concat());
    text.lines().filter(|line| !line.contains(" | ")).map(|line| format!("{line}\n")).collect()
}

/// The functions that have some access to a member.
fn users(scratch: &Scratch, member: &str, access: &str) -> Vec<String> {
    let report = scratch.json(&["uses", "a.o", member]);
    let all = items(&report["functions"]).iter();
    all.filter(|function| items(&function["uses"]).iter().any(|each| each["access"] == access))
        .map(|function| function["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_load_counts_for_each_bitfield_that_it_serves() {
    let source = "struct b { unsigned a : 3, b : 5; int c : 7; unsigned d : 17; };
        void copies(struct b *p) { p->a = p->b; }
        int keeps(struct b *p) { int r = p->a; p->b = 1; return r; }
        void sets(struct b *p, int v) { p->c = v; }
        void steps(struct b *p) { p->b++; }";
    for compiler in ["gcc -O2", "clang-19 -O2"] {
        let scratch = compiled(source, compiler);
        assert!(users(&scratch, "b.b", "read").contains(&"copies".into()), "{compiler}");
        let readers = users(&scratch, "b.a", "read");
        assert!(readers.contains(&"keeps".into()) && !readers.contains(&"sets".into()), "{compiler}");
        assert_eq!(users(&scratch, "b.c", "read"), ["sets"], "{compiler}");
        assert_eq!(users(&scratch, "b.a", "write"), ["copies"], "{compiler}");
    }
}

#[test]
fn risc_v_may_return_a_large_record_in_registers() {
    let explained = |members: &str| {
        let source = format!(
            "struct r {{ {members} }};
            struct r get(int *first, int *second) {{ return (struct r){{ .i = *first + *second }}; }}
            int f(void) {{ int a = 1, b = 2; return get(&a, &b).i; }}"
        );
        let scratch = compiled(&source, "riscv64-linux-gnu-gcc -march=rv32gc -mabi=ilp32d -O0");
        listing(&scratch, &["a.o", "f", "--explain"])
    };
    for members in ["double d; int i;", "struct { double d[1]; } s; int i;"] {
        assert!(!explained(members).contains("carries"), "{}", explained(members));
    }
    for members in ["double d; int i, j;", "long long l; int i;"] {
        assert_line(&explained(members), &["a1 carries the first argument"]);
    }
}

#[test]
fn a_signed_enum_is_signed() {
    let source = "enum e { N = -1, P = 1 }; unsigned g; int h;
        void f(enum e v) { g = (unsigned)v >> 1; h = v >> 2; }";
    for compiler in ["gcc -O1", "gcc -O1 -gdwarf-2 -gstrict-dwarf"] {
        let text = listing(&compiled(source, compiler), &["a.o", "f"]);
        assert!(!text.contains("v >> 1") && text.contains("h = v >> 2"), "{text}");
    }
}

#[test]
fn wide_strings_are_whole() {
    let source = r#"__attribute__((noinline)) void use(const void *p) { __asm__ volatile("" : : "r"(p)); }
        int main(void) { use(L"hello"); use(u"hi there"); use("r"); use("w"); use("plain"); use(L"no"); }"#;
    for compiler in ["gcc -O0", "gcc -O1", "clang-19 -O1"] {
        let scratch = compiled(source, compiler);
        scratch.sh("gcc a.o -o a");
        for file in ["a.o", "a"] {
            let text = listing(&scratch, &[file, "main"]);
            for literal in [r#" L"hello""#, r#" u"hi there""#, r#" "r""#, r#" "w""#] {
                assert_line(&text, &[literal]);
            }
            assert!(!text.contains(r#""n""#), "{text}");
        }
    }
}

#[test]
fn vectors_get_no_scalar_sentences() {
    let source = r#"void f(void) { __asm__("mla v0.4s, v1.4s, v2.4s; mls v0.4s, v1.4s, v2.s[1]\n"
        "umull v0.8h, v1.8b, v2.8b; bic v3.4s, #1, lsl #8; movi v3.4s, #0, msl #8\n"
        "add z0.s, p0/m, z0.s, z1.s; umull x0, w1, w2"); }"#;
    let scratch = compiled(source, "aarch64-linux-gnu-gcc -O2 -march=armv8-a+sve");
    let text = listing(&scratch, &["a.o", "f", "--explain"]);
    assert_line(&text, &["Adds v1.4s * v2.4s to v0.4s, lane by lane"]);
    assert_line(&text, &["Subtracts v1.4s * v2.s[1] from v0.4s"]);
    assert_line(&text, &["unsigned lanes of v1.8b"]);
    assert_eq!(text.matches("64-bit product").count(), 1, "{text}");
    assert!(!text.contains("Sets v3") && !text.contains("Sets z0"), "{text}");
}

#[test]
fn namesakes_in_the_arms_of_a_union_are_all_found() {
    let source = "struct node { int id; };
        struct pad { int type, x; struct node *at; }; struct mouse { int type, x; struct node *at; };
        union two { struct pad pad; struct mouse mouse, spare; } u;
        void moves(void) { u.mouse.x = 5; }
        void follows(union two *p) { p->mouse.at->id = 1; }";
    let scratch = compiled(source, "gcc -O1");
    for member in ["mouse.x", "pad.x", "u.spare.x"] {
        assert_eq!(users(&scratch, member, "write"), ["moves"], "{member}");
    }
    assert_eq!(users(&scratch, "node.id", "write"), ["follows"]);
    assert_line(&listing(&scratch, &["a.o", "moves"]), &["pad.x or ", "mouse.x"]);
}
