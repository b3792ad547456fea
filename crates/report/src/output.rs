//! Where reports go: as text or as one JSON document, with long lists formatted in parallel and written in order.

use std::io::{self, Write};

use memlens_analysis::functions::{Functions, Listed, Reader};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::{Text, json};

/// The version of the JSON documents.
pub const SCHEMA: u32 = 1;

/// How many items one job formats, and how many jobs run before their results are written.
const CHUNK: usize = 64;
const CHUNKS_PER_BATCH: usize = 32;

/// How many bytes of a stream are written at once.
const STREAM_BUFFER: usize = 64 << 10;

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

#[derive(Serialize, JsonSchema)]
pub(crate) struct Document<'a, T> {
    /// The version of the document's format.
    #[schemars(extend("const" = SCHEMA))]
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
        self.foreign_json(&Document { schema: SCHEMA, keys })
    }

    /// Writes a document as it is, for a format that is not memlens's own.
    pub fn foreign_json(&mut self, document: &impl Serialize) -> io::Result<()> {
        let mut document = json(document)?;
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
        self.open_list(keys, key)?;
        self.in_order(items, |is_first, chunk| {
            let mut bytes = Vec::new();
            for (index, item) in chunk.iter().enumerate() {
                bytes.extend_from_slice(if is_first && index == 0 { b"\n" } else { b",\n" });
                bytes.append(&mut json(item)?);
            }
            Ok(bytes)
        })?;
        self.sink.write_all(b"\n]}\n")
    }

    /// Writes the text of each chosen function that has any, a blank line apart, while later ones are read.
    pub fn text_of_functions<'f, 'a>(
        &mut self,
        functions: &'f Functions<'a>,
        chosen: &[&'f Listed],
        write: impl Fn(&mut Text, &Reader<'f, 'a>, &'f Listed) -> Option<()> + Sync,
    ) -> io::Result<()> {
        let colour = self.colour;
        self.stream(functions, chosen, [b"", b"\n"], |reader, function| {
            let mut text = Text::new(colour);
            write(&mut text, reader, function)?;
            Some(Ok(text.finish().into_bytes()))
        })
    }

    /// Like [`json_with_list`](Self::json_with_list), with an item for each chosen function that has one.
    pub fn json_of_functions<'f, 'a, T: Serialize>(
        &mut self,
        (keys, key): (&impl Serialize, &str),
        functions: &'f Functions<'a>,
        chosen: &[&'f Listed],
        item: impl Fn(&Reader<'f, 'a>, &'f Listed) -> Option<T> + Sync,
    ) -> io::Result<()> {
        self.open_list(keys, key)?;
        self.stream(functions, chosen, [b"\n", b",\n"], |reader, function| {
            Some(json(&item(reader, function)?).map_err(Into::into))
        })?;
        self.sink.write_all(b"\n]}\n")
    }

    fn open_list(&mut self, keys: &impl Serialize, key: &str) -> io::Result<()> {
        let mut head = json(&Document { schema: SCHEMA, keys })?;
        head.pop();
        write!(head, ",\"{key}\":[")?;
        self.sink.write_all(&head)
    }

    /// Writes each function's bytes, after `first` for the first and after `between` for the rest.
    fn stream<'f, 'a>(
        &mut self,
        functions: &'f Functions<'a>,
        chosen: &[&'f Listed],
        [mut first, between]: [&[u8]; 2],
        format: impl Fn(&Reader<'f, 'a>, &'f Listed) -> Option<io::Result<Vec<u8>>> + Sync,
    ) -> io::Result<()> {
        let mut sink = io::BufWriter::with_capacity(STREAM_BUFFER, &mut self.sink);
        functions.each(chosen, format, |pieces| {
            pieces.into_iter().try_for_each(|piece| {
                sink.write_all(std::mem::replace(&mut first, between))?;
                sink.write_all(&piece?)
            })
        })?;
        sink.flush()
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
