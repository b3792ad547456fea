//! Keeps the program's own action for `SIGTRAP`.
//!
//! When a trap finds that signal blocked, as it is in its own handler, or ignored, the kernel resets its action
//! to the default. So the action is remembered, and set again before each system call after which it matters.

use libc::{SIGTRAP, SYS_kill, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_tgkill};

use super::thread::{SystemCall, Thread};
use super::{Flow, Session};
use crate::record::observe::memory::Peek;

/// The sizes of the kernel's `struct sigaction`, and of the set of signals in it.
const ACTION_SIZE: u64 = 32;
const SET_SIZE: u64 = 8;

const RED_ZONE: u64 = 128;

#[derive(Default)]
pub struct TrapAction {
    /// Empty until the program sets one.
    bytes: Vec<u8>,
    /// Whether the system call that is entered next has been put off for this already.
    is_fresh: bool,
}

impl Session<'_> {
    /// Notes a successful `rt_sigaction`.
    pub(super) fn note_action(&mut self, signal: u64, action: u64) {
        if signal == SIGTRAP as u64 && action != 0 {
            self.trap_action.bytes = self.memory.bytes(action, ACTION_SIZE);
        }
    }

    /// Sets the action in place of the call that a thread is entering, if that is due, and says whether it did.
    /// The thread then enters its own call again.
    pub(super) fn restore_action(&mut self, thread: &mut Thread, call: SystemCall) -> Flow<bool> {
        let matters = [SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_kill, SYS_tgkill]
            .contains(&call.number);
        if !matters || self.trap_action.bytes.is_empty() || std::mem::take(&mut self.trap_action.is_fresh) {
            return Ok(false);
        }
        let room = thread.registers.rsp.wrapping_sub(RED_ZONE + ACTION_SIZE);
        let kept = self.memory.bytes(room, ACTION_SIZE);
        self.memory.write(room, &self.trap_action.bytes);
        self.call_first(thread, SYS_rt_sigaction, [SIGTRAP as u64, room, 0, SET_SIZE])?;
        self.memory.write(room, &kept);
        self.trap_action.is_fresh = true;
        Ok(true)
    }
}
