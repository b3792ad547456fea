//! Attributes that hold numbers. A form of fixed width does not say whether its number has a sign.

use gimli::{AttributeValue, DwAt, Operation};

use super::entry::Entry;

impl Entry<'_, '_> {
    /// A constant of up to 128 bits. gcc and LLVM use the signed form for negative ones, but for tags.
    pub fn constant(&self, name: DwAt) -> Option<i128> {
        match self.raw_value(name)? {
            AttributeValue::Sdata(value) => Some(value.into()),
            AttributeValue::Data16(value) => Some(value as i128),
            AttributeValue::Block(bytes) if bytes.len() <= 16 => {
                Some(self.unit.dwarf.target.endian.number(&bytes) as i128)
            }
            value => value.udata_value().map(i128::from),
        }
    }

    /// A constant that LLVM has put in the narrowest form that holds it with its sign.
    pub fn sign_extended(&self, name: DwAt) -> Option<i128> {
        self.raw_value(name)?.sdata_value().map(i128::from).or_else(|| self.constant(name))
    }

    /// The constant that an expression starts with.
    pub fn expression_constant(&self, name: DwAt) -> Option<u64> {
        match self.value(name)?.exprloc_value()?.operations(self.unit.raw.encoding()).next().ok()?? {
            Operation::PlusConstant { value } | Operation::UnsignedConstant { value } => Some(value),
            _ => None,
        }
    }

    /// A member's offset in bytes: a constant, or in DWARF 2 an expression that adds one.
    #[inline(always)]
    pub fn member_offset(&self) -> Option<u64> {
        let name = gimli::DW_AT_data_member_location;
        self.number(name).or_else(|| self.expression_constant(name))
    }
}
