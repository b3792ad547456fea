//! How much a file may hold. Real programs stay far below, and what lies above is refused before it takes memory.

use crate::Cause;

/// The most of something that one file may have.
pub(crate) struct Limit {
    what: &'static str,
    most: u64,
}

pub(crate) const SECTIONS: Limit = Limit { what: "sections", most: 1 << 22 };
/// A symbol can name only the first 255.
pub(crate) const MACHO_SECTIONS: Limit = Limit { what: "sections", most: 1 << 10 };
pub(crate) const SEGMENTS: Limit = Limit { what: "segments to load", most: 1 << 12 };
pub(crate) const SYMBOLS: Limit = Limit { what: "symbols", most: 1 << 24 };
pub(crate) const MEMBERS: Limit = Limit { what: "members", most: 1 << 18 };

impl Limit {
    /// What the compressed sections of a file of some size may inflate to. Debug info shrinks to about a fifth.
    pub(crate) fn inflated(file_size: usize) -> Self {
        Self {
            what: "bytes in its sections once they are inflated",
            most: 64 * file_size as u64 + (256 << 20),
        }
    }

    pub(crate) fn check(&self, count: impl TryInto<u64>) -> Result<(), Cause> {
        match count.try_into() {
            Ok(count) if count <= self.most => Ok(()),
            _ => Err(Cause::OverLimit { what: self.what, most: self.most }),
        }
    }
}

/// Adds up the lengths of a table's names. Any number of entries can share one long string.
pub(crate) struct Names {
    limit: Limit,
    total: u64,
}

impl Names {
    pub(crate) fn of(file: &[u8]) -> Self {
        Self { limit: Limit { what: "bytes of names", most: 16 * file.len() as u64 + (16 << 20) }, total: 0 }
    }

    /// Passes a name on, unless it is one too many.
    #[inline]
    pub(crate) fn add<'s>(&mut self, name: &'s [u8]) -> Result<&'s [u8], Cause> {
        self.total += name.len() as u64;
        self.limit.check(self.total).map(|()| name)
    }
}

/// Refuses parts that cover a file many times over, each of which would be read. Some overlap is only untidy.
pub(crate) fn check_overlap(file: &[u8], sizes: impl Iterator<Item = u64>) -> Result<(), Cause> {
    let size = file.len() as u64;
    // One that cannot fit is refused when it is read.
    let total = sizes.filter(|each| *each <= size).fold(0, u64::saturating_add);
    if total / 4 > size { Err(Cause::Damaged("its sections overlap".into())) } else { Ok(()) }
}
