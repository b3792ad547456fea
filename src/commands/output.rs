//! Where `-o` may write: never in place of an input, a device or another sort of file.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};

/// The value of `-o`.
pub fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        // `Path` overlooks a last `/` or `/.`, which the system does not.
        let ends_in = |name: &OsStr| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
        match path.file_name().is_some_and(ends_in) {
            _ if path.as_os_str() == "-" => Err("this cannot go to standard output; give a file's name"),
            false => Err("this is a folder; give a file's name"),
            true => Ok(path),
        }
    })
}

/// Fails unless `path` holds nothing, an empty file, or an earlier output of the same `sort`.
pub fn check(
    path: &Path,
    is_input: impl FnOnce(&Path) -> bool,
    sort: &str,
    is_of_sort: impl FnOnce(&Path) -> io::Result<bool>,
) -> anyhow::Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        metadata => metadata.with_context(cannot_write)?,
    };
    let objection = if is_input(path) {
        "is an input".into()
    } else if !metadata.is_file() {
        "is not a regular file".into()
    } else if metadata.len() > 0 && !is_of_sort(path).with_context(cannot_write)? {
        // It may be an input that is not known as one, such as a debug file.
        format!("exists and is not {sort}")
    } else {
        return Ok(());
    };
    bail!("{} {objection}; choose another file with -o", path.display())
}
