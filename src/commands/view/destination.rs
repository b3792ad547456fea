//! The file that a page goes to. It appears whole or not at all, and never in place of an input.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::files;
use crate::input::Program;

pub struct Destination {
    pub path: PathBuf,
}

impl Destination {
    /// The path that was given, or else the input's name with `.html`, which may replace its extension.
    pub fn new(given: Option<PathBuf>, input: &Path, has_extension: bool) -> anyhow::Result<Self> {
        let path = given.unwrap_or_else(|| {
            let name = if has_extension { input.file_stem() } else { input.file_name() };
            Path::new(name.unwrap_or_default()).with_added_extension("html")
        });
        let destination = Self { path };
        destination.spare(input)?;
        Self::at(destination.path)
    }

    /// Fails if the page would take the place of a file.
    pub fn spare(&self, input: &Path) -> anyhow::Result<()> {
        let real = |path| fs::canonicalize(path).ok();
        let is_input = real(&*self.path).is_some_and(|path| Some(path) == real(input));
        ensure!(!is_input, "{} is an input; choose another page with -o", self.path.display());
        Ok(())
    }

    /// Fails if it would take that of a file that was compiled, such as an empty header or an included page.
    pub fn spare_sources_of(&self, program: &Program) -> anyhow::Result<()> {
        program
            .compiled
            .iter()
            .flat_map(|compiled| compiled.files_read())
            .try_for_each(|file| self.spare(file))
    }

    /// A path that holds nothing, or another page.
    pub fn at(path: PathBuf) -> anyhow::Result<Self> {
        // Headers, modules and debug files are inputs too.
        if !is_replaceable(&path).with_context(|| format!("cannot write {}", path.display()))? {
            bail!("{} exists and is not a web page; remove it, or choose another with -o", path.display());
        }
        Ok(Self { path })
    }

    /// Writes a page, and returns its size.
    pub fn write(&self, page: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<u64> {
        files::replace(&self.path, page).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Whether there is nothing at a path, or an empty file, or HTML.
fn is_replaceable(path: &Path) -> io::Result<bool> {
    const DOCTYPE: &[u8] = b"<!doctype html";
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        metadata if !metadata.as_ref().is_ok_and(fs::Metadata::is_file) => metadata.map(|_| false),
        _ => {
            let mut start = Vec::new();
            File::open(path)?.take(DOCTYPE.len() as u64).read_to_end(&mut start)?;
            Ok(start.is_empty() || start.eq_ignore_ascii_case(DOCTYPE))
        }
    }
}
