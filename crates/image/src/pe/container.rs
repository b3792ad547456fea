//! Leads each question about a Windows file to the module that answers it, and finds a program's PDB.

use std::path::PathBuf;

use memlens_model::{Binary, Fixup, Relocation, SourceLine, Symbol, Target, ThreadLinks};

use super::{Pdb, Pe};
use crate::container::{Container, Format};
use crate::{Cause, Error, Image, Store, companion, threads};

impl<'s> Container<'s> for Pe<'s> {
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
        Ok(self.binary())
    }

    fn symbols(&self, binary: &Binary, debug_file: Option<&Image<'s>>) -> Result<Vec<Symbol<'s>>, Cause> {
        let database = debug_file.map(Image::database).transpose().map_err(|error| error.cause)?.flatten();
        let holder =
            if let Some(Format::Pe(file)) = debug_file.map(|file| &*file.format) { file } else { self };
        Ok(self.symbols(binary, holder, database.as_ref()))
    }

    fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        Ok(if self.is_object() { self.linker_fixups() } else { self.loader_fixups() })
    }

    fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Cause> {
        Ok(self.code_relocations())
    }

    fn thread_links(&self, binary: &Binary) -> Result<ThreadLinks<'s>, Cause> {
        let own = binary.thread_block().map(|_| self.symbols(binary, self, None)).unwrap_or_default();
        Ok(ThreadLinks { block: Some(0), symbols: threads::symbols_in_block(binary, own), slots: Vec::new() })
    }

    fn debug_link(&self) -> Option<(String, u32)> {
        companion::debug_link(self.named(".gnu_debuglink").next()?.bytes, self.target.endian)
    }

    /// A PDB is looked for beside the program, and then where the linker wrote it.
    fn find_debug_file(&self, image: &Image<'s>) -> Result<Option<Image<'s>>, Error> {
        let Some((written, wanted)) = self.database_link() else {
            return companion::separate_debug_file(image);
        };
        let name = SourceLine::file_name_of(&written);
        let mut places = vec![image.path().with_file_name(name), image.path().with_extension("pdb")];
        // A path into the network is not followed: Windows would log in to the server that it names.
        let is_remote = written.bytes().take(2).all(|byte| matches!(byte, b'/' | b'\\' | b'?'));
        places.extend(Some(PathBuf::from(&*written)).filter(|path| path.is_absolute() && !is_remote));
        let verify = |found: &Image| match &*found.format {
            Format::Pdb(file) if file.id == wanted => Ok(()),
            Format::Pdb(file) => Err(format!("is from another build: its ID is {}, not {wanted}", file.id)),
            _ => Err("is not a PDB".to_owned()),
        };
        companion::search(image, name, places, verify).map(Some)
    }
}

impl<'s> Container<'s> for Pdb<'s> {
    fn target(&self) -> Target {
        self.target
    }

    fn is_object(&self) -> bool {
        false
    }

    fn has_section(&self, _: &str) -> bool {
        false
    }

    fn debug_section(&self, _: &'s Store, _: &str) -> Result<&'s [u8], Cause> {
        Ok(&[])
    }

    fn binary(&self) -> Result<Binary<'s>, Cause> {
        self.binary()
    }

    fn symbols(&self, _: &Binary, _: Option<&Image<'s>>) -> Result<Vec<Symbol<'s>>, Cause> {
        Ok(Vec::new())
    }

    fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        Ok(Vec::new())
    }
}
