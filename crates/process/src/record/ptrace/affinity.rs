//! Keeps the recorder and the thread that it steps on one core, where they take turns twice as fast.
//!
//! The program must not see that, so every thread gets its own set of cores back before any system call
//! that could read the set or pass it on.

#![allow(unsafe_code)]

use libc::cpu_set_t;

use crate::tracee::Tid;

const RECORDER: Tid = Tid(0);

/// How many steps are taken apart, in which the scheduler can move the two to a core that is free.
const STEPS_APART: u32 = 16;

#[derive(Default)]
pub struct Affinity {
    /// The threads that are pinned, with the cores that each had.
    pinned: Vec<(Tid, cpu_set_t)>,
    core: usize,
    steps: u32,
}

impl Affinity {
    /// Notes that a thread takes a step.
    pub fn step(&mut self, thread: Tid) {
        self.steps = self.steps.saturating_add(1);
        if self.steps > STEPS_APART && !self.pinned.iter().any(|(pinned, _)| *pinned == thread) {
            if self.pinned.is_empty() {
                // SAFETY: this takes no arguments.
                self.core = usize::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0);
                self.pin(RECORDER);
            }
            self.pin(thread);
        }
    }

    fn pin(&mut self, thread: Tid) {
        // SAFETY: zeros are an empty set, and the call is given the size of its set.
        unsafe {
            let (mut allowed, mut one): (cpu_set_t, cpu_set_t) = std::mem::zeroed();
            if libc::sched_getaffinity(thread.0 as _, size_of_val(&allowed), &mut allowed) == 0 {
                if self.core < libc::CPU_SETSIZE as usize && libc::CPU_ISSET(self.core, &allowed) {
                    libc::CPU_SET(self.core, &mut one);
                    confine(thread, &one);
                }
                self.pinned.push((thread, allowed));
            }
        }
    }

    /// Gives every thread its cores back.
    pub fn release(&mut self) {
        self.pinned.drain(..).for_each(|(thread, allowed)| confine(thread, &allowed));
        self.steps = 0;
    }
}

impl Drop for Affinity {
    fn drop(&mut self) {
        self.release();
    }
}

fn confine(thread: Tid, cores: &cpu_set_t) {
    // SAFETY: the call is given the size of its set. If it fails, the thread only stays where it is.
    unsafe { libc::sched_setaffinity(thread.0 as _, size_of_val(cores), cores) };
}
