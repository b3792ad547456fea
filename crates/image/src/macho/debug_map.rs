//! The debug map: Apple's linkers leave DWARF in the objects, and list where each one's symbols went.
//!
//! A symbol takes along the bytes up to the next, so those stretches are the way from an object's addresses
//! to the program's. An object that has changed since is refused: its DWARF describes other code.

use std::collections::HashMap;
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
    symbols: Vec<(&'s [u8], Address)>,
}

/// The archives that have been read, by path.
type Archives<'s> = HashMap<PathBuf, Vec<Entry<'s>>>;

impl<'s> Image<'s> {
    /// The objects that hold a Mach-O program's debug info until a dSYM is made, if it lists any.
    pub fn debug_map(&self) -> Option<Members<'s>> {
        let Format::MachO(file) = &*self.format else { return None };
        let (mut members, mut archives) = (Members::default(), Archives::new());
        for listed in file.listed_objects() {
            match listed.open(self, &mut archives) {
                Ok((image, moves)) => members.usable.push(Member { name: listed.name.into(), image, moves }),
                Err(cause) => members.refused.push(Error { path: listed.name.into(), cause }),
            }
        }
        (!members.usable.is_empty() || !members.refused.is_empty()).then_some(members)
    }
}

impl<'s> MachO<'s> {
    fn listed_objects(&self) -> Vec<Listed<'s>> {
        let (mut objects, mut globals) = (Vec::<Listed>::new(), None);
        for raw in self.symbols {
            let (name, value) = (self.raw_name(raw), raw.n_value(LE));
            let address = match raw.stab() {
                Some(macho::N_OSO) => {
                    objects.push(Listed { name: text(name).into_owned(), date: value, symbols: Vec::new() });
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

    /// Where this object's bytes went. Fails with the name of a symbol that it no longer has.
    fn moves(&self, listed: &[(&'s [u8], Address)]) -> Result<Moves, &'s [u8]> {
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
        let beside = |tail: &Path| program.path().with_file_name(tail);
        let places =
            [stated.to_owned(), beside(stated), beside(stated.file_name().unwrap_or_default().as_ref())];
        let path = places.iter().find(|path| store.has(path)).ok_or(Cause::MissingObject)?;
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
        if !archives.contains_key(path) {
            let bytes = universal::slice_like(store.map(path)?, program)?;
            archives.insert(path.clone(), archive::entries(bytes)?);
        }
        // Members may share a name.
        let mut outcome = Err(stale("the archive no longer has this member"));
        for entry in archives[path].iter().filter(|entry| entry.name == member) {
            let open = |()| entry.open(store, path).map_err(|error| error.cause);
            outcome = outcome.or_else(|_| self.place(check_date(entry.date).and_then(open)?, program));
        }
        outcome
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
