//! What a recording needs of its start in order to begin at a later moment.

use foldhash::HashSet;

use super::bytes::Bytes;
use super::{Error, Recording};
use crate::format::framing::{self, kind};
use crate::format::{Column, Ledger, MAGIC, Note, PAGE_SIZE, Start};

/// A recording, parted before a chunk.
pub(crate) struct Cut<'r> {
    /// The records of the run and of its files that come before that.
    pub files: Vec<&'r [u8]>,
    pub start: Start,
    /// The numbers of the pages that may not be zero there.
    pub pages: Vec<u64>,
    memory: Bytes<'r>,
    pub ledger: Ledger,
    /// The records from there on.
    pub rest: &'r [u8],
}

impl Recording {
    /// Parts it before the chunk that has step `first`.
    pub(crate) fn cut(&self, first: u64) -> Result<Cut<'_>, Error> {
        let place = self.contents.chunk_of(first);
        let chunk = &self.contents.chunks[place];
        let (before, rest) = self.file.split_at(chunk.body.record);
        let (mut files, mut offset) = (Vec::new(), MAGIC.len() + size_of::<u32>());
        while let Ok(Some(record)) = framing::read(before, offset) {
            offset = record.body.range.end;
            files.extend(
                matches!(record.kind, kind::RUN | kind::FILE).then(|| &before[record.body.record..offset]),
            );
        }
        let mut notes = self.contents.start.notes.clone();
        for place in (0..place).filter(|place| self.contents.chunks[*place].has(Column::Notes)) {
            for (_, note) in self.decode(place, |columns| columns.events(Column::Notes))? {
                match note {
                    Note::Unload(start) => notes
                        .retain(|note| !matches!(note, Note::Load(module) if module.range.start == start)),
                    Note::Load(_) | Note::Environment(_) | Note::ThreadName(..) => notes.push(note),
                    Note::Output { .. } | Note::Signal(_) | Note::Masked(_) => {}
                }
            }
        }
        let mut named = HashSet::default();
        notes.reverse();
        notes.retain(|note| match note {
            Note::ThreadName(id, _) => named.insert(*id),
            Note::Masked(_) => false,
            _ => true,
        });
        notes.reverse();
        notes.extend(self.all_masked(chunk.first)?.into_iter().map(Note::Masked));
        let (memory, mut ledger) = (Bytes::before_chunk(self, place)?, self.ledger(place..place, u64::MAX)?);
        ledger.prune();
        Ok(Cut {
            files,
            start: Start { steps: chunk.first, first, notes },
            pages: memory.pages(),
            memory,
            ledger,
            rest,
        })
    }
}

impl Cut<'_> {
    /// The bytes of some pages.
    pub fn read(&self, numbers: &[u64]) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; numbers.len() * PAGE_SIZE as usize];
        let mut pages = numbers.iter().zip(bytes.chunks_mut(PAGE_SIZE as usize));
        pages.try_for_each(|(number, page)| self.memory.read(number * PAGE_SIZE, page)).map(|()| bytes)
    }
}
