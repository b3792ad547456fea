//! Several files as one: a static library, an rlib, or a list of paths.
//!
//! Each member is an image of its own. The members that are objects are laid out one after another, and
//! `joined` then answers for them all, as if a linker had kept everything.

mod joined;
mod names;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use memlens_model::{Address, Target};
use object::read::archive::ArchiveFile;

use crate::bytes::{require, text};
use crate::container::Format;
use crate::limits::{self, Limit, Names};
use crate::placement::{GAP, OBJECT_BASE, aligned};
use crate::{Cause, Error, Image, Moves, Store, foreign, real_path};

/// What every member's addresses move by a multiple of, so that AArch64's pages stay whole.
const PAGE: u64 = 0x1000;

/// One file among several.
#[derive(Clone)]
pub struct Member<'s> {
    /// The name that people know it by.
    pub name: Arc<str>,
    /// The file itself, with its own addresses.
    pub image: Image<'s>,
    /// Where its addresses are in the whole. A linked file keeps none there, and adds only its types.
    pub moves: Moves,
    /// In an archive, where its thread-locals start in the block of them all.
    pub thread_offset: Option<u64>,
}

impl<'s> Member<'s> {
    /// The file that has its debug info, if any has.
    pub fn debug_holder(&self) -> Image<'s> {
        self.image.debug_file().unwrap_or_else(|| self.image.clone())
    }
}

/// The files that make up a whole, and those that cannot be used.
#[derive(Clone, Default)]
pub struct Members<'s> {
    /// In the order that the whole lists them.
    pub usable: Vec<Member<'s>>,
    /// Why each other one was left out.
    pub refused: Vec<Error>,
}

pub(crate) struct Archive<'s> {
    target: Target,
    pub(crate) members: Members<'s>,
}

/// A member that has not been read yet.
pub(crate) struct Entry<'s> {
    pub(crate) name: String,
    /// When its file was last changed, in seconds; 0 if the archive does not say.
    pub(crate) date: u64,
    /// Unless the archive is thin.
    bytes: Option<&'s [u8]>,
}

pub(crate) fn recognises(data: &[u8]) -> bool {
    data.starts_with(&object::archive::MAGIC) || data.starts_with(&object::archive::THIN_MAGIC)
}

pub(crate) fn entries(data: &[u8]) -> Result<Vec<Entry<'_>>, Cause> {
    let (mut entries, mut names) = (Vec::new(), Names::of(data));
    let archive = ArchiveFile::parse(data).map_err(|error| unreadable(data, error))?;
    for member in archive.members() {
        let member = member.map_err(|error| unreadable(data, error))?;
        limits::MEMBERS.check(entries.len() + 1)?;
        let (offset, size) = member.file_range();
        entries.push(Entry {
            name: text(names.add(member.name())?).into_owned(),
            date: member.date().unwrap_or(0),
            bytes: (!member.is_thin()).then(|| require(data, offset, size)).transpose()?,
        });
    }
    Ok(entries)
}

/// GNU ar names a member of an archive in a thin one `/NAME:OFFSET`, which the `object` crate takes for damage.
fn unreadable(data: &[u8], error: object::Error) -> Cause {
    let is_nested =
        |at: usize| data[at + 2..].iter().take(15).find(|byte| !byte.is_ascii_digit()) == Some(&b':');
    let is_thin = data.starts_with(&object::archive::THIN_MAGIC);
    if is_thin && memchr::memmem::find_iter(data, b"\n/").any(is_nested) {
        return Cause::Unsupported(
            "this thin archive holds another archive; give that, or add its objects instead",
        );
    }
    error.into()
}

impl<'s> Entry<'s> {
    /// Reads its headers. An archive inside an archive is refused: a thin one could hold itself.
    pub(crate) fn open(&self, store: &'s Store, archive: &Path) -> Result<Image<'s>, Error> {
        let (path, bytes) = match self.bytes {
            Some(bytes) => (format!("{}({})", archive.display(), self.name).into(), bytes),
            None => {
                let path = archive.parent().unwrap_or(archive).join(&self.name);
                let bytes = store.map(&path).map_err(|cause| cause.of(&path))?;
                (path, bytes)
            }
        };
        if recognises(bytes) {
            return Err(Cause::Unsupported("this is an archive inside an archive; unpack it first").of(&path));
        }
        Image::of_bytes(store, path, bytes)
    }
}

impl<'s> Archive<'s> {
    pub(crate) fn parse(store: &'s Store, path: &Path, data: &'s [u8]) -> Result<Self, Cause> {
        let (mut entries, mut files) = (entries(data)?, HashSet::new());
        // A thin archive can name one file any number of times.
        entries.retain(|entry| {
            entry.bytes.is_some() || files.insert(real_path(&path.with_file_name(&entry.name)))
        });
        let opened = entries
            .iter()
            .zip(names::shown(&entries))
            .map(|(entry, name)| Ok((name, entry.open(store, path)?)));
        // Archives also carry notes and metadata, which no linker reads.
        let is_no_program = |error: &Error| match error.cause {
            Cause::Foreign(kind) => !kind.is_some_and(foreign::is_code),
            _ => false,
        };
        Self::of(opened.filter(|member| !member.as_ref().is_err_and(is_no_program)), Vec::new())
    }

    /// The files at some paths, each with its name. An archive among them gives its members.
    pub(crate) fn of_files(store: &'s Store, paths: &[(String, &Path)]) -> Result<Self, Error> {
        let (mut files, mut refused) = (Vec::new(), Vec::new());
        for (name, path) in paths {
            let image = Image::open(store, path)?;
            match image.members() {
                Some(inner) => {
                    let named =
                        |each: &Member<'s>| Ok((format!("{name}({})", each.name), each.image.clone()));
                    files.extend(inner.usable.iter().map(named));
                    refused.extend_from_slice(&inner.refused);
                }
                None => files.push(Ok((name.clone(), image))),
            }
        }
        Self::of(files, refused)
            .map_err(|cause| cause.of(paths.first().map_or(Path::new(""), |(_, path)| path)))
    }

    fn of(
        files: impl IntoIterator<Item = Result<(String, Image<'s>), Error>>,
        refused: Vec<Error>,
    ) -> Result<Self, Cause> {
        let mut members = Members { usable: Vec::new(), refused };
        let (mut next, mut thread_block) = (OBJECT_BASE, None);
        for file in files {
            let placed = file.and_then(|(name, image)| {
                // An object from assembly need not say where floats are passed.
                let machine = |image: &Image| Target { float_argument_size: 0, ..image.target() };
                if members.usable.first().is_some_and(|first| machine(&first.image) != machine(&image)) {
                    return Err(
                        Cause::Unsupported("it is for another target than the first member").of(image.path())
                    );
                }
                let (moves, threads) = place(&image, &mut next)?;
                let thread_offset = threads.and_then(|own| own.offset_from(*thread_block.get_or_insert(own)));
                Ok(Member { name: name.into(), moves, thread_offset, image })
            });
            match placed {
                Ok(member) => members.usable.push(member),
                Err(error) => members.refused.push(error),
            }
        }
        let inflated = |member: &Member| {
            if let Format::Elf(file) = &*member.image.format { file.inflated_size } else { 0 }
        };
        let size = members.usable.iter().map(|member| member.image.bytes().len()).sum();
        Limit::inflated(size).check(members.usable.iter().map(inflated).sum::<u64>())?;
        // An rlib's metadata is wrapped in an object, which is no reason to go on.
        match (members.usable.iter().find(|each| !each.name.ends_with(".rmeta")), members.refused.first()) {
            (None, Some(error)) => Err(Cause::NoMembers(Some(error.to_string()))),
            _ => {
                let targets = members.usable.iter().map(|member| member.image.target());
                let target =
                    targets.max_by_key(|each| each.float_argument_size).ok_or(Cause::NoMembers(None))?;
                Ok(Self { target, members })
            }
        }
    }
}

/// Gives an object the addresses from `next` on. Also tells where its thread-locals then start.
fn place(image: &Image, next: &mut u64) -> Result<(Moves, Option<Address>), Error> {
    let binary = match image.is_object().then(|| image.binary()) {
        Some(Ok(binary)) => binary,
        None | Some(Err(Error { cause: Cause::OnlyBytecode, .. })) => return Ok(Default::default()),
        Some(Err(error)) => return Err(error),
    };
    let end = binary.sections.iter().map(|section| section.end().0).max().unwrap_or(0).max(OBJECT_BASE);
    let end = end.saturating_add(GAP);
    let after = next.checked_add(end - OBJECT_BASE).filter(|after| *after < 1 << 62);
    let after =
        after.ok_or_else(|| Cause::Damaged("its sections fill all memory".into()).of(image.path()))?;
    let start = std::mem::replace(next, aligned(after, PAGE));
    let moves = Moves::new([(Address(OBJECT_BASE)..Address(end), Address(start))]);
    let threads = binary.thread_block().and_then(|block| moves.address(block));
    Ok((moves, threads))
}
