//! A file of version 1 keeps opening, whole or cut off, and damage to it is noticed.

use std::path::Path;

use memlens_image::Image;
use memlens_model::{Memory, Process, RunAddress};
use memlens_process::replay::{Cause, Ending, Error, Origin, Recording};

const FILE: &[u8] = include_bytes!("version_1.mlrec");

fn open(folder: &Path, bytes: &[u8]) -> Result<Recording, Error> {
    std::fs::write(folder.join("copy.mlrec"), bytes).unwrap();
    Recording::open(&folder.join("copy.mlrec"))
}

#[test]
fn it_tells_what_its_program_did() {
    let folder = tempfile::tempdir().unwrap();
    let recording = open(folder.path(), FILE).unwrap();
    let source = recording.source(recording.sources().next().unwrap()).unwrap().unwrap();
    assert!(String::from_utf8(source).unwrap().contains("half *= squares[3];"));
    let store = recording.store().unwrap();
    let image = Image::open(&store, Path::new(&recording.run().program)).unwrap();
    let symbols = image.symbols(&image.binary().unwrap(), None).unwrap();
    let address = |name| symbols.iter().find(|symbol| symbol.name == name).unwrap().address.0;

    let [block] = recording.allocations().unwrap() else { panic!("one block was allocated") };
    assert_eq!((block.block.size, block.block.is_freed), (16, true));
    let writes = recording.writes(block.block.range(), 0..=recording.end()).unwrap();
    let stores = writes.iter().filter(|write| write.origin == Origin::Instruction);
    assert_eq!(stores.map(|write| write.after[0]).collect::<Vec<_>>(), [0, 1, 4, 9]);
    assert_eq!(writes.last().unwrap().origin, Origin::Mapping);

    let (end, mut bytes) = (recording.moment(recording.end()).unwrap(), [0; 8]);
    assert!(end.read(address("half"), &mut bytes) && f64::from_le_bytes(bytes) == 4.5);
    assert!(end.read(address("typed"), &mut bytes) && bytes == *b"hello\n\0\0");
    assert_eq!(recording.output().unwrap()[0].bytes, b"hello\n");
    let fault = end.snapshot().fault.unwrap();
    assert_eq!((fault.signal, fault.address), (11, Some(block.block.address.plus(8))));
    assert_eq!(recording.moment(0).unwrap().snapshot().threads[0].pc, RunAddress(address("_start")));
}

#[test]
fn any_start_of_it_opens_as_far_as_it_goes() {
    let (folder, mut opened) = (tempfile::tempdir().unwrap(), 0);
    for size in 8..FILE.len() {
        match open(folder.path(), &FILE[..size]) {
            Ok(recording) => {
                assert_eq!(recording.ending(), Ending::CutShort);
                recording.moment(recording.end()).unwrap();
                opened += 1;
            }
            Err(error) => assert!(matches!(error.cause, Cause::NoSteps) && opened == 0, "{size}: {error}"),
        }
    }
    assert!(opened > 0);
}

#[test]
fn a_change_to_any_byte_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for place in 0..FILE.len() {
        let mut bytes = FILE.to_vec();
        bytes[place] ^= 1 << (place % 8);
        let cause = open(folder.path(), &bytes).err().unwrap().cause;
        assert!(
            matches!(
                (place, &cause),
                (..8, Cause::Foreign) | (8..12, Cause::Version(_)) | (12.., Cause::Damaged(_))
            ),
            "{place}: {cause}"
        );
    }
}
