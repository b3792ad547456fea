//! Reads debug info into the memlens model.
//!
//! This is the only crate that knows DWARF or CodeView.

mod archive;
mod dwarf;
mod live;
mod namesakes;
mod pdb;
mod unwind;
mod windows_unwind;

use std::path::PathBuf;

use memlens_image::{Cause, Image};
use memlens_model::{Binary, DebugInfo, Platform, UnwindTables};

/// Why a program's debug info could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Neither the file nor a companion has any. The text names the debuginfod servers that were asked.
    #[error(
        "{}: no debug info; compile with -g (with Cargo, set `debug = true` in the profile), and do not strip{}",
        .0.display(),
        .1
    )]
    Absent(PathBuf, String),
    /// A companion file is missing, or a section cannot be read.
    #[error(transparent)]
    Image(#[from] memlens_image::Error),
}

/// Opens the debug info of an image, following its links to companion files.
///
/// This is the one place that chooses a reader: for the image's own debug info, or else its companion's,
/// or else that of the objects which it lists.
pub fn open<'s>(image: &Image<'s>) -> Result<Box<dyn DebugInfo + 's>, Error> {
    if let Some(own) = read(image, image)? {
        return Ok(own);
    }
    let separate = image.separate_debug_file()?.map(|holder| read(image, &holder)).transpose()?;
    if let Some(separate) = separate.flatten() {
        return Ok(separate);
    }
    let objects = image.debug_map().unwrap_or_default();
    if let Some(dwarf) = dwarf::Dwarf::of_members(image, &objects) {
        return Ok(Box::new(dwarf));
    }
    let path = image.path().to_owned();
    Err(match objects.refused.first() {
        Some(refused) => memlens_image::Error { path, cause: Cause::Member(refused.clone().into()) }.into(),
        None => Error::Absent(path, memlens_image::debuginfod::miss(image.store(), image.build_id())),
    })
}

/// The debug info that `holder` has for `program`, if it has any. They are often one file.
fn read<'s>(program: &Image<'s>, holder: &Image<'s>) -> Result<Option<Box<dyn DebugInfo + 's>>, Error> {
    if let Some(members) = holder.members() {
        return Ok(archive::open(program, members)?);
    }
    if dwarf::is_in(holder) {
        return Ok(Some(Box::new(dwarf::Dwarf::load(program, holder)?)));
    }
    Ok(pdb::CodeView::load(program, holder)?.map(|info| Box::new(info) as _))
}

/// Opens the unwind tables of an image, and those that went to its separate debug file. It may have none.
pub fn unwind_tables<'s>(
    image: &Image<'s>,
    binary: &Binary<'s>,
    debug_file: Option<&Image<'s>>,
) -> Result<Box<dyn UnwindTables + 's>, memlens_image::Error> {
    if let Some(members) = image.members() {
        return Ok(Box::new(unwind::Joined::load(members)?));
    }
    if let Some(tables) = windows_unwind::Tables::load(image, binary)? {
        return Ok(Box::new(tables));
    }
    let tables = unwind::Tables::load(image, binary, debug_file)?;
    if image.target().platform == Platform::Apple {
        return Ok(Box::new(unwind::Compact::load(image, binary, tables)?));
    }
    Ok(Box::new(tables))
}
