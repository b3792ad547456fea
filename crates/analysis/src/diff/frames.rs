//! The frames that differ between two builds.
//!
//! Few do, so every function is first measured without debug info, and mostly by its unwind table alone.
//! Only where the sizes under one symbol's name differ are the functions read with their variables.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use memlens_isa::Program;
use memlens_model::{Address, CfaRule, Symbol};
use rayon::prelude::*;

use super::build::{Sized, held, without_numbers};
use crate::demangle;
use crate::frame::Frame;
use crate::functions::{Functions, Heading, Listed, Reader};
use crate::ownership::Owner;

/// How many functions one reader measures.
const BATCH: usize = 256;

/// A hash of a symbol's name, which a function shares with its overloads, its clones and its cold part.
type Family = u64;

/// For each build, the frames that may differ in the other, but for the standard library's.
pub fn changed_frames(
    old: &Functions<'_>,
    new: &Functions<'_>,
    is_hidden: fn(&str) -> bool,
) -> (HashMap<String, Sized>, HashMap<String, Sized>) {
    let (before, after) = rayon::join(|| measure(old), || measure(new));
    let mut balance = HashMap::<(Family, u64), isize>::default();
    for (sizes, sign) in [(&before, -1), (&after, 1)] {
        sizes
            .iter()
            .for_each(|each| *balance.entry((each.family.unwrap_or(0), each.size)).or_default() += sign);
    }
    let changed: HashSet<_> =
        balance.into_iter().filter(|(_, balance)| *balance != 0).map(|((family, _), _)| family).collect();
    let read_changed = |functions, sizes: &[Measured<'_>]| {
        let sizes = sizes.iter().filter(|each| each.family.is_none_or(|family| changed.contains(&family)));
        read(functions, &Vec::from_iter(sizes.filter_map(|each| each.function)), is_hidden)
    };
    rayon::join(|| read_changed(old, &before), || read_changed(new, &after))
}

/// A function, or else a cold part.
struct Measured<'f> {
    function: Option<&'f Listed>,
    family: Option<Family>,
    size: u64,
}

fn family_of(symbol: &Symbol) -> Family {
    FixedState::default().hash_one(without_numbers(&demangle(&symbol.name)))
}

fn family(functions: &Functions<'_>, function: &Listed) -> Option<Family> {
    functions.code.symbols_at(function.code.start).first().map(family_of)
}

fn measure<'f>(functions: &'f Functions<'_>) -> Vec<Measured<'f>> {
    let measure_batch = |batch: &'f [Listed]| {
        let reader = Reader::new(functions);
        let measure = |function: &'f Listed| {
            let by_code = || {
                let analysed = reader.analyse_code(function)?;
                let facts = analysed.flow.frame(&analysed.around);
                Some(facts.size.saturating_add(facts.red_zone))
            };
            let stated = || stated_size(functions, function.code.start, function.code.end);
            let size = (!may_use_red_zone(functions, function)).then(stated).flatten().or_else(by_code)?;
            Some(Measured { function: Some(function), family: family(functions, function), size })
        };
        batch.iter().filter(|function| function.unit.is_some()).filter_map(measure).collect::<Vec<_>>()
    };
    let mut all: Vec<_> =
        functions.all().par_chunks(BATCH).with_max_len(1).flat_map_iter(measure_batch).collect();
    let cold_parts = functions.code.symbols().par_iter().filter(|symbol| symbol.name.ends_with(".cold"));
    all.par_extend(cold_parts.filter_map(|part| {
        let size = stated_size(functions, part.address, Address(part.address.0.saturating_add(part.size)))?;
        Some(Measured { function: None, family: Some(family_of(part)), size })
    }));
    all
}

/// How far the stack pointer goes, if the unwind table counts from it throughout some code.
fn stated_size(functions: &Functions<'_>, start: Address, end: Address) -> Option<u64> {
    let (machine, rows) = (functions.code.machine, functions.unwinding(start)?.cfa);
    rows.last().filter(|(during, _)| during.end >= end)?;
    rows.iter().try_fold(0, |most, (_, rule)| match *rule {
        CfaRule::Offset(base, offset) if machine.register_of_dwarf(base.0) == Some(machine.stack_pointer) => {
            Some(u64::try_from(offset).ok()?.max(most))
        }
        _ => None,
    })
}

/// Unwind tables leave the red zone out, but it is no part of the frame of a function that calls another.
fn may_use_red_zone(functions: &Functions<'_>, function: &Listed) -> bool {
    let (code, start) = (&functions.code, function.code.start);
    let bytes = code.bytes_at(start).get(..(function.code.end.0 - start.0) as usize).unwrap_or_default();
    code.machine.red_zone > 0
        && !memlens_isa::apparent_calls(bytes, start).any(|to| code.name_at(to).is_some())
}

fn is_counted(heading: &Heading<'_>) -> bool {
    let declared = heading.prototype.as_ref().and_then(|prototype| prototype.declared.as_ref());
    declared.is_some_and(|line| Owner::of_file(&line.file) != Owner::Standard)
}

fn read<'f>(
    functions: &'f Functions<'_>,
    chosen: &[&'f Listed],
    is_hidden: fn(&str) -> bool,
) -> HashMap<String, Sized> {
    let frames = functions.collect(chosen, |reader, function| {
        let heading = Some(reader.heading(function)).filter(is_counted)?;
        let name = Some(without_numbers(&heading.name)).filter(|name| !is_hidden(name))?;
        let analysed = reader.analyse(function)?;
        let (frame, body, types) = (Frame::of(reader, &analysed), analysed.body.as_ref()?, reader.types()?);
        let stays = frame.slots.iter().filter_map(|slot| slot.stay());
        let records = stays.filter_map(|stay| held(types, body.variables[stay.variable].ty)).collect();
        Some((name, Sized { size: frame.size.saturating_add(frame.red_zone), records, ..Sized::default() }))
    });
    let mut by_name = HashMap::<String, Sized>::default();
    for (name, frame) in frames {
        let largest = by_name.entry(name).or_default();
        if (frame.size, &frame.records) > (largest.size, &largest.records) {
            *largest = frame;
        }
    }
    by_name
}

/// A function whose variables the `other` build describes, and that `here` is in no unit that describes any.
pub fn lost_function(here: &Functions<'_>, other: &Functions<'_>) -> Option<String> {
    let mut units = HashMap::<_, Vec<_>>::default();
    here.all().iter().for_each(|function| units.entry(function.unit).or_default().push(function));
    let bare = units.par_iter().filter(|(_, members)| {
        let reader = Reader::new(here);
        !members.iter().any(|function| has_variables(&reader, &reader.heading(function)))
    });
    let bare: HashSet<_> =
        bare.flat_map_iter(|(_, members)| members.iter().filter_map(|each| family(here, each))).collect();
    let described = |functions: &Functions<'_>| {
        let is_bare =
            |function: &&Listed| family(functions, function).is_some_and(|each| bare.contains(&each));
        let chosen: Vec<_> = functions.all().par_iter().filter(is_bare).collect();
        functions.collect(&chosen, |reader, function| {
            let heading = Some(reader.heading(function)).filter(is_counted)?;
            has_variables(reader, &heading).then(|| (family(functions, function), heading.name.into_owned()))
        })
    };
    let kept: HashSet<_> = described(here).into_iter().map(|(family, _)| family).collect();
    described(other).into_iter().filter(|(family, _)| !kept.contains(family)).map(|(_, name)| name).min()
}

fn has_variables(reader: &Reader<'_, '_>, heading: &Heading<'_>) -> bool {
    let body = heading.id.and_then(|id| reader.types()?.reader().function(id));
    body.is_some_and(|body| !body.variables.is_empty())
}
