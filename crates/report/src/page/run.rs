//! The blocks of a page that shows a run, and pages whose blocks were made beforehand.

use std::io::{self, Write};

use serde::Serialize;

use super::{Block, Page, Part, to_json, write_blocks};
use crate::film::Film;

#[derive(Serialize)]
struct Run<'f> {
    film: &'f Film,
    start: u64,
}

impl Page {
    /// Adds a film, which opens at the moment `start`.
    pub fn add_film(&mut self, film: &Film, start: u64) {
        let (embedded, total, sentence) = film.extent();
        self.add("run", &Run { film, start });
        self.contents.parts.push(Part { noun: "step", embedded, total, sentence });
        self.note("It holds values from the program's memory. Environment values read as *, but copies of short ones can remain.".into());
    }
}

/// Writes a page with the block elements of an earlier one, and a sentence on where they come from.
pub fn write_bundled(blocks: &str, origin: &str, sink: &mut impl Write) -> io::Result<()> {
    write_blocks([blocks, &Block::new("origin", &to_json(&origin)).0].into_iter(), sink)
}
