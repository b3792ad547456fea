//! The file that a page goes to. It appears whole or not at all, and never in place of an input.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::commands::output;
use crate::files;

pub struct Destination {
    pub path: PathBuf,
}

impl Destination {
    /// The path that was given, or else the input's name with `.html`, which may replace its extension.
    pub fn choose(given: Option<PathBuf>, input: &Path, has_extension: bool) -> PathBuf {
        given.unwrap_or_else(|| {
            let name = if has_extension { input.file_stem() } else { input.file_name() };
            Path::new(name.unwrap_or_default()).with_added_extension("html")
        })
    }

    /// A path that holds nothing, or another page that is no input.
    pub fn new(path: PathBuf, is_input: impl FnOnce(&Path) -> bool) -> anyhow::Result<Self> {
        output::check(&path, is_input, "a web page", is_page)?;
        Ok(Self { path })
    }

    /// Writes a page, and returns its size.
    pub fn write(&self, page: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<u64> {
        files::replace(&self.path, page).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn is_page(path: &Path) -> io::Result<bool> {
    const DOCTYPE: &[u8] = b"<!doctype html";
    let mut start = Vec::new();
    File::open(path)?.take(DOCTYPE.len() as u64).read_to_end(&mut start)?;
    Ok(start.eq_ignore_ascii_case(DOCTYPE))
}
