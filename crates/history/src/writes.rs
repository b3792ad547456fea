//! The writes to an object during its lifetime.

use std::ops::{ControlFlow, Range, RangeInclusive};

use memlens_analysis::running::{Activation, Holder, Moment, Object, Variable};
use memlens_model::{Block, RunAddress, ScopeId};

use crate::replay::{HeapChange, Origin, Write};
use crate::{Error, Run, Suspects};

/// How many steps apart the writes are that first tell about where a lifetime ends.
const SPACING: u64 = 1 << 14;

/// Within how many steps most lifetimes end.
const NEAR: u64 = 1 << 15;

/// What happened to some bytes.
pub struct History {
    /// What bounds it.
    pub lifetime: Lifetime,
    /// What they held at first, each if it is known.
    pub initial: Vec<Option<u8>>,
    /// How many of those are a value, rather than what something earlier left there.
    pub meaningful: u64,
    /// The step from which a library may have written the rest without changing them.
    pub stale_until: u64,
    /// The writes are those after the first of these and up to the last: see [`Run::each_write`].
    pub moments: RangeInclusive<u64>,
    /// Finds the strays among them, once it has been given each.
    pub suspects: Suspects,
}

/// How long an object lasts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// As long as the program, for all that is known.
    Run,
    /// As long as one call, or one pass through a block in it.
    Call,
    /// From the allocation of this block, until its bytes are given out again.
    Block(Block),
}

impl Run<'_, '_> {
    /// The writes to some bytes during the lifetime of the object that has them at a moment.
    pub fn history(
        &self,
        (state, moment): (&crate::replay::Moment, &Moment),
        bytes: Range<RunAddress>,
    ) -> Result<History, Error> {
        let (site, now, end) =
            (moment.site_without_block(bytes.start), state.number(), self.recording.steps());
        let (lifetime, moments, (meaningful, stale_until)) = match site.holder {
            Holder::Variable(id) | Holder::Slot(id, _) => {
                let is_it =
                    |each: &&Variable| each.object.range().is_some_and(|own| own.contains(&bytes.start));
                let scope =
                    moment.variables(id).iter().find(is_it).map_or(ScopeId::OUTERMOST, |each| each.scope);
                let call = moment.activation(id);
                let start = self.start_of(moment, call, scope, now)?.flatten();
                // The call itself writes the return address.
                let first = start.map_or(0, |start| {
                    start.saturating_sub(u64::from(call.return_slot == Some(bytes.start)))
                });
                let last = self.last_while_alive(&bytes, now, (call, scope, start))?;
                let is_fresh = start.is_some() && Some(bytes.end) <= call.cfa;
                let until =
                    if is_fresh { self.first_chance_in_frame(call, &bytes, (first, last))? } else { 0 };
                (Lifetime::Call, first..=last, (0, until))
            }
            Holder::Block(index) => {
                let own = &state.allocations()[index];
                let heir = self.recording.heap_changes(now..=end, |change| match change {
                    HeapChange::Allocated(new)
                        if new.block.address < bytes.end && bytes.start < new.block.range().end =>
                    {
                        ControlFlow::Break(new.born)
                    }
                    _ => ControlFlow::Continue(()),
                })?;
                // Of what happens when the heir is allocated, nothing is the program's doing.
                let last = heir.map_or(end, |born| born - 1);
                let filled = own.block.address.plus(own.filled).offset_from(bytes.start).unwrap_or(0);
                (
                    Lifetime::Block(own.block.clone()),
                    own.born..=last,
                    (filled, self.first_chance_in_block(own, last)?),
                )
            }
            _ => (Lifetime::Run, 0..=end, (u64::MAX, 0)),
        };
        let start = *moments.start();
        // Whatever it holds when a recording starts late may have been written before.
        let meaningful = if start < self.recording.first() { u64::MAX } else { meaningful };
        let state = self.recording.moment_without_heap(start.max(self.recording.first()))?;
        let object = Object::untyped(String::new(), bytes.start, bytes.end.0 - bytes.start.0);
        let initial = self.view(&state).bytes(&object, u64::MAX);
        let is_plain_variable = matches!(site.holder, Holder::Variable(_) | Holder::Section { .. });
        Ok(History {
            lifetime,
            initial,
            meaningful,
            stale_until,
            moments,
            suspects: Suspects::new(is_plain_variable),
        })
    }

    /// Hands `visit` the program's and libraries' writes to an object, each cut to its bytes.
    pub fn each_write(
        &self,
        object: &Object,
        moments: &RangeInclusive<u64>,
        mut visit: impl FnMut(&Write) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut is_neighbours = self.neighbours_of(object);
        self.recording.each_write(object.range().unwrap_or_default(), moments.clone(), |write| {
            match write.origin {
                Origin::Instruction | Origin::Library if !is_neighbours(write) => visit(write),
                _ => Ok(()),
            }
        })
    }

    /// When a scope of a call began: none if the call is outside it, and unknown if that was not recorded.
    fn start_of(
        &self,
        moment: &Moment,
        call: &Activation,
        scope: ScopeId,
        now: u64,
    ) -> Result<Option<Option<u64>>, Error> {
        match self.call_start(call, now)? {
            Some(start) => Ok(self.scope_start(moment, call, scope, (start, now), u64::MAX)?.map(Some)),
            None => Ok(Some(None)),
        }
    }

    /// The moment of the last write to some bytes while a scope that is alive at `now` still is, or else `now`.
    fn last_while_alive(
        &self,
        bytes: &Range<RunAddress>,
        now: u64,
        (call, scope, start): (&Activation, ScopeId, Option<u64>),
    ) -> Result<u64, Error> {
        let function = |call: &Activation| {
            self.file_at(call.place)?.routine(call.place).map(|routine| routine.listed.code.start)
        };
        let is_alive = |number: u64| {
            let state = self.recording.moment_without_heap(number)?;
            let then = self.view(&state);
            let mut calls =
                (0..then.snapshot.threads.len()).flat_map(|thread| &then.stack(thread).activations);
            let Some(same) = calls.find(|other| other.cfa == call.cfa && function(other) == function(call))
            else {
                return Ok(false);
            };
            Ok::<_, Error>(self.start_of(&then, same, scope, number)? == Some(start))
        };
        // Most variables last for very few of the writes, or for all, so the first and the last are tried first.
        // There may be too many to hold, so then a few of the rest are, and then those between two.
        let (mut last, mut bound) = (now, self.recording.steps());
        let tail = self.recording.last_write(bytes.clone(), bound)?.map_or(now, |by| by.step);
        for (from, to, spacing) in
            [(now, now + NEAR, 0), (tail, bound, 0), (now, bound, SPACING), (now, bound, 0)]
        {
            let (moments, mut tried, mut newest) =
                (from.max(last)..=to.min(bound), Vec::<(u64, u64)>::new(), None);
            if moments.is_empty() {
                continue;
            }
            self.recording.each_write_moment(bytes.clone(), moments, |moment, origin| {
                if matches!(origin, Origin::Instruction | Origin::Library) {
                    // What a library writes after the last step of a call is seen only at the next step.
                    newest = Some((moment, moment - u64::from(origin == Origin::Instruction)));
                    let is_far = tried.last().is_none_or(|(before, _)| moment - before >= spacing);
                    tried.extend(newest.take_if(|_| is_far));
                }
            })?;
            tried.extend(newest);
            let (mut alive, mut dead, mut middle) = (0, tried.len(), tried.len().saturating_sub(1));
            while alive < dead {
                if is_alive(tried[middle].1)? {
                    alive = middle + 1
                } else {
                    dead = middle
                }
                middle = (alive + (dead - alive) / 2).min(2 * alive);
            }
            last = tried[..alive].last().map_or(last, |(moment, _)| *moment);
            bound = tried.get(dead).map_or(bound, |(moment, _)| moment - 1);
        }
        Ok(last)
    }
}
