//! Moments of the lessons' recordings.

use super::{assert_values, column, line, recorded};
use crate::support::{Scratch, find, items};

const COMPILERS: [&str; 2] = ["gcc -no-pie", "clang-19"];

fn at(when: &str) -> [&str; 4] {
    ["show", "run.mlrec", "--at", when]
}

#[test]
fn each_kind_of_storage_is_where_the_program_says() {
    for compiler in COMPILERS {
        let scratch = recorded("storage.c", compiler, "");
        let printed = String::from_utf8(scratch.read("printed")).unwrap();
        let address =
            |name: &str| printed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap();
        let (late, in_array) =
            (line(&scratch, "storage.c", "munmap("), line(&scratch, "storage.c", "report(\"local_array\""));
        for (when, query, region) in [
            (&late, "initialised", "data"),
            (&late, "calls", "data"),
            (&late, "zeroed", "bss"),
            (&late, "table", "rodata"),
            (&late, "per_thread", "tls"),
            (&late, "*heap_block", "heap"),
            (&late, "*mapped_block", "mapping"),
            (&in_array, "local_array", "stack"),
            (&line(&scratch, "storage.c", "report(\"*alloca_block\""), "*alloca_block", "stack"),
        ] {
            let value = &scratch.json(&[&at(when)[..], &[query]].concat())["values"][0];
            assert_eq!(
                [&value["address"], &value["region"]],
                [address(query), region],
                "{compiler}: {query}"
            );
        }
        let value = &scratch.json(&[&at(&in_array)[..], &["local_array+5"]].concat())["values"][0];
        assert_eq!([&value["path"], &value["bytes"]], ["local_array[5]", "4c"]);
    }
}

#[test]
fn each_call_has_its_own_frame_and_unwritten_variables_say_so() {
    for compiler in COMPILERS {
        let scratch = recorded("recursion.c", compiler, "");
        let frames = &scratch.json(&at(&line(&scratch, "recursion.c", "return 1;")))["threads"][0]["frames"];
        for (frame, k) in items(frames).iter().zip(["1", "2", "3", "4"]) {
            assert_eq!(column(&frame["variables"], "value"), [k, "(not yet written)"], "{compiler}");
            assert!(
                find(&frame["slots"], "kind", "return_address")["value"]
                    .as_str()
                    .unwrap()
                    .contains("recursion.c:")
            );
        }
        assert_values(&scratch, &at("factorial#3"), &[("k", "2")]);
        assert_values(
            &scratch,
            &at(&(line(&scratch, "recursion.c", "return k *") + "#2")),
            &[("k", "3"), ("below", "2")],
        );
        // The frame pointer has been restored by the last step.
        assert_values(&scratch, &at("end"), &[("result", "24")]);
    }
}

#[test]
fn a_variable_is_unwritten_again_in_each_lifetime_unless_a_library_may_have_written_it() {
    let source = r#"#include <stdio.h>
        int main(void) {
            for (int round = 0; round < 2; round++) {
                int fresh, scanned;
                fresh = round + 5;
                sscanf("0", "%d", &scanned);
                fresh += scanned;
            }
        }"#;
    let scratch = Scratch::with("a.c", source);
    scratch.text(&["run", "a.c", "-o", "run.mlrec"]);
    assert_values(
        &scratch,
        &at("a.c:5#2"),
        &[("round", "1"), ("fresh", "(not yet written)"), ("scanned", "(not yet written)")],
    );
    assert_values(&scratch, &at("a.c:7#2"), &[("fresh", "6"), ("scanned", "0")]);
    // The head of a loop is reached once for each test, and a line without code stands for the next.
    assert_values(&scratch, &at("a.c:3#3"), &[("round", "1")]);
    assert_eq!(scratch.json(&at("a.c:4"))["position"]["line"], 5);
    for (when, reason) in [
        ("a.c:3#4", "only 3 times"),
        ("b.c:3", "is from a.c"),
        ("mian", "did you mean main?"),
        ("9999", "no step 9999"),
    ] {
        let run = scratch.run(&at(when));
        assert!(run.status == 1 && run.stderr.contains(reason), "{when}: {run:?}");
    }
}

#[test]
fn a_block_has_one_type_from_its_allocation_until_after_it_is_freed() {
    let scratch = recorded("list.c", "gcc", "");
    let last = scratch.json(&at("end"));
    let first = &last["heap"][0];
    let (born, steps) = (first["allocated_at"]["step"].as_u64().unwrap(), last["steps"].as_u64().unwrap());
    for step in (born + 1..born + 4).chain((born + 4..steps).step_by(23)) {
        let shown = scratch.json(&at(&step.to_string()));
        let nodes = items(&shown["heap"]).iter().filter(|block| block["size"] == 16);
        assert!(nodes.map(|block| &block["contents"]["type"]).all(|ty| ty == "struct node"), "step {step}");
        assert_eq!(shown["heap_totals"]["leaked"], 0, "step {step}");
    }
    assert_values(&scratch, &at("list.c:17#2"), &[("*fresh", "{.value = 20, .next = ?}")]);
    assert_values(&scratch, &at("end"), &[("head", "@ → heap#3 (freed)")]);
    let text = scratch.text(&["show", "run.mlrec", "&heap#1.next"]);
    assert!(text.contains("field next (+8) of a struct node, in a freed heap block of 16 bytes (heap#1), allocated at list.c:13 and freed at list.c:37"), "{text}");
}

#[test]
fn a_dump_marks_fields_and_padding() {
    let scratch = recorded("sizes.cc", "g++", "");
    let when = line(&scratch, "sizes.cc", "SHOW(row);");
    let members = &scratch.json(&[&at(&when)[..], &["reading"]].concat())["values"][0]["members"];
    assert_eq!(column(members, "name"), ["grade", "", "value", "unit", ""]);
    assert_eq!(column(members, "state"), ["", "padding", "", "", "padding"]);
    assert_eq!(members[2]["bytes"], "4d000000");
    assert_values(
        &scratch,
        &at(&line(&scratch, "sizes.cc", "SHOW(as_char)")),
        &[("as_float", "77.0"), ("pointer", "@ → as_int")],
    );
}

#[test]
fn the_buffer_of_stdout_is_a_librarys_just_after_the_call_that_made_it() {
    let source = "#include <stdio.h>\n#include <stdlib.h>\nint main(void) {\n\
        int *own = calloc(2, 4);\nprintf(\"%d\\n\", *own);\nreturn 0;\n}";
    let scratch = Scratch::with("print.c", source);
    assert_eq!(scratch.run(&["run", "print.c", "-o", "run.mlrec"]).status, 0);
    let heap = &scratch.json(&at("print.c:6"))["heap"];
    assert_eq!(items(heap).iter().map(|block| block["library"] == true).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_vec_is_a_handle_beside_its_block() {
    let scratch = recorded("offsets.rs", "rustc", "");
    assert_values(&scratch, &at(&line(&scratch, "offsets.rs", "let blue: i16")), &[("green", "300")]);
    // rustc describes a function's last variable only in the source as memlens compiles it.
    assert!(!scratch.run(&["run", "offsets.rs", "-o", "run.mlrec"]).stderr.contains("wrote"));
    let sides = &scratch.json(&["show", "run.mlrec", "--at", "offsets.rs:37", "sides"])["values"][0];
    assert_eq!(
        [&sides["value"], &sides["region"], &sides["data"]["region"]],
        ["vec![640, 480]", "stack", "heap"]
    );
    assert_eq!(sides["size"], 24);
}

#[test]
fn steps_list_each_instruction_with_its_changes() {
    let scratch = recorded("one_int.c", "gcc", "");
    let trace = &scratch.json(&["show", "run.mlrec", "--steps"])["trace"];
    assert_eq!(
        column(trace, "text"),
        ["push rbp", "mov rbp, rsp", "mov dword [rbp-4], 5", "mov eax, 0", "pop rbp", "ret"]
    );
    assert_eq!(column(&trace[0]["changes"], "name"), ["saved rbp", "rsp"]);
    assert_eq!(column(&trace[2]["changes"], "text"), ["a = 5"]);
    assert_eq!(column(&trace[3]["changes"], "text"), ["rax = 0 (as eax)"]);
    assert_eq!(
        items(&scratch.json(&["show", "run.mlrec", "--steps", "main..one_int.c:6"])["trace"]).len(),
        2
    );
}

#[test]
fn a_dangling_pointer_gives_no_type_and_nor_do_two_that_disagree() {
    let source = "#include <stdlib.h>\nint main(void) {\nlong *q = malloc(8); free(q);\ndouble *r = malloc(8);\n\
        static struct { long *a; double *b; } s; void *v = malloc(8), *two[] = {v, v};\n\
        int n = sizeof s; __builtin_memcpy(&s, two, n);\n\
        for (int i = 0; i < 99; i++) *r = i;\nreturn 0; }";
    let scratch = Scratch::with("reuse.c", source);
    scratch.run(&["run", "reuse.c"]);
    let values = &scratch.json(&["show", "reuse.mlrec", "--at", "reuse.c:8", "heap#2", "heap#3"])["values"];
    assert_eq!(values[0]["type"], "double");
    assert!(values[1]["type"].is_null(), "{values}");
}

#[test]
fn short_strings_do_not_own_their_block_and_a_vector_ends_at_its_length() {
    let source = "#include <string>\n#include <vector>\nstruct D { int x = 1; std::string s = \"hi\"; };\n\
        int main() { D *ds = new D[2];\nstd::vector<int> v{1, 2, 3}; v.push_back(4);\ndelete[] ds; }";
    let scratch = Scratch::with("own.cc", source);
    scratch.run(&["run", "own.cc"]);
    let shown = scratch.json(&["show", "own.mlrec", "--at", "own.cc:6", "v[3]", "v[4]", "--only", "heap"]);
    assert_eq!(items(&shown["heap"]).iter().filter(|block| block["contents"]["type"] == "D[2]").count(), 1);
    let said = column(&shown["values"], "explanation");
    assert!(said[0].starts_with("element 3") && said[1].starts_with("past the length of v, which is 4"));
}
