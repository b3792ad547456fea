//! The modules, output and signals of a whole run.

use std::ops::Range;

use memlens_model::{Module, RunAddress};

use super::masks::Masks;
use super::{Error, Recording, once};
use crate::format::{Column, Note, Signal};

/// Bytes that the program sent to standard output or standard error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// The first moment by which they had been sent. What is buffered until the program exits has the last.
    pub moment: u64,
    /// The step that led to it.
    pub step: Option<u64>,
    /// 1 or 2.
    pub descriptor: u8,
    /// The bytes, which need not be text.
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Notes {
    /// Each with the moments that have it.
    pub modules: Vec<(Range<u64>, Module)>,
    pub environment: Option<Range<RunAddress>>,
    pub thread_names: Vec<(u64, u32, String)>,
    pub masks: Masks,
    output: Vec<Output>,
    signals: Vec<(u64, Signal)>,
}

impl Recording {
    /// Every module that was ever loaded, the program first, each with the moments that have it.
    pub fn modules(&self) -> Result<&[(Range<u64>, Module)], Error> {
        Ok(&self.notes()?.modules)
    }

    /// What the program printed, in order.
    pub fn output(&self) -> Result<&[Output], Error> {
        Ok(&self.notes()?.output)
    }

    /// The signals that it took, each with the first moment after its arrival.
    pub fn signals(&self) -> Result<&[(u64, Signal)], Error> {
        Ok(&self.notes()?.signals)
    }

    pub(super) fn notes(&self) -> Result<&Notes, Error> {
        once(&self.notes, || {
            let mut notes = Notes::default();
            self.contents.start.notes.iter().for_each(|note| notes.add(0, note.clone()));
            self.all_events(Column::Notes)?
                .into_iter()
                .flatten()
                .for_each(|(moment, note)| notes.add(moment, note));
            Ok(notes)
        })
    }
}

impl Notes {
    fn add(&mut self, moment: u64, note: Note) {
        match note {
            Note::Load(library) => self.modules.push((moment..u64::MAX, Module::from(&library))),
            Note::Unload(start) => {
                if let Some((life, _)) =
                    self.modules.iter_mut().rfind(|(_, module)| module.range.start.0 == start)
                {
                    life.end = moment;
                }
            }
            Note::Environment(range) => {
                self.environment = Some(RunAddress(range.start)..RunAddress(range.end))
            }
            Note::Output { descriptor, bytes, by } => {
                let step = by.and_then(|by| by.at(moment)).map(|call| call.step);
                self.output.push(Output { moment, step, descriptor, bytes });
            }
            Note::Masked(range) => self.masks.add(moment, range),
            Note::Signal(signal) => self.signals.push((moment, signal)),
            Note::ThreadName(id, name) => self.thread_names.push((moment, id, name)),
        }
    }
}
