//! `memlens frame`.

use memlens_analysis::functions::Functions;
use memlens_image::Store;
use memlens_report::frame::{Frames, Largest};

use super::{Outcome, values};
use crate::compile::{Purpose, Variables};
use crate::functions::{choose, shows_each, with_functions};
use crate::input::{InputArgs, Program};
use crate::terminal;

/// How many frames a summary ranks.
const TOP_FRAMES: usize = 20;

/// What is in each byte of a function's stack frame?
///
/// With no NAME, a source shows the functions that it defines, and a binary ranks its frames by size.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens frame -e 'int a = 5;'
  memlens frame overflow.c main --flags -fstack-protector-strong
  memlens frame vmlinux --top 10")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Functions to show: a name, a symbol, a glob or an address
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show every function's frame
    #[arg(long)]
    all: bool,
    /// How many rows the ranking has; with NAME, rank only those functions [default: 20]
    #[arg(long, value_name = "N", conflicts_with = "all", value_parser = values::rows())]
    top: Option<usize>,
    /// Show what variables hold, to this depth or to any [default: as much as fits in a few rows]
    #[arg(long, value_name = "DEPTH", num_args = 0..=1, require_equals = true, default_missing_value = values::ANY_DEPTH)]
    expand: Option<usize>,
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.names = args.input.with_names(std::mem::take(&mut args.names));
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Local), &[])?;
    program
        .answer(|debug| with_functions(&program, debug, |functions| show(&args, &program, functions, json))?)
}

fn show(args: &Args, program: &Program, functions: &Functions, json: bool) -> anyhow::Result<Outcome> {
    let input = program.describe(functions.debug);
    let choice = choose(functions, program, &args.names, args.all);
    let outcome = choice.as_ref().map_or(Outcome::Fine, |choice| choice.outcome);
    match choice {
        Some(choice) if choice.functions.is_empty() && outcome != Outcome::Fine && !json => {}
        Some(choice) if args.top.is_none() && shows_each(program, &args.names, args.all) => {
            let frames = Frames {
                input,
                functions,
                chosen: &choice.functions,
                notes: &choice.notes,
                depth: args.expand,
            };
            terminal::show(&frames, json)?;
        }
        _ => {
            let among = choice.map_or_else(|| functions.all().iter().collect(), |choice| choice.functions);
            let largest = Largest::new(functions, &among, args.top.unwrap_or(TOP_FRAMES));
            terminal::show(&largest.summary(input), json)?;
        }
    }
    Ok(outcome)
}
