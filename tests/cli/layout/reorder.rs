//! `--reorder`, and several targets side by side.

use std::fmt::Write;

use insta::assert_snapshot;
use proptest::collection::vec;
use proptest::sample::select;

use super::{by_name, generate};
use crate::support::{Scratch, items};

const MEMBERS: [&str; 14] = [
    "char @;",
    "char @;",
    "short @;",
    "int @;",
    "long @;",
    "char @[3];",
    "long double @;",
    "void (*@)(int);",
    "unsigned @ : 3;",
    "unsigned @ : 30;",
    "unsigned long long @ : 40;",
    "unsigned char @ : 7;",
    "_Alignas(16) char @;",
    "union { int @; char @b[5]; };",
];

fn declarations(members: &[&str]) -> Vec<String> {
    members.iter().enumerate().map(|(number, member)| member.replace('@', &format!("m{number}"))).collect()
}

fn permutations(count: usize) -> Vec<Vec<usize>> {
    let insert = |orders: Vec<Vec<usize>>, next: usize| {
        let at = |order: &Vec<usize>, place: usize| [&order[..place], &[next], &order[place..]].concat();
        orders.iter().flat_map(|order| (0..=next).map(move |place| at(order, place))).collect()
    };
    (0..count).fold(vec![Vec::new()], insert)
}

/// How many members must be moved to reach an order: all but its longest rising run.
fn moves(order: &[usize]) -> u64 {
    let mut runs: Vec<u64> = Vec::new();
    for member in order {
        runs.push(
            1 + order
                .iter()
                .zip(&runs)
                .filter(|(earlier, _)| *earlier < member)
                .map(|(_, run)| *run)
                .max()
                .unwrap_or(0),
        );
    }
    order.len() as u64 - runs.into_iter().max().unwrap()
}

#[test]
fn the_advice_is_the_best_of_all_orders_compiled() {
    let records = generate(vec(vec(select(&MEMBERS[..]), 3..=6), 60), 0);
    let (mut source, mut main) = (String::new(), String::new());
    for (index, members) in records.iter().enumerate() {
        let members = declarations(members);
        writeln!(source, "struct r{index} {{ {} }} v{index};", members.concat()).unwrap();
        for order in permutations(members.len()) {
            write!(
                main,
                "sizeof(struct {{ {} }}),",
                order.iter().map(|&member| &*members[member]).collect::<String>()
            )
            .unwrap();
        }
    }
    let scratch = Scratch::with("a.c", source);
    scratch.write("all.c", format!("#include <stdio.h>\nint sizes[] = {{ {main} 0 }}; int main() {{ for (int *s = sizes; *s; s++) printf(\"%d \", *s); }}"));
    let printed = scratch.sh("gcc all.c && ./a.out");
    let mut sizes = printed.split_whitespace().map(|size| size.parse::<u64>().unwrap());
    let answer = scratch.json(&["layout", "a.c", "--reorder"]);
    for (index, members) in records.iter().enumerate() {
        let best = permutations(members.len())
            .iter()
            .map(|order| (sizes.next().unwrap(), moves(order)))
            .min()
            .unwrap();
        let reorder = &by_name(&answer)[format!("r{index}").as_str()]["reorder"];
        assert_eq!(
            (reorder["size"].as_u64().unwrap(), reorder["moves"].as_u64().unwrap()),
            best,
            "{members:?}"
        );
    }
}

#[test]
fn the_source_compiles_to_the_promised_size() {
    let heads = ["", ": Plain", ": Guarded", ": virtual Plain"];
    for (compiler, file, heads) in [
        ("gcc", "a.c", &heads[..1]),
        ("gcc -m32", "a.c", &heads[..1]),
        ("g++ -D_Alignas=alignas", "a.cc", &heads[..]),
    ] {
        let records = generate(vec((select(heads.to_vec()), vec(select(&MEMBERS[..]), 2..40)), 60), 1);
        let mut source = String::from(
            "struct Plain { long a; char b; }; struct Guarded {\n#ifdef __cplusplus\nGuarded() {}\n#endif\nlong a; char b; };\n",
        );
        for (index, (head, members)) in records.iter().enumerate() {
            let tail = if index % 5 == 0 && head.is_empty() { "short tail[];" } else { "" };
            writeln!(
                source,
                "struct r{index} {head} {{ {} {tail} }} v{index};",
                declarations(members).concat()
            )
            .unwrap();
        }
        let scratch = Scratch::with(file, &source);
        scratch.sh(&format!("{compiler} -g -c {file}"));
        let answer = scratch.json(&["layout", "a.o", "--all", "--reorder"]);
        let mut advised = 0;
        for (index, (head, _)) in records.iter().enumerate() {
            let reorder = &by_name(&answer)[format!("r{index}").as_str()]["reorder"];
            let Some(members) = reorder["source"].as_str() else { continue };
            advised += 1;
            writeln!(source, "struct new{index} {head} {{\n{members}}}; char check{index}[sizeof(struct new{index}) == {} ? 1 : -1];", reorder["size"]).unwrap();
        }
        assert!(advised > 40);
        scratch.write(file, source);
        scratch.sh(&format!("{compiler} -c {file}"));
    }
}

#[test]
fn attributes_survive_and_empty_bases_are_respected() {
    let source = "struct E {}; struct W : E { long z; }; struct X : E { char a; W w; char b; } x;
        struct P { char a; long b; char c; int loose __attribute__((packed)); long d; char e; } p;
        struct V { char a; float v __attribute__((vector_size(16))); enum __attribute__((packed)) { ON } e; long b; char c; } v;";
    let scratch = Scratch::with("a.cc", source);
    scratch.sh("g++ -g -c a.cc");
    let answer = scratch.json(&["layout", "a.o", "--all", "--reorder"]);
    assert_eq!(by_name(&answer)["X"]["reorder"]["saving"], 0);
    for name in ["P", "V"] {
        let reorder = &by_name(&answer)[name]["reorder"];
        let (members, size) = (reorder["source"].as_str().unwrap(), &reorder["size"]);
        scratch.write("b.cc", format!("struct T {{\n{members}}}; static_assert(sizeof(T) == {size});"));
        scratch.sh("g++ -c b.cc");
    }
}

#[test]
fn savings_are_ranked_by_their_worth() {
    let source = "struct rare { char a; long b; char c; long d; char e; } rare;
        struct common { char a; int b; char c; }; struct holder { struct common pair[2]; } holders[50];
        struct reserved { char a; int : 9; long b; char c; } reserved;";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g -c a.c");
    assert_snapshot!(
        scratch.text(&["layout", "a.o", "--reorder"])
            + &scratch.text(&["layout", "a.o", "--reorder", "common", "holder"])
    );
}

#[test]
fn rust_gets_advice_only_where_rustc_may_not_reorder() {
    let source = "#[repr(C)] struct Fixed { a: u8, b: u64, c: u8 } struct Free { a: u8, b: u64, c: u8 } enum Either { Small(u8), Large([u8; 99]) }";
    let answer = Scratch::with("a.rs", source).json(&["layout", "a.rs", "--reorder"]);
    let types = by_name(&answer);
    assert_eq!(types["a::Fixed"]["reorder"]["size"], types["a::Free"]["size"]);
    assert_eq!(types["a::Free"]["reorder"]["moves"], 0);
    assert!(types["a::Either"]["reorder"]["reason"].as_str().unwrap().contains("the variant Large"));
}

#[test]
fn targets_are_shown_side_by_side() {
    let header = "#include <stdint.h>\nstruct entry { char tag; long count; double ratio; uint32_t mode : 3; uint8_t flag : 1; short tail; };";
    let scratch = Scratch::with("entry.h", header);
    let args =
        ["layout", "entry.h", "--target", "x86_64", "--target", "i386", "--target", "x86_64-pc-windows-msvc"];
    assert_snapshot!(scratch.text(&args).split_once("\n\n").unwrap().1);
    let answer = scratch.json(&args);
    for (side, triple) in
        items(&answer["targets"]).iter().zip(["x86_64-linux-gnu", "i386-linux-gnu", "x86_64-pc-windows-msvc"])
    {
        let (size, tail) = (&side["types"][0]["size"], &side["types"][0]["fields"][5]["bit_offset"]);
        scratch.write("check.c", format!("{header} _Static_assert(sizeof(struct entry) == {size} && 8 * __builtin_offsetof(struct entry, tail) == {tail}, \"\");"));
        scratch.sh(&format!("clang-19 --target={triple} -ffreestanding -fsyntax-only check.c"));
    }
}
