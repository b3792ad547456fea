//! `memlens diff`.

mod rules;

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::bail;
use memlens_analysis::diff::{self, Build};
use memlens_analysis::functions::Functions;
use memlens_image::Store;
use memlens_model::DebugInfo;
use memlens_report::diff::{Diff, Markdown};

use self::rules::{accepts, filter, is_named, patterns, require_matches};
use super::view::Destination;
use super::{Outcome, values};
use crate::compile::{self, Purpose, Variables};
use crate::config::ConfigArgs;
use crate::functions::with_functions;
use crate::input::{InputArgs, Program};
use crate::statics::with_statics;
use crate::types::require_types;
use crate::{complain, terminal};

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
    /// How many rows each list has
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with = "all", value_parser = values::rows())]
    top: usize,
    /// Write Markdown, for a review
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write the changes as an offline page
    #[arg(short, long, value_name = "PAGE.html", value_parser = super::output::path())]
    output: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// One of the two builds.
#[derive(Clone, Copy)]
struct Side<'p, 's> {
    program: &'p Program<'s>,
    debug: &'p dyn DebugInfo,
}

pub fn run(args: Args, json: bool) -> anyhow::Result<Outcome> {
    let config = args.config.load()?;
    let rules = &config.diff;
    let (old, new) = args.old.with_counterpart(args.new);
    let store = Store::default();
    let purpose = Purpose::Program(Variables::Global);
    let (old, new) = (old.open(&store, purpose, &[])?, new.open(&store, purpose, &[])?);
    let is_input = |path: &_| old.reads(path) || new.reads(path) || crate::files::is_same(path, &config.path);
    let destination = args.output.map(|path| Destination::new(path, is_input)).transpose()?;
    let old = Side { program: &old, debug: &*memlens_debuginfo::open(&old.image)? };
    let new = Side { program: &new, debug: &*memlens_debuginfo::open(&new.image)? };
    // Frames are shared out best between threads, so they are left for whichever comes free first.
    let frames = || with_both(old, new, |old, new| diff::changed_frames(old, new, compile::is_generated));
    let (before, (after, frames)) = rayon::join(|| old.read(), || rayon::join(|| new.read(), frames));
    // Freeing them piece by piece would take longer than comparing them.
    let (mut before, mut after) = (ManuallyDrop::new(before?), ManuallyDrop::new(after?));
    let no_frames = frames.map(|frames| (before.frames, after.frames) = frames).err();
    let asked =
        patterns(rules.only.iter().chain(&rules.ignore).chain(rules.accept.iter().map(|each| &each.name)));
    let is_asked =
        |name: &str| asked.iter().any(|each| each.text().contains(name) || each.rank(name).is_some());
    Build::prepare((&mut before, old.debug), (&mut after, new.debug), is_asked);
    let outcome = old.conclude().max(new.conclude());
    require_matches(&config, &Vec::from_iter(before.types.iter().chain(&after.types)))?;
    let ignored = patterns(&rules.ignore);
    let difference =
        ManuallyDrop::new(diff::compare(&before, &after, filter(rules), |shape| is_named(&ignored, shape)));
    let inputs = (old.program.describe(Some(old.debug)), new.program.describe(Some(new.debug)));
    let mut report = ManuallyDrop::new(Diff::new(inputs, &difference, |change| accepts(rules, change)));
    report.top = if args.all { usize::MAX } else { args.top };
    report.notes.extend(no_frames.map(|cause| format!("Frames were not compared: {cause:#}")));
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
    if args.markdown { terminal::show(&Markdown(&report), false) } else { terminal::show(&*report, json) }?;
    let mut outcome = outcome.max(if report.breaks > 0 { Outcome::Finding } else { Outcome::Fine });
    for (name, here, other, unmatched) in
        [(new_name, new, old, &report.removed_types), (old_name, old, new, &report.added_types)]
    {
        if let Some(ty) = unmatched.first()
            && let Ok(Some(function)) = with_both(here, other, diff::lost_function)
        {
            complain(&format!(
                "{name} has no debug info for {function}, which may hide types such as {ty}; compile every file with -g"
            ));
            outcome = Outcome::Failed;
        }
    }
    if let Some(ty) = diff::only_declared(new.debug, &difference.removed) {
        complain(&format!(
            "{new_name} only declares {ty}, which {old_name} describes, so it cannot be compared; compile with \
             -fstandalone-debug (clang) or -femit-class-debug-always (gcc), or ignore it in memlens.toml"
        ));
        outcome = Outcome::Failed;
    }
    Ok(outcome)
}

impl Side<'_, '_> {
    fn read(self) -> anyhow::Result<Build> {
        let Self { program, debug } = self;
        let mut build = Build::new(debug, compile::is_generated);
        if build.types.is_empty() {
            require_types(program, debug)?;
        }
        with_statics(program, Some(debug), |statics| {
            build.add_statics(statics, debug, compile::is_generated)
        })?;
        Ok(build)
    }

    fn conclude(self) -> Outcome {
        self.program.conclude(self.debug, Outcome::Fine)
    }
}

fn with_both<T>(one: Side, other: Side, then: impl FnOnce(&Functions, &Functions) -> T) -> anyhow::Result<T> {
    with_functions(one.program, Some(one.debug), |first| {
        with_functions(other.program, Some(other.debug), |second| then(first, second))
    })?
}
