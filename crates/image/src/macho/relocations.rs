//! An object's relocations, of data, of debug info and of code.
//!
//! One that names a symbol adds its address to the number in place. One that names a section has the
//! whole address in place already, as the file states it.

use memlens_model::{Address, Arch, Endian, Fixup, FixupValue, Relocation, RelocationForm, Wanted};
use object::LittleEndian as LE;
use object::macho::{self, RelocationInfo};
use object::read::macho::{Nlist as _, Section as _};

use super::{MachO, SectionHeader, source_name};
use crate::bytes::slice;
use crate::store::Buffer;
use crate::{Cause, Store};

/// What a relocation of data stores.
enum Value<'s> {
    Fixed(FixupValue<'s>),
    /// The distance between two places in this file.
    Distance(u64),
}

impl<'s> MachO<'s> {
    /// A section's bytes, with the addresses that this reader gives an object.
    pub(super) fn relocated(&self, store: &'s Store, section: &SectionHeader) -> Result<&'s [u8], Cause> {
        let bytes = self.bytes(section)?;
        let values = self.values(section)?;
        if values.is_empty() {
            return Ok(bytes);
        }
        let mut buffer = Buffer::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        for (offset, size, value) in values {
            let number = match value {
                Value::Fixed(FixupValue::Address(address)) => address.0,
                Value::Distance(distance) => distance,
                Value::Fixed(_) => continue,
            };
            buffer[offset as usize..][..size].copy_from_slice(&number.to_le_bytes()[..size]);
        }
        Ok(store.keep(buffer))
    }

    /// The fixups of one section of data.
    pub(super) fn linker_fixups(&self, section: &SectionHeader) -> Result<Vec<Fixup<'s>>, Cause> {
        let fixup = |(offset, size, value)| Fixup {
            address: section.address.plus(offset),
            size: size as u64,
            // A distance between two sections is not known until they are linked.
            value: if let Value::Fixed(value) = value { value } else { FixupValue::Unknown },
        };
        Ok(self.values(section)?.into_iter().map(fixup).collect())
    }

    /// The offset, size and value of each field that relocations set.
    fn values(&self, section: &SectionHeader) -> Result<Vec<(u64, usize, Value<'s>)>, Cause> {
        let bytes = self.bytes(section)?;
        let subtracts = match self.target.arch {
            Arch::Aarch64 => macho::ARM64_RELOC_SUBTRACTOR,
            _ => macho::X86_64_RELOC_SUBTRACTOR,
        };
        let mut values = Vec::new();
        let mut entries = self.entries(section)?;
        while let Some(entry) = entries.next() {
            let (offset, size) = (u64::from(entry.r_address), 1 << entry.r_length);
            let Some(stored) = slice(bytes, offset, size as u64) else { continue };
            let stored = signed(stored);
            let value = if entry.r_type == subtracts {
                let added = entries.next().and_then(|next| self.start(&next));
                let distance = added.zip(self.start(&entry)).map(|(to, from)| to.0.wrapping_sub(from.0));
                distance.map_or(Value::Fixed(FixupValue::Unknown), |by| {
                    Value::Distance(by.wrapping_add_signed(stored))
                })
            } else if entry.r_type != macho::X86_64_RELOC_UNSIGNED {
                // Both processors give the plain kind the same number.
                Value::Fixed(FixupValue::Unknown)
            } else {
                Value::Fixed(match (self.start(&entry), self.symbols.get(entry.r_symbolnum as usize)) {
                    (Some(start), _) => FixupValue::Address(start.plus(stored.cast_unsigned())),
                    (None, Some(symbol)) => FixupValue::Import(source_name(self.raw_name(symbol)), stored),
                    (None, None) => FixupValue::Unknown,
                })
            };
            values.push((offset, size, value));
        }
        Ok(values)
    }

    pub(super) fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Cause> {
        let descriptors = if self.is_object() { self.descriptors()? } else { Vec::new() };
        let mut relocations = Vec::new();
        for section in self.sections.iter().filter(|section| section.is_loaded() && section.is_code()) {
            let (bytes, mut coming_addend) = (self.bytes(section)?, 0);
            for entry in self.entries(section)? {
                let is_arm = self.target.arch == Arch::Aarch64;
                if is_arm && entry.r_type == macho::ARM64_RELOC_ADDEND {
                    coming_addend = signed(&entry.r_symbolnum.to_le_bytes()[..3]);
                    continue;
                }
                let own_addend = std::mem::take(&mut coming_addend);
                let symbol = self.symbols.get(entry.r_symbolnum as usize).filter(|_| entry.r_extern);
                let field = slice(bytes, entry.r_address.into(), 4);
                let (Some(symbol), Some(field), Some(wants)) = (symbol, field, wanted(is_arm, &entry)) else {
                    continue;
                };
                let mut defined = self.start(&entry);
                if wants == Wanted::ThreadSlot {
                    // The symbol is a descriptor's, which leads to the variable.
                    let found = descriptors.binary_search_by_key(&defined, |(own, _)| Some(*own));
                    defined = found.ok().map(|index| descriptors[index].1);
                }
                let (addend, form) = match is_arm {
                    true => (own_addend, RelocationForm::Instruction),
                    false => (signed(field) - 4, RelocationForm::FromPlace(4)),
                };
                relocations.push(Relocation {
                    address: section.address.plus(entry.r_address.into()),
                    symbol: source_name(self.raw_name(symbol)),
                    defined,
                    addend: Some(addend),
                    wants,
                    form,
                });
            }
        }
        relocations.sort_by_key(|relocation| relocation.address);
        Ok(relocations)
    }

    fn entries(
        &self,
        section: &SectionHeader,
    ) -> Result<impl Iterator<Item = RelocationInfo> + use<'s>, Cause> {
        let entries = if self.is_object() { section.raw.relocations(LE, self.data)? } else { &[] };
        Ok(entries.iter().map(|entry| entry.info(LE)))
    }

    /// What the number in place counts from, unless that is another file's symbol.
    fn start(&self, entry: &RelocationInfo) -> Option<Address> {
        if !entry.r_extern {
            return Some(Address(self.shift()));
        }
        let index = entry.r_symbolnum as usize;
        let symbol = self.symbols.get(index)?;
        match symbol.n_type().typ() {
            macho::N_SECT => Some(Address(symbol.n_value(LE)).plus(self.shift())),
            macho::N_ABS => Some(Address(symbol.n_value(LE))),
            _ => self.commons.get(&index).copied(),
        }
    }
}

fn wanted(is_arm: bool, entry: &RelocationInfo) -> Option<Wanted> {
    use macho::*;
    Some(match (is_arm, entry.r_type) {
        (true, ARM64_RELOC_BRANCH26 | ARM64_RELOC_PAGE21 | ARM64_RELOC_PAGEOFF12)
        | (false, X86_64_RELOC_BRANCH | X86_64_RELOC_SIGNED)
        | (false, X86_64_RELOC_SIGNED_1 | X86_64_RELOC_SIGNED_2 | X86_64_RELOC_SIGNED_4) => Wanted::Address,
        (true, ARM64_RELOC_GOT_LOAD_PAGE21 | ARM64_RELOC_GOT_LOAD_PAGEOFF12)
        | (false, X86_64_RELOC_GOT_LOAD | X86_64_RELOC_GOT) => Wanted::Slot,
        (true, ARM64_RELOC_TLVP_LOAD_PAGE21 | ARM64_RELOC_TLVP_LOAD_PAGEOFF12)
        | (false, X86_64_RELOC_TLV) => Wanted::ThreadSlot,
        _ => return None,
    })
}

/// The signed number in one to eight bytes.
fn signed(bytes: &[u8]) -> i64 {
    let unused_bits = 64 - 8 * bytes.len();
    (Endian::Little.number(bytes) as i64) << unused_bits >> unused_bits
}
