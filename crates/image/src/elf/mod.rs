//! ELF files of either width and byte order.
//!
//! Headers are widened to 64 bits when a file is opened, and table entries as they are read, so
//! only `headers` and `tables` know the two classes.

mod android;
mod binary;
mod code;
mod container;
mod debug_sections;
mod fixups;
mod floats;
mod headers;
mod placement;
mod relocation;
mod role;
mod symbols;
mod tables;
mod threads;

use std::sync::OnceLock;

use memlens_model::{Name, Target};
use object::{Endianness, elf};

use crate::Cause;
use crate::bytes::{c_string, slice, text};

/// An ELF file's headers.
#[derive(Clone)]
pub(crate) struct Elf<'s> {
    pub(crate) data: &'s [u8],
    pub(crate) target: Target,
    endian: Endianness,
    /// Whether its class is 64 bits.
    wide: bool,
    file_type: elf::FileType,
    sections: Vec<SectionHeader<'s>>,
    /// What its compressed sections inflate to.
    pub(crate) inflated_size: u64,
    /// Whether it is an object that gcc's LTO left without code or data.
    only_bytecode: bool,
    placement: OnceLock<placement::Placement>,
}

#[derive(Clone)]
struct SectionHeader<'s> {
    name: Name<'s>,
    kind: elf::SectionType,
    flags: elf::SectionFlags,
    /// In an object, the address that `placement` gives it.
    address: u64,
    offset: u64,
    size: u64,
    link: usize,
    info: usize,
    align: u64,
}

impl SectionHeader<'_> {
    fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    fn is_thread_local(&self) -> bool {
        self.flags.contains(elf::SHF_TLS)
    }

    fn has_bytes(&self) -> bool {
        self.size > 0 && !matches!(self.kind, elf::SHT_NOBITS | elf::SHT_NULL)
    }

    fn damaged(&self, how: impl std::fmt::Display) -> Cause {
        Cause::Damaged(format!("section {} {how}", self.name))
    }
}

impl<'s> Elf<'s> {
    pub(crate) fn is_object(&self) -> bool {
        self.file_type == elf::ET_REL
    }

    /// A section's bytes as they are in the file.
    fn bytes(&self, section: &SectionHeader) -> Result<&'s [u8], Cause> {
        if !section.has_bytes() {
            return Ok(&[]);
        }
        slice(self.data, section.offset, section.size)
            .ok_or_else(|| section.damaged("runs past the end of the file"))
    }

    /// The bytes of a table of symbols, names or relocations.
    fn table(&self, section: &SectionHeader) -> Result<&'s [u8], Cause> {
        if section.flags.contains(elf::SHF_COMPRESSED) {
            return Err(Cause::Unsupported(
                "its symbols or relocations are compressed, which memlens does not read",
            ));
        }
        self.bytes(section)
    }

    fn number(&self, bytes: &[u8]) -> u64 {
        self.target.endian.number(bytes) as u64
    }

    pub(crate) fn build_id(&self) -> Option<&'s [u8]> {
        let notes = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        // `sstrip` leaves only the program headers.
        let loaded =
            (self.sections.is_empty() && self.file_type != elf::ET_CORE).then(|| self.loaded_notes());
        notes.filter_map(|section| self.bytes(section).ok()).chain(loaded.into_iter().flatten()).find_map(
            |bytes| {
                // A note's header is the same in both classes, and a build ID is aligned to 4 in both.
                object::read::elf::NoteIterator::<elf::FileHeader32<Endianness>>::new(self.endian, 4, bytes)
                    .ok()?
                    .map_while(Result::ok)
                    .find(|note| note.name() == b"GNU" && note.n_type(self.endian) == elf::NT_GNU_BUILD_ID)
                    .map(|note| note.desc())
            },
        )
    }

    /// The name and checksum of the separate debug file.
    pub(crate) fn debug_link(&self) -> Option<(String, u32)> {
        let bytes = self.bytes(&self.sections[self.named(".gnu_debuglink").next()?]).ok()?;
        crate::companion::debug_link(bytes, self.target.endian)
    }
}
