//! The fast engine records what single-stepping does.
//!
//! Addresses are the same in every run here, but canaries, IDs, keys and times are not. So the program is
//! single-stepped before and after, and a value is compared only if those two runs agree on it.

use std::collections::BTreeMap;

use memlens_model::{Memory, Process};
use memlens_process::format::words;
use memlens_process::replay::{Origin, Recording};

use super::{MEMLENS, printed, random, with_program};
use crate::support::Scratch;

/// A step: where it is and which bytes it stores, and then values, each under a name and a number.
type Told = (String, BTreeMap<(&'static str, u64), u64>);

fn steps_of(recording: &Recording) -> Vec<Told> {
    let mut moment = recording.moment(0).unwrap();
    let mut before = [0; words::COUNT];
    let tell = || {
        let step = moment.advance().unwrap()?;
        let stores = step.writes.iter().filter(|write| write.origin == Origin::Instruction);
        let shape =
            format!("{:x?}", (step.pc, step.next, stores.map(|write| &write.whole).collect::<Vec<_>>()));
        let after = moment.words(step.thread).copied().unwrap_or(before);
        let changed = words::each(words::differing(&std::mem::replace(&mut before, after), &after));
        let mut values: BTreeMap<_, _> = changed.map(|word| (("word", word as u64), after[word])).collect();
        for change in &step.registers {
            values.insert(("own change", change.register.0.into()), change.after as u64);
        }
        for write in &step.writes {
            let name = match write.origin {
                Origin::Instruction => "store",
                Origin::Allocator => "allocator's write",
                _ => "library's write",
            };
            for cell in (write.whole.start.0 / 8 * 8..write.whole.end.0).step_by(8) {
                let mut bytes = [0; 8];
                moment.read(cell, &mut bytes);
                values.insert((name, cell), u64::from_le_bytes(bytes));
            }
        }
        Some((shape, values))
    };
    std::iter::from_fn(tell).collect()
}

/// Gives the number of steps.
#[track_caller]
fn assert_engines_agree(scratch: &Scratch, build: &str) -> usize {
    scratch.sh(&format!("{build} -g -o program"));
    let record = |option: &str, name: &str| {
        // The kernel writes a thread's core into its `struct rseq` at any time.
        let steady = "GLIBC_TUNABLES=glibc.pthread.rseq=0 setarch -R";
        scratch.sh(&format!(
            "echo ABC | {steady} {MEMLENS} run ./program {option} -o {name} >/dev/null 2>&1; true"
        ));
        Recording::open(&scratch.path(name)).unwrap()
    };
    let recordings =
        [record("--single-step", "a.mlrec"), record("", "b.mlrec"), record("--single-step", "c.mlrec")];
    let [first, fast, second] = recordings.each_ref().map(steps_of);
    for (number, ((first, second), fast)) in first.iter().zip(&second).zip(&fast).enumerate() {
        assert_eq!(fast.0, first.0, "{build}: step {number}");
        for key in first.1.keys().chain(fast.1.keys()) {
            let due = first.1.get(key);
            let is_right = fast.1.get(key) == due || second.1.get(key) != due;
            assert!(
                is_right,
                "{build}: step {number} {}: {key:x?} is {:x?}, not {due:x?}",
                first.0,
                fast.1.get(key)
            );
        }
    }
    let [due, found, _] = recordings.each_ref().map(|recording| {
        let blocks = recording.allocations().unwrap().iter();
        let blocks: Vec<_> =
            blocks.map(|each| (each.block.size, each.born, each.died, each.direct)).collect();
        let end = recording.moment(recording.steps()).unwrap();
        // The kernel may or may not have joined neighbours yet.
        let mapped: u64 =
            end.snapshot().regions.iter().map(|region| region.range.end.0 - region.range.start.0).sum();
        (recording.steps(), printed(recording), blocks, mapped)
    });
    assert_eq!(found, due, "{build}");
    fast.len()
}

#[test]
fn on_the_lessons() {
    let c = ["greeting.c", "list.c", "one_int.c", "overflow.c", "recursion.c", "storage.c"];
    let others = [("sizes.cc", "g++ -O"), ("offsets.rs", "rustc -Copt-level=")];
    for (lesson, compiler) in c.map(|lesson| (lesson, "gcc -O")).into_iter().chain(others) {
        for level in [0, 2] {
            assert_engines_agree(&Scratch::with_lesson(lesson), &format!("{compiler}{level} {lesson}"));
        }
    }
}

#[test]
fn on_random_programs() {
    let builds =
        ["gcc -O0", "gcc -O2", "clang-19 -O0 -no-pie", "clang-19 -O2 -march=native", "gcc -Os -static"];
    let seeds = std::env::var("MEMLENS_TEST_SEEDS").map_or(builds.len(), |count| count.parse().unwrap());
    for (seed, build) in (0..).zip(builds.iter().cycle().take(seeds)) {
        let scratch = Scratch::with("random.c", random::program(seed));
        let steps = assert_engines_agree(&scratch, &format!("{build} -w -fwrapv -DSEED={seed} random.c"));
        assert!(steps > 1000, "seed {seed}: only {steps} steps");
    }
}

#[test]
fn on_odd_instructions_and_faults() {
    for build in ["gcc -O1 odd.c", "gcc -O1 -static odd.c"] {
        assert_engines_agree(&with_program("odd.c"), build);
    }
}

#[test]
fn a_signal_at_any_instruction_finds_the_programs_own_state() {
    let scratch = with_program("ticking.c");
    scratch.sh("gcc -g -O1 -pthread ticking.c -o program");
    let recording = super::record(&scratch, "", "");
    assert_eq!(printed(&recording), "0 strange\n");
    // No step is lost or doubled: each of these writes is one more than the last.
    let writes = super::writes_to(&recording, "rounds");
    assert!(writes.len() > 1000);
    for (count, write) in (1u64..).zip(&writes) {
        assert_eq!((write.origin, &write.after[..]), (Origin::Instruction, &count.to_le_bytes()[..]));
    }
}
