//! Callees that find the program counter, pop their arguments, or stand in for indirect jumps and returns.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use memlens_model::Address;

use super::registers::{AX, SP, name};
use crate::lift::Lift;
use crate::{Control, Destination, Operator, Program, Register, Sum};

/// Learns from an i386 callee's own code, which stripping keeps, how it leaves the calling convention.
pub(crate) fn inspect_callee(lift: &mut Lift, next: Address, callee: Address, program: &dyn Program) {
    match *program.bytes_at(callee) {
        // gcc's `__x86.get_pc_thunk` is `mov reg, [esp]` and `ret`.
        [0x8b, operands, 0x24, 0xc3, ..] if operands & 0xc7 == 0x04 => {
            load_pc(lift, Register::real(u32::from(operands >> 3)), next);
        }
        _ if let Some(bytes @ 1..) = popped_arguments(callee, program) => lift.advance(SP, bytes.into()),
        _ => {}
    }
}

/// How many bytes an i386 function takes off the stack, if a short search of its code finds a `ret`. One that
/// returns a struct pops the pointer to it.
pub fn popped_arguments(function: Address, program: &dyn Program) -> Option<u16> {
    const MAX_INSTRUCTIONS: usize = 2000;
    let (mut starts, mut seen, mut left) = (vec![function], Vec::new(), MAX_INSTRUCTIONS);
    while let Some(start) = starts.pop() {
        if seen.contains(&start) {
            continue;
        }
        seen.push(start);
        // A call that never returns may be followed by the next function.
        let end = program.function_end(start);
        let mut decoder = Decoder::with_ip(32, program.bytes_at(start), start.0, DecoderOptions::NONE);
        while end.is_none_or(|end| decoder.ip() < end.0) {
            left = left.checked_sub(1)?;
            let instruction = decoder.decode();
            let target = Address(instruction.near_branch_target());
            match instruction.flow_control() {
                FlowControl::Return => return Some(instruction.immediate16()),
                FlowControl::ConditionalBranch => starts.push(target),
                FlowControl::UnconditionalBranch => {
                    starts.push(target);
                    break;
                }
                FlowControl::Next => {}
                FlowControl::Call | FlowControl::IndirectCall if end.is_some() => {}
                _ => break,
            }
        }
    }
    None
}

/// `routine` is the callee's name without its leading underscores.
pub(crate) fn substitute(lift: &mut Lift, next: Address, routine: &str) {
    let named =
        |text: &str, size| (0..16).find(|&number| name(number as usize, size) == text).map(Register::real);
    let thunk =
        routine.strip_prefix("x86_indirect_thunk_").or_else(|| routine.strip_prefix("llvm_retpoline_"));
    // Linux's array of thunks starts with that for rax.
    let thunk = thunk.map(|text| if text == "array" { "rax" } else { text });
    if let Some(register) = thunk.and_then(|text| named(text, lift.machine.word.into())) {
        lift.control = match lift.control {
            Control::Call(_) => Control::Call(Destination::Indirect(register)),
            _ => Control::Jump(Destination::Indirect(register)),
        };
    } else if let Some(register) = routine.strip_prefix("x86.get_pc_thunk.").and_then(|text| named(text, 2)) {
        load_pc(lift, register, next);
    } else if routine == "x86_return_thunk" {
        lift.control = Control::Return;
    }
}

/// Windows' stack probe has several names. Microsoft's for i386 also lowers the stack pointer, by eax.
pub(crate) fn substitute_probe(lift: &mut Lift, name: &[u8]) {
    match (name, lift.machine.word) {
        (b"_chkstk" | b"_alloca" | b"_alloca_probe" | b"_alloca_probe_8" | b"_alloca_probe_16", 4) => {
            lift.compute(SP, Operator::Subtract, SP, AX);
            lift.clobber(AX);
        }
        (b"__chkstk_ms", 4) | (b"_alloca_probe", 8) => {}
        _ => return,
    }
    lift.control = Control::Next;
}

fn load_pc(lift: &mut Lift, to: Register, next: Address) {
    lift.address(to, Sum::link(next.0));
    lift.control = Control::Next;
}
