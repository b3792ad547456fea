//! `memlens frame`.

use memlens_analysis::functions::Functions;
use memlens_image::Store;
use memlens_report::frame::{Frames, Largest};

use super::Outcome;
use super::map::open_debug_info;
use crate::compile::{Purpose, Variables};
use crate::functions::{choose, shows_each, with_functions};
use crate::input::{InputArgs, Program};
use crate::terminal;

/// How many frames a summary ranks.
const TOP_FRAMES: usize = 20;

/// What is in each byte of a function's stack frame?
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
    /// Rank the N largest frames, of the named functions if there are any
    #[arg(long, value_name = "N", conflicts_with = "all", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// How many levels of members each variable shows [default: as many as fit in a few rows]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.names = args.input.with_names(std::mem::take(&mut args.names));
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Local), &[])?;
    let (debug, opened) = open_debug_info(&program);
    let debug = debug.as_deref();
    let outcome =
        opened.max(with_functions(&program, debug, |functions| show(&args, &program, functions, json))??);
    Ok(debug.map_or(outcome, |debug| program.conclude(debug, outcome)))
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
                depth: args.depth,
            };
            terminal::show(&frames, json)?;
        }
        _ => {
            let among = choice.map_or_else(|| functions.all().iter().collect(), |choice| choice.functions);
            let largest = Largest::new(functions, &among, args.top.map_or(TOP_FRAMES, |top| top as usize));
            terminal::show(&largest.summary(input), json)?;
        }
    }
    Ok(outcome)
}
