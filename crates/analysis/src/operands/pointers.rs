//! The objects that pointers lead to: those in variables, those that are loaded, and those that are returned.

use std::rc::Rc;

use memlens_isa::Operator;
use memlens_model::{ScopeId, TypeId, TypeKind};
use smallvec::SmallVec;

use super::bindings::{Binding, Tie};
use super::linear::Linear;
use super::locate::{Best, Origin, Question, Route, is_aggregate, one_before};
use super::members::{Descent, Hit, Step, Want, is_alike, is_open, pointee};
use super::visibility::Visibility;
use super::{Fit, Namer};
use crate::flow::{Atom, Change, Load, Node, Value};

/// How many paths into a join are compared.
const MAX_INPUTS: usize = 6;

impl<'a> Namer<'_, 'a> {
    /// Offers what the variables point at whose values are a part of an address: those that have such a value
    /// now, or else those that have it at another time.
    pub(super) fn offer_bound(&self, sum: &Linear, now: bool, question: Question, best: &mut Best<'a>) {
        let (values, Some(body)) = (self.flow.values(), self.body()) else { return };
        for atom in sum.bases().filter(|atom| values.node(*atom) != Node::Image) {
            // One place in the frame holds objects of different types in turn.
            let is_reused = values.stack_address(atom.into()).is_some();
            // Inlining gives one pointer many names. Only the best of each type is followed.
            let mut distinct = SmallVec::<[(&Binding, _); 4]>::new();
            for binding in self.bindings.from(atom).filter(|_| now || !is_reused) {
                let (index, at) = (binding.part.variable, question.at);
                let holds = match is_reused {
                    true => binding.part.during.contains(&at),
                    false => !now || self.bindings.holds(binding, at),
                };
                if !holds {
                    continue;
                }
                let variable = &body.variables[index];
                let in_scope = self.scopes.holds(variable.scope, at);
                let is_named = || (in_scope || binding.tie != Tie::Stored) && self.is_nameable(index, at);
                if is_reused && !in_scope || now && !is_reused && !self.is_in_body(index, at) {
                    continue;
                }
                let is_alike = |other: &Binding| {
                    (other.value, other.tie, other.part.offset)
                        == (binding.value, binding.tie, binding.part.offset)
                        && body.variables[other.part.variable].ty == variable.ty
                };
                let demerit = match now && is_named() {
                    true => {
                        (false, !in_scope, self.visibility(index, at), self.scopes.inlinings(variable.scope))
                    }
                    false if now && !is_reused => continue,
                    false => (true, !in_scope, Visibility::Plain, 0),
                };
                match distinct.iter_mut().find(|(other, _)| is_alike(other)) {
                    Some(known) if demerit <= known.1 => *known = (binding, demerit),
                    Some(_) => {}
                    None => distinct.push((binding, demerit)),
                }
            }
            for (binding, (is_former, is_out_of_scope, ..)) in distinct {
                let index = binding.part.variable;
                let origin = match is_former {
                    true => Origin::Former(index),
                    false => Origin::Variable {
                        index,
                        in_scope: !is_out_of_scope,
                        is_copy: binding.tie == Tie::Stored,
                    },
                };
                let route = self.through_binding(binding, origin, sum, question.want);
                let route = route.filter(|route| !is_reused || !route.is_shifted || sum.terms.len() > 1);
                route.into_iter().for_each(|route| self.offer(route, question, best));
            }
        }
    }

    fn through_binding(
        &self,
        binding: &Binding,
        origin: Origin<'a>,
        sum: &Linear,
        want: Want,
    ) -> Option<Route<'a>> {
        let rest = sum.beyond(self.flow.values(), binding.value)?;
        if binding.tie != Tie::Address {
            return self.through(Route { origin, ..self.part_route(&binding.part)? }, true, &rest, want);
        }
        let ty = self.body()?.variables[binding.part.variable].ty;
        let offset = Linear { constant: rest.constant.wrapping_add(binding.part.offset as i64), ..rest };
        Some(Route::new(origin, ty, Descent::new(self.types()?).within(ty, &offset, want, true)?))
    }

    /// Offers what an atom points at, if it is a pointer that was loaded.
    pub(super) fn offer_loaded(&self, atom: Atom, sum: &Linear, question: Question, best: &mut Best<'a>) {
        let values = self.flow.values();
        let Node::Load(load) = values.node(atom) else { return };
        let Some(rest) = sum.beyond(values, atom.into()) else { return };
        let route = self
            .through_got(&load, &rest, question.want)
            .or_else(|| self.through_load(&load, &rest, question));
        route.into_iter().for_each(|route| self.offer(route, question, best));
    }

    /// Offers what an atom points at, if it is the result's address, a pointer that was returned, or one of several of one type.
    pub(super) fn offer_inferred(&self, atom: Atom, sum: &Linear, question: Question, best: &mut Best<'a>) {
        if let Some(route) = self.in_result(atom, sum, question.want) {
            return self.offer(route, question, best);
        }
        let route = self.pointer_type(atom, question.at).and_then(|ty| {
            let pointer = Route::new(Origin::Unnamed, ty, Hit::at(ty, Fit::Exact));
            self.through(pointer, false, &sum.beyond(self.flow.values(), atom.into())?, question.want)
        });
        route.into_iter().for_each(|route| self.offer(route, question, best));
    }

    /// The way into the function's result, if an atom is the address that the caller gave for it.
    fn in_result(&self, atom: Atom, sum: &Linear, want: Want) -> Option<Route<'a>> {
        let (values, heading) = (self.flow.values(), &self.function.heading);
        if values.node(atom) != Node::Entry(self.flow.machine().result_address?) {
            return None;
        }
        // A compiler may drop the address from a clone or a static function, and pass a parameter in its place.
        let is_clone = heading.symbol.as_ref().is_some_and(|symbol| symbol.contains('.'));
        let variables = &self.body()?.variables;
        let is_parameter = self.bindings.from(atom).any(|binding| {
            let variable = &variables[binding.part.variable];
            variable.parameter && variable.scope == ScopeId::OUTERMOST
        });
        let prototype = heading.prototype.as_ref().filter(|_| !is_clone && !is_parameter)?;
        let ty = self.is_returned_in_memory(prototype, self.flow.machine())?.then_some(prototype.result)?;
        let hit = Descent::new(self.types()?).within(ty, &sum.beyond(values, atom.into())?, want, true)?;
        Some(Route::new(Origin::Unnamed, ty, hit))
    }

    fn through_load(&self, load: &Load, rest: &Linear, question: Question) -> Option<Route<'a>> {
        let (body, types) = (self.body()?, self.types()?);
        if load.size != types.target().pointer_size.into() {
            return None;
        }
        let place = self.flow.values().stack_address(load.address);
        let mut pointers =
            place.map(|place| self.residents_at(place, [load.instruction; 2])).unwrap_or_default();
        pointers.retain(|resident| resident.indirect.is_some() && Some(resident.at) == place);
        if let Some(resident) = self.resident(&pointers, load.instruction) {
            let (index, ty) = (resident.part.variable, body.variables[resident.part.variable].ty);
            let offset = Linear { constant: rest.constant.wrapping_sub(resident.indirect?), ..rest.clone() };
            let hit = Descent::new(types).within(ty, &offset, question.want, true)?;
            return Some(Route::new(Origin::Variable { index, in_scope: true, is_copy: false }, ty, hit));
        }
        let pointer = self.loaded(load, question.at)?;
        let is_current = pointer.has_path() && self.is_unchanged(load, question.at);
        self.through(pointer, is_current, rest, question.want)
    }

    /// The route to what a load has read.
    pub(super) fn loaded(&self, load: &Load, at: usize) -> Option<Route<'a>> {
        self.locate(
            load.address,
            Question { want: Want::bytes(load.size.into()), at, is_outermost: false },
            load.instruction,
        )
    }

    /// Whether memory still holds what a load got. No callee changes a variable whose address is not taken.
    pub(super) fn is_unchanged(&self, load: &Load, at: usize) -> bool {
        match self.flow.change_since(load, at) {
            Change::None | Change::Unlikely => true,
            Change::Possible => self.flow.values().stack_address(load.address).is_some_and(|place| {
                let holders = self.residents_at(place, [load.instruction; 2]);
                !holders.is_empty()
                    && holders.iter().all(|resident| resident.is_private(&self.facts.address_taken))
            }),
            Change::Stored => false,
        }
    }

    /// The route through a pointer to what lies `rest` beyond where it points. Of several pointers that
    /// overlap, it is through the only one whose target has such a member.
    fn through(
        &self,
        mut pointer: Route<'a>,
        is_current: bool,
        rest: &Linear,
        want: Want,
    ) -> Option<Route<'a>> {
        let types = self.types()?;
        let (start, (hit, is_shifted)) = match pointer.hit.fit {
            Fit::Exact => {
                let target = pointee(types, pointer.hit.ty)?;
                (target, self.at_pointer(target, rest, want)?)
            }
            // A `void *` among them may have been cast to anything. Only an access shows that the value is a
            // pointer at all: a sum may be an integer's.
            Fit::OneOf(_)
                if matches!(want, Want::Bytes { .. })
                    && pointer.hit.others.iter().all(|other| {
                        pointee(types, other.ty)
                            .is_none_or(|target| types.unaliased(target).1 != TypeKind::Void)
                    }) =>
            {
                let mut fitting = std::mem::take(&mut pointer.hit.others).into_iter().filter_map(|other| {
                    let target = pointee(types, other.ty).filter(|_| other.fit == Fit::Exact)?;
                    let found = self.at_pointer(target, rest, want).filter(|(hit, _)| hit.misfit() == 0)?;
                    Some((other, target, found))
                });
                // Namesakes of one type lead to the same object, whichever arm of a union the source means.
                let (only, target, found) = fitting.next().filter(|(first, target, _)| {
                    fitting.all(|(other, its_target, _)| {
                        first.last_name().is_some()
                            && other.last_name() == first.last_name()
                            && its_target == *target
                    })
                })?;
                pointer.hit = only;
                (target, found)
            }
            _ => return None,
        };
        Some(Route {
            origin: Origin::Pointee { pointer: Rc::new(pointer), is_current },
            start,
            hit,
            is_shifted,
        })
    }

    /// What lies `rest` beyond a pointer to `target`, and whether that is in another element than the first.
    fn at_pointer(&self, target: TypeId, rest: &Linear, want: Want) -> Option<(Hit<'a>, bool)> {
        let types = self.types().filter(|types| is_open(types, target))?;
        // What is added to a pointer is an index, unless it leads from this object to another.
        if rest.terms.iter().any(|&(atom, factor)| {
            factor.unsigned_abs() == 1 && atom.is_some_and(|atom| self.is_pointer(atom))
        }) {
            return None;
        }
        let size = types.size(target)?;
        let is_record = is_aggregate(types, target);
        if let Some(hit) =
            Descent::new(types).within(target, rest, want, false).filter(|_| is_record || want.size() <= size)
        {
            // What runs past the end is of a larger type, which the pointer was cast to.
            let overruns = rest.terms.is_empty()
                && (rest.constant as u64) < size
                && (rest.constant as u64).saturating_add(want.size()) > size;
            if !overruns || matches!(hit.fit, Fit::Elements(_)) {
                return Some((hit, false));
            }
        }
        let stride = rest.terms.iter().map(|(_, factor)| *factor).min();
        if let Some(stride) = stride.filter(|stride| is_record && (1..size as i64).contains(stride)) {
            let next = Linear { constant: rest.constant.wrapping_add(stride), ..rest.clone() };
            let hit = Descent::new(types).within(target, &next, want, false).filter(|hit| hit.misfit() == 0);
            let is_first = |step: &Step| !matches!(step, Step::Index(index) if !index.terms.is_empty() && index.constant != 0);
            if let Some(hit) = hit.filter(|hit| hit.steps.iter().all(is_first)) {
                return Some((one_before(Route::new(Origin::Unnamed, target, hit))?.hit, false));
            }
        }
        // Beyond a record may lie the rest of one that embeds it, as with `container_of`, or its payload.
        let is_indexed = rest.terms.iter().any(|(_, factor)| factor.unsigned_abs() >= size);
        let has_tail = || {
            types
                .outline(target)
                .is_some_and(|layout| layout.fields.last().is_some_and(|last| last.tail.is_some()))
        };
        if is_record && (has_tail() || !is_indexed && !self.is_stepped(target)) {
            return None;
        }
        let hit = Descent::new(types).element(target, None, rest, want)?;
        (hit.misfit() <= 1).then_some((hit, true))
    }

    fn is_pointer(&self, atom: Atom) -> bool {
        let is_pointer = |binding: &Binding| {
            let ty = self.part_route(&binding.part).map(|route| route.hit.ty);
            binding.tie == Tie::Address
                || ty.zip(self.types()).is_some_and(|(ty, types)| pointee(types, ty).is_some())
        };
        let values = self.flow.values();
        matches!(values.node(atom), Node::Cfa | Node::Image | Node::Aligned { .. })
            || self
                .bindings
                .from(atom)
                .filter(|binding| values.atom(binding.value).is_some())
                .take(MAX_INPUTS)
                .any(is_pointer)
    }

    /// The type of a pointer that has no name: a result, or one that all paths into a join agree on.
    fn pointer_type(&self, atom: Atom, at: usize) -> Option<TypeId> {
        let (values, types) = (self.flow.values(), self.types()?);
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        let agreed = |inputs: &mut dyn Iterator<Item = Value>| {
            let mut agreed: Option<TypeId> = None;
            for (count, input) in
                inputs.enumerate().filter(|(_, input)| *input != Value::number(0) && *input != atom.into())
            {
                let ty = self.type_of_value(input, atom, at).filter(|_| count < MAX_INPUTS)?;
                if !is_alike(types, *agreed.get_or_insert(ty), ty) {
                    return None;
                }
            }
            agreed
        };
        match values.node(atom) {
            Node::Returned { call, register } if self.flow.machine().results.first() == Some(&register) => {
                self.result_type(call)
            }
            Node::Join { .. } => agreed(&mut self.flow.join_inputs(atom)),
            Node::Compute { operator: Operator::Either, left, right } => {
                agreed(&mut [left, right].into_iter())
            }
            _ => None,
        }
    }

    /// The pointer type of a value that flows into `join`.
    fn type_of_value(&self, value: Value, join: Atom, at: usize) -> Option<TypeId> {
        let (values, types) = (self.flow.values(), self.types()?);
        let resolved = values.resolved(value);
        let is_record_pointer =
            |ty: &TypeId| pointee(types, *ty).is_some_and(|target| is_open(types, target));
        let bindings = values.terms(resolved).take(1).flat_map(|(atom, _)| self.bindings.from(atom));
        let mut bound = bindings.filter(|binding| {
            binding.value == resolved
                && binding.tie != Tie::Address
                && values.stack_origin(resolved).is_none()
        });
        bound
            .find_map(|binding| {
                self.part_route(&binding.part).map(|route| route.hit.ty).filter(is_record_pointer)
            })
            .or_else(|| {
                let atom = values.atom(resolved).filter(|atom| resolved.constant == 0 && *atom != join)?;
                match values.node(atom) {
                    Node::Load(load) => self
                        .loaded(&load, at)
                        .filter(|route| route.hit.fit == Fit::Exact)
                        .map(|route| route.hit.ty),
                    _ => self.pointer_type(atom, at),
                }
            })
    }

    /// Whether the function has a pointer to this type that is computed from another by whole elements.
    fn is_stepped(&self, target: TypeId) -> bool {
        let Some(types) = self.types() else { return false };
        let stepped = self.stepped.get_or_init(|| self.stepped_types());
        stepped.iter().any(|&known| known == types.peel(target).0)
    }

    fn stepped_types(&self) -> Vec<TypeId> {
        let (values, Some(types), Some(body)) = (self.flow.values(), self.types(), self.body()) else {
            return Vec::new();
        };
        let mut stepped = Vec::new();
        let target_of = |binding: &Binding| {
            let target = pointee(types, body.variables[binding.part.variable].ty)
                .filter(|_| binding.tie != Tie::Address)?;
            let (id, kind) = types.unaliased(target);
            matches!(kind, TypeKind::Record(_)).then_some(id)
        };
        for binding in &self.bindings.all {
            let Some(target) = target_of(binding).filter(|target| !stepped.contains(target)) else {
                continue;
            };
            let Some(size @ 1..) = types.size(target).map(|size| size as i64) else { continue };
            let is_step = |step: i64| step != 0 && step % size == 0;
            let is_sibling = |other: &Binding| {
                other.value.distance_from(binding.value).is_some_and(is_step)
                    && target_of(other) == Some(target)
            };
            let steps = |(atom, factor): (Atom, i64)| {
                is_step(factor)
                    || self.flow.induction(atom).is_some_and(|induction| is_step(induction.stride as i64))
                    || values.stack_origin(binding.value).is_none()
                        && values.address(binding.value).is_none()
                        && self.bindings.from(atom).take(64).any(is_sibling)
            };
            if size > 1 && values.terms(binding.value).any(steps) {
                stepped.push(target);
            }
        }
        stepped
    }
}
