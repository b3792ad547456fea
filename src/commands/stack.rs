//! `memlens stack`.

use anyhow::bail;
use foldhash::HashMap;
use memlens_analysis::functions::Functions;
use memlens_analysis::names::Pattern;
use memlens_analysis::stack::{CallGraph, Depths, Nesting, NodeId, Root, RootKind, Supplied, find_functions};
use memlens_image::Store;
use memlens_model::DebugInfo;
use memlens_report::stack::Stacks;
use toml::Spanned;

use super::{Outcome, values};
use crate::compile::{Purpose, Variables};
use crate::config::{ByName, Config, ConfigArgs, globs_first};
use crate::functions::{choose, globals, with_functions};
use crate::input::{InputArgs, Program};
use crate::{complain, terminal};

/// How many roots the text lists unless all are asked for.
const TOP_ROOTS: usize = 20;

/// How deep can the stack get, and by which calls?
///
/// With no ROOT, it starts from the entry point, the vector table and the functions that threads start with.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens stack firmware.elf
  memlens stack firmware.elf 'on_*'
  memlens stack recursion.c --flags -O2")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Functions to start from: a name, a symbol, a glob or an address
    #[arg(value_name = "ROOT")]
    names: Vec<String>,
    /// List every root, path and cause in full
    #[arg(long)]
    all: bool,
    /// How many roots are listed, the deepest first [default: 20]
    #[arg(long, value_name = "N", conflicts_with = "all", value_parser = values::rows())]
    top: Option<usize>,
    /// Also start from each function that no known call reaches
    #[arg(long, conflicts_with = "names")]
    uncalled: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

/// A program's calls and depths, with what `memlens.toml` supplies.
pub struct Solved<'f, 'a> {
    pub graph: CallGraph<'f, 'a>,
    pub depths: Depths,
    pub supplied: Supplied,
    /// Those that the file shows, and those that the configuration adds.
    pub roots: Vec<Root>,
    pub nesting: Option<Nesting>,
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.names = args.input.with_names(std::mem::take(&mut args.names));
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Local), &[])?;
    let config = args.config.load()?;
    program.answer(|debug| {
        with_all_functions(&program, debug, |functions| show(&args, &config, &program, functions, json))?
    })
}

/// Like [`with_functions`], but a stripped firmware image has those that its vectors lead to.
pub fn with_all_functions<T>(
    program: &Program,
    debug: Option<&dyn DebugInfo>,
    then: impl FnOnce(&Functions) -> T,
) -> anyhow::Result<T> {
    with_functions(program, debug, |shown| then(find_functions(shown).as_ref().unwrap_or(shown)))
}

fn show(
    args: &Args,
    config: &Config,
    program: &Program,
    functions: &Functions,
    json: bool,
) -> anyhow::Result<Outcome> {
    if functions.all().is_empty() {
        bail!(
            "{}: no symbol or unwind table shows a function in it; give a file that is not stripped",
            program.name
        );
    }
    let choice = choose(functions, program, &args.names, false);
    let Solved { graph, depths, mut roots, mut nesting, .. } =
        Solved::new(program, functions, config, args.uncalled)?;
    if let Some(choice) = &choice {
        choice.notes.iter().for_each(|note| complain(note));
        let kinds: HashMap<_, _> = roots.iter().map(|root| (root.node, root.kind)).collect();
        let root = |node| Root { node, kind: kinds.get(&node).copied().unwrap_or(RootKind::Named) };
        roots = choice.functions.iter().map(|function| root(graph.node_of(function))).collect();
        nesting = None;
    }
    let outcome = choice.map_or(Outcome::Fine, |choice| choice.outcome);
    if roots.is_empty() && outcome == Outcome::Fine {
        bail!("{}: no entry point, vector table or thread function was found; name a ROOT", program.name);
    }
    let is_firmware = nesting.is_some() && !args.uncalled;
    let top = args.top.or((!args.all && !json && args.names.is_empty() && !is_firmware).then_some(TOP_ROOTS));
    if json || !roots.is_empty() {
        let input = program.describe(functions.debug);
        terminal::show(&Stacks::new(input, (&graph, &depths), roots, nesting, top), json)?;
    }
    Ok(outcome)
}

impl<'f, 'a> Solved<'f, 'a> {
    /// Reads every function. `uncalled` makes a root of each that nothing calls.
    pub fn new(
        program: &Program<'a>,
        functions: &'f Functions<'a>,
        config: &Config,
        uncalled: bool,
    ) -> anyhow::Result<Self> {
        let globals = globals(program, functions)?;
        let graph = CallGraph::new(functions, &globals);
        let (rules, find) = (&config.stack, |name: &Spanned<String>| find(&graph, config, name));
        let mut supplied = Supplied {
            recursion: by_node(&rules.recursion, find, |levels| levels.get())?,
            dynamic: by_node(&rules.dynamic, find, |bytes| bytes.0)?,
            depth: by_node(&rules.depth, find, |bytes| bytes.0)?,
            priority: by_node(&rules.priority, find, |priority| *priority)?,
            calls: HashMap::default(),
        };
        for (caller, names) in &rules.calls {
            let targets = names.iter().map(find).collect::<anyhow::Result<Vec<_>>>()?.concat();
            find(caller)?
                .into_iter()
                .for_each(|node| supplied.calls.entry(node).or_default().extend(&targets));
        }
        let mut roots = graph.roots(uncalled);
        for node in rules.roots.iter().map(find).collect::<anyhow::Result<Vec<_>>>()?.concat() {
            if roots.iter().all(|root| root.node != node) {
                let is_handler = supplied.priority.contains_key(&node);
                roots.push(Root {
                    node,
                    kind: if is_handler { RootKind::Handler { vectors: 1 } } else { RootKind::Named },
                });
            }
        }
        let depths = Depths::new(&graph, &supplied);
        let nesting = Nesting::new(&graph, &depths, &roots, &supplied);
        Ok(Self { graph, depths, supplied, roots, nesting })
    }
}

/// The functions that a name in the configuration stands for, of which there must be some.
pub fn find(graph: &CallGraph, config: &Config, name: &Spanned<String>) -> anyhow::Result<Vec<NodeId>> {
    let found = graph.matching(&Pattern::new(name.get_ref()));
    if found.is_empty() {
        let names = graph.functions.names();
        return Err(config.no_match("function", name, names.iter().map(|name| &**name)));
    }
    Ok(found)
}

/// The value that a table gives each function. Its own name outweighs a glob, and of globs the largest holds.
fn by_node<T, V: Ord + Copy>(
    table: &ByName<T>,
    find: impl Fn(&Spanned<String>) -> anyhow::Result<Vec<NodeId>>,
    plain: impl Fn(&T) -> V,
) -> anyhow::Result<HashMap<NodeId, V>> {
    let mut values = HashMap::default();
    for (name, value) in globs_first(table) {
        let (value, is_glob) = (plain(value), Pattern::new(name.get_ref()).is_glob());
        for node in find(name)? {
            let known = values.entry(node).or_insert(value);
            *known = if is_glob { value.max(*known) } else { value };
        }
    }
    Ok(values)
}
