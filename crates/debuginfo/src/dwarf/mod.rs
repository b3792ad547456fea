//! DWARF 2 to 5.
//!
//! Loading reads only unit headers. A [`Session`](session::Session) opens units as one thread needs
//! them; a scan gives each unit a session of its own, so that memory does not grow with the program.

mod abbreviations;
mod arithmetic;
mod arrays;
mod catalog;
mod classes;
mod constants;
mod crates;
mod entry;
mod evaluate;
mod files;
mod fingerprint;
mod functions;
mod imports;
mod lines;
mod load;
mod locations;
mod lookup;
mod names;
mod noted;
mod outline;
mod parts;
mod places;
mod ranges;
mod records;
mod scopes;
mod session;
mod sieve;
mod split;
mod statics;
mod types;
mod unit;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use gimli::{EndianSlice, RunTimeEndian};
use memlens_image::Image;
use memlens_model::{
    Address, Crate, DebugInfo, FunctionEntry, FunctionId, Name, Problem, Producer, StaticVariable, Target,
    TypeEntry, TypeId, TypeQuery, TypeReader, UnitId,
};
use rayon::prelude::*;

use self::abbreviations::Shapes;
use self::entry::Die;
pub use self::evaluate::in_unwind_table;
pub use self::load::slice_of;
use self::noted::Noted;
use self::outline::Outline;
use self::places::Holder;
use self::session::Session;
use self::unit::Unit;

pub type Slice<'s> = EndianSlice<'s, RunTimeEndian>;

/// Whether the image itself holds DWARF.
pub fn is_in(image: &Image<'_>) -> bool {
    image.has_section(".debug_info") || image.has_section(".debug_info.dwo")
}

/// The DWARF of one program, with its companion files.
pub struct Dwarf<'s> {
    target: Target,
    program: Image<'s>,
    holders: Vec<Holder<'s>>,
    threads: OnceLock<places::Threads<'s>>,
    files: Vec<File<'s>>,
    units: Vec<UnitSlot<'s>>,
    /// The index in `files` of dwz's shared file.
    supplement: Option<usize>,
    has_partial_units: bool,
    signatures: HashMap<u64, Die>,
    definitions: OnceLock<Vec<TypeEntry>>,
    definitions_by_name: OnceLock<HashMap<String, Option<TypeId>>>,
    problems: Mutex<BTreeSet<Problem>>,
}

/// One set of sections: the program's, a `.dwo` file's, or one unit's share of a package.
struct File<'s> {
    sections: gimli::Dwarf<Slice<'s>>,
    /// The index in `holders` of the file that it came from, or that led to it.
    holder: usize,
    /// The units of its `.debug_info`, in offset order.
    units: Range<usize>,
    /// Whether a linker merged equal strings, so that an offset can stand for its text.
    merged_strings: bool,
    /// The compiler's folder for each line table, by the table's offset.
    folders: OnceLock<HashMap<usize, Slice<'s>>>,
}

/// What is kept of a unit while no session has it open.
struct UnitSlot<'s> {
    file: usize,
    header: gimli::UnitHeader<Slice<'s>, usize>,
    /// Present where units share abbreviations, which are then parsed once.
    shared_shapes: Option<Arc<OnceLock<gimli::Result<Arc<Shapes>>>>>,
    /// For a split unit, the unit in the program that points at it.
    skeleton: Option<usize>,
    /// Stands in where a partial or type unit does not name its language or compiler.
    inherited: Producer,
    /// For a partial unit, the namespace, record or function that imports it.
    importer: Option<Die>,
    /// The partial units that it uses directly.
    partial_units: Vec<usize>,
    /// False for a second copy of a type unit, and for another program's part of a shared file.
    listed: bool,
    outline: OnceLock<Outline>,
    microsoft_names: OnceLock<Option<bool>>,
    functions: OnceLock<Vec<FunctionEntry>>,
}

impl<'s> Dwarf<'s> {
    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    fn report(&self, place: String, cause: impl Display) {
        let problem = Problem { place, cause: cause.to_string() };
        self.problems.lock().unwrap_or_else(PoisonError::into_inner).insert(problem);
    }

    fn holder_of(&self, slot: &UnitSlot<'s>) -> &Holder<'s> {
        &self.holders[self.files[slot.file].holder]
    }

    /// Runs `visit` on every listed unit in parallel, and returns its results in unit order.
    fn scan<T: Send>(&self, visit: impl Fn(&Session<'_, 's>, &Unit<'_, 's>) -> T + Sync) -> Vec<T> {
        self.scan_where(|_| true, visit)
    }

    /// The same, without opening the units that `wanted` turns down.
    fn scan_where<T: Send>(
        &self,
        wanted: impl Fn(&UnitSlot<'s>) -> bool + Sync,
        visit: impl Fn(&Session<'_, 's>, &Unit<'_, 's>) -> T + Sync,
    ) -> Vec<T> {
        let units = self.units.par_iter().enumerate().with_max_len(8);
        units
            .filter(|(_, slot)| slot.listed && wanted(slot))
            .filter_map(|(index, _)| {
                let session = Session::new(self);
                Some(visit(&session, session.unit(index)?))
            })
            .collect()
    }
}

impl DebugInfo for Dwarf<'_> {
    fn target(&self) -> Target {
        self.target
    }

    fn types(&self, query: TypeQuery<'_>) -> Vec<TypeEntry> {
        catalog::select(self, query)
    }

    fn statics(&self) -> Vec<StaticVariable<'_>> {
        self.scan(statics::of_unit).into_iter().flatten().collect()
    }

    fn anonymous_statics(&self) -> Vec<(TypeId, u64)> {
        Noted::all(self).flat_map(|noted| &noted.anonymous_statics).copied().collect()
    }

    fn anonymous_signatures(&self) -> Vec<FunctionId> {
        Noted::all(self).flat_map(|noted| &noted.anonymous_signatures).copied().collect()
    }

    fn defined_functions(&self, wanted: &(dyn Fn(&str) -> bool + Sync)) -> Option<Vec<Name<'_>>> {
        Some(self.scan(|session, unit| functions::defined(session, unit, wanted)).concat())
    }

    fn crates(&self) -> Vec<Crate> {
        crates::list(self)
    }

    fn compiler(&self) -> Option<String> {
        let listed = (0..self.units.len()).filter(|&index| self.units[index].listed);
        listed.filter_map(|index| Unit::open(self, index)).find_map(|unit| unit.compiler_version())
    }

    fn unit_ranges(&self) -> Vec<(Range<Address>, UnitId)> {
        self.unit_ranges()
    }

    fn member_of(&self, id: TypeId) -> Option<&str> {
        self.program.members()?;
        self.holder_of(self.units.get(Die::from_id(id).0.unit as usize)?).name.as_deref()
    }

    fn reader(&self) -> Box<dyn TypeReader<'_> + '_> {
        Box::new(Session::new(self))
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}
