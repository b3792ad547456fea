//! Finds the statics that a typed name stands for.

use memlens_model::{Address, SectionId};
use rayon::prelude::*;

use super::{Static, Statics};
use crate::names::{Pattern, Rank, best};

impl<'a> Statics<'_, 'a> {
    /// The statics that best match a name, a symbol or a glob, or else those that hold an address.
    pub fn matching(&self, pattern: &Pattern) -> Vec<&Static<'a>> {
        let rank = |each: &Static| {
            if each.symbol.as_deref() == Some(pattern.text()) {
                return Some(Rank::Exact);
            }
            // A function's static shares its plain name with any global of that name.
            let own = each.function.as_ref().and_then(|_| pattern.rank(&each.name));
            own.into_iter().chain(pattern.rank(&each.path())).min()
        };
        let named = self.list.par_iter().filter(|each| !each.is_literal());
        let found = best(named.filter_map(|each| Some((rank(each)?, each))).collect::<Vec<_>>());
        let address =
            pattern.text().strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        match address.filter(|_| found.is_empty() && self.binary.kind.is_linked()).map(Address) {
            Some(address) => {
                let holds = |each: &&Static| (each.extent.address..each.extent.end()).contains(&address);
                self.list
                    .iter()
                    .filter(holds)
                    .filter(|each| !self.binary.section(each.extent.section).is_thread_local())
                    .collect()
            }
            None => found,
        }
    }

    /// The sections that have a name, or match a glob that starts with a dot.
    pub fn sections_named(&self, pattern: &Pattern) -> Vec<SectionId> {
        let is_named = |name: &str| {
            name == pattern.text()
                || pattern.text().starts_with('.') && pattern.rank(name) == Some(Rank::Glob)
        };
        self.binary.each_section().filter(|(_, section)| is_named(&section.name)).map(|(id, _)| id).collect()
    }
}
