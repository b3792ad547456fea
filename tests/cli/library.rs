//! The Rust library, held against the compiler and the command.

use memlens::Program;

use crate::support::{Scratch, items};

#[test]
fn all_layouts_are_those_of_the_compiler_once_each() {
    let types = "struct pair { char c; long l; }; union either { int i; char s[5]; }; enum side { LEFT };\n";
    let scratch = Scratch::with("b.c", format!("{types} struct pair other; struct undefined *unknown;"));
    let main = r#"struct pair p; union either e; enum side s; int printf(const char *, ...);
        #define SHOW(name, v) printf(name " %zu %zu\n", sizeof v, __alignof__ v)
        int main(void) { SHOW("either", e); SHOW("pair", p); SHOW("side", s); }"#;
    scratch.write("a.c", [types, main].concat());
    let expected = scratch.sh("gcc -g a.c b.c -o app && ./app");
    let layouts = Program::open(scratch.path("app")).unwrap().all_layouts().unwrap();
    let line =
        |each: &memlens::Layout| format!("{} {} {}\n", each.name, each.size.unwrap(), each.align.unwrap());
    assert_eq!(layouts.iter().map(line).collect::<String>(), expected);
    assert_eq!(items(&scratch.json(&["layout", "app", "--all"])["types"]).len(), layouts.len());
}
