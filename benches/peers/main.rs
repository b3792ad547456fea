//! Times memlens beside its peers, in turns. `scripts/benchmark` prepares the inputs and runs this.

mod measure;
mod rows;

use measure::{Cost, compare};
use rows::{Goal, KERNEL_LISTING, ROWS};

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let inputs =
        std::env::var_os("MEMLENS_INPUTS").expect("run scripts/benchmark, which prepares the inputs");
    std::env::set_current_dir(inputs).unwrap();
    println!("| Row | memlens | Beside | Result | Goal |\n|---|---|---|---|---|");
    let mut missed = Vec::new();
    for row in
        ROWS.iter().filter(|row| wanted.is_empty() || wanted.iter().any(|word| row.name.starts_with(word)))
    {
        let peer = match row.goal {
            Goal::Faster { peer, .. } | Goal::Within { peer, .. } => peer,
            Goal::Rate { .. } => KERNEL_LISTING,
        };
        let (ours, theirs) = compare(row.command, peer);
        let (result, goal, holds) = judge(&row.goal, ours, theirs);
        let tool = peer.split(' ').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        println!(
            "| {} | {ours} | {tool}: {theirs} | {result} | {goal}{} |",
            row.name,
            if holds { "" } else { ", missed" }
        );
        missed.extend((!holds).then_some(row.name));
    }
    assert!(missed.is_empty(), "missed: {}", missed.join(", "));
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
            let ratio = ours.seconds / debug_bytes(input) / (theirs.seconds / debug_bytes("vmlinux"));
            (format!("{ratio:.1}x the time per byte"), "2x at most".into(), ratio <= 2.0)
        }
    }
}

/// The size of a file's DWARF sections.
fn debug_bytes(path: &str) -> f64 {
    let output = std::process::Command::new("size").args(["-A", path]).output().unwrap();
    let listing = String::from_utf8(output.stdout).unwrap();
    let sections = listing.lines().filter(|line| line.starts_with(".debug_"));
    sections.map(|line| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()).sum()
}
