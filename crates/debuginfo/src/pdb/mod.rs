//! CodeView, from a PDB or from an object's `.debug$T` and `.debug$S`.
//!
//! A PDB has one table of types for the whole program, which the linker has rid of copies. Loading finds where
//! each of its records starts and which names are defined. A module's symbols and lines are read when they
//! are first asked for.

mod anonymous;
mod catalog;
mod fields;
mod functions;
mod ids;
mod inlines;
mod leaves;
mod lines;
mod locations;
mod names;
mod primitives;
mod reader;
mod records;
mod registers;
mod scopes;
mod shape;
mod statics;
mod types;
mod unit;
mod variants;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::{HashMap, HashSet};
use memlens_image::codeview::{Database, Place, Record, records};
use memlens_image::{Error, Image, Member};
use memlens_model::{
    Address, CodeReader, Crate, DebugInfo, Language, Problem, Producer, StaticVariable, Target, TypeEntry,
    TypeQuery, TypeReader, UnitId,
};
use rayon::prelude::*;

use self::catalog::Catalog;
pub use self::functions::unit_of;
pub use self::ids::Numbers;
use self::leaves::Table;
use self::reader::Reader;
use self::unit::Unit;

/// How deep types and scopes may nest. Real programs stay far below it.
const MAX_DEPTH: usize = 256;

/// Where the records are kept.
enum Source<'s> {
    Database(Database<'s>),
    /// An object's `.debug$S`. It is the only unit, and its types and IDs share one table.
    Object(&'s [u8]),
}

/// The CodeView of one program.
pub struct CodeView<'s> {
    target: Target,
    base: u64,
    /// Present if it is one file of several.
    member: Option<Member<'s>>,
    first: Numbers,
    /// How many numbers its types may take.
    type_numbers: u32,
    source: Source<'s>,
    types: Table<'s>,
    ids: Option<Table<'s>>,
    catalog: Catalog<'s>,
    units: Vec<Unit<'s>>,
    /// The first producer of each language that types can be in.
    producers: Vec<Producer>,
    strings: OnceLock<&'s [u8]>,
    typedefs: OnceLock<catalog::Typedefs>,
    constants: OnceLock<HashMap<&'s [u8], u64>>,
    globals_by_unit: OnceLock<Vec<Vec<Record<'s>>>>,
    problems: Mutex<BTreeSet<Problem>>,
}

impl<'s> CodeView<'s> {
    /// The CodeView that `holder` has for `program`, if it has any.
    pub fn load(program: &Image<'s>, holder: &Image<'s>) -> Result<Option<Self>, Error> {
        let (source, types, ids, units) = match holder.database()? {
            Some(database) => {
                let (types, ids) =
                    rayon::join(|| Table::of_stream(database.types()), || Table::of_stream(database.ids()));
                let heads = (0..database.modules.len()).map(|index| database.module_head(index));
                let units = heads.map(|head| Unit::new(records(head, 0..head.len()))).collect();
                (Source::Database(database), types, Some(ids), units)
            }
            None if holder.is_object() && holder.has_section(".debug$T") => {
                let symbols = holder.debug_section(".debug$S")?;
                let head = unit::runs(symbols).into_iter().flat_map(|run| records(symbols, run));
                (
                    Source::Object(symbols),
                    Table::of_section(holder.debug_section(".debug$T")?),
                    None,
                    vec![Unit::new(head)],
                )
            }
            None => return Ok(None),
        };
        let mut seen = HashSet::default();
        let producers = units.iter().map(|unit| unit.producer);
        let producers =
            producers.filter(|each| each.language != Language::Other && seen.insert(each.language));
        let info = Self {
            target: program.target(),
            base: program.image_base(),
            member: None,
            first: Numbers::default(),
            type_numbers: u32::MAX,
            catalog: Catalog::new(&types, ids.as_ref().unwrap_or(&types)),
            producers: producers.collect(),
            source,
            types,
            ids,
            units,
            strings: OnceLock::new(),
            typedefs: OnceLock::new(),
            constants: OnceLock::new(),
            globals_by_unit: OnceLock::new(),
            problems: Mutex::default(),
        };
        for (table, name) in [(&info.types, "the table of types"), (info.ids(), "the table of IDs")] {
            if let Some(fault) = table.fault() {
                info.report(name.to_owned(), fault);
                break;
            }
        }
        Ok(Some(info))
    }

    /// The same for one file of several, at the addresses that it has among them.
    pub fn of_member(member: &Member<'s>, holder: &Image<'s>) -> Result<Option<Self>, Error> {
        Ok(Self::load(&member.image, holder)?.map(|info| Self { member: Some(member.clone()), ..info }))
    }

    /// A reader that asks `whole` for the sizes of the types that are only declared.
    pub fn reader_within<'d>(&'d self, whole: &'d dyn DebugInfo) -> Box<dyn TypeReader<'d> + 'd> {
        let mut reader = Reader::new(self);
        reader.whole = Some(whole);
        Box::new(reader)
    }

    fn ids(&self) -> &Table<'s> {
        self.ids.as_ref().unwrap_or(&self.types)
    }

    /// The producer that stands for a language, or else for the program.
    fn producer(&self, language: Language) -> Option<Producer> {
        self.producers.iter().find(|producer| producer.language == language).copied()
    }

    /// The language of whatever does not tell its own.
    fn main_language(&self) -> Language {
        self.producers.first().map_or(Language::Cpp, |producer| producer.language)
    }

    /// The address of a place, unless the linker discarded it.
    fn address(&self, place: Place) -> Option<Address> {
        let own = self.own_address(place)?;
        self.member.as_ref().map_or(Some(own), |member| member.moves.address(own))
    }

    /// The same in its own file.
    fn own_address(&self, place: Place) -> Option<Address> {
        match &self.source {
            Source::Database(database) => Some(Address(self.base + database.address(place)?)),
            Source::Object(_) => (place.section != 0).then_some(Address(place.offset.into())),
        }
    }

    fn range(&self, place: Place, size: u32) -> Option<Range<Address>> {
        self.address(place).map(|start| start..start.plus(size.into()))
    }

    fn report(&self, place: String, cause: impl Display) {
        let problem = Problem { place, cause: cause.to_string() };
        self.problems.lock().unwrap_or_else(PoisonError::into_inner).insert(problem);
    }

    /// Runs `visit` on every unit in parallel, and returns its results in unit order.
    fn scan<T: Send>(&self, visit: impl Fn(&Reader<'_, 's>, UnitId) -> Vec<T> + Sync) -> Vec<T> {
        let units = (0..self.units.len()).into_par_iter().with_max_len(8);
        units.flat_map_iter(|index| visit(&Reader::new(self), self.unit_id(index))).collect()
    }
}

impl DebugInfo for CodeView<'_> {
    fn target(&self) -> Target {
        self.target
    }

    fn types(&self, query: TypeQuery<'_>) -> Vec<TypeEntry> {
        self.select(query)
    }

    fn statics(&self) -> Vec<StaticVariable<'_>> {
        self.scan(|reader, unit| reader.statics(unit))
    }

    fn crates(&self) -> Vec<Crate> {
        let mut seen = HashSet::default();
        let mut crates = self.scan(|reader, unit| reader.crates(unit));
        crates.retain(|found| seen.insert(found.name.clone()));
        crates
    }

    fn compiler(&self) -> Option<String> {
        self.units.iter().find_map(Unit::compiler_version)
    }

    fn unit_ranges(&self) -> Vec<(Range<Address>, UnitId)> {
        self.scan(|reader, unit| {
            reader.functions(unit).iter().map(|function| (function.ranges[0].clone(), unit)).collect()
        })
    }

    fn reader(&self) -> Box<dyn TypeReader<'_> + '_> {
        Box::new(Reader::new(self))
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}
