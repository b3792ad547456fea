//! The source line of each instruction, and the inlined calls that it is inside.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use memlens_analysis::functions::{Listed, Reader};
use memlens_analysis::operands::Namer;
use memlens_model::{Address, FunctionId, LineRow, LineTable, ScopeId, SourceFile};

use super::{File, Inlined, Sources};

/// Where the instructions of one function come from. It lists files and calls as they are met.
pub(crate) struct Origins<'r, 'a> {
    namer: &'r Namer<'r, 'a>,
    sources: &'r dyn Sources,
    lines: Option<Rc<LineTable>>,
    /// The rows of the function, by address.
    rows: Vec<LineRow>,
    pub files: Vec<File>,
    pub inlined: Vec<Inlined>,
    /// For each scope that has been met, its place in `inlined`.
    scopes: HashMap<ScopeId, Option<u32>>,
    callees: HashMap<FunctionId, String>,
}

impl<'r, 'a> Origins<'r, 'a> {
    pub fn new(namer: &'r Namer<'r, 'a>, reader: &Reader, listed: &Listed, sources: &'r dyn Sources) -> Self {
        let lines = reader.lines(listed);
        let mut ranges = namer.function().heading.ranges.clone();
        ranges.sort_by_key(|range| range.start);
        let mut rows = Vec::new();
        for (table, range) in lines.iter().flat_map(|table| ranges.iter().map(move |range| (table, range))) {
            rows.push(LineRow { address: range.start, file: 0, line: 0, is_statement: false });
            rows.extend(
                table
                    .rows_of(range)
                    .iter()
                    .map(|row| LineRow { address: row.address.max(range.start), ..*row }),
            );
        }
        let (files, inlined, scopes, callees) = Default::default();
        Self { namer, sources, lines, rows, files, inlined, scopes, callees }
    }

    /// The place in `files` and the line of the instruction at an address.
    pub fn line(&mut self, address: Address) -> Option<(u32, u32)> {
        let row = *self.rows[..self.rows.partition_point(|row| row.address <= address)]
            .last()
            .filter(|row| row.line > 0)?;
        let path = Arc::clone(&self.lines.as_ref()?.files.get(row.file as usize)?.path);
        Some((self.file(&path), row.line))
    }

    /// The place in `inlined` of the innermost call that an instruction is inside.
    pub fn call(&mut self, instruction: usize) -> Option<u32> {
        self.call_of(self.namer.scope(instruction))
    }

    fn call_of(&mut self, id: ScopeId) -> Option<u32> {
        if let Some(known) = self.scopes.get(&id) {
            return *known;
        }
        let (scope, types) = (self.namer.function().body.as_ref()?.scope(id), self.namer.types()?);
        let mut place = self.call_of(scope.parent?);
        if let Some(call) = &scope.inlined {
            let name = || types.reader().function_name(call.callee).unwrap_or_default().into_owned();
            let function = self.callees.entry(call.callee).or_insert_with(name).clone();
            let (file, line) = call.line.as_ref().map(|line| (self.file(&line.file), line.line)).unzip();
            self.inlined.push(Inlined { function, file, line, inside: place });
            place = Some(self.inlined.len() as u32 - 1);
        }
        self.scopes.insert(id, place);
        place
    }

    /// A file's place in `files`.
    pub fn file(&mut self, path: &Arc<str>) -> u32 {
        let known = self.files.iter().position(|file| Arc::ptr_eq(&file.path, path) || file.path == *path);
        known.unwrap_or_else(|| {
            let mut stated =
                self.lines.iter().flat_map(|lines| &lines.files).filter(|file| file.path == *path);
            let md5 = stated.find_map(|file| file.md5);
            self.files.push(File {
                path: Arc::clone(path),
                source: self.sources.get(&SourceFile { path: Arc::clone(path), md5 }),
            });
            self.files.len() - 1
        }) as u32
    }
}
