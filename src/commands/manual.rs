//! `memlens completions` and `memlens man`, both made from the definition of the command line.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::CommandFactory;

use super::{Cli, Outcome};
use crate::{files, terminal};

/// Print the script that completes memlens's words in a shell
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens completions bash > ~/.local/share/bash-completion/completions/memlens
  memlens completions fish > ~/.config/fish/completions/memlens.fish")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

/// Print the manual page, or write one for each command
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens man | man -l -
  memlens man -o ~/.local/share/man/man1")]
pub struct Man {
    /// Write memlens.1, memlens-layout.1 and the others into this folder
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

pub fn completions(args: Completions) -> anyhow::Result<Outcome> {
    // The generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "memlens", &mut script);
    terminal::print(&script)?;
    Ok(Outcome::Fine)
}

pub fn man(args: Man) -> anyhow::Result<Outcome> {
    match args.output {
        Some(folder) => {
            write_pages(&folder).with_context(|| format!("cannot write to {}", folder.display()))?
        }
        None => terminal::settle(clap_mangen::Man::new(Cli::command()).render(&mut io::stdout()))?,
    }
    Ok(Outcome::Fine)
}

fn write_pages(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut whole = Cli::command().disable_help_subcommand(true);
    whole.build();
    for command in whole.get_subcommands().chain([&whole]) {
        let page = clap_mangen::Man::new(command.clone());
        files::replace(&folder.join(page.get_filename()), |sink| page.render(sink))?;
    }
    Ok(())
}
