//! Reads the core of a 64-bit Linux process, as the kernel or gdb writes it, on any platform.
//!
//! Its notes list the threads and the mapped files, and its segments hold the memory that was saved. A byte that
//! was not saved, or that a cut-off file lacks, is unknown.

mod environment;
mod notes;

use std::io;
use std::ops::Range;
use std::path::Path;

use memlens_model::{Arch, Backing, Memory, Permissions, Process, Region, RunAddress, Snapshot, Target};
use memmap2::Mmap;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf, pod};

use self::notes::Notes;
use crate::file::{self, Excess, FileError, at_most};
use crate::format::PAGE_SIZE;
use crate::kernel::{self, auxiliary};
use crate::modules;

/// Limits that are far above any real process.
const MAX_MAPPINGS: u64 = 1 << 20;
const MAX_MODULES: u64 = 1 << 12;

/// Where x86-64 Linux maps its oldest way into the kernel.
const VSYSCALL: RunAddress = RunAddress(0xffff_ffff_ff60_0000);

/// A core that cannot be read, with the cause.
pub type Error = FileError<Cause>;

/// What is wrong with a core.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system would not open or map it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is some other file.
    #[error("this is neither a recording nor a core; `memlens run` records a program")]
    Foreign,
    /// It is of another sort of process.
    #[error("memlens reads the cores of x86-64 and AArch64 Linux, and this is another's")]
    Unsupported,
    /// A part of it contradicts its format.
    #[error("the core is damaged or cut off: {0}")]
    Damaged(String),
    /// It has too many of something.
    #[error(transparent)]
    TooLarge(#[from] Excess),
    /// It does not tell where its program is loaded.
    #[error("the core does not describe its program; give that with --program")]
    NoProgram,
}

impl From<object::Error> for Cause {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// An open core.
pub struct Core {
    saved: Saved,
    snapshot: Snapshot,
    /// How many of the bytes that it describes its file lacks.
    pub missing: u64,
}

/// The memory in a core's file.
struct Saved {
    file: Mmap,
    /// Each run of addresses with where its bytes start in the file, by address.
    pieces: Vec<(Range<u64>, usize)>,
}

impl Core {
    /// Whether a file starts as a core does.
    pub fn recognises(path: &Path) -> bool {
        let start = file::start(path, 18).unwrap_or_default();
        start.len() == 18 && start.starts_with(&elf::ELFMAG) && matches!(start[16..], [4, 0] | [0, 4])
    }

    /// Opens a core. If it did not save the program's headers, they are read from `program`.
    pub fn open(path: &Path, program: Option<&Path>) -> Result<Self, Error> {
        Self::read(path, program).map_err(|cause| Error { path: path.to_owned(), cause })
    }

    fn read(path: &Path, program: Option<&Path>) -> Result<Self, Cause> {
        let file = file::map(path)?.ok_or(Cause::Foreign)?;
        let arch = arch_of(&file)?;
        let (endian, data) = (Endianness::Little, &file[..]);
        let header = elf::FileHeader64::parse(data)?;
        let segments = segments(header, data)?;
        // Only a debugger names sections.
        let notes = Notes::read(arch, segments, data, header.e_shnum(endian) <= 1)?;
        at_most(MAX_MAPPINGS, "mappings", segments.len().max(notes.files.len()) as u64)?;
        let (mut regions, mut pieces, mut missing) = (Vec::new(), Vec::new(), 0u64);
        for segment in segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD) {
            let (start, size, (offset, stated)) =
                (segment.p_vaddr(endian), segment.p_memsz(endian), segment.file_range(endian));
            let stored = stated.min((data.len() as u64).saturating_sub(offset));
            missing = missing.saturating_add(stated - stored);
            pieces.extend((stored > 0).then(|| (start..start.saturating_add(stored), offset as usize)));
            let [read, write, execute] =
                [elf::PF_R, elf::PF_W, elf::PF_X].map(|flag| segment.p_flags(endian).contains(flag));
            let range = RunAddress(start)..RunAddress(start.saturating_add(size));
            regions.push(Region {
                range,
                permissions: Some(Permissions { read, write, execute }),
                backing: Backing::Anonymous,
            });
        }
        pieces.sort_by_key(|(range, _)| range.start);
        let (regions, vector) = (name_regions(regions, &notes), notes.auxiliary.to_vec());
        let Notes { threads, fault, .. } = notes;
        let saved = Saved { file, pieces };
        let modules = find_modules(&regions, &saved, &vector, program).ok_or(Cause::NoProgram)?;
        at_most(MAX_MODULES, "libraries", modules.len() as u64)?;
        let snapshot = Snapshot {
            target: Target::new(arch, 8),
            modules,
            environment: environment::find(&saved, &vector),
            blocks: None,
            threads,
            regions,
            fault,
        };
        Ok(Self { saved, snapshot, missing })
    }
}

fn segments<'c>(
    header: &elf::FileHeader64<Endianness>,
    data: &'c [u8],
) -> Result<&'c [elf::ProgramHeader64<Endianness>], Cause> {
    // From 65,535 on, their count is at the very end of the file. But the notes of a cut-off one start where they end.
    let up_to_notes = || {
        let (endian, start) = (Endianness::Little, header.e_phoff.get(Endianness::Little));
        let table =
            data.get(usize::try_from(start).ok()?..).filter(|_| header.e_phnum(endian) == elf::PN_XNUM)?;
        let (notes, _) = pod::from_bytes::<elf::ProgramHeader64<Endianness>>(table).ok()?;
        let size = usize::try_from(notes.p_offset(endian).checked_sub(start)?).ok()?;
        pod::slice_from_all_bytes(table.get(..size)?).ok()
    };
    let cut_off = || Cause::Damaged("its list of segments is not whole".into());
    header.program_headers(Endianness::Little, data).ok().or_else(up_to_notes).ok_or_else(cut_off)
}

fn arch_of(file: &[u8]) -> Result<Arch, Cause> {
    let (identity, rest) = file
        .split_first_chunk::<16>()
        .filter(|(identity, _)| identity.starts_with(&elf::ELFMAG))
        .ok_or(Cause::Foreign)?;
    // The class and the byte order, then the type and the machine.
    match (&identity[4..6], rest) {
        ([2, 1], [4, 0, 62, 0, ..]) => Ok(Arch::X86_64),
        ([2, 1], [4, 0, 183, 0, ..]) => Ok(Arch::Aarch64),
        (_, [4, 0, ..] | [0, 4, ..]) => Err(Cause::Unsupported),
        _ => Err(Cause::Foreign),
    }
}

/// Says what backs each segment, and adds the mapped files for which gdb writes none.
fn name_regions(mut regions: Vec<Region>, notes: &Notes) -> Vec<Region> {
    regions.extend(notes.files.iter().cloned());
    regions.retain(|region| !region.range.is_empty());
    regions.sort_by_key(|region| region.range.start);
    regions.dedup_by(|next, kept| {
        if next.range.start == kept.range.start && next.backing != Backing::Anonymous {
            (kept.backing, kept.range.end) = (next.backing.clone(), kept.range.end.max(next.range.end));
        }
        next.range.start < kept.range.end
    });
    for (address, backing) in [
        (auxiliary(notes.auxiliary, kernel::AT_RANDOM), Backing::Stack),
        (auxiliary(notes.auxiliary, kernel::AT_SYSINFO_EHDR), Backing::Kernel("vdso".into())),
        (Some(VSYSCALL), Backing::Kernel("vsyscall".into())),
    ] {
        let holder =
            address.and_then(|address| regions.iter_mut().find(|region| region.range.contains(&address)));
        holder.into_iter().for_each(|region| region.backing = backing.clone());
    }
    regions
}

fn find_modules(
    regions: &[Region],
    saved: &Saved,
    vector: &[u8],
    program: Option<&Path>,
) -> Option<Vec<memlens_model::Module>> {
    let first_page = |path: &Path| file::start(path, PAGE_SIZE);
    let (headers, entry) = (auxiliary(vector, kernel::AT_PHDR)?, auxiliary(vector, kernel::AT_ENTRY)?);
    let mut found = modules::find(regions, saved, |region| match &region.backing {
        Backing::File { path, .. } => {
            first_page(program.filter(|_| region.range.contains(&headers)).unwrap_or(path.as_ref()))
        }
        _ => None,
    });
    if modules::put_program_first(&mut found, entry).is_none() {
        // QEMU lists no files.
        let start = RunAddress(headers.0 & !(PAGE_SIZE - 1));
        let module = modules::from_header(&program?.to_string_lossy(), start, &first_page(program?)?)?;
        found.insert(0, memlens_model::Module { build_id: None, ..module });
    }
    Some(found)
}

impl Memory for Saved {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> bool {
        while !buffer.is_empty() {
            let before = &self.pieces[..self.pieces.partition_point(|(range, _)| range.start <= address)];
            let Some((range, offset)) = before.last().filter(|(range, _)| range.contains(&address)) else {
                return false;
            };
            let (here, rest) = buffer.split_at_mut((range.end - address).min(buffer.len() as u64) as usize);
            here.copy_from_slice(&self.file[offset + (address - range.start) as usize..][..here.len()]);
            (address, buffer) = (address + here.len() as u64, rest);
        }
        true
    }
}

impl Memory for Core {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.saved.read(address, buffer)
    }
}

impl Process for Core {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}
