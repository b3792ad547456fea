//! `memlens map`.

use memlens_analysis::names::Pattern;
use memlens_analysis::statics::{GroupBy, Static, Statics};
use memlens_image::{Cause, Store};
use memlens_model::{DebugInfo, SectionId};
use memlens_report::map::Map;
use memlens_report::text::count;

use super::{Outcome, no_match};
use crate::compile::{self, Compiled, Language, Product, Purpose, Variables};
use crate::input::{InputArgs, Program};
use crate::linker_script::ScriptArgs;
use crate::{complain, terminal};

/// How many statics a summary ranks, and how many rows a section gets when it is added up.
const TOP_STATICS: usize = 12;
const TOP_GROUPS: usize = 8;

/// More statics without a line than this are not one source's: a library was linked in with it.
const MAX_OWN_WITHOUT_LINE: usize = 300;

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
    /// How many rows a ranking has [default: 12; with --by, 8]
    #[arg(long, value_name = "N", conflicts_with = "all")]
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
    let (debug, opened) = open_debug_info(&program);
    let debug = debug.as_deref();
    let shown =
        with_statics(&program, debug, |statics| show(&args, &patterns, &program, statics, (debug, json)))?;
    let outcome = opened.max(shown?);
    Ok(debug.map_or(outcome, |debug| program.conclude(debug, outcome)))
}

/// The debug info, if any. The map is complete without it, unless it is there and damaged.
pub fn open_debug_info<'s>(program: &Program<'s>) -> (Option<Box<dyn DebugInfo + 's>>, Outcome) {
    match memlens_debuginfo::open(&program.image) {
        Ok(debug) => (Some(debug), Outcome::Fine),
        Err(memlens_debuginfo::Error::Image(error)) => {
            complain(&error.to_string());
            // A distribution's binaries all name a debug file, which few people install.
            let is_stripped = matches!(&error.cause, Cause::MissingCompanion { mismatched, .. } if mismatched.is_empty())
                && error.path == program.image.path()
                && !program.image.has_section(".debug_info");
            (None, if is_stripped { Outcome::Fine } else { Outcome::Failed })
        }
        Err(memlens_debuginfo::Error::Absent(..)) => (None, Outcome::Fine),
    }
}

/// Reads a program's statics, and lends them to `then`.
pub fn with_statics<T>(
    program: &Program,
    debug: Option<&dyn DebugInfo>,
    then: impl FnOnce(&Statics) -> T,
) -> anyhow::Result<T> {
    let image = &program.image;
    let binary = image.binary()?;
    let read = || {
        let debug_file = image.debug_file();
        anyhow::Ok((image.symbols(&binary, debug_file.as_ref())?, image.memory(&binary)?))
    };
    let (contents, variables) = rayon::join(read, || debug.map(DebugInfo::statics).unwrap_or_default());
    let (symbols, memory) = contents?;
    let statics = Statics::new((&binary, &memory), symbols, debug, variables);
    Ok(then(&statics))
}

/// The statics and literals that a source and its own headers define.
pub fn own_statics<'s, 'a>(statics: &'s Statics<'_, 'a>, compiled: &Compiled) -> Vec<&'s Static<'a>> {
    // Literals, vtables, guards and copies of libraries' variables have no line.
    let is_alone = compiled.language != Language::Rust
        && statics.all().iter().filter(|each| each.declared.is_none()).count() <= MAX_OWN_WITHOUT_LINE;
    let is_own = |each: &&Static| match &each.declared {
        Some(line) => compiled.is_own_file(&line.file),
        None => is_alone && !statics.is_from_start_up(each),
    };
    statics.all().iter().filter(is_own).filter(|each| !compile::is_generated(&each.path())).collect()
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
        Map::matches(input, statics, &find_statics(statics, patterns, program, &mut outcome))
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

/// What the patterns match, each once, by section and address.
pub fn find_statics<'s, 'a>(
    statics: &'s Statics<'_, 'a>,
    patterns: &[Pattern],
    program: &Program,
    outcome: &mut Outcome,
) -> Vec<&'s Static<'a>> {
    let mut chosen = Vec::new();
    for pattern in patterns {
        let sections = statics.sections_named(pattern);
        let mut found: Vec<_> = sections.iter().copied().flat_map(|id| statics.in_section(id)).collect();
        if found.is_empty() {
            found = statics.matching(pattern);
        }
        if !found.is_empty() {
            chosen.append(&mut found);
        } else if !sections.is_empty() {
            complain(&format!("{} has no named static in `{}`", program.name, pattern.text()));
        } else if let Some(other) = statics.other_symbol(pattern.text()) {
            let section = &statics.binary.section(other.section).name;
            let what = match other.size {
                0 => "a symbol without a size".to_owned(),
                size => format!("a function of {}", count(size, "byte")),
            };
            let place = if statics.binary.kind.is_linked() {
                format!(" at {}", other.address)
            } else {
                String::new()
            };
            complain(&format!("`{}` is not a static: it is {what},{place} in {section}", pattern.text()));
            *outcome = Outcome::Finding;
        } else {
            let names: Vec<_> =
                statics.all().iter().filter(|each| !each.is_literal()).map(Static::path).collect();
            *outcome = no_match("static", pattern, &program.name, names.iter().map(|name| &**name));
        }
    }
    // They all lie in one list, which is in that order.
    chosen.sort_by_key(|each| std::ptr::from_ref(*each));
    chosen.dedup_by_key(|each| std::ptr::from_ref(*each));
    chosen
}
