//! What `memlens view` prints: the page that it wrote, and what is in it.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use super::Contents;
use crate::text::{Style, count};
use crate::{Output, Report};

/// A page that was written.
#[derive(Serialize, JsonSchema)]
pub struct Written<'a> {
    /// Its path.
    pub page: String,
    /// Its size in bytes.
    pub size: u64,
    /// What it holds.
    #[serde(flatten)]
    pub contents: &'a Contents,
}

impl Report for Written<'_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            self.contents.input.write_compilation(text);
            let size = count(self.size, "byte");
            text.plain("Wrote ")
                .add(Style::Title, &self.page)
                .line(Style::Plain, &format!(" ({size}), with"));
            for part in &self.contents.parts {
                let style = if part.embedded < part.total { Style::Warning } else { Style::Plain };
                text.pad(2).line(style, &part.sentence);
            }
            for note in &self.contents.notes {
                text.line(Style::Note, note);
            }
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}
