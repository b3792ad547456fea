//! A recording that is bounded in size, or keeps only its last steps, agrees with the whole one.

use std::path::Path;

use memlens_model::{Block, Memory, Process, RunAddress};
use memlens_process::format::{Call, Ending, Family, FileRole, Library, Origin, Run, words};
use memlens_process::replay::{Cause, Recording};
use memlens_process::writer::{Limits, NewBlock, Writer, partial_path};

use crate::heap;

const BASE: u64 = 0x10000;
const SIZE: u64 = 16 * 4096;
const STEPS: u64 = 300_000;

/// Records a run that stores noise and churns its heap, and gives the largest size that the file had.
fn record(path: &Path, limits: Limits) -> (Recording, u64) {
    let mut writer = Writer::create(path, &Run::default()).unwrap();
    writer.set_limits(limits);
    writer.regions(vec![heap(BASE..BASE + SIZE)]);
    writer.embed(FileRole::Source, "main.c", b"int main;");
    for (path, start) in [("program", 0x1000), ("plugin", 0x2000), ("library", 0x3000)] {
        writer.load(Library { path: path.into(), build_id: None, bias: 0, range: start..start + 0x1000 });
    }
    writer.environment(0x9000..0x9100);
    let (mut registers, mut random, mut live, mut largest) = ([0; words::COUNT], 1u64, [false; 64], 0);
    writer.write(Origin::Library, None, BASE, b"never written again");
    writer.thread(7, 0x1000, &registers);
    writer.name_thread(7, "worker".into());
    let mut next = || {
        random = (random ^ random >> 29).wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        random
    };
    while writer.steps() < STEPS && writer.must_end().is_none() {
        let (step, noise) = (writer.steps(), [(); 8].map(|()| next()));
        registers[0] = noise[0];
        let store = (BASE + 64 + noise[1] % (SIZE - 128), noise.map(u64::to_le_bytes));
        writer.step(0x1000, (1, &registers), Some((store.0, store.1.as_flattened())));
        let (by, slot) =
            (Some(Call { step, pc: 0x1000 }), if step == 0 { 0 } else { 1 + (noise[2] >> 40) % 63 });
        let (address, size) = (BASE + 32 * slot + 8 * (step / 100_000), 1 + (noise[3] >> 40) % 8);
        match step {
            5 => writer.unload(0x2000),
            _ if step % 4 != 0 || step % 100_000 > 99_000 => {}
            _ if std::mem::replace(&mut live[slot as usize], step % 8 == 0) => writer.release(address, by),
            _ => writer
                .allocate(NewBlock { address, size, filled: 0, family: Family::Malloc, direct: true }, by),
        }
        if step % 5000 == 4999 {
            largest = largest.max(partial_path(path).metadata().unwrap().len());
            assert!(Recording::open(&partial_path(path)).is_ok() || step < 70_000);
        }
    }
    writer.end(writer.must_end().unwrap_or(Ending::Exited(0)));
    writer.keep().unwrap();
    (Recording::open(path).unwrap(), largest)
}

/// The blocks that are live, or freed and not given out again.
fn visible(blocks: &[Block]) -> Vec<&Block> {
    let uppermost = Block::uppermost(blocks.iter().map(Block::range));
    (0..)
        .zip(blocks)
        .filter(|(place, block)| !block.is_freed || uppermost.contains(place))
        .map(|(_, block)| block)
        .collect()
}

#[test]
fn the_last_steps_are_those_of_the_whole_run() {
    let folder = tempfile::tempdir().unwrap();
    let (whole, whole_size) = record(&folder.path().join("whole"), Limits { bytes: u64::MAX, last: None });
    let (last, last_size) = record(&folder.path().join("last"), Limits { bytes: 8 << 20, last: Some(1000) });
    assert!(whole_size > 18 << 20 && last_size < 10 << 20, "{whole_size} and {last_size}");
    assert_eq!((last.first(), last.steps(), last.ending()), (STEPS - 1000, STEPS, Ending::Exited(0)));
    assert_eq!(last.source("main.c").unwrap().unwrap(), b"int main;");
    for number in [last.first(), STEPS] {
        let [whole, last] = [&whole, &last].map(|recording| recording.moment(number).unwrap());
        let [mut expected, mut found] = [(); 2].map(|()| vec![0; SIZE as usize]);
        assert!(whole.read(BASE, &mut expected) && last.read(BASE, &mut found) && found == expected);
        assert_eq!(last.words(7), whole.words(7));
        let (whole, last) = (whole.snapshot(), last.snapshot());
        assert_eq!(
            last.modules.iter().map(|module| &module.path).collect::<Vec<_>>(),
            ["program", "library"]
        );
        assert_eq!(
            (&last.environment, last.threads[0].name.as_deref()),
            (&whole.environment, Some("worker"))
        );
        let blocks = visible(last.blocks.as_ref().unwrap());
        assert_eq!(blocks, visible(whole.blocks.as_ref().unwrap()));
        assert_eq!((blocks[0].number, blocks[0].allocated.unwrap().step), (1, 0));
    }
    assert!(matches!(last.moment(last.first() - 1).err().unwrap().cause, Cause::BeforeStart { .. }));
    let bytes = RunAddress(BASE)..RunAddress(BASE + SIZE);
    assert_eq!(
        last.writes(bytes.clone(), 0..=STEPS).unwrap(),
        whole.writes(bytes, last.first()..=STEPS).unwrap()
    );
    assert_eq!(last.written(RunAddress(BASE)..RunAddress(BASE + 1), 0..=STEPS).unwrap(), [true]);
    assert_eq!(last.arrival(3, |_| true).unwrap(), Ok(last.first() + 2));
    assert_eq!(last.arrival(1001, |_| true).unwrap(), Err(1000));
}

#[test]
fn a_recording_ends_at_its_size_limit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bounded");
    let (recording, _) = record(&path, Limits { bytes: 1 << 20, last: None });
    assert!(recording.ending() == Ending::ReachedSize && recording.steps() < STEPS / 2);
    assert!(path.metadata().unwrap().len() < 6 << 20);
}

#[test]
fn a_size_that_is_past_the_limits_is_refused_before_it_is_inflated() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large");
    record(&path, Limits { bytes: 1, last: None });
    let whole = std::fs::read(&path).unwrap();
    let huge = 1u64 << 40;
    for (kind, head, what) in [
        (2, postcard::to_allocvec(&(0u8, "program", huge)), "bytes of embedded files"),
        (3, postcard::to_allocvec(&vec![7u64; 20_000]), "pages in a record"),
        (7, postcard::to_allocvec(&(1u64, huge)), "bytes in a list of blocks"),
    ] {
        let head = head.unwrap();
        let frame = [kind, head.len() as u32, 0, crc32fast::hash(&head), 0].map(u32::to_le_bytes).concat();
        let other = folder.path().join(what);
        std::fs::write(&other, [&whole[..], &frame, &crc32fast::hash(&frame).to_le_bytes(), &head].concat())
            .unwrap();
        let error = Recording::open(&other).err().unwrap();
        assert!(matches!(error.cause, Cause::TooLarge(_)) && error.to_string().contains(what), "{error}");
    }
}

#[test]
fn a_long_call_of_a_library_has_its_writes_joined() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("long");
    let mut writer = Writer::create(&path, &Run::default()).unwrap();
    writer.regions(vec![heap(BASE..BASE + SIZE)]);
    writer.thread(7, 0x1000, &[0; words::COUNT]);
    writer.step(0x1001, (0, &[0; words::COUNT]), None);
    (BASE..BASE + SIZE).step_by(2).for_each(|at| writer.write(Origin::Library, None, at, &[1]));
    writer.end(Ending::Exited(0));
    writer.keep().unwrap();
    let recording = Recording::open(&path).unwrap();
    let (mut moment, mut bytes) = (recording.moment(0).unwrap(), vec![0; SIZE as usize]);
    let writes = moment.advance().unwrap().unwrap().writes;
    assert_eq!((writes.len(), writes.last().unwrap().whole.end.0), (4096 + 14, BASE + SIZE - 1));
    assert!(moment.read(BASE, &mut bytes) && bytes == [1, 0].repeat(SIZE as usize / 2));
}
