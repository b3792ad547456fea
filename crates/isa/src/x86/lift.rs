//! The operations of the instructions that compute addresses, move values or lead elsewhere.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpKind, Register as Iced,
};
use memlens_model::Address;

use super::registers::{AX, BP, DX, SP, is_high_byte, segment_base, whole};
use super::unmodelled;
use crate::decoder::Sweep;
use crate::lift::{Lift, OPERAND, POINTER, VALUE};
use crate::{Condition, Content, Control, Destination, MemoryOperand, Operand, Operator, Register, Sum};

/// Decodes runs of x86 instructions.
pub(crate) struct Lifter {
    info: InstructionInfoFactory,
}

impl Lifter {
    pub fn new() -> Self {
        Self { info: InstructionInfoFactory::new() }
    }

    pub fn run(&mut self, sweep: &mut Sweep, bytes: &[u8]) {
        let mut decoder = Decoder::new(u32::from(sweep.machine.word) * 8, bytes, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        sweep.run(bytes, Content::Code, 1, |lift, rest| {
            decoder.set_position(bytes.len() - rest.len()).ok()?;
            decoder.set_ip(lift.address);
            decoder.decode_out(&mut instruction);
            if instruction.is_invalid() {
                return None;
            }
            lift.sets_flags = instruction.rflags_modified() != 0;
            let mut x86 = X86 { lift, instruction: &instruction };
            if x86.transfer().or_else(|| x86.movement()).or_else(|| x86.arithmetic()).is_none() {
                unmodelled::lift(lift, &instruction, self.info.info(&instruction));
            }
            Some(instruction.len())
        });
    }
}

/// Each method that returns an `Option` adds nothing and returns `None` for an instruction of another kind.
struct X86<'a, 'b> {
    lift: &'a mut Lift<'b>,
    instruction: &'a Instruction,
}

impl X86<'_, '_> {
    fn transfer(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let is_near = matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        let stated = Address(instruction.near_branch_target());
        self.lift.control = match instruction.flow_control() {
            // clang finds the program counter on i386 by calling the next instruction.
            FlowControl::Call
                if is_near && stated.0 == instruction.next_ip() && self.lift.machine.word == 4 =>
            {
                self.lift.address(VALUE, Sum::link(stated.0));
                self.push(VALUE.into(), 4);
                Control::Next
            }
            FlowControl::Call if is_near => Control::Call(Destination::Direct(stated)),
            FlowControl::UnconditionalBranch if is_near => Control::Jump(Destination::Direct(stated)),
            FlowControl::IndirectCall => Control::Call(self.indirect()),
            FlowControl::IndirectBranch => Control::Jump(self.indirect()),
            FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend if is_near => {
                self.lift.control = Control::Branch(condition(instruction.condition_code()), stated);
                return instruction.is_jcc_short_or_near().then_some(());
            }
            FlowControl::Return => Control::Return,
            FlowControl::Exception | FlowControl::UnconditionalBranch => Control::Stop,
            FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int3 => Control::Stop,
            // A system call leaves its result here.
            FlowControl::Call | FlowControl::Interrupt => {
                self.lift.clobber(AX);
                return None;
            }
            _ => return None,
        };
        Some(())
    }

    fn indirect(&mut self) -> Destination {
        match self.read(0, VALUE) {
            Operand::Register(register) => Destination::Indirect(register),
            _ => Destination::Indirect(VALUE),
        }
    }

    fn movement(&mut self) -> Option<()> {
        use Mnemonic::*;
        let word = self.lift.machine.word;
        match self.instruction.mnemonic() {
            Nop | Endbr64 | Endbr32 | Pause => {}
            Mov | Movzx | Movd | Movq | Vmovd | Vmovq | Movaps | Movups | Movapd | Movupd | Movdqa
            | Movdqu => {
                self.move_value(false);
            }
            Vmovaps | Vmovups | Vmovapd | Vmovupd | Vmovdqa | Vmovdqu | Movss | Movsd | Vmovss | Vmovsd
                if self.is_plain_move() =>
            {
                self.move_value(false);
            }
            Movsx | Movsxd => self.move_value(true),
            Cdqe => self.lift.extend(AX, AX, 4, true),
            Cwde => {
                self.lift.extend(VALUE, AX, 2, true);
                self.lift.extend(AX, VALUE, 4, false);
            }
            Cdq => self.lift.compute_sized(DX, Operator::ShiftRightSigned, AX, 31, 4),
            Cqo => self.lift.compute(DX, Operator::ShiftRightSigned, AX, 63),
            Lea => self.load_address(),
            Push => {
                let value = self.read(0, VALUE);
                self.push(value, -self.instruction.stack_pointer_increment());
            }
            Pop if self.instruction.op0_kind() == OpKind::Register => {
                let size = self.instruction.stack_pointer_increment();
                let direct = self.whole_destination().filter(|&register| register != SP);
                self.pop(direct.unwrap_or(VALUE), size);
                if direct.is_none() {
                    self.write(0, VALUE.into());
                }
            }
            Leave => {
                self.lift.copy(SP, BP);
                self.pop(BP, word.into());
            }
            // Assemblers pad with `xchg ax, ax`.
            Xchg if self.has_same_registers() && self.size(0) != 4 => {}
            Xchg => {
                for (operand, scratch) in [(0, OPERAND), (1, POINTER)] {
                    let value = self.read(operand, scratch);
                    self.lift.copy(scratch, value);
                }
                self.write(0, POINTER.into());
                self.write(1, OPERAND.into());
            }
            _ => return None,
        }
        Some(())
    }

    fn is_plain_move(&self) -> bool {
        let instruction = self.instruction;
        instruction.op_count() == 2
            && !instruction.is_string_instruction()
            && instruction.op_mask() == Iced::None
    }

    fn move_value(&mut self, signed: bool) {
        let (size, source_size) = (self.size(0), self.size(1));
        let word = u32::from(self.lift.machine.word);
        // A sign that spreads over half a register takes two steps.
        let direct = self.whole_destination().filter(|_| !signed || size >= word);
        let to = direct.unwrap_or(VALUE);
        if self.instruction.op1_kind() == OpKind::Memory {
            let memory = self.memory();
            self.lift.load_extended(to, memory, signed);
            // The first word of a thread's block holds the block's address.
            let own_address = Sum { segment: Some(Register::THREAD), base: None, ..Sum::link(0) };
            if memory == own_address.sized(word) {
                self.lift.copy(to, Register::THREAD);
            }
        } else {
            let value = self.read(1, VALUE);
            if direct.is_none() && size <= source_size {
                return self.write(0, value);
            }
            self.lift.extend(to, value, size.min(source_size).min(word) as u8, signed);
        }
        if direct.is_none() {
            self.write(0, VALUE.into());
        }
    }

    fn load_address(&mut self) {
        let sum = Sum { segment: None, ..self.memory().address };
        let is_word = self.size(0) == self.lift.machine.word.into();
        match self.whole_destination().filter(|_| is_word) {
            // Assemblers pad i386 code with `lea esi, [esi]`.
            Some(to) if sum == Sum::at(to, 0) => {}
            Some(to) => self.lift.address(to, sum),
            None => {
                self.lift.address(VALUE, sum);
                self.write(0, VALUE.into());
            }
        }
    }

    fn push(&mut self, value: Operand, size: i32) {
        self.lift.store(Sum::at(SP, (-size).into()).sized(size as u32), value);
        self.lift.advance(SP, (-size).into());
    }

    fn pop(&mut self, to: Register, size: i32) {
        self.lift.load(to, Sum::at(SP, 0).sized(size as u32));
        self.lift.advance(SP, size.into());
    }

    fn arithmetic(&mut self) -> Option<()> {
        use Mnemonic::*;
        let count = self.instruction.op_count();
        match self.instruction.mnemonic() {
            Xor | Sub | Pxor | Xorps | Xorpd if self.has_same_registers() => self.write(0, 0.into()),
            Cmp => {
                let (left, right) = (self.read(0, VALUE), self.read(1, OPERAND));
                self.lift.compare(left, right, self.size(0) as u8);
            }
            Test if self.has_same_registers() => {
                let value = self.read(0, VALUE);
                self.lift.compare(value, 0, self.size(0) as u8);
            }
            Test => {
                let (left, right, size) = (self.read(0, VALUE), self.read(1, OPERAND), self.size(0) as u8);
                self.lift.compute_sized(VALUE, Operator::And, left, right, size);
                self.lift.compare(VALUE, 0, size);
            }
            Add => self.binary(Operator::Add, 0),
            Sub => self.binary(Operator::Subtract, 0),
            And => self.binary(Operator::And, 0),
            Or => self.binary(Operator::Or, 0),
            Xor => self.binary(Operator::Xor, 0),
            Shl | Sal => self.binary(Operator::ShiftLeft, 0),
            Shr => self.binary(Operator::ShiftRight, 0),
            Sar => self.binary(Operator::ShiftRightSigned, 0),
            Imul if count > 1 => self.binary(Operator::Multiply, count - 2),
            Inc => self.unary(Operator::Add, 1),
            Dec => self.unary(Operator::Subtract, 1),
            Neg => self.unary(Operator::Multiply, -1),
            Not => self.unary(Operator::Xor, -1),
            Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne | Cmovno
            | Cmovnp | Cmovns | Cmovo | Cmovp | Cmovs => self.binary(Operator::Either, 0),
            _ => return None,
        }
        Some(())
    }

    /// Sets the first operand from the operand `first` and the one after it.
    fn binary(&mut self, operator: Operator, first: u32) {
        let (left, right) = (self.read(first, VALUE), self.read(first + 1, OPERAND));
        if operator == Operator::Subtract {
            self.lift.compare(left, right, self.size(0) as u8);
        }
        self.set(operator, left, right);
    }

    fn unary(&mut self, operator: Operator, constant: i64) {
        let left = self.read(0, VALUE);
        self.set(operator, left, constant.into());
    }

    fn set(&mut self, operator: Operator, left: Operand, right: Operand) {
        let direct = self.whole_destination();
        self.lift.compute_sized(direct.unwrap_or(VALUE), operator, left, right, self.size(0) as u8);
        if direct.is_none() {
            self.write(0, VALUE.into());
        }
    }

    fn has_same_registers(&self) -> bool {
        let instruction = self.instruction;
        (instruction.op0_kind(), instruction.op1_kind()) == (OpKind::Register, OpKind::Register)
            && instruction.op0_register() == instruction.op1_register()
    }

    /// The first operand's register, if a write leaves nothing of its old value.
    fn whole_destination(&self) -> Option<Register> {
        let register = self.instruction.op0_register();
        whole(register).filter(|_| self.instruction.op0_kind() == OpKind::Register && register.size() >= 4)
    }

    /// An operand's size; an immediate is as wide as any.
    fn size(&self, operand: u32) -> u32 {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size() as u32,
            OpKind::Memory => self.instruction.memory_size().size() as u32,
            _ => u32::MAX,
        }
    }

    /// An operand's value, which passes through `scratch` if it comes from memory.
    fn read(&mut self, operand: u32, scratch: Register) -> Operand {
        match self.instruction.op_kind(operand) {
            OpKind::Register => {
                let register = self.instruction.op_register(operand);
                let Some(whole) = whole(register) else { return Operand::Unknown };
                if !is_high_byte(register) {
                    return whole.into();
                }
                self.lift.compute(scratch, Operator::ShiftRight, whole, 8);
                scratch.into()
            }
            OpKind::Memory => {
                self.lift.load(scratch, self.memory());
                scratch.into()
            }
            _ => self
                .instruction
                .try_immediate(operand)
                .map_or(Operand::Unknown, |number| (number as i64).into()),
        }
    }

    fn write(&mut self, operand: u32, value: Operand) {
        if self.instruction.op_kind(operand) == OpKind::Memory {
            return self.lift.store(self.memory(), value);
        }
        let register = self.instruction.op_register(operand);
        let Some(to) = whole(register) else { return };
        match register.size() {
            _ if is_high_byte(register) => self.lift.clobber(to),
            // gcc aligns the stack to 256 or 65,536 bytes by clearing `spl` or `sp`.
            size @ (1 | 2) if to == SP && value == Operand::Constant(0) => {
                self.lift.compute(SP, Operator::And, SP, -1i64 << (8 * size));
            }
            size @ (1 | 2) => self.lift.compute(to, Operator::ReplaceLow(size as u8), to, value),
            size => self.lift.extend(to, value, size.min(8) as u8, false),
        }
    }

    fn memory(&self) -> MemoryOperand {
        let instruction = self.instruction;
        let base = instruction.memory_base();
        let sum = Sum {
            segment: segment_base(self.lift.machine, instruction.segment_prefix()),
            base: if base.is_ip() { Some(Register::IMAGE) } else { whole(base) },
            index: whole(instruction.memory_index()),
            scale: instruction.memory_index_scale() as u8,
            displacement: displacement(instruction.memory_displacement64(), base, self.lift),
        };
        sum.sized(instruction.memory_size().size() as u32)
    }
}

/// A displacement with its sign, which iced-x86 leaves out where addresses have 32 bits.
pub(super) fn displacement(stated: u64, base: Iced, lift: &Lift) -> i64 {
    if lift.machine.word == 4 || base.is_gpr32() { (stated as i32).into() } else { stated as i64 }
}

pub(super) fn condition(code: ConditionCode) -> Condition {
    match code {
        ConditionCode::e => Condition::Equal,
        ConditionCode::ne => Condition::NotEqual,
        ConditionCode::b => Condition::Below,
        ConditionCode::ae => Condition::AboveOrEqual,
        ConditionCode::a => Condition::Above,
        ConditionCode::be => Condition::BelowOrEqual,
        ConditionCode::l => Condition::Less,
        ConditionCode::ge => Condition::GreaterOrEqual,
        ConditionCode::g => Condition::Greater,
        ConditionCode::le => Condition::LessOrEqual,
        ConditionCode::s => Condition::Negative,
        ConditionCode::ns => Condition::NotNegative,
        ConditionCode::o => Condition::Overflow,
        ConditionCode::no => Condition::NoOverflow,
        _ => Condition::Other,
    }
}
