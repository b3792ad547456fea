//! What the fuzz targets share. They run in the folder that `scripts/fuzz` prepares.
//!
//! Where an input is a file, one more byte follows it, which chooses the command that reads it.

#[path = "../../tests/cli/damage/bytes.rs"]
pub mod bytes;
#[path = "../../tests/cli/damage/commands.rs"]
pub mod commands;
pub mod entries;
#[path = "../../tests/cli/damage/recording.rs"]
pub mod recording;

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;

/// Keeps all work on this thread, so that an input's coverage is its own and the same each time.
pub fn use_one_thread() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

/// Saves an input's file as `name`, and runs the command that it chooses on `opened`.
pub fn ask(input: &[u8], lines: &[&str], name: &str, opened: &str) {
    let Some((choice, file)) = input.split_last() else { return };
    std::fs::write(name, file).unwrap();
    let words = commands::words(lines[usize::from(*choice) % lines.len()], opened);
    eprintln!("memlens {}", words.join(" "));
    if let Err(error) = memlens::fuzzing::command(&words) {
        eprintln!("{error:#}");
    }
}

/// Lets `change` make a new file of an input's, or else chooses another command. Gives the new size.
pub fn mutate(
    (data, size, most): (&mut [u8], usize, usize),
    seed: u32,
    change: impl FnOnce(Vec<u8>, &mut Rng) -> Option<Vec<u8>>,
) -> usize {
    let mut dice = Rng::with_seed(seed.into());
    let Some((&choice, file)) = data[..size].split_last() else { return size };
    let changed = (dice.u8(..8) > 0).then(|| change(file.to_vec(), &mut dice)).flatten();
    let (size, choice) = match changed.filter(|file| file.len() < most) {
        Some(file) => {
            data[..file.len()].copy_from_slice(&file);
            (file.len() + 1, choice)
        }
        None => (size.min(most), dice.u8(..)),
    };
    data[size - 1] = choice;
    size
}

/// Changes a few bytes and moves none: a file whose offsets are all wrong is refused at once.
pub fn in_place(part: &mut [u8], dice: &mut Rng) {
    let window = bytes::window(part, 32, dice);
    let size = window.len();
    if size == 0 || dice.bool() {
        bytes::overwrite(part, dice);
    } else {
        fuzzer_mutate(&mut part[window], size, size);
    }
}
