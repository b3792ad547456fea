//! What every format answers, and the choice among the formats.

use std::path::Path;

use memlens_model::{Address, Binary, Fixup, Mark, Name, Relocation, Symbol, Target, ThreadLinks};

use crate::archive::{self, Archive};
use crate::elf::Elf;
use crate::macho::{MachO, universal};
use crate::pe::{Pdb, Pe};
use crate::wasm::Wasm;
use crate::{Cause, Error, Image, Store, foreign};

/// A file's headers. An enum, because a boxed [`Container`] would make `'s` invariant.
pub(crate) enum Format<'s> {
    Elf(Elf<'s>),
    MachO(MachO<'s>),
    Wasm(Wasm<'s>),
    Pe(Pe<'s>),
    Pdb(Pdb<'s>),
    Archive(Archive<'s>),
}

impl<'s> Format<'s> {
    pub(crate) fn parse(store: &'s Store, path: &Path, data: &'s [u8]) -> Result<Self, Cause> {
        if Elf::recognises(data) {
            return Elf::parse(data).map(Self::Elf);
        }
        if MachO::recognises(data) {
            return MachO::parse(data).map(Self::MachO);
        }
        if Wasm::recognises(data) {
            return Wasm::parse(store, data).map(Self::Wasm);
        }
        if archive::recognises(data) {
            return Archive::parse(store, path, data).map(Self::Archive);
        }
        if Pe::recognises(data) {
            return Pe::parse(data).map(Self::Pe);
        }
        if Pdb::recognises(data) {
            return Pdb::parse(data).map(Self::Pdb);
        }
        if universal::recognises(data) {
            return Err(Cause::Unsupported(
                "this is a universal file inside another file; take a part out with lipo -thin",
            ));
        }
        Err(Cause::Foreign(foreign::describe(data)))
    }

    pub(crate) fn container(&self) -> &dyn Container<'s> {
        match self {
            Self::Elf(file) => file,
            Self::MachO(file) => file,
            Self::Wasm(file) => file,
            Self::Pe(file) => file,
            Self::Pdb(file) => file,
            Self::Archive(file) => file,
        }
    }
}

/// One format's answers to the questions of an [`Image`], whose methods say what each means.
///
/// Sections of debug info are asked for by their ELF names, whatever the format calls them.
pub(crate) trait Container<'s> {
    fn target(&self) -> Target;

    fn is_object(&self) -> bool;

    fn has_section(&self, name: &str) -> bool;

    fn debug_section(&self, store: &'s Store, name: &str) -> Result<&'s [u8], Cause>;

    fn binary(&self) -> Result<Binary<'s>, Cause>;

    fn symbols(&self, binary: &Binary, debug_file: Option<&Image<'s>>) -> Result<Vec<Symbol<'s>>, Cause>;

    fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause>;

    fn symbol_values(&self) -> Result<Vec<(Name<'s>, u64)>, Cause> {
        Ok(Vec::new())
    }

    fn marks(&self, _marks: &mut Vec<(Address, Mark)>) -> Result<(), Cause> {
        Ok(())
    }

    fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Cause> {
        Ok(Vec::new())
    }

    fn thread_links(&self, _binary: &Binary) -> Result<ThreadLinks<'s>, Cause> {
        Ok(ThreadLinks::default())
    }

    fn build_id(&self) -> Option<&'s [u8]> {
        None
    }

    /// The name and checksum that `.gnu_debuglink` gives its debug file.
    fn debug_link(&self) -> Option<(String, u32)> {
        None
    }

    /// Searches for the separate debug file of `image`, which is this file.
    fn find_debug_file(&self, _image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
        Ok(None)
    }
}
