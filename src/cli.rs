//! The `memlens` command: its start, its errors and its exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use memlens_report::text::printable;

use crate::commands::{self, Cli, Outcome};
use crate::{STACK_SIZE, compile, recorded, terminal};

/// Does what the command line says.
pub fn main() -> ExitCode {
    if let Some(wrapped) = compile::wrapper::run_if_called() {
        return wrapped.unwrap_or_else(|error| {
            complain(&format!("{:#}", anyhow::Error::from(error)));
            ExitCode::FAILURE
        });
    }
    let cli = match Cli::try_parse() {
        // Any other status could be the program's own.
        Err(error) if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|word| word == "run") => {
            let _ = error.print();
            return ExitCode::from(commands::run::OWN_FAILURE);
        }
        parsed => parsed.unwrap_or_else(|error| error.exit()),
    };
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).build_global();
    match pool.map_err(anyhow::Error::from).and_then(|()| rayon::scope(|_| cli.run())) {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            complain(&format!("{error:#}"));
            ExitCode::from(if error.is::<recorded::NoSuchMoment>() {
                Outcome::Finding
            } else {
                Outcome::Failed
            } as u8)
        }
    }
}

/// Writes a message to standard error.
pub(crate) fn complain(message: &str) {
    terminal::stop_progress();
    let lines: Vec<_> =
        message.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned()).collect();
    let _ = writeln!(io::stderr(), "memlens: {}", lines.join("\n"));
}
