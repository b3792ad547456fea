//! The end of an array or a record, which has the address of whatever follows it.

use memlens_isa::RegisterSet;
use memlens_model::{Address, Arch, Compiler, Language, StaticPlace, TypeId, TypeKind};
use smallvec::SmallVec;

use super::locate::{Origin, Route};
use super::members::{Hit, Step, Want, is_alike, is_open};
use super::source::Words;
use super::{Fit, Namer, Place};
use crate::Types;
use crate::flow::Value;

impl<'a> Namer<'_, 'a> {
    /// Whether an instruction works an address out from an array, a variable or a symbol that ends just there.
    pub(super) fn is_past_end(&self, address: Value, instruction: usize) -> bool {
        let (values, code, own) = (self.flow.values(), self.code(), self.flow.instructions()[instruction]);
        let relocations = code.relocations(own.address..own.end());
        if !relocations.is_empty() {
            return relocations.iter().any(|relocation| {
                let symbols = relocation.defined.map(|start| code.symbols_at(start)).unwrap_or_default();
                symbols.iter().any(|symbol| {
                    symbol.name == relocation.symbol
                        && symbol.size > 0
                        && values.address(address) == Some(symbol.address.plus(symbol.size))
                })
            });
        }
        let machine = self.flow.machine();
        // Every local counts from these, whatever lies where they point.
        let is_frame = |register| register == machine.stack_pointer || register == self.facts.base.register;
        let inputs =
            self.flow.operations(instruction).iter().fold(RegisterSet::EMPTY, |all, each| all | each.reads());
        (inputs & machine.general).iter().filter(|register| !is_frame(*register)).any(|register| {
            self.register_before(instruction, register).is_some_and(|input| {
                let distance = values.resolved(address).distance_from(values.resolved(input));
                distance.is_some_and(|distance| {
                    distance > 0
                        && (self.ends_array(input, distance, instruction) == Some(true)
                            || self.keeps_apart(input)
                                && self.variable_before(address, distance as u64, instruction).is_some())
                })
            })
        })
    }

    /// Whether an address is fixed, and among variables whose addresses are made one by one. Optimisers for
    /// Arm and RISC-V reach several statics from one.
    fn keeps_apart(&self, address: Value) -> bool {
        let values = self.flow.values();
        values.stack_address(address).is_some()
            || values.address(address).is_some()
                && (self.is_unoptimised || self.flow.machine().link_register.is_none())
    }

    /// The variable of `size` bytes that ends at an address.
    fn variable_before(&self, end: Value, size: u64, instruction: usize) -> Option<Route<'a>> {
        let start = end.plus(i64::try_from(size).ok().filter(|size| *size > 0)?.wrapping_neg());
        let route = self.find(start, Want::Start(None), instruction)?;
        (is_variable(&route) && route.hit.steps.is_empty() && self.types()?.size(route.start) == Some(size))
            .then_some(route)
    }

    /// The record that ends at an address, if a pointer to `target` points at such.
    fn record_below(&self, end: Value, target: Option<TypeId>, instruction: usize) -> Option<Route<'a>> {
        let (types, target) = (self.types()?, target?);
        let size = types.size(target).filter(|_| matches!(types.unaliased(target).1, TypeKind::Record(_)))?;
        self.variable_before(end, size, instruction).filter(|route| is_alike(types, route.start, target))
    }

    /// Whether an address is that of an element of an array that ends `distance` bytes further on.
    fn ends_array(&self, address: Value, distance: i64, instruction: usize) -> Option<bool> {
        let (types, route) = (self.types()?, self.find(address, Want::bytes(1), instruction)?);
        let (mut ty, mut is_row) = (route.start, false);
        for step in route.hit.steps.iter().skip(route.is_shifted.into()) {
            match step {
                Step::Member { ty: inner, .. } | Step::Base { ty: inner, .. } => {
                    (ty, is_row) = (*inner, false)
                }
                Step::Variant(_) => {}
                Step::Index(index) => {
                    let TypeKind::Array { element, count, .. } = types.peel(ty).1.kind else { return None };
                    let left = count.and_then(|count| {
                        count.checked_sub(index.constant as u64)?.checked_mul(types.size(element)?)
                    });
                    // The end of a row is the next row.
                    if !is_row && index.terms.is_empty() && left == Some(distance as u64) {
                        return Some(true);
                    }
                    (ty, is_row) = (element, true);
                }
            }
        }
        Some(false)
    }

    /// Whether the address of a variable may be meant as the end of what lies below it. It is a pointer to
    /// `target`, if that is known, for the instruction `user`. `route` leads to what suits that best.
    pub(super) fn may_be_end(
        &self,
        (address, route): (Value, &Route<'a>),
        target: Option<TypeId>,
        user: Option<usize>,
        instruction: usize,
    ) -> bool {
        let Some(types) = self.types().filter(|_| is_variable(route)) else { return false };
        // How long the range is that it would end, unless only the array suits.
        let length = match suits(types, route.hit.ty, target) {
            true if let Some(length) = user.and_then(|call| self.range_length(address, call)) => length,
            true => return false,
            false if self.record_below(address, target, instruction).is_some() => return true,
            false => 1,
        };
        // Two records are as likely to be passed as `void *` as the ends of an array in one.
        let is_typed = target.is_some_and(|target| is_open(types, target));
        self.array_below(address, target, instruction).is_some_and(|array| {
            types.size(array.hit.ty) >= Some(length) && (is_typed || array.hit.steps.is_empty())
        })
    }

    /// The `place` that an address points at, with the end of what lies below as another reading, unless something
    /// rules that out.
    pub(super) fn or_end(
        &self,
        place: Place,
        (address, route): (Value, &Route<'a>),
        (target, user): (Option<TypeId>, Option<usize>),
        instruction: usize,
    ) -> Place {
        let is_open = place.fit == Fit::Exact && !self.is_relocated_to(address, instruction);
        let below = || {
            let signalled = || self.signalled_end(address, (target, user), instruction);
            let folds = is_variable(route) && self.folds_ends(address);
            folds
                .then(signalled)
                .flatten()
                .or_else(|| self.unsignalled_end((address, route), (target, user), instruction))
        };
        let readings = || {
            let (types, below) = (self.types().filter(|_| is_open)?, below()?);
            if let Some(StaticPlace::Address(start)) = below.origin.storage()
                && below.origin.storage() != route.origin.storage()
                && !self.may_refer_to(start)
            {
                return None;
            }
            let lower = self
                .place(&below, instruction)
                .filter(|lower| lower.field.is_some() == place.field.is_some())?;
            // A namesake is another scope's.
            if spelled(&lower) == spelled(&place) {
                return None;
            }
            let end = match types.peel(below.hit.ty).1.kind {
                TypeKind::Array { count, .. } => format!("{}[{}]", spelled(&lower)?, count?),
                _ => format!("*(&{} + 1)", spelled(&lower)?),
            };
            Some(vec![spelled(&place)?.to_owned(), end])
        };
        match readings() {
            Some(others) => Place { fit: Fit::OneOf(0), others, ..place },
            None => place,
        }
    }

    /// The array below a variable, or the record there if the call `user` is given its start too.
    fn signalled_end(
        &self,
        address: Value,
        (target, user): (Option<TypeId>, Option<usize>),
        instruction: usize,
    ) -> Option<Route<'a>> {
        let types = self.types()?;
        self.array_below(address, target, instruction).or_else(|| {
            let below = self.variable_before(address, self.range_length(address, user?)?, instruction)?;
            (matches!(types.unaliased(below.start).1, TypeKind::Record(_))
                && suits(types, below.start, target))
            .then_some(below)
        })
    }

    /// The variable or the member that ends at an address, if the source may step past it. Without the source, any
    /// array or record may be meant.
    fn unsignalled_end(
        &self,
        (address, route): (Value, &Route<'a>),
        (target, user): (Option<TypeId>, Option<usize>),
        instruction: usize,
    ) -> Option<Route<'a>> {
        let (types, is_member) = (self.types()?, route.hit.last_name().is_some());
        if !matches!(self.language(), Language::C | Language::Cpp)
            || !(is_member || is_variable(route) && route.hit.steps.is_empty() && self.folds_ends(address))
        {
            return None;
        }
        let user = user.filter(|&user| self.line(user) != self.line(instruction));
        let statements: SmallVec<[_; 2]> =
            [Some(instruction), user].into_iter().filter_map(|at| self.statement(at?)).collect();
        if !statements.is_empty() && !statements.iter().any(Words::step) {
            return None;
        }
        let is_named = route
            .hit
            .last_name()
            .or_else(|| self.origin_name(route))
            .is_some_and(|own| statements.iter().any(|words| words.mention(own)));
        let last = self.find(address.plus(-1), Want::bytes(1), instruction)?;
        let members = last.hit.steps.iter().enumerate().filter_map(|(index, step)| match step {
            Step::Member { name, ty, .. } => Some((index + 1, *ty, Some(&**name))),
            _ => None,
        });
        let variable = is_variable(&last).then(|| (0, last.start, self.origin_name(&last)));
        variable.into_iter().chain(members).find_map(|(depth, ty, name)| {
            let kind = types.unaliased(ty).1;
            let is_array = matches!(kind, TypeKind::Array { .. });
            let is_usual = is_array || depth == 0 && matches!(kind, TypeKind::Record(_));
            let is_stepped =
                name.is_some_and(|name| statements.iter().any(|words| words.step_past(name, is_array)));
            let may_be_meant = (is_stepped || is_usual && !is_named) && suits(types, ty, target);
            may_be_meant.then(|| self.ending_at(address, &last, (depth, ty), instruction))?
        })
    }

    /// The `ty` that is `depth` steps along the route to the `last` byte before an address, if it ends there.
    fn ending_at(
        &self,
        end: Value,
        last: &Route<'a>,
        (depth, ty): (usize, TypeId),
        instruction: usize,
    ) -> Option<Route<'a>> {
        let start = end.plus(i64::try_from(self.types()?.size(ty)?).ok()?.wrapping_neg());
        let shortened = |route: &Route<'a>| {
            let hit = Hit { steps: route.hit.steps.get(..depth)?.to_vec(), ..Hit::at(ty, Fit::Exact) };
            Some(Route { hit, ..route.clone() })
        };
        // It does if it also holds the byte that is its size further down.
        let (first, whole) = (shortened(&self.find(start, Want::bytes(1), instruction)?)?, shortened(last)?);
        (spelled(&self.place(&first, instruction)?)? == spelled(&self.place(&whole, instruction)?)?)
            .then_some(whole)
    }

    /// The name of the variable that a route starts at.
    fn origin_name<'n>(&'n self, route: &'n Route<'a>) -> Option<&'n str> {
        match &route.origin {
            Origin::Variable { index, .. } => self.body()?.variables[*index].name.as_deref(),
            Origin::Static(own) => own.name.rsplit("::").next(),
            _ => None,
        }
    }

    /// Whether an object's instruction names the variable at an address.
    fn is_relocated_to(&self, address: Value, instruction: usize) -> bool {
        let (code, own) = (self.code(), self.flow.instructions()[instruction]);
        code.relocations(own.address..own.end()).iter().any(|relocation| {
            let start =
                relocation.defined.filter(|&start| Some(start) == self.flow.values().address(address));
            start.is_some_and(|start| {
                code.symbols_at(start).iter().any(|symbol| symbol.name == relocation.symbol)
            })
        })
    }

    /// The array that ends just where a variable starts, if a pointer to `target` can point into it. It may be the
    /// last member of a record.
    fn array_below(&self, address: Value, target: Option<TypeId>, instruction: usize) -> Option<Route<'a>> {
        let (types, mut below) = (self.types()?, self.find(address.plus(-1), Want::bytes(1), instruction)?);
        let is_array = |ty| matches!(types.peel(ty).1.kind, TypeKind::Array { .. });
        let member = |(index, step): (usize, &Step)| match *step {
            Step::Member { ty, .. } if is_array(ty) => Some((index + 1, ty)),
            _ => None,
        };
        let (depth, ty) = match is_array(below.start) {
            true => (0, below.start),
            false => below.hit.steps.iter().enumerate().find_map(member)?,
        };
        below.hit.steps.truncate(depth);
        below.hit = Hit { steps: below.hit.steps, ..Hit::at(ty, Fit::Exact) };
        let is_start = || {
            self.find(address, Want::Start(None), instruction).is_some_and(|next| next.hit.steps.is_empty())
        };
        (is_variable(&below) && suits(types, ty, target) && is_start()).then_some(below)
    }

    /// Whether the compiler makes an end like any other address. Without optimisation it takes a second
    /// instruction, except that gcc folds a static's.
    fn folds_ends(&self, end: Value) -> bool {
        !self.is_unoptimised
            || self.flow.values().stack_address(end).is_none() && self.compiler() == Some(Compiler::Gcc)
    }

    /// Whether the function may use the static at an address. An x86 object's relocations name each global that
    /// it does, and gcc lists what a unit declares.
    fn may_refer_to(&self, start: Address) -> bool {
        let (code, unit) = (self.code(), self.unit_statics());
        let symbols = code.symbols_at(start);
        let is_x86 = matches!(code.binary.target.arch, Arch::X86_64 | Arch::I386);
        if is_x86 && !code.binary.kind.is_linked() && symbols.iter().all(|symbol| symbol.global) {
            let mut relocations =
                self.function.heading.ranges.iter().flat_map(|range| code.relocations(range.clone()));
            return relocations.any(|relocation| relocation.defined == Some(start));
        }
        self.compiler() != Some(Compiler::Gcc)
            || unit.defined.binary_search_by_key(&StaticPlace::Address(start), |each| each.place).is_ok()
            || symbols.iter().any(|symbol| unit.declared.contains_key(&symbol.name))
    }

    /// How far an argument of a call is past the one before it, if the two can be a range.
    fn range_length(&self, end: Value, call: usize) -> Option<u64> {
        let values = self.flow.values();
        // An object's relocation names the array.
        if values.stack_address(end).is_none() && !self.code().binary.kind.is_linked()
            || !self.folds_ends(end)
        {
            return None;
        }
        let mut pairs = self.call_at(call).map(|_| self.flow.callee_machine(call).arguments.windows(2))?;
        let pair = pairs.find(|pair| self.register_before(call, pair[1]) == Some(end))?;
        let start = values.resolved(self.register_before(call, pair[0])?);
        let length =
            u64::try_from(values.resolved(end).distance_from(start)?).ok().filter(|length| *length > 0)?;
        let (arguments, types) = (self.arguments(call), self.types()?);
        let ty = |register| {
            arguments.iter().find(|each| each.register == register).map(|each| types.spell(each.ty))
        };
        ty(pair[0]).zip(ty(pair[1])).is_none_or(|(first, second)| first == second).then_some(length)
    }
}

fn spelled(place: &Place) -> Option<&str> {
    place.path.as_deref().or(place.former.as_deref()).or(place.field.as_ref().map(|field| &*field.text))
}

fn is_variable(route: &Route) -> bool {
    matches!(route.origin, Origin::Variable { .. } | Origin::Static(_))
}

/// Whether a pointer to `target` can point at a `ty`, or into it if it is an array.
fn suits(types: &Types<'_>, ty: TypeId, target: Option<TypeId>) -> bool {
    target
        .filter(|target| is_open(types, *target))
        .is_none_or(|target| is_alike(types, types.innermost_element(ty), types.innermost_element(target)))
}
