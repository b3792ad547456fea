//! The jumps that linkers add to the code: to imports, and in an incremental link to every function.

use std::collections::HashMap;
use std::ops::Range;

use memlens_model::{Arch, Name};
use object::pe;

use super::Pe;
use super::codeview::Cursor;

const INT3: u8 = 0xcc;
const JMP: u8 = 0xe9;

impl<'s> Pe<'s> {
    /// Each jump to an import that stands by itself, with the import's name.
    pub(super) fn import_thunks(&self) -> Vec<(Range<u64>, Name<'s>)> {
        let imports: HashMap<_, _> = self.imports().into_iter().map(|(slot, name)| (slot.0, name)).collect();
        let mut thunks: Vec<(Range<u64>, Name)> = Vec::new();
        let arch = self.target.arch;
        // `br x16`, or the start of `jmp [slot]`.
        let (mark, lead, size): (&[u8], _, _) =
            if arch == Arch::Aarch64 { (&[0x00, 0x02, 0x1f, 0xd6], 8, 12) } else { (&[0xff, 0x25], 0, 6) };
        for section in self.sections.iter().filter(|section| section.is_code() && !imports.is_empty()) {
            for at in memchr::memmem::find_iter(section.bytes, mark).filter_map(|at| at.checked_sub(lead)) {
                let address = section.address + at as u64;
                // What follows padding, a return or another thunk is no function's tail call.
                let stands_alone = arch == Arch::Aarch64
                    || matches!(section.bytes[..at].last(), None | Some(&(INT3 | 0x90 | 0xc3)))
                    || thunks.last().is_some_and(|(last, _)| last.end == address);
                let slot = slot(arch, address, Cursor(&section.bytes[at..])).filter(|_| stands_alone);
                let name = slot.and_then(|slot| imports.get(&slot));
                thunks.extend(name.map(|name| (address..address + size, name.clone())));
            }
        }
        thunks
    }

    /// The table that `link /incremental` starts the code with: five bytes of padding, then a jump to each function.
    pub(super) fn incremental_jumps(&self) -> Range<u64> {
        let code = self.sections.iter().find(|section| section.is_code() && !section.bytes.is_empty());
        let table = code.and_then(|code| Some((code.address, code.bytes.strip_prefix(&[INT3; 5])?)));
        let is_x86 = matches!(self.target.arch, Arch::X86_64 | Arch::I386);
        let Some((start, jumps)) = table.filter(|_| is_x86) else { return 0..0 };
        // A debug directory always comes with it.
        let count = jumps.chunks_exact(5).take_while(|jump| jump[0] == JMP).count() as u64;
        let is_table = count > 1 && !self.directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG).is_empty();
        if is_table { start..start + 5 + 5 * count } else { 0..0 }
    }
}

/// The slot that the thunk at `address` jumps through.
fn slot(arch: Arch, address: u64, mut code: Cursor) -> Option<u64> {
    match arch {
        Arch::I386 => code.skip(2)?.u32().map(u64::from),
        Arch::X86_64 => (address + 6).checked_add_signed(code.skip(2)?.i32()?.into()),
        Arch::Aarch64 => {
            // `adrp x16, page` and `ldr x16, [x16, offset]`.
            let [page, load] = code.words()?;
            let is_thunk = page & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0210;
            let start = (address & !0xfff).checked_add_signed(super::relocation::page_count(page) << 12)?;
            start.checked_add(u64::from(load >> 10 & 0xfff) * 8).filter(|_| is_thunk)
        }
        _ => None,
    }
}
