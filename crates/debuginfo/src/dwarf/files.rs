//! A unit's table of source files.

use std::cell::OnceCell;
use std::sync::Arc;

use gimli::{AttributeValue, IncompleteLineProgram, LineProgramHeader};
use memlens_model::SourceLine;

use super::Slice;
use super::entry::Entry;
use super::unit::Unit;

/// A line program, and the paths that have been asked for.
pub struct FileTable<'s> {
    program: IncompleteLineProgram<Slice<'s>, usize>,
    paths: Vec<OnceCell<Option<Arc<str>>>>,
    /// The header once the program has run, which before DWARF 5 may add files to it.
    completed: OnceCell<Option<Box<LineProgramHeader<Slice<'s>>>>>,
}

impl<'s> Unit<'_, 's> {
    fn file_table(&self) -> Option<&FileTable<'s>> {
        let read = || {
            let (file, offset) = self.lines?;
            let lines = &self.dwarf.files[file].sections.debug_line;
            let folder = self.raw.comp_dir.or_else(|| self.shared_folder());
            let program = lines.program(offset, self.raw.header.address_size(), folder, self.raw.name);
            let program =
                program.map_err(|error| self.damaged(0, format_args!("its line table: {error}"))).ok()?;
            let paths = vec![OnceCell::new(); program.header().file_names().len() + 1];
            Some(FileTable { paths, program, completed: OnceCell::new() })
        };
        self.file_table.get_or_init(read).as_ref()
    }

    /// Before DWARF 5, only the unit whose line table a type unit shares names the compiler's folder.
    fn shared_folder(&self) -> Option<Slice<'s>> {
        let (file, offset) = self.lines.filter(|_| self.is_type_unit() && self.raw.header.version() < 5)?;
        let file = &self.dwarf.files[file];
        let folder = |index| {
            let unit = Unit::open(self.dwarf, index)?;
            Some((unit.lines?.1.0, unit.raw.comp_dir?))
        };
        file.folders.get_or_init(|| file.units.clone().filter_map(folder).collect()).get(&offset.0).copied()
    }

    pub fn line_program(&self) -> Option<&IncompleteLineProgram<Slice<'s>, usize>> {
        self.file_table().map(|table| &table.program)
    }

    /// The full path of a file, by its number in the line table.
    pub fn file_path(&self, number: u64) -> Option<Arc<str>> {
        let table = self.file_table()?;
        let text = |value: AttributeValue<Slice<'s>>| {
            let sections = &self.dwarf.files[self.lines?.0].sections;
            Some(sections.attr_string(&self.raw, value).ok()?.to_string_lossy())
        };
        let read = |header: &LineProgramHeader<Slice<'s>>| {
            let file = header.file(number)?;
            let mut path =
                self.raw.comp_dir.map(|folder| folder.to_string_lossy().into_owned()).unwrap_or_default();
            // Folder 0 is the compiler's own, which the unit may have named already.
            if (path.is_empty() || file.directory_index() == 0)
                && let Some(first) = header.directory(0).and_then(text).filter(|first| *first != path)
            {
                push(&mut path, &first);
            }
            if file.directory_index() != 0 {
                push(&mut path, &file.directory(header).and_then(text).unwrap_or_default());
            }
            push(&mut path, &text(file.path_name())?);
            Some(path.into())
        };
        let complete = || Some(Box::new(table.program.clone().sequences().ok()?.0.header().clone()));
        match table.paths.get(number as usize) {
            Some(path) => path.get_or_init(|| read(table.program.header())).clone(),
            None => read(table.completed.get_or_init(complete).as_ref()?),
        }
    }
}

/// The line that `DW_AT_decl_file` and `DW_AT_decl_line` name. A definition may leave either to its declaration.
pub fn declared<'u, 's: 'u>(entries: impl Iterator<Item = Entry<'u, 's>> + Clone) -> Option<SourceLine> {
    let line =
        entries.clone().find_map(|entry| entry.number(gimli::DW_AT_decl_line)).filter(|line| *line > 0)?;
    let file = entries.into_iter().find_map(|entry| named(&entry, gimli::DW_AT_decl_file))?;
    Some(SourceLine { file, line: line as u32 })
}

/// The file that an attribute names. Before DWARF 5 the number 0 means none.
pub fn named(entry: &Entry<'_, '_>, name: gimli::DwAt) -> Option<Arc<str>> {
    let is_file = |number: &u64| {
        *number > 0 || entry.unit.line_program().is_some_and(|lines| lines.header().version() >= 5)
    };
    entry.unit.file_path(entry.number(name).filter(is_file)?)
}

/// Joins paths of the machine that compiled the program, whose rules need not be this one's.
fn push(path: &mut String, part: &str) {
    let absolute = part.starts_with(['/', '\\']) || part.get(1..2) == Some(":");
    if absolute || path == "." {
        path.clear();
    }
    for (index, name) in part.split('/').enumerate() {
        match (name, path.rfind('/')) {
            ("", _) if index == 0 && absolute => path.push('/'),
            ("" | ".", _) => {}
            ("..", Some(parent)) if !path.ends_with("..") => path.truncate(parent.max(1)),
            _ => {
                if !path.is_empty() && !path.ends_with('/') {
                    path.push('/');
                }
                path.push_str(name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_are_joined_and_tidied() {
        for (folder, part, joined) in [
            ("/build", "./include/a.h", "/build/include/a.h"),
            ("/build/out", "../src/a.c", "/build/src/a.c"),
            ("/build", "/usr/lib/gcc/../../include/a.h", "/usr/include/a.h"),
            (".", "../../a.c", "../../a.c"),
            ("", "a.c", "a.c"),
            ("/build", "C:\\src\\a.c", "C:\\src\\a.c"),
        ] {
            let mut path = folder.to_owned();
            super::push(&mut path, part);
            assert_eq!(path, joined);
        }
    }
}
