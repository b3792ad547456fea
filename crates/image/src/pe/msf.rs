//! The container of a PDB: numbered streams, each scattered over blocks of one size.

use std::borrow::Cow;

use super::codeview::Cursor;
use crate::Cause;

pub(super) const MAGIC: &[u8] = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0";

/// The size that a deleted stream has.
const ABSENT: u32 = u32::MAX;

#[derive(Clone)]
pub(super) struct Msf<'s> {
    data: &'s [u8],
    block_size: usize,
    /// Each stream's size, and the place of its first block in `blocks`.
    streams: Vec<(usize, usize)>,
    /// All of them are in the file.
    blocks: Vec<u32>,
}

impl<'s> Msf<'s> {
    pub fn parse(data: &'s [u8]) -> Result<Self, Cause> {
        let cut_off = |needed| Cause::CutOff { size: data.len() as u64, needed };
        let mut header = Cursor(&data[MAGIC.len()..]);
        let [block_size, _, count, directory_size, _] = header.words().ok_or_else(|| cut_off(56))?;
        if !block_size.is_power_of_two() || !(512..=1 << 16).contains(&block_size) {
            return Err(Cause::Damaged(format!("its blocks have {block_size} bytes")));
        }
        let needed = u64::from(block_size) * u64::from(count);
        if needed > data.len() as u64 {
            return Err(cut_off(needed));
        }
        let data = &data[..needed as usize];
        let mut file =
            Self { data, block_size: block_size as usize, streams: Vec::new(), blocks: Vec::new() };
        let read = file.read_directory(header, directory_size as usize);
        read.map(|()| file).ok_or_else(|| Cause::Damaged("its list of streams does not fit the file".into()))
    }

    /// The header lists the blocks of a map, which lists the blocks of the directory.
    fn read_directory(&mut self, mut header: Cursor, size: usize) -> Option<()> {
        let map_size = 4 * size.div_ceil(self.block_size);
        let map = self.join(&self.list(&mut header, map_size)?, map_size);
        let directory = self.join(&self.list(&mut Cursor(&map), size)?, size);
        let mut lists = Cursor(&directory);
        let count = lists.u32()? as usize;
        let mut sizes = lists.take(count.checked_mul(4)?)?;
        while let Some(size) = sizes.u32() {
            let size = if size == ABSENT { 0 } else { size as usize };
            self.streams.push((size, self.blocks.len()));
            self.blocks.append(&mut self.list(&mut lists, size)?);
        }
        (self.blocks.len() <= self.data.len() / self.block_size).then_some(())
    }

    /// The blocks that hold `size` bytes.
    fn list(&self, numbers: &mut Cursor, size: usize) -> Option<Vec<u32>> {
        let count = self.data.len() / self.block_size;
        let block = |_| numbers.u32().filter(|block| (*block as usize) < count && size <= self.data.len());
        (0..size.div_ceil(self.block_size)).map(block).collect()
    }

    fn join(&self, blocks: &[u32], size: usize) -> Cow<'s, [u8]> {
        let from = |block: u32| &self.data[block as usize * self.block_size..];
        if blocks.is_sorted_by(|a, b| a + 1 == *b) {
            return blocks.first().map_or(&[][..], |first| &from(*first)[..size]).into();
        }
        let mut joined = Vec::with_capacity(size);
        for block in blocks {
            joined.extend_from_slice(&from(*block)[..self.block_size.min(size - joined.len())]);
        }
        joined.into()
    }

    pub fn stream_count(&self) -> usize {
        self.streams.len()
    }

    /// Up to `limit` bytes of a stream, copied only if they are scattered. One that does not exist is empty.
    pub fn stream(&self, number: usize, limit: usize) -> Cow<'s, [u8]> {
        let (size, first) = self.streams.get(number).copied().unwrap_or_default();
        let size = size.min(limit);
        self.join(&self.blocks[first..][..size.div_ceil(self.block_size)], size)
    }

    /// The start of a stream, as far as it lies in one block.
    pub fn head(&self, number: usize) -> &'s [u8] {
        if let Cow::Borrowed(bytes) = self.stream(number, self.block_size) { bytes } else { &[] }
    }
}
