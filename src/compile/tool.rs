//! Running a compiler. Nothing goes through a shell.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use memlens_report::text::shell_words;

use super::Error;
use crate::interrupt;

/// A compiler, with the arguments that belong to its command or choose its target.
#[derive(Debug)]
pub(super) struct Tool {
    pub program: String,
    pub arguments: Vec<String>,
}

/// How a run ended.
pub(super) struct Outcome {
    pub succeeded: bool,
    pub messages: String,
}

impl Tool {
    pub fn new(program: impl Into<String>) -> Tool {
        Tool { program: program.into(), arguments: Vec::new() }
    }

    /// The compiler that the user named, with `--cc` or else in an environment variable.
    pub fn chosen(option: Option<&str>, variable: &str) -> Result<Option<Tool>, Error> {
        let from_environment = || std::env::var(variable).ok().filter(|value| !value.trim().is_empty());
        let Some(command) = option.map(str::to_owned).or_else(from_environment) else { return Ok(None) };
        if command.contains(std::path::MAIN_SEPARATOR) && Path::new(&command).is_file() {
            return Ok(Some(Tool::new(command)));
        }
        match shlex::split(&command).as_deref() {
            Some([program, arguments @ ..]) => {
                Ok(Some(Tool { program: program.clone(), arguments: arguments.to_vec() }))
            }
            _ => Err(Error::Command(command)),
        }
    }

    /// The command and these flags, as one would type them.
    pub fn describe<'a>(&'a self, flags: impl IntoIterator<Item = &'a str>) -> String {
        shell_words([&self.program].into_iter().chain(&self.arguments).map(String::as_str).chain(flags))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).stdin(Stdio::null());
        command
    }

    /// Runs a [`Tool::command`] that should create `output`.
    pub fn run(&self, command: &mut Command, output: &Path) -> Result<Outcome, Error> {
        // A gcc that is ended may leave its own temporary files. sccache's server outlives the folder.
        if let Some(folder) = output.parent().filter(|_| !self.program.contains("sccache")) {
            command.env("TMPDIR", folder);
        }
        let result = interrupt::output_of(command)
            .map_err(|source| Error::Start { compiler: self.program.clone(), source })?;
        let succeeded = result.status.success() && output.exists();
        let mut messages = String::from_utf8_lossy(&result.stderr).into_owned();
        if !succeeded && messages.is_empty() {
            messages = format!("it wrote no file and no message ({})", result.status);
        }
        Ok(Outcome { succeeded, messages })
    }
}

/// A path that no compiler takes for an option or a response file.
pub fn path_argument(path: &Path) -> PathBuf {
    let looks_special = path.to_string_lossy().starts_with(['-', '@']);
    if looks_special { Path::new(".").join(path) } else { path.to_owned() }
}

/// One argument made of a flag, a path and a suffix.
pub(super) fn flag_with_path(flag: &str, path: &Path, suffix: impl AsRef<std::ffi::OsStr>) -> OsString {
    let mut argument = OsString::from(flag);
    argument.push(path);
    argument.push(suffix);
    argument
}

/// The line of a failed link's messages that says most about the cause.
pub(super) fn link_failure(messages: &str) -> String {
    const CAUSES: [&str; 8] = [
        "undefined reference",
        "multiple definition",
        "duplicate symbol",
        "relocation ",
        "undefined",
        "cannot find",
        "unrecogni",
        "error",
    ];
    const NO_CAUSES: [&str; 4] = ["ld returned", "linker command failed", ": in function", "warning: "];
    if messages.contains("unrecognised emulation mode") {
        return "the linker that the compiler found is for other targets".into();
    }
    let lines = || messages.lines().filter(|line| !NO_CAUSES.iter().any(|sign| line.contains(sign)));
    let from_cause = |cause| lines().find_map(|line| Some(&line[line.find(cause)?..]));
    let line = CAUSES.into_iter().find_map(from_cause).or(lines().next()).or(messages.lines().next());
    // GNU ld goes on to name the temporary object that has the first definition.
    let line = line.unwrap_or_default().trim_start_matches("error: ");
    line.split_once("; ")
        .filter(|(_, rest)| super::is_generated(rest))
        .map_or(line, |(cause, _)| cause)
        .to_owned()
}
