//! A word is said only of what it is true of, and one thing has one spelling.

use crate::support::{Scratch, items};

#[test]
fn only_a_container_itself_is_a_handle() {
    let source = "#include <vector>
        using std::vector;
        int f(vector<int> &reference, vector<int> *pointer) {
            vector<int> own, row[2]; vector<vector<int>> nested;
            vector<int>::size_type size = 0; vector<int>::iterator at = own.begin();
            return size;
        }";
    let text = Scratch::with("a.cc", source).text(&["frame", "a.cc", "f"]);
    let noted = text.lines().filter(|line| line.contains("a handle"));
    let mut names: Vec<_> = noted.filter_map(|line| line.split_whitespace().nth(1)).collect();
    names.sort_unstable();
    assert_eq!(names, ["nested", "own"], "{text}");
}

#[test]
fn a_long_name_is_cut_with_one_mark() {
    let name = "long".repeat(30);
    let scratch =
        Scratch::with("a.c", format!("int {name}; int f{name}(void) {{ return 0; }} int main() {{}}"));
    scratch.sh("gcc -g a.c -o app");
    let text = scratch.text(&["app"]);
    assert!(text.matches('…').count() >= 2 && !text.contains("..."), "{text}");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_rust_program_is_told_of_in_its_own_terms() {
    let source = "struct Pair(u32, u32);
        struct Tally { first: u64, sum: u64 }
        fn bump(sum: &mut u64) { *sum += 1 }
        fn add(tally: &mut Tally) { bump(&mut tally.sum) }
        fn main() {
            let mut v = Vec::with_capacity(3);
            v.push(Pair(1, 2)); v.push(Pair(3, 4)); v.pop();
            let t = 1; let mut t = Tally { first: t, sum: 0 };
            add(&mut t);
        }";
    let scratch = Scratch::with("a.rs", source);
    let summary = scratch.run(&["run", "a.rs"]).stderr;
    assert!(summary.contains("such as v and t\n"), "{summary}");
    let show = |words: &[&str]| scratch.text(&[&["show", "a.mlrec", "--at", "a.rs:9"], words].concat());
    let heap = show(&["--only", "heap"]);
    let row = heap.lines().find(|line| line.contains("[Pair; 3]")).unwrap();
    assert!(row.contains("[Pair(1, 2), Pair(3, 4), ") && row.ends_with("(v has length 1)"), "{heap}");
    let popped = show(&[&format!("{}[1]", row.split_whitespace().next().unwrap())]);
    assert!(popped.contains("= Pair(3, 4) (past the length of v)"), "{popped}");
    assert!(show(&["v[0]"]).contains("  .1  u32"));
    let uses = scratch.text(&["uses", "a.rs", "Tally.sum"]);
    assert!(uses.contains("its address taken once.") && !uses.contains("int *"), "{uses}");
}

#[test]
fn a_vector_that_was_moved_from_hides_no_element() {
    let source = "fn main() {
            let mut v: Vec<u32> = Vec::with_capacity(2); v.push(1);
            let mut map = std::collections::HashMap::from([(0, v)]);
            map.get_mut(&0).unwrap().push(77);
            drop(map);
        }";
    let scratch = Scratch::with("a.rs", source);
    scratch.run(&["run", "a.rs"]);
    let heap = scratch.text(&["show", "a.mlrec", "--at", "a.rs:5", "--only", "heap"]);
    assert!(heap.contains("[1, 77]"), "{heap}");
}

#[test]
fn map_ranks_the_statics_that_are_named() {
    let scratch = Scratch::with("a.c", "char x_small[2], x_large[8], x_middle[4], other[64];");
    let ranked = scratch.json(&["map", "a.c", "x_*", "--top", "2"]);
    let names: Vec<_> = items(&ranked["variables"]).iter().map(|each| &each["name"]).collect();
    assert_eq!(names, ["x_large", "x_middle"]);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_place_in_memory_is_dim_in_every_command() {
    let scratch =
        Scratch::with("a.c", "int g = 1;\nvoid f(void) {}\nint main(void) {\n char c = 1;\n f();\n}\n");
    scratch.text(&["run", "a.c"]);
    for (line, places) in [
        (&["frame", "a.c", "main"][..], &["rbp-0x", "<- rsp"][..]),
        (&["show", "a.mlrec", "--at", "a.c:5"], &["0x7f", "<- rsp"]),
        (&["map", "a.c"], &["0x4"]),
    ] {
        let output = scratch.command(line).env("CLICOLOR_FORCE", "1").output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(places.iter().all(|place| text.contains(&format!("\x1b[2m{place}"))), "{text}");
    }
}
