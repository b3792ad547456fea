//! What memlens does when Cargo runs it as `memlens RUSTC ARGUMENTS…`, for one of the workspace's crates.
//!
//! It gives rustc a copy of the crate that mentions each type, and tells Cargo the original files.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};

use crate::compile::rust::{self, Keep, Mirror, Survey};
use crate::compile::{Error, Probe, read_text};

/// The environment variable that says that Cargo is the caller.
pub(super) const SIGN: &str = "MEMLENS_WRAPS_RUSTC";

/// What starts an argument that asks for a type expression.
pub(super) const TYPE: &str = "--memlens-type=";

/// The argument that asks for the code of each public function.
pub(super) const CODE: &str = "--memlens-code";

/// Stands in for rustc, if this process was started for that.
pub fn run_if_called() -> Option<Result<ExitCode, Error>> {
    env::var_os(SIGN)?;
    let mut words = env::args_os().skip(1);
    let mut call =
        Call { rustc: words.next()?, arguments: Vec::new(), expressions: Vec::new(), keep: Keep::Nothing };
    for word in words {
        match word.to_str().and_then(|word| word.strip_prefix(TYPE)) {
            Some(expression) => call.expressions.push(expression.to_owned()),
            None if word == CODE => call.keep = Keep::Unused,
            None => call.arguments.push(word),
        }
    }
    Some(rust::with_parser_stack(|| call.run()))
}

struct Call {
    rustc: OsString,
    arguments: Vec<OsString>,
    expressions: Vec<String>,
    keep: Keep,
}

/// A crate that Cargo wants compiled.
struct Unit {
    name: String,
    /// Which argument is its root file.
    root: usize,
    /// Its files' path, without an extension.
    stem: PathBuf,
}

impl Call {
    fn run(&self) -> Result<ExitCode, Error> {
        let succeeded = match self.unit() {
            Some(unit) => self.compile(&unit)?,
            None => {
                let status = Command::new(&self.rustc).args(&self.arguments).status();
                status.map_err(|source| self.cannot_start(source))?.success()
            }
        };
        Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// There is none where Cargo or a build script only asks rustc a question, nor for a build script.
    fn unit(&self) -> Option<Unit> {
        let after = |flag: &str| self.arguments.iter().skip_while(|word| *word != flag).nth(1);
        let texts = || self.arguments.iter().filter_map(|word| word.to_str());
        let name = after("--crate-name")?.to_str().filter(|name| !name.starts_with("build_script_"))?;
        texts().find(|word| word.starts_with("--json="))?;
        let suffix = texts().find_map(|word| word.strip_prefix("extra-filename=")).unwrap_or_default();
        let is_root = |word: &OsString| Path::new(word).extension() == Some(OsStr::new("rs"));
        Some(Unit {
            name: name.to_owned(),
            root: self.arguments.iter().position(is_root)?,
            stem: Path::new(after("--out-dir")?).join(format!("{name}{suffix}")),
        })
    }

    fn compile(&self, unit: &Unit) -> Result<bool, Error> {
        let root = Path::new(&self.arguments[unit.root]);
        let mut survey = Survey::of_crate(root, &read_text(root)?, self.keep)?;
        survey.add_expressions(&self.expressions, &unit.name);
        // The path is the same each time, or rustc's incremental cache would be of no use.
        let folder = unit.stem.with_extension("memlens");
        loop {
            if !self.expressions.is_empty() && survey.probes.iter().all(|it| it.probe.expression.is_none()) {
                return Ok(false);
            }
            let mirror = survey.mirror(&folder, None)?;
            let output = self.run_rustc(unit, mirror.as_ref().map(|mirror| (mirror, &survey)))?;
            if output.status.success() || mirror.is_none() {
                if let Some(mirror) = &mirror {
                    mirror.restore_paths_in(&unit.stem.with_extension("d"))?;
                }
                io::stdout().write_all(&output.stdout)?;
                io::stderr().write_all(&output.stderr)?;
                return Ok(output.status.success());
            }
            Probe::drop_blamed(&mut survey.probes, &String::from_utf8_lossy(&output.stderr));
        }
    }

    fn run_rustc(&self, unit: &Unit, copy: Option<(&Mirror, &Survey)>) -> Result<Output, Error> {
        let mut arguments = self.arguments.clone();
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
        let mut command = Command::new(&self.rustc);
        command.args(arguments).args(["-Cdebuginfo=2", "-Cstrip=none", "--cap-lints=allow"]).env_remove(SIGN);
        command.output().map_err(|source| self.cannot_start(source))
    }

    fn cannot_start(&self, source: io::Error) -> Error {
        Error::Start { compiler: self.rustc.to_string_lossy().into_owned(), source }
    }
}
