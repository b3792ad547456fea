//! The names of operands where the source tells what they must be, and where there must be none.

use std::collections::BTreeSet;

use super::{assert_line, operands, with_program, written};
use crate::support::Scratch;
use crate::support::items;

const STORES: &str = "
struct point { volatile char tag; volatile int x; };
struct node { volatile int id; struct point at; struct node *volatile next; struct point path[5]; };
struct node root, pool[7];
__thread struct point here;
void keep(void *p) { __asm__ volatile(\"\" : : \"r\"(p) : \"memory\"); }
void (*volatile hand)(void *) = keep;
void stores(struct node *p, long i) {
    struct node own;
    hand(&own);
    own.at.tag = 1;
    root.path[2].x = 2;
    pool[i].path[i].x = 3;
    p->next->next->id = 4;
}
void threads(void) { here.x = 5; }
int main(void) { return 0; }
";

const COMPILERS: [&str; 7] = [
    "gcc",
    "clang-19",
    "gcc -m32 -fno-pic",
    "gcc -m32 -fpie",
    "aarch64-linux-gnu-gcc",
    "riscv64-linux-gnu-gcc",
    "arm-none-eabi-gcc -mcpu=cortex-m4",
];

fn set(paths: &[&str]) -> BTreeSet<String> {
    paths.iter().map(|path| (*path).to_owned()).collect()
}

#[test]
fn stores_are_named_on_every_processor_in_programs_and_objects() {
    let scratch = Scratch::with("a.c", STORES.replace("__thread", ""));
    for compiler in COMPILERS {
        for flags in ["-O0 -nostdlib -static -Wl,-e,main", "-O2 -nostdlib -static -Wl,-e,main", "-O2 -c"] {
            scratch.sh(&format!("{compiler} -g {flags} a.c -o out"));
            let named = &written(&scratch.json(&["asm", "out", "stores"]), "stores") - &set(&["p", "i"]);
            let named: BTreeSet<_> = named.iter().map(|path| path.replace('?', "i")).collect();
            assert_eq!(
                named,
                set(&["own.at.tag", "root.path[2].x", "pool[i].path[i].x", "p->next->next->id"]),
                "{compiler} {flags}"
            );
        }
    }
}

#[test]
fn thread_locals_are_named_however_they_are_found() {
    let scratch = Scratch::with("a.c", STORES);
    let models = [
        "-static -Wl,-e,main",
        "-shared -fpic",
        "-shared -fpic -ftls-model=initial-exec",
        "-shared -fpic -fvisibility=hidden",
    ];
    for compiler in [
        "gcc",
        "clang-19",
        "gcc -m32",
        "aarch64-linux-gnu-gcc",
        "riscv64-linux-gnu-gcc",
        "arm-linux-gnueabihf-gcc",
    ] {
        for model in models {
            scratch.sh(&format!("{compiler} -g -O2 -nostdlib {model} a.c -o out"));
            assert_eq!(
                written(&scratch.json(&["asm", "out", "threads"]), "threads"),
                set(&["here.x"]),
                "{compiler} {model}"
            );
        }
    }
    scratch.sh("gcc -g -O2 -c a.c -o out");
    assert_eq!(written(&scratch.json(&["asm", "out", "threads"]), "threads"), set(&["here.x"]));
}

#[test]
fn a_loop_over_what_an_indirect_call_gave_ends_in_a_library_with_thread_locals() {
    let source = r#"__thread int depth;
void walk(char *(*get)(void)) {
    __asm__ volatile("call *%0; mov %%rax, %%rcx; 1: mov (%%rcx,%%rax), %%rcx; test %%rcx, %%rcx; jnz 1b"
        : : "r"(get) : "rax", "rcx");
    depth = 1;
}"#;
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g -shared -fpic a.c -o out");
    assert_eq!(written(&scratch.json(&["asm", "out", "walk"]), "walk"), set(&["depth", "get"]));
}

#[test]
fn what_lies_outside_a_pointers_type_has_no_name() {
    let scratch = with_program("traps.c");
    for compiler in ["gcc", "clang-19"] {
        let listing = scratch.json(&["asm", "traps.c", "owner", "--cc", compiler, "--flags", "-O2"]);
        let names: Vec<_> = operands(&listing, "owner")
            .flat_map(|each| [&each["path"], &each["field"]])
            .filter_map(|name| name.as_str())
            .collect();
        assert_eq!(names, ["link->previous"], "{compiler}");
    }
}

#[test]
fn a_pointer_that_has_advanced_is_not_named_as_it_is_now() {
    let text = with_program("traps.c").text(&["asm", "traps.c", "copy"]);
    assert_line(&text, &["mov byte [rax], dl", "*(old to)"]);
}

#[test]
fn bitfields_and_unions_are_told_apart_by_their_use() {
    let scratch = with_program("traps.c");
    for compiler in ["gcc -O0", "gcc -O2", "clang-19 -O0", "clang-19 -O2"] {
        let listing = scratch.json(&["asm", "traps.c", "bits", "cells", "--cc", compiler]);
        assert_eq!(
            &written(&listing, "bits") - &set(&["f", "level"]),
            set(&["f->dirty", "f->level", "f->count"]),
            "{compiler}"
        );
        assert!(operands(&listing, "bits").any(|each| each["path"] == "f->ready"), "{compiler}");
        assert_eq!(
            &written(&listing, "cells") - &set(&["c"]),
            set(&["c->as.halves.high", "c->as.node->id"]),
            "{compiler}"
        );
    }
}

#[test]
fn members_that_nothing_tells_apart_are_all_listed() {
    let source = "struct s { int a, b, c; union { int x; float y; }; };
        void merge(struct s *p) { p->a = 0; p->b = 0; }
        void copy(struct s *p, struct s *q) { p->x = q->x; }";
    let listing = Scratch::with("a.c", source).json(&["asm", "a.c", "--flags", "-O2"]);
    let merged = operands(&listing, "merge").next().unwrap();
    assert_eq!((&merged["path"], &merged["also"]), (&"p->a".into(), &serde_json::json!(["p->b"])));
    assert_eq!(operands(&listing, "copy").next().unwrap()["one_of"], serde_json::json!(["q->x", "q->y"]));
}

#[test]
fn a_result_has_a_field_but_no_path() {
    let source =
        "struct node { int id, rank; }; struct node *first(void); int f(void) { return first()->rank; }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g -O2 -c a.c");
    let listing = scratch.json(&["asm", "a.o", "f"]);
    let read = operands(&listing, "f").find(|each| each["field"] == "node.rank").unwrap();
    assert!(read["path"].is_null());
}

#[test]
fn the_end_of_an_array_is_not_the_start_of_the_next() {
    let source = "int a[64], b[64], c[64]; void use(int *); void f(void) { for (int *p = b; p != b + 64; p++) use(p); }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g -O2 -c a.c");
    let listing = scratch.json(&["asm", "a.o", "f"]);
    let paths: BTreeSet<_> =
        operands(&listing, "f").filter_map(|each| Some(each["path"].as_str()?.to_owned())).collect();
    assert!(paths.contains("b") && paths.iter().all(|path| path.starts_with('b')), "{paths:?}");
}

#[test]
fn a_bitfields_store_is_not_taken_for_the_next_statements() {
    let fields = ["low", "high", "wide", "last"];
    let statements: Vec<_> =
        fields.iter().flat_map(|field| ["0", "1", "2", "-1", "n"].map(|value| (field, value))).collect();
    let mut source = String::from(
        "struct { unsigned low : 3, high : 5, wide : 9, last : 4; } flags;\nvoid set(int n) {\n",
    );
    // Neighbours in the source set different fields.
    let order: Vec<_> = (0..20).map(|index| statements[index * 7 % 20]).collect();
    order.iter().for_each(|(field, value)| source += &format!("flags.{field} = {value};\n"));
    let scratch = Scratch::with("bits.c", source + "}\n");
    for compiler in ["gcc", "clang-19", "aarch64-linux-gnu-gcc"] {
        let listing = scratch.json(&["asm", "bits.c", "set", "--cc", compiler, "--flags", "-w"]);
        let mut named = 0;
        for instruction in items(&listing["functions"][0]["instructions"]) {
            let accesses = items(&instruction["memory"]).iter().filter(|each| each["access"] != "address");
            for path in accesses.filter_map(|each| each["path"].as_str()?.strip_prefix("flags.")) {
                let (field, _) = order[instruction["line"].as_u64().unwrap() as usize - 3];
                assert_eq!(path, *field, "{compiler}: {instruction}");
                named += 1;
            }
        }
        assert!(named >= if compiler == "clang-19" { 40 } else { 10 }, "{compiler} has only {named} names");
    }
}

#[test]
fn a_result_in_memory_is_named_and_moves_the_arguments_on() {
    let source = "struct wide { long v[3], last; };
        __attribute__((noinline)) struct wide make(int *count) { return (struct wide){.last = *count}; }
        long user(int *given) { struct wide made = make(given); return made.last; }";
    let scratch = Scratch::with("a.c", source);
    for (compiler, register) in [
        ("gcc", "rsi"),
        ("aarch64-linux-gnu-gcc", "x0"),
        ("arm-linux-gnueabihf-gcc", "r1"),
        ("riscv64-linux-gnu-gcc", "a1"),
    ] {
        let listing = scratch.json(&["asm", "a.c", "--cc", compiler]);
        assert!(operands(&listing, "make").any(|each| each["field"] == "wide.last"), "{compiler}");
        assert!(operands(&listing, "user").any(|each| each["path"] == "made"), "{compiler}");
        let text = scratch.text(&["asm", "a.c", "make", "--explain", "--cc", compiler]);
        assert!(text.contains(&format!("the first argument arrived in {register}")), "{compiler}: {text}");
    }
}

#[test]
fn a_complex_result_may_take_the_first_register() {
    let scratch = Scratch::with("a.c", "_Complex double make(int *count) { return *count; }");
    let text = scratch.text(&["asm", "a.c", "make", "--explain", "--cc", "arm-none-eabi-gcc"]);
    assert!(text.contains("count") && !text.contains("first argument arrived in r0"), "{text}");
}

#[test]
fn a_function_goes_by_its_own_name_and_not_by_an_alias() {
    let source = r#"int counter;
        void dispatch(void) { counter += 1; }
        void a_weak(void) __attribute__((weak, alias("dispatch")));
        void current(void) { counter += 2; }
        __asm__(".symver current, a_old@OLD");
        void defined(void) { counter += 3; }
        void a_strong_alias(void) __attribute__((alias("defined")));
        void caller(void) { dispatch(); current(); defined(); }"#;
    let scratch = Scratch::with("a.c", source);
    scratch.write("versions", "OLD { }; NEW { global: dispatch; current; defined; caller; } OLD;");
    // The versions are in the names of one table of symbols, and beside those of the other.
    for (flag, third) in [("-g", "defined"), ("-g0", "a_strong_alias"), ("-s", "a_strong_alias")] {
        scratch.sh(&format!("gcc {flag} -shared -fPIC -Wl,-Bsymbolic,--version-script=versions a.c -o a.so"));
        let (listing, stack) =
            (scratch.text(&["asm", "a.so", "caller"]), scratch.text(&["stack", "a.so", "caller"]));
        let calls = listing.lines().filter_map(|line| line.split_once(" call ")?.1.split_whitespace().next());
        assert_eq!(calls.collect::<Vec<_>>(), ["dispatch", "current", third], "{flag}: {listing}");
        assert!(!stack.contains("a_weak") && !stack.contains("a_old"), "{flag}: {stack}");
    }
}
