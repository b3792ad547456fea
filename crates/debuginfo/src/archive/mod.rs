//! The debug info of an archive in which members have CodeView.
//!
//! Each such member is a part of its own, and all the members with DWARF are one more. The parts number their
//! types and units on from one another, so an ID tells whom to ask. Lists are joined, without the types that an
//! earlier part has alike, and a type that one part only declares is looked up by name in the others.

mod likeness;
mod reader;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use memlens_image::{Cause, Error, Image, Member, Members};
use memlens_model::{
    Address, Crate, DebugInfo, FunctionId, Problem, StaticVariable, Target, TypeEntry, TypeId, TypeKind,
    TypeQuery, TypeReader, UnitId,
};
use rayon::prelude::*;

use self::likeness::Likenesses;
use self::reader::Reader;
use crate::dwarf::Dwarf;
use crate::pdb::{CodeView, Numbers};

/// A type's name, and whether it is an enum.
type Key = (String, bool);

/// The parts of one archive.
pub struct Archive<'s> {
    target: Target,
    dwarf: Option<Dwarf<'s>>,
    /// By their first numbers, each with its member's name.
    views: Vec<(CodeView<'s>, Arc<str>)>,
    /// The members that cannot be read.
    problems: Vec<Problem>,
    definitions: OnceLock<HashMap<Key, Option<TypeId>>>,
}

/// The debug info of the files that `program` is made of, if they have any. One that fails hides no other.
pub fn open<'s>(
    program: &Image<'s>,
    members: &Members<'s>,
) -> Result<Option<Box<dyn DebugInfo + 's>>, Error> {
    let dwarf = Dwarf::of_members(program, members);
    let load = |member: &Member<'s>| {
        let holder = member.debug_holder();
        if holder.has_section(".debug_info") { Ok(None) } else { CodeView::of_member(member, &holder) }
    };
    let loaded: Vec<_> = members.usable.par_iter().map(load).collect();
    let mut next = Numbers::after_units(dwarf.as_ref().map_or(0, Dwarf::unit_count));
    let (mut views, mut errors) = (Vec::new(), members.refused.clone());
    for (member, view) in members.usable.iter().zip(loaded) {
        let too_much = || Error {
            path: member.image.path().to_owned(),
            cause: Cause::Unsupported("it lies past the first 4 GB of the archive's CodeView"),
        };
        match view.transpose().map(|view| view?.numbered(&mut next).ok_or_else(too_much)) {
            Some(Ok(view)) => views.push((view, Arc::clone(&member.name))),
            Some(Err(error)) => errors.push(error),
            None => {}
        }
    }
    if views.is_empty() && dwarf.is_none() {
        return errors.into_iter().next().map_or(Ok(None), Err);
    } else if views.is_empty() && errors.len() == members.refused.len() {
        return Ok(dwarf.map(|dwarf| Box::new(dwarf) as _));
    }
    let problem =
        |error: Error| Problem { place: error.path.display().to_string(), cause: error.cause.to_string() };
    let (target, problems) = (program.target(), errors.into_iter().map(problem).collect());
    Ok(Some(Box::new(Archive { target, dwarf, views, problems, definitions: OnceLock::new() })))
}

impl<'s> Archive<'s> {
    fn parts(&self) -> impl Iterator<Item = &(dyn DebugInfo + 's)> {
        let dwarf = self.dwarf.iter().map(|dwarf| dwarf as &dyn DebugInfo);
        dwarf.chain(self.views.iter().map(|(view, _)| view as &dyn DebugInfo))
    }

    /// Asks all parts in parallel, and joins their answers in order.
    fn ask<'d, T: Send>(&'d self, question: impl Fn(&'d (dyn DebugInfo + 's)) -> Vec<T> + Sync) -> Vec<T> {
        self.parts().collect::<Vec<_>>().into_par_iter().flat_map_iter(&question).collect()
    }

    /// The place in `views` of the part that has a type. DWARF has the others.
    fn view_of_type(&self, id: TypeId) -> Option<usize> {
        let number = Numbers::of_type(id)?;
        self.views.partition_point(|(view, _)| view.first().ty <= number).checked_sub(1)
    }

    /// The same for a unit.
    fn view_of_unit(&self, unit: UnitId) -> Option<usize> {
        self.views.partition_point(|(view, _)| view.first().unit <= unit.0).checked_sub(1)
    }

    /// The types of each part that no earlier part has alike, as they are read by `open`.
    fn distinct<'d>(
        &'d self,
        query: TypeQuery<'_>,
        open: impl Fn(&'d (dyn DebugInfo + 's)) -> Box<dyn TypeReader<'d> + 'd> + Sync,
    ) -> Vec<(&'d (dyn DebugInfo + 's), Vec<TypeEntry>)> {
        let hashed = self.ask(|part| {
            let (entries, reader) = (part.types(query), open(part));
            let mut likenesses = Likenesses::new(&*reader);
            let compared = entries.iter().filter(|_| !matches!(query, TypeQuery::Copies(_)));
            let hashes: Vec<_> = compared.map(|entry| likenesses.of(entry.id)).collect();
            vec![(part, entries, hashes)]
        });
        let mut seen = HashSet::default();
        let keep_new = |(part, mut entries, hashes): (_, Vec<_>, Vec<u64>)| {
            let mut own = hashes.iter();
            entries.retain(|_| own.next().is_none_or(|hash| !seen.contains(hash)));
            seen.extend(hashes);
            (part, entries)
        };
        hashed.into_iter().map(keep_new).collect()
    }

    /// The one definition that has a name. Namesakes that differ leave it unknown.
    fn definition(&self, key: &Key) -> Option<TypeId> {
        let index = || memlens_model::on_own_threads(|| self.index_by_name()).unwrap_or_default();
        *self.definitions.get_or_init(index).get(key)?
    }

    fn index_by_name(&self) -> HashMap<Key, Option<TypeId>> {
        let mut named = Vec::new();
        // A reader of the whole would ask for this very index.
        for (part, entries) in self.distinct(TypeQuery::Definitions, |part| part.reader()) {
            let reader = part.reader();
            named.extend(entries.into_iter().filter_map(|entry| {
                let ty = reader.ty(entry.id);
                let is_enum = matches!(ty.kind, TypeKind::Enum { .. });
                let name =
                    reader.name(entry.id).filter(|_| is_enum || matches!(ty.kind, TypeKind::Record(_)))?;
                Some(((name.into_owned(), is_enum), entry, ty.size))
            }));
        }
        crate::namesakes::index(named)
    }
}

impl DebugInfo for Archive<'_> {
    fn target(&self) -> Target {
        self.target
    }

    fn types(&self, query: TypeQuery<'_>) -> Vec<TypeEntry> {
        let mut all: Vec<TypeEntry> = Vec::new();
        for (_, entries) in self.distinct(query, |_| self.reader()) {
            let first = all.last().map_or(0, |last| last.unit + 1);
            all.extend(entries.into_iter().map(|entry| TypeEntry { unit: first + entry.unit, ..entry }));
        }
        all
    }

    fn statics(&self) -> Vec<StaticVariable<'_>> {
        self.ask(|part| part.statics())
    }

    fn anonymous_statics(&self) -> Vec<(TypeId, u64)> {
        self.ask(|part| part.anonymous_statics())
    }

    fn anonymous_signatures(&self) -> Vec<FunctionId> {
        self.ask(|part| part.anonymous_signatures())
    }

    fn crates(&self) -> Vec<Crate> {
        let (mut crates, mut seen) = (self.ask(|part| part.crates()), HashSet::default());
        crates.retain(|found| seen.insert(found.name.clone()));
        crates
    }

    fn compiler(&self) -> Option<String> {
        self.parts().find_map(|part| part.compiler())
    }

    fn unit_ranges(&self) -> Vec<(Range<Address>, UnitId)> {
        self.ask(|part| part.unit_ranges())
    }

    fn member_of(&self, id: TypeId) -> Option<&str> {
        match self.view_of_type(id) {
            Some(view) => Some(&self.views[view].1),
            None => self.dwarf.as_ref()?.member_of(id),
        }
    }

    fn reader(&self) -> Box<dyn TypeReader<'_> + '_> {
        Box::new(Reader::new(self))
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = self.problems.clone();
        problems.extend(self.dwarf.iter().flat_map(DebugInfo::problems));
        for (view, member) in &self.views {
            let named = |own: Problem| Problem { place: format!("{member}: {}", own.place), ..own };
            problems.extend(view.problems().into_iter().map(named));
        }
        problems.sort_unstable();
        problems.dedup();
        problems
    }
}
