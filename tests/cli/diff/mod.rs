//! `memlens diff`.

mod causes;
mod passing;
mod vtables;

use std::collections::BTreeMap;

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::{Run, Scratch, find, items};

/// Builds two libraries, or with `-c` two objects, and compares them.
fn compare(compilers: [&str; 2], old: &str, new: &str) -> (Scratch, Run) {
    let scratch = Scratch::new();
    for (name, compiler, source) in [("old", compilers[0], old), ("new", compilers[1], new)] {
        scratch.write("source", source);
        let link = if compiler.contains(" -c ") { "" } else { "-shared -fPIC" };
        scratch.sh(&format!("{compiler} -g -w -fno-eliminate-unused-debug-types {link} source -o {name}.so"));
    }
    let run = scratch.run(&["diff", "old.so", "new.so"]);
    (scratch, run)
}

/// The types that changed by themselves, by name.
#[track_caller]
fn changed_types(scratch: &Scratch, old: &str, new: &str) -> BTreeMap<String, Value> {
    let run = scratch.run(&["diff", old, new, "--json"]);
    assert!(run.status < 2, "{}", run.stderr);
    let answer: Value = serde_json::from_str(&run.stdout).unwrap();
    items(&answer["types"])
        .iter()
        .map(|each| (each["name"].as_str().unwrap().to_owned(), each.clone()))
        .collect()
}

fn phrases(change: &Value) -> Vec<&str> {
    items(&change["changes"]).iter().filter_map(Value::as_str).collect()
}

#[track_caller]
fn assert_verdicts(compiler: &str, old: &str, changes: &[(&str, &str, i32, &str)]) {
    for (from, to, status, words) in changes {
        assert!(old.contains(from), "{from}");
        let (_, run) = compare([compiler; 2], old, &old.replacen(from, to, 1));
        assert_eq!(run.status, *status, "{compiler}: {from} to {to}: {run:?}");
        assert!(run.stdout.contains(words), "{compiler}: {from} to {to}: {}", run.stdout);
    }
}

const CONFIG: &str = "typedef int id_t; enum mode { OFF, ON };
    struct config { char version; double scale; long timeout; long limit; id_t id; unsigned flags : 3; enum mode mode; struct config *next; };";

#[test]
fn c_changes_get_their_verdicts() {
    assert_verdicts(
        "gcc -x c",
        CONFIG,
        &[
            ("version;", "version; char spare;", 0, "spare added at 1"),
            ("long timeout;", "union { long timeout; void *waiter; };", 0, "waiter added at 16"),
            ("long limit;", "long long most;", 0, "limit renamed to most"),
            ("id_t id", "const int id", 0, "No layout break"),
            ("ON }", "ON, AUTO }", 0, "AUTO added"),
            ("OFF,", "OFF, AUTO,", 1, "ON goes from 1 to 2"),
            ("scale;", "scale; long deadline;", 1, "deadline inserted at 16, so 6 later fields move by 8"),
            (
                "scale; long timeout",
                "scale; long wait; long timeout[2]",
                1,
                "long[2]\n          6 fields move\n",
            ),
            (
                "long timeout; long limit",
                "long old; unsigned long timeout; long limit",
                1,
                "at 16, so 6 later",
            ),
            ("*next; }", "*following; } __attribute__((packed))", 1, "\n          6 fields move"),
            ("long timeout; long limit", "long limit; long timeout", 1, "moved from"),
            ("long limit;", "", 1, "limit removed from 24"),
            ("typedef int", "typedef float", 1, "id is still id_t"),
            ("long limit", "unsigned long limit", 1, "limit retyped from long to unsigned long"),
            ("struct config *next", "long *next", 1, "next retyped"),
            (": 3", ": 4", 1, "flags resized from 3 bits to 4 bits"),
            ("*next; }", "*next; } __attribute__((aligned(16)))", 1, "alignment goes from 8 to 16"),
        ],
    );
}

#[test]
fn class_changes_get_their_verdicts() {
    let old = "struct Left { long l; }; struct Right { long r; }; struct Both : Left, Right {};
        struct Shape { virtual ~Shape(); virtual void draw(int); virtual void hide(); }; Shape::~Shape() {}
        struct Point { long x; /* functions */ }; struct Line { Point from; }; Both both; Line line;";
    for compiler in ["g++ -x c++", "clang++-19 -fstandalone-debug -x c++"] {
        assert_verdicts(
            compiler,
            old,
            &[
                ("Left, Right", "Right, Left", 1, "moved from"),
                (
                    "virtual void draw",
                    "virtual void fill(); virtual void draw",
                    1,
                    "virtual draw(int) moves from slot 2 to 3",
                ),
                ("hide();", "hide(); virtual void last();", 0, "virtual last() added in slot 4"),
                ("/* functions */", "~Point() {}", 1, "passed and returned by address"),
                (
                    "/* functions */",
                    "Point() {} Point(const Point &) {}",
                    1,
                    "passed and returned by address",
                ),
                ("/* functions */", "Point() {} ~Point() = default;", 0, "No layout break"),
            ],
        );
    }
}

#[test]
fn changes_that_are_easy_to_miss_do_not_pass() {
    let old = "typedef struct { int x, y; } point; struct light { enum { RED, GREEN } colour; }; point p; struct light l;";
    let tagged = "typedef struct point_s { int y, x; }";
    let changes = [
        ("typedef struct { int x, y; }", tagged, 1, "moved from"),
        ("RED, GREEN", "GREEN, RED", 1, "RED goes from 0 to 1"),
    ];
    assert_verdicts("gcc -x c", old, &changes);
    let old = "struct B { virtual int f(); virtual void g(); }; int B::f() { return 0; }
        struct D : B { virtual void h(); void g(); }; void D::h() {}
        struct P { long x; }; long get(P *p) { return p->x; }";
    let changes = [
        ("virtual void h(); void g();", "virtual void h();", 0, "No layout break"),
        ("virtual void g();", "virtual double g(int); virtual void g();", 1, "virtual double g(int) added"),
        ("struct P {", "struct P { virtual void far();", 2, "gone: P"),
    ];
    assert_verdicts("g++ -x c++", old, &changes);
}

#[test]
fn a_rule_hides_no_other_break() {
    let old = "struct in { int a; char c; }; struct out { struct in i; int x; } o;";
    let grown = old.replace("int a;", "int a, b;").replace("int x", "_Alignas(64) int x");
    let accept = "[[diff.accept]]\ntype = 'in'\nsize = 12\nmembers = ['b']";
    for (new, rules) in
        [(grown, accept), (old.replace("int a; char c;", "char c; int a;"), "[diff]\nonly = ['out']")]
    {
        let (scratch, _) = compare(["gcc -x c"; 2], old, &new);
        scratch.write("memlens.toml", rules);
        assert_eq!(scratch.run(&["diff", "old.so", "new.so"]).status, 1, "{rules}");
    }
}

#[test]
fn twins_are_paired_by_names_in_any_style() {
    let header = "struct ports { int srcPort; int dstPort; }; struct stamp { long tv_sec, tv_nsec; };
        struct point { int x_pos, y_pos; }; enum plain { UP, DOWN }; enum odd { THIS, THAT };
        enum color { COLOR_RED, COLOR_DARK_RED, NUM_COLORS }; enum mode { kRead, kWrite };";
    let twins = [
        ("struct Ports", ["src_port: i32", "dst_port: i32"], ""),
        ("struct Stamp", ["sec: i64", "nsec: i64"], ""),
        ("struct Point", ["x: i32", "y: i32"], ""),
        ("enum Plain", ["Up", "Down"], ""),
        ("enum Color", ["Red", "DarkRed"], "Count"),
        ("enum Mode", ["ModeRead", "ModeWrite"], ""),
        ("enum Odd", ["One", "Other"], ""),
    ];
    let scratch = Scratch::with("a.h", header);
    for (first, due) in [(0, &[][..]), (1, &["Color", "Mode", "Plain", "Point", "Ports", "Stamp"])] {
        let twin = |(name, parts, last): (_, [&str; 2], _)| {
            format!("#[repr(C)] pub {name} {{ {}, {}, {last} }}\n", parts[first], parts[1 - first])
        };
        scratch.write("a.rs", twins.map(twin).concat());
        let types = changed_types(&scratch, "a.h", "a.rs");
        assert_eq!(Vec::from_iter(types.keys().filter_map(|name| name.rsplit("::").next())), due);
        assert!(types.values().all(|each| each["verdict"] == "break"), "{types:?}");
    }
}

#[test]
fn another_compiler_makes_no_noise() {
    let source = "#include <string>\ntemplate <class T, unsigned long N> struct Ring { T items[N]; unsigned long used; };
        struct Log { Ring<const char *, 3> lines; std::string title; virtual void add(unsigned long); void (*hook)(Log &); };
        void Log::add(unsigned long) {} Log log;";
    let (scratch, run) = compare(["g++ -x c++", "clang++-19 -fstandalone-debug -x c++"], source, source);
    assert_eq!(run.status, 0, "{run:?}");
    let answer = scratch.json(&["diff", "old.so", "new.so"]);
    assert_eq!(answer["compared"], 2, "{answer}");
    assert!(
        ["types", "added_types", "removed_types"].iter().all(|key| items(&answer[key]).is_empty()),
        "{answer}"
    );
}

fn grown() -> (Scratch, Run) {
    let old = format!("{CONFIG} struct server {{ struct config config; int port; }}; struct config configs[64]; char log[100];
        void use(void *); void reload(void) {{ struct server fresh[2]; use(fresh); }}");
    compare(
        ["gcc -x c"; 2],
        &old,
        &old.replace("scale;", "scale; long deadline;").replace("log[100]", "log[200]"),
    )
}

#[test]
fn one_cause_is_reported_once_with_its_effects() {
    let (scratch, run) = grown();
    assert_snapshot!(run.stdout + &scratch.run(&["diff", "old.so", "new.so", "--markdown"]).stdout);
    let answer: Value =
        serde_json::from_str(&scratch.run(&["diff", "old.so", "new.so", "--json"]).stdout).unwrap();
    assert_eq!(items(&answer["types"]).len(), 1);
    let size = scratch.sh("nm -S -t d new.so | awk '$4 == \"configs\" { print $2 + 0 }'");
    assert_eq!(
        find(&answer["types"][0]["statics"], "name", "configs")["new_size"],
        size.trim().parse::<u64>().unwrap()
    );
}

#[test]
fn the_configuration_filters_and_accepts() {
    let (scratch, _) = grown();
    for (rules, status) in [
        ("[diff]\nignore = ['config', 'ser*']", 0),
        ("[diff]\nignore = ['config']", 1),
        ("[diff]\nonly = ['mode']", 0),
        ("[diff]\nonly = ['misspelt']", 2),
        ("\u{feff}[[diff.accept]]\r\ntype = 'config'\r\nsize = 64\r\nmembers = ['deadline']\r\n", 0),
        ("[[diff.accept]]\ntype = 'config'\nsize = 72\nmembers = ['deadline']", 1),
        ("[[diff.accept]]\ntype = 'config'\nsize = 64", 1),
        ("[diff]\nignroe = []", 2),
    ] {
        scratch.write("memlens.toml", rules);
        let run = scratch.run(&["diff", "old.so", "new.so"]);
        assert_eq!(run.status, status, "{rules}: {run:?}");
    }
    assert!(scratch.run(&["diff", "old.so", "new.so"]).stderr.contains("line 2"));
}

#[test]
fn missing_debug_info_never_passes() {
    let scratch = Scratch::with("a.c", "struct a { int x; } a; int get_a(int n) { return a.x + n; }");
    scratch.write("b.c", "struct b { int x; } b; int get_b(int n) { return b.x + n; }");
    scratch.sh("gcc -shared -fPIC -g a.c b.c -o old.so");
    for build in [
        "gcc -c -fPIC a.c b.c",
        "gcc -c -fPIC -g1 a.c b.c",
        "gcc -c -fPIC -g a.c && gcc -c -fPIC b.c",
        "gcc -c -fPIC -g a.c && gcc -c -fPIC -g1 b.c",
    ] {
        scratch.sh(&format!("{build} && gcc -shared a.o b.o -o new.so"));
        for files in [["old.so", "new.so"], ["new.so", "old.so"]] {
            let run = scratch.run(&["diff", files[0], files[1]]);
            assert!(run.status == 2 && run.stderr.contains("-g"), "{build}: {run:?}");
        }
    }
}

#[test]
fn a_c_struct_is_held_against_its_rust_twin() {
    let header = "enum kind { PLAIN, URGENT };
        typedef struct { char tag[3]; enum kind kind; unsigned long length; void (*done)(void *); const char *text; } packet_header_t;";
    let twin = "#[repr(C)] pub enum Kind { Plain, Urgent }
        #[repr(C)] pub struct PacketHeader { tag: [std::ffi::c_char; 3], kind: Kind, length: usize, done: Option<extern \"C\" fn()>, text: *const u8 }";
    let scratch = Scratch::with("packet.h", header);
    for (source, status) in [
        (twin.to_owned(), 0),
        (twin.replace("usize", "f64"), 1),
        (twin.replace("#[repr(C)] pub struct", "pub struct"), 1),
    ] {
        scratch.write("ffi.rs", &source);
        let run = scratch.run(&["diff", "packet.h", "ffi.rs"]);
        assert!(run.status == status && run.stdout.contains("2 types compared"), "{source}: {run:?}");
    }
}

#[test]
fn a_rust_tag_that_changes_is_a_break() {
    let scratch =
        Scratch::with("old.rs", "pub enum Shape { Dot(u8), Line(u8) } pub fn make() -> impl Fn() { || () }");
    for (variants, status) in
        [("Dot(u8), Line(u8), Arc(u8)", 0), ("Line(u8), Dot(u8)", 1), ("Dot(u8), Line(u16)", 1)]
    {
        scratch.write("new.rs", format!("pub enum Shape {{ {variants} }}"));
        let run = scratch.run(&["diff", "old.rs", "new.rs"]);
        assert_eq!(run.status, status, "{variants}: {run:?}");
    }
}

#[test]
fn anonymous_types_are_compared_once_by_what_leads_to_them() {
    let old =
        "struct node { struct { int a, b; struct { short c; } *deep; } *extra; enum { IN, OUT } way; } node;
        typedef struct { int d, e; } *handle; handle h;
        typedef struct { long f; } cell[2]; cell cells;
        typedef struct { int g, i; } both, *both_pointer; both_pointer p; both q;
        struct { int j, k; } state[3]; void *kept = state;
        struct { int z; char m; } *far; void *also_kept = &far;
        enum { RED, GREEN, BLUE }; int colour = BLUE;
        typedef enum { NO, YES } answer; answer said;";
    for compiler in ["gcc -x c", "clang++-19 -x c++"] {
        for (from, to, words) in [
            ("a, b", "b, a", "typeof(node.extra[0])"),
            ("short c", "float c", "typeof(node.extra[0].deep[0])"),
            ("short c; } *deep", "float c; } *renamed", "c retyped"),
            ("IN, OUT", "OUT, IN", "struct node"),
            ("d, e", "e, d", "typeof(handle[0])"),
            ("long f", "double f", "typeof(cell[0])"),
            ("g, i", "i, g", "struct both "),
            ("j, k", "j, l, k", "grows: state (.bss) by 12"),
            ("j, k", "k, j", "typeof(state[0])"),
            ("char m", "signed char n; char m", "typeof(far[0])"),
            ("GREEN, BLUE", "BLUE, GREEN", "enum { RED, ... }"),
            ("RED", "BLACK, RED", "RED goes from 0 to 1"),
            ("NO, YES", "YES, NO", "enum answer"),
        ] {
            let (_, run) = compare([compiler; 2], old, &old.replacen(from, to, 1));
            assert!(
                run.stdout.contains(words) && run.stdout.contains("1 layout break"),
                "{compiler}: {to}: {run:?}"
            );
        }
    }
    let (scratch, _) =
        compare(["gcc -x c"; 2], old, &old.replace("a, b", "b, a").replace("NO, YES", "YES, NO"));
    let accept = "ignore = ['answer']\n[[diff.accept]]\ntype = 'typeof(node.extra[0])'\nsize = 16\nmembers = ['a', 'b']";
    for (rules, status) in [("only = ['node']", 1), ("ignore = ['node', 'answer']", 0), (accept, 0)] {
        scratch.write("memlens.toml", format!("[diff]\n{rules}"));
        let run = scratch.run(&["diff", "old.so", "new.so"]);
        assert_eq!(run.status, status, "{rules}: {run:?}");
    }
}

#[test]
fn namesakes_are_told_apart_by_their_units() {
    let scratch = Scratch::new();
    let (narrow, wide) = ("int x;", "long x, y;");
    for (name, members) in [
        ("mixed", &[narrow, wide][..]),
        ("equal", &[narrow; 2]),
        ("swapped", &[wide, narrow]),
        ("one", &[narrow]),
    ] {
        for (unit, members) in ["a", "b"].iter().zip(members) {
            scratch.write(&format!("{unit}.c"), format!("struct item {{ {members} }} {unit};"));
        }
        scratch.sh(&format!("gcc -g -shared -fPIC ?.c -o {name} && rm ?.c"));
    }
    for (old, new, breaks) in
        [("mixed", "equal", 1), ("equal", "mixed", 1), ("mixed", "swapped", 2), ("mixed", "one", 0)]
    {
        let answer: Value = serde_json::from_str(&scratch.run(&["diff", old, new, "--json"]).stdout).unwrap();
        assert_eq!(answer["breaks"], breaks, "{old} to {new}: {answer}");
    }
}

#[test]
fn a_name_that_matches_nothing_is_an_error_with_its_line() {
    let (scratch, _) = grown();
    for (rules, words) in [
        (
            "[diff]\nonly = ['mode',\n'confg']",
            "memlens.toml:3: no type matches `confg`; did you mean config?",
        ),
        ("[diff]\nignore = ['*_private']", "memlens.toml:2: no type"),
        ("[diff]\nfiles = ['source', 'include/']", "memlens.toml:2: no file"),
        ("[[diff.accept]]\ntype = 'absent'\nsize = 1", "memlens.toml:2: no type"),
        (
            "[[diff.accept]]\ntype = 'config'\nsize = 64\nmembers = ['deadline', 'x']",
            "memlens.toml:4: no member",
        ),
    ] {
        scratch.write("memlens.toml", rules);
        let run = scratch.run(&["diff", "old.so", "new.so"]);
        assert!(run.status == 2 && run.stderr.contains(words), "{rules}: {run:?}");
    }
}

#[test]
fn frames_change_with_their_locals_with_or_without_calls() {
    let source = "struct s { int x; } s; void use(void *);
        void caller(void) { char pad[SIZE]; use(pad); }
        void steady(void) { char pad[24]; use(pad); }
        int leaf(int n) { volatile int pad[SIZE / 4]; pad[n] = 5; return pad[0]; }
        void aligned(void) { _Alignas(64) char pad[SIZE * 4]; use(pad); }";
    for compiler in
        ["gcc -O0", "gcc -O2", "clang-19 -O2", "aarch64-linux-gnu-gcc -O2", "arm-linux-gnueabihf-gcc -Os"]
    {
        let compiler = format!("{compiler} -x c");
        let (scratch, _) =
            compare([&compiler; 2], &source.replace("SIZE", "32"), &source.replace("SIZE", "96"));
        let answer = scratch.json(&["diff", "old.so", "new.so"]);
        assert_eq!(items(&answer["frames"]).len(), 3, "{compiler}: {answer}");
        for (name, growth) in [("caller", 64), ("leaf", 64), ("aligned", 256)] {
            let size = |key| find(&answer["frames"], "name", name)[key].as_u64().unwrap();
            assert_eq!(size("new_size") - size("old_size"), growth, "{compiler}: {name}");
        }
    }
}

#[test]
fn markup_in_names_stays_text_in_markdown() {
    let source = "template <class T> struct Box { T __a__, *_b_; }; Box<int *> box;";
    let (scratch, _) = compare(["g++ -x c++"; 2], source, &source.replace("T __a__,", "T __a__, c,"));
    scratch.sh(
        "objcopy --rename-section \"$(printf '.bss=x|\\n# <img src=a> [a](b) `c` @me')\" new.so '<b>_n_.so'",
    );
    let text = scratch.run(&["diff", "old.so", "<b>_n_.so", "--markdown"]).stdout;
    assert!(text.contains(r"Box\<int\*\>") && text.contains(r"\<img src=a\> \[a\](b) \`c\` \@me"), "{text}");
    let unescaped =
        text.split('\\').enumerate().map(|(index, part)| &part[usize::from(index > 0 && !part.is_empty())..]);
    let unescaped: String = unescaped.collect();
    assert!(!unescaped.contains(['<', '[', '`', '_', '@']), "{text}");
    assert!(
        unescaped.lines().filter(|line| line.starts_with('|')).all(|row| row.matches('|').count() == 6),
        "{text}"
    );
}

#[test]
fn a_new_tag_retypes_no_member() {
    let old = "typedef struct old_tag { struct { int a, b; } *more; } value;
        struct slot { value one, *many, pair[2]; void (*set)(value *, int); } slot;";
    let changes = [
        ("old_tag", "new_tag", 0, "No layout break; 3 types compared"),
        ("old_tag { struct { int a, b;", "new_tag { struct { int b, a;", 1, "1 layout break"),
    ];
    assert_verdicts("gcc -x c", old, &changes);
}

#[test]
fn the_anonymous_types_of_an_exported_function_are_compared() {
    let old = "struct { int quotient, rest; } divide(void) { return (typeof(divide())){ 0 }; }
        int open_with(int first, const struct { char mode; long size; } *restrict options) { return options->mode; }
        static int hidden(struct { short inner; } *own) { return own->inner; }
        int work(void) { struct { int local; } scratch = { 0 }; return hidden(0) + scratch.local; }";
    for compiler in ["gcc -x c", "clang-19 -x c"] {
        assert_verdicts(
            compiler,
            old,
            &[
                ("quotient, rest", "rest, quotient", 1, "struct typeof(divide())"),
                ("long size", "int size", 1, "struct typeof(open_with::options[0])"),
                (
                    "long size; } *restrict options) { return options",
                    "int size; } *how) { return how",
                    1,
                    "size retyped from long to int",
                ),
                ("short inner", "long inner", 0, "No layout break"),
                ("int local", "long local", 0, "No layout break"),
            ],
        );
    }
    let deduced =
        "namespace io { auto status() { struct { int code; char text[4]; } result{}; return result; } }";
    assert_verdicts("g++ -x c++", deduced, &[("int code", "long code", 1, "struct typeof(io::status())")]);
}

#[test]
fn changes_that_keep_every_size_are_found() {
    let deep = format!("{} int deep; {}", "struct {".repeat(20), "} inner;".repeat(20));
    let old = format!(
        "struct odd {{ long double wide; void (*visit)(void (*)(short)); void (*log)(char *); void (*bare)(); {deep} }};
        struct wire {{ int number; }};"
    );
    assert_verdicts(
        "gcc -x c",
        &old,
        &[
            ("long double", "__float128", 1, "wide retyped"),
            ("(short)", "(float)", 1, "visit retyped"),
            ("(char *)", "(char *, ...)", 1, "log retyped"),
            ("bare)()", "bare)(void)", 0, "No layout break"),
            ("int deep", "float deep", 1, "deep retyped"),
            (
                "struct wire",
                r#"struct __attribute__((scalar_storage_order("big-endian"))) wire"#,
                1,
                "number",
            ),
        ],
    );
}

#[test]
fn overloads_and_implicitly_deleted_copies_count() {
    let old = "struct Cell { virtual ~Cell(); virtual int get(); virtual int get() const; }; Cell::~Cell() {}
        struct Id { int value; /* functions */ } id;";
    for compiler in ["g++ -x c++", "clang++-19 -fstandalone-debug -x c++"] {
        assert_verdicts(
            compiler,
            old,
            &[
                (
                    "get(); virtual int get() const;",
                    "get() const; virtual int get();",
                    1,
                    "get() const moves from slot 3 to 2",
                ),
                ("/* functions */", "Id &operator=(Id &&);", 1, "passed and returned by address"),
                ("/* functions */", "Id &operator=(const Id &);", 0, "No layout break"),
            ],
        );
    }
}
