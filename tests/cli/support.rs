//! A scratch folder in which to run compilers and memlens.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Scratch(TempDir);

/// How a run of memlens ended.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A file or folder of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The seed of the random tests, which `MEMLENS_SEED` chooses.
pub fn seed() -> u64 {
    std::env::var("MEMLENS_SEED").map_or(1, |seed| seed.parse().unwrap())
}

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder with a copy of one of the programs in `lessons`.
    pub fn with_lesson(name: &str) -> Self {
        Self::with(name, fs::read(repository("lessons").join(name)).unwrap())
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write(name, contents);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a shell command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, command: &str) -> String {
        let output = Command::new("sh").args(["-c", command]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "`{command}` failed:\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// memlens in this folder, with nothing from the environment that would change its output.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_memlens"));
        command.args(args);
        command
    }

    /// Any program, in the same surroundings.
    pub fn program(&self, path: &str) -> Command {
        let mut command = Command::new(path);
        command.current_dir(&self.0);
        for name in
            ["CC", "CXX", "RUSTC", "CLICOLOR_FORCE", "NO_COLOR", "CARGO_TARGET_DIR", "DEBUGINFOD_URLS"]
        {
            command.env_remove(name);
        }
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Run {
        let output = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap_or_else(|| panic!("{args:?} ended by {}", output.status));
        Run { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// What memlens prints, where it must succeed.
    #[track_caller]
    pub fn text(&self, args: &[&str]) -> String {
        let run = self.run(args);
        assert_eq!(run.status, 0, "{args:?}: {}", run.stderr);
        run.stdout
    }

    /// Its JSON, where it must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let document: Value = serde_json::from_str(&self.text(&[args, &["--json"]].concat())).unwrap();
        assert_eq!(document["schema"], 1);
        document
    }
}

/// The items of a JSON array; a missing key has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The one item of a JSON array whose `key` is `value`.
#[track_caller]
pub fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found: Vec<_> = items(list).iter().filter(|item| item[key] == value).collect();
    assert_eq!(found.len(), 1, "items whose {key} is {value}, in {list}");
    found[0]
}
