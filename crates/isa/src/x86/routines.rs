//! The thunks that find the program counter, and those that stand in for indirect jumps and returns.

use memlens_model::Address;

use super::registers::name;
use crate::lift::Lift;
use crate::{Control, Destination, Register, Sum};

/// Recognises gcc's `__x86.get_pc_thunk` by its code, `mov reg, [esp]` and `ret`, which stripping keeps.
pub(crate) fn substitute_pc_thunk(lift: &mut Lift, next: Address, callee: &[u8]) -> bool {
    match *callee {
        [0x8b, operands, 0x24, 0xc3, ..] if operands & 0xc7 == 0x04 && lift.machine.word == 4 => {
            load_pc(lift, Register::real(u32::from(operands >> 3)), next);
            true
        }
        _ => false,
    }
}

/// `routine` is the callee's name without its leading underscores.
pub(crate) fn substitute(lift: &mut Lift, next: Address, routine: &str) {
    let named =
        |text: &str, size| (0..16).find(|&number| name(number as usize, size) == text).map(Register::real);
    let thunk =
        routine.strip_prefix("x86_indirect_thunk_").or_else(|| routine.strip_prefix("llvm_retpoline_"));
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

fn load_pc(lift: &mut Lift, to: Register, next: Address) {
    lift.address(to, Sum::link(next.0));
    lift.control = Control::Next;
}
