//! The arguments that name an input, and opening it.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use memlens_history::Recording;
use memlens_image::{Image, Store};

use super::Program;
use super::cargo::CargoArgs;
use super::compiled::{open_compiled, undescribed};
use crate::compile::{self, Database, Language, Project, Purpose, Request, Source};
use crate::messages::complain_in_lines;
use crate::terminal;

/// The arguments that say what to read.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub struct InputArgs {
    /// A binary, library, object or archive; C or C++ sources, a header, or a Rust source; or a Cargo project
    #[arg(value_name = "INPUT")]
    pub path: Option<PathBuf>,
    /// The part of a universal Mach-O file to read, such as arm64 or x86_64
    #[arg(long)]
    arch: Option<String>,
    /// The sources that follow the first.
    #[arg(skip)]
    companions: Vec<PathBuf>,
    /// The project around the current folder is the INPUT, as for `cargo memlens`
    #[arg(long, global = true, hide = true)]
    cargo: bool,
    /// Declarations or statements to compile, in place of INPUT
    #[arg(short = 'e', value_name = "SNIPPET", allow_hyphen_values = true, help_heading = "Compiling")]
    pub snippet: Option<String>,
    /// The language, if not the one that the extension or the text suggests: c, c++ or rust
    #[arg(long, value_parser = language, help_heading = "Compiling")]
    pub lang: Option<Language>,
    /// The compiler [default: $CC, $CXX or $RUSTC, or else cc, c++ or rustc]
    #[arg(long, value_name = "COMMAND", help_heading = "Compiling")]
    cc: Option<String>,
    /// Flags for the compiler, such as '-O2 -DPACKED'
    #[arg(long, allow_hyphen_values = true, help_heading = "Compiling")]
    flags: Vec<String>,
    /// Look for headers in this folder too
    #[arg(short = 'I', value_name = "FOLDER", help_heading = "Compiling")]
    includes: Vec<String>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]", help_heading = "Compiling")]
    definitions: Vec<String>,
    /// Take a source's flags from this file [default: the nearest compile_commands.json]
    #[arg(long, value_name = "PATH", help_heading = "Compiling")]
    compile_commands: Option<PathBuf>,
    /// Take no flags from compile_commands.json
    #[arg(long, conflicts_with = "compile_commands", help_heading = "Compiling")]
    no_compile_commands: bool,
    /// The target to compile for: a triple, or a name such as i386, aarch64, arm, riscv64 or windows
    #[arg(long, help_heading = "Compiling")]
    target: Vec<String>,
    #[command(flatten)]
    project: CargoArgs,
}

fn language(name: &str) -> Result<Language, &'static str> {
    match name.to_lowercase().as_str() {
        "c" => Ok(Language::C),
        "c++" | "cpp" | "cxx" | "cc" => Ok(Language::Cpp),
        "rust" | "rs" => Ok(Language::Rust),
        _ => Err("the languages are c, c++ and rust"),
    }
}

impl InputArgs {
    /// Whether nothing was given.
    pub fn is_empty(&self) -> bool {
        *self == Self { cargo: self.cargo, ..Self::default() }
    }

    /// Sorts the words into inputs and NAMEs, and gives the NAMEs.
    ///
    /// Where an option gives the input, the first word is a NAME too. Sources after a source are inputs.
    pub fn with_names(&mut self, mut names: Vec<String>) -> Vec<String> {
        let is_given = self.snippet.is_some() || self.project.manifest_path.is_some();
        // A bare word may be both a function and a member's folder.
        let is_path =
            |word: &str| word.contains(std::path::is_separator) || [".", "..", "Cargo.toml"].contains(&word);
        let is_project = |word: &Path| is_path(&word.to_string_lossy()) && Project::is_named_by(word);
        let is_name = |word: &mut PathBuf| is_given || self.cargo && !is_project(word);
        if let Some(first) = self.path.take_if(is_name) {
            names.insert(0, first.to_string_lossy().into_owned());
        }
        let is_c =
            |path: &Path| path.is_file() && compile::language_of(path).is_some_and(|it| it != Language::Rust);
        if self.path.as_deref().is_some_and(is_c) {
            let sources = names.iter().take_while(|word| is_c(word.as_ref())).count();
            self.companions.extend(names.drain(..sources).map(PathBuf::from));
        }
        names
    }

    /// Takes the words after INPUT, for a command that has no NAMEs.
    pub fn add_sources(&mut self, words: Vec<String>) -> anyhow::Result<()> {
        if words.is_empty() {
            return Ok(());
        }
        match self.with_names(words).first() {
            Some(word) => bail!(
                "unexpected `{word}`: only C and C++ sources can follow a source, and a program's arguments follow --"
            ),
            None => Ok(()),
        }
    }

    /// The input once for each target, if there are several.
    pub fn for_each_target(&self) -> Option<impl Iterator<Item = (&str, Self)>> {
        let one = |target: &String| Self { target: vec![target.clone()], ..self.clone() };
        (self.target.len() > 1).then(|| self.target.iter().map(move |target| (target.as_str(), one(target))))
    }

    /// This input, and another that is compiled the same way.
    pub fn with_counterpart(mut self, path: PathBuf) -> (Self, Self) {
        let is_rust = |path: &PathBuf| compile::language_of(path) == Some(Language::Rust);
        // A crate is named after its file, and its types after the crate.
        if self.path.as_ref().is_some_and(is_rust)
            && is_rust(&path)
            && !self.flags.concat().contains("--crate-name")
        {
            self.flags.push("--crate-name=source".into());
        }
        (self.clone(), Self { path: Some(path), ..self })
    }

    /// Opens the input. A source is compiled for `purpose`, with `type_expressions` forced into its debug info.
    pub fn open<'s>(
        &self,
        store: &'s Store,
        purpose: Purpose,
        type_expressions: &[String],
    ) -> anyhow::Result<Program<'s>> {
        if self.target.len() > 1 {
            bail!("only `memlens layout` compares targets; give one --target");
        }
        let here = self.cargo.then_some(Path::new("."));
        let path = self.path.as_deref().or(self.project.manifest_path.as_deref());
        let source = match (&self.snippet, path.or(here.filter(|_| self.snippet.is_none()))) {
            (Some(_), Some(path)) => bail!("give either {} or a snippet, not both", path.display()),
            (None, None) => bail!("nothing to read: give a file, or a snippet with -e"),
            (None, Some(path)) if Some(path) == here || Project::is_named_by(path) => {
                return self.open_project(store, path, purpose, type_expressions);
            }
            _ if self.project != CargoArgs::default() => {
                bail!("Cargo's flags need a project as the INPUT, as in: memlens layout . --release")
            }
            (Some(snippet), None) => Source::Snippet(snippet.clone()),
            (None, Some(path)) if self.lang.is_some() || compile::language_of(path).is_some() => {
                Source::File(path.to_owned())
            }
            (None, Some(path)) => {
                if self.steers_compiler() || !self.target.is_empty() {
                    bail!(
                        "{}: --cc, --flags, -I, -D and --target apply to sources only; if this is one, add --lang",
                        path.display()
                    );
                }
                let name = path.display().to_string();
                terminal::start_progress(format!("reading {name}"));
                let image = Image::open_for(store, path, self.arch.as_deref());
                ensure!(
                    image.is_ok() || !Recording::recognises(path),
                    "{name} is a recording, which `memlens show`, `history` and `view` read; here, give the program"
                );
                return Ok(Program { name, image: image?, compiled: None });
            }
        };
        if self.arch.is_some() {
            bail!("--arch chooses a part of a universal file; for a source, give --target");
        }
        terminal::start_progress("compiling".into());
        let compiled = compile::compile(&Request {
            source,
            companions: self.companions.clone(),
            database: match &self.compile_commands {
                Some(path) => Database::At(path.clone()),
                None if self.no_compile_commands => Database::Ignored,
                None => Database::Nearest,
            },
            language: self.lang,
            compiler: self.cc.clone(),
            flags: self.compiler_flags()?,
            target: self.target.first().cloned(),
            purpose,
            type_expressions: type_expressions.to_vec(),
        })?;
        if !compiled.warnings.is_empty() {
            complain_in_lines(&format!("`{}` warns:\n{}", compiled.description, compiled.warnings));
        }
        let path = self.path.as_ref().map(|path| path.display().to_string());
        let name = path.or_else(|| Some(compiled.snippet.as_ref()?.file_name.to_owned())).unwrap_or_default();
        let sources: Vec<_> = [name.clone()]
            .into_iter()
            .chain(self.companions.iter().map(|path| path.display().to_string()))
            .collect();
        open_compiled(store, name, compiled, &sources)
    }

    fn steers_compiler(&self) -> bool {
        self.cc.is_some()
            || [&self.flags, &self.includes, &self.definitions].iter().any(|list| !list.is_empty())
    }

    fn compiler_flags(&self) -> anyhow::Result<Vec<String>> {
        let mut flags: Vec<_> = self.includes.iter().map(|folder| format!("-I{folder}")).collect();
        flags.extend(self.definitions.iter().map(|definition| format!("-D{definition}")));
        for line in &self.flags {
            flags.extend(shlex::split(line).with_context(|| format!("--flags has an open quote: {line}"))?);
        }
        Ok(flags)
    }

    /// Builds a Cargo project, and builds it again for the type expressions that it does not describe.
    fn open_project<'s>(
        &self,
        store: &'s Store,
        path: &Path,
        purpose: Purpose,
        type_expressions: &[String],
    ) -> anyhow::Result<Program<'s>> {
        if self.steers_compiler() {
            bail!("--cc, --flags, -I and -D do not apply to a Cargo project; set RUSTFLAGS or a profile");
        }
        terminal::start_progress("building with Cargo".into());
        let project = self.project.project(path.to_owned(), self.target.first().cloned());
        let mut build = project.build(purpose)?;
        let program = open_compiled(store, build.name(), build.compiled(&[]), &[])?;
        let missing = undescribed(&program, type_expressions);
        if missing.is_empty() {
            return Ok(program);
        }
        build.describe_types(&missing)?;
        open_compiled(store, program.name, build.compiled(&missing), &[])
    }
}
