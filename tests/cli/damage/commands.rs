//! The command lines that read each sort of file, which `INPUT` stands for. The fuzz targets use this file too.
//!
//! Their names are those of `tests/programs/damage`.

/// For programs, objects and archives. `sound.o` is an undamaged one.
pub const PROGRAM: [&str; 14] = [
    "layout INPUT --all --expand",
    "map INPUT --all",
    "frame INPUT --all",
    "asm INPUT --all",
    "stack INPUT --all --uncalled",
    "INPUT",
    "layout INPUT --reorder",
    "uses INPUT guest",
    "diff sound.o INPUT --all",
    "view INPUT -o page.html",
    "layout INPUT guest * --json",
    "asm INPUT * --explain",
    "frame INPUT * --json",
    "map INPUT * --json",
];

/// For recordings.
pub const RECORDING: [&str; 10] = [
    "show INPUT --all",
    "show INPUT --steps --all",
    "show INPUT --at push head $sp@64",
    "show INPUT --at 200 --json",
    "history INPUT guest",
    "history INPUT head --all --json",
    "history INPUT *head --at finish",
    "history INPUT $sp@64 --at 100",
    "show INPUT --steps busy.c:50..end --json",
    "view INPUT -o page.html --steps 60",
];

/// For cores.
pub const CORE: [&str; 4] = [
    "show INPUT",
    "show INPUT --all --json",
    "show INPUT head->next $sp@64 own",
    "view INPUT -o page.html --static head",
];

/// The words of one of these lines.
pub fn words<'a>(line: &'a str, input: &'a str) -> Vec<&'a str> {
    line.split(' ').map(|word| if word == "INPUT" { input } else { word }).collect()
}
