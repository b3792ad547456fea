//! Types that contain themselves, nest without end or double at each level: every command ends, and says why.

use super::synthetic::*;
use crate::support::{Scratch, find};

const COMMANDS: [&str; 12] = [
    "out",
    "layout out --all --json",
    "layout out top --expand",
    "layout out top --at-offset 0",
    "layout out --contains int --expand",
    "layout out top --reorder",
    "map out v",
    "frame out main",
    "asm out main",
    "uses out v",
    "diff out out",
    "view out -o page.html",
];
const TOO_DEEP: &str = "a type contains itself, or types nest more than 2,048 deep";
const CUT_SHORT: &str = "too many or too deep to open them all";
const TOO_MANY: &str = "a type has more than 250,000 nested members";

#[track_caller]
fn assert_refused(scratch: &Scratch, command: &str, cause: &str) {
    let run = scratch.run(&Vec::from_iter(command.split(' ')));
    assert!(run.status == 2 && run.stderr.contains(cause), "{command}: {}: {}", run.status, run.stderr);
}

/// A command may have no need to go past the limit, but none crashes.
#[track_caller]
fn assert_all_end(scratch: &Scratch) {
    for command in COMMANDS {
        let run = scratch.run(&Vec::from_iter(command.split(' ')));
        assert!(run.status < 2 || run.stderr.contains("refused at"), "{command}: {}", run.stderr);
    }
}

/// A program in which `t` is the last of so many levels, each of which `level` makes of the one below.
fn nested(mut unit: Unit, levels: usize, level: impl Fn(&mut Unit, &str, &str)) -> Scratch {
    unit.label("t").add(TYPEDEF, &[name("t"), of(&format!("t{levels}"))]);
    for index in (1..=levels).rev() {
        let own = format!("t{index}");
        level(unit.label(&own), &own, &format!("t{}", index - 1));
    }
    unit.label("t0").open(STRUCT, &[name("t0"), size(4)]).add(MEMBER, &[name("x"), of("int"), at(0)]).close();
    unit.link(|_| {})
}

#[test]
fn a_type_that_leads_to_itself_is_refused() {
    let record = |unit: &mut Unit, tag, part: &[Attribute]| {
        unit.open(STRUCT, &[name("t"), size(4)]).add(tag, part).add(tag, part).close();
    };
    let cycles: [&dyn Fn(&mut Unit); 8] = [
        &|unit| _ = unit.add(TYPEDEF, &[name("t"), of("t")]),
        &|unit| _ = unit.add(CONST, &[of("t")]),
        &|unit| _ = unit.add(ATOMIC, &[of("t")]),
        &|unit| _ = unit.open(ARRAY, &[of("t"), size(4)]).add(SUBRANGE, &[number(0x37, 1)]).close(),
        &|unit| record(unit, MEMBER, &[name("m"), of("t"), at(0)]),
        &|unit| record(unit, MEMBER, &[of("t"), at(0)]),
        &|unit| record(unit, BASE, &[of("t"), at(0)]),
        &|unit| record(unit, BASE, &[of("t"), number(0x4c, 1)]),
    ];
    for cycle in cycles {
        let mut unit = Unit::cpp();
        cycle(unit.label("t"));
        let scratch = unit.link(|_| {});
        assert_refused(&scratch, "layout out top", TOO_DEEP);
        assert_refused(&scratch, "map out v", "refused at");
        assert_all_end(&scratch);
    }
}

#[test]
fn a_name_that_leads_to_itself_ends() {
    const SPECIFICATION: u16 = 0x47;
    let cycles: [&dyn Fn(&mut Unit); 5] = [
        &|unit| _ = unit.add(POINTER, &[of("t")]),
        &|unit| _ = unit.open(FUNCTION_TYPE, &[of("t")]).add(PARAMETER, &[of("t")]).close(),
        &|unit| _ = unit.add(STRUCT, &[reference(SPECIFICATION, "t"), size(4)]),
        &|unit| {
            unit.open(STRUCT, &[reference(SPECIFICATION, "inner"), size(4)]);
            unit.label("inner").add(STRUCT, &[name("inner"), size(4)]).close();
        },
        &|unit| {
            unit.open(STRUCT, &[name("Pair"), size(4)]);
            unit.add(TYPE_ARGUMENT, &[of("t")]).add(TYPE_ARGUMENT, &[of("t")]).close();
        },
    ];
    for cycle in cycles {
        let mut unit = Unit::new(4, "clang version 19");
        cycle(unit.label("t"));
        assert_all_end(&unit.link(|_| {}));
    }
}

#[test]
fn types_nest_deeper_than_a_compilers_templates_and_no_further() {
    let member = |unit: &mut Unit, own: &str, below: &str| {
        unit.open(STRUCT, &[name(own), size(4)]).add(MEMBER, &[name("m"), of(below), at(0)]).close();
    };
    let found = nested(Unit::cpp(), 2000, member).json(&["layout", "out", "top", "--at-offset", "0"]);
    assert_eq!(found["types"][0]["matches"][0]["path"], "m.".repeat(2001) + "x");
    assert_eq!(found["types"][0]["align"], 4);
    let scratch = nested(Unit::cpp(), 5000, member);
    assert_refused(&scratch, "layout out top", TOO_DEEP);
    assert_refused(&scratch, "map out v", TOO_DEEP);
}

#[test]
fn a_report_says_where_it_stops_going_into_bases() {
    let source =
        "template <int N> struct Chain : Chain<N - 1> { char c; }; template <> struct Chain<0> { long l; };
        struct Top : Chain<400> {} top; int main() { return sizeof top; }";
    let scratch = Scratch::with("chain.cc", source);
    scratch.sh("clang++-19 -g chain.cc -o out");
    let text = scratch.text(&["layout", "out", "Top"]);
    assert!(text.contains("408 bytes, align 8") && text.contains(CUT_SHORT), "{text}");
}

#[test]
fn members_that_double_at_each_level_are_not_all_visited() {
    let scratch = nested(Unit::cpp(), 60, |unit, own, below| {
        unit.open(UNION, &[name(own), size(4)]);
        ["a", "b", "c", "d"].iter().for_each(|member| _ = unit.add(MEMBER, &[name(member), of(below)]));
        unit.close();
    });
    assert_eq!(scratch.json(&["layout", "out", "top"])["types"][0]["size"], 4);
    assert_eq!(scratch.json(&["diff", "out", "out"])["compared"], 62);
    assert!(scratch.text(&["layout", "out", "top", "--expand"]).contains(CUT_SHORT));
    for command in ["layout out top --at-offset 0", "layout out --contains int --expand"] {
        assert_refused(&scratch, command, TOO_MANY);
    }
}

#[test]
fn so_are_anonymous_members_and_bases() {
    for (tag, part) in [(MEMBER, vec![]), (MEMBER, vec![name("m")]), (BASE, vec![])] {
        let scratch = nested(Unit::cpp(), 60, |unit, own, below| {
            let part = [&part[..], &[of(below), at(0)]].concat();
            unit.open(STRUCT, &[size(4), name(own)][..1 + usize::from(tag == BASE)]);
            unit.add(tag, &part).add(tag, &part).close();
        });
        if tag == BASE {
            assert!(scratch.text(&["layout", "out", "t"]).contains(CUT_SHORT));
        } else {
            assert_refused(&scratch, "layout out t --reorder", TOO_MANY);
            assert_refused(&scratch, "diff out out", TOO_MANY);
        }
    }
}

#[test]
fn names_that_double_at_each_level_are_refused() {
    let templates = nested(Unit::new(4, "clang version 19"), 60, |unit, _, below| {
        unit.open(STRUCT, &[name("Pair"), size(4)]);
        unit.add(TYPE_ARGUMENT, &[of(below)]).add(TYPE_ARGUMENT, &[of(below)]).close();
    });
    assert_refused(&templates, "layout out top", "a template's name is longer than 1 MiB");
    let functions = nested(Unit::cpp(), 60, |unit, _, below| {
        unit.open(FUNCTION_TYPE, &[of(below)]).add(PARAMETER, &[of(below)]).close();
    });
    assert_refused(&functions, "layout out t", "longer than 1 MiB");
    assert_refused(&functions, "diff out out", "refused at");
}

#[test]
fn arrays_have_up_to_63_dimensions() {
    let array = |dimensions| {
        let scratch = Scratch::with("a.c", format!("struct top {{ int m{}; }} v;", "[1]".repeat(dimensions)));
        scratch.sh("gcc -g -c a.c -o out");
        scratch
    };
    assert_eq!(array(63).json(&["layout", "out", "top"])["types"][0]["fields"][0]["bit_size"], 32);
    assert_refused(&array(64), "layout out top", "an array has more than 63 dimensions");
}

#[test]
fn namespaces_nest_up_to_1024_deep() {
    let within = |depth| {
        let mut unit = Unit::cpp();
        (0..depth).for_each(|_| _ = unit.open(NAMESPACE, &[name("n")]));
        unit.label("t").add(STRUCT, &[name("t"), size(4)]);
        (0..depth).for_each(|_| _ = unit.close());
        unit.link(|_| {})
    };
    assert_eq!(within(1024).json(&["layout", "out", "t"])["types"][0]["name"], "n::".repeat(1024) + "t");
    assert_refused(&within(30_000), "layout out --all", "nest more than 1,024 deep");
}

#[test]
fn blocks_and_inlined_calls_nest_up_to_8192_deep() {
    for tag in [BLOCK, INLINED] {
        let within = |depth| {
            Unit::cpp().label("t").add(TYPEDEF, &[name("t"), of("int")]).link(|unit| {
                let attributes = [&all_code()[..], &[reference(0x31, "main")]].concat();
                (0..depth).for_each(|_| _ = unit.open(tag, &attributes));
                unit.add(VARIABLE, &[name("innermost"), of("int"), expression(0x02, ".byte 0x91, 0x68")]);
                (0..depth).for_each(|_| _ = unit.close());
            })
        };
        assert!(within(3000).text(&["frame", "out", "main"]).contains("innermost"));
        assert_refused(&within(9000), "frame out main", "nest more than 8,192 deep");
    }
}

#[test]
fn a_class_has_up_to_1024_virtual_bases() {
    let with = |count| {
        let mut unit = Unit::cpp();
        unit.label("t").open(STRUCT, &[name("t"), size(8)]);
        (0..count).for_each(|index| _ = unit.add(BASE, &[of(&format!("b{index}")), number(0x4c, 1)]));
        unit.close();
        for label in (0..count).map(|index| format!("b{index}")) {
            unit.label(&label).add(STRUCT, &[name(&label), size(1)]);
        }
        unit.link(|_| {})
    };
    assert_eq!(with(1024).json(&["layout", "out", "t"])["types"][0]["bases"][1023]["offset"], 0);
    assert_refused(&with(1025), "layout out t", "more than 1,024 virtual bases");
}

#[test]
fn a_location_that_loops_has_no_value() {
    let scratch = Unit::cpp().label("t").add(TYPEDEF, &[name("t"), of("int")]).link(|unit| {
        // A jump to itself, and a constant of which only the second half is meant.
        unit.add(VARIABLE, &[name("endless"), of("int"), expression(0x02, ".byte 0x2f, 0xfd, 0xff")]);
        unit.add(VARIABLE, &[name("upper"), of("int"), expression(0x02, ".byte 0x37, 0x9f, 0x9d, 32, 32")]);
    });
    scratch.text(&["run", "./out", "-o", "run.mlrec"]);
    let variables = &scratch.json(&["show", "run.mlrec"])["threads"][0]["frames"][0]["variables"];
    let values = ["l", "endless", "upper"].map(|name| find(variables, "name", name)["value"].clone());
    assert_eq!(values, ["7", "(optimised out)", "(optimised out)"]);
}
