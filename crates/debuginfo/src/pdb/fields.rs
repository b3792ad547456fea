//! The list of what a record or an enum declares.
//!
//! Its entries have no lengths, so an unknown one ends it. A long list goes on in an earlier record.

use memlens_image::codeview::Cursor;

use super::leaves::{FIELDS, OVERLOADS, Table};

/// One entry.
pub enum Field<'s> {
    Member {
        name: &'s [u8],
        ty: u32,
        offset: u64,
        is_public: bool,
    },
    Base {
        ty: u32,
        offset: u64,
    },
    /// `pointer` is the offset of the class's pointer to the table of its virtual bases.
    VirtualBase {
        ty: u32,
        is_direct: bool,
        pointer_type: u32,
        pointer: u64,
    },
    /// The pointer to the class's virtual functions, at its start.
    Vfptr(u32),
    Enumerator {
        name: &'s [u8],
        value: i128,
    },
    Method {
        name: &'s [u8],
        method: Method,
    },
    Overloads {
        name: &'s [u8],
        list: u32,
    },
    /// A static member, a nested type or a friend.
    Other,
    /// The last entry of a list that cannot be read to its end.
    Unreadable,
}

/// A member function.
#[derive(Clone, Copy)]
pub struct Method {
    pub ty: u32,
    pub is_virtual: bool,
    /// Its offset in the vtable, if this class is the first to declare it.
    pub table_offset: Option<u32>,
}

impl Method {
    fn read(attributes: u16, rest: &mut Cursor) -> Option<Self> {
        let (ty, sort) = (rest.u32()?, attributes >> 2 & 7);
        let table_offset = if matches!(sort, 4 | 6) { Some(rest.u32()?) } else { None };
        Some(Self { ty, is_virtual: matches!(sort, 1 | 4..=6), table_offset })
    }
}

impl<'s> Table<'s> {
    pub fn fields(&self, mut list: u32) -> impl Iterator<Item = Field<'s>> {
        const CONTINUATION: u16 = 0x1404;
        let mut rest = if list == 0 { Some(Cursor::default()) } else { self.body(list, FIELDS) };
        std::iter::from_fn(move || {
            loop {
                let Some(cursor) = &mut rest else {
                    rest = Some(Cursor::default());
                    return Some(Field::Unreadable);
                };
                while cursor.0.first().is_some_and(|padding| *padding >= 0xf0) {
                    cursor.skip(1);
                }
                let kind = cursor.u16()?;
                if kind == CONTINUATION {
                    let next = cursor.skip(2).and_then(Cursor::u32).filter(|next| *next < list);
                    (list, rest) = (next.unwrap_or(0), next.and_then(|next| self.body(next, FIELDS)));
                } else if let Some(field) = Field::read(kind, cursor) {
                    return Some(field);
                } else {
                    rest = None;
                }
            }
        })
    }

    pub fn overloads(&self, list: u32) -> impl Iterator<Item = Method> {
        let mut rest = self.body(list, OVERLOADS).unwrap_or_default();
        std::iter::from_fn(move || Method::read(rest.u32()? as u16, &mut rest))
    }
}

impl<'s> Field<'s> {
    #[inline]
    fn read(kind: u16, rest: &mut Cursor<'s>) -> Option<Self> {
        let attributes = rest.u16()?;
        let offset = |rest: &mut Cursor| u64::try_from(rest.number()?).ok();
        Some(match kind {
            0x150d => Self::Member {
                ty: rest.u32()?,
                offset: offset(rest)?,
                name: rest.text()?,
                is_public: attributes & 3 == 3,
            },
            0x1400 | 0x151a => Self::Base { ty: rest.u32()?, offset: offset(rest)? },
            0x1401 | 0x1402 => {
                let ([ty, pointer_type], pointer, _) = (rest.words()?, offset(rest)?, rest.number()?);
                Self::VirtualBase { ty, is_direct: kind == 0x1401, pointer_type, pointer }
            }
            0x1409 => Self::Vfptr(rest.u32()?),
            0x1502 => Self::Enumerator { value: rest.number()?, name: rest.text()? },
            0x1511 => Self::Method { method: Method::read(attributes, rest)?, name: rest.text()? },
            0x150f => Self::Overloads { list: rest.u32()?, name: rest.text()? },
            0x150c | 0x150e | 0x1510 | 0x1512 | 0x1513 => rest.skip(4)?.text().and(Some(Self::Other))?,
            0x140a => rest.skip(4).and(Some(Self::Other))?,
            0x140c => rest.skip(8).and(Some(Self::Other))?,
            _ => return None,
        })
    }
}
