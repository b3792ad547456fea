//! Takes one step of own code.

use std::ops::Range;
use std::rc::Rc;

use memlens_isa::movable::{MAX_LENGTH, Mover, Transfer};
use memlens_isa::{Access, Footprint, Habit, Store};

use super::reporting::Taken;
use super::thread::{LibraryCall, Thread};
use super::{Flow, Halt, Session};
use crate::format::words::{self, Words};
use crate::format::{Call, Ending, Origin, span};
use crate::record::observe::memory::Peek;
use crate::record::observe::routines::Underway;
use crate::record::translate::{RCX, RDI};
use crate::tracee::{Resume, Stop};

pub const SYSCALL_SIZE: u64 = 2;
pub const TRAP_FLAG: u64 = 1 << 8;
const POPFQ: u8 = 0x9d;

/// What the engine knows of an instruction that it runs where it is.
pub struct Known {
    footprint: Footprint,
    copy: Option<Transfer>,
    pops_flags: bool,
}

impl Session<'_> {
    pub(super) fn step(&mut self, thread: &mut Thread) -> Flow {
        let pc = thread.pc();
        self.watch(thread)?;
        self.check_bounds(pc, true)?;
        self.guide.at_moment(self.writer.steps(), thread.id.0);
        self.affinity.step(thread.id);
        let known = self.uncover(pc, &thread.words);
        if known.footprint.habit == Habit::SystemCall {
            // What the kernel does is recorded as what a library does.
            let call = Call { step: self.writer.steps(), pc };
            self.writer.step(pc + SYSCALL_SIZE, (0, &thread.words), None);
            (thread.is_stepping, thread.must_pass, thread.cause) = (false, true, Some(call));
        } else if self.execute(thread, &known)? {
            self.record_step(thread, pc, &known)?;
        }
        Ok(())
    }

    /// Records the step at `pc` that a copy has taken, or a part of if it is repeated, and has not logged.
    pub(super) fn settle_step(&mut self, thread: &mut Thread, pc: u64, is_partial: bool) -> Flow {
        if is_partial && thread.registers.rcx == thread.words[usize::from(RCX)] {
            return Ok(());
        }
        let now = std::mem::replace(&mut thread.registers.rip, pc);
        let registers = libc::user_regs_struct { rip: now, ..thread.registers };
        thread.recall_registers();
        let watched = self.watch(thread).and_then(|()| self.check_bounds(pc, true));
        thread.registers = registers;
        watched?;
        let known = self.uncover(pc, &thread.words);
        self.record_step(thread, pc, &known)
    }

    /// Ends the recording if it has come to a bound, before the step at `pc`.
    pub(super) fn check_bounds(&mut self, pc: u64, is_arrival: bool) -> Flow {
        let steps = self.writer.steps();
        self.arrivals += u64::from(is_arrival && steps > 0 && self.modules.stops.until.contains(&pc));
        Err(Halt::Done(match self.plan.until {
            Some(due) if self.arrivals >= due => Ending::ReachedPlace,
            _ if steps >= self.plan.max_steps => Ending::ReachedLimit,
            _ => return Ok(()),
        }))
    }

    /// Lifts the breakpoints from an instruction and from any code that it reads, and says what it does.
    pub(super) fn uncover(&mut self, pc: u64, registers: &Words) -> Rc<Known> {
        let known = Rc::clone(self.known.entry(pc).or_insert_with(|| {
            self.breakpoints.lift(&self.memory, span(pc, MAX_LENGTH as u64));
            let code = self.memory.bytes(pc, MAX_LENGTH as u64);
            let copy = Mover::default().describe(&code, pc).and_then(|movable| movable.copy);
            Rc::new(Known {
                footprint: Footprint::of(&code, pc),
                copy,
                pops_flags: code.first() == Some(&POPFQ),
            })
        }));
        let footprint = &known.footprint;
        self.breakpoints.lift(&self.memory, span(pc, footprint.length.into()));
        for load in &footprint.loads {
            let is_repeated = footprint.habit == Habit::Repeat;
            let read = bytes_of(load, registers);
            let is_code = is_repeated && self.modules.is_own(read.start);
            self.breakpoints.lift(&self.memory, if is_code { 0..u64::MAX } else { read });
        }
        known
    }

    /// Runs the instruction, and says whether it did anything. Any other stop is left in the thread.
    pub(super) fn execute(
        &mut self,
        thread: &mut Thread,
        Known { footprint, pops_flags, .. }: &Known,
    ) -> Flow<bool> {
        let (pc, count) = (thread.pc(), thread.registers.rcx);
        if footprint.habit == Habit::Repeat {
            self.run_to(thread, [pc + u64::from(footprint.length)])?;
            return Ok(thread.pc() != pc || thread.registers.rcx != count);
        }
        let flags = thread.registers.eflags;
        let stop = self.resume(thread, Resume::Instruction)?;
        // In the steps after a `popf`, Linux takes its own trap flag for the program's.
        if thread.registers.eflags & !flags & TRAP_FLAG != 0 && !pops_flags {
            thread.registers.eflags &= !TRAP_FLAG;
            thread.id.set_registers(&thread.registers)?;
        }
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

    /// Records the step at `pc`, from what the thread now holds.
    fn record_step(&mut self, thread: &mut Thread, pc: u64, Known { footprint, copy, .. }: &Known) -> Flow {
        const RDI_WORD: usize = RDI as usize;
        let (before, is_repeated) = (&thread.words.clone(), footprint.habit == Habit::Repeat);
        let source =
            copy.and_then(|copy| thread.veil.source(&copy, is_repeated, before, &self.capture.hidden));
        thread.read_words(footprint.uses_vectors)?;
        let stored = match footprint.store {
            Store::At(store) if is_repeated => {
                let (first, moved) =
                    (bytes_of(&store, before), thread.words[RDI_WORD].wrapping_sub(before[RDI_WORD]));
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
        // A repeated move that goes downward starts with its last element.
        let shift = stored.start.wrapping_sub(before[RDI_WORD]);
        let source = source.map(|source| if is_repeated { source.shifted(shift) } else { source });
        let set = words::differing(before, &thread.words);
        self.report_step(
            thread,
            Taken { pc, set, address: stored.start, bytes: &bytes, source: source.as_ref() },
        );
        if matches!(footprint.store, Store::Unknown) {
            self.record_changes(thread, Origin::Instruction)?;
        }
        if self.writer.steps() == 1 {
            // From here on the file opens, however soon the disk fills.
            self.writer.flush();
        }
        if !self.modules.is_own(thread.pc()) {
            self.leave_own_code(thread, footprint.habit == Habit::Return);
        }
        Ok(())
    }

    /// Notes that the step that a thread has just taken leads to other code.
    pub(super) fn leave_own_code(&mut self, thread: &mut Thread, is_return: bool) {
        let Some(call) = thread.cause else { return };
        thread.is_stepping = false;
        let stack = thread.registers.rsp;
        if is_return {
            // What `qsort` does after a comparison is still the work of the call of `qsort`.
            thread.cause = Some(thread.calls.last().map_or(call, |outer| outer.call));
        } else {
            let routine = self.modules.routine_at(thread.pc(), &self.memory);
            let routine = routine.map(|routine| Underway::start(routine, thread.arguments(), &self.view()));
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
