//! Ruling out the units that cannot hold a name, without reading their entries.
//!
//! A unit that has a name holds either its letters or its offset in a table of strings, and
//! searching for those bytes is many times quicker than a walk.

use gimli::{Reader, Section};
use memchr::memmem::Finder;

use super::{Dwarf, UnitSlot};

/// With more byte strings to look for than this, walking is as quick.
const MAX_NEEDLES: usize = 12;

pub struct Sieve {
    needles: Vec<Finder<'static>>,
}

impl Sieve {
    /// None where names are reached through an index or another unit, or the words are too common.
    pub fn new(dwarf: &Dwarf<'_>, words: &[&str]) -> Option<Self> {
        let [file] = &dwarf.files[..] else { return None };
        if !file.sections.debug_str_offsets.reader().is_empty() || dwarf.has_partial_units {
            return None;
        }
        let tables = [file.sections.debug_str.reader(), file.sections.debug_line_str.reader()];
        let offsets = words.iter().flat_map(|word| {
            tables.into_iter().flat_map(move |strings| {
                let ends_there =
                    move |offset: &usize| matches!(strings.get(offset + word.len()), Some(0 | b'<'));
                memchr::memmem::find_iter(strings.slice(), word.as_bytes()).filter(ends_there)
            })
        });
        // The low half of a 64-bit offset reads the same as a 32-bit one.
        let references = offsets.map(|offset| dwarf.target.endian.bytes(offset as u128, 4));
        let needles =
            words.iter().map(|word| word.as_bytes().to_vec()).chain(references).take(MAX_NEEDLES + 1);
        let needles: Vec<_> = needles.map(|needle| Finder::new(&needle).into_owned()).collect();
        (needles.len() <= MAX_NEEDLES).then_some(Self { needles })
    }

    pub fn passes<'s>(&self, dwarf: &Dwarf<'s>, slot: &UnitSlot<'s>) -> bool {
        self.needles.iter().any(|needle| needle.find(dwarf.bytes_of(slot)).is_some())
    }
}
