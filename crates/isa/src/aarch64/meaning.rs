//! What AArch64's common instructions mean.

use crate::meaning::assembly::Assembly;
use crate::meaning::phrases;
use crate::{Arithmetic, Condition, Meaning, Numbers, Term, Test};

pub(crate) fn meaning(text: &Assembly) -> Option<Meaning> {
    let bit = |is_set| Some(Meaning::Branch(Test::Bit(text.term(0)?, text.number(1)?, is_set)));
    match text.mnemonic {
        _ if text.operands.iter().any(|operand| is_scalable(operand)) => None,
        _ if text.operands.first().is_some_and(|operand| has_lanes(operand)) => vector(text),
        "b" | "bl" | "br" | "blr" | "ret" => text.control(0),
        branch if branch.starts_with("b.") => text.control(0),
        "tbz" => bit(false),
        "tbnz" => bit(true),
        "ldr" | "ldrb" | "ldrh" | "ldrsb" | "ldrsh" | "ldrsw" | "ldur" | "ldurb" | "ldurh" | "ldursb"
        | "ldursh" | "ldursw" | "ldp" | "str" | "strb" | "strh" | "stur" | "sturb" | "sturh" | "stp" => {
            text.transfer()
        }
        "adds" | "subs" | "ands" | "negs" | "bics" | "adcs" | "sbcs" => {
            text.common_to_arms(&text.mnemonic[..3])
        }
        "movi" => zeroed(text),
        "movk" => {
            let shift = text.operands.get(2).map_or("0", |shift| shift.trim_start_matches("lsl #"));
            let terms = vec![text.term(0)?, text.number(1)?.into(), Term::Text(shift.into())];
            Some(Meaning::Phrase(
                "puts {1} into the 16 bits of {0} from bit {2} up, and keeps the rest",
                terms,
            ))
        }
        "adrp" | "adr" => {
            let phrase = match text.mnemonic {
                "adr" => "sets {0} to the address {1}, found by its distance from this instruction",
                _ => {
                    "sets {0} to {1}, the start of a 4 KiB page, found by its distance from this instruction's page"
                }
            };
            Some(Meaning::Phrase(phrase, vec![text.term(0)?, Term::Text(format!("{:#x}", text.number(1)?))]))
        }
        "mrs" if text.operands.get(1)?.eq_ignore_ascii_case("tpidr_el0") => {
            text.phrase("sets {0} to the thread pointer, from which thread-local variables are found")
        }
        mnemonic => (text.common_to_arms(mnemonic))
            .or_else(|| select(text))
            .or_else(|| float(text))
            .or_else(|| text.phrase(phrase(mnemonic)?)),
    }
}

/// Whether an operand is one of SVE's vectors or predicates, such as `z0.s` or `p1/m`.
fn is_scalable(operand: &str) -> bool {
    matches!(operand.as_bytes(), [b'z' | b'p', b'0'..=b'9', ..] | [b'z', b'a' | b't', ..])
}

/// Whether an operand is a vector of lanes, such as `v0.4s`, and not one of them, such as `v0.s[1]`.
fn has_lanes(operand: &str) -> bool {
    matches!(operand.as_bytes(), [b'v', b'0'..=b'9', ..]) && !operand.ends_with(']')
}

fn zeroed(text: &Assembly) -> Option<Meaning> {
    // `msl` shifts ones in.
    let is_zero = text.number(1) == Some(0) && !text.operands.last()?.starts_with("msl");
    is_zero.then_some(Meaning::Copy { to: text.term(0)?, from: 0.into() })
}

/// Vector instructions share mnemonics with scalar ones, but not always their operands or their sizes.
fn vector(text: &Assembly) -> Option<Meaning> {
    let is_of_vectors = text.operands.iter().all(|operand| has_lanes(operand));
    text.phrase(match text.mnemonic {
        "movi" => return zeroed(text),
        // Lanes make no difference to these.
        "mov" | "mvn" | "and" | "orr" | "eor" | "bic" | "orn" if is_of_vectors => {
            return text.common_to_arms(text.mnemonic);
        }
        "dup" | "fmov" => "sets each lane of {0} to {1}",
        "add" | "fadd" => "sets {0} to {1} + {2}, lane by lane",
        "sub" | "fsub" => "sets {0} to {1} - {2}, lane by lane",
        "mul" | "fmul" => "sets {0} to {1} * {2}, lane by lane",
        "fdiv" => "sets {0} to {1} / {2}, lane by lane",
        "neg" | "fneg" => "sets {0} to -{1}, lane by lane",
        "mla" | "fmla" => "adds {1} * {2} to {0}, lane by lane",
        "mls" | "fmls" => "subtracts {1} * {2} from {0}, lane by lane",
        "smull" => {
            "multiplies the signed lanes of {1} by {2}, into the lanes of {0}, which are twice as wide"
        }
        "umull" => {
            "multiplies the unsigned lanes of {1} by {2}, into the lanes of {0}, which are twice as wide"
        }
        _ => return None,
    })
}

fn phrase(mnemonic: &str) -> Option<&'static str> {
    Some(match mnemonic {
        "bti" => phrases::LANDING,
        "paciasp" => "signs the return address in x30, so that a forged one can be told from it",
        "autiasp" => "checks the signature on the return address in x30, and removes it",
        "smull" => "sets {0} to the 64-bit product of the signed numbers {1} and {2}",
        "umull" => "sets {0} to the 64-bit product of the unsigned numbers {1} and {2}",
        "smaddl" => "sets {0} to {3} plus the 64-bit product of the signed numbers {1} and {2}",
        "umaddl" => "sets {0} to {3} plus the 64-bit product of the unsigned numbers {1} and {2}",
        "smulh" => phrases::HIGH_SIGNED,
        "umulh" => phrases::HIGH_UNSIGNED,
        "ubfiz" => "sets {0} to the low {3} bits of {1}, widened with zeros and shifted left by {2}",
        "sbfiz" => "sets {0} to the low {3} bits of {1}, widened with their sign and shifted left by {2}",
        "ccmp" => "compares {0} with {1} if the flags so far say `{3}`, and otherwise sets the flags to {2}",
        "fneg" => phrases::NEGATE,
        "fabs" => phrases::ABSOLUTE,
        "fsqrt" => phrases::ROOT,
        "fmadd" => phrases::MULTIPLY_ADD,
        "fmsub" => phrases::MULTIPLY_SUBTRACT,
        "frintm" => "sets {0} to {1}, rounded down to a whole number",
        "frintp" => "sets {0} to {1}, rounded up to a whole number",
        _ => return None,
    })
}

fn select(text: &Assembly) -> Option<Meaning> {
    let changed = |before: &str, position: usize, after: &str| {
        Some(Term::Text(format!("{before}{}{after}", text.operands.get(position)?)))
    };
    let (yes, no) = match text.mnemonic {
        "cset" => (1.into(), 0.into()),
        "csetm" => ((-1).into(), 0.into()),
        "csel" | "fcsel" => (text.term(1)?, text.term(2)?),
        "cinc" => (changed("", 1, " + 1")?, text.term(1)?),
        "cneg" => (changed("-", 1, "")?, text.term(1)?),
        "csinc" => (text.term(1)?, changed("", 2, " + 1")?),
        "csneg" => (text.term(1)?, changed("-", 2, "")?),
        "csinv" => (text.term(1)?, changed("~", 2, "")?),
        _ => return None,
    };
    let condition = match *text.operands.last()? {
        "eq" => Condition::Equal,
        "ne" => Condition::NotEqual,
        "lo" => Condition::Below,
        "hs" => Condition::AboveOrEqual,
        "hi" => Condition::Above,
        "ls" => Condition::BelowOrEqual,
        "lt" => Condition::Less,
        "ge" => Condition::GreaterOrEqual,
        "gt" => Condition::Greater,
        "le" => Condition::LessOrEqual,
        "mi" => Condition::Negative,
        "pl" => Condition::NotNegative,
        "vs" => Condition::Overflow,
        "vc" => Condition::NoOverflow,
        _ => return None,
    };
    Some(Meaning::Select { to: text.term(0)?, test: Test::Flags(condition), yes, no })
}

fn float(text: &Assembly) -> Option<Meaning> {
    let format = |position| text.term(position)?.size().map(Numbers::Floats);
    match text.mnemonic {
        "fmov" => text.copy(),
        "fadd" => text.compute(Arithmetic::Add, format(0)?),
        "fsub" => text.compute(Arithmetic::Subtract, format(0)?),
        "fmul" => text.compute(Arithmetic::Multiply, format(0)?),
        "fdiv" => text.compute(Arithmetic::Divide, format(0)?),
        "fcmp" | "fcmpe" => text.compare(format(0)?),
        "fcvt" => text.convert(format(1)?, format(0)?),
        "scvtf" => text.convert(Numbers::Signed, format(0)?),
        "ucvtf" => text.convert(Numbers::Unsigned, format(0)?),
        "fcvtzs" => text.convert(format(1)?, Numbers::Signed),
        "fcvtzu" => text.convert(format(1)?, Numbers::Unsigned),
        _ => None,
    }
}
