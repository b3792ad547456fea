//! `cargo memlens`: memlens, with the project around the current folder as its INPUT.

use std::process::{Command, ExitCode};
use std::{env, io};

fn main() -> ExitCode {
    let run = || -> io::Result<ExitCode> {
        let name = format!("memlens{}", env::consts::EXE_SUFFIX);
        let mut memlens = Command::new(env::current_exe()?.with_file_name(name));
        // Cargo passes the subcommand's name first.
        let mut words = env::args_os().skip(1).peekable();
        words.next_if_eq("memlens");
        memlens.arg("--cargo").args(words);
        cfg_select! {
            unix => Err(std::os::unix::process::CommandExt::exec(&mut memlens)),
            _ => std::process::exit(memlens.status()?.code().unwrap_or(2)),
        }
    };
    run().unwrap_or_else(|error| {
        eprintln!("cargo memlens: cannot run the memlens that is installed beside it: {error}");
        ExitCode::from(2)
    })
}
