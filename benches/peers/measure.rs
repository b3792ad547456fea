//! The time and memory that commands take.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;

const TURNS: std::ops::Range<usize> = 3..15;
const TIME_PER_ROW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// The peak of resident memory, mapped files included.
    pub megabytes: f64,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} s, {:.0} MB", self.seconds, self.megabytes)
    }
}

/// The median costs of two commands that take turns, after one turn that warms the file cache.
pub fn compare(ours: &str, theirs: &str) -> (Cost, Cost) {
    run(ours);
    let (start, mut turns) = (Instant::now(), Vec::new());
    while turns.len() < TURNS.start || turns.len() < TURNS.end && start.elapsed() < TIME_PER_ROW {
        turns.push([run(ours), run(theirs)]);
    }
    let median = |side: usize, part: fn(&Cost) -> f64| {
        let mut values: Vec<f64> = turns.iter().map(|turn| part(&turn[side])).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    [0, 1]
        .map(|side| Cost {
            seconds: median(side, |cost| cost.seconds),
            megabytes: median(side, |cost| cost.megabytes),
        })
        .into()
}

fn run(command: &str) -> Cost {
    let words = shlex::split(command).unwrap();
    let program = if words[0] == "memlens" { std::env::var("MEMLENS").unwrap() } else { words[0].clone() };
    let start = Instant::now();
    let usage = Command::new(program)
        .args(&words[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .and_then(|child| child.wait4())
        .unwrap_or_else(|error| panic!("`{command}`: {error}"));
    // A comparison that finds differences says so in its status.
    let has_findings = match (words[0].as_str(), usage.status.code()) {
        ("abidiff", Some(4 | 12)) => true,
        ("memlens", Some(1)) => words[1] == "diff",
        _ => false,
    };
    assert!(usage.status.success() || has_findings, "`{command}` ended with {}", usage.status);
    Cost { seconds: start.elapsed().as_secs_f64(), megabytes: usage.rusage.maxrss as f64 / 1e6 }
}
