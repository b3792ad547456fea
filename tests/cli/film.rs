//! What `memlens view` embeds of a recording.

use std::fs;

use serde_json::Value;

use crate::support::{Scratch, find, items, repository};
use crate::view::data;

/// The film of a page.
fn film(scratch: &Scratch, page: &str) -> Value {
    let data = data(scratch, page);
    let block = &data[data.find("{\"film\":").unwrap()..];
    serde_json::Deserializer::from_str(block).into_iter::<Value>().next().unwrap().unwrap()["film"].take()
}

/// The rows of one of a film's panes, at a moment that counts from its first.
fn rows<'f>(film: &'f Value, pane: &str, moment: u64) -> Vec<&'f Value> {
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let mut start = 0;
    let begun = items(&film[pane]["gaps"]).iter().take_while(|gap| {
        start += gap.as_u64().unwrap();
        start <= moment
    });
    let cards = items(&film["panes"][number(&film[pane]["values"][begun.count() - 1])]);
    let rows = cards.iter().flat_map(|card| items(&film["cards"][number(card)]["rows"]));
    rows.map(|row| &film["rows"][number(row)]).collect()
}

/// Cards are kept from step to step in a long run, and `show` works each moment out afresh.
#[test]
fn a_window_of_a_long_run_agrees_with_show() {
    for (program, flags) in
        [("sorting.c", "-O0"), ("sorting.c", "-Og"), ("sorting.c", "-O2"), ("renaming.c", "-O0")]
    {
        let scratch = Scratch::with("a.c", fs::read(repository("tests/programs").join(program)).unwrap());
        scratch.run(&["run", "a.c", "--flags", flags, "--max-steps", "5000"]);
        let written = scratch.json(&["view", "a.mlrec", "--at", "4000", "--max-steps", "200"]);
        let sentence = find(&written["parts"], "noun", "step")["sentence"].as_str().unwrap();
        assert!(sentence.starts_with("steps 3,900 to 4,100 of 5,000: --at"), "{sentence}");
        let (film, mut compared) = (film(&scratch, "a.html"), 0);
        for moment in (0..=200).step_by(11) {
            let shown = scratch.json(&["show", "a.mlrec", "--at", &(3900 + moment).to_string()]);
            let drawn = [rows(&film, "stack", moment), rows(&film, "statics", moment)].concat();
            let frames = items(&shown["threads"][0]["frames"]);
            let variables = frames.iter().flat_map(|frame| items(&frame["variables"]));
            for variable in variables.chain(items(&shown["statics"])).filter(|each| each["state"].is_null()) {
                let is_same =
                    |row: &&Value| ["name", "value", "bytes"].iter().all(|key| row[key] == variable[key]);
                assert!(
                    drawn.iter().any(is_same),
                    "{flags}, moment {moment}: {variable} is not in {drawn:?}"
                );
                compared += 1;
            }
        }
        assert!(compared > 40, "{flags}: {compared}");
    }
}

#[test]
fn environment_values_are_absent() {
    let source = "#include <stdlib.h>\nint main(void) { char *p = getenv(\"PLANTED\"); return !p; }";
    let scratch = Scratch::with("a.c", source);
    assert!(scratch.command(&["run", "a.c"]).env("PLANTED", "swordfish").output().unwrap().status.success());
    scratch.text(&["view", "a.mlrec"]);
    let data = data(&scratch, "a.html");
    assert!(data.contains("$PLANTED") && !data.contains("swordfish") && !data.contains("73776f7264"));
}

#[test]
fn a_recording_s_source_can_be_left_out_and_a_moment_must_exist() {
    let scratch = Scratch::with_lesson("one_int.c");
    scratch.run(&["run", "one_int.c"]);
    scratch.text(&["view", "one_int.mlrec"]);
    assert!(data(&scratch, "one_int.html").contains("int a = 5;"));
    scratch.text(&["view", "one_int.mlrec", "--no-source", "--max-steps", "1"]);
    assert!(!data(&scratch, "one_int.html").contains("int a = 5;"));
    assert_eq!(scratch.run(&["view", "one_int.mlrec", "--at", "99"]).status, 1);
    assert_eq!(scratch.run(&["view", "one_int.c", "--at", "main"]).status, 2);
}

#[test]
fn the_place_of_a_saved_register_is_named_before_it_is_filled() {
    let scratch = Scratch::with_lesson("one_int.c");
    scratch.run(&["run", "one_int.c"]);
    scratch.text(&["view", "one_int.mlrec"]);
    let film = film(&scratch, "one_int.html");
    let name = |moment| rows(&film, "stack", moment)[1]["name"].clone();
    assert_eq!([name(0), name(1)], ["(for saved rbp)", "saved rbp"]);
}

/// A moment inherits its callers and the paths to its blocks, and `show --steps` works each out afresh.
#[test]
fn the_steps_of_a_long_run_are_worded_as_show_lists_them() {
    let source = "#include <stdlib.h>
        struct node { struct node *next; long count; } head;
        __attribute__((noinline)) void bump(unsigned long at) { ++((struct node *)at)->count; }
        int main(void) {
            unsigned long a = (unsigned long)calloc(1, sizeof head), b = (unsigned long)calloc(1, sizeof head);
            for (int round = 0; round < 400; round++) {
                head.next = (struct node *)(round & 1 ? a : b);
                head.next->next = (struct node *)(round & 1 ? b : a);
                bump(a), bump(b), bump(a);
            }
        }";
    for flags in ["-O0", "-O1"] {
        let scratch = Scratch::with("a.c", source);
        scratch.run(&["run", "a.c", "--flags", flags]);
        scratch.text(&["view", "a.mlrec", "--at", "3000", "--max-steps", "600"]);
        let mut alone =
            scratch.command(&["view", "a.mlrec", "--at", "3000", "--max-steps", "600", "-o", "b.html"]);
        assert!(alone.env("RAYON_NUM_THREADS", "1").output().unwrap().status.success());
        assert!(scratch.read("a.html") == scratch.read("b.html"), "{flags}");
        let film = film(&scratch, "a.html");
        let text = |place: &Value| film["changes"][place.as_u64().unwrap() as usize][2].clone();
        let worded: Vec<Vec<_>> =
            items(&film["did"]).iter().map(|did| items(did).iter().map(text).collect()).collect();
        let shown = scratch.json(&["show", "a.mlrec", "--steps", "2700..3300"]);
        let texts =
            |step: &Value| items(&step["changes"]).iter().map(|change| change["text"].clone()).collect();
        assert_eq!(worded, items(&shown["trace"]).iter().map(texts).collect::<Vec<Vec<_>>>(), "{flags}");
        for path in ["head.next->count = ", "head.next->next->count = "] {
            assert!(
                worded.iter().flatten().any(|text| text.as_str().unwrap().starts_with(path)),
                "{flags}: {path}"
            );
        }
    }
}

/// The callee changes where its caller returns to, and none of the registers by which that caller is known.
#[test]
fn a_caller_s_frames_follow_a_write_to_its_return_address() {
    let source = "void *volatile *slot;
        void inner(void) { void *kept = *slot; *slot = 0; *slot = kept; }
        void outer(void) { slot = (void **)__builtin_frame_address(0) + 1; inner(); }
        int main(void) { for (int round = 0; round < 200; round++) outer(); }";
    let scratch = Scratch::with("a.c", source);
    scratch.run(&["run", "a.c"]);
    scratch.text(&["view", "a.mlrec", "--at", "3000", "--max-steps", "40"]);
    let (film, mut seen) = (film(&scratch, "a.html"), Vec::new());
    for moment in 0..=40 {
        let shown = scratch.json(&["show", "a.mlrec", "--at", &(2980 + moment).to_string()]);
        let has_main = items(&shown["threads"][0]["frames"]).iter().any(|frame| frame["function"] == "main");
        assert_eq!(
            rows(&film, "stack", moment).iter().any(|row| row["name"] == "round"),
            has_main,
            "{moment}"
        );
        seen.push(has_main);
    }
    assert!(seen.contains(&true) && seen.contains(&false));
}
