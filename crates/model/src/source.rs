//! Where things came from: languages, compilers and lines.

use std::borrow::Cow;
use std::sync::Arc;

/// A name as a file holds it, borrowed unless it is not UTF-8.
pub type Name<'a> = Cow<'a, str>;

/// A source language.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Language {
    /// C.
    C,
    /// C++.
    Cpp,
    /// Rust.
    Rust,
    /// Assembly, or any other language.
    #[default]
    Other,
}

/// A compiler whose habits matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compiler {
    /// gcc or g++.
    Gcc,
    /// clang or clang++.
    Clang,
    /// rustc.
    Rustc,
    /// Any other.
    #[default]
    Other,
}

/// What a unit was written in and compiled by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Producer {
    /// The source language.
    pub language: Language,
    /// The compiler.
    pub compiler: Compiler,
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    /// The file's path where it was compiled.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
}

impl SourceLine {
    /// The file's name without its folders.
    pub fn file_name(&self) -> &str {
        Self::file_name_of(&self.file)
    }

    /// The last part of a path from any system.
    pub fn file_name_of(path: &str) -> &str {
        path.rsplit(['/', '\\']).next().unwrap_or_default()
    }
}

/// A Rust crate.
#[derive(Clone, Debug)]
pub struct Crate {
    /// The first part of the names in it.
    pub name: String,
    /// One of its source files.
    pub file: Arc<str>,
}
