//! Takes one step of own code.

use std::ops::Range;
use std::rc::Rc;

use memlens_isa::{Access, Footprint, Habit, Store};

use super::sys::{Resume, Stop};
use super::thread::{LibraryCall, Thread};
use super::{Flow, Halt, Session};
use crate::format::words::{self, Words};
use crate::format::{Call, Ending, MAX_STORE, Origin, span};
use crate::record::observe::routines::Underway;

const MAX_INSTRUCTION_SIZE: usize = 15;
pub const SYSCALL_SIZE: u64 = 2;
const RDI: usize = 5;

impl Session<'_> {
    pub(super) fn step(&mut self, thread: &mut Thread) -> Flow {
        let (pc, before) = (thread.pc(), thread.words);
        self.watch_allocators(thread)?;
        self.check_bounds(pc)?;
        self.guide.at_moment(self.writer.steps(), thread.id.0);
        self.affinity.step(thread.id);
        let footprint = self.uncover(pc, &before);
        let call = Call { step: self.writer.steps(), pc };
        if footprint.habit == Habit::SystemCall {
            // What the kernel does is recorded as what a library does.
            self.writer.step(pc + SYSCALL_SIZE, (0, &before), None);
            (thread.is_stepping, thread.must_pass, thread.cause) = (false, true, Some(call));
            return Ok(());
        }
        if !self.execute(thread, &footprint)? {
            return Ok(());
        }
        thread.cause = Some(call);
        thread.read_words(footprint.uses_vectors)?;
        self.record_step(thread, &footprint, &before)?;
        if call.step == 0 {
            // From here on the file opens, however soon the disk fills.
            self.writer.flush();
        }
        thread.forget_returned_calls();
        if !self.modules.is_own(thread.pc()) {
            self.leave_own_code(thread, call, footprint.habit);
        }
        Ok(())
    }

    fn check_bounds(&mut self, pc: u64) -> Flow {
        let steps = self.writer.steps();
        self.arrivals += u64::from(steps > 0 && self.modules.stops.until.contains(&pc));
        Err(Halt::Done(match self.plan.until {
            Some(due) if self.arrivals >= due => Ending::ReachedPlace,
            _ if steps >= self.plan.max_steps => Ending::ReachedLimit,
            _ if self.writer.failed() => Ending::CutShort,
            _ => return Ok(()),
        }))
    }

    /// Lifts the breakpoints from an instruction and from any code that it reads, and says what it does.
    fn uncover(&mut self, pc: u64, registers: &Words) -> Rc<Footprint> {
        let footprint = Rc::clone(self.footprints.entry(pc).or_insert_with(|| {
            self.breakpoints.lift(&self.memory, span(pc, MAX_INSTRUCTION_SIZE as u64));
            Rc::new(Footprint::of(self.memory.read(pc, &mut [0; MAX_INSTRUCTION_SIZE]), pc))
        }));
        self.breakpoints.lift(&self.memory, span(pc, footprint.length.into()));
        for load in &footprint.loads {
            let is_repeated = footprint.habit == Habit::Repeat;
            let read = bytes_of(load, registers);
            let is_code = is_repeated && self.modules.is_own(read.start);
            self.breakpoints.lift(&self.memory, if is_code { 0..u64::MAX } else { read });
        }
        footprint
    }

    /// Runs the instruction, and says whether it did anything. Any other stop is left in the thread.
    fn execute(&mut self, thread: &mut Thread, footprint: &Footprint) -> Flow<bool> {
        let (pc, count) = (thread.pc(), thread.registers.rcx);
        if footprint.habit == Habit::Repeat {
            self.run_to(thread, [pc + u64::from(footprint.length)])?;
            return Ok(thread.pc() != pc || thread.registers.rcx != count);
        }
        let stop = self.resume(thread, Resume::Instruction)?;
        // A jump to itself also stays where it was, but its trap comes from the kernel.
        let has_run =
            stop == Stop::Signal(libc::SIGTRAP) && (thread.pc() != pc || thread.id.signal_cause()?.0 > 0);
        thread.stop = Some(stop).filter(|_| !has_run || footprint.habit == Habit::Trap);
        if thread.stop.is_some() && !has_run && thread.pc() != pc {
            // It was interrupted between the instruction and its trap, which is still to come.
            thread.stop = None;
            return self.await_trap(thread, stop);
        }
        Ok(has_run)
    }

    fn await_trap(&mut self, thread: &mut Thread, mut stop: Stop) -> Flow<bool> {
        while matches!(stop, Stop::Paused | Stop::Suspended) {
            stop = self
                .resume(thread, if stop == Stop::Paused { Resume::Instruction } else { Resume::Suspended })?;
        }
        thread.stop = Some(stop).filter(|stop| *stop != Stop::Signal(libc::SIGTRAP));
        Ok(true)
    }

    fn record_step(&mut self, thread: &mut Thread, footprint: &Footprint, before: &Words) -> Flow {
        let stored = match footprint.store {
            Store::At(store) if footprint.habit == Habit::Repeat => {
                let (first, moved) = (bytes_of(&store, before), thread.words[RDI].wrapping_sub(before[RDI]));
                match (moved as i64) < 0 {
                    true => first.end.wrapping_add(moved)..first.end,
                    false => span(first.start, moved),
                }
            }
            Store::At(store) => bytes_of(&store, before),
            Store::None | Store::Unknown => 0..0,
        };
        let mut bytes = if stored.is_empty() {
            Vec::new()
        } else {
            self.memory.bytes(stored.start, stored.end - stored.start)
        };
        if let (Habit::PushFlags, Some(flags)) = (footprint.habit, bytes.get_mut(1)) {
            // The trap flag is the recorder's.
            *flags &= !1;
            self.memory.write(stored.start, &bytes);
        }
        let set = (words::differing(before, &thread.words), &thread.words);
        let store = (1..=MAX_STORE).contains(&bytes.len()).then_some((stored.start, &bytes[..]));
        self.writer.step(thread.pc(), set, store);
        if bytes.len() > MAX_STORE {
            self.writer.write(Origin::Instruction, thread.cause, stored.start, &bytes);
        }
        if matches!(footprint.store, Store::Unknown) {
            self.record_changes(thread, Origin::Instruction)?;
        } else if !stored.is_empty() && !self.capture.stored(stored) {
            // The store has made the stack grow.
            self.record_changes(thread, Origin::Mapping)?;
        }
        Ok(())
    }

    fn leave_own_code(&mut self, thread: &mut Thread, call: Call, habit: Habit) {
        thread.is_stepping = false;
        let stack = thread.registers.rsp;
        if habit == Habit::Return {
            // What `qsort` does after a comparison is still the work of the call of `qsort`.
            thread.cause = Some(thread.calls.last().map_or(call, |outer| outer.call));
        } else {
            let routine = self.modules.routine_at(thread.pc(), &self.memory);
            let routine = routine.map(|routine| Underway::start(routine, thread.arguments(), &self.memory));
            thread.calls.pop_if(|stale| stale.stack == stack);
            thread.calls.push(LibraryCall { call, stack, routine });
        }
    }
}

fn bytes_of(access: &Access, registers: &Words) -> Range<u64> {
    span(
        access.address(|register| words::first_word(register).map_or(0, |word| registers[word])),
        access.size as u64,
    )
}
