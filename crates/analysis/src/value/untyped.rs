//! Bytes whose type is not known.

use memlens_model::Platform;

use super::{Slot, Span, Writer, is_text};

/// How many words are looked at to tell a table of addresses, such as a vtable.
const WORDS_SAMPLED: u64 = 8;

impl Writer<'_> {
    pub(super) fn untyped(&mut self, span: Span) {
        let word = self.short_address(span).unwrap_or(self.decoder.target.pointer_size.into());
        let words = if span.size.is_multiple_of(word) { span.size / word } else { 0 };
        let word_at = |index: u64| span.part(index * word, word);
        if span.size > word && self.is_zero(span) {
            return self.write(format_args!("00 × {}", span.size));
        }
        if (0..words.min(WORDS_SAMPLED)).any(|index| self.holds_address(word_at(index))) {
            self.push(if words > 1 { "{" } else { "" });
            for index in 0..words {
                if !self.next_item(index == 0, ", ") {
                    break;
                }
                self.untyped_word(word_at(index));
            }
            return self.push(if words > 1 { "}" } else { "" });
        }
        let start = self.read(span.part(0, span.size.min(self.room() as u64 + 8))).unwrap_or_default();
        let text = start.strip_suffix(b"\0").unwrap_or(&start);
        // A shorter one could as well be a number.
        let text = if is_text(text) {
            text
        } else {
            text.split(|&byte| byte == 0).next().filter(|first| first.len() > 8).unwrap_or_default()
        };
        if text.len() > 4 && is_text(text) {
            self.quote(text);
            self.push(if text.len() + 1 < start.len() { "…" } else { "" });
        } else {
            self.hex(span);
        }
    }

    /// Whether a word is relocated or, where nothing is, holds exactly the address of something.
    pub(super) fn holds_address(&self, word: Span) -> bool {
        let places = self.decoder.places;
        match places.slot(word.address) {
            Slot::Address | Slot::Import(..) => true,
            Slot::Number => false,
            Slot::Either => self.number(word).is_some_and(|number| {
                let address = number as u64;
                address >= super::pointer::SMALL
                    && places.object_at(address).is_some_and(|o| o.address == address)
            }),
        }
    }

    pub(super) fn untyped_word(&mut self, word: Span) {
        match self.short_address(word) {
            _ if !self.holds_address(word) => {}
            Some(size) if size != word.size => {}
            // That is all that Windows stores in less than a pointer.
            Some(_) if self.decoder.target.platform == Platform::Windows => {
                self.push("rva(");
                self.address(None, word);
                return self.push(")");
            }
            _ => return self.address(None, word),
        }
        match self.final_number(word) {
            Some(number @ 0..10) => self.write(format_args!("{number}")),
            Some(number) => self.write(format_args!("{number:#x}")),
            None => self.push("?"),
        }
    }

    /// The size of the addresses that a linker will put into some bytes, if all are shorter than a pointer.
    fn short_address(&self, span: Span) -> Option<u64> {
        let widest = self.decoder.places.unlinked(span.address, span.size);
        widest.filter(|size| (1..self.decoder.target.pointer_size.into()).contains(size))
    }

    /// A number that does not depend on where the file is linked.
    fn final_number(&self, span: Span) -> Option<u128> {
        self.number(span).filter(|_| self.decoder.places.unlinked(span.address, span.size).is_none())
    }

    /// Bytes in memory order.
    pub(super) fn hex(&mut self, span: Span) {
        for offset in 0..span.size {
            if !self.next_item(offset == 0, " ") {
                break;
            }
            match self.final_number(span.part(offset, 1)) {
                Some(byte) => self.write(format_args!("{byte:02x}")),
                None => self.push("??"),
            }
        }
    }
}
