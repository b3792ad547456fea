//! The bytes of variables and of new blocks that have not been written in their lifetime.
//!
//! A recording knows most of a library's writes only by the bytes that changed. So once a variable's address has
//! been taken and a library has been called that might write through it, nothing is claimed of that variable.

use std::ops::{ControlFlow, Range};

use foldhash::HashMap;
use memlens_analysis::running::{Activation, FrameId, Moment, SlotKind};
use memlens_model::{BlockSource, RunAddress, ScopeId};

use crate::replay::Allocation;
use crate::{Error, Run, replay};

/// How many frames of each thread and how many of the newest blocks are looked at, and how large each may be.
const MAX_FRAMES: usize = 16;
const MAX_BLOCKS: u64 = 8;
const MAX_SIZE: u64 = 1 << 20;

/// How many steps are searched: back for the entry to a scope, and on from a variable's address being taken.
const MAX_SEARCHED: u64 = 10_000;

/// Functions that write through no argument, or whose writes are recorded exactly.
const HARMLESS: [&str; 22] = [
    "getchar", "getc", "fgetc", "putchar", "putc", "fputc", "puts", "fputs", "printf", "fprintf", "fflush",
    "write", "malloc", "calloc", "free", "strlen", "strcmp", "memcmp", "memset", "memcpy", "memmove", "read",
];

impl<'a> Run<'_, 'a> {
    /// What a state of the process means, knowing which bytes of its variables have not been written yet.
    pub fn view_with_lifetimes<'m>(&'m self, state: &'m replay::Moment) -> Result<Moment<'m, 'a>, Error> {
        let (mut moment, mut unwritten) = (self.view(state), Vec::new());
        for thread in 0..moment.snapshot.threads.len() {
            for id in moment.frames(thread).filter(|id| moment.is_own(*id)).take(MAX_FRAMES) {
                self.add_unwritten(&moment, id, state.number(), &mut unwritten)?;
            }
        }
        self.add_unwritten_blocks(state.allocations(), state.number(), &mut unwritten)?;
        moment.set_unwritten(unwritten);
        Ok(moment)
    }

    fn add_unwritten(
        &self,
        moment: &Moment,
        id: FrameId,
        now: u64,
        found: &mut Vec<Range<RunAddress>>,
    ) -> Result<(), Error> {
        let call = moment.activation(id);
        let variables =
            moment.variables(id).iter().filter(|each| each.is_fixed && each.object.size <= MAX_SIZE);
        let canary =
            moment.slots(id).iter().find(|slot| matches!(slot.kind, SlotKind::Canary(Some(false) | None)));
        let all = variables
            .map(|each| (each.object.range(), each.scope))
            .chain(canary.map(|slot| (slot.object.range(), ScopeId::OUTERMOST)));
        // The caller wrote the arguments that lie in its own frame.
        let all: Vec<_> = all
            .filter_map(|(range, scope)| Some((range.filter(|range| Some(range.end) <= call.cfa)?, scope)))
            .collect();
        let Some(call_start) = (!all.is_empty()).then(|| self.call_start(call, now)).transpose()?.flatten()
        else {
            return Ok(());
        };
        let mut starts = HashMap::default();
        for (range, scope) in all {
            let start = match starts.get(&scope) {
                Some(start) => *start,
                None => self
                    .scope_start(moment, call, scope, (call_start, now), MAX_SEARCHED)?
                    .unwrap_or(call_start),
            };
            starts.insert(scope, start);
            let own = self.unwritten_in(range.clone(), (start, now))?;
            if !own.is_empty() && self.first_chance_in_frame(call, &range, (start, now))? >= now {
                found.extend(own);
            }
        }
        Ok(())
    }

    fn add_unwritten_blocks(
        &self,
        all: &[Allocation],
        now: u64,
        found: &mut Vec<Range<RunAddress>>,
    ) -> Result<(), Error> {
        let newest = all.last().map_or(0, |last| last.block.number);
        let born = all.iter().rev().take_while(|each| newest - each.block.number < MAX_BLOCKS);
        for block in born.filter(|each| each.died.is_none() && each.block.size <= MAX_SIZE) {
            if self.first_chance_in_block(block, now)? >= now {
                found.extend(self.unwritten_in(
                    block.block.address.plus(block.filled)..block.block.range().end,
                    (block.born, now),
                )?);
            }
        }
        Ok(())
    }

    fn unwritten_in(
        &self,
        bytes: Range<RunAddress>,
        (start, now): (u64, u64),
    ) -> Result<Vec<Range<RunAddress>>, Error> {
        let (mut next, mut found) = (bytes.start, Vec::new());
        for run in self.recording.written(bytes, start..=now)?.chunk_by(|a, b| a == b) {
            found.extend((!run[0]).then(|| next..next.plus(run.len() as u64)));
            next = next.plus(run.len() as u64);
        }
        Ok(found)
    }

    /// The first step before `now` at which a library may have written to a block unseen, or else `now`.
    pub(crate) fn first_chance_in_block(&self, block: &Allocation, now: u64) -> Result<u64, Error> {
        if block.direct
            && block.block.source == BlockSource::Allocator
            && block.born >= self.recording.first()
        {
            self.first_chance(block.born, now)
        } else {
            Ok(0)
        }
    }

    /// The same for some bytes of a call's frame, from `start` on.
    pub(crate) fn first_chance_in_frame(
        &self,
        call: &Activation,
        bytes: &Range<RunAddress>,
        (start, now): (u64, u64),
    ) -> Result<u64, Error> {
        let file = self.file_at(call.place);
        let Some(((file, routine), cfa)) =
            file.and_then(|file| Some((file, file.routine(call.place)?))).zip(call.cfa)
        else {
            return Ok(0);
        };
        let offset = |address: RunAddress| address.0.wrapping_sub(cfa.0).cast_signed();
        let takes_address = |pc| {
            routine.heading.ranges.iter().any(|range| range.contains(&file.module.at_link_time(pc)))
                && self
                    .instruction(pc)
                    .is_some_and(|each| each.takes_address_in(&(offset(bytes.start)..offset(bytes.end))))
        };
        let taken = self
            .recording
            .arrivals_in(start..now, takes_address, |arrival| ControlFlow::Break(arrival.step))?;
        taken.map_or(Ok(now), |taken| self.first_chance(taken, now))
    }

    fn first_chance(&self, from: u64, now: u64) -> Result<u64, Error> {
        let last = now.min(from.saturating_add(MAX_SEARCHED));
        let is_harmful = |pc| self.library_callee(pc).is_some_and(|name| !HARMLESS.contains(&&*name));
        Ok(self
            .recording
            .arrivals_in(from..last, is_harmful, |arrival| ControlFlow::Break(arrival.step))?
            .unwrap_or(last))
    }
}
