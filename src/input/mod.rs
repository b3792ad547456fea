//! The program that a command is about: a file, or a source or project that is compiled first.

mod args;
mod cargo;
mod compiled;

use std::path::Path;

use memlens_image::{Cause, Image};
use memlens_model::{Crate, DebugInfo};

pub use self::args::InputArgs;
use crate::commands::Outcome;
use crate::compile::Compiled;
use crate::{complain, files};

/// How many damaged units are named before the rest are only counted.
const MAX_PROBLEMS_SHOWN: usize = 10;

/// An open program.
pub struct Program<'s> {
    /// The name that the user knows it by.
    pub name: String,
    pub image: Image<'s>,
    /// Present if it was given as source.
    pub compiled: Option<Compiled>,
}

impl<'s> Program<'s> {
    /// What was compiled, if it is so little that all of the user's part is shown where no NAME is given.
    pub fn source(&self) -> Option<&Compiled> {
        self.compiled.as_ref().filter(|compiled| !compiled.is_project)
    }

    /// The Rust crates that are known to be the user's, because they were compiled just now.
    pub fn own_crates(&self) -> &[Crate] {
        self.compiled.as_ref().map_or(&[], |compiled| &compiled.crates)
    }

    /// Whether a file is the program, or one of the user's that it was compiled from.
    pub fn reads(&self, path: &Path) -> bool {
        files::is_same(path, self.image.path())
            || self.compiled.as_ref().is_some_and(|compiled| compiled.reads(path))
    }

    /// The program as reports describe it.
    pub fn describe(&self, debug: Option<&dyn DebugInfo>) -> memlens_report::Input {
        memlens_report::Input {
            command: self.compiled.as_ref().map(|compiled| compiled.description.clone()),
            compiler: debug.and_then(DebugInfo::compiler),
            ..memlens_report::Input::new(self.name.clone(), self.image.target())
        }
    }

    /// Lends the debug info, if there is any, to a command, and then reports what could not be read.
    pub fn answer(
        &self,
        command: impl FnOnce(Option<&dyn DebugInfo>) -> anyhow::Result<Outcome>,
    ) -> anyhow::Result<Outcome> {
        let (debug, opened) = self.open_debug_info();
        let outcome = opened.max(command(debug.as_deref())?);
        Ok(debug.map_or(outcome, |debug| self.conclude(&*debug, outcome)))
    }

    /// The debug info, if any. An answer is complete without it, unless it is there and damaged.
    pub fn open_debug_info(&self) -> (Option<Box<dyn DebugInfo + 's>>, Outcome) {
        match memlens_debuginfo::open(&self.image) {
            Ok(debug) => (Some(debug), Outcome::Fine),
            Err(memlens_debuginfo::Error::Image(error)) => {
                complain(&error.to_string());
                // A distribution's binaries all name a debug file, which few people install.
                let is_stripped = matches!(&error.cause, Cause::MissingCompanion { mismatched, .. } if mismatched.is_empty())
                    && error.path == self.image.path()
                    && !self.image.has_section(".debug_info");
                (None, if is_stripped { Outcome::Fine } else { Outcome::Failed })
            }
            Err(memlens_debuginfo::Error::Absent(..)) => (None, Outcome::Fine),
        }
    }

    /// Reports what could not be read. An answer with parts missing is never a success.
    pub fn conclude(&self, debug: &dyn DebugInfo, outcome: Outcome) -> Outcome {
        conclude(&self.name, debug, outcome)
    }
}

/// Reports the parts of a program's debug info that could not be read, which make the outcome a failure.
pub fn conclude(name: &str, debug: &dyn DebugInfo, outcome: Outcome) -> Outcome {
    let mut problems = debug.problems();
    problems.dedup_by(|next, first| next.place == first.place);
    for problem in problems.iter().take(MAX_PROBLEMS_SHOWN) {
        complain(&format!("{}: {}: {}", name, problem.place, problem.cause));
    }
    if let Some(more @ 1..) = problems.len().checked_sub(MAX_PROBLEMS_SHOWN) {
        complain(&format!("{}: {more} more parts of the debug info cannot be read", name));
    }
    if problems.is_empty() { outcome } else { Outcome::Failed }
}
