//! Reads the header and the load commands.

use std::collections::HashMap;

use memlens_model::{Address, Arch, FileOffset, Permissions, Platform, Segment, Target};
use object::read::macho::{LoadCommandVariant, MachHeader, Nlist as _, Section as _, Segment as _};
use object::{LittleEndian as LE, macho};

use super::{MachO, Nlist, SectionHeader};
use crate::bytes::{require, text};
use crate::placement::{GAP, OBJECT_BASE, aligned};
use crate::{Cause, limits};

type Header = macho::MachHeader64<LE>;

impl<'s> MachO<'s> {
    pub(crate) fn recognises(data: &[u8]) -> bool {
        data.starts_with(&macho::MH_MAGIC_64.to_le_bytes())
    }

    pub(crate) fn parse(data: &'s [u8]) -> Result<Self, Cause> {
        require(data, 0, size_of::<Header>() as u64)?;
        let header = Header::parse(data, 0)?;
        require(data, size_of::<Header>() as u64, header.sizeofcmds(LE).into())?;
        let arch = match header.cputype(LE) {
            macho::CPU_TYPE_ARM64 => Arch::Aarch64,
            macho::CPU_TYPE_X86_64 => Arch::X86_64,
            _ => return Err(Cause::Unsupported("memlens reads Mach-O files for arm64 and x86-64 only")),
        };
        let mut file = Self {
            data,
            header,
            target: Target { platform: Platform::Apple, ..Target::new(arch, 8) },
            uuid: None,
            base: Address(0),
            entry: None,
            segments: Vec::new(),
            sections: Vec::new(),
            symbols: &[],
            strings: &[],
            commons: HashMap::new(),
            opcodes: None,
            tables: Vec::new(),
        };
        for command in header.load_commands(LE, data, 0)? {
            match command?.variant()? {
                LoadCommandVariant::Segment64(segment, sections) => file.add_segment(segment, sections)?,
                LoadCommandVariant::Symtab(table) => {
                    limits::SYMBOLS.check(table.nsyms.get(LE))?;
                    let size = u64::from(table.nsyms.get(LE)) * size_of::<Nlist>() as u64;
                    let entries = require(data, table.symoff.get(LE).into(), size)?;
                    file.symbols = object::slice_from_all_bytes(entries).unwrap_or_default();
                    file.strings = require(data, table.stroff.get(LE).into(), table.strsize.get(LE).into())?;
                }
                LoadCommandVariant::Uuid(command) => file.uuid = Some(&command.uuid),
                LoadCommandVariant::EntryPoint(command) => file.entry = Some(command.entryoff.get(LE)),
                LoadCommandVariant::DyldInfo(command) => file.opcodes = Some(command),
                LoadCommandVariant::LinkeditData(command) => file.tables.push(command),
                _ => {}
            }
        }
        if file.is_object() {
            let relocations = |each: &SectionHeader| 8 * u64::from(each.raw.nreloc.get(LE));
            limits::check_overlap(data, file.sections.iter().map(relocations))?;
            file.place_commons();
        }
        Ok(file)
    }

    pub(super) fn is_object(&self) -> bool {
        self.header.filetype(LE) == macho::MH_OBJECT
    }

    /// How far this reader moves the addresses that the file states.
    pub(super) fn shift(&self) -> u64 {
        if self.is_object() { OBJECT_BASE } else { 0 }
    }

    fn add_segment(
        &mut self,
        segment: &'s macho::SegmentCommand64<LE>,
        sections: &'s [u8],
    ) -> Result<(), Cause> {
        let (file_offset, file_size) = segment.file_range(LE);
        require(self.data, file_offset, file_size)?;
        let address = Address(segment.vmaddr(LE));
        if segment.name() == b"__TEXT" {
            self.base = address;
        }
        for section in segment.section_offsets(LE, segment.sections(LE, sections)?) {
            let (raw, offset) = section?;
            limits::MACHO_SECTIONS.check(self.sections.len() + 1)?;
            let size = raw.size(LE);
            self.sections.push(SectionHeader {
                raw,
                name: text(raw.name()),
                segment_name: raw.segment_name(),
                segment: self.segments.len(),
                is_sealed: segment.flags(LE).contains(macho::SG_READ_ONLY),
                address: Address(raw.addr(LE)).plus(self.shift()),
                size,
                // A dSYM lists the program's sections, with no offset.
                offset: (raw.file_size(LE).is_some() && offset != 0 && size > 0).then_some(offset),
            });
        }
        let allows = |flag| segment.initprot(LE).contains(flag);
        self.segments.push(Segment {
            address,
            load_address: address,
            memory_size: segment.vmsize(LE),
            file_offset: FileOffset(file_offset),
            file_size,
            permissions: Permissions {
                read: allows(macho::VM_PROT_READ),
                write: allows(macho::VM_PROT_WRITE),
                execute: allows(macho::VM_PROT_EXECUTE),
            },
        });
        Ok(())
    }

    fn place_commons(&mut self) {
        let end = self.sections.iter().map(|section| section.end().0).max().unwrap_or(OBJECT_BASE);
        let mut next = end.saturating_add(GAP);
        for (index, symbol) in self.symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_common()) {
            // A common symbol's value is its size, and four bits of its description are its alignment.
            let address = aligned(next, 1 << (symbol.n_desc(LE).0 >> 8 & 0xf));
            next = address.saturating_add(symbol.n_value(LE));
            self.commons.insert(index, Address(address));
        }
    }
}
