//! The records that a file is a row of. Each has a small head, a compressed body, and checksums.
//!
//! The sizes have a checksum of their own, which tells a record that was cut off from a damaged one.

use serde::Serialize;

use super::numbers::put_value;

const FRAME_SIZE: usize = 24;

/// What a record holds. A reader skips kinds that it does not know.
pub mod kind {
    pub const RUN: u32 = 1;
    pub const FILE: u32 = 2;
    pub const PAGES: u32 = 3;
    pub const KEYFRAME: u32 = 4;
    pub const CHUNK: u32 = 5;
    pub const END: u32 = 6;
    pub const BLOCKS: u32 = 7;
    pub const START: u32 = 8;
}

/// What goes before a record's body, unless that is too large.
pub fn lead(kind: u32, head: &impl Serialize, body: &[u8]) -> Option<Vec<u8>> {
    let mut lead = vec![0; FRAME_SIZE];
    put_value(&mut lead, head);
    let (frame, head) = lead.split_at_mut(FRAME_SIZE);
    let sizes = [head.len().try_into().ok()?, body.len().try_into().ok()?];
    let fields =
        [kind, sizes[0], sizes[1], crc32fast::hash(head), crc32fast::hash(body)].map(u32::to_le_bytes);
    let fields = fields.as_flattened();
    frame.copy_from_slice(&[fields, &crc32fast::hash(fields).to_le_bytes()].concat());
    Some(lead)
}

/// A record whose head is sound.
pub struct Record<'f> {
    pub kind: u32,
    pub head: &'f [u8],
    pub body: Body,
}

/// Where a record's body is in the file.
#[derive(Clone, Debug)]
pub struct Body {
    pub range: std::ops::Range<usize>,
    /// Where the whole record starts.
    pub record: usize,
    checksum: u32,
}

/// A checksum that does not match.
pub struct Mismatch;

impl Body {
    pub fn read<'f>(&self, file: &'f [u8]) -> Result<&'f [u8], Mismatch> {
        Some(&file[self.range.clone()]).filter(|body| crc32fast::hash(body) == self.checksum).ok_or(Mismatch)
    }
}

/// The record at `offset`, unless the file ends within it.
pub fn read(file: &[u8], offset: usize) -> Result<Option<Record<'_>>, Mismatch> {
    let Some((frame, rest)) = file[offset..].split_at_checked(FRAME_SIZE) else { return Ok(None) };
    let [kind, head_size, body_size, head_sum, checksum, frame_sum] =
        std::array::from_fn(|field| u32::from_le_bytes(frame.as_chunks().0[field]));
    if crc32fast::hash(&frame[..FRAME_SIZE - 4]) != frame_sum {
        return Err(Mismatch);
    } else if u64::from(head_size) + u64::from(body_size) > rest.len() as u64 {
        return Ok(None);
    }
    let head = &rest[..head_size as usize];
    if crc32fast::hash(head) != head_sum {
        return Err(Mismatch);
    }
    let start = offset + FRAME_SIZE + head.len();
    Ok(Some(Record {
        kind,
        head,
        body: Body { range: start..start + body_size as usize, record: offset, checksum },
    }))
}
