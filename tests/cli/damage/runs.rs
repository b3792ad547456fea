//! Recordings and cores.

use super::commands::{CORE, RECORDING};
use super::{Victim, built, bytes, recording};

#[test]
fn recordings() {
    for (flags, options) in [("", ""), ("-O2", "--last 100")] {
        let scratch = built(&format!("gcc -g -w {flags} busy.c -o busy"));
        scratch.sh(&format!("'{}' run ./busy -o run.mlrec {options}", env!("CARGO_BIN_EXE_memlens")));
        let victim = Victim { scratch: &scratch, file: "run.mlrec", input: "run.mlrec", lines: &RECORDING };
        victim.survives();
        victim.survives_with(|sound, dice| {
            (0..dice.u8(1..4)).fold(sound.to_vec(), |file, _| {
                let changed = recording::changed(&file, dice, |part, dice| match dice.bool() {
                    true => bytes::replace_number(part, dice),
                    false => bytes::overwrite(part, dice),
                });
                changed.unwrap_or(file)
            })
        });
    }
}

#[test]
fn cores() {
    // A small stack for the thread keeps the core small.
    let scratch = built(
        "gcc -g -static busy.c -o busy && gdb -q -nx -batch -ex 'set exec-wrapper prlimit --stack=65536 env -i' \
         -ex 'handle SIGUSR1 nostop pass' -ex 'run crash' -ex 'gcore busy.core' ./busy",
    );
    let lines = &CORE.repeat(3);
    Victim { scratch: &scratch, file: "busy.core", input: "busy.core", lines }.survives();
    Victim { scratch: &scratch, file: "busy", input: "busy.core", lines }.survives();
}
