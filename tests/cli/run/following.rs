//! All of the program's own code is recorded, and little else.

use memlens_model::Process;
use memlens_process::replay::{Ending, Origin, Recording};

use super::{MEMLENS, printed, record, symbol, with_program, writes_to};
use crate::support::Scratch;

#[test]
fn lessons_run_as_they_do_alone_in_few_steps() {
    let c = ["greeting.c", "list.c", "one_int.c", "overflow.c", "recursion.c", "storage.c"];
    let builds =
        c.into_iter().flat_map(|lesson| ["gcc -no-pie", "clang-19"].map(|compiler| (lesson, compiler)));
    for (lesson, compiler) in builds.chain([("sizes.cc", "g++"), ("offsets.rs", "rustc")]) {
        let scratch = Scratch::with_lesson(lesson);
        scratch.sh(&format!("{compiler} -g {lesson} -o program"));
        let recording = record(&scratch, "ABC", "");
        assert!(recording.steps() < 1000, "{lesson}: {} steps", recording.steps());
        let sources: Vec<_> =
            recording.sources().map(|path| recording.source(path).unwrap().unwrap()).collect();
        assert_eq!(sources, [scratch.read(lesson)], "{compiler} {lesson}");
    }
}

#[test]
fn a_snippet_has_the_steps_that_the_compiler_gave_it() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run(&["run", "-e", "int a = 5; return a;", "--cc", "gcc"]).status, 5);
    let recording = Recording::open(&scratch.path("snippet.mlrec")).unwrap();
    let mut moment = recording.moment(0).unwrap();
    let steps: Vec<_> = std::iter::from_fn(|| moment.advance().unwrap()).collect();
    assert_eq!((steps.len(), &steps[2].writes[0].after[..]), (6, &[5, 0, 0, 0][..]));
    assert_eq!((steps[3].registers[0].register.0, steps[3].registers[0].after), (0, 5));
    assert_eq!(recording.sources().count(), 1);
}

/// Each visit must have been seen as a step, not found afterwards as some library's write.
#[track_caller]
fn assert_visits(recording: &Recording, count: u8, build: &str) {
    let writes: Vec<_> =
        writes_to(recording, "visits").iter().map(|write| (write.origin, write.after[0])).collect();
    assert_eq!(writes, (1..=count).map(|visit| (Origin::Instruction, visit)).collect::<Vec<_>>(), "{build}");
}

#[test]
fn every_way_into_own_code_is_followed() {
    for (source, count, compilers) in [
        ("ways_in.c", 8, &["gcc", "clang-19 -O2", "gcc -O2 -static", "gcc -gsplit-dwarf -no-pie"][..]),
        ("ways_in.cc", 4, &["g++", "clang++-19 -O2", "g++ -O2 -static"]),
        ("ways_in.rs", 4, &["rustc", "rustc -O"]),
    ] {
        for compiler in compilers {
            let scratch = with_program(source);
            scratch.sh(&format!("{compiler} -g {source} -o program"));
            let recording = record(&scratch, "", "");
            assert_visits(&recording, count, compiler);
            assert_eq!(printed(&recording), format!("visits {count}\n"), "{compiler}");
            // Unoptimised, filling and sorting a thousand values is all the library's work.
            let is_short = compiler.contains("-O") || source.ends_with(".c") || recording.steps() < 1000;
            assert!(is_short, "{compiler}: {} steps", recording.steps());
        }
    }
}

#[test]
fn a_library_of_the_users_is_own_code_each_time_that_it_is_loaded() {
    let scratch = with_program("plugin.c");
    scratch.sh("gcc -g plugin.c -o program && gcc -g -shared -fPIC -DPLUGIN plugin.c -o plugin.so");
    let recording = record(&scratch, "", "");
    assert_visits(&recording, 2, "gcc");
    let loads = recording.modules().unwrap().iter().filter(|(_, module)| module.path.ends_with("/plugin.so"));
    assert_eq!(
        loads
            .filter(|(life, module)| life.end < recording.end() && recording.is_own_module(&module.path))
            .count(),
        2
    );
}

#[test]
fn debug_info_in_other_files_is_embedded() {
    for build in [
        "gcc -g -gsplit-dwarf list.c -o program",
        "gcc -g list.c -o program && objcopy --only-keep-debug program list.debug \
         && objcopy -S --add-gnu-debuglink=list.debug program",
    ] {
        let scratch = Scratch::with_lesson("list.c");
        scratch.sh(build);
        let recording = record(&scratch, "", "");
        scratch.sh("rm -f *.dwo *.debug list.c");
        let store = recording.store().unwrap();
        let image = memlens_image::Image::open(&store, recording.run().program.as_ref()).unwrap();
        let debug = memlens_debuginfo::open(&image).unwrap();
        assert_eq!(debug.types(memlens_model::TypeQuery::Named(&["node"])).len(), 1, "{build}");
        assert_eq!(recording.allocations().unwrap().iter().filter(|each| each.direct).count(), 3);
    }
}

#[test]
fn the_program_cannot_tell() {
    let scratch = with_program("undisturbed.c");
    scratch.sh("gcc -g undisturbed.c -o program");
    let recording = record(&scratch, "typed", "first last");
    assert_eq!(recording.ending(), Ending::Replaced);
    assert!(
        printed(&recording).starts_with("./program last typed\n")
            && printed(&recording).contains("traps 3\nraw\n")
    );
}

#[test]
fn blocks_and_writes_of_the_same_value_are_recorded() {
    for compiler in ["gcc", "gcc -static", "gcc -fno-plt"] {
        let scratch = with_program("heap.c");
        scratch.sh(&format!("{compiler} -g -w heap.c -o program"));
        let recording = record(&scratch, "", "");
        let (own, library) = (Origin::Instruction, Origin::Library);
        for (name, origin, size) in
            [("same", own, 4), ("cleared", library, 50), ("scanned", library, 4), ("repeated", own, 1000)]
        {
            let writes: Vec<_> =
                writes_to(&recording, name).iter().map(|write| (write.origin, write.after.len())).collect();
            assert_eq!(writes, [(origin, size)], "{compiler}: {name}");
        }
        let main = symbol(&recording, "main");
        let in_main = recording
            .allocations()
            .unwrap()
            .iter()
            .filter(|each| each.block.allocated.is_some_and(|call| main.contains(&call.pc)));
        let blocks: Vec<_> =
            in_main.map(|each| (each.block.size, each.filled, each.block.is_freed, each.direct)).collect();
        let due = [
            (11, 0, true, true),
            (300_000, 11, true, true),
            (12, 12, false, true),
            (128, 0, true, true),
            (13, 0, false, true),
            ("./program\0".len() as u64, 0, false, false),
            (8192, 8192, true, true),
        ];
        assert_eq!(blocks, due, "{compiler}");
    }
}

#[test]
fn a_crash_ends_at_its_fault() {
    let scratch = Scratch::with_lesson("list.c");
    scratch.sh("gcc -g -DCRASH list.c -o program");
    let recording = record(&scratch, "", "");
    let end = recording.moment(recording.end()).unwrap();
    assert_eq!(end.snapshot().fault.unwrap().signal, 11);
    assert!(symbol(&recording, "sum").contains(&end.snapshot().threads[0].pc));

    let scratch = Scratch::with_lesson("overflow.c");
    scratch.sh("gcc -g -fstack-protector-strong overflow.c -o program");
    let recording = record(&scratch, &"A".repeat(30), "");
    assert!(matches!(recording.ending(), Ending::Killed(signal) if signal.number == 6));
    assert!(printed(&recording).contains("stack smashing detected"));
}

#[test]
fn only_a_program_without_debug_info_is_told_to_get_some() {
    let scratch = Scratch::with("registry/src/tool/a.c", "int main(void) { return 0; }");
    scratch.write("registry/src/tool/a.rs", "fn main() {}");
    scratch.write("elsewhere/empty", "");
    for (compiler, source) in [("gcc", "a.c"), ("rustc", "a.rs")] {
        for flag in ["-g", ""] {
            scratch.sh(&format!("{compiler} {flag} registry/src/tool/{source} -o elsewhere/tool"));
            let said = scratch.sh(&format!("cd elsewhere && {MEMLENS} run ./tool --max-steps 10 2>&1"));
            assert_eq!(said.contains("compile it with -g"), flag.is_empty(), "{said}");
            assert_eq!(said.contains("built from a registry's"), !flag.is_empty(), "{said}");
        }
    }
}

#[test]
fn bounds_let_the_program_finish() {
    let scratch = Scratch::with_lesson("recursion.c");
    scratch.sh("gcc -g recursion.c -o program");
    let bounded = |bounds: &[&str]| {
        let run = scratch.run(&[&["run", "./program"], bounds].concat());
        assert_eq!((run.status, &*run.stdout), (0, "24\n"), "{}", run.stderr);
        (Recording::open(&scratch.path("program.mlrec")).unwrap(), run.stderr)
    };
    let arrival = |recording: &Recording, count| {
        let start = symbol(recording, "factorial").start;
        recording.arrival(count, |pc| pc == start).unwrap().unwrap()
    };
    let whole = bounded(&[]).0;
    let (part, said) = bounded(&["--from", "factorial#2", "--until", "factorial#2"]);
    assert_eq!((part.steps(), arrival(&part, 1)), (arrival(&whole, 4) - arrival(&whole, 2), 0));
    assert!(said.contains("--until factorial#2"), "{said}");
    let (part, said) = bounded(&["--max-steps", "10"]);
    assert_eq!((part.steps(), part.ending()), (10, Ending::ReachedLimit));
    assert!(said.contains("--max-steps 10"), "{said}");

    let line = String::from_utf8(scratch.read("recursion.c"))
        .unwrap()
        .lines()
        .position(|line| line.contains("return 1;"));
    let place = format!("recursion.c:{}", line.unwrap() + 1);
    assert_eq!(
        bounded(&["--until", &place]).0.steps() + bounded(&["--from", &place]).0.steps(),
        whole.steps()
    );
}

#[test]
fn a_bound_counts_the_arrivals_at_a_line_as_show_does() {
    let source = "int main(void) {\nint sum = 0;\nfor (int i = 0; i < 4; i++)\nsum += i + 1;\nreturn 0; }";
    let scratch = crate::support::Scratch::with("loop.c", source);
    scratch.run(&["run", "loop.c"]);
    assert_eq!(scratch.run(&["run", "loop.c", "--until", "loop.c:3#3", "-o", "part.mlrec"]).status, 0);
    let steps = Recording::open(&scratch.path("part.mlrec")).unwrap().steps();
    assert_eq!(scratch.json(&["show", "loop.mlrec", "--at", "loop.c:3#3"])["step"], steps);
}

#[test]
fn a_long_run_is_bounded_by_size_or_kept_from_its_end() {
    let source = "#include <stdio.h>\nunsigned long state = 1, rounds;\nint main(void) {\n\
        while (rounds < 200000) state = state * 6364136223846793005 + ++rounds;\nputs(\"done\"); }";
    let scratch = Scratch::with("long.c", source);
    let bounded = |bound: &[&str]| {
        let run = scratch.run(&[&["run", "long.c"], bound].concat());
        assert_eq!((run.status, &*run.stdout), (0, "done\n"), "{}", run.stderr);
        (Recording::open(&scratch.path("long.mlrec")).unwrap(), run.stderr)
    };
    let (start, said) = bounded(&["--max-size", "0x64000"]);
    assert!(start.ending() == Ending::ReachedSize && said.contains("--max-size"), "{said}");
    let (end, said) = bounded(&["--last", "1000"]);
    assert!(start.steps() < end.first() && end.first() + 1000 <= end.steps(), "{said}");
    assert!(said.contains("and kept the last"), "{said}");
    assert_eq!(scratch.json(&["show", "long.mlrec", "rounds"])["values"][0]["value"], "200000");
    let (part, _) = bounded(&["--max-steps", "123456"]);
    assert_eq!((part.steps(), part.ending()), (123_456, Ending::ReachedLimit));
}
