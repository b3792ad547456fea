//! The page's view of a run: a film of consecutive moments, or of a core's one.
//!
//! Every moment is worked out here by the analyses that `show` uses, so the page only looks things up. Rows,
//! cards, register values and sentences are each stored once, and a track says from which moment each holds.
//! Moments count from the film's first.

mod code;
mod memory;
mod registers;
mod since;
mod tables;

use std::ops::RangeInclusive;

use foldhash::HashMap;
use memlens_analysis::running::Moment;
use memlens_history::replay::{Ending, Origin, Step, Write};
use memlens_history::{Error, Run};
use memlens_isa::Syntax;
use memlens_model::Address;
use serde::Serialize;

use self::code::Code;
use self::memory::{Entry, Memory};
use self::registers::Registers;
use self::since::Since;
use self::tables::{Table, Track};
use crate::asm::Sources;
use crate::history::{Change, Fixed, changes, remark};
use crate::show::wording;
use crate::text::{count, grouped};

/// Telling which variables have not been written yet searches the recording at each moment, so it is done only
/// for a run of up to so many steps.
const MAX_STEPS_WITH_LIFETIMES: u64 = 2_000;

/// Each moment unwinds every frame, and a change to the heap may move every block in its list. A film ends once it
/// has passed so many of them.
const MAX_WORK: usize = 2_000_000_000;
const WORK_OF_A_FRAME: usize = 1024;

/// How many of the nearest blocks a step's writes name by their paths. No more are drawn.
const NAMED_BLOCKS: usize = 24;

/// How many bytes of the program's output are embedded: the last that a film's end has seen.
const MAX_OUTPUT: usize = 256 << 10;

/// Consecutive moments of a program.
#[derive(Default, Serialize)]
pub struct Film {
    /// The number of the first moment, and how many steps the recording has. A core has none.
    first: u64,
    steps: Option<u64>,
    #[serde(flatten)]
    code: Code,
    #[serde(flatten)]
    memory: Memory,
    #[serde(flatten)]
    registers: Registers,
    thread: Track,
    /// Things that steps did, and for each step some places in that table.
    changes: Table<(&'static str, Option<String>, String)>,
    did: Vec<Vec<u32>>,
    writes: Vec<Entry>,
    /// Each with the moment that shows it, its descriptor and its text.
    output: Vec<(usize, u8, String)>,
    /// Stray writes, each with the moment that shows it.
    alarms: Vec<(usize, String)>,
    /// What is said at the last moment, and whether that is of a fault.
    ending: String,
    is_fatal: bool,
    #[serde(skip)]
    since: Since,
    /// The step after which the program exits.
    #[serde(skip)]
    exit: Option<u64>,
}

/// How code is shown.
#[derive(Clone, Copy)]
pub struct Reading<'r> {
    /// The text of the program's files.
    pub sources: &'r dyn Sources,
    /// How to write x86 instructions.
    pub syntax: Syntax,
}

impl Film {
    /// The one moment of a core.
    pub fn of_core(moment: &Moment, Reading { sources, syntax }: Reading) -> Self {
        let (mut film, machine) = (Self::default(), moment.program.machine);
        film.code.add(moment, sources, syntax);
        film.memory.add(0, moment, (&film.since, &[]), &|_| false);
        film.registers.add(0, moment, &film.since, |number| {
            machine.register_of_dwarf(number.0).is_none_or(|register| !machine.vector.contains(register))
        });
        film.ending = moment.snapshot.fault.map(|fault| wording::fault(moment, fault)).unwrap_or_default();
        film.is_fatal = moment.snapshot.fault.is_some();
        film
    }

    /// Up to `steps` steps around a moment, or fewer if those would take more than about `room` bytes.
    pub fn around(
        run: &Run,
        moment: u64,
        mut steps: u64,
        room: usize,
        reading: Reading,
    ) -> Result<Self, Error> {
        let total = run.recording.steps();
        loop {
            let first =
                moment.saturating_sub(steps / 2).min(total.saturating_sub(steps)).max(run.recording.first());
            let film = Self::of_moments(run, first..=total.min(first.saturating_add(steps)), room, reading)?;
            if film.moments().contains(&moment) {
                return Ok(film);
            }
            steps = (film.did.len() as u64).min(steps / 2);
        }
    }

    fn of_moments(
        run: &Run,
        moments: RangeInclusive<u64>,
        room: usize,
        reading: Reading,
    ) -> Result<Self, Error> {
        let recording = run.recording;
        let mut film = Self { first: *moments.start(), steps: Some(recording.steps()), ..Self::default() };
        film.exit = matches!(recording.ending(), Ending::Exited(_)).then(|| recording.end());
        let mut state = recording.moment(film.first)?;
        let (mut step, mut fixed, mut work) = (None::<Step>, HashMap::default(), 0);
        let is_short = recording.steps() <= MAX_STEPS_WITH_LIFETIMES;
        let mut own_blocks = Vec::new();
        loop {
            let allocations = state.allocations();
            own_blocks.resize_with(allocations.len(), std::cell::OnceCell::new);
            let mut moment = if is_short { run.view_with_lifetimes(&state)? } else { run.view(&state) };
            moment.limit_paths(NAMED_BLOCKS);
            let is_own = |index: usize| *own_blocks[index].get_or_init(|| run.is_users(&allocations[index]));
            if let Some(step) = &step {
                let fixed = fixed.entry(step.pc).or_insert_with(|| Fixed::new(run, step.pc));
                let did = changes(run, (allocations, &moment), step, fixed)?.into_iter();
                let did = did.map(|Change { kind, name, text, .. }| film.changes.number((kind, name, text)));
                film.did.push(did.collect());
            }
            film.add(&moment, step.as_ref(), is_short, &is_own, reading);
            let frames =
                (0..moment.snapshot.threads.len().min(1)).map(|thread| moment.stack(thread).frames.len());
            work += WORK_OF_A_FRAME * frames.sum::<usize>();
            work += step.as_ref().filter(|step| !step.blocks.is_empty()).map_or(0, |_| allocations.len());
            if state.number() >= *moments.end() || work > MAX_WORK || film.size() > room {
                film.conclude(run, &moment)?;
                return Ok(film);
            }
            drop(moment);
            step = state.advance()?;
        }
    }

    /// Adds the moment after a step.
    fn add(
        &mut self,
        moment: &Moment,
        step: Option<&Step>,
        is_anew: bool,
        is_own: &dyn Fn(usize) -> bool,
        reading: Reading,
    ) {
        let (number, thread) = (self.did.len(), moment.snapshot.threads.first());
        self.since.advance(moment, step.filter(|_| !is_anew));
        let writes = step.map_or(&[][..], |step| &step.writes);
        self.code.add(moment, reading.sources, reading.syntax);
        let first = self.first;
        let entry = |write: &Write| {
            let by = write.by.map_or(number - 1, |by| by.step.saturating_sub(first) as usize);
            (number, by, write.whole.start.0, write.whole.end.0 - write.whole.start.0)
        };
        self.writes.extend(writes.iter().filter(|write| write.origin == Origin::Instruction).map(entry));
        self.memory.add(number, moment, (&self.since, &self.writes), is_own);
        match step.filter(|step| Some(step.number) == self.exit) {
            Some(last) => self.registers.add_last(number, last),
            None => self.registers.add(number, moment, &self.since, |register| {
                step.is_some_and(|step| step.registers.iter().any(|change| change.register == register))
            }),
        }
        self.thread.set(number, thread.map_or(0, |thread| thread.id));
        let others = writes.iter().filter(|write| write.origin != Origin::Instruction);
        self.writes.extend(others.filter(|write| self.memory.draws(&write.whole)).map(entry));
    }

    /// Adds what is known of the film's steps as a whole, given its last moment.
    fn conclude(&mut self, run: &Run, moment: &Moment) -> Result<(), Error> {
        let (recording, first, last) = (run.recording, self.first, *self.moments().end());
        let mut room = MAX_OUTPUT;
        for output in recording.output()?.iter().rev().filter(|output| output.moment <= last) {
            let kept = &output.bytes[output.bytes.len().saturating_sub(room)..];
            let cut = if kept.len() < output.bytes.len() { "…" } else { "" };
            let text = format!("{cut}{}", String::from_utf8_lossy(kept));
            self.output.push((output.moment.saturating_sub(first) as usize, output.descriptor, text));
            let Some(left) = room.checked_sub(output.bytes.len()) else { break };
            room = left;
        }
        self.output.reverse();
        for stray in run.strays(first..last, u64::MAX)?.list {
            for (by, bytes) in stray.writes.iter().filter(|(by, _)| (first..last).contains(&by.step)) {
                let said = format!("A stray write{}.", remark(run, &stray, bytes.start));
                self.alarms.push(((by.step + 1 - first) as usize, said));
            }
        }
        self.alarms.sort_by_key(|(moment, _)| *moment);
        self.is_fatal = moment.snapshot.fault.is_some();
        self.ending = match (moment.snapshot.fault, recording.ending()) {
            _ if last < recording.steps() => {
                "The page ends here: `memlens view --at` chooses other steps.".into()
            }
            (Some(fault), _) => wording::fault(moment, fault),
            (_, Ending::Exited(status)) => format!("The program exited with status {status}."),
            _ => "The recording ends here, and the program ran on.".into(),
        };
        Ok(())
    }

    /// About how many bytes it takes in a page.
    fn size(&self) -> usize {
        self.memory.size()
            + self.registers.size()
            + (self.changes.len() + self.writes.len() + self.did.len()) * 12
    }

    /// The numbers that its moments have in the recording.
    pub fn moments(&self) -> RangeInclusive<u64> {
        self.first..=self.first + self.did.len() as u64
    }

    /// Where the main file's functions start that it passes through.
    pub fn functions(&self) -> impl Iterator<Item = Address> {
        self.code.functions.iter().copied()
    }

    /// How many steps it has, how many there are, and the same in words.
    pub(crate) fn extent(&self) -> (usize, usize, String) {
        let (first, last) = self.moments().into_inner();
        let Some(total) = self.steps else { return (1, 1, "the core's one moment".into()) };
        let sentence = match last - first < total {
            true => format!(
                "steps {} to {} of {}: --at WHEN chooses others, and --max-steps and --max-size make room",
                grouped(first),
                grouped(last),
                grouped(total)
            ),
            false => count(total, "step"),
        };
        (self.did.len(), total as usize, sentence)
    }
}
