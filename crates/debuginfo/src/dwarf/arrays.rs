//! Arrays. One entry has all the dimensions, where the model has a type for each.

use std::ops::Range;

use gimli::AttributeValue;
use memlens_model::{Address, Language, Piece, RunTimeLength, TypeKind, TypeReader};

use super::entry::Entry;
use super::session::Session;

/// A [`TypeId`](memlens_model::TypeId) has room for this many dimensions.
pub const MAX_DIMENSIONS: usize = 63;

/// A type does not say which function uses it.
const ALL_CODE: Range<Address> = Address(0)..Address(u64::MAX);

/// What an array is after some subscripts, taken in memory order. It is unknown unless its elements
/// are in the array itself, one right after another, and are indexed by ranges.
pub fn kind(array: &Entry<'_, '_>, dimension: usize) -> TypeKind {
    let is_strided =
        |entry: &Entry<'_, '_>| entry.has(gimli::DW_AT_byte_stride) || entry.has(gimli::DW_AT_bit_stride);
    let is_odd = |index: Entry<'_, '_>| {
        is_strided(&index)
            || matches!(index.tag(), gimli::DW_TAG_enumeration_type | gimli::DW_TAG_generic_subrange)
    };
    let dimensions = ranges(array).take(MAX_DIMENSIONS + 1).count();
    if dimensions > MAX_DIMENSIONS {
        array.unit.refuse(array.offset, "an array has more than 63 dimensions");
        return TypeKind::Unknown;
    }
    if is_strided(array) || array.has(gimli::DW_AT_data_location) || array.children().any(is_odd) {
        return TypeKind::Unknown;
    }
    let is_last = dimension + 1 >= dimensions;
    TypeKind::Array {
        element: if is_last { array.type_id() } else { array.die().dimension_id(dimension + 1) },
        count: range(array, dimension).and_then(|range| count(&range)),
        vector: array.flag(gimli::DW_AT_GNU_vector),
    }
}

/// How a dimension states a length that is chosen at run time.
pub fn run_time_length<'u, 's>(
    session: &'u Session<'_, 's>,
    array: &Entry<'u, 's>,
    dimension: usize,
) -> Option<RunTimeLength<'s>> {
    let range = range(array, dimension)?;
    let pieces = |name| match range.value(name)? {
        AttributeValue::Exprloc(expression) => {
            let location = range.unit.expression(expression.0.slice(), false);
            Some(vec![Piece { during: None, bit_offset: 0, bit_size: None, location }])
        }
        _ => {
            let holder = session.follow(&range, name)?;
            let size = session.ty(session.without_aliases(session.type_through_origins(holder)?)).size;
            let is_word = size == Some(session.dwarf.target.pointer_size.into());
            let constant = holder.constant_piece().map(|piece| vec![piece]);
            constant.or_else(|| is_word.then(|| holder.pieces(gimli::DW_AT_location, &[ALL_CODE])))
        }
    };
    pieces(gimli::DW_AT_count).map(RunTimeLength::Count).or_else(|| match lower_bound(&range)? {
        0 => pieces(gimli::DW_AT_upper_bound).map(RunTimeLength::LastIndex),
        1 => pieces(gimli::DW_AT_upper_bound).map(RunTimeLength::Count),
        _ => None,
    })
}

fn ranges<'u, 's>(array: &Entry<'u, 's>) -> impl Iterator<Item = Entry<'u, 's>> + use<'u, 's> {
    array.children().filter(|child| child.tag() == gimli::DW_TAG_subrange_type)
}

fn range<'u, 's>(array: &Entry<'u, 's>, dimension: usize) -> Option<Entry<'u, 's>> {
    let by_columns = array.number(gimli::DW_AT_ordering) == Some(gimli::DW_ORD_col_major.0.into());
    ranges(array).nth(if by_columns { ranges(array).count().checked_sub(dimension + 1)? } else { dimension })
}

fn count(range: &Entry<'_, '_>) -> Option<u64> {
    range.number(gimli::DW_AT_count).or_else(|| {
        let (lower, upper) = (lower_bound(range)?, bound(range, gimli::DW_AT_upper_bound)?);
        // g++ writes a length of zero as an upper bound of all ones, in the width of an address.
        let all_ones = u64::MAX >> (64 - 8 * u32::from(range.unit.raw.header.address_size()).clamp(1, 8));
        Some(upper.saturating_sub(lower).saturating_add(1).max(0) as u64 & all_ones)
    })
}

/// A bound that is a constant. Before DWARF 4 an expression has the form of a block.
fn bound(range: &Entry<'_, '_>, name: gimli::DwAt) -> Option<i128> {
    match range.raw_value(name)? {
        AttributeValue::Block(_) => None,
        _ => range.constant(name),
    }
}

/// Where none is stated, the language decides.
fn lower_bound(range: &Entry<'_, '_>) -> Option<i128> {
    if range.has(gimli::DW_AT_lower_bound) {
        return bound(range, gimli::DW_AT_lower_bound);
    }
    let by_language =
        || gimli::DwLang(range.unit.root()?.number(gimli::DW_AT_language)? as u16).default_lower_bound();
    Some((range.unit.producer.language == Language::Other).then(by_language).flatten().unwrap_or(0) as i128)
}
