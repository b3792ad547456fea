//! The owner of every byte that images lend out.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use elsa::sync::FrozenVec;
use memmap2::{Mmap, MmapMut};

use crate::Cause;

const HUGE_PAGE: usize = 2 << 20;

/// Owns mapped files and inflated sections, so that everything read from them can borrow.
#[derive(Default)]
pub struct Store {
    files: FrozenVec<Box<(PathBuf, Mmap)>>,
    /// If present, these stand in for the file system.
    held: Option<HashMap<PathBuf, Vec<u8>>>,
    buffers: FrozenVec<Box<Buffer>>,
}

impl Store {
    /// A store that has these files and opens no other, as a recording's does.
    pub fn holding(files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>) -> Self {
        Self { held: Some(files.into_iter().collect()), ..Self::default() }
    }

    /// Whether there is a file to open at `path`.
    pub fn has(&self, path: &Path) -> bool {
        self.held.as_ref().map_or_else(|| path.is_file(), |held| held.contains_key(path))
    }

    /// The files that have been mapped so far, with their bytes.
    pub fn mapped(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.files.iter().map(|(path, map)| (path.as_path(), &map[..]))
    }

    /// The files that stand in for the file system, if some do.
    pub(crate) fn held_paths(&self) -> Option<impl Iterator<Item = &Path>> {
        self.held.as_ref().map(|held| held.keys().map(PathBuf::as_path))
    }

    /// Maps a whole file.
    pub(crate) fn map(&self, path: &Path) -> Result<&[u8], Cause> {
        if let Some(held) = &self.held {
            return Ok(held.get(path).ok_or(std::io::Error::from(std::io::ErrorKind::NotFound))?);
        }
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
        Ok(&self.files.push_get(Box::new((path.to_owned(), map))).1)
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
