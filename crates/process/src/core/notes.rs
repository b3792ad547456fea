//! The notes of a core: its threads, its signal and its mapped files.

use memlens_model::{Arch, Backing, Fault, Region, RunAddress, Thread};
use object::read::elf::ProgramHeader;
use object::{Endianness, elf};

use super::Cause;
use crate::file::at_most;
use crate::kernel::{self, words};

/// Offsets in `struct elf_prstatus`.
const SIGNAL: usize = 12;
const THREAD_ID: usize = 32;
const REGISTERS: usize = 112;

/// Far more than any real process has.
const MAX_THREADS: u64 = 1 << 16;

/// The signals that end a process with a core.
const FATAL: [u32; 10] = [3, 4, SIGTRAP, 6, 7, 8, 11, 24, 25, 31];
const SIGTRAP: u32 = 5;
const SIGBUS: u32 = 7;
const SIGSEGV: u32 = 11;

#[derive(Default)]
pub(super) struct Notes<'c> {
    /// First the one that took the signal.
    pub threads: Vec<Thread>,
    pub fault: Option<Fault>,
    pub files: Vec<Region>,
    pub auxiliary: &'c [u8],
}

impl<'c> Notes<'c> {
    /// Those of a core that a debugger wrote, unless it `is_the_kernels`.
    pub fn read(
        arch: Arch,
        segments: &[elf::ProgramHeader64<Endianness>],
        data: &'c [u8],
        is_the_kernels: bool,
    ) -> Result<Self, Cause> {
        let (mut notes, endian) = (Self::default(), Endianness::Little);
        let mut unread = data.len() as u64;
        let damaged = |what: &str| Cause::Damaged(what.into());
        for segment in segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_NOTE) {
            let all = segment.notes(endian, data).map_err(|_| damaged("its notes are not whole"))?;
            unread =
                unread.checked_sub(segment.p_filesz(endian)).ok_or_else(|| damaged("its notes overlap"))?;
            for note in all.into_iter().flatten() {
                let note = note?;
                if matches!(note.name(), b"CORE" | b"LINUX") {
                    notes.add(arch, note.n_type(endian), note.desc());
                }
                at_most(MAX_THREADS, "threads", notes.threads.len() as u64)?;
            }
        }
        // A debugger stops with this one at a breakpoint.
        notes.fault.take_if(|fault| fault.signal == SIGTRAP && !is_the_kernels);
        let (_, others) = notes.threads.split_first_mut().ok_or_else(|| damaged("it lists no thread"))?;
        others.sort_by_key(|thread| thread.id);
        Ok(notes)
    }

    fn add(&mut self, arch: Arch, kind: elf::NoteType, body: &'c [u8]) -> Option<()> {
        let number = |offset: usize| Some(u32::from_le_bytes(*body.get(offset..)?.first_chunk()?));
        match kind {
            elf::NT_PRSTATUS => {
                let (mut thread, signal) =
                    (Thread { id: number(THREAD_ID)?, ..Thread::default() }, number(SIGNAL)? & 0xffff);
                kernel::set_general(&mut thread, arch, body.get(REGISTERS..)?);
                if self.threads.is_empty() && FATAL.contains(&signal) {
                    self.fault = Some(Fault { signal, address: None });
                }
                self.threads.push(thread);
            }
            elf::NT_PRFPREG => kernel::set_vectors(self.threads.last_mut()?, arch, body),
            elf::NT_ARM_TLS => self.threads.last_mut()?.thread_pointer = words(body).next().map(RunAddress),
            // Only the codes of the memory management unit come with an address.
            elf::NT_SIGINFO if self.threads.len() == 1 && (1..0x80).contains(&number(8)?) => {
                let fault = self.fault.as_mut().filter(|fault| [SIGBUS, SIGSEGV].contains(&fault.signal))?;
                fault.address = words(body).nth(2).map(RunAddress);
            }
            elf::NT_AUXV => self.auxiliary = body,
            elf::NT_FILE => self.files = files(body)?,
            _ => {}
        }
        Some(())
    }
}

/// A count and a page size, then each mapping's start, end and first page, then each one's path.
fn files(body: &[u8]) -> Option<Vec<Region>> {
    let (count, page_size) = (words(body).next()?, words(body).nth(1)?);
    let (table, paths) = body[16..].split_at_checked(usize::try_from(count).ok()?.checked_mul(24)?)?;
    let region = |(row, path): (&[u8; 24], &[u8])| {
        let [start, end, page] = [0, 1, 2].map(|index| words(row).nth(index).unwrap_or_default());
        let path = String::from_utf8_lossy(path);
        let backing = match path.strip_suffix(kernel::DELETED).unwrap_or(&path) {
            _ if kernel::is_anonymous(&path) => Backing::Anonymous,
            path => Backing::File { path: path.into(), offset: page.saturating_mul(page_size) },
        };
        Region { range: RunAddress(start)..RunAddress(end), permissions: None, backing }
    };
    Some(table.as_chunks().0.iter().zip(paths.split(|&byte| byte == 0)).map(region).collect())
}
