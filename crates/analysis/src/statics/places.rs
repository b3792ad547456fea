//! A file as the value decoder sees it from one static.

use memlens_model::{
    Address, Arch, BinaryKind, Contents, FixupValue, Memory, Role, Section, SectionId, SymbolKind,
};

use super::paths::is_private;
use super::{Extent, Static, Statics, of_section};
use crate::demangle;
use crate::value::{Object, Places, Slot};

/// How far back to look for a static that encloses its neighbours.
const MAX_NESTED: usize = 64;

/// The file's memory, with one section in front of any that share its addresses.
pub(super) struct View<'v, 'a> {
    pub(super) statics: &'v Statics<'v, 'a>,
    pub(super) home: &'v Section<'a>,
}

impl Memory for View<'_, '_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        match self.home.contains(Address(address)) {
            true => self.statics.memory.read_in(self.home, Address(address), buffer),
            false => self.statics.memory.read(address, buffer),
        }
    }
}

impl Places for View<'_, '_> {
    fn slot(&self, address: u64) -> Slot<'_> {
        let address = Address(address);
        let is_fixed = matches!(self.statics.binary.kind, BinaryKind::Executable | BinaryKind::Kernel);
        let fixup = self.statics.memory.fixups(address, 1).first().filter(|fixup| fixup.address == address);
        match fixup.map(|fixup| &fixup.value) {
            _ if self.home.role == Role::ThreadZeroed => Slot::Number,
            Some(FixupValue::Address(_)) => Slot::Address,
            Some(FixupValue::Import(name, offset)) => Slot::Import(name, *offset),
            _ if is_fixed => Slot::Either,
            _ => Slot::Number,
        }
    }

    fn unlinked(&self, address: u64, size: u64) -> Option<u64> {
        if self.statics.binary.kind.is_linked() || self.home.role == Role::ThreadZeroed {
            return None;
        }
        self.statics.memory.fixups(Address(address), size).iter().map(|fixup| fixup.size).max()
    }

    fn object_at(&self, address: u64) -> Option<Object<'_>> {
        let (statics, address) = (self.statics, Address(address));
        let id = statics.memory.section_at(address).map(|(id, _)| id);
        if let Some(found) = id.and_then(|id| statics.paying_for(id, address)) {
            let object = Object {
                name: found.path(),
                address: found.extent.address.0,
                ty: found.ty,
                is_function: false,
            };
            return (!found.is_literal() && !is_private(&found.name)).then_some(object);
        }
        let functions = id.map_or(&[][..], |id| of_section(&statics.functions, id, |each| &each.extent));
        if let Some(function) = covering(functions, address, |each| &each.extent) {
            // A pointer to a Thumb function has its low bit set.
            let is_thumb =
                statics.binary.target.arch == Arch::Arm && function.extent.address.plus(1) == address;
            let start = if is_thumb { address } else { function.extent.address };
            return Some(Object {
                name: demangle(&function.symbol),
                address: start.0,
                ty: None,
                is_function: true,
            });
        }
        let label = statics.labels.get(statics.labels.partition_point(|label| label.address < address))?;
        let is_function = label.kind == SymbolKind::Function;
        (label.address == address).then(|| Object {
            name: demangle(&label.name),
            address: address.0,
            ty: None,
            is_function,
        })
    }

    fn label(&self, address: u64) -> String {
        if self.statics.binary.kind.is_linked() {
            return Address(address).to_string();
        }
        // A pointer may be to the end of a section.
        let section_at = |address| self.statics.memory.section_at(Address(address));
        match section_at(address).or_else(|| section_at(address.wrapping_sub(1))) {
            Some((_, section)) => format!("{}+{:#x}", section.name, address.wrapping_sub(section.address.0)),
            None => "?".to_owned(),
        }
    }

    fn is_zero_filled(&self, address: u64, size: u64) -> bool {
        let (home, address) = (self.home, Address(address));
        matches!(home.contents, Contents::Zeros)
            && home.contains(address)
            && (home.role == Role::ThreadZeroed || self.statics.memory.fixups(address, size).is_empty())
    }
}

impl<'a> Statics<'_, 'a> {
    /// The static under which the byte at an address is counted.
    pub fn paying_for(&self, section: SectionId, address: Address) -> Option<&Static<'a>> {
        covering(self.in_section(section), address, |each| &each.extent)
    }
}

fn covering<T>(items: &[T], address: Address, extent: impl Fn(&T) -> &Extent) -> Option<&T> {
    let before = &items[..items.partition_point(|item| extent(item).address <= address)];
    let payer = before.iter().rev().take(MAX_NESTED).find(|item| extent(item).cost > 0)?;
    (address < extent(payer).end()).then_some(payer)
}
