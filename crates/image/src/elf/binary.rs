//! Segments and sections in the model's terms.

use std::ops::Range;

use memlens_model::{
    Address, Binary, BinaryKind, Contents, FileOffset, Permissions, Role, Section, SectionId, Segment,
};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};

use super::{Elf, SectionHeader, role};
use crate::placement::common_section;
use crate::{Cause, limits};

/// What the program headers say.
#[derive(Default)]
struct Loading<'s> {
    entry: Address,
    segments: Vec<Segment>,
    /// What the loader makes read-only after relocating it.
    sealed: Range<u64>,
    has_interpreter: bool,
    thread_alignment: Option<u64>,
    notes: Vec<&'s [u8]>,
}

impl<'s> Elf<'s> {
    pub(crate) fn binary(&self) -> Result<Binary<'s>, Cause> {
        if self.only_bytecode {
            return Err(Cause::OnlyBytecode);
        }
        let loading = self.loading()?;
        let kind = self.kind(&loading)?;
        limits::SEGMENTS.check(loading.segments.len())?;
        let debug_only = self.is_debug_only();
        let loaded = self.sections.iter().filter(|header| header.is_loaded());
        let sections = loaded.map(|header| self.section(header, &loading, debug_only));
        let mut sections = sections.collect::<Result<Vec<_>, _>>()?;
        sections.extend(self.common_section());
        // A linker script that names its own segments may leave that of the thread-locals out.
        let per_thread = self.sections.iter().filter(|header| header.is_loaded() && header.is_thread_local());
        let thread_alignment =
            loading.thread_alignment.or_else(|| per_thread.map(|header| header.align).max());
        Ok(Binary {
            kind,
            target: self.target,
            entry: loading.entry,
            thread_alignment: thread_alignment.unwrap_or(0),
            tables: Vec::new(),
            segments: loading.segments,
            sections,
        })
    }

    /// The id of each section that is loaded, by its index in the file.
    pub(super) fn section_ids(&self) -> Vec<Option<SectionId>> {
        let mut ids = (0..).map(SectionId);
        self.sections.iter().map(|header| if header.is_loaded() { ids.next() } else { None }).collect()
    }

    pub(super) fn loaded_notes(&self) -> Vec<&'s [u8]> {
        // Linkers make one segment of notes for each alignment.
        self.loading().map(|loading| loading.notes.into_iter().take(4).collect()).unwrap_or_default()
    }

    fn loading(&self) -> Result<Loading<'s>, Cause> {
        match self.wide {
            true => self.read_loading::<elf::FileHeader64<_>>(),
            false => self.read_loading::<elf::FileHeader32<_>>(),
        }
    }

    fn read_loading<Header: FileHeader<Endian = Endianness>>(&self) -> Result<Loading<'s>, Cause> {
        let endian = self.endian;
        let file = Header::parse(self.data)?;
        let mut loading = Loading { entry: Address(file.e_entry(endian).into()), ..Loading::default() };
        for header in file.program_headers(endian, self.data)? {
            let (address, size): (u64, u64) = (header.p_vaddr(endian).into(), header.p_memsz(endian).into());
            let allows = |flag| header.p_flags(endian).contains(flag);
            match header.p_type(endian) {
                elf::PT_INTERP => loading.has_interpreter = true,
                elf::PT_NOTE => loading.notes.extend(header.data(endian, self.data)),
                elf::PT_TLS => loading.thread_alignment = Some(header.p_align(endian).into()),
                elf::PT_GNU_RELRO => loading.sealed = address..address.saturating_add(size),
                elf::PT_LOAD => loading.segments.push(Segment {
                    address: Address(address),
                    load_address: Address(header.p_paddr(endian).into()),
                    memory_size: size,
                    file_offset: FileOffset(header.p_offset(endian).into()),
                    file_size: header.p_filesz(endian).into(),
                    permissions: Permissions {
                        read: allows(elf::PF_R),
                        write: allows(elf::PF_W),
                        execute: allows(elf::PF_X),
                    },
                }),
                _ => {}
            }
        }
        Ok(loading)
    }

    fn kind(&self, loading: &Loading) -> Result<BinaryKind, Cause> {
        let has = |name| self.sections.iter().any(|section| section.name == name);
        Ok(match self.file_type {
            elf::ET_REL if has(".gnu.linkonce.this_module") || has(".modinfo") => BinaryKind::KernelModule,
            elf::ET_REL => BinaryKind::Object,
            elf::ET_CORE => return Err(Cause::Core),
            _ if has(".init.text") && has("__param") => BinaryKind::Kernel,
            // Some libraries can be run too, as libc can; only a library has a name to be linked by.
            elf::ET_DYN if self.dynamic_value(elf::DT_SONAME).is_some() => BinaryKind::Library,
            elf::ET_DYN if loading.has_interpreter || self.is_marked_pie() => BinaryKind::PositionIndependent,
            elf::ET_DYN => BinaryKind::Library,
            _ => BinaryKind::Executable,
        })
    }

    fn is_marked_pie(&self) -> bool {
        self.dynamic_value(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    fn dynamic_value(&self, tag: elf::DynamicTag) -> Option<u64> {
        let table = self.sections.iter().find(|section| section.kind == elf::SHT_DYNAMIC)?;
        let word = usize::from(self.target.pointer_size);
        let mut entries = self.bytes(table).ok()?.chunks_exact(2 * word);
        let entry = entries.find(|entry| self.number(&entry[..word]) == tag.0.cast_unsigned())?;
        Some(self.number(&entry[word..]))
    }

    /// Whether the contents were left behind, as by `objcopy --only-keep-debug`.
    fn is_debug_only(&self) -> bool {
        let mut loaded = self.sections.iter().filter(|section| section.is_loaded());
        loaded.all(|section| !section.has_bytes() || section.kind == elf::SHT_NOTE)
    }

    fn section(
        &self,
        header: &SectionHeader<'s>,
        loading: &Loading,
        debug_only: bool,
    ) -> Result<Section<'s>, Cause> {
        let role = role::of(header);
        let contents = match role {
            _ if !matches!(header.kind, elf::SHT_NOBITS | elf::SHT_NULL) => {
                Contents::Stored(self.bytes(header)?)
            }
            Role::Zeroed | Role::ThreadZeroed => Contents::Zeros,
            _ if debug_only || role::is_never_set(header) => Contents::Unknown,
            _ => Contents::Zeros,
        };
        let write = header.flags.contains(elf::SHF_WRITE);
        let size_here = if role == Role::ThreadZeroed { 0 } else { header.size };
        let holds = |start: u64, size: u64| {
            header.address.checked_sub(start).is_some_and(|offset| offset.saturating_add(size_here) <= size)
        };
        // Overlays share their addresses, and differ in where the file has them.
        let in_segment = |segment: &Segment| {
            holds(segment.address.0, segment.memory_size)
                && (!header.has_bytes()
                    || header.offset.wrapping_sub(segment.file_offset.0)
                        == header.address - segment.address.0)
        };
        Ok(Section {
            name: header.name.clone(),
            address: Address(header.address),
            size: header.size,
            contents,
            permissions: Permissions {
                read: true,
                write,
                execute: header.flags.contains(elf::SHF_EXECINSTR),
            },
            sealed: write
                && !header.is_thread_local()
                && !loading.sealed.is_empty()
                && holds(loading.sealed.start, loading.sealed.end - loading.sealed.start),
            role,
            segment: loading.segments.iter().position(in_segment),
            member: None,
        })
    }

    fn common_section(&self) -> Option<Section<'s>> {
        let range = self.is_object().then(|| self.placement().common_range.clone()).flatten()?;
        Some(common_section(range))
    }
}
