//! The arguments that name an input, and opening it.

use std::path::PathBuf;

use anyhow::{Context, bail};
use memlens::compile::{self, Language, Purpose, Request, Source};
use memlens_image::{Image, Store};
use memlens_model::Arch;

use super::Program;
use crate::{complain, terminal};

/// The arguments that say what to read.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub struct InputArgs {
    /// A binary, library or object, or a C, C++ or Rust source or header
    #[arg(value_name = "INPUT")]
    pub path: Option<PathBuf>,
    /// The part of a universal Mach-O file to read, such as arm64 or x86_64
    #[arg(long)]
    arch: Option<String>,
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
    /// The target to compile for: a triple, or a name such as i386, aarch64, arm, riscv64 or windows
    #[arg(long, help_heading = "Compiling")]
    target: Vec<String>,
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
    /// With a snippet there is no INPUT, so the first word is a NAME too.
    pub fn with_names(&mut self, mut names: Vec<String>) -> Vec<String> {
        if let Some(first) = self.path.take_if(|_| self.snippet.is_some()) {
            names.insert(0, first.to_string_lossy().into_owned());
        }
        names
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
        let source = match (&self.snippet, &self.path) {
            (Some(_), Some(path)) => bail!("give either {} or a snippet, not both", path.display()),
            (Some(snippet), None) => Source::Snippet(snippet.clone()),
            (None, Some(path)) if self.lang.is_some() || compile::language_of(path).is_some() => {
                Source::File(path.clone())
            }
            (None, Some(path)) => {
                if self.cc.is_some() || !self.target.is_empty() || !self.flags.is_empty() {
                    bail!(
                        "{}: --cc, --flags and --target apply to sources only; if this is one, add --lang",
                        path.display()
                    );
                }
                let name = path.display().to_string();
                terminal::start_progress(format!("reading {}", memlens_report::text::printable(&name)));
                return Ok(Program {
                    name,
                    image: Image::open_for(store, path, self.arch.as_deref())?,
                    compiled: None,
                });
            }
            (None, None) => bail!("nothing to read: give a file, or a snippet with -e"),
        };
        if self.arch.is_some() {
            bail!("--arch chooses a part of a universal file; for a source, give --target");
        }
        terminal::start_progress("compiling".into());
        crate::interrupt::watch();
        let split = |flags: &String| {
            shlex::split(flags).with_context(|| format!("--flags has an open quote: {flags}"))
        };
        let compiled = compile::compile(&Request {
            source,
            language: self.lang,
            compiler: self.cc.clone(),
            flags: self.flags.iter().map(split).collect::<anyhow::Result<Vec<_>>>()?.concat(),
            target: self.target.first().cloned(),
            purpose,
            type_expressions: type_expressions.to_vec(),
        })?;
        if !compiled.warnings.is_empty() {
            complain(&format!("`{}` warns:\n{}", compiled.description, compiled.warnings));
        }
        let path = self.path.as_ref().map(|path| path.display().to_string());
        let name = path.or_else(|| Some(compiled.snippet.as_ref()?.file_name.to_owned())).unwrap_or_default();
        let image = Image::open(store, &compiled.output)?;
        if image.target().arch == Arch::Other {
            bail!(
                "`{}` compiles for a processor that memlens does not know; it knows x86, Arm, AArch64, RISC-V, PowerPC and MIPS",
                compiled.description
            );
        }
        Ok(Program { name, image, compiled: Some(compiled) })
    }
}
