//! A file's memory as it is once loaded, before any of its code has run.

use crate::{Address, Binary, Contents, Endian, Memory, Name, Role, Section, SectionId};

/// Bytes that the loader or the linker sets.
#[derive(Clone, Debug)]
pub struct Fixup<'a> {
    /// The first of them.
    pub address: Address,
    /// How many there are.
    pub size: u64,
    /// What they become.
    pub value: FixupValue<'a>,
}

/// What a [`Fixup`] stores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FixupValue<'a> {
    /// An address in this file.
    Address(Address),
    /// The address of another file's symbol, plus an offset.
    Import(Name<'a>, i64),
    /// In an object, the distance from the GOT to an address, as in i386's jump tables.
    FromTable(Address),
    /// The initial value of a library's variable, which lives here instead.
    Copy,
    /// Something else that this file does not tell.
    Unknown,
}

/// The bytes at a file's own addresses, with its fixups made. Those that depend on other files are unknown.
#[derive(Debug)]
pub struct FileMemory<'a> {
    endian: Endian,
    /// The sections that take up addresses, in order.
    sections: Vec<(SectionId, Section<'a>)>,
    /// Where each starts, which is quicker to search.
    starts: Vec<Address>,
    /// In address order.
    fixups: Vec<Fixup<'a>>,
}

impl<'a> FileMemory<'a> {
    /// The memory of a binary's sections.
    pub fn new(binary: &Binary<'a>, mut fixups: Vec<Fixup<'a>>) -> Self {
        let mut sections: Vec<_> = binary.each_section().map(|(id, section)| (id, section.clone())).collect();
        sections.retain(|(_, section)| section.size > 0 && !section.is_thread_local());
        sections.sort_by_key(|(_, section)| section.address);
        fixups.sort_by_key(|fixup| fixup.address);
        let starts = sections.iter().map(|(_, section)| section.address).collect();
        Self { endian: binary.target.endian, sections, starts, fixups }
    }

    /// The section that holds an address. Thread-locals have no address that a pointer could hold.
    pub fn section_at(&self, address: Address) -> Option<(SectionId, &Section<'a>)> {
        let after = self.starts.partition_point(|start| *start <= address);
        let (id, section) = self.sections[..after].last()?;
        section.contains(address).then_some((*id, section))
    }

    /// The fixups that touch a range.
    pub fn fixups(&self, address: Address, size: u64) -> &[Fixup<'a>] {
        let mut first = self.fixups.partition_point(|fixup| fixup.address < address);
        if self.fixups[..first].last().is_some_and(|fixup| address.0 - fixup.address.0 < fixup.size) {
            first -= 1;
        }
        let rest = &self.fixups[first..];
        &rest[..rest.iter().take_while(|fixup| fixup.address.0 < address.0.saturating_add(size)).count()]
    }

    /// Like [`Memory::read`], from one section: thread-locals and overlays share their addresses with others.
    pub fn read_in(&self, section: &Section, address: Address, buffer: &mut [u8]) -> bool {
        let size = buffer.len() as u64;
        let fits = |offset: &u64| offset.checked_add(size).is_some_and(|end| end <= section.size);
        let Some(offset) = address.offset_from(section.address).filter(fits) else { return false };
        match section.contents {
            Contents::Unknown => return false,
            Contents::Zeros => buffer.fill(0),
            Contents::Stored(bytes) => {
                let bytes = bytes.get(offset as usize..).unwrap_or_default();
                let (stored, zeros) = buffer.split_at_mut(bytes.len().min(buffer.len()));
                stored.copy_from_slice(&bytes[..stored.len()]);
                zeros.fill(0);
            }
        }
        if section.role == Role::ThreadZeroed {
            return true;
        }
        for fixup in self.fixups(address, size) {
            let FixupValue::Address(target) = fixup.value else { return false };
            for (at, byte) in (0..).zip(self.endian.bytes(target.0.into(), fixup.size as usize)) {
                let index = fixup.address.plus(at).offset_from(address);
                if let Some(place) = index.and_then(|index| buffer.get_mut(index as usize)) {
                    *place = byte;
                }
            }
        }
        true
    }
}

impl Memory for FileMemory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let address = Address(address);
        self.section_at(address).is_some_and(|(_, section)| self.read_in(section, address, buffer))
    }
}
