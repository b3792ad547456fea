//! Reads debug info into the memlens model.
//!
//! This is the only crate that knows DWARF.

mod dwarf;
mod live;
mod unwind;

use std::path::PathBuf;

use memlens_image::Image;
use memlens_model::{Binary, DebugInfo, UnwindTables};

/// Why a program's debug info could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Neither the file nor a companion has any.
    #[error(
        "{}: no debug info; compile with -g (with Cargo, set `debug = true` in the profile), and do not strip",
        .0.display()
    )]
    Absent(PathBuf),
    /// A companion file is missing, or a section cannot be read.
    #[error(transparent)]
    Image(#[from] memlens_image::Error),
}

/// Opens the debug info of an image, following its links to companion files.
pub fn open<'s>(image: &Image<'s>) -> Result<Box<dyn DebugInfo + 's>, Error> {
    if dwarf::is_in(image) {
        return Ok(Box::new(dwarf::Dwarf::load(image, image)?));
    }
    match image.separate_debug_file()? {
        Some(companion) if dwarf::is_in(&companion) => Ok(Box::new(dwarf::Dwarf::load(image, &companion)?)),
        _ => Err(Error::Absent(image.path().to_owned())),
    }
}

/// Opens the unwind tables of an image, and those that went to its separate debug file. It may have none.
pub fn unwind_tables<'s>(
    image: &Image<'s>,
    binary: &Binary<'s>,
    debug_file: Option<&Image<'s>>,
) -> Result<Box<dyn UnwindTables + 's>, memlens_image::Error> {
    Ok(Box::new(unwind::Tables::load(image, binary, debug_file)?))
}
