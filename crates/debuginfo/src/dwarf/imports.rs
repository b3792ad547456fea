//! What partial units and type units take from the units that use them.
//!
//! dwz moves common entries into partial units, which name no language, and some of which belong
//! only to the other programs that share the file. Type units name no compiler.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashSet;
use gimli::Section;
use memlens_model::Producer;
use rayon::prelude::*;

use super::entry::{Die, Entry, Step, is_record};
use super::session::Session;
use super::unit::Unit;
use super::{Dwarf, File};

impl Dwarf<'_> {
    pub(super) fn follow_imports(&mut self) {
        if !self.signatures.is_empty() {
            let compiled = |index| Unit::open(self, index).filter(|unit| !unit.is_type_unit());
            let listed = (0..self.units.len()).filter(|&index| self.units[index].listed);
            let compiler =
                listed.filter_map(compiled).map(|unit| unit.producer.compiler).next().unwrap_or_default();
            for die in self.signatures.values() {
                self.units[die.unit as usize].inherited.compiler = compiler;
            }
        }
        if self.may_have_partial_units() {
            self.place_partial_units();
        }
    }

    /// Before DWARF 5 only a unit's root says that it is partial, and opening every unit would cost too much.
    fn may_have_partial_units(&self) -> bool {
        const IMPORT: [u8; 3] = [gimli::DW_TAG_imported_unit.0 as u8, 0, gimli::DW_AT_import.0 as u8];
        let abbreviates_import = |file: &File<'_>| {
            memchr::memmem::find(file.sections.debug_abbrev.reader().slice(), &IMPORT).is_some()
        };
        self.supplement.is_some()
            || self.units.iter().any(|slot| slot.header.type_() == gimli::UnitType::Partial)
            || self.files.iter().any(abbreviates_import)
    }

    fn place_partial_units(&mut self) {
        let shared = self.supplement.map_or(0..0, |file| self.files[file].units.clone());
        let mut roots = self.roots(leading_imports);
        let mut reached = self.reach(&roots);
        // dwz puts imports first, so its output needs no walk, unless it has forgotten them.
        let is_from_dwz = self.holders.iter().all(|holder| holder.image.has_section(".gnu_debugaltlink"))
            && reached[shared.clone()].contains(&true);
        let is_lost = |index| !(reached[index] || is_from_dwz && shared.contains(&index));
        if (0..roots.len()).any(|index| roots[index].partial && is_lost(index)) {
            roots = self.roots(all_uses);
            reached = self.reach(&roots);
        }
        self.has_partial_units = self.supplement.is_some() || roots.iter().any(|root| root.partial);
        shared.for_each(|index| self.units[index].listed = reached[index]);
        for (index, root) in roots.iter().enumerate() {
            let used = root.uses.iter().map(|each| each.unit);
            self.units[index].partial_units = used.filter(|&unit| roots[unit].partial).collect();
        }
    }

    fn roots(&self, uses: fn(Entry<'_, '_>) -> Vec<Use>) -> Vec<Root> {
        let read = |index| {
            let unit = Unit::open(self, index)?;
            let root = unit.root()?;
            let partial = root.tag() == gimli::DW_TAG_partial_unit;
            Some(Root { partial, producer: unit.producer, uses: uses(root) })
        };
        (0..self.units.len()).into_par_iter().map(|index| read(index).unwrap_or_default()).collect()
    }

    /// Gives each partial unit the producer and the scope of its first use, and says which have one.
    fn reach(&mut self, roots: &[Root]) -> Vec<bool> {
        let mut reached = vec![false; roots.len()];
        for root in roots.iter().filter(|root| !root.partial) {
            let mut pending = VecDeque::from(root.uses.clone());
            while let Some(Use { unit, scope, .. }) = pending.pop_front() {
                if roots[unit].partial && !std::mem::replace(&mut reached[unit], true) {
                    (self.units[unit].inherited, self.units[unit].importer) = (root.producer, scope);
                    for inner in &roots[unit].uses {
                        match inner.is_import {
                            true => pending.push_front(Use { scope: inner.scope.or(scope), ..*inner }),
                            false => pending.push_back(*inner),
                        }
                    }
                }
            }
        }
        reached
    }
}

impl<'d, 's> Session<'d, 's> {
    /// The partial units that a unit uses, directly or through others.
    pub fn partial_units(&self, unit: &Unit<'_, 's>) -> Vec<&Unit<'d, 's>> {
        let (mut pending, mut seen, mut found) =
            (unit.slot.partial_units.clone(), HashSet::default(), Vec::new());
        while let Some(index) = pending.pop() {
            if seen.insert(index) {
                pending.extend(&self.dwarf.units[index].partial_units);
                found.extend(self.unit(index));
            }
        }
        found
    }
}

#[derive(Default)]
struct Root {
    partial: bool,
    producer: Producer,
    /// The imports come first.
    uses: Vec<Use>,
}

/// An import of another unit, or else a reference into it.
#[derive(Clone, Copy)]
struct Use {
    unit: usize,
    is_import: bool,
    /// The namespace, record or function that the import stands in.
    scope: Option<Die>,
}

fn import(entry: &Entry<'_, '_>, scope: Option<Die>) -> Option<Use> {
    let root =
        (entry.tag() == gimli::DW_TAG_imported_unit).then(|| entry.reference(gimli::DW_AT_import))??;
    Some(Use { unit: root.unit as usize, is_import: true, scope })
}

fn leading_imports(root: Entry<'_, '_>) -> Vec<Use> {
    root.children().map_while(|child| import(&child, None)).collect()
}

/// dwz 0.15 refers to some shared units that it does not import.
fn all_uses(root: Entry<'_, '_>) -> Vec<Use> {
    let (mut imports, mut referred) = (Vec::new(), BTreeSet::new());
    let (mut scopes, mut offset) = (Vec::from_iter(root.has_children().then_some(None)), root.end);
    while let Some(&scope) = scopes.last() {
        offset = match Step::at(root.unit, offset) {
            Step::Stop => break,
            Step::Close(next) => {
                scopes.pop();
                next
            }
            Step::Entry(entry) => {
                imports.extend(import(&entry, scope));
                let links = [gimli::DW_AT_type, gimli::DW_AT_specification, gimli::DW_AT_abstract_origin];
                let units = links.into_iter().filter_map(|name| Some(entry.reference(name)?.unit));
                referred.extend(units.filter(|unit| *unit != root.unit.index));
                let is_scope = is_record(entry.tag())
                    || matches!(entry.tag(), gimli::DW_TAG_namespace | gimli::DW_TAG_subprogram);
                scopes.extend(entry.has_children().then(|| if is_scope { Some(entry.die()) } else { scope }));
                entry.end
            }
        };
    }
    imports.extend(referred.into_iter().map(|unit| Use {
        unit: unit as usize,
        is_import: false,
        scope: None,
    }));
    imports
}
