//! `show` of a recording: one moment, or a stretch of steps.

use std::str::FromStr;

use memlens_history::When;
use memlens_history::replay::Ending;
use memlens_model::{Blocks, Process};
use memlens_report::history::{Steps, fatal_free, missing_start};
use memlens_report::text::{count, grouped};

use super::{Args, Setting};
use crate::commands::{Outcome, values};
use crate::recorded::Recorded;
use crate::terminal;

/// How many steps are listed where no end is given, unless all are asked for.
const MAX_STEPS: u64 = 200;

/// Without a query, paths only tell which few blocks are nearest to the variables.
const NEAREST_BLOCKS: usize = 100;

/// The steps that `--steps` chooses.
#[derive(Clone, Debug)]
pub enum Stretch {
    /// So many, from `--at` or from the start.
    Count(u64),
    /// From one moment to another.
    Between(Option<When>, Option<When>),
}

impl FromStr for Stretch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let side = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
        // A path may have `../` in it.
        let dots = text.match_indices("..").map(|(at, _)| at).find(|at| !text[at + 2..].starts_with('/'));
        match dots {
            Some(at) => Ok(Self::Between(side(&text[..at])?, side(&text[at + 2..])?)),
            None => values::count(text)
                .map(Self::Count)
                .map_err(|_| "give a number of steps, 1 or more, or FROM..TO as in main..list.c:47"),
        }
    }
}

pub(super) fn show(args: &Args, recorded: &Recorded, json: bool) -> anyhow::Result<Outcome> {
    if let Some(stretch) = &args.steps {
        return steps(args, stretch, recorded, json);
    }
    let recording = recorded.run.recording;
    let mut notes = Vec::from_iter(missing_start(recording));
    let number = recorded.moment(&args.at.clone().unwrap_or_default(), &mut notes)?;
    // What the frames need of the files is then at hand.
    let state = recording.moment_beside(number, |bare| drop(recorded.run.view_with_lifetimes(bare)))?;
    let setting = Setting {
        input: recorded.input.clone(),
        step: Some((number, recording.steps())),
        has_ended: matches!(recording.ending(), Ending::Exited(_)) && number >= recording.end(),
        source: &|line| recorded.source(line),
    };
    // A block's type is sought in the steps after its birth.
    let births = state.allocations().iter().filter(|each| each.died.is_none()).map(|each| each.born);
    let report = || {
        let mut moment = recorded.run.view_with_lifetimes(&state)?;
        if args.queries.is_empty() {
            moment.limit_paths(NEAREST_BLOCKS);
        }
        args.report(&moment, setting, json)
    };
    // Many blocks take as long to sort as the frames do to read.
    let blocks = state.snapshot().blocks.as_deref();
    let (mut show, outcome) = rayon::in_place_scope(|scope| {
        scope.spawn(|_| _ = blocks.map(Blocks::live));
        scope.spawn(|_| _ = blocks.map(Blocks::freed));
        recording.expecting(births, report)
    })?;
    if number == recording.steps()
        && matches!(recording.ending(), Ending::Killed(_))
        && let Some(cause) = fatal_free(&recorded.run)?
    {
        show.explain_fault(&cause);
    }
    let is_cut = recording.ending() == Ending::CutShort && number == recording.end();
    show.notes.extend(notes.into_iter().chain(is_cut.then(|| "The recording was cut short here.".into())));
    terminal::show(&show, json)?;
    Ok(recorded.conclude(outcome))
}

fn steps(args: &Args, stretch: &Stretch, recorded: &Recorded, json: bool) -> anyhow::Result<Outcome> {
    let (total, mut notes) =
        (recorded.run.recording.steps(), Vec::from_iter(missing_start(recorded.run.recording)));
    let from = if let Stretch::Between(Some(from), _) = stretch { Some(from) } else { args.at.as_ref() };
    let first = from.map_or(Ok(recorded.run.recording.first()), |from| recorded.moment(from, &mut notes))?;
    let last = match stretch {
        Stretch::Count(count) => first.saturating_add(*count),
        Stretch::Between(_, Some(When::End)) => total,
        Stretch::Between(_, Some(When::Step(step))) => *step,
        Stretch::Between(_, Some(to)) => recorded.moment(to, &mut notes)?,
        Stretch::Between(_, None) if args.all || total - first <= MAX_STEPS => total,
        Stretch::Between(_, None) => {
            let next = first + MAX_STEPS;
            notes.push(format!(
                "… {} more; go on with --steps {next}.., or use --all",
                count(total - next, "step")
            ));
            next
        }
    };
    anyhow::ensure!(
        first <= last,
        "--steps ends at step {}, before it starts at step {}",
        grouped(last),
        grouped(first)
    );
    anyhow::ensure!(first < last.min(total), "--steps ends where it starts, at step {}", grouped(first));
    let mut steps =
        Steps::new(&recorded.run, first..last, recorded.input.clone(), &|line| recorded.source(line))?;
    steps.notes = notes;
    terminal::show(&steps, json)?;
    Ok(recorded.conclude(Outcome::Fine))
}
