//! One file, whatever its format.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use memlens_model::{Address, Binary, FileMemory, Mark, Name, Relocation, Symbol, Target, ThreadLinks};

use crate::archive::{Archive, Members};
use crate::container::{Container, Format};
use crate::macho::{self, universal};
use crate::{Cause, Error, Store, companion};

/// An executable, a library, an object or a file of debug info.
#[derive(Clone)]
pub struct Image<'s> {
    store: &'s Store,
    path: PathBuf,
    bytes: &'s [u8],
    pub(crate) format: Arc<Format<'s>>,
    /// How the search for its debug file ended. Keeping the image itself would make `'s` invariant.
    debug_path: Arc<OnceLock<Result<Option<PathBuf>, Error>>>,
}

impl<'s> Image<'s> {
    /// Maps a file and reads its headers.
    pub fn open(store: &'s Store, path: &Path) -> Result<Self, Error> {
        Self::open_for(store, path, None)
    }

    /// The same for one processor, by a name such as `arm64`. A universal file with several needs that.
    pub fn open_for(store: &'s Store, path: &Path, arch: Option<&str>) -> Result<Self, Error> {
        let mapped = match store.map(path) {
            Err(Cause::Folder) => macho::file_in_bundle(path).and_then(|file| store.map(&file)),
            mapped => mapped,
        };
        let bytes =
            mapped.and_then(|bytes| universal::choose(bytes, arch)).map_err(|cause| cause.of(path))?;
        let image = Self::of_bytes(store, path.to_owned(), bytes)?;
        arch.map_or(Ok(()), |arch| universal::confirm(&image, arch)).map_err(|cause| cause.of(path))?;
        Ok(image)
    }

    /// Opens a file that belongs with this one: of a universal file, the part for the same processor.
    pub(crate) fn open_companion(&self, path: &Path) -> Result<Self, Error> {
        let bytes = self.store.map(path).and_then(|bytes| universal::slice_like(bytes, self));
        Self::of_bytes(self.store, path.to_owned(), bytes.map_err(|cause| cause.of(path))?)
    }

    /// Several files as one, with each a member of the given name. Those that are linked add only their types.
    pub fn open_all(store: &'s Store, files: &[(String, &Path)]) -> Result<Self, Error> {
        let format = Arc::new(Format::Archive(Archive::of_files(store, files)?));
        let path = files.first().map(|(_, path)| path.to_path_buf()).unwrap_or_default();
        Ok(Self { store, path, bytes: &[], format, debug_path: Arc::default() })
    }

    pub(crate) fn of_bytes(store: &'s Store, path: PathBuf, bytes: &'s [u8]) -> Result<Self, Error> {
        let format = Arc::new(Format::parse(store, &path, bytes).map_err(|cause| cause.of(&path))?);
        Ok(Self { store, path, bytes, format, debug_path: Arc::default() })
    }

    /// Its members, if it is an archive. They alone have sections of debug info.
    pub fn members(&self) -> Option<&Members<'s>> {
        if let Format::Archive(archive) = &*self.format { Some(&archive.members) } else { None }
    }

    pub(crate) fn container(&self) -> &dyn Container<'s> {
        self.format.container()
    }

    /// All of its bytes.
    pub fn bytes(&self) -> &'s [u8] {
        self.bytes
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
        self.container().target()
    }

    /// Whether it has yet to be linked, as objects and kernel modules do.
    pub fn is_object(&self) -> bool {
        self.container().is_object()
    }

    /// Whether it has a section of this name with bytes in the file. `.zdebug_x` answers to `.debug_x`.
    pub fn has_section(&self, name: &str) -> bool {
        self.container().has_section(name)
    }

    /// The contents of a section of debug info; empty if there is none.
    ///
    /// Each call inflates the section if it is compressed. Sections that share the name are joined.
    /// In an object, relocations are applied: addresses follow the layout that this image gives its
    /// sections, and a thread-local reads as its offset in the thread-local block.
    pub fn debug_section(&self, name: &str) -> Result<&'s [u8], Error> {
        self.container().debug_section(self.store, name).map_err(|cause| cause.of(&self.path))
    }

    /// Its segments and the sections that are loaded.
    pub fn binary(&self) -> Result<Binary<'s>, Error> {
        self.container().binary().map_err(|cause| cause.of(&self.path))
    }

    /// The symbols in the sections of its [`binary`](Self::binary), in no particular order.
    ///
    /// If it is stripped they come from its separate debug file, or at least from its exports.
    pub fn symbols(&self, binary: &Binary, debug_file: Option<&Self>) -> Result<Vec<Symbol<'s>>, Error> {
        self.container().symbols(binary, debug_file).map_err(|cause| cause.of(&self.path))
    }

    /// The value of each symbol that it defines, even of those that are only numbers. A stripped file has none.
    pub fn symbol_values(&self) -> Result<Vec<(Name<'s>, u64)>, Error> {
        self.container().symbol_values().map_err(|cause| cause.of(&self.path))
    }

    /// What the sections of its [`binary`](Self::binary) hold when the program starts.
    pub fn memory(&self, binary: &Binary<'s>) -> Result<FileMemory<'s>, Error> {
        Ok(FileMemory::new(binary, self.container().fixups().map_err(|cause| cause.of(&self.path))?))
    }

    /// Where its code changes between instruction sets and data, by address.
    pub fn marks(&self, debug_file: Option<&Self>) -> Result<Vec<(Address, Mark)>, Error> {
        let mut marks = Vec::new();
        for file in std::iter::once(self).chain(debug_file) {
            file.container().marks(&mut marks).map_err(|cause| cause.of(&file.path))?;
        }
        marks.sort_unstable();
        marks.dedup();
        Ok(marks)
    }

    /// The relocations of an object's code, by address.
    pub fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Error> {
        self.container().code_relocations().map_err(|cause| cause.of(&self.path))
    }

    /// How its code finds thread-locals, once it is linked.
    pub fn thread_links(&self, binary: &Binary) -> Result<ThreadLinks<'s>, Error> {
        self.container().thread_links(binary).map_err(|cause| cause.of(&self.path))
    }

    /// The ID that the linker gave this build.
    pub fn build_id(&self) -> Option<&'s [u8]> {
        self.container().build_id()
    }

    /// The file that its debug info was moved to, found by build ID or by debug link.
    ///
    /// A debug link that cannot be followed is an error. The search is made once.
    pub fn separate_debug_file(&self) -> Result<Option<Self>, Error> {
        let mut found = None;
        let path = self.debug_path.get_or_init(|| {
            found = self.container().find_debug_file(self)?;
            Ok(found.as_ref().map(|file| file.path.clone()))
        });
        path.clone()?.map(|path| found.map_or_else(|| self.open_companion(&path), Ok)).transpose()
    }

    /// Its separate debug file, if it needs one and that can be found.
    pub fn debug_file(&self) -> Option<Self> {
        if self.has_section(".debug_info") { None } else { self.separate_debug_file().ok().flatten() }
    }

    /// The file that holds the debug info it shares with others, as dwz makes.
    ///
    /// A link that cannot be followed is an error.
    pub fn supplementary_file(&self) -> Result<Option<Self>, Error> {
        companion::supplementary_file(self)
    }
}
