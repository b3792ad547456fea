//! The types that have an index and no record.

use memlens_model::{Encoding, Language};

/// A scalar, with its names in C and in Rust.
pub struct Primitive {
    pub index: u32,
    pub encoding: Encoding,
    pub size: u64,
    names: [&'static str; 2],
}

pub const VOID: u32 = 0x03;
/// A 16-bit pointer to `void` stands for it.
pub const NULL_POINTER: u32 = 0x103;
pub const U128: u32 = 0x79;

const fn scalar(index: u32, encoding: Encoding, size: u64, c: &'static str, rust: &'static str) -> Primitive {
    Primitive { index, encoding, size, names: [c, rust] }
}

pub const ALL: [Primitive; 35] = {
    use Encoding::{Bool, Complex, Float, Signed, SignedChar, Unicode, Unsigned, UnsignedChar};
    [
        scalar(0x74, Signed, 4, "int", "i32"),
        scalar(0x75, Unsigned, 4, "unsigned int", "u32"),
        scalar(0x70, SignedChar, 1, "char", "i8"),
        scalar(0x10, SignedChar, 1, "signed char", "i8"),
        scalar(0x20, UnsignedChar, 1, "unsigned char", "u8"),
        scalar(0x11, Signed, 2, "short", "i16"),
        scalar(0x21, Unsigned, 2, "unsigned short", "u16"),
        scalar(0x12, Signed, 4, "long", "i32"),
        scalar(0x22, Unsigned, 4, "unsigned long", "u32"),
        scalar(0x13, Signed, 8, "long long", "i64"),
        scalar(0x23, Unsigned, 8, "unsigned long long", "u64"),
        scalar(0x14, Signed, 16, "__int128", "i128"),
        scalar(0x24, Unsigned, 16, "unsigned __int128", "u128"),
        scalar(0x30, Bool, 1, "bool", "bool"),
        scalar(0x40, Float, 4, "float", "f32"),
        scalar(0x41, Float, 8, "double", "f64"),
        scalar(0x43, Float, 16, "long double", "f128"),
        scalar(0x46, Float, 2, "_Float16", "f16"),
        scalar(0x71, Unicode, 2, "wchar_t", "u16"),
        scalar(0x7a, Unicode, 2, "char16_t", "u16"),
        scalar(0x7b, Unicode, 4, "char32_t", "char"),
        scalar(0x7c, Unicode, 1, "char8_t", "u8"),
        scalar(0x08, Signed, 4, "HRESULT", "i32"),
        scalar(0x50, Complex, 8, "_Complex float", ""),
        scalar(0x51, Complex, 16, "_Complex double", ""),
        scalar(0x53, Complex, 32, "_Complex long double", ""),
        scalar(0x56, Complex, 4, "_Complex _Float16", ""),
        scalar(0x68, Signed, 1, "__int8", "i8"),
        scalar(0x69, Unsigned, 1, "unsigned __int8", "u8"),
        scalar(0x72, Signed, 2, "__int16", "i16"),
        scalar(0x73, Unsigned, 2, "unsigned __int16", "u16"),
        scalar(0x76, Signed, 8, "__int64", "i64"),
        scalar(0x77, Unsigned, 8, "unsigned __int64", "u64"),
        scalar(0x78, Signed, 16, "__int128", "i128"),
        scalar(U128, Unsigned, 16, "unsigned __int128", "u128"),
    ]
};

impl Primitive {
    pub fn of(index: u32) -> Option<&'static Self> {
        ALL.iter().find(|each| each.index == index)
    }

    pub fn name(&self, language: Language) -> &'static str {
        match language {
            Language::C if self.encoding == Encoding::Bool => "_Bool",
            _ => self.names[usize::from(language == Language::Rust)],
        }
    }

    /// Rust's bytes are numbers.
    pub fn encoding(&self, language: Language) -> Encoding {
        match (language, self.encoding) {
            (Language::Rust, Encoding::SignedChar) => Encoding::Signed,
            (Language::Rust, Encoding::UnsignedChar) => Encoding::Unsigned,
            (_, encoding) => encoding,
        }
    }
}

/// For a pointer to a primitive, that primitive and the pointer's size.
pub fn pointer(index: u32) -> Option<(u32, u64)> {
    match index >> 8 {
        4 => Some((index & 0xff, 4)),
        6 => Some((index & 0xff, 8)),
        _ => None,
    }
}
