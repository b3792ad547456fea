//! Records what the log of a sprint tells.
//!
//! The process has run on since each record, so the thread's registers are made what they were then, and
//! memory is read from the writer's copy.

use super::reporting::Taken;
use super::thread::Thread;
use super::{Flow, Session};
use crate::format::words::{self, FS_BASE};
use crate::record::translate::arena::overwritten;
use crate::record::translate::{Kind, Stored, Template};

/// What is left of a log, which is read from its end.
struct Records<'l>(&'l [u8]);

impl<'l> Records<'l> {
    #[inline]
    fn word(&mut self) -> Option<u64> {
        let (rest, word) = self.0.split_last_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    #[inline]
    fn bytes(&mut self, size: usize) -> Option<&'l [u8]> {
        self.0.split_off(self.0.len().checked_sub(size)?..)
    }

    /// Reads the rest of a record into a thread's words. Gives where it leads, and its store.
    #[inline(always)]
    fn read(&mut self, template: &Template, words: &mut words::Words) -> Option<(u64, u64, &'l [u8])> {
        let next = template.next.or_else(|| self.word())?;
        for (first, mut set) in [(64, (template.set >> 64) as u64), (0, template.set as u64)] {
            while let Some(word) = set.checked_ilog2() {
                set ^= 1 << word;
                words[first + word as usize] = self.word()?;
            }
        }
        let (address, bytes) = match template.stored {
            Stored::Nothing => return Some((next, 0, &[])),
            Stored::Bytes(size) => {
                let (address, size) = (self.word()?, usize::from(size));
                (address, &self.bytes(size.next_multiple_of(8))?[..size])
            }
            Stored::Repeated => {
                let address = self.word()?;
                let size = self.word()?.wrapping_sub(address);
                (address, self.bytes(size as usize)?)
            }
        };
        Some((next, address.wrapping_add(if template.is_thread_local { words[FS_BASE] } else { 0 }), bytes))
    }
}

impl Session<'_> {
    #[inline(never)]
    pub(super) fn drain(&mut self, thread: &mut Thread, log: &[u8], templates: &[Template]) -> Flow {
        let mut records = Records(log);
        thread.words[FS_BASE] = thread.registers.fs_base;
        while let Some(number) = records.word() {
            let template = templates.get(number as usize).ok_or_else(overwritten)?;
            if let Kind::Step | Kind::Return = template.kind {
                let pc = thread.pc();
                if template.is_watched
                    || thread.allocating.is_some()
                    || self.writer.steps() >= self.plan.max_steps
                {
                    thread.recall_registers();
                    self.watch(thread)?;
                    self.check_bounds(pc, true)?;
                }
                let (is_repeated, hidden) = (template.stored == Stored::Repeated, &self.capture.hidden);
                let source = match &template.copy {
                    Some(copy) if is_repeated || thread.veil.concerns(copy, &thread.words, hidden) => {
                        thread.veil.source(copy, is_repeated, &thread.words, hidden)
                    }
                    _ => None,
                };
                let (next, address, bytes) =
                    records.read(template, &mut thread.words).ok_or_else(overwritten)?;
                thread.registers.rip = next;
                self.report_step(
                    thread,
                    Taken { pc, set: template.set, address, bytes, source: source.as_ref() },
                );
                if template.may_leave && !self.modules.is_own(next) {
                    thread.recall_registers();
                    self.leave_own_code(thread, template.kind == Kind::Return);
                }
                continue;
            }
            let (next, address, bytes) = records.read(template, &mut thread.words).ok_or_else(overwritten)?;
            let has_allocated =
                || thread.allocating.is_some_and(|call| thread.words[words::RSP] > call.stack);
            if template.kind == Kind::Store {
                self.capture.note(address, bytes, self.writer);
            } else if template.kind == Kind::Entrance || template.is_watched || has_allocated() {
                thread.registers.rip = next;
                thread.recall_registers();
                if template.kind == Kind::Entrance {
                    self.enter_own_code(thread)
                } else {
                    self.watch(thread)
                }?;
            }
        }
        Ok(())
    }
}
