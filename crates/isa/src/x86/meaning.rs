//! What x86's common instructions mean. Operands are in Intel's order, whichever syntax is shown.

use std::fmt::Write;

use iced_x86::{ConditionCode, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register as Iced};

use super::lift::condition;
use super::phrases::phrase;
use super::registers::{AX, DX, is_high_byte, whole};
use crate::meaning::phrases;
use crate::{Arithmetic, Control, Machine, Meaning, Numbers, Operation, Term, Test};

pub(crate) fn meaning(
    machine: &Machine,
    neutral: &crate::Instruction,
    bytes: &[u8],
    operations: &[Operation],
) -> Option<Meaning> {
    let bitness = u32::from(machine.word) * 8;
    let instruction = &Decoder::with_ip(bitness, bytes, neutral.address.0, DecoderOptions::NONE).decode();
    if instruction.op_mask() != Iced::None || instruction.is_broadcast() {
        return None;
    }
    let terms = (0..instruction.op_count()).map(|operand| term(instruction, operand)).collect();
    let x86 = X86 { machine, instruction, terms };
    if neutral.control == Control::Next && !instruction.is_call_near() && operations.is_empty() {
        let is_padding = matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Xchg | Mnemonic::Lea);
        if is_padding {
            return Some(Meaning::Phrase(phrases::NOTHING, Vec::new()));
        }
    }
    if instruction.has_lock_prefix() || instruction.is_string_instruction() {
        return x86.phrase();
    }
    (x86.transfer(neutral.control, operations))
        .or_else(|| x86.movement())
        .or_else(|| x86.integer())
        .or_else(|| x86.float())
        .or_else(|| x86.phrase())
}

struct X86<'a> {
    machine: &'a Machine,
    instruction: &'a Instruction,
    terms: Vec<Term>,
}

impl X86<'_> {
    fn term(&self, operand: usize) -> Option<Term> {
        self.terms.get(operand).cloned()
    }

    /// The last two operands, which are the inputs with two operands or with three.
    fn inputs(&self) -> Option<(Term, Term)> {
        let [.., left, right] = &self.terms[..] else { return None };
        Some((left.clone(), right.clone()))
    }

    fn phrase(&self) -> Option<Meaning> {
        Some(Meaning::Phrase(phrase(self.machine, self.instruction)?, self.terms.clone()))
    }

    fn test(&self) -> Test {
        match self.instruction.condition_code() {
            ConditionCode::p => Test::Parity(true),
            ConditionCode::np => Test::Parity(false),
            code => Test::Flags(condition(code)),
        }
    }

    fn transfer(&self, control: Control, operations: &[Operation]) -> Option<Meaning> {
        let instruction = self.instruction;
        let pointer = self.term(0).filter(|term| !matches!(term, Term::Text(_)));
        Some(match (instruction.mnemonic(), control, operations) {
            (Mnemonic::Call, Control::Next, [Operation::Address { to, .. }]) => Meaning::Phrase(
                "calls a helper that only sets {0} to the next instruction's address, to find data from there",
                vec![Term::part(self.machine, *to, 4)],
            ),
            (Mnemonic::Call, Control::Next, [Operation::Address { .. }, Operation::Store { .. }, ..]) => {
                Meaning::Phrase("calls the next instruction, only to push that one's address", Vec::new())
            }
            // On Windows no other routine is replaced by what it amounts to.
            (Mnemonic::Call, Control::Next, _) if self.machine.guard_offset.is_none() => Meaning::Phrase(
                "calls the stack probe, which touches each page of a large frame in turn: a stack grows one page at a time",
                Vec::new(),
            ),
            (Mnemonic::Call, Control::Call(_), _) => Meaning::Call(pointer),
            (Mnemonic::Jmp, Control::Jump(_), _) => Meaning::Jump(pointer),
            (Mnemonic::Jmp, Control::Return, _) => Meaning::Phrase(
                "returns to the caller, by way of a helper that stands in for `ret`",
                Vec::new(),
            ),
            (Mnemonic::Ret, ..) => {
                Meaning::Return(if pointer.is_some() { instruction.immediate16().into() } else { 0 })
            }
            _ if instruction.is_jcc_short_or_near() => Meaning::Branch(self.test()),
            _ => return None,
        })
    }

    fn movement(&self) -> Option<Meaning> {
        use Mnemonic::*;
        let accumulator = |size| Term::part(self.machine, AX, size);
        let widen = |signed| match self.inputs()? {
            (to, from @ Term::Memory { .. }) => {
                Some(Meaning::Load { to: vec![to], from, signed: Some(signed), step: None })
            }
            (to, from) => Some(Meaning::Widen { to, from, signed }),
        };
        let copy = |(to, from)| match (&to, &from) {
            (Term::Memory { .. }, _) => Meaning::Store { to, from: vec![from], step: None },
            (_, Term::Memory { .. }) => Meaning::Load { to: vec![to], from, signed: None, step: None },
            _ => Meaning::Copy { to, from },
        };
        match self.instruction.mnemonic() {
            Mov | Movd | Movq | Movss | Movsd | Movaps | Movups | Movapd | Movupd | Movdqa | Movdqu
            | Vmovd | Vmovq | Vmovss | Vmovsd | Vmovaps | Vmovups | Vmovapd | Vmovupd | Vmovdqa | Vmovdqu
                if self.terms.len() == 2 =>
            {
                self.inputs().map(copy)
            }
            Movzx => widen(false),
            Movsx | Movsxd => widen(true),
            Cdqe => Some(Meaning::Widen { to: accumulator(8), from: accumulator(4), signed: true }),
            Cwde => Some(Meaning::Widen { to: accumulator(4), from: accumulator(2), signed: true }),
            Cbw => Some(Meaning::Widen { to: accumulator(2), from: accumulator(1), signed: true }),
            Lea => Some(Meaning::Sum { to: self.term(0)?, sum: address(self.instruction) }),
            Push => Some(Meaning::Push(self.terms.clone())),
            Pop => Some(Meaning::Pop(self.terms.clone())),
            Seta | Setae | Setb | Setbe | Sete | Setg | Setge | Setl | Setle | Setne | Setno | Setnp
            | Setns | Seto | Setp | Sets => {
                Some(Meaning::Select { to: self.term(0)?, test: self.test(), yes: 1.into(), no: 0.into() })
            }
            Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne | Cmovno
            | Cmovnp | Cmovns | Cmovo | Cmovp | Cmovs => Some(Meaning::Select {
                to: self.term(0)?,
                test: self.test(),
                yes: self.term(1)?,
                no: self.term(0)?,
            }),
            _ => None,
        }
    }

    fn compute(&self, arithmetic: Arithmetic, numbers: Numbers) -> Option<Meaning> {
        let (left, right) = self.inputs().or_else(|| Some((self.term(0)?, 1.into())))?;
        Some(Meaning::Compute { to: self.term(0)?, arithmetic, left, right, numbers })
    }

    fn integer(&self) -> Option<Meaning> {
        use Mnemonic::*;
        use Numbers::*;
        let is_twice = self.inputs().is_some_and(|(left, right)| left == right);
        match self.instruction.mnemonic() {
            Xor | Pxor | Xorps | Xorpd | Vpxor | Vxorps | Vxorpd if is_twice => {
                Some(Meaning::Copy { to: self.term(0)?, from: 0.into() })
            }
            Sbb if is_twice => Some(Meaning::Phrase(
                "sets {0} to -1 if the carry flag is set, and otherwise to 0",
                self.terms.clone(),
            )),
            Add | Inc => self.compute(Arithmetic::Add, Integers),
            Sub | Dec => self.compute(Arithmetic::Subtract, Integers),
            Imul if self.terms.len() > 1 => self.compute(Arithmetic::Multiply, Integers),
            And | Pand | Andps | Andpd | Vpand => self.compute(Arithmetic::And, Integers),
            Or | Por | Orps | Orpd | Vpor => self.compute(Arithmetic::Or, Integers),
            Xor | Pxor | Xorps | Xorpd | Vpxor => self.compute(Arithmetic::Xor, Integers),
            Shl | Sal | Shlx => self.compute(Arithmetic::ShiftLeft, Integers),
            Shr | Shrx => self.compute(Arithmetic::ShiftRight, Unsigned),
            Sar | Sarx => self.compute(Arithmetic::ShiftRight, Signed),
            Cmp => self.inputs().map(|(left, right)| Meaning::Compare { left, right, numbers: Integers }),
            Test if is_twice => {
                Some(Meaning::Compare { left: self.term(0)?, right: 0.into(), numbers: Integers })
            }
            Test => self.inputs().map(|(left, right)| Meaning::TestBits { left, right }),
            mnemonic @ (Div | Idiv | Mul | Imul) => {
                let right = self.term(0)?;
                let size = right.size().filter(|size| *size > 1)?;
                let (low, high) = (Term::part(self.machine, AX, size), Term::part(self.machine, DX, size));
                let phrase = match mnemonic {
                    Mul => "multiplies {2} by {3} as unsigned numbers, into {0} (low half) and {1} (high)",
                    Imul => "multiplies {2} by {3} as signed numbers, into {0} (low half) and {1} (high)",
                    _ => {
                        let names = [DX, AX].map(|half| self.machine.part_name(half, size));
                        let (left, signed) = (Term::Text(names.join(":")), mnemonic == Idiv);
                        return Some(Meaning::Divide { left, right, quotient: low, remainder: high, signed });
                    }
                };
                Some(Meaning::Phrase(phrase, vec![low.clone(), high, low, right]))
            }
            _ => None,
        }
    }

    fn float(&self) -> Option<Meaning> {
        use Mnemonic::*;
        let (single, double) = (Numbers::Floats(4), Numbers::Floats(8));
        let compare = |numbers| self.inputs().map(|(left, right)| Meaning::Compare { left, right, numbers });
        let convert =
            |old, new| Some(Meaning::Convert { to: self.term(0)?, from: self.inputs()?.1, old, new });
        match self.instruction.mnemonic() {
            Addss | Vaddss => self.compute(Arithmetic::Add, single),
            Addsd | Vaddsd => self.compute(Arithmetic::Add, double),
            Subss | Vsubss => self.compute(Arithmetic::Subtract, single),
            Subsd | Vsubsd => self.compute(Arithmetic::Subtract, double),
            Mulss | Vmulss => self.compute(Arithmetic::Multiply, single),
            Mulsd | Vmulsd => self.compute(Arithmetic::Multiply, double),
            Divss | Vdivss => self.compute(Arithmetic::Divide, single),
            Divsd | Vdivsd => self.compute(Arithmetic::Divide, double),
            Comiss | Ucomiss | Vcomiss | Vucomiss => compare(single),
            Comisd | Ucomisd | Vcomisd | Vucomisd => compare(double),
            Fcomi | Fucomi => compare(Numbers::Floats(10)),
            Cvtsi2ss | Vcvtsi2ss => convert(Numbers::Signed, single),
            Cvtsi2sd | Vcvtsi2sd => convert(Numbers::Signed, double),
            Cvttss2si | Vcvttss2si => convert(single, Numbers::Signed),
            Cvttsd2si | Vcvttsd2si => convert(double, Numbers::Signed),
            Cvtss2sd | Vcvtss2sd => convert(single, double),
            Cvtsd2ss | Vcvtsd2ss => convert(double, single),
            _ => None,
        }
    }
}

fn name(register: Iced) -> String {
    match whole(register) {
        Some(whole) if !is_high_byte(register) => {
            super::registers::name(whole.number().unwrap_or(0), register.size() as u32)
        }
        _ => format!("{register:?}").to_lowercase(),
    }
}

fn term(instruction: &Instruction, operand: u32) -> Term {
    let size = match instruction.op_kind(operand) {
        OpKind::Register => {
            let own = instruction.op_register(operand);
            return match whole(own).filter(|_| !is_high_byte(own)) {
                Some(register) => Term::Register { register, size: own.size() as u32, name: name(own) },
                None => Term::Text(name(own)),
            };
        }
        OpKind::Memory => {
            return Term::Memory {
                size: instruction.memory_size().size() as u32,
                address: address(instruction),
            };
        }
        OpKind::Immediate8 => 1,
        OpKind::Immediate16 | OpKind::Immediate8to16 => 2,
        OpKind::Immediate32 | OpKind::Immediate8to32 => 4,
        OpKind::Immediate64 | OpKind::Immediate8to64 | OpKind::Immediate32to64 => 8,
        _ => return Term::Text(String::new()),
    };
    let unused = 64 - 8 * size;
    Term::Number { value: (instruction.immediate(operand) << unused) as i64 >> unused, size }
}

/// The address of the memory operand: `rbp-0x14`, `rax+rcx*4`, `fs:0x28`.
fn address(instruction: &Instruction) -> String {
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let mut parts: Vec<_> = [base, index].into_iter().filter(|each| *each != Iced::None).map(name).collect();
    if let Some(last) =
        parts.last_mut().filter(|_| instruction.memory_index_scale() > 1 && index != Iced::None)
    {
        _ = write!(last, "*{}", instruction.memory_index_scale());
    }
    let stated = instruction.memory_displacement64();
    let displacement = match base {
        Iced::RIP => stated.wrapping_sub(instruction.next_ip()) as i64,
        _ if base.is_gpr32() || index.is_gpr32() => (stated as i32).into(),
        _ => stated as i64,
    };
    let mut text = parts.join("+");
    let sign = if displacement < 0 { "-" } else { &"+"[..text.len().min(1)] };
    _ = match displacement.unsigned_abs() {
        0 if !text.is_empty() => Ok(()),
        small @ ..10 => write!(text, "{sign}{small}"),
        large => write!(text, "{sign}{large:#x}"),
    };
    match instruction.segment_prefix() {
        segment @ (Iced::FS | Iced::GS) => format!("{}:{text}", name(segment)),
        _ => text,
    }
}
