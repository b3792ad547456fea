//! The framing of CodeView, the debug info in a PDB and in an object's `.debug$` sections.
//!
//! Records are read in place. Each starts with its length, so one that is not understood is stepped over.

use std::ops::Range;

use memlens_model::Name;

pub use super::database::{Database, Module};
pub use crate::bytes::text;

/// The kind of a record that has a symbol's mangled name.
pub(super) const PUBLIC: u16 = 0x110e;

/// Reads little-endian fields from the front of some bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor<'s>(pub &'s [u8]);

impl<'s> Cursor<'s> {
    /// The next bytes, as a cursor of their own.
    #[inline]
    pub fn take(&mut self, size: usize) -> Option<Self> {
        self.0.split_off(..size).map(Self)
    }

    /// Steps over some bytes.
    #[inline]
    pub fn skip(&mut self, size: usize) -> Option<&mut Self> {
        self.take(size).and(Some(self))
    }

    /// The next bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.0.try_into().ok()
    }

    /// One byte.
    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// A number of two bytes.
    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    /// A number of four bytes.
    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// A number of four bytes, with a sign.
    #[inline]
    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_le_bytes)
    }

    /// A number of eight bytes.
    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Several numbers of four bytes.
    #[inline]
    pub fn words<const N: usize>(&mut self) -> Option<[u32; N]> {
        let (words, _) = self.take(4 * N)?.0.as_chunks();
        Some(std::array::from_fn(|index| u32::from_le_bytes(words[index])))
    }

    /// A number whose first two bytes are either itself or say how long it is.
    #[inline]
    pub fn number(&mut self) -> Option<i128> {
        Some(match self.u16()? {
            small @ ..0x8000 => small.into(),
            0x8000 => self.u8()?.cast_signed().into(),
            0x8001 => self.u16()?.cast_signed().into(),
            0x8002 => self.u16()?.into(),
            0x8003 => self.i32()?.into(),
            0x8004 => self.u32()?.into(),
            0x8009 => self.u64()?.cast_signed().into(),
            0x800a => self.u64()?.into(),
            0x8017 | 0x8018 => i128::from_le_bytes(self.array()?),
            _ => return None,
        })
    }

    /// The bytes up to a zero.
    #[inline]
    pub fn text(&mut self) -> Option<&'s [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.skip(1).and(Some(text.0))
    }

    /// The same, as a name.
    #[inline]
    pub fn name(&mut self) -> Option<Name<'s>> {
        self.text().map(crate::bytes::text)
    }

    /// An offset and a section's number.
    #[inline]
    pub fn place(&mut self) -> Option<Place> {
        Some(Place { offset: self.u32()?, section: self.u16()? })
    }
}

/// A place in the program.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The number of its section, from 1. What the linker discarded has 0.
    pub section: u16,
    /// Its offset there.
    pub offset: u32,
}

/// A type or a symbol.
#[derive(Clone, Copy, Debug)]
pub struct Record<'s> {
    /// Where it starts.
    pub offset: usize,
    /// What sort of record it is.
    pub kind: u16,
    /// What follows its kind.
    pub body: Cursor<'s>,
}

impl<'s> Record<'s> {
    /// The record at an offset.
    #[inline]
    pub fn at(bytes: &'s [u8], offset: usize) -> Option<Self> {
        let mut rest = Cursor(bytes.get(offset..)?);
        let length = rest.u16()?;
        let mut body = rest.take(length.into())?;
        Some(Self { offset, kind: body.u16()?, body })
    }

    /// Where the next record starts.
    #[inline]
    pub fn end(&self) -> usize {
        self.offset + 4 + self.body.0.len()
    }
}

/// The records in a range of some bytes, up to the first one that does not fit.
pub fn records(bytes: &[u8], range: Range<usize>) -> impl Iterator<Item = Record<'_>> + Clone {
    let bytes = bytes.get(..range.end).unwrap_or(bytes);
    std::iter::successors(Record::at(bytes, range.start), |last| Record::at(bytes, last.end()))
}

/// A symbol record that defines a function or a static.
#[derive(Clone, Copy, Debug)]
pub struct Definition<'s> {
    /// Its qualified name.
    pub name: &'s [u8],
    /// Where it is. A thread-local has its offset in the thread's block.
    pub place: Place,
    /// The index of its type, or for a function in an object that of its ID.
    pub ty: u32,
    /// The size of a function's code; 0 for a static.
    pub size: u32,
    /// How many of those bytes come before its frame is complete, if that is stated.
    pub prologue: u32,
    /// Whether it is a function.
    pub is_function: bool,
    /// Whether a function is said never to return.
    pub no_return: bool,
    /// Whether other objects can refer to it.
    pub is_global: bool,
    /// Whether each thread has its own.
    pub is_thread_local: bool,
}

impl<'s> Definition<'s> {
    /// What a record defines, if anything.
    pub fn read(Record { kind, mut body, .. }: Record<'s>) -> Option<Self> {
        let is_function = matches!(kind, 0x110f | 0x1110 | 0x1146 | 0x1147);
        let [size, prologue, _, ty] = match kind {
            _ if is_function => body.skip(12)?.words()?,
            0x110c | 0x110d | 0x1112 | 0x1113 => [0, 0, 0, body.u32()?],
            _ => return None,
        };
        let place = body.place()?;
        let no_return = is_function && body.u8()? & 8 != 0;
        let is_global = matches!(kind, 0x110d | 0x1110 | 0x1113 | 0x1147);
        let is_thread_local = matches!(kind, 0x1112 | 0x1113);
        let name = body.text()?;
        Some(Self { name, place, ty, size, prologue, is_function, no_return, is_global, is_thread_local })
    }
}
