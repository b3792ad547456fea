//! The values that a scalar can hold.

use memlens_model::{Encoding, Language, TypeId, TypeKind};

use crate::Types;
use crate::abi::FloatFormat;

/// The least and greatest value of a scalar, as text, since no one number type holds them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueRange {
    /// The least.
    pub min: String,
    /// The greatest.
    pub max: String,
    /// How a floating-point number's bits are spent.
    pub float: Option<FloatFormat>,
}

/// The range of a scalar, where its encoding and the ABI settle it.
pub fn value_range(types: &Types<'_>, ty: TypeId) -> Option<ValueRange> {
    let (id, scalar) = types.peel(ty);
    let TypeKind::Scalar(encoding) = scalar.kind else { return None };
    let name = types.name(id).unwrap_or_default();
    // clang states only how much storage a `_BitInt` takes.
    let size = scalar.size.filter(|size| (1..=16).contains(size) && !name.contains("_BitInt"))?;
    let unused = 128 - 8 * size;
    let between = |min: &dyn ToString, max: &dyn ToString| ValueRange {
        min: min.to_string(),
        max: max.to_string(),
        float: None,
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
            let format = FloatFormat::of(types.target().arch, &name, size)?;
            let max = largest_float(format.exponent, format.significand);
            Some(ValueRange { min: format!("-{max}"), max, float: Some(format) })
        }
        _ => None,
    }
}

/// To three digits, by logarithms, since the widest formats overflow an `f64`.
fn largest_float(exponent_bits: u32, significand_bits: u32) -> String {
    let top = f64::from(1u32 << (exponent_bits - 1));
    let log = top * 2f64.log10() + (1.0 - 0.5f64.powi(significand_bits as i32 + 1)).log10();
    format!("{:.2}e{}", 10f64.powf(log.fract()), log.trunc())
}
