//! The writer's copy of the program's memory, with what changed in it lately.

use std::ops::Range;

use foldhash::HashMap;

use crate::format::{CELL_SIZE, PAGE_SIZE, by_page, copy_small};

const PAGE: usize = PAGE_SIZE as usize;
const CELLS: usize = (PAGE_SIZE / CELL_SIZE) as usize;

/// The program's memory. Pages that were never given a value are zero.
#[derive(Default)]
pub struct Shadow {
    pages: HashMap<u64, Box<Page>>,
    /// The pages with a cell that was written in this chunk.
    written: Vec<u64>,
    /// The cells that were cleared in this chunk.
    cleared_cells: Vec<Range<u64>>,
    /// The pages that were written or cleared since the last keyframe, some more than once.
    changed: Vec<u64>,
}

struct Page {
    bytes: [u8; PAGE],
    /// A bit for each cell that was written in this chunk.
    cells: [u64; CELLS / 64],
    is_written: bool,
    is_changed: bool,
}

impl Shadow {
    /// One page, by its number.
    pub fn page(&self, number: u64) -> &[u8] {
        self.pages.get(&number).map_or(&[0; PAGE], |page| &page.bytes)
    }

    #[inline(always)]
    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) {
        let offset = (address % PAGE_SIZE) as usize;
        // Nearly every store is within one cell, of a page that the chunk has written before.
        if (1..=8 - offset % 8).contains(&bytes.len())
            && let Some(page) = self.pages.get_mut(&(address / PAGE_SIZE)).filter(|page| page.is_written)
        {
            let cell = offset / CELL_SIZE as usize;
            page.cells[cell / 64] |= 1 << (cell % 64);
            copy_small(&mut page.bytes[offset..], bytes);
        } else {
            self.write_any(address, bytes);
        }
    }

    fn write_any(&mut self, address: u64, bytes: &[u8]) {
        for (number, within, part) in by_page(address, bytes.len()) {
            let blank = || Page { bytes: [0; _], cells: [0; _], is_written: false, is_changed: false };
            let page = self.pages.entry(number).or_insert_with(|| Box::new(blank()));
            for cell in within.start / CELL_SIZE as usize..within.end.div_ceil(CELL_SIZE as usize) {
                page.cells[cell / 64] |= 1 << (cell % 64);
            }
            page.bytes[within].copy_from_slice(&bytes[part]);
            if !std::mem::replace(&mut page.is_written, true) {
                self.written.push(number);
                self.changed.extend((!std::mem::replace(&mut page.is_changed, true)).then_some(number));
            }
        }
    }

    /// Drops some pages, and says whether there were any.
    pub(super) fn clear(&mut self, numbers: Range<u64>) -> bool {
        let known = self.changed.len();
        if numbers.end - numbers.start > self.pages.len() as u64 {
            self.changed
                .extend(self.pages.extract_if(|number, _| numbers.contains(number)).map(|page| page.0));
        } else {
            self.changed.extend(numbers.clone().filter(|number| self.pages.remove(number).is_some()));
        }
        let any = self.changed.len() > known;
        self.cleared_cells.extend(any.then(|| numbers.start * CELLS as u64..numbers.end * CELLS as u64));
        any
    }

    /// The cells that changed in this chunk, as rising ranges that do not touch.
    pub(super) fn take_written(&mut self) -> Vec<Range<u64>> {
        let mut ranges = std::mem::take(&mut self.cleared_cells);
        for number in self.written.drain(..) {
            let Some(page) = self.pages.get_mut(&number) else { continue };
            page.is_written = false;
            for (first, mut bits) in
                (number * CELLS as u64..).step_by(64).zip(std::mem::take(&mut page.cells))
            {
                while bits != 0 {
                    let start = bits.trailing_zeros();
                    let end = start + (bits >> start).trailing_ones();
                    ranges.push(first + u64::from(start)..first + u64::from(end));
                    bits &= u64::MAX.unbounded_shl(end);
                }
            }
        }
        memlens_model::join_ranges(&mut ranges);
        ranges
    }

    pub(super) fn changed_pages(&self) -> usize {
        self.changed.len()
    }

    /// The pages that changed since the last keyframe: those that are there, and those that are gone.
    pub(super) fn take_changed(&mut self) -> (Vec<u64>, Vec<u64>) {
        let mut changed = std::mem::take(&mut self.changed);
        changed.sort_unstable();
        changed.dedup();
        changed
            .into_iter()
            .partition(|number| self.pages.get_mut(number).map(|page| page.is_changed = false).is_some())
    }
}
