//! What a recorder must know of an x86-64 instruction to run it at another address.
//!
//! General registers go by their DWARF numbers, from 0 to 15.

use iced_x86::{
    Code, CodeSize, CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfo,
    InstructionInfoFactory, Mnemonic, OpKind, Register, UsedMemory,
};

use super::footprint::{Habit, general, habit, has_hidden_extent, is_written, uses_vectors};

/// No instruction has more bytes.
pub const MAX_LENGTH: usize = 15;

/// An instruction, and what it changes.
#[derive(Clone, Copy, Debug)]
pub struct Movable {
    /// Its size in bytes.
    pub length: u8,
    /// Its bytes, with the anchor in place of `rip`.
    pub code: [u8; MAX_LENGTH],
    /// A register that it does not use, and that must hold the address after it while it runs.
    pub anchor: Option<u8>,
    /// Where it leads.
    pub way: Way,
    /// The registers that it may set.
    pub sets: Sets,
    /// The bytes that it may write; for [`Way::Repeat`], the first element.
    pub store: Option<Operand>,
    /// Whether it may write less than `store` says, or set more than `sets` does.
    pub is_vague: bool,
    /// What it copies, if that is all that it does with the data.
    pub copy: Option<Transfer>,
}

/// Where an instruction leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// To the next one.
    Onward,
    /// To the next one, after as many elements as `rcx` says.
    Repeat,
    /// Into the kernel.
    SystemCall,
    /// To its target.
    Jump(Target),
    /// To its target, with the next one's address pushed.
    Call(Target),
    /// To this address or the next one. The byte is the opcode of the same branch with an 8-bit distance.
    Branch(u8, u64),
    /// To the address on the stack, which it takes this many bytes from.
    Return(u32),
    /// It cannot be moved, and has to run where it is.
    Fixed,
}

/// Where a jump or a call finds its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// In itself.
    Direct(u64),
    /// In a general register.
    Register(u8),
    /// In memory.
    Memory(Operand),
}

/// Some bytes, by the registers before the instruction runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operand {
    /// A register that is added.
    pub base: Option<u8>,
    /// Another, and what it is multiplied by.
    pub index: Option<(u8, u8)>,
    /// A number that is added. It fits 32 signed bits if there is a register.
    pub displacement: u64,
    /// Whether `fs_base` is added.
    pub is_thread_local: bool,
    /// How many bytes there are.
    pub size: u16,
}

/// Registers, with a bit for each of a kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sets {
    /// The general ones.
    pub general: u16,
    /// `xmm0` to `xmm15`.
    pub low: u16,
    /// The upper halves of `ymm0` to `ymm15`.
    pub high: u16,
    /// `rflags`.
    pub flags: bool,
    /// `mxcsr`.
    pub mxcsr: bool,
    /// The x87 stack, with its control and status words.
    pub x87: bool,
}

/// A copy of the first bytes of one place to another.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Its source.
    pub from: Spot,
    /// Its destination.
    pub to: Spot,
    /// How many bytes it copies, or each element has.
    pub size: u8,
}

/// A place that data is copied from or to.
#[derive(Clone, Copy, Debug)]
pub enum Spot {
    /// A general register.
    General(u8),
    /// One of the first 16 vector registers.
    Vector(u8),
    /// Some bytes.
    Memory(Operand),
}

/// Describes instructions, and keeps the room that this takes.
pub struct Mover(InstructionInfoFactory);

impl Default for Mover {
    fn default() -> Self {
        Self(InstructionInfoFactory::new())
    }
}

impl Mover {
    /// The instruction at the start of `code`, if there is one.
    pub fn describe(&mut self, code: &[u8], pc: u64) -> Option<Movable> {
        let mut decoder = Decoder::with_ip(64, code, pc, DecoderOptions::NONE);
        let instruction = Some(decoder.decode()).filter(|instruction| !instruction.is_invalid())?;
        let info = self.0.info(&instruction);
        let mut movable = Movable {
            length: instruction.len() as u8,
            code: [0; _],
            anchor: None,
            way: Way::Fixed,
            sets: sets(&instruction, info),
            store: None,
            is_vague: has_hidden_extent(&instruction),
            copy: transfer(&instruction, info),
        };
        movable.code[..instruction.len()].copy_from_slice(&code[..instruction.len()]);
        let mut complete = || {
            let mut stores = info.used_memory().iter().filter(|memory| is_written(memory.access()));
            if let Some(store) = stores.next() {
                movable.store = Some(operand(&instruction, store).filter(|_| stores.next().is_none())?);
            }
            let way = way(&instruction, info)?;
            if way == Way::Onward && instruction.is_ip_rel_memory_operand() {
                let modrm = decoder.get_constant_offsets(&instruction).displacement_offset() - 1;
                movable.anchor = Some(anchor(&mut movable.code, modrm, info)?);
            }
            Some(way)
        };
        let way = complete().unwrap_or(Way::Fixed);
        Some(Movable { way, ..movable })
    }
}

fn vector(register: Register) -> Option<u8> {
    (register.is_vector_register() && register.number() < 16).then(|| register.number() as u8)
}

fn operand(instruction: &Instruction, memory: &UsedMemory) -> Option<Operand> {
    // A repeated instruction's operands have no size of their own.
    let size =
        if instruction.is_string_instruction() { instruction.memory_size() } else { memory.memory_size() };
    let is_plain = memory.address_size() == CodeSize::Code64
        && memory.segment() != Register::GS
        && memory.vsib_size() == 0
        && (memory.index() == Register::None || memory.index().is_gpr64());
    (is_plain && size.size() > 0).then(|| Operand {
        base: general(memory.base()),
        index: general(memory.index()).map(|index| (index, memory.scale() as u8)),
        displacement: memory.displacement(),
        is_thread_local: memory.segment() == Register::FS,
        size: size.size() as u16,
    })
}

fn load(instruction: &Instruction, info: &InstructionInfo) -> Option<Operand> {
    operand(instruction, info.used_memory().iter().find(|memory| !is_written(memory.access()))?)
}

fn way(instruction: &Instruction, info: &InstructionInfo) -> Option<Way> {
    use Mnemonic::*;
    let target = || match instruction.op0_kind() {
        OpKind::NearBranch64 => Some(Target::Direct(instruction.near_branch_target())),
        OpKind::Register => general(instruction.op0_register()).map(Target::Register),
        _ => load(instruction, info).map(Target::Memory),
    };
    let branch = |opcode| Some(Way::Branch(opcode, instruction.near_branch_target()));
    let sets_segment = info
        .used_registers()
        .iter()
        .any(|used| used.register().is_segment_register() && is_written(used.access()));
    match (instruction.code(), instruction.mnemonic()) {
        (Code::Syscall, _) => Some(Way::SystemCall),
        (Code::Jmp_rel8_64 | Code::Jmp_rel32_64 | Code::Jmp_rm64, _) => target().map(Way::Jump),
        (Code::Call_rel32_64 | Code::Call_rm64, _) => target().map(Way::Call),
        (Code::Retnq | Code::Retnq_imm16, _) => {
            Some(Way::Return(instruction.stack_pointer_increment() as u32))
        }
        (Code::Jrcxz_rel8_64, _) => branch(0xe3),
        // The conditions are numbered from 1, in the order of their opcodes.
        _ if instruction.is_jcc_short_or_near() => branch(0x6f + instruction.condition_code() as u8),
        // These can set the trap flag or a base, or write where their operands do not say.
        (_, Popf | Popfq | Wrfsbase | Wrgsbase | Clzero | Enter) => None,
        (_, Bts | Btr | Btc)
            if has_hidden_extent(instruction) && instruction.op0_kind() == OpKind::Memory =>
        {
            None
        }
        _ if sets_segment || instruction.flow_control() != FlowControl::Next => None,
        _ if habit(instruction) == Habit::Repeat => Some(Way::Repeat),
        _ => Some(Way::Onward),
    }
}

/// Makes the operand whose ModRM byte is at `modrm` relative to a spare register, and gives that.
fn anchor(code: &mut [u8], modrm: usize, info: &InstructionInfo) -> Option<u8> {
    const WITH_DISPLACEMENT: u8 = 0x80;
    const RBX_RBP_RSI_RDI: [u8; 4] = [3, 5, 6, 7];
    RBX_RBP_RSI_RDI.into_iter().find_map(|field| {
        code[modrm] = code[modrm] & 0x38 | WITH_DISPLACEMENT | field;
        // A prefix may extend the field.
        let base = Decoder::new(64, code, DecoderOptions::NONE).decode().memory_base();
        let is_used = info.used_registers().iter().any(|used| used.register().full_register() == base);
        general(base).filter(|_| base.is_gpr64() && !is_used)
    })
}

fn sets(instruction: &Instruction, info: &InstructionInfo) -> Sets {
    use CpuidFeature::*;
    let mut sets = Sets {
        flags: instruction.rflags_modified() != 0,
        mxcsr: uses_vectors(instruction, info) && !is_move(instruction.mnemonic()),
        x87: instruction
            .cpuid_features()
            .iter()
            .any(|feature| matches!(feature, FPU | FPU287 | FPU387 | MMX)),
        ..Sets::default()
    };
    for used in info.used_registers() {
        sets.x87 |= used.register().is_mm();
        if is_written(used.access()) {
            let vector = vector(used.register()).map_or(0, |number| 1 << number);
            sets.general |= general(used.register()).map_or(0, |number| 1 << number);
            sets.low |= if instruction.mnemonic() == Mnemonic::Vzeroupper { 0 } else { vector };
            sets.high |= if used.register().is_xmm() { 0 } else { vector };
        }
    }
    sets
}

fn is_move(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(mnemonic, Mov | Movzx | Movsx | Movsxd | Movnti | Push | Pop)
        || matches!(
            mnemonic,
            Movsb | Movsw | Movsq | Lodsb | Lodsw | Lodsd | Lodsq | Stosb | Stosw | Stosd | Stosq
        )
        || matches!(
            mnemonic,
            Movd | Movq | Movss | Movsd | Movups | Movaps | Movupd | Movapd | Movdqu | Movdqa
        )
        || matches!(mnemonic, Vmovd | Vmovq | Vmovss | Vmovsd | Vmovups | Vmovaps | Vmovupd | Vmovapd)
        || matches!(
            mnemonic,
            Vmovdqu | Vmovdqa | Vmovdqu8 | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 | Vmovdqa32 | Vmovdqa64
        )
}

fn transfer(instruction: &Instruction, info: &InstructionInfo) -> Option<Transfer> {
    if !is_move(instruction.mnemonic()) || instruction.has_op_mask() {
        return None;
    }
    let in_register = |register: Register| {
        let is_second_byte = (Register::AH..=Register::BH).contains(&register);
        let spot = general(register).map(Spot::General).or(vector(register).map(Spot::Vector));
        spot.filter(|_| !is_second_byte).map(|spot| (spot, register.size()))
    };
    let spot = |number: Option<u32>, is_stored| match number.map(|number| instruction.op_register(number)) {
        None | Some(Register::None) => {
            let memory = info.used_memory().iter().find(|memory| is_written(memory.access()) == is_stored)?;
            operand(instruction, memory).map(|operand| (Spot::Memory(operand), operand.size.into()))
        }
        Some(register) => in_register(register),
    };
    let (to, from) = match (instruction.mnemonic(), instruction.op_count()) {
        (Mnemonic::Push, _) => (None, Some(0)),
        (Mnemonic::Pop, _) => (Some(0), None),
        (_, 2) => (Some(0), Some(1)),
        _ => return None,
    };
    let ((to, room), (from, size)) = (spot(to, true)?, spot(from, false)?);
    // Between vector registers, this is the size of the part that moves.
    let moved = Some(instruction.memory_size().size()).filter(|size| *size > 0).unwrap_or(size);
    Some(Transfer { from, to, size: size.min(room).min(moved) as u8 })
}
