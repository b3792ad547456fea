//! The report of `memlens check`: a verdict on each thing that a rule covers.

mod annotations;

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::annotations::{GitHub, Sarif};
use crate::text::{Column, Style, Table, count};
use crate::{Input, Output, Place, Report};

/// Whether a build keeps to its budgets.
#[derive(Serialize, JsonSchema)]
pub struct Check {
    /// What was read.
    pub input: Input,
    /// Every verdict, in the order of the rules' lines.
    pub results: Vec<Finding>,
    /// Whether the text also lists what passed.
    #[serde(skip)]
    pub lists_all: bool,
}

/// The verdict on one thing.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    /// The sort of rule, such as `type-size`.
    pub rule: &'static str,
    /// The type, function, section or region.
    pub subject: String,
    /// Whether it keeps to the rule.
    pub verdict: Verdict,
    /// What was measured, in bytes; if the verdict is unknown, the part that is known.
    pub value: Option<u64>,
    /// What the rule allows or requires.
    pub limit: Option<u64>,
    /// All that in a sentence.
    pub message: String,
    /// Where the subject is declared.
    pub declared: Option<Place>,
    /// Where the rule is.
    pub stated: Place,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The rule holds.
    Pass,
    /// It is broken.
    Fail,
    /// The build does not tell.
    Unknown,
}

impl Check {
    fn problems(&self) -> impl Iterator<Item = &Finding> {
        self.results.iter().filter(|finding| finding.verdict != Verdict::Pass)
    }

    fn summary(&self) -> String {
        let number = |verdict| self.results.iter().filter(|finding| finding.verdict == verdict).count();
        let mut summary = format!("{} passed", count(number(Verdict::Pass) as u64, "check"));
        for (verdict, what) in [(Verdict::Fail, "failed"), (Verdict::Unknown, "could not be decided")] {
            if let some @ 1.. = number(verdict) {
                summary += &format!(", {some} {what}");
            }
        }
        summary + "."
    }
}

impl Finding {
    /// The declaration, or for what has none, the rule.
    fn place(&self) -> &Place {
        self.declared.as_ref().unwrap_or(&self.stated)
    }
}

impl Report for Check {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        let mut table = Table::new(&[Column::Left(8), Column::Left(80), Column::Left(0)]);
        for finding in
            self.results.iter().filter(|finding| self.lists_all || finding.verdict != Verdict::Pass)
        {
            match finding.verdict {
                Verdict::Pass => table.cell(Style::Value, "ok"),
                Verdict::Fail => table.cell(Style::Warning, "FAIL"),
                Verdict::Unknown => table.cell(Style::Warning, "UNKNOWN"),
            };
            let places: Vec<_> = finding.declared.iter().chain([&finding.stated]).map(Place::short).collect();
            table.cell(Style::Plain, &finding.message).cell(Style::Note, &places.join(", ")).end_row();
        }
        out.text(|text| {
            self.input.write_compilation(text);
            table.write(text, 0);
            let style = if self.problems().next().is_some() { Style::Warning } else { Style::Title };
            text.line(style, &self.summary());
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}
