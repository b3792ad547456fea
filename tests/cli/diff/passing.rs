//! Members that take no new room, yet change how their record is passed by value.

use std::collections::HashMap;

use super::{assert_verdicts, changed_types, phrases};
use crate::support::{Scratch, seed};

const RECORDS: usize = 500;

#[test]
fn a_filled_hole_breaks_only_where_the_target_then_passes_it_differently() {
    let old = "struct pair { float x; /* hole */ double d; } pair; union cell { float f; /* more */ } cell;
        struct big { float x; /* gap */ double d, e; } big;";
    for (compiler, statuses) in [
        ("gcc", [1, 0, 1]),
        ("gcc -m32 -malign-double", [0, 0, 0]),
        ("clang-19 --target=x86_64-pc-windows-msvc -gcodeview", [0, 0, 0]),
        ("aarch64-linux-gnu-gcc", [0, 0, 1]),
        ("arm-linux-gnueabihf-gcc", [0, 0, 1]),
        ("arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard", [0, 0, 1]),
        ("arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=softfp", [0, 0, 0]),
        ("riscv64-linux-gnu-gcc", [1, 1, 0]),
        ("riscv64-linux-gnu-gcc -mabi=lp64", [0, 0, 0]),
        ("clang-19 --target=wasm32", [0, 0, 1]),
    ] {
        let words = |case: usize| ["in room that was there", "passed by value"][statuses[case] as usize];
        assert_verdicts(
            &format!("{compiler} -c -x c"),
            old,
            &[
                ("/* hole */", "int n;", statuses[0], words(0)),
                ("/* hole */", "float y;", statuses[1], words(1)),
                ("/* more */", "int n;", statuses[2], words(2)),
                ("/* gap */", "int n;", 0, "in room that was there"),
            ],
        );
    }
    let why = "in 1 general register and 1 floating-point register, not in 2 floating-point registers";
    assert_verdicts("gcc -x c", old, &[("/* hole */", "int n;", 1, why)]);
}

/// A record's body, without and with one more member at some depth.
fn record(random: &mut fastrand::Rng, depth: usize, names: &mut std::ops::RangeFrom<u32>) -> [String; 2] {
    const TYPES: [&str; 12] = [
        "float",
        "float",
        "float",
        "double",
        "double",
        "char",
        "int",
        "long",
        "void *",
        "long double",
        "_Complex float",
        "vector",
    ];
    let scalar = |random: &mut fastrand::Rng, name: u32| {
        format!(
            "{} m{name}{};",
            TYPES[random.usize(..TYPES.len())],
            ["", "", "", "", "[2]"][random.usize(..5)]
        )
    };
    let mut members: Vec<_> = names
        .take(random.usize(1..3))
        .map(|name| scalar(random, name))
        .map(|each| [each.clone(), each])
        .collect();
    let name = names.next().unwrap();
    let changed = match depth > 0 && random.u8(..3) == 0 {
        true => record(random, depth - 1, names).map(|inner| format!("{inner} m{name};")),
        false => [String::new(), scalar(random, name)],
    };
    members.truncate(if changed[0].is_empty() { 2 } else { random.usize(..2) });
    members.insert(random.usize(members.len().min(1)..=members.len()), changed);
    let keyword = if random.bool() { "struct" } else { "union" };
    let aligned = if random.u8(..6) == 0 { "__attribute__((aligned(16)))" } else { "" };
    [0, 1].map(|side| {
        format!("{keyword} {aligned} {{ {} }}", String::from_iter(members.iter().map(|each| &*each[side])))
    })
}

/// The code of each record's probes. It shows where the arguments after it are, and whether a result is in memory.
fn probes(assembly: &str) -> HashMap<&str, Vec<&str>> {
    let mut code = HashMap::<_, Vec<_>>::new();
    for function in assembly.split("\nprobe_").skip(1) {
        let lines = function.lines().take_while(|line| !line.starts_with(".Lfunc_end"));
        let instructions = lines.filter(|line| line.starts_with('\t') && !line.starts_with("\t."));
        code.entry(function.split('_').next().unwrap()).or_default().extend(instructions);
    }
    code
}

#[test]
fn random_new_members_break_exactly_when_the_compiler_passes_their_record_differently() {
    let mut random = fastrand::Rng::with_seed(seed());
    let mut sources = ["typedef float vector __attribute__((vector_size(8)));\n"; 2].map(str::to_owned);
    for n in 0..RECORDS {
        for (source, body) in sources.iter_mut().zip(record(&mut random, 2, &mut (0..))) {
            *source += &format!(
                "typedef {body} r{n}; r{n} make{n}(long);
                 void probe_r{n}_in(r{n} r, volatile float *to, float f) {{ *to = f; }}
                 void probe_r{n}_out(void) {{ make{n}(1); }}\n"
            );
        }
    }
    let scratch = Scratch::with("old.c", &sources[0]);
    scratch.write("new.c", &sources[1]);
    for target in [
        "x86_64-linux-gnu",
        "aarch64-linux-gnu",
        "armv7a-linux-gnueabihf",
        "riscv64-linux-gnu",
        "riscv32-elf -march=rv32if -mabi=ilp32f",
        "powerpc64le-linux-gnu -mlong-double-64",
    ] {
        let clang = format!("clang-19 --target={target} -w");
        scratch.sh(&format!("{clang} -g -c old.c new.c && {clang} -O1 -S old.c new.c"));
        let [old, new] = ["old.s", "new.s"].map(|name| String::from_utf8(scratch.read(name)).unwrap());
        let (old, new, mut seen) = (probes(&old), probes(&new), [0, 0]);
        for (name, change) in changed_types(&scratch, "old.o", "new.o") {
            let is_rerouted = phrases(&change).iter().any(|each| each.contains("passed by value"));
            if is_rerouted || change["verdict"] == "compatible" {
                let (old, new) = (&old[&*name], &new[&*name]);
                let bodies = sources
                    .each_ref()
                    .map(|all| all.lines().find(|line| line.contains(&format!(" {name};"))));
                assert_eq!(is_rerouted, old != new, "{target}: {bodies:#?}\n{change}\n{old:#?}\n{new:#?}");
                seen[usize::from(is_rerouted)] += 1;
            }
        }
        assert!(seen[0] > 0 && seen[1] > 0, "{target}: {seen:?}");
    }
}
