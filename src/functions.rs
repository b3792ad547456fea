//! What the commands about code share: opening a program's functions, and choosing among them.
//!
//! A command opens the debug info, calls [`with_functions`], and gets the functions to show from
//! [`choose`]. With no NAME and no `--all`, a binary gets none chosen: it is the command's to rank.

use anyhow::Context;
use memlens_analysis::functions::{CodeMap, Functions, Listed, Match, Reader, Relation};
use memlens_analysis::names::Pattern;
use memlens_analysis::operands::Globals;
use memlens_model::{Arch, Contents, Crate, DebugInfo};
use memlens_report::text::list;

use crate::commands::{Outcome, no_match};
use crate::compile::{self, Compiled, Product};
use crate::complain;
use crate::input::Program;

/// How many of the functions that another was inlined into are shown in its place.
const MAX_CALLERS: usize = 5;

/// Lists a program's functions, and lends them to `then`.
pub fn with_functions<T>(
    program: &Program,
    debug: Option<&dyn DebugInfo>,
    then: impl FnOnce(&Functions) -> T,
) -> anyhow::Result<T> {
    let image = &program.image;
    if image.target().arch == Arch::Wasm {
        anyhow::bail!(
            "{}: memlens does not decode WebAssembly, whose frames and calls the engine decides; \
             `layout` and `map` work on it",
            program.name
        );
    }
    let binary = image.binary()?;
    let mut code_sections =
        binary.sections.iter().filter(|section| section.permissions.execute && section.size > 0).peekable();
    if code_sections.peek().is_some()
        && code_sections.all(|section| !matches!(section.contents, Contents::Stored(_)))
    {
        anyhow::bail!(
            "{}: this file holds only debug info, and no code; give the program that it belongs to",
            program.name
        );
    }
    let debug_file = image.debug_file();
    let debug_file = debug_file.as_ref();
    let memory = image.memory(&binary)?;
    let read_code = || {
        let (symbols, marks) = (image.symbols(&binary, debug_file)?, image.marks(debug_file)?);
        CodeMap::new((&binary, &memory), symbols, marks, image.code_relocations()?).with_context(|| {
            let processor = binary.target.name();
            format!("{}: memlens decodes x86, Arm and RISC-V, and this code is for {processor}", program.name)
        })
    };
    let (code, unwind) =
        rayon::join(read_code, || memlens_debuginfo::unwind_tables(image, &binary, debug_file));
    let unwind = unwind?;
    Ok(then(&Functions::new(code?, &*unwind, debug)))
}

/// What naming the operands of a program's functions needs to know of its statics and thread-locals.
pub fn globals<'a>(program: &Program<'a>, functions: &Functions<'a>) -> anyhow::Result<Globals<'a>> {
    Ok(Globals::new(functions.debug, program.image.thread_links(functions.code.binary)?))
}

/// The functions that a command shows in full.
pub struct Choice<'f> {
    pub functions: Vec<&'f Listed>,
    /// Sentences on names that led to functions of other names.
    pub notes: Vec<String>,
    /// A finding if a name had no match, which has been reported.
    pub outcome: Outcome,
}

/// Whether functions are shown in full. A binary or a project has too many for that, unless they are asked for.
pub fn shows_each(program: &Program, names: &[String], all: bool) -> bool {
    all || !names.is_empty() || program.source().is_some()
}

/// The functions that are named, or else all of them, or else a source's own.
pub fn choose<'f>(
    functions: &'f Functions,
    program: &Program,
    names: &[String],
    all: bool,
) -> Option<Choice<'f>> {
    let everything = || functions.all().iter().collect::<Vec<_>>();
    let chosen = match &program.compiled {
        _ if !names.is_empty() => return Some(named(functions, program, names)),
        _ if all => everything(),
        Some(compiled) => own(functions, compiled, &everything()),
        None => return None,
    };
    Some(Choice { functions: chosen, notes: Vec::new(), outcome: Outcome::Fine })
}

/// Those of some functions that a source and its own headers define, in the order of their lines.
fn own<'f>(functions: &'f Functions, compiled: &Compiled, among: &[&'f Listed]) -> Vec<&'f Listed> {
    let mut own = functions.collect(among, |reader: &Reader, function| {
        let heading = reader.heading(function);
        let line = heading.prototype?.declared?;
        // A Rust crate gets its empty `main` at the end of its own root.
        let is_main = |own: &Crate| heading.name.strip_prefix(&own.name) == Some("::main");
        if compiled.product == Product::LinkedWithEmptyMain && compiled.crates.iter().any(is_main) {
            return None;
        }
        (compiled.is_own_file(&line.file) && !compile::is_generated(&heading.name))
            .then_some((line, function))
    });
    own.sort_by(|(a, _), (b, _)| a.cmp(b));
    own.into_iter().map(|(_, function)| function).collect()
}

fn named<'f>(functions: &'f Functions, program: &Program, names: &[String]) -> Choice<'f> {
    let mut choice = Choice { functions: Vec::new(), notes: Vec::new(), outcome: Outcome::Fine };
    let mut seen = foldhash::HashSet::default();
    for pattern in names.iter().map(|name| Pattern::new(name)) {
        let mut found = functions.matching(&pattern);
        // A source is linked with a library that has a `new` and a `push` of its own.
        if let Some(compiled) = &program.compiled {
            let own = own(functions, compiled, &found.iter().map(|each| each.function).collect::<Vec<_>>());
            found.retain(|each| own.is_empty() || own.iter().any(|own| own.code == each.function.code));
        }
        if found.is_empty() {
            let names = functions.names();
            choice.outcome = no_match("function", &pattern, &program.name, names.iter().map(|name| &**name));
            if names.is_empty() && !functions.all().is_empty() {
                complain("it has no symbols, so its functions go by their addresses");
            }
        }
        explain(functions, &mut found, &mut choice.notes);
        choice
            .functions
            .extend(found.iter().map(|each| each.function).filter(|each| seen.insert(each.code.start)));
    }
    choice
}

/// Says why functions of other names are shown, and keeps only the first few that inline one.
fn explain(functions: &Functions, found: &mut Vec<Match>, notes: &mut Vec<String>) {
    let reader = Reader::new(functions);
    let name = |each: &Match| reader.heading(each.function).name.into_owned();
    for each in found.iter() {
        if let Relation::SameCode(asked) = &each.relation {
            notes.push(format!("{asked} has the same code as {}.", name(each)));
        }
    }
    let Some(Relation::Inlined(asked)) = found.first().map(|each| each.relation.clone()) else { return };
    let more = found.len().saturating_sub(MAX_CALLERS);
    found.truncate(MAX_CALLERS);
    let mut callers: Vec<_> = found.iter().map(name).collect();
    callers.extend((more > 0).then(|| format!("{more} more")));
    notes.push(format!("{asked} has no code of its own: it was inlined into {}.", list(&callers, "and")));
}
