//! What the commands about recordings share: opening one with the program that it embeds, and finding a moment.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use foldhash::HashMap;
use memlens_analysis::running::Program;
use memlens_history::{Recording, Run, When};
use memlens_model::{DebugInfo, Module, SourceLine};
use memlens_report::Input;
use memlens_report::asm::{Source, SourceText};

use crate::commands::Outcome;
use crate::modules::{Modules, Shelf};

/// An open recording.
pub struct Recorded<'r, 'a> {
    pub run: Run<'r, 'a>,
    /// The program as reports describe it.
    pub input: Input,
    pub path: &'r Path,
    debug: Option<&'a dyn DebugInfo>,
    sources: RefCell<HashMap<Arc<str>, Source>>,
}

/// Opens a recording, and lends it to `then`.
pub fn with_recording<T>(
    path: &Path,
    then: impl FnOnce(&Recorded) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let recording = Recording::open(path)?;
    let (store, loaded) = rayon::join(|| recording.store(), || recording.modules());
    let (store, name) = (store?, path.display());
    let (_, first) = loaded?.first().with_context(|| format!("{name}: the recording has no program"))?;
    let (shelf, places) = (Shelf::default(), |module: &Module| vec![(&store, module.path.clone().into())]);
    let modules = Modules::new(&shelf, &places);
    let (image, debug) = modules.program(first).with_context(|| name.to_string())?;
    let mut program = Program::new(image.target(), &modules)
        .with_context(|| format!("{name}: its code cannot be decoded"))?;
    program.name = Some(recording.run().name.clone());
    program.is_generated = crate::compile::is_generated;
    let input = Input {
        command: recording.run().command.clone(),
        ..Input::new(recording.run().name.clone(), image.target())
    };
    then(&Recorded { run: Run::new(&recording, &program)?, input, path, debug, sources: RefCell::default() })
}

/// A moment, thread or frame that a run does not have. It is a finding, as a name without a match is.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotInRun(pub String);

impl Recorded<'_, '_> {
    /// The moment that a WHEN stands for. If another line was taken for its own, `notes` gets a sentence on that.
    pub fn moment(&self, when: &When, notes: &mut Vec<String>) -> anyhow::Result<u64> {
        let found = self
            .run
            .resolve(when)?
            .map_err(|missed| NotInRun(memlens_report::history::missed(when, &missed)))?;
        notes.extend(found.other_line.map(|line| format!("{when} has no code, so this is line {line}.")));
        Ok(found.moment)
    }

    /// The text of a line, if the recording has its file.
    pub fn source(&self, line: &SourceLine) -> Option<String> {
        let read = || {
            let bytes = self.run.recording.source(&line.file).ok().flatten();
            bytes.map_or(Source::Missing, |bytes| {
                Source::Current(Arc::new(SourceText::new(&line.file, &bytes)))
            })
        };
        Some(
            self.sources
                .borrow_mut()
                .entry(line.file.clone())
                .or_insert_with(read)
                .line(line.line)?
                .to_owned(),
        )
    }

    /// Reports the debug info that could not be read.
    pub fn conclude(&self, outcome: Outcome) -> Outcome {
        let name = format!("{}: {}", self.path.display(), self.input.name);
        self.debug.map_or(outcome, |debug| crate::input::conclude(&name, debug, outcome))
    }
}
