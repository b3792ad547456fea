//! A running process on x86-64 Linux, held still for as long as it is looked at.
//!
//! Nothing is written to its memory. `hold` stops its threads and lets them go as they were.

mod hold;

use std::cell::RefCell;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use foldhash::HashMap;
use memlens_model::{Arch, Backing, Memory, Module, Process, Region, RunAddress, Snapshot, Target};

use self::hold::Hold;
use crate::format::{PAGE_SIZE, by_page};
use crate::record::observe::maps;
use crate::{kernel, modules};

/// How many pages are kept, because values are read a few bytes at a time.
const KEPT_PAGES: usize = 4096;

/// Why a process cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It does not exist, or has ended.
    #[error("there is no running process {0}")]
    Absent(u32),
    /// It may not be traced, for the reason given.
    #[error("process {0} may not be traced: {1}")]
    Forbidden(u32, String),
    /// No thread of it would stop.
    #[error("process {0} does not stop: it is waiting in the kernel")]
    Unstoppable(u32),
    /// It is not a 64-bit program, or is a part of the kernel.
    #[error("process {0} is not a 64-bit program")]
    Unsupported(u32),
    /// The system failed.
    #[error("process {0}: {1}")]
    Io(u32, io::Error),
}

/// A process that stays stopped until this is dropped.
pub struct Live {
    folder: PathBuf,
    memory: Pages,
    snapshot: Snapshot,
    /// The threads that did not stop, and so are not in the snapshot.
    pub unstopped: Vec<u32>,
    _hold: Hold,
}

struct Pages {
    file: File,
    kept: RefCell<HashMap<u64, Option<Box<[u8]>>>>,
}

impl Live {
    /// Stops a process.
    pub fn attach(pid: u32) -> Result<Self, Error> {
        let (hold, threads, unstopped) = Hold::take(pid)?;
        // The first thread may have ended, and then its folder tells nothing.
        let folder =
            PathBuf::from(format!("/proc/{pid}/task/{}", threads.first().ok_or(Error::Unstoppable(pid))?.id));
        let failed = |error| Error::Io(pid, error);
        let read = |name| fs::read(folder.join(name)).map_err(failed);
        let memory =
            Pages { file: File::open(folder.join("mem")).map_err(failed)?, kept: RefCell::default() };
        let regions: Vec<_> = maps::open(threads[0].id)
            .and_then(|file| maps::read(&file))
            .map_err(failed)?
            .iter()
            .map(region)
            .collect();
        let mut found = modules::find(&regions, &memory, |_| None);
        let entry = kernel::auxiliary(&read("auxv")?, kernel::AT_ENTRY);
        entry
            .and_then(|entry| modules::put_program_first(&mut found, entry))
            .ok_or(Error::Unsupported(pid))?;
        let environment = environment(&String::from_utf8_lossy(&read("stat")?));
        let target = Target::new(Arch::X86_64, 8);
        let snapshot =
            Snapshot { target, threads, regions, modules: found, blocks: None, environment, fault: None };
        Ok(Self { folder, memory, snapshot, unstopped, _hold: hold })
    }

    /// Where a module's file may be, best first. Its path may by now be another file's, or be inside a container.
    pub fn places_of(&self, module: &Module) -> Vec<PathBuf> {
        let first = self.snapshot.regions.iter().find(|region| region.range.start == module.range.start);
        let mapped =
            first.map(|first| format!("../../map_files/{:x}-{:x}", first.range.start.0, first.range.end.0));
        let program = (Some(module) == self.snapshot.modules.first()).then(|| "exe".to_owned());
        program
            .into_iter()
            .chain(mapped)
            .chain([format!("root{}", module.path)])
            .map(|name| self.folder.join(name))
            .collect()
    }
}

/// A mapping, with the path that its file had when it was mapped.
fn region(listed: &maps::Listed) -> Region {
    let mut region = Region::from(&listed.mapping);
    if let Backing::File { path, .. } = &mut region.backing {
        path.truncate(path.strip_suffix(kernel::DELETED).unwrap_or(path).len());
    }
    region
}

/// Fields 50 and 51 of `/proc/PID/stat`, whose second field is a name in brackets.
fn environment(stat: &str) -> Option<std::ops::Range<RunAddress>> {
    let mut fields =
        stat.rsplit_once(") ")?.1.split(' ').skip(47).map(|field| field.parse().ok().map(RunAddress));
    Some(fields.next()??..fields.next()??)
}

impl Memory for Pages {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let mut kept = self.kept.borrow_mut();
        if kept.len() > KEPT_PAGES {
            kept.clear();
        }
        by_page(address, buffer.len()).all(|(number, within, part)| {
            let page = kept.entry(number).or_insert_with(|| {
                let mut page = vec![0; PAGE_SIZE as usize];
                self.file.read_exact_at(&mut page, number * PAGE_SIZE).ok().map(|()| page.into())
            });
            page.as_ref().map(|page| buffer[part].copy_from_slice(&page[within])).is_some()
        })
    }
}

impl Memory for Live {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        // A read just below a stack would make it grow, and a read of a device's memory may set the device going.
        let regions = &self.snapshot.regions;
        let is_plain = |address: u64| {
            regions.get(regions.partition_point(|region| region.range.end.0 <= address)).is_some_and(
                |region| {
                    let is_device =
                        matches!(&region.backing, Backing::File { path, .. } if kernel::is_device(path));
                    region.range.start.0 <= address && !is_device
                },
            )
        };
        by_page(address, buffer.len()).all(|(page, ..)| is_plain(page * PAGE_SIZE))
            && self.memory.read(address, buffer)
    }
}

impl Process for Live {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}
