//! A linked module's data segments as sections.

use memlens_model::{Address, Contents, Permissions, Role, Section};

use super::Parts;
use super::start::Setup;
use crate::store::Buffer;
use crate::{Cause, Store};

/// The most zeros that are put back between the pieces of one segment.
const MAX_ZEROS: u64 = 1 << 28;

pub(super) fn sections<'s>(store: &'s Store, parts: &Parts<'s>) -> Result<Vec<Section<'s>>, Cause> {
    let setup = Setup::of(parts);
    let placed = (0..).zip(&parts.segments).filter_map(|(index, segment)| {
        // wasm-opt cuts runs of zeros out of a segment, and numbers the pieces.
        let name = parts.segment_names.get(&index).map_or(".data", |name| {
            name.rsplit_once('.')
                .filter(|(_, number)| number.parse::<u32>().is_ok())
                .map_or(name, |(stem, _)| stem)
        });
        Some((*setup.addresses.get(&index)?, name, segment.data))
    });
    let mut pieces: Vec<_> = placed.collect();
    pieces.sort_by_key(|(address, ..)| *address);
    let (mut sections, mut zeros) = (Vec::new(), 0);
    for pieces in pieces.chunk_by(|a, b| a.1 == b.1) {
        let (start, name, mut bytes) = pieces[0];
        if pieces.len() > 1 {
            let ends =
                pieces.iter().map(|(address, _, bytes)| (address - start).saturating_add(bytes.len() as u64));
            let size = ends.max().unwrap_or(0);
            zeros +=
                size.saturating_sub(pieces.iter().map(|(.., bytes)| bytes.len() as u64).sum()).min(MAX_ZEROS);
            if zeros >= MAX_ZEROS {
                return Err(Cause::Unsupported("its data segments lie too far apart to be read"));
            }
            let mut whole = Buffer::zeroed(size as usize)?;
            for (address, _, piece) in pieces {
                whole[(address - start) as usize..][..piece.len()].copy_from_slice(piece);
            }
            bytes = store.keep(whole);
        }
        sections.push(section(name, start, bytes, role(name, name.starts_with(".tdata"))));
    }
    let end = sections.iter().map(|section| section.end().0).max();
    sections.extend(zeroed_section(parts, &setup, end));
    Ok(sections)
}

/// Memory starts as zeros, so the file has no segment for such variables. They follow the data, and where nothing
/// says how far they go, the section also covers what comes next.
fn zeroed_section<'s>(parts: &Parts, setup: &Setup, data_end: Option<u64>) -> Option<Section<'s>> {
    /// Where wasm-ld starts the data unless the stack comes first.
    const GLOBAL_BASE: u64 = 1024;
    let stack = parts.global("__stack_pointer");
    let exact = parts.global("__data_end").or(setup.cleared_end).or(parts.library_size);
    // With no data at all, only the stack's place tells: one that comes first ends at a whole page.
    let first = || match stack {
        Some(top) if top % 0x10000 == 0 => top,
        _ if parts.library_size.is_some() => 0,
        _ => GLOBAL_BASE,
    };
    let start = data_end.or(parts.global("__global_base")).unwrap_or_else(first);
    let (name, end) = match (exact, stack) {
        (Some(end), _) => (".bss", end),
        (None, Some(top)) if top > start => (".bss+stack", top),
        _ => (".bss+heap", parts.memory_size),
    };
    let size = end.checked_sub(start).filter(|size| *size > 0)?;
    Some(Section { size, ..section(name, start, &[], Role::Zeroed) })
}

/// Nothing protects any part of linear memory, so even constants can be written.
pub(super) fn section<'s>(name: &'s str, address: u64, bytes: &'s [u8], role: Role) -> Section<'s> {
    let is_zeroed = matches!(role, Role::Zeroed | Role::ThreadZeroed);
    Section {
        name: name.into(),
        address: Address(address),
        size: bytes.len() as u64,
        contents: if is_zeroed { Contents::Zeros } else { Contents::Stored(bytes) },
        permissions: Permissions { read: true, write: true, execute: false },
        sealed: false,
        role,
        segment: None,
        member: None,
    }
}

/// Without threads, the compiler keeps a thread-local's section name but makes it an ordinary variable.
pub(super) fn role(name: &str, is_thread_local: bool) -> Role {
    match (name.split('.').nth(1).filter(|_| name.starts_with('.')), is_thread_local) {
        (Some("tbss"), true) => Role::ThreadZeroed,
        (_, true) => Role::ThreadData,
        (Some("rodata"), _) => Role::Constants,
        (Some("data" | "tdata"), _) => Role::Data,
        (Some("bss" | "tbss"), _) => Role::Zeroed,
        _ => Role::Custom,
    }
}
