//! Turns bytes into values as source code would write them, whatever [`Memory`] holds them.
//!
//! The decoder walks a type and reads only the bytes that it is about to print, so a value costs
//! no more than its text. The text is cut short with `…`, and bytes that are unknown read as `?`.

mod array;
mod float;
mod handle;
mod pointer;
mod quote;
mod record;
mod scalar;
mod untyped;

use std::fmt::{self, Write};

use memlens_model::{Endian, Memory, Name, Target, TypeId, TypeKind};

pub use handle::{Counts, Handle, HandleKind};
pub use quote::quote;
pub(crate) use quote::{is_text, to_utf8};
pub(crate) use scalar::is_character;

use crate::Types;
use crate::layout::{Layout, VariantLayout};

/// How deep values may nest, and how many parts of one are looked at. Both outlast any line of text.
const MAX_DEPTH: u32 = 48;
const MAX_STEPS: u32 = 20_000;

/// How many bytes are read to learn whether they are all alike.
const MAX_SCAN: u64 = 4 << 20;

/// What is known of a program's addresses.
pub trait Places {
    /// What the word at an address can hold.
    fn slot(&self, _address: u64) -> Slot<'_> {
        Slot::Either
    }

    /// In an object, the size of the widest field in a range that the linker has yet to fill in.
    fn unlinked(&self, _address: u64, _size: u64) -> Option<u64> {
        None
    }

    /// The variable or function that has a byte at an address.
    fn object_at(&self, _address: u64) -> Option<Object<'_>> {
        None
    }

    /// An address in no object, as people would look it up.
    fn label(&self, address: u64) -> String {
        format!("{address:#x}")
    }

    /// Whether a range is known to be zero without reading it.
    fn is_zero_filled(&self, _address: u64, _size: u64) -> bool {
        false
    }

    /// In a running program, what a pointer to so many bytes points at.
    fn aim(&self, _address: u64, _size: Option<u64>) -> Option<Aim> {
        None
    }
}

/// What a pointer in a running program points at, as it is to be written.
#[derive(Clone, Debug)]
pub enum Aim {
    /// Something whose bytes mean what the pointer's type says.
    Live(String),
    /// Something that is gone, was never there, or is not to be shown.
    Closed(String),
}

/// What a word of memory can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot<'p> {
    /// An address or a number: only its type can tell.
    Either,
    /// An address, whatever its type.
    Address,
    /// A number, because nothing relocates it.
    Number,
    /// The address of another file's symbol, plus an offset.
    Import(&'p str, i64),
}

/// Something that a pointer can point into.
#[derive(Clone, Debug)]
pub struct Object<'p> {
    /// Its name.
    pub name: Name<'p>,
    /// Its first byte.
    pub address: u64,
    /// Its type, if known.
    pub ty: Option<TypeId>,
    /// Whether it is code.
    pub is_function: bool,
}

/// Reads values from one memory.
#[derive(Clone, Copy)]
pub struct Decoder<'d> {
    /// The machine whose memory it is.
    pub target: Target,
    /// The bytes.
    pub memory: &'d dyn Memory,
    /// Names for what pointers point at.
    pub places: &'d dyn Places,
    /// The length at which the text is cut short. Brackets that are open then are still closed.
    pub limit: usize,
}

impl Decoder<'_> {
    /// The value of a type at an address. A `size` beyond the type's gives a flexible array its length.
    pub fn value(self, types: &Types, ty: TypeId, address: u64, size: u64) -> String {
        let mut writer = Writer::new(self);
        writer.value(types, ty, Span { address, size });
        writer.out
    }

    /// A number of elements that no array type states.
    pub fn elements(self, types: &Types, element: TypeId, address: u64, count: u64) -> String {
        let mut writer = Writer::new(self);
        writer.array(types, element, Some(count), Span { address, size: 0 });
        writer.out
    }

    /// The bytes of a string's buffer, without the zeros at its end, if they are known.
    pub fn text(self, address: u64, size: u64) -> Option<String> {
        let mut writer = Writer::new(self);
        let bytes = writer.read(Span { address, size: size.min(self.limit as u64 + 16) })?;
        writer.quote(&bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]);
        Some(writer.out)
    }

    /// The value of a bitfield that starts `bit_offset` bits after an address.
    pub fn bitfield(
        self,
        types: &Types,
        ty: TypeId,
        address: u64,
        (bit_offset, width): (u64, u64),
    ) -> String {
        let mut writer = Writer::new(self);
        writer.bitfield(types, ty, Span { address, size: 0 }, (bit_offset, width));
        writer.out
    }

    /// The variant of a Rust enum that is at an address.
    pub fn variant<'l, 't>(self, layout: &'l Layout<'t>, address: u64) -> Option<&'l VariantLayout<'t>> {
        Writer::new(self).variant(layout, Span { address, size: layout.size })
    }

    /// Whether some bytes are known to be zero.
    pub fn is_zero(self, address: u64, size: u64) -> bool {
        Writer::new(self).is_zero(Span { address, size })
    }

    /// Bytes of no known type: as text or addresses where they plainly are, or else in hex.
    pub fn bytes(self, address: u64, size: u64) -> String {
        let mut writer = Writer::new(self);
        writer.untyped(Span { address, size });
        writer.out
    }
}

/// The bytes of one value.
#[derive(Clone, Copy)]
struct Span {
    address: u64,
    size: u64,
}

impl Span {
    fn part(self, offset: u64, size: u64) -> Self {
        Self { address: self.address.wrapping_add(offset), size }
    }
}

struct Writer<'d> {
    decoder: Decoder<'d>,
    out: String,
    depth: u32,
    steps: u32,
    /// How many more bytes may be compared.
    scan_left: u64,
}

impl<'d> Writer<'d> {
    fn new(decoder: Decoder<'d>) -> Self {
        Self { decoder, out: String::new(), depth: 0, steps: 0, scan_left: MAX_SCAN }
    }

    fn value(&mut self, types: &Types, ty: TypeId, span: Span) {
        if self.depth >= MAX_DEPTH {
            return self.push("…");
        }
        self.depth += 1;
        let (id, peeled) = types.peel(ty);
        // A symbol may be larger than its type, as when a sanitizer pads it.
        let exact = || span.part(0, types.size(id).unwrap_or(span.size));
        match peeled.kind {
            _ if self.handle(types, ty, span) => {}
            TypeKind::Scalar(_) | TypeKind::Enum { .. } => self.scalar(types, ty, exact()),
            TypeKind::Pointer { target, .. } => self.pointer(types, id, target, exact()),
            TypeKind::MemberPointer { .. } => self.member_pointer(exact()),
            TypeKind::Array { element, count, .. } => self.array(types, element, count, span),
            TypeKind::Record(_) => self.record(types, id, span),
            _ => self.untyped(span),
        }
        self.depth -= 1;
    }

    fn push(&mut self, text: &str) {
        self.out.push_str(text);
    }

    fn write(&mut self, text: fmt::Arguments) {
        // Writing to a string cannot fail.
        let _ = self.out.write_fmt(text);
    }

    fn room(&self) -> usize {
        if self.steps > MAX_STEPS { 0 } else { self.decoder.limit.saturating_sub(self.out.len()) }
    }

    /// Starts the next item of a list. If there is no room for it, ends the list with `…` instead.
    fn next_item(&mut self, is_first: bool, separator: &str) -> bool {
        let has_room = self.room() > 0;
        // One mark is enough for all the lists that end at one point.
        if !has_room && self.out.trim_end_matches(['}', ']', ')', ' ']).ends_with('…') {
            return false;
        }
        self.steps += 1;
        self.push(if is_first { "" } else { separator });
        self.push(if has_room { "" } else { "…" });
        has_room
    }

    fn read(&self, span: Span) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(span.size).ok()?];
        self.decoder.memory.read(span.address, &mut bytes).then_some(bytes)
    }

    /// The unsigned number in up to 16 bytes.
    fn number(&self, span: Span) -> Option<u128> {
        self.ordered_number(span, false)
    }

    /// The same, if `swapped` in the other byte order than the target's.
    #[inline]
    fn ordered_number(&self, span: Span, swapped: bool) -> Option<u128> {
        let mut buffer = [0; 16];
        let bytes = buffer.get_mut(..usize::try_from(span.size).ok()?)?;
        self.decoder.memory.read(span.address, bytes).then(|| self.order(swapped).number(bytes))
    }

    fn order(&self, swapped: bool) -> Endian {
        if (self.decoder.target.endian == Endian::Big) != swapped { Endian::Big } else { Endian::Little }
    }

    fn is_zero(&mut self, span: Span) -> bool {
        self.leading_zeros(span) == span.size
    }

    /// How many of the first bytes are known to be zero.
    fn leading_zeros(&mut self, span: Span) -> u64 {
        if self.decoder.places.is_zero_filled(span.address, span.size) {
            return span.size;
        }
        let mut buffer = [0; 256];
        let mut count = 0;
        while count < span.size && self.scan_left > 0 {
            let chunk = &mut buffer[..(span.size - count).min(256) as usize];
            self.scan_left = self.scan_left.saturating_sub(chunk.len() as u64);
            if !self.decoder.memory.read(span.address.wrapping_add(count), chunk) {
                break;
            } else if let Some(at) = chunk.iter().position(|&byte| byte != 0) {
                return count + at as u64;
            }
            count += chunk.len() as u64;
        }
        count
    }
}
