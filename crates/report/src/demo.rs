//! The reports of `memlens demo`, and a lesson's tour as its page holds it.

use std::collections::BTreeMap;
use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use crate::text::{Column, Style, Table};
use crate::{Output, Report};

/// The list of lessons.
#[derive(Serialize, JsonSchema)]
pub struct Lessons {
    /// In the order in which they are best taken.
    pub lessons: Vec<Listed>,
}

/// A lesson in the list.
#[derive(Serialize, JsonSchema)]
pub struct Listed {
    /// What `memlens demo` calls it.
    pub name: &'static str,
    /// Its program's file name.
    pub source: &'static str,
    /// What it shows.
    pub about: String,
}

/// A lesson's page or program, which has been written.
#[derive(Serialize, JsonSchema)]
pub struct Made {
    /// The lesson.
    pub lesson: &'static str,
    /// The path.
    pub file: String,
    /// If the page has the bundled run, a sentence that says so, and why.
    pub bundled: Option<String>,
    /// Commands to try.
    pub next: Vec<String>,
}

/// A guided way through a run.
#[derive(Serialize)]
pub struct Tour {
    /// What it is about.
    pub title: String,
    /// What the page starts with in its address bar, such as how it steps.
    pub params: BTreeMap<String, String>,
    /// In order.
    pub stops: Vec<Stop>,
}

/// One point of a tour.
#[derive(Serialize)]
pub struct Stop {
    /// Its heading.
    pub title: String,
    /// What is shown first.
    pub scene: Scene,
    /// What the reader is to predict.
    pub question: Option<String>,
    /// What is then revealed.
    pub answer: Option<Scene>,
}

/// A moment, with words on it.
#[derive(Serialize)]
pub struct Scene {
    /// The moment.
    pub step: u64,
    /// The moment that changes are marked since, if not the line or instruction before.
    pub from: Option<u64>,
    /// The words, with code between backticks.
    pub text: String,
    /// The address and size of some bytes to mark.
    pub mark: Option<(u64, u64)>,
    /// A command that shows more.
    pub command: Option<Transcript>,
}

/// A command that was run.
#[derive(Serialize)]
pub struct Transcript {
    /// As it is typed.
    pub line: String,
    /// What it printed.
    pub output: String,
}

impl Report for Lessons {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            let mut table = Table::new(&[Column::Left(16), Column::Left(0)]);
            for lesson in &self.lessons {
                table.cell(Style::Title, lesson.name).cell(Style::Plain, &lesson.about).end_row();
            }
            table.write(text, 2);
            text.end_line()
                .line(Style::Note, "`memlens demo NAME` opens one, and --source writes out its program.");
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}

impl Report for Made {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            self.bundled.iter().for_each(|origin| _ = text.line(Style::Warning, origin));
            text.plain("Wrote ").add(Style::Title, &self.file).line(Style::Plain, ". To go further:");
            self.next.iter().for_each(|command| _ = text.pad(2).line(Style::Plain, command));
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}
