//! Scattered bytes that lie over a copy of memory.

use std::ops::Range;

use foldhash::HashMap;

use crate::format::{PAGE_SIZE, by_page, overlap, span};

const PAGE: usize = PAGE_SIZE as usize;

/// How many bytes one mask has bits for.
const LINE: usize = 64;

/// How many pages are kept for their next use.
const SPARE_PAGES: usize = 64;

#[derive(Default)]
pub struct Patches {
    /// The place of each page that is in use, by its number. Those after them are blank.
    places: HashMap<u64, usize>,
    pages: Vec<Page>,
    /// A bit for each line that has had a value, which all lines share that are a multiple of 4,096 apart.
    filter: Filter,
    /// The number and the place of the page that was last written.
    recent: Option<(u64, usize)>,
}

struct Filter([u64; 64]);

impl Default for Filter {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Filter {
    /// False if it is sure that none of some bytes has a value.
    #[inline(always)]
    fn admits(&self, address: u64, size: usize) -> bool {
        let is_in_one_line = address as usize % LINE + size <= LINE;
        !is_in_one_line
            || self.0[(address / PAGE_SIZE) as usize % 64] >> (address as usize % PAGE / LINE) & 1 != 0
    }
}

struct Page {
    bytes: [u8; PAGE],
    /// A bit for each byte that has a value.
    masks: [u64; PAGE / LINE],
    /// A bit for each mask that may have one.
    lines: u64,
}

/// The bits that a part of a page has in each line.
#[inline]
fn by_line(part: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (part.start / LINE..part.end.div_ceil(LINE)).map(move |line| {
        let (start, end) = (part.start.saturating_sub(line * LINE), (part.end - line * LINE).min(LINE));
        (line, u64::MAX << start & u64::MAX >> (LINE - end))
    })
}

/// The runs of bits that are set.
pub fn runs(mut bits: u64) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (bits != 0).then(|| bits.trailing_zeros())?;
        let end = start + (bits >> start).trailing_ones();
        bits &= u64::MAX.unbounded_shl(end);
        Some(start as usize..end as usize)
    })
}

impl Page {
    /// The runs of bytes with a value, within one part. None crosses a line.
    fn runs(&self, part: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        by_line(part).flat_map(|(line, bits)| {
            runs(self.masks[line] & bits).map(move |run| line * LINE + run.start..line * LINE + run.end)
        })
    }
}

impl Patches {
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn has_page(&self, number: u64) -> bool {
        self.places.contains_key(&number)
    }

    #[inline]
    fn page(&self, number: u64) -> Option<&Page> {
        self.places.get(&number).map(|place| &self.pages[*place])
    }

    #[inline(always)]
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        // Most of a library's stores are words, to a line of the stack that it has just written.
        let offset = address as usize % PAGE;
        if let (Some((number, place)), Ok(word)) = (self.recent, <&[u8; 8]>::try_from(bytes))
            && number == address / PAGE_SIZE
            && offset.is_multiple_of(8)
            && let page = &mut self.pages[place]
            && page.lines >> (offset / LINE) & 1 != 0
        {
            page.bytes[offset..][..8].copy_from_slice(word);
            page.masks[offset / LINE] |= 0xff << (offset % LINE);
        } else {
            self.write_all(address, bytes);
        }
    }

    fn write_all(&mut self, address: u64, bytes: &[u8]) {
        for (number, within, part) in by_page(address, bytes.len()) {
            let next = self.places.len();
            let place = *self.places.entry(number).or_insert(next);
            if place == self.pages.len() {
                self.add_page();
            }
            let page = &mut self.pages[place];
            page.bytes[within.clone()].copy_from_slice(&bytes[part]);
            for (line, bits) in by_line(within) {
                page.masks[line] |= bits;
                page.lines |= 1 << line;
            }
            self.recent = Some((number, place));
            self.filter.0[number as usize % 64] |= page.lines;
        }
    }

    #[cold]
    fn add_page(&mut self) {
        self.pages.push(Page { bytes: [0; _], masks: [0; _], lines: 0 });
    }

    #[inline(always)]
    pub fn remove(&mut self, range: Range<u64>) {
        if self.filter.admits(range.start, (range.end - range.start) as usize) {
            self.remove_all(range);
        }
    }

    fn remove_all(&mut self, range: Range<u64>) {
        let mut remove = |place: usize, within: Range<usize>| {
            by_line(within).for_each(|(line, bits)| self.pages[place].masks[line] &= !bits);
        };
        if (range.end - range.start) / PAGE_SIZE <= self.places.len() as u64 {
            for (number, within, _) in by_page(range.start, (range.end - range.start) as usize) {
                self.places.get(&number).into_iter().for_each(|place| remove(*place, within.clone()));
            }
            return;
        }
        for (number, place) in &self.places {
            let start = number * PAGE_SIZE;
            let common = overlap(&span(start, PAGE_SIZE), &range);
            common
                .into_iter()
                .for_each(|part| remove(*place, (part.start - start) as usize..(part.end - start) as usize));
        }
    }

    pub fn clear(&mut self) {
        self.pages.truncate(SPARE_PAGES);
        for page in self.pages.iter_mut().take(self.places.len()) {
            runs(std::mem::take(&mut page.lines)).for_each(|lines| page.masks[lines].fill(0));
        }
        (self.filter, self.recent) = (Filter::default(), None);
        self.places.clear();
        self.places.shrink_to(SPARE_PAGES);
    }

    /// Whether any of `size` bytes at `address` has a value.
    #[inline(always)]
    pub fn touches(&self, address: u64, size: usize) -> bool {
        self.filter.admits(address, size) && self.has_any(address, size)
    }

    fn has_any(&self, address: u64, size: usize) -> bool {
        by_page(address, size).any(|(number, within, _)| {
            self.page(number)
                .is_some_and(|page| by_line(within).any(|(line, bits)| page.masks[line] & bits != 0))
        })
    }

    /// Visits the values among `size` bytes at `address`, a run at a time, with its offset from there.
    pub fn each(&self, address: u64, size: usize, mut visit: impl FnMut(usize, &[u8])) {
        for (number, within, part) in by_page(address, size) {
            let Some(page) = self.page(number) else { continue };
            page.runs(within.clone())
                .for_each(|run| visit(part.start + run.start - within.start, &page.bytes[run]));
        }
    }

    /// Lays the values over `bytes`, which lie at `address`.
    pub fn apply(&self, address: u64, bytes: &mut [u8]) {
        self.each(address, bytes.len(), |offset, run| bytes[offset..][..run.len()].copy_from_slice(run));
    }

    /// Ranges that cover every value that differs from the one in its page as `under` gives it.
    pub fn changes<'u>(&self, under: impl Fn(u64) -> &'u [u8]) -> Vec<Range<u64>> {
        let mut changes = Vec::new();
        for (number, place) in &self.places {
            let (page, old) = (&self.pages[*place], under(*number));
            for line in runs(page.lines).flatten() {
                let (new, old) = (&page.bytes[line * LINE..][..LINE], &old[line * LINE..][..LINE]);
                let bits = page.masks[line] & differing(new, old);
                let start = number * PAGE_SIZE + (line * LINE) as u64;
                let end = start + u64::from(u64::BITS - bits.leading_zeros());
                changes.extend((bits != 0).then(|| start + u64::from(bits.trailing_zeros())..end));
            }
        }
        changes
    }
}

/// A bit for each of up to 64 bytes that differs.
#[inline]
pub fn differing(a: &[u8], b: &[u8]) -> u64 {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    /// Multiplying by this gathers the top bit of each byte into the top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks(), b.as_chunks());
    let rest = a_rest.iter().zip(b_rest).rev().fold(0, |bits, (a, b)| bits << 1 | u64::from(a != b));
    a.iter().zip(b).rev().fold(rest, |bits, (a, b)| {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        let tops = (((difference & LOW_BITS) + LOW_BITS) | difference) & !LOW_BITS;
        bits << 8 | tops.wrapping_mul(GATHER) >> 56
    })
}
