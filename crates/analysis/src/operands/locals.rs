//! The variable at a place in the frame, where several may take turns with each other and with temporaries.

use std::cmp::Reverse;

use memlens_model::Compiler;

use super::Namer;
use super::bindings::Resident;
use super::linear::Linear;
use super::locate::{Origin, Question, Route};
use super::members::Descent;
use super::visibility::Visibility;
use crate::flow::StackAddress;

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
        let mut rivals = self.bindings.residents_at(origin);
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

    /// Which of the variables that take turns in a slot an instruction means.
    pub(super) fn resident<'b>(&self, rivals: &[&'b Resident], instruction: usize) -> Option<&'b Resident> {
        let body = self.body().filter(|_| !rivals.is_empty())?;
        let scope = |resident: &Resident| body.variables[resident.part.variable].scope;
        let candidates = || {
            let has_begun = |resident: &&Resident| {
                !resident.throughout
                    || self.is_unoptimised
                    || self.is_declared(resident.part.variable, instruction)
            };
            rivals.iter().copied().filter(has_begun)
        };
        // A store's variable is there once it has run.
        let accesses = self.flow.accesses(instruction);
        let writes = accesses.iter().any(|access| access.stored.is_some() && access.loaded.is_none());
        let when = instruction + usize::from(writes);
        let present =
            || candidates().filter(|resident| resident.throughout || resident.part.during.contains(&when));
        // A variable's own slot comes before one that it only borrows, and a callee may build its caller's variable.
        let demerit = |resident: &&Resident| {
            (!resident.throughout, self.scopes.inlinings(scope(resident)), Reverse(scope(resident)))
        };
        present()
            .filter(|resident| self.scopes.holds(scope(resident), instruction))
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
                    candidates()
                        .find(|resident| resident.throughout && self.scopes.holds(scope(resident), next))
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

    /// Whether an instruction's line is not above a variable's declaration. A scope starts at its brace, and
    /// until the declaration an optimiser lends the variable's slot to temporaries.
    fn is_declared(&self, index: usize, instruction: usize) -> bool {
        let is_early = || {
            let body = self.body()?;
            let variable = &body.variables[index];
            let (declared, home) = (
                variable.declared.as_ref().filter(|_| !variable.parameter)?,
                self.scopes.body_of(variable.scope),
            );
            // clang gives no line to code that it has merged or moved.
            let mut before = (self.flow.block_around(instruction).start..=instruction).rev().take(MAX_LEAD);
            let instruction = before.find(|each| self.file_and_line(*each).is_some()).unwrap_or(instruction);
            let inside = body.outwards(self.scopes.at(instruction)).take_while(|(id, _)| *id > home);
            let line = match inside.filter_map(|(_, scope)| scope.inlined.as_ref()).last() {
                Some(call) => call.line.clone()?,
                None => self.line(instruction)?,
            };
            Some(
                self.is_in_body(index, instruction)
                    && line.line < declared.line
                    && line.file == declared.file,
            )
        };
        is_early() != Some(true)
    }
}
