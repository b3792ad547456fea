//! Windows' files: executables and DLLs (PE), objects (COFF) and program databases (PDB).
//!
//! Headers of either width are widened when a file is opened. Addresses are those of the preferred base.

mod binary;
pub mod codeview;
mod container;
mod database;
mod directories;
mod headers;
mod msf;
mod relocation;
mod symbols;
mod thunks;

use std::ops::Range;

use memlens_model::{Arch, BinaryKind, Name, Platform, Target};
use object::pe;

pub(crate) use self::database::Pdb;
use crate::Image;
use crate::container::Format;

/// The headers of an executable, a DLL or an object.
pub(crate) struct Pe<'s> {
    data: &'s [u8],
    target: Target,
    kind: BinaryKind,
    /// What relative addresses count from; 0 in an object.
    base: u64,
    entry: u64,
    header_size: u64,
    /// The addresses of the loader's tables, by their numbers.
    directories: Vec<Range<u64>>,
    sections: Vec<SectionHeader<'s>>,
    symbols: headers::SymbolTable<'s>,
    /// Where an object's common symbols are put.
    common: Range<u64>,
}

struct SectionHeader<'s> {
    name: Name<'s>,
    /// In an object, the address that it is given. For debug info, its offset among those of its name.
    address: u64,
    size: u64,
    /// Its first bytes; the rest are zero.
    bytes: &'s [u8],
    offset: u64,
    flags: pe::SectionFlags,
    relocations: &'s [pe::ImageRelocation],
}

impl SectionHeader<'_> {
    fn is_loaded(&self) -> bool {
        let is_for_linker =
            self.flags.contains(pe::IMAGE_SCN_LNK_REMOVE) || self.flags.contains(pe::IMAGE_SCN_LNK_INFO);
        !is_for_linker && !self.name.starts_with(".debug") && self.name != ".gnu_debuglink"
    }

    fn is_code(&self) -> bool {
        self.flags.contains(pe::IMAGE_SCN_MEM_EXECUTE)
    }

    fn is_thread_local(&self) -> bool {
        group(&self.name) == ".tls"
    }

    fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

/// The section that the linker puts one into: `.text` for `.text$mn`.
fn group(name: &str) -> &str {
    name.split('$').next().unwrap_or(name)
}

fn target_of(machine: pe::Machine) -> Target {
    let (arch, pointer_size) = match machine {
        pe::IMAGE_FILE_MACHINE_AMD64 => (Arch::X86_64, 8),
        pe::IMAGE_FILE_MACHINE_I386 => (Arch::I386, 4),
        pe::IMAGE_FILE_MACHINE_ARM64 => (Arch::Aarch64, 8),
        // Its code is not decoded, so it counts as unknown.
        pe::IMAGE_FILE_MACHINE_ARMNT => (Arch::Other, 4),
        _ => (Arch::Other, 8),
    };
    Target { platform: Platform::Windows, ..Target::new(arch, pointer_size) }
}

impl<'s> Pe<'s> {
    fn is_object(&self) -> bool {
        self.kind == BinaryKind::Object
    }

    /// The stored bytes from an address to the end of its section. A linked file's sections are in order.
    fn at(&self, address: u64) -> codeview::Cursor<'s> {
        let before = &self.sections[..self.sections.partition_point(|section| section.address <= address)];
        let rest = |section: &SectionHeader<'s>| {
            section.bytes.get(usize::try_from(address.checked_sub(section.address)?).ok()?..)
        };
        codeview::Cursor(before.last().and_then(rest).unwrap_or_default())
    }
}

impl Image<'_> {
    /// What the relative addresses in a PE file's tables, and in its PDB, count from. It is 0 in other files.
    pub fn image_base(&self) -> u64 {
        if let Format::Pe(file) = &*self.format { file.base } else { 0 }
    }
}
