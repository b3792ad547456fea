//! `memlens layout`.

use super::Outcome;
use crate::input::InputArgs;

/// Which bytes of a type hold which field?
#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(_args: Args, _json: bool) -> anyhow::Result<Outcome> {
    anyhow::bail!("layout is not connected yet")
}
