//! Mach-O files for arm64 and x86-64: executables, libraries, objects and the file inside a dSYM.
//!
//! An object's sections already follow one another, so they all move by the same distance, and what the
//! assembler resolved between them stays true. Names lose the underscore that the compiler put before them.

mod binary;
mod container;
mod debug_map;
mod dsym;
mod headers;
mod loader;
mod relocations;
mod symbols;
mod threads;
pub(crate) mod universal;
mod unwind;

use std::collections::HashMap;

use memlens_model::{Address, Name, Segment, Target};
use object::{LittleEndian as LE, macho};

pub(crate) use self::dsym::file_in_bundle;
pub use self::unwind::CompactUnwind;
use crate::Cause;
use crate::bytes::{c_string, slice, text};

type Nlist = macho::Nlist64<LE>;

/// A Mach-O file's load commands.
pub(crate) struct MachO<'s> {
    data: &'s [u8],
    header: &'s macho::MachHeader64<LE>,
    target: Target,
    uuid: Option<&'s [u8]>,
    /// Where the header is in memory, from which the loader's tables count.
    base: Address,
    entry: Option<u64>,
    /// All of them, even those that map nothing, since the loader's tables number them.
    segments: Vec<Segment>,
    sections: Vec<SectionHeader<'s>>,
    symbols: &'s [Nlist],
    strings: &'s [u8],
    /// The address of each common symbol of an object, by index.
    commons: HashMap<usize, Address>,
    opcodes: Option<&'s macho::DyldInfoCommand<LE>>,
    /// The commands that point at a table of the linker's.
    tables: Vec<&'s macho::LinkeditDataCommand<LE>>,
}

struct SectionHeader<'s> {
    raw: &'s macho::Section64<LE>,
    name: Name<'s>,
    segment_name: &'s [u8],
    /// Its place in `MachO::segments`.
    segment: usize,
    is_sealed: bool,
    address: Address,
    size: u64,
    /// Where the file has its bytes, if it does.
    offset: Option<u64>,
}

impl SectionHeader<'_> {
    fn kind(&self) -> macho::SectionType {
        self.raw.flags.get(LE).typ()
    }

    fn is_loaded(&self) -> bool {
        !matches!(self.segment_name, b"__DWARF" | b"__LD" | b"__LLVM")
            && !self.raw.flags.get(LE).contains(macho::S_ATTR_DEBUG)
    }

    fn is_code(&self) -> bool {
        let flags = self.raw.flags.get(LE);
        flags.contains(macho::S_ATTR_PURE_INSTRUCTIONS) || flags.contains(macho::S_ATTR_SOME_INSTRUCTIONS)
    }

    fn end(&self) -> Address {
        Address(self.address.0.saturating_add(self.size))
    }
}

impl<'s> MachO<'s> {
    fn bytes(&self, section: &SectionHeader) -> Result<&'s [u8], Cause> {
        let Some(offset) = section.offset else { return Ok(&[]) };
        slice(self.data, offset, section.size)
            .ok_or_else(|| Cause::Damaged(format!("section {} runs past the end of the file", section.name)))
    }

    /// The section with bytes that answers to an ELF name: `.debug_info` is `__debug_info`, cut to 16 letters.
    fn named(&self, name: &str) -> Option<&SectionHeader<'s>> {
        let own = name.strip_prefix('.')?;
        let own = own.get(..14).unwrap_or(own);
        self.sections.iter().find(|each| each.offset.is_some() && each.name.strip_prefix("__") == Some(own))
    }

    fn table(&self, kind: macho::LoadCommandType) -> Option<&'s macho::LinkeditDataCommand<LE>> {
        self.tables.iter().find(|command| command.cmd.get(LE) == kind).copied()
    }

    /// A symbol's name as the file has it.
    fn raw_name(&self, symbol: &Nlist) -> &'s [u8] {
        c_string(self.strings, symbol.n_strx.get(LE))
    }
}

/// A symbol's name as its source has it.
fn source_name(name: &[u8]) -> Name<'_> {
    text(name.strip_prefix(b"_").unwrap_or(name))
}
