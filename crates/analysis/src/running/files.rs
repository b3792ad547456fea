//! What the files of a process's modules say, read once for all moments.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use elsa::FrozenVec;
use foldhash::HashMap;
use memlens_isa::Machine;
use memlens_model::{
    Address, Function, FunctionId, Language, LineRow, LineTable, Module, RunAddress, ScopeId, SourceLine,
    Target, TypeId, TypeKind, TypeQuery, Unwinding,
};

use super::slots::LatestSlots;
use crate::functions::{Analysed, Functions, Heading, Listed, Reader};
use crate::names::{Pattern, best, shorten, shorten_cpp};
use crate::operands::{Globals, Namer};
use crate::ownership::Owner;
use crate::statics::{Static, Statics};
use crate::{Types, demangle, frame};

/// Finds the files of modules, for any thread.
pub trait ModuleFiles: Sync {
    /// A module's file, if the right build of it can be read.
    fn open(&self, module: &Module) -> Option<&dyn ModuleFile>;
}

/// A program's or a library's file.
pub trait ModuleFile {
    /// Its code and debug info.
    fn functions(&self) -> &Functions<'_>;

    /// Its variables, which may be costly to list.
    fn statics(&self) -> &Statics<'_, '_>;
}

/// The files that have been needed so far.
pub struct Program<'a> {
    /// The processor.
    pub machine: &'static Machine,
    /// What the user calls the program, if not by its file's name.
    pub name: Option<String>,
    /// Whether a static of some name was added to the source when it was compiled.
    pub is_generated: fn(&str) -> bool,
    source: &'a dyn ModuleFiles,
    files: FrozenVec<Box<File<'a>>>,
    missing: RefCell<Vec<Module>>,
    spellings: RefCell<HashMap<Typed, String>>,
}

/// A type, with the file whose debug info has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Typed {
    file: usize,
    /// The type in that file.
    pub id: TypeId,
}

impl Typed {
    /// Another type of the same file.
    pub fn sibling(self, id: TypeId) -> Self {
        Self { id, ..self }
    }
}

/// One module's file.
pub struct File<'a> {
    /// Where it is loaded.
    pub module: Module,
    /// Its code and debug info.
    pub functions: &'a Functions<'a>,
    /// Reads them.
    pub reader: Reader<'a, 'a>,
    index: usize,
    globals: OnceCell<Globals<'a>>,
    source: &'a dyn ModuleFile,
    routines: FrozenVec<Box<Routine<'a>>>,
    routine_at: RefCell<HashMap<Address, Option<usize>>>,
    unwinding: RefCell<HashMap<Address, Option<Rc<Unwinding>>>>,
    named_types: RefCell<HashMap<String, Option<TypeId>>>,
    inlined_names: RefCell<HashMap<FunctionId, Option<String>>>,
    named_symbols: RefCell<HashMap<String, Option<Address>>>,
    pub(super) own_statics: OnceCell<Vec<&'a Static<'a>>>,
}

/// A function.
pub struct Routine<'a> {
    /// What it is called, and where it is.
    pub heading: Heading<'a>,
    /// Its place in its file's list.
    pub listed: &'a Listed,
    /// The lines of its unit.
    pub lines: Option<Rc<LineTable>>,
    /// For each variable, its distance from the CFA if it has one place for all of its scope.
    pub(super) homes: OnceCell<Vec<Option<i64>>>,
    pub(super) latest_slots: RefCell<Option<LatestSlots>>,
    inside: OnceCell<Option<(Analysed<'a, 'a>, frame::Frame)>>,
}

impl<'a> Program<'a> {
    /// Starts with no file read, unless the target's instructions cannot be decoded.
    pub fn new(target: Target, source: &'a dyn ModuleFiles) -> Option<Self> {
        Some(Self::for_machine(Machine::of(target)?, source))
    }

    fn for_machine(machine: &'static Machine, source: &'a dyn ModuleFiles) -> Self {
        Self {
            machine,
            name: None,
            is_generated: |_| false,
            source,
            files: FrozenVec::new(),
            missing: RefCell::default(),
            spellings: RefCell::default(),
        }
    }

    /// What makes another thread a program of its own from the same files.
    pub fn sibling(&self) -> impl FnOnce() -> Self + Send + use<'a> {
        let &Self { machine, is_generated, source, .. } = self;
        let name = self.name.clone();
        move || Self { name, is_generated, ..Self::for_machine(machine, source) }
    }

    /// A module's file, if it can be read.
    pub fn file(&self, module: &Module) -> Option<&File<'a>> {
        let is_same = |other: &Module| other.bias == module.bias && other.path == module.path;
        if let Some(known) = self.files.iter().find(|file| is_same(&file.module)) {
            return Some(known);
        } else if self.missing.borrow().iter().any(is_same) {
            return None;
        }
        let Some(source) = self.source.open(module) else {
            self.missing.borrow_mut().push(module.clone());
            return None;
        };
        Some(self.files.push_get(Box::new(File {
            module: module.clone(),
            functions: source.functions(),
            reader: Reader::new(source.functions()),
            index: self.files.len(),
            globals: OnceCell::new(),
            source,
            routines: FrozenVec::new(),
            routine_at: RefCell::default(),
            unwinding: RefCell::default(),
            named_types: RefCell::default(),
            inlined_names: RefCell::default(),
            named_symbols: RefCell::default(),
            own_statics: OnceCell::new(),
        })))
    }

    pub(super) fn opened(&self) -> impl Iterator<Item = &File<'a>> {
        self.files.iter()
    }

    /// The types among which a type is.
    pub fn types(&self, ty: Typed) -> &Types<'a> {
        self.file_of(ty).reader.types().expect("only a file with debug info gives out types")
    }

    pub(super) fn file_of(&self, ty: Typed) -> &File<'a> {
        &self.files[ty.file]
    }

    /// The language of a type.
    pub fn language(&self, ty: Typed) -> Language {
        self.types(ty).get(ty.id).producer.language
    }

    /// A type as people write it.
    pub fn spell(&self, ty: Typed) -> String {
        let spell = || short_name(&self.types(ty).spell(ty.id), self.language(ty));
        self.spellings.borrow_mut().entry(ty).or_insert_with(spell).clone()
    }
}

fn short_name(name: &str, language: Language) -> String {
    if language == Language::Rust { shorten(name) } else { shorten_cpp(name) }
}

impl<'a> File<'a> {
    /// Its variables.
    pub fn statics(&self) -> &'a Statics<'a, 'a> {
        self.source.statics()
    }

    /// One of its types.
    pub fn typed(&self, id: TypeId) -> Option<Typed> {
        self.reader.types().map(|_| Typed { file: self.index, id })
    }

    /// The type that best matches a name.
    pub(super) fn type_named(&self, name: &str) -> Option<Typed> {
        let find = || {
            let (pattern, types) = (Pattern::new(name), self.reader.types()?);
            let entries = self.functions.debug?.types(TypeQuery::Named(&[pattern.stem()?]));
            let defined =
                entries.iter().filter(|entry| !matches!(types.peel(entry.id).1.kind, TypeKind::Declared(_)));
            best(defined.filter_map(|entry| Some((pattern.rank(&types.spell(entry.id))?, entry.id))))
                .first()
                .copied()
        };
        self.typed((*self.named_types.borrow_mut().entry(name.to_owned()).or_insert_with(find))?)
    }

    /// Where the symbol of some name is.
    pub(super) fn symbol_named(&self, name: &str) -> Option<RunAddress> {
        let find = || self.functions.code.symbol_named(name).map(|symbol| symbol.address);
        Some(
            self.module
                .at_run_time((*self.named_symbols.borrow_mut().entry(name.to_owned()).or_insert_with(find))?),
        )
    }

    /// The function that holds an address.
    pub fn routine(&self, address: RunAddress) -> Option<&Routine<'a>> {
        let address = self.module.at_link_time(address);
        let known = self.routine_at.borrow().get(&address).copied();
        let index = known.unwrap_or_else(|| {
            let mut routine_at = self.routine_at.borrow_mut();
            let index = self.functions.holding(address).and_then(|listed| {
                *routine_at.entry(listed.code.start).or_insert_with(|| {
                    let (heading, lines) = (self.reader.heading(listed), self.reader.lines(listed));
                    let (homes, latest_slots, inside) = Default::default();
                    self.routines.push(Box::new(Routine {
                        heading,
                        listed,
                        lines,
                        homes,
                        latest_slots,
                        inside,
                    }));
                    Some(self.routines.len() - 1)
                })
            });
            routine_at.insert(address, index);
            index
        });
        self.routines.get(index?)
    }

    /// A function's instructions, scopes and frame.
    pub fn inside<'r>(&self, routine: &'r Routine<'a>) -> Option<&'r (Analysed<'a, 'a>, frame::Frame)> {
        let analyse = || {
            let mut analysed = self.reader.analyse(routine.listed)?;
            if analysed.body.iter().flat_map(|body| &body.scopes).any(|scope| scope.inlined.is_some()) {
                analysed.body = self.reader.types()?.reader().whole_function(analysed.heading.id?);
            }
            let frame = frame::Frame::of(&self.reader, &analysed);
            Some((analysed, frame))
        };
        routine.inside.get_or_init(analyse).as_ref()
    }

    /// Names what a function's instructions work on.
    pub fn namer<'r>(&'r self, routine: &'r Routine<'a>) -> Option<Namer<'r, 'a>> {
        let globals = self.globals.get_or_init(|| Globals::new(self.functions.debug, Default::default()));
        Some(Namer::new(globals, &self.reader, routine.listed, &self.inside(routine)?.0))
    }

    /// A function's scopes and variables, if it has debug info.
    pub fn body<'r>(&self, routine: &'r Routine<'a>) -> Option<&'r Function<'a>> {
        routine.heading.id?;
        self.inside(routine)?.0.body.as_ref()
    }

    /// The name of a function that was inlined.
    pub fn inlined_name(&self, callee: FunctionId) -> Option<String> {
        self.inlined_names.borrow_mut().entry(callee).or_insert_with(|| self.read_name(callee)).clone()
    }

    fn read_name(&self, callee: FunctionId) -> Option<String> {
        let reader = self.reader.types()?.reader();
        let name = reader.function_name(callee)?;
        // rustc only numbers the `impl` of a trait, but the symbol says what it is for.
        let symbol = name.contains("{impl#").then(|| reader.prototype(callee)?.symbol).flatten();
        Some(symbol.map_or_else(|| name.into_owned(), |symbol| demangle(&symbol).into_owned()))
    }

    /// The symbol that a place in the code is in, or that a stub there leads to, and how far into it the place is.
    pub fn code_name(&self, address: RunAddress) -> Option<(String, u64)> {
        let linked = self.module.at_link_time(address);
        match self
            .routine(address)
            .filter(|routine| routine.heading.symbol.is_some() || routine.heading.id.is_some())
        {
            Some(routine) => {
                let offset = linked
                    .offset_from(routine.listed.code.start)
                    .filter(|_| routine.listed.code.contains(&linked));
                Some((routine.heading.name.to_string(), offset.unwrap_or(0)))
            }
            None => self.functions.code.name(linked).map(|named| match named.route {
                crate::functions::Route::Stub => (format!("{}@plt", demangle(named.symbol)), 0),
                _ => (demangle(named.symbol).into_owned(), named.offset),
            }),
        }
    }

    /// What the unwind tables say of the code at an address.
    pub(super) fn unwinding(&self, address: Address) -> Option<Rc<Unwinding>> {
        let describe = || self.functions.unwinding(address).map(Rc::new);
        self.unwinding.borrow_mut().entry(address).or_insert_with(describe).clone()
    }

    /// Whether an instruction comes before its function has stored its arguments.
    pub fn is_in_prologue(&self, address: RunAddress) -> bool {
        let linked = self.module.at_link_time(address);
        self.routine(address)
            .is_some_and(|routine| (routine.listed.code.start..routine.after_prologue()).contains(&linked))
    }

    /// The innermost line of the user's own that led to an instruction, or else the instruction's line.
    pub fn own_line(&self, address: RunAddress) -> Option<SourceLine> {
        let (routine, linked) = (self.routine(address)?, self.module.at_link_time(address));
        let line = routine.line(linked)?;
        let is_own = |line: &SourceLine| Owner::of_file(&line.file) == Owner::Own;
        let of_call = || {
            let body = self.body(routine)?;
            let calls = body.outwards(innermost_scope(body, linked));
            calls.filter_map(|(_, scope)| scope.inlined.as_ref()?.line.clone()).find(is_own)
        };
        Some(if is_own(&line) { line } else { of_call().unwrap_or(line) })
    }
}

impl Routine<'_> {
    /// The rows of the line table for one of its ranges.
    pub fn rows(&self, range: &Range<Address>) -> &[LineRow] {
        self.lines.as_ref().map_or(&[], |lines| lines.rows_of(range))
    }

    /// The line of an instruction. Code that belongs to none goes with the line before it.
    pub fn line(&self, address: Address) -> Option<SourceLine> {
        let rows = self.rows(self.heading.ranges.iter().find(|range| range.contains(&address))?);
        let row =
            rows[..rows.partition_point(|row| row.address <= address)].iter().rfind(|row| row.line != 0)?;
        Some(SourceLine {
            file: self.lines.as_ref()?.files.get(row.file as usize)?.path.clone(),
            line: row.line,
        })
    }

    /// Its first instruction that belongs to a statement of its body.
    pub fn after_prologue(&self) -> Address {
        let start = self.listed.code.start;
        let Some((first, rest)) = self.rows(&self.listed.code).split_first() else { return start };
        // gcc gives the code that sets the canary a second row of the opening line.
        let body = rest.iter().find(|row| row.line != first.line && row.line != 0).or(rest.first());
        body.map_or(start, |row| row.address.max(start))
    }

    /// Whether an instruction is of the closing brace of a Rust function.
    pub(super) fn is_at_rust_end(&self, address: Address) -> bool {
        let rows = self.rows(&self.listed.code);
        let last = || rows.iter().filter(|row| row.file == rows[0].file).map(|row| row.line).max();
        self.language() == Language::Rust
            && address >= self.after_prologue()
            && self.line(address).map(|line| line.line) == last()
    }

    /// The language of its source.
    pub fn language(&self) -> Language {
        self.heading.prototype.as_ref().map_or(Language::Other, |prototype| prototype.producer.language)
    }
}

/// The deepest scope that holds an instruction.
pub(crate) fn innermost_scope(body: &Function, address: Address) -> ScopeId {
    ScopeId(body.scopes.iter().rposition(|scope| scope.contains(address)).unwrap_or(0) as u32)
}
