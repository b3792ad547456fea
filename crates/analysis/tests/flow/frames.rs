//! Frames against `-fstack-usage`, the unwind tables and the ABIs.

use memlens_analysis::flow::{FrameFacts, Guard, Reach, StackSpan};
use memlens_isa::{Program, Register};
use memlens_model::Arch;

use crate::linked::Linked;
use crate::{Built, flow_of};

fn frame_of(linked: &Linked, function: &str) -> FrameFacts {
    flow_of(linked, function).frame(linked)
}

fn place(span: StackSpan) -> (i64, u32) {
    (span.start.cfa_offset().unwrap(), span.size)
}

#[test]
fn sizes_and_stack_pointers_are_the_compilers_own() {
    let probing = ["gcc", "gcc -m32", "aarch64-linux-gnu-gcc", "clang-19"]
        .map(|compiler| Built::new(compiler, "-O2 -fstack-clash-protection", "frames"));
    for built in Built::each(&["-O0", "-O2", "-Os"], "frames").chain(probing) {
        let (mut linked, command) = (built.linked(), &built.command);
        linked.gives_hints = false;
        assert_eq!(built.stack_usage.lines().count(), 12, "{command}");
        for line in built.stack_usage.lines() {
            let [origin, size, kind] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let function = origin.rsplit(':').next().unwrap();
            let flow = flow_of(&linked, function);
            let frame = flow.frame(&linked);
            assert_eq!(frame.dynamic, function == "variable_length", "{command}: {function}");
            // clang leaves out the return address and pushed arguments.
            if command.contains("gcc") && kind != "dynamic" && frame.realignment.is_none() {
                assert_eq!(frame.size.to_string(), size, "{command}: {function}");
            }
            let is_missed =
                |&index: &usize| flow.reach(index) == Reach::Guessed && !flow.operations(index).is_empty();
            assert_eq!((0..flow.instructions().len()).find(is_missed), None, "{command}: {function}");
            // Unwind tables of Arm code are right only at calls, and others are not while they probe.
            let is_call = |address| {
                flow.calls().iter().any(|call| flow.instructions()[call.instruction].address == address)
            };
            // clang's also misses what a callee pops, for the one instruction that undoes it.
            let is_exact = linked.target.arch != Arch::Arm
                && function != "huge"
                && (function != "gets_structs" || command.contains("gcc"));
            let verdicts = linked.verdicts(&flow);
            let wrong = verdicts.iter().find(|&&(address, agrees)| !agrees && (is_exact || is_call(address)));
            assert_eq!(wrong, None, "{command}: {function}");
        }
    }
}

#[test]
fn parts_of_frames_are_found_on_every_processor() {
    for built in Built::each(&["-O0 -fstack-protector-strong", "-O2 -fstack-protector-strong"], "frames") {
        let (linked, command) = (built.linked(), &built.command);
        let (word, machine) = (u32::from(linked.target.pointer_size), flow_of(&linked, "leaf").machine());

        let frame = frame_of(&linked, "buffer");
        let canary = frame.canary.unwrap_or_else(|| panic!("{command}: no canary"));
        match canary.guard {
            Guard::Based(base, offset) => {
                assert_eq!((base, offset), (Register::THREAD, if word == 8 { 0x28 } else { 0x14 }))
            }
            Guard::Global(address) => assert_eq!(linked.name_at(address), Some(&b"__stack_chk_guard"[..])),
        }
        assert!(frame.address_taken.iter().any(|text| text.plus(24) <= canary.span.start), "{command}");
        assert_eq!(
            (frame.return_address.unwrap().size, frame.outgoing.is_empty()),
            (word, !machine.arguments.is_empty()),
            "{command}"
        );

        let frame = frame_of(&linked, "many_arguments");
        let outgoing: u32 = frame.outgoing.iter().map(|span| span.size).sum();
        assert_eq!(outgoing, word * (10 - machine.arguments.len() as u32), "{command}");
        assert_eq!(frame.canary, None, "{command}");

        let saved = frame_of(&linked, "saves").saved_registers;
        assert!(command.contains("-O0") || saved.len() >= 2, "{command}");

        let flow = flow_of(&linked, "chooses");
        let most = (0..flow.instructions().len()).map(|index| flow.cases(index).len()).max();
        assert!(matches!(most, Some(0 | 9)), "{command}: {most:?} cases");
        assert!(flow.calls().iter().all(|call| !call.is_tail), "{command}");

        let flow = flow_of(&linked, "passes_on");
        let callee =
            flow.values().address(flow.calls()[0].target).and_then(|address| linked.name_at(address));
        assert_eq!(callee, Some(&b"note"[..]), "{command}");
    }
}

#[test]
fn an_unoptimised_frame_counts_from_rbp() {
    let built = Built::new("gcc", "-O0 -fstack-protector-strong", "frames");
    let (linked, name) =
        (built.linked(), |register| flow_of(&built.linked(), "leaf").machine().name(register));
    let frame = frame_of(&linked, "buffer");
    assert_eq!((frame.size, name(frame.base.register), frame.base.at.offset), (48, "rbp".into(), -16));
    assert_eq!(place(frame.return_address.unwrap()), (-8, 8));
    assert_eq!(frame.saved_registers.iter().map(|saved| place(saved.span)).collect::<Vec<_>>(), [(-16, 8)]);
    assert_eq!(place(frame.canary.unwrap().span), (-24, 8));
    assert_eq!(frame.address_taken.iter().map(|taken| taken.offset).collect::<Vec<_>>(), [-48]);

    let frame = frame_of(&linked, "leaf");
    assert_eq!((frame.size, frame.red_zone), (16, 20));
    assert_eq!(frame.accessed.into_iter().map(place).collect::<Vec<_>>(), [(-36, 4), (-20, 4)]);
}

#[test]
fn a_push_may_only_align_the_stack() {
    for (compiler, filler) in [("clang-19", "rax"), ("arm-none-eabi-gcc -mcpu=cortex-m4", "r3")] {
        let built = Built::new(compiler, "-O2 -fno-optimize-sibling-calls", "frames");
        let flow = flow_of(&built.linked(), "passes_on");
        let frame = flow.frame(&built.linked());
        assert_eq!(
            frame.fillers.iter().map(|pushed| flow.machine().name(pushed.register)).collect::<Vec<_>>(),
            [filler]
        );
        assert!(frame.outgoing.is_empty() && frame.accessed.is_empty(), "{compiler}");
    }
}

#[test]
fn a_realigned_frame_counts_the_most_that_it_can_skip() {
    for compiler in ["gcc", "gcc -m32", "clang-19"] {
        let built = Built::new(compiler, "-O2 -fno-pie", "frames");
        let frame = frame_of(&built.linked(), "over_aligned");
        let realignment = frame.realignment.unwrap();
        assert_eq!((realignment.alignment, realignment.lowest_offset), (64, -64), "{compiler}");
        assert!(
            frame.address_taken.iter().any(|line| line.base == realignment.base && line.offset % 64 == 0)
        );
        assert!(frame.size >= 128 && !frame.dynamic, "{compiler}");
    }
}

#[test]
fn a_prologue_in_a_library_routine_counts() {
    let built = Built::new("riscv64-linux-gnu-gcc", "-Os -msave-restore", "frames");
    let frame = frame_of(&built.linked(), "saves");
    assert!(built.stack_usage.contains(&format!(":saves\t{}\t", frame.size)));
    assert_eq!(place(frame.return_address.unwrap()), (-8, 8));
}
