//! Turns a source, header, snippet or project into a file with debug info, with the user's own compiler.
//!
//! The first attempt is the likeliest reading of the input, with every probe: generated code that makes
//! the compiler describe something unused. Usually that is the only run. After a failure, the probes that
//! the errors name are dropped, then other readings and languages are tried. If all fail, the errors are
//! those of the likeliest reading without probes.

mod c;
mod cargo;
mod database;
mod error;
mod language;
mod own_files;
mod probe;
mod rust;
mod target;
#[cfg(test)]
mod tests;
mod tool;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use memlens_model::Crate;
use rayon::prelude::*;
use tempfile::TempDir;

pub use cargo::{Project, wrapper};
pub use database::Database;
pub use error::Error;
pub use language::{Language, language_of, scalar_names};
use own_files::OwnFiles;
use probe::Probe;
pub use probe::is_generated;
pub use tool::path_argument;

use crate::{files, interrupt};

/// The most that one source may have.
const MAX_SOURCE_SIZE: u64 = 256 << 20;

/// What to compile.
#[derive(Clone, Debug)]
pub enum Source {
    /// A source file or header.
    File(PathBuf),
    /// Declarations, statements or both.
    Snippet(String),
}

/// What the output is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Layouts alone, for which an object file is enough.
    Types,
    /// Addresses, sections and code, for which an executable is linked if that is possible.
    Program(Variables),
}

/// Where a snippet's variables go when both readings are valid, as with `int a = 5;`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variables {
    /// At file scope, up to the first statement.
    Global,
    /// In `main`.
    Local,
}

/// A source and how to compile it.
#[derive(Clone, Debug)]
pub struct Request {
    /// What to compile.
    pub source: Source,
    /// More C and C++ sources of the same program.
    pub companions: Vec<PathBuf>,
    /// Where C and C++ files get their project's flags.
    pub database: Database,
    /// The language, or `None` to tell it from the extension or the text.
    pub language: Option<Language>,
    /// The compiler's command, which may be several words. Otherwise `CC`, `CXX` or `RUSTC` names it.
    pub compiler: Option<String>,
    /// The user's flags. They win over ours, unless they would remove the debug info.
    pub flags: Vec<String>,
    /// A target triple, or an architecture's short name.
    pub target: Option<String>,
    /// What the output is for.
    pub purpose: Purpose,
    /// Names and type expressions to force into the debug info. Those that are not types are ignored.
    pub type_expressions: Vec<String>,
}

/// The kind of file that was made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Product {
    /// An object file, as asked for.
    Object,
    /// The user's program, linked.
    Linked,
    /// An executable with a generated empty `main`, because the source has none.
    LinkedWithEmptyMain,
    /// An object file, because linking failed.
    Unlinked {
        /// The linker's complaint, on one line.
        reason: String,
    },
}

/// A snippet as typed.
#[derive(Clone, Debug)]
pub struct Snippet {
    /// The file name that the debug info gives it. No such file exists.
    pub file_name: &'static str,
    /// The text, whose lines are numbered as in the debug info.
    pub text: String,
}

/// A compiler's output. Dropping it deletes the files, unless they are a project's.
#[derive(Debug)]
pub struct Compiled {
    /// The file, or each of several that were not linked together.
    pub outputs: Vec<PathBuf>,
    /// The kind of file it is.
    pub product: Product,
    /// The language that the source was compiled as.
    pub language: Language,
    /// The compiler and the flags that shape its output, such as `cc -g -O2`.
    pub description: String,
    /// What the compiler printed, or nothing.
    pub warnings: String,
    /// The snippet, if the source was one.
    pub snippet: Option<Snippet>,
    /// The user's own Rust crates, each with its root file.
    pub crates: Vec<Crate>,
    /// Whether Cargo built it, so that there may be too much to show it all.
    pub is_project: bool,
    /// How Cargo would start it, if it is a project's program.
    pub launch: Option<cargo::Launch>,
    /// Each type expression that compiled, with the name of a static variable that points to that type.
    /// For Rust's `str`, `[T]` and `dyn Trait`, which have no size, it points to a reference to them.
    /// A plain name that the debug info holds anyway gets no probe.
    pub probes: Vec<(String, String)>,
    /// For each record whose alignment the compiler was asked for, the typedef whose size is that alignment.
    pub alignments: HashMap<String, String>,
    own_files: OwnFiles,
    /// Filled once the last attempt is over.
    folders: Vec<TempDir>,
}

impl Compiled {
    /// Whether a path from the debug info is the input, or a header or module that is not the system's.
    pub fn is_own_file(&self, path: &str) -> bool {
        let path = Path::new(path);
        self.snippet.as_ref().is_some_and(|snippet| path.ends_with(snippet.file_name))
            || self.own_files.contains(path)
    }

    /// Whether a file is one of the user's that the compiler read, or a source or manifest of the project.
    pub fn reads(&self, path: &Path) -> bool {
        let is_of_project = |path: PathBuf| {
            (language_of(&path).is_some() || path.ends_with("Cargo.toml") || path.ends_with("Cargo.lock"))
                && self.own_files.contains(&path)
        };
        self.own_files.files.iter().any(|file| files::is_same(path, file))
            || path.canonicalize().is_ok_and(is_of_project)
    }

    /// Takes in another source of the same program.
    fn absorb(&mut self, other: Compiled) {
        if matches!(self.product, Product::Object | Product::Unlinked { .. }) {
            self.outputs.extend(other.outputs);
        }
        self.warnings += &other.warnings;
        self.probes.extend(other.probes);
        // A name may mean another record in each source.
        self.alignments.clear();
        self.own_files.extend(other.own_files);
        self.folders.extend(other.folders);
    }
}

/// Compiles the request's source. The program is never run, and nothing is written beside it.
pub fn compile(request: &Request) -> Result<Compiled, Error> {
    let companion = |path: &PathBuf| {
        compile_unit(&Request { source: Source::File(path.clone()), ..request.clone() }, None)
    };
    let others: Vec<_> = request.companions.par_iter().map(companion).collect();
    let others = others.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut compiled = compile_unit(request, Some(&others))?;
    others.into_iter().for_each(|other| compiled.absorb(other));
    Ok(compiled)
}

/// Compiles one source. If the program's other objects are given, it is linked with them.
fn compile_unit(request: &Request, others: Option<&[Compiled]>) -> Result<Compiled, Error> {
    let (text, mut settings) = match &request.source {
        Source::Snippet(text) => (text.clone(), Vec::new()),
        Source::File(path) if request.language.or(language_of(path)) == Some(Language::Rust) => {
            (read_text(path)?, Vec::new())
        }
        Source::File(path) => {
            let text = read_text(path)?;
            let settings = database::apply(request, path, &language::candidates(request, &text))?;
            (text, settings)
        }
    };
    if settings.is_empty() {
        settings.push((request.clone(), String::new()));
    }
    let folder = interrupt::temporary_folder()?;
    let mut compiled = first_success(settings, |(request, origin)| {
        let compiled = first_success(language::candidates(&request, &text), |language| {
            let job = Job { request: &request, language, text: &text, folder: folder.path() };
            match language {
                Language::C | Language::Cpp => c::compile(&job, others),
                Language::Rust => rust::compile(&job),
            }
        })?;
        Ok(Compiled { description: compiled.description + &origin, ..compiled })
    })?;
    compiled.folders.push(folder);
    Ok(compiled)
}

fn read_text(path: &Path) -> Result<String, Error> {
    read_file(path, MAX_SOURCE_SIZE)
}

/// Reads a file that a compiler reads too, which a pipe would not allow.
fn read_file(path: &Path, limit: u64) -> Result<String, Error> {
    let text = path.metadata().and_then(|metadata| match metadata.is_file() {
        true => files::read_text(path, limit),
        false => Err(io::Error::other("it is not a regular file")),
    });
    text.map_err(|source| Error::Read { path: path.to_owned(), source })
}

/// A request, read as one language.
struct Job<'a> {
    request: &'a Request,
    language: Language,
    text: &'a str,
    folder: &'a Path,
}

impl Job<'_> {
    fn snippet(&self) -> Option<Snippet> {
        let file_name = self.language.snippet_file_name();
        matches!(self.request.source, Source::Snippet(_))
            .then(|| Snippet { file_name, text: self.text.to_owned() })
    }

    /// Whether the user gave a flag that starts like this.
    fn has_flag(&self, start: &str) -> bool {
        self.request.flags.iter().any(|flag| flag.starts_with(start))
    }

    /// The compiler's messages, without the temporary folder's name.
    fn without_folder(&self, messages: &str) -> String {
        messages.replace(&*self.folder.join("").to_string_lossy(), "")
    }
}

/// The first of some choices that works, or else the first one's error. There must be a choice.
fn first_success<C, T>(choices: Vec<C>, mut attempt: impl FnMut(C) -> Result<T, Error>) -> Result<T, Error> {
    let mut choices = choices.into_iter();
    attempt(choices.next().expect("callers always have a likeliest choice"))
        .or_else(|error| choices.find_map(|choice| attempt(choice).ok()).ok_or(error))
}

/// A short name for a value, which is the same in each process.
fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016X}", hasher.finish())
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The identifiers, keywords and numbers of a text, comments and strings included.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_word_character(character)).filter(|word| !word.is_empty())
}

fn count_uses<'a>(words: impl Iterator<Item = &'a str>) -> HashMap<&'a str, usize> {
    let mut uses = HashMap::default();
    words.for_each(|word| *uses.entry(word).or_default() += 1);
    uses
}

/// Whether a word is in a list that spaces separate.
fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
