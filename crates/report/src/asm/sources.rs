//! The text of source files, which whoever runs a report supplies.

use std::sync::Arc;

use memlens_analysis::operands::SourceLines;
use memlens_model::SourceFile;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

/// Finds source files.
pub trait Sources: Sync {
    /// A file as it is now.
    fn get(&self, file: &SourceFile) -> Source;
}

impl SourceLines for &dyn Sources {
    fn line(&self, file: &SourceFile, number: u32) -> Option<String> {
        self.get(file).whole_line(number).map(str::to_owned)
    }
}

/// What became of a source file.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String", extend("enum" = ["current", "changed", "missing"]))]
pub enum Source {
    /// It is as it was compiled, as far as that can be told.
    Current(Arc<SourceText>),
    /// It has changed since.
    Changed,
    /// It cannot be read.
    Missing,
}

/// A file's text, by line.
#[derive(Debug)]
pub struct SourceText {
    text: String,
    /// Where each line starts.
    starts: Vec<usize>,
}

impl SourceText {
    /// The text of the file at `path`. Bytes that are not UTF-8 read as replacement characters.
    pub fn new(path: &str, bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
        // gcc and clang also count a carriage return that stands alone, and rustc does not.
        let other_end = if path.ends_with(".rs") { b'\n' } else { b'\r' };
        let ends = memchr::memchr2_iter(b'\n', other_end, text.as_bytes())
            .filter(|&at| !text[at..].starts_with("\r\n"));
        let starts = std::iter::once(0).chain(ends.map(|at| at + 1)).collect();
        Self { text, starts }
    }

    /// All of it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How many bytes it takes.
    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&*self.starts)
    }
}

impl Source {
    /// A line, counted from 1, without the space around it.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.whole_line(number).map(str::trim)
    }

    /// A line, counted from 1.
    pub(crate) fn whole_line(&self, number: u32) -> Option<&str> {
        let Self::Current(source) = self else { return None };
        let start = *source.starts.get(number.checked_sub(1)? as usize)?;
        let line =
            &source.text[start..source.starts.get(number as usize).map_or(source.text.len(), |end| *end)];
        (!line.is_empty()).then(|| line.trim_end_matches(['\n', '\r']))
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(match self {
            Self::Current(_) => "current",
            Self::Changed => "changed",
            Self::Missing => "missing",
        })
    }
}
