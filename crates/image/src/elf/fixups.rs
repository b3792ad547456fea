//! The relocations of data, in the model's terms: the loader's in a linked file, the linker's in an object.

use memlens_model::{Address, Arch, Fixup, FixupValue};
use object::elf::{self, RelocationType};

use super::relocation::{self, Field, Operation};
use super::tables::{Home, RawRelocation, SymbolTable};
use super::{Elf, SectionHeader, slice, text};
use crate::Cause;

/// What the loader does for a relocation.
enum Action {
    /// Adds the base to an address.
    Rebase,
    /// Adds a symbol's address to the addend.
    AddSymbol,
    /// Stores a symbol's address.
    Bind,
    Copy,
    Other,
}

impl<'s> Elf<'s> {
    pub(crate) fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        if self.is_object() { self.linker_fixups() } else { self.loader_fixups() }
    }

    fn linker_fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        let symbols = self.symbol_table(elf::SHT_SYMTAB)?;
        let mut fixups = Vec::new();
        let is_data =
            |section: &SectionHeader| section.is_loaded() && !section.flags.contains(elf::SHF_EXECINSTR);
        for (index, section) in self.sections.iter().enumerate().filter(|(_, section)| is_data(section)) {
            let bytes = self.bytes(section)?;
            for &table in self.tables_for(index) {
                self.each_relocation(&self.sections[table], |entry| {
                    let (size, value) = match relocation::effect(self.target, entry.kind) {
                        Some((Operation::Set, Field::Bytes(size))) => {
                            let stored = slice(bytes, entry.offset, size as u64).unwrap_or_default();
                            (size, self.symbol_plus(symbols, entry, stored))
                        }
                        // A distance between two sections is not known until they are linked.
                        Some((_, Field::Bytes(size))) => (size, FixupValue::Unknown),
                        _ if entry.kind.0 == 0 => return,
                        _ if (self.target.arch, entry.kind) == (Arch::I386, elf::R_386_GOTOFF) => {
                            let stored = slice(bytes, entry.offset, 4).unwrap_or_default();
                            match self.symbol_plus(symbols, entry, stored) {
                                FixupValue::Address(address) => (4, FixupValue::FromTable(address)),
                                _ => (4, FixupValue::Unknown),
                            }
                        }
                        _ => (1, FixupValue::Unknown),
                    };
                    fixups.push(Fixup {
                        address: Address(section.address).plus(entry.offset),
                        size: size as u64,
                        value,
                    });
                })?;
            }
        }
        Ok(fixups)
    }

    fn loader_fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        let symbols = self.symbol_table(elf::SHT_DYNSYM)?;
        let word = u64::from(self.target.pointer_size);
        let mut stored: Vec<_> = self.sections.iter().filter(|s| s.is_loaded() && s.has_bytes()).collect();
        stored.sort_by_key(|section| section.address);
        let word_at = |address: u64| {
            let section = stored[..stored.partition_point(|section| section.address <= address)].last()?;
            slice(self.bytes(section).ok()?, address - section.address, word)
        };
        let mut fixups = Vec::new();
        for table in &stored {
            let mut add =
                |address, size, value| fixups.push(Fixup { address: Address(address), size, value });
            self.each_packed_address(table, |address| {
                if let Some(bytes) = word_at(address) {
                    add(address, word, FixupValue::Address(Address(self.number(bytes))));
                }
            })?;
            self.each_relocation(table, |entry| {
                let stored = || word_at(entry.offset).unwrap_or_default();
                let (size, value) = match self.action(entry.kind) {
                    _ if entry.kind.0 == 0 => return,
                    Action::Rebase => {
                        (word, self.symbol_plus(symbols, RawRelocation { symbol: 0, ..entry }, stored()))
                    }
                    Action::AddSymbol => (word, self.symbol_plus(symbols, entry, stored())),
                    Action::Bind => (word, self.symbol_plus(symbols, entry, &[])),
                    Action::Copy => {
                        (symbols.get(entry.symbol).map_or(0, |symbol| symbol.size), FixupValue::Copy)
                    }
                    Action::Other => (word, FixupValue::Unknown),
                };
                add(entry.offset, size, value);
            })?;
        }
        Ok(fixups)
    }

    /// The symbol's address plus the addend, which is in `stored` unless the relocation has one.
    fn symbol_plus(
        &self,
        symbols: SymbolTable<'_, 's>,
        entry: RawRelocation,
        stored: &[u8],
    ) -> FixupValue<'s> {
        let unused_bits = 64 - 8 * stored.len() as u32;
        let in_place =
            || self.number(stored).unbounded_shl(unused_bits).cast_signed().unbounded_shr(unused_bits);
        let addend = entry.addend.unwrap_or_else(in_place);
        let start = match symbols.get(entry.symbol) {
            _ if entry.symbol == 0 => Some(0),
            Some(symbol) if symbol.home == Home::Undefined => {
                return FixupValue::Import(text(symbols.name(&symbol)), addend);
            }
            Some(symbol) if self.is_object() => self.placed_value(entry.symbol, &symbol),
            // The loader calls such a symbol, and stores what it returns.
            Some(symbol) if symbol.kind == elf::STT_GNU_IFUNC => None,
            symbol => symbol.map(|symbol| symbol.value),
        };
        let mask = u64::MAX >> (64 - 8 * self.target.pointer_size);
        start.map_or(FixupValue::Unknown, |start| {
            FixupValue::Address(Address(start.wrapping_add_signed(addend) & mask))
        })
    }

    fn action(&self, kind: RelocationType) -> Action {
        use Arch::{Aarch64, Arm, I386, Mips, PowerPc, RiscV, X86_64};
        match (self.target.arch, kind) {
            (X86_64, elf::R_X86_64_RELATIVE)
            | (I386, elf::R_386_RELATIVE)
            | (Arm, elf::R_ARM_RELATIVE)
            | (Aarch64, elf::R_AARCH64_RELATIVE)
            | (RiscV, elf::R_RISCV_RELATIVE)
            | (PowerPc, elf::R_PPC_RELATIVE) => Action::Rebase,
            (X86_64, elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT)
            | (I386, elf::R_386_GLOB_DAT | elf::R_386_JMP_SLOT)
            | (Arm, elf::R_ARM_GLOB_DAT | elf::R_ARM_JUMP_SLOT)
            | (Aarch64, elf::R_AARCH64_GLOB_DAT | elf::R_AARCH64_JUMP_SLOT)
            | (RiscV, elf::R_RISCV_JUMP_SLOT)
            | (PowerPc, elf::R_PPC_GLOB_DAT) => Action::Bind,
            (X86_64, elf::R_X86_64_COPY)
            | (I386, elf::R_386_COPY)
            | (Arm, elf::R_ARM_COPY)
            | (Aarch64, elf::R_AARCH64_COPY)
            | (RiscV, elf::R_RISCV_COPY)
            | (PowerPc, elf::R_PPC_COPY)
            | (Mips, elf::R_MIPS_COPY) => Action::Copy,
            // MIPS64 chains a second type, which only widens the result.
            (Mips, _) if kind.0 & 0xff == elf::R_MIPS_REL32.0 => Action::AddSymbol,
            _ => match relocation::effect(self.target, kind) {
                Some((Operation::Set, Field::Bytes(size))) if size == self.target.pointer_size.into() => {
                    Action::AddSymbol
                }
                _ => Action::Other,
            },
        }
    }
}
