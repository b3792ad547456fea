//! The parts that several reports share.

use std::sync::Arc;

use memlens_model::{Endian, Language, SourceLine, Target};
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::{Style, Text};

/// What a report was made from.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Input {
    /// The path as it was given, or the file name of a snippet.
    pub name: String,
    /// The processor.
    pub target: &'static str,
    /// `little` or `big`.
    pub endian: &'static str,
    /// For a source, the command that compiled it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The compiler and its version, from the debug info.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiler: Option<String>,
}

impl Input {
    /// Describes a file that is not a source.
    pub fn new(name: String, target: Target) -> Self {
        let endian = if target.endian == Endian::Big { "big" } else { "little" };
        Self { name, target: target.name(), endian, command: None, compiler: None }
    }

    /// For a source, writes a line that says how it was compiled.
    pub fn write_compilation(&self, text: &mut Text) {
        let Some(command) = &self.command else { return };
        let compiler = self.compiler.as_ref().map_or_else(String::new, |compiler| format!(" ({compiler})"));
        text.line(
            Style::Note,
            &format!("{}, compiled with {command}{compiler} for {}", self.name, self.target),
        )
        .end_line();
    }
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Place {
    /// The file's path where it was compiled.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
}

impl From<SourceLine> for Place {
    fn from(SourceLine { file, line }: SourceLine) -> Self {
        Self { file, line }
    }
}

impl Place {
    /// The file's name without its folders, and the line: `sizes.cc:11`.
    pub fn short(&self) -> String {
        [SourceLine::file_name_of(&self.file), ":", itoa::Buffer::new().format(self.line)].concat()
    }
}

/// For a number that the JSON has only if it is not 0.
pub(crate) fn is_zero(number: &u64) -> bool {
    *number == 0
}

pub(crate) fn serialize_language<S: serde::Serializer>(
    language: &Language,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.serialize_str(match language {
        Language::C => "c",
        Language::Cpp => "c++",
        Language::Rust => "rust",
        Language::Other => "other",
    })
}
