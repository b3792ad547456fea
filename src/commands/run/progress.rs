//! A count of steps on a terminal that the program uses too.
//!
//! It is drawn after the cursor, which stays where it is, and is wiped before the program reads or writes. So
//! it never comes between the program's own lines, or over a prompt.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use memlens_report::text::count;

/// How long the program must have left the terminal alone.
const QUIET: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(100);

/// These save the cursor and turn wrapping off, and undo that.
const BEGIN: &str = "\x1b7\x1b[?7l";
const END: &str = "\x1b[?7h\x1b8";
const WIPE: &str = "\x1b[K";

pub struct Progress {
    /// When it is drawn next, unless there is no terminal.
    due: Option<Instant>,
    is_shown: bool,
    /// Whether each standard descriptor is a terminal.
    terminals: [bool; 3],
}

impl Progress {
    pub fn new() -> Self {
        let terminals = [io::stdin().is_terminal(), io::stdout().is_terminal(), io::stderr().is_terminal()];
        let can_draw = terminals[2] && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { due: can_draw.then(|| Instant::now() + QUIET), is_shown: false, terminals }
    }

    pub fn show(&mut self, steps: u64) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            (self.due, self.is_shown) = (Some(Instant::now() + INTERVAL), true);
            draw(&format!("{BEGIN}memlens: recording, {} so far{WIPE}{END}", count(steps, "step")));
        }
    }

    pub fn make_way_for(&mut self, descriptor: usize) {
        if self.terminals[descriptor] {
            self.hide();
        }
    }

    pub fn hide(&mut self) {
        self.due = self.due.map(|_| Instant::now() + QUIET);
        if std::mem::take(&mut self.is_shown) {
            draw(WIPE);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
    }
}

fn draw(text: &str) {
    // A terminal that has gone away is no reason to stop recording.
    let _ = io::stderr().write_all(text.as_bytes());
}
