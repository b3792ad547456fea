//! The command line, with one module for each command.

mod asm;
mod check;
mod demo;
mod diff;
mod frame;
mod history;
mod layout;
mod manual;
mod map;
mod output;
mod overview;
pub mod run;
mod schema;
mod show;
mod stack;
mod uses;
mod values;
mod view;

use anyhow::bail;
use memlens_analysis::names::Pattern;
use memlens_report::text::offer;

use crate::complain;
use crate::input::InputArgs;
use crate::sources::Remapping;

/// Shows how a C, C++ or Rust program's types and variables become bytes.
///
/// With an INPUT and no command, it shows on one screen where the program's memory goes.
#[derive(clap::Parser, Debug)]
#[command(
    version,
    bin_name = "memlens",
    arg_required_else_help = true,
    override_usage = "memlens [OPTIONS] INPUT\n       memlens COMMAND [OPTIONS] INPUT [NAME]...",
    max_term_width = 110
)]
#[command(after_help = "Examples:
  memlens app
  memlens layout -e 'struct s { char c; int i; }'
  memlens map storage.c")]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    input: InputArgs,
    /// More sources, or else a sign that INPUT was meant as a command
    #[arg(hide = true)]
    stray: Vec<String>,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    /// Look in TO for the sources that were in FROM when they were compiled
    #[arg(long, global = true, value_name = "FROM=TO")]
    source_map: Vec<Remapping>,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    Layout(layout::Args),
    Map(map::Args),
    Frame(frame::Args),
    Asm(asm::Args),
    Uses(uses::Args),
    Stack(stack::Args),
    Run(run::Args),
    Show(show::Args),
    History(history::Args),
    View(view::Args),
    Diff(diff::Args),
    Check(check::Args),
    Demo(demo::Args),
    Schema(schema::Args),
    Completions(manual::Completions),
    Man(manual::Man),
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
    pub fn run(mut self) -> anyhow::Result<Outcome> {
        crate::sources::remap(self.source_map);
        if self.input.path.as_ref().is_some_and(|path| path.is_file()) {
            self.input.add_sources(std::mem::take(&mut self.stray))?;
        }
        let command = match (self.command, &self.input.path) {
            (Some(command), _) if self.input.is_empty() => command,
            (Some(_), _) => bail!("the command comes first, as in: memlens layout INPUT"),
            (None, Some(word)) if !self.stray.is_empty() => {
                let (word, cli) = (word.to_string_lossy(), <Self as clap::CommandFactory>::command());
                let commands: Vec<_> = cli.get_subcommands().map(clap::Command::get_name).collect();
                let near = Pattern::new(&word).suggestions(commands.iter().copied());
                let advice = if near.is_empty() { offer(&commands) } else { offer(&near) };
                bail!("`{word}` is not a command{advice}")
            }
            (None, _) => return overview::run(&self.input, self.json),
        };
        match command {
            Command::Completions(_) | Command::Man(_) if self.json => bail!("this command prints no JSON"),
            Command::Completions(args) => manual::completions(args),
            Command::Schema(args) => schema::run(args),
            Command::Man(args) => manual::man(args),
            Command::Demo(args) => demo::run(args, self.json),
            Command::Diff(args) => diff::run(args, self.json),
            Command::Check(args) => check::run(args, self.json),
            Command::Stack(args) => stack::run(args, self.json),
            Command::Layout(args) => layout::run(args, self.json),
            Command::Map(args) => map::run(args, self.json),
            Command::Asm(args) => asm::run(args, self.json),
            Command::Uses(args) => uses::run(args, self.json),
            Command::Show(args) => show::run(args, self.json),
            Command::History(args) => history::run(args, self.json),
            Command::Frame(args) => frame::run(args, self.json),
            Command::Run(args) => std::process::exit(run::run(args, self.json).into()),
            Command::View(args) => view::run(args, self.json),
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
    complain(&format!("no {sort} in {input} matches `{}`{}", pattern.text(), did_you_mean(pattern, names)));
    Outcome::Finding
}

/// The end of a sentence that offers the names which nearly match, if any do.
pub fn did_you_mean<'n>(pattern: &Pattern, names: impl IntoIterator<Item = &'n str>) -> String {
    offer(&pattern.suggestions(names))
}
