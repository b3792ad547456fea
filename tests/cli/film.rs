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
