//! Leads each question about an image to the module that answers it.

use memlens_model::{Address, Binary, Fixup, Mark, Name, Relocation, Symbol, Target, ThreadLinks};

use super::Elf;
use crate::container::{Container, Format};
use crate::{Cause, Error, Image, Store, companion};

impl<'s> Container<'s> for Elf<'s> {
    fn target(&self) -> Target {
        self.target
    }

    fn is_object(&self) -> bool {
        self.is_object()
    }

    fn has_section(&self, name: &str) -> bool {
        self.named(name).next().is_some()
    }

    fn debug_section(&self, store: &'s Store, name: &str) -> Result<&'s [u8], Cause> {
        self.debug_section(store, name)
    }

    fn binary(&self) -> Result<Binary<'s>, Cause> {
        self.binary()
    }

    fn symbols(&self, binary: &Binary, debug_file: Option<&Image<'s>>) -> Result<Vec<Symbol<'s>>, Cause> {
        let debug = debug_file.map(|file| &*file.format);
        self.symbols(binary, if let Some(Format::Elf(debug)) = debug { Some(debug) } else { None })
    }

    fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        self.fixups()
    }

    fn symbol_values(&self) -> Result<Vec<(Name<'s>, u64)>, Cause> {
        self.symbol_values()
    }

    fn marks(&self, marks: &mut Vec<(Address, Mark)>) -> Result<(), Cause> {
        self.marks(marks)
    }

    fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Cause> {
        self.code_relocations()
    }

    fn thread_links(&self, binary: &Binary) -> Result<ThreadLinks<'s>, Cause> {
        self.thread_links(binary)
    }

    fn build_id(&self) -> Option<&'s [u8]> {
        self.build_id()
    }

    fn debug_link(&self) -> Option<(String, u32)> {
        self.debug_link()
    }

    fn find_debug_file(&self, image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
        companion::separate_debug_file(image)
    }
}
