//! Encodes a stretch of steps and events as columns.
//!
//! A step is mostly a repeat of the last one at its site: it leads to the same site, and sets values near
//! those that it set then. Only the differences are stored, so a loop becomes a pattern that zstd folds.

use std::ops::Range;

use foldhash::HashMap;
use serde::Serialize;

use super::NewBlock;
use super::output::Output;
use crate::format::numbers::{distance, put, put_change, put_value};
use crate::format::words::{self, Words};
use crate::format::{
    Call, Caller, Change, ChunkHead, Column, HeapEvent, Note, Origin, SiteEntry, WriteEvent,
};

const FULL_STEPS: u32 = 1 << 17;

/// A full disk tears the last chunk, so this is about how much it loses.
const FULL_EVENT_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    pc: u64,
    next: u64,
    words: u128,
    stored: u8,
}

struct Site {
    shape: Shape,
    count: u32,
    /// The site that followed it last time.
    successor: usize,
    /// Where its values of last time start in `Chunk::latest`.
    slots: usize,
}

#[derive(Default)]
pub(super) struct Chunk {
    columns: [Vec<u8>; Column::COUNT],
    /// When each column had its last event.
    times: [u32; Column::COUNT],
    steps: u32,
    event_bytes: usize,
    sites: Vec<Site>,
    site_numbers: HashMap<Shape, usize>,
    last_site: Option<usize>,
    latest: Vec<u64>,
    author: Option<(Origin, Option<Call>)>,
    end_of_write: u64,
    last_block: u64,
}

impl Chunk {
    pub fn is_full(&self) -> bool {
        self.steps >= FULL_STEPS || self.event_bytes >= FULL_EVENT_BYTES
    }

    pub fn has_news(&self) -> bool {
        self.steps > 0 || self.event_bytes > 0
    }

    /// Says that the events so far only restate how the last chunk ended.
    pub fn forget_news(&mut self) {
        self.event_bytes = 0;
    }

    pub fn step(&mut self, pc: u64, next: u64, (set, values): (u128, &Words), store: Option<(u64, &[u8])>) {
        let stored = store.map_or(0, |(_, bytes)| bytes.len() as u8);
        let number = self.follow(Shape { pc, next, words: set, stored });
        let site = &mut self.sites[number];
        site.count += 1;
        let mut slots = self.latest[site.slots..].iter_mut();
        for (word, slot) in words::each(set).zip(&mut slots) {
            put_change(&mut self.columns[Column::Registers as usize], slot, values[word]);
        }
        if let Some(((address, bytes), slot)) = store.filter(|_| stored > 0).zip(slots.next()) {
            put_change(&mut self.columns[Column::Addresses as usize], slot, address);
            for (part, slot) in bytes.chunks(8).zip(slots) {
                let value = part.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte));
                put_change(&mut self.columns[Column::Values as usize], slot, value);
            }
        }
        self.steps += 1;
    }

    /// Adds a step to the flow, and gives its site.
    fn follow(&mut self, shape: Shape) -> usize {
        let expected = self.last_site.map_or(0, |last| self.sites[last].successor);
        let number = match self.sites.get(expected) {
            Some(site) if site.shape == shape => expected,
            _ => *self.site_numbers.entry(shape).or_insert(self.sites.len()),
        };
        if number == self.sites.len() {
            self.sites.push(Site { shape, count: 0, successor: number + 1, slots: self.latest.len() });
            self.latest.resize(self.latest.len() + SiteEntry::slots(shape.words, shape.stored), 0);
        }
        put(&mut self.columns[Column::Flow as usize], if number == expected { 0 } else { number as u64 + 1 });
        if let Some(last) = self.last_site.replace(number) {
            self.sites[last].successor = number;
        }
        number
    }

    pub fn write(&mut self, author: (Origin, Option<Call>), moment: u64, address: u64, bytes: &[u8]) {
        self.name_author(author, moment);
        let distance = distance(self.end_of_write, address);
        self.end_of_write = address.wrapping_add(bytes.len() as u64);
        self.event(Column::Writes, &WriteEvent::Bytes { distance, size: bytes.len() as u32 });
        self.columns[Column::Bytes as usize].extend_from_slice(bytes);
        self.event_bytes += bytes.len();
    }

    pub fn clear(&mut self, by: Option<Call>, moment: u64, pages: Range<u64>) {
        self.name_author((Origin::Mapping, by), moment);
        self.event(
            Column::Writes,
            &WriteEvent::Clear { first_page: pages.start, pages: pages.end - pages.start },
        );
    }

    fn name_author(&mut self, author @ (origin, by): (Origin, Option<Call>), moment: u64) {
        if self.author.replace(author) != Some(author) {
            self.event(Column::Writes, &WriteEvent::By(origin, by.map(|call| Caller::new(call, moment))));
        }
    }

    pub fn allocate(
        &mut self,
        NewBlock { address, size, filled, family, direct }: NewBlock,
        by: Option<Caller>,
    ) {
        let distance = distance(std::mem::replace(&mut self.last_block, address), address);
        self.event(Column::Heap, &HeapEvent::Allocate { distance, size, filled, family, direct, by });
    }

    pub fn release(&mut self, address: u64, by: Option<Caller>) {
        let distance = distance(std::mem::replace(&mut self.last_block, address), address);
        self.event(Column::Heap, &HeapEvent::Release { distance, by });
    }

    pub fn change(&mut self, change: &Change) {
        self.event(Column::Changes, change);
    }

    pub fn note(&mut self, note: &Note) {
        self.event(Column::Notes, note);
    }

    fn event(&mut self, column: Column, event: &impl Serialize) {
        let wait = self.steps - std::mem::replace(&mut self.times[column as usize], self.steps);
        let column = &mut self.columns[column as usize];
        let before = column.len();
        put_value(column, &(wait, event));
        self.event_bytes += column.len() - before;
    }

    /// The head and the body of its record, given the cells that changed.
    pub fn finish(mut self, cells: Vec<Range<u64>>, output: &mut Output) -> (ChunkHead, Vec<u8>) {
        let mut end = 0;
        for range in cells {
            put(&mut self.columns[Column::Index as usize], range.start - end);
            put(&mut self.columns[Column::Index as usize], range.end - range.start);
            end = range.end;
        }
        let mut from = 0;
        for &Site { shape: Shape { pc, next, words, stored }, count, .. } in &self.sites {
            let entry =
                SiteEntry { to_pc: distance(from, pc), to_next: distance(pc, next), words, stored, count };
            put_value(&mut self.columns[Column::Sites as usize], &entry);
            from = next;
        }
        let packed = self.columns.each_ref().map(|column| output.compress(column));
        let sizes =
            packed.iter().zip(&self.columns).map(|(packed, plain)| (packed.len() as u32, plain.len() as u32));
        (ChunkHead { steps: self.steps, columns: sizes.collect() }, packed.concat())
    }
}
