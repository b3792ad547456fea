//! Keeps only the last steps of a run.
//!
//! The file grows as always. Once half of it is chunks that are no longer needed, it is read back, and a new one
//! takes its place: the embedded files, one keyframe, the ledger and the notes that stand for all those chunks,
//! and then the other records as they are. So each byte is copied about once, and the file opens at any time.

use std::collections::VecDeque;
use std::{fs, io};

use super::output::{Output, PAGES_PER_RECORD};
use crate::format::framing::kind;
use crate::replay::Recording;

/// A cut must save this many bytes.
const MIN_SAVING: u64 = 4 << 20;

pub(super) struct Tail {
    /// How many steps are kept.
    steps: u64,
    /// For each chunk that has some of them, the number of steps up to its end, and its place in the file.
    chunks: VecDeque<(u64, u64)>,
    /// How many bytes the chunks before those take, with their keyframes.
    spare: u64,
}

impl Tail {
    pub fn new(steps: u64) -> Self {
        Self { steps: steps.max(1), chunks: VecDeque::new(), spare: 0 }
    }

    pub fn spare(&self) -> u64 {
        self.spare
    }

    /// Notes a chunk that is about to be written at `offset`, and after which there have been `steps`.
    pub fn add(&mut self, steps: u64, offset: u64) {
        self.chunks.push_back((steps, offset));
        let first = steps.saturating_sub(self.steps);
        while first > 0
            && let Some((_, start)) = self.chunks.pop_front_if(|(end, _)| *end <= first)
        {
            self.spare += self.chunks[0].1 - start;
        }
    }

    /// Cuts the file if that is worth it, or if this is the last chance.
    pub fn trim(&mut self, output: &mut Output, steps: u64, is_last: bool) {
        let is_due = is_last || self.spare >= MIN_SAVING.max(output.size() / 2);
        if !is_due || steps <= self.steps || output.failed() {
            return;
        }
        let path = output.path().with_added_extension("cut");
        let cut = Output::create(path.clone()).and_then(|mut new| {
            copy_from(output, steps - self.steps, &mut new).map_err(io::Error::other)?;
            new.rename(output.path()).map(|()| new)
        });
        match cut {
            Ok(new) => {
                // The records that are kept lie as far from the end as before.
                for (_, offset) in &mut self.chunks {
                    *offset = new.size().saturating_sub(output.size() - *offset);
                }
                (*output, self.spare) = (new, 0);
            }
            Err(error) => {
                let _ = fs::remove_file(path);
                output.fail(error);
            }
        }
    }
}

/// Writes a recording that starts at moment `first` of another.
fn copy_from(old: &Output, first: u64, new: &mut Output) -> Result<(), crate::replay::Error> {
    let recording = Recording::open(old.path())?;
    let cut = recording.cut(first)?;
    cut.files.iter().for_each(|record| new.append(record));
    new.record(kind::START, &cut.start, &[]);
    for numbers in cut.pages.chunks(PAGES_PER_RECORD) {
        new.pages(numbers, &cut.read(numbers)?);
    }
    new.record(kind::KEYFRAME, &Vec::<u64>::new(), &[]);
    new.ledger(&cut.ledger);
    new.append(cut.rest);
    Ok(())
}
