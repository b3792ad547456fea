//! Corners of DWARF and of the ABIs, against what compilers write and what their programs print.

use serde_json::Value;

use super::synthetic::*;
use super::{positions, span};
use crate::support::{Scratch, find, items};

fn built(file: &str, source: &str, compiler: &str) -> Scratch {
    let scratch = Scratch::with(file, source);
    scratch.sh(&format!("{compiler} -g {file} -o out"));
    scratch
}

fn value(scratch: &Scratch, name: &str) -> Value {
    scratch.json(&["map", "out", name])["variables"][0]["value"].clone()
}

fn layout(scratch: &Scratch, name: &str) -> Value {
    let types = scratch.json(&["layout", "out", name])["types"].clone();
    assert_eq!(items(&types).len(), 1, "{types}");
    types[0].clone()
}

#[test]
fn a_negative_tag_has_its_sign_in_every_byte() {
    let source = "#[repr(i32)] pub enum E { A(u8) = -1, B(u8) = 200, C = -300 }
        #[no_mangle] pub static ALL: [E; 3] = [E::A(1), E::B(2), E::C];";
    let scratch = built("e.rs", source, "rustc --crate-type lib --emit obj");
    let tags: Vec<_> =
        items(&layout(&scratch, "E")["variants"]).iter().map(|each| each["tag"].clone()).collect();
    assert_eq!(tags, ["ff ff ff ff", "c8 00 00 00", "d4 fe ff ff"]);
    assert_eq!(value(&scratch, "ALL"), "[A(1), B(2), C]");
}

#[test]
fn members_in_the_other_byte_order_are_read_in_it() {
    let source = r#"struct __attribute__((scalar_storage_order("big-endian"))) wire {
        unsigned a; short b[2]; float f; unsigned x : 4, y : 12; } wire = { 1, { 2, -3 }, 1.5, 5, 6 };"#;
    let scratch = built("a.c", source, "gcc -c");
    assert_eq!(value(&scratch, "wire"), "{.a = 1, .b = {2, -3}, .f = 1.5, .x = 5, .y = 6}");
}

#[test]
fn rare_numbers_are_read_in_their_own_formats() {
    let source = "_Complex int whole = 3 + 4i; _Complex double z = 1 + 2i; long double wide = 1.5;";
    let scratch = built("a.c", source, "clang-19 --target=wasm32 -c");
    assert_eq!(value(&scratch, "whole"), "03 00 00 00 04 00 00 00");
    assert_eq!(value(&scratch, "wide"), "1.5");
    assert_eq!(layout(&scratch, "z")["name"], "complex double");
}

#[test]
fn wide_constants_keep_all_their_bits() {
    let source = "int main(void) { const __int128 big = (__int128)1 << 100; __int128 word = ~0UL;
        const long double wide = 1.5; return 0; }";
    for compiler in ["gcc -O2", "clang-19 -O2"] {
        let scratch = built("a.c", source, compiler);
        scratch.text(&["run", "./out", "-o", "run.mlrec"]);
        let shown = scratch.json(&["show", "run.mlrec", "big", "word", "wide"]);
        let values: Vec<_> = items(&shown["values"]).iter().map(|each| each["value"].clone()).collect();
        assert_eq!(values, [(1_u128 << 100).to_string(), u64::MAX.to_string(), "1.5".into()], "{compiler}");
    }
}

#[test]
fn a_bitfield_wider_than_its_type_is_padded_and_aligned() {
    let source = "struct Wide { char x : 64; } wide; static_assert(alignof(Wide) == 8);
        struct Signed { int x : 40; } negative = { -1 };";
    let scratch = built("a.cc", source, "clang++-19 -w -c");
    assert_eq!(layout(&scratch, "Wide")["align"], 8);
    assert_eq!(value(&scratch, "negative"), "{.x = -1}");
}

#[test]
fn a_reference_or_an_overlapping_member_gives_up_tail_padding() {
    let source = r#"#include <stdio.h>
        int i; struct Empty {}; struct V { char v; };
        struct R { int &r; char c; }; struct N { long l; char c; [[no_unique_address]] Empty e; };
        struct alignas(32) OfR : R, virtual V { OfR() : R{i, 0} {} } r; struct alignas(32) OfN : N, virtual V {} n;
        int main() { printf("%ld %ld", (char *)(V *)&r - (char *)&r, (char *)(V *)&n - (char *)&n); }"#;
    for compiler in ["g++ -std=c++20", "clang++-19 -std=c++20"] {
        let scratch = built("a.cc", source, compiler);
        let offset = |name| find(&layout(&scratch, name)["bases"], "name", "V")["offset"].to_string();
        assert_eq!(["OfR", "OfN"].map(offset).join(" "), scratch.sh("./out"), "{compiler}");
    }
}

#[test]
fn each_virtual_base_of_many_diamonds_is_placed() {
    let diamond = |n: usize| {
        format!(
            "struct L{n} : virtual D{0} {{}}; struct R{n} : virtual D{0} {{ int r; }}; struct D{n} : L{n}, R{n} {{}};",
            n - 1
        )
    };
    let offset = |n| format!("printf(\"%ld \", (char *)(D{n} *)&d - (char *)&d);");
    let source = format!(
        "#include <stdio.h>\nstruct D0 {{ virtual void f() {{}} }}; {} D14 d; int main() {{ {} }}",
        String::from_iter((1..=14).map(diamond)),
        String::from_iter((0..14).map(offset))
    );
    let scratch = built("a.cc", &source, "g++");
    let bases = layout(&scratch, "D14")["bases"].clone();
    let offsets = (0..14).map(|n| format!("{} ", find(&bases, "name", &format!("D{n}"))["offset"]));
    assert_eq!(String::from_iter(offsets), scratch.sh("./out"));
}

#[test]
fn a_members_type_keeps_its_functions_qualifiers() {
    let source =
        "struct A; struct M { int (A::*f)() const; int (A::*g)(int) volatile &&; int *__restrict r; } m;";
    for compiler in ["g++ -c", "clang++-19 -c"] {
        let report = layout(&built("a.cc", source, compiler), "M");
        let types: Vec<_> = items(&report["fields"]).iter().map(|field| field["type"].clone()).collect();
        assert_eq!(types, ["int (A::*)() const", "int (A::*)(int) volatile &&", "int *__restrict"]);
    }
}

#[test]
fn a_variable_is_found_with_the_type_that_its_definition_gives_it() {
    let source = "extern int row[]; int row[10]; struct A { static short count; }; short A::count; A a;";
    for compiler in ["g++ -c", "g++ -c -gdwarf-4", "clang++-19 -c -gdwarf-4"] {
        let scratch = built("a.cc", source, compiler);
        assert_eq!(layout(&scratch, "row")["size"], 40, "{compiler}");
        assert_eq!(layout(&scratch, "A::count")["size"], 2, "{compiler}");
    }
}

#[test]
fn a_type_units_files_are_in_the_compilers_folder() {
    let scratch = Scratch::with("sub/a.h", "struct S { int a; };");
    scratch.write("a.cc", "#include \"sub/a.h\"\nS s;");
    scratch.write("other/b.cc", "struct T { int b; } t;");
    let here = scratch.sh("printf %s \"$(pwd -P)\"");
    for version in [4, 5] {
        let compiler = format!("g++ -gdwarf-{version} -fdebug-types-section -fPIC");
        scratch.sh(&format!("(cd other && {compiler} -c b.cc) && {compiler} -shared a.cc other/b.o -o out"));
        assert_eq!(layout(&scratch, "S")["declared"]["file"], format!("{here}/sub/a.h"));
        assert_eq!(layout(&scratch, "T")["declared"]["file"], format!("{here}/other/b.cc"));
    }
}

/// As gfortran describes `a(10)`, `b(2, 3)`, `c(-2:2)`, `character(5)` and a pointer to an array.
#[test]
fn arrays_follow_their_own_bounds_and_order() {
    let (lower, upper) = (|value| number(0x22, value), |value| number(0x2f, value));
    let mut unit = Unit::new(0x23, "GNU Fortran2008");
    unit.label("a").open(ARRAY, &[of("int")]).add(SUBRANGE, &[upper(10)]).close();
    unit.label("b")
        .open(ARRAY, &[of("int"), number(0x09, 1)])
        .add(SUBRANGE, &[upper(2)])
        .add(SUBRANGE, &[upper(3)])
        .close();
    unit.label("c").open(ARRAY, &[of("int")]).add(SUBRANGE, &[lower(-2), upper(2)]).close();
    unit.label("s").add(STRING, &[size(5)]);
    unit.label("strided").open(ARRAY, &[of("int")]).add(SUBRANGE, &[upper(2), number(0x51, 8)]).close();
    unit.label("t").open(STRUCT, &[name("t"), size(108)]);
    for (member, offset) in [("a", 0), ("b", 40), ("c", 64), ("s", 84), ("strided", 92)] {
        unit.add(MEMBER, &[name(member), of(member), at(offset)]);
    }
    let fields = layout(&unit.close().link(|_| {}), "t")["fields"].clone();
    assert_eq!(["a", "b", "c", "s"].map(|name| span(find(&fields, "name", name)).1 / 8), [40, 24, 20, 5]);
    assert_eq!(find(&fields, "name", "b")["type"], "int[3][2]");
    assert_eq!(find(&fields, "name", "strided")["bit_size"], Value::Null);
}

#[test]
fn variants_that_are_not_rusts_are_members_that_overlap() {
    let mut unit = Unit::new(0x0d, "GNU Ada");
    unit.label("t").open(STRUCT, &[name("t"), size(12)]);
    unit.label("kind")
        .add(MEMBER, &[name("kind"), of("int"), at(0)])
        .open(VARIANT_PART, &[reference(0x15, "kind")]);
    unit.open(VARIANT, &[expression(0x3d, ".byte 1, 1, 5")]).add(MEMBER, &[name("a"), of("int"), at(4)]);
    unit.add(MEMBER, &[name("b"), of("int"), at(8)]).close();
    unit.open(VARIANT, &[]).add(MEMBER, &[name("c"), of("int"), at(4)]).close().close().close();
    let found = positions(&layout(&unit.link(|_| {}), "t")["fields"]);
    assert_eq!(["kind", "a", "b", "c"].map(|name| found[name].0 / 8), [0, 4, 8, 4]);
}

#[test]
fn line_0_and_an_old_file_0_are_no_place() {
    let scratch = built("a.c", "__builtin_va_list list;", "gcc -c");
    assert_eq!(layout(&scratch, "__va_list_tag")["declared"], Value::Null);
    let mut unit = Unit::cpp();
    unit.label("t").add(STRUCT, &[name("t"), size(4), number(0x3a, 0)]);
    assert_eq!(layout(&unit.link(|_| {}), "t")["declared"], Value::Null);
}

#[test]
fn an_empty_name_is_no_name() {
    let mut unit = Unit::cpp();
    unit.label("u").open(UNION, &[size(4)]).add(MEMBER, &[name("x"), of("int")]).close();
    unit.open(NAMESPACE, &[name("")]).label("t").open(STRUCT, &[name("t"), size(4)]);
    unit.add(MEMBER, &[name(""), of("u"), at(0)]).close().close();
    let report = layout(&unit.link(|_| {}), "t");
    assert_eq!(report["name"], "(anonymous namespace)::t");
    assert_eq!(positions(&report["fields"])["x"], (0, 32));
}

#[test]
fn a_member_may_have_a_templates_parameter_as_its_type() {
    let mut unit = Unit::cpp();
    unit.label("t").open(STRUCT, &[name("Box<int>"), size(4)]);
    unit.label("T").add(TYPE_ARGUMENT, &[name("T"), of("int")]);
    unit.add(MEMBER, &[name("held"), of("T"), at(0)]).close();
    assert_eq!(value(&unit.link(|_| {}), "v"), "{.held = 7}");
}

#[test]
fn try_and_catch_blocks_hold_declarations() {
    let mut unit = Unit::cpp();
    let scratch = unit.label("t").add(TYPEDEF, &[name("t"), of("int")]).link(|main| {
        for (tag, own) in [(TRY, "tried"), (CATCH, "caught")] {
            main.open(tag, &all_code()).open(STRUCT, &[name(own), size(4)]);
            main.add(MEMBER, &[name("x"), of("int"), at(0)]).close().close();
        }
    });
    assert_eq!(layout(&scratch, "tried")["name"], "main::tried");
    assert_eq!(layout(&scratch, "caught")["name"], "main::caught");
}

#[test]
fn a_rust_variants_list_of_tags_is_refused_unless_it_is_empty() {
    let with_list = |list| {
        let mut unit = Unit::new(0x1c, "clang LLVM (rustc version 1.80.0)");
        unit.label("A").add(STRUCT, &[name("A"), size(4)]).label("B").add(STRUCT, &[name("B"), size(4)]);
        unit.label("t").open(STRUCT, &[name("E"), size(4)]).open(VARIANT_PART, &[reference(0x15, "tag")]);
        unit.label("tag").add(MEMBER, &[of("int"), at(0)]);
        for (own, tags) in [("A", number(0x16, 1)), ("B", expression(0x3d, list))] {
            unit.open(VARIANT, &[tags]).add(MEMBER, &[name(own), of(own), at(0)]).close();
        }
        unit.close().close().link(|_| {})
    };
    assert_eq!(value(&with_list(""), "v"), "B");
    let run = with_list(".byte 1, 2, 9").run(&["layout", "out", "E"]);
    assert!(run.stderr.contains("a Rust variant has a list of tags"), "{}", run.stderr);
}

/// Each variable is 7 by default. In `main` one is 1, one is nowhere, and the third has only other code listed.
#[test]
fn a_default_location_holds_where_no_other_entry_does() {
    let mut unit = Unit::cpp();
    let lists = [
        ("bounded", "7; .quad main, .Lend; .byte 2, 0x31, 0x9f"),
        ("nowhere", "7; .quad main, .Lend; .byte 0"),
        ("elsewhere", "7; .quad .Lend, .Lend + 1; .byte 2, 0x31, 0x9f"),
    ];
    let scratch = unit.label("t").add(TYPEDEF, &[name("t"), of("int")]).version_5().link(|main| {
        for (own, entry) in lists {
            let list = location_list(&format!(".byte {entry}; .byte 5, 2, 0x37, 0x9f"));
            main.add(VARIABLE, &[name(own), of("int"), list]);
        }
    });
    scratch.text(&["run", "./out", "-o", "run.mlrec"]);
    let shown = scratch.json(&["show", "run.mlrec", "bounded", "elsewhere"]);
    let values: Vec<_> = items(&shown["values"]).iter().map(|each| each["value"].clone()).collect();
    assert_eq!(values, ["1", "7"]);
    let absent = scratch.run(&["show", "run.mlrec", "nowhere"]);
    assert!(absent.stdout.contains("optimised out"), "{}{}", absent.stdout, absent.stderr);
}

/// `main` stores 7 below its stack pointer with its second instruction, which ends 10 bytes in.
#[test]
fn a_variable_has_its_own_start_and_byte_order() {
    let slot = || expression(0x02, ".byte 0x91, 0x70");
    let mut unit = Unit::cpp();
    let scratch = unit.label("t").add(TYPEDEF, &[name("t"), of("int")]).link(|main| {
        main.add(VARIABLE, &[name("early"), of("t"), slot(), number(0x2c, 10)]);
        main.add(VARIABLE, &[name("wide"), of("t"), slot(), raw(0x2c, 0x06, ".long 10")]);
        main.add(VARIABLE, &[name("late"), of("t"), slot(), number(0x2c, 12)]);
        main.add(VARIABLE, &[name("v"), of("t"), number(0x1c, 9), number(0x2c, 12)]);
        main.add(VARIABLE, &[name("big"), of("t"), expression(0x02, ".byte 0x03; .quad v"), number(0x65, 1)]);
    });
    scratch.sh("gdb -q -nx -batch -ex 'break *main+10' -ex run -ex 'gcore core' ./out");
    let shown = scratch.json(&["show", "core", "early", "wide", "v", "big"]);
    let values: Vec<_> = items(&shown["values"]).iter().map(|each| each["value"].clone()).collect();
    let reversed = 7_i32.swap_bytes().to_string();
    assert_eq!(values, ["7", "7", "7", &reversed]);
    assert!(scratch.run(&["show", "core", "late"]).stderr.contains("not in scope"));
    assert_eq!(value(&scratch, "big"), reversed);
}

/// A function with a symbol lies after `main`, and lists a byte before its entry first.
#[test]
fn an_entry_may_be_an_offset_from_the_first_range() {
    let code = ".pushsection .text.split, \"ax\"; .Lcold: ud2; .type split, @function; split: ret; .size split, 1; .popsection";
    let list = ".pushsection .debug_ranges; 1: .quad -1, .Lcold, 0, 1, 2, 3, 0, 0; .popsection; .long 1b";
    let index = ".pushsection .debug_aranges; .long 44; .short 2; .long .Lunit, 8; .short 0
        .quad .Lcold, 3, 0, 0; .popsection";
    let mut unit = Unit::cpp();
    unit.label("t").add(TYPEDEF, &[name("t"), of("int")]);
    unit.open(FUNCTION, &[name("split"), raw(0x55, 0x17, &[code, index, list].join("\n")), number(0x52, 2)]);
    let scratch = unit.add(VARIABLE, &[name("described"), of("int")]).close().link(|_| {});
    assert!(scratch.text(&["frame", "out", "split"]).contains("described"));
}

#[test]
fn a_line_program_may_define_its_files() {
    let mut unit = Unit::cpp();
    let scratch = unit.label("t").add(STRUCT, &[name("t"), size(4)]).link(|_| {});
    let table =
        ".Llines: .long 3f - 1f; 1: .short 2; .long 2f - . - 4; .byte 1, 1, 0, 1, 4, 0, 1, 1, 0, 0; 2:
        .byte 0, 11, 3; .asciz \"late.c\"; .byte 0, 0, 0
        .byte 0, 9, 2; .quad main; .byte 3, 41, 1, 2, 13, 0, 1, 1; 3:";
    let source = String::from_utf8(scratch.read("odd.s")).unwrap();
    scratch.write(
        "odd.s",
        source.replace(".file 1 \"odd.c\";", "").replace(".loc 1 1", "").replace(".Llines:", table),
    );
    scratch.sh("gcc odd.s -o out; gdb -q -nx -batch -ex 'break *main' -ex run -ex 'gcore core' ./out");
    assert!(scratch.sh("readelf --debug-dump=rawline out").contains("late.c"));
    assert_eq!(layout(&scratch, "t")["declared"]["file"], "late.c");
    assert!(scratch.text(&["show", "core"]).contains("late.c:42"));
}

#[test]
fn a_namespaces_extension_has_its_name() {
    let mut unit = Unit::cpp();
    unit.label("first").add(NAMESPACE, &[name("space")]);
    unit.label("second").add(NAMESPACE, &[reference(0x54, "first")]);
    unit.open(NAMESPACE, &[reference(0x54, "second")]).label("t").add(STRUCT, &[name("t"), size(4)]).close();
    assert_eq!(layout(&unit.link(|_| {}), "space::t")["name"], "space::t");
}

#[test]
fn a_va_list_at_the_end_is_not_extended() {
    let source = "#include <stdarg.h>\nstruct call { int count; va_list rest; }; struct text { int count; char rest[1]; };";
    let scratch = Scratch::with("a.c", source);
    let may_grow = |name| scratch.text(&["layout", "a.c", name]).contains("more elements may follow");
    assert_eq!((may_grow("call"), may_grow("text")), (false, true));
}

#[test]
fn a_type_is_found_through_using_and_a_namespaces_alias() {
    let source = "#include <cstdio>\n#include <cstdint>
        namespace real { struct T { char a[3]; struct In { short s; } in; }; template <class X> struct Box { X x[5]; }; }
        namespace other { struct T { long wrong; } t; }
        namespace alias = real; namespace again = alias;
        namespace one { using real::T; } namespace all { using namespace real; }
        real::T t; real::Box<int> a; real::Box<char> b; std::uint16_t c;";
    let names = [
        "alias::T",
        "again::T",
        "struct one::T",
        "all::T::In",
        "alias::Box<int>",
        "all::Box<char>",
        "std::uint16_t",
    ];
    let prints = names.map(|name| format!("std::printf(\"%zu \", sizeof({name}));")).concat();
    for compiler in ["g++", "clang++-19", "g++ -fdebug-types-section"] {
        let scratch = built("a.cc", &format!("{source} int main() {{ {prints} }}"), compiler);
        let sizes = names.map(|name| format!("{} ", layout(&scratch, name)["size"]));
        assert_eq!(sizes.concat(), scratch.sh("./out"), "{compiler}");
        assert_eq!(scratch.run(&["layout", "out", "one::Box"]).status, 1);
    }
}
