//! What the common Arm and Thumb instructions mean. A condition is the instruction's predicate.

use crate::meaning::assembly::Assembly;
use crate::meaning::phrases;
use crate::{Arithmetic, Control, Meaning, Numbers, Step, Term};

pub(crate) fn meaning(text: &Assembly) -> Option<Meaning> {
    let (name, format) = text.mnemonic.split_once('.').unwrap_or((text.mnemonic, ""));
    let is_conditional =
        text.instruction.predicate.is_some() || matches!(text.instruction.control, Control::Branch(..));
    let bare = name.get(..name.len().saturating_sub(2)).filter(|_| is_conditional && !name.starts_with("cb"));
    let name = bare.unwrap_or(name);
    // Any other write to pc is a jump in disguise.
    if text.operands.first() == Some(&"pc") && name != "ldr" {
        return None;
    }
    match name {
        "b" | "bl" | "bx" | "blx" => text.control(0),
        "tbb" | "tbh" => Some(Meaning::Jump(None)),
        "push" | "vpush" => text.list(0).map(Meaning::Push),
        "pop" | "vpop" => text.list(0).map(Meaning::Pop),
        "ldr" | "ldrb" | "ldrh" | "ldrsb" | "ldrsh" | "ldrd" | "str" | "strb" | "strh" | "strd" | "vldr"
        | "vstr" => text.transfer(),
        "ldm" | "stm" | "ldmdb" | "stmdb" => several(text, name.ends_with("db")),
        "it" => text.phrase("makes the next instruction depend on the flags"),
        "itt" | "ite" => text.phrase("makes the next two instructions depend on the flags"),
        block if block.starts_with("it") && block.len() == 4 => {
            text.phrase("makes the next three instructions depend on the flags")
        }
        block if block.starts_with("it") => {
            text.phrase("makes the next four instructions depend on the flags")
        }
        "movt" => text.phrase("puts {1} into the upper 16 bits of {0}, and keeps the lower 16"),
        "adr" => {
            text.phrase("sets {0} to the address {1} bytes from pc, with pc rounded down to a multiple of 4")
        }
        "teq" => text.phrase("sets the flags from {0} ^ {1}, which is zero if they are equal"),
        "umull" => {
            text.phrase("multiplies the unsigned numbers {2} and {3}, into {0} (low half) and {1} (high)")
        }
        "smull" => {
            text.phrase("multiplies the signed numbers {2} and {3}, into {0} (low half) and {1} (high)")
        }
        _ if name.starts_with('v') => float(text, name, format),
        _ => text.common_to_arms(name).or_else(|| text.common_to_arms(name.strip_suffix('s')?)),
    }
}

/// `ldm` and `stm`, which work upwards from their base, or on the words just below it.
fn several(text: &Assembly, is_below: bool) -> Option<Meaning> {
    let (first, bytes) = (*text.operands.first()?, i64::from(text.moved()?.0));
    let base = first.trim_end_matches('!');
    let step = (base != first).then(|| Step {
        base: base.into(),
        bytes: if is_below { -bytes } else { bytes },
        is_first: is_below,
    });
    let address = if is_below && step.is_none() { format!("{base}-{bytes}") } else { base.into() };
    text.transfer_at(text.list(1)?, address, step)
}

fn float(text: &Assembly, name: &str, format: &str) -> Option<Meaning> {
    let numbers = |format| match format {
        "f32" => Some(Numbers::Floats(4)),
        "f64" => Some(Numbers::Floats(8)),
        "s32" => Some(Numbers::Signed),
        "u32" => Some(Numbers::Unsigned),
        _ => None,
    };
    // With a register of another size, it works on several numbers at once.
    let scalar = numbers(format)
        .filter(|own| text.term(0).and_then(|to| to.size()).map(Numbers::Floats) == Some(*own));
    match name {
        "vmrs" if text.operands.first()?.eq_ignore_ascii_case("apsr_nzcv") => Some(Meaning::FloatFlags),
        "vmov" => match (text.operands.len(), text.term(0)?) {
            (2, _) if format.is_empty() || scalar.is_some() => text.copy(),
            (3, Term::Register { size: 8, .. }) => text.phrase("sets {0} from {1} (low half) and {2} (high)"),
            (3, _) if text.term(2)?.size() == Some(8) => {
                text.phrase("splits {2} into {0} (low half) and {1} (high)")
            }
            _ => None,
        },
        "vadd" => text.compute(Arithmetic::Add, scalar?),
        "vsub" => text.compute(Arithmetic::Subtract, scalar?),
        "vmul" => text.compute(Arithmetic::Multiply, scalar?),
        "vdiv" => text.compute(Arithmetic::Divide, scalar?),
        "vcmp" | "vcmpe" => text.compare(scalar?),
        "vneg" => scalar.and(text.phrase(phrases::NEGATE)),
        "vabs" => scalar.and(text.phrase(phrases::ABSOLUTE)),
        "vsqrt" => scalar.and(text.phrase(phrases::ROOT)),
        "vcvt" if text.operands.iter().any(|operand| operand.starts_with('s')) => {
            let (new, old) = format.split_once('.')?;
            text.convert(numbers(old)?, numbers(new)?)
        }
        _ => None,
    }
}
