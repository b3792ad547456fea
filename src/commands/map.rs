//! `memlens map`.

use memlens_analysis::names::Pattern;
use memlens_analysis::statics::{GroupBy, Statics};
use memlens_image::Store;
use memlens_model::{DebugInfo, SectionId};
use memlens_report::map::Map;

use super::{Outcome, no_match, values};
use crate::compile::{Compiled, Product, Purpose, Variables};
use crate::input::{InputArgs, Program};
use crate::linker_script::ScriptArgs;
use crate::statics::{find_statics, own_statics, with_statics};
use crate::{complain, terminal};

/// How many statics a summary ranks, and how many rows a section gets when it is added up.
const TOP_STATICS: usize = 12;
const TOP_GROUPS: usize = 8;

/// Which section holds each static, at what address and cost?
///
/// With no NAME, a source shows the statics that it defines, and a binary the largest.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens map -e 'int counter = 1; static char buffer[4096];'
  memlens map app 'parse::*' .bss
  memlens map vmlinux init_task
  memlens map app --by crate
  memlens map firmware.elf --linker-script firmware.ld")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// A static, as the source names it or as function::name; a glob; a symbol; a section; or an address
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// List every section, static and string literal
    #[arg(long)]
    all: bool,
    /// Add up each section, or the sections that are named
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    /// How many rows the ranking has; with NAME, rank only those statics [default: 12; with --by, 8]
    #[arg(long, value_name = "N", conflicts_with = "all", value_parser = values::rows())]
    top: Option<usize>,
    #[command(flatten)]
    script: ScriptArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum By {
    File,
    Namespace,
    Crate,
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    let names = args.input.with_names(std::mem::take(&mut args.names));
    let patterns: Vec<_> = names.iter().map(|name| Pattern::new(name)).collect();
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Global), &[])?;
    if let Some(Compiled { product: Product::Unlinked { reason }, .. }) = &program.compiled {
        complain(&format!("{} does not link, so this is the map of its object file: {reason}", program.name));
    }
    program.answer(|debug| {
        with_statics(&program, debug, |statics| show(&args, &patterns, &program, statics, (debug, json)))?
    })
}

fn show(
    args: &Args,
    patterns: &[Pattern],
    program: &Program,
    statics: &Statics,
    (debug, json): (Option<&dyn DebugInfo>, bool),
) -> anyhow::Result<Outcome> {
    let input = program.describe(debug);
    let mut outcome = Outcome::Fine;
    let regions = args.script.regions(program)?;
    let mut map = if let Some(by) = args.by {
        let sections = find_sections(statics, patterns, program, &mut outcome);
        let by = match by {
            By::File => GroupBy::File,
            By::Namespace => GroupBy::Namespace,
            By::Crate => GroupBy::Crate,
        };
        let top = (!args.all).then(|| args.top.unwrap_or(TOP_GROUPS));
        Map::groups(input, statics, by, (!patterns.is_empty()).then_some(sections), top)
    } else if !patterns.is_empty() {
        let found = find_statics(statics, patterns, program, &mut outcome);
        match args.top {
            Some(top) => Map::largest_matches(input, statics, &found, top),
            None => Map::matches(input, statics, &found),
        }
    } else if args.all {
        Map::all(input, statics)
    } else if let (Some(compiled), None) = (program.source(), args.top) {
        Map::own(input, statics, &own_statics(statics, compiled))
    } else {
        Map::largest(input, statics, args.top.unwrap_or(TOP_STATICS))
    };
    map.add_regions(statics.binary, &regions);
    if json || outcome == Outcome::Fine || !map.is_empty() {
        terminal::show(&map, json)?;
    }
    Ok(if regions.iter().any(|region| region.used > region.size) { Outcome::Finding } else { outcome })
}

fn find_sections(
    statics: &Statics,
    patterns: &[Pattern],
    program: &Program,
    outcome: &mut Outcome,
) -> Vec<SectionId> {
    let mut sections = Vec::new();
    for pattern in patterns {
        let found = statics.sections_named(pattern);
        if found.is_empty() {
            let names = statics.binary.sections.iter().map(|section| &*section.name);
            *outcome = no_match("section", pattern, &program.name, names);
        }
        sections.extend(found);
    }
    sections.sort_unstable();
    sections.dedup();
    sections
}
