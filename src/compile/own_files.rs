//! Which files are the user's own: those in the make rule that the compiler writes, which leaves out
//! system headers and other crates.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(super) struct OwnFiles(Vec<PathBuf>);

impl OwnFiles {
    /// Files are kept as the compiler spelled them. Generated ones are left out.
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> OwnFiles {
        OwnFiles(paths.into_iter().filter(|path| !super::is_generated(&path.to_string_lossy())).collect())
    }

    pub fn contains(&self, path: &Path) -> bool {
        let resolved = |path: &Path| fs::canonicalize(path).ok();
        let same =
            |own: &PathBuf| own == path || resolved(own).is_some_and(|own| Some(own) == resolved(path));
        self.0.iter().filter(|own| own.file_name() == path.file_name()).any(same)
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
