//! The bytes of variables that have not been written in their lifetime.
//!
//! A recording knows most of a library's writes only by the bytes that changed. So once a variable's address has
//! been taken and a library has been called that might write through it, nothing is claimed of that variable.

use std::ops::{ControlFlow, Range};

use foldhash::HashMap;
use memlens_analysis::running::{Activation, FrameId, Moment, SlotKind};
use memlens_model::{RunAddress, ScopeId};

use crate::{Error, Run, replay};

/// How many frames of each thread are looked at, and how large a variable may be.
const MAX_FRAMES: usize = 16;
const MAX_SIZE: u64 = 1 << 20;

/// How many steps after a variable's address is taken are searched for calls.
const MAX_SEARCHED: u64 = 50_000;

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
        let canary = moment
            .slots(id)
            .into_iter()
            .find(|slot| matches!(slot.kind, SlotKind::Canary(Some(false) | None)));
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
                None => self.scope_start(moment, call, scope, (call_start, now))?.unwrap_or(call_start),
            };
            starts.insert(scope, start);
            let written = self.recording.written(range.clone(), start..=now)?;
            if written.contains(&false) && !self.library_may_have_written(call, &range, (start, now))? {
                let mut next = range.start;
                for run in written.chunk_by(|a, b| a == b) {
                    found.extend((!run[0]).then(|| next..next.plus(run.len() as u64)));
                    next = next.plus(run.len() as u64);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn library_may_have_written(
        &self,
        call: &Activation,
        bytes: &Range<RunAddress>,
        (start, now): (u64, u64),
    ) -> Result<bool, Error> {
        let file = self.file_at(call.place);
        let Some(((file, routine), cfa)) =
            file.and_then(|file| Some((file, file.routine(call.place)?))).zip(call.cfa)
        else {
            return Ok(true);
        };
        let offset = |address: RunAddress| address.0.wrapping_sub(cfa.0).cast_signed();
        let takes_address = |pc| {
            routine.heading.ranges.iter().any(|range| range.contains(&file.module.at_link_time(pc)))
                && self
                    .instruction(pc)
                    .is_some_and(|each| each.takes_address_in(&(offset(bytes.start)..offset(bytes.end))))
        };
        let taken =
            self.recording.arrivals(start, takes_address, |arrival| ControlFlow::Break(arrival.step))?;
        let Some(taken) = taken.filter(|&step| step < now) else { return Ok(false) };
        if now - taken > MAX_SEARCHED {
            return Ok(true);
        }
        let harmful = self.recording.arrivals(
            taken,
            |_| true,
            |arrival| match self.library_callee(arrival.pc) {
                _ if arrival.step >= now => ControlFlow::Break(false),
                Some(name) if !HARMLESS.contains(&&*name) => ControlFlow::Break(true),
                _ => ControlFlow::Continue(()),
            },
        )?;
        Ok(harmful == Some(true))
    }
}
