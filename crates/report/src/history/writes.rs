//! The report of `memlens history`.

use std::io;
use std::ops::Range;

use foldhash::HashMap;
use memlens_analysis::running::{Answer, Moment};
use memlens_history::replay::{Origin, Write};
use memlens_history::{Error, History, Lifetime, Offence, Run, Stray};
use memlens_model::{BlockEvent, RunAddress};
use schemars::JsonSchema;
use serde::Serialize;

use super::strays::Finding;
use super::teller::{MAX_TEXT, Teller, Told, WriteReport};
use super::{callee, missing_start, origin};
use crate::show::wording;
use crate::text::{Column, Style, Table, Text, count, cut, grouped};
use crate::{Input, Output, Place, Report};

/// The writes to one object.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Writes {
    input: Input,
    /// The moment at which the query was resolved.
    step: u64,
    steps: u64,
    path: String,
    #[serde(rename = "type")]
    ty: Option<String>,
    address: String,
    size: u64,
    explanation: String,
    /// `run`, `thread`, `call` or `block`.
    lifetime: &'static str,
    /// Its value when its lifetime or the recording began, if it had one.
    initial: Option<String>,
    /// What is said if there are no writes.
    #[serde(skip)]
    without_writes: String,
    findings: Vec<Finding>,
    /// Sentences on how the moment was chosen, on what replaced the last value, and on what was not checked.
    pub notes: Vec<String>,
    #[serde(skip)]
    #[schemars(!skip)]
    writes: Vec<WriteReport>,
}

impl Writes {
    /// The history of what a query names at a moment, which must be in memory at `start`. Unless `all` are asked
    /// for, or they are for JSON, only the writes that the text lists are described.
    pub fn new<'a>(
        run: &Run<'_, 'a>,
        (state, moment): (&memlens_history::replay::Moment, &Moment<'_, 'a>),
        (answer, start): (&Answer, RunAddress),
        input: Input,
        (all, is_for_json): (bool, bool),
    ) -> Result<Self, Error> {
        let (asked, object) = (&answer.object, &*answer.object.stored());
        let own = start..RunAddress(start.0.saturating_add(object.size));
        let History { lifetime, initial, meaningful, stale_until, span, mut suspects } =
            run.history((state, moment), own.clone())?;
        let bytes: Vec<_> =
            (0..).zip(&initial).map(|(offset, byte)| byte.filter(|_| offset < meaningful)).collect();
        let teller = |strays| {
            Teller::new(
                (run, moment),
                (asked, object, start),
                bytes.clone(),
                (stale_until, initial.clone()),
                strays,
            )
        };
        let is_every = all || is_for_json;
        let mut told =
            teller(HashMap::default()).tell_all(&span, is_every, |write| suspects.add(run, write))?;
        let (strays, sampled_from) = suspects.strays(run, all)?;
        let hits = |(_, bytes): &&(BlockEvent, Range<RunAddress>)| {
            bytes.start < own.end.plus(1) && own.start < bytes.end
        };
        let by_step = strays.iter().enumerate().flat_map(|(place, stray)| {
            stray.writes.iter().filter(hits).map(move |(by, _)| (by.step, (place, stray)))
        });
        // Strays are rare, so the writes are read a second time only if there are any.
        if let Some(by_step) = Some(by_step.collect::<HashMap<_, _>>()).filter(|all| !all.is_empty()) {
            told = teller(by_step).tell_all(&span, is_every, |_| {})?;
        }
        let Told { writes, related, replaced } = told;
        let value = |bytes: &[Option<u8>]| moment.value_of(asked, bytes, MAX_TEXT);
        let has_value = match lifetime {
            Lifetime::Block(_) => bytes.iter().any(Option::is_some),
            _ => bytes.iter().all(Option::is_some),
        };
        // A library's store of what was there already leaves no trace.
        let is_in_doubt = stale_until < *span.moments.end() && initial.iter().all(Option::is_some);
        let held = if is_in_doubt { Some(value(&initial)) } else { has_value.then(|| value(&bytes)) };
        let initial = has_value.then(|| value(&bytes));
        let allocated = match &lifetime {
            Lifetime::Block(block) => block.allocated.filter(|call| call.step >= run.recording.first()),
            _ => None,
        };
        let maker = allocated.map(|call| callee(run, call.pc).unwrap_or("the allocator".into()));
        let within = match lifetime {
            Lifetime::Run => "in this recording",
            _ if *span.moments.start() < run.recording.first() => "in this recording",
            _ => "in its lifetime",
        };
        let without_writes = match (held, maker, replaced.is_some()) {
            (None, ..) => format!("Nothing writes to it {within}."),
            (Some(held), Some(maker), false) => format!("It has held {held} since {maker} made its block."),
            (Some(held), Some(maker), true) => format!("It held {held} when {maker} made its block."),
            (Some(held), None, true) => format!("Nothing writes to it {within}: it starts as {held}."),
            (Some(held), None, false) if has_value => {
                format!("Nothing writes to it {within}: it stays {held}.")
            }
            (Some(held), None, false) => format!("Nothing changes it {within}: it stays {held}."),
        };
        let is_related = |(place, stray): &(usize, &Stray)| {
            related.contains(place)
                || matches!(&stray.offence, Offence::Outside { bytes, .. } if *bytes == own)
        };
        let mut said = foldhash::HashSet::default();
        let findings =
            strays.iter().enumerate().filter(is_related).filter_map(|(_, stray)| Finding::new(run, stray));
        let findings = findings.filter(|finding| said.insert(finding.message.clone())).collect();
        let replaced = replaced.map(|write| replacement(run, &write));
        let unchecked = sampled_from.map(|step| {
            format!(
                "From step {} on, only each instruction's first and last write was checked for overruns; --all checks every one.",
                grouped(step)
            )
        });
        Ok(Self {
            input,
            step: state.number(),
            steps: run.recording.steps(),
            path: object.path.clone(),
            ty: moment.type_name(asked),
            address: start.to_string(),
            size: object.size,
            explanation: wording::explain_answer(moment, start, answer),
            lifetime: match lifetime {
                Lifetime::Run => "run",
                Lifetime::Thread => "thread",
                Lifetime::Call => "call",
                Lifetime::Block(_) => "block",
            },
            initial,
            without_writes,
            findings,
            notes: missing_start(run.recording).into_iter().chain(replaced).chain(unchecked).collect(),
            writes,
        })
    }
}

/// A sentence on what replaced an object's last value without being a write to it.
fn replacement(run: &Run, write: &Write) -> String {
    let when = write.by.map_or_else(String::new, |by| {
        let place = origin(run, by.pc).1.map_or_else(String::new, |place| format!(" ({})", place.short()));
        format!(" at step {}{place}", grouped(by.step))
    });
    match write.origin {
        Origin::Mapping => format!("Its value was lost{when}, when its pages were unmapped or mapped anew."),
        _ => format!("The allocator overwrote it{when}, once its block was freed."),
    }
}

impl Writes {
    fn write(&self, text: &mut Text) {
        const COLUMNS: [Column; 5] =
            [Column::Right, Column::Left(28), Column::Left(28), Column::Left(40), Column::Left(0)];
        let ty = self.ty.clone().unwrap_or_else(|| count(self.size, "byte"));
        text.add(Style::Title, &self.path)
            .pad(3)
            .add(Style::Type, &ty)
            .line(Style::Note, &format!(" at {}: {}", self.address, self.explanation));
        let mut table = Table::new(&COLUMNS);
        table.headings(&["step", "line", "function", "value"]);
        if let Some(initial) = &self.initial {
            table
                .cell(Style::Note, "")
                .cell(Style::Note, "at the start")
                .cell(Style::Note, "")
                .cell(Style::Value, initial)
                .end_row();
        }
        let mut next = 0;
        for write in &self.writes {
            if let skipped @ 1.. = write.index - std::mem::replace(&mut next, write.index + 1) {
                table
                    .cell(
                        Style::Note,
                        &format!("… {} more; --all shows them", count(skipped as u64, "write")),
                    )
                    .end_line();
            }
            table.cell(Style::Note, &write.step.map(grouped).unwrap_or_default());
            table.cell(Style::Plain, &write.place.as_ref().map(Place::short).unwrap_or_default());
            table
                .cell(Style::Plain, &cut(write.function.as_deref().unwrap_or("a library"), 48))
                .cell(Style::Value, &write.value);
            table.cell(if write.stray { Style::Warning } else { Style::Note }, &write.note).end_row();
        }
        match self.writes.is_empty() {
            true => _ = text.line(Style::Plain, &self.without_writes),
            false => table.write(text, 2),
        }
        self.findings.iter().for_each(|finding| _ = text.line(Style::Warning, &finding.message));
        self.notes.iter().for_each(|note| _ = text.line(Style::Note, note));
    }
}

impl Report for Writes {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| self.write(text))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "writes", &self.writes)
    }
}
