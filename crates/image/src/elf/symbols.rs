//! Symbols in the model's terms.

use std::collections::{HashMap, HashSet};

use memlens_model::{Address, Arch, Binary, Name, Role, SectionId, Symbol, SymbolKind};
use object::elf;

use super::tables::{Home, RawSymbol};
use super::{Elf, text};
use crate::Cause;
use crate::limits::Names;

impl<'s> Elf<'s> {
    /// The symbols of `binary`, which is this file's: its own or else those of its debug file, and
    /// then the dynamic symbols that these lack.
    pub(crate) fn symbols(&self, binary: &Binary, debug: Option<&Self>) -> Result<Vec<Symbol<'s>>, Cause> {
        let own_ids = self.section_ids();
        let count = |file: &Self| file.symbol_table(elf::SHT_SYMTAB).map_or(0, |table| table.len());
        let mut symbols = match debug.filter(|debug| count(debug) > count(self)) {
            Some(debug) => debug.read_symbols(elf::SHT_SYMTAB, binary, &debug.ids_in(binary)),
            None => self.read_symbols(elf::SHT_SYMTAB, binary, &own_ids),
        }?;
        let mut dynamic = self.read_symbols(elf::SHT_DYNSYM, binary, &own_ids)?;
        if !dynamic.is_empty() {
            let known: HashSet<_> = symbols.iter().map(|symbol| (symbol.address, symbol.size)).collect();
            dynamic.retain(|symbol| !known.contains(&(symbol.address, symbol.size)));
        }
        symbols.append(&mut dynamic);
        Ok(symbols)
    }

    pub(crate) fn symbol_values(&self) -> Result<Vec<(Name<'s>, u64)>, Cause> {
        let table = self.symbol_table(elf::SHT_SYMTAB)?;
        let defined = table.iter().filter(|raw| raw.home != Home::Undefined && raw.kind != elf::STT_FILE);
        let mut names = Names::of(self.data);
        defined.map(|raw| Ok((text(names.add(table.name(&raw))?), raw.value))).collect()
    }

    /// For each section of this debug file, the same section of the stripped file.
    fn ids_in(&self, binary: &Binary) -> Vec<Option<SectionId>> {
        let ids: HashMap<_, _> = binary.each_section().map(|(id, s)| ((&*s.name, s.address.0), id)).collect();
        self.sections.iter().map(|header| ids.get(&(&*header.name, header.address)).copied()).collect()
    }

    fn read_symbols(
        &self,
        kind: elf::SectionType,
        binary: &Binary,
        ids: &[Option<SectionId>],
    ) -> Result<Vec<Symbol<'s>>, Cause> {
        let table = self.symbol_table(kind)?;
        let thread_block = binary.thread_block().unwrap_or_default();
        let common =
            binary.each_section().find(|(_, section)| section.role == Role::Common).map(|(id, _)| id);
        let (mut file, mut names) = (None, Names::of(self.data));
        let stubs: Vec<_> =
            binary.each_section().filter(|(_, section)| section.role == Role::Stubs).collect();
        let mut symbols = Vec::with_capacity(table.len());
        for (index, raw) in table.iter().enumerate() {
            let name = names.add(table.name(&raw))?;
            if raw.kind == elf::STT_FILE {
                file = str::from_utf8(name).ok().filter(|name| !name.is_empty());
            }
            let section = match raw.home {
                Home::Section(home) => ids.get(home).copied().flatten(),
                Home::Common => common,
                // A fixed executable takes an imported function's address to be that of its stub.
                Home::Undefined if raw.value != 0 => {
                    stubs.iter().find(|(_, section)| section.contains(Address(raw.value))).map(|(id, _)| *id)
                }
                // RISC-V's global pointer may lie past the last section, and is then in none.
                Home::Absolute if name == b"__global_pointer$" => {
                    let before = binary
                        .each_section()
                        .filter(|(_, section)| section.address.0 <= raw.value && !section.is_thread_local());
                    before.max_by_key(|(_, section)| section.address).map(|(id, _)| id)
                }
                Home::Undefined | Home::Absolute => None,
            };
            let Some(section) = section else { continue };
            let home = binary.section(section);
            let Some(kind) = kind_of(&raw, name, home.permissions.execute) else { continue };
            let mut address = match raw.home {
                Home::Common => Address(self.placed_value(index, &raw).unwrap_or_default()),
                _ if self.is_object() => home.address.plus(raw.value),
                _ if raw.kind == elf::STT_TLS => thread_block.plus(raw.value),
                _ => Address(raw.value),
            };
            if kind == SymbolKind::Function && matches!(self.target.arch, Arch::Arm | Arch::Mips) {
                // The low bit selects Thumb or microMIPS.
                address.0 &= !1;
            }
            let hidden_version = table.has_hidden_version(index, &raw, name.len());
            let (name, global) = (text(name), raw.global);
            symbols.push(Symbol {
                name,
                address,
                size: raw.size,
                size_is_bound: false,
                section,
                kind,
                global,
                weak: raw.weak,
                hidden_version,
                file: file.filter(|_| !global),
            });
        }
        Ok(symbols)
    }
}

/// What a symbol names, unless it is only there for the tools.
fn kind_of(symbol: &RawSymbol, name: &[u8], in_code: bool) -> Option<SymbolKind> {
    match symbol.kind {
        elf::STT_FUNC | elf::STT_GNU_IFUNC => Some(SymbolKind::Function),
        elf::STT_OBJECT | elf::STT_COMMON => Some(SymbolKind::Data),
        // Mapping symbols, such as Arm's `$d`, and the assembler's own labels.
        _ if symbol.size == 0 && matches!(name, [] | [b'$', ..] | [b'.', b'L', ..]) => None,
        elf::STT_TLS => Some(SymbolKind::Data),
        elf::STT_NOTYPE if symbol.size == 0 => Some(SymbolKind::Label),
        elf::STT_NOTYPE => Some(if in_code { SymbolKind::Function } else { SymbolKind::Data }),
        _ => None,
    }
}
