//! The functions that give out and take back memory.

use crate::format::Family;

/// What an allocator's function does, by the places of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Returns a block of the size in this argument.
    Allocate(usize),
    /// The same, with its bytes set.
    AllocateFilled(usize),
    /// Returns a cleared block whose size is the product of its arguments.
    Calloc,
    /// Stores a block of the size in its third argument through its first.
    PosixMemalign,
    /// Moves the block in its first argument to one of the size in this argument.
    Resize(usize),
    /// The same, to the product of its other arguments.
    Reallocarray,
    /// Frees the block in its first argument.
    Release,
}

impl Service {
    /// Whether it may free the block in its first argument.
    pub fn frees(self) -> bool {
        matches!(self, Self::Resize(_) | Self::Reallocarray | Self::Release)
    }
}

/// The allocator's function that a symbol names.
pub fn recognise(symbol: &str) -> Option<(Family, Service)> {
    use Service::*;
    // Since 1.87, rustc mangles these as functions of a crate named `__rustc`.
    if let Some((_, name)) =
        symbol.split_once("__rust_").filter(|(path, _)| path.is_empty() || path.contains("___rustc"))
    {
        let service = match name {
            "alloc" => Allocate(0),
            "alloc_zeroed" => AllocateFilled(0),
            "realloc" => Resize(3),
            "dealloc" => Release,
            _ => return None,
        };
        return Some((Family::Rust, service));
    }
    if let Some((operator, rest)) = symbol.strip_prefix("_Z").and_then(|name| name.split_at_checked(3)) {
        // Placement forms have other arguments, and allocate nothing.
        let rest = rest.strip_suffix("RKSt9nothrow_t").unwrap_or(rest);
        return match (operator, rest.strip_suffix("St11align_val_t").unwrap_or(rest)) {
            ("nwm", "") => Some((Family::New, Allocate(0))),
            ("nam", "") => Some((Family::NewArray, Allocate(0))),
            ("dlP" | "daP", "v" | "vm") => Some((Family::New, Release)),
            _ => None,
        };
    }
    Some(match symbol {
        "malloc" | "valloc" | "pvalloc" => (Family::Malloc, Allocate(0)),
        "memalign" | "aligned_alloc" => (Family::Malloc, Allocate(1)),
        "calloc" => (Family::Malloc, Calloc),
        "posix_memalign" => (Family::Malloc, PosixMemalign),
        "realloc" => (Family::Malloc, Resize(1)),
        "reallocarray" => (Family::Malloc, Reallocarray),
        "free" | "free_sized" | "free_aligned_sized" => (Family::Malloc, Release),
        "mmap" | "mmap64" => (Family::Mapping, AllocateFilled(1)),
        "mremap" => (Family::Mapping, Resize(2)),
        "munmap" => (Family::Mapping, Release),
        _ => return None,
    })
}
