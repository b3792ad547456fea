//! The engines, which control the program through ptrace.
//!
//! The plain one single-steps own code. Other code runs freely until it meets a breakpoint. There is one wherever
//! own code can be entered: at each function, after each call and at each landing pad. Memory is then compared
//! with the recording's, and the changes are put down to the call that left own code.
//!
//! The fast one runs both sorts of code as copies that keep a log, and does as the plain one does wherever
//! there is no copy.
//!
//! One thread runs at a time, so every moment is one that the process really had. A thread's turn ends when
//! it enters a system call, which may block, or when it has had its share of time.

mod affinity;
mod alarms;
mod allocating;
mod breakpoints;
mod draining;
mod launch;
mod library;
mod limits;
mod reporting;
mod schedule;
mod sprinting;
mod stepping;
mod system_calls;
mod thread;
mod trap_action;

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;

use self::affinity::Affinity;
use self::alarms::Alarms;
use self::breakpoints::Breakpoints;
use self::launch::{Child, Errands};
use self::stepping::Known;
use self::thread::Thread;
use self::trap_action::TrapAction;
use super::observe::allocators::Heap;
use super::observe::capture::Capture;
use super::observe::memory::{LiveMemory, Peek};
use super::observe::modules::Modules;
use super::observe::pages::Pages;
use super::observe::secrets::Secrets;
use super::translate::Cache;
use super::{Engine, Error, Finish, Guide, Plan};
use crate::format::{Ending, Signal};
use crate::tracee::{Stop, Tid};
use crate::writer::Writer;

pub struct Tracer {
    /// Whether it runs copies of the code.
    pub is_fast: bool,
}

/// Why the engine stops recording.
enum Halt {
    /// The process has ended, with this stop.
    Ended(Stop),
    /// The recording has, and the program is to run on.
    Done(Ending),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

type Flow<T = ()> = Result<T, Halt>;

struct Session<'s> {
    plan: &'s Plan,
    guide: &'s mut dyn Guide,
    writer: &'s mut Writer,
    child: Child,
    memory: LiveMemory,
    capture: Capture,
    modules: Modules,
    heap: Heap,
    breakpoints: Breakpoints,
    known: HashMap<u64, Rc<Known>>,
    cache: Option<Cache>,
    /// Room for the log of a sprint.
    log: Vec<u8>,
    is_sprinting: bool,
    trap_action: TrapAction,
    alarms: Alarms,
    affinity: Affinity,
    /// The threads other than the one whose turn it is.
    others: Vec<Thread>,
    /// Those of them that are stopped, in the order of their turns.
    ready: VecDeque<Tid>,
    /// The first stops of children whose parents have yet to report them.
    newborn: Vec<Tid>,
    is_recording: bool,
    /// How many times the place to start at has been reached, or since then the place to stop at.
    arrivals: u64,
    last_signal: Option<Signal>,
    turn_started: Instant,
    last_flush: Instant,
}

impl Engine for Tracer {
    fn record(&self, plan: &Plan, guide: &mut dyn Guide, writer: &mut Writer) -> Result<Finish, Error> {
        let child = launch::launch(plan)?;
        let memory = LiveMemory::open(child.id.0)?;
        let mut capture = prepare_capture(plan, child.id, &memory, writer)?;
        let arena = if self.is_fast { Errands::new(child.id, &memory)?.arena()? } else { None };
        capture.foreign = arena.map_or(0..0, |arena| arena.range());
        let (others, ready) = (vec![Thread::new(child.id, None)?], [child.id].into());
        let mut session = Session {
            plan,
            guide,
            writer,
            child,
            memory,
            capture,
            modules: Modules::default(),
            heap: Heap::default(),
            breakpoints: Breakpoints::default(),
            known: HashMap::default(),
            cache: arena.map(Cache::new),
            log: Vec::new(),
            is_sprinting: false,
            trap_action: TrapAction::default(),
            alarms: Alarms::start()?,
            affinity: Affinity::default(),
            others,
            ready,
            newborn: Vec::new(),
            is_recording: false,
            arrivals: 0,
            last_signal: None,
            turn_started: Instant::now(),
            last_flush: Instant::now(),
        };
        session.discover_modules(session.child.id)?;
        session.run()
    }
}

impl Session<'_> {
    fn run(&mut self) -> Result<Finish, Error> {
        let mut halt = self.take_turns();
        let ending = match halt {
            Halt::Done(ending) => ending,
            Halt::Ended(Stop::Exited(status)) => Ending::Exited(status),
            Halt::Ended(Stop::Killed(number)) => {
                let unseen = Signal { number: number as u32, thread: self.child.id.0, address: None };
                Ending::Killed(self.last_signal.filter(|last| last.number == unseen.number).unwrap_or(unseen))
            }
            _ => Ending::CutShort,
        };
        self.guide.before_use_of(2);
        self.writer.end(ending);
        if let Halt::Done(_) = halt {
            halt = self.run_out(ending == Ending::Replaced);
        }
        let finish = |status| Finish { ending, status, was_interrupted: alarms::was_interrupted() };
        match halt {
            Halt::Ended(Stop::Exited(status)) => Ok(finish(status)),
            Halt::Ended(Stop::Killed(signal)) => Ok(finish(128 + signal as u8)),
            Halt::Failed(error) => Err(error),
            Halt::Ended(_) | Halt::Done(_) => unreachable!("only an exit or a signal ends a process"),
        }
    }
}

/// Prepares to follow the memory of a child that has just been launched.
fn prepare_capture(plan: &Plan, child: Tid, memory: &LiveMemory, writer: &mut Writer) -> io::Result<Capture> {
    // The stack starts with the count of arguments, and the strings of both lists lie in one row.
    let stack = child.registers()?.rsp;
    let start = memory.word(stack + 8);
    let arguments = start..start + plan.arguments.iter().map(|each| each.len() as u64 + 1).sum::<u64>();
    let block = std::fs::read(format!("/proc/{}/environ", child.0))?;
    writer.environment(arguments.end..arguments.end + block.len() as u64);
    let path = plan.program.as_os_str().as_encoded_bytes().to_vec();
    let public = vec![std::fs::read(&plan.program)?, memory.bytes(start, arguments.end - start), path];
    let secrets = Secrets::new(arguments.end, &block, public);
    Ok(Capture::new(Pages::open(child.0, Errands::new(child, memory)?.watcher()?)?, secrets, arguments))
}
