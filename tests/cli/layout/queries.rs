//! Choosing types: by name, by filter, and by what they hold.

use serde_json::Value;

use crate::support::{Scratch, items};

const SOURCE: &str = "
#include <stdio.h>
#include <stddef.h>
struct link { struct link *next, *previous; };
typedef struct node { char id; struct link peers[2]; union { int weight; short half; }; } node_t;
struct tree { long count; node_t root; char names[]; };
struct loose { char a; long b; char c; long d; char e; };
FILE file; struct tree tree; struct loose loose;
int main(void) { printf(\"%zu\", offsetof(struct tree, root.peers[1].previous)); }";

fn built() -> Scratch {
    let scratch = Scratch::with("a.c", SOURCE);
    scratch.sh("gcc -g a.c -o app");
    scratch
}

fn names(answer: &Value) -> Vec<&str> {
    items(&answer["types"]).iter().map(|ty| ty["name"].as_str().unwrap()).collect()
}

fn paths(answer: &Value) -> Vec<String> {
    let of_type = |ty: &Value| -> Vec<String> {
        items(&ty["matches"])
            .iter()
            .map(|found| format!("{}.{}", ty["name"].as_str().unwrap(), found["path"].as_str().unwrap()))
            .collect()
    };
    items(&answer["types"]).iter().flat_map(of_type).collect()
}

#[test]
fn a_name_matches_as_people_type_it() {
    let scratch = built();
    for (typed, found) in [
        ("node", &["node"][..]),
        ("struct node", &["node"]),
        ("node_t", &["node"]),
        ("l[io]*", &[]),
        ("l*se", &["loose"]),
        ("long", &["long"]),
    ] {
        let run = scratch.run(&["layout", "app", typed, "--json"]);
        assert_eq!(names(&serde_json::from_str(&run.stdout).unwrap()), found);
        assert_eq!(run.status, i32::from(found.is_empty()));
    }
    assert!(scratch.run(&["layout", "app", "treee"]).stderr.contains("did you mean tree?"));
}

#[test]
fn a_mangled_name_finds_its_class() {
    let scratch =
        Scratch::with("a.cc", "namespace a { struct Shape { virtual void f(); }; void Shape::f() {} }");
    let symbol = scratch.sh("g++ -g -c a.cc && nm a.o | grep -o '_ZTVN1a.*'");
    assert_eq!(names(&scratch.json(&["layout", "a.o", symbol.trim()])), ["a::Shape"]);
}

#[test]
fn a_ranking_puts_own_types_first_and_takes_filters() {
    let scratch = built();
    let ranked = |flags: &[&str]| names(&scratch.json(&[&["layout", "app"], flags].concat())).join(" ");
    assert_eq!(ranked(&[]), "tree node loose link _IO_FILE");
    assert_eq!(ranked(&["--sort", "padding", "--top", "2"]), "loose node");
    assert_eq!(ranked(&["--min-padding", "12"]), "loose");
    assert_eq!(ranked(&["--file", "bits/types"]), "_IO_FILE");
    assert_eq!(scratch.run(&["layout", "app", "--file", "nowhere"]).status, 1);
}

#[test]
fn a_source_shows_only_what_it_declares() {
    assert_eq!(names(&built().json(&["layout", "a.c"])), ["link", "node", "tree", "loose"]);
}

#[test]
fn a_rust_programs_own_crate_comes_first() {
    let scratch =
        Scratch::with("app.rs", "struct Tiny(u8); fn main() { let _both = (Tiny(1), String::new()); }");
    scratch.sh("rustc -g -A warnings app.rs");
    assert_eq!(names(&scratch.json(&["layout", "app"]))[0], "app::Tiny");
    assert!(
        names(&scratch.json(&["layout", "app", "--crate", "alloc"]))
            .iter()
            .all(|name| name.starts_with("alloc::"))
    );
}

#[test]
fn contains_finds_members_through_typedefs_and_arrays() {
    let scratch = built();
    assert_eq!(paths(&scratch.json(&["layout", "app", "--contains", "link"])), ["node.peers"]);
    assert_eq!(
        paths(&scratch.json(&["layout", "app", "--contains", "link", "--expand"])),
        ["node.peers", "tree.root.peers"]
    );
    assert_eq!(paths(&scratch.json(&["layout", "app", "--contains", "struct node"])), ["tree.root"]);
    assert_eq!(scratch.run(&["layout", "app", "--contains", "loose"]).status, 1);
}

#[test]
fn an_offset_leads_to_the_innermost_member() {
    let scratch = built();
    let at = |name: &str, offset: &str| paths(&scratch.json(&["layout", "app", name, "--at-offset", offset]));
    assert_eq!(at("tree", &scratch.sh("./app")), ["tree.root.peers[1].previous"]);
    assert_eq!(at("node", "0x29"), ["node.weight", "node.half"]);
    assert_eq!(at("tree", "60"), ["tree.names[4]"]);
    assert!(scratch.text(&["layout", "app", "tree", "--at-offset", "9"]).contains("(padding in root)"));
    assert_eq!(scratch.run(&["layout", "app", "node", "--at-offset", "48"]).status, 1);
    assert_eq!(
        paths(&scratch.json(&["layout", "app", "--at-offset", "40", "--file", "a.c"])),
        ["node.weight", "node.half"]
    );
}

#[test]
fn a_member_whose_type_is_defined_nowhere_has_no_size() {
    let scratch = Scratch::with(
        "a.cc",
        "struct Far { virtual void f(); long x; }; struct Near { char c; Far far; char d; } *near; int n = near->c + sizeof(Near); Near copy = *near;",
    );
    scratch.sh("clang++-19 -g -c a.cc");
    let near = &scratch.json(&["layout", "a.o", "Near"])["types"][0];
    assert!(near["fields"][1]["bit_size"].is_null() || near["fields"][1]["bit_size"] == 128, "{near}");
    assert_eq!(near["align_basis"], "at_least");
}
