//! The registers, `r0` to `r15`, `s0` to `s31` and `d16` to `d31`, and the procedure call standard.
//!
//! `d0` to `d15` are each two `s` registers, and go by the lower one.

use crate::machine::Family;
use crate::register::registers;
use crate::{Machine, Register, RegisterSet};

pub(super) const SP: u32 = 13;
pub(super) const LR: u32 = 14;
pub(super) const PC: u32 = 15;

pub(crate) static ARM: Machine = Machine {
    word: 4,
    general: RegisterSet::span(0, 14),
    vector: RegisterSet::span(16, 63),
    stack_pointer: Register::real(SP),
    frame_pointers: &registers![7, 11],
    link_register: Some(Register::real(LR)),
    global_pointer: None,
    convention: None,
    arguments: &registers![0, 1, 2, 3],
    float_arguments: &registers![16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31],
    results: &registers![0, 1],
    float_results: &registers![16, 17, 18, 19, 20, 21, 22, 23],
    result_address: Some(Register::real(0)),
    preserved: RegisterSet::span(4, 11).and_span(SP, SP).and_span(32, 47),
    red_zone: 0,
    home_space: 0,
    stack_alignment: 8,
    callee_may_pop: false,
    guard_offset: None,
    family: Family::Arm,
    dwarf: &[(0..16, 0, 1), (256..272, 16, 2), (272..288, 48, 1), (64..96, 16, 1)],
    base_names: ["tpidruro", ""],
    real_name: name,
};

fn name(number: usize, size: u32) -> String {
    match number {
        0..13 => format!("r{number}"),
        13..16 => ["sp", "lr", "pc"][number - 13].into(),
        16..48 if size <= 4 || number % 2 == 1 => format!("s{}", number - 16),
        16..48 => format!("d{}", (number - 16) / 2),
        _ => format!("d{}", number - 32),
    }
}

/// The register `s<number>`, or `d<number>`.
pub(super) fn float(number: u32, is_double: bool) -> Register {
    Register::real(match number % 32 {
        number if !is_double => 16 + number,
        number @ ..16 => 16 + 2 * number,
        number => 32 + number,
    })
}

/// Every register that shares bytes with `s<number>`, or with `d<number>`.
pub(super) fn float_parts(number: u32, is_double: bool) -> RegisterSet {
    let whole = RegisterSet::from(float(number, is_double));
    if is_double && number < 16 { whole | float(2 * number + 1, false).into() } else { whole }
}
