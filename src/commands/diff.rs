//! `memlens diff`.

use std::path::PathBuf;

use anyhow::bail;
use memlens::compile::{self, Purpose, Variables};
use memlens_analysis::diff::{self, Build, Shape};
use memlens_analysis::names::Pattern;
use memlens_analysis::ownership::path_matches;
use memlens_image::Store;
use memlens_model::DebugInfo;
use memlens_report::Input;
use memlens_report::diff::{ChangedType, Diff, Markdown};

use super::Outcome;
use super::layout::require_types;
use super::map::with_statics;
use super::view::Destination;
use crate::config::{self, ConfigArgs};
use crate::functions::with_functions;
use crate::input::{InputArgs, Program};
use crate::{complain, terminal};

/// How many rows each list has unless all are asked for.
const TOP: usize = 10;

/// What moved or grew between two builds, and why?
///
/// The exit status is 1 if a layout broke, and 2 if either build lacks debug info.
#[derive(clap::Args, Debug)]
#[command(
    mut_arg("path", |old| old.index(1).value_name("OLD").required(true).help("The old build or source")),
    mut_arg("snippet", |snippet| snippet.hide(true)),
    after_help = "Examples:
  memlens diff v1/libapp.so v2/libapp.so
  memlens diff packet.h ffi.rs
  memlens diff old new --markdown"
)]
pub struct Args {
    #[command(flatten)]
    old: InputArgs,
    /// The new build or source
    #[arg(index = 2)]
    new: PathBuf,
    /// List every change in full
    #[arg(long)]
    all: bool,
    /// Write Markdown, for a review
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write the changes as an offline page
    #[arg(short, long, value_name = "PAGE.html")]
    output: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// One of the two builds.
struct Side {
    input: Input,
    build: Build,
    outcome: Outcome,
    /// Why its frames were not read.
    no_frames: Option<String>,
}

pub fn run(args: Args, json: bool) -> anyhow::Result<Outcome> {
    let rules = args.config.load()?.diff;
    let destination = args.output.map(Destination::at).transpose()?;
    let (old, new) = args.old.with_counterpart(args.new);
    let store = Store::default();
    let purpose = Purpose::Program(Variables::Global);
    let (old_program, new_program) = (old.open(&store, purpose, &[])?, new.open(&store, purpose, &[])?);
    let new_debug = &*memlens_debuginfo::open(&new_program.image)?;
    let (old, new) =
        (read(&old_program, &*memlens_debuginfo::open(&old_program.image)?)?, read(&new_program, new_debug)?);
    let ignored = patterns(&rules.ignore);
    let difference = diff::compare(&old.build, &new.build, filter(&rules), |shape| is_named(&ignored, shape));
    let mut report = Diff::new((old.input, new.input), &difference, |change| accepts(&rules, change));
    report.top = if args.all { usize::MAX } else { TOP };
    report
        .notes
        .extend(old.no_frames.or(new.no_frames).map(|cause| format!("Frames were not compared: {cause}")));
    let (old_name, new_name) = (&report.old.name, &report.new.name);
    if report.compared == 0
        && !(report.added_types.is_empty()
            && report.removed_types.is_empty()
            && rules.only.is_empty()
            && rules.files.is_empty())
    {
        bail!("no type to compare is in both {old_name} and {new_name}");
    }
    if let Some(destination) = destination {
        destination.write(|mut sink| report.page().write(&mut sink))?;
    }
    if args.markdown { terminal::show(&Markdown(&report), false) } else { terminal::show(&report, json) }?;
    let mut outcome =
        old.outcome.max(new.outcome).max(if report.breaks > 0 { Outcome::Finding } else { Outcome::Fine });
    for (name, lost, unmatched) in [
        (new_name, new.build.lacks_debug_info_for(&old.build), &report.removed_types),
        (old_name, old.build.lacks_debug_info_for(&new.build), &report.added_types),
    ] {
        if let Some((function, ty)) = lost.zip(unmatched.first()) {
            complain(&format!(
                "{name} has no debug info for {function}, which may hide types such as {ty}; compile every file with -g"
            ));
            outcome = Outcome::Failed;
        }
    }
    if let Some(ty) = diff::only_declared(new_debug, &difference.removed) {
        complain(&format!(
            "{new_name} only declares {ty}, which {old_name} describes, so it cannot be compared; compile with \
             -fstandalone-debug (clang) or -femit-class-debug-always (gcc), or ignore it in memlens.toml"
        ));
        outcome = Outcome::Failed;
    }
    Ok(outcome)
}

fn read(program: &Program<'_>, debug: &dyn DebugInfo) -> anyhow::Result<Side> {
    let mut build = Build::new(debug, compile::is_generated);
    if !build.has_types() {
        require_types(program, debug)?;
    }
    with_statics(program, Some(debug), |statics| build.add_statics(statics, debug, compile::is_generated))?;
    let frames =
        with_functions(program, Some(debug), |functions| build.add_frames(functions, compile::is_generated));
    let no_frames = frames.err().map(|error| format!("{error:#}"));
    Ok(Side {
        input: program.describe(Some(debug)),
        build,
        outcome: program.conclude(debug, Outcome::Fine),
        no_frames,
    })
}

fn patterns(names: &[String]) -> Vec<Pattern> {
    names.iter().map(|name| Pattern::new(name)).collect()
}

fn is_named(patterns: &[Pattern], shape: &Shape) -> bool {
    patterns.iter().any(|pattern| pattern.rank(&shape.name).is_some())
}

fn filter(rules: &config::Diff) -> impl Fn(&Shape) -> bool {
    let only = patterns(&rules.only);
    move |shape| {
        let is_in = |wanted: &String| shape.file.as_ref().is_some_and(|file| path_matches(wanted, file));
        (only.is_empty() || is_named(&only, shape))
            && (rules.files.is_empty() || rules.files.iter().any(is_in))
    }
}

fn accepts(rules: &config::Diff, change: &ChangedType) -> bool {
    rules.accept.iter().any(|accepted| {
        Pattern::new(&accepted.name).rank(&change.name).is_some()
            && accepted.size == change.new_size
            && change.members.iter().all(|member| accepted.members.contains(member))
    })
}
