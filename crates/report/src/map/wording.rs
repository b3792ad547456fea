//! The sentences of the map.

use memlens_analysis::statics::Reason;
use memlens_model::{Binary, BinaryKind, Role};

pub(super) const NOT_IN_THE_FILE: &str =
    "Locals, heap blocks and mappings are in no section: they get their addresses while the program runs.";

pub(super) const NO_DEBUG_INFO: &str =
    "No debug info, so these statics come from symbols alone. Compile with -g to see types and lines.";

pub(super) const ONLY_DEBUG_INFO: &str =
    "This file holds only debug info. For initial values, literals and file sizes, give the program itself.";

/// A kind of file in JSON, and in words.
pub(super) fn kind(kind: BinaryKind) -> (&'static str, &'static str) {
    match kind {
        BinaryKind::Executable => ("executable", "executable"),
        BinaryKind::PositionIndependent => ("pie", "position-independent executable"),
        BinaryKind::Library => ("library", "shared library"),
        BinaryKind::Kernel => ("kernel", "Linux kernel"),
        BinaryKind::Object => ("object", "object file"),
        BinaryKind::KernelModule => ("kernel_module", "kernel module"),
    }
}

/// What a kind of file's addresses mean: in JSON, for them all, and after one of them.
pub(super) fn addresses(binary: &Binary) -> (&'static str, &'static str, &'static str) {
    let starts_at_zero = binary.segments.first().is_none_or(|first| first.address.0 == 0);
    match binary.kind {
        BinaryKind::PositionIndependent | BinaryKind::Library if !starts_at_zero => (
            "from_base",
            "Addresses are as linked. Each run adds one random offset to them: the linker fixed only the distances.",
            "as linked; each run adds a random offset",
        ),
        BinaryKind::Executable => (
            "fixed",
            "The linker fixed these addresses: they are the same in every run.",
            "fixed by the linker, the same in every run",
        ),
        BinaryKind::PositionIndependent | BinaryKind::Library => (
            "from_base",
            "Addresses are offsets from a base chosen at random for each run: the linker fixed only the distances.",
            "from a base chosen at random for each run",
        ),
        BinaryKind::Kernel => (
            "as_linked",
            "Addresses are as linked. With KASLR, the kernel adds one random offset to them at boot.",
            "as linked; KASLR adds a random offset at boot",
        ),
        BinaryKind::Object => (
            "in_section",
            "Addresses are offsets in their sections, which the linker has yet to place.",
            "from the start of its section, which the linker has yet to place",
        ),
        BinaryKind::KernelModule => (
            "in_section",
            "Addresses are offsets in their sections, which the kernel places when it loads the module.",
            "from the start of its section, which the kernel places when it loads the module",
        ),
    }
}

/// What a section of some role holds.
pub(super) fn contents(role: Role) -> &'static str {
    match role {
        Role::Code => "machine code",
        Role::Constants => "constants and string literals",
        Role::Strings => "string literals",
        Role::RelocatedConstants => "constants that hold addresses",
        Role::Data => "variables with initial values",
        Role::Zeroed => "variables that start as zero",
        Role::ThreadDescriptors => "how code finds each thread-local",
        Role::Common => "variables that the linker will put in .bss",
        Role::ThreadData => "thread-locals with initial values",
        Role::ThreadZeroed => "thread-locals that start as zero",
        Role::PerCpu => "variables with a copy for each CPU",
        Role::Constructors => "start-up lists",
        Role::AddressTable => "addresses of imports",
        Role::Stubs => "jumps to imports",
        Role::Unwinding => "unwind tables",
        Role::Linking => "the loader's tables",
        Role::Notes => "notes",
        Role::Custom => "",
    }
}

/// Windows' linkers put the variables that start as zero after the others, in one section.
pub(super) const PARTLY_STORED: &str =
    "writable; the file stores the initial bytes, but for the zeros at the end";

/// Why a static is in its section, as a clause that also fits all of a section's statics.
pub(super) fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::Initialised => "writable and not zero at first, so the file stores the initial bytes",
        Reason::StoredZeros => "writable; zero at first, yet placed where the file stores the bytes",
        Reason::WrittenConstant => {
            "const, but placed among the writable: part of it may change or be set at start"
        }
        Reason::Zeroed => "zero at first, so the file stores none of the bytes",
        Reason::Narrowed => "it only ever has two values, so the compiler keeps just a flag, zero at first",
        Reason::Constructed => "zero when loaded; any constructor fills it in at run time",
        Reason::ComputedConstant => {
            "const, but not filled in by the compiler: zero until its initialiser runs"
        }
        Reason::Constant => "constant, so the memory can be read-only",
        Reason::NeverWritten => "not declared const, but placed with the constants",
        Reason::Literal => "a literal must not be changed, so the memory can be read-only",
        Reason::HoldsAddresses => {
            "constant, but with addresses inside: the loader fills them in, then forbids writes"
        }
        Reason::ThreadInitialised => "each thread gets its own copy, made from these initial bytes",
        Reason::ThreadZeroed => "each thread gets its own copy, zero at first",
        Reason::PerCpu => "each CPU gets its own copy, made from these initial bytes",
        Reason::Common => "tentative definitions, which the linker merges by name and puts in .bss",
        Reason::Copied => {
            "a library defines it, but this program's code needs it near: the loader copies it here"
        }
        Reason::WithCode => "placed among the code",
        Reason::Named => "placed here by name, through an attribute, the toolchain or the linker script",
    }
}

/// A few words for a static whose reason is not that of its whole section.
pub(super) fn exception(reason: Reason) -> &'static str {
    match reason {
        Reason::ComputedConstant => "set at run time",
        Reason::Constructed => "until constructed",
        Reason::Copied => "copied from a library",
        _ => "",
    }
}
