//! The page of a recording or a core: its film, and then the program as any page has it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use foldhash::HashMap;
use memlens_history::replay::Ending;
use memlens_image::Image;
use memlens_model::SourceFile;
use memlens_process::core::Core;
use memlens_report::asm::{Source, SourceText, Sources};
use memlens_report::film::{Film, Reading};
use memlens_report::page::Page;

use super::functions::Shareable;
use super::{Args, fill};
use crate::commands::Outcome;
use crate::complain;
use crate::input::Program;
use crate::recorded::Recorded;
use crate::sources::SourceFiles;
use crate::stopped::{Examined, with_core};

/// A film may take this part of a page, in per cent.
const SHARE: usize = 70;

/// What a page holds of a program that ran.
pub struct Footage<'f> {
    /// The command that compiled it.
    pub command: Option<String>,
    pub film: Film,
    /// The moment that the page opens at.
    pub start: u64,
    pub files: &'f dyn Sources,
}

/// The sources that a recording holds.
struct Embedded(HashMap<String, Source>);

impl Sources for Embedded {
    fn get(&self, file: &SourceFile) -> Source {
        self.0.get(&*file.path).cloned().unwrap_or(Source::Missing)
    }
}

pub fn of_recording(args: &Args, recorded: &Recorded) -> anyhow::Result<(Page, Outcome)> {
    ensure!(args.program.is_none(), "a recording holds its program, so --program is not needed");
    let recording = recorded.run.recording;
    let mut notes = Vec::from_iter(memlens_report::history::missing_start(recording));
    let start = match &args.at {
        Some(when) => recorded.moment(when, &mut notes)?,
        None if matches!(recording.ending(), Ending::Killed(_)) => recording.end(),
        None => recording.first(),
    };
    let store = recording.store()?;
    let (_, main) = recording.modules()?.first().context("the recording has no program")?;
    let image = Image::open(&store, Path::new(&main.path))?;
    let program = Program { name: recorded.input.name.clone(), image, compiled: None };
    let read = |path: &str| {
        let text = SourceText::new(path, &recording.source(path)?.unwrap_or_default());
        anyhow::Ok((path.to_owned(), Source::Current(Arc::new(text))))
    };
    let files = &Embedded(recording.sources().map(read).collect::<anyhow::Result<_>>()?);
    let reading = Reading { sources: &Shareable::new(args, &program, files), syntax: args.syntax.into() };
    let film = Film::around(&recorded.run, start, args.steps, args.limit() / 100 * SHARE, reading)?;
    let (mut page, outcome) =
        fill(args, &program, Some(Footage { command: recorded.input.command.clone(), film, start, files }))?;
    notes.into_iter().for_each(|note| page.note(note));
    if outcome == Outcome::Failed {
        complain(&format!("{}: parts of the program that it holds cannot be read", recorded.path.display()));
    }
    Ok((page, outcome))
}

pub fn of_core(args: &Args, core: &Core, path: &Path) -> anyhow::Result<(Page, Outcome)> {
    ensure!(args.at.is_none(), "a core is one moment; --at needs a recording");
    let Examined { result: mut page, outcome, notes } =
        with_core((core, path), args.program.as_deref(), |moment, image, _| {
            let program = Program { name: path.display().to_string(), image: image.clone(), compiled: None };
            let files = &SourceFiles::new(&program);
            let reading =
                Reading { sources: &Shareable::new(args, &program, files), syntax: args.syntax.into() };
            let film = Film::of_core(moment, reading);
            fill(args, &program, Some(Footage { command: None, film, start: 0, files }))
        })?;
    notes.into_iter().for_each(|note| page.note(note));
    Ok((page, outcome))
}
