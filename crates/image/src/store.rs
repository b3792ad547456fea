//! The owner of every byte that images lend out.

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::path::Path;

use elsa::sync::FrozenVec;
use memmap2::{Mmap, MmapMut};

use crate::Cause;

const HUGE_PAGE: usize = 2 << 20;

/// Owns mapped files and inflated sections, so that everything read from them can borrow.
#[derive(Default)]
pub struct Store {
    files: FrozenVec<Box<Mmap>>,
    buffers: FrozenVec<Box<Buffer>>,
}

impl Store {
    /// Maps a whole file.
    pub(crate) fn map(&self, path: &Path) -> Result<&[u8], Cause> {
        // Asked before opening, because opening a pipe waits for a writer.
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return Err(Cause::Folder);
        } else if !metadata.is_file() {
            return Err(Cause::Special);
        } else if metadata.len() == 0 {
            return Err(Cause::Empty);
        }
        let file = File::open(path)?;
        // SAFETY: the map is only read. As in every tool that maps its input, the file must not be
        // rewritten in place meanwhile; linkers replace their output instead.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file) }?;
        Ok(self.files.push_get(Box::new(map)))
    }

    /// Keeps a buffer for as long as the store lives.
    pub(crate) fn keep(&self, buffer: Buffer) -> &[u8] {
        self.buffers.push_get(Box::new(buffer))
    }
}

/// Zeroed bytes to fill. A large buffer lies in huge pages, which take far fewer faults.
pub(crate) enum Buffer {
    Small(Vec<u8>),
    Large(MmapMut, usize),
}

impl Buffer {
    pub(crate) fn zeroed(size: usize) -> Result<Self, Cause> {
        if size < HUGE_PAGE {
            return Ok(Self::Small(vec![0; size]));
        }
        let map = MmapMut::map_anon(size.checked_next_multiple_of(HUGE_PAGE).unwrap_or(size))?;
        // Only advice: a kernel without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self::Large(map, size))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Large(map, size) => &map[..*size],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Large(map, size) => &mut map[..*size],
        }
    }
}
