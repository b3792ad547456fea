//! Walks a file's records to list what it holds.

use serde::de::DeserializeOwned;

use super::Cause;
use super::chunk::Chunk;
use super::keyframes::Keyframes;
use crate::file::{Excess, at_most};
use crate::format::framing::{self, Body, Record, kind};
use crate::format::{
    BlocksHead, Column, Ending, FileHead, MAGIC, MAX_FILES_SIZE, MAX_LEDGER_SIZE, MAX_NOTES_SIZE,
    MAX_RECORD_PAGES, Run, Start, VERSION,
};

/// Bodies up to this offset are checked at once, and later ones when they are read.
const CHECKED_AT_ONCE: usize = 4 << 20;

/// More steps than any run has, and few enough to add to.
const MAX_STEPS: u64 = 1 << 62;

pub(super) struct Contents {
    pub run: Run,
    pub files: Vec<(FileHead, Body)>,
    pub keyframes: Keyframes,
    pub chunks: Vec<Chunk>,
    /// Each with the chunk that it comes before.
    pub ledgers: Vec<(usize, BlocksHead, Body)>,
    pub start: Start,
    pub steps: u64,
    pub ending: Ending,
}

impl Contents {
    pub fn read(file: &[u8]) -> Result<Self, Cause> {
        let rest = file.strip_prefix(MAGIC).ok_or(Cause::Foreign)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Cause::NoSteps)?;
        if !(1..=VERSION).contains(&u32::from_le_bytes(*version)) {
            return Err(Cause::Version(u32::from_le_bytes(*version)));
        }
        let (run, files, keyframes, chunks, ledgers, start) = Default::default();
        let mut contents =
            Self { run, files, keyframes, chunks, ledgers, start, steps: 0, ending: Ending::CutShort };
        let mut offset = file.len() - rest.len();
        while let Some(record) = framing::read(file, offset).map_err(|_| Cause::Damaged(offset))? {
            let end = record.body.range.end;
            let is_sound = end > CHECKED_AT_ONCE || record.body.read(file).is_ok();
            is_sound.then(|| contents.add(record)).flatten().ok_or(Cause::Damaged(offset))?;
            offset = end;
        }
        contents.check_sizes()?;
        if contents.chunks.is_empty() || contents.steps <= contents.start.first {
            Err(Cause::NoSteps)
        } else {
            Ok(contents)
        }
    }

    fn check_sizes(&self) -> Result<(), Excess> {
        let files = self.files.iter().fold(0u64, |sum, (head, _)| sum.saturating_add(head.size));
        let notes = self.chunks.iter().map(|chunk| chunk.size(Column::Notes)).sum();
        let ledger = self.ledgers.iter().map(|(_, head, _)| head.size).max();
        let pages = self.keyframes.records.iter().map(|(_, count)| *count as u64).max();
        at_most(MAX_FILES_SIZE, "bytes of embedded files", files)?;
        at_most(MAX_NOTES_SIZE, "bytes of output and other notes", notes)?;
        at_most(MAX_LEDGER_SIZE, "bytes in a list of blocks", ledger.unwrap_or(0))?;
        at_most(MAX_RECORD_PAGES, "pages in a record", pages.unwrap_or(0))
    }

    fn add(&mut self, Record { kind, head, body }: Record) -> Option<()> {
        match kind {
            kind::RUN => self.run = parse(head)?,
            kind::FILE => self.files.push((parse(head)?, body)),
            kind::PAGES => self.keyframes.add_pages(parse(head)?, body),
            kind::KEYFRAME => self.keyframes.close(parse(head)?, self.chunks.len()),
            kind::CHUNK => {
                let (head, rest) = postcard::take_from_bytes(head).ok()?;
                let chunk = Chunk::new(head, parse(rest), body, self.steps)?;
                self.steps = chunk.moments().end - 1;
                self.chunks.push(chunk);
            }
            kind::BLOCKS => self.ledgers.push((self.chunks.len(), parse(head)?, body)),
            kind::START => {
                let is_sound = |start: &Start| start.steps <= start.first && start.first < MAX_STEPS;
                self.start = parse(head).filter(|start| self.chunks.is_empty() && is_sound(start))?;
                self.steps = self.start.steps;
            }
            kind::END => self.ending = parse(head)?,
            _ => {}
        }
        Some(())
    }

    /// The place of the last chunk that reaches a moment: the one that has its step, if it has one.
    pub fn chunk_of(&self, moment: u64) -> usize {
        self.chunks.partition_point(|chunk| chunk.first <= moment).saturating_sub(1)
    }
}

fn parse<T: DeserializeOwned>(head: &[u8]) -> Option<T> {
    postcard::from_bytes(head).ok()
}
