//! One thread's view of the CodeView, and what the index of a type stands for.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use memlens_image::codeview::{Cursor, text};
use memlens_model::{DebugInfo, Language, SourceLine, UnitId};

use super::CodeView;
use super::anonymous::Tree;
use super::fields::Field;
use super::ids::{GLOBALS, Id, Sort};
use super::leaves::{BUILD_INFO, FIRST_INDEX, Leaf, MODULE_SOURCE_LINE, SOURCE_LINE, STRING_ID, Tag};
use super::names::is_placeholder;

/// Keeps what is costly to work out again.
pub struct Reader<'d, 's> {
    pub info: &'d CodeView<'s>,
    /// The archive that it is a member of, whose other members may define what it only declares.
    pub whole: Option<&'d dyn DebugInfo>,
    /// The members of the records that have anonymous ones.
    pub trees: RefCell<HashMap<u32, Rc<Tree<'s>>>>,
    pub alignments: RefCell<HashMap<u32, u64>>,
    /// The steps that the current recursion has taken.
    pub steps: Cell<usize>,
    /// By the addresses of their bytes.
    paths: RefCell<HashMap<usize, Arc<str>>>,
    /// The same for those that count from a unit's folder.
    relative_paths: RefCell<HashMap<(UnitId, usize), Arc<str>>>,
}

impl<'s> CodeView<'s> {
    /// The index that a forward reference stands for, with its tag if it has one.
    #[inline]
    pub fn resolve(&self, index: u32) -> (u32, Option<Tag<'s>>) {
        let tag = self.types.tag(index);
        let defined = tag.filter(|tag| tag.is_forward).and_then(|tag| self.catalog.definition(&tag));
        defined.map_or((index, tag), |index| (index, self.types.tag(index)))
    }

    /// The type that something in a language means by an index.
    ///
    /// CodeView sees through every typedef. That of an anonymous type is put back, for its name.
    pub fn id(&self, index: u32, language: Language) -> Id {
        let (id, is_anonymous) = self.bare_id(index, language);
        let typedef = is_anonymous.then(|| self.typedefs().naming.get(&id.number)).flatten();
        typedef.map_or(id, |offset| Id::symbol(GLOBALS, *offset, id.language))
    }

    /// The same without a typedef, and whether the type is anonymous.
    pub fn bare_id(&self, mut index: u32, language: Language) -> (Id, bool) {
        // The model has no `__unaligned`.
        if let Some(Leaf::Modifier { target, qualifiers: 0 }) = self.types.leaf(index) {
            index = target;
        }
        let (number, tag) = if index < FIRST_INDEX { (index, None) } else { self.resolve(index) };
        let language = tag.and_then(|tag| self.language_of(number, &tag)).unwrap_or(language);
        let id = Id { sort: Sort::Indexed, number, detail: 0, language };
        (id, tag.is_some_and(|tag| is_placeholder(tag.name)))
    }

    /// No type states its language, but each compiler leaves traces.
    fn language_of(&self, index: u32, tag: &Tag) -> Option<Language> {
        let has = |language| self.producer(language).is_some();
        let origin = || self.origin(index);
        match tag.unique {
            Some([b'.' | b'_' | b'?', ..]) => {
                let stated = origin().and_then(|(.., unit)| Some(self.units.get(unit?)?.producer.language));
                let is_c = stated.map_or(!has(Language::Cpp) && has(Language::C), |own| own == Language::C);
                // After link-time code generation, MSVC's linker may name the wrong module.
                let is_plain =
                    |field| matches!(field, Field::Member { .. } | Field::Enumerator { .. } | Field::Other);
                let may_be_c =
                    || tag.is_forward || tag.size != 1 && self.types.fields(tag.fields).all(is_plain);
                Some(if is_c && (!has(Language::Cpp) || may_be_c()) { Language::C } else { Language::Cpp })
            }
            _ if !has(Language::Rust) => has(Language::C).then_some(Language::C),
            Some(_) => Some(Language::Rust),
            // rustc puts every type on line 0.
            None => origin().map(|(_, line, _)| if line == 0 { Language::Rust } else { Language::C }),
        }
    }

    /// The file and line that declare a type, and the module that it came from if the linker noted that.
    pub fn origin(&self, index: u32) -> Option<(&'s [u8], u32, Option<usize>)> {
        let mut record = self.ids().record(self.catalog.line_id(index)?)?;
        let [_, file, line] = record.body.words()?;
        match record.kind {
            SOURCE_LINE => Some((self.string(file)?, line, None)),
            MODULE_SOURCE_LINE => {
                Some((self.file_name(file)?, line, usize::from(record.body.u16()?).checked_sub(1)))
            }
            _ => None,
        }
    }

    /// The folder that a unit was compiled in, and its main source.
    pub fn build_paths(&self, unit: UnitId) -> Option<[Option<&'s [u8]>; 2]> {
        const BUILD: u16 = 0x114c;
        let id = self.contents(unit)?.symbols().find(|record| record.kind == BUILD)?.body.u32()?;
        let [folder, _tool, source] = self.ids().body(id, BUILD_INFO)?.skip(2)?.words()?;
        Some([folder, source].map(|id| self.string(id)))
    }

    /// The string with an ID.
    pub fn string(&self, id: u32) -> Option<&'s [u8]> {
        self.ids().body(id, STRING_ID)?.skip(4)?.text()
    }

    /// The string at an offset in the table of files' names.
    pub fn file_name(&self, offset: u32) -> Option<&'s [u8]> {
        Cursor(self.strings().get(offset as usize..)?).text()
    }
}

impl<'d, 's> Reader<'d, 's> {
    pub fn new(info: &'d CodeView<'s>) -> Self {
        let (trees, alignments, steps, paths, relative_paths) = Default::default();
        Self { info, whole: None, trees, alignments, steps, paths, relative_paths }
    }

    /// A path with forward slashes, which every system reads.
    pub fn path(&self, stated: &'s [u8]) -> Arc<str> {
        let mut paths = self.paths.borrow_mut();
        Arc::clone(
            paths.entry(stated.as_ptr().addr()).or_insert_with(|| text(stated).replace('\\', "/").into()),
        )
    }

    /// The same for a file of a unit's code. LLVM puts a backslash between a file and its folder, even where
    /// rustc's `--remap-path-prefix` has left no folder, and the file counts from the unit's.
    pub fn path_in(&self, unit: UnitId, stated: &'s [u8]) -> Arc<str> {
        let Some(relative) = stated.strip_prefix(b"\\").filter(|rest| !rest.starts_with(b"\\")) else {
            return self.path(stated);
        };
        let join = || match self.info.build_paths(unit) {
            Some([Some(folder @ [_, ..]), _]) => {
                format!("{}/{}", self.path(folder).trim_end_matches('/'), self.path(relative)).into()
            }
            _ => self.path(relative),
        };
        Arc::clone(
            self.relative_paths.borrow_mut().entry((unit, stated.as_ptr().addr())).or_insert_with(join),
        )
    }

    /// A line of the file at an offset in a unit's list.
    pub fn line_in(&self, unit: UnitId, file: u32, line: u32) -> Option<SourceLine> {
        let (stated, _) = self.info.file(self.info.contents(unit)?, file)?;
        (line > 0).then(|| SourceLine { file: self.path_in(unit, stated), line })
    }

    pub fn source_line(&self, file: &'s [u8], line: u32) -> Option<SourceLine> {
        (line > 0).then(|| SourceLine { file: self.path(file), line })
    }
}
