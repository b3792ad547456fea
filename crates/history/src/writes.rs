//! The writes to an object during its lifetime.

use std::ops::Range;

use memlens_analysis::running::{Activation, Holder, Moment};
use memlens_model::{RunAddress, ScopeId};

use crate::replay::{Origin, Write};
use crate::{Error, Run, Strays};

/// How many steps before a suspect write are replayed to see where the run of writes began.
const LEAD_IN: u64 = 50_000;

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
    /// The writes, in order, each cut to those bytes.
    pub writes: Vec<Write>,
    /// Those of the run's stray writes that may be among them.
    pub strays: Strays,
}

/// How long an object lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// As long as the program, for all that is known.
    Run,
    /// As long as one call, or one pass through a block in it.
    Call,
    /// From the allocation of the block at this place in the heap's list, until its bytes are given out again.
    Block(usize),
}

impl Run<'_, '_> {
    /// The writes to some bytes during the lifetime of the object that has them at moment `now`.
    pub fn history(&self, moment: &Moment, now: u64, bytes: Range<RunAddress>) -> Result<History, Error> {
        let site = moment.site_without_block(bytes.start);
        let (lifetime, start, (meaningful, stale_until), mut writes) = match site.holder {
            Holder::Variable(id) | Holder::Slot(id, _) => {
                let is_it = |each: &&memlens_analysis::running::Variable| {
                    each.object.range().is_some_and(|own| own.contains(&bytes.start))
                };
                let scope =
                    moment.variables(id).iter().find(is_it).map_or(ScopeId::OUTERMOST, |each| each.scope);
                let call = moment.activation(id);
                let start = self.start_of(moment, call, scope, now)?.flatten();
                // The call itself writes the return address.
                let first = start.map_or(0, |start| {
                    start.saturating_sub(u64::from(call.return_slot == Some(bytes.start)))
                });
                let mut writes = self.recording.writes(bytes.clone(), first..=self.recording.steps())?;
                writes.truncate(self.count_while_alive(&writes, now, (call, scope, start))?);
                let is_fresh = start.is_some() && Some(bytes.end) <= call.cfa;
                let until = if is_fresh {
                    self.first_chance_in_frame(call, &bytes, (first, self.recording.steps()))?
                } else {
                    0
                };
                (Lifetime::Call, first, (0, until), writes)
            }
            Holder::Block(index) => {
                let all = self.recording.allocations()?;
                let own = &all[index];
                let overlaps = |range: Range<RunAddress>| range.start < bytes.end && bytes.start < range.end;
                let heir = all[index + 1..].iter().find(|later| overlaps(later.block.range()));
                // Of what happens when the heir is allocated, nothing is the program's doing.
                let last =
                    heir.map_or(self.recording.steps(), |heir| heir.born.saturating_sub(1).max(own.born));
                let filled = own.block.address.plus(own.filled).offset_from(bytes.start).unwrap_or(0);
                (
                    Lifetime::Block(index),
                    own.born,
                    (filled, self.first_chance_in_block(own, last)?),
                    self.recording.writes(bytes.clone(), own.born..=last)?,
                )
            }
            _ => (
                Lifetime::Run,
                0,
                (u64::MAX, 0),
                self.recording.writes(bytes.clone(), 0..=self.recording.steps())?,
            ),
        };
        writes.retain(|write| matches!(write.origin, Origin::Instruction | Origin::Library));
        // Whatever it holds when a recording starts late may have been written before.
        let meaningful = if start < self.recording.first() { u64::MAX } else { meaningful };
        let state = self.recording.moment(start.max(self.recording.first()))?;
        let object = memlens_analysis::running::Object::untyped(
            String::new(),
            bytes.start,
            bytes.end.0 - bytes.start.0,
        );
        let initial = self.view(&state).bytes(&object, u64::MAX);
        let is_plain_variable = matches!(site.holder, Holder::Variable(_) | Holder::Section { .. });
        let is_suspect = |write: &&Write| {
            !is_plain_variable
                || write.origin == Origin::Library
                || write
                    .by
                    .and_then(|by| self.instruction(by.pc))
                    .is_some_and(|each| each.roaming_store.is_some())
        };
        let mut suspects = writes.iter().filter(is_suspect).map(|write| write.moment);
        let strays = match suspects.next() {
            Some(first) => {
                self.strays(first.saturating_sub(LEAD_IN)..suspects.next_back().unwrap_or(first), u64::MAX)?
            }
            None => Strays::default(),
        };
        Ok(History { lifetime, initial, meaningful, stale_until, writes, strays })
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

    /// How many of the writes come while a scope that is alive at `now` still is, found by bisection.
    fn count_while_alive(
        &self,
        writes: &[Write],
        now: u64,
        (call, scope, start): (&Activation, ScopeId, Option<u64>),
    ) -> Result<usize, Error> {
        let function = |call: &Activation| {
            self.file_at(call.place)?.routine(call.place).map(|routine| routine.listed.code.start)
        };
        let is_alive = |write: &Write| {
            // What a library writes after the last step of a call is seen only at the next step.
            let number = write.moment - u64::from(write.origin == Origin::Instruction);
            let state = self.recording.moment(number)?;
            let then = self.view(&state);
            let mut calls =
                (0..then.snapshot.threads.len()).flat_map(|thread| &then.stack(thread).activations);
            let Some(same) = calls.find(|other| other.cfa == call.cfa && function(other) == function(call))
            else {
                return Ok(false);
            };
            Ok::<_, Error>(self.start_of(&then, same, scope, number)? == Some(start))
        };
        let (mut alive, mut dead) = (writes.partition_point(|write| write.moment <= now), writes.len());
        while alive < dead {
            let middle = alive + (dead - alive) / 2;
            if is_alive(&writes[middle])? { alive = middle + 1 } else { dead = middle }
        }
        Ok(alive)
    }
}
