//! The names in the environment block. Its values are never shown.

use std::ops::Range;

use memlens_model::RunAddress;

use super::Moment;

/// More than Linux allows for arguments and environment together.
const MAX_BLOCK: u64 = 8 << 20;

impl<'m> Moment<'m, '_> {
    /// Says where a `*` stands for a byte that was copied from the environment, and since when.
    pub fn set_masked(&mut self, ranges: &'m [(u64, Range<RunAddress>)]) {
        self.masked = ranges;
    }

    /// Whether some bytes that were read at an address have such a `*`.
    pub(super) fn has_mask(&self, address: RunAddress, bytes: &[u8]) -> bool {
        let is_masked =
            |offset: usize| self.masked.iter().any(|(_, range)| range.contains(&address.plus(offset as u64)));
        !self.masked.is_empty() && memchr::memchr_iter(b'*', bytes).any(is_masked)
    }

    /// The name of the variable whose `NAME=value` holds an address.
    pub(super) fn environment_name(&self, address: RunAddress) -> Option<String> {
        let block = self.snapshot.environment.as_ref()?;
        let mut bytes = vec![0; block.end.offset_from(block.start)?.min(MAX_BLOCK) as usize];
        self.process.read(block.start.0, &mut bytes).then_some(())?;
        // A recording may hold zeros for a value, so the entry is the last one with a name that starts no later.
        let offset = address.offset_from(block.start)? as usize;
        let (mut name, mut position) = (None, 0);
        for entry in bytes.split(|&byte| byte == 0) {
            if position > offset {
                break;
            } else if !entry.is_empty() {
                name = memchr::memchr(b'=', entry).map(|end| &entry[..end]);
            }
            position += entry.len() + 1;
        }
        name.map(|name| String::from_utf8_lossy(name).into_owned())
    }
}
