//! One file, whatever its format.

use std::path::{Path, PathBuf};

use memlens_model::{Address, Binary, FileMemory, Mark, Name, Relocation, Symbol, Target, ThreadLinks};

use crate::elf::Elf;
use crate::{Cause, Error, Store, companion, foreign};

/// An executable, a library, an object or a file of debug info.
#[derive(Clone)]
pub struct Image<'s> {
    store: &'s Store,
    path: PathBuf,
    pub(crate) elf: Elf<'s>,
}

impl<'s> Image<'s> {
    /// Maps a file and reads its headers.
    pub fn open(store: &'s Store, path: &Path) -> Result<Self, Error> {
        let parse = |data| match Elf::recognises(data) {
            true => Elf::parse(data),
            false => Err(Cause::Foreign(foreign::describe(data))),
        };
        let elf = store.map(path).and_then(parse).map_err(|cause| cause.of(path))?;
        Ok(Self { store, path: path.to_owned(), elf })
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The store that owns its bytes.
    pub fn store(&self) -> &'s Store {
        self.store
    }

    /// The machine that it was built for.
    pub fn target(&self) -> Target {
        self.elf.target
    }

    /// Whether it has yet to be linked, as objects and kernel modules do.
    pub fn is_object(&self) -> bool {
        self.elf.is_object()
    }

    /// Whether it has a section of this name with bytes in the file. `.zdebug_x` answers to `.debug_x`.
    pub fn has_section(&self, name: &str) -> bool {
        self.elf.named(name).next().is_some()
    }

    /// The contents of a section of debug info; empty if there is none.
    ///
    /// Each call inflates the section if it is compressed. Sections that share the name are joined.
    /// In an object, relocations are applied: addresses follow the layout that this image gives its
    /// sections, and a thread-local reads as its offset in the thread-local block.
    pub fn debug_section(&self, name: &str) -> Result<&'s [u8], Error> {
        self.elf.debug_section(self.store, name).map_err(|cause| cause.of(&self.path))
    }

    /// Its segments and the sections that are loaded.
    pub fn binary(&self) -> Result<Binary<'s>, Error> {
        self.elf.binary().map_err(|cause| cause.of(&self.path))
    }

    /// The symbols in the sections of its [`binary`](Self::binary), in no particular order.
    ///
    /// If it is stripped they come from its separate debug file, or at least from its exports.
    pub fn symbols(&self, binary: &Binary, debug_file: Option<&Self>) -> Result<Vec<Symbol<'s>>, Error> {
        self.elf.symbols(binary, debug_file.map(|file| &file.elf)).map_err(|cause| cause.of(&self.path))
    }

    /// The value of each symbol that it defines, even of those that are only numbers. A stripped file has none.
    pub fn symbol_values(&self) -> Result<Vec<(Name<'s>, u64)>, Error> {
        self.elf.symbol_values().map_err(|cause| cause.of(&self.path))
    }

    /// What the sections of its [`binary`](Self::binary) hold when the program starts.
    pub fn memory(&self, binary: &Binary<'s>) -> Result<FileMemory<'s>, Error> {
        Ok(FileMemory::new(binary, self.elf.fixups().map_err(|cause| cause.of(&self.path))?))
    }

    /// Where its code changes between instruction sets and data, by address.
    pub fn marks(&self, debug_file: Option<&Self>) -> Result<Vec<(Address, Mark)>, Error> {
        let mut marks = Vec::new();
        for file in std::iter::once(self).chain(debug_file) {
            file.elf.marks(&mut marks).map_err(|cause| cause.of(&file.path))?;
        }
        marks.sort_unstable();
        marks.dedup();
        Ok(marks)
    }

    /// The relocations of an object's code, by address.
    pub fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Error> {
        self.elf.code_relocations().map_err(|cause| cause.of(&self.path))
    }

    /// How its code finds thread-locals, once it is linked.
    pub fn thread_links(&self, binary: &Binary) -> Result<ThreadLinks<'s>, Error> {
        self.elf.thread_links(binary).map_err(|cause| cause.of(&self.path))
    }

    /// The ID that the linker gave this build.
    pub fn build_id(&self) -> Option<&'s [u8]> {
        self.elf.build_id()
    }

    /// The file that its debug info was moved to, found by build ID or by debug link.
    ///
    /// A debug link that cannot be followed is an error.
    pub fn separate_debug_file(&self) -> Result<Option<Self>, Error> {
        companion::separate_debug_file(self)
    }

    /// The file that holds the debug info it shares with others, as dwz makes.
    ///
    /// A link that cannot be followed is an error.
    pub fn supplementary_file(&self) -> Result<Option<Self>, Error> {
        companion::supplementary_file(self)
    }
}
