//! Pointers and handles that have outlived their blocks, and the types of blocks that are hard to tell.

use serde_json::Value;

use crate::support::{Scratch, items};

fn recorded(name: &str, source: &str) -> Scratch {
    let scratch = Scratch::with(name, source);
    let run = scratch.run(&["run", name, "-o", "run.mlrec"]);
    assert_eq!(run.status, 0, "{run:?}");
    scratch
}

fn value(scratch: &Scratch, when: &str, query: &str) -> Value {
    scratch.json(&["show", "run.mlrec", "--at", when, query])["values"][0].clone()
}

#[test]
fn a_pointer_says_if_it_is_older_than_its_block() {
    let source = "#include <stdlib.h>\nint main(void) {
        int *old = malloc(4), *again = old; void *aligned = old;
        free(old);
        posix_memalign(&aligned, 16, 4);
        int *new = again = aligned;
        int *resized = realloc(new, 8);
        return old != resized;
    }";
    let scratch = recorded("a.c", source);
    let notes = ["old", "again", "aligned", "new", "resized"]
        .map(|name| value(&scratch, "a.c:8", name)["note"].clone());
    assert_eq!(notes[0], "set while heap#1 was still there");
    assert!(notes[1..].iter().all(Value::is_null), "{notes:?}");
}

#[test]
fn a_dropped_vector_gives_no_length_to_the_next_block_at_its_address() {
    let source = "fn main() {
        let mut v: Vec<i32> = Vec::with_capacity(4);
        v.extend([1, 2]); v.pop();
        let place = v.as_ptr();
        drop(v);
        let b: Box<[i32]> = Box::new([10, 20, 30, 40]);
        assert_eq!(b.as_ptr(), place);
    }";
    let scratch = recorded("a.rs", source);
    let (popped, live) = (value(&scratch, "a.rs:5", "v[1]"), value(&scratch, "a.rs:7", "b[2]"));
    assert_eq!([&popped["value"], &popped["state"], &popped["note"]], ["2", "spare", "past the length of v"]);
    assert!(live["value"] == "30" && live["state"].is_null() && live["note"].is_null(), "{live}");
}

#[test]
fn owners_are_not_counted_in_a_freed_block() {
    let source = "#include <memory>\nint main() {
        std::weak_ptr<int> weak = std::shared_ptr<int>(new int);
        auto shared = std::make_shared<int>(5);
        return 0;
    }";
    let scratch = recorded("a.cc", source);
    let counts = |when, name| value(&scratch, when, name)["pointers"][0]["handle"].clone();
    assert_eq!([counts("a.cc:5", "shared"), counts("a.cc:5", "weak")], ["1 owner", "0 owners and 1 weak"]);
    assert_eq!(counts("end", "shared"), "");
}

#[test]
fn a_deque_and_a_short_lived_pointer_give_their_blocks_a_type() {
    let last_type = |scratch: &Scratch, when| {
        let heap = &scratch.json(&["show", "run.mlrec", "--at", when])["heap"];
        items(heap).last().unwrap()["contents"]["type"].as_str().unwrap_or_default().to_owned()
    };
    let source = "fn main() {
        let mut queue = std::collections::VecDeque::with_capacity(4);
        queue.push_back(1000i32);
        assert_eq!(queue.capacity(), 4);
    }";
    assert_eq!(last_type(&recorded("a.rs", source), "a.rs:4"), "[i32; 4]");
    let source = "#include <stdlib.h>\nint main(void) {\nint *a = malloc(4); *a = 1; free(a);\nreturn 0; }";
    assert_eq!(last_type(&recorded("a.c", source), "a.c:4"), "int");
}
