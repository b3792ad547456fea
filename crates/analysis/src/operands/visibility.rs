//! What a variable's name means to someone who reads a listing.
//!
//! A listing shows the lines of inlined functions only if they are the user's own. So names are read in the
//! innermost such function, and a library's `this` would be taken for the user's.

use foldhash::{HashMap, HashMapExt};
use memlens_model::{FunctionId, Language, ScopeId, Variable};

use super::Namer;
use super::scopes::Scopes;
use super::spelling::roomy;
use crate::ownership::Owner;
use crate::statics::own_name;

/// How far an optimiser is taken to move an instruction out of its scope.
const MAX_MOVE: usize = 32;

/// How a variable's name reads at an instruction. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Visibility {
    /// As that variable.
    Plain,
    /// As another, that of an inlined function, unless its own function's name comes first.
    Hidden,
    /// As nothing that the listing shows: it is a library's or the compiler's.
    Obscure,
    /// As another, and it is a library's.
    Misleading,
}

/// A function's variables by their names.
pub(super) struct ByName {
    /// For each variable, the first that has its name.
    names: Vec<u32>,
    /// For each variable, the one before it that has its name in the same body.
    earlier: Vec<Option<u32>>,
    /// The last variable of a body that has a name.
    last: HashMap<(ScopeId, u32), u32>,
}

impl ByName {
    fn new(variables: &[Variable], scopes: &Scopes) -> Self {
        let (mut first, mut last) =
            (HashMap::with_capacity(variables.len()), HashMap::with_capacity(variables.len()));
        let link = |(index, variable): (u32, &'_ Variable)| {
            let name = *first.entry(variables[index as usize].name.as_deref()).or_insert(index);
            (name, last.insert((scopes.body_of(variable.scope), name), index))
        };
        let (names, earlier) = (0..).zip(variables).map(link).unzip();
        Self { names, earlier, last }
    }

    /// The variables of a body that have the name of one.
    fn like(&self, variable: usize, body: ScopeId) -> impl Iterator<Item = usize> {
        let last = self.last.get(&(body, self.names[variable])).copied();
        std::iter::successors(last, |later| self.earlier[*later as usize]).map(|index| index as usize)
    }
}

impl Namer<'_, '_> {
    pub(super) fn visibility(&self, index: usize, at: usize) -> Visibility {
        let Some(body) = self.body() else { return Visibility::Plain };
        let (variable, shown) = (&body.variables[index], self.shown_body(self.scopes.at(at)));
        let (home, name) =
            (self.scopes.body_of(variable.scope), variable.name.as_deref().unwrap_or_default());
        let has_namesake = || self.namesakes(index, shown, at).next().is_some();
        if home != self.shown_body(home) {
            if matches!(name, "this" | "self") || has_namesake() {
                Visibility::Misleading
            } else {
                Visibility::Obscure
            }
        } else if home != shown && has_namesake() {
            Visibility::Hidden
        } else if name.starts_with("__") && (home != ScopeId::OUTERMOST || variable.artificial) {
            Visibility::Obscure
        } else {
            Visibility::Plain
        }
    }

    /// Whether a variable that is in a register may be named. Its own function may mean another by the name.
    pub(super) fn is_nameable(&self, index: usize, at: usize) -> bool {
        let Some(body) = self.body() else { return false };
        let scope = body.variables[index].scope;
        let shadows = |other: &Variable| other.scope > scope || !self.scopes.holds(scope, at);
        self.is_in_body(index, at)
            && self.is_near(scope, at)
            && self.visibility(index, at) != Visibility::Misleading
            && !self.namesakes(index, self.scopes.body_of(scope), at).any(shadows)
    }

    /// Whether an instruction is in a scope, or may have been moved out of it. A variable of a scope further
    /// off can have the same value, as in another case of a switch, but is not what the source means here.
    fn is_near(&self, scope: ScopeId, at: usize) -> bool {
        self.scopes.holds(scope, at) || {
            let block = self.flow.block_around(at);
            let mut near = block.start.max(at.saturating_sub(MAX_MOVE))..block.end.min(at + MAX_MOVE);
            near.any(|other| self.scopes.holds(scope, other))
        }
    }

    /// The variables in scope in a function's body that have a variable's name, but not its value.
    fn namesakes(&self, index: usize, home: ScopeId, at: usize) -> impl Iterator<Item = &Variable<'_>> {
        let variables = self.body().map_or(&[][..], |body| &body.variables);
        let by_name = self.by_name.get_or_init(|| ByName::new(variables, &self.scopes));
        let differs = move |other: &usize| {
            *other != index
                && self.scopes.holds(variables[*other].scope, at)
                && !self.bindings.are_equal(index, *other, at)
        };
        by_name.like(index, home).filter(differs).map(|other| &variables[other])
    }

    /// A variable's name as it must be written at an instruction.
    pub(super) fn variable_name(&self, index: usize, at: usize) -> Option<String> {
        let (body, variable) = (self.body()?, &self.body()?.variables[index]);
        let name = variable.name.as_deref()?;
        let function =
            match (self.visibility(index, at), &body.scope(self.scopes.body_of(variable.scope)).inlined) {
                (Visibility::Plain | Visibility::Obscure, _) => return Some(roomy(name)),
                (Visibility::Misleading, _) => return None,
                (Visibility::Hidden, Some(call)) => self.types()?.reader().function_name(call.callee)?,
                (Visibility::Hidden, None) => self.function.heading.name.clone(),
            };
        Some(format!("{}::{name}", own_name(&function)))
    }

    /// The body of the innermost function around a scope whose lines are shown.
    fn shown_body(&self, scope: ScopeId) -> ScopeId {
        // C's libraries inline next to nothing.
        if self.language() == Language::C || scope == ScopeId::OUTERMOST {
            return self.scopes.body_of(scope);
        }
        self.shown_bodies.get_or_init(|| self.find_shown_bodies())[scope.0 as usize]
    }

    fn find_shown_bodies(&self) -> Vec<ScopeId> {
        let own = self.function.heading.prototype.as_ref().and_then(|prototype| prototype.declared.as_ref());
        let is_shown = |callee: FunctionId| {
            let declared = self.types().and_then(|types| types.reader().prototype(callee)?.declared);
            declared.is_none_or(|line| {
                own.is_some_and(|own| own.file == line.file) || Owner::of_file(&line.file) == Owner::Own
            })
        };
        let (mut bodies, mut known) = (Vec::new(), HashMap::default());
        for (id, scope) in (0..).zip(self.body().map_or(&[][..], |body| &body.scopes)) {
            let outer = scope.parent.map_or(ScopeId::OUTERMOST, |parent| bodies[parent.0 as usize]);
            let is_body = scope
                .inlined
                .as_ref()
                .is_some_and(|call| *known.entry(call.callee).or_insert_with(|| is_shown(call.callee)));
            bodies.push(if is_body { ScopeId(id) } else { outer });
        }
        bodies
    }
}
