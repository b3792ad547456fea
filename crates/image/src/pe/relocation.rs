//! An object's relocations: applied to its debug info, and listed for its code and its data.
//!
//! COFF keeps every addend in the bytes that are changed.

use memlens_model::{Address, Arch, Endian, Fixup, FixupValue, Name, Relocation, RelocationForm, Wanted};
use object::{LittleEndian as LE, pe};

use super::symbols::RawSymbol;
use super::{Pe, SectionHeader};
use crate::bytes::{slice, text};
use crate::placement::OBJECT_BASE;
use crate::store::Buffer;
use crate::{Cause, Store};

/// What a relocation stores.
#[derive(Clone, Copy, PartialEq)]
enum Stores {
    /// The address, in so many bytes.
    Address(u8),
    /// The address less the image's base, which in an object is 0.
    Relative,
    /// The distance from so many bytes after the field's start.
    Distance(i64),
    /// The offset in the symbol's section.
    Offset,
    /// The number of the symbol's section.
    Section,
    /// A part of the address, in an AArch64 instruction.
    Instruction,
    /// A part of the offset, in one.
    InstructionOffset,
}

fn stores(arch: Arch, kind: pe::RelocationType) -> Option<Stores> {
    use Arch::{Aarch64, I386, X86_64};
    Some(match (arch, kind) {
        (X86_64, pe::IMAGE_REL_AMD64_ADDR64) | (Aarch64, pe::IMAGE_REL_ARM64_ADDR64) => Stores::Address(8),
        (X86_64, pe::IMAGE_REL_AMD64_ADDR32)
        | (I386, pe::IMAGE_REL_I386_DIR32)
        | (Aarch64, pe::IMAGE_REL_ARM64_ADDR32) => Stores::Address(4),
        (X86_64, pe::IMAGE_REL_AMD64_ADDR32NB)
        | (I386, pe::IMAGE_REL_I386_DIR32NB)
        | (Aarch64, pe::IMAGE_REL_ARM64_ADDR32NB) => Stores::Relative,
        // REL32, and REL32_1 to REL32_5 for instructions that go on after the field.
        (X86_64, pe::RelocationType(after @ 4..=9)) => Stores::Distance(after.into()),
        (I386, pe::IMAGE_REL_I386_REL32) | (Aarch64, pe::IMAGE_REL_ARM64_REL32) => Stores::Distance(4),
        (X86_64, pe::IMAGE_REL_AMD64_SECREL)
        | (I386, pe::IMAGE_REL_I386_SECREL)
        | (Aarch64, pe::IMAGE_REL_ARM64_SECREL) => Stores::Offset,
        (X86_64, pe::IMAGE_REL_AMD64_SECTION)
        | (I386, pe::IMAGE_REL_I386_SECTION)
        | (Aarch64, pe::IMAGE_REL_ARM64_SECTION) => Stores::Section,
        // BRANCH26 to PAGEOFFSET_12L, BRANCH19 and BRANCH14.
        (Aarch64, pe::RelocationType(3..=7 | 0xf | 0x10)) => Stores::Instruction,
        // SECREL_LOW12A to SECREL_LOW12L.
        (Aarch64, pe::RelocationType(9..=0xb)) => Stores::InstructionOffset,
        _ => return None,
    })
}

/// One relocation, with the bytes that it changes.
struct Entry<'r, 's> {
    offset: u64,
    stores: Stores,
    size: u8,
    /// What the bytes hold, with its sign.
    held: i64,
    symbol: &'r RawSymbol<'s>,
}

impl SectionHeader<'_> {
    /// The room that it takes among the sections of its name. CodeView's parts start at multiples of 4.
    pub(super) fn joined_size(&self) -> u64 {
        (self.bytes.len() as u64).next_multiple_of(if self.name.starts_with(".debug$") { 4 } else { 1 })
    }
}

impl<'s> Pe<'s> {
    fn entries<'r>(
        &'r self,
        section: &'r SectionHeader<'s>,
        symbols: &'r [Option<RawSymbol<'s>>],
    ) -> impl Iterator<Item = Entry<'r, 's>> {
        section.relocations.iter().filter_map(move |raw| {
            let (offset, stores) =
                (raw.virtual_address.get(LE).into(), stores(self.target.arch, raw.typ.get(LE))?);
            let size = match stores {
                Stores::Address(size) => size,
                Stores::Section => 2,
                _ => 4,
            };
            let unused = 64 - 8 * size;
            let held = (Endian::Little.number(slice(section.bytes, offset, size.into())?) as i64) << unused;
            let symbol = symbols.get(raw.symbol_table_index.get(LE) as usize)?.as_ref()?;
            Some(Entry { offset, stores, size, held: held >> unused, symbol })
        })
    }

    pub(super) fn named<'r>(&'r self, name: &'r str) -> impl Iterator<Item = &'r SectionHeader<'s>> {
        // GNU ld cuts a name to eight letters in a file without a table of strings.
        let is_named = move |own: &str| own == name || (own, name) == (".eh_fram", ".eh_frame");
        self.sections.iter().filter(move |section| is_named(&section.name) && !section.bytes.is_empty())
    }

    /// CodeView's places read as section 1, with the address as their offset.
    pub(super) fn debug_section(&self, store: &'s Store, name: &str) -> Result<&'s [u8], Cause> {
        let parts: Vec<_> = self.named(name).collect();
        match parts[..] {
            [] => return Ok(&[]),
            [only] if only.relocations.is_empty() => return Ok(only.bytes),
            _ => {}
        }
        let mut joined = Buffer::zeroed(parts.iter().map(|part| part.joined_size() as usize).sum())?;
        let (symbols, mut start) = (self.raw_symbols(), 0);
        for part in parts {
            let bytes = &mut joined[start..][..part.bytes.len()];
            bytes.copy_from_slice(part.bytes);
            for Entry { offset, stores, size, held, symbol } in self.entries(part, &symbols) {
                let target = symbol.address.wrapping_add_signed(held);
                let number = match stores {
                    Stores::Section => u64::from(symbol.is_defined()),
                    Stores::Distance(after) => target.wrapping_sub(part.address + offset + after as u64),
                    // For MinGW, clang asks for the address, though DWARF wants the offset too.
                    _ if self.home(symbol).is_some_and(SectionHeader::is_thread_local) => {
                        target.wrapping_sub(OBJECT_BASE)
                    }
                    _ => target,
                };
                bytes[offset as usize..][..size.into()].copy_from_slice(&number.to_le_bytes()[..size.into()]);
            }
            start += part.joined_size() as usize;
        }
        Ok(store.keep(joined))
    }

    pub(super) fn code_relocations(&self) -> Vec<Relocation<'s>> {
        let symbols = if self.is_object() { self.raw_symbols() } else { Vec::new() };
        let mut relocations = Vec::new();
        for section in self.sections.iter().filter(|section| section.is_loaded() && section.is_code()) {
            for Entry { offset, stores, held, symbol, .. } in self.entries(section, &symbols) {
                let (form, addend) = match stores {
                    Stores::Address(size) => (RelocationForm::Absolute(size), held),
                    Stores::Distance(after) => (RelocationForm::FromPlace(4), held - after),
                    Stores::Relative | Stores::Offset => (RelocationForm::Absolute(4), held),
                    Stores::Instruction | Stores::InstructionOffset => {
                        (RelocationForm::Instruction, instruction_addend(held as u32))
                    }
                    Stores::Section => continue,
                };
                let imported = symbol.name.strip_prefix(b"__imp_").filter(|_| !symbol.is_defined());
                relocations.push(Relocation {
                    address: Address(section.address + offset),
                    symbol: self.name_of(imported.unwrap_or(symbol.name)),
                    defined: symbol.is_defined().then_some(Address(symbol.address)),
                    addend: Some(addend),
                    wants: match stores {
                        Stores::Offset | Stores::InstructionOffset => Wanted::ThreadOffset,
                        _ if imported.is_some() => Wanted::Slot,
                        _ => Wanted::Address,
                    },
                    form,
                });
            }
        }
        relocations.sort_by_key(|relocation| relocation.address);
        relocations
    }

    /// What the linker will put into an object's data.
    pub(super) fn linker_fixups(&self) -> Vec<Fixup<'s>> {
        let symbols = self.raw_symbols();
        let mut fixups = Vec::new();
        for section in self.sections.iter().filter(|section| section.is_loaded() && !section.is_code()) {
            fixups.extend(self.entries(section, &symbols).map(
                |Entry { offset, stores, size, held, symbol }| {
                    // Only its width tells whether a fixup is relative.
                    let is_address = match stores {
                        Stores::Address(_) => size == self.target.pointer_size,
                        Stores::Relative => size < self.target.pointer_size,
                        _ => false,
                    };
                    let value = match symbol.is_defined() {
                        _ if !is_address => FixupValue::Unknown,
                        true => FixupValue::Address(Address(symbol.address.wrapping_add_signed(held))),
                        false => FixupValue::Import(self.name_of(symbol.name), held),
                    };
                    Fixup { address: Address(section.address + offset), size: size.into(), value }
                },
            ));
        }
        fixups
    }

    pub(super) fn name_of(&self, symbol: &'s [u8]) -> Name<'s> {
        match symbol.strip_prefix(b"__imp_") {
            _ if self.target.arch != Arch::I386 => text(symbol),
            Some(own) => format!("__imp_{}", text(undecorated(own))).into(),
            None => text(undecorated(symbol)),
        }
    }
}

/// On i386 a C name shows its calling convention: `_name`, `_name@8` or `@name@8`.
fn undecorated(symbol: &[u8]) -> &[u8] {
    let [b'_' | b'@', name @ ..] = symbol else { return symbol };
    let size = name.iter().rposition(|byte| *byte == b'@');
    let is_size = |at: &usize| name[at + 1..].iter().all(u8::is_ascii_digit) && !name.starts_with(b"_real@");
    &name[..size.filter(is_size).unwrap_or(name.len())]
}

/// The number in an `adrp` or an `adr`.
pub(super) fn page_count(instruction: u32) -> i64 {
    i64::from((instruction << 8).cast_signed() >> 13 << 2 | (instruction >> 29 & 3).cast_signed())
}

/// The addend of an AArch64 instruction, in bytes even for `adrp`.
fn instruction_addend(instruction: u32) -> i64 {
    let offset = i64::from(instruction >> 10 & 0xfff);
    match instruction >> 24 & 0x1f {
        0x10 => page_count(instruction),
        0x11 => offset,
        0x1d if instruction & 1 << 23 != 0 => offset << 4,
        0x19 | 0x1d => offset << (instruction >> 30),
        _ => 0,
    }
}
