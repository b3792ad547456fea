//! Gives the threads their turns, and waits for them.

use std::time::{Duration, Instant};

use super::alarms::{self, TICK};
use super::thread::Thread;
use super::{Flow, Halt, Session};
use crate::format::Ending;
use crate::record::Error;
use crate::tracee::{self, Resume, Stop, Tid};

/// How much of a run is lost at most if the recorder is killed while it is busy.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);

/// How long the program may keep the recorder waiting before what it has is written out.
const IDLE_TICKS: u32 = 5;

/// What becomes of a thread whose turn it is.
#[derive(PartialEq, Eq)]
pub enum Turn {
    Continues,
    /// It is stopped, and goes to the back of the queue.
    Yields,
    /// It is in the kernel, and will report when it is back.
    Away,
    Ended,
}

impl Session<'_> {
    pub(super) fn take_turns(&mut self) -> Halt {
        loop {
            match self.next_turn() {
                Ok(()) => {}
                Err(Halt::Failed(Error::Trace(error))) if tracee::is_gone(&error) => {}
                Err(halt) => return halt,
            }
        }
    }

    fn next_turn(&mut self) -> Flow {
        let mut idle = 0;
        while self.ready.is_empty() {
            self.hear(None, &mut idle)?;
        }
        let next = self.ready.pop_front();
        let Some(place) = self.others.iter().position(|thread| Some(thread.id) == next) else {
            return Ok(());
        };
        let mut thread = self.others.remove(place);
        let turn = self.turn(&mut thread);
        if matches!(turn, Ok(Turn::Yields) | Err(Halt::Done(_))) {
            self.ready.push_back(thread.id);
        }
        self.others.extend((!matches!(turn, Ok(Turn::Ended))).then_some(thread));
        turn.map(drop)
    }

    fn turn(&mut self, thread: &mut Thread) -> Flow<Turn> {
        self.turn_started = Instant::now();
        if thread.is_stepping {
            self.report_registers(thread);
        }
        loop {
            let turn = match thread.stop.take() {
                Some(stop) => self.deal_with(thread, stop)?,
                None if self.should_yield() => self.park(thread).map(|()| Turn::Yields)?,
                None => self.advance(thread).map(|()| Turn::Continues)?,
            };
            if turn != Turn::Continues {
                return Ok(turn);
            }
            self.attend(0)?;
        }
    }

    fn should_yield(&self) -> bool {
        !self.ready.is_empty() && self.turn_started.elapsed() > TICK
    }

    /// Lets a thread go on, and waits until it stops.
    pub(super) fn resume(&mut self, thread: &mut Thread, how: Resume) -> Flow<Stop> {
        thread.id.resume(how, std::mem::take(&mut thread.signal))?;
        let mut idle = 0;
        let stop = loop {
            if let Some(stop) = self.hear(Some(thread.id), &mut idle)? {
                break stop;
            } else if self.is_sprinting && idle > 1
                || !thread.is_stepping && thread.system_call.is_none() && self.should_yield()
            {
                // It may be spinning until another thread does something, with steps in its log.
                thread.id.interrupt()?;
            }
        };
        self.note_stop(thread, stop)?;
        Ok(stop)
    }

    /// Waits for one report or tick. Gives the stop if it is that of `wanted`, and queues any other.
    fn hear(&mut self, wanted: Option<Tid>, idle: &mut u32) -> Flow<Option<Stop>> {
        let Some((id, stop)) = tracee::wait(None)? else {
            *idle += 1;
            return self.attend(*idle).map(|()| None);
        };
        self.follow_suspension(stop);
        let has_ended = stop.is_end();
        if id == self.child.id && has_ended {
            self.child.has_ended = true;
            return Err(Halt::Ended(stop));
        } else if id == self.child.id && stop == Stop::Exec {
            return Err(Halt::Done(Ending::Replaced));
        } else if Some(id) == wanted {
            return Ok(Some(stop));
        }
        let Some(place) = self.others.iter().position(|thread| thread.id == id) else {
            self.newborn.extend((!has_ended).then_some(id));
            return Ok(None);
        };
        let mut thread = self.others.remove(place);
        // A thread that has just been killed will report again.
        let _ = self.note_stop(&mut thread, stop);
        thread.stop = Some(stop);
        self.others.insert(place, thread);
        self.ready.push_back(id);
        Ok(None)
    }

    /// Stops the recorder too once Ctrl-Z has stopped the program, which gives the terminal back to the shell.
    fn follow_suspension(&mut self, stop: Stop) {
        if stop == Stop::Suspended && self.alarms.is_asked_to_pause() {
            self.guide.before_use_of(2);
            alarms::pause();
        }
    }

    /// Does what cannot wait for a thread's turn.
    fn note_stop(&mut self, thread: &mut Thread, stop: Stop) -> Flow {
        if !stop.is_end() {
            thread.registers = thread.id.registers_at(stop)?;
        }
        if stop == Stop::SystemCall { self.note_system_call(thread) } else { Ok(()) }
    }

    /// Looks after the recorder's own affairs, when it has waited for `idle` ticks.
    fn attend(&mut self, idle: u32) -> Flow {
        if let Some(signal) = self.alarms.stop_request() {
            return Err(Error::Interrupted(signal).into());
        }
        if self.is_recording && (idle == IDLE_TICKS || self.last_flush.elapsed() > FLUSH_INTERVAL) {
            self.writer.flush();
            self.affinity.release();
            self.last_flush = Instant::now();
        }
        Ok(())
    }

    /// Lets the program run to its end unrecorded. It stays traced, so that it still dies with memlens.
    pub(super) fn run_out(&mut self, is_replaced: bool) -> Halt {
        self.affinity.release();
        let mut stops: Vec<_> = self.newborn.iter().map(|id| (*id, Stop::Paused)).collect();
        if is_replaced {
            stops.push((self.child.id, Stop::Paused));
        } else {
            self.breakpoints.lift(&self.memory, 0..u64::MAX);
            for thread in self.others.iter().filter(|thread| self.ready.contains(&thread.id)) {
                stops.push((thread.id, thread.stop.unwrap_or(Stop::Signal(thread.signal))));
            }
        }
        loop {
            for (id, stop) in stops.drain(..) {
                self.follow_suspension(stop);
                // If these fail, the thread has been killed.
                let _ = id.registers_at(stop);
                let _ = match stop {
                    Stop::Exited(_) | Stop::Killed(_) if id == self.child.id => {
                        self.child.has_ended = true;
                        return Halt::Ended(stop);
                    }
                    Stop::Signal(signal) => id.resume(Resume::Freely, signal),
                    Stop::Paused | Stop::Suspended if !self.has_thread(id) => id.resume(Resume::Untraced, 0),
                    Stop::Suspended => id.resume(Resume::Suspended, 0),
                    // The child must be let go before its parent can end, or it would die with memlens.
                    Stop::Spawned => self.let_go_of_spawn(id).and_then(|()| id.resume(Resume::Freely, 0)),
                    _ => id.resume(Resume::Freely, 0),
                };
            }
            match (tracee::wait(None), self.alarms.stop_request()) {
                (Err(error), _) => return error.into(),
                (_, Some(signal)) => return Error::Interrupted(signal).into(),
                (Ok(report), None) => stops.extend(report),
            }
        }
    }

    fn has_thread(&self, id: Tid) -> bool {
        std::fs::exists(format!("/proc/{}/task/{}", self.child.id.0, id.0)).unwrap_or(true)
    }

    fn let_go_of_spawn(&self, parent: Tid) -> std::io::Result<()> {
        let child = parent.spawned()?;
        // The wait fails if the child was first to report, and has been let go already.
        if !self.has_thread(child) && child.wait().is_ok() {
            let _ = child.resume(Resume::Untraced, 0);
        }
        Ok(())
    }
}
