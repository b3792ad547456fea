//! Keeps the arena from using up limits that are the program's.

#![allow(non_upper_case_globals)]

use libc::{MCL_CURRENT, RLIMIT_AS, RLIMIT_DATA, SYS_mlockall, SYS_munmap, SYS_prlimit64, SYS_setrlimit};

use super::thread::{SystemCall, Thread};
use super::{Flow, Session};
use crate::record::observe::memory::Peek;

/// Of lower limits than these, the arena would be over a sixteenth. Little of it counts as data.
const MIN_ADDRESS_LIMIT: u64 = 2 << 30;
const MIN_DATA_LIMIT: u64 = 32 << 20;

/// Whether the arena would be too large a share of a limit on a resource.
pub fn is_too_tight(resource: u32, limit: u64) -> bool {
    match resource as _ {
        RLIMIT_AS => limit < MIN_ADDRESS_LIMIT,
        RLIMIT_DATA => limit < MIN_DATA_LIMIT,
        _ => false,
    }
}

impl Session<'_> {
    /// Unmaps the arena for good if it is in the way of the call that a thread is entering, and says whether it
    /// did. The thread then enters its own call again.
    pub(super) fn make_room(&mut self, thread: &mut Thread, call: SystemCall) -> Flow<bool> {
        let [first, second, third, ..] = call.arguments;
        let tightens = |resource, limit| limit != 0 && is_too_tight(resource as u32, self.memory.word(limit));
        let is_ours = |id| id == 0 || self.others.iter().chain([&*thread]).any(|each| each.id.0 == id);
        let is_in_the_way = match call.number {
            SYS_setrlimit => tightens(first, second),
            SYS_prlimit64 => is_ours(first as u32) && tightens(second, third),
            SYS_mlockall => first & MCL_CURRENT as u64 != 0,
            _ => false,
        };
        if !is_in_the_way || self.capture.foreign.is_empty() {
            return Ok(false);
        }
        let arena = std::mem::take(&mut self.capture.foreign);
        self.cache = None;
        self.call_first(thread, SYS_munmap, [arena.start, arena.end - arena.start, 0, 0]).map(|()| true)
    }
}
