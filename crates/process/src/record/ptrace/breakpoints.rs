//! The `int3` instructions that bring a thread back from running freely.
//!
//! One is lifted when a step needs its byte, and is planted again only when a thread next runs freely, so a
//! loop of own code pays for each just once.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::format::PAGE_SIZE;
use crate::record::observe::memory::{LiveMemory, Peek};

const INT3: u8 = 0xcc;

#[derive(Default)]
pub struct Breakpoints {
    /// Those that are in the code, with the bytes that they replace.
    planted: BTreeMap<u64, u8>,
    lifted: Vec<u64>,
    /// Those of `planted` that are there for one run only.
    passing: Vec<u64>,
}

impl Breakpoints {
    /// Adds some, to be planted before the next run.
    pub fn add(&mut self, addresses: impl IntoIterator<Item = u64>) {
        self.lifted.extend(addresses.into_iter().filter(|address| !self.planted.contains_key(address)));
    }

    pub fn is_planted(&self, address: u64) -> bool {
        self.planted.contains_key(&address)
    }

    /// Forgets those in code that has been unmapped.
    pub fn forget(&mut self, gone: &Range<u64>) {
        self.planted.retain(|address, _| !gone.contains(address));
        self.lifted.retain(|address| !gone.contains(address));
    }

    /// Plants all but those in `spared`.
    pub fn plant(&mut self, memory: &LiveMemory, spared: &[Range<u64>]) {
        spared.iter().for_each(|range| self.lift(memory, range.clone()));
        let is_due = |address: &mut u64| !spared.iter().any(|range| range.contains(address));
        let mut due: Vec<_> = self.lifted.extract_if(.., is_due).collect();
        due.sort_unstable();
        due.dedup();
        patch(memory, &due, |address, byte| {
            self.planted.insert(address, std::mem::replace(byte, INT3));
        });
    }

    /// Makes sure of one at `address` until [`end_run`](Self::end_run).
    pub fn plant_for_one_run(&mut self, memory: &LiveMemory, address: u64) {
        if !self.is_planted(address) {
            self.passing.push(address);
            patch(memory, &[address], |_, byte| {
                self.planted.insert(address, std::mem::replace(byte, INT3));
            });
        }
    }

    pub fn end_run(&mut self, memory: &LiveMemory) {
        for address in self.passing.drain(..) {
            self.planted.remove(&address).into_iter().for_each(|byte| memory.write(address, &[byte]));
        }
    }

    /// Gives some code its own bytes back.
    pub fn lift(&mut self, memory: &LiveMemory, code: Range<u64>) {
        if self.planted.range(code.clone()).next().is_some() {
            let addresses: Vec<_> = self.planted.range(code.clone()).map(|(address, _)| *address).collect();
            patch(memory, &addresses, |address, byte| *byte = self.planted[&address]);
            self.lifted.extend(self.planted.extract_if(code, |_, _| true).map(|(address, _)| address));
        }
    }
}

/// Changes the bytes at some rising addresses, a page at a time.
fn patch(memory: &LiveMemory, addresses: &[u64], mut change: impl FnMut(u64, &mut u8)) {
    for page in addresses.chunk_by(|a, b| a / PAGE_SIZE == b / PAGE_SIZE) {
        let (first, last) = (page[0], page[page.len() - 1]);
        let mut code = memory.bytes(first, last - first + 1);
        if !code.is_empty() {
            page.iter().for_each(|address| change(*address, &mut code[(address - first) as usize]));
            memory.write(first, &code);
        }
    }
}
