//! Compiles C and C++ with gcc or clang: first to an object, which is then linked if a program is wanted.
//!
//! A file is compiled where it is. With probes, it is `-include`d into a unit that holds only them.

mod driver;
mod headers;
mod outline;
mod probes;
mod snippet;
pub(super) mod tokens;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Architecture, BinaryFormat, Object, ObjectSymbol};

use super::own_files::{self, OwnFiles};
use super::tool::{self, Outcome};
use super::{
    Compiled, Error, Job, Language, Probe, Product, Purpose, Source, Variables, is_among, is_generated,
};
use driver::Driver;

/// The user's flags that would leave no debug info, no object, or no list of their own headers.
const IGNORED_FLAGS: &str =
    "-g0 -s -Wl,-s -Wl,-S -Wl,--strip-all -Wl,--strip-debug -S -E -M -MM -MD -fsyntax-only";

/// Compiles a source, and links it with the program's `others`, if those are given and a program is wanted.
pub(super) fn compile(job: &Job, others: Option<&[Compiled]>) -> Result<Compiled, Error> {
    let mut build = Build { job, driver: Driver::find(job)?, freestanding: false };
    let probes = probes::probes(job, &build.driver);
    let mut compiled = match &job.request.source {
        Source::File(path) => build.compile(&Unit::File(tool::path_argument(path)), probes),
        Source::Snippet(text) => {
            // gcc quotes the lines of its messages from this file.
            let path = job.folder.join(job.language.snippet_file_name());
            fs::write(&path, text)?;
            let preferred = match job.request.purpose {
                Purpose::Program(variables) => variables,
                Purpose::Types => Variables::Global,
            };
            let readings = snippet::readings(text, &path.to_string_lossy(), job.language, preferred);
            super::first_success(readings, |text| build.compile(&Unit::Text(text), probes.clone()))
        }
    }?;
    let wants_program =
        job.request.purpose != Purpose::Types && !job.request.flags.iter().any(|flag| flag == "-c");
    if let Some(others) = others.filter(|_| wants_program) {
        build.link(&mut compiled, others)?;
    }
    Ok(compiled)
}

enum Unit {
    File(PathBuf),
    Text(String),
}

struct Build<'a> {
    job: &'a Job<'a>,
    driver: Driver,
    /// Whether to do with the compiler's own headers, for want of the target's C library.
    freestanding: bool,
}

impl Build<'_> {
    fn compile(&mut self, unit: &Unit, mut probes: Vec<Probe>) -> Result<Compiled, Error> {
        let job = self.job;
        let (output, rule) = (job.folder.join("__memlens.o"), job.folder.join("__memlens.d"));
        let messages = loop {
            let Outcome { succeeded, messages } = self.compile_once(unit, &probes, &output, &rule)?;
            if succeeded {
                break messages;
            } else if !self.driver.is_clang && messages.contains("unknown argument: '-femit-class") {
                // Only now does a wrapper, or Apple's `c++`, turn out to be clang.
                self.driver.is_clang = true;
            } else if !self.freestanding && lacks_c_library(&messages) {
                self.freestanding = true;
            } else if !probes.is_empty() {
                Probe::drop_blamed(&mut probes, &messages);
            } else {
                return Err(Error::Rejected { command: self.describe(), diagnostics: self.tidy(&messages) });
            }
        };
        // The rule leaves out what a system header includes, and CMake marks a precompiled header as one.
        let input = if let Unit::File(path) = unit { Some(path.clone()) } else { None };
        Ok(Compiled {
            outputs: vec![output],
            product: Product::Object,
            language: job.language,
            description: self.describe(),
            warnings: self.tidy(&messages),
            snippet: job.snippet(),
            crates: Vec::new(),
            is_project: false,
            launch: None,
            probes: Probe::expressions(&probes),
            alignments: Probe::alignments(&probes),
            own_files: OwnFiles::new(own_files::prerequisites(&rule).into_iter().chain(input)),
            folders: Vec::new(),
        })
    }

    fn compile_once(
        &self,
        unit: &Unit,
        probes: &[Probe],
        output: &Path,
        rule: &Path,
    ) -> Result<Outcome, Error> {
        let job = self.job;
        let mut command = self.driver.tool.command();
        command.arg("-fno-eliminate-unused-debug-types").args(self.completeness_flags());
        command.args(self.without_precompiled(self.shaping_flags().map(OsStr::new))).arg("-g");
        if job.request.purpose == Purpose::Types {
            // With link-time optimisation, an object holds no debug info yet.
            command.args(job.has_flag("-flto").then_some("-fno-lto"));
        }
        command.arg(tool::flag_with_path("-fdebug-prefix-map=", &job.folder.join(""), "="));
        command.args(["-c", "-MMD", "-MF"]).arg(rule).arg("-o").arg(output);
        let generated = |text: &str| {
            let path = job.folder.join("__memlens_unit");
            fs::write(&path, format!("{text}{}", probes::source(probes))).map(|()| path)
        };
        let input = match unit {
            // Compilers warn of `#pragma once` in the file that they are given.
            Unit::File(path) if probes.is_empty() && !job.text.contains("#pragma once") => path.clone(),
            Unit::File(path) => {
                command.args(self.without_precompiled([OsStr::new("-include"), path.as_ref()]));
                generated("")?
            }
            Unit::Text(text) => {
                command.arg(tool::flag_with_path("-fmacro-prefix-map=", &job.folder.join(""), "="));
                generated(text)?
            }
        };
        self.add_source(&mut command, &input);
        self.driver.tool.run(&mut command, output)
    }

    /// Replaces the object by an executable, or says why not.
    fn link(&self, compiled: &mut Compiled, others: &[Compiled]) -> Result<(), Error> {
        let job = self.job;
        let units = || [&*compiled].into_iter().chain(others);
        let objects: Vec<_> = units().flat_map(|unit| &unit.outputs).collect();
        let output = job.folder.join("__memlens_program");
        let link = |empty_main: Option<&Path>| {
            let mut command = self.driver.tool.command();
            command.args(&objects).args(self.shaping_flags()).args(self.unused_flags_allowed());
            if let Some(path) = empty_main {
                self.add_source(&mut command, path);
            }
            if units().any(|unit| unit.language == Language::Cpp)
                && !self.driver.tool.describe([]).contains("++")
            {
                command.arg("-lstdc++");
            }
            let outcome = self.driver.tool.run(command.arg("-o").arg(&output), &output)?;
            // A database lists how to compile, and not the `-no-pie` that such code was linked with.
            let is_fixed = !outcome.succeeded && outcome.messages.contains("recompile with -fPI");
            if is_fixed && !job.has_flag("-shared") && !job.has_flag("-pie") {
                return self.driver.tool.run(command.arg("-no-pie"), &output);
            }
            Ok(outcome)
        };
        let needs_no_main = ["-shared", "-nostdlib", "-nostartfiles"].iter().any(|flag| job.has_flag(flag));
        let (product, outcome) =
            if needs_no_main || objects.iter().any(|object| defines_main(object, job.text)) {
                (Product::Linked, link(None)?)
            } else {
                let path = job.folder.join("__memlens_main");
                fs::write(&path, "#line 1 \"__memlens_main\"\nint main(void) { return 0; }\n")?;
                (Product::LinkedWithEmptyMain, link(Some(&path))?)
            };
        let messages = job.without_folder(&outcome.messages);
        if outcome.succeeded {
            (compiled.outputs, compiled.product) = (vec![output], product);
        } else {
            compiled.product = Product::Unlinked { reason: tool::link_failure(&messages) };
        }
        Ok(())
    }

    /// The flags that decide what code and layouts come out: ours, then the user's.
    fn shaping_flags(&self) -> impl Iterator<Item = &str> {
        let users =
            self.job.request.flags.iter().map(String::as_str).filter(|flag| !is_among(flag, IGNORED_FLAGS));
        self.freestanding.then_some("-ffreestanding").into_iter().chain(users)
    }

    /// For `-include FILE`, clang's driver loads a `FILE.pch`, whose unused types get no debug info.
    /// Its front end reads the text.
    fn without_precompiled<'w>(&self, words: impl IntoIterator<Item = &'w OsStr>) -> Vec<&'w OsStr> {
        let (mut words, mut all) = (words.into_iter(), Vec::new());
        while let Some(word) = words.next() {
            let pass = OsStr::new("-Xclang");
            if word == pass {
                all.extend([word].into_iter().chain(words.next()));
            } else if word == "-include"
                && self.driver.is_clang
                && let Some(file) = words.next()
            {
                all.extend([pass, word, pass, file]);
            } else {
                all.push(word);
            }
        }
        all
    }

    /// The flags that make the compiler describe and keep what is unused.
    fn completeness_flags(&self) -> Vec<&str> {
        let job = self.job;
        let mut flags = Vec::from_iter(self.unused_flags_allowed());
        if self.driver.is_clang {
            flags.push("-fstandalone-debug");
        } else if job.language == Language::Cpp {
            flags.push("-femit-class-debug-always");
        }
        // These reach member functions, which no probe names, but would also keep all that headers define.
        let is_alone = || !headers::may_define_functions(job.text, job.language);
        if job.language == Language::Cpp && job.request.purpose != Purpose::Types && is_alone() {
            flags.push(if self.driver.is_clang { "-femit-all-decls" } else { "-fkeep-inline-functions" });
        }
        flags
    }

    /// The user's flags go to both steps, and clang would warn of those that are for the other.
    fn unused_flags_allowed(&self) -> Option<&str> {
        self.driver.is_clang.then_some("-Qunused-arguments")
    }

    fn add_source(&self, command: &mut Command, path: &Path) {
        command.args(["-x", if self.job.language == Language::Cpp { "c++" } else { "c" }]).arg(path);
    }

    fn describe(&self) -> String {
        self.driver.tool.describe(["-g"].into_iter().chain(self.shaping_flags()))
    }

    /// The compiler's messages, without the trace of how the source was reached or any about probes.
    fn tidy(&self, messages: &str) -> String {
        let mut tidy = String::new();
        let mut about_probe = false;
        for line in self.job.without_folder(messages).lines() {
            // Quoted source and carets are indented, and belong to the message before them.
            about_probe =
                is_generated(line) || about_probe && line.starts_with("    ") && line.contains(" | ");
            let is_trace = line.contains("from <command-line>") || line.contains("from <built-in>");
            if !about_probe && !is_trace {
                tidy.extend([line, "\n"]);
            }
        }
        tidy
    }
}

/// Whether the host's glibc headers were read for a target whose own part of them is not installed.
fn lacks_c_library(messages: &str) -> bool {
    let is_missing =
        |line: &str| line.contains("fatal error") && (line.contains("bits/") || line.contains("gnu/stubs"));
    messages.lines().any(is_missing)
}

/// Whether an object defines `main`. One for link-time optimisation has no symbols, so its source answers.
fn defines_main(object: &Path, source: &str) -> bool {
    let bytes = fs::read(object).unwrap_or_default();
    match object::File::parse(&*bytes) {
        Ok(file) if file.symbol_by_name("__gnu_lto_slim").is_none() => {
            // Mach-O and 32-bit Windows put an underscore first.
            let has_prefix = file.format() == BinaryFormat::MachO
                || file.format() == BinaryFormat::Coff && file.architecture() == Architecture::I386;
            file.symbol_by_name(if has_prefix { "_main" } else { "main" })
                .is_some_and(|main| main.is_definition())
        }
        _ => tokens::texts(source).windows(2).any(|pair| pair == ["main", "("]),
    }
}
