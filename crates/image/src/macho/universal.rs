//! Universal files, which hold a Mach-O file or an archive for each of several processors.

use memlens_model::Arch;
use object::LittleEndian as LE;
use object::macho::{self, CpuSubtype, CpuType};
use object::read::macho::{FatArch, MachHeader, MachOFatFile};

use crate::bytes::require;
use crate::container::Format;
use crate::{Cause, Image};

/// A Java class has the same first bytes, and then a version that is at least this.
const TOO_MANY: u32 = 45;

/// The part for one processor.
struct Slice<'s> {
    name: &'static str,
    bytes: &'s [u8],
}

/// The part of a file that is for the processor with this name. A file with one part needs none.
pub(crate) fn choose<'s>(data: &'s [u8], arch: Option<&str>) -> Result<&'s [u8], Cause> {
    let Some(slices) = slices(data)? else { return Ok(data) };
    let found = match (arch, &slices[..]) {
        (None, [only]) => Some(only),
        (None, _) => None,
        (Some(arch), _) => slices.iter().find(|slice| slice.name == apple_name(arch)),
    };
    found.map(|slice| slice.bytes).ok_or_else(|| Cause::Architecture {
        wanted: arch.map(str::to_owned),
        held: slices.iter().map(|slice| slice.name).collect::<Vec<_>>().join(", "),
    })
}

/// The part of a companion file that is for the same processor as `program`.
pub(crate) fn slice_like<'s>(data: &'s [u8], program: &Image) -> Result<&'s [u8], Cause> {
    choose(data, Some(name_of(program)))
}

/// Refuses an image that is not for the processor with this name.
pub(crate) fn confirm(image: &Image, arch: &str) -> Result<(), Cause> {
    let (wanted, own) = (apple_name(arch), name_of(image));
    // The members of an archive may be for variants of one processor.
    if wanted.eq_ignore_ascii_case(own) || image.members().is_some() && wanted.starts_with(own) {
        return Ok(());
    }
    Err(Cause::Architecture { wanted: Some(arch.to_owned()), held: own.to_owned() })
}

fn name_of(image: &Image) -> &'static str {
    match (&*image.format, image.target().arch) {
        (Format::MachO(file), _) => name(file.header.cputype(LE), file.header.cpusubtype(LE)),
        (_, Arch::Aarch64) => "arm64",
        _ => apple_name(image.target().name()),
    }
}

fn apple_name(arch: &str) -> &str {
    match arch {
        "aarch64" => "arm64",
        "x86-64" | "amd64" | "x64" => "x86_64",
        other => other,
    }
}

/// Whether some bytes are a universal file.
pub(crate) fn recognises(data: &[u8]) -> bool {
    let word = |index: usize| Some(u32::from_be_bytes(*data.get(4 * index..)?.first_chunk()?));
    matches!(word(0), Some(macho::FAT_MAGIC | macho::FAT_MAGIC_64)) && matches!(word(1), Some(1..TOO_MANY))
}

fn slices(data: &[u8]) -> Result<Option<Vec<Slice<'_>>>, Cause> {
    let is_wide = data.starts_with(&macho::FAT_MAGIC_64.to_be_bytes());
    let read = || if is_wide { read::<macho::FatArch64>(data) } else { read::<macho::FatArch32>(data) };
    recognises(data).then(read).transpose()
}

fn read<Header: FatArch>(data: &[u8]) -> Result<Vec<Slice<'_>>, Cause> {
    let slice = |header: &Header| {
        let (offset, size) = header.file_range();
        Ok(Slice { name: name(header.cputype(), header.cpusubtype()), bytes: require(data, offset, size)? })
    };
    MachOFatFile::<Header>::parse(data)?.arches().iter().map(slice).collect()
}

/// What `lipo` calls a processor.
fn name(processor: CpuType, variant: CpuSubtype) -> &'static str {
    // The high byte holds capabilities.
    match (processor, variant.0 & 0xff_ffff) {
        (macho::CPU_TYPE_ARM64, 2) => "arm64e",
        (macho::CPU_TYPE_ARM64, _) => "arm64",
        (macho::CPU_TYPE_X86_64, 8) => "x86_64h",
        (macho::CPU_TYPE_X86_64, _) => "x86_64",
        (macho::CPU_TYPE_ARM64_32, _) => "arm64_32",
        (macho::CPU_TYPE_X86, _) => "i386",
        (macho::CPU_TYPE_ARM, _) => "arm",
        (macho::CPU_TYPE_POWERPC, _) => "ppc",
        _ => "unknown",
    }
}
