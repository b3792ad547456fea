//! Android's packed relocations (APS2): signed LEB128 numbers, in groups that share some fields.

use object::elf::RelocationType;
use object::read::Bytes;
use object::read::elf::Crel;

const SHARED_INFO: i64 = 1;
const SHARED_STEP: i64 = 2;
const SHARED_ADDEND: i64 = 4;
const HAS_ADDEND: i64 = 8;

/// Calls `visit` with each relocation. A group may take no bytes per entry, so `limit` bounds their number.
pub(super) fn unpack(table: &[u8], wide: bool, limit: usize, mut visit: impl FnMut(Crel)) -> Option<()> {
    let mut bytes = Bytes(table.strip_prefix(b"APS2")?);
    let mut next = || bytes.read_sleb128().ok();
    let mut left = usize::try_from(next()?).ok().filter(|&count| count <= limit)?;
    let (mut offset, mut addend) = (next()?, 0_i64);
    while left > 0 {
        let (count, flags) = (usize::try_from(next()?).ok()?, next()?);
        left = left.checked_sub(count)?;
        let step = if flags & SHARED_STEP != 0 { Some(next()?) } else { None };
        let info = if flags & SHARED_INFO != 0 { Some(next()?) } else { None };
        if flags & HAS_ADDEND == 0 {
            addend = 0;
        } else if flags & SHARED_ADDEND != 0 {
            addend = addend.wrapping_add(next()?);
        }
        for _ in 0..count {
            offset = offset.wrapping_add(step.or_else(&mut next)?);
            let info = info.or_else(&mut next)?;
            if flags & (HAS_ADDEND | SHARED_ADDEND) == HAS_ADDEND {
                addend = addend.wrapping_add(next()?);
            }
            let (symbol, kind) = if wide { (info >> 32, info) } else { (info >> 8, info & 0xff) };
            let r_type = RelocationType(kind as u32);
            visit(Crel { r_offset: offset.cast_unsigned(), r_sym: symbol as u32, r_type, r_addend: addend });
        }
    }
    Some(())
}
