//! i386 callees that pop their arguments, where neither their code nor an unwind table shows it.

use serde_json::Value;

use crate::support::{Scratch, find, items};

const CALLEES: &str = "
struct three { int a, b, c; };
#define STD __attribute__((stdcall))
#define FAST __attribute__((fastcall))
#define THIS __attribute__((thiscall))
struct three make(int x) BODY({ return (struct three){x}; })
int STD two(int a, int b) BODY({ return a; })
int STD four(int a, int b, int c, int d) BODY({ return a; })
int FAST quick(int a, int b, int c) BODY({ return c; })
int THIS method(void *self, int a) BODY({ return a; })
int plain(int a, int b, int c, int d, int e) BODY({ return e; })
void use(void *p) BODY({})
";

const CALLERS: &str = "
extern int more;
_Noreturn void die(int);
int results(int x) { return make(x).a + make(x + 1).b + plain(x, 2, 3, 4, 5); }
int looped(int x) { while (more--) x += make(x).c + two(x, 1); return x; }
int mixed(int x) { int own[3]; use(own); x = quick(x, 1, 2) + method(own, x); return plain(x, 2, 3, 4, own[1]); }
int forked(int x) { if (x) two(x, 1); else four(x, 1, 2, 3); return plain(x, 2, 3, 4, 5) + 1; }
int stops(int x) { while (more--) { if (x > 9) die(x); x = two(x, 1); } return x; }
int cases(int x) {
    switch (x) { case 0: x = make(1).a; break; case 1: use(&x); case 2: x += two(x, 2); break; case 3: x = 7;
                 case 4: x += make(x).b; case 5: x += plain(x, 2, 3, 4, 5); }
    return x + 1;
}
";

const NAMES: [&str; 6] = ["results", "looped", "mixed", "forked", "stops", "cases"];

fn frame<'a>(document: &'a Value, function: &str) -> &'a Value {
    find(&document["frames"], "function", function)
}

fn with_imports(callers: &str) -> Scratch {
    Scratch::with("a.c", format!("#define BODY(...) ;\n{CALLEES}{callers}"))
}

fn stack_usage(scratch: &Scratch, function: &str) -> u64 {
    let report = String::from_utf8(scratch.read("a.su")).unwrap();
    let row = report.lines().find_map(|line| line.split_once(&format!(":{function}\t"))).unwrap();
    row.1.split('\t').next().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_exact(frame: &Value, size: u64, build: &str) {
    let found = (frame["size"].as_u64(), frame["dynamic"].as_bool(), frame["upper_bound"].as_bool());
    assert_eq!(found, (Some(size), Some(false), None), "{build}: {}", frame["function"]);
}

#[test]
fn sizes_equal_gccs_own() {
    let through_pointers = "
        int pointers(int x, struct three (*f)(int), int (STD *g)(int, int)) {
            while (more--) x += f(x).a + g(x, 1);
            return plain(x, 2, 3, 4, 5) + 1;
        }";
    let scratch = with_imports(&[CALLERS, through_pointers].concat());
    for flags in [
        "-O0",
        "-O0 -fno-pic -maccumulate-outgoing-args",
        "-O2 -fno-omit-frame-pointer",
        "-O2 -fno-pic -fno-asynchronous-unwind-tables",
    ] {
        scratch.sh(&format!("gcc -m32 {flags} -fstack-usage -c a.c"));
        let document = scratch.json(&["frame", "a.o", "--all"]);
        for name in NAMES.into_iter().chain(["pointers"]) {
            assert_exact(frame(&document, name), stack_usage(&scratch, name), flags);
        }
    }
}

/// clang's own figure leaves out pushed arguments, so the truth is the same code, linked with its callees.
#[test]
fn clangs_frames_are_as_when_the_callees_are_there() {
    let scratch = with_imports(CALLERS);
    let rest = "int more; void die(int x) { for (;;); }";
    scratch.write("b.c", format!("#define BODY(...) __VA_ARGS__\n{CALLEES}{rest}"));
    for (target, link) in [
        ("i686-linux-gnu -fno-pic", "ld.lld-19 -e results a.o b.o -o a.exe"),
        (
            "i686-pc-windows-msvc",
            "lld-link-19 -entry:results -subsystem:console -debug:symtab a.o b.o -out:a.exe",
        ),
    ] {
        for flags in ["-O0", "-O2", "-O2 -fno-omit-frame-pointer"] {
            let build = format!("clang-19 --target={target} {flags} -c a.c b.c && {link}");
            scratch.sh(&build);
            let [alone, linked] = ["a.o", "a.exe"].map(|file| scratch.json(&["frame", file, "--all"]));
            for name in NAMES {
                assert_exact(frame(&alone, name), frame(&linked, name)["size"].as_u64().unwrap(), &build);
            }
        }
    }
}

#[test]
fn what_the_code_leaves_open_is_called_an_upper_bound() {
    // Sixteen bytes keep the stack aligned, whether they are popped or left for the epilogue.
    let scratch = with_imports("void open(int x) { four(x, 1, 2, 3); use(&x); }");
    scratch.sh("gcc -m32 -fstack-usage -c a.c");
    let document = scratch.json(&["frame", "a.o", "open"]);
    assert_eq!(frame(&document, "open")["upper_bound"], true);
    let size = frame(&document, "open")["size"].as_u64().unwrap();
    assert!(size >= stack_usage(&scratch, "open"));
    assert!(scratch.text(&["frame", "a.o", "open"]).contains(&format!("at most {size} bytes")));
    assert!(scratch.text(&["frame", "a.o"]).contains(&format!("at most {size}")));
}

#[test]
fn a_constant_alloca_is_not_taken_for_a_pop() {
    let scratch = with_imports(
        "extern int more;
        void grows(void) { while (more--) four((int)__builtin_alloca(4), 1, 2, 3); }",
    );
    for compiler in ["gcc -m32", "clang-19 -m32", "clang-19 --target=i686-pc-windows-msvc"] {
        for level in ["-O0", "-O2", "-Os"] {
            scratch.sh(&format!("{compiler} {level} -c a.c"));
            let document = scratch.json(&["frame", "a.o", "grows"]);
            assert_eq!(frame(&document, "grows")["dynamic"], true, "{compiler} {level}");
            let causes = &scratch.json(&["stack", "a.o", "grows"])["causes"];
            assert!(items(causes).iter().any(|cause| cause["kind"] == "dynamic"), "{compiler} {level}");
        }
    }
}

#[test]
fn a_depth_is_bounded_and_never_too_small() {
    let scratch = with_imports(CALLERS);
    let imports = ["make", "two", "four", "quick", "method", "plain", "use", "die"];
    scratch.write(
        "memlens.toml",
        format!("[stack.depth]\n{}", imports.map(|name| format!("{name} = 0\n")).concat()),
    );
    for flags in ["-O0", "-O2 -fno-omit-frame-pointer", "-O0 -fno-pic -mpreferred-stack-boundary=2"] {
        scratch.sh(&format!("gcc -m32 {flags} -fstack-usage -c a.c"));
        for name in NAMES {
            let root = &scratch.json(&["stack", "a.o", name])["roots"][0];
            assert_eq!(root["bounded"], true, "{flags}: {name}");
            assert!(root["depth"].as_u64().unwrap() >= stack_usage(&scratch, name), "{flags}: {name}");
        }
    }
}

#[test]
fn a_callee_does_not_pop_what_the_function_after_it_does() {
    let source = "_Noreturn void die(void); void use(int, int, int, int, int);
        __attribute__((naked)) void check(int x) { __asm__(\"jz 1f; jmp 2f; 1: ret; 2: call die\"); }
        int __attribute__((stdcall)) next(int a, int b, int c, int d) { return a; }
        void caller(int x) { check(x); use(1, 2, 3, 4, 5); }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -m32 -fno-pic -fno-ipa-stack-alignment -fstack-usage -S a.c && sed -i /ud2/d a.s && gcc -m32 -c a.s");
    let document = scratch.json(&["frame", "a.o", "caller"]);
    assert_exact(frame(&document, "caller"), stack_usage(&scratch, "caller"), "gcc");
}

#[test]
fn a_landing_pad_starts_without_arguments() {
    let source = "struct guard { guard(); ~guard(); }; void work(int);
        void guarded(int x) { guard g; work(x); }";
    let scratch = Scratch::with("a.cc", source);
    for flags in ["-O0", "-O2", "-O2 -fno-omit-frame-pointer"] {
        scratch.sh(&format!("g++ -m32 {flags} -fstack-usage -c a.cc"));
        let document = scratch.json(&["frame", "a.o", "guarded"]);
        assert_exact(&document["frames"][0], stack_usage(&scratch, "void guarded(int)"), flags);
    }
}
