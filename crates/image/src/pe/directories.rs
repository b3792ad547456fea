//! The loader's tables in a linked file: imports, exports, base relocations, thread-locals and the link to a PDB.

use std::ops::Range;

use memlens_model::{Address, Fixup, FixupValue, Name};
use object::pe;

use super::Pe;
use super::codeview::Cursor;
use super::database::BuildId;

impl<'s> Pe<'s> {
    pub(super) fn directory(&self, number: usize) -> Range<u64> {
        self.directories.get(number).cloned().unwrap_or_default()
    }

    fn table(&self, number: usize) -> Cursor<'s> {
        let range = self.directory(number);
        let rest = self.at(range.start).0;
        Cursor(&rest[..rest.len().min((range.end - range.start) as usize)])
    }

    fn at_relative(&self, address: u32) -> Cursor<'s> {
        self.at(self.base + u64::from(address))
    }

    fn word(&self, from: &mut Cursor) -> Option<u64> {
        if self.target.pointer_size == 8 { from.u64() } else { from.u32().map(u64::from) }
    }

    /// For each library that it imports from, where its name, its list of names and its slots are.
    fn libraries(&self) -> Vec<(u32, u32, u32)> {
        let mut libraries = Vec::new();
        let mut table = self.table(pe::IMAGE_DIRECTORY_ENTRY_IMPORT);
        while let Some([names, _, _, library, slots @ (1..)]) = table.words() {
            libraries.push((library, if names == 0 { slots } else { names }, slots));
        }
        let mut table = self.table(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT);
        while let Some([_, library, _, slots @ (1..), names, _, _, _]) = table.words() {
            libraries.push((library, names, slots));
        }
        libraries
    }

    /// Each import's library, its entry in that library's list, and its slot.
    fn import_entries(&self) -> impl Iterator<Item = (u32, u64, Address)> {
        let word = u64::from(self.target.pointer_size);
        let of_library = move |(library, names, slots): (u32, u32, u32)| {
            let mut names = self.at_relative(names);
            let entries = std::iter::from_fn(move || self.word(&mut names).filter(|entry| *entry != 0));
            let slot = move |index: u64| Address(self.base + u64::from(slots) + index * word);
            (0..).zip(entries).map(move |(index, entry)| (library, entry, slot(index)))
        };
        // In a damaged file every library may claim one long list.
        self.libraries().into_iter().flat_map(of_library).take(self.data.len() / 8)
    }

    /// Where an entry's name is, after a hint of two bytes, unless the import goes by a number.
    fn imported_name(&self, entry: u64) -> Option<u32> {
        (entry >> (8 * self.target.pointer_size - 1) == 0).then(|| (entry as u32).wrapping_add(2))
    }

    /// The slots that the loader, or on the first call a helper, fills with the addresses of imports.
    pub(super) fn imports(&self) -> Vec<(Address, Name<'s>)> {
        let named = |(library, entry, slot)| match self.imported_name(entry) {
            Some(name) => Some((slot, self.at_relative(name).name()?)),
            None => Some((slot, format!("{}#{}", self.at_relative(library).name()?, entry as u16).into())),
        };
        self.import_entries().filter_map(named).collect()
    }

    /// The tables whose bytes could pass for text: those of exports and imports, and the link to the PDB.
    pub(super) fn tables(&self) -> Vec<Range<Address>> {
        let span = |start: u32, size: u32| {
            self.base + u64::from(start)..self.base + u64::from(start) + u64::from(size)
        };
        let numbers = [
            pe::IMAGE_DIRECTORY_ENTRY_EXPORT,
            pe::IMAGE_DIRECTORY_ENTRY_IMPORT,
            pe::IMAGE_DIRECTORY_ENTRY_DEBUG,
        ];
        let mut all = Vec::from(numbers.map(|number| self.directory(number)));
        let mut debug = self.table(pe::IMAGE_DIRECTORY_ENTRY_DEBUG);
        all.extend(std::iter::from_fn(|| debug.words::<7>()).map(|[.., size, start, _]| span(start, size)));
        // A name's first byte is enough to tell it by.
        for (library, entry, _) in self.import_entries() {
            all.extend([library].into_iter().chain(self.imported_name(entry)).map(|name| span(name, 1)));
        }
        memlens_model::join_ranges(&mut all);
        all.into_iter().map(|range| Address(range.start)..Address(range.end)).collect()
    }

    /// The names that it exports, but for those that it passes on to another library.
    pub(super) fn exports(&self) -> Vec<(u64, Name<'s>)> {
        let own = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT);
        let Some([_, _, _, _, _, _, count, addresses, names, numbers]) =
            self.table(pe::IMAGE_DIRECTORY_ENTRY_EXPORT).words()
        else {
            return Vec::new();
        };
        let (mut names, mut numbers) = (self.at_relative(names), self.at_relative(numbers));
        let export = |_| {
            let address = self.at_relative(addresses).skip(4 * usize::from(numbers.u16()?))?.u32()?;
            Some((self.base + u64::from(address), self.at_relative(names.u32()?).name()?))
        };
        (0..count).map_while(export).filter(|(address, _)| !own.contains(address)).collect()
    }

    /// The imports, and the addresses that the loader moves with the base.
    pub(super) fn loader_fixups(&self) -> Vec<Fixup<'s>> {
        let size = self.target.pointer_size.into();
        let import = |(address, name)| Fixup { address, size, value: FixupValue::Import(name, 0) };
        let mut fixups: Vec<_> = self.imports().into_iter().map(import).collect();
        let mut blocks = self.table(pe::IMAGE_DIRECTORY_ENTRY_BASERELOC);
        while let Some([page, length @ (8..)]) = blocks.words()
            && let Some(mut entries) = blocks.take(length as usize - 8)
        {
            while let Some(entry) = entries.u16() {
                let address = self.base + u64::from(page) + u64::from(entry & 0xfff);
                let (size, target) = match pe::BaseRelocationType(entry >> 12) {
                    pe::IMAGE_REL_BASED_DIR64 => (8, self.at(address).u64()),
                    pe::IMAGE_REL_BASED_HIGHLOW => (4, self.at(address).u32().map(u64::from)),
                    _ => continue,
                };
                let value = target.map(|target| FixupValue::Address(Address(target)));
                fixups.extend(value.map(|value| Fixup { address: Address(address), size, value }));
            }
        }
        // The slot of a delayed import starts out with the address of its helper.
        fixups.sort_by_key(|fixup| fixup.address);
        fixups.dedup_by_key(|fixup| fixup.address);
        fixups
    }

    /// The bytes that each thread's block of thread-locals is copied from.
    pub(super) fn thread_pattern(&self) -> Option<Range<u64>> {
        let mut table = self.table(pe::IMAGE_DIRECTORY_ENTRY_TLS);
        Some(self.word(&mut table)?..self.word(&mut table)?)
    }

    /// The path and the ID of its PDB. MinGW's linkers give an ID without a path.
    pub(super) fn database_link(&self) -> Option<(Name<'s>, BuildId)> {
        let mut table = self.table(pe::IMAGE_DIRECTORY_ENTRY_DEBUG);
        let mut entries = std::iter::from_fn(|| table.words::<7>());
        let [.., offset] = entries.find(|entry| entry[3] == pe::IMAGE_DEBUG_TYPE_CODEVIEW.0)?;
        let mut link = Cursor(self.data.get(offset as usize..)?.strip_prefix(b"RSDS")?);
        let id = BuildId { guid: link.array()?, age: link.u32()? };
        Some((link.name().filter(|path| !path.is_empty())?, id))
    }
}
