//! Binary floating-point numbers as text.

use std::fmt::{Debug, Write};

use memlens_model::{Arch, Target};

/// Writes the number that `bytes` hold. Returns false if its format is not known for sure.
///
/// Formats of one size differ by the type's name.
pub(super) fn write(out: &mut String, bytes: &[u8], target: Target, name: &str) -> bool {
    let bits = target.endian.number(bytes);
    let (exponent_bits, fraction_bits, bits) = match bytes.len() {
        4 => return shortest(out, f32::from_bits(bits as u32)),
        8 => return shortest(out, f64::from_bits(bits as u64)),
        2 if name.contains("bf") => (8, 7, bits),
        2 => (5, 10, bits),
        10 | 12 | 16 => match target.arch {
            _ if name.contains("128") && target.arch != Arch::PowerPc => (15, 112, bits),
            // x87 stores the leading 1 that the other formats imply, and padding after the sign.
            Arch::I386 | Arch::X86_64 => {
                (15, 63, (bits >> 64 & 0xffff) << 63 | bits & u128::from(u64::MAX >> 1))
            }
            Arch::Aarch64 | Arch::RiscV | Arch::Mips => (15, 112, bits),
            // PowerPC's `long double` is one of two formats, by a compiler flag.
            _ => return false,
        },
        _ => return false,
    };
    let Some((number, exact)) = narrow(bits, exponent_bits, fraction_bits) else { return false };
    out.push_str(if exact { "" } else { "≈" });
    shortest(out, number)
}

/// The nearest `f64` and whether it is the same number, unless the number is out of its range.
fn narrow(bits: u128, exponent_bits: u32, fraction_bits: u32) -> Option<(f64, bool)> {
    let fraction = bits & ((1 << fraction_bits) - 1);
    let all_ones = (1 << exponent_bits) - 1;
    let exponent = (bits >> fraction_bits) as i32 & all_ones;
    let sign = if bits >> (fraction_bits + exponent_bits) & 1 == 1 { -1.0 } else { 1.0 };
    let significand = match (exponent, fraction) {
        (0, 0) => return Some((sign * 0.0, true)),
        (0, _) => fraction << 1,
        _ if exponent == all_ones => {
            return Some((if fraction == 0 { sign * f64::INFINITY } else { f64::NAN }, true));
        }
        _ => fraction | 1 << fraction_bits,
    };
    let number = significand as f64 / 2_f64.powi(fraction_bits as i32) * 2_f64.powi(exponent - all_ones / 2);
    number.is_normal().then_some((sign * number, significand as f64 as u128 == significand))
}

fn shortest(out: &mut String, number: impl Debug) -> bool {
    // `Debug` keeps a decimal point, and turns to an exponent for the very large and very small.
    write!(out, "{number:?}").is_ok()
}
