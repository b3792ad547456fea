//! The time and memory that commands take.

use std::fmt;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

#[derive(Clone, Copy)]
pub struct Cost {
    /// Wall time, or with `--cpu` the time of all threads, which a busy machine disturbs less.
    pub seconds: f64,
    /// The peak of resident memory, mapped files included.
    pub megabytes: f64,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} s, {:.0} MB", self.seconds, self.megabytes)
    }
}

/// How often commands are run.
pub struct Turns {
    pub count: Range<usize>,
    /// After this long, the least count is enough.
    pub seconds: f64,
    /// Whether the first command is run once beforehand, to warm the file cache.
    pub warms: bool,
}

/// The median costs of commands that take turns.
pub fn compare<const N: usize>(commands: [&str; N], plan: Turns) -> Result<[Cost; N], String> {
    if plan.warms {
        run(commands[0])?;
    }
    let (start, mut turns) = (Instant::now(), Vec::new());
    while turns.len() < plan.count.start
        || turns.len() < plan.count.end && start.elapsed().as_secs_f64() < plan.seconds
    {
        turns.push(commands.into_iter().map(run).collect::<Result<Vec<_>, _>>()?);
    }
    let median = |side: usize, part: fn(&Cost) -> f64| {
        let mut values: Vec<f64> = turns.iter().map(|turn| part(&turn[side])).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Ok(std::array::from_fn(|side| Cost {
        seconds: median(side, |cost| cost.seconds),
        megabytes: median(side, |cost| cost.megabytes),
    }))
}

/// `memlens` and `census` stand for the programs that the environment names.
fn command(line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new(match words[0].as_str() {
        "memlens" => std::env::var("MEMLENS").unwrap(),
        "census" => std::env::var("MEMLENS_CENSUS").unwrap(),
        other => other.into(),
    });
    command.args(&words[1..]).stdin(Stdio::null()).stderr(Stdio::null());
    command
}

fn run(line: &str) -> Result<Cost, String> {
    let mut command = command(line);
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn();
    let usage = child.and_then(|child| child.wait4()).map_err(|error| format!("`{line}`: {error}"))?;
    let wall = start.elapsed();
    // A comparison that finds differences says so in its status.
    let has_findings = match usage.status.code() {
        Some(4 | 12) => line.starts_with("abidiff"),
        Some(1) => line.starts_with("memlens diff"),
        _ => false,
    };
    if !usage.status.success() && !has_findings {
        return Err(format!("`{line}` ended with {}", usage.status));
    }
    let time = if std::env::args().any(|word| word == "--cpu") {
        usage.rusage.utime + usage.rusage.stime
    } else {
        wall
    };
    Ok(Cost { seconds: time.as_secs_f64(), megabytes: usage.rusage.maxrss as f64 / 1e6 })
}
