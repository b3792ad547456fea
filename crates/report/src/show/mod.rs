//! The report of `memlens show`: a program's memory at one moment.

mod cards;
mod dump;
mod heap;
mod readings;
mod regions;
mod rows;
mod text;
mod threads;
mod value;
pub(crate) mod wording;

use std::io;

use memlens_analysis::running::{Answer, FrameId, Moment};
use memlens_model::SourceLine;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::cards::Card;
use self::heap::HeapReport;
use self::regions::RegionReport;
pub(crate) use self::rows::{Row, Subject};
use self::threads::ThreadReport;
pub(crate) use self::threads::{FLAGS, flags, meaning, return_target};
pub use self::value::Value;
use self::value::{Detail, State};
pub(crate) use self::value::{area_name, hex, text as value_text};
pub use self::wording::{gone_block, query_error, signal_name};
use crate::common::is_zero;
use crate::{Input, Output, Place, Report};

/// How many statics are shown unless all are asked for.
const MAX_STATICS: usize = 30;

/// The parts of a moment that can be shown alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The threads' frames.
    Stack,
    /// The registers.
    Registers,
    /// The program's own statics and thread-locals.
    Statics,
    /// The heap's blocks.
    Heap,
    /// The address space.
    Regions,
}

/// What to show of a moment.
pub struct Request<'r> {
    /// The program.
    pub input: Input,
    /// For a recording, the step and the number of steps.
    pub step: Option<(u64, u64)>,
    /// Whether the program's own code has finished, so that its frames keep no block alive.
    pub has_ended: bool,
    /// The parts to show.
    pub parts: &'r [Part],
    /// The frame that is chosen, or the first thread's innermost that is the user's.
    pub focus: FrameId,
    /// Whether only that frame's thread is shown.
    pub one_thread: bool,
    /// Whether only that frame is shown in full.
    pub one_frame: bool,
    /// Whether nothing is left out for being long.
    pub all: bool,
    /// Whether it is for JSON, which lists every block.
    pub is_for_json: bool,
    /// The text of a line of source.
    pub source: &'r dyn Fn(&SourceLine) -> Option<String>,
}

impl Request<'_> {
    /// How much is said of one object among many.
    fn detail(&self) -> Detail {
        let mut detail = Detail::brief(self.all);
        detail.names_targets = self.is_for_json;
        detail
    }
}

/// A program's memory at one moment.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Show {
    input: Input,
    /// For a recording, the moment that is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<u64>,
    /// How many steps the recording has.
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<u64>,
    position: Position,
    /// A sentence on the signal that ends the program.
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threads: Option<Vec<ThreadReport>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    statics: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "is_zero")]
    statics_omitted: u64,
    #[serde(flatten)]
    heap: Option<HeapReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    regions: Option<Vec<RegionReport>>,
    /// The answers to the queries, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<Value>,
    /// Sentences on what could not be read, or on how the moment was chosen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip)]
    parts: Vec<Part>,
    #[serde(skip)]
    all: bool,
}

/// Where the frame in focus is.
#[derive(Debug, Serialize, JsonSchema)]
struct Position {
    function: Option<String>,
    #[serde(flatten)]
    place: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
}

impl Show {
    /// The requested parts of a moment, and the answers to queries.
    pub fn new(moment: &Moment, request: Request, answers: &[(&str, Option<Answer>)]) -> Self {
        let wants = |part| request.parts.contains(&part);
        let frame = moment.frame(request.focus);
        let mut statics = wants(Part::Statics).then(|| moment.statics(request.focus.thread));
        let statics_omitted = statics.as_mut().filter(|_| !request.all).map_or(0, |statics| {
            // Those of the file in focus are likeliest to be wanted.
            statics.sort_by_key(|(each, _)| each.file() != frame.line.as_ref().map(|line| &*line.file));
            let omitted = statics.drain(statics.len().min(MAX_STATICS)..).count();
            statics.sort_by_key(|(_, object)| object.address());
            omitted as u64
        });
        let brief = request.detail();
        let value = |(query, answer): &(&str, Option<Answer>)| match answer {
            Some(answer) => Value::answer(moment, answer, Detail::full(request.all)),
            None => Value { path: Some((*query).into()), state: Some(State::NoMatch), ..Value::default() },
        };
        Self {
            step: request.step.map(|(step, _)| step),
            steps: request.step.map(|(_, steps)| steps),
            position: Position {
                function: frame.function.clone(),
                place: frame.line.clone().map(Place::from),
                source: frame.line.as_ref().and_then(request.source),
            },
            fault: moment.snapshot.fault.map(|fault| wording::fault(moment, fault)),
            threads: (wants(Part::Stack) || wants(Part::Registers))
                .then(|| threads::report(moment, &request)),
            statics: statics
                .map(|all| all.iter().map(|(_, object)| Value::named(moment, object, brief)).collect()),
            statics_omitted,
            heap: wants(Part::Heap).then(|| HeapReport::new(moment, &request)),
            regions: wants(Part::Regions).then(|| regions::report(moment)),
            values: answers.iter().map(value).collect(),
            notes: Vec::new(),
            parts: request.parts.to_vec(),
            all: request.all,
            input: request.input,
        }
    }

    /// Adds a sentence on what led to the signal that ends the program.
    pub fn explain_fault(&mut self, cause: &str) {
        self.fault.iter_mut().for_each(|fault| *fault = format!("{fault} {cause}"));
    }

    /// Whether a query names something whose bytes are unknown.
    pub fn lacks_an_answer(&self) -> bool {
        self.values.iter().any(|value| {
            value.ty.is_some() && matches!(value.state, Some(State::Unknown | State::OptimisedOut))
        })
    }
}

impl Report for Show {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| self.write(text))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}
