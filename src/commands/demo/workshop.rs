//! A temporary folder with a lesson's program, in which memlens's own commands are run.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};
use memlens_report::demo::Transcript;
use memlens_report::text::shell_words;
use tempfile::TempDir;

use super::lessons::Lesson;
use crate::commands::Outcome;
use crate::commands::run::OWN_FAILURE;
use crate::interrupt;

pub struct Workshop<'l> {
    lesson: &'l Lesson,
    folder: TempDir,
}

impl<'l> Workshop<'l> {
    pub fn new(lesson: &'l Lesson) -> anyhow::Result<Self> {
        let folder = interrupt::temporary_folder()?;
        fs::write(folder.path().join(lesson.file), lesson.source)?;
        Ok(Self { lesson, folder })
    }

    /// Records the lesson's own run, and gives the recording's path.
    pub fn record(&self) -> anyhow::Result<PathBuf> {
        let path = self.folder.path().join("lesson.mlrec");
        let words = [self.lesson.run_arguments(self.lesson.file), vec!["-o", "lesson.mlrec"]].concat();
        self.run(&words, self.lesson.script.input.as_deref())?;
        Ok(path)
    }

    /// Runs memlens with some words, and a line as its standard input.
    pub fn run(&self, words: &[&str], input: Option<&str>) -> anyhow::Result<Transcript> {
        let line = command_line(words, input);
        let path = self.folder.path().join("input");
        fs::write(&path, input.map(|input| format!("{input}\n")).unwrap_or_default())?;
        let mut command = Command::new(std::env::current_exe()?);
        // The tours speak of the code that gcc makes.
        command.args(words).current_dir(&self.folder).env("CC", "gcc").env("CXX", "g++").env("NO_COLOR", "1");
        let ended = interrupt::output_of(command.stdin(File::open(path)?))
            .with_context(|| format!("cannot run `{line}`"))?;
        let [output, errors] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let failure = if words.first() == Some(&"run") { OWN_FAILURE } else { Outcome::Failed as u8 };
        let cause = errors.lines().next().unwrap_or_default().trim_start_matches("memlens: ");
        ensure!(ended.status.code().is_some_and(|status| status != i32::from(failure)), "{cause}");
        Ok(Transcript { line, output: format!("{output}{errors}").trim_end().into() })
    }
}

/// A command as it is typed into a shell.
pub fn command_line(words: &[&str], input: Option<&str>) -> String {
    let pipe = input.map(|input| format!("echo {input} | ")).unwrap_or_default();
    format!("{pipe}memlens {}", shell_words(words))
}
