//! The file that records go to.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use zstd::bulk::Compressor;

use crate::format::framing::{self, kind};
use crate::format::{BlocksHead, Ledger, MAGIC, VERSION};

const COMPRESSION_LEVEL: i32 = 1;

pub(super) const PAGES_PER_RECORD: usize = 32;

/// The name that a recording has until its program has ended.
pub fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

pub(super) struct Output {
    file: File,
    /// The file's name while it is written.
    path: PathBuf,
    size: u64,
    compressor: Compressor<'static>,
    /// The first failure. Nothing is written after it, so the file is only ever cut off.
    error: Option<io::Error>,
}

impl Output {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        // An old file would keep its mode, and an old link would lead elsewhere.
        let _ = fs::remove_file(&path);
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create_new(true).open(&path)?;
        let compressor = Compressor::new(COMPRESSION_LEVEL)?;
        let mut output = Self { file, path, size: 0, compressor, error: None };
        output.append(&[&MAGIC[..], &VERSION.to_le_bytes()].concat());
        Ok(output)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn fail(&mut self, error: io::Error) {
        self.error.get_or_insert(error);
    }

    pub fn failed(&self) -> bool {
        self.error.is_some()
    }

    pub fn compress(&mut self, bytes: &[u8]) -> Vec<u8> {
        if bytes.is_empty() || self.failed() {
            return Vec::new();
        }
        self.compressor.compress(bytes).map_err(|error| self.error = Some(error)).unwrap_or_default()
    }

    pub fn record(&mut self, kind: u32, head: &impl Serialize, body: &[u8]) {
        match framing::lead(kind, head, body) {
            Some(lead) => [&lead, body].into_iter().for_each(|part| self.append(part)),
            None => self.fail(io::ErrorKind::FileTooLarge.into()),
        }
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if !self.failed() {
            self.error = self.file.write_all(bytes).err();
            self.size += bytes.len() as u64;
        }
    }

    /// Writes some pages of a keyframe, at most [`PAGES_PER_RECORD`].
    pub fn pages(&mut self, numbers: &[u64], bytes: &[u8]) {
        let body = self.compress(bytes);
        self.record(kind::PAGES, &numbers, &body);
    }

    pub fn ledger(&mut self, ledger: &Ledger) {
        let entries = ledger.encode();
        let body = self.compress(&entries);
        self.record(
            kind::BLOCKS,
            &BlocksHead { allocated: ledger.allocated(), size: entries.len() as u64 },
            &body,
        );
    }

    /// Gives the file another name, unless it could not all be written.
    pub fn rename(&mut self, path: &Path) -> io::Result<()> {
        self.error.take().map_or_else(|| fs::rename(&self.path, path), Err)?;
        self.path = path.to_owned();
        Ok(())
    }
}
