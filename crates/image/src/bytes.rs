//! Parts of a file's bytes, by offsets that the file itself states.

use memlens_model::Name;

use crate::Cause;

pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// Bytes that a header says are there.
pub(crate) fn require(file: &[u8], offset: u64, size: u64) -> Result<&[u8], Cause> {
    slice(file, offset, size)
        .ok_or(Cause::CutOff { size: file.len() as u64, needed: offset.saturating_add(size) })
}

/// The string at an offset in a table; empty if there is none.
pub(crate) fn c_string(table: &[u8], offset: u32) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    std::ffi::CStr::from_bytes_until_nul(rest).map_or(&[], |string| string.to_bytes())
}

/// Some bytes as a name.
pub fn text(bytes: &[u8]) -> Name<'_> {
    // Validating first is several times faster than the lossy conversion alone.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Name::Borrowed)
}
