//! The slots of virtual destructors, which only Microsoft's ABI states.

use std::collections::BTreeMap;

use super::{assert_verdicts, changed_types, phrases};
use crate::support::{Scratch, seed};

const CLASSES: usize = 120;

#[test]
fn a_destructor_that_moves_or_goes_is_a_break() {
    let old = "struct Shape { virtual int area() { return 0; } virtual ~Shape() {} } shape;
        struct Square : Shape { ~Square() {} } square;";
    let windows = "clang++-19 --target=x86_64-pc-windows-msvc -c -fstandalone-debug -x c++";
    for compiler in [
        "g++ -x c++",
        "clang++-19 -fstandalone-debug -x c++",
        &format!("{windows} -gcodeview"),
        &format!("{windows} -gdwarf"),
    ] {
        assert_verdicts(
            compiler,
            old,
            &[
                (
                    "virtual ~",
                    "virtual void draw() {} virtual ~",
                    1,
                    "virtual ~Shape() moves from slot 1 to 2",
                ),
                ("virtual ~", "~", 1, "virtual ~Shape() removed from slot 1"),
                ("~Shape() {}", "~Shape() {} virtual void last() {}", 0, "virtual last() added"),
                ("~Square() {}", "", 0, "No layout break"),
            ],
        );
    }
}

/// Classes with random bases and virtual functions, and for each its bases at any depth.
fn hierarchy(random: &mut fastrand::Rng) -> (String, Vec<Vec<usize>>) {
    let (mut source, mut ancestors) = (String::new(), Vec::<Vec<usize>>::new());
    for class in 0..CLASSES {
        let count = random.usize(..3);
        let bases = random.choose_multiple(class - class % 6..class, count);
        let named = bases.iter().map(|base| format!("{} C{base}", ["", "", "virtual"][random.usize(..3)]));
        let named = named.collect::<Vec<_>>().join(", ");
        let mut parts: Vec<_> =
            (0..random.usize(..3)).map(|n| format!("virtual void f{class}_{n}() {{}}")).collect();
        // Every class overrides it, so that it has one final overrider.
        parts.push("virtual void common() {}".to_owned());
        parts.extend(
            random
                .choice(["virtual ", "", "", ""])
                .filter(|_| random.bool())
                .map(|how| format!("{how}~C{class}() {{}}")),
        );
        parts.extend(random.bool().then(|| format!("int data{class};")));
        random.shuffle(&mut parts);
        let colon = if named.is_empty() { "" } else { ":" };
        source += &format!("struct C{class} {colon} {named} {{ {} }} c{class};\n", parts.join(" "));
        ancestors
            .push(bases.iter().flat_map(|&base| ancestors[base].iter().copied().chain([base])).collect());
    }
    (source, ancestors)
}

#[test]
fn random_destructors_have_the_slots_that_clang_lists() {
    let (source, ancestors) = hierarchy(&mut fastrand::Rng::with_seed(seed()));
    let scratch = Scratch::with("all.cc", source);
    scratch.write("none.cc", String::from_iter((0..CLASSES).map(|n| format!("struct C{n} {{}} c{n};"))));
    let dump = scratch.sh("g++ -g -w -c none.cc && g++ -g -w -c all.cc -o gcc.o
         clang++-19 -g -w -c all.cc -o clang.o -Xclang -fdump-vtable-layouts");
    let destructor = |table: &str| {
        let line =
            table.lines().take_while(|line| !line.is_empty()).find(|line| line.ends_with("[complete]"))?;
        Some((table.split('\'').next()?.parse::<usize>().ok()?, line.split('|').next()?.trim().to_owned()))
    };
    let listed: BTreeMap<_, _> = dump.split("VTable indices for 'C").skip(1).filter_map(destructor).collect();
    assert!(listed.len() > CLASSES / 10, "{dump}");
    for object in ["gcc.o", "clang.o"] {
        let types = changed_types(&scratch, object, "none.o");
        for (class, ancestors) in ancestors.iter().enumerate() {
            let (said, slot) = (phrases(&types[&format!("C{class}")]), listed.get(&class));
            match said
                .iter()
                .find_map(|each| each.strip_prefix(&format!("virtual ~C{class}() removed from slot ")))
            {
                Some(found) => assert_eq!(Some(found), slot.map(String::as_str), "{object}: C{class}"),
                None => assert!(
                    slot.is_none() || ancestors.iter().any(|base| listed.get(base) == slot),
                    "{object}: C{class} has its own at {slot:?}: {said:?}"
                ),
            }
        }
    }
    assert_eq!(changed_types(&scratch, "gcc.o", "clang.o"), BTreeMap::new());
}

#[test]
fn the_primary_base_is_told_from_its_own_primary() {
    let old =
        "struct Top { virtual void top() {} }; struct Middle : virtual Top { virtual void middle() {} };
        struct Low : virtual Top, virtual Middle { virtual ~Low() {} } low;";
    assert_verdicts("g++ -x c++", old, &[("virtual ~", "~", 1, "~Low() removed from slot 2")]);
}

#[test]
fn a_base_that_one_compiler_only_declares_makes_no_noise() {
    let source = "struct Top { int n; }; struct Far : virtual Top { virtual ~Far(); virtual int code(); };
        struct Near : Far { virtual void more(); int code(); ~Near(); }; void Near::more() {}";
    let scratch = Scratch::with("a.cc", source);
    scratch.sh("g++ -g -c a.cc -o gcc.o && clang++-19 -g -fstandalone-debug -c a.cc -o clang.o");
    assert_eq!(changed_types(&scratch, "gcc.o", "clang.o"), BTreeMap::new());
}
