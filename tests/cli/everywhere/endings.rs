//! Interrupts, full disks and closed pipes: the status is true, and nothing is left behind.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use crate::support::Scratch;

const MEMLENS: &str = env!("CARGO_BIN_EXE_memlens");

fn builds() -> Scratch {
    let scratch = Scratch::with("a.c", "struct s { MORE int i; } g; int main(void) { return g.i; }");
    scratch.write("memlens.toml", "[check.frames]\nmain = 1\n");
    scratch.sh("gcc -g -DMORE= a.c -o app && gcc -g '-DMORE=long l;' a.c -o new && mkdir temporary");
    scratch
}

/// A stand-in for a tool, which starts a process of its own and then sends a signal to memlens alone.
fn stand_in(scratch: &Scratch, name: &str, signal: &str) {
    scratch.write(
        name,
        format!(
            "#!/bin/sh\ncase $0 in *cargo) ;; *) mktemp;; esac\nsleep 60 &\necho $$ $! >\"$PIDS\"\nkill -{signal} $(cat \"$PIDS.memlens\")\nwait\n"
        ),
    );
    scratch.sh(&format!("chmod +x {name}"));
}

#[test]
fn an_interrupt_leaves_no_folder_and_no_process() {
    let scratch = Scratch::with("project/Cargo.toml", "");
    scratch.sh("mkdir temporary");
    for (signal, number, words, tool) in [
        ("INT", 2, "layout -e int --cc bin/gcc", "bin/gcc"),
        ("TERM", 15, "map -e 'fn main() {}' --cc bin/rustc", "bin/rustc"),
        ("HUP", 1, "demo list", "bin/gcc"),
        ("TERM", 15, "layout project", "bin/cargo"),
    ] {
        stand_in(&scratch, tool, signal);
        let line = format!(
            "echo $$ >$PIDS.memlens; PATH=$PWD/bin:$PATH exec env --default-signal '{MEMLENS}' {words}"
        );
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &line]).current_dir(scratch.path("")).env_remove("CARGO");
        command.env("PIDS", scratch.path("pids")).env("TMPDIR", scratch.path("temporary"));
        let ended = command.output().unwrap();
        assert_eq!((ended.status.signal(), &*ended.stderr), (Some(number), &[][..]), "{words}: {ended:?}");
        assert_eq!(scratch.sh("ls -A temporary"), "", "{words}");
        for pid in scratch.sh("cat pids && rm pids").split_whitespace() {
            assert!(!Path::new("/proc").join(pid).exists(), "{words}: {pid} still runs");
        }
    }
}

#[test]
fn a_signal_that_is_ignored_stays_so() {
    let scratch = Scratch::with("cc.sh", "kill -HUP $PPID; exec gcc \"$@\"");
    assert!(scratch.sh(&format!("nohup '{MEMLENS}' layout -e 'int a;' --cc 'sh cc.sh'")).contains("4 bytes"));
}

#[test]
fn a_full_disk_is_an_error_and_a_closed_pipe_changes_nothing() {
    let scratch = builds();
    for (line, status) in [
        ("app", 0),
        ("layout app s absent", 1),
        ("map app --json", 0),
        ("asm app --all", 0),
        ("diff app new", 1),
        ("check app", 1),
        ("schema layout", 0),
        ("completions bash", 0),
        ("man", 0),
        ("--help", 0),
        ("--version", 0),
    ] {
        let status_with = |output: Stdio| {
            scratch
                .command(&line.split(' ').collect::<Vec<_>>())
                .stdout(output)
                .output()
                .unwrap()
                .status
                .code()
        };
        assert_eq!(status_with(File::create("/dev/full").unwrap().into()), Some(2), "{line}");
        let closed = std::io::pipe().unwrap().1;
        assert_eq!(status_with(closed.into()), Some(status), "{line}");
    }
}

#[test]
fn a_file_is_written_whole_or_not_at_all() {
    let scratch = builds();
    scratch.text(&["view", "app"]);
    scratch.text(&["man", "-o", "."]);
    let everything = || scratch.sh("find . -type f | sort | xargs cksum");
    let before = everything();
    for words in [
        "view app",
        "diff app new -o diff.html",
        "check app --init --config other.toml",
        "demo list --source",
        "demo list --bundled",
        "man -o .",
    ] {
        let said = scratch.sh(&format!("ulimit -f 0; '{MEMLENS}' {words} 2>&1; echo $?"));
        assert!(said.contains("cannot write") && said.ends_with("\n2\n"), "{words}: {said}");
        assert_eq!(everything(), before, "{words}");
    }
}

#[test]
fn a_page_never_takes_the_place_of_what_was_read() {
    let scratch = Scratch::with("a.c", "#include \"empty.h\"\nstruct s { int i; } g;");
    let page = "<!doctype html>mine";
    scratch.write("site.rs", "fn main() { print!(\"{}\", include_str!(\"site.html\")); }");
    scratch.write("site.html", page);
    scratch.sh("touch empty.h memlens.toml && ln -s empty.h link.html");
    for line in [
        "view a.c -o empty.h",
        "view a.c -o link.html",
        "diff a.c a.c -o empty.h",
        "diff a.c a.c -o memlens.toml",
        "view site.rs",
    ] {
        let run = scratch.run(&line.split(' ').collect::<Vec<_>>());
        assert!(run.status == 2 && run.stderr.contains("is an input"), "{line}: {run:?}");
    }
    assert_eq!(fs::read_to_string(scratch.path("site.html")).unwrap(), page);
    assert_eq!(scratch.sh("cat empty.h memlens.toml"), "");
}

#[test]
fn a_refused_page_says_what_is_in_its_way() {
    let scratch = Scratch::with("a.c", "int main(void) {}");
    scratch.write("Cargo.toml", "[package]\nname = \"p\"\nedition = \"2021\"\n");
    scratch.write("src/main.rs", "mod empty; fn main() {}");
    scratch.sh("gcc -g a.c -o app && cp app app2 && ln app linked && touch src/empty.rs");
    for (line, cause) in [
        ("view app -o /dev/null", "is not a regular file"),
        ("view app -o linked", "is an input"),
        ("diff app app2 -o app2", "is an input"),
        ("view . -o Cargo.toml", "is an input"),
        ("view . -o src/empty.rs", "is an input"),
        ("view app -o app2", "is not a web page"),
        ("view app -o -", "standard output"),
        ("diff app app2 -o -", "standard output"),
        ("demo list --source -o -", "standard output"),
    ] {
        let run = scratch.run(&line.split(' ').collect::<Vec<_>>());
        assert!(
            run.status == 2 && run.stderr.contains(cause) && !run.stderr.contains("remove"),
            "{line}: {run:?}"
        );
    }
}

#[test]
fn a_replaced_page_keeps_its_permissions() {
    let scratch = Scratch::with("a.c", "int g;");
    for mode in ["600", "664"] {
        scratch.sh(&format!(": >a.html && chmod {mode} a.html"));
        scratch.text(&["view", "a.c"]);
        assert_eq!(scratch.sh(&format!("find a.html -perm {mode} -size +1")), "a.html\n");
    }
}
