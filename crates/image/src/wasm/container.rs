//! Leads each question about an image to the module that answers it.

use memlens_model::{Binary, BinaryKind, Fixup, Symbol, Target};

use super::Wasm;
use crate::bytes::text;
use crate::companion::{same_id, search};
use crate::container::{Container, Format};
use crate::{Cause, Error, Image, Store};

impl Image<'_> {
    /// The WebAssembly global that debug info adds a thread-local's offset to, if it has thread-locals.
    pub fn thread_base_global(&self) -> Option<u32> {
        if let Format::Wasm(file) = &*self.format { file.thread_base } else { None }
    }
}

impl<'s> Container<'s> for Wasm<'s> {
    fn target(&self) -> Target {
        self.target
    }

    fn is_object(&self) -> bool {
        self.linking.is_some()
    }

    fn has_section(&self, name: &str) -> bool {
        self.custom(name).is_some()
    }

    fn debug_section(&self, store: &'s Store, name: &str) -> Result<&'s [u8], Cause> {
        self.custom(name).map_or(Ok(&[]), |(index, bytes)| self.relocated(store, index, bytes))
    }

    fn binary(&self) -> Result<Binary<'s>, Cause> {
        let linked = if self.is_library { BinaryKind::Library } else { BinaryKind::Executable };
        let kind = if self.is_object() { BinaryKind::Object } else { linked };
        Ok(Binary::of_sections(kind, self.target, self.sections.clone()))
    }

    fn symbols(&self, _: &Binary, _: Option<&Image<'s>>) -> Result<Vec<Symbol<'s>>, Cause> {
        Ok(self.data_symbols())
    }

    fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        self.data_fixups()
    }

    fn build_id(&self) -> Option<&'s [u8]> {
        self.counted("build_id")
    }

    /// The file that Emscripten's `-gseparate-dwarf` names. It is never fetched, even if the name is a URL.
    fn find_debug_file(&self, image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
        let Some(name) = self.counted("external_debug_info").map(text) else { return Ok(None) };
        let places = [&*name, name.rsplit('/').next().unwrap_or_default()]
            .map(|each| image.path().with_file_name(each));
        let verify = |found: &Image| {
            self.build_id().map_or(Ok(()), |id| same_id(id, found.build_id().unwrap_or_default()))
        };
        search(image, &name, places.into(), verify).map(Some)
    }
}
