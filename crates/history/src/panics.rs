//! The blocks that Rust's panics make for their messages and backtraces.
//!
//! A panic may start deep in a library, so it is known by how the call ends: at a landing pad, or with the program.

use std::cell::RefCell;
use std::ops::ControlFlow;

use foldhash::{HashMap, HashSet};
use memlens_model::RunAddress;

use crate::Run;
use crate::replay::{Allocation, Ending, Family};

/// The exit status of a program whose first thread has panicked.
const PANIC_STATUS: u8 = 101;

impl Run<'_, '_> {
    /// Whether a library allocated a block during a call that panicked.
    pub(crate) fn is_of_panic(&self, allocation: &Allocation) -> bool {
        let is_fatal = || {
            allocation.born == self.recording.steps()
                && matches!(self.recording.ending(), Ending::Exited(PANIC_STATUS) | Ending::Killed(_))
        };
        allocation.family == Family::Rust
            && !allocation.direct
            && (is_fatal() || self.landings.get_or_init(|| self.find_landings()).contains(&allocation.born))
    }

    /// The steps at which unwinding entered own code.
    fn find_landings(&self) -> HashSet<u64> {
        let (pads, mut steps) = (RefCell::new(HashMap::default()), HashSet::default());
        let is_pad = |pc: RunAddress| {
            let file = self.file_at(pc)?;
            let (start, mut pads) = (file.routine(pc)?.listed.code.start, pads.borrow_mut());
            let table =
                pads.entry(file.module.at_run_time(start)).or_insert_with(|| file.functions.unwinding(start));
            Some(table.as_ref()?.landing_pads.iter().any(|pad| pad.address == file.module.at_link_time(pc)))
        };
        // A damaged chunk is reported by whatever replays it.
        let _ = self.recording.arrivals(
            0,
            |pc| is_pad(pc) == Some(true),
            |arrival| {
                steps.insert(arrival.step);
                ControlFlow::<()>::Continue(())
            },
        );
        steps
    }
}
