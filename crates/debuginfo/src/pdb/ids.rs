//! The IDs of types and units. In an archive, each member's numbers follow those of the one before.

use memlens_model::{Language, TypeId, UnitId};

use super::{CodeView, Source, primitives};

/// Stands for the symbols that belong to no module.
pub const GLOBALS: UnitId = UnitId(MAX_DETAIL);

pub const MAX_DETAIL: u32 = (1 << 24) - 1;

/// Tells an ID from DWARF's, where it would stand for a unit beyond the 33 millionth.
const MARK: u64 = 1 << 57;

const LANGUAGES: [Language; 4] = [Language::C, Language::Cpp, Language::Rust, Language::Other];

/// A [`TypeId`], unpacked.
///
/// All languages share the table of types, so an ID carries the language that it is spelled in.
#[derive(Clone, Copy)]
pub struct Id {
    pub sort: Sort,
    pub number: u32,
    pub detail: u32,
    pub language: Language,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    /// The type with the index `number`, without the qualifiers in `detail`.
    Indexed,
    /// The anonymous member numbered `detail` in the record with the index `number`.
    Anonymous,
    /// The typedef or variable at the offset `number` in the unit `detail`.
    Symbol,
}

impl Id {
    pub fn symbol(unit: UnitId, offset: u32, language: Language) -> Self {
        Self { sort: Sort::Symbol, number: offset, detail: unit.0, language }
    }
}

/// A number for a type and one for a unit.
#[derive(Clone, Copy, Default)]
pub struct Numbers {
    pub ty: u32,
    pub unit: u32,
}

impl Numbers {
    pub fn after_units(count: usize) -> Self {
        Self { ty: 0, unit: count as u32 }
    }

    /// The number in the ID of a type, if that is from CodeView.
    pub fn of_type(TypeId(bits): TypeId) -> Option<u32> {
        (bits & MARK != 0).then_some(bits as u32)
    }
}

impl CodeView<'_> {
    /// Gives it the numbers from `next` on, if enough are left.
    pub fn numbered(self, next: &mut Numbers) -> Option<Self> {
        let symbols = match &self.source {
            Source::Database(database) => database.largest_symbols(),
            Source::Object(bytes) => bytes.len(),
        };
        let type_numbers = u32::try_from(symbols).ok()?.max(self.types.indexes().end);
        let unit = next.unit.checked_add(self.units.len() as u32).filter(|end| *end < GLOBALS.0)?;
        let first = std::mem::replace(next, Numbers { ty: next.ty.checked_add(type_numbers)?, unit });
        Some(Self { first, type_numbers, ..self })
    }

    pub fn first(&self) -> Numbers {
        self.first
    }

    /// A unit's place among its own.
    pub fn unit_index(&self, unit: UnitId) -> Option<usize> {
        Some(unit.0.checked_sub(self.first.unit)? as usize).filter(|index| *index < self.units.len())
    }

    pub fn unit_id(&self, index: usize) -> UnitId {
        UnitId(self.first.unit + index as u32)
    }

    #[inline]
    pub fn pack(&self, id: Id) -> TypeId {
        let language = LANGUAGES.iter().position(|each| *each == id.language).unwrap_or(0) as u64;
        match (id.sort, id.number) {
            (Sort::Indexed, primitives::VOID) => TypeId::VOID,
            (Sort::Indexed, 0) => TypeId::UNKNOWN,
            _ if id.number >= self.type_numbers => TypeId::UNKNOWN,
            _ => {
                let high = (id.sort as u64) << 60 | language << 58 | MARK | u64::from(id.detail) << 32;
                TypeId(high | u64::from(self.first.ty + id.number))
            }
        }
    }

    #[inline]
    pub fn unpack(&self, TypeId(bits): TypeId) -> Option<Id> {
        Some(Id {
            sort: *[Sort::Indexed, Sort::Anonymous, Sort::Symbol].get((bits >> 60) as usize)?,
            number: (bits as u32).checked_sub(self.first.ty)?,
            detail: (bits >> 32) as u32 & MAX_DETAIL,
            language: LANGUAGES[(bits >> 58 & 3) as usize],
        })
    }
}
