//! Uses for a terminal: by function and line, and then what may have been missed.

use memlens_analysis::names::shorten_cpp;

use super::{Use, User, Uses};
use crate::Place;
use crate::asm::write_source;
use crate::text::{Style, Text, count, grouped};

/// A longer instruction pushes its own row over.
const MAX_TEXT_WIDTH: usize = 38;

impl User {
    pub(super) fn write(&self, text: &mut Text) {
        text.add(Style::Title, &crate::frame::title(&self.name, self.symbol.as_deref()))
            .in_member(self.member.as_deref())
            .end_line();
        let width = self
            .uses
            .iter()
            .map(|each| each.text.len())
            .filter(|width| *width <= MAX_TEXT_WIDTH)
            .max()
            .unwrap_or(0);
        for run in
            self.uses.chunk_by(|a, b| (&a.file, a.line, &a.called_at) == (&b.file, b.line, &b.called_at))
        {
            run[0].write_line(text);
            for each in run {
                let access = if each.memory.access == "read_write" { "change" } else { each.memory.access };
                text.pad(4)
                    .add(Style::Note, &format!("{:x}", each.address.0))
                    .pad(2)
                    .plain(&format!("{access:7}  {:width$}   ", each.text));
                each.memory.write(text);
                text.end_line();
            }
        }
        text.end_line();
    }
}

impl Use {
    fn write_line(&self, text: &mut Text) {
        let Some((file, line)) = self.file.clone().zip(self.line) else { return };
        text.pad(2).add(Style::Note, &Place { file, line }.short());
        if let Some(function) = &self.inlined {
            text.add(Style::Note, " in ").add(Style::Plain, &shorten_cpp(function));
        }
        if let Some(call) = &self.called_at {
            text.add(Style::Note, ", inlined at ").add(Style::Note, &call.short());
        }
        if let Some(source) = &self.source {
            write_source(text.add(Style::Note, " | "), source);
        }
        text.end_line();
    }
}

impl Uses {
    pub(super) fn write_summary(&self, text: &mut Text) {
        let times = if self.addresses == 1 { "once".into() } else { count(self.addresses, "time") };
        let addresses = format!("its address taken {times}");
        let found = match self.reads + self.writes + self.addresses {
            0 => ": no use was found.".to_owned(),
            _ if self.addresses == 0 => {
                format!(": {} and {}.", count(self.reads, "read"), count(self.writes, "write"))
            }
            _ => {
                format!(": {}, {}, and {addresses}.", count(self.reads, "read"), count(self.writes, "write"))
            }
        };
        text.add(Style::Title, &self.name).line(Style::Plain, &found);
        let (untyped, all) = (grouped(self.untyped), grouped(self.accesses));
        match self.untyped {
            0 => text.line(Style::Note, &format!("Of the accesses outside stack frames, all {all} were typed.")),
            _ => text.line(Style::Warning, &format!("Of the accesses outside stack frames, {untyped} of {all} could not be typed, and may be uses too.")),
        };
        if self.addresses > 0 && self.through_plain_pointers > 0 {
            let plain = grouped(self.through_plain_pointers);
            text.line(Style::Warning, &format!("Its address is taken, so the {plain} through pointers to plain values may reach it as well."));
        }
        if self.folded > 0 {
            let folded = count(self.folded, "function");
            text.line(Style::Warning, &format!("Shared code was read under one function's types only, so uses may be missing from {folded} folded into another."));
        }
        text.line(Style::Note, "What memcpy or another file's code does with it is not seen.");
    }
}
