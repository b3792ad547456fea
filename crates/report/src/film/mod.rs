//! The page's view of a run: a film of consecutive moments, or of a core's one.
//!
//! Every moment is worked out here by the analyses that `show` uses, so the page only looks things up. Rows,
//! cards, register values and sentences are each stored once, and a track says from which moment each holds.
//! Moments count from the film's first.

mod captions;
mod code;
mod memory;
mod registers;
mod scenes;
mod since;
mod tables;

use std::cell::OnceCell;
use std::ops::{ControlFlow, RangeInclusive};

use memlens_analysis::running::Moment;
use memlens_history::replay::{Ending, Origin, Write};
use memlens_history::{Error, Run};
use memlens_isa::Syntax;
use memlens_model::Address;
use serde::Serialize;

use self::captions::{Caption, Deed, Narrator};
use self::code::Code;
use self::memory::{Entry, Memory};
use self::registers::{Registers, Watch};
use self::scenes::Scene;
use self::since::Since;
use self::tables::{Table, Track};
use crate::asm::Sources;
use crate::history::{remark, second_free};
use crate::show::wording;
use crate::text::{count, grouped};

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
    changes: Table<Deed>,
    did: Vec<Vec<u32>>,
    writes: Vec<Entry>,
    /// Each with the moment that shows it, its descriptor and its text.
    output: Vec<(usize, u8, String)>,
    /// Stray writes and second frees, each with the moment that shows it.
    alarms: Vec<(usize, String)>,
    /// What is said at the last moment, and whether that is of a fault.
    ending: String,
    is_fatal: bool,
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
        let (mut film, since, machine) = (Self::default(), Since::default(), moment.program.machine);
        film.code.add(moment, sources, syntax);
        film.memory.add(0, moment, (&since, &[]), &|_| false);
        let news = Watch::default().news(moment, &since, |number| {
            machine.register_of_dwarf(number.0).is_none_or(|register| !machine.vector.contains(register))
        });
        film.registers.add(0, news);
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
        let mut film =
            Self { first: *moments.start(), steps: Some(run.recording.steps()), ..Self::default() };
        let (mut narrator, mut own_blocks) = (Narrator::default(), Vec::new());
        captions::beside(run, &moments, |mut captions| {
            scenes::replay(run, &moments, |scene| {
                let handed = captions.as_mut().and_then(Iterator::next);
                let caption = handed.unwrap_or_else(|| narrator.caption(run, scene))?;
                own_blocks.resize_with(scene.allocations.len(), OnceCell::new);
                let is_own =
                    |index: usize| *own_blocks[index].get_or_init(|| run.is_users(&scene.allocations[index]));
                film.add(scene, caption, &is_own, reading);
                if !scene.is_last && film.size() <= room {
                    return Ok(ControlFlow::Continue(()));
                }
                captions = None;
                film.conclude(run, scene.moment).map(ControlFlow::Break)
            })
        })?;
        Ok(film)
    }

    /// Adds the next moment.
    fn add(&mut self, scene: &Scene, caption: Caption, is_own: &dyn Fn(usize) -> bool, reading: Reading) {
        let (&Scene { moment, step, since, .. }, Caption { did, registers }) = (scene, caption);
        self.did.extend(did.map(|did| did.into_iter().map(|deed| self.changes.number(deed)).collect()));
        let (number, thread) = (self.did.len(), moment.snapshot.threads.first());
        let writes = step.map_or(&[][..], |step| &step.writes);
        self.code.add(moment, reading.sources, reading.syntax);
        let first = self.first;
        let entry = |write: &Write| {
            let by = write.by.map_or(number - 1, |by| by.step.saturating_sub(first) as usize);
            (number, by, write.whole.start.0, write.whole.end.0 - write.whole.start.0)
        };
        self.writes.extend(writes.iter().filter(|write| write.origin == Origin::Instruction).map(entry));
        self.memory.add(number, moment, (since, &self.writes), is_own);
        self.registers.add(number, registers);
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
        let strays = run.strays(first..last, u64::MAX)?;
        for free in strays.second_frees.iter().filter(|free| free.by.step < last) {
            self.alarms.push(((free.by.step + 1 - first) as usize, second_free(run, free)));
        }
        for stray in strays.list {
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
