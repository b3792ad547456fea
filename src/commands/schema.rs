//! `memlens schema`: the JSON Schema of a command's output.

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use memlens_report::schema;

use super::Outcome;
use crate::terminal;

/// Print the JSON Schema of what a command prints with --json
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens schema layout > layout.schema.json
  memlens schema overview")]
pub struct Args {
    /// The command, or `overview` for an INPUT with no command
    #[arg(value_parser = PossibleValuesParser::new(schema::commands()))]
    command: String,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let schema = schema::of(&args.command).context("that command prints no JSON")?;
    terminal::print((serde_json::to_string_pretty(&schema)? + "\n").as_bytes())?;
    Ok(Outcome::Fine)
}
