//! Variables with a fixed place, and variables by name.
//!
//! The linker moves most statics from their modules to the global symbols. Each goes back to the unit that
//! contributed its bytes. No variable has a line.

use foldhash::HashSet;
use memlens_image::codeview::{Definition, Record};
use memlens_model::{Name, StaticPlace, StaticVariable, UnitId};

use super::catalog::TYPEDEF;
use super::ids::{GLOBALS, Id};
use super::names::readable;
use super::reader::Reader;
use super::scopes::{Local, nesting};
use super::{CodeView, Source};

impl<'s> CodeView<'s> {
    pub fn place(&self, defined: &Definition) -> Option<StaticPlace> {
        if !defined.is_thread_local {
            return self.address(defined.place).map(StaticPlace::Address);
        }
        self.own_address(defined.place)?;
        let block = self.member.as_ref().map_or(Some(0), |member| member.thread_offset)?;
        Some(StaticPlace::ThreadLocal(block + u64::from(defined.place.offset)))
    }

    /// The type and the name of a typedef or a variable.
    pub fn typed_name(&self, unit: UnitId, offset: u32) -> Option<(u32, &'s [u8])> {
        let mut record = self.symbol(unit, offset)?;
        match record.kind {
            TYPEDEF => record.body.u32().zip(record.body.text()),
            _ => Local::read(record).map(|local| (local.ty, local.name)),
        }
    }

    fn globals_of(&self, unit: UnitId) -> &[Record<'s>] {
        let Source::Database(database) = &self.source else { return &[] };
        let sort = || {
            let shares = database
                .contributions()
                .filter_map(|(place, _, unit)| Some((self.own_address(place)?, unit)));
            let mut shares: Vec<_> = shares.collect();
            shares.sort_unstable();
            let mut units = vec![Vec::new(); self.units.len()];
            for record in self.globals() {
                let Some(address) = Definition::read(record).and_then(|own| self.own_address(own.place))
                else {
                    continue;
                };
                let share = shares[..shares.partition_point(|(start, _)| *start <= address)].last();
                let unit = share.map(|(_, unit)| *unit).filter(|unit| *unit < units.len()).unwrap_or(0);
                units[unit].push(record);
            }
            units
        };
        self.unit_index(unit).map_or(&[], |index| &self.globals_by_unit.get_or_init(sort)[index])
    }

    /// A unit's symbols and its globals, each with the unit that holds it and the function that it is in.
    fn symbols_in_functions(
        &self,
        unit: UnitId,
    ) -> impl Iterator<Item = (UnitId, Record<'s>, Option<&'s [u8]>)> {
        let (mut depth, mut function) = (0, None);
        let own =
            self.contents(unit).into_iter().flat_map(|contents| contents.symbols()).map(move |record| {
                if depth == 0 {
                    function = Definition::read(record).filter(|own| own.is_function).map(|own| own.name);
                }
                depth = (depth + nesting(record.kind)).max(0);
                (unit, record, function)
            });
        own.chain(self.globals_of(unit).iter().map(|record| (GLOBALS, *record, None)))
    }
}

impl<'s> Reader<'_, 's> {
    pub fn statics(&self, unit: UnitId) -> Vec<StaticVariable<'s>> {
        let (language, mut seen) = (self.info.language(unit), HashSet::default());
        let describe = |(_, record, function): (_, _, Option<&'s [u8]>)| {
            // MSVC gives its tables of virtual functions no type.
            let own = Definition::read(record).filter(|own| !own.is_function && own.ty != 0)?;
            Some(StaticVariable {
                place: self.info.place(&own).filter(|place| seen.insert((*place, own.name)))?,
                name: Some(readable(own.name, language)),
                function: function.map(|name| readable(name, language)),
                ty: self.type_id(own.ty, language),
                whole: None,
                narrowed: None,
                private_to: None,
                declared: None,
                language,
            })
        };
        self.info.symbols_in_functions(unit).filter_map(describe).collect()
    }

    /// The variables and parameters with some names, each once for its function and its type.
    pub fn variables(&self, unit: UnitId, wanted: impl Fn(&[u8]) -> bool) -> Vec<Id> {
        let (mut seen, mut statics) = (HashSet::default(), HashSet::default());
        let listed = |(holder, record, function): (_, Record<'s>, _)| {
            let local = Local::read(record).filter(|local| wanted(local.name))?;
            let is_new = Definition::read(record).is_none_or(|own| statics.insert(self.info.place(&own)));
            (is_new && seen.insert((function, local.name, local.ty)))
                .then(|| Id::symbol(holder, record.offset as u32, self.info.language(unit)))
        };
        self.info.symbols_in_functions(unit).filter_map(listed).collect()
    }

    /// The name of a typedef, or that of a variable after its function's.
    pub fn symbol_name(&self, id: Id) -> Option<Name<'s>> {
        let unit = UnitId(id.detail);
        let name = readable(self.info.typed_name(unit, id.number)?.1, id.language);
        let Some(contents) = self.info.contents(unit) else { return Some(name) };
        let starts = contents.functions.iter().map(|function| function.id.0 as u32);
        let around = starts.filter(|start| *start < id.number).max().and_then(|start| {
            let own = Definition::read(self.info.symbol(unit, start)?)?;
            super::scopes::body(contents, start)
                .any(|(record, _)| record.offset == id.number as usize)
                .then_some(own.name)
        });
        Some(
            around.map_or(name.clone(), |function| {
                format!("{}::{name}", readable(function, id.language)).into()
            }),
        )
    }
}
