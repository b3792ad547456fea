//! Random class hierarchies. A running program says where each virtual base is.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use super::{assert_tiled, by_name, generate};
use crate::support::{Scratch, find, items};

#[derive(Debug)]
struct Class {
    bases: Vec<(Index, bool)>,
    members: Vec<&'static str>,
    extra: &'static str,
}

fn class() -> impl Strategy<Value = Class> {
    let members = vec(select(vec!["char", "char", "short", "int", "long", "long double"]), 0..3);
    let extra = select(vec!["", "", "", "virtual void f@() {}", "C@() {}", "private:"]);
    (vec((any::<Index>(), any::<bool>()), 0..3), members, extra).prop_map(|(bases, members, extra)| Class {
        bases,
        members,
        extra,
    })
}

/// A program that prints each class's size and alignment, and the offset of each base that it can name.
fn program(classes: &[Class]) -> String {
    let mut source = String::from(
        r#"extern "C" int printf(const char *, ...);
        template <class B, class D> auto base(D &d, int derived, int base, int) -> decltype(static_cast<B *>(&d), void()) {
            printf("C%d C%d %ld\n", derived, base, (char *)static_cast<B *>(&d) - (char *)&d);
        }
        template <class B, class D> void base(D &, int, int, ...) {}
        "#,
    );
    let mut main = String::new();
    for (index, class) in classes.iter().enumerate() {
        // Families of ten keep the hierarchies dense and small.
        let first = index / 10 * 10;
        let mut bases: Vec<_> = class
            .bases
            .iter()
            .filter(|_| index > first)
            .map(|(base, shared)| (first + base.index(index - first), *shared))
            .collect();
        bases.dedup_by_key(|base| base.0);
        let bases: Vec<_> = bases
            .iter()
            .map(|(base, shared)| format!("{} C{base}", if *shared { "virtual" } else { "" }))
            .collect();
        let members: String =
            class.members.iter().enumerate().map(|(number, ty)| format!("{ty} m{number};")).collect();
        let (colon, extra) =
            (if bases.is_empty() { "" } else { ":" }, class.extra.replace('@', &index.to_string()));
        writeln!(source, "struct C{index} {colon} {} {{ {extra} {members} }} c{index};", bases.join(","))
            .unwrap();
        writeln!(
            main,
            r#"printf("C{index} size %zu\nC{index} align %zu\n", sizeof c{index}, alignof(C{index}));"#
        )
        .unwrap();
        (first..index)
            .for_each(|base| writeln!(main, "base<C{base}>(c{index}, {index}, {base}, 0);").unwrap());
    }
    format!("{source}int main() {{ {main} }}")
}

/// No program for Windows runs here, so clang's own account of its layouts is the reference.
#[test]
fn random_hierarchies_agree_with_clang_under_microsofts_rules() {
    let compiler = "clang++-19 --target=x86_64-pc-windows-msvc-elf -gdwarf";
    let (placed, unknown) = hierarchies_agree(compiler, "true", "a.o", 2);
    assert!(placed > unknown, "{placed} placed, {unknown} unknown");
}

#[test]
fn random_hierarchies_agree_with_a_running_program() {
    for (salt, compiler) in ["g++ -g", "clang++-19 -g -fstandalone-debug"].iter().enumerate() {
        let scratch = Scratch::with("a.cc", program(&generate(vec(class(), 400), salt)));
        let printed = scratch.sh(&format!("{compiler} -w a.cc && ./a.out"));
        let answer = scratch.json(&["layout", "a.out", "--all"]);
        let types = by_name(&answer);
        let mut virtual_bases = 0;
        for line in printed.lines() {
            let [class, what, number] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (ty, number) = (types[class], number.parse::<u64>().unwrap());
            if !what.starts_with('C') {
                assert_eq!(ty[what], number, "{compiler}: {what} of {ty}");
            } else if items(&ty["bases"]).iter().any(|base| base["name"] == what) {
                let base = find(&ty["bases"], "name", what);
                assert_eq!(base["offset"], number, "{compiler}: {what} in {ty}");
                virtual_bases += usize::from(base["virtual"] == true);
            }
        }
        assert!(virtual_bases > 100);
        types.values().for_each(|ty| assert_tiled(ty));
    }
}

/// Holds random hierarchies against clang's own account of them, in the file `input` that `link` makes from
/// `a.o`. Returns how many virtual bases were placed, and how many were left unknown.
pub fn hierarchies_agree(compiler: &str, link: &str, input: &str, salt: usize) -> (usize, usize) {
    let scratch = Scratch::with("a.cc", program(&generate(vec(class(), 200), salt)));
    let flags = "-fstandalone-debug -fno-rtti -w -Xclang -fdump-record-layouts";
    let dump = scratch.sh(&format!("{compiler} {flags} -c a.cc -o a.o && ({link}) >&2"));
    let answer = scratch.json(&["layout", input, "--all"]);
    let types = by_name(&answer);
    let (mut class, mut placed, mut unknown) = ("", 0, 0);
    for (offset, part) in dump.lines().filter_map(|line| line.split_once(" | ")) {
        let offset = offset.trim().parse::<u64>().ok();
        let own = part.strip_prefix("  ").filter(|rest| !rest.starts_with(' ')).unwrap_or_default();
        if let Some(name) = part.strip_prefix("struct ") {
            class = name.trim_end_matches(" (empty)");
        } else if let Some(rest) = part.strip_prefix("[sizeof=") {
            assert_eq!(types[class]["size"].to_string(), rest.split(',').next().unwrap(), "{}", types[class]);
        } else if let Some((base, kind)) = own.strip_prefix("struct ").and_then(|rest| rest.split_once(" ("))
        {
            let is_virtual = kind.contains("virtual base");
            let same = |each: &&Value| each["name"] == base && each["virtual"] == is_virtual;
            let ours = items(&types[class]["bases"]).iter().find(same).unwrap()["offset"].as_u64();
            assert!(
                ours == offset || is_virtual && ours.is_none(),
                "{base} is at {offset:?} in {}",
                types[class]
            );
            *if ours.is_some() { &mut placed } else { &mut unknown } += usize::from(is_virtual);
        } else if own == format!("({class} vbtable pointer)") {
            let pointer = find(&types[class]["fields"], "name", "vbptr");
            assert_eq!(pointer["bit_offset"], 8 * offset.unwrap(), "{}", types[class]);
        } else if let Some(name) = own.rsplit(' ').next().filter(|name| name.starts_with('m')) {
            let field = find(&types[class]["fields"], "name", name);
            assert_eq!(field["bit_offset"], 8 * offset.unwrap(), "{}", types[class]);
        }
    }
    (placed, unknown)
}
