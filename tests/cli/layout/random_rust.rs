//! Random Rust structs and enums. A running program says where each field is, and what each tag holds.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{assert_explained, assert_tiled, by_name, generate, positions, span};
use crate::support::{Scratch, find, items};

const TYPES: [&str; 14] = [
    "u8",
    "u16",
    "u32",
    "u64",
    "u128",
    "bool",
    "char",
    "f64",
    "()",
    "String",
    "&'static str",
    "[u16; 3]",
    "Option<u32>",
    "Box<u8>",
];

fn program(enums: &[Vec<Vec<&str>>]) -> String {
    let mut source = String::from(
        r#"fn field<O, F>(place: &str, outer: &O, field: &F) {
            println!("field {place} {} {}", field as *const F as usize - outer as *const O as usize, size_of::<F>());
        }
        fn whole<T>(place: &str, value: &T, tag: std::ops::Range<usize>) {
            let bytes = tag.map(|at| format!("{:02x}", unsafe { *(value as *const T as *const u8).add(at) }));
            println!("whole {place} {} {} {}", size_of::<T>(), align_of::<T>(), bytes.collect::<Vec<_>>().join(","));
        }
        fn tag(name: &str) -> std::ops::Range<usize> {
            let Ok(range) = std::env::var(name) else { return 0..0 };
            let (start, end) = range.split_once('-').unwrap();
            start.parse().unwrap()..end.parse().unwrap()
        }
        "#,
    );
    let mut main = String::new();
    for (index, variants) in enums.iter().enumerate() {
        let declared: Vec<_> = variants
            .iter()
            .enumerate()
            .map(|(number, types)| format!("V{number}({})", types.join(",")))
            .collect();
        writeln!(
            source,
            "enum E{index} {{ {} }} struct S{index}({});",
            declared.join(","),
            variants[0].join(",")
        )
        .unwrap();
        let paths = (0..variants.len()).map(|number| (format!("E{index}::V{number}"), &variants[number]));
        for (path, types) in paths.chain([(format!("S{index}"), &variants[0])]) {
            let names: Vec<_> = (0..types.len()).map(|number| format!("__{number}")).collect();
            let fields: String =
                names.iter().map(|name| format!(r#"field("{path} {name}", &value, {name});"#)).collect();
            let defaults = vec!["Default::default()"; types.len()].join(",");
            writeln!(
                main,
                r#"let value = {path}({defaults}); whole("{path}", &value, tag("{}"));"#,
                path.split("::").next().unwrap()
            )
            .unwrap();
            writeln!(main, "if let {path}({}) = &value {{ {fields} }}", names.join(",")).unwrap();
        }
    }
    format!("{source}fn main() {{ {main} }}")
}

#[test]
fn random_structs_and_enums_agree_with_a_running_program() {
    let variants = (vec(select(&TYPES[..]), 1..5), vec(vec(select(&TYPES[..]), 0..3), 0..4));
    let enums = generate(vec(variants.prop_map(|(first, rest)| [vec![first], rest].concat()), 60), 0);
    let scratch = Scratch::with("a.rs", program(&enums));
    scratch.sh("rustc -g --edition 2021 -A warnings a.rs");
    let answer = scratch.json(&["layout", "a", "--all", "--crate", "a"]);
    let types = by_name(&answer);

    let mut tags = String::new();
    for (name, ty) in &types {
        assert_tiled(ty);
        assert_explained(ty);
        for (start, size) in items(&ty["fields"]).iter().filter(|field| field["role"] == "tag").map(span) {
            write!(tags, "{}={}-{} ", &name[3..], start / 8, (start + size) / 8).unwrap();
        }
    }
    for line in scratch.sh(&format!("{tags} ./a")).lines() {
        let [what, path, first, second, third] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (name, variant) =
            path.split_once("::").map_or((path, None), |(name, variant)| (name, Some(variant)));
        let ty = types[format!("a::{name}").as_str()];
        let body = variant.map_or(ty, |variant| find(&ty["variants"], "name", variant));
        let number = |text: &str| text.parse::<u64>().unwrap();
        if what == "field" {
            assert_eq!(
                positions(&body["fields"])[first],
                (8 * number(second), 8 * number(third)),
                "{line}: {ty}"
            );
            continue;
        }
        assert_eq!((&ty["size"], &ty["align"]), (&number(first).into(), &number(second).into()), "{line}");
        if let Some(tag) = body["tag"].as_str() {
            assert_eq!(tag, third.replace(',', " "), "{line}: {ty}");
        }
    }
}
