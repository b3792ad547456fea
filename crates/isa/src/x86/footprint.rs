//! What a recorder must know of an x86-64 instruction before it lets it run.

use iced_x86::{
    CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfo, InstructionInfoFactory,
    Mnemonic, OpAccess, OpKind, Register, UsedMemory,
};
use memlens_model::RegisterNumber;

/// The general registers, by their DWARF numbers.
const GENERAL: [Register; 16] = {
    use Register::*;
    [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15]
};
const FS_BASE: u16 = 58;
const GS_BASE: u16 = 59;

/// What an x86-64 instruction touches.
#[derive(Clone, Debug)]
pub struct Footprint {
    /// Its size in bytes.
    pub length: u8,
    /// What sets it apart.
    pub habit: Habit,
    /// The memory that it writes.
    pub store: Store,
    /// The memory that it reads, as far as general registers tell.
    pub loads: Vec<Access>,
    /// Whether it may change a vector or x87 register.
    pub uses_vectors: bool,
}

/// The sorts of instruction that a recorder treats differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    /// It returns from a function.
    Return,
    /// It enters the kernel.
    SystemCall,
    /// It raises `SIGTRAP`.
    Trap,
    /// It has a `rep` prefix, so that it traps after each element.
    Repeat,
    /// It pushes the flags, and so the trap flag.
    PushFlags,
    /// None of these.
    Plain,
}

/// The memory that an instruction writes.
#[derive(Clone, Copy, Debug)]
pub enum Store {
    /// None.
    None,
    /// All of these bytes; for [`Habit::Repeat`], these are the first element.
    At(Access),
    /// Some that general registers do not tell, as with a mask or a scatter.
    Unknown,
}

/// Some bytes that an instruction addresses.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// How many there are.
    pub size: usize,
    memory: UsedMemory,
}

impl Access {
    /// The first of them, given the registers before the instruction runs.
    pub fn address(&self, value: impl Fn(RegisterNumber) -> u64) -> u64 {
        let read = |register: Register, _, _| {
            let number = match register {
                Register::FS => Some(FS_BASE),
                Register::GS => Some(GS_BASE),
                _ => general(register).map(u16::from),
            };
            Some(number.map_or(0, |number| value(RegisterNumber(number))))
        };
        self.memory.virtual_address(0, read).unwrap_or_default()
    }
}

impl Footprint {
    /// That of the instruction at the start of `code`. One that cannot be decoded may do anything.
    pub fn of(code: &[u8], pc: u64) -> Self {
        let instruction = Decoder::with_ip(64, code, pc, DecoderOptions::NONE).decode();
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&instruction);
        let habit = habit(&instruction);
        // A repeated instruction's operands have no size of their own.
        let sized = |memory: &UsedMemory| {
            if habit == Habit::Repeat { instruction.memory_size() } else { memory.memory_size() }
        };
        let access = |memory: &UsedMemory| Access { size: sized(memory).size(), memory: *memory };
        let is_load = |memory: &&UsedMemory| {
            use OpAccess::*;
            matches!(memory.access(), Read | CondRead | ReadWrite | ReadCondWrite) && memory.vsib_size() == 0
        };
        let is_store = |memory: &&UsedMemory| is_written(memory.access());
        let store = match info.used_memory().iter().filter(is_store).map(access).collect::<Vec<_>>()[..] {
            [] if !instruction.is_invalid() => Store::None,
            [store] if store.size > 0 && !has_hidden_extent(&instruction) => Store::At(store),
            _ => Store::Unknown,
        };
        let loads = info.used_memory().iter().filter(is_load).map(access).collect();
        Self {
            length: instruction.len() as u8,
            habit,
            store,
            loads,
            uses_vectors: uses_vectors(&instruction, info),
        }
    }

    /// The address after each call among the instructions that `code` starts with.
    pub fn return_addresses(code: &[u8], pc: u64) -> impl Iterator<Item = u64> {
        let is_call = |each: &Instruction| each.mnemonic() == Mnemonic::Call;
        Decoder::with_ip(64, code, pc, DecoderOptions::NONE)
            .into_iter()
            .filter(is_call)
            .map(|call| call.next_ip())
    }

    /// The slot that a stub of the PLT jumps through, if `code` is one.
    pub fn slot_of_stub(code: &[u8], pc: u64) -> Option<u64> {
        let mut instructions = Decoder::with_ip(64, code, pc, DecoderOptions::NONE).into_iter();
        let jump = instructions.find(|each| each.mnemonic() != Mnemonic::Endbr64)?;
        (jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand()).then(|| jump.ip_rel_memory_address())
    }
}

pub(super) fn is_written(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// The DWARF number of a general register, or of the one that it is a part of.
pub(super) fn general(register: Register) -> Option<u8> {
    GENERAL.iter().position(|each| *each == register.full_register()).map(|place| place as u8)
}

pub(super) fn habit(instruction: &Instruction) -> Habit {
    let is_repeated = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    match instruction.mnemonic() {
        Mnemonic::Syscall => Habit::SystemCall,
        Mnemonic::Int3 | Mnemonic::Int1 => Habit::Trap,
        Mnemonic::Int if instruction.immediate8() == 3 => Habit::Trap,
        Mnemonic::Pushf | Mnemonic::Pushfq => Habit::PushFlags,
        _ if instruction.flow_control() == FlowControl::Return => Habit::Return,
        _ if is_repeated && instruction.is_string_instruction() => Habit::Repeat,
        _ => Habit::Plain,
    }
}

/// Whether a mask or a bit offset decides which bytes it writes.
pub(super) fn has_hidden_extent(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Maskmovq | Maskmovdqu | Vmaskmovdqu | Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq => true,
        Bts | Btr | Btc => instruction.op1_kind() == OpKind::Register,
        _ => instruction.has_op_mask() || instruction.is_save_restore_instruction(),
    }
}

pub(super) fn uses_vectors(instruction: &Instruction, info: &InstructionInfo) -> bool {
    use CpuidFeature::*;
    let is_general = |register: Register| register.is_gpr() || register.is_segment_register();
    let is_x87 = |feature| matches!(feature, &(FPU | FPU287 | FPU387 | MMX | FXSR));
    instruction.is_invalid()
        || instruction.is_save_restore_instruction()
        || matches!(instruction.mnemonic(), Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr)
        // Conversions and comparisons set flags in mxcsr without writing a vector register.
        || instruction.cpuid_features().iter().any(|feature| is_x87(feature) || matches!(feature, SSE | SSE2 | SSE3 | AVX))
        || info.used_registers().iter().any(|used| !is_general(used.register()))
}
