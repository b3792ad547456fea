//! Helper routines that compilers call outside the calling convention.
//!
//! Each is replaced by what it amounts to, so that no analysis has to know it.

use memlens_model::Address;

use crate::lift::Lift;
use crate::machine::Family;
use crate::{Control, Program, arm, riscv, x86};

/// Rewrites a direct call or jump of `length` bytes, if `callee` is such a routine.
pub(crate) fn substitute(lift: &mut Lift, length: usize, callee: Address, program: &dyn Program) {
    let next = lift.relative(length as i64);
    if lift.machine.callee_may_pop && matches!(lift.control, Control::Call(_)) {
        x86::inspect_callee(lift, next, callee, program);
    }
    if lift.control == Control::Next {
        return;
    }
    let Some(name) = program.name_at(callee) else { return };
    if matches!(lift.control, Control::Call(_)) && lift.machine.family == Family::X86 {
        x86::substitute_probe(lift, name);
    }
    let Some(name) = name.strip_prefix(b"__") else { return };
    let Ok(name) = str::from_utf8(name) else { return };
    match lift.machine.family {
        Family::X86 => x86::substitute(lift, next, name),
        Family::Arm => arm::substitute(lift, next, name),
        Family::RiscV => riscv::substitute(lift, name),
        Family::Aarch64 => {}
    }
    // These keep the registers that carry arguments, and the stack probes also the one with the size.
    if matches!(name, "fentry__" | "rust_probestack" | "chkstk" | "_chkstk_ms" | "_chkstk_darwin")
        && matches!(lift.control, Control::Call(_))
    {
        lift.control = Control::Next;
    }
}
