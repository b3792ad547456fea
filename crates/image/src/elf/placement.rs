//! Does for an object the part of a linker's work that gives each symbol a value.
//!
//! Loaded sections are laid out one after another: the thread-local ones first, as one block, and
//! the common symbols last. Sections of debug info that share a name are joined in file order.

use std::collections::HashMap;
use std::ops::Range;

use object::elf;

use super::tables::{Home, RawSymbol};
use super::{Elf, SectionHeader};
use crate::placement::{GAP, OBJECT_BASE, aligned};

#[derive(Clone)]
pub(super) struct Placement {
    /// For each section that is not loaded, its offset among those of its name.
    joined_at: Vec<u64>,
    /// For each section, the tables that relocate it.
    pub(super) relocated_by: HashMap<usize, Vec<usize>>,
    /// The address of each common symbol, by index.
    commons: HashMap<usize, u64>,
    /// The addresses that the common symbols take, if there are any.
    pub(super) common_range: Option<Range<u64>>,
}

/// Gives an object's loaded sections their addresses.
pub(super) fn lay_out(sections: &mut [SectionHeader]) {
    let mut next = OBJECT_BASE;
    for thread_local in [true, false] {
        for section in sections.iter_mut().filter(|s| s.is_loaded() && s.is_thread_local() == thread_local) {
            section.address = aligned(next, section.align);
            next = section.address.saturating_add(section.size).saturating_add(GAP);
        }
    }
}

impl Elf<'_> {
    pub(super) fn placement(&self) -> &Placement {
        self.placement.get_or_init(|| {
            let mut relocated_by = HashMap::<_, Vec<_>>::new();
            for (index, table) in self.sections.iter().enumerate() {
                if matches!(table.kind, elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL) {
                    relocated_by.entry(table.info).or_default().push(index);
                }
            }
            let (commons, range) = self.place_commons();
            let common_range = (!commons.is_empty()).then_some(range);
            Placement { joined_at: self.join_namesakes(), relocated_by, commons, common_range }
        })
    }

    fn join_namesakes(&self) -> Vec<u64> {
        let mut ends = HashMap::<_, u64>::new();
        let place = |section| {
            let Some(key) = self.debug_name(section) else { return 0 };
            let end = ends.entry(key).or_default();
            let size = self.stored(section).map_or(0, |stored| stored.size as u64);
            std::mem::replace(end, end.saturating_add(size))
        };
        self.sections.iter().map(place).collect()
    }

    fn place_commons(&self) -> (HashMap<usize, u64>, Range<u64>) {
        let Ok(symbols) = self.symbol_table(elf::SHT_SYMTAB) else { return Default::default() };
        let ends = self.sections.iter().filter(|s| s.is_loaded()).map(|s| s.address.saturating_add(s.size));
        let start = aligned(ends.max().unwrap_or(OBJECT_BASE).saturating_add(GAP), OBJECT_BASE);
        let mut next = start;
        let commons = symbols.iter().enumerate().filter(|(_, symbol)| symbol.home == Home::Common);
        let place = |(index, symbol): (usize, RawSymbol)| {
            // A common symbol's value is its alignment.
            let address = aligned(next, symbol.value);
            next = address.saturating_add(symbol.size);
            (index, address)
        };
        (commons.map(place).collect(), start..next)
    }

    /// What an object's symbol stands for in a relocation: an address, or an offset in the
    /// thread-local block or in a section of debug info. An undefined symbol has no value.
    pub(super) fn placed_value(&self, index: usize, symbol: &RawSymbol) -> Option<u64> {
        let start = match symbol.home {
            Home::Undefined => return None,
            Home::Common => return self.placement().commons.get(&index).copied(),
            Home::Absolute => 0,
            Home::Section(home) => match self.sections.get(home)? {
                section if !section.is_loaded() => self.placement().joined_at[home],
                section if section.is_thread_local() => section.address - OBJECT_BASE,
                section => section.address,
            },
        };
        Some(start.wrapping_add(symbol.value))
    }
}
