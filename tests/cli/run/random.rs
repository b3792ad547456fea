//! Random C programs, which depend on nothing but their seed.

const TYPES: [&str; 9] = [
    "unsigned char",
    "short",
    "unsigned",
    "long",
    "unsigned long",
    "unsigned __int128",
    "float",
    "double",
    "long double",
];
const FUNCTIONS: usize = 6;

const PRELUDE: &str = "#include <alloca.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct record { long key; char text[21]; unsigned bits : 5, more : 11; double weights[40]; } records[3];
static _Thread_local int local[8];
static _Atomic unsigned counter;
static jmp_buf back;
static int fuel = 25;
static int compare(const void *a, const void *b) { return *(const int *)a % 16 - *(const int *)b % 16; }
static void leap(int how) { if (how & 1) longjmp(back, 1); }
static long (*table[])(long, double);
";

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn place(&mut self) -> String {
        match self.below(6) {
            0 => format!("local[{}]", self.below(8)),
            1 => format!("records[n & 1].{}", ["key", "bits", "more", "weights[n & 31]"][self.below(4)]),
            2 => "n".into(),
            _ => format!("array{}[(n + {}) & 15]", self.below(TYPES.len()), self.below(16)),
        }
    }

    fn value(&mut self, depth: u32) -> String {
        if depth == 0 {
            return if self.below(3) == 0 { self.below(100_000).to_string() } else { self.place() };
        }
        let (a, b) = (self.value(depth - 1), self.value(depth - 1));
        match self.below(8) {
            0 => format!("({a} < {b} ? x : {})", self.value(0)),
            1 => format!("((unsigned long)(long){a} / ((unsigned)(long){b} | 1))"),
            2 => format!("((unsigned long)(long){a} >> ((long){b} & 31) ^ n)"),
            3 => format!("__builtin_popcountl((long){a} & (long){b})"),
            operator => format!("({a} {} {b})", ["+", "-", "*", "+"][operator - 4]),
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        let (place, value, number) = (self.place(), self.value(2), self.below(20));
        let mut inner = || self.statement(depth - 1);
        match number {
            _ if depth == 0 => format!("{place} = {value};"),
            0 | 1 => format!("if ((long){value} & 2) {{ {} }} else {{ {} }}", inner(), inner()),
            2 => format!("for (int i = 0; i < 3; i++) {{ n += i; {} }}", inner()),
            3 => {
                let cases: String = (0..6).map(|case| format!("case {case}: {} break; ", inner())).collect();
                format!("switch (n & 7) {{ {cases} }}")
            }
            4 => {
                format!("for (int i = 0; i < 16; i++) array2[i] += array{}[i] * n;", self.below(TYPES.len()))
            }
            5 | 6 => format!("if (fuel-- > 0) {place} = table[(n & 15) % {FUNCTIONS}]({value}, x / 3);"),
            7 => "records[n & 1] = records[2];".into(),
            8 => "{ struct record blank = { n }; records[2] = blank; }".into(),
            9 => format!("snprintf(records[2].text, 21, \"%ld %g\", n, (double){value});"),
            10 => {
                "{ char *p = malloc(40 + (n & 63)); memcpy(p, records, 33 + (n & 7)); p = realloc(p, 300); \
                   n += ((volatile char *)p)[9]; free(p); }"
                    .into()
            }
            11 => "qsort(array2, 5, sizeof *array2, compare);".into(),
            12 => format!("counter += (long){value}; counter ^= n;"),
            13 => "{ volatile char *p = alloca(1 + (n & 31)); *p = n; }".into(),
            14 => "if (!setjmp(back)) leap(n);".into(),
            15 => "memset(records + 1, n, 100 + (n & 127)); n += strlen(records[2].text);".into(),
            _ => format!("{place} += {value};"),
        }
    }
}

pub fn program(seed: u64) -> String {
    let (mut dice, mut text) = (Dice(seed), PRELUDE.to_owned());
    for (number, name) in TYPES.iter().enumerate() {
        text += &format!("{name} array{number}[16] = {{ {}, 3, {} }};\n", dice.below(100), dice.below(100));
    }
    let names: Vec<_> = (0..FUNCTIONS).map(|number| format!("function{number}")).collect();
    for name in &names {
        let body: String = (0..8).map(|_| dice.statement(2) + "\n").collect();
        text += &format!("static long {name}(volatile long n, double x) {{\n{body}return n; }}\n");
    }
    text + &format!(
        "static long (*table[])(long, double) = {{ {} }};\n\
         int main(void) {{ for (int i = 0; i < {FUNCTIONS}; i++) printf(\"%ld\\n\", table[i](i, 1.5)); }}\n",
        names.join(", ")
    )
}
