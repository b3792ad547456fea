//! Runs a thread in the copies of its code, up to its next stop.
//!
//! Outside a sprint a thread is always in the program's own state, at an original address. So threads, signals
//! and system calls are dealt with as they are without copies, and whatever has no copy runs where it is.

use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

use super::stepping::TRAP_FLAG;
use super::thread::Thread;
use super::{Flow, Halt, Session};
use crate::format::{overlap, span};
use crate::record::translate::arena::overwritten;
use crate::record::translate::{Cache, Key, Mark, Phase, Reason};
use crate::tracee::{self, Resume, Stop};

/// What a system call returns to the kernel itself, which then takes the thread back to make it again.
const RESTARTS: [i64; 4] = [-512, -513, -514, -516];

/// A library that has run for this many logs or ticks without a call of an allocator is left to run freely,
/// which costs about as much in breakpoints. It gets one more for so many of those.
const PATIENCE: usize = 4;
const BREAKPOINTS_PER_LOG: usize = 1000;

impl Session<'_> {
    /// Lets a thread go on in the fastest way that records it exactly.
    pub(super) fn advance(&mut self, thread: &mut Thread) -> Flow {
        if let Some(ending) = self.writer.must_end() {
            return Err(Halt::Done(ending));
        }
        let is_traced = thread.registers.eflags & TRAP_FLAG != 0;
        let is_long = thread.long_runs > PATIENCE + self.modules.stops.entrances.len() / BREAKPOINTS_PER_LOG;
        if self.cache.is_none() || self.writer.steps() == 0 || is_traced || is_long {
            return self.go_natively(thread);
        }
        self.breakpoints.lift(&self.memory, 0..u64::MAX);
        let is_restarting =
            thread.registers.orig_rax as i64 >= 0 && RESTARTS.contains(&(thread.registers.rax as i64));
        let is_at_system_call = std::mem::take(&mut thread.must_pass) && self.modules.is_own(thread.pc());
        if thread.signal != 0 || !thread.is_stepping && (is_restarting || is_at_system_call) {
            if thread.signal != 0 {
                // It stops again once the signal is delivered, before any instruction.
                thread.id.interrupt()?;
                thread.has_run = true;
            }
            thread.stop = Some(self.resume(thread, Resume::ToSystemCall)?);
            return Ok(());
        }
        if !thread.is_stepping {
            self.arrive(thread)?;
        }
        let is_covered = self
            .cache
            .as_mut()
            .map(|cache| cache.covers(thread.pc(), &self.memory, &self.modules))
            .transpose()?;
        let is_declined = thread.declined.take() == Some(thread.pc());
        if is_covered != Some(true) || is_declined && thread.is_stepping {
            self.go_natively(thread)
        } else if is_declined {
            thread.has_run = true;
            let known = self.uncover(thread.pc(), &thread.words);
            self.execute(thread, &known).map(drop)
        } else {
            self.sprint(thread)
        }
    }

    fn go_natively(&mut self, thread: &mut Thread) -> Flow {
        if thread.is_stepping { self.step(thread) } else { self.run_freely(thread) }
    }

    /// Does what a breakpoint would, for a thread that is not being stepped.
    pub(super) fn arrive(&mut self, thread: &mut Thread) -> Flow {
        if self.modules.is_own(thread.pc()) { self.enter_own_code(thread) } else { self.watch(thread) }
    }

    fn sprint(&mut self, thread: &mut Thread) -> Flow {
        if thread.is_stepping {
            self.check_bounds(thread.pc(), false)?;
            self.guide.at_moment(self.writer.steps(), thread.id.0);
        } else {
            self.catch_up(thread)?;
        }
        self.affinity.step(thread.id);
        let Some(cache) = &mut self.cache else { return Ok(()) };
        let start = thread.pc();
        let rip = cache.copy_of(start, thread.door.take(), &self.memory, &self.modules);
        thread.id.set_registers(&libc::user_regs_struct { rip, ..thread.registers })?;
        self.is_sprinting = true;
        let stop = self.await_end_of_sprint(thread);
        self.is_sprinting = false;
        let stop = stop?;
        let Some(cache) = self.cache.take_if(|_| !stop.is_end()) else {
            thread.stop = Some(stop);
            return Ok(());
        };
        let ended = self.end_sprint(thread, start, stop, &cache);
        self.cache = Some(cache);
        ended
    }

    fn await_end_of_sprint(&mut self, thread: &mut Thread) -> Flow<Stop> {
        let mut stop = self.resume(thread, Resume::ToSystemCall)?;
        // It may have been interrupted between a trap and its signal, which is still to come.
        let has_trapped = |mark: Mark| matches!(mark.phase, Phase::Trapped(_));
        while matches!(stop, Stop::Paused | Stop::Suspended)
            && self.cache.as_ref().and_then(|cache| cache.mark(thread.pc())).is_some_and(has_trapped)
        {
            stop = self.resume(
                thread,
                if stop == Stop::Paused { Resume::ToSystemCall } else { Resume::Suspended },
            )?;
        }
        Ok(stop)
    }

    /// Puts a thread back into the program's own state, and records how it got there.
    fn end_sprint(&mut self, thread: &mut Thread, start: u64, stop: Stop, cache: &Cache) -> Flow {
        let mark = cache.mark(thread.pc()).ok_or_else(overwritten)?;
        let (mut registers, key) = (thread.registers, Key(thread.registers.rax));
        let (pc, logged) =
            cache.arena.recover(mark, tracee::general(&mut registers), &mut self.log, &self.memory)?;

        registers.rip = pc;
        if mark.phase == Phase::InKernel {
            registers.rcx = pc;
        }
        thread.id.set_registers(&registers)?;

        let is_fault = matches!(stop, Stop::Signal(SIGSEGV | SIGBUS | SIGFPE | SIGILL))
            && thread.id.signal_cause()?.0 > 0;
        let reason = match mark.phase {
            Phase::Trapped(reason) if stop == Stop::Signal(SIGTRAP) => Some(reason),
            // The original faults again, with its own address in the signal. Otherwise it was the logging.
            Phase::Logged | Phase::Repeating if is_fault => Some(Reason::Declined),
            _ => None,
        };
        thread.stop = Some(stop).filter(|_| reason.is_none() && !is_fault);
        thread.declined = (reason == Some(Reason::Declined)).then_some(pc);
        thread.door = (reason == Some(Reason::NoDoor)).then_some(key);
        thread.long_runs += usize::from(reason == Some(Reason::LogIsFull) || stop == Stop::Paused);

        let log = std::mem::take(&mut self.log);
        (thread.registers.rip, self.capture.is_behind) = (start, true);
        let drained = self.drain(thread, &log[..logged], cache.templates());
        (self.log, self.capture.is_behind) = (log, false);
        let (last, is_stepping) = (thread.pc(), thread.is_stepping);
        thread.registers = registers;
        drained?;
        if is_stepping {
            thread.long_runs = 0;
            if matches!(mark.phase, Phase::Owing | Phase::Repeating) {
                self.settle_step(thread, last, mark.phase == Phase::Repeating)?;
            }
        } else {
            thread.has_run |= matches!(mark.phase, Phase::Owing | Phase::Repeating);
        }
        // A signal's handler must not hide the end of an allocator's call, or of a library's.
        if !thread.is_stepping && matches!(thread.stop, Some(Stop::Signal(_))) {
            self.arrive(thread)?;
        }
        Ok(())
    }

    /// Notes that a system call has changed some addresses.
    pub(super) fn uncopy(&mut self, address: u64, size: u64, is_executable: bool) {
        let changed = span(address, size);
        if is_executable {
            self.known.clear();
        }
        if self.cache.as_ref().is_some_and(|cache| overlap(&cache.arena.range(), &changed).is_some()) {
            (self.cache, self.capture.foreign) = (None, 0..0);
        }
        self.cache.iter_mut().for_each(|cache| cache.remapped(&changed, is_executable, &self.memory));
    }
}
