//! Source files for listings, with a test that each is still the one that was compiled.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use md5::{Digest, Md5};
use memlens::compile::Compiled;
use memlens_model::SourceFile;
use memlens_report::asm::{Source, SourceText, Sources};

use crate::input::Program;

/// Debug info can name any file, so a larger one is taken for missing.
const MAX_FILE_SIZE: u64 = 64 << 20;

/// How much text is kept before all is dropped.
const MAX_KEPT: usize = 32 << 20;

/// The source files of one program.
pub struct SourceFiles<'p> {
    /// Present if the program was compiled just now, so that nothing has changed since.
    compiled: Option<&'p Compiled>,
    built: Option<SystemTime>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    files: HashMap<(Arc<str>, Option<[u8; 16]>), Source>,
    size: usize,
}

impl<'p> SourceFiles<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { compiled: program.compiled.as_ref(), ..Self::of_binary(program.image.path()) }
    }

    pub fn of_binary(path: &Path) -> Self {
        let built = fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        Self { compiled: None, built, kept: Mutex::default() }
    }

    fn read(&self, file: &SourceFile) -> Option<Source> {
        let path = Path::new(&*file.path);
        let current = |bytes: &[u8]| Source::Current(Arc::new(SourceText::new(bytes)));
        if let Some(snippet) = self
            .compiled
            .and_then(|compiled| compiled.snippet.as_ref())
            .filter(|snippet| path.ends_with(snippet.file_name))
        {
            return Some(current(snippet.text.as_bytes()));
        }
        let metadata = fs::metadata(path)
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_SIZE)?;
        let mut bytes = Vec::new();
        fs::File::open(path).ok()?.take(metadata.len()).read_to_end(&mut bytes).ok()?;
        let has_changed = match file.md5 {
            _ if self.compiled.is_some() => false,
            Some(digest) => Md5::digest(&bytes)[..] != digest,
            None => {
                metadata.modified().ok().zip(self.built).is_some_and(|(modified, built)| modified > built)
            }
        };
        Some(if has_changed { Source::Changed } else { current(&bytes) })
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
