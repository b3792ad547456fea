//! From a file's DWARF or CodeView to layouts, statics, frames and code.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use memlens_fuzz::{ask, commands, entries, in_place, mutate, use_one_thread};
use object::{Object, ObjectSection};

fuzz_target!(init: use_one_thread(), |input: &[u8]| {
    if input.starts_with(b"Microsoft C/C++") {
        ask(input, &commands::PROGRAM, "kinds.pdb", "kinds.dll");
    } else {
        ask(input, &commands::PROGRAM, "input", "input");
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate((data, size, most), seed, |mut file, dice| {
        if let Some(changed) = (dice.u8(..32) > 0).then(|| entries::changed(&file, dice)).flatten() {
            return Some(changed);
        }
        let part = if dice.bool() { dice.choice(debug_sections(&file)) } else { None };
        let part = part.unwrap_or(0..file.len());
        in_place(file.get_mut(part)?, dice);
        Some(file)
    })
});

/// Where the sections are that hold entries, types and locations.
fn debug_sections(file: &[u8]) -> Vec<std::ops::Range<usize>> {
    let Ok(file) = object::File::parse(file) else { return Vec::new() };
    let names = [".debug_info", ".debug_abbrev", ".debug_loc", ".debug_loclists", ".debug$T", ".debug$S"];
    let ranges = names.iter().filter_map(|name| file.section_by_name(name)?.file_range());
    ranges.map(|(start, size)| start as usize..start.saturating_add(size) as usize).collect()
}
