//! Cut and mutated files end in an answer or in a message, never in a panic. `MEMLENS_SEED` chooses other damage.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{WASM_LINKER, apple_linker, apple_objects, objects};
use crate::layout::generate;
use crate::support::Scratch;

/// Runs commands on `input` while `file`, which is it or one of its companions, is damaged.
pub fn survives(scratch: &Scratch, file: &str, input: &[&str]) {
    let sound = scratch.read(file);
    // Most of a linked file is padding, and bytes near one that is not zero are those that mean something.
    let places: Vec<_> = (0..sound.len())
        .filter(|&at| sound[at.saturating_sub(7)..=at].iter().any(|byte| *byte != 0))
        .collect();
    let change = (any::<Index>(), prop_oneof![any::<u8>(), select(vec![0, 1, 0x7f, 0x80, 0xff])]);
    for (round, changes) in generate(vec(vec(change, 1..12), 24), sound.len() % 1000).iter().enumerate() {
        let mut bytes = sound.clone();
        match round % 6 {
            0 => bytes.truncate(*changes[0].0.get(&places)),
            _ => changes.iter().for_each(|(place, byte)| bytes[*place.get(&places)] = *byte),
        }
        scratch.write(file, bytes);
        // An object that is newer than its program would be refused unread.
        scratch.sh(&format!("touch -d 2020-01-01 {file}"));
        for command in [&[][..], [&["asm", "--all"][..], &["map", "--all"], &["stack"]][round % 3]] {
            let run = scratch.run(&[command, input].concat());
            let is_clear = run.status < 2 || run.status == 2 && run.stderr.starts_with("memlens: ");
            assert!(
                is_clear && !run.stderr.contains("panicked"),
                "{file}, round {round}, {command:?}: {run:?}"
            );
        }
    }
    scratch.write(file, sound);
    scratch.sh(&format!("touch -d 2020-01-01 {file}"));
}

#[test]
fn mach_o() {
    for (arch, fixups) in [("arm64", "-fixup_chains"), ("x86_64", "-no_fixup_chains")] {
        let scratch = apple_objects(arch);
        scratch.sh(&format!(
            "{} {fixups} first.o second.o -o out && llvm-lipo-19 -create first.o -output fat",
            apple_linker(arch)
        ));
        survives(&scratch, "fat", &["fat"]);
        survives(&scratch, "first.o", &["out"]);
        scratch.sh("dsymutil-19 out");
        survives(&scratch, "out.dSYM/Contents/Resources/DWARF/out", &["out"]);
        survives(&scratch, "out", &["out"]);
    }
}

#[test]
fn webassembly() {
    let scratch = objects("--target=wasm32 -matomics -mbulk-memory");
    scratch.sh(&format!("{WASM_LINKER} --shared-memory -o out"));
    survives(&scratch, "out", &["out"]);
    survives(&scratch, "first.o", &["first.o"]);
}

#[test]
fn archives() {
    let scratch = objects("--target=x86_64-linux-gnu");
    scratch.sh("ar rc gnu.a first.o second.o && ar rcT thin.a first.o second.o");
    survives(&scratch, "gnu.a", &["gnu.a"]);
    survives(&scratch, "thin.a", &["thin.a"]);
}
