//! The largest frames at one line each: the summary of `frame`, and its share of the overview.

use std::cmp::Reverse;
use std::io;

use memlens_analysis::frame::Ranking;
use memlens_analysis::functions::{Functions, Listed};
use schemars::JsonSchema;
use serde::Serialize;

use super::build::Detail;
use super::{FrameReport, Keys, Kind, Slot, wording};
use crate::layout::type_label;
use crate::text::{Column, Style, Table, Text, count, cut, grouped};
use crate::{Input, Output, Report};

/// A longer name is cut; `frame NAME` shows it whole.
const MAX_NAME: usize = 48;

/// How many frames of libraries are listed after the program's own.
const MAX_OTHERS: usize = 4;

/// A program's largest frames, with the JSON keys of the whole report.
#[derive(Serialize, JsonSchema)]
pub struct Largest {
    /// How many frames were measured, and how many of them also grow at run time.
    frame_count: u64,
    /// How many frames grow at run time.
    dynamic_count: u64,
    frames: Vec<FrameReport>,
    /// How many of the first frames are the program's own.
    #[serde(skip)]
    own: usize,
    #[serde(skip)]
    has_debug_info: bool,
}

/// The ranking as a report of its own.
struct Summary<'s>(&'s Largest, Input);

impl Largest {
    /// The `top` largest frames among some functions, and a few of libraries that are as large.
    pub fn new(functions: &Functions, among: &[&Listed], top: usize) -> Self {
        let ranking = Ranking::new(functions, among, top);
        let describe = |chosen: &[&Listed]| {
            let detail = Detail { depth: None, inlined_outsiders: true };
            let mut frames =
                functions.collect(chosen, |reader, function| FrameReport::new(reader, function, detail));
            frames.sort_by_key(|frame| Reverse((frame.size + frame.red_zone, frame.dynamic)));
            frames
        };
        let mut frames = describe(&ranking.own);
        let own = frames.len();
        let others = if own == 0 { top } else { MAX_OTHERS.min(top / 3) };
        frames.append(&mut describe(&ranking.others[..others.min(ranking.others.len())]));
        let (frame_count, dynamic_count) = (ranking.count as u64, ranking.dynamic as u64);
        Self { frame_count, dynamic_count, frames, own, has_debug_info: functions.debug.is_some() }
    }

    /// Whether there is no frame to list.
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Writes the table: each frame's size, function and largest slot.
    pub fn write(&self, text: &mut Text) {
        let mut table = Table::new(&[
            Column::Right,
            Column::Left(MAX_NAME),
            Column::Right,
            Column::Left(MAX_NAME),
            Column::Left(0),
        ]);
        table.headings(&["bytes", "function", "", "largest slot"]);
        for (index, frame) in self.frames.iter().enumerate() {
            if index == self.own && index > 0 {
                table
                    .cell(Style::Note, "")
                    .cell(Style::Note, "from libraries, or without debug info")
                    .end_row();
            }
            let hedge = match (frame.dynamic, frame.upper_bound) {
                (true, true) => "about ",
                (true, false) => "over ",
                (false, true) => "at most ",
                (false, false) => "",
            };
            table.cell(Style::Plain, hedge).append(&grouped(frame.size + frame.red_zone));
            table.cell(Style::Plain, &cut(&frame.title(), MAX_NAME));
            // Of equals, a variable says the most.
            let largest = frame
                .slots
                .iter()
                .filter(|slot| slot.cfa_offset < 0)
                .max_by_key(|slot| (slot.kind != Kind::Unused, slot.size, slot.kind == Kind::Variable));
            let describe = |slot: &Slot| match &slot.ty {
                Some(ty) => format!("{}: {}", slot.label(), type_label(ty, frame.language)),
                None => slot.label().into_owned(),
            };
            table.cell(Style::Plain, &largest.map(|slot| grouped(slot.size)).unwrap_or_default());
            let style = largest.map_or(Style::Plain, |slot| slot.kind.style());
            table.cell(style, &cut(&largest.map(describe).unwrap_or_default(), MAX_NAME));
            table.cell(Style::Note, &frame.origin().unwrap_or_default()).end_row();
        }
        table.write(text, 2);
    }

    /// The ranking as all that a command prints.
    pub fn summary(&self, input: Input) -> impl Report {
        Summary(self, input)
    }
}

/// The largest frames.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SummaryKeys<'r> {
    #[serde(flatten)]
    keys: Keys<'r>,
    #[serde(flatten)]
    largest: &'r Largest,
}

impl Report for Summary<'_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        let Self(largest, input) = self;
        out.text(|text| {
            input.write_compilation(text);
            if largest.is_empty() {
                text.line(Style::Note, &wording::no_functions(input));
                return;
            }
            let frames = count(largest.frame_count, "frame");
            text.add(Style::Title, &input.name)
                .line(Style::Plain, &format!("   {frames}, the largest first"));
            largest.write(text);
            if largest.dynamic_count > 0 {
                let dynamic = count(largest.dynamic_count, "frame");
                text.line(Style::Plain, &format!("{dynamic} can grow at run time, as alloca makes one."));
            }
            if !largest.has_debug_info {
                text.line(Style::Note, wording::NO_DEBUG_INFO);
            }
            text.line(Style::Note, "Name a function to see every byte of its frame, or give --all.");
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        let Self(largest, input) = self;
        out.json(&SummaryKeys {
            keys: Keys { input, debug_info: largest.has_debug_info, notes: &[] },
            largest,
        })
    }
}
