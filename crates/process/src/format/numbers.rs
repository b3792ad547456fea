//! The numbers of the columns that have some for every step: LEB128, and zigzag for differences.

pub fn put(column: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        column.push(number as u8 | 0x80);
        number >>= 7;
    }
    column.push(number as u8);
}

pub fn take(column: &mut &[u8]) -> Option<u64> {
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
pub fn put_change(column: &mut Vec<u8>, last: &mut u64, value: u64) {
    let change = distance(std::mem::replace(last, value), value);
    put(column, (change << 1 ^ change >> 63) as u64);
}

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
    *column = postcard::to_extend(value, std::mem::take(column)).expect("a vector has room for any value");
}
