//! Segments and sections in the model's terms.

use memlens_model::{Address, Binary, BinaryKind, Contents, Permissions, Role, Section, SectionId};
use object::read::macho::MachHeader;
use object::{LittleEndian as LE, macho};

use super::{MachO, SectionHeader};
use crate::Cause;

impl<'s> MachO<'s> {
    pub(super) fn binary(&self) -> Result<Binary<'s>, Cause> {
        let is_movable = self.header.flags(LE).contains(macho::MH_PIE) || self.is_dsym();
        // A dSYM does not say what it belongs to, but only a program keeps its first pages unmapped.
        let is_program = self.header.filetype(LE) == macho::MH_EXECUTE || self.is_dsym() && self.base.0 != 0;
        let kind = match self.header.filetype(LE) {
            macho::MH_OBJECT => BinaryKind::Object,
            macho::MH_CORE => return Err(Cause::Core),
            _ if !is_program => BinaryKind::Library,
            _ if is_movable => BinaryKind::PositionIndependent,
            _ => BinaryKind::Executable,
        };
        let mut binary = Binary::of_sections(kind, self.target, Vec::new());
        binary.entry = self.entry.map_or(Address(0), |offset| self.base.plus(offset));
        let mut last_segment = None;
        for header in self.sections.iter().filter(|header| header.is_loaded()) {
            // Only the segments with sections are the program's own: not the zero page, nor the linker's tables.
            if kind.is_linked() && last_segment.replace(header.segment) != Some(header.segment) {
                binary.segments.push(self.segments[header.segment]);
            }
            binary.sections.push(self.section(header, binary.segments.len().checked_sub(1))?);
        }
        let ends = self
            .commons
            .iter()
            .map(|(&index, start)| start.0.saturating_add(self.symbols[index].n_value.get(LE)));
        if let Some((start, end)) = self.commons.values().min().zip(ends.max()) {
            binary.sections.push(crate::placement::common_section(start.0..end));
        }
        Ok(binary)
    }

    fn is_dsym(&self) -> bool {
        self.header.filetype(LE) == macho::MH_DSYM
    }

    /// The id of each section that is loaded, by its index in the file.
    pub(super) fn section_ids(&self) -> Vec<Option<SectionId>> {
        let mut ids = (0..).map(SectionId);
        self.sections.iter().map(|header| if header.is_loaded() { ids.next() } else { None }).collect()
    }

    fn section(&self, header: &SectionHeader<'s>, segment: Option<usize>) -> Result<Section<'s>, Cause> {
        let role = role(header);
        // An object's one segment allows everything, so there the name of the future segment tells.
        let write = match self.is_object() {
            true => header.segment_name != b"__TEXT",
            false => self.segments[header.segment].permissions.write,
        };
        Ok(Section {
            name: header.name.clone(),
            address: header.address,
            size: header.size,
            contents: match (header.offset, role) {
                (Some(_), _) => Contents::Stored(self.bytes(header)?),
                (None, Role::Zeroed | Role::ThreadZeroed) => Contents::Zeros,
                (None, _) => Contents::Unknown,
            },
            permissions: Permissions { read: true, write, execute: header.is_code() },
            sealed: write && header.is_sealed,
            role,
            segment,
            member: None,
        })
    }
}

pub(super) fn role(section: &SectionHeader) -> Role {
    use macho::*;
    match (section.kind(), &*section.name) {
        (S_THREAD_LOCAL_REGULAR, _) => Role::ThreadData,
        (S_THREAD_LOCAL_ZEROFILL, _) => Role::ThreadZeroed,
        (S_THREAD_LOCAL_VARIABLES, _) => Role::ThreadDescriptors,
        (S_ZEROFILL | S_GB_ZEROFILL, _) => Role::Zeroed,
        (S_CSTRING_LITERALS, _) => Role::Strings,
        (S_4BYTE_LITERALS | S_8BYTE_LITERALS | S_16BYTE_LITERALS, _) => Role::Constants,
        (S_NON_LAZY_SYMBOL_POINTERS | S_LAZY_SYMBOL_POINTERS | S_THREAD_LOCAL_VARIABLE_POINTERS, _) => {
            Role::AddressTable
        }
        (S_MOD_INIT_FUNC_POINTERS | S_MOD_TERM_FUNC_POINTERS | S_INIT_FUNC_OFFSETS, _) => Role::Constructors,
        (S_SYMBOL_STUBS, _) | (_, "__stub_helper") if section.is_code() => Role::Stubs,
        _ if section.is_code() => Role::Code,
        (_, "__const" | "__literals" | "__ustring") if section.segment_name == b"__TEXT" => Role::Constants,
        (_, "__const") => Role::RelocatedConstants,
        (_, "__data") => Role::Data,
        (_, "__eh_frame" | "__unwind_info" | "__gcc_except_tab") => Role::Unwinding,
        _ => Role::Custom,
    }
}
