//! Compiles one of Cargo's crates again with more probes, into a file that Cargo does not know.
//!
//! Cargo cannot be asked for that: a package that is built alone gets other features than it has in its
//! workspace. So the saved call is made again, and what it gave is kept until Cargo rebuilds the crate.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::call::{Call, Request, Unit};
use crate::compile::{Error, digest, rust};

/// How many earlier results of a crate stay on disk.
const KEPT_RESULTS: usize = 3;

/// A call that succeeded.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pub call: Call,
    pub products: Vec<PathBuf>,
}

/// What a request gave.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Replayed {
    /// There is none if no expression was a type.
    pub file: Option<PathBuf>,
    pub described: Vec<String>,
}

impl Saved {
    pub fn write(&self, unit: &Unit, target_folder: &Path) -> io::Result<()> {
        let folder = calls_of(&unit.name, target_folder);
        fs::create_dir_all(&folder)?;
        write_json(&folder.join(digest(&unit.stem)), self)
    }
}

/// Compiles the crate `name`, of which Cargo has made `file`.
pub(super) fn replay(
    (name, file): (&str, &Path),
    target_folder: &Path,
    request: &Request,
) -> Result<Replayed, Error> {
    let built = stamp(file);
    let calls = fs::read_dir(calls_of(name, target_folder)).into_iter().flatten().flatten();
    let found = calls.filter_map(|entry| read_json::<Saved>(&entry.path())).find_map(|saved| {
        // Cargo's file is a link to one of rustc's, or a copy with the same time.
        let product = saved.products.into_iter().find(|it| built.is_some() && stamp(it) == built)?;
        Some((saved.call.unit()?, saved.call, product))
    });
    let (unit, call, product) = found.ok_or_else(|| {
        let (file, folder) = (file.display(), target_folder.display());
        Error::Project(format!("it is not known how {file} was compiled; remove {folder} and try again"))
    })?;

    let _lock = unit.lock()?;
    let results = unit.stem.with_extension("memlens-probed");
    let folder = results.join(digest((built, request)));
    let record = folder.join("result.json");
    let is_whole = |known: &Replayed| known.file.as_deref().is_none_or(Path::exists);
    if let Some(known) = read_json(&record).filter(is_whole) {
        return Ok(known);
    }
    remove_oldest(&results);
    fs::create_dir_all(&folder)?;
    let replayed = match rust::with_parser_stack(|| call.compile(&unit, request, Some(&folder)))? {
        None => Replayed::default(),
        Some(attempt) if attempt.output.status.success() => {
            Replayed { file: product.file_name().map(|name| folder.join(name)), described: attempt.described }
        }
        Some(attempt) => {
            let command = format!("rustc --crate-name {name}");
            return Err(Error::Rejected { command, diagnostics: attempt.diagnostics() });
        }
    };
    write_json(&record, &replayed)?;
    Ok(replayed)
}

fn calls_of(name: &str, target_folder: &Path) -> PathBuf {
    target_folder.join("calls").join(name)
}

/// What tells one build of a file from another.
fn stamp(file: &Path) -> Option<(SystemTime, u64)> {
    let metadata = fs::metadata(file).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn remove_oldest(results: &Path) {
    let mut folders: Vec<_> =
        fs::read_dir(results).into_iter().flatten().flatten().map(|it| it.path()).collect();
    folders.sort_by_cached_key(|folder| Reverse(stamp(folder)));
    for folder in folders.into_iter().skip(KEPT_RESULTS) {
        let _ = fs::remove_dir_all(folder);
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::write(path, serde_json::to_vec(value)?)
}
