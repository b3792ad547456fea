//! `memlens INPUT`.

use crate::support::{Scratch, find, items};

#[test]
fn one_screen_has_the_answers_of_the_other_commands() {
    let scratch = Scratch::with_lesson("overflow.c");
    scratch.sh("gcc -g -DGLOBAL overflow.c -o app");
    let overview = scratch.json(&["app"]);
    for (command, list, key, name) in [
        ("layout", "types", "name", "guest"),
        ("map", "variables", "name", "guest"),
        ("frame", "frames", "function", "read_line"),
    ] {
        let whole = scratch.json(&[command, "app", name]);
        assert_eq!(find(&overview[list], key, name)["size"], whole[list][0]["size"], "{command}");
    }
    assert!(scratch.text(&["app"]).lines().count() <= 40);
}

#[test]
fn without_debug_info_it_gives_what_symbols_know() {
    let scratch = Scratch::with_lesson("storage.c");
    scratch.sh("gcc storage.c -o app");
    let overview = scratch.json(&["app"]);
    assert_eq!(find(&overview["variables"], "name", "zeroed")["section"], ".bss");
    assert!(overview["type_count"].is_null() && !items(&overview["frames"]).is_empty());
    assert!(scratch.text(&["app"]).contains("-g"));
}

#[test]
fn a_misspelt_command_is_not_taken_for_a_file() {
    let run = Scratch::new().run(&["layuot", "app"]);
    assert!(run.status == 2 && run.stderr.contains("did you mean layout?"), "{run:?}");
}
