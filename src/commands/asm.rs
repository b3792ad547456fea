//! `memlens asm`.

use memlens_analysis::functions::Functions;
use memlens_image::Store;
use memlens_report::asm::{Largest, Listings};
use memlens_report::explain::Syllabus;

use super::Outcome;
use super::values::{self, Syntax};
use crate::compile::{Purpose, Variables};
use crate::functions::{choose, globals, shows_each, with_functions};
use crate::input::{InputArgs, Program};
use crate::sources::SourceFiles;
use crate::terminal;

/// How many functions a summary ranks.
const TOP_FUNCTIONS: usize = 20;

/// Which variable does each instruction touch?
///
/// With no NAME, a source shows the functions that it defines, and a binary ranks its functions by size.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens asm -e 'int a = 5;' --explain
  memlens asm list.c push --flags -O2
  memlens asm vmlinux tcp_sendmsg --syntax att")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Functions to show: a name, a symbol, a glob or an address
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show every function
    #[arg(long)]
    all: bool,
    /// How many rows the ranking has [default: 20]
    #[arg(long, value_name = "N", value_parser = values::rows(), conflicts_with_all = ["all", "names", "explain"])]
    top: Option<usize>,
    /// Say in a sentence what each instruction does
    #[arg(long)]
    explain: bool,
    /// How to write x86 instructions
    #[arg(long, default_value = "intel")]
    syntax: Syntax,
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.names = args.input.with_names(std::mem::take(&mut args.names));
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Local), &[])?;
    program
        .answer(|debug| with_functions(&program, debug, |functions| show(&args, &program, functions, json))?)
}

fn show<'a>(
    args: &Args,
    program: &Program<'a>,
    functions: &Functions<'a>,
    json: bool,
) -> anyhow::Result<Outcome> {
    let input = program.describe(functions.debug);
    let is_few = args.top.is_none() && shows_each(program, &args.names, args.all);
    let Some(choice) = is_few.then(|| choose(functions, program, &args.names, args.all)).flatten() else {
        terminal::show(&Largest::new(input, functions, args.top.unwrap_or(TOP_FUNCTIONS)), json)?;
        return Ok(Outcome::Fine);
    };
    if json || choice.outcome == Outcome::Fine || !choice.functions.is_empty() {
        let globals = &globals(program, functions)?;
        let (chosen, notes, sources) = (&choice.functions, &choice.notes, &SourceFiles::new(program));
        let syntax = args.syntax.into();
        let syllabus = args.explain.then(|| Syllabus::new(functions, globals, chosen, syntax));
        terminal::show(
            &Listings {
                input,
                functions,
                globals,
                chosen,
                notes,
                syntax,
                sources,
                syllabus: syllabus.as_ref(),
            },
            json,
        )?;
    }
    Ok(choice.outcome)
}
