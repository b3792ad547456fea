//! The variable at a place in the frame, where several may take turns with each other and with temporaries.

use std::cmp::{Ordering, Reverse};

use memlens_model::{Compiler, Language, TypeKind};
use smallvec::SmallVec;

use super::Namer;
use super::bindings::Resident;
use super::linear::Linear;
use super::locate::{Origin, Question, Route};
use super::members::Descent;
use super::visibility::Visibility;
use crate::flow::{StackAddress, Value};

/// How many instructions before its scope a variable may be set up.
const MAX_LEAD: usize = 24;

/// Without optimisation, gcc shares only slots of at least this size.
const MIN_SHARED_SIZE: u64 = 32;

impl<'a> Namer<'_, 'a> {
    /// The variable that holds the byte at `origin`, and the way from there to `address`, which the
    /// instruction `accessed` has used.
    pub(super) fn in_frame(
        &self,
        origin: StackAddress,
        address: &Linear,
        question: Question,
        accessed: usize,
    ) -> Option<Route<'a>> {
        let mut rivals = self.residents_at(origin, [accessed, question.at]);
        rivals.retain(|resident| resident.indirect.is_none());
        let resident = self.resident(&rivals, accessed)?;
        let (index, variable) = (resident.part.variable, &self.body()?.variables[resident.part.variable]);
        let start = resident.at.offset.wrapping_sub(resident.part.offset as i64);
        let offset = Linear { constant: address.constant.wrapping_sub(start), ..address.clone() };
        let hit = Descent::new(self.types()?).within(variable.ty, &offset, question.want, true)?;
        // The compiler may since have given the slot to another variable, or this one a new value elsewhere.
        let is_still_here =
            |other: &Resident| other.part.variable == index && other.part.during.contains(&question.at);
        let is_current =
            accessed == question.at || resident.throughout || rivals.iter().copied().any(is_still_here);
        let is_current = is_current && self.visibility(index, question.at) != Visibility::Misleading;
        let in_scope = self.scopes.holds(variable.scope, accessed);
        let origin = if is_current {
            Origin::Variable { index, in_scope, is_copy: false }
        } else {
            Origin::Former(index)
        };
        Some(Route::new(origin, variable.ty, hit))
    }

    /// The variables at a place in the frame. None is left out that matters to either of two instructions.
    pub(super) fn residents_at(
        &self,
        place: StackAddress,
        [one, other]: [usize; 2],
    ) -> SmallVec<[&Resident; 8]> {
        self.bindings.residents_at(place, one.min(other)..=one.max(other) + MAX_LEAD, |resident| {
            match self.body().filter(|_| resident.throughout) {
                Some(body) => self.scopes.extent(body, body.variables[resident.part.variable].scope),
                None => resident.part.during.clone(),
            }
        })
    }

    /// Which of the variables that take turns in a slot an instruction means.
    pub(super) fn resident<'b>(&self, rivals: &[&'b Resident], instruction: usize) -> Option<&'b Resident> {
        let body = self.body().filter(|_| !rivals.is_empty())?;
        let scope = |resident: &Resident| body.variables[resident.part.variable].scope;
        // This is the costliest test, so it comes last.
        let has_begun = |resident: &Resident| {
            !resident.throughout || self.is_unoptimised || self.is_declared(resident, instruction)
        };
        let all = || rivals.iter().copied();
        let candidates = || all().filter(|resident| has_begun(resident));
        // A store's variable is there once it has run.
        let accesses = self.flow.accesses(instruction);
        let writes = accesses.iter().any(|access| access.stored.is_some() && access.loaded.is_none());
        let when = instruction + usize::from(writes);
        let present = || all().filter(|resident| resident.throughout || resident.part.during.contains(&when));
        // A variable's own slot comes before one that it only borrows, and a callee may build its caller's variable.
        let demerit = |resident: &&Resident| {
            (!resident.throughout, self.scopes.inlinings(scope(resident)), Reverse(scope(resident)))
        };
        present()
            .filter(|resident| self.scopes.holds(scope(resident), instruction) && has_begun(resident))
            .min_by_key(demerit)
            .or_else(|| {
                let first = candidates().next()?;
                if self.is_unoptimised
                    && self.compiler() == Some(Compiler::Gcc)
                    && first.size >= MIN_SHARED_SIZE
                {
                    return None;
                }
                if self.is_unoptimised && candidates().all(|other| other.part.variable == first.part.variable)
                {
                    return Some(first);
                }
                let stated = present().find(|resident| {
                    !resident.throughout && self.is_in_body(resident.part.variable, instruction)
                });
                let in_scope_at = |next| {
                    all().find(|resident| {
                        resident.throughout && self.scopes.holds(scope(resident), next) && has_begun(resident)
                    })
                };
                stated.or_else(|| {
                    self.lead(instruction, writes)
                        .filter(|_| writes || accesses.is_empty())
                        .find_map(in_scope_at)
                })
            })
    }

    /// The instructions whose variables one may be setting up: rustc starts a scope after the initialiser, and
    /// optimisers move stores up. That reaches to the next call, and for an address in Rust past it.
    fn lead(&self, instruction: usize, is_store: bool) -> impl Iterator<Item = usize> {
        let end = (self.flow.block_around(instruction).end + 1).min(instruction + MAX_LEAD);
        let mut calls = (instruction + 1..end).filter(|index| self.call_at(*index).is_some());
        instruction + 1..calls.nth(usize::from(!is_store && self.is_rust())).map_or(end, |call| call + 1)
    }

    /// Whether an instruction is in the function, inlined or not, that has a variable.
    pub(super) fn is_in_body(&self, variable: usize, instruction: usize) -> bool {
        self.body().is_some_and(|body| {
            self.scopes.holds(self.scopes.body_of(body.variables[variable].scope), instruction)
        })
    }

    /// Whether a variable has its slot by an instruction. A scope starts at its brace, and until the declaration an
    /// optimiser lends the slot to temporaries.
    fn is_declared(&self, resident: &Resident, instruction: usize) -> bool {
        let index = resident.part.variable;
        let order = |instruction| self.order_to_declaration(index, instruction);
        match order(instruction) {
            Some(Ordering::Less) => false,
            Some(Ordering::Equal) if self.may_precede_on_line(resident, instruction) => false,
            // In C, a line that passes an array or a number twice is far likelier than one with a temporary.
            Some(Ordering::Equal) if self.language() != Language::C || self.is_record(index) => {
                // Of the line's calls that get the slot, all but the last may be for a temporary.
                let calls = self.flow.calls();
                let later = &calls[calls.partition_point(|call| call.instruction < instruction)..];
                let later = later.iter().map(|call| call.instruction).take(MAX_LEAD);
                let later: SmallVec<[_; 4]> =
                    later.take_while(|&call| order(call) == Some(Ordering::Equal)).collect();
                // So may the last, if the line then fills the slot anew.
                let refills = |call: usize| {
                    let after = (call + 1..self.flow.block_around(call).end).take(MAX_LEAD);
                    let mut stores = after.filter(|at| self.stores_at(resident.at, *at));
                    stores.next().is_some_and(|store| order(store) == Some(Ordering::Equal))
                };
                let mut handed = later.iter().filter(|&&call| self.is_handed_over(resident, call));
                later.len() < 2 && !later.iter().any(|&call| refills(call))
                    || handed.next().is_none_or(|&call| handed.next().is_none() && !refills(call))
            }
            _ => true,
        }
    }

    /// Whether an instruction on the line that declares a variable may belong to an earlier statement.
    fn may_precede_on_line(&self, resident: &Resident, instruction: usize) -> bool {
        let Some(body) = self.body() else { return false };
        let variable = &body.variables[resident.part.variable];
        // The column of inlined code is in another line.
        let is_own =
            |at: usize| self.scopes.body_of(self.scopes.at(at)) == self.scopes.body_of(variable.scope);
        // gcc states the column of a declaration, and clang does not.
        let order = |at: usize| {
            let own = self.column(at).filter(|_| self.file_and_line(at).is_some() && is_own(at))?;
            Some(own.cmp(&usize::from(variable.column).checked_sub(1)?))
        };
        let own_order = order(instruction);
        if own_order == Some(Ordering::Greater) {
            return false;
        }
        let stated =
            || self.source_line(variable.declared.as_ref()?)?.statements_before(variable.name.as_deref()?);
        if let Some(end) = stated() {
            return end > 0
                && self
                    .column(instruction)
                    .filter(|_| is_own(instruction))
                    .is_none_or(|column| column < end);
        }
        // A call that initialises a variable is the first to touch it. All of a macro's code has one column.
        let is_on_line =
            |at: &usize| self.order_to_declaration(resident.part.variable, *at) == Some(Ordering::Equal);
        let block = self.flow.block_around(instruction);
        let takes = |at: usize| self.call_at(at).is_some() && self.is_handed_over(resident, at);
        let user =
            (instruction..block.end).take(MAX_LEAD).filter(|&at| takes(at) && is_own(at)).find(is_on_line);
        // An initialiser has the declaration's column, but so has all of a macro, its calls included.
        let initialises = |call| own_order == Some(Ordering::Equal) && order(call) == Some(Ordering::Greater);
        user.filter(|&call| !initialises(call)).is_some_and(|call| {
            let is_apart = |at: usize| self.column(at).is_none() || self.column(at) != self.column(call);
            let earlier = (block.start..call).rev().take(MAX_LEAD);
            earlier
                .filter(|&at| (self.stores_at(resident.at, at) || takes(at)) && is_apart(at))
                .any(|at| is_on_line(&at))
        })
    }

    fn stores_at(&self, place: StackAddress, instruction: usize) -> bool {
        self.flow.accesses(instruction).iter().any(|access| {
            access.loaded.is_none() && self.flow.values().stack_address(access.address) == Some(place)
        })
    }

    fn is_record(&self, variable: usize) -> bool {
        self.body().zip(self.types()).is_some_and(|(body, types)| {
            matches!(types.unaliased(body.variables[variable].ty).1, TypeKind::Record(_))
        })
    }

    /// Whether a call gets the address of a slot: in a register, or on i386 in a word that is written for it.
    fn is_handed_over(&self, resident: &Resident, call: usize) -> bool {
        let (machine, values) = (self.flow.callee_machine(call), self.flow.values());
        let mut passed = machine.arguments.iter().chain(&machine.result_address);
        let is_slot =
            |value: Option<Value>| value.and_then(|value| values.stack_address(value)) == Some(resident.at);
        let set_up = (self.flow.block_around(call).start..call).rev().take(MAX_LEAD);
        let mut written =
            set_up.take_while(|&at| self.call_at(at).is_none()).flat_map(|at| self.flow.accesses(at));
        passed.any(|&register| is_slot(self.register_before(call, register)))
            || machine.callee_may_pop && written.any(|access| is_slot(access.stored))
    }

    /// How an instruction's line lies to that which declares a local, if both are in one function and file.
    fn order_to_declaration(&self, index: usize, instruction: usize) -> Option<Ordering> {
        let body = self.body()?;
        let variable = &body.variables[index];
        let (declared, home) = (
            variable.declared.as_ref().filter(|_| !variable.parameter)?,
            self.scopes.body_of(variable.scope),
        );
        // clang gives no line to code that it has merged or moved.
        let block = self.flow.block_around(instruction);
        let (before, after) = ((block.start..=instruction).rev(), instruction + 1..block.end);
        let mut near = before.take(MAX_LEAD).chain(after.take(MAX_LEAD));
        let instruction = near.find(|each| self.file_and_line(*each).is_some()).unwrap_or(instruction);
        let inside = body.outwards(self.scopes.at(instruction)).take_while(|(id, _)| *id > home);
        let line = match inside.filter_map(|(_, scope)| scope.inlined.as_ref()).last() {
            Some(call) => call.line.clone()?,
            None => self.line(instruction)?,
        };
        (self.is_in_body(index, instruction) && line.file == declared.file)
            .then(|| line.line.cmp(&declared.line))
    }
}
