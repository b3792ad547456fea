//! What a library has written, as far as a log tells, before it is due to be recorded.
//!
//! The notes are compared with the writer's copy only then. So the recording has the same net changes as if the
//! process's own memory had been.

use std::ops::Range;

use super::{Capture, PIECE_SIZE};
use crate::format::{by_page, span};
use crate::record::observe::memory::{LiveMemory, Peek};
use crate::record::observe::ranges::within;
use crate::writer::{Shadow, Writer};

/// The process's memory at the point that the recording has come to.
pub struct View<'v> {
    capture: &'v Capture,
    copy: &'v Shadow,
    memory: &'v LiveMemory,
}

impl Peek for View<'_> {
    fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b mut [u8] {
        let known = within(&self.capture.recorded, &span(address, buffer.len() as u64)).next();
        match known.filter(|known| self.capture.is_behind && known.start == address) {
            Some(known) => {
                self.capture.recall(self.copy, address, &mut buffer[..(known.end - address) as usize])
            }
            None => self.memory.read(address, buffer),
        }
    }
}

impl Capture {
    pub fn view<'v>(&'v self, writer: &'v Writer, memory: &'v LiveMemory) -> View<'v> {
        View { capture: self, copy: writer.memory(), memory }
    }

    /// Fills `bytes` with what the process had at `address`, as far as the writer's copy and the notes tell.
    pub(super) fn recall<'b>(&self, copy: &Shadow, address: u64, bytes: &'b mut [u8]) -> &'b mut [u8] {
        for (number, within, part) in by_page(address, bytes.len()) {
            bytes[part].copy_from_slice(&copy.page(number)[within]);
        }
        self.hidden.apply(address, bytes);
        self.noted.apply(address, bytes);
        bytes
    }

    /// Whether the writer has all that has been noted.
    pub fn is_settled(&self) -> bool {
        self.noted.is_empty()
    }

    /// Notes a library's store.
    #[inline]
    pub fn note(&mut self, address: u64, bytes: &[u8], writer: &mut Writer) {
        self.cover(address, writer);
        self.noted.write(address, bytes);
    }

    /// Notes what some bytes of the process now hold.
    pub fn note_live(&mut self, range: &Range<u64>, memory: &LiveMemory, writer: &Writer) {
        for start in range.clone().step_by(PIECE_SIZE as usize) {
            let live = memory.read(start, &mut self.buffer[..PIECE_SIZE.min(range.end - start) as usize]);
            for (number, within, part) in by_page(start, live.len()) {
                let is_overlaid = self.noted.has_page(number) || self.hidden.has_page(number);
                if is_overlaid || writer.memory().page(number)[within] != live[part.clone()] {
                    self.noted.write(start + part.start as u64, &live[part]);
                }
            }
        }
    }
}
