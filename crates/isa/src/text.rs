//! Instructions as assembly text.

use std::fmt::Write;

use capstone::{Arch, Capstone, ExtraMode, Mode};
use memlens_model::{Address, Endian};

use crate::machine::Family;
use crate::{Content, Control, Destination, Instruction, Machine, arm, riscv, x86};

/// The two ways to write x86 instructions. Other processors have one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// `mov dword [rbp-0x14], 3`.
    #[default]
    Intel,
    /// `movl $3, -0x14(%rbp)`.
    Att,
}

/// Writes the instructions of one machine. Keep one for each thread.
pub struct Printer {
    machine: &'static Machine,
    endian: Endian,
    syntax: Syntax,
    x86: Option<x86::Printer>,
    main: Option<Capstone>,
    thumb: Option<Capstone>,
}

impl Printer {
    /// A printer for `machine`, whose data has the byte order `endian`.
    pub fn new(machine: &'static Machine, endian: Endian, syntax: Syntax) -> Self {
        let is_x86 = machine.family == Family::X86;
        Self {
            machine,
            endian,
            syntax,
            x86: is_x86.then(|| x86::Printer::new(machine, syntax)),
            main: open_capstone(machine, Content::Code),
            thumb: open_capstone(machine, Content::Thumb),
        }
    }

    /// Whether it is what [`new`](Self::new) makes of these.
    pub fn is_for(&self, machine: &Machine, endian: Endian, syntax: Syntax) -> bool {
        std::ptr::eq(self.machine, machine) && (self.endian, self.syntax) == (endian, syntax)
    }

    /// Appends the text of `instruction`, whose own bytes are `bytes`.
    ///
    /// A direct jump or call that states its destination ends with that address, as `0x1139`.
    pub fn write(&mut self, instruction: &Instruction, bytes: &[u8], out: &mut String) {
        match (instruction.content, &mut self.x86) {
            (Content::Data, _) => self.write_data(bytes, out),
            (_, Some(x86)) => x86.write(instruction.address, bytes, out),
            (_, None) => {
                if self.write_with_capstone(instruction, bytes, out).is_none() {
                    _ = write!(out, ".inst {:#x}", Endian::Little.number(bytes));
                }
            }
        }
    }

    fn write_data(&self, bytes: &[u8], out: &mut String) {
        if bytes.len() == 4 && self.machine.family != Family::X86 {
            _ = write!(out, ".word {:#010x}", self.endian.number(bytes));
            return;
        }
        for (index, byte) in bytes.iter().enumerate() {
            _ = write!(out, "{}{byte:#04x}", if index == 0 { ".byte " } else { ", " });
        }
    }

    fn write_with_capstone(&self, instruction: &Instruction, bytes: &[u8], out: &mut String) -> Option<()> {
        let is_thumb = instruction.content == Content::Thumb;
        let capstone = if is_thumb { &self.thumb } else { &self.main }.as_ref()?;
        let address = instruction.address.0;
        let decoded = match instruction.predicate.filter(|_| is_thumb) {
            // Only an `it` before it makes capstone write a Thumb instruction's condition.
            Some(condition) => {
                let block = [&arm::if_then(condition), bytes].concat();
                capstone.disasm_count(&block, address.wrapping_sub(2), 2)
            }
            // A compressed instruction reads as the one that it stands for, as assemblers accept it.
            None if self.machine.family == Family::RiscV && bytes.len() == 2 => {
                capstone.disasm_count(&riscv::expanded(self.machine, bytes)?, address, 1)
            }
            None => capstone.disasm_count(bytes, address, 1),
        }
        .ok()?;
        let text = decoded.last().filter(|text| text.address() == address)?;
        let (mnemonic, mut operands) = (text.mnemonic()?, text.op_str()?);
        // capstone writes a destination as an immediate, and on RISC-V as a distance.
        let destination = stated_destination(instruction).filter(|_| !operands.ends_with(')'));
        let last = operands.rfind(' ').map_or(0, |space| space + 1);
        let is_number =
            operands[last..].starts_with(|first: char| "#-".contains(first) || first.is_ascii_digit());
        let destination = destination.filter(|_| is_number && !mnemonic.ends_with("jalr"));
        if destination.is_some() {
            operands = &operands[..last];
        }
        out.push_str(mnemonic);
        if !operands.is_empty() || destination.is_some() {
            out.push(' ');
        }
        out.push_str(operands);
        if let Some(destination) = destination {
            _ = write!(out, "{destination}");
        }
        Some(())
    }
}

fn stated_destination(instruction: &Instruction) -> Option<Address> {
    match instruction.control {
        Control::Branch(_, address)
        | Control::Jump(Destination::Direct(address))
        | Control::Call(Destination::Direct(address)) => Some(address),
        _ => None,
    }
}

/// capstone for one of a machine's instruction sets, if it has that set and capstone serves it.
fn open_capstone(machine: &Machine, content: Content) -> Option<Capstone> {
    let (arch, mode, extra): (_, _, &[ExtraMode]) = match (machine.family, content) {
        (Family::Arm, Content::Thumb) => (Arch::ARM, Mode::Thumb, &[ExtraMode::MClass, ExtraMode::V8]),
        (Family::Arm, _) => (Arch::ARM, Mode::Arm, &[]),
        (Family::Aarch64, Content::Code) => (Arch::ARM64, Mode::Arm, &[]),
        (Family::RiscV, Content::Code) => {
            (Arch::RISCV, if machine.word == 4 { Mode::RiscV32 } else { Mode::RiscV64 }, &[])
        }
        _ => return None,
    };
    let mut capstone = Capstone::new_raw(arch, mode, extra.iter().copied(), None).ok()?;
    if machine.family == Family::Arm {
        capstone.set_syntax(capstone::Syntax::NoRegName).ok()?;
    }
    Some(capstone)
}
