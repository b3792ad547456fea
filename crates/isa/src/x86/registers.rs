//! The registers, numbered as instructions encode them, and the conventions of System V and of Windows.

use iced_x86::Register as Iced;
use memlens_model::Convention;

use crate::machine::Family;
use crate::register::registers;
use crate::{Machine, Register, RegisterSet};

pub(super) const AX: Register = Register::real(0);
pub(super) const CX: Register = Register::real(1);
pub(super) const DX: Register = Register::real(2);
pub(super) const SP: Register = Register::real(4);
pub(super) const BP: Register = Register::real(5);
const XMM0: u32 = 16;

pub(crate) static X86_64: Machine = Machine {
    word: 8,
    general: RegisterSet::span(0, 15),
    vector: RegisterSet::span(16, 47),
    stack_pointer: SP,
    frame_pointers: &[BP],
    link_register: None,
    global_pointer: None,
    convention: Some(Convention::SystemV),
    arguments: &registers![7, 6, 2, 1, 8, 9],
    float_arguments: &registers![16, 17, 18, 19, 20, 21, 22, 23],
    results: &[AX, DX],
    float_results: &registers![16, 17],
    result_address: Some(Register::real(7)),
    preserved: RegisterSet::span(3, 5).and_span(12, 15),
    red_zone: 128,
    home_space: 0,
    stack_alignment: 16,
    callee_may_pop: false,
    guard_offset: Some(0x28),
    family: Family::X86,
    dwarf: &[
        (0..2, 0, 2),
        (2..4, 1, 2),
        (4..6, 6, 1),
        (6..7, 5, 1),
        (7..8, 4, 1),
        (8..16, 8, 1),
        (17..33, XMM0, 1),
        (67..83, XMM0 + 16, 1),
    ],
    base_names: ["fs", "gs"],
    real_name: name,
};

pub(crate) static I386: Machine = Machine {
    word: 4,
    general: RegisterSet::span(0, 7),
    vector: RegisterSet::span(16, 23),
    convention: None,
    arguments: &[],
    float_arguments: &[],
    float_results: &[],
    result_address: None,
    preserved: RegisterSet::span(3, 7),
    red_zone: 0,
    callee_may_pop: true,
    guard_offset: Some(0x14),
    dwarf: &[(0..8, 0, 1), (21..29, XMM0, 1)],
    base_names: ["gs", "fs"],
    ..X86_64
};

pub(crate) static WINDOWS_X86_64: Machine = Machine {
    convention: Some(Convention::Microsoft),
    arguments: &registers![1, 2, 8, 9],
    float_arguments: &registers![16, 17, 18, 19],
    results: &[AX],
    float_results: &registers![16],
    result_address: Some(CX),
    preserved: RegisterSet::span(3, 7).and_span(12, 15).and_span(XMM0 + 6, XMM0 + 15),
    red_zone: 0,
    home_space: 32,
    guard_offset: None,
    ..X86_64
};

// The stack protector's guard goes by the platform, whatever the convention.
pub(crate) static MS_ABI: Machine = Machine { guard_offset: X86_64.guard_offset, ..WINDOWS_X86_64 };
pub(crate) static SYSV_ABI: Machine = Machine { guard_offset: None, ..X86_64 };

pub(crate) static WINDOWS_I386: Machine = Machine { stack_alignment: 4, guard_offset: None, ..I386 };

pub(super) fn name(number: usize, size: u32) -> String {
    const OLD: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
    const NEW: [&str; 8] = ["r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
    match (number, size) {
        (0..4, 1) => OLD[number].replace('x', "l"),
        (4..8, 1) => [OLD[number], "l"].concat(),
        (0..8, 2) => OLD[number].into(),
        (0..8, 4) => ["e", OLD[number]].concat(),
        (0..8, _) => ["r", OLD[number]].concat(),
        (8..16, 1) => [NEW[number - 8], "b"].concat(),
        (8..16, 2) => [NEW[number - 8], "w"].concat(),
        (8..16, 4) => [NEW[number - 8], "d"].concat(),
        (8..16, _) => NEW[number - 8].into(),
        (_, 64) => format!("zmm{}", number - 16),
        (_, 32) => format!("ymm{}", number - 16),
        _ => format!("xmm{}", number - 16),
    }
}

/// The whole register of which `register` is a part, if it is a general or a vector register.
pub(super) fn whole(register: Iced) -> Option<Register> {
    if register.is_gpr() {
        Some(Register::real(register.full_register().number() as u32))
    } else {
        register.is_vector_register().then(|| Register::real(XMM0 + register.number() as u32))
    }
}

/// Whether this is `ah` or one of its like, which are not the low part of their register.
pub(super) fn is_high_byte(register: Iced) -> bool {
    matches!(register, Iced::AH | Iced::CH | Iced::DH | Iced::BH)
}

/// The pseudo-register that holds a segment's base, unless that is zero.
pub(super) fn segment_base(machine: &Machine, segment: Iced) -> Option<Register> {
    match (segment, machine.word) {
        (Iced::FS, 8) | (Iced::GS, 4) => Some(Register::THREAD),
        (Iced::FS | Iced::GS, _) => Some(Register::SYSTEM),
        _ => None,
    }
}
