//! Layouts from CodeView, and from MinGW's DWARF.

use serde_json::{Value, json};

use super::{LINK, PROCESSORS};
use crate::layout::random_c::records_agree;
use crate::layout::random_classes::hierarchies_agree;
use crate::support::{Scratch, find, items};

#[test]
fn random_records_agree_with_clang() {
    for (salt, processor) in PROCESSORS.iter().enumerate() {
        records_agree(
            &format!("clang-19 -g -gcodeview --target={processor}-pc-windows-msvc"),
            LINK,
            "a.pdb",
            salt,
        );
    }
    records_agree("clang-19 -g -gcodeview --target=x86_64-pc-windows-msvc", "true", "a.o", 3);
    records_agree("clang-19 -g --target=x86_64-w64-windows-gnu", &format!("{LINK} /debug:dwarf"), "a.dll", 4);
    records_agree("clang-19 -g --target=i686-w64-windows-gnu", "true", "a.o", 5);
}

#[test]
fn random_hierarchies_agree_with_clang() {
    for (salt, processor) in PROCESSORS.iter().enumerate() {
        let compiler = format!("clang++-19 -g --target={processor}-pc-windows-msvc");
        let (placed, unknown) = hierarchies_agree(&compiler, LINK, "a.dll", salt);
        assert!(placed > 2 * unknown, "{processor}: {placed} placed, {unknown} unknown");
    }
}

fn layouts(name: &str, source: &str) -> Value {
    let scratch = Scratch::with(name, source);
    scratch.sh(&format!(
        "clang-19 -g -fstandalone-debug --target=x86_64-pc-windows-msvc -c {name} -o a.o && {LINK}"
    ));
    scratch.json(&["layout", "a.pdb", "--all"])["types"].take()
}

/// The members' names, with those of each anonymous member in a list of their own.
fn nesting(record: &Value) -> Value {
    let name = |field: &Value| if field["name"].is_null() { nesting(field) } else { field["name"].clone() };
    items(&record["fields"]).iter().map(name).collect()
}

#[test]
fn anonymous_members_are_recovered() {
    let types = layouts(
        "a.c",
        "struct a { char c; union { int u; struct { char p; short q; }; double d; }; char e; } a;
         union b { struct { short low; union { short high; char top; }; }; int whole; } b;
         struct c { union { struct { unsigned x : 1, y : 2; }; unsigned all; }; unsigned z : 3; } c;",
    );
    assert_eq!(nesting(find(&types, "name", "a")), json!(["c", ["u", ["p", "q"], "d"], "e"]));
    assert_eq!(nesting(find(&types, "name", "b")), json!([["low", ["high", "top"]], "whole"]));
    assert_eq!(nesting(find(&types, "name", "c")), json!([[["x", "y"], "all"], "z"]));
}

#[test]
fn gaps_follow_microsofts_rules() {
    let types = layouts(
        "a.cc",
        "struct Bits { int a : 3; char b : 2; } bits;
         struct Base { Base(); int i; char c; }; struct Derived : Base { char d; } derived;
         struct Top { virtual void f(); int t; }; struct Low : virtual Top { Low(); void f(); int l; } low;
         static_assert(sizeof(Derived) == 12 && sizeof(Low) == 40);",
    );
    let reason = |name, index: usize| find(&types, "name", name)["holes"][index]["reason"].as_str().unwrap();
    assert!(reason("Bits", 0).contains("4-byte unit"));
    assert_eq!(find(&types, "name", "Derived")["bases"][0]["size"], 8);
    assert_eq!(find(&types, "name", "Low")["bases"][0]["offset"], 24);
    assert!(reason("Low", 1).contains("vtordisp"));
}

/// The start of a crate without `core`, so that rustc needs no library for the target.
pub const NO_CORE: &str = r#"#![feature(no_core, lang_items)]
    #![no_core]
    #[lang = "pointee_sized"] pub trait PointeeSized {}
    #[lang = "meta_sized"] pub trait MetaSized: PointeeSized {}
    #[lang = "sized"] pub trait Sized: MetaSized {}
    #[lang = "copy"] pub trait Copy {}
    #[lang = "drop_in_place"] fn drop_in_place<T>(_: *mut T) {}"#;

/// A folder with `elf.o` and `a.pdb` of one crate.
fn rust_both_ways(source: &str) -> Scratch {
    let scratch = Scratch::with("a.rs", [NO_CORE, source].concat());
    let rustc = "RUSTC_BOOTSTRAP=1 rustc -g -Awarnings --crate-type lib --emit obj a.rs";
    scratch.sh(&format!("{rustc} -o elf.o && {rustc} --target x86_64-pc-windows-msvc -o a.o && {LINK}"));
    scratch
}

#[test]
fn what_codeview_leaves_out_is_no_break() {
    let scratch = rust_both_ways(
        "#[repr(align(64))] pub struct Wide(u8); #[repr(align(8))] pub struct Full([u8; 8]);
         pub struct Unit { a: u8, z: () }
         #[no_mangle] pub fn take(_: &Wide, _: &Full, _: &Unit) {}",
    );
    for [old, new] in [["elf.o", "a.dll"], ["a.dll", "elf.o"]] {
        let diff = scratch.run(&["diff", old, new]);
        assert!(diff.status == 0 && diff.stdout.contains("3 types"), "{diff:?}");
    }
}

#[test]
fn rust_enums_read_as_they_do_from_dwarf() {
    let source = r#"
        pub enum Shape { Dot, Circle(f32), Rect { w: u32, h: u64 } }
        pub enum Maybe<T> { No, Yes(T) }
        pub enum Only { One(u16) }
        pub struct All(Shape, Maybe<&'static u8>, Maybe<bool>, Maybe<u128>, Only, &'static [(u8, i16)]);
        #[no_mangle] pub fn take(_all: &All) {}"#;
    let scratch = rust_both_ways(source);
    let facts = |input| {
        let answer = scratch.json(&["layout", input, "--all"]);
        let members = |of: &Value| {
            let member = |field: &Value| {
                // CodeView does not tell a reference from a raw pointer.
                let ty = field["type"].as_str().unwrap().replace('&', "*");
                json!([field["name"], field["bit_offset"], field["bit_size"], ty])
            };
            items(&of["fields"]).iter().map(member).collect::<Value>()
        };
        let describe = |ty: &Value| {
            let variants =
                items(&ty["variants"]).iter().map(|each| json!([each["name"], each["tag"], members(each)]));
            json!([ty["name"], ty["size"], ty["align"], variants.collect::<Value>()]).to_string()
        };
        let mut all: Vec<_> = items(&answer["types"]).iter().map(describe).collect();
        all.sort();
        all
    };
    assert!(facts("elf.o").len() > 6);
    assert_eq!(facts("a.pdb"), facts("elf.o"));
}

/// `async` needs `core`, so an enum of the same form is given the name that rustc gives a future.
#[test]
fn a_future_without_lines_keeps_its_states() {
    let scratch = rust_both_ways(
        "pub mod inner { pub enum async_fn_env_0 { Unresumed {}, Returned {}, Suspend0 { big: [u8; 100] } } }
         #[no_mangle] pub fn take(_: &inner::async_fn_env_0) {}",
    );
    scratch.sh(&format!("LC_ALL=C sed -i 's/async_fn_env_0/async_fn_env$0/g' a.o && {LINK}"));
    let layout = scratch.text(&["layout", "a.pdb", "inner"]);
    assert!(layout.contains("waiting in Suspend0") && layout.contains("keeps 100 bytes"), "{layout}");
}

#[test]
fn relative_addresses_in_an_object_are_named_and_have_no_number() {
    let scratch =
        Scratch::with("a.cc", "struct Shape { virtual void f(); }; void Shape::f() {} Shape shape;");
    scratch.write(
        "b.s",
        ".data\n.globl odd, mixed\nmixed: .quad odd\n.long 1\n.rva odd\nodd: .byte 7\n.rva odd\n",
    );
    scratch.sh("clang-19 --target=x86_64-pc-windows-msvc -c a.cc b.s");
    let value = |file, name| scratch.json(&["map", file, name])["variables"][0]["value"].take();
    assert_eq!(
        value("a.o", "*Base Class Array*"),
        "{rva(&Shape::`RTTI Base Class Descriptor at (0, -1, 0, 64)'), 0}"
    );
    assert_eq!(value("a.o", "*Hierarchy*"), "{0, 0, 1, rva(&Shape::`RTTI Base Class Array')}");
    assert_eq!(value("b.o", "mixed"), "{&odd, ?}");
    assert_eq!(value("b.o", "odd"), "07 ?? ?? ?? ??");
}

#[test]
fn anonymous_types_under_other_names_leave_copies_alike() {
    let scratch = Scratch::new();
    // MSVC's names for them differ between C and C++.
    for (name, tag) in [("a", "one"), ("b", "two")] {
        let source =
            format!("struct part {{ struct {{ int x; }} u; }}; struct whole {{ struct part p; }} {name};");
        scratch.write(&format!("{name}.c"), source);
        scratch.sh(&format!(
            "clang-19 -g --target=x86_64-pc-windows-msvc -c {name}.c && sed -i 's/<unnamed-tag>/<unnamed-{tag}>/g' {name}.o"
        ));
    }
    scratch.sh(&format!("{LINK} b.o"));
    assert_eq!(scratch.json(&["layout", "a.pdb", "whole"])["types"][0]["fields"][0]["bit_size"], 32);
}

#[test]
fn only_mingw_reuses_the_tail_of_a_base() {
    let class = |members: &str| {
        format!("struct A {{ A(); int i; char c; }}; A::A() {{}} struct B : A {{ {members} }} b;")
    };
    for (target, base) in [("pc-windows-msvc", 8), ("w64-mingw32", 5)] {
        let scratch = Scratch::with("a.cc", class("char d; int e; char f;"));
        let compile =
            format!("clang++-19 --target=x86_64-{target} -gdwarf -fstandalone-debug -c a.cc -o a.o");
        let layout = |flags: &[&str]| {
            scratch.sh(&compile);
            scratch.json(&[&["layout", "a.o", "B"], flags].concat())["types"][0].clone()
        };
        let before = layout(&["--reorder"]);
        assert_eq!(
            (&before["bases"][0]["size"], &before["fields"][0]["bit_offset"]),
            (&json!(base), &json!(8 * base))
        );
        let declare = |name: &Value| {
            format!("{} {};", if name == "e" { "int" } else { "char" }, name.as_str().unwrap())
        };
        scratch.write(
            "a.cc",
            class(&items(&before["reorder"]["order"]).iter().map(declare).collect::<String>()),
        );
        assert_eq!(layout(&[])["size"], before["reorder"]["size"], "{target}");
    }
}

#[test]
fn pointers_to_members_have_the_sizes_that_clang_gives() {
    let classes = ["One", "Chain", "Two", "Late", "Shared", "Deep"];
    let mut source = String::from(
        "struct One { int i; } one; struct Other { int j; }; struct Chain : One {} chain; struct Two : One, Other {} two;
        struct Late : One { virtual void f() {} } late; struct Shared : virtual One {} shared; struct Deep : Shared {} deep;",
    );
    for class in classes {
        source += &format!("struct D{class} {{ char c; int {class}::*m; }} d{class};");
        source += &format!("struct F{class} {{ char c; void ({class}::*m)(); }} f{class};");
    }
    for target in ["x86_64-pc-windows-msvc", "i686-pc-windows-msvc", "x86_64-w64-mingw32"] {
        for format in ["-gdwarf", "-g -gcodeview"] {
            let scratch = Scratch::with("a.cc", &source);
            let compile = format!("clang++-19 --target={target} {format} -fstandalone-debug -c a.cc -o a.o");
            scratch.sh(&compile);
            let report = scratch.json(&["layout", "a.o", "--all"]);
            let claim = |name: String| {
                let ty = find(&report["types"], "name", &name);
                let (bits, align) = (&ty["fields"][1]["bit_size"], &ty["align"]);
                format!("static_assert(8 * sizeof({name}::m) == {bits} && alignof({name}) == {align});\n")
            };
            let claims =
                classes.iter().flat_map(|class| [claim(format!("D{class}")), claim(format!("F{class}"))]);
            scratch.write("a.cc", format!("{source}\n{}", claims.collect::<String>()));
            scratch.sh(&compile);
        }
    }
}
