//! What is a type's own change, and what follows from another's.

use serde_json::Value;

use super::{assert_verdicts, changed_types, compare};
use crate::support::{Scratch, find, items, seed};

const CASES: usize = 300;

/// A struct that holds `struct in@`. Its members are declarations whose `#` stands for their name.
#[derive(Clone)]
struct Outer {
    members: Vec<(usize, String)>,
    /// The members that are in an anonymous record, and its keyword.
    nested: (std::ops::Range<usize>, &'static str),
    attribute: &'static str,
}

impl Outer {
    fn random(random: &mut fastrand::Rng) -> Self {
        const PLAIN: [&str; 9] = [
            "char #",
            "char #[3]",
            "short #",
            "int #",
            "int #",
            "long #",
            "int # : 5",
            "_Alignas(16) int #",
            "struct in@ #[2]",
        ];
        let mut members: Vec<_> =
            (0..random.usize(2..6)).map(|_| PLAIN[random.usize(..PLAIN.len())]).collect();
        members.insert(random.usize(..members.len()), "struct in@ #");
        let attribute = ["", "", "", "packed", "aligned(32)"][random.usize(..5)];
        // Packing that moves nothing leaves no trace.
        let lead = if attribute == "packed" { &["char #", "long #"][..] } else { &[] };
        let start = lead.len() + random.usize(..members.len());
        let end = random.usize(start..=lead.len() + members.len());
        let members = lead.iter().chain(&members).map(|each| each.to_string()).enumerate().collect();
        Self { members, nested: (start..end, ["struct", "struct", "union"][random.usize(..3)]), attribute }
    }

    fn edit(&mut self, random: &mut fastrand::Rng) {
        let [one, other] = [(); 2].map(|()| random.usize(..self.members.len()));
        match random.u8(..6) {
            0 | 1 => self.members.swap(one, other),
            2 => self.attribute = ["", "packed", "aligned(32)"][random.usize(..3)],
            3 => {
                self.members[one].1 +=
                    ["  __attribute__((aligned(8)))", " __attribute__((packed))"][random.usize(..2)]
            }
            4 => self.nested.0 = one.min(other)..one.max(other),
            _ => self.members[one].1.insert_str(0, ["int : 0; ", "char : 8; "][random.usize(..2)]),
        }
    }

    /// Its declaration, and a statement that prints its size and each member's first bit.
    fn source(&self) -> (String, String) {
        let (mut body, mut prints, (nested, keyword)) = (String::new(), Vec::new(), &self.nested);
        for (place, (name, member)) in self.members.iter().enumerate() {
            let open = if nested.contains(&place) && place == nested.start {
                format!("{keyword} {{")
            } else {
                String::new()
            };
            let close = if nested.contains(&place) && place + 1 == nested.end { "};" } else { "" };
            body += &format!("{open} {}; {close}", member.replace('#', &format!("m{name}")));
            prints.push((
                name,
                format!("{}(out@, m{name});", if member.contains(": 5") { "BITS" } else { "BYTES" }),
            ));
        }
        prints.sort();
        let prints = String::from_iter(prints.into_iter().map(|(_, print)| print));
        let declaration = format!("struct __attribute__(({})) out@ {{ {body} }} v@;", self.attribute);
        (declaration, format!("{prints} printf(\"%zu\\n\", sizeof v@);"))
    }
}

#[test]
fn a_held_record_hides_no_random_edit_of_its_holder() {
    const PRELUDE: &str = r#"#include <stddef.h>
        int printf(const char *, ...);
        static void first_bit(unsigned char *at) { int n = 0; while (!(at[n / 8] >> n % 8 & 1)) n++; printf("%d ", n); }
        #define BITS(tag, member) { static struct tag one = { .member = -1 }; first_bit((void *)&one); }
        #define BYTES(tag, member) printf("%zu ", offsetof(struct tag, member))
    "#;
    const INNER: [&str; 6] = ["char a;", "char a[3];", "short a[3];", "int a;", "int a[3];", "long a[2];"];
    let mut random = fastrand::Rng::with_seed(seed());
    let mut programs = [(); 3].map(|()| (PRELUDE.to_owned(), String::new()));
    for case in 0..CASES {
        let (before, outer) = (random.usize(..INNER.len()), Outer::random(&mut random));
        let (after, mut edited) = ((before + random.usize(1..INNER.len())) % INNER.len(), outer.clone());
        edited.edit(&mut random);
        for ((types, main), (inner, outer)) in
            programs.iter_mut().zip([(before, &outer), (after, &outer), (after, &edited)])
        {
            let (declaration, prints) = outer.source();
            *types += &format!("struct in@ {{ {} }}; {declaration}\n", INNER[inner])
                .replace('@', &case.to_string());
            *main += &prints.replace('@', &case.to_string());
        }
    }
    let scratch = Scratch::new();
    for compiler in ["gcc", "clang-19"] {
        let [_, alone, both] = [("old", 0), ("alone", 1), ("both", 2)].map(|(name, place)| {
            let (types, main) = &programs[place];
            scratch.write("source.c", format!("{types} int main(void) {{ {main} }}"));
            scratch.sh(&format!("{compiler} -g -w source.c -o {name} && ./{name}"))
        });
        let (of_alone, of_both) =
            (changed_types(&scratch, "old", "alone"), changed_types(&scratch, "old", "both"));
        let mut differing = 0;
        for (case, (alone, both)) in alone.lines().zip(both.lines()).enumerate() {
            let name = format!("out{case}");
            let sources = programs
                .each_ref()
                .map(|(all, _)| all.lines().find(|line| line.contains(&format!("{name} "))));
            assert_eq!(of_alone.get(&name), None, "{compiler}: {sources:#?}");
            let is_break = of_both.get(&name).is_some_and(|change| change["verdict"] == "break");
            assert!(is_break || alone == both, "{compiler}: {sources:#?}\n{alone}\n{both}");
            differing += usize::from(alone != both);
        }
        assert!(differing > CASES / 4, "{differing}");
    }
}

#[test]
fn a_holder_names_its_own_changes() {
    let old =
        "struct in { int a; }; struct out { struct in x; struct { int w, h; } size; char c; long y; } v;";
    for (from, to, words) in [
        ("w, h", "h, w", "size.w moved from 4 to 12"),
        ("struct out", "struct __attribute__((packed)) out", "to 8 bytes\n          4 fields move"),
    ] {
        let (_, run) = compare(["gcc -x c"; 2], old, &old.replace("int a;", "int a, b;").replace(from, to));
        assert!(run.stdout.contains(words) && run.stdout.contains("2 layout breaks"), "{run:?}");
    }
    let old = "struct in { int a; }; struct left { int l; }; struct right { int r; }; struct out : in, left, right {} v;";
    let (_, run) = compare(
        ["g++ -x c++"; 2],
        old,
        &old.replace("int a;", "int a, b;").replace("left, right", "right, left"),
    );
    assert!(run.stdout.contains("(base left) moved from 4 to 12"), "{run:?}");
    let old = "struct in { int a; }; struct out { in x; /* functions */ } v;";
    for (inner, outer, breaks) in
        [("int a, b;", "~out() {}", "2 layout breaks"), ("int a; ~in() {}", "", "1 layout break")]
    {
        let (_, run) =
            compare(["g++ -x c++"; 2], old, &old.replace("int a;", inner).replace("/* functions */", outer));
        assert!(run.stdout.contains(breaks), "{run:?}");
    }
}

#[test]
fn all_that_holds_a_grown_type_is_its_effect() {
    let classes = "struct In { char a[3]; }; struct Empty {}; struct Face { virtual void f() {} };
        struct Plain : Empty, In { short s; int bits : 3, more : 7; char last : 2; } plain;
        struct Dynamic : In, Face { char c; In two[2]; } dynamic;
        struct Shared : virtual In, virtual Face { char c; } shared;
        struct Rows { char c; struct { In in; short s; } rows[3]; union { struct { int q, r; }; struct { In in; char c; } p; }; } rows;
        struct Gap { In in; long long : 64; char c; } gap;";
    let windows = "clang++-19 --target=x86_64-pc-windows-msvc -gcodeview -c -fstandalone-debug -x c++";
    for compiler in ["g++ -x c++", "clang++-19 -fstandalone-debug -x c++", windows] {
        let changes = ["char a[11];", "long long a[2];"].map(|to| ("char a[3];", to, 1, "1 layout break"));
        assert_verdicts(compiler, classes, &changes);
    }
    let undefined = "struct Far { virtual ~Far(); long n; }; struct In { int a[2]; };
        struct Before { In in; Far far; char c; } before; struct After : Far { In in; } after;
        struct Both { In in; Before before; } both;";
    assert_verdicts("g++ -c -x c++", undefined, &[("a[2]", "a[3]", 1, "1 layout break")]);
    let source = "pub struct In([u32; 3]); pub struct Out(u8, In, u64); pub struct Maybe(Option<In>, u8);
        pub enum Tagged { A(In, u8), B(u16, u64), C } pub enum Niched { A(In, bool), B(u16), C }";
    let scratch = Scratch::with("old.rs", source);
    scratch.write("new.rs", source.replace("; 3]", "; 7]"));
    assert_eq!(Vec::from_iter(changed_types(&scratch, "old.rs", "new.rs").into_keys()), ["source::In"]);
}

#[test]
fn a_type_is_blamed_only_for_its_share_of_a_static_or_a_frame() {
    let old = "struct in { int a[4]; }; struct other { int o[4]; }; struct in steady[4], more[4], fewer[40]; void use(void *, void *);
        void only(void) { struct in x; char b[16]; use(&x, b); }
        void mixed(void) { struct in x; char buffer[16]; use(&x, buffer); }
        void two(void) { struct in x; struct other y; use(&x, &y); }";
    let edits = [
        ("a[4]", "a[12]"),
        ("o[4]", "o[20]"),
        ("more[4]", "more[8]"),
        ("fewer[40]", "fewer[4]"),
        ("buffer[16]", "buffer[1024]"),
    ];
    let new = edits.iter().fold(old.to_owned(), |source, (from, to)| source.replace(from, to));
    for compiler in ["gcc -x c", "clang-19 -O2 -x c"] {
        let (scratch, run) = compare([compiler; 2], old, &new);
        assert!(run.stdout.contains("more (.bss) by 128 of its 320"), "{run:?}");
        let answer: Value =
            serde_json::from_str(&scratch.run(&["diff", "old.so", "new.so", "--json"]).stdout).unwrap();
        let shares = |owner: &Value| {
            let rows = items(&owner["statics"]).iter().chain(items(&owner["frames"]));
            let mut rows: Vec<_> =
                rows.map(|row| format!("{} {}", row["name"].as_str().unwrap(), row["share"])).collect();
            rows.sort();
            rows
        };
        let of = |name| shares(find(&answer["types"], "name", name));
        assert_eq!(of("in"), ["mixed 32", "more 128", "only null", "steady null", "two 32"], "{compiler}");
        assert_eq!(of("other"), ["two 64"], "{compiler}");
        assert_eq!(shares(&answer), ["fewer null", "mixed null", "more null"], "{compiler}");
    }
}

#[test]
fn what_happens_to_a_base_is_said_as_it_is() {
    let old = "struct b { long a; char c; }; struct d : b { char e; } v; struct far : b { long l; } w;
        struct one { int n; }; struct face : one { virtual void f() {} } x;";
    for compiler in ["g++ -x c++", "clang++-19 -fstandalone-debug -x c++"] {
        let reused = "the tail padding of (base b) is now reused, so e moves back by 7\n";
        assert_verdicts(
            compiler,
            old,
            &[
                ("face : one", "face : virtual one", 1, "(base one) is now virtual\n"),
                ("char c;", "char c = 0;", 1, reused),
                ("char c;", "char c; b() {}", 1, reused),
                ("char c;", "char c; b() {}", 1, "1 layout break"),
            ],
        );
        let old = old.replace("char c;", "char c; b() {}");
        let filled =
            ("char c;", "char c, n;", 1, "(base b) resized from 9 bytes to 10 bytes, so e moves by 1");
        assert_verdicts(compiler, &old, &[filled]);
        assert_verdicts(
            compiler,
            &old.replace("char e;", "int e;"),
            &[("char c;", "char c, n;", 0, "n added at 9")],
        );
    }
}
