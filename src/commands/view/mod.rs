//! `memlens view`.

mod destination;
mod functions;
mod running;
mod statics;
mod types;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use memlens_history::{Recording, When};
use memlens_image::Store;
use memlens_process::core::Core;
use memlens_report::page::{Page, Written};

pub use self::destination::Destination;
use self::running::Footage;
use self::types::Catalog;
use super::values::{self, Syntax};
use super::{Outcome, output};
use crate::compile::{Compiled, Product, Purpose, Variables};
use crate::functions::with_functions;
use crate::input::{InputArgs, Program};
use crate::recorded::{Recorded, with_recording};
use crate::statics::with_statics;
use crate::{files, terminal};

/// All of it, as one offline page
///
/// It executes nothing. The page holds what a source itself declares, or as much of a binary as fits. Of a
/// recording it holds the steps too, and of a core its one moment.
#[derive(clap::Args, Debug)]
#[command(mut_arg("path", |input| input.index(1).help("A program, its sources or its Cargo project; a recording; or a core")))]
#[command(after_help = "Examples:
  memlens view list.c --open
  memlens view list.mlrec --at sum
  memlens view core --program ./server
  memlens view app -o review.html --no-source
  memlens view vmlinux --function 'tcp_*'")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// More C or C++ sources of the same program
    #[arg(index = 2, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Where to write the page [default: the input's name with .html, in this folder]
    #[arg(short, long, value_name = "PAGE.html", value_parser = output::path())]
    output: Option<PathBuf>,
    /// Show the page in the default browser
    #[arg(long)]
    open: bool,
    /// How to write x86 instructions
    #[arg(long, default_value = "intel")]
    syntax: Syntax,
    /// For a core, the program that made it [default: the path that the core names]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// For a recording, the moment to open at and to embed the steps around: a step, FILE:LINE, FILE:LINE#N, a function, or end
    #[arg(long, value_name = "WHEN", help_heading = "Choosing")]
    at: Option<When>,
    /// For a recording, the most steps to embed
    #[arg(
        long = "max-steps",
        alias = "steps",
        value_name = "N",
        default_value_t = 100_000,
        value_parser = values::count::<u64>,
        help_heading = "Choosing"
    )]
    steps: u64,
    /// The most that the page may take
    #[arg(long, value_name = "SIZE", default_value = "20M", value_parser = page_size, help_heading = "Choosing")]
    max_size: u64,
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

fn page_size(text: &str) -> Result<u64, &'static str> {
    // Browsers refuse a text of more than about 536 million characters.
    let size = Some(values::bytes(text)?).filter(|size| (500 << 10..=500 << 20).contains(size));
    size.ok_or("give a size from 500K to 500M")
}

impl Args {
    fn limit(&self) -> usize {
        self.max_size as usize
    }
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.input.add_sources(std::mem::take(&mut args.sources))?;
    let choose = |input: &Path, has_extension| Destination::choose(args.output.clone(), input, has_extension);
    let destination = |input: &Path, has_extension| {
        let mut inputs = args.program.as_deref().into_iter().chain([input]);
        Destination::new(choose(input, has_extension), |path| inputs.any(|input| files::is_same(path, input)))
    };
    let (destination, (page, outcome)) = match args.input.path.as_deref() {
        Some(path) if Recording::recognises(path) => {
            terminal::start_progress("replaying".into());
            (
                destination(path, true)?,
                with_recording(path, |recorded| running::of_recording(&args, recorded))?,
            )
        }
        Some(path) if Core::recognises(path) => {
            let core = Core::open(path, args.program.as_deref())?;
            (destination(path, false)?, running::of_core(&args, &core, path)?)
        }
        _ => {
            let store = Store::default();
            let program = args.input.open(&store, Purpose::Program(Variables::Local), &args.types)?;
            ensure!(args.at.is_none(), "--at needs a recording, which `memlens run` makes");
            ensure!(args.program.is_none(), "--program needs a core");
            let path = choose(Path::new(&program.name), program.compiled.is_some());
            (Destination::new(path, |path| program.reads(path))?, fill(&args, &program, None)?)
        }
    };
    // A misspelt name should not cost the page that is already there.
    if outcome == Outcome::Finding {
        return Ok(outcome);
    }
    let size = destination.write(|mut sink| page.write(&mut sink))?;
    let path = destination.path.display().to_string();
    terminal::show(&Written { page: path, size, contents: page.contents() }, json)?;
    if args.open {
        open(&destination.path)?;
    }
    Ok(outcome)
}

/// Shows a page in the default browser.
pub fn open(page: &Path) -> anyhow::Result<()> {
    open::that_detached(std::path::absolute(page)?)
        .with_context(|| format!("cannot start a browser for {}", page.display()))
}

/// The page of a lesson's recording, with some of this command's flags.
pub fn lesson_page(recorded: &Recorded, flags: &[String]) -> anyhow::Result<Page> {
    let command = <Args as clap::Args>::augment_args(clap::Command::new("view").no_binary_name(true));
    let args = clap::FromArgMatches::from_arg_matches(&command.try_get_matches_from(flags)?)?;
    let (page, outcome) = running::of_recording(&args, recorded)?;
    ensure!(outcome == Outcome::Fine, "its page lacks some parts");
    Ok(page)
}

/// Makes the page of a program.
fn fill(args: &Args, program: &Program, footage: Option<Footage>) -> anyhow::Result<(Page, Outcome)> {
    let (debug, mut outcome) = program.open_debug_info();
    let (debug, footage) = (debug.as_deref(), footage.as_ref());
    let mut input = program.describe(debug);
    input.command = input.command.or_else(|| footage?.command.clone());
    let mut page = Page::new(input, args.limit());
    footage.iter().for_each(|footage| page.add_film(&footage.film, footage.start));

    let mut catalog = debug.map(|debug| Catalog::new(args, program, debug, &mut outcome)).unwrap_or_default();
    let links = &mut catalog.links;
    let statics = with_statics(program, debug, |all| statics::embed(args, program, all, &mut page, links))?;
    let functions =
        with_functions(program, debug, |all| functions::embed(args, program, all, &mut page, links, footage));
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
    let debug = debug.filter(|_| outcome != Outcome::Finding);
    Ok((page, debug.map_or(outcome, |debug| program.conclude(debug, outcome))))
}
