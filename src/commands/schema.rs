//! `memlens schema`: the JSON Schema of a command's output.

use std::io::{self, Write};

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use memlens_report::schema;

use super::Outcome;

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
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&schema)?)?;
    Ok(Outcome::Fine)
}
