//! The clauses for x86 instructions that share no idea with other processors.

use iced_x86::{Instruction, Mnemonic, OpKind};

use crate::Machine;
use crate::meaning::phrases;

/// What an instruction does, with `{0}` to `{2}` for its operands.
pub(super) fn phrase(machine: &Machine, instruction: &Instruction) -> Option<&'static str> {
    if instruction.has_lock_prefix() {
        return atomic(instruction.mnemonic());
    } else if instruction.is_string_instruction() {
        return string(machine, instruction);
    }
    general(machine, instruction).or_else(|| vector(instruction)).or_else(|| x87(instruction))
}

fn general(machine: &Machine, instruction: &Instruction) -> Option<&'static str> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Leave if machine.word == 8 => "undoes the frame: copies rbp into rsp, then pops the caller's rbp",
        Leave => "undoes the frame: copies ebp into esp, then pops the caller's ebp",
        Endbr32 | Endbr64 => phrases::LANDING,
        Ud2 | Int3 => phrases::TRAP,
        Cdq => "fills edx with the sign bit of eax, so that edx:eax is the same signed number in 64 bits",
        Cqo => "fills rdx with the sign bit of rax, so that rdx:rax is the same signed number in 128 bits",
        Neg => "negates {0}",
        Not => "flips every bit of {0}",
        Xchg => "swaps {0} and {1}",
        Adc => "adds {1} and the carry flag to {0}",
        Sbb => "subtracts {1} and the carry flag from {0}",
        Rol => "rotates the bits of {0} left by {1}",
        Ror => "rotates the bits of {0} right by {1}",
        Shld => "shifts {0} left by {2}, filling it with the top bits of {1}",
        Shrd => "shifts {0} right by {2}, filling it with the low bits of {1}",
        Bswap => "reverses the order of the bytes of {0}",
        Bt => "copies bit {1} of {0} into the carry flag",
        Bts => "sets bit {1} of {0}, and keeps its old value in the carry flag",
        Btr => "clears bit {1} of {0}, and keeps its old value in the carry flag",
        Btc => "flips bit {1} of {0}, and keeps its old value in the carry flag",
        Bsf | Tzcnt => "sets {0} to the number of zero bits below the lowest 1 of {1}",
        Bsr => "sets {0} to the position of the highest 1 of {1}",
        Lzcnt => phrases::LEADING_ZEROS,
        Popcnt => "sets {0} to the number of bits that are 1 in {1}",
        Syscall => "asks the kernel for the system call whose number is in rax",
        Pause => "tells the processor that this loop is only waiting",
        Mfence => "completes all earlier loads and stores before any later one",
        _ => return None,
    })
}

fn atomic(mnemonic: Mnemonic) -> Option<&'static str> {
    use Mnemonic::*;
    Some(match mnemonic {
        Add => "adds {1} to {0} in one atomic step",
        Sub => "subtracts {1} from {0} in one atomic step",
        Inc => "adds 1 to {0} in one atomic step",
        Dec => "subtracts 1 from {0} in one atomic step",
        Or => "sets the bits of {1} in {0} in one atomic step",
        And => "keeps only the bits of {1} in {0} in one atomic step",
        Xadd => "adds {1} to {0} in one atomic step, and leaves the old value in the register",
        Cmpxchg => {
            "in one atomic step, stores {1} in {0} if that equals the accumulator, or else loads it into the accumulator"
        }
        _ => return None,
    })
}

fn string(machine: &Machine, instruction: &Instruction) -> Option<&'static str> {
    use Mnemonic::*;
    Some(match (instruction.mnemonic(), machine.word) {
        _ if !instruction.has_rep_prefix() => return None,
        (Stosb, 8) => "fills rcx bytes from rdi on with al",
        (Stosd, 8) => "fills rcx 4-byte words from rdi on with eax",
        (Stosq, 8) => "fills rcx 8-byte words from rdi on with rax",
        (Movsb, 8) => "copies rcx bytes from the address in rsi to the address in rdi",
        (Movsd, 8) => "copies rcx 4-byte words from the address in rsi to the address in rdi",
        (Movsq, 8) => "copies rcx 8-byte words from the address in rsi to the address in rdi",
        (Stosb, _) => "fills ecx bytes from edi on with al",
        (Stosd, _) => "fills ecx 4-byte words from edi on with eax",
        (Movsb, _) => "copies ecx bytes from the address in esi to the address in edi",
        (Movsd, _) => "copies ecx 4-byte words from the address in esi to the address in edi",
        _ => return None,
    })
}

fn vector(instruction: &Instruction) -> Option<&'static str> {
    use Mnemonic::*;
    let loads = instruction.op0_kind() == OpKind::Register;
    Some(match instruction.mnemonic() {
        Sqrtss | Sqrtsd => phrases::ROOT,
        Minss | Minsd => "sets {0} to the lesser of itself and {1}, as floating-point numbers",
        Maxss | Maxsd => "sets {0} to the greater of itself and {1}, as floating-point numbers",
        Andnps | Andnpd | Pandn => "sets {0} to {1} without the bits that were set in {0}",
        Punpcklqdq | Movlhps | Unpcklpd => "copies the low 8 bytes of {1} into the upper half of {0}",
        Movhlps => "copies the upper 8 bytes of {1} into the lower half of {0}",
        Movhps | Movhpd if loads => "loads {1} into the upper half of {0}",
        Movhps | Movhpd => "stores the upper half of {1} in {0}",
        Movlps | Movlpd if loads => "loads {1} into the lower half of {0}",
        Movlps | Movlpd => "stores the lower half of {1} in {0}",
        Punpckldq | Unpcklps => "interleaves the two low 4-byte lanes of {0} with those of {1}",
        Pshufd => "fills each 4-byte lane of {0} with a lane of {1}, chosen by two bits of {2}",
        Paddd => "adds each 4-byte integer of {1} to the one at the same place in {0}",
        Paddq => "adds each 8-byte integer of {1} to the one at the same place in {0}",
        Psubd => "subtracts each 4-byte integer of {1} from the one at the same place in {0}",
        Psubq => "subtracts each 8-byte integer of {1} from the one at the same place in {0}",
        Addps | Addpd => "adds each floating-point number of {1} to the one at the same place in {0}",
        Mulps | Mulpd => "multiplies each floating-point number of {0} by the one at the same place in {1}",
        Pcmpeqb => "sets each byte of {0} to all ones if it equals that of {1}, and otherwise to 0",
        Pcmpeqd => "sets each 4-byte lane of {0} to all ones if it equals that of {1}, and otherwise to 0",
        Pmovmskb => "gathers the top bit of each byte of {1} into {0}",
        Vzeroupper => "clears the vector registers above their low 16 bytes",
        _ => return None,
    })
}

/// The stack of floating-point registers, on which i386 does its arithmetic.
fn x87(instruction: &Instruction) -> Option<&'static str> {
    use Mnemonic::*;
    let is_single = instruction.op_count() == 1;
    Some(match instruction.mnemonic() {
        Fld => "pushes {0} onto the stack of floating-point registers",
        Fild => "reads {0} as a signed integer, and pushes that onto the stack of floating-point registers",
        Fsqrt => "sets st0 to its own square root",
        Fldz => "pushes 0.0 onto the stack of floating-point registers",
        Fld1 => "pushes 1.0 onto the stack of floating-point registers",
        Fst => "stores st0, the top floating-point register, in {0}",
        Fstp => "stores st0, the top floating-point register, in {0}, then pops it",
        Fistp => "stores st0, the top floating-point register, in {0} as a signed integer, then pops it",
        Fxch if !is_single => "swaps the floating-point registers {0} and {1}",
        Fchs => "negates st0, the top floating-point register",
        Fabs => "clears the sign of st0, the top floating-point register",
        Fadd if is_single => "adds {0} to st0",
        Fsub if is_single => "subtracts {0} from st0",
        Fsubr if is_single => "sets st0 to {0} - st0",
        Fmul if is_single => "multiplies st0 by {0}",
        Fdiv if is_single => "divides st0 by {0}",
        Fdivr if is_single => "sets st0 to {0} / st0",
        Fadd => "adds {1} to {0}",
        Fsub => "subtracts {1} from {0}",
        Fsubr => "sets {0} to {1} - {0}",
        Fmul => "multiplies {0} by {1}",
        Fdiv => "divides {0} by {1}",
        Fdivr => "sets {0} to {1} / {0}",
        Faddp => "adds {1} to {0}, then pops st0",
        Fsubp => "subtracts {1} from {0}, then pops st0",
        Fsubrp => "sets {0} to {1} - {0}, then pops st0",
        Fmulp => "multiplies {0} by {1}, then pops st0",
        Fdivp => "divides {0} by {1}, then pops st0",
        Fdivrp => "sets {0} to {1} / {0}, then pops st0",
        Fcomip | Fucomip => "compares {0} with {1} as floating-point numbers, sets the flags, then pops st0",
        Fnstcw => "stores the floating-point control word, which says how to round, in {0}",
        Fldcw => "loads the floating-point control word, which says how to round, from {0}",
        _ => return None,
    })
}
