//! Code that looks like something that it is not, where a name would be wrong.

use super::{assert_line, operands};
use crate::support::{Scratch, find, items};

const ARM: &str = "arm-linux-gnueabihf-gcc";

fn listing(source: &str, compiler: &str) -> String {
    let text = Scratch::with("a.c", source).text(&["asm", "a.c", "--cc", compiler]);
    text.lines().filter(|line| !line.contains(" | ")).map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_end_of_an_array_is_not_its_neighbour() {
    let source = "void use(void *, void *); int first[4], second[4];
        void f(void) { int a[4], b[4]; use(a, a + 4); use(b, b + 4); use(first, first + 4); }";
    for compiler in ["gcc", "clang-19", "aarch64-linux-gnu-gcc"] {
        let listing = Scratch::with("a.c", source).json(&["asm", "a.c", "--cc", compiler]);
        let taken: Vec<_> = operands(&listing, "f").filter(|each| each["access"] == "address").collect();
        let paths: Vec<_> = taken.iter().map(|each| each["path"].as_str().unwrap_or("none")).collect();
        assert_eq!(paths, ["a", "b", "first"], "{compiler}");
    }
}

#[test]
fn an_end_made_in_one_instruction_is_not_its_neighbour() {
    let source = "void range(int *, int *), copy(int *, const int *), ints(int *), floats(float *);
        void pair(void) { int a[4], b[4]; range(a, a + 4); range(b, b + 4); }
        void typed(void) { int a[4]; float x[4]; int b[4]; ints(a + 4); ints(b + 4); floats(x + 4); }
        void copied(void) { int a[4], b[4]; copy(a, b); copy(b, a); }";
    for compiler in ["gcc -O2", "clang-19 -O2"] {
        let listing = Scratch::with("a.c", source).json(&["asm", "a.c", "--cc", compiler]);
        let named = |function, register: &str| -> Vec<_> {
            let all = items(&find(&listing["functions"], "name", function)["instructions"]).iter();
            let own = all.filter(|each| each["text"].as_str().unwrap().contains(register));
            own.filter_map(|each| each["memory"][0]["path"].as_str()).collect()
        };
        assert_eq!(named("pair", " rsi,"), [""; 0], "{compiler}");
        assert_eq!(named("typed", " rdi,"), [""; 0], "{compiler}");
        assert!(["a", "b"].iter().all(|name| named("copied", "").contains(name)), "{compiler}");
    }
}

#[test]
fn a_temporary_does_not_take_the_name_of_its_slot() {
    let c = "struct big { long v[8]; }; void use(void *);
        void f(void) {
            { use(&(struct big){{7, 8}}); }
            { struct big x; x.v[1] = 1; use(&x); }
        }";
    let text = listing(c, "gcc");
    assert_line(&text, &["x.v[1] = 1"]);
    assert!(!text.contains("x.v[0]") && text.matches("&x").count() == 1, "{text}");
    let cpp = "struct big { long v[8]; big(int); ~big(); }; void use(const big &);
        void f() {
            use(big(2));
            { big x(1); x.v[1] = 1; use(x); }
        }";
    let text = Scratch::with("a.cc", cpp).text(&["asm", "a.cc", "--cc", "clang++-19 -O2"]);
    let (temporary, variable) = text.split_once("~big").unwrap();
    assert!(!temporary.contains("&x") && variable.contains("x.v[1] = 1"), "{text}");
}

#[test]
fn a_constant_aggregate_is_given_whole() {
    assert_line(
        &listing("void f(void) { char s[4] = {1, 2, 3, 4}; }", "clang-19"),
        &["s = {1", "2", "3", "4", "}"],
    );
}

#[test]
fn a_value_is_spelled_only_if_it_needs_no_cast() {
    let source = "int x, y; unsigned u; long l;
        void cast(void) {
            x = (unsigned)x >> 4; u = (int)u >> 4; l = (unsigned)x; l = (int)u; x = (unsigned)x / y; x = x / 8;
            l = (unsigned)(x + y); x = (int)l >> 4;
        }
        void plain(void) { x = x >> 2; u = u >> 3; l = x; l = u; l = x + y; x = l >> 4; }
        int main(void) { return 0; }";
    for compiler in ["gcc", "aarch64-linux-gnu-gcc", "riscv64-linux-gnu-gcc"] {
        let listing = Scratch::with("a.c", source).json(&["asm", "a.c", "--cc", compiler]);
        let values = |function| -> Vec<_> {
            let stores = operands(&listing, function).filter(|each| each["access"] == "write");
            stores.filter(|each| each["path"].is_string()).filter_map(|each| each["value"].as_str()).collect()
        };
        assert_eq!(values("cast"), [""; 0], "{compiler}");
        assert_eq!(values("plain"), ["x >> 2", "u >> 3", "x", "u", "x + y", "l >> 4"], "{compiler}");
    }
}

#[test]
fn a_whole_enum_is_not_its_tag() {
    let source = "fn main() { let o: Option<u32> = Some(7); std::hint::black_box(&o); }";
    let text = Scratch::with("a.rs", source).text(&["asm", "a.rs", "--flags", "-O"]);
    assert_line(&text, &["mov qword", " o = ", "Some(7)"]);
}

#[test]
fn keeping_the_frame_moves_no_variable() {
    let source =
        "void use(char *); int f(int n) { char b[20]; int i; for (i = 0; i < n; i++) use(b); return i; }";
    let text = listing(source, "aarch64-linux-gnu-gcc -O2 -fstack-protector-all");
    assert_line(&text, &["w19 is i"]);
    let is_frame = |line: &&str| ["guard", "canary", "saved"].iter().any(|word| line.contains(word));
    assert!(!text.lines().filter(is_frame).any(|line| line.contains(" is ")), "{text}");
}

#[test]
fn a_literal_is_loaded_whole() {
    let scratch = Scratch::with("a.c", "int g; int f(void) { return g; }");
    scratch.sh("arm-none-eabi-gcc -mcpu=cortex-m4 -g -c a.c");
    let report = scratch.json(&["asm", "a.o", "f", "--explain"]);
    let instructions = items(&report["functions"][0]["instructions"]);
    let said: Vec<_> = instructions.iter().filter_map(|each| each["explanation"].as_str()).collect();
    assert_line(&said.join("\n"), &["Loads the literal"]);
}

#[test]
fn a_guessed_stack_pointer_names_no_slot() {
    let text = listing("void f(void) { __asm__(\".byte 0x06, 0xd6; nop\"); }", "gcc");
    assert_line(&text, &["pop rbp"]);
    assert!(!text.contains("return address"), "{text}");
}

#[test]
fn a_case_after_padding_has_its_own_stack_pointer() {
    let source = "void use(long *);
        int f(int k) {
            long a[3];
            switch (k) {
            case 0: a[0] = 1; use(a); return 3;
            case 1: a[1] = 2; use(a); return 9;
            case 2: a[2] = 5; use(a); use(a); return 1;
            case 3: use(a + 1); return 7;
            case 4: use(a + 2); return 17;
            }
            return 0;
        }";
    let text = listing(source, "gcc -O2");
    for words in ["jmp rax", "a[0] = 1", "a[1] = 2", "a[2] = 5", "&a[1]", "&a[2]"] {
        assert_line(&text, &[words]);
    }
    assert!(!text.contains("return address") && !text.contains("incoming"), "{text}");
}

#[test]
fn a_post_indexed_access_is_through_the_old_pointer() {
    let source = "void f(short *d, signed char *s, int n) { do *d++ = *s++; while (n--); }";
    let text = listing(source, &format!("{ARM} -O2"));
    assert_line(&text, &["ldrsb", "*(old s)"]);
    assert!(!text.contains("[-1]"), "{text}");
}

#[test]
fn a_sum_on_a_union_is_no_address() {
    let source =
        "struct s { int n; char text[200]; }; struct e { int kind; union { long i; struct s *p; } u; };
        void use(long); void f(struct e *e) { use(e->u.i + 127); }";
    let text = listing(source, &format!("{ARM} -O2"));
    assert_line(&text, &["ldr", "e->u"]);
    assert!(!text.contains('&'), "{text}");
}

#[test]
fn an_end_with_no_sign_of_being_one_has_both_names() {
    let source = "int a[8] = {1}, b[8] = {2}, *kept;
        __attribute__((noipa)) void use(int *p) {}
        void passed(void) { use(a + 8); }
        void stored(void) { kept = a + 8; }
        int main() {}";
    let scratch = Scratch::with("a.c", source);
    for flags in ["-O0", "-O2 -fno-toplevel-reorder"] {
        scratch.sh(&format!("gcc -g {flags} a.c"));
        assert_line(&scratch.text(&["asm", "a.out", "passed"]), &["&b or &a[8]"]);
        assert!(!scratch.text(&["asm", "a.out", "stored"]).contains("kept = &b"), "{flags}");
    }
}

#[test]
fn a_temporary_on_the_declaring_line_or_after_the_scope_has_no_name() {
    let source = "struct big { long v[8]; big(int); ~big(); }; void use(const big &), fill(long *);
        void same_line() { use(big(2)); big x(1);
            use(x); }
        void hoisted() {
            { long x[8]; fill(x); }
            use(big(2));
        }";
    let scratch = Scratch::with("a.cc", source);
    let listing = |function| scratch.text(&["asm", "a.cc", function, "--cc", "clang++-19 -O2"]);
    let text = listing("same_line");
    let (temporary, variable) = text.split_once("call big::~big").unwrap();
    assert!(!temporary.contains("&x") && variable.contains("&x"), "{text}");
    let text = listing("hoisted");
    assert!(!text.split_once("call fill").unwrap().1.contains("&x"), "{text}");
}

#[test]
fn the_end_of_a_record_is_not_its_neighbour() {
    let source = "struct s { long x, y; }; struct t { long z, w; }; struct v { int n[4]; };
        void one(struct s *), other(struct t *), range(struct s *, struct s *), ints(int *, int *);
        void typed(int c) { struct t p; struct s a; struct t q;
            one(&a + 1);
            if (c) other(c > 1 ? &p : &q); }
        void pair(void) { struct s a, b;
            range(&a, &a + 1); range(&b, &b + 1); }
        void inner(void) { struct v a, b;
            ints(a.n, a.n + 4); ints(b.n, b.n + 4); }";
    for compiler in ["gcc -O0", "gcc -O2", "clang-19 -O0", "clang-19 -O2"] {
        let listing = Scratch::with("a.c", source).json(&["asm", "a.c", "--cc", compiler]);
        // The variables that are said without doubt to be what a register is given.
        let certain = |function, register: &str, line: u64| -> Vec<_> {
            let all = items(&find(&listing["functions"], "name", function)["instructions"]).iter();
            let own =
                all.filter(|each| each["line"] == line && each["text"].as_str().unwrap().contains(register));
            let taken = own.map(|each| &each["memory"][0]).filter(|each| each["one_of"].is_null());
            taken.filter_map(|each| Some(&each["path"].as_str()?[..1])).collect()
        };
        assert!(certain("typed", "", 4).iter().all(|name| ["a", "c"].contains(name)), "{compiler}");
        for (function, line) in [("pair", 7), ("inner", 9)] {
            let (ends, all) = (certain(function, " rsi,", line), certain(function, "", line));
            assert!(ends.is_empty() || compiler == "clang-19 -O0", "{compiler}: {ends:?}");
            assert!(!all.is_empty() && all.is_sorted(), "{compiler}: {all:?}");
        }
    }
}

#[test]
fn a_slot_that_its_line_fills_anew_held_a_temporary() {
    let source = "struct big { long v[4]; }; void use(const big &);
        void f() { use(big{{7, 7, 7, 7}}); big x{{1, 1, 1, 1}};
            use(x); }";
    let text = Scratch::with("a.cc", source).text(&["asm", "a.cc", "--cc", "clang++-19 -O2 -mno-sse"]);
    assert_line(&text, &["x.v[0] = 1"]);
    assert!(!text.contains("] = 7") && text.matches("&x").count() <= 1, "{text}");
}

#[test]
fn what_follows_a_header_is_not_a_second_header() {
    let source = "struct head { int kind, length; };
        void fill(struct head *h) { h->length = 4; *(int *)(h + 1) = 3; }";
    for compiler in ["gcc", "clang-19", "aarch64-linux-gnu-gcc"] {
        let text = listing(source, compiler);
        assert_line(&text, &["h->length = "]);
        assert!(!text.contains("h[1]"), "{text}");
    }
}

/// What the addresses in a function are said to be, each with its readings, with the source and then without it.
fn readings(scratch: &Scratch, source: &str, build: &str, functions: &[&str]) -> [Vec<Vec<String>>; 2] {
    scratch.sh(&format!("cp {source} copy-{source} && {build} -g -c copy-{source} -o a.o"));
    let read = || {
        let listing = scratch.json(&["asm", "a.o", "--all"]);
        let text = |each: &serde_json::Value| match each["one_of"].as_array() {
            Some(all) => Some(all.iter().map(|one| one.as_str().unwrap()).collect::<Vec<_>>().join(" or ")),
            None => each["path"].as_str().map(str::to_owned),
        };
        let taken = |function| operands(&listing, function).filter(|each| each["access"] == "address");
        functions.iter().map(|function| taken(function).filter_map(text).collect()).collect()
    };
    let with_source = read();
    scratch.sh(&format!("rm copy-{source}"));
    [with_source, read()]
}

#[test]
fn an_end_goes_by_its_neighbours_name_only_where_the_source_rules_it_out() {
    let source = "struct s { long x, y; }; struct m { int head, row[4], next; struct s inner; long last; };
        void use(void *);
        void record(void) { struct s a, b;
            use(&a + 1);
            use(&b + 1); }
        void member(struct m *p) { use(p->row + 4); }
        void element(struct m *p) { use(&p->row[4]); }
        void inner(struct m *p) { use(&p->inner + 1); }
        void everyday(void) { struct s a, b;
            use(&a);
            use(&b); }
        void plain(struct m *p, int i) { use(&p[0].next); }";
    let scratch = Scratch::with("a.c", source);
    for build in ["gcc -O2", "clang-19 -O2", "gcc -m32 -O2", "aarch64-linux-gnu-gcc -O2"] {
        let functions = ["record", "member", "element", "inner", "everyday", "plain"];
        let [with_source, without] = readings(&scratch, "a.c", build, &functions);
        for all in [&with_source, &without] {
            assert!(all[0].iter().all(|each| each.ends_with(" + 1)")), "{build}: {all:?}");
            assert_eq!(all[1..3], [["p->next or p->row[4]"]; 2], "{build}");
        }
        assert_eq!(with_source[3], ["p->last or *(&p->inner + 1)"], "{build}");
        assert_eq!(with_source[4], ["a", "b"], "{build}");
        assert_eq!(with_source[5], ["p->next"], "{build}");
    }
}

#[test]
fn a_temporary_is_not_the_variable_that_is_declared_after_it_on_its_line() {
    let c = "struct big { long v[8]; }; void use(void *);
        void record(void) { { use(&(struct big){{7, 8}}); } { struct big x;
            x.v[1] = 1; use(&x); } }
        void array(void) { { use((long[8]){7, 8}); } { long x[8];
            x[1] = 1; use(x); } }";
    let cpp = "struct big { long v[8]; big() {} big(int n) { v[0] = n; v[1] = 8; } }; void use(const big &);
        extern \"C\" void record() { use(big(7)); big x;
            x.v[1] = 1; use(x); }
        extern \"C\" void array() { use(big(7)); long x[8];
            x[1] = 1; use(*(big *)x); }";
    for (file, source) in [("a.c", c), ("a.cc", cpp)] {
        let scratch = Scratch::with(file, source);
        for build in ["gcc -O2 -mno-sse", "clang-19 -O2 -mno-sse", "clang-19 -m32 -O2 -mno-sse"] {
            scratch.sh(&format!("cp {file} copy-{file} && {build} -g -c copy-{file} -o a.o"));
            for step in ["true", &format!("rm copy-{file}")] {
                scratch.sh(step);
                let listing = scratch.json(&["asm", "a.o", "--all"]);
                for function in ["record", "array"] {
                    let all = items(&find(&listing["functions"], "name", function)["instructions"]);
                    let is_use = |each: &serde_json::Value| each["call"].to_string().contains("use");
                    let (temporary, variable) = all.split_at(all.iter().position(is_use).unwrap());
                    let names = |each: &serde_json::Value| each["memory"].to_string().contains("\"x");
                    assert!(!temporary.iter().any(names), "{file}, {build}, {step}: {function}");
                    assert!(variable.iter().any(names), "{file}, {build}, {step}: {function}");
                }
            }
        }
    }
}

#[test]
fn a_variable_is_named_on_the_line_that_declares_fills_and_passes_it() {
    let source = "void use(void *);
        void f(void) {
            for (volatile int i = 0; i < 9; i++) { use(0); int a[3] = {5, i, 3}; use(a); int z = 7; use(&z); }
        }";
    let scratch = Scratch::with("a.c", source);
    // clang does not state where on its line a variable is declared.
    for (build, step) in [("gcc", "true"), ("clang-19", "true"), ("gcc", "rm copy.c")] {
        scratch.sh(&format!("cp a.c copy.c && {build} -O2 -g -mno-sse -c copy.c -o a.o && {step}"));
        let listing = scratch.json(&["asm", "a.o", "f"]);
        let paths: Vec<_> = operands(&listing, "f").filter_map(|each| each["path"].as_str()).collect();
        for path in ["i", "a[0]", "a[1]", "z"] {
            assert!(paths.contains(&path), "{build}, {step}: {path} in {paths:?}");
        }
    }
}
