//! `memlens uses`.

use anyhow::Context;
use memlens_analysis::Types;
use memlens_analysis::catalog::{self, Meaning};
use memlens_analysis::names::Pattern;
use memlens_analysis::operands::{Owner, Sought, Usage, split_members};
use memlens_analysis::statics::{Static, Statics};
use memlens_image::Store;
use memlens_model::{DebugInfo, StaticPlace, TypeId};
use memlens_report::uses::{Search, Uses};

use super::values::Syntax;
use super::{Outcome, no_match};
use crate::compile::{self, Purpose, Variables};
use crate::functions::{globals, with_functions};
use crate::input::{InputArgs, Program};
use crate::sources::SourceFiles;
use crate::statics::with_statics;
use crate::terminal;

/// Which instructions read or write this field or static?
///
/// The exit status is 1 if none does.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens uses list.c node.next
  memlens uses app config.limits.depth --writes
  memlens uses vmlinux jiffies")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// A member, as type.member; a static, or a member of one; or a type, for all its members
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// List only the instructions that write it
    #[arg(long)]
    writes: bool,
    /// How to write x86 instructions
    #[arg(long, default_value = "intel")]
    syntax: Syntax,
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    // `node.c` may be both a member and a source.
    let last = args.names.pop();
    let names: Vec<_> =
        args.input.with_names(std::mem::take(&mut args.names)).into_iter().chain(last).collect();
    let [name] = <[String; 1]>::try_from(names)
        .ok()
        .context("give one member or static, as in: memlens uses INPUT node.next")?;
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Global), &[])?;
    program.answer(|debug| {
        let Some(sought) = resolve(&program, debug, &name)? else { return Ok(Outcome::Finding) };
        with_functions(&program, debug, |functions| {
            let globals = &globals(&program, functions)?;
            let usages = &[Usage::Write, Usage::ReadWrite, Usage::Read, Usage::Address]
                [..if args.writes { 2 } else { 4 }];
            let search = Search {
                functions,
                globals,
                sought: &sought,
                usages,
                syntax: args.syntax.into(),
                sources: &SourceFiles::new(&program),
            };
            let uses = Uses::new(program.describe(debug), name, &search);
            terminal::show(&uses, json)?;
            Ok(if uses.is_empty() { Outcome::Finding } else { Outcome::Fine })
        })?
    })
}

/// What a NAME stands for. If it is nothing, that has been said.
fn resolve(program: &Program, debug: Option<&dyn DebugInfo>, name: &str) -> anyhow::Result<Option<Sought>> {
    let (owner, members) = split_members(name);
    let pattern = Pattern::new(owner);
    // A type comes first where members follow, and a static where none do.
    if let Some(debug) = debug.filter(|_| !members.is_empty())
        && let Ok(records) = records(debug, &pattern)
    {
        return Ok(of_records(program, debug, &records, owner, members));
    }
    with_statics(program, debug, |statics| {
        let whole = statics.matching(&Pattern::new(name));
        let (found, members) =
            if whole.is_empty() { (statics.matching(&pattern), members) } else { (whole, Vec::new()) };
        if !found.is_empty() {
            let types: Vec<_> = found.iter().filter_map(|each| each.ty).collect();
            let places = found.iter().filter_map(|each| place(statics, each)).collect();
            return has_members(program, debug, &types, owner, &members)
                .then_some(Sought { owner: Owner::Statics(places), members });
        }
        let mut names: Vec<_> = statics
            .all()
            .iter()
            .filter(|each| !each.is_literal())
            .map(|each| each.path().into_owned())
            .collect();
        if let Some(debug) = debug {
            // C++ writes a member as `node::next`.
            let (class, member) = name.rsplit_once("::").filter(|_| members.is_empty()).unzip();
            match (records(debug, &pattern), class.map(|class| records(debug, &Pattern::new(class)))) {
                (Ok(records), _) => return of_records(program, debug, &records, owner, members),
                (_, Some(Ok(records))) => {
                    return of_records(program, debug, &records, class?, vec![member?.to_owned()]);
                }
                (Err(types), _) => names.extend(types),
            }
        }
        no_match("type or static", &pattern, &program.name, names.iter().map(String::as_str));
        None
    })
}

/// The records that a pattern matches, or else the names of other types.
fn records(debug: &dyn DebugInfo, pattern: &Pattern) -> Result<Vec<TypeId>, Vec<String>> {
    let types = Types::new(debug);
    match catalog::find(debug, std::slice::from_ref(pattern), compile::is_generated).pop() {
        Some(Meaning::Types(found)) => {
            let records: Vec<_> =
                found.iter().map(|each| each.id).filter(|id| types.layout(*id).is_some()).collect();
            if records.is_empty() { Err(Vec::new()) } else { Ok(records) }
        }
        Some(Meaning::Nothing(names)) => Err(names),
        _ => Err(Vec::new()),
    }
}

fn of_records(
    program: &Program,
    debug: &dyn DebugInfo,
    records: &[TypeId],
    owner: &str,
    members: Vec<String>,
) -> Option<Sought> {
    has_members(program, Some(debug), records, owner, &members)
        .then(|| Sought::in_records(&Types::new(debug), records, members))
}

/// Whether one of some types has a chain of members. If none has, that has been said.
fn has_members(
    program: &Program,
    debug: Option<&dyn DebugInfo>,
    owners: &[TypeId],
    owner: &str,
    members: &[String],
) -> bool {
    let missing = match debug {
        Some(debug) => Sought::missing_member(&Types::new(debug), owners, members),
        None => members.first().map(|_| (0, Vec::new())),
    };
    let Some((position, names)) = missing else { return true };
    let holder = members[..position].iter().fold(owner.to_owned(), |path, member| path + "." + member);
    no_match(
        &format!("member of {holder}"),
        &Pattern::new(&members[position]),
        &program.name,
        names.iter().map(String::as_str),
    );
    false
}

fn place(statics: &Statics, each: &Static) -> Option<StaticPlace> {
    match statics.binary.section(each.extent.section).is_thread_local() {
        true => {
            Some(StaticPlace::ThreadLocal(each.extent.address.offset_from(statics.binary.thread_block()?)?))
        }
        false => Some(StaticPlace::Address(each.extent.address)),
    }
}
