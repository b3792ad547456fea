//! The registers, `x0` to `x30`, `sp` and then `v0` to `v31`, and the procedure call standard.

use crate::lift::VALUE;
use crate::machine::Family;
use crate::register::registers;
use crate::{Machine, Operand, Register, RegisterSet};

pub(crate) static AARCH64: Machine = Machine {
    word: 8,
    general: RegisterSet::span(0, 31),
    vector: RegisterSet::span(32, 63),
    stack_pointer: Register::real(31),
    frame_pointers: &registers![29],
    link_register: Some(Register::real(30)),
    global_pointer: None,
    convention: None,
    arguments: &registers![0, 1, 2, 3, 4, 5, 6, 7],
    float_arguments: &registers![32, 33, 34, 35, 36, 37, 38, 39],
    results: &registers![0, 1],
    float_results: &registers![32, 33, 34, 35],
    result_address: Some(Register::real(8)),
    preserved: RegisterSet::span(19, 29).and_span(31, 31).and_span(40, 47),
    red_zone: 0,
    home_space: 0,
    stack_alignment: 16,
    callee_may_pop: false,
    guard_offset: None,
    family: Family::Aarch64,
    dwarf: &[(0..32, 0, 1), (64..96, 32, 1)],
    base_names: ["tpidr_el0", "sp_el0"],
    real_name: name,
};

/// Apple's variant, which has a red zone.
pub(crate) static APPLE: Machine = Machine { red_zone: 128, ..AARCH64 };

/// Windows keeps the thread's environment block in `x18`.
pub(crate) static WINDOWS: Machine = Machine { preserved: AARCH64.preserved.and_span(18, 18), ..AARCH64 };

fn name(number: usize, size: u32) -> String {
    let prefix = match (number, size) {
        (31, _) => return "sp".into(),
        (..31, 8..) => 'x',
        (..31, _) => 'w',
        (_, 1) => 'b',
        (_, 2) => 'h',
        (_, 4) => 's',
        (_, 8) => 'd',
        _ => 'q',
    };
    format!("{prefix}{}", number % 32)
}

/// A field where 31 is the stack pointer.
pub(super) fn or_sp(number: u32) -> Register {
    Register::real(number)
}

/// A field that is read, where 31 is zero.
pub(super) fn source(number: u32) -> Operand {
    if number == 31 { 0.into() } else { Register::real(number).into() }
}

/// A field that is written, where 31 throws the value away.
pub(super) fn destination(number: u32) -> Register {
    if number == 31 { VALUE } else { Register::real(number) }
}

pub(super) fn vector(number: u32) -> Register {
    Register::real(32 + number % 32)
}
