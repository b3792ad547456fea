//! Thread-locals. Each has a descriptor of three words: a function that code calls to get the variable's
//! address, a key, and where the variable is in the block. Debug info states the descriptor's address.

use std::collections::HashMap;

use memlens_model::{Address, Binary, Endian, FixupValue, ThreadLinks, ThreadTarget};
use object::macho;

use super::symbols::THREAD_SUFFIX;
use super::{MachO, SectionHeader};
use crate::Cause;

const DESCRIPTOR_SIZE: u64 = 24;
const PLACE_OFFSET: u64 = 16;

impl<'s> MachO<'s> {
    pub(super) fn thread_links(&self, binary: &Binary) -> Result<ThreadLinks<'s>, Cause> {
        let mut links = ThreadLinks::default();
        if let Some(block) = binary.thread_block() {
            let own = |(descriptor, variable): (Address, Address)| {
                Some((descriptor, ThreadTarget::Own(variable.offset_from(block)?)))
            };
            links.slots.extend(self.descriptors()?.into_iter().filter_map(own));
            links.symbols = crate::threads::symbols_in_block(binary, self.symbols(binary, None)?);
        }
        // These hold the addresses of other files' descriptors.
        for section in self.of_kind(macho::S_THREAD_LOCAL_VARIABLE_POINTERS) {
            for fixup in self.loader_fixups()? {
                if let FixupValue::Import(name, _) = fixup.value
                    && (section.address..section.end()).contains(&fixup.address)
                {
                    links.slots.push((fixup.address, ThreadTarget::Import(name)));
                }
            }
        }
        links.slots.sort_by_key(|(address, _)| *address);
        Ok(links)
    }

    /// The address of each descriptor, in order, with that of its variable's first value.
    pub(super) fn descriptors(&self) -> Result<Vec<(Address, Address)>, Cause> {
        let data =
            self.of_kind(macho::S_THREAD_LOCAL_REGULAR).chain(self.of_kind(macho::S_THREAD_LOCAL_ZEROFILL));
        let Some(block) = data.map(|section| section.address).min() else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for section in self.of_kind(macho::S_THREAD_LOCAL_VARIABLES) {
            if self.is_object() {
                found.extend(self.linker_fixups(section)?.into_iter().filter_map(
                    |fixup| match fixup.value {
                        FixupValue::Address(variable) => {
                            Some((fixup.address.plus(PLACE_OFFSET.wrapping_neg()), variable))
                        }
                        _ => None,
                    },
                ));
            } else if section.offset.is_some() {
                for (index, descriptor) in
                    (0..).zip(self.bytes(section)?.chunks_exact(DESCRIPTOR_SIZE as usize))
                {
                    let offset = Endian::Little.number(&descriptor[PLACE_OFFSET as usize..]) as u64;
                    found.push((section.address.plus(index * DESCRIPTOR_SIZE), block.plus(offset)));
                }
            } else {
                found.append(&mut self.descriptors_by_name());
            }
        }
        found.sort_unstable();
        Ok(found)
    }

    /// A dSYM has no contents, so there only the symbols tell. Namesakes come in the same order in both sections.
    fn descriptors_by_name(&self) -> Vec<(Address, Address)> {
        let mut names: HashMap<_, (Vec<_>, Vec<_>)> = HashMap::new();
        for (raw, home, address) in self.defined() {
            if home.kind() == macho::S_THREAD_LOCAL_VARIABLES {
                names.entry(self.raw_name(raw)).or_default().0.push(address);
            } else if let Some(name) = self.raw_name(raw).strip_suffix(THREAD_SUFFIX) {
                names.entry(name).or_default().1.push(address);
            }
        }
        names
            .into_values()
            .flat_map(|(descriptors, variables)| descriptors.into_iter().zip(variables))
            .collect()
    }

    fn of_kind(&self, kind: macho::SectionType) -> impl Iterator<Item = &SectionHeader<'s>> {
        self.sections.iter().filter(move |section| section.kind() == kind)
    }
}
