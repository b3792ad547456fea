//! Every object that an address can count from, and the best way from one of them to what is there.
//!
//! The address is first read as the code spells it, which in unoptimised code is as the source does. If that
//! gives no path, it is read again with spills replaced by what was spilled, and then with each pointer or
//! index that a loop advances replaced by its start and an unknown number of strides.

use std::cmp::Reverse;
use std::rc::Rc;

use memlens_model::{Name, StaticPlace, TypeId};

use super::bindings::{Part, Resident};
use super::linear::Linear;
use super::members::{Descent, Hit, Step, Want};
use super::{Fit, Namer};
use crate::flow::{Atom, Node, StackAddress, StackBase, Value};

/// How many addresses one question may look at, and how often each may be read again.
const FUEL: u32 = 24;
const MAX_READINGS: usize = 5;

/// How many instructions before its scope a variable may be set up.
const MAX_LEAD: usize = 24;

/// The greatest constant that is believed in an index such as `i + 2`, when only the sum tells the array.
const MAX_INDEX_OFFSET: i64 = 8;

/// The way to some memory.
#[derive(Clone, Debug)]
pub(super) struct Route<'a> {
    pub origin: Origin<'a>,
    /// The type of what it starts at.
    pub start: TypeId,
    pub hit: Hit<'a>,
    /// Whether its first step is an index that is applied to the pointer, and not to an array.
    pub is_shifted: bool,
}

/// What a route starts at.
#[derive(Clone, Debug)]
pub(super) enum Origin<'a> {
    Variable {
        index: usize,
        in_scope: bool,
        is_copy: bool,
    },
    Static {
        name: Name<'a>,
        place: Option<StaticPlace>,
    },
    /// What a pointer points at. One that is not current may have changed since it was read.
    Pointee {
        pointer: Rc<Route<'a>>,
        is_current: bool,
    },
    /// Some object of the type.
    Unnamed,
}

/// What is looked for, and when.
#[derive(Clone, Copy)]
pub(super) struct Question {
    pub want: Want,
    /// The instruction before which a path must hold.
    pub at: usize,
    /// Whether it is about the operand itself, and not a pointer or an index on the way there.
    pub is_outermost: bool,
}

/// How good a route is; the least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Demerit {
    misfit: u8,
    /// While uses are sought, a view of the bytes that shows what is sought wins.
    is_unsought: bool,
    /// A `char *` is often a stand-in for a pointer to a record.
    is_raw: bool,
    has_no_path: bool,
    is_out_of_scope: bool,
    is_shifted: bool,
    inlinings: u16,
    loads: u8,
    /// A short path reads best, but without a path the outermost type says most.
    steps: isize,
    declared: Reverse<usize>,
}

/// The best route so far.
#[derive(Default)]
pub(super) struct Best<'a>(Option<(Demerit, Route<'a>)>);

impl Best<'_> {
    fn has_path(&self) -> bool {
        self.0.as_ref().is_some_and(|(demerit, _)| !demerit.has_no_path)
    }

    /// Whether no route through a loaded pointer can be better.
    fn is_final(&self) -> bool {
        self.0.as_ref().is_some_and(|(it, _)| {
            (it.misfit, it.inlinings, it.loads) == (0, 0, 0)
                && !(it.is_unsought || it.has_no_path || it.is_out_of_scope || it.is_shifted)
        })
    }
}

impl<'a> Route<'a> {
    pub fn new(origin: Origin<'a>, start: TypeId, hit: Hit<'a>) -> Self {
        Self { origin, start, hit, is_shifted: false }
    }

    /// This route, then that to the pointer that it starts from, and so on while they are current.
    pub fn backwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |route| match &route.origin {
            Origin::Pointee { pointer, is_current: true } => Some(pointer),
            _ => None,
        })
    }

    pub fn has_path(&self) -> bool {
        self.backwards().any(|route| matches!(route.origin, Origin::Variable { .. } | Origin::Static { .. }))
    }
}

impl<'a> Namer<'_, 'a> {
    /// The best route to what lies at an address before an instruction.
    pub(super) fn find(&self, address: Value, want: Want, at: usize) -> Option<Route<'a>> {
        self.fuel.set(FUEL);
        self.locate(address, Question { want, at, is_outermost: true }, at)
    }

    /// Like `find`, as a part of another question. `accessed` is the instruction that used the address.
    pub(super) fn locate(&self, address: Value, question: Question, accessed: usize) -> Option<Route<'a>> {
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        let values = self.flow.values();
        let (mut best, mut sum) = (Best::default(), Linear::of(values, address));
        let resolved = values.resolved(address);
        self.offer_bound(&Linear::of(values, resolved), question, &mut best);
        for _ in 0..MAX_READINGS {
            self.offer_fixed(&sum, question, accessed, &mut best);
            for atom in sum.bases() {
                if !best.is_final() {
                    self.offer_pointee(atom, &sum, question, &mut best);
                }
            }
            if best.has_path() {
                break;
            }
            if let Some(unspilled) = sum.rewritten(values, |atom| Some((self.held_earlier(atom)?, 0))) {
                sum = unspilled;
                continue;
            }
            let start = |atom| self.flow.induction(atom).map(|induction| (induction.start, induction.stride));
            let Some(stepped) = sum.rewritten(values, start) else { break };
            sum = stepped;
            let resolved = sum.rewritten(values, |atom| Some((values.resolved(atom.into()), 0)));
            self.offer_bound(resolved.as_ref().unwrap_or(&sum), question, &mut best);
        }
        best.0.map(|(_, route)| route)
    }

    /// What was spilled, for its reload, and for a register that a call leaves alone what it held before.
    fn held_earlier(&self, atom: Atom) -> Option<Value> {
        let machine = self.flow.machine();
        match self.flow.values().node(atom) {
            Node::Load(load) => load.known,
            // gcc keeps values in volatile registers across calls to functions that it has seen.
            Node::Returned { call, register }
                if !machine.results.contains(&register) && machine.general.contains(register) =>
            {
                self.register_before(call, register).filter(|_| self.is_local_call(call))
            }
            _ => None,
        }
    }

    pub(super) fn offer(&self, route: Route<'a>, question: Question, best: &mut Best<'a>) {
        let has_path = route.has_path();
        let has_member = route.hit.steps.iter().any(|step| matches!(step, Step::Member { .. }));
        let steps = route.hit.steps.len() as isize;
        let mut demerit = Demerit {
            misfit: route.hit.misfit(),
            is_unsought: question.is_outermost
                && self
                    .sought
                    .get()
                    .is_some_and(|sought| !sought.is_met_by(self.types(), &route, question.want)),
            is_raw: route.is_shifted && !has_member && route.hit.others.is_empty(),
            has_no_path: !has_path,
            is_out_of_scope: false,
            is_shifted: route.is_shifted,
            inlinings: 0,
            loads: 0,
            steps: if has_path { steps } else { -steps },
            declared: Reverse(0),
        };
        for (loads, part) in (0..).zip(route.backwards()).filter(|_| has_path) {
            demerit.loads = loads;
            if let (Origin::Variable { index, in_scope, is_copy }, Some(body)) = (&part.origin, self.body()) {
                demerit.is_out_of_scope = !in_scope;
                demerit.inlinings = self.scopes.inlinings(body.variables[*index].scope);
                demerit.loads += if *is_copy { 2 } else { 0 };
                demerit.declared = Reverse(*index);
            }
        }
        // A variable in a register is as direct as one in the frame.
        demerit.loads -= u8::from(demerit.loads == 1 && !self.is_unoptimised);
        if best.0.as_ref().is_none_or(|(known, _)| demerit < *known) {
            best.0 = Some((demerit, route));
        }
    }

    /// Offers the variables in the frame and the statics.
    fn offer_fixed(&self, sum: &Linear, question: Question, accessed: usize, best: &mut Best<'a>) {
        let values = self.flow.values();
        let stack_base = |atom: Atom| {
            Some((
                atom,
                values
                    .stack_address(atom.into())
                    .filter(|_| values.resolved(atom.into()) == atom.into())?
                    .base,
            ))
        };
        let route = match sum.bases().find_map(stack_base) {
            Some((atom, base)) => {
                let rest = sum.beyond(values, atom.into());
                rest.and_then(|rest| {
                    indexed(&rest, |origin, rest| self.in_frame(base, origin, rest, question, accessed))
                })
            }
            None => {
                self.in_statics(sum, question.want).or_else(|| self.in_thread(sum, question.want, accessed))
            }
        };
        route.into_iter().for_each(|route| self.offer(route, question, best));
    }

    /// The variable that holds the byte at `origin`, and the way from there to `address`.
    fn in_frame(
        &self,
        base: StackBase,
        origin: i64,
        address: &Linear,
        question: Question,
        accessed: usize,
    ) -> Option<Route<'a>> {
        let (body, types) = (self.body()?, self.types()?);
        let place = StackAddress { base, offset: origin };
        let holds = |resident: &&Resident| resident.indirect.is_none() && resident.holds(place);
        let resident = self.resident(holds, accessed)?;
        let variable = &body.variables[resident.part.variable];
        let start = resident.at.offset.wrapping_sub(resident.part.offset as i64);
        let offset = Linear { constant: address.constant.wrapping_sub(start), ..address.clone() };
        let hit = Descent::new(types).within(variable.ty, &offset, question.want, true)?;
        // The compiler may since have given the slot to another variable, or this one a new value elsewhere.
        let is_current = accessed == question.at
            || resident.throughout
            || resident.part.during.contains(&question.at)
            || self.bindings.residents.iter().filter(holds).any(|other| {
                other.part.variable == resident.part.variable && other.part.during.contains(&question.at)
            });
        let in_scope = self.scopes.holds(variable.scope, accessed);
        let origin = if is_current {
            Origin::Variable { index: resident.part.variable, in_scope, is_copy: false }
        } else {
            Origin::Unnamed
        };
        Some(Route::new(origin, variable.ty, hit))
    }

    /// Which of the variables that take turns in a slot an instruction means.
    pub(super) fn resident(
        &self,
        holds: impl Fn(&&Resident) -> bool + Copy,
        instruction: usize,
    ) -> Option<&Resident> {
        let body = self.body()?;
        let scope = |resident: &Resident| body.variables[resident.part.variable].scope;
        let candidates = || self.bindings.residents.iter().filter(holds);
        // A store's variable is there once it has run.
        let writes = self
            .flow
            .accesses(instruction)
            .iter()
            .any(|access| access.stored.is_some() && access.loaded.is_none());
        let when = instruction + usize::from(writes);
        let is_there = |resident: &&Resident| resident.throughout || resident.part.during.contains(&when);
        let in_scope =
            candidates().filter(is_there).filter(|resident| self.scopes.holds(scope(resident), instruction));
        let outermost = |resident: &&Resident| {
            (!resident.throughout, self.scopes.inlinings(scope(resident)), Reverse(scope(resident)))
        };
        in_scope.min_by_key(outermost).or_else(|| {
            let first = candidates().next()?;
            if self.is_unoptimised && candidates().all(|other| other.part.variable == first.part.variable) {
                return Some(first);
            }
            let stated = candidates().filter(is_there).find(|resident| !resident.throughout);
            stated.or_else(|| {
                // rustc starts a variable's scope after its initialiser, and optimisers move stores up.
                let is_set_up = writes || self.flow.accesses(instruction).is_empty();
                let mut run = instruction + 1
                    ..self.flow.block_around(instruction).end.saturating_add(1).min(instruction + MAX_LEAD);
                let calls = |index: usize| {
                    self.flow.calls().binary_search_by_key(&index, |call| call.instruction).is_ok()
                };
                let mut calls_left = usize::from(!writes);
                run.find_map(|next| {
                    let found = candidates()
                        .find(|resident| resident.throughout && self.scopes.holds(scope(resident), next));
                    let is_over = !is_set_up || calls(next) && std::mem::take(&mut calls_left) == 0;
                    if found.is_some() && is_set_up { Some(found) } else { is_over.then_some(None) }
                })?
            })
        })
    }

    /// The route to the part of a variable that a register holds.
    pub(super) fn part_route(&self, part: &Part) -> Option<Route<'a>> {
        let (ty, types) = (self.body()?.variables[part.variable].ty, self.types()?);
        let is_scalar = part.offset == 0 && part.size.is_none() && !is_aggregate(types, ty);
        let hit = match is_scalar {
            true => Hit::at(ty, Fit::Exact),
            false => {
                let want = Want::bytes(part.size.or_else(|| types.size(ty))?.max(1));
                Descent::new(types).within(ty, &Linear::number(part.offset as i64), want, true)?
            }
        };
        let origin = Origin::Variable { index: part.variable, in_scope: true, is_copy: false };
        matches!(hit.fit, Fit::Exact | Fit::OneOf(0)).then(|| Route::new(origin, ty, hit))
    }
}

pub(super) fn is_aggregate(types: &crate::Types, ty: TypeId) -> bool {
    use memlens_model::TypeKind::{Array, Declared, Record};
    matches!(crate::value::unaliased(types, ty).1, Record(_) | Array { .. } | Declared(Some(_)))
}

/// Finds a fixed object by the constant part of an address, with `find(origin, address)`.
///
/// That of `b[i - 1]` lies before `b`, perhaps in another array, so an index with a constant in it is
/// believed only if the constant is small, and the next object does not fit as well.
pub(super) fn indexed<'a>(
    address: &Linear,
    find: impl Fn(i64, &Linear) -> Option<Route<'a>>,
) -> Option<Route<'a>> {
    let here = find(address.constant, address);
    // A loop's first access is at the very start that the flow pass gives.
    let Some(stride) =
        address.terms.iter().filter(|(atom, _)| atom.is_some()).map(|(_, factor)| *factor).min()
    else {
        return here;
    };
    let offset_of = |route: &Route| {
        let indices = route
            .hit
            .steps
            .iter()
            .filter_map(|step| if let Step::Index(index) = step { Some(index) } else { None });
        indices.filter(|index| !index.terms.is_empty()).map(|index| index.constant).max().unwrap_or(0)
    };
    if stride < 0 || here.as_ref().is_some_and(|route| offset_of(route) == 0) {
        return here;
    }
    let shifted = Linear { constant: address.constant.wrapping_add(stride), ..address.clone() };
    let next = find(shifted.constant, &shifted).filter(|route| offset_of(route) == 0);
    match (here, next) {
        (Some(here), None) => (offset_of(&here) <= MAX_INDEX_OFFSET).then_some(here),
        (None, Some(next)) => one_before(next),
        _ => None,
    }
}

/// The route to the element before, in the last array that has an unknown index.
pub(super) fn one_before(mut route: Route<'_>) -> Option<Route<'_>> {
    let index = route.hit.steps.iter_mut().rev().find_map(|step| match step {
        Step::Index(index) if !index.terms.is_empty() => Some(index),
        _ => None,
    })?;
    let is_plain =
        index.terms.iter().map(|(_, factor)| *factor).min() == Some(1) && route.hit.others.is_empty();
    index.constant -= 1;
    is_plain.then_some(route)
}
