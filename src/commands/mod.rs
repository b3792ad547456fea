//! The command line, with one module for each command.

mod layout;
mod map;

use memlens_analysis::names::Pattern;
use memlens_report::text::list;

use crate::complain;

/// Shows how a C, C++ or Rust program's types and variables become bytes.
#[derive(clap::Parser, Debug)]
#[command(version, arg_required_else_help = true, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    Layout(layout::Args),
    Map(map::Args),
}

/// How a command ended, as its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Fine = 0,
    /// Such as a name without a match.
    Finding = 1,
    /// An error, or an answer with parts missing.
    Failed = 2,
}

impl Cli {
    pub fn run(self) -> anyhow::Result<Outcome> {
        match self.command {
            Command::Layout(args) => layout::run(args, self.json),
            Command::Map(args) => map::run(args, self.json),
        }
    }
}

/// Says that nothing of some sort matches a NAME, and what nearly does.
pub fn no_match<'n>(
    sort: &str,
    pattern: &Pattern,
    input: &str,
    names: impl IntoIterator<Item = &'n str>,
) -> Outcome {
    let near = pattern.suggestions(names);
    let advice =
        if near.is_empty() { String::new() } else { format!("; did you mean {}?", list(&near, "or")) };
    complain(&format!("no {sort} in {input} matches `{}`{advice}", pattern.text()));
    Outcome::Finding
}
