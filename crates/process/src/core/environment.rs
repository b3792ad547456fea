//! Finds a core's environment block, which no note describes.
//!
//! The top of the first stack has the argument count, the pointers to the arguments and to the environment, the
//! auxiliary vector, some random bytes, the arguments, the environment, and last the program's path. The program
//! may have changed the pointers to the environment, so the block is taken to start after the last argument.

use std::ops::Range;

use memlens_model::{Memory, RunAddress};

use crate::kernel::{AT_EXECFN, AT_RANDOM, auxiliary};

/// More pointers and bytes than Linux allows for arguments and environment together.
const MAX_POINTERS: u64 = 1 << 20;
const MAX_ARGUMENT: u64 = 128 << 10;

/// More words than an auxiliary vector and the gap after it have.
const MAX_VECTOR: u64 = 256;

pub(super) fn find(memory: &dyn Memory, vector: &[u8]) -> Option<Range<RunAddress>> {
    let (random, end) = (auxiliary(vector, AT_RANDOM)?, auxiliary(vector, AT_EXECFN)?);
    // Where the arguments cannot be told from it, they are hidden too.
    Some(after_arguments(memory, vector, random.0..end.0).map_or(random, RunAddress)..end)
}

fn after_arguments(memory: &dyn Memory, vector: &[u8], strings: Range<u64>) -> Option<u64> {
    let word = |address: u64| {
        let mut bytes = [0; 8];
        memory.read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    };
    let below = |start: u64, limit| (1..limit).map_while(move |index| (start & !7).checked_sub(8 * index));
    let mut start = [0; 32];
    let copy = below(strings.start, MAX_VECTOR)
        .find(|&address| memory.read(address, &mut start) && vector.starts_with(&start))?;
    let count_at = below(copy, MAX_POINTERS)
        .find(|&address| word(address).is_none_or(|word| (1..MAX_POINTERS).contains(&word)))?;
    let arguments = (1..=word(count_at)?)
        .map_while(|index| word(count_at.checked_add(8 * index)?).filter(|&pointer| pointer != 0));
    let last = arguments.filter(|pointer| strings.contains(pointer)).max()?;
    let mut byte = [0];
    (last..strings.end)
        .take(MAX_ARGUMENT as usize)
        .find(|&address| memory.read(address, &mut byte) && byte == [0])
        .map(|end| end + 1)
}
