//! Why a file cannot be read.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file that cannot be read, with the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: Cause,
}

/// What is wrong with a file.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system would not open or map it.
    #[error(transparent)]
    Io(Arc<io::Error>),
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// It is a folder.
    #[error("this is a folder, not a file")]
    Folder,
    /// It is a pipe, a socket or a device.
    #[error("this is not a regular file")]
    Special,
    /// Its headers describe more bytes than it has.
    #[error("the file is cut off: it has {size} bytes, and its headers describe at least {needed}")]
    CutOff {
        /// The size that it has.
        size: u64,
        /// The least size that would hold what the headers describe.
        needed: u64,
    },
    /// It is in another format, named if its first bytes tell.
    #[error("not an ELF, Mach-O, PE or WebAssembly file{}", .0.map(|kind| format!(": it looks like {kind}")).unwrap_or_default())]
    Foreign(Option<&'static str>),
    /// It is an object that leaves code and data to the linker's optimiser.
    #[error(
        "this object holds only bytecode for link-time optimisation; give the linked program, \
         or compile with -fno-lto or -ffat-lto-objects"
    )]
    OnlyBytecode,
    /// It is an object whose debug info needs relocations that memlens does not know.
    #[error("memlens cannot relocate an object for this processor; give the linked program")]
    UnknownRelocations,
    /// It is the memory of a process, where a program is needed.
    #[error("this is a core dump; give the program that made it")]
    Core,
    /// It is sound, but of a kind that memlens does not read.
    #[error("{0}")]
    Unsupported(&'static str),
    /// It is an archive without an object that can be read, for this reason if it has any.
    #[error("this archive holds no object{}", .0.as_ref().map(|why| format!(" that can be read: {why}")).unwrap_or_default())]
    NoMembers(Option<String>),
    /// It is for several processors and none was chosen, or it is not for the chosen one.
    #[error("{}", match wanted {
        Some(wanted) => format!("it is for {held}, not for {wanted}"),
        None => format!("this universal file is for {held}; choose one with --arch"),
    })]
    Architecture {
        /// The one that was chosen.
        wanted: Option<String>,
        /// The names of those that it is for.
        held: String,
    },
    /// It is an object that a program's debug map lists, and is not there.
    #[error(
        "this object holds debug info of the program, and is missing; build again, or keep the dSYM that dsymutil makes"
    )]
    MissingObject,
    /// It is an object that a program's debug map lists, and has changed in this way.
    #[error("this object has changed since the program was linked: {0}; link again")]
    StaleObject(String),
    /// It is an archive's member that a debug map lists, and others of its name fit as well.
    #[error("several members have this name, and the debug map does not tell them apart; rename them")]
    AmbiguousMember,
    /// One of its members cannot be read.
    #[error("{0}")]
    Member(Box<Error>),
    /// It has more of something than any real program.
    #[error("it has more than {most} {what}, which is memlens's limit")]
    OverLimit {
        /// What is counted.
        what: &'static str,
        /// How many it may have.
        most: u64,
    },
    /// A part of it contradicts its format.
    #[error("the file is damaged: {0}")]
    Damaged(String),
    /// It names a file that holds its debug info, which was not found.
    #[error("its debug info is in {name}, which {}{servers}", not_found(name, looked, mismatched))]
    MissingCompanion {
        /// The name that it gives.
        name: String,
        /// The places that have no such file.
        looked: Vec<PathBuf>,
        /// The files that were refused, each with the reason.
        mismatched: Vec<String>,
        /// A last clause on the debuginfod servers that lack it, if any was asked.
        servers: String,
    },
    /// Its debug info is not on disk, and a debuginfod server could not be asked for it.
    #[error("its debug info cannot be fetched: {0}")]
    Unfetched(String),
}

impl Cause {
    /// The error of one file.
    pub(crate) fn of(self, path: &Path) -> Error {
        Error { path: path.to_owned(), cause: self }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<object::Error> for Cause {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

fn not_found(name: &str, looked: &[PathBuf], mismatched: &[String]) -> String {
    if mismatched.is_empty() && looked.is_empty() {
        "is this file itself".to_owned()
    } else if mismatched.is_empty() {
        let place = |path: &PathBuf| {
            let path = path.display().to_string();
            let folder = path.strip_suffix(name).filter(|folder| folder.is_empty() || folder.ends_with('/'));
            folder.map_or(path.clone(), |folder| if folder.is_empty() { "./" } else { folder }.to_owned())
        };
        let places: Vec<_> = looked.iter().map(place).collect();
        format!("is missing (looked in {})", places.join(", "))
    } else {
        format!("cannot be used: {}", mismatched.join("; "))
    }
}
