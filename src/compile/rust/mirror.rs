//! A copy of a crate's files, in a tree that has links to everything around them.
//!
//! Whatever `mod`, `#[path]` or `include_str!` finds from the original, it finds from the copy.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

pub struct Mirror {
    /// Stands for `original_root`.
    root: PathBuf,
    /// The root of the file system that has the crate: `/`, or a drive on Windows.
    original_root: PathBuf,
}

impl Mirror {
    /// Makes a fresh mirror as `folder`, with these texts at these absolute paths, which have no `..`.
    pub fn create(folder: &Path, files: &[(&Path, String)]) -> io::Result<Mirror> {
        let original_root =
            files.first().and_then(|(path, _)| path.ancestors().last()).unwrap_or(Path::new("/"));
        let mirror = Mirror { root: folder.to_owned(), original_root: original_root.to_owned() };
        // An interrupted run leaves links, through which a copy would be written over its original.
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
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

    /// Makes a dependency file name the originals, whose times tell Cargo whether to build again.
    pub fn restore_paths_in(&self, rule: &Path) -> io::Result<()> {
        let copies = self.root.join("").to_string_lossy().replace(' ', "\\ ");
        fs::write(rule, fs::read_to_string(rule)?.replace(&copies, &self.original_root.to_string_lossy()))
    }

    pub fn original(&self, copy: &Path) -> Option<PathBuf> {
        Some(self.original_root.join(copy.strip_prefix(&self.root).ok()?))
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.root);
    }
}

#[cfg(unix)]
fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Windows allows symbolic links only in developer mode, and hard links only to files.
#[cfg(windows)]
fn link(original: &Path, link: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    match original.is_dir() {
        true => symlink_dir(original, link),
        false => symlink_file(original, link).or_else(|_| fs::hard_link(original, link)),
    }
}
