//! A copy of a crate's files, in a tree that has links to everything around them.
//!
//! Whatever `mod`, `#[path]` or `include_str!` finds from the original, it finds from the copy.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

pub struct Mirror {
    /// Stands for the root of the file system.
    root: PathBuf,
}

impl Mirror {
    /// Makes a fresh mirror inside `folder`, with these texts at these absolute paths, which have no `..`.
    pub fn create(folder: &Path, files: &[(&Path, String)]) -> io::Result<Mirror> {
        let mirror = Mirror { root: tempfile::tempdir_in(folder)?.keep() };
        // Files come first: written after the links, one could land among the user's own.
        for (path, text) in files {
            let copy = mirror.copy_of(path);
            fs::create_dir_all(super::folder_of(&copy))?;
            fs::write(copy, text)?;
        }
        let mentions =
            |signs: &[&str]| files.iter().any(|(_, text)| signs.iter().any(|sign| text.contains(sign)));
        if mentions(&["mod ", "include"]) {
            let folders: BTreeSet<_> = files.iter().flat_map(|(path, _)| path.ancestors().skip(1)).collect();
            for entry in
                folders.into_iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten()
            {
                // This fails where there is a copy already. Any other failure shows when rustc misses the file.
                let _ = link(&entry.path(), &mirror.copy_of(&entry.path()));
            }
        }
        Ok(mirror)
    }

    pub fn copy_of(&self, original: &Path) -> PathBuf {
        self.root.join(
            original.components().filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>(),
        )
    }

    pub fn original(&self, copy: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(copy.strip_prefix(&self.root).ok()?))
    }
}

#[cfg(unix)]
fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

#[cfg(not(unix))]
fn link(original: &Path, link: &Path) -> io::Result<()> {
    fs::hard_link(original, link)
}
