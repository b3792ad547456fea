//! Sorted addresses, with an index that spares a search most of its cache misses.

use std::ops::Deref;

use foldhash::HashMap;
use memlens_model::Address;

/// The low bits of an address that the index leaves to the search.
const STRETCH_BITS: u32 = 12;

pub(super) struct Starts {
    all: Vec<Address>,
    /// For each stretch of addresses that has any, the first of them and their number.
    stretches: HashMap<u64, (u32, u32)>,
}

impl Starts {
    pub fn new(all: Vec<Address>) -> Self {
        let (mut stretches, mut first) = (HashMap::default(), 0);
        for run in all.chunk_by(|a, b| a.0 >> STRETCH_BITS == b.0 >> STRETCH_BITS) {
            stretches.insert(run[0].0 >> STRETCH_BITS, (first, run.len() as u32));
            first += run.len() as u32;
        }
        Self { all, stretches }
    }

    /// How many are at or before an address.
    pub fn up_to(&self, address: Address) -> usize {
        let stretch = self.stretches.get(&(address.0 >> STRETCH_BITS));
        let (first, count) =
            stretch.map_or((0, self.all.len()), |&(first, count)| (first as usize, count as usize));
        first + self.all[first..first + count].partition_point(|start| *start <= address)
    }
}

impl Deref for Starts {
    type Target = [Address];

    fn deref(&self) -> &[Address] {
        &self.all
    }
}
