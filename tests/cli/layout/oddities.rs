//! Layouts that debug info states badly or not at all, against what a running program prints.

use serde_json::Value;

use super::{assert_explained, assert_tiled, positions};
use crate::support::{Scratch, find, items};

const PRINT: &str =
    "#include <stddef.h>\n#include <stdio.h>\n#define SAY(number) printf(\"%ld \", (long)(number));\n";

/// Builds a program and returns the numbers that it prints.
fn run(scratch: &Scratch, build: &str) -> Vec<u64> {
    let printed = scratch.sh(&format!("{build} -o out && ./out"));
    printed.split_whitespace().map(|number| number.parse().unwrap()).collect()
}

fn layout(scratch: &Scratch, name: &str) -> Value {
    find(&scratch.json(&["layout", "out", name])["types"], "name", name).clone()
}

#[test]
fn a_source_is_asked_for_the_alignments_that_packing_hides() {
    let types = "#define PACKED __attribute__((packed))
        struct __attribute__((packed)) even { int a, b; };
        typedef struct { short a; } PACKED alias;
        struct PACKED macro { long long a; };
        struct holder { struct even inner; };
        #pragma pack(4)
        struct limited { int a; long long b; int c; };
        #pragma pack()
        struct plain { long long a; };";
    let names = ["struct even", "alias", "struct macro", "struct holder", "struct limited", "struct plain"];
    let says = names.map(|name| format!("SAY(__alignof__({name}))")).concat();
    let scratch = Scratch::with("a.c", format!("{PRINT}{types}\nint main() {{ {says} }}"));
    let aligns = run(&scratch, "gcc a.c");
    for language in ["c", "c++"] {
        let answer = scratch.json(&["layout", "a.c", "--lang", language]);
        for (name, align) in names.iter().zip(&aligns) {
            let ty = find(&answer["types"], "name", name.trim_start_matches("struct "));
            assert_eq!(ty["align"], *align, "{language}: {ty}");
        }
    }
}

#[test]
fn a_source_is_asked_for_the_alignments_of_other_targets() {
    let source = "struct wide { char c; double d; }; struct gap { char c; int : 0; char d; };";
    let scratch = Scratch::with("a.c", source);
    for target in ["i686-pc-windows-msvc", "arm-none-eabi"] {
        let answer = scratch.json(&["layout", "a.c", "--cc", "clang-19", "--target", target]);
        for name in ["wide", "gap"] {
            let align = &find(&answer["types"], "name", name)["align"];
            scratch
                .write("b.c", format!("{source} _Static_assert(_Alignof(struct {name}) == {align}, \"\");"));
            scratch.sh(&format!("clang-19 --target={target} -fsyntax-only b.c"));
        }
    }
}

#[test]
fn a_type_that_is_only_declared_is_called_that() {
    let run = Scratch::new().run(&["layout", "-e", "struct opaque *p;", "opaque"]);
    assert_eq!((run.status, run.stdout.as_str()), (1, ""));
    assert!(run.stderr.contains("only declares `opaque`"), "{}", run.stderr);
}

#[test]
fn a_source_that_yields_nothing_is_not_blamed_on_flags() {
    for (name, flags, status, cause) in [
        ("a.c", &[][..], 1, "a.c declares no type"),
        ("a.rs", &[], 1, "a.rs declares no type"),
        ("a.c", &["--cc", "clang-19", "--target", "msp430"], 2, "a processor that memlens does not know"),
    ] {
        let run = Scratch::with(name, "").run(&[&["layout", name], flags].concat());
        assert!(run.status == status && run.stderr.contains(cause), "{run:?}");
    }
}

#[test]
fn rare_holes_have_their_reasons() {
    let source = "struct Empty {};
        struct Collides : Empty { Empty first; int i; } collides;
        struct Shifted { char c; struct { char d; int e; }; } __attribute__((packed)) shifted;
        struct Aligned { char c; int bits : 3 __attribute__((aligned(8))); } aligned;
        int main() { SAY(offsetof(Collides, first)) SAY(offsetof(Shifted, e)) }";
    let scratch = Scratch::with("a.cc", format!("{PRINT}{source}"));
    let offsets = run(&scratch, "g++ -g -w a.cc");
    assert_eq!(positions(&layout(&scratch, "Collides")["fields"])["first"].0, 8 * offsets[0]);
    assert_eq!(positions(&layout(&scratch, "Shifted")["fields"])["e"].0, 8 * offsets[1]);
    for name in ["Collides", "Shifted", "Aligned"] {
        let ty = layout(&scratch, name);
        assert_tiled(&ty);
        assert_explained(&ty);
    }
}

#[test]
fn virtual_bases_follow_what_is_truly_empty_or_plain() {
    let source = "struct A {}; struct B {}; struct Last { char c; };
        struct Hollow { [[no_unique_address]] A a; [[no_unique_address]] B b; };
        struct Moves { Moves &operator=(Moves &&); long l; char c; };
        struct Converts { Converts &operator=(int); long l; char c; };
        struct Copies { Copies &operator=(const Copies &); long l; char c; };
        struct X : virtual Hollow { int i; } x;
        struct Y : virtual Moves, virtual Converts, virtual Copies, virtual Last {} y;
        #define AT(Base, object) SAY((char *)(Base *)&object - (char *)&object)
        int main() { AT(Hollow, x) AT(Converts, y) AT(Copies, y) AT(Last, y) }";
    let scratch = Scratch::with("a.cc", format!("{PRINT}{source}"));
    for compiler in ["g++", "clang++-19 -fstandalone-debug"] {
        let offsets = run(&scratch, &format!("{compiler} -g -std=c++20 a.cc"));
        let bases = [("X", "Hollow"), ("Y", "Converts"), ("Y", "Copies"), ("Y", "Last")];
        for ((class, base), offset) in bases.into_iter().zip(offsets) {
            assert_eq!(
                find(&layout(&scratch, class)["bases"], "name", base)["offset"],
                offset,
                "{compiler}: {base}"
            );
        }
    }
}

#[test]
fn the_virtual_bases_of_an_undefined_base_are_not_padding() {
    let source = "#include <sstream>\nstruct Log : std::ostringstream { int level; } log_;
        int main() { SAY(offsetof(Log, level)) SAY(sizeof(std::ios)) }";
    let scratch = Scratch::with("a.cc", format!("{PRINT}{source}"));
    for compiler in ["g++", "clang++-19"] {
        let [level, shared] = run(&scratch, &format!("{compiler} -g -w a.cc"))[..] else { panic!() };
        let ty = layout(&scratch, "Log");
        assert!(
            ty["padding_bits"].as_u64().unwrap() <= 8 * (ty["size"].as_u64().unwrap() - shared - level - 4)
        );
        assert!(ty["bases"][0]["size"].as_u64().is_none_or(|size| size <= level), "{compiler}: {ty}");
    }
}

#[test]
fn an_anonymous_type_goes_by_the_typedef_that_was_asked_for() {
    let source = "typedef struct { char c; int i; } first; typedef const first second; second s;
        int main() { SAY(sizeof s) }";
    let scratch = Scratch::with("a.c", format!("{PRINT}{source}"));
    let size = run(&scratch, "gcc -g a.c")[0];
    assert!(["first", "second"].iter().all(|name| layout(&scratch, name)["size"] == size));
}

#[test]
fn a_snippet_shows_no_variable_that_the_compiler_made() {
    let answer = Scratch::new().json(&["layout", "-e", "struct A { A(); }; A a; int b;", "--lang", "c++"]);
    let variables: Vec<_> = items(&answer["types"]).iter().filter_map(|ty| ty["variable"].as_str()).collect();
    assert_eq!(variables, ["b"]);
}

#[test]
fn what_rustc_misstates_is_put_right() {
    let source = r#"#![allow(dead_code)]
        #[repr(align(16))] enum Wide { A, B }
        struct Holder { wide: Wide, byte: u8 }
        #[repr(u128)] enum Huge { Most = u128::MAX }
        enum Never {}
        struct Tail { word: u64, byte: u8, rest: [u8] }
        fn main() {
            let all: (Option<Holder>, Option<Huge>, Option<Never>, Option<std::rc::Rc<Tail>>) = Default::default();
            std::hint::black_box(&all);
            println!("{}", size_of::<Wide>());
        }"#;
    let scratch = Scratch::with("a.rs", source);
    let wide = run(&scratch, "rustc -g --edition 2021 a.rs")[0];
    assert_eq!(positions(&layout(&scratch, "a::Holder")["fields"])["wide"].1, 8 * wide);
    assert_eq!(positions(&layout(&scratch, "a::Tail")["fields"])["rest"].1, 0);
    assert_eq!(layout(&scratch, "a::Never")["kind"], "enum");
    assert!(scratch.text(&["layout", "out", "Huge"]).contains(&u128::MAX.to_string()));
}

#[test]
fn a_record_is_not_called_packed_for_holding_one_that_may_be() {
    let source = "struct __attribute__((packed)) head { short type, length; };
        struct message { char kind; head h; int sum; };
        struct Empty {}; struct Twice : Empty { Empty again; int x; };";
    let scratch = Scratch::with("a.cc", source);
    let message = scratch.text(&["layout", "a.cc", "message"]);
    assert!(message.contains("Either it or the type of h is packed"), "{message}");
    assert!(
        scratch.text(&["layout", "a.cc", "Twice", "--reorder"]).contains("it has an empty base or member")
    );
}
