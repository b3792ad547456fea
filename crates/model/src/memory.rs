//! Bytes at addresses, wherever they are kept.

/// The memory of a file, a core, a process or a recording.
///
/// Addresses are plain numbers here: the ones that pointers in this memory hold.
pub trait Memory {
    /// Fills `buffer` from `address`. Returns false if any of those bytes is unknown.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;
}
