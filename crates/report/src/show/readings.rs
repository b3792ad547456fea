//! How the bytes of a scalar make its value, step by step.

use memlens_model::Endian;

use crate::text::grouped;

/// The number that some bytes make, and if `text` is the float that has those bits, its parts.
pub(super) fn readings(bytes: &[u8], text: &str, endian: Endian) -> Vec<(&'static str, String)> {
    let bits = endian.number(bytes) as u64;
    let order = if endian == Endian::Little { "lowest" } else { "highest" };
    let number = format!("0x{bits:0width$x}, stored with its {order} byte first", width = 2 * bytes.len());
    let mut all = vec![("As one number", number)];
    let (exponent_bits, fraction_bits) = match bytes.len() {
        _ if text.parse::<i128>().is_ok() => return all,
        4 if text.parse().is_ok_and(|float: f32| u64::from(float.to_bits()) == bits) => (8, 23),
        8 if text.parse().is_ok_and(|float: f64| float.to_bits() == bits) => (11, 52),
        _ => return all,
    };
    let (all_ones, fraction) = ((1 << exponent_bits) - 1, bits & ((1 << fraction_bits) - 1));
    let (exponent, is_negative) =
        (bits >> fraction_bits & all_ones, bits >> (fraction_bits + exponent_bits) == 1);
    let (bias, power) = (all_ones / 2, exponent.max(1) as i64 - (all_ones / 2) as i64);
    let significand = f64::from(u8::from(exponent > 0)) + fraction as f64 / (1u64 << fraction_bits) as f64;
    let scale = match exponent {
        0 => format!("zero or subnormal, so 2^{power}"),
        _ if exponent == all_ones => "infinite".into(),
        _ => format!("{} − {} = {power}", grouped(exponent), grouped(bias)),
    };
    all.extend([
        ("Sign", if is_negative { "1: negative" } else { "0: positive" }.into()),
        ("Exponent", format!("{exponent:0exponent_bits$b}: {scale}")),
        ("Fraction", format!("{fraction:0fraction_bits$b}")),
    ]);
    let sign = if is_negative { "−" } else { "" };
    all.extend(
        (exponent != all_ones).then(|| ("So it is", format!("{sign}{significand} × 2^{power} = {text}"))),
    );
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_float_is_taken_apart() {
        let last = |bytes: &[u8], text| readings(bytes, text, Endian::Little).pop().unwrap().1;
        assert_eq!(last(&77f32.to_le_bytes(), "77.0"), "1.203125 × 2^6 = 77.0");
        assert_eq!(last(&(-0.375f64).to_le_bytes(), "-0.375"), "−1.5 × 2^-2 = -0.375");
        assert_eq!(last(&0i32.to_le_bytes(), "0"), "0x00000000, stored with its lowest byte first");
        assert_eq!(last(&77i32.to_le_bytes(), "77"), "0x0000004d, stored with its lowest byte first");
    }
}
