//! What RISC-V's common instructions mean.

use crate::meaning::assembly::{Assembly, displaced};
use crate::meaning::phrases;
use crate::{Arithmetic, Condition, Control, Meaning, Numbers, Operand, Operation, Term, Test};

pub(crate) fn meaning(text: &Assembly) -> Option<Meaning> {
    if let Control::Branch(condition, _) = text.instruction.control {
        return branch(text, condition);
    }
    let set = |condition, right: Term| {
        let test = Test::Operands(text.term(1)?, condition, right);
        Some(Meaning::Select { to: text.term(0)?, test, yes: 1.into(), no: 0.into() })
    };
    let upper = || text.number(1).map(|bits| i64::from((bits << 12) as i32));
    match text.mnemonic {
        "j" | "jal" | "ret" => text.control(0),
        "jr" | "jalr" => text.control(text.operands.len().checked_sub(1)?),
        "lb" | "lbu" | "lh" | "lhu" | "lw" | "lwu" | "ld" | "flw" | "fld" | "sb" | "sh" | "sw" | "sd"
        | "fsw" | "fsd" => {
            let (offset, base) = text.operands.get(1)?.strip_suffix(')')?.split_once('(')?;
            text.transfer_at(vec![text.term(0)?], displaced(base, offset), None)
        }
        "mv" | "li" | "fmv.d" | "fmv.s" | "fmv.d.x" | "fmv.x.d" | "fmv.w.x" | "fmv.x.w" => text.copy(),
        "addi" | "add" if text.operands.get(1) == Some(&"zero") => {
            Some(Meaning::Copy { to: text.term(0)?, from: text.term(2)? })
        }
        "lui" => Some(Meaning::Copy { to: text.term(0)?, from: upper()?.into() }),
        "auipc" => Some(Meaning::Phrase(
            "sets {0} to this instruction's address plus {1}, as the upper part of an address",
            vec![
                text.term(0)?,
                Term::Text(format!("{}{:#x}", if upper()? < 0 { "-" } else { "" }, upper()?.abs())),
            ],
        )),
        "sext.w" => text.widen(4, true),
        "seqz" => set(Condition::Equal, 0.into()),
        "snez" => set(Condition::NotEqual, 0.into()),
        "sltz" => set(Condition::Less, 0.into()),
        "sgtz" => set(Condition::Greater, 0.into()),
        "slt" | "slti" => set(Condition::Less, text.term(2)?),
        "sltu" | "sltiu" => set(Condition::Below, text.term(2)?),
        mnemonic => integer(text).or_else(|| float(text)).or_else(|| text.phrase(phrase(mnemonic)?)),
    }
}

/// The text may swap a branch's operands or leave one out, so they come from its operations.
fn branch(text: &Assembly, condition: Condition) -> Option<Meaning> {
    let [Operation::Compare { left, right, size }] = *text.operations else { return None };
    let term = |operand| match operand {
        Operand::Register(register) => Some(Term::part(text.machine, register, size.into())),
        Operand::Constant(number) => Some(number.into()),
        Operand::Unknown => None,
    };
    Some(Meaning::Branch(Test::Operands(term(left)?, condition, term(right)?)))
}

fn integer(text: &Assembly) -> Option<Meaning> {
    let bare = text.mnemonic.trim_end_matches('w');
    let (arithmetic, numbers) = match bare.trim_end_matches('i') {
        "add" => (Arithmetic::Add, Numbers::Integers),
        "sub" => (Arithmetic::Subtract, Numbers::Integers),
        "mul" => (Arithmetic::Multiply, Numbers::Integers),
        "div" => (Arithmetic::Divide, Numbers::Signed),
        "divu" => (Arithmetic::Divide, Numbers::Unsigned),
        "rem" => (Arithmetic::Remainder, Numbers::Signed),
        "remu" => (Arithmetic::Remainder, Numbers::Unsigned),
        "and" => (Arithmetic::And, Numbers::Integers),
        "or" => (Arithmetic::Or, Numbers::Integers),
        "xor" => (Arithmetic::Xor, Numbers::Integers),
        "sll" => (Arithmetic::ShiftLeft, Numbers::Integers),
        "srl" => (Arithmetic::ShiftRight, Numbers::Unsigned),
        "sra" => (Arithmetic::ShiftRight, Numbers::Signed),
        _ => return None,
    };
    let mut meaning = text.compute(arithmetic, numbers)?;
    // A `w` makes it work on the low halves.
    if let Meaning::Compute { to, left, right, .. } = &mut meaning {
        for term in [to, left, right].into_iter().filter(|_| bare != text.mnemonic) {
            if let Term::Register { size, .. } = term {
                *size = 4;
            }
        }
    }
    Some(meaning)
}

fn float(text: &Assembly) -> Option<Meaning> {
    let numbers = |format| match format {
        "s" => Some(Numbers::Floats(4)),
        "d" => Some(Numbers::Floats(8)),
        "w" | "l" => Some(Numbers::Signed),
        "wu" | "lu" => Some(Numbers::Unsigned),
        _ => None,
    };
    let (name, format) = text.mnemonic.split_once('.')?;
    match name {
        "fadd" => text.compute(Arithmetic::Add, numbers(format)?),
        "fsub" => text.compute(Arithmetic::Subtract, numbers(format)?),
        "fmul" => text.compute(Arithmetic::Multiply, numbers(format)?),
        "fdiv" => text.compute(Arithmetic::Divide, numbers(format)?),
        "fcvt" => {
            let (new, old) = format.split_once('.')?;
            let is_cut = format.starts_with(['s', 'd']) || text.operands.last() == Some(&"rtz");
            text.convert(numbers(old)?, numbers(new)?).filter(|_| is_cut)
        }
        _ => text.phrase(match name {
            "feq" => "sets {0} to 1 if {1} == {2} as floating-point numbers, and otherwise to 0",
            "flt" => "sets {0} to 1 if {1} < {2} as floating-point numbers, and otherwise to 0",
            "fle" => "sets {0} to 1 if {1} <= {2} as floating-point numbers, and otherwise to 0",
            "fneg" => phrases::NEGATE,
            "fabs" => phrases::ABSOLUTE,
            "fsqrt" => phrases::ROOT,
            "fmadd" => phrases::MULTIPLY_ADD,
            _ => return None,
        }),
    }
}

fn phrase(mnemonic: &str) -> Option<&'static str> {
    Some(match mnemonic {
        "nop" => phrases::NOTHING,
        "ebreak" | "unimp" => phrases::TRAP,
        "neg" | "negw" => phrases::NEGATE,
        "not" => phrases::NOT,
        "mulh" => phrases::HIGH_SIGNED,
        "mulhu" => phrases::HIGH_UNSIGNED,
        _ => return None,
    })
}
