//! Signals for the program and for memlens, and outputs that fail.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use memlens_model::Process;
use memlens_process::replay::{Ending, Recording};

use super::{MEMLENS, record, with_program};
use crate::support::Scratch;

const WAITING: &str = "#include <signal.h>\n#include <stdio.h>\n#include <unistd.h>\n\
    void leave(int number) { _exit(7); }\n\
    void rest(int number) { puts(\"resting\"); signal(number, SIG_DFL); raise(number); }\n\
    int main(void) { signal(SIGINT, leave); signal(SIGTSTP, rest); dprintf(1, \"up\\n\"); getchar(); }";

#[test]
fn the_program_takes_signals_and_ends_as_it_does_alone() {
    let scratch = with_program("signals.c");
    scratch.sh("gcc -g signals.c -o built");
    let recorded = |what| {
        scratch.sh("cp built program");
        record(&scratch, "", what)
    };
    assert_eq!(super::printed(&recorded("ignored")), "1\n1\n-1\n");
    assert_eq!(recorded("exec").ending(), Ending::Replaced);
    for (what, number) in [("queued", 35), ("stopped", 15), ("killed", 9), ("killed", 9)] {
        assert!(
            matches!(recorded(what).ending(), Ending::Killed(signal) if signal.number == number),
            "{what}"
        );
    }
    let named = recorded("named");
    let end = named.moment(named.end()).unwrap();
    assert_eq!(end.snapshot().threads[0].name.as_deref(), Some("a name that is "));
}

#[test]
fn the_terminals_keys_are_the_programs() {
    let scratch = with_program("terminal.c");
    scratch.write("wait.c", WAITING);
    scratch.sh("gcc terminal.c -o terminal -lutil && mkdir temporary");
    let press = |key| scratch.sh(&format!("TMPDIR=$PWD/temporary ./terminal {key} {MEMLENS} run wait.c"));
    assert!(press('c').contains("[status 7]"));
    assert_eq!(Recording::open(&scratch.path("wait.mlrec")).unwrap().ending(), Ending::Exited(7));
    let said = press('z');
    let (before, after) = said.split_once("[stopped]").expect(&said);
    assert!(before.contains("resting") && after.contains("[status 0]"), "{said}");
    assert_eq!(scratch.sh("ls temporary"), "");
}

#[test]
fn ctrl_c_stays_the_programs_on_a_busy_machine() {
    let scratch = with_program("terminal.c");
    scratch.write("wait.c", WAITING);
    scratch.sh("gcc terminal.c -o terminal -lutil && gcc -g wait.c -o wait");
    let press = format!("./terminal c {MEMLENS} run ./wait -o $job.mlrec | grep -o 'status [0-9]*]'");
    let said =
        scratch.sh(&format!("for job in 1 2 3 4; do for turn in $(seq 10); do {press}; done & done; wait"));
    assert_eq!(said, "status 7]\n".repeat(40));
}

#[test]
fn no_second_run_follows_an_interrupt() {
    let scratch = with_program("terminal.c");
    scratch.write("handles.c", WAITING);
    scratch.write("dies.c", WAITING.replace("signal(SIGINT, leave);", ""));
    scratch.sh("gcc terminal.c -o terminal -lutil");
    for (source, status) in [("handles.c", "[status 7]"), ("dies.c", "[status 130]")] {
        let said = scratch.sh(&format!("./terminal c {MEMLENS} run {source} --twice"));
        assert!(said.matches("up\r").count() == 1 && said.contains(status), "{said}");
    }
}

#[test]
fn a_recording_is_told_from_a_program_and_what_it_lacks_is_a_finding() {
    let scratch = Scratch::with("a.c", "int g; int main(void) { g = 1; }");
    scratch.text(&["run", "a.c"]);
    for (line, status, cause) in [
        ("a.mlrec", 2, "is a recording"),
        ("layout a.mlrec item", 2, "is a recording"),
        ("show a.mlrec --at 9999", 1, "step"),
        ("show a.mlrec --frame 99", 1, "no frame 99"),
        ("show a.mlrec --thread 1", 1, "no such thread"),
        ("history a.mlrec g --frame 99", 1, "no frame 99"),
    ] {
        let run = scratch.run(&line.split(' ').collect::<Vec<_>>());
        assert!(run.status == status && run.stderr.contains(cause), "{line}: {run:?}");
    }
    assert!(!scratch.text(&["run", "--help"]).contains("archive"));
}

#[test]
fn a_request_to_stop_leaves_only_the_partial_recording() {
    for (signal, number, more) in [("HUP", 1, &[][..]), ("TERM", 15, &[]), ("TERM", 15, &["--twice"])] {
        let scratch = Scratch::with("wait.c", WAITING);
        scratch.sh("mkdir temporary");
        let mut command = scratch.command(&[&["run", "wait.c"], more].concat());
        command.env("TMPDIR", scratch.path("temporary")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut memlens = command.stderr(Stdio::null()).spawn().unwrap();
        let (mut input, mut output) =
            (memlens.stdin.take().unwrap(), BufReader::new(memlens.stdout.take().unwrap()));
        for _ in more {
            output.read_line(&mut String::new()).unwrap();
            std::io::Write::write_all(&mut input, b"\n").unwrap();
        }
        assert_eq!(output.read_line(&mut String::new()).unwrap(), 3);
        scratch.sh(&format!("kill -{signal} {}", memlens.id()));
        assert_eq!(memlens.wait().unwrap().code(), Some(128 + number));
        // The pipe ends only once the program is gone too.
        assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
        let kept = if more.is_empty() { "wait.mlrec.partial" } else { "wait.mlrec" };
        assert_eq!(scratch.sh("ls -A temporary; ls -A"), format!("temporary\nwait.c\n{kept}\n"));
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_is_an_error() {
    let scratch = Scratch::with_lesson("list.c");
    let closed = |args: &[&str]| {
        let (_, output) = std::io::pipe().unwrap();
        let ended = scratch.command(args).stdout(output).output().unwrap();
        (ended.status.code(), String::from_utf8(ended.stderr).unwrap())
    };
    // The signal is the program's, and its recording is whole.
    assert_eq!(closed(&["run", "list.c"]).0, Some(128 + 13));
    assert_eq!(scratch.sh("ls -A"), "list.c\nlist.mlrec\n");
    for args in
        [&["show", "list.mlrec"][..], &["show", "list.mlrec", "--steps"], &["history", "list.mlrec", "head"]]
    {
        assert_eq!(closed(args), (Some(0), String::new()));
        let said = scratch.sh(&format!("{MEMLENS} {} 2>&1 >/dev/full; echo status $?", args.join(" ")));
        assert!(said.contains("No space left") && said.ends_with("status 2\n"), "{said}");
    }
}

#[test]
fn a_lesson_that_is_stopped_or_does_not_fit_leaves_nothing() {
    let scratch = Scratch::with("slow/gcc", "#!/bin/sh\necho $$ >\"$STARTED\"\nexec sleep 100\n");
    scratch.sh("chmod +x slow/gcc && mkdir temporary && mkfifo started");
    let demo = format!("TMPDIR=$PWD/temporary {MEMLENS} demo list >/dev/null 2>&1");
    for (signal, status) in [("TERM", "143\n"), ("HUP", "129\n")] {
        let said = scratch.sh(&format!(
            "STARTED=$PWD/started PATH=$PWD/slow:$PATH {demo} & read compiler <started; \
             kill -{signal} $!; wait $!; echo $?; test ! -e /proc/$compiler"
        ));
        assert_eq!(said, status);
    }
    assert_eq!(scratch.sh(&format!("ulimit -f 20; {demo}; echo $?")), "2\n");
    assert_eq!(scratch.sh("ls -A temporary; ls -A"), "slow\nstarted\ntemporary\n");
}
