//! The names in the environment block. Its values are never shown.

use std::ops::Range;

use memlens_model::RunAddress;

use super::Moment;

/// More than Linux allows for arguments and environment together.
const MAX_BLOCK: u64 = 8 << 20;

impl<'m> Moment<'m, '_> {
    /// Says how to tell whether some bytes have a `*` that stands for one of the environment.
    pub fn set_masks(&mut self, is_masked: impl Fn(Range<RunAddress>) -> bool + 'm) {
        self.is_masked = Some(Box::new(is_masked));
    }

    /// Whether some bytes that were read at an address have such a `*`.
    pub(super) fn has_mask(&self, address: RunAddress, bytes: &[u8]) -> bool {
        let bytes = bytes.contains(&b'*').then(|| address..address.plus(bytes.len() as u64));
        self.is_masked.as_ref().zip(bytes).is_some_and(|(is_masked, bytes)| is_masked(bytes))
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
