//! The loader's relocations for thread-locals.

use memlens_model::{Address, Arch, Binary, BinaryKind, ThreadLinks, ThreadTarget};
use object::elf::{self, RelocationType};

use super::tables::Home;
use super::{Elf, slice, text};
use crate::Cause;

impl<'s> Elf<'s> {
    pub(crate) fn thread_links(&self, binary: &Binary) -> Result<ThreadLinks<'s>, Cause> {
        let is_program = matches!(binary.kind, BinaryKind::Executable | BinaryKind::PositionIndependent);
        let mut links = ThreadLinks {
            block: binary.thread_block_distance().filter(|_| is_program),
            ..ThreadLinks::default()
        };
        let symbols = self.symbol_table(elf::SHT_DYNSYM)?;
        let word = u64::from(self.target.pointer_size);
        let stored = |address: u64| {
            let mut holders =
                self.sections.iter().filter(|section| section.is_loaded() && section.has_bytes());
            let bytes = holders.find_map(|section| {
                slice(self.bytes(section).ok()?, address.checked_sub(section.address)?, word)
            });
            bytes.map_or(0, |bytes| self.number(bytes))
        };
        for table in self.sections.iter().filter(|section| section.is_loaded() && !self.is_object()) {
            self.each_relocation(table, |entry| {
                let Some(words) = offset_position(self.target.arch, entry.kind) else { return };
                let own = || stored(entry.offset.wrapping_add(words * word));
                let is_module = words == 1 && entry.addend == Some(0);
                let target = match symbols.get(entry.symbol).filter(|_| entry.symbol != 0) {
                    Some(symbol) if symbol.home == Home::Undefined => {
                        ThreadTarget::Import(text(symbols.name(&symbol)))
                    }
                    Some(symbol) => {
                        ThreadTarget::Own(symbol.value.wrapping_add_signed(entry.addend.unwrap_or(0)))
                    }
                    // RISC-V stores such offsets less 0x800.
                    None if is_module && self.target.arch == Arch::RiscV => {
                        ThreadTarget::Own(own().wrapping_add(0x800) & u64::from(u32::MAX))
                    }
                    None => ThreadTarget::Own(
                        entry.addend.filter(|_| !is_module).map_or_else(own, i64::cast_unsigned),
                    ),
                };
                links.slots.push((Address(entry.offset), target));
            })?;
        }
        if binary.thread_block().is_some() {
            links.symbols = crate::threads::symbols_in_block(binary, self.symbols(binary, None)?);
        }
        links.slots.sort_by_key(|(address, _)| *address);
        Ok(links)
    }
}

/// For a relocation that leads to a thread-local, how many words after it the linker keeps the offset.
fn offset_position(arch: Arch, kind: RelocationType) -> Option<u64> {
    use Arch::{Aarch64, Arm, I386, RiscV, X86_64};
    match (arch, kind) {
        (X86_64, elf::R_X86_64_TPOFF64 | elf::R_X86_64_TLSDESC)
        | (I386, elf::R_386_TLS_TPOFF)
        | (Arm, elf::R_ARM_TLS_TPOFF32)
        | (Aarch64, elf::R_AARCH64_TLS_TPREL | elf::R_AARCH64_TLSDESC)
        | (RiscV, elf::R_RISCV_TLS_TPREL32 | elf::R_RISCV_TLS_TPREL64) => Some(0),
        (X86_64, elf::R_X86_64_DTPMOD64)
        | (I386, elf::R_386_TLS_DTPMOD32 | elf::R_386_TLS_DESC)
        | (Arm, elf::R_ARM_TLS_DTPMOD32)
        | (Aarch64, elf::R_AARCH64_TLS_DTPMOD)
        | (RiscV, elf::R_RISCV_TLS_DTPMOD32 | elf::R_RISCV_TLS_DTPMOD64) => Some(1),
        _ => None,
    }
}
