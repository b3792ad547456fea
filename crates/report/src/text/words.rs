//! Numbers and lists as people read them.

/// A number with its thousands grouped: `17,428`.
pub fn grouped(number: u64) -> String {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    let mut text = String::with_capacity(digits.len() + 16);
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A number and a noun whose plural ends in `s`: `1 byte`, `1,024 bytes`.
pub fn count(number: u64, noun: &str) -> String {
    grouped(number) + " " + noun + if number == 1 { "" } else { "s" }
}

/// A number of bits, in whole bytes as far as they go: `5 bytes`, `3 bits`, `1 byte and 2 bits`.
pub fn bits(number: u64) -> String {
    match (number / 8, number % 8) {
        (bytes, 0) => count(bytes, "byte"),
        (0, bits) => count(bits, "bit"),
        (bytes, bits) => count(bytes, "byte") + " and " + &count(bits, "bit"),
    }
}

/// Bytes in memory order: `4d 00 00 00`.
pub fn hex_bytes(bytes: &[u8]) -> String {
    let digit = |value: u8| char::from(memlens_model::hex_digit(value.into()));
    bytes.iter().flat_map(|byte| [' ', digit(byte >> 4), digit(byte & 15)]).skip(1).collect()
}

/// Items in a sentence: `a, b and c`, with `last` before the last one.
pub fn list<T: AsRef<str>>(items: &[T], last: &str) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((end, rest)) if !rest.is_empty() => format!("{} {last} {end}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The end of a sentence that offers some names, if there are any.
pub fn offer<T: AsRef<str>>(near: &[T]) -> String {
    if near.is_empty() { String::new() } else { format!("; did you mean {}?", list(near, "or")) }
}

/// A name of at most `limit` characters, which ends in `…` if it had more.
pub fn cut(name: &str, limit: usize) -> String {
    match name.chars().nth(limit) {
        Some(_) => name.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => name.to_owned(),
    }
}
