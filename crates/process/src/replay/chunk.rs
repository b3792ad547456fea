//! Decodes the columns of one chunk. Every function gives `None` if they contradict the format.

use std::ops::{ControlFlow, Range};

use serde::de::DeserializeOwned;

use super::{Error, Recording, inflate};
use crate::format::framing::Body;
use crate::format::numbers::{take, take_change};
use crate::format::{
    CELL_SIZE, ChunkHead, Column, MAX_CHUNK_STEPS, MAX_COLUMN_SIZE, MAX_STORE, SiteEntry, Timed, overlap,
    words,
};

/// Where a chunk is in the file and in the run.
pub(super) struct Chunk {
    /// The number of its first step.
    pub first: u64,
    head: ChunkHead,
    /// Ranges that hold all the cells that it changes, if they are known.
    cover: Option<Vec<Range<u64>>>,
    pub body: Body,
}

/// A chunk whose checksum is right.
pub(super) struct Columns<'r> {
    pub chunk: &'r Chunk,
    body: &'r [u8],
}

pub(super) struct Site {
    pub pc: u64,
    pub next: u64,
    pub words: u128,
    /// How many words those are.
    pub registers: u8,
    pub stored: u8,
    /// Where its numbers start among those of all sites.
    pub slots: usize,
}

/// The steps of a chunk.
pub(super) struct Flow {
    pub sites: Vec<Site>,
    /// Each step's place in `sites`.
    pub steps: Vec<u32>,
    /// How many numbers all the sites have.
    pub slots: usize,
}

impl Chunk {
    pub fn new(head: ChunkHead, cover: Option<Vec<Range<u64>>>, body: Body, first: u64) -> Option<Self> {
        let packed: u64 = head.columns.iter().map(|(packed, _)| u64::from(*packed)).sum();
        let is_sound = head.steps <= MAX_CHUNK_STEPS
            && head.columns.len() >= Column::COUNT
            && head.columns.iter().all(|(_, plain)| u64::from(*plain) <= MAX_COLUMN_SIZE)
            && packed == body.range.len() as u64;
        is_sound.then_some(Self { first, head, cover, body })
    }

    /// The moments that it has events for: those of its steps, and the one after them.
    pub fn moments(&self) -> Range<u64> {
        self.first..self.first + u64::from(self.head.steps) + 1
    }

    /// Whether its head leaves it open that some of these bytes change.
    pub fn may_touch(&self, bytes: &Range<u64>) -> bool {
        let cells = bytes.start / CELL_SIZE..bytes.end.div_ceil(CELL_SIZE);
        self.cover.as_ref().is_none_or(|cover| cover.iter().any(|range| overlap(range, &cells).is_some()))
    }

    pub fn has(&self, column: Column) -> bool {
        self.size(column) > 0
    }

    /// How many bytes a column has once it is inflated.
    pub fn size(&self, column: Column) -> u64 {
        self.head.columns[column as usize].1.into()
    }
}

impl Recording {
    /// Decodes something of the chunk at `place`.
    pub(super) fn decode<T>(
        &self,
        place: usize,
        read: impl FnOnce(&Columns) -> Option<T>,
    ) -> Result<T, Error> {
        let chunk = &self.contents.chunks[place];
        let body = chunk.body.read(&self.file).ok();
        body.and_then(|body| read(&Columns { chunk, body })).ok_or_else(|| self.damaged(&chunk.body))
    }

    /// The events of one column, for each chunk that has any.
    pub(super) fn all_events<T: DeserializeOwned + Send>(
        &self,
        column: Column,
    ) -> Result<Vec<Vec<(u64, T)>>, Error> {
        use rayon::prelude::*;
        let chunks = &self.contents.chunks;
        let places = (0..chunks.len()).into_par_iter().filter(|place| chunks[*place].has(column));
        let all: Vec<_> = places.map(|place| self.decode(place, |columns| columns.events(column))).collect();
        all.into_iter().collect()
    }
}

impl Columns<'_> {
    pub fn bytes(&self, column: Column) -> Option<Vec<u8>> {
        let (before, rest) = self.chunk.head.columns.split_at(column as usize);
        let start: usize = before.iter().map(|(packed, _)| *packed as usize).sum();
        inflate(&self.body[start..][..rest[0].0 as usize], rest[0].1.into())
    }

    /// The events of a column, each with the first moment that shows it.
    pub fn events<T: DeserializeOwned>(&self, column: Column) -> Option<Vec<(u64, T)>> {
        let mut events = Vec::new();
        let add = |moment, event| {
            events.push((moment, event));
            ControlFlow::<()>::Continue(())
        };
        self.each_event(column, add).map(|_| events)
    }

    /// Hands them to `visit`, until it breaks off.
    pub fn each_event<T: DeserializeOwned, B>(
        &self,
        column: Column,
        mut visit: impl FnMut(u64, T) -> ControlFlow<B>,
    ) -> Option<ControlFlow<B>> {
        let bytes = self.bytes(column)?;
        let (mut rest, mut moment, moments) = (&bytes[..], self.chunk.first, self.chunk.moments());
        while !rest.is_empty() {
            let ((wait, event), after): (Timed<T>, _) = postcard::take_from_bytes(rest).ok()?;
            (rest, moment) =
                (after, Some(moment + u64::from(wait)).filter(|moment| moments.contains(moment))?);
            if let found @ ControlFlow::Break(_) = visit(moment, event) {
                return Some(found);
            }
        }
        Some(ControlFlow::Continue(()))
    }

    /// Whether the index says that some of these bytes may have changed.
    pub fn touches(&self, bytes: &Range<u64>) -> Option<bool> {
        let index = self.bytes(Column::Index)?;
        let (mut rest, mut end) = (&index[..], 0u64);
        while !rest.is_empty() {
            let start = end.checked_add(take(&mut rest)?)?;
            end = start.checked_add(take(&mut rest)?)?;
            if end > bytes.start / CELL_SIZE {
                return Some(start < bytes.end.div_ceil(CELL_SIZE));
            }
        }
        Some(false)
    }

    /// Each site, with how many steps it has.
    pub fn sites(&self) -> Option<Vec<(Site, u32)>> {
        let bytes = self.bytes(Column::Sites)?;
        let (mut rest, mut next, mut slots, mut sites) = (&bytes[..], 0u64, 0, Vec::new());
        while !rest.is_empty() {
            let (SiteEntry { to_pc, to_next, words, stored, count }, after) =
                postcard::take_from_bytes(rest).ok()?;
            let pc = next.wrapping_add_signed(to_pc);
            (rest, next) = (after, pc.wrapping_add_signed(to_next));
            sites.push((Site { pc, next, words, registers: words.count_ones() as u8, stored, slots }, count));
            slots += SiteEntry::slots(words, stored);
            let is_sound = words >> words::COUNT == 0 && usize::from(stored) <= MAX_STORE;
            (is_sound && sites.len() <= self.chunk.head.steps as usize).then_some(())?;
        }
        Some(sites)
    }

    pub fn flow(&self) -> Option<Flow> {
        let sites: Vec<_> = self.sites()?.into_iter().map(|(site, _)| site).collect();
        let slots = sites.last().map_or(0, |last| last.slots + SiteEntry::slots(last.words, last.stored));
        // The successor of each site, after that of the chunk's start.
        let mut successors: Vec<_> = (0..=sites.len() as u32).collect();
        let bytes = self.bytes(Column::Flow)?;
        let (mut rest, mut last) = (&bytes[..], 0);
        let mut steps = vec![0; self.chunk.head.steps as usize];
        for step in &mut steps {
            if let Some(named) = take(&mut rest)?.checked_sub(1) {
                successors[last] = named.try_into().ok()?;
            }
            *step = Some(successors[last]).filter(|site| (*site as usize) < sites.len())?;
            last = *step as usize + 1;
        }
        Some(Flow { sites, steps, slots })
    }

    /// The register words that the steps set, one step after another.
    pub fn register_values(&self, flow: &Flow) -> Option<Vec<u64>> {
        let bytes = self.bytes(Column::Registers)?;
        let (mut rest, mut latest, mut values) =
            (&bytes[..], vec![0; flow.slots], Vec::with_capacity(bytes.len()));
        for site in flow.steps.iter().map(|site| &flow.sites[*site as usize]) {
            for slot in &mut latest[site.slots..][..site.registers.into()] {
                values.push(take_change(&mut rest, slot)?);
            }
        }
        Some(values)
    }
}
