//! Reading the text files that people write, and writing files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::interrupt;

/// The most that a file of settings may have: `memlens.toml`, a linker script or a response file.
pub const MAX_SETTINGS_SIZE: u64 = 16 << 20;

/// A file's text, without a byte-order mark. Bytes that are not UTF-8 read as replacement characters.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {}M", limit >> 20));
    let file = File::open(path)?;
    // A pipe or a device does not tell its size.
    let size = Some(file.metadata()?.len()).filter(|size| *size <= limit).ok_or_else(too_large)?;
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(too_large());
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// Writes a file in place of any that is at `path`, and returns its size.
pub fn replace(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<u64> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    Ok(write_beside(&path, contents)?.persist(path)?.metadata()?.len())
}

/// Writes a file where there is none.
pub fn create(path: &Path, text: &str) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    write_beside(&path, |sink| sink.write_all(text.as_bytes()))?.persist_noclobber(path)?;
    Ok(())
}

fn write_beside(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    // Made so, it gets the permissions of any new file.
    let file =
        interrupt::temporary(|| tempfile::Builder::new().make_in(folder, |path| File::create_new(path)))?;
    let mut sink = BufWriter::new(file.as_file());
    contents(&mut sink)?;
    sink.flush()?;
    drop(sink);
    Ok(file)
}
