//! Finds the statics that a typed name stands for.

use memlens_model::SectionId;
use rayon::prelude::*;

use super::{Extent, Static, Statics};
use crate::demangle;
use crate::names::{Pattern, Rank, best};

impl<'a> Statics<'_, 'a> {
    /// The statics that best match a name, a symbol or a glob, or else those that hold an address.
    pub fn matching(&self, pattern: &Pattern) -> Vec<&Static<'a>> {
        let rank = |each: &Static| {
            if each.symbol.as_deref() == Some(pattern.text()) {
                return Some(Rank::Exact);
            }
            if let Some((name, path)) = each.whole_names()
                && let Some(rank) = pattern.rank(name).into_iter().chain(pattern.rank(&path)).min()
            {
                return Some(rank);
            }
            // A function's static shares its plain name with any global of that name.
            let own = each.function.as_ref().and_then(|_| pattern.rank(&each.name));
            own.into_iter().chain(pattern.rank(&each.path())).min()
        };
        let named = self.list.par_iter().filter(|each| !each.is_literal());
        let found = best(named.filter_map(|each| Some((rank(each)?, each))).collect::<Vec<_>>());
        if !found.is_empty() {
            return found;
        }
        let typed = pattern.address().filter(|_| self.binary.kind.is_linked());
        // A linker script can give a static a second name that has no size, as Linux does `jiffies`.
        let label = self.labels.iter().find(|label| label.name == pattern.text()).map(|label| label.address);
        let is_there = |each: &&Static| match typed {
            Some(address) => (each.extent.address..each.extent.end()).contains(&address),
            None => label == Some(each.extent.address),
        };
        let shared =
            self.list.iter().filter(|each| !self.binary.section(each.extent.section).is_thread_local());
        shared.filter(is_there).collect()
    }

    /// The function that has this name or symbol, or else the label, whose size is 0.
    pub fn other_symbol(&self, name: &str) -> Option<Extent> {
        let own = name.rsplit("::").next().unwrap_or(name);
        let is_named = |symbol: &str| symbol.contains(own) && (symbol == name || demangle(symbol) == name);
        let function = self.functions.iter().find(|each| is_named(&each.symbol)).map(|each| each.extent);
        let label = || self.labels.iter().find(|label| is_named(&label.name));
        function.or_else(|| label().map(|label| Extent::new(label.section, label.address, 0)))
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
