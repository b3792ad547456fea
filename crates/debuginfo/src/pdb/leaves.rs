//! A table of type records, and what each sort of record says.

use memlens_image::codeview::{Cursor, Record, records};
use memlens_model::RecordKind;

use super::primitives::VOID;

/// Lower indexes stand for primitive types.
pub const FIRST_INDEX: u32 = 0x1000;

const MODIFIER: u16 = 0x1001;
const POINTER: u16 = 0x1002;
const PROCEDURE: u16 = 0x1008;
const METHOD: u16 = 0x1009;
pub const ARGUMENTS: u16 = 0x1201;
pub const FIELDS: u16 = 0x1203;
const BITFIELD: u16 = 0x1205;
pub const OVERLOADS: u16 = 0x1206;
const ARRAY: u16 = 0x1503;
const CLASS: u16 = 0x1504;
const STRUCT: u16 = 0x1505;
const UNION: u16 = 0x1506;
const ENUM: u16 = 0x1507;
const PRECOMPILED: u16 = 0x1509;
const TYPE_SERVER: u16 = 0x1515;
const INTERFACE: u16 = 0x1519;
const TABLE_SHAPE: u16 = 0x000a;
pub const FUNCTION_ID: u16 = 0x1601;
pub const METHOD_ID: u16 = 0x1602;
pub const BUILD_INFO: u16 = 0x1603;
pub const STRING_ID: u16 = 0x1605;
pub const SOURCE_LINE: u16 = 0x1606;
pub const MODULE_SOURCE_LINE: u16 = 0x1607;
/// Since Visual Studio 2019 16.8, for records with more than 16 bits of properties.
const WIDE_CLASS: u16 = 0x1608;
const WIDE_STRUCT: u16 = 0x1609;
const WIDE_UNION: u16 = 0x160a;
const WIDE_INTERFACE: u16 = 0x160b;

/// Records by their indexes.
pub struct Table<'s> {
    bytes: &'s [u8],
    offsets: Vec<u32>,
    is_cut_off: bool,
}

/// A type record.
#[derive(Clone, Copy)]
pub enum Leaf<'s> {
    /// `qualifiers` has bits for `const`, `volatile` and `restrict`.
    Modifier {
        target: u32,
        qualifiers: u32,
    },
    Pointer {
        target: u32,
        qualifiers: u32,
        mode: u32,
        size: u64,
        class: u32,
    },
    Array {
        element: u32,
        size: u64,
    },
    Bitfield {
        ty: u32,
        width: u8,
        position: u8,
    },
    Function {
        result: u32,
        this: u32,
        arguments: u32,
    },
    Tag(Tag<'s>),
    /// What a pointer to virtual functions points at.
    TableShape,
}

/// A struct, class, union or enum.
#[derive(Clone, Copy)]
pub struct Tag<'s> {
    /// An enum has none.
    pub kind: Option<RecordKind>,
    pub is_forward: bool,
    pub has_special_functions: bool,
    pub fields: u32,
    /// An enum's integer type, or 0 if that is unknown.
    pub underlying: u32,
    pub size: u64,
    pub name: &'s [u8],
    /// Its mangled name, or in Rust a hash. clang gives C's types none.
    pub unique: Option<&'s [u8]>,
}

impl<'s> Table<'s> {
    /// The records of a PDB's stream.
    pub fn of_stream(stream: &'s [u8]) -> Self {
        let Some([_, start, first, end, size]) = Cursor(stream).words() else { return Self::new(&[]) };
        let rest = stream.get(start as usize..).unwrap_or_default();
        let table = Self::new(rest.get(..size as usize).unwrap_or(rest));
        let is_whole = first == FIRST_INDEX && table.indexes().end == end;
        Self { is_cut_off: table.is_cut_off || !is_whole, ..table }
    }

    /// The records of an object's section.
    pub fn of_section(section: &'s [u8]) -> Self {
        let mut table = Self::new(section.get(4..).unwrap_or_default());
        // The indexes count on from those of another file.
        if table.is_elsewhere() {
            table.offsets.truncate(1);
        }
        table
    }

    fn new(bytes: &'s [u8]) -> Self {
        let mut end = 0;
        let all = records(bytes, 0..bytes.len()).inspect(|record| end = record.end());
        let offsets = all.map(|record| record.offset as u32).collect();
        Self { bytes, offsets, is_cut_off: end + 4 <= bytes.len() }
    }

    fn is_elsewhere(&self) -> bool {
        self.record(FIRST_INDEX).is_some_and(|first| matches!(first.kind, TYPE_SERVER | PRECOMPILED))
    }

    /// Why it lacks records.
    pub fn fault(&self) -> Option<&'static str> {
        if self.is_elsewhere() {
            return Some(
                "it is in another file; give the linked program, or compile with /Z7 and without /Yu",
            );
        }
        self.is_cut_off.then_some("its records do not add up to what its header states")
    }

    pub fn indexes(&self) -> std::ops::Range<u32> {
        FIRST_INDEX..FIRST_INDEX + self.offsets.len() as u32
    }

    #[inline]
    pub fn record(&self, index: u32) -> Option<Record<'s>> {
        Record::at(self.bytes, *self.offsets.get(index.checked_sub(FIRST_INDEX)? as usize)? as usize)
    }

    /// The body of a record, if it is of one kind.
    pub fn body(&self, index: u32, kind: u16) -> Option<Cursor<'s>> {
        self.record(index).filter(|record| record.kind == kind).map(|record| record.body)
    }

    pub fn tag(&self, index: u32) -> Option<Tag<'s>> {
        Tag::read(self.record(index)?)
    }

    pub fn leaf(&self, index: u32) -> Option<Leaf<'s>> {
        let record = self.record(index)?;
        let mut body = record.body;
        Some(match record.kind {
            MODIFIER => Leaf::Modifier { target: body.u32()?, qualifiers: u32::from(body.u16()? & 3) },
            POINTER => {
                let [target, bits] = body.words()?;
                let qualifiers = bits >> 10 & 1 | bits >> 8 & 2 | bits >> 10 & 4;
                let mode = bits >> 5 & 7;
                // clang 19 gives the reference to a parameter that is passed in memory the size of that parameter.
                let size = if mode == 1 { 0 } else { (bits >> 13 & 0x3f).into() };
                Leaf::Pointer { target, qualifiers, mode, size, class: body.u32().unwrap_or(0) }
            }
            ARRAY => Leaf::Array { element: body.u32()?, size: body.skip(4)?.number()?.try_into().ok()? },
            BITFIELD => Leaf::Bitfield { ty: body.u32()?, width: body.u8()?, position: body.u8()? },
            PROCEDURE => {
                body.words().map(|[result, _, arguments]| Leaf::Function { result, this: 0, arguments })?
            }
            METHOD => body.words().map(|[result, _, this, _, arguments]| Leaf::Function {
                result,
                this,
                arguments,
            })?,
            TABLE_SHAPE => Leaf::TableShape,
            _ => Leaf::Tag(Tag::read(record)?),
        })
    }
}

impl<'s> Tag<'s> {
    #[inline]
    fn read(Record { kind, mut body, .. }: Record<'s>) -> Option<Self> {
        let keyword = match kind {
            CLASS | WIDE_CLASS => Some(RecordKind::Class),
            STRUCT | INTERFACE | WIDE_STRUCT | WIDE_INTERFACE => Some(RecordKind::Struct),
            UNION | WIDE_UNION => Some(RecordKind::Union),
            ENUM => None,
            _ => return None,
        };
        let is_wide = kind >= WIDE_CLASS;
        let properties = if is_wide { body.u32()? } else { body.u32()? >> 16 };
        // clang bases an enum that it only declares on `void`, even where the declaration names a type.
        let underlying =
            if kind == ENUM { Some(body.u32()?).filter(|ty| *ty != VOID).unwrap_or(0) } else { 0 };
        let fields = body.u32()?;
        if matches!(keyword, Some(RecordKind::Class | RecordKind::Struct)) {
            body.skip(8)?;
        }
        // The number of members.
        if is_wide {
            body.number()?;
        }
        Some(Self {
            kind: keyword,
            is_forward: properties & 0x80 != 0,
            has_special_functions: properties & 0x22 != 0,
            fields,
            underlying,
            size: if kind == ENUM { 0 } else { body.number()?.try_into().ok()? },
            name: body.text()?,
            unique: if properties & 0x200 != 0 { body.text() } else { None },
        })
    }

    /// What a forward reference and its definition have in common.
    pub fn key(&self) -> &'s [u8] {
        self.unique.unwrap_or(self.name)
    }
}
