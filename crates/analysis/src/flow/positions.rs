//! From an address to an instruction, without a search. Debug info asks this for each range of each variable.

use memlens_isa::Instruction;
use memlens_model::Address;

/// A table over the unbroken code that a function is entered by.
pub(super) struct Positions {
    start: Address,
    /// For each byte, and for the end, the first instruction that does not start before it.
    first: Vec<u32>,
}

impl Positions {
    pub fn new(instructions: &[Instruction], entry: usize) -> Self {
        let run = instructions[entry..].chunk_by(|a, b| a.end() == b.address).next().unwrap_or_default();
        let mut first = vec![0; run.iter().map(|each| usize::from(each.length)).sum::<usize>() + 1];
        let mut offset = 0;
        for each in run {
            first[offset + 1] = 1;
            offset += usize::from(each.length);
        }
        let mut count = entry as u32;
        for cell in &mut first {
            count += *cell;
            *cell = count;
        }
        Self { start: run.first().map_or(Address(0), |each| each.address), first }
    }

    /// The first instruction that does not start before an address.
    pub fn first_from(&self, instructions: &[Instruction], address: Address) -> usize {
        match address.offset_from(self.start).and_then(|offset| self.first.get(usize::try_from(offset).ok()?))
        {
            Some(index) => *index as usize,
            None => instructions.partition_point(|each| each.address < address),
        }
    }

    /// The instruction that starts at an address.
    pub fn at(&self, instructions: &[Instruction], address: Address) -> Option<usize> {
        let index = self.first_from(instructions, address);
        (instructions.get(index)?.address == address).then_some(index)
    }
}
