//! What holds for every program on a processor, and so is said only once.

use memlens_isa::{Machine, Register, RegisterSet, Syntax};
use memlens_model::{Arch, Convention, Platform};

use super::Explainer;
use super::actions::bytes;
use crate::text::{count, list};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lesson {
    Order,
    Brackets,
    Width(u32),
    /// The low 4 bytes of a register of 8.
    Half(Register),
    /// Its low 1 or 2 bytes.
    Part(Register, u32),
    Stack,
    Alignment,
    Preserved,
    RedZone,
    Canary,
    Relative,
    Pc,
    Lea,
    Xor,
    Widening,
    Division,
    Flags,
    Signedness,
    Call,
    TailCall,
    Plt,
    Got,
    Arguments(Option<Convention>),
    Variadic,
    Result,
}

impl Lesson {
    /// The same lesson, without the register that serves as its example.
    pub fn topic(self) -> Self {
        match self {
            Self::Half(_) => Self::Half(Register::IMAGE),
            Self::Part(..) => Self::Part(Register::IMAGE, 0),
            _ => self,
        }
    }
}

impl Explainer<'_, '_> {
    /// A lesson in this processor's terms, if it has one there.
    pub(super) fn lesson(&self, lesson: Lesson) -> Option<String> {
        let code = self.namer.code();
        let machine = match lesson {
            Lesson::Arguments(Some(convention)) => Machine::under(code.binary.target, convention)?,
            Lesson::Preserved | Lesson::RedZone => self.machine,
            _ => return self.lesson_for(code.machine, lesson),
        };
        let aside = match machine.convention.filter(|own| Some(*own) != code.machine.convention) {
            Some(Convention::Microsoft) => "This is Microsoft's convention, not the platform's own. ",
            Some(_) => "This is System V's convention, not the platform's own. ",
            None => "",
        };
        Some(format!("{aside}{}", self.lesson_for(machine, lesson)?))
    }

    fn lesson_for(&self, machine: &Machine, lesson: Lesson) -> Option<String> {
        let is_x86 = self.is_x86();
        let sp = machine.name(machine.stack_pointer);
        let names = |registers: &[Register]| {
            list(&registers.iter().map(|each| machine.name(*each)).collect::<Vec<_>>(), "and")
        };
        Some(match lesson {
            Lesson::Order if !is_x86 => "The destination comes first, except in a store, which names its source first.".into(),
            Lesson::Order if self.syntax == Syntax::Att => {
                "In AT&T syntax the source comes first and the destination last. % marks a register and $ a number.".into()
            }
            Lesson::Order => "In Intel syntax the destination comes first and the source last.".into(),
            Lesson::Brackets => {
let form = if self.arch == Arch::RiscV { "8(sp) means the memory at sp+8" } else if is_x86 && self.syntax == Syntax::Att { "-4(%reg) means the memory at reg-4" } else { "Square brackets mean the memory at the address inside" };
format!("{form}. A number that starts with 0x is in base 16, so 0x14 is 20.")
}
Lesson::Pc => "pc reads as this instruction's address plus 8, or in Thumb code plus 4 and rounded down to a multiple of 4. Constants lie among the code.".into(),
Lesson::Width(size) => self.width(size)?,
            Lesson::Half(register) => {
                let (half, whole) = (machine.part_name(register, 4), machine.name(register));
                format!("{half} is the low 4 bytes of the 8-byte register {whole}. Writing {half} zeroes the upper 4.")
            }
            Lesson::Part(register, size) => {
                let (part, whole) = (machine.part_name(register, size), machine.name(register));
                format!("{part} is the low {} of {whole}. Writing {part} leaves the rest as it was.", bytes(size))
            }
            Lesson::Stack => format!(
                "{sp} points at the top of the stack, which grows towards lower addresses. Each call has its own \
                 part of it, its frame, which the function's prologue builds and its epilogue undoes."
            ),
            Lesson::Alignment if machine.home_space > 0 => format!(
                "At each call {sp} must be a multiple of {} and have {} free bytes above it, the callee's home space, \
                 so a frame is larger than its variables need.",
                machine.stack_alignment, machine.home_space
            ),
            Lesson::Alignment => format!(
                "{sp} must be a multiple of {} at each call, so a frame may be larger than its variables need.",
                machine.stack_alignment
            ),
            Lesson::Preserved => {
                let kept = (machine.preserved & machine.general) - RegisterSet::from(machine.stack_pointer);
                format!(
                    "A function must hand back {} and {sp} as it found them, so it saves those that it uses.",
                    kept.iter().map(|each| machine.name(each)).collect::<Vec<_>>().join(", ")
                )
            }
            Lesson::RedZone => format!(
                "A function that calls no other may use the {} bytes below {sp}, the red zone, without moving {sp}.",
                machine.red_zone
            ),
            Lesson::Canary => "The canary is a copy of a secret number, kept between the frame's arrays and what lies \
                               above them. If it has changed when the function ends, something overran, and the program aborts."
                .into(),
            Lesson::Relative => "rip is the address of the next instruction. Code and data are loaded together, so the \
                                 distance between them holds wherever the program is loaded."
                .into(),
            Lesson::Lea => "lea only works out the sum: it reads no memory. Compilers also use it for plain arithmetic.".into(),
            Lesson::Xor => "Any number xor itself is 0, and that takes fewer bytes to write than mov with a 0.".into(),
            Lesson::Widening => {
                "A signed number keeps its value when it is widened with its sign, and an unsigned one with zeros.".into()
            }
            Lesson::Division => "The type chooses the instruction: idiv for signed integers, div for unsigned ones, \
                                 divss for float and divsd for double."
                .into(),
            Lesson::Flags => "A comparison changes no operand. It only sets the flags, which a later instruction tests.".into(),
            Lesson::Signedness => {
                let (signed, unsigned) = match self.arch {
                    Arch::RiscV => ("blt and bge", "bltu and bgeu"),
                    _ if is_x86 => ("l and g (less, greater)", "b and a (below, above)"),
                    _ => ("lt and gt", "lo and hi"),
                };
                format!("The same bits order differently with a sign and without: {signed} are for signed numbers, {unsigned} for unsigned.")
            }
            Lesson::Call => "A function is an address to jump to. The return address is that of the instruction after the \
                             call, where the callee goes back to."
                .into(),
            Lesson::TailCall => "A jump to another function is a tail call: that function returns straight to this one's caller.".into(),
            Lesson::Plt => "A function of a shared library has no address until the program runs. The PLT is a table of \
                            stubs, each of which jumps to the address that the dynamic linker finds."
                .into(),
            Lesson::Got if self.namer.code().binary.target.platform == Platform::Windows => {
                "The IAT, or import address table, holds the addresses of what is in other DLLs. The loader fills it in.".into()
            }
            Lesson::Got => "The GOT is a table of addresses that are filled in when the program is linked or loaded.".into(),
            Lesson::Arguments(_) if machine.arguments.is_empty() => {
                "Arguments usually travel on the stack, with the first at the lowest address, so it is pushed last.".into()
            }
            Lesson::Arguments(_) if machine.home_space > 0 => format!(
                "The first four arguments travel in {}, or if floating-point in the one of {} with the same position. \
                 Further ones go on the stack, above {} bytes of home space that the caller leaves for the first four.",
                names(machine.arguments), names(machine.float_arguments), machine.home_space
            ),
            Lesson::Arguments(_) => format!(
                "The first integer and pointer arguments travel in {}, in that order, and further ones on the stack.",
                names(machine.arguments)
            ),
            Lesson::Variadic => "A function that may take any number of arguments learns from al how many are in xmm registers.".into(),
            Lesson::Result => format!(
                "The caller finds an integer or pointer result in {}. Floats and structs may come back in other ways.",
                machine.name(machine.results[0])
            ),
        })
    }

    fn width(&self, size: u32) -> Option<String> {
        let (word, suffix) = match size {
            1 => ("byte", "b"),
            2 => ("word", "w"),
            4 => ("dword", "l"),
            8 => ("qword", "q"),
            16 => ("xmmword", ""),
            _ => return None,
        };
        let bytes = count(size.into(), "byte");
        match self.syntax {
            Syntax::Intel => (size > 1).then(|| format!("{word} means {bytes}.")),
            Syntax::Att => (!suffix.is_empty())
                .then(|| format!("Unless a register gives the width, the suffix {suffix} means {bytes}.")),
        }
    }
}
