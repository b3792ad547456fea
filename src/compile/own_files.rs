//! Which files are the user's own: those in the make rule that the compiler writes, which leaves out
//! system headers and other crates.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(super) struct OwnFiles {
    pub files: Vec<PathBuf>,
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
        // Debug info is read as text, so a path that is not UTF-8 can only be compared as text.
        let spelled =
            |own: &Path| std::path::absolute(own).is_ok_and(|own| Path::new(&*own.to_string_lossy()) == path);
        let same = |own: &PathBuf| {
            own == path || spelled(own) || resolved(own).is_some_and(|own| Some(own) == resolved(path))
        };
        let wanted = path.file_name().unwrap_or_default().to_string_lossy();
        self.folders.iter().any(|folder| path.starts_with(folder))
            || self
                .files
                .iter()
                .filter(|own| own.file_name().is_some_and(|own| own.to_string_lossy() == wanted))
                .any(same)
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
