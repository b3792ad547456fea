//! When a call, or a block inside it, began.
//!
//! A call began when its return address was written, which the index of writes finds without replaying.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use memlens_analysis::running::{Activation, Moment};
use memlens_isa::Control;
use memlens_model::{BlockEvent, Language, RunAddress, ScopeId};
use memlens_process::format::words::RSP;

use crate::replay::Arrival;
use crate::{Error, Run};

/// How many writes to a return address, and how many entries of a function, are tried.
const MAX_TRIES: usize = 64;

/// How many bytes of code may come before a function's first push: an `endbr64`.
const MAX_BEFORE_PUSH: u64 = 4;

/// How many steps are searched at a time for the entry to a scope.
const STRIDE: u64 = 1 << 16;

impl Run<'_, '_> {
    /// The moment before a call's first step, unless that came before the recording did.
    pub(crate) fn call_start(&self, call: &Activation, now: u64) -> Result<Option<u64>, Error> {
        let entry = self
            .file_at(call.place)
            .and_then(|file| Some(file.module.at_run_time(file.routine(call.place)?.listed.code.start)));
        let Some((entry, slot)) = entry.zip(call.return_slot) else { return Ok(None) };
        if call.pc == entry && call.stack_pointer == Some(slot) {
            return Ok(Some(now));
        }
        let mut bound = now;
        // An overflow may have written it since. A library's call counts as written by the last step before it, which
        // may be a return.
        for _ in 0..MAX_TRIES {
            let write = self.recording.last_write(slot..slot.plus(8), bound)?;
            if let Some(start) = self.entry_after(write, (entry, slot), bound)? {
                return Ok(Some(start));
            }
            let Some(write) = write else { break };
            bound = write.step;
        }
        Ok(None)
    }

    /// The step at `entry`, with the stack pointer at `slot`, that followed a write to it.
    fn entry_after(
        &self,
        call: Option<BlockEvent>,
        (entry, slot): (RunAddress, RunAddress),
        now: u64,
    ) -> Result<Option<u64>, Error> {
        // A library that calls back again and again writes the same return address, which leaves no trace.
        let is_own = call.is_some_and(|call| {
            self.instruction(call.pc).is_some_and(|each| matches!(each.control, Control::Call(_)))
                && self.library_callee(call.pc).is_none_or(|name| name.is_empty())
        });
        let first = call.map_or(0, |call| call.step + 1);
        let is_entry = |pc| pc == entry;
        if is_own
            && self.recording.arrivals_in(first..first + 1, is_entry, |_| ControlFlow::Break(()))?.is_some()
        {
            return Ok(Some(first));
        }
        // A function that starts with a push has not been entered at this depth since the last such write.
        let push = self.recording.last_write(slot.moved(-8)..slot, now)?;
        let push =
            push.filter(|push| push.pc.offset_from(entry).is_some_and(|offset| offset <= MAX_BEFORE_PUSH));
        let (last, mut entries) = (push.map_or(now, |push| push.step), VecDeque::new());
        self.recording.arrivals_in(first..last + 1, is_entry, |Arrival { step, .. }| {
            entries.truncate(MAX_TRIES - 1);
            entries.push_front(step);
            ControlFlow::<()>::Continue(())
        })?;
        for step in entries {
            let mut is_it = false;
            self.recording.trace(step..step + 1, |_, words| {
                is_it = words[RSP] == slot.0;
                ControlFlow::Break(())
            })?;
            if is_it {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    /// The moment at which a call that began at `start` last entered a scope, if it is in that scope now.
    ///
    /// Optimised code interleaves scopes, rustc starts one only after its variable is set, and the steps of
    /// several threads cannot be told apart without replaying. In those cases it is the call's start, as it
    /// is if the scope was entered more than `window` steps ago.
    pub(crate) fn scope_start(
        &self,
        moment: &Moment,
        call: &Activation,
        scope: ScopeId,
        (start, now): (u64, u64),
        window: u64,
    ) -> Result<Option<u64>, Error> {
        let Some((file, routine)) =
            self.file_at(call.place).and_then(|file| Some((file, file.routine(call.place)?)))
        else {
            return Ok(Some(start));
        };
        let is_plain = routine.language() != Language::Rust
            && moment.snapshot.threads.len() == 1
            && scope != ScopeId::OUTERMOST;
        let body =
            file.body(routine).filter(|body| is_plain && memlens_analysis::frame::is_unoptimised(body));
        let Some(scope) = body.map(|body| body.scope(scope)) else { return Ok(Some(start)) };
        if !scope.contains(file.module.at_link_time(call.place)) {
            return Ok(None);
        }
        let is_outside = |pc| {
            let address = file.module.at_link_time(pc);
            routine.heading.ranges.iter().any(|range| range.contains(&address)) && !scope.contains(address)
        };
        // Deeper calls of the same function enter and return outside the scope too.
        let is_deeper = |other: &&Activation| {
            other.cfa < call.cfa
                && routine
                    .heading
                    .ranges
                    .iter()
                    .any(|range| range.contains(&file.module.at_link_time(other.place)))
        };
        let has_begun = |other: &&Activation| file.module.at_link_time(other.pc) != routine.listed.code.start;
        let mut depth = moment.stack(0).activations.iter().filter(is_deeper).filter(has_begun).count() as i64;
        let mut is_own = |arrival: &&Arrival| {
            let instruction = self.instruction(arrival.pc);
            depth += i64::from(instruction.as_ref().is_some_and(|each| each.control == Control::Return));
            let own = depth == 0;
            depth -= i64::from(instruction.is_some_and(|each| each.is_entry));
            own
        };
        let (oldest, mut end) = (start.max(now.saturating_sub(window)), now);
        while end > oldest {
            let (steps, mut outside) = (oldest.max((end - 1) / STRIDE * STRIDE)..end, Vec::new());
            end = steps.start;
            self.recording.arrivals_in(steps, is_outside, |arrival| {
                outside.push(arrival);
                ControlFlow::<()>::Continue(())
            })?;
            if let Some(arrival) = outside.iter().rev().find(&mut is_own) {
                return Ok(Some(arrival.step + 1));
            }
        }
        Ok(Some(start))
    }
}
