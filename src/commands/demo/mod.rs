//! `memlens demo`.
//!
//! A lesson is recorded by `memlens run` in a folder of its own, so that it is just what a student would get.
//! Where that fails, the page is made of the blocks in `lessons/recorded`, which `scripts/record-lessons` makes.

mod facts;
mod lessons;
mod tour;
mod workshop;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Context;
use memlens_analysis::names::Pattern;
use memlens_report::demo::{Lessons, Listed, Made};
use memlens_report::page::{Page, write_bundled};
use memlens_report::text::list;

use self::lessons::Lesson;
use self::workshop::Workshop;
use super::view::{self, Destination};
use super::{Outcome, no_match};
use crate::compile::path_argument;
use crate::recorded::with_recording;
use crate::{complain, files, terminal};

/// A built-in lesson, with nothing to prepare
///
/// It compiles and records a small program, and writes a page with a guided tour of that run.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens demo
  memlens demo overflow
  memlens demo list --source")]
pub struct Args {
    /// The lesson to open [default: list them]
    #[arg(value_name = "LESSON")]
    name: Option<String>,
    /// Write the lesson's program in place of its page, to change it and run it again
    #[arg(long, requires = "name")]
    source: bool,
    /// Where to write it [default: the lesson's name, in this folder]
    #[arg(short, long, value_name = "FILE", requires = "name", value_parser = super::output::path())]
    output: Option<PathBuf>,
    /// Start no browser, which is otherwise done on a terminal
    #[arg(long, requires = "name")]
    no_open: bool,
    /// Use the recording that comes with memlens, and execute nothing
    #[arg(long, requires = "name", conflicts_with = "source")]
    bundled: bool,
}

pub fn run(args: Args, json: bool) -> anyhow::Result<Outcome> {
    let all = lessons::all();
    let Some(name) = &args.name else {
        let listed =
            |lesson: Lesson| Listed { name: lesson.name, source: lesson.file, about: lesson.script.about };
        terminal::show(&Lessons { lessons: all.into_iter().map(listed).collect() }, json)?;
        return Ok(Outcome::Fine);
    };
    let Some(lesson) = all.iter().find(|lesson| [lesson.name, lesson.file].contains(&name.as_str())) else {
        let names: Vec<_> = all.iter().map(|lesson| lesson.name).collect();
        let outcome = no_match("lesson", &Pattern::new(name), "memlens", names.iter().copied());
        complain(&format!("the lessons are {}", list(&names, "and")));
        return Ok(outcome);
    };
    let made = if args.source { write_source(&args, lesson)? } else { write_page(&args, lesson)? };
    terminal::show(&made, json)?;
    if !(args.source || args.no_open || json) && io::stdout().is_terminal() {
        // The page is there all the same.
        view::open(Path::new(&made.file)).unwrap_or_else(|error| complain(&format!("{error:#}")));
    }
    Ok(Outcome::Fine)
}

fn write_source(args: &Args, lesson: &Lesson) -> anyhow::Result<Made> {
    let path = args.output.clone().unwrap_or_else(|| lesson.file.into());
    let file = path.display().to_string();
    files::create(&path, lesson.source)
        .with_context(|| format!("cannot write {file}; -o chooses another name"))?;
    let run = workshop::command_line(
        &lesson.run_arguments(&path_argument(&path).to_string_lossy()),
        lesson.script.input.as_deref(),
    );
    let recording = Path::new(path.file_stem().unwrap_or_default()).with_added_extension("mlrec");
    let view =
        workshop::command_line(&["view", &path_argument(&recording).to_string_lossy(), "--open"], None);
    Ok(Made { lesson: lesson.name, file, bundled: None, next: vec![run, view] })
}

fn write_page(args: &Args, lesson: &Lesson) -> anyhow::Result<Made> {
    let source = Path::new(lesson.file);
    let path = Destination::choose(args.output.clone(), source, true);
    let destination = Destination::new(path, |path| files::is_same(path, source))?;
    terminal::start_progress("recording".into());
    let page = match args.bundled {
        true => Err(String::new()),
        false => record(lesson).map_err(|error| format!(" It could not be recorded here: {error:#}")),
    };
    let page =
        page.map_err(|why| format!("This run comes with memlens, and was recorded on x86-64 Linux.{why}"));
    destination.write(|mut sink| match &page {
        Ok(page) => page.write(&mut sink),
        Err(origin) => write_bundled(lesson.recorded, origin, &mut sink),
    })?;
    let next = vec![workshop::command_line(&["demo", lesson.name, "--source"], None)];
    Ok(Made { lesson: lesson.name, file: destination.path.display().to_string(), bundled: page.err(), next })
}

/// Records a lesson on this machine, and makes its page.
fn record(lesson: &Lesson) -> anyhow::Result<Page> {
    let workshop = Workshop::new(lesson)?;
    with_recording(&workshop.record()?, |recorded| {
        let tour = tour::follow(&lesson.script, recorded, &workshop)?;
        let mut page = view::lesson_page(recorded, &lesson.script.view)?;
        page.add("tour", &tour);
        Ok(page)
    })
}
