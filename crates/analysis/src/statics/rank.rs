//! What matters most, for a summary.

use std::cmp::Reverse;

use memlens_model::{Role, Section, SectionId};

use super::{Static, Statics};
use crate::ownership::Owner;

impl<'a> Statics<'_, 'a> {
    /// About `top` of the largest variables, as two lists. The first has the program's own, and is
    /// empty unless those of libraries would crowd them out, as Rust's always do.
    pub fn largest(&self, top: usize) -> (Vec<&Static<'a>>, Vec<&Static<'a>>) {
        let mut ranked: Vec<_> =
            self.list.iter().filter(|each| !each.is_literal() && each.extent.cost > 0).collect();
        ranked.sort_by_key(|each| Reverse(each.extent.cost));
        let is_own = |each: &&Static| {
            each.declared.as_ref().is_some_and(|line| Owner::of_file(&line.file) == Owner::Own)
        };
        let own: Vec<_> = ranked.iter().copied().filter(is_own).take(top - top / 3).collect();
        let holds_its_own = ranked.iter().copied().take(top).filter(is_own).count() >= own.len().min(top / 2);
        if own.is_empty() || holds_its_own && !self.has_rust {
            ranked.truncate(top);
            return (Vec::new(), ranked);
        }
        let others = ranked.into_iter().filter(|each| !is_own(each)).take(top - own.len()).collect();
        (own, others)
    }

    /// Whether the toolchain adds a static to every program.
    pub fn is_from_start_up(&self, each: &Static) -> bool {
        const NAMES: [&str; 5] = ["_IO_stdin_used", "__dso_handle", "DW.ref.", "__TMC_", "__stack_chk_guard"];
        is_for_tools(self.binary.section(each.extent.section).role)
            || each.unit.is_some_and(|file| file.starts_with("crt") || file.starts_with("Scrt"))
            || NAMES.iter().any(|name| each.name.starts_with(name))
    }

    /// The sections that hold what a programmer wrote, unlike those of the tools and the tiny ones of start-up code.
    pub fn main_sections(&self) -> Vec<SectionId> {
        let code = self.binary.sections.iter().filter(|section| section.role == Role::Code);
        let most_code = code.map(|section| section.size).max().unwrap_or(0);
        let is_main = |section: &Section| match section.role {
            Role::Code => section.size > most_code / 8 || !self.binary.kind.is_linked(),
            role => !is_for_tools(role),
        };
        self.binary
            .each_section()
            .filter(|(_, section)| section.size > 0 && is_main(section))
            .map(|(id, _)| id)
            .collect()
    }
}

fn is_for_tools(role: Role) -> bool {
    use Role::{AddressTable, Constructors, Linking, Notes, Stubs, Unwinding};
    matches!(role, Constructors | AddressTable | Stubs | Unwinding | Linking | Notes)
}
