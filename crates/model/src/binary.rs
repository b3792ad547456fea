//! What a file asks to have in memory: its segments and sections.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Address, FileOffset, Name, Target};

/// The parts of a file that are loaded.
#[derive(Clone, Debug)]
pub struct Binary<'a> {
    /// What sort of file it is.
    pub kind: BinaryKind,
    /// The machine that it was built for.
    pub target: Target,
    /// Where it starts to run, as its header has it: odd for Thumb code, and 0 for nowhere.
    pub entry: Address,
    /// The ranges that a loader maps; an object has none.
    pub segments: Vec<Segment>,
    /// The sections that take memory, in file order.
    pub sections: Vec<Section<'a>>,
    /// What each thread's block of thread-locals is aligned to; 0 if that is not stated.
    pub thread_alignment: u64,
    /// Tables for the loader and for debuggers that lie among the constants, in order and apart.
    pub tables: Vec<Range<Address>>,
}

impl<'a> Binary<'a> {
    /// One that has nothing but sections.
    pub fn of_sections(kind: BinaryKind, target: Target, sections: Vec<Section<'a>>) -> Self {
        Self {
            kind,
            target,
            entry: Address(0),
            segments: Vec::new(),
            sections,
            thread_alignment: 0,
            tables: Vec::new(),
        }
    }

    /// One section.
    pub fn section(&self, id: SectionId) -> &Section<'a> {
        &self.sections[id.0 as usize]
    }

    /// Each section, with its id.
    pub fn each_section(&self) -> impl Iterator<Item = (SectionId, &Section<'a>)> {
        (0..).map(SectionId).zip(&self.sections)
    }

    /// Where a section's bytes are put at first, if not where they are used: firmware keeps the
    /// initial values of its variables in flash.
    pub fn load_address(&self, id: SectionId) -> Option<Address> {
        let section = self.section(id);
        let segment = self.segments.get(section.segment?)?;
        // A kernel's load addresses are the physical ones of the same bytes.
        let is_copied = self.kind == BinaryKind::Executable && segment.load_address != segment.address;
        (is_copied && section.file_size() > 0)
            .then_some(segment.load_address.plus(section.address.offset_from(segment.address)?))
    }

    /// Where the pattern for each thread's block starts: offsets of thread-locals count from here.
    pub fn thread_block(&self) -> Option<Address> {
        self.sections.iter().filter(|section| section.is_thread_local()).map(|section| section.address).min()
    }
}

/// The sorts of file, which differ in who chooses their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryKind {
    /// A program that runs at the addresses that the linker chose.
    Executable,
    /// A program that is loaded at any base.
    PositionIndependent,
    /// A shared library.
    Library,
    /// A Linux kernel, which may move itself at boot.
    Kernel,
    /// A compiler's output, not yet linked.
    Object,
    /// An object that the Linux kernel links when it loads it.
    KernelModule,
}

impl BinaryKind {
    /// Whether its sections have been given addresses. If not, people know a place by its offset
    /// in its section.
    pub fn is_linked(self) -> bool {
        !matches!(self, Self::Object | Self::KernelModule)
    }
}

/// What a program may do with some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permissions {
    /// Load from it.
    pub read: bool,
    /// Store to it.
    pub write: bool,
    /// Run it.
    pub execute: bool,
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = |allowed, letter| if allowed { letter } else { '-' };
        write!(f, "{}{}{}", letter(self.read, 'r'), letter(self.write, 'w'), letter(self.execute, 'x'))
    }
}

/// A range that a loader maps as one.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Where it runs.
    pub address: Address,
    /// Where its bytes are put at first, such as in flash.
    pub load_address: Address,
    /// Its size in memory.
    pub memory_size: u64,
    /// Where its bytes are in the file.
    pub file_offset: FileOffset,
    /// How many of its first bytes the file holds; the rest are zero.
    pub file_size: u64,
    /// What it is mapped for.
    pub permissions: Permissions,
}

/// A section's place in [`Binary::sections`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionId(pub u32);

/// A named range of memory.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    /// Its name, which others in an object may share.
    pub name: Name<'a>,
    /// Its first byte. Zeroed thread-locals take no room here, so later sections overlap them.
    pub address: Address,
    /// Its size in memory.
    pub size: u64,
    /// What it holds at first.
    pub contents: Contents<'a>,
    /// What the file says that it may be used for.
    pub permissions: Permissions,
    /// Whether the loader makes it read-only once it has filled in addresses.
    pub sealed: bool,
    /// What it is for.
    pub role: Role,
    /// Its segment's place in [`Binary::segments`].
    pub segment: Option<usize>,
    /// The member of an archive that it belongs to.
    pub member: Option<Arc<str>>,
}

impl Section<'_> {
    /// How many bytes of the file it takes.
    pub fn file_size(&self) -> u64 {
        if let Contents::Stored(bytes) = self.contents { bytes.len() as u64 } else { 0 }
    }

    /// Whether each thread has a copy.
    pub fn is_thread_local(&self) -> bool {
        matches!(self.role, Role::ThreadData | Role::ThreadZeroed)
    }

    /// The address after its last byte.
    pub fn end(&self) -> Address {
        Address(self.address.0.saturating_add(self.size))
    }

    /// Whether an address is one of its bytes.
    pub fn contains(&self, address: Address) -> bool {
        (self.address..self.end()).contains(&address)
    }
}

/// What a section holds before the program runs.
#[derive(Clone, Copy, Debug)]
pub enum Contents<'a> {
    /// These bytes, with [`Fixup`](crate::Fixup)s still to be made. Where they end before the section does,
    /// as in a PE file, the rest are zeros.
    Stored(&'a [u8]),
    /// Zeros, which the file does not store.
    Zeros,
    /// Bytes that this file lacks, as a file of debug info does, or that nothing sets.
    Unknown,
}

/// What a section is for, by the conventions of its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Machine code.
    Code,
    /// Constants.
    Constants,
    /// Nothing but strings that end in a zero byte.
    Strings,
    /// Constants that hold addresses.
    RelocatedConstants,
    /// Variables with initial values.
    Data,
    /// Variables that start as zero.
    Zeroed,
    /// An object's common symbols, which are in no section until they are linked.
    Common,
    /// Thread-locals with initial values.
    ThreadData,
    /// Thread-locals that start as zero.
    ThreadZeroed,
    /// For each thread-local, a function that code calls to get its address, and that function's arguments.
    ThreadDescriptors,
    /// Variables of which a kernel gives each processor a copy.
    PerCpu,
    /// Lists of functions to run at start and at exit.
    Constructors,
    /// Addresses that the loader fills in for the code.
    AddressTable,
    /// Code that jumps to imported functions.
    Stubs,
    /// Tables for unwinding the stack.
    Unwinding,
    /// Tables for the dynamic loader.
    Linking,
    /// Facts about the build.
    Notes,
    /// A section that the program or its linker script named.
    Custom,
}
