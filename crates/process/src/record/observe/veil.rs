//! Follows the environment's values as own code copies them, through registers and back into memory.
//!
//! A byte is hidden only if a move brought it from one that is hidden, so no other data is touched. Whatever
//! is computed from it is not hidden.

use memlens_isa::movable::{Operand, Spot, Transfer};

use super::patches::{Patches, runs};
use super::secrets::FILLER;
use crate::format::words::{self, FS_BASE, Words, XMM, YMM_HIGH};

/// The bytes of a thread's registers that are recorded as [`FILLER`].
pub struct Veil {
    /// A bit for each word that has any.
    pub words: u128,
    /// A bit for each of a word's bytes, and the value that they are for.
    bytes: [(u8, u64); words::COUNT],
}

/// What a move that copies hidden bytes has read.
#[derive(Clone, Copy)]
pub struct Source {
    pub transfer: Transfer,
    /// A bit for each byte that is hidden.
    pub mask: u64,
    /// Where it has read, if that is memory.
    pub address: Option<u64>,
}

impl Source {
    /// The same, this many bytes further on.
    pub fn shifted(self, distance: u64) -> Self {
        Self { address: self.address.map(|address| address.wrapping_add(distance)), ..self }
    }
}

/// The words of a register, the lowest first.
fn words_of(spot: Spot) -> impl Iterator<Item = usize> {
    let (words, count) = match spot {
        Spot::General(number) => ([number.into(); 4], 1),
        Spot::Vector(number) => {
            ([XMM, XMM + 1, YMM_HIGH, YMM_HIGH + 1].map(|word| word + 2 * usize::from(number)), 4)
        }
        Spot::Memory(_) => ([0; 4], 0),
    };
    words.into_iter().take(count)
}

#[inline]
fn address_of(operand: &Operand, words: &Words) -> u64 {
    let value = |register: u8| words[usize::from(register)];
    let index = operand.index.map_or(0, |(index, scale)| value(index).wrapping_mul(scale.into()));
    let segment = if operand.is_thread_local { words[FS_BASE] } else { 0 };
    operand.base.map_or(0, value).wrapping_add(index).wrapping_add(operand.displacement).wrapping_add(segment)
}

impl Default for Veil {
    fn default() -> Self {
        Self { words: 0, bytes: [(0, 0); _] }
    }
}

impl Veil {
    /// Whether a move that is about to run may have to do with hidden bytes.
    #[inline(always)]
    pub fn concerns(&self, transfer: &Transfer, words: &Words, hidden: &Patches) -> bool {
        let is_veiled = |spot: &Spot| match *spot {
            Spot::General(number) => self.words as u16 >> number & 1 != 0,
            Spot::Vector(number) => {
                (self.words >> XMM | self.words >> YMM_HIGH) as u32 >> (2 * number) & 3 != 0
            }
            Spot::Memory(_) => false,
        };
        match &transfer.from {
            Spot::Memory(operand) if hidden.touches(address_of(operand, words), transfer.size.into()) => true,
            from => self.words != 0 && (is_veiled(from) || is_veiled(&transfer.to)),
        }
    }

    /// What a move is about to read, if it has to do with hidden bytes. A repeated one may, in any element.
    pub fn source(
        &self,
        transfer: &Transfer,
        is_repeated: bool,
        words: &Words,
        hidden: &Patches,
    ) -> Option<Source> {
        let (mut mask, size) = (0, usize::from(transfer.size));
        let address = match &transfer.from {
            Spot::Memory(operand) => Some(address_of(operand, words)),
            _ if self.words == 0 => return None,
            _ => None,
        };
        match address {
            Some(address) if hidden.touches(address, size) => {
                hidden.each(address, size, |offset, run| mask |= u64::MAX >> (64 - run.len()) << offset);
            }
            Some(_) => {}
            None => {
                let masks = words_of(transfer.from).map(|word| u64::from(self.bytes[word].0));
                mask = masks.enumerate().fold(0, |mask, (place, bits)| mask | bits << (8 * place));
                mask &= u64::MAX >> (64 - size);
            }
        }
        // Innocent data may replace a hidden value that it happens to equal.
        let is_veiled = || self.words != 0 && words_of(transfer.to).any(|word| self.bytes[word].0 != 0);
        (mask != 0 || is_repeated && address.is_some() || is_veiled()).then_some(Source {
            transfer: *transfer,
            mask,
            address,
        })
    }

    /// Hides these bytes of a word, for as long as it has this value.
    pub fn set(&mut self, word: usize, mask: u8, value: u64) {
        self.bytes[word] = (mask, value);
        self.words = self.words & !(1 << word) | u128::from(mask != 0) << word;
    }

    /// Hides these bytes of a word besides those that it has hidden already.
    pub fn add(&mut self, word: usize, mask: u8, value: u64) {
        self.set(word, self.bytes[word].0 | mask, value);
    }

    /// Forgets the words of `set` that have other values now.
    pub fn update(&mut self, set: u128, values: &Words) {
        for word in words::each(set & self.words) {
            if self.bytes[word].1 != values[word] {
                self.set(word, 0, 0);
            }
        }
    }

    /// Notes a move into a register, and gives the words that it has written.
    pub fn moved(&mut self, source: &Source, values: &Words) -> u128 {
        let written = words_of(source.transfer.to).take(usize::from(source.transfer.size).div_ceil(8));
        written.enumerate().fold(0, |set, (place, word)| {
            self.set(word, (source.mask >> (8 * place)) as u8, values[word]);
            set | 1 << word
        })
    }

    /// What some registers are recorded as.
    pub fn cover(&self, mut values: Words) -> Words {
        for word in words::each(self.words) {
            let mut bytes = values[word].to_le_bytes();
            runs(self.bytes[word].0.into()).for_each(|run| bytes[run].fill(FILLER));
            values[word] = u64::from_le_bytes(bytes);
        }
        values
    }
}
