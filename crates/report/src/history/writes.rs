//! The report of `memlens history`.

use std::io;
use std::ops::Range;

use foldhash::HashMap;
use memlens_analysis::running::{Answer, Moment};
use memlens_history::{Error, History, Lifetime, Offence, Run, Stray};
use memlens_model::{BlockEvent, RunAddress};
use schemars::JsonSchema;
use serde::Serialize;

use super::missing_start;
use super::strays::Finding;
use super::teller::{MAX_TEXT, Teller, WriteReport};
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
    /// `run`, `call` or `block`.
    lifetime: &'static str,
    /// Its value when its lifetime or the recording began, if it had one.
    initial: Option<String>,
    /// The call that made its block, and so gave it that value.
    #[serde(skip)]
    filler: Option<String>,
    findings: Vec<Finding>,
    /// Sentences on how the moment was chosen, and on what was not checked.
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
        let object = &answer.object;
        let own = start..RunAddress(start.0.saturating_add(object.size));
        let History { lifetime, initial, meaningful, stale_until, moments, mut suspects } =
            run.history((state, moment), own.clone())?;
        let bytes: Vec<_> =
            (0..).zip(&initial).map(|(offset, byte)| byte.filter(|_| offset < meaningful)).collect();
        let teller = |strays| {
            Teller::new((run, moment), (object, start), bytes.clone(), (stale_until, initial.clone()), strays)
        };
        let is_every = all || is_for_json;
        let mut told =
            teller(HashMap::default()).tell_all(&moments, is_every, |write| suspects.add(run, write))?;
        let (strays, sampled_from) = suspects.strays(run, all)?;
        let hits = |(_, bytes): &&(BlockEvent, Range<RunAddress>)| {
            bytes.start < own.end.plus(1) && own.start < bytes.end
        };
        let by_step = strays.iter().enumerate().flat_map(|(place, stray)| {
            stray.writes.iter().filter(hits).map(move |(by, _)| (by.step, (place, stray)))
        });
        // Strays are rare, so the writes are read a second time only if there are any.
        if let Some(by_step) = Some(by_step.collect::<HashMap<_, _>>()).filter(|all| !all.is_empty()) {
            told = teller(by_step).tell_all(&moments, is_every, |_| {})?;
        }
        let (writes, related) = told;
        let has_value = bytes.iter().all(Option::is_some) && (lifetime != Lifetime::Call || meaningful > 0);
        let initial = has_value.then(|| moment.value_of(object, &bytes, MAX_TEXT));
        let allocated = match &lifetime {
            Lifetime::Block(block) => block.allocated.filter(|call| call.step >= run.recording.first()),
            _ => None,
        };
        let filler = allocated.map(|call| {
            let name = run.library_callee(call.pc).filter(|name| !name.is_empty());
            name.map_or_else(|| "the allocator".into(), |name| name.to_string())
        });
        let is_related = |(place, stray): &(usize, &Stray)| {
            related.contains(place)
                || matches!(&stray.offence, Offence::Outside { bytes, .. } if *bytes == own)
        };
        let findings =
            strays.iter().enumerate().filter(is_related).filter_map(|(_, stray)| Finding::new(run, stray));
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
            ty: moment.type_name(object),
            address: start.to_string(),
            size: object.size,
            explanation: wording::explain_answer(moment, start, answer),
            lifetime: match lifetime {
                Lifetime::Run => "run",
                Lifetime::Call => "call",
                Lifetime::Block(_) => "block",
            },
            initial,
            filler,
            findings: findings.collect(),
            notes: missing_start(run.recording).into_iter().chain(unchecked).collect(),
            writes,
        })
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
        match (&self.writes[..], &self.initial) {
            ([], Some(initial)) if self.filler.is_some() => {
                let filler = self.filler.as_deref().unwrap_or_default();
                text.line(Style::Plain, &format!("It has held {initial} since {filler} made its block."));
            }
            ([], Some(initial)) => {
                _ = text.line(
                    Style::Plain,
                    &format!("Nothing writes to it in this recording: it stays {initial}."),
                )
            }
            ([], None) => _ = text.line(Style::Plain, "Nothing writes to it in its lifetime."),
            _ => table.write(text, 2),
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
