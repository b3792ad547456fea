//! Live processes, which each test starts and ends itself.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::{assert_workers, built, column};
use crate::support::Scratch;

/// `workers.c`, waiting for input.
struct Workers {
    child: Child,
    output: BufReader<ChildStdout>,
    pid: String,
    printed: String,
}

impl Workers {
    fn start(scratch: &Scratch) -> Self {
        Self::start_in(scratch, 'S')
    }

    fn start_in(scratch: &Scratch, state: char) -> Self {
        let mut command = Command::new(scratch.path("program"));
        let mut child =
            command.env("SECRET", "hunter2").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        while !printed.ends_with("ready\n") {
            assert_ne!(output.read_line(&mut printed).unwrap(), 0);
        }
        let workers = Self { pid: child.id().to_string(), child, output, printed };
        workers.await_state(state);
        workers
    }

    fn status(&self, key: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
    }

    fn await_state(&self, state: char) {
        let is_reached = |_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            self.status("State:").starts_with(state)
        };
        assert!((0..6000).any(is_reached), "it is {}", self.status("State:"));
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_waiting_process_waits_on() {
    let scratch = built("workers.c", "gcc");
    let mut workers = Workers::start(&scratch);
    // Its file is no longer at its path.
    scratch.sh("rm program && cp /bin/sh program");
    let command = ["show", "--pid", &workers.pid];
    assert_workers(&scratch, &command, &workers.printed);
    assert!(column(&scratch.json(&command)["threads"][0]["frames"], "function").contains(&"wait_for_input"));
    assert_eq!(workers.status("TracerPid:"), "0");

    // A stop alone makes epoll_wait return -1.
    workers.child.stdin.take().unwrap().write_all(b"\n").unwrap();
    let mut rest = String::new();
    workers.output.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "woken 1\n");
}

#[test]
fn a_stopped_process_stays_stopped_and_keeps_its_signals() {
    let scratch = built("workers.c", "gcc");
    let workers = Workers::start(&scratch);
    scratch.sh(&format!("kill -STOP {}", workers.pid));
    workers.await_state('T');
    scratch.sh(&format!("kill -USR1 {}", workers.pid));
    let pending = workers.status("ShdPnd:");
    assert_ne!(u64::from_str_radix(&pending, 16).unwrap(), 0);

    assert!(scratch.text(&["show", "--pid", &workers.pid, "ring->id"]).starts_with("ring->id = 1"));
    workers.await_state('T');
    assert_eq!(workers.status("ShdPnd:"), pending);
}

#[test]
fn a_process_that_has_ended_is_an_error() {
    let mut child = Command::new("true").spawn().unwrap();
    // Until it is waited for, its number is no other process's.
    while !fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap().contains("zombie") {
        std::thread::yield_now();
    }
    let run = Scratch::new().run(&["show", "--pid", &child.id().to_string()]);
    child.wait().unwrap();
    assert!(run.status == 2 && run.stderr.contains("there is no running process"), "{run:?}");
}

/// While its report waits in a pipe, and when memlens is then ended, nothing is traced.
#[test]
fn a_thread_that_would_not_stop_is_let_go_before_the_report_is_printed() {
    let source = "#include <pthread.h>\n#include <stdio.h>\n#include <unistd.h>\nchar much[1 << 18];\n\
        void *idle(void *unused) { pause(); }\n\
        int main(void) { pthread_t other; pthread_create(&other, 0, idle, 0);\n\
            if (!vfork()) { write(1, \"ready\\n\", 6); _exit(read(0, much, 1)); } pause(); }";
    let scratch = Scratch::with("a.c", source);
    scratch.sh("gcc -g a.c -o program");
    let mut workers = Workers::start_in(&scratch, 'D');
    let mut command = scratch.command(&["show", "--pid", &workers.pid, "much", "--all", "--json"]);
    let mut memlens = command.stdout(Stdio::piped()).spawn().unwrap();
    memlens.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    drop(workers.child.stdin.take());
    workers.await_state('S');
    assert_eq!(workers.status("TracerPid:"), "0");
    memlens.kill().and_then(|()| memlens.wait()).unwrap();
}

#[test]
fn a_process_runs_on_whenever_memlens_is_ended() {
    let scratch = built("workers.c", "gcc");
    let workers = Workers::start(&scratch);
    for signal in ["TERM", "HUP", "KILL"] {
        let mut memlens =
            scratch.command(&["show", "--pid", &workers.pid]).stdout(Stdio::null()).spawn().unwrap();
        // SIGKILL cannot be put off until the threads have stopped, after which memlens opens their memory.
        let folder = format!("/proc/{}/fd", memlens.id());
        let reads_memory = || {
            let mut open = fs::read_dir(&folder).into_iter().flatten().flatten();
            open.any(|file| fs::read_link(file.path()).is_ok_and(|path| path.ends_with("mem")))
        };
        let is_time = || if signal == "KILL" { reads_memory() } else { workers.status("TracerPid:") != "0" };
        while !is_time() && memlens.try_wait().unwrap().is_none() {}
        // Until it is waited for, its number is its own.
        if memlens.try_wait().unwrap().is_none() {
            scratch.sh(&format!("kill -{signal} {}", memlens.id()));
        }
        memlens.wait().unwrap();
        workers.await_state('S');
        assert_eq!(workers.status("TracerPid:"), "0");
    }
}
