//! Which files are the user's own: those in the make rule that the compiler writes, which leaves out
//! system headers and other crates.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(super) struct OwnFiles {
    files: Vec<PathBuf>,
    /// All that is in these is the user's too.
    folders: Vec<PathBuf>,
}

impl OwnFiles {
    /// Files are kept as the compiler spelled them. Generated ones are left out.
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> OwnFiles {
        let files = paths.into_iter().filter(|path| !super::is_generated(&path.to_string_lossy()));
        OwnFiles { files: files.collect(), folders: Vec::new() }
    }

    pub fn under(folders: impl IntoIterator<Item = PathBuf>) -> OwnFiles {
        OwnFiles { files: Vec::new(), folders: folders.into_iter().collect() }
    }

    pub fn extend(&mut self, other: OwnFiles) {
        self.files.extend(other.files);
    }

    pub fn contains(&self, path: &Path) -> bool {
        let resolved = |path: &Path| fs::canonicalize(path).ok();
        let same =
            |own: &PathBuf| own == path || resolved(own).is_some_and(|own| Some(own) == resolved(path));
        self.folders.iter().any(|folder| path.starts_with(folder))
            || self.files.iter().filter(|own| own.file_name() == path.file_name()).any(same)
    }
}

/// The prerequisites of the first make rule in a file.
pub(super) fn prerequisites(rule_file: &Path) -> Vec<PathBuf> {
    let text = String::from_utf8_lossy(&fs::read(rule_file).unwrap_or_default()).replace("\\\n", " ");
    let list = text.lines().next().and_then(|rule| rule.split_once(": ")).map_or("", |(_, list)| list);
    // No path holds a NUL, so it can stand for an escaped space while the list is split.
    let unescaped = list.replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    unescaped.split_ascii_whitespace().map(|path| path.replace('\0', " ").into()).collect()
}
