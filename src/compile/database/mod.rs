//! Takes a C or C++ file's compiler and flags from `compile_commands.json`.
//!
//! A file that is not listed, as a header never is, borrows from the source that is most like it.

mod command;
mod response;

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use memlens_image::real_path;
use serde::Deserialize;

use self::command::Invocation;
use super::{Error, Language, Request, language_of, read_text};
use crate::files;

const FILE_NAME: &str = "compile_commands.json";

/// The most that the file may have.
const MAX_SIZE: u64 = 1 << 30;

/// How many of the nearest sources are read to find one that includes a header.
const MAX_SOURCES_READ: usize = 200;

/// Where a file's flags come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Database {
    /// The first one in a folder around the file, or in a build folder there.
    #[default]
    Nearest,
    /// This file, or the one in this folder.
    At(PathBuf),
    /// Only from the user.
    Ignored,
}

#[derive(Deserialize)]
struct Entry<'t> {
    #[serde(borrow)]
    directory: Cow<'t, str>,
    #[serde(borrow)]
    file: Cow<'t, str>,
    /// These two are the bulk of the text, and only one entry's are needed.
    #[serde(borrow)]
    command: Option<&'t serde_json::value::RawValue>,
    #[serde(borrow)]
    arguments: Option<&'t serde_json::value::RawValue>,
}

/// The request with the project's settings under the user's own, and a phrase that says where they are from.
///
/// A header may be in either of `languages`, and then gets settings for each, the likeliest first.
pub(super) fn apply(
    request: &Request,
    file: &Path,
    languages: &[Language],
) -> Result<Vec<(Request, String)>, Error> {
    let target = fs::canonicalize(file).map_err(|source| Error::Read { path: file.to_owned(), source })?;
    // A link belongs to the project that it is in, before the one that it leads to.
    let link =
        real_path(&Path::new(".").join(file).with_file_name("")).join(file.file_name().unwrap_or_default());
    let mut around = link.ancestors().skip(1).chain(target.ancestors().skip(1).filter(|_| link != target));
    let (path, project) = match &request.database {
        Database::Ignored => return Ok(Vec::new()),
        Database::At(path) if path.is_dir() => (path.join(FILE_NAME), None),
        Database::At(path) => (path.clone(), None),
        Database::Nearest => match around.find_map(|up| Some((find_in(up)?, Some(up)))) {
            Some(found) => found,
            None => return Ok(Vec::new()),
        },
    };
    let unusable = |cause: String| Error::Database { path: shown(&path), cause };
    let text = files::read_text(&path, MAX_SIZE).map_err(|it| unusable(it.to_string()))?;
    let entries: Vec<Entry> = serde_json::from_str(&text).map_err(|it| unusable(it.to_string()))?;
    let base = path.parent().unwrap_or(&path);
    let sources = entries.iter().map(|entry| (entry, base.join(&*entry.directory).join(&*entry.file)));
    let settings = |(entry, source): (&Entry, PathBuf)| {
        let invocation = Invocation::parse(entry, &base.join(&*entry.directory)).map_err(unusable)?;
        let (mut request, is_listed) = (request.clone(), real_path(&source) == target);
        let language = invocation.language(&source).filter(|_| is_either(&link) || is_listed);
        request.language = request.language.or(language);
        invocation.apply(&mut request, project).map_err(unusable)?;
        let borrowed = if is_listed { String::new() } else { format!(" for {}", shown(&source).display()) };
        Ok::<_, Error>((request, format!(", as {} says{borrowed}", shown(&path).display())))
    };
    let mut all = closest(sources.collect(), (&link, &target), languages).into_iter().map(settings);
    // Only the likeliest has to be usable.
    Ok(all.next().transpose()?.into_iter().chain(all.flatten()).collect())
}

/// Whether a file's name leaves open if it is C or C++.
fn is_either(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "h")
}

fn find_in(folder: &Path) -> Option<PathBuf> {
    let is_build = |name: &str| name.starts_with("build") || name.starts_with("cmake-build") || name == "out";
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut builds: Vec<_> =
        entries.filter(|it| it.file_name().to_str().is_some_and(is_build)).map(|it| it.path()).collect();
    builds.sort();
    [folder.to_owned()].into_iter().chain(builds).map(|it| it.join(FILE_NAME)).find(|path| path.is_file())
}

/// The entry for a file, or else the nearest that includes it, or else the nearest in each of its languages.
fn closest<'e>(
    mut sources: Vec<(&'e Entry, PathBuf)>,
    (file, target): (&Path, &Path),
    languages: &[Language],
) -> Vec<(&'e Entry<'e>, PathBuf)> {
    let is_file = |path: &Path| {
        [file.file_name(), target.file_name()].contains(&path.file_name()) && real_path(path) == target
    };
    if let Some(listed) = sources.iter().find(|(_, path)| is_file(path)) {
        return vec![listed.clone()];
    }
    sources.retain(|(_, path)| {
        language_of(path).is_some_and(|it| is_either(file) || Some(it) == language_of(file))
    });
    sources.sort_by_cached_key(|(_, path)| {
        let shared = path.iter().zip(file).take_while(|(a, b)| a == b).count();
        (path.file_stem() != file.file_stem(), usize::MAX - shared)
    });
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let names_it =
        |line: &str| line.contains("include") && line.split(['"', '<', '>', '/']).any(|word| word == name);
    let includes = |(_, path): &&(_, PathBuf)| read_text(path).is_ok_and(|text| text.lines().any(names_it));
    if let Some(includer) = sources.iter().take(MAX_SOURCES_READ).find(includes) {
        return vec![includer.clone()];
    }
    let nearest_in = |&language| sources.iter().find(|(_, path)| language_of(path) == Some(language));
    let nearest: Vec<_> = languages.iter().filter_map(nearest_in).cloned().collect();
    if nearest.is_empty() { sources.into_iter().take(1).collect() } else { nearest }
}

/// A path as short as it can be said from the current folder.
fn shown(path: &Path) -> PathBuf {
    let (path, here) = (real_path(path), real_path(Path::new(".")));
    match path.strip_prefix(&here) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
        Ok(inside) => super::tool::path_argument(inside),
        Err(_) => path,
    }
}
