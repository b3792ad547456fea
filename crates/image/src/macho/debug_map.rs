//! The debug map: Apple's linkers leave DWARF in the objects, and list where each one's symbols went.
//!
//! A symbol takes along the bytes up to the next, so those stretches are the way from an object's addresses
//! to the program's. An object that has changed since is refused: its DWARF describes other code.

use std::collections::{HashMap, hash_map};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use memlens_model::Address;
use object::read::macho::Nlist as _;
use object::{LittleEndian as LE, macho};

use super::{MachO, universal};
use crate::archive::{self, Entry};
use crate::bytes::text;
use crate::container::Format;
use crate::{Cause, Error, Image, Member, Members, Moves};

/// What the map says of one object.
struct Listed<'s> {
    /// Its path, or `archive(member)`.
    name: String,
    /// When it was last changed, in seconds; 0 if the linker was told to leave that out.
    date: u64,
    /// The source that it was compiled from.
    source: PathBuf,
    symbols: Vec<(&'s [u8], Address)>,
    /// The size of each function, by its address in the program.
    sizes: HashMap<Address, u64>,
}

/// The archives that have been read, by path, without those namesakes that have been used.
type Archives<'s> = HashMap<PathBuf, Vec<Entry<'s>>>;

impl<'s> Image<'s> {
    /// The objects that hold a Mach-O program's debug info until a dSYM is made, if it lists any.
    pub fn debug_map(&self) -> Option<Members<'s>> {
        let Format::MachO(file) = &*self.format else { return None };
        let (mut members, mut archives) = (Members::default(), Archives::new());
        for listed in file.listed_objects() {
            match listed.open(self, &mut archives) {
                Ok((image, moves)) => members.usable.push(Member {
                    name: listed.name.into(),
                    image,
                    moves,
                    thread_offset: None,
                }),
                Err(cause) => members.refused.push(Error { path: listed.name.into(), cause }),
            }
        }
        (!members.usable.is_empty() || !members.refused.is_empty()).then_some(members)
    }
}

impl<'s> MachO<'s> {
    fn listed_objects(&self) -> Vec<Listed<'s>> {
        let (mut objects, mut globals) = (Vec::<Listed>::new(), None);
        let mut source = PathBuf::new();
        for raw in self.symbols {
            let (name, value) = (self.raw_name(raw), raw.n_value(LE));
            let address = match raw.stab() {
                // ld64 states the folder and the file apart.
                Some(macho::N_SO) if !name.is_empty() => {
                    source.push(&*text(name));
                    None
                }
                Some(macho::N_OSO) => {
                    let (name, source) = (text(name).into_owned(), std::mem::take(&mut source));
                    objects.push(Listed {
                        name,
                        date: value,
                        source,
                        symbols: Vec::new(),
                        sizes: HashMap::new(),
                    });
                    None
                }
                Some(macho::N_FUN) if name.is_empty() => {
                    if let Some(object) = objects.last_mut() {
                        object.sizes.extend(object.symbols.last().map(|&(_, start)| (start, value)));
                    }
                    None
                }
                Some(macho::N_FUN | macho::N_STSYM) if !name.is_empty() => Some(Address(value)),
                // ld64 leaves a global's address to the ordinary symbol.
                Some(macho::N_GSYM) if value == 0 => {
                    let by_name = || {
                        let external = self
                            .defined()
                            .filter(|(raw, ..)| raw.n_type().0 & (macho::N_EXT.0 | macho::N_PEXT.0) != 0);
                        external
                            .map(|(raw, _, address)| (self.raw_name(raw), address))
                            .collect::<HashMap<_, _>>()
                    };
                    globals.get_or_insert_with(by_name).get(name).copied()
                }
                Some(macho::N_GSYM) => Some(Address(value)),
                _ => None,
            };
            if let Some((object, address)) = objects.last_mut().zip(address) {
                object.symbols.push((name, address));
            }
        }
        objects
    }

    /// The bytes that each symbol takes along.
    fn stretches(&self) -> HashMap<&'s [u8], Range<Address>> {
        let mut starts: Vec<_> = self.defined().map(|(.., address)| address).collect();
        starts.sort_unstable();
        let mut stretches = HashMap::new();
        for (raw, home, start) in self.defined() {
            let next = starts.get(starts.partition_point(|other| *other <= start));
            stretches
                .insert(self.raw_name(raw), start..next.map_or(home.end(), |next| home.end().min(*next)));
        }
        for (&index, &start) in &self.commons {
            let raw = &self.symbols[index];
            stretches.insert(self.raw_name(raw), start..start.plus(raw.n_value(LE)));
        }
        stretches
    }

    /// Where this object's bytes went. Fails with the name of a symbol that it no longer has.
    fn moves(&self, listed: &[(&'s [u8], Address)]) -> Result<Moves, &'s [u8]> {
        let stretches = self.stretches();
        let moved = listed.iter().map(|&(name, to)| Ok((stretches.get(name).ok_or(name)?.clone(), to)));
        Ok(Moves::new(moved.collect::<Result<Vec<_>, &[u8]>>()?))
    }
}

impl<'s> Listed<'s> {
    fn open(&self, program: &Image<'s>, archives: &mut Archives<'s>) -> Result<(Image<'s>, Moves), Cause> {
        let store = program.store();
        let whole = self.name.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
        let stated = Path::new(whole.map_or(&*self.name, |(archive, _)| archive));
        // A build folder may have been moved, and `-oso_prefix` makes paths relative.
        let tails =
            (0..stated.iter().count()).map(|skipped| stated.iter().skip(skipped).collect::<PathBuf>());
        let mut places =
            std::iter::once(stated.to_owned()).chain(tails.map(|tail| program.path().with_file_name(tail)));
        let path = &places.find(|path| store.has(path)).ok_or(Cause::MissingObject)?;
        let stale = |how: &str| Cause::StaleObject(how.to_owned());
        if self.date == 0 && changed(path).zip(changed(program.path())).is_some_and(|(own, link)| own > link)
        {
            return Err(stale("it is newer than the program"));
        }
        let check_date = |date: u64| match self.date {
            stated if stated == 0 || stated == date => Ok(()),
            stated => Err(stale(&format!("its time stamp is {date}, not {stated}"))),
        };
        let Some((_, member)) = whole else {
            let seconds = changed(path).and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            check_date(seconds.map_or(self.date, |since| since.as_secs()))?;
            return self.place(program.open_companion(path).map_err(|error| error.cause)?, program);
        };
        let entries = match archives.entry(path.clone()) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => {
                new.insert(archive::entries(universal::slice_like(store.map(path)?, program)?)?)
            }
        };
        // Members may share a name.
        let (mut fitting, mut refusal) = (Vec::new(), stale("the archive no longer has this member"));
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.name == member) {
            let open = |()| entry.open(store, path).map_err(|error| error.cause);
            match check_date(entry.date).and_then(open).and_then(|image| self.place(image, program)) {
                Ok((image, moves)) => fitting.push((index, image, moves)),
                Err(cause) => refusal = cause,
            }
        }
        for is_like in [Self::has_source, Self::has_sizes] {
            if fitting.len() > 1 && fitting.iter().any(|(_, image, _)| is_like(self, image)) {
                fitting.retain(|(_, image, _)| is_like(self, image));
            }
        }
        // One object may have been added twice.
        let dwarf =
            |image: &Image<'s>| [".debug_info", ".debug_str"].map(|name| image.debug_section(name).ok());
        fitting.dedup_by_key(|(_, image, _)| dwarf(image));
        if fitting.len() > 1 {
            return Err(Cause::AmbiguousMember);
        }
        let (index, image, moves) = fitting.pop().ok_or(refusal)?;
        // An object of several units may be listed once for each.
        if entries.iter().filter(|entry| entry.name == member).count() > 1 {
            entries.remove(index);
        }
        Ok((image, moves))
    }

    /// Whether an object's DWARF has a folder and a file name that make up the source's path.
    fn has_source(&self, image: &Image) -> bool {
        let strings = image.debug_section(".debug_str").unwrap_or_default();
        let paths = || strings.split(|&byte| byte == 0).map(|each| PathBuf::from(&*text(each)));
        let file = paths().find(|path| path.file_name() == self.source.file_name());
        file.is_some_and(|file| paths().any(|folder| folder.join(&file) == self.source))
    }

    /// Whether an object's functions have the listed sizes.
    fn has_sizes(&self, image: &Image) -> bool {
        let Format::MachO(object) = &*image.format else { return false };
        let stretches = object.stretches();
        self.symbols.iter().all(|(name, address)| {
            let known = stretches.get(name).zip(self.sizes.get(address));
            known.is_none_or(|(own, size)| own.start.plus(*size) == own.end)
        })
    }

    fn place(&self, image: Image<'s>, program: &Image) -> Result<(Image<'s>, Moves), Cause> {
        let moves = match &*image.format {
            Format::MachO(object) if object.is_object() && object.target == program.target() => {
                object.moves(&self.symbols).map_err(|name| format!("it no longer defines {}", text(name)))
            }
            _ => Err("it is no longer an object for this target".to_owned()),
        };
        Ok((image, moves.map_err(Cause::StaleObject)?))
    }
}

fn changed(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}
