//! `memlens run`, held against the same programs run by themselves.

mod engines;
mod following;
mod mappings;
mod random;
mod safety;
mod signals;

use std::ops::Range;
use std::path::Path;

use memlens_image::Image;
use memlens_model::RunAddress;
use memlens_process::replay::{Recording, Write};

use crate::support::{Scratch, repository};

const MEMLENS: &str = env!("CARGO_BIN_EXE_memlens");

/// A folder with a copy of one of the programs in `tests/programs/run`.
fn with_program(name: &str) -> Scratch {
    Scratch::with(name, std::fs::read(repository("tests/programs/run").join(name)).unwrap())
}

/// Records `./program`, which must print and end as it does by itself, and then deletes it.
#[track_caller]
fn record(scratch: &Scratch, input: &str, arguments: &str) -> Recording {
    let outcome =
        |command: &str| scratch.sh(&format!("echo {input} | {command} {arguments} 2>errors; echo status $?"));
    // Addresses differ from run to run.
    let fixed = |text: String| {
        text.lines()
            .filter(|line| !line.contains(" 0x") && !line.starts_with("pointer"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let alone = fixed(outcome("./program"));
    let recorded = fixed(outcome(&format!("{MEMLENS} run ./program -o run.mlrec --")));
    assert_eq!(recorded, alone, "{}", String::from_utf8_lossy(&scratch.read("errors")));
    scratch.sh("rm program");
    Recording::open(&scratch.path("run.mlrec")).unwrap()
}

/// Where one of the program's symbols was.
fn symbol(recording: &Recording, name: &str) -> Range<RunAddress> {
    let (store, program) = (recording.store().unwrap(), &recording.modules().unwrap()[0].1);
    let image = Image::open(&store, Path::new(&program.path)).unwrap();
    let symbols = image.symbols(&image.binary().unwrap(), None).unwrap();
    let symbol = symbols.iter().find(|symbol| symbol.name == name).unwrap();
    program.at_run_time(symbol.address)..program.at_run_time(symbol.address.plus(symbol.size))
}

fn writes_to(recording: &Recording, name: &str) -> Vec<Write> {
    recording.writes(symbol(recording, name), 0..=recording.steps()).unwrap()
}

fn printed(recording: &Recording) -> String {
    let bytes = recording.output().unwrap().iter().flat_map(|output| output.bytes.clone());
    String::from_utf8(bytes.collect()).unwrap()
}
