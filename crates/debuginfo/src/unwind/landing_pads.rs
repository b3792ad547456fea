//! The table of call sites that C++ and Rust keep for a function in `.gcc_except_table`.

use gimli::{DwEhPe, Reader};
use memlens_model::{Address, LandingPad};

use super::Tables;
use crate::dwarf::Slice;

impl<'s> Tables<'s> {
    /// The pads of a function, from its table at `address`.
    pub(super) fn landing_pads(&self, address: Address, function: Address) -> Option<Vec<LandingPad>> {
        let tables = &self.exception_tables;
        let &(start, mut bytes) = tables[..tables.partition_point(|(start, _)| *start <= address)].last()?;
        bytes.skip(usize::try_from(address.offset_from(start)?).ok()?).ok()?;
        read(bytes, function).ok()
    }
}

fn read(mut bytes: Slice<'_>, function: Address) -> gimli::Result<Vec<LandingPad>> {
    let mut pads = Vec::new();
    // Only clang's basic-block sections count pads from somewhere other than the function's start.
    if DwEhPe(bytes.read_u8()?) != gimli::DW_EH_PE_omit {
        return Ok(pads);
    }
    let has_types = DwEhPe(bytes.read_u8()?) != gimli::DW_EH_PE_omit;
    if has_types {
        bytes.skip_leb128()?;
    }
    let encoding = DwEhPe(bytes.read_u8()?);
    let number = |bytes: &mut Slice<'_>| match encoding {
        gimli::DW_EH_PE_uleb128 => bytes.read_uleb128(),
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => bytes.read_u32().map(u64::from),
        _ => Err(gimli::Error::UnknownPointerEncoding(encoding)),
    };
    let length = bytes.read_uleb128()?;
    let mut table = bytes.split(length as usize)?;
    while !table.is_empty() {
        let (start, size, pad) = (number(&mut table)?, number(&mut table)?, number(&mut table)?);
        // The action, which says what is caught there.
        table.skip_leb128()?;
        if pad != 0 {
            let start = function.plus(start);
            pads.push(LandingPad { calls: start..start.plus(size), address: function.plus(pad) });
        }
    }
    Ok(pads)
}
