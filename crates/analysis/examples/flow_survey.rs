//! Holds the data-flow pass against a linked ELF file's unwind table, and against any reports of
//! `-fstack-usage` in its folder.
//!
//! `flow_survey FILE` prints the disagreements and a summary; `flow_survey FILE FUNCTION` prints what
//! the pass found in one function.

#[path = "../tests/flow/linked.rs"]
mod linked;
#[path = "../tests/flow/notation.rs"]
mod notation;

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use linked::Linked;
use memlens_analysis::flow::{Analyser, Flow, Reach};
use memlens_isa::{Printer, Program, Syntax};
use memlens_model::Arch;
use notation::spell;

fn main() {
    let path = env::args().nth(1).expect("usage: flow_survey FILE [FUNCTION]");
    let bytes = fs::read(&path).expect("the file cannot be read");
    let mut linked = Linked::parse(&bytes);
    let mut analyser = Analyser::new(linked.target).expect("the processor is not known");
    if let Some(wanted) = env::args().nth(2) {
        for (_, ranges) in linked.functions.iter().filter(|(name, _)| *name == wanted) {
            list(&linked, &analyser.analyse(ranges, &linked));
        }
        return;
    }
    // The table cannot judge what it has itself supplied, but only it knows what a callee pops on i386.
    linked.gives_hints = linked.target.arch == Arch::I386;
    let start = Instant::now();
    let frames: Vec<_> =
        linked.functions.iter().map(|(_, ranges)| analyser.analyse(ranges, &linked).frame(&linked)).collect();
    let seconds = start.elapsed().as_secs_f64();

    let (reported, mut sizes) = (reported_sizes(Path::new(&path)), [0; 2]);
    let (mut pointers, mut unreached, mut instructions) = ([0; 2], 0, 0);
    for ((name, ranges), frame) in linked.functions.iter().zip(&frames) {
        if let Some(&Some(size)) = reported.get(*name) {
            sizes[usize::from(size == frame.size && !frame.dynamic)] += 1;
            if size != frame.size || frame.dynamic {
                println!("size: {name} has {size}, not {} (dynamic: {})", frame.size, frame.dynamic);
            }
        }
        let flow = analyser.analyse(ranges, &linked);
        let verdicts = linked.verdicts(&flow);
        verdicts.iter().for_each(|&(_, agrees)| pointers[usize::from(agrees)] += 1);
        if let Some((address, _)) = verdicts.iter().find(|(_, agrees)| !agrees) {
            println!("unwind table: {name} at {address}");
        }
        let count = flow.instructions().len();
        let orphans = (0..count)
            .filter(|&index| matches!(flow.reach(index), Reach::Guessed | Reach::Unwinding))
            .count();
        if orphans > 0 {
            println!("unreached: {orphans} of {name}");
        }
        (unreached, instructions) = (unreached + orphans, instructions + count);
    }
    println!(
        "{path}: sizes {} right, {} wrong; CFA {} right, {} wrong; {} dynamic; {unreached} of {instructions} instructions unreached; {:.0} ns each",
        sizes[1],
        sizes[0],
        pointers[1],
        pointers[0],
        frames.iter().filter(|frame| frame.dynamic).count(),
        seconds * 1e9 / instructions as f64,
    );
}

/// The size of each function whose frame is bounded and whose name is its own.
fn reported_sizes(file: &Path) -> HashMap<String, Option<u64>> {
    let mut sizes = HashMap::new();
    let folder = fs::read_dir(file.parent().unwrap_or(file)).into_iter().flatten().flatten();
    for report in
        folder.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|ending| ending == "su"))
    {
        for line in fs::read_to_string(report).unwrap_or_default().lines() {
            let [place, size, kind] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let name = place.rsplit(':').next().unwrap_or(place);
            let size = size.parse().ok().filter(|_| kind != "dynamic");
            sizes.entry(name.to_owned()).and_modify(|twice| *twice = None).or_insert(size);
        }
    }
    sizes
}

fn list(linked: &Linked, flow: &Flow) {
    let mut printer = Printer::new(flow.machine(), linked.target.endian, Syntax::Intel);
    for (index, instruction) in flow.instructions().iter().enumerate() {
        let mut text = String::new();
        printer.write(
            instruction,
            &linked.bytes_at(instruction.address)[..instruction.length.into()],
            &mut text,
        );
        let offset = flow.stack_pointer(index).map_or("?".into(), |place| place.offset.to_string());
        print!("{} {:<9} {offset:>6}  {text:<44}", instruction.address, format!("{:?}", flow.reach(index)));
        for access in flow.accesses(index) {
            let stored = access.stored.map_or(String::new(), |value| format!(" := {}", spell(flow, value)));
            print!("  {}@{}{stored};", access.size, spell(flow, access.address));
        }
        for &(register, value) in flow.results(index) {
            print!("  {} = {};", flow.machine().name(register), spell(flow, value));
        }
        println!();
    }
    println!("{:?}", flow.frame(linked));
}
