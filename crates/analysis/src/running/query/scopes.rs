//! What the source means by a name in a frame.

use std::cell::LazyCell;

use memlens_model::{
    Compiler, Declaration, Declared, Enclosures, FunctionId, Language, Location, Producer, RunAddress,
    ScopeId, TypeId, TypeKind, TypeQuery, UnitId,
};

use super::Value;
use super::names::Candidate;
use crate::names::Pattern;
use crate::names::lookup::{Lookup, Usage, is_settled};
use crate::running::{Absence, File, FrameId, Moment, Object, Storage, Typed, Variable, is_declared_by};
use crate::statics::{Static, bare_parts};

/// A frame's place in its source.
struct Place<'m, 'a> {
    frame: FrameId,
    file: &'m File<'a>,
    /// The function as the source has it, which may have been inlined.
    function: FunctionId,
    producer: Producer,
    enclosures: Enclosures,
}

impl<'m, 'a> Moment<'m, 'a> {
    /// What a name can mean in a frame's source, from the innermost scope on.
    pub(super) fn in_source(&self, name: &str, from: FrameId) -> Vec<Candidate> {
        let Some(place) = self.place_in_source(from) else { return Vec::new() };
        let word = name.rsplit("::").next().unwrap_or(name);
        let has_name = |each: &&Static| plain_name(each).rsplit("::").next() == Some(word);
        let all = || Vec::from_iter(place.file.statics().all().iter().filter(has_name));
        let namesakes = LazyCell::new(all);
        if place.producer.language == Language::Rust {
            let locals = self.locals(name, from);
            return if locals.is_empty() && name == word {
                self.in_module(&place, &namesakes)
            } else {
                locals
            };
        }
        let elsewhere = |path: String, usage| {
            let is_defined =
                usage == Usage::Value && visible(&namesakes, &path, place.enclosures.unit).next().is_some();
            is_defined.then_some(Declared::Static { path, ty: TypeId::UNKNOWN, constant: None })
        };
        let Some(lookup) = self.lookup(&place, &elsewhere) else { return Vec::new() };
        let resolve = |found: Declaration<'a>| self.resolve(&place, found, word, || &namesakes);
        if name != word {
            return lookup
                .meanings(&place.enclosures.outwards, name, Usage::Value)
                .into_iter()
                .flat_map(resolve)
                .collect();
        }
        let (mut candidates, mut hoisted) = (Vec::new(), Vec::new());
        for (around, mut found) in lookup.outwards(&place.enclosures.outwards, word, Usage::Value) {
            let mut has_local = false;
            if let Some(scope) = around.scope {
                let locals = found.extract_if(.., |each| matches!(each.declared, Declared::Local(_)));
                hoisted.extend(
                    locals.filter(|each| around.is_certain && !each.is_certain).map(|each| each.line),
                );
                for variable in self.declared_so_far(from, scope, word).filter(|_| around.is_certain) {
                    has_local |= !hoisted.contains(&variable.declared);
                    candidates.push(self.local_candidate(variable, from));
                }
            }
            let is_last = has_local || is_settled(&found);
            candidates.extend(found.into_iter().flat_map(resolve));
            if !is_last
                && around.scope.is_some()
                && self.frame(from).is_inlined
                && place.producer.compiler == Compiler::Clang
            {
                // clang declares the statics of an inlined function outside it.
                let own = namesakes
                    .iter()
                    .filter(|each| each.function.as_deref() == self.frame(from).function.as_deref());
                candidates.extend(own.map(|each| self.static_candidate(place.file, each, from.thread)));
            }
            if is_last {
                return candidates;
            }
        }
        // The source may mean nothing by it yet, and then a variable that it declares later is as likely.
        candidates.extend(self.locals(name, from));
        candidates
    }

    /// The innermost type that a name can mean in a frame's source.
    pub(super) fn type_in_source(&self, name: &str, from: FrameId) -> Option<Typed> {
        let place = self.place_in_source(from).filter(|place| place.producer.language != Language::Rust)?;
        let (types, pattern) = (place.file.reader.types()?, Pattern::new(name));
        let (debug, stem, keyword) =
            (place.file.functions.debug?, pattern.stem()?, pattern.keyword().map_or(0, str::len));
        let namesakes = LazyCell::new(|| debug.types(TypeQuery::Named(&[stem])));
        let elsewhere = |path: String, _| {
            let own = namesakes.iter().find(|each| types.name(each.id).is_some_and(|name| name == path))?;
            Some(Declared::Type(own.id))
        };
        let found = self.lookup(&place, &elsewhere)?.meanings(
            &place.enclosures.outwards,
            name[keyword..].trim(),
            Usage::Scope,
        );
        let ids = found.into_iter().filter_map(|each| each.declared.ty());
        let is_usable = |id: &TypeId| types.size(*id).is_some() && !types.spell(*id).ends_with('>');
        // C keeps tags and typedefs apart.
        let is_other_kind = |id: &TypeId| matches!(types.get(*id).kind, TypeKind::Alias(_)) == (keyword > 0);
        place.file.typed(ids.filter(is_usable).min_by_key(is_other_kind)?)
    }

    fn place_in_source(&self, frame: FrameId) -> Option<Place<'m, 'a>> {
        let (scope, call) = (self.frame(frame).scope?, self.activation(frame));
        let file = self.file_at(call.place)?;
        let (routine, reader) = (file.routine(call.place)?, file.reader.types()?.reader());
        let inlined = file.body(routine)?.outwards(scope).find_map(|(_, scope)| scope.inlined.as_ref());
        let function = inlined.map(|call| call.callee).or(routine.heading.id)?;
        let enclosures = reader.enclosures(routine.heading.id?, scope)?;
        Some(Place { frame, file, function, producer: reader.prototype(function)?.producer, enclosures })
    }

    fn lookup<'l>(
        &'l self,
        place: &'l Place<'m, 'a>,
        elsewhere: &'l dyn Fn(String, Usage) -> Option<Declared<'a>>,
    ) -> Option<Lookup<'l, 'a>> {
        let (types, line) = (place.file.reader.types()?, self.frame(place.frame).line.as_ref());
        Some(Lookup { types, unit: place.enclosures.unit, line, elsewhere })
    }

    /// A block's variables of some name, up to the frame's line.
    fn declared_so_far(&self, frame: FrameId, scope: ScopeId, name: &str) -> impl Iterator<Item = &Variable> {
        (self.variables(frame).iter()).filter(move |each| {
            each.scope == scope && each.object.path == name && self.is_declared(each, frame)
        })
    }

    pub(super) fn is_declared(&self, variable: &Variable, frame: FrameId) -> bool {
        is_declared_by(self.frame(frame).line.as_ref(), variable.declared.as_ref(), variable.is_parameter)
    }

    fn resolve<'n>(
        &self,
        place: &Place<'m, 'a>,
        found: Declaration<'a>,
        word: &str,
        namesakes: impl Fn() -> &'n Vec<&'a Static<'a>>,
    ) -> Vec<Candidate>
    where
        'a: 'n,
    {
        let (file, from) = (place.file, place.frame);
        let of_static = |each: &&Static| self.static_candidate(file, each, from.thread);
        let unknown = |path| vec![Candidate::unknown(path)];
        let without_storage = |path, ty, storage| match file.typed(ty).filter(|_| ty != TypeId::UNKNOWN) {
            Some(ty) => {
                vec![Candidate::of(
                    Object { storage, ..self.object(path, ty, None, RunAddress(0)) },
                    found.line.clone(),
                )]
            }
            None => unknown(path),
        };
        match found.declared.clone() {
            Declared::Static { path, ty, constant } => {
                let mut stored = Vec::from_iter(visible(namesakes(), &path, place.enclosures.unit));
                // A unit's own hides another's global.
                let has_own = stored.iter().any(|each| each.private_to.is_some());
                stored.retain(|each| each.private_to.is_some() || !has_own && constant.is_none());
                let stored = match stored.is_empty() && constant.is_none() {
                    true => self.exported_static(&path, from),
                    false => stored.into_iter().map(of_static).collect(),
                };
                if !stored.is_empty() {
                    return stored.into_iter().map(|each| self.typed_as(each, file.typed(ty))).collect();
                }
                let size = file.typed(ty).and_then(|ty| self.size_of(ty)).unwrap_or(0) as usize;
                let bytes = match constant {
                    Some(Location::Constant(number)) => {
                        self.snapshot.target.endian.bytes(i128::from(number).cast_unsigned(), size)
                    }
                    Some(Location::Bytes(bytes)) => bytes.to_vec(),
                    _ => return without_storage(path, ty, Storage::Absent(Absence::OptimisedOut)),
                };
                let bytes = bytes.into_iter().map(Some).collect();
                without_storage(path, ty, Storage::Elsewhere { bytes, registers: Vec::new() })
            }
            // A lambda's, or a local class's, outer function.
            Declared::Local(function) => {
                let is_it = |each: &&&Static| {
                    each.function.as_deref() == Some(&function) && each.declared == found.line
                };
                let own = Vec::from_iter(namesakes().iter().filter(is_it).map(of_static));
                let calls = self
                    .frames(from.thread)
                    .skip(from.frame)
                    .filter(|id| self.frame(*id).function.as_ref() == Some(&function));
                let mut locals = calls.map(|id| self.locals(word, id));
                let found = Some(own).filter(|own| !own.is_empty()).or_else(|| locals.next());
                found.unwrap_or_else(|| unknown(format!("{function}::{word}")))
            }
            Declared::Member(class) => {
                let this = self.variables(from).iter().find(|each| each.object.path == "this");
                let members = this
                    .zip(file.typed(class))
                    .map(|(this, class)| self.members_through(&this.object, class, word));
                let members = members.unwrap_or_default();
                if members.is_empty() { unknown(format!("this->{word}")) } else { members }
            }
            Declared::Function(path) => self.function_named(file, &Pattern::new(&path)),
            _ => Vec::new(),
        }
    }

    /// Gives what only a symbol describes the type that a unit declares it with.
    fn typed_as(&self, mut candidate: Candidate, ty: Option<Typed>) -> Candidate {
        if let Some(Value::Object(object @ Object { ty: None, .. })) = &mut candidate.value {
            object.ty = ty.filter(|ty| self.size_of(*ty) == Some(object.size));
        }
        candidate
    }

    /// The statics of a Rust function, or else of its module. Debug info has no trace of `use`.
    fn in_module(&self, place: &Place<'m, 'a>, namesakes: &[&Static]) -> Vec<Candidate> {
        let function =
            place.file.reader.types().and_then(|types| types.reader().function_name(place.function));
        let (mut scope, mut found) = (bare_parts(function.as_deref().unwrap_or_default()), Vec::new());
        // A method is filed under its type, and its statics under a numbered `impl`.
        let is_impl = |part: &str| part.starts_with("{impl#") || part.starts_with(char::is_uppercase);
        let mut is_in_function = true;
        while let Some(&last) = scope.last() {
            let mut is_settled = !is_in_function && !is_impl(last);
            for each in namesakes.iter().filter(|_| !is_impl(last)) {
                let path = each.path();
                let own = bare_parts(&path);
                let own = &own[..own.len() - 1];
                let is_alike =
                    |(own, part): (&&str, &&str)| own == part || own.starts_with("{impl#") && is_impl(part);
                if own.len() == scope.len() && own.iter().zip(&scope).all(is_alike) {
                    is_settled |= own == scope;
                    found.push(self.static_candidate(place.file, each, place.frame.thread));
                }
            }
            if is_settled {
                break;
            }
            is_in_function &= last.starts_with('{');
            scope.pop();
        }
        found
    }
}

/// A static's name, or that of the one that it is a part of.
fn plain_name<'s>(each: &'s Static) -> &'s str {
    each.whole_names().map_or(&each.name, |(name, _)| name)
}

/// The statics with a qualified name that a unit's source can mean.
fn visible<'s, 'a>(
    namesakes: &'s [&'a Static<'a>],
    path: &str,
    unit: UnitId,
) -> impl Iterator<Item = &'s &'a Static<'a>> {
    let is_visible =
        move |each: &Static| each.private_to.map_or(each.global || each.ty.is_some(), |own| own == unit);
    namesakes
        .iter()
        .filter(move |each| each.function.is_none() && plain_name(each) == path && is_visible(each))
}
