//! Times memlens beside its peers, in turns.

use crate::measure::{Cost, Turns, compare};
use crate::rows::{Goal, KERNEL_LISTING, ROWS};
use crate::sizes::debug_megabytes;
use crate::{Table, is_wanted};

const TURNS: Turns = Turns { count: 3..15, seconds: 10.0, warms: true };

/// Prints the table, and returns the rows that miss their goals.
pub fn print() -> Vec<String> {
    let mut table = Table::new(["Row", "memlens", "Beside", "Result", "Goal"]);
    let mut missed = Vec::new();
    for row in ROWS.iter().filter(|row| is_wanted(row.name)) {
        let peer = match row.goal {
            Goal::Faster { peer, .. } | Goal::Within { peer, .. } => peer,
            Goal::Rate { .. } => KERNEL_LISTING,
        };
        let [ours, theirs] = compare([row.command, peer], TURNS).unwrap_or_else(|error| panic!("{error}"));
        let (result, goal, holds) = judge(&row.goal, ours, theirs);
        let tool = peer.split(' ').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let goal = if holds { goal } else { format!("{goal}, missed") };
        table.print(&[row.name.into(), ours.to_string(), format!("{tool}: {theirs}"), result, goal]);
        missed.extend((!holds).then(|| row.name.into()));
    }
    missed
}

/// The result and the goal in words, and whether the goal is met.
fn judge(goal: &Goal, ours: Cost, theirs: Cost) -> (String, String, bool) {
    match *goal {
        Goal::Faster { times, smaller, .. } => {
            let (speed, memory) = (theirs.seconds / ours.seconds, theirs.megabytes / ours.megabytes);
            let goal = if smaller > 0.0 { format!("{times}x, {smaller}x") } else { format!("{times}x") };
            (format!("{speed:.1}x faster, {memory:.1}x smaller"), goal, speed >= times && memory >= smaller)
        }
        Goal::Within { milliseconds, .. } => {
            let extra = 1000.0 * (ours.seconds - theirs.seconds);
            (format!("{extra:+.0} ms"), format!("+{milliseconds} ms"), extra <= milliseconds)
        }
        Goal::Rate { input } => {
            let ratio = ours.seconds / debug_megabytes(input) / (theirs.seconds / debug_megabytes("vmlinux"));
            (format!("{ratio:.1}x the time per byte"), "2x at most".into(), ratio <= 2.0)
        }
    }
}
