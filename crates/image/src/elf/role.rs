//! What a section is for, from its type, its flags and its conventional name.

use memlens_model::Role;
use object::elf;

use super::SectionHeader;

/// The first match counts. A name also stands for its dotted variants, such as `.data.counter`.
const NAMES: &[(&[&str], Role)] = &[
    (&[".data.rel.ro", ".bss.rel.ro", ".ldata.rel.ro"], Role::RelocatedConstants),
    (&[".data..percpu"], Role::PerCpu),
    (&[".rodata", ".srodata", ".lrodata", ".sdata2"], Role::Constants),
    (&[".data", ".sdata", ".ldata"], Role::Data),
    (&[".bss", ".sbss", ".lbss", ".dynbss"], Role::Zeroed),
    (&[".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors"], Role::Constructors),
    (&[".got", ".got2", ".igot", ".toc"], Role::AddressTable),
    (&[".plt", ".iplt", ".MIPS.stubs"], Role::Stubs),
    (&[".eh_frame", ".eh_frame_hdr", ".gcc_except_table", ".sframe"], Role::Unwinding),
    (&[".ARM.exidx", ".ARM.extab", ".orc_unwind", ".orc_unwind_ip", ".orc_lookup"], Role::Unwinding),
    (&[".interp", ".dynamic", ".dynsym", ".dynstr", ".hash", ".gnu.hash"], Role::Linking),
    (&[".gnu.version", ".gnu.version_r", ".gnu.version_d", ".rel", ".rela", ".relr"], Role::Linking),
    (&[".tm_clone_table", ".relro_padding"], Role::Linking),
    (&[".note", ".notes", ".MIPS.abiflags", ".MIPS.options", ".reginfo", ".debug_gdb_scripts"], Role::Notes),
];

pub(super) fn of(section: &SectionHeader) -> Role {
    if section.is_thread_local() {
        // A file of debug info stores neither kind, so only the name can tell them apart there.
        let has_values = section.kind != elf::SHT_NOBITS || is_named(section, ".tdata");
        return if has_values { Role::ThreadData } else { Role::ThreadZeroed };
    }
    let named = NAMES.iter().find(|(names, _)| names.iter().any(|name| is_named(section, name)));
    let is_code = section.flags.contains(elf::SHF_EXECINSTR);
    match named.map(|&(_, role)| role) {
        // Linkers keep the flag on a .rodata into which they have put other constants too.
        Some(Role::Constants)
            if section.flags.contains(elf::SHF_STRINGS) && section.name.contains(".str1.") =>
        {
            Role::Strings
        }
        // PowerPC's .plt holds addresses.
        Some(Role::Stubs) if !is_code => Role::AddressTable,
        Some(role) => role,
        None if is_code => Role::Code,
        None if section.kind == elf::SHT_NOTE => Role::Notes,
        None => Role::Custom,
    }
}

/// Whether it is one of the sections that firmware leaves as they were before a reset.
pub(super) fn is_never_set(section: &SectionHeader) -> bool {
    [".noinit", ".uninit"].iter().any(|name| is_named(section, name))
}

fn is_named(section: &SectionHeader, name: &str) -> bool {
    section.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
