//! Static libraries whose members have CodeView.

use serde_json::{Value, json};

use super::types::NO_CORE;
use super::{LINK, PROCESSORS, PROGRAM, built};
use crate::layout::random_c::records_agree;
use crate::layout::random_classes::hierarchies_agree;
use crate::support::{Scratch, find, items};

const CLANG: &str = "clang-19 -g -w --target=x86_64-pc-windows-msvc";

const BEFORE: &str =
    "struct early { short s; } early; _Thread_local char few[3]; int before_all(void) { return few[1]; }";

#[test]
fn random_types_in_a_later_member_agree_with_clang() {
    let pack = format!("echo '{BEFORE}' > z.c && {CLANG} -c z.c && llvm-lib-19 /out:a.lib z.o a.o a.o");
    records_agree(&format!("{CLANG} -gcodeview"), &pack, "a.lib", 6);
    let (placed, unknown) = hierarchies_agree(CLANG, &pack, "a.lib", 7);
    assert!(placed > 2 * unknown, "{placed} placed, {unknown} unknown");
}

/// What an answer says, apart from where things are.
fn without_places(answer: &Value) -> Value {
    const KEPT: &str = "name function size kind type value cfa_offset line path access \
                        slots instructions memory fields bit_offset";
    match answer {
        Value::Array(all) => all.iter().map(without_places).collect(),
        Value::Object(all) => {
            let kept = all.iter().filter(|(key, _)| KEPT.split(' ').any(|kept| kept == *key));
            kept.map(|(key, value)| (key.clone(), without_places(value))).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn a_member_reads_as_it_does_alone() {
    for processor in PROCESSORS {
        let scratch = built(PROGRAM, processor, "");
        scratch.write("z.c", BEFORE);
        scratch.write("bare.c", "int bare(void) { return 1; }");
        scratch.sh(&format!(
            "cc='clang-19 --target={processor}-pc-windows-msvc' && $cc -g -c z.c && $cc -c bare.c
             mkdir out && cp a.o out && llvm-lib-19 /out:a.lib out/a.o c.lib bare.o z.o && llvm-ar-19 rcT thin.lib z.o bare.o a.o
             clang-19 --target={processor}-w64-windows-gnu -g -c z.c -o dwarf.o && llvm-ar-19 rc mixed.lib dwarf.o a.o"
        ));
        for input in ["a.lib", "thin.lib", "mixed.lib"] {
            for (command, name, key) in [
                ("layout", "point", "types"),
                ("map", "corners", "variables"),
                ("map", "depth", "variables"),
                ("map", "calls", "variables"),
                ("frame", "work", "frames"),
                ("asm", "work", "functions"),
            ] {
                let [alone, member] = ["a.o", input].map(|it| scratch.json(&[command, it, name])[key].take());
                assert_eq!(without_places(&member), without_places(&alone), "{processor}: {command} {input}");
                assert_eq!(member[0]["member"], "a.o", "{processor}: {command} {input}");
            }
            assert_eq!(scratch.json(&["map", input, "few"])["variables"][0]["type"], "char[3]");
            assert_eq!(scratch.json(&["layout", input, "early"])["types"][0]["size"], 2);
            assert!(scratch.text(&["uses", input, "point.x"]).contains("work"));
        }
        assert!(scratch.text(&["a.lib"]).contains("struct point"));
        assert!(scratch.run(&["stack", "a.lib", "work"]).stdout.contains("puts"));
        scratch.text(&["diff", "a.lib", "thin.lib"]);
        scratch.text(&["view", "a.lib", "-o", "a.html"]);
    }
}

#[test]
fn copies_are_merged_and_namesakes_are_not() {
    let shared = "typedef unsigned long word; typedef struct { word w[2]; } bare;
                  struct shared { char c; struct { word w; }; bare b; struct shared *next; };";
    let scratch = Scratch::new();
    for (name, own) in [("a", "int"), ("b", "float"), ("c", "int")] {
        let rest = format!("struct own {{ {own} x; }}; struct outer_{name} {{ struct own o; }} {name};");
        scratch.write(&format!("{name}.c"), format!("{shared} struct shared shared_{name}; {rest}"));
    }
    scratch.sh(&format!("{CLANG} -c a.c b.c && {CLANG} -gdwarf -c c.c && llvm-ar-19 rc a.lib a.o b.o c.o"));
    for (name, count) in [("shared", 1), ("bare", 1), ("own", 2)] {
        assert_eq!(items(&scratch.json(&["layout", "a.lib", name])["types"]).len(), count, "{name}");
    }
    assert_eq!(scratch.json(&["layout", "a.lib", "outer_b"])["types"][0]["fields"][0]["bit_size"], 32);
}

#[test]
fn a_class_that_one_member_declares_is_defined_by_another() {
    let class = "struct Part { Part(); virtual void f(); char c; };";
    let scratch = Scratch::with("part.cc", format!("{class} Part::Part() {{}} void Part::f() {{}}"));
    scratch.write(
        "user.cc",
        format!(
            "{class} struct User : Part {{ User(); char c; Part one, three[3]; }}; User::User() {{}}
             static_assert(sizeof(User) == 88 && __builtin_offsetof(User, three) == 40);"
        ),
    );
    scratch.sh(&format!("{CLANG} -fno-standalone-debug -c user.cc"));
    assert!(scratch.run(&["layout", "user.o", "Part"]).status != 0);
    for flags in ["-gcodeview", "-gdwarf"] {
        scratch.sh(&format!("{CLANG} {flags} -c part.cc && llvm-ar-19 rc a.lib user.o part.o"));
        let user = scratch.json(&["layout", "a.lib", "User"])["types"][0].take();
        let three = find(&user["fields"], "name", "three");
        assert_eq!(
            json!([user["size"], user["bases"][0]["fields"][1]["name"], three["type"], three["bit_offset"]]),
            json!([88, "c", "Part[3]", 320])
        );
        assert_eq!(find(&user["fields"], "name", "one")["bit_size"], 128);
    }
}

#[test]
fn an_rlib_has_its_types_and_goes_by_its_crate() {
    let source = "pub enum Shape { Dot, Circle(f32) } #[no_mangle] pub fn take(_shape: &Shape) {}";
    let scratch = Scratch::with("shapes.rs", [NO_CORE, source].concat());
    for flags in ["", "-C incremental=cache -C extra-filename=-12ab"] {
        scratch.sh(&format!(
            "RUSTC_BOOTSTRAP=1 rustc -g -Awarnings --crate-type rlib --target x86_64-pc-windows-msvc {flags} shapes.rs
             mv libshapes*.rlib a.rlib"
        ));
        let shape = scratch.json(&["layout", "a.rlib", "Shape"])["types"][0].take();
        assert_eq!((&shape["size"], items(&shape["variants"]).len()), (&json!(8), 2));
        let frame = scratch.text(&["frame", "a.rlib", "take"]);
        assert!(frame.contains("in crate shapes") && frame.contains("_shape"), "{frame}");
    }
}

#[test]
fn a_member_made_with_gl_is_named() {
    let scratch = built(PROGRAM, "x86_64", "");
    scratch.write("gl.obj", [&b"\0\0\xff\xff\x01\0\x64\x86"[..], &[0; 60]].concat());
    scratch.sh("ar rcS a.lib a.o gl.obj");
    let run = scratch.run(&["layout", "a.lib", "point"]);
    assert!(run.status == 2 && run.stderr.contains("gl.obj") && run.stdout.contains("tag"), "{run:?}");
}

#[test]
fn namesakes_that_differ_inside_a_member_are_both_listed() {
    let pairs = [
        ("struct in { char c; }", "struct in { long long c; }", "struct in m"),
        (
            "struct x { int c; }; struct in { struct x x; }",
            "struct x { float c; }; struct in { struct x x; }",
            "struct in m[2]",
        ),
        ("typedef struct { char c; } in", "typedef struct { short c; } in", "in m"),
        ("enum in : char { A }", "enum in : short { A }", "enum in m"),
        (
            "struct e { int x; }; typedef struct e in[1]",
            "struct e { int x; }; typedef struct e in[2]",
            "in m",
        ),
        ("typedef char *in[1]", "typedef char *in[2]", "in m"),
        ("typedef int (*in)(int)", "typedef int (*in)(float)", "in m"),
        ("typedef struct a *in", "typedef struct b *in", "in m"),
    ];
    for (number, (one, other, member)) in pairs.into_iter().enumerate() {
        let scratch = Scratch::new();
        for (name, inner) in [("a", one), ("b", other), ("c", one)] {
            let outer = format!("struct out {{ {member}; _Alignas(16) double d; }} {name};");
            scratch.write(&format!("{name}.c"), format!("{inner}; {outer}"));
        }
        scratch.sh(&format!(
            "{CLANG} -c a.c b.c c.c && {CLANG} -gdwarf -c c.c -o d.o && llvm-ar-19 rc all.lib a.o b.o c.o d.o
             llvm-ar-19 rc back.lib b.o a.o && llvm-ar-19 rc forth.lib a.o b.o && {LINK} b.o c.o"
        ));
        let count = |input| items(&scratch.json(&["layout", input, "out"])["types"]).len();
        assert_eq!(count("all.lib"), 2, "{one}");
        assert_eq!(scratch.run(&["diff", "back.lib", "forth.lib"]).status, 0, "{one}");
        // The first three differ only behind a forward reference, so the linker itself merges them.
        assert_eq!(count("a.dll"), if number < 3 { 1 } else { 2 }, "{one}");
    }
}

#[test]
fn copies_are_merged_whether_or_not_they_define_their_members() {
    let shared = "struct Part { Part(); char c; }; struct Whole : Part { Part one, two[2]; };";
    let scratch = Scratch::with("a.cc", format!("{shared} Whole a;"));
    scratch.write("b.cc", format!("{shared} Whole b; Part::Part() {{}}"));
    scratch.sh(&format!("{CLANG} -fno-standalone-debug -c a.cc b.cc && llvm-ar-19 rc a.lib a.o b.o"));
    assert_eq!(items(&scratch.json(&["layout", "a.lib", "Whole"])["types"]).len(), 1);
}

#[test]
fn a_definition_that_cannot_fit_is_not_taken() {
    let scratch = Scratch::with(
        "user.cc",
        "struct K { K(); int a; char b; };
         struct Past { K k; char c; } past;
         struct Into { K k; char c[40]; } into;
         struct Many { K k[3]; char c; } many;
         struct Heir : K { char c[40]; } heir;
         struct Pad { Pad(); int a; char b; };
         struct Fits { [[no_unique_address]] Pad k; char c; } fits;",
    );
    scratch.write("pad.cc", "struct Pad { Pad(); int a; char b; }; Pad::Pad() {}");
    scratch.write("other.c", "struct K { double z[4]; } k;");
    for compiler in [CLANG, "clang-19 -g -w"] {
        scratch.sh(&format!(
            "rm -f a.lib; {compiler} -fno-standalone-debug -c *.c *.cc && llvm-ar-19 rc a.lib *.o"
        ));
        let layout = |name| scratch.json(&["layout", "a.lib", name])["types"][0].take();
        for name in ["Past", "Into", "Many", "Heir"] {
            let text = scratch.text(&["layout", "a.lib", name]);
            assert!(text.contains("only declared") && !text.contains("packed"), "{text}");
        }
        let past = layout("Past");
        assert_eq!(json!([past["fields"][0]["type"], past["fields"][0]["bit_size"]]), json!(["K", null]));
        assert_eq!(layout("Fits")["fields"][0]["bit_size"], 64, "{compiler}");
    }
}

#[test]
fn an_enum_that_one_member_declares_is_defined_by_another() {
    let scratch = Scratch::with("a.cc", "enum class E : short; struct Has { E e, three[3]; char c; } has;");
    scratch.write("b.cc", "enum class E : short { A, B }; E e;");
    scratch.sh(&format!("{CLANG} -c a.cc b.cc && llvm-ar-19 rc a.lib a.o b.o"));
    let fields = scratch.json(&["layout", "a.lib", "Has"])["types"][0]["fields"].take();
    assert_eq!(json!([fields[0]["bit_size"], fields[1]["type"]]), json!([16, "E[3]"]));
    let alone = scratch.text(&["layout", "a.o", "Has"]);
    assert!(alone.contains("size unknown") && !alone.contains("-fstandalone-debug"), "{alone}");
}

#[test]
fn a_compiled_crate_has_its_own_statics_functions_and_uses() {
    let source = "pub struct Cfg { pub z: u16 } impl Copy for u16 {}
                  #[lang = \"sync\"] pub unsafe trait Sync {} unsafe impl Sync for Cfg {}
                  #[lang = \"freeze\"] unsafe trait Freeze {}
                  pub static mut LIMIT: Cfg = Cfg { z: 3 };
                  pub fn read(c: &Cfg) -> u16 { c.z }";
    let scratch = Scratch::with("Cargo.toml", "[package]\nname = 'shapes'\nedition = '2021'\n[workspace]");
    scratch.write("src/lib.rs", [NO_CORE, source].concat());
    let text = |args: &[&str]| {
        let mut command = scratch.command(&[args, &["--target", "x86_64-pc-windows-msvc"]].concat());
        let output = command.env("RUSTC_BOOTSTRAP", "1").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let overview = text(&["."]);
    assert!(overview.contains("shapes::LIMIT") && overview.contains("shapes::read"), "{overview}");
    assert!(text(&["asm", ".", "read"]).contains("pub fn read(c: &Cfg)"));
    assert!(text(&["uses", ".", "Cfg.z"]).contains("shapes::read"));
    let map = text(&["map", ".", "--all"]);
    assert!(map.contains("import pointer for shapes::LIMIT") && !map.contains("__"), "{map}");
}
