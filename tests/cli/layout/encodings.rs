//! The ways in which DWARF can say the same thing: versions, forms, line tables and imported units.

use serde_json::Value;

use super::synthetic::*;
use crate::support::{Scratch, find, items};

const HEADER: &str = "namespace geo {
struct Point { char c; double x; unsigned b : 3; static int made; int length() const { return x * b; } };
struct Far { char pad[70000]; int late; };
struct Named : virtual Point { short id; Named(); };
inline int mix(int n, Point *p) { static int calls; calls += n * 3; p->x += n; return n; } }
int other(geo::Point *, int);";

/// All that the commands about a file say of it, after a build.
fn answers(compiler: &str, (flags, after): (&str, &str)) -> String {
    let scratch = Scratch::with("include/geo.h", HEADER);
    scratch.write(
        "a.cc",
        "#include \"include/geo.h\"\nusing namespace geo;
        int Point::made = 3; Far far; thread_local __int128 own = 4; Named::Named() : id(1) {} Named named;
        int main(int n, char **) { Point p{}; char row[n]; row[0] = far.late; return mix(n, &p) + row[n / 2] + other(&p, n); }",
    );
    scratch.write(
        "b.cc",
        "#include \"include/geo.h\"\nstatic geo::Point mine[2] = {{'a', 1.5, 2}}; extern geo::Far far;
        int other(geo::Point *p, int n) { geo::Point copy = mine[n & 1]; far.late = n; return geo::mix(n, &copy) + p->length(); }",
    );
    scratch.sh(&format!(
        "{compiler} -w {flags} -c a.cc b.cc && {compiler} a.o b.o -o out -Wl,--build-id=none; {after}"
    ));
    let commands = [
        "layout --all",
        "layout Far __int128",
        "map --all",
        "frame --all",
        "asm --all",
        "stack",
        "uses Point",
    ];
    let ask = |command: &str| {
        let mut words = Vec::from_iter(command.split(' '));
        words.insert(1, "out");
        scratch.text(&words)
    };
    commands.map(ask).concat().replace(scratch.path("").file_name().unwrap().to_str().unwrap(), "")
}

#[test]
fn every_command_says_the_same_of_every_encoding() {
    let common = [
        ("-gdwarf-2", ""),
        ("-gdwarf-3 -gdwarf64", ""),
        ("-gdwarf-5 -gdwarf64 -gsplit-dwarf", ""),
        ("-gdwarf-4 -gsplit-dwarf", ""),
        ("-gdwarf-5 -gdwarf64 -fdebug-types-section", ""),
        ("-gdwarf-4", "dwz out"),
    ];
    let shared =
        [("-g", "cp out twin; dwz -m shared out twin"), ("-g", "cp out twin; dwz -5 -m shared out twin")];
    for (compiler, builds) in [
        ("g++", [&common[..], &shared].concat()),
        ("g++ -O2", vec![common[5], shared[0]]),
        ("clang++-19", [&common[..], &[("-g -gembed-source", "")]].concat()),
    ] {
        let plain = answers(compiler, ("-g", ""));
        for build in builds {
            let other = answers(compiler, build);
            let difference = plain.lines().zip(other.lines()).find(|(plain, other)| plain != other);
            assert_eq!((difference, other.len()), (None, plain.len()), "{compiler} {build:?}");
        }
    }
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().filter_map(|each| each["name"].as_str()).collect()
}

#[test]
fn an_imported_unit_belongs_to_the_scope_that_imports_it() {
    let (import, int) = (|label| [far_reference(0x18, label)], || far_reference(0x49, "int"));
    let record = |unit: &mut Unit, own| {
        unit.open(STRUCT, &[name(own), size(4)]).add(MEMBER, &[name("m"), int(), at(0)]).close();
    };
    let mut unit = Unit::cpp();
    unit.partial("late", |late| record(late, "plain"));
    unit.partial("outer", |outer| _ = outer.add(IMPORT, &import("inner")).add(IMPORT, &import("outer")));
    unit.partial("inner", |inner| record(inner, "nested"));
    unit.partial("locals", |locals| {
        locals.add(VARIABLE, &[name("shared"), int(), expression(0x02, ".byte 0x91, 0x70")]);
        locals.add(IMPORT, &import("locals"));
    });
    unit.label("t").add(TYPEDEF, &[name("t"), of("int")]).add(IMPORT, &import("late"));
    unit.open(NAMESPACE, &[name("space")]).add(IMPORT, &import("outer")).close();
    let scratch = unit.link(|main| _ = main.add(IMPORT, &import("locals")));
    let types = &scratch.json(&["layout", "out", "plain", "nested"])["types"];
    assert_eq!(names(types), ["plain", "space::nested"]);
    assert_eq!(types[0]["language"], scratch.json(&["layout", "out", "top"])["types"][0]["language"]);
    let slots = &scratch.json(&["frame", "out", "main"])["frames"][0]["slots"];
    assert_eq!(find(slots, "name", "shared")["cfa_offset"], find(slots, "name", "l")["cfa_offset"]);
}

/// Each attribute has a form that compilers do not choose for it.
#[test]
fn rare_forms_are_read_as_gdb_reads_them() {
    let in_line_strings =
        ".pushsection .debug_line_str; .asciz \"x\"; 1: .asciz \"distant\"; .popsection; .long 1b";
    let mut unit = Unit::cpp();
    unit.version_5()
        .label("wide")
        .add(0x24, &[name("__int128"), raw(0x0b, 0x16, ".byte 0x05; .short 16"), number(0x3e, 5)]);
    unit.label("t").open(STRUCT, &[raw(0x03, 0x16, ".byte 0x08; .asciz \"t\""), raw(0x0b, 0x07, ".quad 12")]);
    unit.add(MEMBER, &[name("a"), raw(0x49, 0x15, ".uleb128 .Lint - .Lunit"), raw(0x38, 0x06, ".long 4")]);
    unit.add(MEMBER, &[raw(0x49, 0x14, ".quad .Lint - .Lunit"), name("b"), raw(0x38, 0x16, ".byte 0x0f, 8")])
        .close();
    unit.partial("other", |other| {
        other.add(VARIABLE, &[raw(0x03, 0x1f, in_line_strings), far_reference(0x49, "t")]);
    });
    let scratch = unit.link(|main| {
        main.add(VARIABLE, &[name("big"), of("wide"), raw(0x1c, 0x16, ".byte 0x1e; .quad 5, 1")]);
    });
    let source = String::from_utf8(scratch.read("odd.s")).unwrap();
    // A whole unit, so that the search by bytes is not turned off.
    scratch.write("odd.s", source.replace(", 60, 1,", ", 17, 1,"));
    let printed = scratch
        .sh("gcc odd.s -o out; gdb -q -nx -batch -ex 'break *main' -ex run -ex 'gcore core' \
        -ex 'p/d big' -ex 'p/d &((t *)0)->a' -ex 'p/d &((t *)0)->b' -ex 'p sizeof(t)' ./out");
    let wanted =
        Vec::from_iter(printed.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once("= ")?.1)));
    let ty = &scratch.json(&["layout", "out", "t"])["types"][0];
    let offset = |index: usize| (ty["fields"][index]["bit_offset"].as_u64().unwrap() / 8).to_string();
    let big = scratch.json(&["show", "core", "big"])["values"][0]["value"].as_str().unwrap().to_owned();
    assert_eq!(wanted, [big, offset(0), offset(1), ty["size"].to_string()]);
    assert_eq!(scratch.json(&["layout", "out", "distant"])["types"][0]["size"], ty["size"]);
}

/// The header has its own order of fields, one that is unknown, and a folder 0 that the unit does not name.
#[test]
fn a_version_5_line_table_counts_from_zero() {
    let mut unit = Unit::cpp();
    for (file, own) in ["t", "second"].into_iter().enumerate() {
        unit.label(own)
            .add(0x04, &[name(own), size(4), raw(0x3a, 0x0b, &format!(".byte {file}")), number(0x3b, 1)]);
    }
    let scratch = unit.version_5().link(|_| {});
    let table =
        ".Llines: .long 3f - 1f; 1: .short 5; .byte 8, 0; .long 2f - . - 4; .byte 1, 1, 1, 0, 1, 4, 0, 1, 1
        .byte 1, 1, 0x08, 2; .asciz \"/zero\", \"/one\"
        .byte 5, 5, 0x1e, 2, 0x05; .uleb128 0x2fff; .byte 0x09, 1, 0x08, 4, 0x0f, 2
        .quad 1, 2; .short 0; .byte 1, 7; .asciz \"a.c\"; .byte 9
        .quad 3, 4; .short 1; .byte 0; .asciz \"b.h\"; .byte 9; 2:
        .byte 0, 9, 2; .quad main; .byte 1, 2, 13, 0, 1, 1; 3:";
    let source = String::from_utf8(scratch.read("odd.s")).unwrap();
    let source = source.replace(".file 1 \"odd.c\";", "").replace(".loc 1 1", "").replace(".Llines:", table);
    // The unit's name becomes its folder.
    scratch.write("odd.s", source.replace("17, 1, 3, 8,", "17, 1, 27, 8,").replace("\"odd.c\"", "\"/unit\""));
    let printed = scratch.sh("gcc odd.s -o out; llvm-dwarfdump-19 --name t --name second out");
    let wanted =
        printed.lines().filter(|line| line.contains("decl_file")).map(|line| line.split('"').nth(1).unwrap());
    let types = &scratch.json(&["layout", "out", "t", "second"])["types"];
    let files = Vec::from_iter(items(types).iter().map(|ty| ty["declared"]["file"].as_str().unwrap()));
    assert_eq!(files, Vec::from_iter(wanted));
}
