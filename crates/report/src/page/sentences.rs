//! What `asm --explain` says of each instruction.

use std::collections::BTreeMap;

use memlens_analysis::operands::Namer;
use memlens_isa::Syntax;

use super::Page;
use crate::asm::Listings;
use crate::explain::Explainer;
use crate::text::count;

/// A byte of code is explained for each so many bytes of room, of which its sentences take about three.
const ROOM_PER_BYTE: usize = 128;

/// The sentence of each instruction of a function, where one is known.
pub(crate) fn sentences<'r>(namer: &'r Namer<'r, '_>, syntax: Syntax) -> Vec<Option<String>> {
    let explainer = Explainer::new(namer, syntax);
    (0..namer.function().flow.instructions().len())
        .map(|index| Some(explainer.explain(index)?.text()))
        .collect()
}

impl Page {
    /// Adds the sentences of as many of the chosen functions as there is room for, by their addresses.
    pub fn add_sentences(&mut self, listings: &Listings) {
        let (mut explained, mut room) = (listings.chosen.to_vec(), (self.room() / ROOM_PER_BYTE) as u64);
        explained.retain(|listed| {
            let left = room.checked_sub(listed.code.end.0 - listed.code.start.0);
            room = left.unwrap_or(0);
            left.is_some()
        });
        let all = listings.functions.collect(&explained, |reader, listed| {
            let function = reader.analyse(listed)?;
            let namer =
                Namer::new(listings.globals, reader, listed, &function).with_sources(&listings.sources);
            Some((format!("{:#x}", listed.code.start.0), sentences(&namer, listings.syntax)))
        });
        self.add("sentences", &BTreeMap::from_iter(all));
        if explained.len() < listings.chosen.len() {
            let some = count(explained.len() as u64, "function");
            self.note(format!("It explains the instructions of {some}: --function NAME chooses others, and --max-size makes room."));
        }
    }
}
