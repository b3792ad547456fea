//! What lies at fixed addresses and is no variable: literals, jump tables, GOT slots and functions.

use memlens_isa::{Operation, Program};
use memlens_model::{Address, Contents, Platform, Role, SymbolKind};

use super::linear::Linear;
use super::{Namer, Subject};
use crate::flow::{Access, Constant, Value};
use crate::functions::Route;
use crate::value::{is_text, quote, to_utf8};
use crate::{abi, demangle};

/// How much of a string is shown, and how much is looked at.
const MAX_SHOWN: usize = 60;
const MAX_READ: usize = 256;

/// From so many letters on, bytes are likelier one wide string than several strings of one letter.
const MIN_WIDE_LETTERS: usize = 4;

/// How far from its address the length of a Rust string is looked for.
const MAX_LENGTH_DISTANCE: usize = 3;

impl<'a> Namer<'_, 'a> {
    /// The constant or the GOT slot that an instruction reads.
    pub(super) fn constant_read(&self, instruction: usize, access: &Access) -> Option<Subject> {
        let (values, code) = (self.flow.values(), self.code());
        let sum = self.link_address(&Linear::of(values, values.resolved(access.address)))?;
        let address = values.to_address(sum.constant);
        let role = code.memory.section_at(address).map(|(_, section)| section.role);
        if role.is_none_or(|role| role == Role::AddressTable) {
            let symbol = code.name(address).filter(|named| named.route == Route::Slot);
            return (role.is_some() || symbol.is_some())
                .then(|| Subject::Got(symbol.map(|named| demangle(named.symbol).into_owned())));
        }
        let bytes =
            Some(self.constant_bytes(address)).filter(|bytes| !bytes.is_empty() && access.stored.is_none());
        let Some(bytes) = bytes else {
            let Constant::Address(target) =
                code.constant(address, access.size).filter(|_| sum.terms.is_empty())?
            else {
                return None;
            };
            return Some(Subject::Constant(format!("the address {target}")));
        };
        if !sum.terms.is_empty() {
            let is_switch = !self.flow.cases(self.flow.block_around(instruction).end - 1).is_empty();
            return Some(Subject::Constant(
                if is_switch { "jump table" } else { "table of constants" }.into(),
            ));
        }
        let bytes = bytes.get(..access.size as usize)?;
        let general = self.flow.machine().general;
        let is_integer = self.flow.operations(instruction).iter().any(|operation| match *operation {
            Operation::Load { to, .. } => general.contains(to),
            Operation::Compute { to, .. } => general.contains(to),
            _ => false,
        });
        let number = code.binary.target.endian.number(&bytes[..bytes.len().min(16)]);
        let text = bytes.strip_suffix(b"\0").unwrap_or(bytes);
        let (single, double) = (f32::from_bits(number as u32), f64::from_bits(number as u64));
        Some(Subject::Constant(match bytes.len() {
            _ if role == Some(Role::Code)
                && (!code.relocations(address..address.plus(1)).is_empty()
                    || self.address_taken(instruction).is_some()) =>
            {
                "literal".into()
            }
            _ if role == Some(Role::Strings)
                || text.len() >= 7 && is_text(text) && (is_integer || text.len() > 8) =>
            {
                quoted(text)
            }
            4 if !is_integer && (single.is_normal() || single.is_infinite() || single == 0.0) => {
                format!("{single:?}")
            }
            8 if !is_integer && (double.is_normal() || double.is_infinite() || double == 0.0) => {
                format!("{double:?}")
            }
            ..=8 => format!("{number:#x}"),
            _ => {
                bytes.iter().take(16).map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
                    + if bytes.len() > 16 { " …" } else { "" }
            }
        }))
    }

    /// The string or the function that an address is.
    pub(super) fn constant_at(&self, value: Value, instruction: usize) -> Option<Subject> {
        let (values, code) = (self.flow.values(), self.code());
        let sum = self
            .link_address(&Linear::of(values, values.resolved(value)))
            .filter(|sum| sum.terms.is_empty())?;
        let address = values.to_address(sum.constant);
        let section = code.memory.section_at(address)?.1;
        let role = section.role;
        let even = abi::code_address(code.binary.target, address);
        let symbols = if role == Role::Strings { &[] } else { code.symbols_at(even) };
        if let Some(function) = symbols.iter().find(|symbol| symbol.kind == SymbolKind::Function) {
            return Some(Subject::Code(demangle(&function.name).into_owned()));
        } else if !matches!(role, Role::Constants | Role::Strings) {
            return None;
        }
        let bytes = Some(self.constant_bytes(address)).filter(|bytes| !bytes.is_empty())?;
        let bytes = &bytes[..bytes.len().min(MAX_READ)];
        let length = if self.is_rust() {
            self.rust_length(instruction)?
        } else {
            memchr::memchr(0, bytes).unwrap_or(bytes.len())
        };
        let text = &bytes[..length.min(bytes.len())];
        if role == Role::Constants && !self.is_rust() {
            // Only objects keep wide strings in sections of their own.
            if let Some((_, width)) =
                [(".str2.", 2), (".str4.", 4)].into_iter().find(|(mark, _)| section.name.contains(mark))
            {
                return self.wide_string(bytes, width);
            }
            for width in [4, 2].into_iter().filter(|width| length <= 1 && address.0 % *width as u64 == 0) {
                let units = bytes.chunks_exact(width).map(|unit| code.binary.target.endian.number(unit));
                let letters = units.clone().take_while(|unit| is_latin(*unit)).count();
                match (letters, units.clone().nth(letters).is_none_or(|next| next == 0)) {
                    (MIN_WIDE_LETTERS.., true) => return self.wide_string(bytes, width),
                    // The bytes may be either.
                    (MIN_WIDE_LETTERS.., false) | (2.., true) => return None,
                    _ => {}
                }
            }
        }
        // A table of numbers often starts with a byte or two that could be text.
        let is_start = || {
            self.constant_bytes(Address(address.0.wrapping_sub(1)))
                .first()
                .is_none_or(|byte| *byte == 0 || is_text(&[*byte]))
        };
        let is_plausible =
            role == Role::Strings || text.len() > 3 || !self.is_indexed(value, instruction) && is_start();
        (is_text(text) && is_plausible).then(|| Subject::Constant(quoted(text)))
    }

    /// The string of `width`-byte units that some bytes start with, as C writes it.
    fn wide_string(&self, bytes: &[u8], width: usize) -> Option<Subject> {
        let target = self.code().binary.target;
        let count = bytes.chunks_exact(width).take_while(|unit| target.endian.number(unit) != 0).count();
        let text = to_utf8(&bytes[..count * width], width, target.endian);
        let prefix = match (width, target.platform == Platform::Windows) {
            (2, false) => 'u',
            (4, true) => 'U',
            _ => 'L',
        };
        is_text(&text).then(|| Subject::Constant(format!("{prefix}{}", quoted(&text))))
    }

    /// The constants from an address on. Linux's section of them claims to be writable.
    fn constant_bytes(&self, address: Address) -> &[u8] {
        match self.code().memory.section_at(address) {
            Some((_, section))
                if let (Role::Constants, Contents::Stored(bytes)) = (section.role, section.contents) =>
            {
                bytes.get((address.0 - section.address.0) as usize..).unwrap_or_default()
            }
            _ => self.code().bytes_at(address),
        }
    }

    /// Rust's strings have no terminator. Their length is set just after their address.
    fn rust_length(&self, instruction: usize) -> Option<usize> {
        let next =
            instruction..self.flow.block_around(instruction).end.min(instruction + 1 + MAX_LENGTH_DISTANCE);
        let set = next.flat_map(|index| {
            let stored = self.flow.accesses(index).iter().filter_map(|access| access.stored);
            self.flow.results(index).iter().map(|(_, value)| *value).chain(stored)
        });
        set.filter_map(Value::as_number).next()?.try_into().ok().filter(|length| *length > 0)
    }

    /// Whether the rest of the block reads memory at an address plus something.
    fn is_indexed(&self, address: Value, instruction: usize) -> bool {
        let rest = instruction..self.flow.block_around(instruction).end.min(instruction + 8);
        rest.flat_map(|index| self.flow.accesses(index))
            .any(|access| access.address.constant == address.constant)
    }
}

/// Whether a unit is a character of Latin-1 text. Any two letters of a narrow string spell a higher one.
fn is_latin(unit: u128) -> bool {
    u8::try_from(unit).is_ok_and(|byte| matches!(byte, b'\t' | b'\n' | b'\r' | b' '..=b'~' | 0xa0..))
}

fn quoted(bytes: &[u8]) -> String {
    let mut text = String::new();
    quote(&mut text, bytes, MAX_SHOWN);
    text
}
