//! From a recording's chunks, pages and ledgers to moments, steps and histories.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use memlens_fuzz::{ask, bytes, commands, entries, in_place, mutate, recording, use_one_thread};

/// How much one mutation may add to a part.
const ROOM: usize = 32;

fuzz_target!(init: use_one_thread(), |input: &[u8]| {
    ask(input, &commands::RECORDING, "input.mlrec", "input.mlrec");
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate((data, size, most), seed, |file, dice| {
        recording::changed(&file, dice, |part, dice| match dice.u8(..3) {
            _ if part.starts_with(b"\x7fELF") => match entries::changed(part, dice) {
                Some(changed) => *part = changed,
                None => in_place(part, dice),
            },
            0 => bytes::replace_number(part, dice),
            1 => bytes::overwrite(part, dice),
            _ => {
                let size = part.len();
                part.resize(size + ROOM, 0);
                let size = fuzzer_mutate(part, size, size + ROOM);
                part.truncate(size);
            }
        })
    })
});
