//! `memlens layout`.

use anyhow::bail;
use memlens::compile::{self, Compiled, Language, Purpose};
use memlens_analysis::catalog::{self, Meaning, map_types};
use memlens_analysis::layout::{at_offset, members_of_type};
use memlens_analysis::names::Pattern;
use memlens_analysis::ownership::{Owners, root_of};
use memlens_analysis::{Types, demangle};
use memlens_image::Store;
use memlens_model::{DebugInfo, TypeEntry, TypeKind, TypeQuery};
use memlens_report::layout::{
    Builder, Detail, Listing, Match, Matches, Named, Order, Presentation, Question, TypeReport, arrange,
};

use super::{Outcome, no_match};
use crate::input::{InputArgs, Program};
use crate::{complain, terminal};

/// Which bytes of a type hold which field?
///
/// With no NAME, a source shows the types that it declares, and a binary a ranking.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens layout -e 'struct s { char c; int i; }'
  memlens layout app 'Option<NonZero<u32>>'
  memlens layout vmlinux --sort padding --file net/
  memlens layout vmlinux task_struct --at-offset 0x9c8")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// A type, typedef, variable or async function, as the source names it; a glob; or a mangled name
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show every type in full
    #[arg(long)]
    all: bool,
    /// Show what members hold, to this depth or to any
    #[arg(long, value_name = "DEPTH", num_args = 0..=1, require_equals = true, default_missing_value = "100")]
    expand: Option<usize>,
    /// Show the primitive types of a language and target; needs no INPUT
    #[arg(long, conflicts_with_all = ["path", "snippet", "contains", "at_offset"])]
    primitives: bool,
    /// The size of a cache line, in bytes
    #[arg(long, value_name = "BYTES", default_value_t = 64, value_parser = clap::value_parser!(u64).range(1..))]
    cache_line: u64,
    /// The order of the types [default: size in a ranking]
    #[arg(long, value_enum, help_heading = "Choosing types")]
    sort: Option<Sort>,
    /// How many types a ranking has [default: 20]
    #[arg(long, value_name = "N", help_heading = "Choosing types")]
    top: Option<usize>,
    /// Only types that waste at least this many bytes
    #[arg(long, value_name = "BYTES", help_heading = "Choosing types")]
    min_padding: Option<u64>,
    /// Only types declared in a file whose path holds this text or matches this glob
    #[arg(long, value_name = "PATH", help_heading = "Choosing types")]
    file: Vec<String>,
    /// Only types in this crate or outermost namespace
    #[arg(long = "crate", visible_alias = "namespace", value_name = "NAME", help_heading = "Choosing types")]
    crates: Vec<String>,
    /// List the members of this type; with --expand, at any depth
    #[arg(long, value_name = "TYPE", help_heading = "Reverse questions")]
    contains: Option<String>,
    /// Name what holds this byte of each NAME; with no NAME, list the members that start there
    #[arg(long, value_name = "N", value_parser = offset, conflicts_with = "contains", help_heading = "Reverse questions")]
    at_offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Sort {
    Size,
    Padding,
    Name,
}

const DEFAULT_TOP: usize = 20;

fn offset(text: &str) -> Result<u64, std::num::ParseIntError> {
    let digits = text.replace([',', '_'], "").to_lowercase();
    digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16))
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.names = args.input.with_names(std::mem::take(&mut args.names));
    if args.primitives {
        let language = *args.input.lang.get_or_insert(Language::C);
        args.input.snippet = Some(String::new());
        args.names = compile::scalar_names(language).iter().map(|name| name.to_string()).collect();
    }
    let store = Store::default();
    let expressions: Vec<String> = args.names.iter().chain(&args.contains).cloned().collect();
    let program = args.input.open(&store, Purpose::Types, &expressions)?;
    let debug = memlens_debuginfo::open(&program.image)?;
    let lacks_types = || {
        program.compiled.is_none()
            && debug.problems().is_empty()
            && debug.types(TypeQuery::Everything).is_empty()
    };
    let mut search = Search { program: &program, debug: &*debug, outcome: Outcome::Fine };
    let selection = search.select(&args);
    let question = args.contains.clone().map(Question::Contains).or(args.at_offset.map(Question::AtOffset));
    let wanted = args.contains.as_ref().map(|name| search.full_names(name));
    let mut types = build(&*debug, &selection, &args, wanted.as_deref().unwrap_or_default());
    let mut input = program.describe(Some(&*debug));
    if args.primitives {
        input.name = "The primitive types".into();
    }
    let mut outcome = search.outcome;
    if types.is_empty() && lacks_types() {
        bail!(
            "{}: its debug info has lines but no types; compile with -g (with Cargo, `debug = true`)",
            program.name
        );
    }
    if types.is_empty() && outcome == Outcome::Fine {
        complain(&nothing_found(&program, &args));
        outcome = Outcome::Finding;
    }
    let ranks = !args.all && args.names.is_empty() && (program.compiled.is_none() || args.top.is_some());
    let order = match args.sort {
        Some(Sort::Size) => Order::Size,
        Some(Sort::Padding) => Order::Padding,
        Some(Sort::Name) => Order::Name,
        None if question.is_some() || args.all && args.names.is_empty() => Order::Name,
        None if ranks && args.min_padding.is_some() => Order::Padding,
        None if ranks => Order::Size,
        None if args.names.is_empty() => Order::Source,
        None => Order::Given,
    };
    types = arrange(types, order);
    if let Some(question) = question {
        terminal::show(&Matches { input, question, types }, json)?;
    } else {
        let total = types.len();
        types.truncate(args.top.or(ranks.then_some(DEFAULT_TOP)).unwrap_or(total));
        let presentation = match (ranks, args.primitives) {
            (true, _) => Presentation::Ranking(order),
            (_, true) => Presentation::Scalars,
            _ => Presentation::Full,
        };
        let listing = Listing { input, total, types, presentation, cache_line: args.cache_line };
        terminal::show(&listing, json)?;
        // The process is about to end, and freeing a large listing piece by piece is slow.
        std::mem::forget(listing);
    }
    Ok(program.conclude(&*debug, outcome))
}

/// A mangled name stands for its function, or for the class whose vtable or type info it is.
fn pattern(name: &str) -> Pattern {
    let readable = if name.starts_with('_') { demangle(name) } else { name.into() };
    Pattern::new(readable.split_once(" for ").map_or(&readable, |(_, class)| class))
}

fn nothing_found(program: &Program<'_>, args: &Args) -> String {
    let input = &program.name;
    match (&args.contains, args.at_offset) {
        (Some(name), _) => format!("no type in {input} has a member of type `{name}`"),
        (_, Some(offset)) if args.names.is_empty() => {
            format!("no type in {input} has a member that starts at offset {offset}")
        }
        (_, Some(offset)) => format!("offset {offset} is past the end of `{}`", args.names.join("` and `")),
        _ if args.min_padding.is_some() || !args.file.is_empty() || !args.crates.is_empty() => {
            format!("no type in {input} passes the filters")
        }
        _ if program.compiled.is_some() => format!("{input} declares no type and no variable"),
        _ => format!("{input} has no struct, class, union or enum"),
    }
}

fn build(
    debug: &dyn DebugInfo,
    selection: &[(Named, Vec<TypeEntry>)],
    args: &Args,
    contained: &[String],
) -> Vec<TypeReport> {
    let has_rust = selection
        .iter()
        .flat_map(|(_, entries)| entries)
        .any(|entry| entry.language == memlens_model::Language::Rust);
    let owners = if has_rust { Owners::new(debug) } else { Owners::default() };
    let is_reverse = args.contains.is_some() || args.at_offset.is_some();
    let depth = args.expand.filter(|_| !is_reverse).unwrap_or(0);
    let detail = Detail { depth, inherited: !(args.all && args.names.is_empty()) && args.expand != Some(0) };
    let report = |types: &Types<'_>, entry: TypeEntry, named: Named| {
        let found = match args.at_offset {
            Some(offset) if args.names.is_empty() => {
                memlens_analysis::layout::starting_at(types, entry.id, offset)
            }
            Some(offset) => at_offset(types, entry.id, offset),
            None if is_reverse => {
                let is_wanted = |id| contained.iter().any(|name| **name == *types.spell(id));
                members_of_type(types, entry.id, args.expand.is_some(), &is_wanted)
            }
            None => Vec::new(),
        };
        if is_reverse && found.is_empty() {
            return None;
        }
        let mut report = Builder::new(types, detail).build(entry.id, named, &owners);
        report.matches = found.into_iter().map(|found| Match::new(types, found)).collect();
        Some(report).filter(|report| args.admits(report))
    };
    let mut groups = selection.iter().map(|(named, entries)| {
        let mut reports = map_types(debug, entries, |types, entry| report(types, entry, *named));
        if !args.names.is_empty() {
            reports.sort_by_key(|report| report.owner);
        }
        reports
    });
    let mut all = groups.next().unwrap_or_default();
    all.extend(groups.flatten());
    all
}

impl Args {
    fn admits(&self, report: &TypeReport) -> bool {
        let file = report
            .declared
            .as_ref()
            .map(|place| &*place.file)
            .or(report.origin.as_deref())
            .unwrap_or_default();
        let in_file = |wanted: &String| {
            wildmatch::WildMatch::new(&format!("*{}*", wanted.trim_start_matches("./"))).matches(file)
        };
        let in_crate = |wanted: &String| root_of(&report.name) == Some(&wanted.replace('-', "_"));
        report.wasted_bits / 8 >= self.min_padding.unwrap_or(0)
            && (self.file.is_empty() || self.file.iter().any(in_file))
            && (self.crates.is_empty() || self.crates.iter().any(in_crate))
    }
}

/// Turns what the user asked for into entries of the debug info.
struct Search<'a> {
    program: &'a Program<'a>,
    debug: &'a dyn DebugInfo,
    outcome: Outcome,
}

impl Search<'_> {
    fn select(&mut self, args: &Args) -> Vec<(Named, Vec<TypeEntry>)> {
        match &self.program.compiled {
            _ if !args.names.is_empty() => self.named(&args.names),
            Some(compiled) if !args.all => self.declared_by(compiled),
            Some(_) => vec![(Named::Type, self.filtered(TypeQuery::Definitions, |_, _| true))],
            None => vec![(Named::Type, self.debug.types(TypeQuery::Definitions))],
        }
    }

    fn named(&mut self, names: &[String]) -> Vec<(Named, Vec<TypeEntry>)> {
        let patterns: Vec<Pattern> = names.iter().map(|name| pattern(name)).collect();
        let mut selection = Vec::new();
        for ((name, pattern), meaning) in
            names.iter().zip(&patterns).zip(catalog::find(self.debug, &patterns, compile::is_generated))
        {
            // What the compiler made of an expression is exact, but `node*` is likelier a glob than a pointer.
            let is_glob = pattern.is_glob()
                && !name.contains([' ', '<', '('])
                && !matches!(meaning, Meaning::Nothing(_));
            match (self.probed(name).filter(|_| !is_glob), meaning) {
                (Some(entry), _) => selection.push((Named::Type, vec![entry])),
                (_, Meaning::Types(entries)) => selection.push((Named::Type, entries)),
                (_, Meaning::Variables(entries)) => selection.push((Named::Variable, entries)),
                (_, Meaning::Nothing(all)) => {
                    let names = all.iter().map(String::as_str);
                    self.outcome = no_match("type", pattern, &self.program.name, names);
                }
            }
        }
        selection
    }

    /// The type that the compiler was asked to describe for an expression.
    fn probed(&self, expression: &str) -> Option<TypeEntry> {
        let (_, variable) =
            self.program.compiled.as_ref()?.probes.iter().find(|(probed, _)| probed == expression)?;
        let entry = *self.debug.types(TypeQuery::OfVariables(&[variable])).first()?;
        let TypeKind::Pointer { target, .. } = Types::new(self.debug).peel(entry.id).1.kind else {
            return None;
        };
        Some(TypeEntry { id: target, ..entry })
    }

    /// How every type that a NAME means is spelled.
    fn full_names(&mut self, name: &String) -> Vec<String> {
        let spell = |types: &Types<'_>, entry: TypeEntry| {
            let (id, ty) = types.peel(entry.id);
            let is_record = ty.named && matches!(ty.kind, TypeKind::Record(_) | TypeKind::Enum { .. });
            Some(types.spell(if is_record { id } else { entry.id }).to_string())
        };
        self.named(std::slice::from_ref(name))
            .iter()
            .flat_map(|(_, entries)| map_types(self.debug, entries, spell))
            .collect()
    }

    /// The types that a source declares; for a snippet, or if there are none, those of its variables too.
    fn declared_by(&self, compiled: &Compiled) -> Vec<(Named, Vec<TypeEntry>)> {
        let is_own =
            |types: &Types<'_>, entry: TypeEntry| match (types.declared(entry.id), &compiled.crate_name) {
                (Some(line), _) => compiled.is_own_file(&line.file),
                (None, Some(own)) => types.name(entry.id).is_some_and(|name| root_of(&name) == Some(own)),
                (None, None) => false,
            };
        // A typedef in a class, or of a record, only repeats what is shown anyway.
        let is_new_alias = |types: &Types<'_>, entry: TypeEntry| {
            matches!(types.get(entry.id).kind, TypeKind::Alias(_))
                && types.size(entry.id).is_some()
                && types.name(entry.id).is_some_and(|name| !name.contains("::"))
        };
        let mut own = self.filtered(TypeQuery::Definitions, is_own);
        own.extend(self.filtered(TypeQuery::Everything, |types, entry| {
            is_new_alias(types, entry) && is_own(types, entry)
        }));
        let is_shown = |types: &Types<'_>, entry: TypeEntry| {
            own.iter().any(|own| types.peel(own.id).0 == types.peel(entry.id).0)
        };
        let variables = (compiled.snippet.is_some() || own.is_empty()).then(|| {
            self.filtered(TypeQuery::OfAllVariables, |types, entry| {
                is_own(types, entry) && !is_shown(types, entry)
            })
        });
        vec![(Named::Type, own), (Named::Variable, variables.unwrap_or_default())]
    }

    /// The entries that pass a test, without the ones that memlens generated.
    fn filtered(
        &self,
        query: TypeQuery<'_>,
        test: impl Fn(&Types<'_>, TypeEntry) -> bool + Sync,
    ) -> Vec<TypeEntry> {
        map_types(self.debug, &self.debug.types(query), |types, entry| {
            let is_generated = || types.name(entry.id).is_none_or(|name| compile::is_generated(&name));
            (test(types, entry) && !is_generated()).then_some(entry)
        })
    }
}
