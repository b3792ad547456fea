//! Leads each question about a Windows file to the module that answers it, and finds a program's PDB.

use std::path::PathBuf;

use memlens_model::{Binary, Fixup, Relocation, SourceLine, Symbol, Target, ThreadLinks};

use super::codeview::Cursor;
use super::{Pdb, Pe};
use crate::container::{Container, Format};
use crate::{Cause, Error, Image, Store, companion};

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
        let mut links = ThreadLinks { block: Some(0), ..ThreadLinks::default() };
        if let Some(block) = binary.thread_block() {
            let symbols = self.symbols(binary, self, None).into_iter();
            let own = symbols.filter(|symbol| binary.section(symbol.section).is_thread_local());
            let placed = own.filter_map(|symbol| Some((symbol.address.offset_from(block)?, symbol)));
            links.symbols.extend(placed.map(|(start, symbol)| (start..start + symbol.size, symbol.name)));
            links.symbols.sort_by_key(|(bytes, _)| bytes.start);
        }
        Ok(links)
    }

    fn debug_link(&self) -> Option<(String, u32)> {
        let mut link = Cursor(self.named(".gnu_debuglink").next()?.bytes);
        let name = link.name()?.into_owned();
        let checksum = link.skip(3 - name.len() % 4)?.u32()?;
        Some((name, checksum))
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
