//! A made-up run that spans chunks and keyframes reads back as it was written.

use std::ops::ControlFlow;

use memlens_model::{Memory, Process, RegisterNumber, RunAddress};
use memlens_process::format::{Call, Ending, Origin, Run, words};
use memlens_process::replay::Recording;
use memlens_process::writer::Writer;

use crate::heap;

const BASE: u64 = 0x10000;
const SIZE: usize = 3 * 4096;
const STEPS: u64 = 150_000;
const SAMPLED: u64 = 9973;
const WATCHED: std::ops::Range<usize> = 4090..4100;

fn pc(step: u64) -> u64 {
    0x400 + step % 7
}

#[test]
fn every_question_agrees_with_what_was_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("made-up.mlrec");
    let mut writer = Writer::create(&path, &Run::default()).unwrap();
    writer.regions(vec![heap(BASE..BASE + SIZE as u64)]);
    let (mut memory, mut registers) = (vec![1; SIZE], [0; words::COUNT]);
    writer.write(Origin::Library, None, BASE, &memory);
    writer.thread(7, pc(0), &registers);
    let (mut random, mut samples, mut watched) = (1u64, Vec::new(), Vec::new());
    for step in 0..STEPS {
        samples.extend(step.is_multiple_of(SAMPLED).then(|| (step, memory.clone(), registers[0])));
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let (at, size) = ((random >> 33) as usize % (SIZE - 16), 1 + (random >> 20) as usize % 16);
        let bytes = &u128::from(random).wrapping_pow(2).to_le_bytes()[..size];
        let (before, by) = (memory[WATCHED].to_vec(), Some(Call { step, pc: pc(step) }));
        registers[0] = random;
        memory[at..at + size].copy_from_slice(bytes);
        let is_own = !step.is_multiple_of(5);
        writer.step(pc(step + 1), (1, &registers), is_own.then_some((BASE + at as u64, bytes)));
        if !is_own {
            writer.write(Origin::Library, by, BASE + at as u64, bytes);
        }
        if at < WATCHED.end && at + size > WATCHED.start {
            watched.push((step, before, memory[WATCHED].to_vec()));
        }
        if step % 4001 == 4000 {
            memory[2 * 4096..].fill(0);
            writer.clear(by, BASE + 2 * 4096..BASE + SIZE as u64);
        }
        // Some samples are the first moment of a chunk.
        if step < 3 * SAMPLED && (step + 1).is_multiple_of(SAMPLED) || step == 100 {
            writer.flush();
        }
    }
    writer.end(Ending::Exited(0));
    writer.keep().unwrap();

    let recording = Recording::open(&path).unwrap();
    assert_eq!((recording.steps(), recording.end()), (STEPS, STEPS - 1));
    for (step, memory, rax) in samples {
        let mut walked = recording.moment(step.saturating_sub(3)).unwrap();
        while walked.number() < step {
            walked.advance().unwrap();
        }
        for moment in [recording.moment(step).unwrap(), walked] {
            let (mut replayed, thread) = (vec![0; SIZE], &moment.snapshot().threads[0]);
            assert!(moment.read(BASE, &mut replayed) && replayed == memory, "memory at {step}");
            assert_eq!((thread.pc.0, thread.registers.get(RegisterNumber(0))), (pc(step), Some(rax.into())));
            assert!(!moment.read(BASE + 1, &mut replayed));
        }
    }

    let bytes = RunAddress(BASE + WATCHED.start as u64)..RunAddress(BASE + WATCHED.end as u64);
    let writes = recording.writes(bytes.clone(), 0..=STEPS).unwrap();
    assert_eq!(writes.len(), watched.len());
    for (write, (step, before, after)) in writes.iter().zip(&watched) {
        let part = (write.address.0 - bytes.start.0) as usize
            ..(write.address.0 - bytes.start.0) as usize + write.after.len();
        assert_eq!(
            (write.by.unwrap().step, &write.before[..], &write.after[..]),
            (*step, &before[part.clone()], &after[part])
        );
    }
    let last = watched.last().unwrap().0;
    assert_eq!(recording.last_write(bytes.clone(), STEPS).unwrap().unwrap().step, last);
    assert!(recording.written(bytes.clone(), last..=STEPS).unwrap().contains(&true));
    assert!(!recording.written(bytes, last + 1..=STEPS).unwrap().contains(&true));

    let wanted = |at: RunAddress| at.0 == pc(3);
    assert_eq!(recording.arrival(20_000, wanted).unwrap(), Ok(3 + 7 * 19_999));
    assert_eq!(recording.arrival(STEPS, wanted).unwrap(), Err((STEPS - 3).div_ceil(7)));
    assert_eq!(recording.arrivals(4, wanted, |arrival| ControlFlow::Break(arrival.step)).unwrap(), Some(10));
    assert!(recording.moment(STEPS + 1).is_err());
}
