//! One debugging information entry, read in place.
//!
//! The few forms that make up nearly all of real DWARF are read directly; gimli decodes the rest.

use gimli::{Attribute, AttributeValue, DwAt, DwForm, DwTag, Endianity, EntriesRaw, Reader, UnitOffset};
use memlens_model::{Name, TypeId};

use super::Slice;
use super::abbreviations::{Shape, Slot};
use super::unit::Unit;

/// Where an entry is: a unit and an offset in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Die {
    pub unit: u32,
    pub offset: u32,
}

impl Die {
    /// A [`TypeId`] spends this many bits on the unit, and the bits above on an array's dimension.
    pub const UNIT_BITS: u32 = 26;

    pub fn id(self) -> TypeId {
        self.dimension_id(0)
    }

    /// The id of the array type that is left after `dimension` subscripts.
    pub fn dimension_id(self, dimension: usize) -> TypeId {
        TypeId(((dimension as u64) << Self::UNIT_BITS | u64::from(self.unit)) << 32 | u64::from(self.offset))
    }

    pub fn from_id(id: TypeId) -> (Self, usize) {
        let unit = (id.0 >> 32) as u32 & ((1 << Self::UNIT_BITS) - 1);
        (Self { unit, offset: id.0 as u32 }, (id.0 >> (32 + Self::UNIT_BITS)) as usize)
    }
}

/// An entry of an open unit.
#[derive(Clone, Copy)]
pub struct Entry<'u, 's> {
    pub unit: &'u Unit<'u, 's>,
    shape: &'u Shape,
    pub offset: u32,
    attributes: u32,
    /// The offset after its attributes: its first child, or else its next sibling.
    pub end: u32,
}

/// What lies at an offset.
pub enum Step<'u, 's> {
    Entry(Entry<'u, 's>),
    /// The end of a list of children, and the offset after it.
    Close(u32),
    /// The end of the unit, or damage, which has been reported.
    Stop,
}

impl<'u, 's> Step<'u, 's> {
    #[inline(always)]
    pub fn at(unit: &'u Unit<'u, 's>, offset: u32) -> Self {
        let Some(&first) = unit.bytes.get(offset as usize) else { return Self::Stop };
        if first == 0 {
            return Self::Close(offset + 1);
        }
        Entry::read(unit, offset, first).map_or_else(
            |error| {
                unit.damaged(offset, error);
                Self::Stop
            },
            Self::Entry,
        )
    }
}

impl<'u, 's> Entry<'u, 's> {
    #[inline(always)]
    fn read(unit: &'u Unit<'u, 's>, offset: u32, first: u8) -> gimli::Result<Self> {
        let (code, attributes) = if first < 0x80 {
            (u64::from(first), offset + 1)
        } else {
            let mut input = unit.slice_from(offset as usize);
            (input.read_uleb128()?, (unit.bytes.len() - input.len()) as u32)
        };
        let shape =
            unit.shapes.get(code, &unit.raw.header).ok_or(gimli::Error::InvalidAbbreviationCode(code))?;
        let mut entry = Self { unit, shape, offset, attributes, end: 0 };
        let mut end = attributes as usize + shape.leading as usize;
        if !shape.varying.is_empty() {
            end = entry.past_varying_widths(end)?;
        }
        if end > unit.bytes.len() {
            return Err(gimli::Error::NoEntryAtGivenOffset(u64::from(offset)));
        }
        entry.end = end as u32;
        Ok(entry)
    }

    fn decoder_at(&self, position: usize) -> EntriesRaw<'u, Slice<'s>> {
        let unit = self.unit;
        EntriesRaw::new(
            unit.slice_from(position),
            unit.raw.encoding(),
            &unit.shapes.abbreviations,
            UnitOffset(position),
        )
    }

    fn specifications(&self) -> &'u [gimli::AttributeSpecification] {
        self.unit.shapes.abbreviations.get(self.shape.code).map_or(&[], gimli::Abbreviation::attributes)
    }

    #[inline(always)]
    fn past_varying_widths(&self, position: usize) -> gimli::Result<usize> {
        let rest = self.unit.bytes.get(position..).unwrap_or_default();
        let width = match (self.shape.only_varying_form, rest) {
            (gimli::DW_FORM_exprloc, [length @ ..0x80, ..]) => Some(1 + usize::from(*length)),
            (gimli::DW_FORM_udata | gimli::DW_FORM_sdata, [..0x80, ..]) => Some(1),
            (gimli::DW_FORM_string, _) => rest.iter().position(|byte| *byte == 0).map(|length| length + 1),
            _ => None,
        };
        let end = width.map_or_else(|| self.skip_varying_widths(position), |width| Ok(position + width))?;
        Ok(end + self.shape.trailing as usize)
    }

    fn skip_varying_widths(&self, position: usize) -> gimli::Result<usize> {
        let mut decoder = self.decoder_at(position);
        decoder.skip_attributes(
            &self.specifications()[self.shape.varying.start as usize..self.shape.varying.end as usize],
        )?;
        Ok(decoder.next_offset().0)
    }

    /// The form and position of an attribute, where its shape tells.
    #[inline(always)]
    fn locate(&self, name: DwAt) -> Option<(DwForm, usize)> {
        let (form, place) = self.shape.slot(name)?.known()?;
        let from = if place < 0 { self.end } else { self.attributes };
        Some((form, (from as usize).wrapping_add_signed(place.into())))
    }

    #[inline(always)]
    fn attribute(&self, name: DwAt) -> Option<Attribute<Slice<'s>>> {
        self.shape.slot(name).is_none_or(Slot::is_present).then(|| self.decode(name))?
    }

    fn decode(&self, name: DwAt) -> Option<Attribute<Slice<'s>>> {
        let (mut decoder, spec) = self.decoder_of(name)?;
        decoder.read_attribute(spec).ok()
    }

    /// A decoder that has come up to an attribute.
    #[inline(always)]
    fn decoder_of(&self, name: DwAt) -> Option<(EntriesRaw<'u, Slice<'s>>, gimli::AttributeSpecification)> {
        let specs = self.specifications();
        let index = specs.iter().position(|spec| spec.name() == name)?;
        let (position, skipped) =
            self.locate(name).map_or((self.attributes as usize, index), |(_, position)| (position, 0));
        let mut decoder = self.decoder_at(position);
        decoder.skip_attributes(&specs[..skipped]).ok()?;
        Some((decoder, specs[index]))
    }

    /// The bytes of a constant whose form is `data4`, `data8` or `data16`.
    pub fn wide_data(&self, name: DwAt) -> Option<&'s [u8]> {
        let (decoder, spec) = self.decoder_of(name)?;
        let (mut rest, mut form) = (self.unit.slice_from(decoder.next_offset().0), spec.form());
        while form == gimli::DW_FORM_indirect {
            form = DwForm(rest.read_uleb128_u16().ok()?);
        }
        let widths = [(gimli::DW_FORM_data4, 4), (gimli::DW_FORM_data8, 8), (gimli::DW_FORM_data16, 16)];
        rest.slice().get(..widths.iter().find(|(wide, _)| *wide == form)?.1)
    }

    #[inline(always)]
    fn word(&self, position: usize) -> Option<u32> {
        Some(self.unit.endian.read_u32(self.unit.bytes.get(position..position + 4)?))
    }

    #[inline(always)]
    pub fn tag(&self) -> DwTag {
        self.shape.tag
    }

    #[inline(always)]
    pub fn has_children(&self) -> bool {
        self.shape.has_children
    }

    #[inline(always)]
    pub fn die(&self) -> Die {
        Die { unit: self.unit.index, offset: self.offset }
    }

    #[inline(always)]
    pub fn has(&self, name: DwAt) -> bool {
        self.shape
            .slot(name)
            .map_or_else(|| self.specifications().iter().any(|spec| spec.name() == name), Slot::is_present)
    }

    /// An attribute, interpreted by its name as well as its form.
    #[inline(always)]
    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Slice<'s>>> {
        Some(self.attribute(name)?.value())
    }

    /// An attribute, interpreted by its form alone.
    #[inline(always)]
    pub fn raw_value(&self, name: DwAt) -> Option<AttributeValue<Slice<'s>>> {
        Some(self.attribute(name)?.raw_value())
    }

    #[inline(always)]
    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.locate(name), Some((gimli::DW_FORM_flag_present, _)))
            || self.raw_value(name) == Some(AttributeValue::Flag(true))
    }

    /// A constant that is not negative.
    #[inline(always)]
    pub fn number(&self, name: DwAt) -> Option<u64> {
        let bytes = self.unit.bytes;
        match self.locate(name) {
            Some((gimli::DW_FORM_data1, at)) => bytes.get(at).copied().map(u64::from),
            Some((gimli::DW_FORM_data2, at)) => {
                Some(self.unit.endian.read_u16(bytes.get(at..at + 2)?).into())
            }
            Some((gimli::DW_FORM_udata, at)) if bytes.get(at).is_some_and(|byte| *byte < 0x80) => {
                Some(bytes[at].into())
            }
            Some((gimli::DW_FORM_implicit_const, _)) => u64::try_from(self.shape.slot(name)?.known()?.1).ok(),
            _ => self.attribute(name)?.udata_value(),
        }
    }

    /// The entry that an attribute refers to, in whichever unit or file.
    #[inline(always)]
    pub fn reference(&self, name: DwAt) -> Option<Die> {
        match self.locate(name) {
            Some((gimli::DW_FORM_ref4, at)) => Some(Die { unit: self.unit.index, offset: self.word(at)? }),
            _ => self.unit.resolve(self.raw_value(name)?, self.offset),
        }
    }

    /// The type that `DW_AT_type` names.
    pub fn type_id(&self) -> TypeId {
        match self.reference(gimli::DW_AT_type) {
            Some(die) => die.id(),
            None if self.has(gimli::DW_AT_type) => TypeId::UNKNOWN,
            None => TypeId::VOID,
        }
    }

    /// The bytes of a string attribute.
    pub fn bytes(&self, name: DwAt) -> Option<&'s [u8]> {
        let bytes = match self.locate(name) {
            Some((gimli::DW_FORM_string, at)) => until_nul(self.unit.bytes, at),
            _ => match self.string_offset(name) {
                Some(offset) => until_nul(self.unit.strings, offset),
                None => self
                    .unit
                    .sections
                    .attr_string(&self.unit.raw, self.raw_value(name)?)
                    .ok()
                    .map(|text| text.slice()),
            },
        };
        if bytes.is_none() {
            self.unit.damaged(self.offset, "a name lies outside the table of strings");
        }
        bytes
    }

    /// A string attribute.
    pub fn text(&self, name: DwAt) -> Option<Name<'s>> {
        self.bytes(name).map(|bytes| {
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Name::Borrowed)
        })
    }

    /// The entry's own name. An empty one is the same as none.
    #[inline]
    pub fn name(&self) -> Option<Name<'s>> {
        self.text(gimli::DW_AT_name).filter(|name| !name.is_empty())
    }

    /// Where a string attribute lies in the file's table of strings, if it does.
    #[inline(always)]
    fn string_offset(&self, name: DwAt) -> Option<usize> {
        match self.locate(name) {
            Some((gimli::DW_FORM_strp, at)) if self.unit.raw.encoding().format == gimli::Format::Dwarf32 => {
                Some(self.word(at)? as usize)
            }
            Some((gimli::DW_FORM_string, _)) => None,
            _ => match self.raw_value(name)? {
                AttributeValue::DebugStrRef(offset) => Some(offset.0),
                AttributeValue::DebugStrOffsetsIndex(index) => {
                    Some(self.unit.sections.string_offset(&self.unit.raw, index).ok()?.0)
                }
                _ => None,
            },
        }
    }

    /// Where the entry's name lies in a table of merged strings, which identifies it without reading it.
    #[inline(always)]
    pub fn merged_name_offset(&self) -> Option<usize> {
        self.string_offset(gimli::DW_AT_name).filter(|_| self.unit.merged_strings)
    }

    /// The entry's name and maybe what follows its NUL, which is enough to compare how the name starts.
    #[inline(always)]
    pub fn name_onwards(&self) -> Option<&'s [u8]> {
        self.string_offset(gimli::DW_AT_name)
            .and_then(|offset| self.unit.strings.get(offset..))
            .or_else(|| self.bytes(gimli::DW_AT_name))
    }

    /// Where the next sibling starts, if the entry says so.
    #[inline(always)]
    pub fn stated_sibling(&self) -> Option<u32> {
        let sibling = self.reference(gimli::DW_AT_sibling)?;
        (sibling.unit == self.unit.index && sibling.offset >= self.end).then_some(sibling.offset)
    }

    /// The offset after the entry and all that it contains.
    #[inline(always)]
    pub fn subtree_end(&self) -> u32 {
        if self.has_children() {
            self.stated_sibling().unwrap_or_else(|| self.walk_to_subtree_end())
        } else {
            self.end
        }
    }

    fn walk_to_subtree_end(&self) -> u32 {
        let (mut offset, mut depth) = (self.end, 1usize);
        while depth > 0 {
            (offset, depth) = match Step::at(self.unit, offset) {
                Step::Entry(entry) => (entry.end, depth + usize::from(entry.has_children())),
                Step::Close(next) => (next, depth - 1),
                Step::Stop => return u32::MAX,
            };
        }
        offset
    }

    /// The entry's direct children.
    #[inline(always)]
    pub fn children(&self) -> Children<'u, 's> {
        Children { unit: self.unit, next: if self.has_children() { self.end } else { u32::MAX } }
    }
}

/// The direct children of an entry.
pub struct Children<'u, 's> {
    unit: &'u Unit<'u, 's>,
    next: u32,
}

impl<'u, 's> Iterator for Children<'u, 's> {
    type Item = Entry<'u, 's>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Step::Entry(entry) = Step::at(self.unit, self.next) else { return None };
        self.next = entry.subtree_end();
        Some(entry)
    }
}

/// gimli looks for a string's end one byte at a time, and template names run to thousands.
fn until_nul(bytes: &[u8], start: usize) -> Option<&[u8]> {
    let rest = bytes.get(start..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// Whether a tag is that of a struct, class or union.
#[inline(always)]
pub fn is_record(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type)
}
