//! One of Cargo's calls of rustc, made on a copy of the crate that has probes.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;

use serde::{Deserialize, Serialize};

use super::wrapper;
use crate::compile::rust::{self, Keep, Mirror, Survey};
use crate::compile::{Error, Probe, read_text};

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub rustc: OsString,
    pub arguments: Vec<OsString>,
    pub folder: PathBuf,
    /// What to add to the environment.
    pub variables: Vec<(String, String)>,
}

/// A crate that Cargo wants compiled.
pub(super) struct Unit {
    pub name: String,
    /// Its files' path, without an extension.
    pub stem: PathBuf,
    /// Which arguments are its root file and its output folder.
    root: usize,
    destination: usize,
}

/// What is wanted beside the crate's own types.
#[derive(Default, Hash)]
pub(super) struct Request {
    pub expressions: Vec<String>,
    /// The code of each public function.
    pub wants_code: bool,
}

/// The last run of rustc.
pub(super) struct Attempt {
    pub output: Output,
    /// The expressions that were types.
    pub described: Vec<String>,
}

/// A line of what rustc prints for Cargo.
#[derive(Deserialize)]
struct Message {
    artifact: Option<PathBuf>,
    rendered: Option<String>,
}

impl Attempt {
    fn messages(&self) -> impl Iterator<Item = Message> {
        self.output.stderr.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
    }

    /// The files that it wrote.
    pub fn products(&self) -> Vec<PathBuf> {
        self.messages().filter_map(|message| message.artifact).collect()
    }

    /// Its errors, as plain text.
    pub fn diagnostics(&self) -> String {
        let rendered: String = self.messages().filter_map(|message| message.rendered).collect();
        if rendered.is_empty() {
            return String::from_utf8_lossy(&self.output.stderr).into_owned();
        }
        anstream::adapter::strip_str(&rendered).to_string()
    }
}

impl Unit {
    /// Waits until no other memlens uses the crate's copy.
    pub fn lock(&self) -> io::Result<File> {
        let file = File::create(self.stem.with_extension("memlens-lock"))?;
        // Cargo too goes on where the file system has no locks.
        let _ = file.lock();
        Ok(file)
    }
}

impl Call {
    /// There is none where Cargo or a build script only asks rustc a question, nor for a build script.
    pub fn unit(&self) -> Option<Unit> {
        let after = |flag: &str| Some(self.arguments.iter().position(|word| word == flag)? + 1);
        let texts = || self.arguments.iter().filter_map(|word| word.to_str());
        let name = self.arguments.get(after("--crate-name")?)?.to_str();
        let name = name.filter(|name| !name.starts_with("build_script_"))?;
        texts().find(|word| word.starts_with("--json="))?;
        let suffix = texts().find_map(|word| word.strip_prefix("extra-filename=")).unwrap_or_default();
        let is_root = |word: &OsString| Path::new(word).extension() == Some(OsStr::new("rs"));
        let destination = after("--out-dir")?;
        Some(Unit {
            name: name.to_owned(),
            stem: Path::new(self.arguments.get(destination)?).join(format!("{name}{suffix}")),
            root: self.arguments.iter().position(is_root)?,
            destination,
        })
    }

    /// Compiles with as many probes as rustc takes, into Cargo's folder unless another is given.
    ///
    /// It gives up as soon as rustc has said of each expression that it is no type.
    pub fn compile(
        &self,
        unit: &Unit,
        request: &Request,
        destination: Option<&Path>,
    ) -> Result<Option<Attempt>, Error> {
        let root = self.folder.join(&self.arguments[unit.root]);
        let keep = if request.wants_code { Keep::Unused } else { Keep::Nothing };
        let mut survey = Survey::of_crate(&root, &read_text(&root)?, keep, &self.variables)?;
        survey.add_expressions(&request.expressions, &unit.name);
        // The path is the same each time, or rustc's incremental cache would be of no use.
        let folder = unit.stem.with_extension("memlens");
        let mut needs_expression = !request.expressions.is_empty();
        loop {
            let described: Vec<_> =
                survey.probes.iter().filter_map(|it| it.probe.expression.clone()).collect();
            if needs_expression && described.is_empty() {
                return Ok(None);
            }
            let mirror = survey.mirror(&folder, None)?;
            let output =
                self.run_rustc(unit, mirror.as_ref().map(|mirror| (mirror, &survey)), destination)?;
            if output.status.success() || mirror.is_none() {
                if let (Some(mirror), None) = (&mirror, destination) {
                    mirror.restore_paths_in(&unit.stem.with_extension("d"))?;
                }
                return Ok(Some(Attempt { output, described }));
            }
            let errors = String::from_utf8_lossy(&output.stderr);
            // If no probe is to blame, a run without any shows whether the call itself fails.
            needs_expression &= errors.contains(Probe::PREFIX);
            Probe::drop_blamed(&mut survey.probes, &errors);
        }
    }

    fn run_rustc(
        &self,
        unit: &Unit,
        copy: Option<(&Mirror, &Survey)>,
        destination: Option<&Path>,
    ) -> Result<Output, Error> {
        let mut arguments = self.arguments.clone();
        if let Some(folder) = destination {
            arguments[unit.destination] = folder.into();
        }
        if let Some((mirror, survey)) = copy {
            let input = mirror.copy_of(&survey.files[0].path);
            let root = std::mem::replace(&mut arguments[unit.root], input.clone().into());
            arguments.push(rust::remapping(&input, Path::new(&root).parent().unwrap_or(Path::new(""))));
        }
        let has = |pair: [&str; 2]| arguments.windows(2).position(|words| words == pair);
        let is_library = has(["--crate-type", "lib"]).or(has(["--crate-type", "rlib"])).is_some();
        // For link-time optimisation, Cargo would have a library hold only bitcode.
        if let Some(at) = has(["-C", "linker-plugin-lto"]).filter(|_| is_library) {
            arguments.drain(at..at + 2);
        }
        let mut command = wrapper::unwrapped(&self.rustc);
        command.args(arguments).args(["-Cdebuginfo=2", "-Cstrip=none", "--cap-lints=allow"]);
        command.current_dir(&self.folder).envs(self.variables.iter().cloned());
        crate::interrupt::output_of(command.stdin(std::process::Stdio::null()))
            .map_err(|source| self.cannot_start(source))
    }

    pub fn cannot_start(&self, source: io::Error) -> Error {
        Error::Start { compiler: self.rustc.to_string_lossy().into_owned(), source }
    }
}
