//! Leads each question about an image to the module that answers it.

use memlens_model::{Address, Binary, Fixup, Mark, Relocation, Symbol, Target, ThreadLinks};

use super::MachO;
use crate::container::{Container, Format};
use crate::{Cause, Error, Image, Store};

impl<'s> Container<'s> for MachO<'s> {
    fn target(&self) -> Target {
        self.target
    }

    fn is_object(&self) -> bool {
        self.is_object()
    }

    fn has_section(&self, name: &str) -> bool {
        self.named(name).is_some()
    }

    fn debug_section(&self, store: &'s Store, name: &str) -> Result<&'s [u8], Cause> {
        self.named(name).map_or(Ok(&[]), |section| self.relocated(store, section))
    }

    fn binary(&self) -> Result<Binary<'s>, Cause> {
        self.binary()
    }

    fn symbols(&self, binary: &Binary, debug_file: Option<&Image<'s>>) -> Result<Vec<Symbol<'s>>, Cause> {
        let dsym = debug_file.map(|file| &*file.format);
        self.symbols(binary, if let Some(Format::MachO(dsym)) = dsym { Some(dsym) } else { None })
    }

    fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        let mut fixups = self.loader_fixups()?;
        for section in self.sections.iter().filter(|section| section.is_loaded() && !section.is_code()) {
            fixups.append(&mut self.linker_fixups(section)?);
        }
        Ok(fixups)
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
        self.uuid
    }

    fn find_debug_file(&self, image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
        self.find_dsym(image)
    }
}
