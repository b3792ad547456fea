//! `memlens uses`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{assert_line, with_program};
use crate::support::{Scratch, items};

const NODES: &str = "struct point { int x, y; };
struct node { int id; struct point at; struct node *next; };
typedef struct node node_t;
struct node root; __thread int depth;
__attribute__((noinline)) void keep(void *p) { __asm__ volatile(\"\" : : \"r\"(p) : \"memory\"); }
static inline void set(int *to) { *to = 9; }
int reads(node_t *p) { return p->at.y; }
void writes(struct point *p) { p->y = 1; }
void copies(struct node *p, struct point *q) { p->at = *q; }
void lends(struct node *p) { keep(&p->at.y); }
void other(struct node *p) { p->at.x = 2; depth++; }
void global(void) { root.id = 3; }
int untyped(void *p) { return *((int *)p + 9); }
void through(struct node *p) { set(&p->id); }
int main(void) { return 0; }
";

/// Each function that uses something, with how.
fn users(report: &Value) -> BTreeSet<String> {
    let each = items(&report["functions"]).iter().flat_map(|function| {
        items(&function["uses"]).iter().map(|each| {
            format!("{} {}", function["name"].as_str().unwrap(), each["access"].as_str().unwrap())
        })
    });
    each.collect()
}

#[track_caller]
fn assert_users(scratch: &Scratch, args: &[&str], expected: &[&str]) {
    let found = users(&scratch.json(&[&["uses"], args].concat()));
    assert_eq!(found, expected.iter().map(|each| (*each).to_owned()).collect(), "{args:?}");
}

#[test]
fn a_member_is_found_however_it_is_reached() {
    let scratch = Scratch::with("a.c", NODES);
    for compiler in ["gcc -O2", "clang-19 -O2", "aarch64-linux-gnu-gcc -O2"] {
        scratch.sh(&format!("{compiler} -g -nostdlib -static -Wl,-e,main a.c -o out"));
        assert_users(&scratch, &["out", "point.y", "--writes"], &["writes write", "copies write"]);
        assert_users(&scratch, &["out", "node_t.at.y"], &["reads read", "copies write", "lends address"]);
        assert_users(&scratch, &["out", "struct node.id"], &["global write", "through write"]);
        assert_users(&scratch, &["out", "root.id"], &["global write"]);
        assert!(
            users(&scratch.json(&["uses", "out", "depth", "--writes"]))
                .iter()
                .all(|user| user.starts_with("other"))
        );
    }
}

#[test]
fn none_found_says_what_could_not_be_typed() {
    let scratch = Scratch::with("a.c", NODES);
    scratch.sh("gcc -g -O2 -nostdlib -static -Wl,-e,main a.c -o out");
    let run = scratch.run(&["uses", "out", "node.next"]);
    assert_eq!(run.status, 1);
    assert_line(&run.stdout, &["node.next: no use was found"]);
    assert_line(&run.stdout, &[" 1 of ", "could not be typed"]);
    let run = scratch.run(&["uses", "out", "node.nxet"]);
    assert!(run.status == 1 && run.stderr.contains("did you mean next?"), "{run:?}");
}

#[test]
fn members_of_classes_and_of_rust_types_are_found() {
    let report =
        with_program("classes.cc").json(&["uses", "classes.cc", "Shape::y", "--writes", "--flags", "-O2"]);
    assert!(users(&report).contains("paint write"), "{report}");
    let report = with_program("owners.rs").json(&["uses", "owners.rs", "Node.pair.1", "--writes"]);
    assert!(users(&report).contains("owners::shift write"), "{report}");
}

#[test]
fn an_alias_is_no_folded_function() {
    let source = r#"struct a { int x, y; }; void set_a(struct a *a) { a->y = 1; }
        void other_name(struct a *) __attribute__((alias("set_a"))); int main() {}"#;
    let scratch = Scratch::with("a.c", source);
    scratch.write("b.c", "struct b { int p, q; }; void set_b(struct b *b) { b->q = 1; }");
    for compiler in ["gcc -B.", "clang-19"] {
        scratch.sh("ln -sf $(command -v ld.lld-19) ld.lld");
        for (folding, folded) in [("none", 0), ("all", 1)] {
            scratch.sh(&format!(
                "{compiler} -g -O1 -ffunction-sections -fuse-ld=lld -Wl,--icf={folding} a.c b.c"
            ));
            let answer = scratch.run(&["uses", "a.out", "b.q", "--json"]).stdout;
            assert_eq!(
                serde_json::from_str::<Value>(&answer).unwrap()["folded"],
                folded,
                "{compiler} {folding}"
            );
        }
    }
}
