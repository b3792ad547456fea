//! Lets code that is not the program's own run, and takes over again where own code is entered.

use std::ops::Range;

use super::schedule::Turn;
use super::thread::{LibraryCall, Thread};
use super::{Flow, Halt, Session};
use crate::format::{Ending, Origin, Signal, span};
use crate::record::Error;
use crate::record::observe::capture::{Blame, View};
use crate::record::observe::memory::Peek;
use crate::tracee::{Resume, Stop};

impl Session<'_> {
    /// Takes in the modules that have been mapped, and marks their stops.
    pub(super) fn discover_modules(&mut self, thread: super::Tid) -> Result<(), Error> {
        self.modules.discover(thread.0, &self.memory, self.guide, self.writer)?;
        let stops = &self.modules.stops;
        let is_waiting = self.plan.from.is_some() && !self.is_recording;
        let ways_in = if is_waiting { &stops.from } else { &stops.entrances };
        self.breakpoints.add(ways_in.iter().chain(stops.allocators.keys()).chain(&stops.lookups).copied());
        Ok(())
    }

    /// Runs a thread to its next stop, which is left for [`deal_with`](Self::deal_with).
    pub(super) fn run_freely(&mut self, thread: &mut Thread) -> Flow {
        let pc = thread.pc();
        let must_pass = std::mem::take(&mut thread.must_pass);
        let awaited = thread.allocating.map(|call| call.return_address);
        // A breakpoint can stay lifted for a run if that is sure to end before the next arrival.
        let is_bounded =
            awaited.is_some_and(|awaited| awaited != pc) || self.is_recording && self.modules.is_own(pc);
        thread.has_run = true;
        if must_pass && !is_bounded {
            self.breakpoints.lift(&self.memory, span(pc, 1));
            let stop = self.resume(thread, Resume::Instruction)?;
            thread.stop = Some(stop).filter(|stop| *stop != Stop::Signal(libc::SIGTRAP));
            return Ok(());
        }
        // Code that is being copied must be the program's own bytes.
        let source = thread.calls.last().and_then(|call| call.routine?.source());
        let copied = source.filter(|source| self.modules.is_own(source.start));
        let spared: Vec<_> = must_pass.then(|| span(pc, 1)).into_iter().chain(copied.clone()).collect();
        self.breakpoints.plant(&self.memory, &spared);
        // A signal's handler, or the kernel, may leave a thread anywhere in own code.
        let here = (!must_pass && self.is_recording && self.modules.is_own(pc)).then_some(pc);
        let back = thread.calls.last().filter(|_| copied.is_some()).map(|call| self.memory.word(call.stack));
        self.run_to(thread, [awaited, here, back].into_iter().flatten())
    }

    /// Runs a thread with some more breakpoints. It stands at the one that it meets, or has a stop left in it.
    pub(super) fn run_to(&mut self, thread: &mut Thread, more: impl IntoIterator<Item = u64>) -> Flow {
        more.into_iter().for_each(|address| self.breakpoints.plant_for_one_run(&self.memory, address));
        let stop = self.resume(thread, Resume::ToSystemCall);
        let is_at_breakpoint = self.breakpoints.is_planted(thread.pc().wrapping_sub(1));
        if !matches!(stop, Err(Halt::Done(Ending::Replaced))) {
            self.breakpoints.end_run(&self.memory);
        }
        let stop = stop?;
        if stop == Stop::Signal(libc::SIGTRAP)
            && is_at_breakpoint
            && thread.id.signal_cause()?.0 == libc::SI_KERNEL
        {
            thread.registers.rip -= 1;
            thread.id.set_registers(&thread.registers)?;
            if !thread.is_stepping {
                self.at_breakpoint(thread)?;
            }
        } else {
            thread.stop = Some(stop);
        }
        Ok(())
    }

    fn at_breakpoint(&mut self, thread: &mut Thread) -> Flow {
        let pc = thread.pc();
        if !self.is_recording && self.modules.stops.from.contains(&pc) {
            self.arrivals += 1;
        }
        if self.modules.is_own(pc)
            && (self.is_recording || self.plan.from.is_none_or(|due| self.arrivals >= due))
        {
            return self.enter_own_code(thread);
        }
        self.watch(thread)?;
        thread.must_pass = self.breakpoints.is_planted(pc)
            || thread.allocating.is_some_and(|call| call.return_address == pc);
        Ok(())
    }

    pub(super) fn enter_own_code(&mut self, thread: &mut Thread) -> Flow {
        let returned = thread.calls.last().filter(|call| call.stack + 8 == thread.registers.rsp);
        if let Some(routine) = returned.and_then(|call| call.routine) {
            thread.written.extend(routine.written(thread.registers.rax, &self.view()));
        }
        if !self.is_recording {
            self.begin(thread);
        }
        self.watch(thread)?;
        self.park(thread)?;
        thread.forget_returned_calls();
        (thread.is_stepping, thread.allocator_calls, thread.long_runs) = (true, 0, 0);
        Ok(())
    }

    /// Starts the recording, with `thread` about to take the first step.
    fn begin(&mut self, thread: &mut Thread) {
        (self.is_recording, self.arrivals) = (true, 0);
        self.breakpoints.add(self.modules.stops.entrances.iter().copied());
        self.heap.report(self.writer);
        let mut threads: Vec<_> = self.others.iter_mut().chain([thread]).collect();
        threads.sort_by_key(|thread| (thread.id != self.child.id, thread.id.0));
        threads.into_iter().for_each(|thread| thread.report(&mut self.capture.secrets, self.writer));
    }

    /// Brings the recording up to date with a thread that is stopped.
    pub(super) fn park(&mut self, thread: &mut Thread) -> Flow {
        if !thread.is_stepping {
            if !self.capture.is_behind {
                thread.read_words(true)?;
            }
            self.compare_memory(thread)?;
            self.report_registers(thread);
        }
        Ok(())
    }

    pub(super) fn report_registers(&mut self, thread: &mut Thread) {
        if self.is_recording {
            thread.report(&mut self.capture.secrets, self.writer);
        }
    }

    /// Records what a thread has written while it ran freely.
    pub(super) fn compare_memory(&mut self, thread: &mut Thread) -> Flow {
        let is_allocators = thread.allocating.is_some() && thread.tells_allocator_apart();
        let origin = if is_allocators { Origin::Allocator } else { Origin::Library };
        if self.is_recording && std::mem::take(&mut thread.has_run) {
            self.record_changes(thread, origin)?;
        } else if self.is_recording
            && !thread.is_stepping
            && !(self.capture.is_settled() && thread.written.is_empty())
        {
            let blame = blame(thread, origin, &[], &self.modules.ranges);
            self.capture.update(None, self.writer, blame)?;
        }
        thread.written.clear();
        Ok(())
    }

    pub(super) fn record_changes(&mut self, thread: &mut Thread, origin: Origin) -> Flow {
        let blame = blame(thread, origin, &self.others, &self.modules.ranges);
        Ok(self.capture.update(Some(&self.memory), self.writer, blame)?)
    }

    /// Notes what a thread has written that no log tells of.
    pub(super) fn catch_up(&mut self, thread: &mut Thread) -> Flow {
        let (has_run, touched) = (std::mem::take(&mut thread.has_run), std::mem::take(&mut thread.touched));
        if self.is_recording && (has_run || !touched.is_empty() || self.capture.may_have_moved) {
            let blame = blame(thread, Origin::Library, &self.others, &self.modules.ranges);
            self.capture.catch_up(&self.memory, self.writer, blame, (!has_run).then_some(touched))?;
        }
        Ok(())
    }

    pub(super) fn view(&self) -> View<'_> {
        self.capture.view(self.writer, &self.memory)
    }

    pub(super) fn deal_with(&mut self, thread: &mut Thread, stop: Stop) -> Flow<Turn> {
        match stop {
            Stop::SystemCall => return self.at_system_call(thread),
            Stop::Signal(signal) => self.at_signal(thread, signal)?,
            Stop::Spawned => self.at_spawn(thread)?,
            Stop::Paused => {}
            Stop::Suspended => {
                self.park(thread)?;
                thread.id.resume(Resume::Suspended, 0)?;
                return Ok(Turn::Away);
            }
            // This is a process that only shared the program's memory.
            Stop::Exec => {
                thread.id.resume(Resume::Untraced, 0)?;
                self.writer.end_thread(thread.id.0);
                return Ok(Turn::Ended);
            }
            // The whole process is ending, and the last moment keeps its threads.
            Stop::Exited(_) | Stop::Killed(_) => return Ok(Turn::Ended),
        }
        Ok(Turn::Continues)
    }

    /// Records the moment at which a signal arrives, since it may be the last, and passes the signal on.
    fn at_signal(&mut self, thread: &mut Thread, number: i32) -> Flow {
        let signal =
            Signal { number: number as u32, thread: thread.id.0, address: thread.id.signal_cause()?.1 };
        self.park(thread)?;
        if std::mem::take(&mut thread.is_stepping) {
            let stack = thread.registers.rsp;
            thread.calls.extend(thread.cause.map(|call| LibraryCall { call, stack, routine: None }));
        }
        if self.is_recording {
            self.writer.signal(signal);
        }
        (self.last_signal, thread.signal) = (Some(signal), number);
        Ok(())
    }
}

fn blame<'b>(thread: &Thread, origin: Origin, others: &[Thread], modules: &'b [Range<u64>]) -> Blame<'b> {
    Blame {
        origin,
        by: thread.cause,
        stack: thread.calls.last().map_or(thread.registers.rsp, |call| call.stack),
        exact: thread.written.clone(),
        busy: others.iter().flat_map(Thread::kernel_buffers).collect(),
        modules,
    }
}
