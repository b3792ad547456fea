//! The rarer unwind rules and locations, against gdb and what the programs print.

use super::cores::dump;
use super::{assert_values, column};
use crate::support::{Scratch, find, items};

const CORE: [&str; 2] = ["show", "core"];

fn crashed(source: &str, compiler: &str) -> (Scratch, String) {
    let scratch = Scratch::with("a.c", source);
    scratch.sh(&format!("{compiler} -w -g -O2 a.c -o program"));
    let printed = dump(&scratch, "");
    (scratch, printed)
}

/// `odd` moves rbx to r8, has r12 as the CFA plus 16, adds 5 to r13, loses r14, and keeps r15 at an address and
/// its CFA at a value that only expressions tell. Its return address is in r9.
#[test]
fn every_rule_for_a_register_is_followed() {
    let source = r#"asm("odd: .cfi_startproc; pop %r9; .cfi_register rip, r9; mov %rbx, %r8; .cfi_register rbx, r8\n"
        ".cfi_val_offset r12, 16; add $5, %r13; .cfi_escape 0x16, 13, 4, 0x7d, 0, 0x35, 0x1c; .cfi_undefined r14\n"
        "mov %r15, -24(%rsp); .cfi_escape 0x10, 15, 2, 0x48, 0x1c; .cfi_same_value rsi\n"
        ".cfi_escape 0x0f, 4, 0x77, 8, 0x38, 0x1c\n"
        "xor %ebx, %ebx; xor %r12d, %r12d; xor %r14d, %r14d; xor %r15d, %r15d; ud2; .cfi_endproc\n"
        ".globl main; .type main, @function; main: .cfi_startproc; mov $1, %ebx; lea 16(%rsp), %r12; mov $3, %r13d\n"
        "mov $4, %r14d; mov $5, %r15d; mov $6, %esi; call odd; ret; .cfi_endproc; .size main, . - main");"#;
    let (scratch, _) = crashed(source, "gcc");
    for register in ["$rbx", "$r12", "$r13", "$r14", "$r15", "$rsi", "$sp"] {
        let printed = scratch.sh(&format!("gdb -q -nx -batch -ex up -ex 'p/x {register}' program core"));
        let wanted = printed.rsplit("= ").next().unwrap().trim();
        let run = scratch.run(&["show", "core", "--frame", "1", register]);
        assert_eq!(wanted == "<not saved>", register == "$r14");
        let mut words = run.stdout.split(|each: char| !each.is_alphanumeric());
        let is_right =
            words.any(|word| word == wanted || word.parse().is_ok_and(|n: u64| format!("{n:#x}") == wanted));
        assert!(
            if register == "$r14" { run.status != 0 } else { is_right },
            "{register} is {wanted}: {run:?}"
        );
    }
}

#[test]
fn vfork_keeps_its_return_address_in_a_register() {
    let scratch = Scratch::with("a.c", "#include <unistd.h>\nint main(void) { if (!vfork()) _exit(0); }");
    scratch.sh(
        "gcc -g a.c -o program; gdb -q -nx -batch -ex 'catch syscall vfork' -ex run -ex 'gcore core' program",
    );
    assert_eq!(scratch.json(&CORE)["threads"][0]["frames"][1]["function"], "main");
}

#[test]
fn typed_operations_give_the_values_that_the_program_computes() {
    let by_both = [("long", "extended", "c"), ("short", "narrow", "i"), ("long", "sum", "(long)c + 300")];
    let by_gcc = [
        ("double", "product", "d * 2.5"),
        ("float", "half", "g / 2"),
        ("double", "wide", "g"),
        ("double", "negative", "i"),
        ("float", "large", "u"),
        ("int", "whole", "d"),
        ("double", "loaded", "*p + 1"),
        ("unsigned long", "quotient", "ul / 0x1000000000001"),
        ("__int128", "square", "(__int128)i * i"),
    ];
    for (compiler, variables) in [
        ("gcc", &by_gcc[..]),
        ("gcc -gdwarf-4", &by_gcc),
        ("gcc -gsplit-dwarf", &by_gcc),
        ("clang-19", &by_both),
    ] {
        let declared =
            String::from_iter(variables.iter().map(|(ty, name, value)| format!("{ty} {name} = {value};")));
        let prints = variables.iter().map(|(_, name, _)| format!("printf(\"%f \", (double){name});"));
        let parameters = "(double d, float g, int i, unsigned u, double *p, signed char c, unsigned long ul)";
        let arguments = "(-1.5 * n, 3.0f * n, -7 * n, 4000 * n, &x, -3 * n, -5ul * n)";
        let source = format!(
            "#include <stdio.h>
            void print{parameters} {{ {declared} {} fflush(stdout); }}
            __attribute__((noinline)) int crash{parameters} {{
                {declared} *(volatile int *)0 = 1; return printf(\"%f%f%d%u%p%d%lu\", d, g, i, u, p, c, ul) + 1; }}
            int main(int n) {{ double x = n * 4.25; print{arguments}; return crash{arguments} + 1; }}",
            String::from_iter(prints)
        );
        let (scratch, printed) = crashed(&source, &format!("{compiler} -fno-delete-null-pointer-checks"));
        let shown = &scratch.json(&CORE)["threads"][0]["frames"][0]["variables"];
        assert_eq!(printed.split_whitespace().count(), variables.len());
        for ((_, name, _), wanted) in variables.iter().zip(printed.split_whitespace()) {
            let value = find(shown, "name", name)["value"].as_str().unwrap();
            assert_eq!(
                value.parse().ok(),
                Some(wanted.parse::<f64>().unwrap()),
                "{compiler}: {name} = {value}"
            );
        }
    }
}

#[test]
fn statics_that_clang_splits_or_narrows_have_their_values() {
    let source = "static struct { int x; double y; long never; } point = { 1, 2.5, 9 };
        static int row[3] = { 1, 2, 3 }; volatile int sink;
        __attribute__((noinline)) void bump(int n) {
            static long narrowed = 5;
            sink = narrowed; narrowed = 8; point.x += n; point.y *= n; row[0] += n; row[2] *= n;
            sink = point.x + point.y + row[0] + row[2]; *(volatile int *)8 = 1; }
        int main(int n) { bump(n + 2); }";
    for compiler in ["clang-19", "clang-19 -gsplit-dwarf"] {
        let (scratch, _) = crashed(source, compiler);
        let expected = [("narrowed", "8"), ("point", "{.x = 4, .y = 7.5, .never = ?}"), ("row[2]", "9")];
        assert_values(&scratch, &CORE, &expected);
        let parts = &scratch.json(&["map", "program", "point"])["variables"];
        assert_eq!([column(parts, "name"), column(parts, "value")], [["point.x", "point.y"], ["1", "2.5"]]);
        assert!(scratch.text(&["asm", "program", "bump"]).contains("row[2]"));
    }
}

#[test]
fn an_inlined_call_lists_the_variables_that_it_omits() {
    let source = "static inline int inner(int *at, int n) {
            static int calls; int lost = n / (n + 1);
            if (n) { int kept = n; double gone = n * 0.5; ++*(volatile int *)&calls; return *(volatile int *)at + kept; }
            else { int other = 1; return other; } }
        int *volatile nowhere; int main(int n) { return inner(nowhere, n); }";
    for compiler in ["gcc", "clang-19"] {
        let (scratch, _) = crashed(source, compiler);
        let frame = &scratch.json(&CORE)["threads"][0]["frames"][0];
        let mut names = column(&frame["variables"], "name");
        // clang declares the static outside the abstract function.
        names.extend((compiler != "gcc").then_some("calls"));
        names.sort_unstable();
        assert_eq!(names, ["at", "calls", "gone", "kept", "lost", "n"], "{compiler}");
    }
}

#[test]
fn a_narrowed_static_has_its_own_value_and_one_byte() {
    let statics = [
        ("long", "level", "5", "8"),
        ("short", "negative", "-3", "-700"),
        ("int", "falling", "1", "0"),
        ("long long", "wide", "-4294967297", "2"),
        ("struct { int a, b; }", "pair", "{ 3, 4 }", ""),
        ("WIDEST", "widest", "7", "-2"),
    ];
    let declared = statics.map(|(ty, name, first, _)| format!("static {ty} {name} = {first};")).concat();
    let names = ["level", "negative", "falling", "wide", "pair.a", "widest"];
    let prints = names.map(|name| format!("printf(\"%lld \", (long long){name});")).concat();
    let stores = statics[..4].iter().map(|(_, name, _, then)| format!("{name} = {then};"));
    let source = format!(
        "int printf(const char *, ...), fflush(void *); {declared}
        __attribute__((noinline)) void print(void) {{ {prints} fflush(0); }}
        int main(int n) {{ print(); {} pair.a = 9; widest = -2; print(); *(volatile int *)8 = 1; }}",
        String::from_iter(stores)
    );
    let (scratch, printed) = crashed(&source, "clang-19 -DWIDEST=__int128");
    scratch.sh("clang-19 -w -g -O2 -DWIDEST=long --target=i386-linux -c a.c");
    let printed = Vec::from_iter(printed.split_whitespace());
    for (index, name) in names[..5].iter().enumerate() {
        for file in ["program", "a.o"] {
            let listed = &scratch.json(&["map", file, name])["variables"][0];
            assert_eq!((&listed["value"], &listed["size"]), (&printed[index].into(), &1.into()), "{name}");
        }
        assert_values(&scratch, &CORE, &[(name, printed[names.len() + index])]);
    }
    // clang describes this one as if it were whole.
    assert_eq!(scratch.json(&["map", "program", "widest"])["variables"][0]["value"], "?");
    assert_eq!(scratch.run(&["show", "core", "widest"]).status, 2);
    assert!(scratch.text(&["asm", "program", "main"]).contains("(flag of level) = 1"));
}

#[test]
fn reinterpreted_bits_and_indexed_constants_have_the_programs_values() {
    let source = "#include <stdio.h>
        __thread long before = 1, own = 42;
        #define WORK float sum = f + f; int bits; __builtin_memcpy(&bits, &sum, 4); int next = bits + 1;
        __attribute__((noinline)) float crash(float f) { WORK *(volatile int *)8 = 1; return f; }
        int main(int n) { float f = n * -1.5f; WORK
            printf(\"%d %d %ld\", bits, next, own += before); fflush(stdout); return crash(f) + 1; }";
    let (scratch, printed) = crashed(source, "gcc");
    assert!(scratch.sh("readelf --debug-dump=info,loc program").contains("DW_OP_reinterpret"));
    let printed = Vec::from_iter(printed.split(' '));
    assert_values(&scratch, &CORE, &[("bits", printed[0]), ("next", printed[1])]);

    let (scratch, _) = crashed(source, "gcc -gsplit-dwarf");
    assert!(scratch.sh("llvm-dwarfdump-19 *.dwo").contains("DW_OP_constx"));
    assert_values(&scratch, &CORE, &[("own", printed[2])]);
}

#[test]
fn a_value_at_entry_is_not_taken_from_the_register_now() {
    let source = "volatile int sink; __attribute__((noinline)) void crash(int n) { sink = n; *(volatile int *)8 = 1; }
        __attribute__((noinline)) int lose(int gone) { int twice = gone * 2; sink = gone; crash(99); return sink; }
        int main(int n) { return lose(n + 6) + 1; }";
    for compiler in ["gcc -fno-ipa-cp -fno-ipa-ra", "clang-19"] {
        let (scratch, _) = crashed(source, compiler);
        assert!(scratch.sh("llvm-dwarfdump-19 --name gone program").contains("DW_OP_entry_value"));
        let variables = &scratch.json(&CORE)["threads"][0]["frames"][1]["variables"];
        for name in ["gone", "twice"] {
            assert_eq!(find(variables, "name", name)["state"], "optimised_out", "{compiler}");
        }
    }
}

#[test]
fn a_frame_lists_the_variables_that_an_inlined_call_omits() {
    let source = "static inline int inner(int *at, int n) { int lost = n / (n + 1); double gone; return *(volatile int *)at; }
        int *volatile nowhere; int main(int n) { return inner(nowhere, n); }";
    for compiler in ["gcc", "clang-19"] {
        let scratch = Scratch::with("a.c", source);
        scratch.sh(&format!("{compiler} -w -g -O2 a.c -o program"));
        let elsewhere = &scratch.json(&["frame", "program", "main"])["frames"][0]["elsewhere"];
        let inlined = items(elsewhere).iter().filter(|each| each["inlined"] == "inner");
        let mut names = Vec::from_iter(inlined.map(|each| each["name"].as_str().unwrap()));
        names.sort_unstable();
        assert_eq!(names, ["at", "gone", "lost", "n"], "{compiler}");
        assert_eq!(find(elsewhere, "name", "gone")["location"], "optimised_out");
    }
}
