//! Random call graphs, run on a painted stack: the high-water mark never exceeds a bounded depth.

use std::fmt::Write;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::{Scratch, find};

const FUNCTIONS: u32 = 24;
const ROOTS: u32 = 8;
const LEVELS: u32 = 4;

/// `measure` paints below its own stack pointer, calls a root, and finds the lowest byte that changed.
const HARNESS: &str = r#"
#include <stdio.h>
#if __x86_64__
#define SP "mov %%rsp, %0"
#elif __riscv
#define SP "mv %0, sp"
#else
#define SP "mov %0, sp"
#endif
extern int (*const roots[])(unsigned);
static unsigned long measure(int (*root)(unsigned)) {
    volatile unsigned char *top, *low;
    __asm__ volatile(SP : "=r"(top));
    for (low = top - 60000; low < top; low++) *low = 0xa5;
    for (unsigned n = 0; n < 200; n++) root(n * 2654435761u >> 8);
    for (low = top - 60000; low < top && *low == 0xa5; low++) {}
    return top - low;
}
int main(void) { for (int i = 0; roots[i]; i++) printf("%lu\n", measure(roots[i])); }
"#;

/// Each function calls only later ones, so the one recursion is the one whose levels are stated. The targets
/// of the calls whose indexes need not be proved are stated too, in `rules`.
fn program(rng: &mut TestRng, rules: &mut String) -> String {
    let mut source = String::from("volatile int sink;\n");
    source += "__attribute__((noinline)) int walk(int n) { volatile char pad[24]; pad[0] = n; sink = n > 1 ? walk(n - 1) : 0; return pad[0]; }\n";
    for own in (0..FUNCTIONS).rev() {
        let mut below = |limit: u32| rng.next_u32() % limit;
        let [a, b, c] = [(); 3].map(|()| format!("f{}", own + 1 + below((FUNCTIONS - own - 1).max(1))));
        let (size, align) = (1 + below(300), [1, 1, 1, 64][below(4) as usize]);
        let pad = format!("_Alignas({align}) volatile char pad[{size}]; pad[0] = n; pad[n % {size}] = 1;");
        let table = format!("static int (*const table[])(unsigned) = {{{a}, {b}, {c}, {a}}};");
        let shape = if own + 3 >= FUNCTIONS { 0 } else { below(12) };
        if matches!(shape, 8 | 10) {
            writeln!(rules, "stack.calls.f{own} = ['{a}', '{b}', '{c}']").unwrap();
        }
        let body = match shape {
            0 => format!("{pad} return pad[0];"),
            1 => format!("return {a}(n / 3);"),
            2 => format!("{pad} sink = {a}(n / 2); return {b}(n + 1);"),
            3 => format!("{table} return table[n & 3](n / 4);"),
            4 => format!("{table} {pad} unsigned i = n % 11; return i < 4 ? table[i](n / 8) + pad[0] : 0;"),
            5 => format!(
                "{pad} switch (n % 7) {{ case 0: return {a}(n / 7); case 1: sink = 1; case 2: return {b}(n / 5) + 2; \
                 case 3: sink = 7; break; case 4: return {c}(n) * 3; case 5: return sink; }} return 9;"
            ),
            6 => format!("{pad} return (n & 1 ? {a} : {b})(n / 2) + pad[0];"),
            7 => format!("if (n & 1) {{ {pad} return pad[0]; }} return {a}(n / 2) + walk(1 + n % {LEVELS});"),
            8 => {
                format!("{table} for (int i = 0; i < 2 + (sink & 1); i++) sink = table[i](n / 2); return 0;")
            }
            9 => format!(
                "if (__builtin_expect(n % 5 == 0, 0)) {{ {pad} rare(); sink = {a}(n / 5); }} return sink;"
            ),
            10 => format!("{table} return table[n % 3](n / 3) + 1;"),
            _ => format!("return many(n, 1, 2, 3, 4, 5, 6, 7, 8, sink) + {a}(n / 2);"),
        };
        writeln!(source, "__attribute__((noinline)) int f{own}(unsigned n) {{ {body} }}").unwrap();
    }
    let roots: String = (0..ROOTS).map(|root| format!("f{root}, ")).collect();
    let helpers = "extern volatile int sink; __attribute__((cold, noinline)) void rare(void) { sink = 3; }\n\
        __attribute__((noinline)) int many(int n, ...) { __builtin_va_list list; __builtin_va_start(list, n); \
        return __builtin_va_arg(list, int); }\n";
    format!("{helpers}{source}int (*const roots[])(unsigned) = {{{roots}0}};\n")
}

fn hold(runner: &str, compilers: &[&str]) {
    let seed = crate::support::seed();
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let scratch = Scratch::with("harness.c", HARNESS);
    let driver = compilers[0].split(' ').next().unwrap();
    scratch.sh(&format!("{driver} -O1 -c harness.c"));
    for compiler in compilers {
        let mut rules = format!("stack.recursion.walk = {LEVELS}\n");
        let source = program(&mut rng, &mut rules);
        scratch.write("memlens.toml", rules);
        scratch.write("graph.c", &source);
        scratch.sh(&format!("{compiler} -w -c graph.c && {driver} graph.o harness.o -o graph"));
        let report = scratch.json(&["stack", "graph", "f?"]);
        let marks = scratch.sh(&format!("{runner} ./graph"));
        assert_eq!(marks.lines().count(), ROOTS as usize);
        for (root, mark) in marks.lines().enumerate() {
            let root = find(&report["roots"], "function", &format!("f{root}"));
            let holds = root["bounded"] == true && root["depth"].as_u64() >= mark.parse().ok();
            assert!(holds, "{compiler}: {mark} bytes were used by {root}\n{}\n{source}", report["causes"]);
        }
    }
}

#[test]
fn x86_64() {
    let retpolines = "gcc -O2 -mindirect-branch=thunk -mfunction-return=thunk";
    hold(
        "",
        &[
            "gcc -O0",
            "gcc -O2",
            "gcc -Os",
            retpolines,
            "clang-19 -O0",
            "clang-19 -O2",
            "clang-19 -O2 -mretpoline",
        ],
    );
}

#[test]
fn aarch64() {
    let compilers =
        ["aarch64-linux-gnu-gcc -O2", "aarch64-linux-gnu-gcc -O0", "clang-19 --target=aarch64-linux-gnu -O2"];
    hold("qemu-aarch64 -L /usr/aarch64-linux-gnu", &compilers);
}

#[test]
fn arm() {
    let compilers = [
        "arm-linux-gnueabihf-gcc -mcpu=cortex-a15 -Os",
        "arm-linux-gnueabihf-gcc -mcpu=cortex-a15 -O0",
        "arm-linux-gnueabihf-gcc -mcpu=cortex-a15 -O2 -marm",
    ];
    hold("qemu-arm -L /usr/arm-linux-gnueabihf", &compilers);
}

#[test]
fn riscv() {
    let compilers = [
        "riscv64-linux-gnu-gcc -O2",
        "riscv64-linux-gnu-gcc -Os -msave-restore",
        "riscv64-linux-gnu-gcc -O0 -mno-relax",
    ];
    hold("qemu-riscv64 -L /usr/riscv64-linux-gnu", &compilers);
}
