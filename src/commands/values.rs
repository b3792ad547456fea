//! The values of flags that several commands have, so that each is written the same way in all.

use clap::builder::RangedU64ValueParser;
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

/// How many rows `--top` asks for.
pub fn rows() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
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
