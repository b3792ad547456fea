//! The file that records go to.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use zstd::bulk::Compressor;

use crate::format::{MAGIC, VERSION, framing};

const COMPRESSION_LEVEL: i32 = 3;

/// The name that a recording has until its program has ended.
pub fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

pub(super) struct Output {
    file: File,
    path: PathBuf,
    compressor: Compressor<'static>,
    /// The first failure. Nothing is written after it, so the file is only ever cut off.
    error: Option<io::Error>,
}

impl Output {
    pub fn create(path: &Path) -> io::Result<Self> {
        // An old file would keep its mode, and an old link would lead elsewhere.
        let partial = partial_path(path);
        let _ = fs::remove_file(&partial);
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(partial)?;
        let error = file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat()).err();
        Ok(Self { file, path: path.to_owned(), compressor: Compressor::new(COMPRESSION_LEVEL)?, error })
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
        if !self.failed() {
            let lead = framing::lead(kind, head, body).ok_or(io::ErrorKind::FileTooLarge.into());
            self.error = lead
                .and_then(|lead| self.file.write_all(&lead))
                .and_then(|()| self.file.write_all(body))
                .err();
        }
    }

    pub fn keep(self) -> io::Result<()> {
        self.error.map_or_else(|| fs::rename(partial_path(&self.path), &self.path), Err)
    }
}
