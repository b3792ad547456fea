//! The numbers of the columns that have some for every step: LEB128, and zigzag for differences.

use postcard::ser_flavors::Flavor;

#[inline(always)]
pub fn put(column: &mut Vec<u8>, number: u64) {
    if number >> 56 != 0 {
        return put_long(column, number);
    }
    // Lengths are hard to predict, so eight bytes are written without a branch, and then cut.
    let mut groups = number & 0x0fff_ffff | (number & 0x00ff_ffff_f000_0000) << 4;
    groups = groups & 0x0000_3fff_0000_3fff | (groups & 0x0fff_c000_0fff_c000) << 2;
    groups = groups & 0x007f_007f_007f_007f | (groups & 0x3f80_3f80_3f80_3f80) << 1;
    let last = (groups | 1).ilog2() / 8;
    let length = column.len() + last as usize + 1;
    column.extend_from_slice(&(groups | 0x8080_8080_8080_8080 & ((1 << (8 * last)) - 1)).to_le_bytes());
    column.truncate(length);
}

fn put_long(column: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        column.push(number as u8 | 0x80);
        number >>= 7;
    }
    column.push(number as u8);
}

#[inline(always)]
pub fn take(column: &mut &[u8]) -> Option<u64> {
    match column.split_first() {
        Some((&byte @ ..0x80, rest)) => {
            *column = rest;
            Some(byte.into())
        }
        _ => take_long(column),
    }
}

fn take_long(column: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *column.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Puts how far `value` is from `last`, which it then replaces.
#[inline(always)]
pub fn put_change(column: &mut Vec<u8>, last: &mut u64, value: u64) {
    let change = distance(std::mem::replace(last, value), value);
    put(column, (change << 1 ^ change >> 63) as u64);
}

#[inline(always)]
pub fn take_change(column: &mut &[u8], last: &mut u64) -> Option<u64> {
    let change = take(column)?;
    *last = last.wrapping_add(change >> 1 ^ (change & 1).wrapping_neg());
    Some(*last)
}

/// What must be added to `from`, wrapping around, to get `to`.
pub fn distance(from: u64, to: u64) -> i64 {
    to.wrapping_sub(from) as i64
}

/// Appends a value as postcard encodes it.
pub fn put_value(column: &mut Vec<u8>, value: &impl serde::Serialize) {
    postcard::serialize_with_flavor(value, Append(column)).expect("a vector has room for any value");
}

/// postcard's own flavour calls `memcpy` for each number, and most have one byte.
struct Append<'c>(&'c mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes.len() {
            ..=10 => bytes.iter().for_each(|byte| self.0.push(*byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_as_postcard_has_them() {
        for number in (0..64).flat_map(|bit| [1 << bit, (1 << bit) - 1, 0xa5c3_96f0_1e87_d24b_u64 >> bit]) {
            let mut column = Vec::new();
            put(&mut column, number);
            assert_eq!(column, postcard::to_allocvec(&number).unwrap());
            assert_eq!(take(&mut &column[..]), Some(number));
        }
    }
}
