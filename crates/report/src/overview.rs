//! Where a program's memory goes, on one screen.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use crate::layout::{TypeReport, write_ranking};
use crate::text::{Style, count};
use crate::{Input, Output, Report, frame, map};

const SECTIONS_SHOWN: usize = 6;

/// The answer of `memlens INPUT`. Its keys are those of `map`, `layout` and `frame`.
#[derive(Serialize, JsonSchema)]
pub struct Overview<'a> {
    /// What was read.
    pub input: Input,
    /// The sections and the largest statics.
    #[serde(flatten)]
    pub memory: map::Brief<'a>,
    /// How many types the program has; unknown without debug info.
    pub type_count: Option<usize>,
    /// The largest of them, the user's own first.
    pub types: Vec<TypeReport>,
    /// The largest frames, unless the code cannot be read.
    #[serde(flatten)]
    pub frames: Option<frame::Largest>,
    /// The input as a shell would need it typed, for the commands to try next.
    #[serde(skip)]
    pub argument: String,
}

impl Report for Overview<'_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            let input = &self.input;
            if input.command.is_some() {
                input.write_compilation(text);
            } else {
                let compiler =
                    input.compiler.as_ref().map_or_else(String::new, |compiler| format!(", from {compiler}"));
                text.add(Style::Title, &input.name).pad(3);
                text.line(Style::Plain, &format!("{} for {}{compiler}", self.memory.kind(), input.target))
                    .end_line();
            }
            self.memory.write(text, SECTIONS_SHOWN);
            match self.type_count {
                Some(0) => {}
                Some(total) => {
                    let heading = if total > self.types.len() {
                        format!("Largest of {}", count(total as u64, "type"))
                    } else {
                        "Types".into()
                    };
                    write_ranking(text.end_line().line(Style::Title, &heading), &self.types);
                }
                None => {
                    text.end_line().line(Style::Warning, "No debug info, so no types: compile with -g.");
                }
            }
            if let Some(frames) = self.frames.as_ref().filter(|frames| !frames.is_empty()) {
                frames.write(text.end_line().line(Style::Title, "Largest stack frames"));
            }
            text.end_line().line(
                Style::Note,
                &format!(
                    "Look closer with layout, map, frame or asm, as in: memlens layout {}",
                    self.argument
                ),
            );
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}
