//! The flags and the outputs of the commands about recordings.

use super::run_source;
use crate::support::Scratch;

#[test]
fn flags_that_can_do_nothing_are_refused_first() {
    let (scratch, _) = run_source("run.c", "int puts(const char *);\nint main(void) { puts(\"ran\"); }", &[]);
    for (arguments, status) in [
        ("run run.c -o new/", 125),
        ("run run.c -o new/.", 125),
        ("run run.c --json", 125),
        ("--json run run.c", 125),
        ("view run.mlrec -o new/", 2),
        ("view run.mlrec --max-steps 0", 2),
        ("show run.mlrec --steps 0", 2),
        ("show run.mlrec --steps 2..2", 2),
        ("man --json", 2),
    ] {
        let run = scratch.run(&arguments.split(' ').collect::<Vec<_>>());
        assert!(run.status == status && run.stdout.is_empty(), "{arguments}: {run:?}");
    }
    assert!(!scratch.path("new.partial").exists());
}

#[test]
fn an_output_is_written_through_a_link() {
    let scratch = Scratch::with("run.c", "int main(void) {}");
    scratch.sh("mkdir kept && ln -s kept/own.mlrec link.mlrec && ln -s kept/own.html link.html");
    // The links lead nowhere at first.
    for _ in 0..2 {
        assert_eq!(scratch.run(&["run", "run.c", "-o", "link.mlrec"]).status, 0);
        scratch.text(&["view", "kept/own.mlrec", "-o", "link.html"]);
        scratch.sh("test -L link.mlrec && test -L link.html && rm kept/own.html && touch kept/own.html");
    }
}
