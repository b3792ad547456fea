//! Encodes a stretch of steps and events as columns.
//!
//! A step is mostly a repeat of the last one at its site: it leads to the same site, and sets values near
//! those that it set then. Only the differences are stored, so a loop becomes a pattern that zstd folds.

use std::ops::Range;

use foldhash::HashMap;
use serde::Serialize;

use super::output::Output;
use crate::format::numbers::{distance, put, put_change, put_value};
use crate::format::words::{self, Words};
use crate::format::{
    Call, Caller, Change, ChunkHead, Column, HeapEvent, NewBlock, Note, Origin, SiteEntry, WriteEvent,
};

const FULL_STEPS: u32 = 1 << 16;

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
    /// The site that followed it last time, and another that did before.
    successor: u32,
    alternative: u32,
    /// Where its values of last time start in `Chunk::latest`.
    slots: u32,
    /// How many register words it sets.
    registers: u8,
}

/// A number of a site's last step.
#[derive(Clone, Copy)]
struct Slot {
    value: u64,
    /// The register word that it is, if it is one.
    word: u8,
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
    expected: usize,
    latest: Vec<Slot>,
    author: Option<(Origin, Option<Call>)>,
    end_of_write: u64,
    last_block: u64,
    /// Room that each change of thread borrows, since there is one for each call of a library.
    thread_words: Vec<(u8, u64)>,
}

impl Chunk {
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.steps >= FULL_STEPS || self.event_bytes >= FULL_EVENT_BYTES
    }

    pub fn steps(&self) -> u64 {
        self.steps.into()
    }

    pub fn has_news(&self) -> bool {
        self.steps > 0 || self.event_bytes > 0
    }

    /// Says that the events so far only restate how the last chunk ended.
    pub fn forget_news(&mut self) {
        self.event_bytes = 0;
    }

    /// Adds a step, and copies the words that it sets to `registers`.
    #[inline(always)]
    pub fn step(
        &mut self,
        (pc, next): (u64, u64),
        (set, values): (u128, &Words),
        store: Option<(u64, &[u8])>,
        registers: &mut Words,
    ) {
        let stored = store.map_or(0, |(_, bytes)| bytes.len() as u8);
        let number = match self.sites.get(self.expected) {
            Some(site) if site.shape == (Shape { pc, next, words: set, stored }) => {
                self.columns[Column::Flow as usize].push(0);
                self.expected
            }
            _ => self.branch(Shape { pc, next, words: set, stored }),
        };
        let site = &mut self.sites[number];
        site.count += 1;
        (self.last_site, self.expected) = (Some(number), site.successor as usize);
        let (own, rest) = self.latest[site.slots as usize..].split_at_mut(site.registers.into());
        for slot in own {
            let value = values[usize::from(slot.word)];
            registers[usize::from(slot.word)] = value;
            put_change(&mut self.columns[Column::Registers as usize], &mut slot.value, value);
        }
        if let Some((address, bytes)) = store.filter(|_| stored > 0) {
            put_change(&mut self.columns[Column::Addresses as usize], &mut rest[0].value, address);
            for (part, slot) in bytes.chunks(8).zip(&mut rest[1..]) {
                put_change(&mut self.columns[Column::Values as usize], &mut slot.value, little_endian(part));
            }
        }
        self.steps += 1;
    }

    /// Adds a step to the flow that is at no known site that was expected, and gives its site.
    fn branch(&mut self, shape: Shape) -> usize {
        let alternative = self.last_site.map_or(0, |last| self.sites[last].alternative as usize);
        let number = match self.sites.get(alternative) {
            Some(site) if site.shape == shape => alternative,
            _ => *self.site_numbers.entry(shape).or_insert(self.sites.len()),
        };
        if number == self.sites.len() {
            let (slots, registers) = (self.latest.len(), shape.words.count_ones() as u8);
            let successor = number as u32 + 1;
            self.sites.push(Site {
                shape,
                count: 0,
                successor,
                alternative: 0,
                slots: slots as u32,
                registers,
            });
            self.latest.extend(words::each(shape.words).map(|word| Slot { value: 0, word: word as u8 }));
            self.latest
                .resize(slots + SiteEntry::slots(shape.words, shape.stored), Slot { value: 0, word: 0 });
        }
        put(
            &mut self.columns[Column::Flow as usize],
            if number == self.expected { 0 } else { number as u64 + 1 },
        );
        if let Some(last) = self.last_site.map(|last| &mut self.sites[last]) {
            last.alternative = std::mem::replace(&mut last.successor, number as u32);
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

    /// Makes a thread the one that takes the next steps, with some of its words set.
    pub fn thread(&mut self, id: u32, pc: u64, (set, values): (u128, &Words)) {
        let mut words = std::mem::take(&mut self.thread_words);
        words.clear();
        words.extend(words::each(set).map(|word| (word as u8, values[word])));
        let change = Change::Thread { id, pc, words };
        self.change(&change);
        if let Change::Thread { words, .. } = change {
            self.thread_words = words;
        }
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

    /// The head and the body of its record, given the cells that changed. It is then empty again.
    pub fn finish(
        &mut self,
        cells: Vec<Range<u64>>,
        output: &mut Output,
    ) -> ((ChunkHead, Vec<Range<u64>>), Vec<u8>) {
        let (cover, mut end) = (cover(&cells), 0);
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
        let head = ChunkHead { steps: self.steps, columns: sizes.collect() };
        // The room is used again.
        let Self { mut columns, mut sites, mut site_numbers, mut latest, .. } = std::mem::take(self);
        columns.iter_mut().for_each(Vec::clear);
        sites.clear();
        site_numbers.clear();
        latest.clear();
        *self = Self { columns, sites, site_numbers, latest, ..Self::default() };
        ((head, cover), packed.concat())
    }
}

/// A few ranges that cover some rising ones, leaving out the widest gaps.
fn cover(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    const MAX_GAPS: usize = 15;
    let mut firsts: Vec<_> = (1..ranges.len()).collect();
    if firsts.len() > MAX_GAPS {
        firsts.select_nth_unstable_by_key(MAX_GAPS, |at| {
            std::cmp::Reverse(ranges[*at].start - ranges[at - 1].end)
        });
        firsts.truncate(MAX_GAPS);
    }
    firsts.extend([0, ranges.len()]);
    firsts.sort_unstable();
    firsts.dedup();
    firsts.windows(2).map(|pair| ranges[pair[0]].start..ranges[pair[1] - 1].end).collect()
}

/// Up to eight bytes as a number.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> u64 {
    match (bytes.first_chunk(), bytes.as_array()) {
        (Some(word), _) => u64::from_le_bytes(*word),
        (_, Some(half)) => u32::from_le_bytes(*half).into(),
        _ => bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)),
    }
}
