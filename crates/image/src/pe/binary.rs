//! Sections in the model's terms.
//!
//! The loader maps each section by itself, so each is also a segment. Linkers merge the addresses of imports
//! and the thread-locals into other sections; these parts are given back the names that they had.

use std::ops::Range;

use memlens_model::{Address, Binary, Contents, FileOffset, Name, Permissions, Role, Section, Segment};
use object::pe;

use super::{Pe, SectionHeader, group};
use crate::placement::common_section;

const ROLES: &[(&[&str], Role)] = &[
    (&[".rdata", ".rodata"], Role::Constants),
    (&[".data"], Role::Data),
    (&[".bss"], Role::Zeroed),
    (&[".tls"], Role::ThreadData),
    (&[".CRT", ".ctors", ".dtors"], Role::Constructors),
    (&[".pdata", ".xdata", ".sxdata", ".eh_frame", ".eh_fram", ".gcc_except_table"], Role::Unwinding),
    (&[".idata", ".didat", ".edata", ".reloc", ".00cfg", ".gfids", ".giats", ".gehcont"], Role::Linking),
    (&[".buildid", ".voltbl", ".chks64", ".rtc"], Role::Notes),
];

/// A section by its name and flags, without its contents.
pub(super) fn section<'s>(name: Name<'s>, range: Range<u64>, flags: pe::SectionFlags) -> Section<'s> {
    let permissions = Permissions {
        read: flags.contains(pe::IMAGE_SCN_MEM_READ),
        write: flags.contains(pe::IMAGE_SCN_MEM_WRITE),
        execute: flags.contains(pe::IMAGE_SCN_MEM_EXECUTE),
    };
    let named = ROLES.iter().find(|(names, _)| names.contains(&group(&name))).map(|(_, role)| *role);
    Section {
        role: if permissions.execute { Role::Code } else { named.unwrap_or(Role::Custom) },
        name,
        address: Address(range.start),
        size: range.end - range.start,
        contents: Contents::Unknown,
        permissions,
        sealed: false,
        segment: None,
        member: None,
    }
}

impl<'s> SectionHeader<'s> {
    fn part(&self, range: Range<u64>) -> Section<'s> {
        let offset = |address: u64| ((address - self.address) as usize).min(self.bytes.len());
        let bytes = &self.bytes[offset(range.start)..offset(range.end)];
        let contents = if bytes.is_empty() { Contents::Zeros } else { Contents::Stored(bytes) };
        let mut part = Section { contents, ..section(self.name.clone(), range, self.flags) };
        if part.role == Role::Data && self.bytes.is_empty() {
            part.role = Role::Zeroed;
        }
        part
    }
}

impl<'s> Pe<'s> {
    pub(super) fn binary(&self) -> Binary<'s> {
        let mut binary = Binary::of_sections(self.kind, self.target, Vec::new());
        binary.entry = Address(self.entry);
        let loaded = self.sections.iter().filter(|header| header.is_loaded());
        if self.is_object() {
            binary.sections.extend(loaded.map(|header| header.part(header.range())));
            binary.sections.extend((!self.common.is_empty()).then(|| common_section(self.common.clone())));
            return binary;
        }
        binary.tables = self.tables();
        let read_only = Permissions { read: true, write: false, execute: false };
        binary.segments.push(segment(self.base, self.header_size, (0, self.header_size), read_only));
        let merged = self.merged_parts();
        for header in loaded {
            let whole = header.part(header.range());
            let (stored, first) = ((header.offset, header.bytes.len() as u64), binary.sections.len());
            let mut rest = header.range();
            for (range, name, role) in &merged {
                if rest.start <= range.start && range.end <= rest.end {
                    let before = rest.start..range.start;
                    binary.sections.extend((!before.is_empty()).then(|| header.part(before)));
                    binary.sections.push(Section {
                        name: (*name).into(),
                        role: *role,
                        ..header.part(range.clone())
                    });
                    rest.start = range.end;
                }
            }
            binary.sections.extend((!rest.is_empty()).then(|| header.part(rest)));
            binary.sections[first..].iter_mut().for_each(|part| part.segment = Some(binary.segments.len()));
            binary.segments.push(segment(header.address, header.size, stored, whole.permissions));
        }
        binary
    }

    /// The parts that the loader's tables point out, by address.
    fn merged_parts(&self) -> Vec<(Range<u64>, &'static str, Role)> {
        let has_own_section = self.sections.iter().any(SectionHeader::is_thread_local);
        let thread_locals = self.thread_pattern().filter(|_| !has_own_section).unwrap_or_default();
        let mut parts = vec![
            (self.directory(pe::IMAGE_DIRECTORY_ENTRY_IAT), ".idata$5", Role::AddressTable),
            (self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION), ".pdata", Role::Unwinding),
            (thread_locals, ".tls", Role::ThreadData),
            (self.incremental_jumps(), ".text$ilt", Role::Stubs),
        ];
        parts.retain(|(range, ..)| !range.is_empty());
        parts.sort_by_key(|(range, ..)| range.start);
        parts
    }
}

fn segment(address: u64, memory_size: u64, (offset, size): (u64, u64), permissions: Permissions) -> Segment {
    let address = Address(address);
    let file_offset = FileOffset(offset);
    Segment { address, load_address: address, memory_size, file_offset, file_size: size, permissions }
}
