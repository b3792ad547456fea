//! What a name in a query stands for.
//!
//! A name is looked up as the language would from the chosen frame. Failing that it may be any static's, any other
//! frame's, the callers' first, or a library's. A function hides no frame's variable.
//! `function::name` chooses the innermost call of a function.

use memlens_model::{FixupValue, Language, RunAddress, SourceLine, TypeQuery};

use super::{Outlook, QueryError, Value};
use crate::names::{Pattern, best};
use crate::ownership::Owner;
use crate::running::variables::MAX_PIECED;
use crate::running::{File, FrameId, Moment, Object, Storage, Typed, Variable};
use crate::statics::Static;

/// How many meanings of a name are listed.
const MAX_CANDIDATES: usize = 8;

/// Something that a name may stand for.
pub(super) struct Candidate {
    /// What tells it from the others.
    name: String,
    line: Option<SourceLine>,
    /// None if what leads to it is unknown.
    pub value: Option<Value>,
}

impl Candidate {
    pub fn of(object: Object, line: Option<SourceLine>) -> Self {
        Self { name: object.path.clone(), line, value: Some(Value::Object(object)) }
    }

    pub fn unknown(name: String) -> Self {
        Self { name, line: None, value: None }
    }

    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    fn storage(&self) -> Option<&Storage> {
        if let Some(Value::Object(object)) = &self.value { Some(&object.storage) } else { None }
    }

    /// Whether it only repeats another: as an alias, a second declaration, or a copy that an optimiser has lost.
    fn repeats(&self, other: &Self) -> bool {
        match (self.storage(), other.storage()) {
            (Some(Storage::Memory(own)), Some(Storage::Memory(other))) => own == other,
            (Some(Storage::Absent(_)), _) => (&self.name, &self.line) == (&other.name, &other.line),
            (own, theirs) => own == theirs && self.name == other.name,
        }
    }

    fn describe(&self) -> String {
        let line = self.line.iter().map(|line| format!("{}:{}", line.file_name(), line.line));
        let address = match self.storage() {
            Some(Storage::Memory(address)) => Some(format!("at {address}")),
            _ => None,
        };
        let details = Vec::from_iter(line.chain(address)).join(", ");
        if details.is_empty() { self.name.clone() } else { format!("{} ({details})", self.name) }
    }
}

/// The one thing among some candidates, if there are any.
pub(super) fn only(name: &str, mut candidates: Vec<Candidate>) -> Option<Result<Value, QueryError>> {
    candidates.sort_by_key(|each| matches!(each.storage(), Some(Storage::Absent(_))));
    let mut distinct: Vec<Candidate> = Vec::new();
    for each in candidates {
        if distinct.len() <= MAX_CANDIDATES && !distinct.iter().any(|other| each.repeats(other)) {
            distinct.push(each);
        }
    }
    if distinct.len() <= 1 {
        return distinct.pop().map(|each| each.value.ok_or(QueryError::Unknown(each.name)));
    }
    let mut described = Vec::from_iter(distinct.iter().map(Candidate::describe));
    described.iter_mut().skip(MAX_CANDIDATES).for_each(|rest| *rest = "others".into());
    Some(Err(QueryError::Ambiguous(name.into(), described)))
}

impl<'m, 'a> Moment<'m, 'a> {
    pub(super) fn named(&self, name: &str, from: FrameId, outlook: Outlook) -> Result<Value, QueryError> {
        if outlook == Outlook::Call
            && let Some(own) = self.declared_later(name, from)
        {
            return Ok(Value::Object(own.object.clone()));
        }
        let pattern = Pattern::new(name);
        let statics_of = |file: Option<&File>| {
            file.map(|file| self.statics_named(file, &pattern, from)).unwrap_or_default()
        };
        let threads = (0..self.snapshot.threads.len()).filter(|&thread| thread != from.thread);
        let others = || {
            self.frames(from.thread)
                .skip(from.frame)
                .chain(self.frames(from.thread).take(from.frame))
                .chain(threads.clone().flat_map(|thread| self.frames(thread)))
                .filter(|id| self.is_own(*id))
        };
        let choose = |candidates| only(name, candidates);
        let exported =
            |file| choose(statics_of(Some(file))).or_else(|| choose(self.function_named(file, &pattern)));
        let this = || self.variables(from).iter().find(|each| each.object.path == "this");
        let in_frames = || others().find_map(|id| choose(self.locals(name, id)));
        let meant = self.in_source(name, from);
        let is_function = |each: &Candidate| matches!(each.value, Some(Value::Address(..)));
        let found = (meant.iter().any(is_function) && meant.iter().all(is_function))
            .then(|| choose(self.locals(name, from)).or_else(in_frames))
            .flatten()
            .or_else(|| choose(meant))
            .or_else(|| choose(self.locals(name, from)))
            .or_else(|| {
                self.member_named(Value::Object(this()?.object.clone()), name).ok().map(Value::Object).map(Ok)
            })
            .or_else(|| choose(statics_of(self.file_at(self.activation(from).place))))
            .or_else(|| choose(statics_of(self.main_file())))
            .or_else(in_frames)
            .or_else(|| choose(self.function_named(self.main_file()?, &pattern)))
            .or_else(|| self.libraries().find_map(exported));
        found.unwrap_or_else(|| {
            let locals =
                others().take(1000).flat_map(|id| self.variables(id)).map(|variable| &*variable.object.path);
            let statics = self.statics(from.thread);
            let names = locals.chain(statics.iter().map(|(each, _)| &*each.name));
            Err(QueryError::NoName(name.into(), pattern.suggestions(names)))
        })
    }

    /// A frame's variable of some name, if it has none that is declared by its line.
    pub(super) fn declared_later(&self, name: &str, from: FrameId) -> Option<&Variable> {
        let namesakes = self.variables(from).iter().filter(|each| each.object.path == name);
        let is_later = namesakes.clone().all(|each| !self.is_declared(each, from));
        namesakes.max_by_key(|each| each.scope).filter(|_| is_later)
    }

    fn libraries(&self) -> impl Iterator<Item = &'m File<'a>> {
        self.snapshot.modules.iter().skip(1).filter_map(|module| self.program.file(module))
    }

    /// The program's own functions that have a variable of some name.
    pub fn functions_with_variable(&self, name: &str) -> Vec<String> {
        let Some((types, debug)) =
            self.main_file().and_then(|file| file.reader.types().zip(file.functions.debug))
        else {
            return Vec::new();
        };
        let is_own = |id| types.declared(id).is_some_and(|line| Owner::of_file(&line.file) == Owner::Own);
        let variables =
            debug.types(TypeQuery::OfVariables(&[name])).into_iter().filter(|entry| is_own(entry.id));
        let mut functions: Vec<_> = variables
            .filter_map(|entry| Some(types.name(entry.id)?.rsplit_once("::")?.0.to_owned()))
            .collect();
        functions.sort_unstable();
        functions.dedup();
        functions
    }

    /// A frame's variables of some name, in the innermost scope that has any.
    pub(super) fn locals(&self, name: &str, id: FrameId) -> Vec<Candidate> {
        let own = match (name.rsplit_once("::"), &self.frame(id).function) {
            (None, _) => name,
            (Some((typed, own)), Some(function)) if Pattern::new(typed).rank(function).is_some() => own,
            _ => return Vec::new(),
        };
        let namesakes = self.variables(id).iter().filter(|variable| variable.object.path == own);
        let mut innermost = best(namesakes.map(|variable| (std::cmp::Reverse(variable.scope), variable)));
        // rustc describes a binding of a `match` once more for its guard.
        if innermost
            .iter()
            .any(|each| each.object.ty.is_some_and(|ty| self.program.language(ty) == Language::Rust))
        {
            innermost.drain(..innermost.len() - 1);
        }
        innermost.into_iter().map(|variable| self.local_candidate(variable, id)).collect()
    }

    pub(super) fn local_candidate(&self, variable: &Variable, id: FrameId) -> Candidate {
        let function = self.frame(id).function.as_deref().unwrap_or_default();
        let name = format!("{function}::{}", variable.object.path);
        Candidate::of(variable.object.clone(), variable.declared.clone()).named(name)
    }

    /// Of the statics with a name: the frame's function's, or else the program's own before its libraries', and
    /// globals before those of a file, and then of a function.
    fn statics_named(&self, file: &File, pattern: &Pattern, from: FrameId) -> Vec<Candidate> {
        let distance = |each: &Static| {
            let is_near =
                each.function.is_some() && each.function.as_deref() == self.frame(from).function.as_deref();
            let is_global = each.global && each.language != Language::Rust && !each.name.contains("::");
            let is_own = each.declared.as_ref().is_some_and(|line| Owner::of_file(&line.file) == Owner::Own);
            (!is_near, !is_own, !is_global, each.function.is_some())
        };
        let nearest = best(file.statics().matching(pattern).into_iter().map(|each| (distance(each), each)));
        nearest.into_iter().map(|each| self.static_candidate(file, each, from.thread)).collect()
    }

    /// The static with a qualified name that the first module to have one lets others use.
    pub(super) fn exported_static(&self, path: &str, from: FrameId) -> Vec<Candidate> {
        let exported = |file: &File| {
            let own = file.statics().all().iter().find(|each| each.global && each.path() == path)?;
            Some(self.static_candidate(file, own, from.thread))
        };
        Vec::from_iter(self.main_file().into_iter().chain(self.libraries()).find_map(exported))
    }

    pub(super) fn static_candidate(&self, file: &File, each: &Static, thread: usize) -> Candidate {
        let mut object =
            self.reunited(file, each, thread).unwrap_or_else(|| self.static_object(file, each, thread));
        if let Some(copy) = self.copy_in_program(each) {
            object.storage = Storage::Memory(copy);
            object.ty = object.ty.or_else(|| self.type_in_library(each.symbol.as_deref()?, object.size));
        }
        let name =
            if object.path.contains("::") { object.path.clone() } else { format!("::{}", object.path) };
        Candidate::of(object, each.declared.clone()).named(name)
    }

    /// Where the loader has copied a library's static to. The library uses that copy too.
    fn copy_in_program(&self, each: &Static) -> Option<RunAddress> {
        let program = self.main_file().filter(|_| each.global)?;
        let address = program.symbol_named(each.symbol.as_deref()?)?;
        let fixups = program.functions.code.memory.fixups(program.module.at_link_time(address), 1);
        fixups.iter().any(|fixup| fixup.value == FixupValue::Copy).then_some(address)
    }

    fn type_in_library(&self, symbol: &str, size: u64) -> Option<Typed> {
        let is_it = |each: &&Static| {
            each.global && each.symbol.as_deref() == Some(symbol) && each.extent.size == size
        };
        let mut owners = self.libraries().filter(|file| file.symbol_named(symbol).is_some());
        owners.find_map(|file| file.typed(file.statics().all().iter().find(is_it)?.ty?))
    }

    pub(super) fn function_named(&self, file: &File, pattern: &Pattern) -> Vec<Candidate> {
        let mut matches = file.functions.matching(pattern).into_iter();
        let own = matches.find(|each| each.relation == crate::functions::Relation::Own);
        let candidate = |start| Candidate {
            name: pattern.text().into(),
            line: None,
            value: Some(Value::Address(file.module.at_run_time(start).0, None)),
        };
        Vec::from_iter(own.map(|own| candidate(own.function.code.start)))
    }

    /// The whole of a static that the compiler has split, given a part.
    fn reunited(&self, file: &File, part: &Static, thread: usize) -> Option<Object> {
        let ((ty, _), (_, path)) = (part.whole?, part.whole_names()?);
        let object = self.object(path, file.typed(ty)?, None, RunAddress(0));
        let mut bytes = vec![None; object.size.min(MAX_PIECED) as usize];
        for each in file.statics().all() {
            if let Some((_, offset)) = each.whole.filter(|(other, _)| *other == ty)
                && each.whole_names() == part.whole_names()
            {
                let own = self.bytes(&self.static_object(file, each, thread), MAX_PIECED);
                bytes.iter_mut().skip(offset as usize).zip(own).for_each(|(to, byte)| *to = byte);
            }
        }
        Some(Object { storage: Storage::Elsewhere { bytes: bytes.into(), registers: Vec::new() }, ..object })
    }

    pub(super) fn register(&self, name: &str, from: FrameId) -> Result<u64, QueryError> {
        let call = self.activation(from);
        let found = match name {
            "pc" | "rip" | "eip" => Some(call.pc),
            "sp" => call.stack_pointer,
            _ => {
                let mut all = self.snapshot.threads[from.thread].registers.iter().map(|(number, _)| number);
                let number = all.find(|number| self.register_name(*number).as_deref() == Some(name));
                call.registers
                    .address(number.ok_or_else(|| QueryError::NoName(format!("${name}"), Vec::new()))?)
            }
        };
        found.map(|address| address.0).ok_or_else(|| QueryError::Unknown(format!("${name}")))
    }
}
