//! Arrays, and the strings that arrays of characters hold.

use memlens_model::{Language, TypeId, TypeKind};

use super::scalar::is_character;
use super::{Span, Writer, is_text, quote};
use crate::Types;

/// From this many equal elements on, they are written once with a count.
const MIN_RUN: u64 = 5;

/// Bytes that are not declared as characters must spell this much text to be shown as text.
const MIN_TEXT: usize = 4;

/// The largest element that is compared with its neighbours, unless it is zero.
const MAX_COMPARED: u64 = 256;

impl Writer<'_> {
    pub(super) fn array(&mut self, types: &Types, element: TypeId, count: Option<u64>, span: Span) {
        let Some(stride) = types.size(element) else { return self.untyped(span) };
        let count = count.filter(|&count| count > 0).unwrap_or(span.size.checked_div(stride).unwrap_or(0));
        let span = span.part(0, count.saturating_mul(stride));
        if self.string(types, element, stride, span) {
            return;
        }
        let is_rust = types.get(element).producer.language == Language::Rust;
        self.push(if is_rust { "[" } else { "{" });
        let mut index = 0;
        while index < count && self.next_item(index == 0, ", ") {
            let offset = index.saturating_mul(stride);
            let run = self.run_length(span.part(offset, span.size - offset), stride).min(count - index);
            self.value(types, element, span.part(offset, stride));
            if run >= MIN_RUN {
                self.write(format_args!(" × {run}"));
            }
            index += if run >= MIN_RUN { run } else { 1 };
        }
        self.push(if is_rust { "]" } else { "}" });
    }

    /// How many elements from the start of `rest` are equal.
    fn run_length(&mut self, rest: Span, stride: u64) -> u64 {
        let Some(zeros) = self.leading_zeros(rest).checked_div(stride) else { return u64::MAX };
        let first = (zeros == 0 && stride <= MAX_COMPARED).then(|| self.read(rest.part(0, stride)));
        let Some(first) = first.flatten() else { return zeros.max(self.leading_unknown(rest) / stride) };
        let mut next = first.clone();
        let limit = rest.size.min(self.scan_left) / stride;
        let is_same = |index: &u64| {
            self.decoder.memory.read(rest.address.wrapping_add(index * stride), &mut next) && next == first
        };
        let run = 1 + (1..limit).take_while(is_same).count() as u64;
        self.scan_left = self.scan_left.saturating_sub(run * stride.max(16));
        run
    }

    /// How many of the first bytes are unknown.
    fn leading_unknown(&mut self, span: Span) -> u64 {
        /// What a read of one byte costs, in bytes compared.
        const COST: u64 = 64;
        let is_unknown = |offset: &u64| self.number(span.part(*offset, 1)).is_none();
        let count = (0..span.size.min(self.scan_left / COST)).take_while(is_unknown).count() as u64;
        self.scan_left -= count * COST;
        count
    }

    /// Writes an array as a string, if it holds one.
    fn string(&mut self, types: &Types, element: TypeId, stride: u64, span: Span) -> bool {
        if !matches!(types.peel(element).1.kind, TypeKind::Scalar(_)) || !matches!(stride, 1 | 2 | 4) {
            return false;
        }
        let is_rust = types.get(element).producer.language == Language::Rust;
        let declared = !is_rust && is_character(types, element);
        if !declared && stride > 1 {
            return false;
        }
        let shown = span.size.min((self.room() as u64 + 8) * stride);
        let Some(mut bytes) = self.read(span.part(0, shown)) else {
            return declared && stride == 1 && self.text_at_start(span.part(0, shown));
        };
        if stride > 1 {
            bytes = self.widen(&bytes, stride);
        }
        if self.is_zero(span.part(shown, span.size - shown)) {
            bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        }
        let mostly_text =
            bytes.iter().filter(|byte| byte.is_ascii_control()).count() <= bytes.len().div_ceil(4);
        let is_string = match declared {
            true => !bytes.is_empty() && (is_text(&bytes) || mostly_text && bytes.len() >= MIN_TEXT),
            // Tables of small numbers are often printable by chance, but seldom mostly letters.
            false => {
                let letters = bytes.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
                bytes.len() >= MIN_TEXT
                    && is_text(&bytes)
                    && letters * 2 > bytes.len()
                    && bytes[1..] != bytes[..bytes.len() - 1]
            }
        };
        if is_string {
            self.push(if is_rust { "b" } else { "" });
            self.quote(&bytes);
        }
        is_string || declared && stride == 1 && self.text_at_start(span.part(0, shown))
    }

    /// Writes the text that a buffer starts with, where stale or unknown bytes follow it.
    fn text_at_start(&mut self, span: Span) -> bool {
        let byte = |offset| self.number(span.part(offset, 1)).map(|byte| byte as u8);
        let text: Vec<_> = (0..span.size).map_while(byte).take_while(|&byte| byte != 0).collect();
        let is_ended = byte(text.len() as u64).is_some();
        let is_string = !text.is_empty() && is_text(&text);
        if is_string {
            self.quote(&text);
            self.push(if is_ended { "" } else { "?" });
        }
        is_string
    }

    /// UTF-16 or UTF-32, as UTF-8.
    pub(super) fn widen(&self, bytes: &[u8], stride: u64) -> Vec<u8> {
        super::to_utf8(bytes, stride as usize, self.decoder.target.endian)
    }

    pub(super) fn quote(&mut self, bytes: &[u8]) {
        let room = self.room();
        quote(&mut self.out, bytes, room + 4);
    }
}
