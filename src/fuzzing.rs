//! The ways in for the targets of `fuzz/`, which ask many questions within one process.

use std::cell::RefCell;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches};
use memlens_history::Run;

use crate::commands::Cli;

/// Does what the words after `memlens` say, and gives the exit status or the error.
pub fn command(words: &[&str]) -> anyhow::Result<u8> {
    thread_local! {
        /// Building it takes longer than answering about a small file.
        static GRAMMAR: RefCell<clap::Command> = RefCell::new(Cli::command().no_binary_name(true));
    }
    let matches = GRAMMAR.with_borrow_mut(|grammar| grammar.try_get_matches_from_mut(words))?;
    Ok(Cli::from_arg_matches(&matches)?.run()? as u8)
}

/// Opens a recording with the program that it embeds, and lends them to `then`.
pub fn with_run(path: &Path, then: impl FnOnce(&Run) -> anyhow::Result<()>) -> anyhow::Result<()> {
    crate::recorded::with_recording(path, |recorded| then(&recorded.run))
}
