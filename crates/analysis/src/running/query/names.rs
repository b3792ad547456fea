//! What a name in a query stands for.
//!
//! A name is looked up as the language would from the chosen frame. Failing that it may be any other frame's,
//! the callers' first, or a library's. `function::name` chooses the innermost call of a function.

use memlens_model::{RunAddress, TypeQuery};

use super::{QueryError, Value};
use crate::names::Pattern;
use crate::ownership::Owner;
use crate::running::variables::MAX_PIECED;
use crate::running::{File, FrameId, Moment, Object, Storage};
use crate::statics::Static;

impl Moment<'_, '_> {
    pub(super) fn named(&self, name: &str, from: FrameId) -> Result<Value, QueryError> {
        let pattern = Pattern::new(name);
        let in_file = |file: &File| self.static_named(file, &pattern, from);
        let program = self.main_file();
        let threads = (0..self.snapshot.threads.len()).filter(|&thread| thread != from.thread);
        let others = || {
            self.frames(from.thread)
                .skip(from.frame)
                .chain(self.frames(from.thread).take(from.frame))
                .chain(threads.clone().flat_map(|thread| self.frames(thread)))
        };
        let libraries =
            || self.snapshot.modules.iter().skip(1).filter_map(|module| self.program.file(module));
        let object = (self.local(name, from))
            .or_else(|| self.member_named(Value::Object(self.local("this", from)?), name).ok())
            .or_else(|| in_file(self.file_at(self.activation(from).place)?))
            .or_else(|| in_file(program?))
            .or_else(|| others().filter(|id| self.is_own(*id)).find_map(|id| self.local(name, id)));
        let function = |file: &File| {
            let found = file
                .functions
                .matching(&pattern)
                .into_iter()
                .find(|each| each.relation == crate::functions::Relation::Own)?;
            Some(Value::Address(file.module.at_run_time(found.function.code.start).0, None))
        };
        let exported = |file: &File| in_file(file).map(Value::Object).or_else(|| function(file));
        let found = object
            .map(Value::Object)
            .or_else(|| function(program?))
            .or_else(|| libraries().find_map(exported));
        found.ok_or_else(|| {
            let locals = others()
                .take(1000)
                .filter(|id| self.is_own(*id))
                .flat_map(|id| self.variables(id))
                .map(|variable| &*variable.object.path);
            let statics = self.statics(from.thread);
            QueryError::NoName(
                name.into(),
                pattern.suggestions(locals.chain(statics.iter().map(|(each, _)| &*each.name))),
            )
        })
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

    /// The variable of a frame that hides any others of its name.
    fn local(&self, name: &str, id: FrameId) -> Option<Object> {
        let own = match name.rsplit_once("::") {
            Some((function, own)) => {
                Pattern::new(function).rank(self.frame(id).function.as_deref()?).map(|_| own)?
            }
            None => name,
        };
        let namesakes = self.variables(id).iter().filter(|variable| variable.object.path == own);
        namesakes.max_by_key(|variable| variable.scope).map(|variable| variable.object.clone())
    }

    /// Of the statics with a name: the frame's function's own, or else its file's, or else a global.
    fn static_named(&self, file: &File, pattern: &Pattern, from: FrameId) -> Option<Object> {
        let frame = self.frame(from);
        let distance = |each: &&Static| match &each.function {
            Some(function) => {
                if frame.function.as_deref() == Some(function) {
                    0
                } else {
                    4
                }
            }
            None if each.file().is_some() && each.file() == frame.line.as_ref().map(|line| &*line.file) => 1,
            None => {
                if each.global {
                    2
                } else {
                    3
                }
            }
        };
        let nearest = file.statics().matching(pattern).into_iter().min_by_key(distance)?;
        self.reunited(file, nearest, from.thread)
            .or_else(|| Some(self.static_object(file, nearest, from.thread)))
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
