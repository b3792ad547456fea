//! Finds the files that hold an image's debug info.
//!
//! Each search tries the places that gdb tries, and takes the first file that proves to belong to
//! the same build.

use std::path::{Component, Path, PathBuf};

use memlens_model::Endian;

use crate::bytes::{c_string, text};
use crate::{Cause, Error, Image, debuginfod};

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// The name and the checksum in a `.gnu_debuglink` section.
pub(crate) fn debug_link(section: &[u8], endian: Endian) -> Option<(String, u32)> {
    let name = c_string(section, 0);
    let checksum = section.get((name.len() + 1).next_multiple_of(4)..)?.get(..4)?;
    Some((text(name).into_owned(), endian.number(checksum) as u32))
}

pub(crate) fn separate_debug_file<'s>(image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
    let link = image.container().debug_link();
    let mut places: Vec<_> = image.build_id().and_then(place_by_id).into_iter().collect();
    let real = real_path(image.path());
    if let Some((name, _)) = &link {
        for folder in [image.path(), &real].into_iter().filter_map(Path::parent) {
            places.extend([folder.join(name), folder.join(".debug").join(name)]);
        }
        let relative = real.components().filter(|part| matches!(part, Component::Normal(_)));
        places.push(Path::new(DEBUG_ROOT).join(relative.collect::<PathBuf>()).with_file_name(name));
    }
    let verify = |found: &Image| match (image.build_id(), found.build_id(), &link) {
        (Some(wanted), Some(id), _) => same_id(wanted, id),
        (_, _, Some((_, checksum))) if crc32fast::hash(found.bytes()) == *checksum => Ok(()),
        _ => Err("is from another build: its checksum differs".to_owned()),
    };
    let name = link.as_ref().map_or("a separate file", |(name, _)| name);
    match search_with_id(image, name, (places, image.build_id()), verify) {
        Ok(found) => Ok(Some(found)),
        // Nearly every file has a build ID, which does not promise that debug info exists.
        Err(Error { cause: Cause::MissingCompanion { mismatched, .. }, .. })
            if link.is_none() && mismatched.is_empty() =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn supplementary_file<'s>(image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
    let Some(link) = SharedLink::of(image)?.filter(|link| !link.name.is_empty()) else { return Ok(None) };
    let real = real_path(image.path());
    let mut places = vec![real.with_file_name(&link.name), image.path().with_file_name(&link.name)];
    places.extend(place_by_id(link.id));
    // An unpacked debug package keeps its absolute links, which then start at another root.
    if let Ok(inside) = Path::new(&link.name).strip_prefix(DEBUG_ROOT) {
        let roots = real.ancestors().filter(|folder| folder.ends_with(&DEBUG_ROOT[1..]));
        places.extend(roots.map(|root| root.join(inside)));
    }
    places.extend(Path::new(&link.name).file_name().map(|name| real.with_file_name(name)));
    let verify = |found: &Image| {
        let own = SharedLink::of(found).ok().flatten().map(|own| own.id);
        same_id(link.id, own.or(found.build_id()).unwrap_or_default())
    };
    search_with_id(image, &link.name, (places, Some(link.id)), verify).map(Some)
}

/// The name and ID of a supplementary file. In DWARF 5 that file has one too, without a name.
struct SharedLink<'s> {
    name: String,
    id: &'s [u8],
}

impl<'s> SharedLink<'s> {
    fn of(image: &Image<'s>) -> Result<Option<Self>, Error> {
        let split = |bytes: &'s [u8]| {
            let end = bytes.iter().position(|&byte| byte == 0)?;
            Some(Self { name: String::from_utf8_lossy(&bytes[..end]).into_owned(), id: &bytes[end + 1..] })
        };
        // DWARF 5 puts a version and a flag before the name, and a length before the ID.
        let standard = image.debug_section(".debug_sup")?.get(3..).and_then(split);
        Ok(match standard {
            Some(link) => Some(Self { id: link.id.get(1..).unwrap_or_default(), ..link }),
            None => split(image.debug_section(".gnu_debugaltlink")?),
        })
    }
}

pub(crate) fn search<'s>(
    image: &Image<'s>,
    name: &str,
    places: Vec<PathBuf>,
    verify: impl Fn(&Image) -> Result<(), String>,
) -> Result<Image<'s>, Error> {
    search_with_id(image, name, (places, None), verify)
}

/// After the places, debuginfod is asked for the file that has this build ID.
fn search_with_id<'s>(
    image: &Image<'s>,
    name: &str,
    (places, id): (Vec<PathBuf>, Option<&[u8]>),
    verify: impl Fn(&Image) -> Result<(), String>,
) -> Result<Image<'s>, Error> {
    let mut seen = vec![real_path(image.path())];
    let (mut looked, mut mismatched) = (Vec::new(), Vec::new());
    let served = std::iter::once_with(|| debuginfod::debug_file(image.store(), id?).transpose()).flatten();
    for place in places.into_iter().map(Ok).chain(served) {
        let place = place.map_err(|trouble| {
            Cause::Unfetched([&mismatched[..], &[trouble]].concat().join("; ")).of(image.path())
        })?;
        let real = real_path(&place);
        if seen.contains(&real) {
            continue;
        }
        seen.push(real);
        if !image.store().has(&place) {
            looked.push(place);
            continue;
        }
        match image.open_companion(&place).map(|found| (verify(&found), found)) {
            Ok((Ok(()), found)) => return Ok(found),
            Ok((Err(reason), _)) => mismatched.push(format!("{} {reason}", place.display())),
            Err(error) => mismatched.push(error.to_string()),
        }
    }
    let servers = if mismatched.is_empty() { debuginfod::miss(image.store(), id) } else { String::new() };
    Err(Cause::MissingCompanion { name: name.to_owned(), looked, mismatched, servers }.of(image.path()))
}

/// A path without links, or where it leads nowhere at least an absolute one.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

fn place_by_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(1)?;
    Some(format!("{DEBUG_ROOT}/.build-id/{}/{}.debug", hex(first), hex(rest)).into())
}

pub(crate) fn same_id(wanted: &[u8], found: &[u8]) -> Result<(), String> {
    if wanted == found {
        return Ok(());
    }
    Err(format!("is from another build: its ID is {}, not {}", hex(found), hex(wanted)))
}

/// A build ID as tools print it.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
