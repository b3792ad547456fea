//! Source files for listings, with a test that each is still the one that was compiled.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use md5::{Digest, Md5};
use memlens_image::{Image, debuginfod};
use memlens_model::SourceFile;
use memlens_report::asm::{Source, SourceText, Sources};

use crate::compile::Compiled;
use crate::input::Program;

/// Debug info can name any file, so a larger one is taken for missing.
const MAX_FILE_SIZE: u64 = 64 << 20;

/// How much text is kept before all is dropped.
const MAX_KEPT: usize = 32 << 20;

static REMAPPINGS: OnceLock<Vec<Remapping>> = OnceLock::new();

/// A folder of the build, and where its files are now.
#[derive(Clone, Debug)]
pub struct Remapping {
    from: PathBuf,
    to: PathBuf,
}

impl FromStr for Remapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (from, to) = text.split_once('=').ok_or("give two folders, as in /build/app=src")?;
        if !Path::new(".").join(to).exists() {
            return Err(format!("there is no folder {to}"));
        }
        Ok(Self { from: without_dot(from.as_ref()).into(), to: to.into() })
    }
}

impl Remapping {
    /// Where a file is now, if it was in the folder. All relative paths were in `.`.
    fn apply(&self, path: &Path) -> Option<PathBuf> {
        let inside = without_dot(path).strip_prefix(&self.from).ok().filter(|inside| inside.is_relative())?;
        Some(self.to.join(inside))
    }
}

fn without_dot(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}

/// Debug info's paths are read as UTF-8. For each name that was not, this finds the only one that reads the same.
fn on_disk(path: &Path) -> Option<PathBuf> {
    path.iter().try_fold(PathBuf::new(), |folder, name| {
        let (read, literal) = (name.to_string_lossy(), folder.join(name));
        if !read.contains(char::REPLACEMENT_CHARACTER) || literal.exists() {
            return Some(literal);
        }
        let entries = fs::read_dir(Path::new(".").join(&folder)).ok()?.flatten();
        let mut alike = entries.map(|entry| entry.file_name()).filter(|name| name.to_string_lossy() == read);
        alike.next().filter(|_| alike.next().is_none()).map(|name| folder.join(name))
    })
}

/// Sets the remappings of every program that this process reads.
pub fn remap(remappings: Vec<Remapping>) {
    REMAPPINGS.get_or_init(|| remappings);
}

/// The source files of one program.
pub struct SourceFiles<'p> {
    /// Present if the program was compiled just now, so that nothing has changed since.
    compiled: Option<&'p Compiled>,
    built: Option<SystemTime>,
    build_id: Option<Vec<u8>>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    files: HashMap<(Arc<str>, Option<[u8; 16]>), Source>,
    size: usize,
}

impl<'p> SourceFiles<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { compiled: program.compiled.as_ref(), ..Self::of_binary(&program.image) }
    }

    pub fn of_binary(image: &Image) -> Self {
        let built = fs::metadata(image.path()).and_then(|metadata| metadata.modified()).ok();
        Self { compiled: None, built, build_id: image.build_id().map(Vec::from), kept: Mutex::default() }
    }

    /// The first that is still what was compiled: a remapped file, the one at its own path, a server's.
    fn read(&self, file: &SourceFile) -> Option<Source> {
        let path = Path::new(&*file.path);
        if let Some(snippet) = self
            .compiled
            .and_then(|compiled| compiled.snippet.as_ref())
            .filter(|snippet| path.ends_with(snippet.file_name))
        {
            return Some(Source::Current(Arc::new(SourceText::new(&file.path, snippet.text.as_bytes()))));
        }
        let remapped = REMAPPINGS.get().into_iter().flatten().filter_map(|each| each.apply(path));
        let id = self.build_id.as_ref().filter(|_| self.compiled.is_none());
        let served = std::iter::once_with(|| debuginfod::source(id?, &file.path)).flatten();
        // A copy is as new as its download or checkout, so only a digest can tell that it differs.
        let places = remapped.map(|copy| (copy, None)).chain([(path.to_owned(), self.built)]);
        let mut changed = None;
        for (place, built) in places.chain(served.map(|copy| (copy, None))) {
            match self.read_at(&place, file, built) {
                Some(Source::Changed) => changed = Some(Source::Changed),
                None => {}
                current => return current,
            }
        }
        changed
    }

    fn read_at(&self, path: &Path, file: &SourceFile, built: Option<SystemTime>) -> Option<Source> {
        let path = &on_disk(path)?;
        let metadata = fs::metadata(path)
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_SIZE)?;
        let mut bytes = Vec::new();
        fs::File::open(path).ok()?.take(metadata.len()).read_to_end(&mut bytes).ok()?;
        let has_changed = match file.md5 {
            _ if self.compiled.is_some() => false,
            Some(digest) => Md5::digest(&bytes)[..] != digest,
            None => metadata.modified().ok().zip(built).is_some_and(|(modified, built)| modified > built),
        };
        Some(if has_changed {
            Source::Changed
        } else {
            Source::Current(Arc::new(SourceText::new(&file.path, &bytes)))
        })
    }
}

impl Sources for SourceFiles<'_> {
    fn get(&self, file: &SourceFile) -> Source {
        let (key, kept) =
            ((Arc::clone(&file.path), file.md5), || self.kept.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(known) = kept().files.get(&key) {
            return known.clone();
        }
        let source = self.read(file).unwrap_or(Source::Missing);
        let mut kept = kept();
        if kept.size > MAX_KEPT {
            *kept = Kept::default();
        }
        kept.size += if let Source::Current(text) = &source { text.size() } else { 0 };
        kept.files.insert(key, source.clone());
        source
    }
}
