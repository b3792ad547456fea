//! What partial units and type units take from the units that use them.
//!
//! dwz moves common entries into partial units, which name no language, and some of which belong
//! only to the other programs that share the file. Type units name no compiler.

use memlens_model::Producer;
use rayon::prelude::*;

use super::Dwarf;
use super::unit::Unit;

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
        // dwz puts its partial units first.
        let is_partial =
            |unit: Unit<'_, '_>| unit.root().is_some_and(|root| root.tag() == gimli::DW_TAG_partial_unit);
        if self.supplement.is_none() && !Unit::open(self, 0).is_some_and(is_partial) {
            return;
        }
        self.has_partial_units = true;
        let roots: Vec<Root> = (0..self.units.len()).into_par_iter().map(|index| self.root(index)).collect();
        let mut reached = vec![false; roots.len()];
        for root in roots.iter().filter(|root| !root.partial) {
            let mut pending = root.imports.clone();
            while let Some(index) = pending.pop() {
                if roots[index].partial && !std::mem::replace(&mut reached[index], true) {
                    self.units[index].inherited = root.producer;
                    pending.extend(&roots[index].imports);
                }
            }
        }
        for index in self.supplement.map_or(0..0, |file| self.files[file].units.clone()) {
            self.units[index].listed = reached[index];
        }
    }

    fn root(&self, index: usize) -> Root {
        let Some(unit) = Unit::open(self, index) else { return Root::default() };
        let Some(root) = unit.root() else { return Root::default() };
        let imports = root.children().take_while(|child| child.tag() == gimli::DW_TAG_imported_unit);
        Root {
            partial: root.tag() == gimli::DW_TAG_partial_unit,
            producer: unit.producer,
            imports: imports
                .filter_map(|import| Some(import.reference(gimli::DW_AT_import)?.unit as usize))
                .collect(),
        }
    }
}

#[derive(Default)]
struct Root {
    partial: bool,
    producer: Producer,
    imports: Vec<usize>,
}
