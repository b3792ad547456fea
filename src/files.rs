//! Reading the text files that people write, and writing files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::interrupt;

/// The most that a file of settings may have: `memlens.toml`, a linker script or a response file.
pub const MAX_SETTINGS_SIZE: u64 = 16 << 20;

/// A file's text, without a byte-order mark. Bytes that are not UTF-8 read as replacement characters,
/// but a file in UTF-16 or UTF-32 is refused.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {}M", limit >> 20));
    let file = File::open(path)?;
    // A pipe or a device does not tell its size.
    let size = Some(file.metadata()?.len()).filter(|size| *size <= limit).ok_or_else(too_large)?;
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(too_large());
    }
    if let Some(encoding) = wide_encoding(&bytes) {
        return Err(io::Error::other(format!("it is in {encoding}; save it as UTF-8")));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// The encoding that a byte-order mark tells, or the zeros of the first letters.
fn wide_encoding(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xff, 0xfe, 0, 0, ..]
        | [0, 0, 0xfe, 0xff, ..]
        | [1..=0x7f, 0, 0, 0, ..]
        | [0, 0, 0, 1..=0x7f, ..] => Some("UTF-32"),
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [1..=0x7f, 0, 1..=0x7f, 0, ..]
        | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Some("UTF-16"),
        _ => None,
    }
}

/// Whether two paths lead to one file, through any links.
pub fn is_same(a: &Path, b: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
    };
    #[cfg(not(unix))]
    let identity = |path: &Path| fs::canonicalize(path).ok();
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Where a file that is written to `path` ends up: at the end of any symbolic links, even if nothing is there yet.
pub fn through_links(path: &Path) -> PathBuf {
    /// As many as Linux follows.
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1).last().unwrap_or_default()
}

/// Writes a file in place of any that is at `path`, with the same permissions, and returns its size.
pub fn replace(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<u64> {
    let path = std::path::absolute(through_links(path))?;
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
    let file = interrupt::temporary(|| match fs::metadata(path) {
        // It is private until it has the old file's permissions.
        Ok(old) => {
            let file = NamedTempFile::new_in(folder)?;
            file.as_file().set_permissions(old.permissions()).map(|()| file)
        }
        // Made so, it gets the permissions of any new file.
        Err(_) => tempfile::Builder::new().make_in(folder, |path| File::create_new(path)),
    })?;
    let mut sink = BufWriter::new(file.as_file());
    contents(&mut sink)?;
    sink.flush()?;
    drop(sink);
    Ok(file)
}
