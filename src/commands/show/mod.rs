//! `memlens show`.

mod recorded;
mod stopped;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use memlens_analysis::running::{Answer, FrameId, Moment, Outlook, QueryError};
use memlens_history::{Recording, When};
use memlens_model::SourceLine;
use memlens_report::Input;
use memlens_report::show::{Part, Request, Show, gone_block, query_error};

use self::recorded::Stretch;
use super::Outcome;
use crate::recorded::{NotInRun, with_recording};
use crate::stopped::Examined;
use crate::{complain, terminal};

/// What is in memory at this moment? What is this address?
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens show list.mlrec --at list.c:47
  memlens show list.mlrec --at sum 'at->next' heap#1 '$rsp'
  memlens show one_int.mlrec --steps
  memlens show core --program ./server
  memlens show --pid 4242 --thread 4250")]
pub struct Args {
    /// A recording or a core
    #[arg(value_name = "RECORDING|CORE", required_unless_present = "pid")]
    path: Option<PathBuf>,
    /// Addresses to explain, or paths such as guest.visits, head->next, *block or row[2]
    #[arg(value_name = "QUERY", allow_negative_numbers = true)]
    queries: Vec<String>,
    /// For a recording, the moment: a step, FILE:LINE, FILE:LINE#N, a function, or end [default: end]
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["pid", "program"])]
    at: Option<When>,
    /// List instructions and what each changed: N of them from --at, or those from one WHEN to another
    #[arg(long, value_name = "N|FROM..TO", num_args = 0..=1, default_missing_value = "..")]
    #[arg(conflicts_with_all = ["pid", "program", "queries", "only", "thread", "frame"])]
    steps: Option<Stretch>,
    /// Look at a running process, which is left as it was found
    #[arg(long, value_name = "N")]
    pid: Option<u32>,
    /// For a core, the program that made it [default: the path that the core names]
    #[arg(long, value_name = "FILE", conflicts_with = "pid")]
    program: Option<PathBuf>,
    #[command(flatten)]
    focus: Focus,
    /// Show only these parts
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    only: Vec<PartName>,
    /// Leave out nothing for being long, and show the variables of libraries' frames
    #[arg(long)]
    all: bool,
}

/// The arguments that say where names are looked up from.
#[derive(clap::Args, Debug)]
pub struct Focus {
    /// The thread to look at [default: the one that acts or faulted]
    #[arg(long, value_name = "ID")]
    thread: Option<u32>,
    /// The frame to look at, by its number [default: the innermost of your own code]
    #[arg(long, value_name = "N")]
    frame: Option<usize>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum PartName {
    Stack,
    Registers,
    Statics,
    Heap,
    Regions,
}

/// What a moment is one of.
struct Setting<'s> {
    input: Input,
    step: Option<(u64, u64)>,
    has_ended: bool,
    source: &'s dyn Fn(&SourceLine) -> Option<String>,
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    // With --pid there is no file, so the first word is a QUERY too.
    if let Some(first) = args.path.take_if(|_| args.pid.is_some()) {
        args.queries.insert(0, first.to_string_lossy().into_owned());
    }
    terminal::start_progress("reading".into());
    let Examined { result: mut report, outcome, notes } = match (&args.path, args.pid) {
        (Some(path), _) if Recording::recognises(path) => {
            ensure!(args.program.is_none(), "a recording holds its program, so --program is not needed");
            return with_recording(path, |recorded| recorded::show(&args, recorded, json));
        }
        (Some(path), _) => stopped::core(&args, path, json)?,
        (None, pid) => stopped::process(&args, pid.context("give a recording, a core or --pid")?, json)?,
    };
    report.notes.extend(notes);
    terminal::show(&report, json)?;
    Ok(outcome)
}

impl Focus {
    /// The frame that is chosen.
    pub fn frame(&self, moment: &Moment) -> anyhow::Result<FrameId> {
        let threads = &moment.snapshot.threads;
        let Some(thread) = threads.iter().position(|thread| self.thread.is_none_or(|id| thread.id == id))
        else {
            let ids: Vec<_> = threads.iter().map(|thread| thread.id.to_string()).collect();
            bail!(NotInRun(format!(
                "there is no such thread at this moment; the threads are: {}",
                ids.join(", ")
            )));
        };
        let count = moment.stack(thread).frames.len();
        match self.frame {
            Some(frame) if frame >= count => {
                bail!(NotInRun(format!("there is no frame {frame}: the last is {}", count - 1)))
            }
            Some(frame) => Ok(FrameId { thread, frame }),
            None => Ok(moment
                .frames(thread)
                .find(|id| moment.is_own(*id))
                .unwrap_or(FrameId { thread, frame: 0 })),
        }
    }
}

/// What a query names. If it names nothing, says why and gives the outcome of that.
pub fn answer(moment: &Moment, query: &str, from: FrameId, outlook: Outlook) -> Result<Answer, Outcome> {
    moment.query_with(query, from, outlook).map_err(|error| {
        let elsewhere = match &error {
            QueryError::NoName(name, _) => moment.functions_with_variable(name),
            _ => Vec::new(),
        };
        complain(&match moment.gone_block(&error).zip(moment.heap()) {
            Some((number, heap)) => {
                let gone = gone_block(moment, number, heap.listed(number).map(|index| &heap.blocks[index]));
                format!("{gone}; choose an earlier moment with --at")
            }
            None => query_error(query, &error, &elsewhere),
        });
        if matches!(error, QueryError::Syntax(_) | QueryError::Unknown(_)) {
            Outcome::Failed
        } else {
            Outcome::Finding
        }
    })
}

impl Args {
    fn parts(&self, json: bool) -> Vec<Part> {
        let part = |name: &PartName| match name {
            PartName::Stack => Part::Stack,
            PartName::Registers => Part::Registers,
            PartName::Statics => Part::Statics,
            PartName::Heap => Part::Heap,
            PartName::Regions => Part::Regions,
        };
        match &self.only[..] {
            [] if !self.queries.is_empty() && !json => Vec::new(),
            [] if self.focus.frame.is_some() && !json => vec![Part::Stack],
            [] => <PartName as clap::ValueEnum>::value_variants().iter().map(part).collect(),
            only => only.iter().map(part).collect(),
        }
    }

    fn report(&self, moment: &Moment, setting: Setting, json: bool) -> anyhow::Result<(Show, Outcome)> {
        let focus = self.focus.frame(moment)?;
        let answers: Vec<_> =
            self.queries.iter().map(|query| answer(moment, query, focus, Outlook::Line)).collect();
        let outcome = answers.iter().filter_map(|answer| answer.as_ref().err().copied()).max();
        let Setting { input, step, has_ended, source } = setting;
        let (one_thread, one_frame) = (self.focus.thread.is_some(), self.focus.frame.is_some());
        let request = Request {
            input,
            step,
            has_ended,
            parts: &self.parts(json),
            focus,
            one_thread,
            one_frame,
            all: self.all,
            is_for_json: json,
            source,
        };
        let answers: Vec<_> =
            self.queries.iter().zip(answers).map(|(query, answer)| (query.as_str(), answer.ok())).collect();
        let show = Show::new(moment, request, &answers);
        let unknown = show.lacks_an_answer().then_some(Outcome::Failed);
        Ok((show, outcome.max(unknown).unwrap_or(Outcome::Fine)))
    }
}
