//! `memlens view`.

mod destination;
mod functions;
mod statics;
mod types;

use std::path::PathBuf;

use anyhow::Context;
use memlens::compile::{Compiled, Product, Purpose, Variables};
use memlens_image::Store;
use memlens_report::page::{Page, Written};

pub use self::destination::Destination;
use self::types::Catalog;
use super::Outcome;
use super::asm::Syntax;
use super::map::{open_debug_info, with_statics};
use crate::functions::with_functions;
use crate::input::InputArgs;
use crate::terminal;

const MEGABYTE: f64 = 1e6;

/// All of it, as one offline page
///
/// It executes nothing. The page holds what a source itself declares, or as much of a binary as fits.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens view list.c --open
  memlens view app -o review.html --no-source
  memlens view vmlinux --function 'tcp_*'")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Where to write the page [default: the input's name with .html, in this folder]
    #[arg(short, long, value_name = "PAGE.html")]
    output: Option<PathBuf>,
    /// Show the page in the default browser
    #[arg(long)]
    open: bool,
    /// How to write x86 instructions
    #[arg(long, default_value = "intel")]
    syntax: Syntax,
    /// The most that the page may take, in megabytes
    #[arg(long, value_name = "MB", default_value_t = 20.0, value_parser = megabytes, help_heading = "Choosing")]
    max_size: f64,
    /// Of the types, embed only these and those that the page names
    #[arg(long = "type", value_name = "NAME", help_heading = "Choosing")]
    types: Vec<String>,
    /// Of the statics, embed only these: a name, a glob, a section or an address
    #[arg(long = "static", value_name = "NAME", help_heading = "Choosing")]
    statics: Vec<String>,
    /// Of the functions, embed only these: a name, a symbol, a glob or an address
    #[arg(long = "function", value_name = "NAME", help_heading = "Choosing")]
    functions: Vec<String>,
    /// Embed no line of source
    #[arg(long, help_heading = "Choosing")]
    no_source: bool,
    /// For a source, embed its headers' and libraries' types, statics and functions too
    #[arg(long, help_heading = "Choosing")]
    all: bool,
}

fn megabytes(text: &str) -> Result<f64, &'static str> {
    // Browsers refuse a text of more than about 500 million characters.
    text.parse().ok().filter(|size| (0.5..=500.0).contains(size)).ok_or("give a number from 0.5 to 500")
}

pub fn run(args: Args, json: bool) -> anyhow::Result<Outcome> {
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Local), &args.types)?;
    let destination = Destination::new(args.output.clone(), &program)?;
    let (debug, mut outcome) = open_debug_info(&program);
    let debug = debug.as_deref();
    let mut page = Page::new(program.describe(debug), (args.max_size * MEGABYTE) as usize);

    let mut catalog =
        debug.map(|debug| Catalog::new(&args, &program, debug, &mut outcome)).unwrap_or_default();
    let links = &mut catalog.links;
    let statics =
        with_statics(&program, debug, |all| statics::embed(&args, &program, all, &mut page, links))?;
    let functions =
        with_functions(&program, debug, |all| functions::embed(&args, &program, all, &mut page, links));
    // Types and statics are of use without code, as in a debug file or for another processor.
    let functions = functions.flatten().unwrap_or_else(|error| {
        page.note(format!("It has no frames or instructions: {error:#}."));
        if args.functions.is_empty() { Outcome::Fine } else { Outcome::Failed }
    });
    outcome = outcome.max(statics).max(functions);
    catalog.embed(&mut page);
    if debug.is_none() {
        page.note("There is no debug info, so no types, variable names or lines: compile with -g.".into());
    }
    if let Some(Compiled { product: Product::Unlinked { reason }, .. }) = &program.compiled {
        page.note(format!("The source does not link, so this is its object file: {reason}"));
    }
    // A misspelt name should not cost the page that is already there.
    if outcome == Outcome::Finding {
        return Ok(outcome);
    }

    let size = destination.write(&page)?;
    let path = destination.path.display().to_string();
    terminal::show(&Written { page: path.clone(), size, contents: page.contents() }, json)?;
    if args.open {
        let whole = std::path::absolute(&destination.path)?;
        open::that_detached(whole).with_context(|| format!("cannot start a browser for {path}"))?;
    }
    Ok(debug.map_or(outcome, |debug| program.conclude(debug, outcome)))
}
