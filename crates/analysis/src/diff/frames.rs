//! The frames that differ between two builds.
//!
//! Few do, so functions are ruled out in steps of rising cost. Those under one symbol's name drop out together,
//! once both builds have the same figures for them:
//!
//! 1. the size that the unwind table states, or else a hash of the code;
//! 2. the size that the code alone shows.
//!
//! Only the rest are read with their debug info.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashMapExt, HashSet};
use memlens_isa::Program;
use memlens_model::{Address, CfaRule, Symbol};
use rayon::prelude::*;

use super::blame::Contents;
use super::build::{Sized, without_numbers};
use crate::demangle;
use crate::frame::Frame;
use crate::functions::{Functions, Heading, Listed, Reader};
use crate::ownership::Owner;

/// How many functions one job takes.
const BATCH: usize = 128;

/// A hash of a symbol's name, which a function shares with its overloads, its clones and its cold part.
type Family = u64;

/// For each build, the frames that may differ in the other, but for the standard library's.
pub fn changed_frames(
    old: &Functions<'_>,
    new: &Functions<'_>,
    is_hidden: fn(&str) -> bool,
) -> (HashMap<String, Sized>, HashMap<String, Sized>) {
    let (before, after) = differing(rayon::join(|| survey(old), || survey(new)));
    let (before, after) = differing(rayon::join(|| measure(old, before), || measure(new, after)));
    let read = |functions, figures: &[Figured<'_>]| {
        read(functions, &Vec::from_iter(figures.iter().filter_map(|each| each.function)), is_hidden)
    };
    rayon::join(|| read(old, &before), || read(new, &after))
}

/// A function, or else a cold part.
#[derive(Clone, Copy)]
struct Figured<'f> {
    function: Option<&'f Listed>,
    family: Option<Family>,
    figure: Figure,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Figure {
    Size(u64),
    Code(u64),
}

type Both<'f> = (Vec<Figured<'f>>, Vec<Figured<'f>>);

/// Leaves the families whose figures differ, and the functions that have no symbol.
fn differing((mut before, mut after): Both<'_>) -> Both<'_> {
    // Equal figures cancel out.
    let mut balance = HashMap::<Option<Family>, u64>::with_capacity(before.len());
    for (side, sign) in [(&before, 1), (&after, u64::MAX)] {
        for each in side {
            let sum = balance.entry(each.family).or_default();
            *sum = sum.wrapping_add(FixedState::default().hash_one(each.figure).wrapping_mul(sign));
        }
    }
    for side in [&mut before, &mut after] {
        side.retain(|each| each.family.is_none() || balance[&each.family] != 0);
    }
    (before, after)
}

fn family_of(symbol: &Symbol) -> Family {
    FixedState::default().hash_one(without_numbers(&demangle(&symbol.name)))
}

fn family(functions: &Functions<'_>, function: &Listed) -> Option<Family> {
    functions.code.symbols_at(function.code.start).first().map(family_of)
}

fn survey<'f>(functions: &'f Functions<'_>) -> Vec<Figured<'f>> {
    let figured = |function: &'f Listed| {
        let Range { start, end } = function.code;
        let bytes = functions.code.bytes_at(start).get(..(end.0 - start.0) as usize).unwrap_or_default();
        // Unwind tables leave the red zone out, but it is no part of the frame of a function that calls another.
        let calls =
            || memlens_isa::apparent_calls(bytes, start).any(|to| functions.code.name_at(to).is_some());
        let stated =
            (functions.code.machine.red_zone == 0 || calls()).then(|| stated_size(functions, start, end));
        let figure = stated
            .flatten()
            .map_or_else(|| Figure::Code(FixedState::default().hash_one(bytes)), Figure::Size);
        Figured { function: Some(function), family: family(functions, function), figure }
    };
    let described = functions.all().par_iter().with_max_len(BATCH).filter(|function| function.unit.is_some());
    let mut all: Vec<_> = described.map(figured).collect();
    let cold_parts = functions.code.symbols().par_iter().filter(|symbol| symbol.name.ends_with(".cold"));
    all.par_extend(cold_parts.filter_map(|part| {
        let size = stated_size(functions, part.address, Address(part.address.0.saturating_add(part.size)))?;
        Some(Figured { function: None, family: Some(family_of(part)), figure: Figure::Size(size) })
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

/// Gives a size to those that have only a hash.
fn measure<'f>(functions: &Functions<'_>, mut figures: Vec<Figured<'f>>) -> Vec<Figured<'f>> {
    figures.par_chunks_mut(BATCH).with_max_len(1).for_each(|batch| {
        let reader = Reader::new(functions);
        for each in batch.iter_mut().filter(|each| matches!(each.figure, Figure::Code(_))) {
            if let Some(analysed) = each.function.and_then(|function| reader.analyse_code(function)) {
                let facts = analysed.flow.frame(&analysed.around);
                each.figure = Figure::Size(facts.size.saturating_add(facts.red_zone));
            }
        }
    });
    figures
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
        let stays = frame.slots.iter().filter(|slot| slot.offset < 0).filter_map(|slot| slot.stay());
        let mut contents = Contents::default();
        for variable in BTreeSet::from_iter(stays.map(|stay| stay.variable)) {
            contents.add(types, body.variables[variable].ty, None);
        }
        Some((name, Sized { size: frame.size.saturating_add(frame.red_zone), contents, ..Sized::default() }))
    });
    let mut by_name = HashMap::<String, Sized>::default();
    for (name, frame) in frames {
        let largest = by_name.entry(name).or_default();
        if (frame.size, &frame.contents) > (largest.size, &largest.contents) {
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
