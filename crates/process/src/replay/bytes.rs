//! Memory at one moment: the pages written since a keyframe, over those of the keyframe.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use rayon::prelude::*;

use super::keyframes::Slot;
use super::stores::{Store, Stores};
use super::{Error, Recording, once};
use crate::format::{PAGE_SIZE, by_page, copy_small};

const PAGE: usize = PAGE_SIZE as usize;

/// How many chunks are decoded side by side.
const WAVE: usize = 4;

pub(super) struct Bytes<'r> {
    base: Base<'r>,
    written: HashMap<u64, Vec<u8>>,
}

/// What a page holds that has not been written since the keyframe.
struct Base<'r> {
    recording: &'r Recording,
    /// How many keyframes count.
    keyframes: usize,
    /// The records of pages, each once it has been read.
    records: Vec<OnceLock<Vec<u8>>>,
    /// The numbers of the pages that were cleared since.
    cleared: Vec<Range<u64>>,
}

impl Base<'_> {
    fn slot(&self, number: u64) -> Option<Slot> {
        let slot = self.recording.contents.keyframes.find(number, self.keyframes);
        slot.filter(|_| !self.cleared.iter().any(|pages| pages.contains(&number)))
    }

    fn page(&self, number: u64) -> Result<&[u8], Error> {
        let keyframes = &self.recording.contents.keyframes;
        let Some(slot) = self.slot(number) else { return Ok(&[0; PAGE]) };
        let (body, count) = &keyframes.records[slot.record];
        let pages =
            once(&self.records[slot.record], || self.recording.inflate(body, *count as u64 * PAGE_SIZE))?;
        Ok(&pages[slot.place * PAGE..][..PAGE])
    }
}

impl<'r> Bytes<'r> {
    pub fn at(recording: &'r Recording, moment: u64) -> Result<Self, Error> {
        let place = recording.contents.chunk_of(moment);
        Self::replay(recording, place, place + 1, moment)
    }

    /// Memory as the chunks before the one at `place` leave it.
    pub fn before_chunk(recording: &'r Recording, place: usize) -> Result<Self, Error> {
        Self::replay(recording, place, place, u64::MAX)
    }

    /// The numbers of the pages that may not be zero, in order.
    pub fn pages(&self) -> Vec<u64> {
        let stored =
            self.base.recording.contents.keyframes.pages().filter(|page| self.base.slot(*page).is_some());
        let mut pages: Vec<_> = stored.chain(self.written.keys().copied()).collect();
        pages.sort_unstable();
        pages.dedup();
        pages
    }

    /// Takes the last keyframe before the chunk at `place`, and replays the chunks up to `end`, up to a moment.
    fn replay(recording: &'r Recording, place: usize, end: usize, moment: u64) -> Result<Self, Error> {
        let (keyframes, first) = recording.contents.keyframes.before(place);
        let records = vec![OnceLock::new(); recording.contents.keyframes.records.len()];
        let base = Base { recording, keyframes, records, cleared: Vec::new() };
        let mut bytes = Self { base, written: HashMap::default() };
        let places: Vec<_> = (first..end).collect();
        let decode =
            |wave: &[usize]| wave.par_iter().map(|place| recording.stores(*place)).collect::<Vec<_>>();
        let mut decoded = Vec::new();
        // Each wave is decoded while the one before it is applied.
        for wave in places.chunks(WAVE).chain([&[][..]]) {
            let apply = || {
                decoded.into_iter().try_for_each(|stores: Result<std::sync::Arc<Stores>, Error>| {
                    let stores = stores?;
                    let mut due = stores.list.iter().take_while(|store| store.moment <= moment);
                    due.try_for_each(|store| bytes.apply(&stores, store))
                })
            };
            let (applied, next) = rayon::join(apply, || decode(wave));
            applied?;
            decoded = next;
        }
        Ok(bytes)
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Error> {
        for (number, within, part) in by_page(address, buffer.len()) {
            let page = self.written.get(&number).map_or_else(|| self.base.page(number), |page| Ok(page))?;
            buffer[part].copy_from_slice(&page[within]);
        }
        Ok(())
    }

    #[inline]
    pub fn apply(&mut self, stores: &Stores, store: &Store) -> Result<(), Error> {
        if let Some(bytes) = stores.bytes(store, &store.range) {
            let (number, offset) = (store.range.start / PAGE_SIZE, (store.range.start % PAGE_SIZE) as usize);
            return match self.written.get_mut(&number).filter(|_| (1..=PAGE - offset).contains(&bytes.len()))
            {
                Some(page) => {
                    copy_small(&mut page[offset..], bytes);
                    Ok(())
                }
                None => self.write(store.range.start, bytes),
            };
        }
        let pages = store.range.start / PAGE_SIZE..store.range.end / PAGE_SIZE;
        self.written.retain(|number, _| !pages.contains(number));
        if !self.base.cleared.contains(&pages) {
            self.base.cleared.push(pages);
        }
        Ok(())
    }

    /// Writes some bytes, and gives those that were there.
    pub fn replace(&mut self, address: u64, new: &[u8]) -> Result<Vec<u8>, Error> {
        let mut old = vec![0; new.len()];
        self.read(address, &mut old)?;
        self.write(address, new).map(|()| old)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        use std::collections::hash_map::Entry;
        for (number, within, part) in by_page(address, bytes.len()) {
            let page = match self.written.entry(number) {
                Entry::Occupied(page) => page.into_mut(),
                Entry::Vacant(room) => room.insert(self.base.page(number)?.to_vec()),
            };
            page[within].copy_from_slice(&bytes[part]);
        }
        Ok(())
    }
}
