//! Every object that an address can count from, and the best way from one of them to what is there.
//!
//! The address is first read as the code spells it, which in unoptimised code is as the source does. If that
//! gives no path, it is read again with spills replaced by what was spilled, and then with each pointer or
//! index that a loop advances replaced by its start and an unknown number of strides.

use std::cmp::Reverse;
use std::rc::Rc;

use memlens_model::{Name, StaticPlace, TypeId};

use super::bindings::Part;
use super::linear::Linear;
use super::members::{Descent, Hit, Step, Want};
use super::visibility::Visibility;
use super::{Fit, Namer};
use crate::flow::{Atom, Node, StackAddress, Value};

/// How many addresses one question may look at, and how often each may be read again.
const FUEL: u32 = 24;
const MAX_READINGS: usize = 5;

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
    Static(Rc<Static<'a>>),
    /// What a pointer points at. One that is not current may have changed since it was read.
    Pointee {
        pointer: Rc<Route<'a>>,
        is_current: bool,
    },
    /// A value that a variable has at another time.
    Former(usize),
    /// Some object of the type.
    Unnamed,
}

/// A static, with its place unless another file has it.
#[derive(Debug)]
pub(super) struct Static<'a> {
    pub name: Name<'a>,
    pub place: Option<StaticPlace>,
}

impl<'a> Origin<'a> {
    pub fn of_static(name: Name<'a>, place: Option<StaticPlace>) -> Self {
        Self::Static(Rc::new(Static { name, place }))
    }

    /// The place of the static that it is.
    pub fn storage(&self) -> Option<StaticPlace> {
        if let Self::Static(own) = self { own.place } else { None }
    }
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
    visibility: Visibility,
    /// The pointers on the way, and the inlined calls around the variable.
    distance: (u16, u16),
    /// A short path reads best, but without a path the outermost type says most.
    steps: isize,
    declared: Reverse<usize>,
}

/// The best route so far.
#[derive(Default)]
pub(super) struct Best<'a>(Option<(Demerit, Route<'a>)>);

impl Best<'_> {
    /// Whether no route without a path can be better.
    fn is_sound(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|(it, _)| it.misfit == 0 && !(it.is_unsought || it.is_raw || it.has_no_path))
    }

    fn has_path(&self) -> bool {
        self.0.as_ref().is_some_and(|(demerit, _)| !demerit.has_no_path)
    }

    /// Whether no route through a loaded pointer can be better.
    fn is_final(&self) -> bool {
        self.0.as_ref().is_some_and(|(it, _)| {
            (it.misfit, it.distance) == (0, (0, 0))
                && !(it.is_unsought
                    || it.has_no_path
                    || it.is_out_of_scope
                    || it.is_shifted
                    || it.visibility != Visibility::Plain)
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
        self.backwards().any(|route| matches!(route.origin, Origin::Variable { .. } | Origin::Static(_)))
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
        if self.is_misplaced(address, accessed) {
            return None;
        }
        let values = self.flow.values();
        let (mut best, mut sum) = (Best::default(), Linear::of(values, address));
        // What is still to be held against the values of variables.
        let mut unbound = Some(Linear::of(values, values.resolved(address)));
        for _ in 0..MAX_READINGS {
            self.offer_fixed(&sum, question, accessed, &mut best);
            if let Some(resolved) = unbound.as_ref().filter(|_| !best.is_final()) {
                self.offer_bound(resolved, true, question, &mut best);
            }
            for atom in sum.bases() {
                if !best.is_final() {
                    self.offer_loaded(atom, &sum, question, &mut best);
                }
            }
            if let Some(resolved) = unbound.take().filter(|_| !best.is_sound()) {
                self.offer_bound(&resolved, false, question, &mut best);
            }
            for atom in sum.bases() {
                if best.0.is_none() {
                    self.offer_inferred(atom, &sum, question, &mut best);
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
            unbound = resolved;
        }
        best.0.map(|(_, route)| self.before_advance(route, accessed))
    }

    /// Debug info has `p` advanced before the one instruction that does all of `*p++`. This turns the `p[-1]`
    /// that follows from that into what the old `p` points at.
    fn before_advance(&self, mut route: Route<'a>, accessed: usize) -> Route<'a> {
        let is_previous = route.is_shifted
            && route.hit.others.is_empty()
            && matches!(route.hit.steps.first(), Some(Step::Index(index)) if **index == Linear::number(-1));
        let advances = || {
            let base = self.flow.accesses(accessed).first()?.operand.base?;
            let (_, after) = self.flow.results(accessed).iter().find(|(set, _)| *set == base)?;
            Some(after.distance_from(self.register_before(accessed, base)?)? > 0)
        };
        if is_previous
            && let Origin::Pointee { is_current, .. } = &mut route.origin
            && advances() == Some(true)
        {
            (*is_current, route.is_shifted) = (false, false);
            route.hit.steps.remove(0);
        }
        route
    }

    /// What was spilled, for its reload, and for a register that a call leaves alone what it held before.
    fn held_earlier(&self, atom: Atom) -> Option<Value> {
        let machine = self.flow.machine();
        match self.flow.values().node(atom) {
            Node::Load(load) => load.known,
            Node::Returned { call, register }
                if machine.results.first() != Some(&register) && self.is_descriptor_call(call) =>
            {
                self.register_before(call, register)
            }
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
            is_raw: route.is_shifted && !has_member && route.hit.fit == Fit::Exact,
            has_no_path: !has_path,
            is_out_of_scope: false,
            is_shifted: route.is_shifted,
            visibility: Visibility::Plain,
            distance: (0, 0),
            steps: if has_path { steps } else { -steps },
            declared: Reverse(0),
        };
        if let Some((loads, first)) = (0u16..).zip(route.backwards()).last().filter(|_| has_path) {
            // A variable in a register is as direct as one in the frame.
            let (mut loads, mut inlinings) = (loads - u16::from(loads == 1 && !self.is_unoptimised), 0);
            if let (&Origin::Variable { index, in_scope, is_copy }, Some(body)) = (&first.origin, self.body())
            {
                let variable = &body.variables[index];
                demerit.is_out_of_scope = !in_scope;
                demerit.visibility = self.visibility(index, question.at);
                demerit.declared = Reverse(index);
                inlinings = self.scopes.inlinings(variable.scope);
                loads += if is_copy { 2 } else { 0 };
            }
            demerit.distance = (loads, inlinings);
        }
        if best.0.as_ref().is_none_or(|(known, _)| demerit < *known) {
            best.0 = Some((demerit, route));
        }
    }

    /// Offers the variables in the frame and the statics.
    fn offer_fixed(&self, sum: &Linear, question: Question, accessed: usize, best: &mut Best<'a>) {
        let values = self.flow.values();
        let is_own = |atom: &Atom| values.resolved((*atom).into()) == (*atom).into();
        let stack_base =
            sum.bases().filter(is_own).find_map(|atom| Some((atom, values.stack_address(atom.into())?.base)));
        let anchor = || {
            let base = self.flow.accesses(accessed).first()?.operand.base?;
            let value = values.resolved(self.register_before(accessed, base)?);
            (values.stack_address(value).is_some() || values.address(value).is_some())
                .then_some(value.constant)
        };
        let route = match stack_base {
            Some((atom, base)) => sum.beyond(values, atom.into()).and_then(|rest| {
                indexed(&rest, &anchor, |offset, rest| {
                    self.in_frame(StackAddress { base, offset }, rest, question, accessed)
                })
            }),
            None => {
                let in_static =
                    |origin, rest: &Linear| self.in_static(values.to_address(origin), rest, question.want);
                let route = self.link_address(sum).and_then(|rest| indexed(&rest, &anchor, in_static));
                route.or_else(|| self.in_thread(sum, question.want, accessed))
            }
        };
        route.into_iter().for_each(|route| self.offer(route, question, best));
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
    matches!(types.unaliased(ty).1, Record(_) | Array { .. } | Declared(Some(_)))
}

/// Finds a fixed object by the constant part of an address, with `find(origin, address)`.
///
/// That of `b[i - 1]` lies before `b`, perhaps in another array, so an index with a constant in it is
/// believed only if the constant is small, and the next object does not fit as well. `anchor` gives the
/// address that the instruction adds its index to, which tells the two apart if it is the later.
pub(super) fn indexed<'a>(
    address: &Linear,
    anchor: &dyn Fn() -> Option<i64>,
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
        (here, Some(next))
            if here.is_none()
                || anchor().is_some_and(|anchor| anchor > address.constant && anchor <= shifted.constant) =>
        {
            one_before(next)
        }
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
