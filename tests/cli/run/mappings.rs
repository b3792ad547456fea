//! Programs that change their mappings, their limits or who may look at them.

use memlens_model::{Memory, RunAddress};
use memlens_process::replay::Recording;

use super::{MEMLENS, printed, symbol, with_program, writes_to};
use crate::support::Scratch;

/// Records one part of `mappings.c` with each engine and no privilege. It must print `due`, as it does by itself.
#[track_caller]
fn record_part(part: &str, due: &str) -> [Recording; 2] {
    let scratch = with_program("mappings.c");
    scratch.sh("gcc -g -pthread mappings.c -o program");
    let is_root = scratch.sh("id -u") == "0\n";
    let plainly = if is_root { "setpriv --bounding-set=-all --inh-caps=-all" } else { "" };
    assert_eq!(scratch.sh(&format!("{plainly} ./program {part}")), due);
    ["", "--single-step"].map(|engine| {
        let run =
            format!("timeout 60 {plainly} {MEMLENS} run ./program {engine} -o run{engine}.mlrec -- {part}");
        assert_eq!(scratch.sh(&run), due, "{engine}");
        let recording = Recording::open(&scratch.path(&format!("run{engine}.mlrec"))).unwrap();
        assert_eq!(printed(&recording), due, "{engine}");
        assert_eq!(writes_to(&recording, "finished").len(), 1, "{engine}");
        recording
    })
}

#[test]
fn an_undumpable_program_is_recorded_to_its_end() {
    record_part("undumpable", "thread 1, child 7\n");
}

#[test]
fn code_that_is_replaced_does_not_run_again() {
    record_part("replaced", "mremap 1 2\nshmat 2 3\nview 4 5 6\n");
}

#[test]
fn the_programs_limits_are_its_own_to_use_up() {
    for part in ["setrlimit", "prlimit", "data", "mlockall"] {
        record_part(part, "ok\n");
    }
}

#[test]
fn a_private_mapping_follows_its_file() {
    for recording in record_part("private", "E\n") {
        let mut pointer = [0; 8];
        assert!(
            recording.moment(recording.end()).unwrap().read(symbol(&recording, "view").start.0, &mut pointer)
        );
        let byte = u64::from_le_bytes(pointer) + 1;
        let writes = recording.writes(RunAddress(byte)..RunAddress(byte + 1), 0..=recording.steps()).unwrap();
        let values: Vec<_> = writes.iter().map(|write| write.after[0]).collect();
        assert!(values.ends_with(b"BCDE"), "{values:?}");
    }
}

#[test]
fn a_limit_that_leaves_no_room_for_threads_is_named_once() {
    let said = Scratch::new()
        .sh(&format!("ulimit -d 200000; RAYON_NUM_THREADS=4 {MEMLENS} run -e 'int a;' 2>&1; echo status $?"));
    assert!(said.contains("cannot start threads") && said.ends_with("status 125\n"), "{said}");
    assert_eq!(said.matches("os error").count(), 1, "{said}");
}
