//! One thread's view of the DWARF: the units that it has opened, and the ways between entries.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use gimli::DwAt;
use memlens_model::{MAX_NESTING, TOO_DEEP, Variable};

use super::Dwarf;
use super::entry::{Die, Entry};
use super::unit::Unit;

/// Opens units on demand and keeps them until it is dropped.
pub struct Session<'d, 's> {
    pub dwarf: &'d Dwarf<'s>,
    units: elsa::FrozenMap<usize, Box<Option<Unit<'d, 's>>>, RandomState>,
    /// The qualified names of the scopes met so far.
    pub scope_names: RefCell<HashMap<Die, Rc<str>>>,
    /// The names that have been put together from template arguments; none for one that is refused.
    pub template_names: RefCell<HashMap<Die, Option<Rc<str>>>>,
    /// A copy of each abstract variable that has been met, without its pieces.
    pub inlined_variables: RefCell<HashMap<Die, Variable<'s>>>,
    depth: Cell<usize>,
}

impl<'d, 's> Session<'d, 's> {
    pub fn new(dwarf: &'d Dwarf<'s>) -> Self {
        Self {
            dwarf,
            units: elsa::FrozenMap::default(),
            scope_names: RefCell::default(),
            template_names: RefCell::default(),
            inlined_variables: RefCell::default(),
            depth: Cell::new(0),
        }
    }

    pub fn unit(&self, index: usize) -> Option<&Unit<'d, 's>> {
        let open = || self.units.insert(index, Box::new(Unit::open(self.dwarf, index)));
        self.units.get(&index).unwrap_or_else(open).as_ref()
    }

    pub fn entry(&self, die: Die) -> Option<Entry<'_, 's>> {
        self.unit(die.unit as usize)?.entry(die.offset)
    }

    /// The entry at `die`, which is most often in the unit of `near`.
    #[inline(always)]
    pub fn entry_near<'u>(&'u self, near: &Entry<'u, 's>, die: Die) -> Option<Entry<'u, 's>> {
        if die.unit == near.unit.index { near.unit.entry(die.offset) } else { self.entry(die) }
    }

    /// The entry that an attribute refers to.
    #[inline(always)]
    pub fn follow<'u>(&'u self, entry: &Entry<'u, 's>, name: DwAt) -> Option<Entry<'u, 's>> {
        self.entry_near(entry, entry.reference(name)?)
    }

    /// An entry, then the abstract entries and declarations that it completes.
    pub fn origins<'u>(&'u self, entry: Entry<'u, 's>) -> impl Iterator<Item = Entry<'u, 's>> + Clone {
        let origin = |entry: &Entry<'u, 's>| {
            self.follow(entry, gimli::DW_AT_abstract_origin)
                .or_else(|| self.follow(entry, gimli::DW_AT_specification))
        };
        std::iter::successors(Some(entry), origin).take(8)
    }

    /// A type's entry; a stub that holds only a signature gives way to its type unit's.
    #[inline(always)]
    pub fn defining<'u>(&'u self, entry: Entry<'u, 's>) -> Entry<'u, 's> {
        self.follow(&entry, gimli::DW_AT_signature).unwrap_or(entry)
    }

    /// Runs one step of a recursion through references, which only damage makes endless.
    #[inline(always)]
    pub fn nested<T>(&self, entry: &Entry<'_, 's>, step: impl FnOnce() -> T) -> Option<T> {
        if self.depth.get() >= MAX_NESTING {
            entry.unit.refuse(entry.offset, TOO_DEEP);
            return None;
        }
        self.depth.set(self.depth.get() + 1);
        let result = step();
        self.depth.set(self.depth.get() - 1);
        Some(result)
    }
}
