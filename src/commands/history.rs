//! `memlens history`.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use memlens_analysis::running::{Absence, Outlook, QueryError, Storage};
use memlens_history::replay::Moment;
use memlens_history::{Run, When};
use memlens_report::history::Writes;
use memlens_report::show::gone_block;
use memlens_report::text::{count, list};

use super::Outcome;
use super::show::{Focus, answer};
use crate::recorded::{NotInRun, Recorded, with_recording};
use crate::terminal;

/// The largest object whose bytes are followed.
const MAX_SIZE: u64 = 64 << 20;

/// Who wrote these bytes, and when?
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens history overflow.mlrec guest.visits
  memlens history list.mlrec 'head->next' --at list.c:47")]
pub struct Args {
    /// A recording, as `memlens run` makes
    #[arg(value_name = "RECORDING")]
    path: PathBuf,
    /// An address, or a path such as guest.visits, head->next, *block or row[2]
    #[arg(value_name = "QUERY")]
    query: String,
    /// The moment at which QUERY names the object: a step, FILE:LINE, FILE:LINE#N, a function, or end [default: end]
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,
    #[command(flatten)]
    focus: Focus,
    /// List and check every write, however many there are
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, json: bool) -> anyhow::Result<Outcome> {
    terminal::start_progress("reading".into());
    with_recording(&args.path, |recorded| Ok(recorded.conclude(show(&args, recorded, json)?)))
}

fn show(args: &Args, recorded: &Recorded, json: bool) -> anyhow::Result<Outcome> {
    let (run, mut notes) = (&recorded.run, Vec::new());
    let state = match &args.at {
        Some(when) => run.recording.moment(recorded.moment(when, &mut notes)?)?,
        None => default_moment(args, run, &mut notes)?,
    };
    let state = before_reuse(args, run, state, &mut notes)?;
    let moment = run.view(&state);
    // A pointer or a reference that is not yet written leads nowhere.
    let from = args.focus.frame(&moment)?;
    let answer = match answer(&run.view_with_lifetimes(&state)?, &args.query, from, Outlook::Call) {
        Ok(answer) => answer,
        Err(outcome) => return Ok(outcome),
    };
    let (path, size) = (&answer.object.path, answer.object.stored().size);
    let start = match &answer.object.storage {
        Storage::Memory(start) | Storage::Flag { address: start, .. } => *start,
        Storage::Elsewhere { registers, .. } if !registers.is_empty() => {
            bail!(
                "{path} is in {} at this moment, and only memory has a history; --steps of `show` lists registers",
                list(registers, "and")
            )
        }
        Storage::Absent(Absence::Unknown) => {
            bail!("where {path} is cannot be told at this moment; choose another with --at")
        }
        _ => bail!(
            "{path} is not in memory at this moment, so it has no history; compile with -O0 to keep it there"
        ),
    };
    ensure!(size <= MAX_SIZE, "{path} has {}; ask for a part of it", count(size, "byte"));
    let is_environment = moment
        .snapshot
        .environment
        .as_ref()
        .is_some_and(|block| start < block.end && block.start < start.plus(size));
    ensure!(!is_environment, "{path} is in the environment, whose values are not shown");
    let mut writes =
        Writes::new(run, (&state, &moment), (&answer, start), recorded.input.clone(), (args.all, json))?;
    writes.notes.splice(0..0, notes);
    terminal::show(&writes, json)?;
    Ok(Outcome::Fine)
}

/// A moment, unless the query names a block whose bytes another has by then: then the last of that block's life.
fn before_reuse<'r>(
    args: &Args,
    run: &Run<'r, '_>,
    state: Moment<'r>,
    notes: &mut Vec<String>,
) -> anyhow::Result<Moment<'r>> {
    let moment = run.view(&state);
    let error = moment.query_with(&args.query, args.focus.frame(&moment)?, Outlook::Call).err();
    let Some(number) = error.and_then(|error| moment.gone_block(&error)) else {
        drop(moment);
        return Ok(state);
    };
    let life = run.numbered_block(number)?;
    let gone = gone_block(&moment, number, life.as_ref().map(|life| &life.block));
    let last = life.and_then(|life| life.died?.checked_sub(1).filter(|last| *last >= life.born));
    let Some(last) = last.filter(|last| *last >= run.recording.first()) else {
        bail!(NotInRun(format!("{gone}; no step of the recording has it in use")))
    };
    notes.push(format!("{gone}; this is its own lifetime."));
    Ok(run.recording.moment(last)?)
}

/// The end, unless the query is about a local variable that is gone by then: then its first time in scope.
fn default_moment<'r>(args: &Args, run: &Run<'r, '_>, notes: &mut Vec<String>) -> anyhow::Result<Moment<'r>> {
    let end = run.recording.moment(run.recording.end())?;
    let found = {
        let moment = run.view(&end);
        moment.query_with(&args.query, args.focus.frame(&moment)?, Outlook::Call)
    };
    let Err(QueryError::NoName(name, _)) = found else { return Ok(end) };
    let Some(first) = run.first_in_scope(&name)? else { return Ok(end) };
    drop(end);
    notes.push(format!(
        "`{name}` is not in scope at the end, so this is its first lifetime; --at chooses another."
    ));
    Ok(run.recording.moment(first)?)
}
