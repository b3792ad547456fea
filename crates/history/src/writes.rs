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
    /// Which writes are the object's: see [`Run::each_write`].
    pub span: Span,
    /// Finds the strays among them, once it has been given each.
    pub suspects: Suspects,
}

/// The part of a run in which writes to an object count.
pub struct Span {
    /// They are those after the first of these and up to the last.
    pub moments: RangeInclusive<u64>,
    /// For a block that a library allocated, what the bytes held when that call returned. Its writes count too.
    made_with: Option<Vec<Option<u8>>>,
    is_in_block: bool,
}

impl Span {
    /// Whether something wrote the object. The rest only replaces its bytes: the allocator's bookkeeping in a
    /// freed block, and changes of mappings.
    pub fn is_write(&self, write: &Write) -> bool {
        match write.origin {
            Origin::Instruction | Origin::Library => true,
            Origin::Allocator => !self.is_in_block,
            Origin::Mapping => false,
        }
    }
}

/// How long an object lasts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// As long as the program, for all that is known.
    Run,
    /// As long as one call, or one pass through a block in it.
    Call,
    /// As long as its thread.
    Thread,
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
        let all = state.allocations();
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
                let own = &all[index];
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
            Holder::Section { thread: Some(thread), .. } => {
                let moments = self.recording.life_of_thread(moment.snapshot.threads[thread].id, now)?;
                (Lifetime::Thread, moments, (u64::MAX, 0))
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
        let is_made = matches!(site.holder, Holder::Block(index) if !all[index].direct);
        let span = Span {
            moments,
            made_with: (is_made && start > self.recording.first()).then(|| initial.clone()),
            is_in_block: matches!(lifetime, Lifetime::Block(_)),
        };
        Ok(History {
            lifetime,
            initial,
            meaningful,
            stale_until,
            span,
            suspects: Suspects::new(is_plain_variable),
        })
    }

    /// Hands `visit` the changes to an object, each cut to its bytes.
    pub fn each_write(
        &self,
        object: &Object,
        span: &Span,
        mut visit: impl FnMut(&Write) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (bytes, first) = (object.range().unwrap_or_default(), *span.moments.start());
        if let Some(made) = &span.made_with {
            self.recording.each_write(bytes.clone(), first - 1..=first, |write| {
                // It may have been for an earlier block of the same call, and been overwritten since.
                let last = made.iter().skip((write.address.0 - bytes.start.0) as usize);
                let after = last.zip(&write.after).map(|(last, own)| last.unwrap_or(*own)).collect();
                if write.origin == Origin::Library {
                    visit(&Write { after, ..write.clone() })
                } else {
                    Ok(())
                }
            })?;
        }
        let mut is_neighbours = self.neighbours_of(object);
        self.recording.each_write(bytes, span.moments.clone(), |write| {
            if is_neighbours(write) { Ok(()) } else { visit(write) }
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
                if origin != Origin::Mapping {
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
