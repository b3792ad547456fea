//! Any other instruction: its memory accesses, and the registers that it may write.

use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register as Iced, UsedMemory};

use super::footprint::is_written;
use super::lift::displacement;
use super::registers::{AX, CX, SP, segment_base, whole};
use crate::lift::{Lift, POINTER, VALUE};
use crate::{MemoryOperand, Operand, Register, RegisterSet, Sum};

pub(super) fn lift(lift: &mut Lift, instruction: &Instruction, info: &InstructionInfo) {
    for used in info.used_memory().iter().filter(|used| is_read(used.access())) {
        let memory = memory(lift, instruction, used);
        lift.load(VALUE, memory);
    }
    for used in info.used_memory().iter().filter(|used| is_written(used.access())) {
        let memory = memory(lift, instruction, used);
        let fills = matches!(
            instruction.mnemonic(),
            Mnemonic::Stosb | Mnemonic::Stosw | Mnemonic::Stosd | Mnemonic::Stosq
        );
        lift.store(memory, if fills { AX.into() } else { Operand::Unknown });
    }
    let written = info.used_registers().iter().filter(|used| is_written(used.access()));
    let mut clobbered: RegisterSet = written.filter_map(|used| whole(used.register())).collect();
    // It clears only the upper halves, which operations do not describe.
    if instruction.mnemonic() == Mnemonic::Vzeroupper {
        return;
    }
    if instruction.stack_pointer_increment() != 0 {
        lift.advance(SP, instruction.stack_pointer_increment().into());
        clobbered = clobbered - SP.into();
    }
    lift.clobber(clobbered & (lift.machine.general | lift.machine.vector));
}

fn is_read(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn memory(lift: &mut Lift, instruction: &Instruction, used: &UsedMemory) -> MemoryOperand {
    let is_relative = used.base() == Iced::None && instruction.is_ip_rel_memory_operand();
    let mut index = whole(used.index());
    // A bit's number in a register also chooses the word.
    let is_bit_string =
        matches!(instruction.mnemonic(), Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc)
            && instruction.op1_kind() == OpKind::Register;
    let scale = if is_bit_string { used.memory_size().size() as u8 } else { used.scale() as u8 };
    // A gather has many indices, and `xlat` only a byte of one.
    if used.index().is_vector_register() || used.index().is_gpr8() || is_bit_string {
        lift.clobber(POINTER);
        index = Some(POINTER);
    }
    let address = Sum {
        segment: segment_base(lift.machine, used.segment()),
        base: if is_relative { Some(Register::IMAGE) } else { whole(used.base()) },
        index,
        scale,
        displacement: displacement(used.displacement(), used.base(), lift),
    };
    if instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix())
    {
        return MemoryOperand { address, size: instruction.memory_size().size() as u32, count: Some(CX) };
    }
    address.sized(used.memory_size().size() as u32)
}
