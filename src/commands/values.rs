//! The values of flags that several commands have, so that each is written the same way in all.

use std::str::FromStr;

use clap::builder::TypedValueParser;
use memlens_report::asm;

/// The depth that `--expand` has when none is given.
pub const ANY_DEPTH: &str = "100";

/// A size or an offset in bytes: `4096`, `4,096`, `0x1000` or `4K`. As in `memlens.toml`, a K is 1,024.
pub fn bytes(text: &str) -> Result<u64, &'static str> {
    let text = text.replace([',', '_'], "").to_lowercase();
    let number = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => parse_size::Config::new().with_binary().parse_size(&text).ok(),
    };
    number.ok_or("give a number of bytes, such as 4096, 0x1000, 4K or 1.5M")
}

/// A number of things, of which there must be some.
pub fn count<T: FromStr + From<u8> + PartialOrd>(text: &str) -> Result<T, &'static str> {
    text.parse().ok().filter(|count| *count >= T::from(1)).ok_or("give a whole number, 1 or more")
}

/// How many rows `--top` asks for.
pub fn rows() -> impl TypedValueParser<Value = usize> {
    count::<usize>
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum Syntax {
    Intel,
    Att,
}

impl From<Syntax> for asm::Syntax {
    fn from(syntax: Syntax) -> Self {
        match syntax {
            Syntax::Intel => Self::Intel,
            Syntax::Att => Self::Att,
        }
    }
}
