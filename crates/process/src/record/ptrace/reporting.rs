//! Gives the writer a step, however it was taken, without what it shows of the environment.

use super::Session;
use super::thread::Thread;
use crate::format::words::{self, Words, XMM};
use crate::format::{Call, MAX_STORE, Origin, span};
use crate::record::observe::secrets::FILLER;
use crate::record::observe::veil::Source;

/// A step, after which a thread has its program counter and its words.
pub struct Taken<'t> {
    pub pc: u64,
    /// The words that it may have changed.
    pub set: u128,
    /// Its store.
    pub address: u64,
    pub bytes: &'t [u8],
    pub source: Option<&'t Source>,
}

impl Session<'_> {
    #[inline(always)]
    pub(super) fn report_step(&mut self, thread: &mut Thread, step: Taken) {
        thread.cause = Some(Call { step: self.writer.steps(), pc: step.pc });
        // Vectors are loaded and stored in too many ways to follow, but hold enough of a value to tell it.
        let is_part = |word: u64| self.capture.secrets.is_part(word);
        let has_part = step.set >> XMM != 0 && words::each(step.set).any(|word| is_part(thread.words[word]))
            || step.bytes.as_chunks().0.iter().any(|bytes| is_part(u64::from_le_bytes(*bytes)));
        if has_part || step.source.is_some() || step.set & thread.veil.words != 0 {
            self.report_veiled(thread, &step);
        } else {
            if !step.bytes.is_empty() {
                self.capture.hidden.remove(span(step.address, step.bytes.len() as u64));
            }
            self.write_step(thread, &step, &thread.words);
        }
        thread.forget_returned_calls();
    }

    #[inline(always)]
    fn write_step(&mut self, thread: &Thread, step: &Taken, values: &Words) {
        let store = (1..=MAX_STORE).contains(&step.bytes.len()).then_some((step.address, step.bytes));
        self.writer.step(thread.pc(), (step.set, values), store);
        if !step.bytes.is_empty() {
            self.capture.cover(step.address, self.writer);
            if store.is_none() {
                self.writer.write(Origin::Instruction, thread.cause, step.address, step.bytes);
            }
        }
    }

    #[cold]
    fn report_veiled(&mut self, thread: &mut Thread, step: &Taken) {
        let (mut set, mut shown) = (step.set, step.bytes.to_vec());
        thread.veil.update(set, &thread.words);
        if let Some(source) = step.source {
            set |= thread.veil.moved(source, &thread.words);
            if let Some(address) = source.address {
                let size = shown.len().max(source.transfer.size.into());
                self.capture.hidden.each(address, size, |offset, run| {
                    self.capture.secrets.ask_at(address + offset as u64);
                    shown.iter_mut().skip(offset).take(run.len()).for_each(|byte| *byte = FILLER);
                });
            } else {
                let hidden = shown.iter_mut().zip((0..source.transfer.size).cycle());
                hidden
                    .filter(|(_, place)| source.mask >> place & 1 != 0)
                    .for_each(|(byte, _)| *byte = FILLER);
            }
        }
        let is_part = |word: u64| self.capture.secrets.is_part(word);
        for word in words::each(set >> XMM << XMM).filter(|word| is_part(thread.words[*word])) {
            thread.veil.set(word, u8::MAX, thread.words[word]);
        }
        let pairs = step.bytes.as_chunks().0.iter().zip(shown.as_chunks_mut().0);
        pairs
            .filter(|(live, _)| is_part(u64::from_le_bytes(**live)))
            .for_each(|(_, shown)| *shown = [FILLER; 8]);
        self.capture.hidden.remove(span(step.address, shown.len() as u64));
        self.write_step(thread, &Taken { set, bytes: &shown, ..*step }, &thread.veil.cover(thread.words));
        self.capture.hide(step.address, step.bytes, &shown, self.writer);
    }
}
