//! Random class hierarchies. A running program says where each virtual base is.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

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
