//! Binary floating-point numbers as text.

use std::fmt::{Debug, Write};

use super::{Span, Writer};
use crate::abi::FloatFormat;

impl Writer<'_> {
    /// Writes a number of a type with some name; its bytes, if its format is not known for sure.
    pub(super) fn float(&mut self, name: &str, span: Span, swapped: bool) {
        let written = FloatFormat::of(self.decoder.target.arch, name, span.size).and_then(|format| {
            // The padding after x87's ten bytes need not be known.
            let size = u64::from(1 + format.exponent + format.significand) / 8;
            let bits = self.ordered_number(span.part(0, size), swapped)?;
            write(&mut self.out, bits, format)
        });
        if written.is_none() {
            self.hex(span);
        }
    }
}

fn write(out: &mut String, bits: u128, format: FloatFormat) -> Option<()> {
    let (number, exact) = match format {
        FloatFormat { significand: 23, .. } => return shortest(out, f32::from_bits(bits as u32)),
        FloatFormat { significand: 52, .. } => (f64::from_bits(bits as u64), true),
        // Where its leading 1 is missing, the bytes are no number.
        FloatFormat::X87 if bits >> 63 & 1 == 0 && bits >> 64 & 0x7fff != 0 => return None,
        FloatFormat::X87 => narrow(bits >> 64 << 63 | bits & u128::from(u64::MAX >> 1), 15, 63)?,
        _ => narrow(bits, format.exponent, format.significand)?,
    };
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

fn shortest(out: &mut String, number: impl Debug) -> Option<()> {
    // `Debug` keeps a decimal point, and turns to an exponent for the very large and very small.
    write!(out, "{number:?}").ok()
}
