//! Finds a program's dSYM: a folder beside it, or beside the bundle that it is in, with the same UUID.

use std::path::{Path, PathBuf};

use super::MachO;
use crate::companion::{real_path, search};
use crate::{Cause, Error, Image};

impl<'s> MachO<'s> {
    /// Having no dSYM is no error. Having only that of another build is.
    pub(super) fn find_dsym(&self, image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
        let Some(wanted) = self.uuid else { return Ok(None) };
        let real = real_path(image.path());
        let bundles = real.ancestors().skip(1).filter(|folder| folder.extension().is_some());
        let owners = [image.path(), &real].into_iter().chain(bundles);
        let mut places = Vec::new();
        for (index, owner) in owners.enumerate() {
            // Cargo's is a link to one whose file has another name. A bundle's may hold other programs' too.
            let files = files_in(&owner.with_added_extension("dSYM")).into_iter();
            places.extend(files.filter(|file| index < 2 || file.file_name() == real.file_name()));
        }
        // What `dsymutil --flat` writes.
        places
            .extend(Some(image.path().with_added_extension("dwarf")).filter(|flat| image.store().has(flat)));
        if places.is_empty() {
            return Ok(None);
        }
        let verify = |found: &Image| match found.build_id() {
            Some(id) if id == wanted => Ok(()),
            id => {
                let id = id.map_or("missing".into(), spell_uuid);
                Err(format!("is from another build: its UUID is {id}, not {}", spell_uuid(wanted)))
            }
        };
        search(image, "a dSYM", places, verify).map(Some)
    }
}

/// The file that holds the debug info of a dSYM which is given as the input.
pub(crate) fn file_in_bundle(folder: &Path) -> Result<PathBuf, Cause> {
    match &files_in(folder)[..] {
        [] => Err(Cause::Folder),
        [only] => Ok(only.clone()),
        _ => Err(Cause::Unsupported(
            "this dSYM is for several programs; give one of the files in its Contents/Resources/DWARF",
        )),
    }
}

fn files_in(bundle: &Path) -> Vec<PathBuf> {
    let entries = bundle.join("Contents/Resources/DWARF").read_dir().into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = shown.map(|entry| entry.path()).collect();
    files.sort();
    files
}

/// As `dwarfdump --uuid` prints it.
fn spell_uuid(id: &[u8]) -> String {
    let dash = |index| if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
    id.iter().enumerate().map(|(index, byte)| format!("{}{byte:02X}", dash(index))).collect()
}
