//! The `memlens` command: its start, its errors and its exit status.

use std::io::{self, Write};

use clap::Parser;
use clap::error::ErrorKind;
use memlens_model::STACK_SIZE;

use crate::commands::{self, Cli, Outcome};
use crate::messages::{complain, complain_in_lines, complain_of};
use crate::{compile, interrupt, recorded, terminal};

/// Does what the command line says, and ends the process.
pub fn main() -> ! {
    let status = run();
    interrupt::give_way();
    let _ = io::stdout().flush();
    // The allocator's exit handler would give back, piece by piece, what the system takes at once.
    signal_hook::low_level::exit(status.into())
}

fn run() -> u8 {
    if let Some(wrapped) = compile::wrapper::run_if_called() {
        return wrapped.unwrap_or_else(|error| {
            complain_of(&error.into());
            1
        });
    }
    // Any other status for a failure of `run` could be the program's own.
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    let failure = if is_run { commands::run::OWN_FAILURE } else { Outcome::Failed as u8 };
    interrupt::survive_size_limit();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return if explain(&error) { Outcome::Fine as u8 } else { failure },
    };
    if let Err(error) = rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).build_global() {
        complain(&format!(
            "cannot start threads with stacks of {} MiB: {error}; raise ulimit -d, -v or -u, or lower RAYON_NUM_THREADS",
            STACK_SIZE >> 20
        ));
        return failure;
    }
    match rayon::scope(|_| cli.run()) {
        Ok(outcome) => outcome as u8,
        Err(error) => {
            complain_of(&error);
            (if error.is::<recorded::NotInRun>() { Outcome::Finding } else { Outcome::Failed }) as u8
        }
    }
}

/// Prints what clap has to say, and tells whether that was the help or the version, as asked for.
fn explain(error: &clap::Error) -> bool {
    if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        // It quotes the arguments, which may be any file's name.
        complain_in_lines(error.render().to_string().trim_start_matches("error: "));
        return false;
    }
    let printed = terminal::settle(error.print().and_then(|()| io::stdout().flush()));
    printed.inspect_err(|cause| complain(&cause.to_string())).is_ok() && !error.use_stderr()
}
