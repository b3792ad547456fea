//! From a core's headers, notes and memory to threads, frames and the heap.

#![no_main]

use std::ops::Range;

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use memlens_fuzz::{ask, commands, in_place, mutate, use_one_thread};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};

fuzz_target!(init: use_one_thread(), |input: &[u8]| ask(input, &commands::CORE, "input.core", "input.core"));

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate((data, size, most), seed, |mut file, dice| {
        let part = dice.choice(parts(&file).unwrap_or_default()).unwrap_or(0..file.len());
        in_place(file.get_mut(part)?, dice);
        Some(file)
    })
});

/// The headers, the whole file, and the notes, which are listed twice to be chosen more often.
fn parts(file: &[u8]) -> Option<Vec<Range<usize>>> {
    let endian = Endianness::Little;
    let segments = elf::FileHeader64::parse(file).ok()?.program_headers(endian, file).ok()?;
    let (start, size) = segments.iter().find(|each| each.p_type(endian) == elf::PT_NOTE)?.file_range(endian);
    let notes = start as usize..start.checked_add(size)? as usize;
    let headers = size_of::<elf::FileHeader64<Endianness>>() + size_of_val(segments);
    Some(vec![0..headers, 0..file.len(), notes.clone(), notes])
}
