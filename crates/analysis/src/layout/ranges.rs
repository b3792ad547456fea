//! The values that a scalar can hold.

use memlens_model::{Arch, Encoding, Language, TypeId, TypeKind};

use crate::Types;

/// The least and greatest value of a scalar, as text, since no one number type holds them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueRange {
    /// The least.
    pub min: String,
    /// The greatest.
    pub max: String,
    /// How a floating-point number's bits are spent: on the exponent, and on the significand.
    pub float_bits: Option<(u32, u32)>,
}

/// The range of a scalar, or with `width` of a bitfield, where its encoding and the ABI settle it.
pub fn value_range(types: &Types<'_>, ty: TypeId, width: Option<u64>) -> Option<ValueRange> {
    let (id, scalar) = types.peel(ty);
    let TypeKind::Scalar(encoding) = scalar.kind else { return None };
    let name = types.name(id).unwrap_or_default();
    // clang states only how much storage a `_BitInt` takes.
    let bits =
        width.or(scalar.size.filter(|_| !name.contains("_BitInt")).map(|size| size.saturating_mul(8)))?;
    let unused = 128u64.checked_sub(bits).filter(|unused| *unused < 128)?;
    let between = |min: &dyn ToString, max: &dyn ToString| ValueRange {
        min: min.to_string(),
        max: max.to_string(),
        float_bits: None,
    };
    match encoding {
        Encoding::Bool => Some(between(&false, &true)),
        Encoding::Unicode if scalar.producer.language == Language::Rust => {
            Some(between(&"U+0000", &"U+10FFFF"))
        }
        Encoding::Signed | Encoding::SignedChar => {
            Some(between(&(i128::MIN >> unused), &(i128::MAX >> unused)))
        }
        Encoding::Unsigned | Encoding::UnsignedChar | Encoding::Unicode => {
            Some(between(&0, &(u128::MAX >> unused)))
        }
        Encoding::Float => {
            let (exponent, significand) = float_bits(types.target().arch, &name, bits)?;
            let max = largest_float(exponent, significand);
            Some(ValueRange { min: format!("-{max}"), max, float_bits: Some((exponent, significand)) })
        }
        _ => None,
    }
}

fn float_bits(arch: Arch, name: &str, bits: u64) -> Option<(u32, u32)> {
    match (bits, arch) {
        (16, _) if name.contains("bf") => Some((8, 7)),
        (16, _) => Some((5, 10)),
        (32, _) => Some((8, 23)),
        (64, _) => Some((11, 52)),
        (96 | 128, Arch::I386 | Arch::X86_64) if !name.contains("128") => Some((15, 64)),
        // A compiler flag makes PowerPC's `long double` a pair of doubles or a quad.
        (128, Arch::PowerPc | Arch::Other) if !name.contains("128") => None,
        (128, _) => Some((15, 112)),
        _ => None,
    }
}

/// To three digits, by logarithms, since the widest formats overflow an `f64`.
fn largest_float(exponent_bits: u32, significand_bits: u32) -> String {
    let top = f64::from(1u32 << (exponent_bits - 1));
    let log = top * 2f64.log10() + (1.0 - 0.5f64.powi(significand_bits as i32 + 1)).log10();
    format!("{:.2}e{}", 10f64.powf(log.fract()), log.trunc())
}
