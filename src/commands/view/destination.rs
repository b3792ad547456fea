//! The file that a page goes to. It appears whole or not at all, and never in place of an input.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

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
        if fs::canonicalize(&path).is_ok_and(|path| fs::canonicalize(input).is_ok_and(|input| input == path))
        {
            bail!("{} is the input; choose another page with -o", path.display());
        }
        Self::at(path)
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
        let write = || {
            let path = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))?;
            let folder = path.parent().unwrap_or(&path);
            // Made so, it gets the permissions of any new file.
            let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            let mut sink = BufWriter::new(&mut file);
            page(&mut sink)?;
            sink.flush()?;
            drop(sink);
            io::Result::Ok(file.persist(path)?.metadata()?.len())
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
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
