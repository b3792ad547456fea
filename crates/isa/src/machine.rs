//! A processor's registers and calling convention.

use std::ops::Range;

use memlens_model::{Arch, Convention, Platform, Target};

use crate::{Register, RegisterSet, aarch64, arm, riscv, x86};

/// The families of instruction sets that can be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    X86,
    Aarch64,
    Arm,
    RiscV,
}

/// A processor with a calling convention: System V's, Microsoft's, or Arm's procedure call standard.
#[derive(Debug)]
pub struct Machine {
    /// The size of a general register, in bytes.
    pub word: u8,
    /// The registers for integers and addresses, the stack pointer among them.
    pub general: RegisterSet,
    /// The floating-point and vector registers.
    pub vector: RegisterSet,
    /// The stack pointer.
    pub stack_pointer: Register,
    /// The registers that serve as a frame pointer where a function keeps one. Arm has two: Thumb's first.
    pub frame_pointers: &'static [Register],
    /// Where a call leaves the return address. Without one it pushes it, just below the CFA.
    pub link_register: Option<Register>,
    /// The register that holds `__global_pointer$`.
    pub global_pointer: Option<Register>,
    /// Which convention it is, where the processor has two.
    pub convention: Option<Convention>,
    /// The registers of the first integer and pointer arguments, in order.
    pub arguments: &'static [Register],
    /// The registers of the first floating-point arguments, in order.
    pub float_arguments: &'static [Register],
    /// The registers of an integer or pointer result, in order.
    pub results: &'static [Register],
    /// The registers of a floating-point result, in order.
    pub float_results: &'static [Register],
    /// The register that brings the address of room for a result that is returned in memory.
    pub result_address: Option<Register>,
    /// The registers that a call leaves as they were.
    pub preserved: RegisterSet,
    /// How many bytes below the stack pointer a function may use.
    pub red_zone: u32,
    /// How many bytes a caller leaves above the return address, for the callee to keep its register arguments in.
    /// Where there are any, an argument's position alone chooses its register, whatever its type.
    pub home_space: u32,
    /// What the stack pointer is a multiple of at a call.
    pub stack_alignment: u32,
    /// Whether a callee may take arguments off the stack, as one that returns a struct does on i386.
    pub callee_may_pop: bool,
    /// Where the ABI keeps the stack protector's guard, from the thread pointer or the system base.
    pub guard_offset: Option<i64>,
    pub(crate) family: Family,
    /// Runs of DWARF numbers, each with the number of its first register and the step to the next.
    pub(crate) dwarf: &'static [(Range<u16>, u32, u32)],
    /// The names of [`Register::THREAD`] and [`Register::SYSTEM`].
    pub(crate) base_names: [&'static str; 2],
    /// The name of the low bytes of the real register with a number.
    pub(crate) real_name: fn(usize, u32) -> String,
}

impl Machine {
    /// The machine of a target, if its instructions can be decoded.
    pub fn of(target: Target) -> Option<&'static Self> {
        let is_windows = target.platform == Platform::Windows;
        match (target.arch, target.pointer_size) {
            (Arch::X86_64, _) if is_windows => Some(&x86::WINDOWS_X86_64),
            (Arch::I386, _) if is_windows => Some(&x86::WINDOWS_I386),
            (Arch::Aarch64, _) if is_windows => Some(&aarch64::WINDOWS),
            (Arch::X86_64, _) => Some(&x86::X86_64),
            (Arch::I386, _) => Some(&x86::I386),
            (Arch::Aarch64, _) if target.platform == Platform::Apple => Some(&aarch64::APPLE),
            (Arch::Aarch64, _) => Some(&aarch64::AARCH64),
            (Arch::Arm, _) => Some(&arm::ARM),
            (Arch::RiscV, 4) => Some(&riscv::RV32),
            (Arch::RiscV, _) => Some(&riscv::RV64),
            _ => None,
        }
    }

    /// The machine of a function that follows a convention, if the target's processor has that one.
    pub fn under(target: Target, convention: Convention) -> Option<&'static Self> {
        match (target.arch, convention, target.platform) {
            (Arch::X86_64, Convention::Microsoft, Platform::Windows) => Some(&x86::WINDOWS_X86_64),
            (Arch::X86_64, Convention::Microsoft, _) => Some(&x86::MS_ABI),
            (Arch::X86_64, Convention::SystemV, Platform::Windows) => Some(&x86::SYSV_ABI),
            (Arch::X86_64, Convention::SystemV, _) => Some(&x86::X86_64),
            _ => None,
        }
    }

    /// How far below the CFA the stack pointer is at a function's first instruction.
    pub fn entry_depth(&self) -> i64 {
        if self.link_register.is_some() { 0 } else { self.word.into() }
    }

    /// The registers that a call may change.
    pub fn volatile(&self) -> RegisterSet {
        (self.general | self.vector) - self.preserved
    }

    /// Whether a register can bring an integer or an address to a callee.
    pub fn passes(&self, register: Register) -> bool {
        self.arguments.contains(&register) || self.result_address == Some(register)
    }

    /// The register that DWARF gives this number.
    pub fn register_of_dwarf(&self, number: u16) -> Option<Register> {
        let (run, first, step) = self.dwarf.iter().find(|(run, ..)| run.contains(&number))?;
        Some(Register::real(first + u32::from(number - run.start) * step))
    }

    /// The number that DWARF gives this register.
    pub fn dwarf_number(&self, register: Register) -> Option<u16> {
        let mut numbers = self.dwarf.iter().flat_map(|(run, ..)| run.clone());
        numbers.find(|&number| self.register_of_dwarf(number) == Some(register))
    }

    /// The name of a register as a whole: `rax`, `x0`, `xmm1`, `d8`.
    pub fn name(&self, register: Register) -> String {
        self.part_name(register, if self.vector.contains(register) { 8 } else { self.word.into() })
    }

    /// The name that instructions use for the low `size` bytes of a register: `eax`, `w0`, `s8`.
    ///
    /// [`Register::IMAGE`] and the scratch registers have an empty name.
    pub fn part_name(&self, register: Register, size: u32) -> String {
        match (register, register.number()) {
            (_, Some(number)) => (self.real_name)(number, size),
            (Register::THREAD, _) => self.base_names[0].into(),
            (Register::SYSTEM, _) => self.base_names[1].into(),
            _ => String::new(),
        }
    }
}
