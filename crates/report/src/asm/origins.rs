//! The source line of each instruction, and the inlined calls that it is inside.

use std::sync::Arc;

use foldhash::HashMap;
use memlens_analysis::demangle;
use memlens_analysis::operands::Namer;
use memlens_model::{FunctionId, ScopeId, SourceFile};

use super::{File, Inlined, Sources};

/// Where the instructions of one function come from. It lists files and calls as they are met.
pub(crate) struct Origins<'r, 'a> {
    namer: &'r Namer<'r, 'a>,
    sources: &'r dyn Sources,
    pub files: Vec<File>,
    pub inlined: Vec<Inlined>,
    /// For each scope that has been met, its place in `inlined`.
    scopes: Vec<Option<Option<u32>>>,
    callees: HashMap<FunctionId, Arc<str>>,
}

impl<'r, 'a> Origins<'r, 'a> {
    pub fn new(namer: &'r Namer<'r, 'a>, sources: &'r dyn Sources) -> Self {
        let (files, inlined, callees) = Default::default();
        let scopes = vec![None; namer.function().body.as_ref().map_or(0, |body| body.scopes.len())];
        Self { namer, sources, files, inlined, scopes, callees }
    }

    /// The place in `files` and the line of an instruction.
    pub fn line(&mut self, instruction: usize) -> Option<(u32, u32)> {
        let (file, line) = self.namer.file_and_line(instruction)?;
        Some((self.file(&file.path), line))
    }

    /// The place in `inlined` of the innermost call that an instruction is inside.
    pub fn call(&mut self, instruction: usize) -> Option<u32> {
        self.call_of(self.namer.scope(instruction))
    }

    fn call_of(&mut self, id: ScopeId) -> Option<u32> {
        if let Some(known) = self.scopes.get(id.0 as usize)? {
            return *known;
        }
        let (scope, types) = (self.namer.function().body.as_ref()?.scope(id), self.namer.types()?);
        let mut place = self.call_of(scope.parent?);
        if let Some(call) = &scope.inlined {
            let name = || {
                let name = types.reader().function_name(call.callee).unwrap_or_default();
                // rustc only numbers the `impl` of a trait, but the symbol says what it is for.
                let symbol =
                    name.contains("{impl#").then(|| types.reader().prototype(call.callee)?.symbol).flatten();
                symbol.map_or_else(|| name.into(), |symbol| demangle(&symbol).into())
            };
            let function = self.callees.entry(call.callee).or_insert_with(name).clone();
            let (file, line) = call.line.as_ref().map(|line| (self.file(&line.file), line.line)).unzip();
            self.inlined.push(Inlined { function, file, line, inside: place });
            place = Some(self.inlined.len() as u32 - 1);
        }
        self.scopes[id.0 as usize] = Some(place);
        place
    }

    /// A file's place in `files`.
    pub fn file(&mut self, path: &Arc<str>) -> u32 {
        let same = self.files.iter().position(|file| Arc::ptr_eq(&file.path, path));
        let known = same.or_else(|| self.files.iter().position(|file| file.path == *path));
        known.unwrap_or_else(|| {
            let mut stated = self.namer.files().iter().filter(|file| file.path == *path);
            let md5 = stated.find_map(|file| file.md5);
            self.files.push(File {
                path: Arc::clone(path),
                source: self.sources.get(&SourceFile { path: Arc::clone(path), md5 }),
            });
            self.files.len() - 1
        }) as u32
    }
}
