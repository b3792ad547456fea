//! `memlens layout`.

use anyhow::bail;
use memlens_analysis::Types;
use memlens_analysis::layout::{Found, at_offset, members_of_type, starting_at};
use memlens_analysis::ownership::{path_matches, root_of};
use memlens_analysis::reorder::InstanceCounts;
use memlens_image::Store;
use memlens_model::TypeId;
use memlens_report::layout::{
    Comparison, Detail, Listing, Match, Matches, Order, Presentation, Question, Side, TypeReport, arrange,
};
use memlens_report::reorder::{Reorder, Reordering};

use super::{Outcome, values};
use crate::compile::{self, Language, Purpose};
use crate::input::{InputArgs, Program};
use crate::types::{Search, require_types};
use crate::{complain, terminal};

/// Which bytes of a type hold which field?
///
/// With no NAME, a source shows the types that it declares, and a binary a ranking.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens layout -e 'struct s { char c; int i; }'
  memlens layout -e 'use std::num::NonZero;' 'Option<NonZero<u32>>'
  memlens layout vmlinux --sort padding --file net/
  memlens layout packet.h --target i386 --target windows
  memlens layout app --reorder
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
    #[arg(long, value_name = "DEPTH", num_args = 0..=1, require_equals = true, default_missing_value = values::ANY_DEPTH)]
    expand: Option<usize>,
    /// Show the primitive types of a language and target; needs no INPUT
    #[arg(long, conflicts_with_all = ["path", "snippet", "contains", "at_offset"])]
    primitives: bool,
    /// Give the smallest order of each type's members; with no NAME, rank the savings
    #[arg(long, conflicts_with_all = ["contains", "at_offset", "primitives", "sort"])]
    reorder: bool,
    /// The size of a cache line, in bytes
    #[arg(long, value_name = "BYTES", default_value_t = 64, value_parser = cache_line)]
    cache_line: u64,
    /// The order of the types [default: size in a ranking]
    #[arg(long, value_enum, value_name = "ORDER", help_heading = "Choosing types")]
    sort: Option<Sort>,
    /// How many rows the ranking has [default: 20]
    #[arg(long, value_name = "N", value_parser = values::rows(), help_heading = "Choosing types")]
    top: Option<usize>,
    /// Only types that waste at least this many bytes
    #[arg(long, value_name = "BYTES", value_parser = values::bytes, help_heading = "Choosing types")]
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
    #[arg(long, value_name = "BYTES", value_parser = values::bytes, conflicts_with = "contains", help_heading = "Reverse questions")]
    at_offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Sort {
    Size,
    Padding,
    Name,
}

const DEFAULT_TOP: usize = 20;

fn cache_line(text: &str) -> Result<u64, &'static str> {
    Some(values::bytes(text)?).filter(|size| *size > 0).ok_or("a cache line has at least one byte")
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.names = args.input.with_names(std::mem::take(&mut args.names));
    if args.primitives {
        let language = *args.input.lang.get_or_insert(Language::C);
        args.input.snippet = Some(String::new());
        args.names = compile::scalar_names(language).iter().map(|name| name.to_string()).collect();
    }
    let Some(inputs) = args.input.for_each_target() else {
        return with_types(&args, &args.input, |program, input, types| {
            show(&args, program, input, types, json)
        });
    };
    if args.reorder || args.question().is_some() {
        bail!("--reorder, --contains and --at-offset take one --target");
    }
    let (mut targets, mut outcome) = (Vec::new(), Outcome::Fine);
    for (target, input) in inputs {
        outcome = outcome.max(with_types(&args, &input, |_, input, types| {
            targets.push(Side { target: target.to_owned(), input, types: arrange(types, args.order(false)) });
            Ok(())
        })?);
    }
    terminal::show(&Comparison { targets }, json)?;
    Ok(outcome)
}

/// Reads the types that were asked for, and hands them to `then`.
fn with_types(
    args: &Args,
    input: &InputArgs,
    then: impl FnOnce(&Program<'_>, memlens_report::Input, Vec<TypeReport>) -> std::io::Result<()>,
) -> anyhow::Result<Outcome> {
    let store = Store::default();
    let expressions: Vec<String> = args.names.iter().chain(&args.contains).cloned().collect();
    let program = input.open(&store, Purpose::Types, &expressions)?;
    if program.compiled.is_some()
        && ![".debug_info", ".debug$T"].iter().any(|name| program.image.has_section(name))
    {
        complain(&format!("{} declares no type and no variable", program.name));
        return Ok(Outcome::Finding);
    }
    let debug = &*memlens_debuginfo::open(&program.image)?;
    let mut search = Search::new(&program, debug);
    let instances = args.reorder.then(|| InstanceCounts::new(debug));
    let hints = !args.all && (program.compiled.is_some() || !args.names.is_empty());
    let selection = search.select(&args.names, args.all);
    let contained = args.contains.as_ref().map(|name| search.full_names(name)).unwrap_or_default();
    let types = selection.reports(debug, args.detail(), |types, entry, build| {
        let found = args.answer(types, entry.id, &contained);
        if found.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let matches = found.into_iter().flatten().map(|found| Match::new(types, found)).collect();
        let mut report = Some(TypeReport { matches, ..build() }).filter(|report| args.admits(report))?;
        match &instances {
            Some(instances) => {
                report.reorder = Reorder::new(types, entry.id, instances.of(types, entry.id)).map(Box::new)
            }
            None if hints => report
                .notes
                .extend(Reorder::new(types, entry.id, Default::default()).and_then(|reorder| reorder.hint())),
            None => {}
        }
        Some(report)
    });
    let mut outcome = search.outcome;
    if types.is_empty() {
        require_types(&program, debug)?;
        if outcome == Outcome::Fine && debug.problems().is_empty() {
            complain(&nothing_found(&program, args));
        }
        outcome = Outcome::Finding;
    }
    then(&program, program.describe(Some(debug)), types)?;
    Ok(program.conclude(debug, outcome))
}

fn show(
    args: &Args,
    program: &Program<'_>,
    mut input: memlens_report::Input,
    types: Vec<TypeReport>,
    json: bool,
) -> std::io::Result<()> {
    let ranks = !args.all && args.names.is_empty() && (program.source().is_none() || args.top.is_some());
    let order = args.order(ranks);
    let mut types = arrange(types, order);
    if let Some(question) = args.question() {
        types.truncate(args.top.unwrap_or(usize::MAX));
        return terminal::show(&Matches { input, question, types }, json);
    }
    if args.reorder {
        return terminal::show(
            &Reordering::new(input, types, ranks.then(|| args.top.unwrap_or(DEFAULT_TOP))),
            json,
        );
    }
    let presentation = match (ranks, args.primitives) {
        (true, _) => Presentation::Ranking(order),
        (_, true) => {
            input.name = "The primitive types".into();
            Presentation::Scalars
        }
        _ => Presentation::Full,
    };
    let total = types.len();
    let rest = types.split_off(args.top.or(ranks.then_some(DEFAULT_TOP)).unwrap_or(total).min(total));
    let listing = Listing { input, total, types, presentation, cache_line: args.cache_line };
    let shown = terminal::show(&listing, json);
    // The process is about to end, and freeing a large listing piece by piece is slow.
    std::mem::forget((listing, rest));
    shown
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

impl Args {
    fn question(&self) -> Option<Question> {
        self.contains.clone().map(Question::Contains).or(self.at_offset.map(Question::AtOffset))
    }

    /// The members of a type that answer the reverse question, if one was asked.
    fn answer(&self, types: &Types<'_>, id: TypeId, contained: &[String]) -> Option<Vec<Found>> {
        let is_wanted = |id| contained.iter().any(|name| **name == *types.spell(id));
        match self.at_offset {
            Some(offset) if self.names.is_empty() => Some(starting_at(types, id, offset)),
            Some(offset) => Some(at_offset(types, id, offset)),
            None => {
                self.contains.is_some().then(|| members_of_type(types, id, self.expand.is_some(), &is_wanted))
            }
        }
    }

    fn detail(&self) -> Detail {
        let lists_everything = self.all && self.names.is_empty();
        match self.question() {
            Some(_) => Detail::default(),
            None => Detail {
                depth: self.expand.unwrap_or(0),
                inherited: !lists_everything && self.expand != Some(0),
            },
        }
    }

    fn order(&self, ranks: bool) -> Order {
        match self.sort {
            Some(Sort::Size) => Order::Size,
            Some(Sort::Padding) => Order::Padding,
            Some(Sort::Name) => Order::Name,
            None if !self.names.is_empty() => Order::Given,
            None if self.all || self.question().is_some() => Order::Name,
            None if !ranks => Order::Source,
            None if self.min_padding.is_some() => Order::Padding,
            None => Order::Size,
        }
    }

    fn admits(&self, report: &TypeReport) -> bool {
        let file = report
            .declared
            .as_ref()
            .map(|place| &*place.file)
            .or(report.origin.as_deref())
            .unwrap_or_default();
        let in_file = |wanted: &String| path_matches(wanted, file);
        let in_crate = |wanted: &String| root_of(&report.name) == Some(&wanted.replace('-', "_"));
        report.wasted_bits / 8 >= self.min_padding.unwrap_or(0)
            && (self.file.is_empty() || self.file.iter().any(in_file))
            && (self.crates.is_empty() || self.crates.iter().any(in_crate))
    }
}
