//! The registers, `x0` to `x31` and then `f0` to `f31`, and the standard convention.

use crate::machine::Family;
use crate::register::registers;
use crate::{Machine, Register, RegisterSet};

pub(super) const RA: u32 = 1;
pub(super) const SP: u32 = 2;
pub(super) const TP: u32 = 4;
pub(super) const T0: u32 = 5;
pub(super) const F0: u32 = 32;

pub(crate) static RV64: Machine = Machine {
    word: 8,
    general: RegisterSet::span(1, 31),
    vector: RegisterSet::span(32, 63),
    stack_pointer: Register::real(SP),
    frame_pointers: &registers![8],
    link_register: Some(Register::real(RA)),
    global_pointer: Some(Register::real(3)),
    convention: None,
    arguments: &registers![10, 11, 12, 13, 14, 15, 16, 17],
    float_arguments: &registers![42, 43, 44, 45, 46, 47, 48, 49],
    results: &registers![10, 11],
    float_results: &registers![42, 43],
    result_address: Some(Register::real(10)),
    preserved: RegisterSet::span(2, 4).and_span(8, 9).and_span(18, 27).and_span(40, 41).and_span(50, 59),
    red_zone: 0,
    home_space: 0,
    stack_alignment: 16,
    callee_may_pop: false,
    guard_offset: None,
    family: Family::RiscV,
    dwarf: &[(0..64, 0, 1)],
    base_names: ["tp", ""],
    real_name: name,
};

pub(crate) static RV32: Machine = Machine { word: 4, ..RV64 };

fn name(number: usize, _size: u32) -> String {
    let (prefix, first, first_name) = match number {
        0..5 => return ["zero", "ra", "sp", "gp", "tp"][number].into(),
        5..8 => ("t", 5, 0),
        8..10 => ("s", 8, 0),
        10..18 => ("a", 10, 0),
        18..28 => ("s", 18, 2),
        28..32 => ("t", 28, 3),
        32..40 => ("ft", 32, 0),
        40..42 => ("fs", 40, 0),
        42..50 => ("fa", 42, 0),
        50..60 => ("fs", 50, 2),
        _ => ("ft", 60, 8),
    };
    format!("{prefix}{}", number - first + first_name)
}
