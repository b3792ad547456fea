//! Where reports go: as text or as one JSON document, with long lists formatted in parallel and written in order.

use std::io::{self, Write};

use rayon::prelude::*;
use serde::Serialize;

use crate::text::Text;

/// The version of the JSON documents.
pub const SCHEMA: u32 = 1;

/// How many items one job formats, and how many jobs run before their results are written.
const CHUNK: usize = 64;
const CHUNKS_PER_BATCH: usize = 32;

/// The result of a command.
pub trait Report {
    /// Writes it for people.
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()>;

    /// Writes it for programs.
    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()>;
}

/// A destination for a report.
pub struct Output<'w> {
    sink: &'w mut dyn Write,
    colour: bool,
}

#[derive(Serialize)]
struct Document<'a, T> {
    schema: u32,
    #[serde(flatten)]
    keys: &'a T,
}

impl<'w> Output<'w> {
    /// Writes to `sink`, in large pieces.
    pub fn new(sink: &'w mut dyn Write, colour: bool) -> Self {
        Self { sink, colour }
    }

    /// Writes some text.
    pub fn text(&mut self, write: impl FnOnce(&mut Text)) -> io::Result<()> {
        let mut text = Text::new(self.colour);
        write(&mut text);
        self.sink.write_all(text.finish().as_bytes())
    }

    /// Writes the text of each item.
    pub fn text_of_each<T: Sync>(
        &mut self,
        items: &[T],
        write: impl Fn(&mut Text, &T) + Sync,
    ) -> io::Result<()> {
        let colour = self.colour;
        self.in_order(items, |_, chunk| {
            let mut text = Text::new(colour);
            chunk.iter().for_each(|item| write(&mut text, item));
            Ok(text.finish().into_bytes())
        })
    }

    /// Writes a document with these keys and the schema's version.
    pub fn json(&mut self, keys: &impl Serialize) -> io::Result<()> {
        let mut document = serde_json::to_vec(&Document { schema: SCHEMA, keys })?;
        document.push(b'\n');
        self.sink.write_all(&document)
    }

    /// Writes a document whose last key holds a long list, one item on each line.
    pub fn json_with_list<T: Serialize + Sync>(
        &mut self,
        keys: &impl Serialize,
        key: &str,
        items: &[T],
    ) -> io::Result<()> {
        let mut head = serde_json::to_vec(&Document { schema: SCHEMA, keys })?;
        head.pop();
        write!(head, ",\"{key}\":[")?;
        self.sink.write_all(&head)?;
        self.in_order(items, |is_first, chunk| {
            let mut bytes = Vec::new();
            for (index, item) in chunk.iter().enumerate() {
                bytes.extend_from_slice(if is_first && index == 0 { b"\n" } else { b",\n" });
                serde_json::to_writer(&mut bytes, item)?;
            }
            Ok(bytes)
        })?;
        self.sink.write_all(b"\n]}\n")
    }

    fn in_order<T: Sync>(
        &mut self,
        items: &[T],
        format: impl Fn(bool, &[T]) -> io::Result<Vec<u8>> + Sync,
    ) -> io::Result<()> {
        for (number, batch) in items.chunks(CHUNK * CHUNKS_PER_BATCH).enumerate() {
            let chunks = batch.par_chunks(CHUNK).enumerate();
            let pieces: Vec<_> =
                chunks.map(|(index, chunk)| format(number == 0 && index == 0, chunk)).collect();
            pieces.into_iter().try_for_each(|piece| self.sink.write_all(&piece?))?;
        }
        Ok(())
    }
}
