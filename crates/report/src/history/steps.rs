//! The report of `memlens show --steps`: each instruction of a stretch of a run, with what it changed.

use std::io;
use std::ops::Range;

use foldhash::HashMap;
use memlens_history::{Error, Run};
use memlens_model::SourceLine;
use schemars::JsonSchema;
use serde::Serialize;

use super::changes::{Change, Fixed, changes};
use super::origin;
use crate::text::{Column, Style, Table, Text, cut, grouped};
use crate::{Input, Output, Place, Report};

/// A stretch of a run.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Steps {
    input: Input,
    /// The first step of the stretch.
    step: u64,
    steps: u64,
    /// Sentences on how it was chosen.
    pub notes: Vec<String>,
    #[serde(skip)]
    #[schemars(!skip)]
    trace: Vec<StepReport>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct StepReport {
    step: u64,
    thread: u32,
    address: String,
    function: Option<String>,
    #[serde(flatten)]
    place: Option<Place>,
    #[serde(skip)]
    source: Option<String>,
    text: String,
    changes: Vec<Change>,
}

impl Steps {
    /// Replays some steps.
    pub fn new(
        run: &Run,
        steps: Range<u64>,
        input: Input,
        source: &dyn Fn(&SourceLine) -> Option<String>,
    ) -> Result<Self, Error> {
        let (mut state, mut trace, mut fixed) =
            (run.recording.moment(steps.start)?, Vec::new(), HashMap::default());
        while state.number() < steps.end
            && let Some(step) = state.advance()?
        {
            let fixed = fixed.entry(step.pc).or_insert_with(|| Fixed::new(run, step.pc));
            let (function, place) = origin(run, step.pc);
            let source = place
                .as_ref()
                .and_then(|place| source(&SourceLine { file: place.file.clone(), line: place.line }));
            let changes = changes(run, (state.allocations(), &run.view(&state)), &step, fixed)?;
            trace.push(StepReport {
                step: step.number,
                thread: step.thread,
                address: step.pc.to_string(),
                function,
                place,
                source,
                text: fixed.text.clone(),
                changes,
            });
        }
        Ok(Self { input, step: steps.start, steps: run.recording.steps(), notes: Vec::new(), trace })
    }
}

impl Steps {
    fn write(&self, text: &mut Text) {
        const COLUMNS: [Column; 3] = [Column::Right, Column::Left(40), Column::Left(0)];
        let mut table = Table::new(&COLUMNS);
        let has_threads = self.trace.windows(2).any(|pair| pair[0].thread != pair[1].thread);
        for run in
            self.trace.chunk_by(|a, b| (a.thread, &a.function, &a.place) == (b.thread, &b.function, &b.place))
        {
            let first = &run[0];
            let thread = if has_threads { format!("thread {}, ", first.thread) } else { String::new() };
            let place = first.place.as_ref().map_or_else(String::new, |place| format!(" {}", place.short()));
            table.cell(
                Style::Note,
                &format!("{thread}{}{place}", cut(first.function.as_deref().unwrap_or_default(), 60)),
            );
            table.cell(Style::Title, &cut(first.source.as_deref().unwrap_or_default(), 100)).end_line();
            for step in run {
                let changes: Vec<_> = step.changes.iter().map(|change| change.text.as_str()).collect();
                table
                    .cell(Style::Note, &grouped(step.step))
                    .cell(Style::Plain, &cut(&step.text, 72))
                    .cell(Style::Value, &changes.join(", "))
                    .end_row();
            }
        }
        table.write_indenting_rows(text, 2);
        self.notes.iter().for_each(|note| _ = text.line(Style::Note, note));
    }
}

impl Report for Steps {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| self.write(text))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "trace", &self.trace)
    }
}
