//! Finds a program's functions: its symbols first, then what only unwind tables or debug info know.

use std::ops::Range;
use std::sync::atomic::AtomicU8;

use foldhash::HashMap;
use memlens_model::{Address, DebugInfo, Role, Symbol, SymbolKind, UnitId};
use rayon::prelude::*;

use super::{CodeMap, Listed};

/// What Linux puts before each function, under a symbol of its own.
const PADDING: [&str; 2] = ["__pfx_", "__cfi_"];

/// The functions, by address.
pub(super) fn build(
    code: &CodeMap,
    unwound: Vec<Range<Address>>,
    debug: Option<&dyn DebugInfo>,
) -> Vec<Listed> {
    let debug = debug.map(|debug| (debug, debug.unit_ranges()));
    let is_code = |address| {
        code.memory
            .section_at(address)
            .is_some_and(|(_, section)| section.permissions.execute && section.role != Role::Stubs)
    };
    let named = || {
        let best = code.symbols.chunk_by(|a, b| a.address == b.address).map(|namesakes| &namesakes[0]);
        best.filter(|symbol| {
            is_code(symbol.address) && !PADDING.iter().any(|start| symbol.name.starts_with(start))
        })
    };
    let is_sized = |symbol: &&Symbol| symbol.kind == SymbolKind::Function && symbol.size > 0;
    let span = |symbol: &Symbol| symbol.address..Address(symbol.address.0.saturating_add(symbol.size));
    let mut ranges: Vec<_> = named().filter(is_sized).map(span).collect();
    // `strip -x` takes the symbols of static functions, and may leave their debug info.
    if let Some((debug, units)) = debug.as_ref().filter(|_| named().all(|symbol| symbol.global)) {
        add_uncovered(&mut ranges, described(*debug, units));
    }
    add_uncovered(&mut ranges, unwound.into_iter().filter(|range| is_code(range.start)));
    // Assembly often states no size.
    let is_start = |symbol: &&Symbol| {
        symbol.size == 0
            && (symbol.kind == SymbolKind::Function || symbol.global && !is_boundary(&symbol.name))
    };
    add_uncovered(&mut ranges, named().filter(is_start).map(|symbol| symbol.address..Address(u64::MAX)));

    let starts = ranges.iter().skip(1).map(|range| range.start).chain([Address(u64::MAX)]);
    let listed = |(range, next): (&Range<Address>, Address)| {
        let (_, section) = code.memory.section_at(range.start)?;
        let own = range.start..range.end.min(next).min(section.end());
        Some(Listed { code: own, cold: None, unit: None, returns: AtomicU8::new(0) })
    };
    let mut list: Vec<_> = ranges.iter().zip(starts).filter_map(listed).collect();
    join_cold_parts(code, &mut list);
    if let Some((debug, units)) = debug {
        assign_units(&mut list, debug, units);
    }
    list
}

/// Whether a label is of the kind that linker scripts define, as `_etext` or `__init_begin`.
fn is_boundary(name: &str) -> bool {
    name != "_start"
        && (["_start", "_end", "_begin", "_start__", "_end__", "text"].iter().any(|end| name.ends_with(end))
            || ["__start_", "__stop_", "__end_"].iter().any(|start| name.starts_with(start)))
}

fn described(debug: &dyn DebugInfo, ranges: &[(Range<Address>, UnitId)]) -> Vec<Range<Address>> {
    let mut units: Vec<_> = ranges.iter().map(|(_, unit)| *unit).collect();
    units.sort_unstable();
    units.dedup();
    let entries = |unit: &UnitId| {
        debug.reader().functions(*unit).iter().map(|each| each.ranges[0].clone()).collect::<Vec<_>>()
    };
    units.par_iter().flat_map_iter(entries).collect()
}

/// Adds those of `more` that start in none of `ranges`, which stay in order.
fn add_uncovered(ranges: &mut Vec<Range<Address>>, more: impl IntoIterator<Item = Range<Address>>) {
    let is_new = |range: &Range<Address>| {
        let before = &ranges[..ranges.partition_point(|known| known.start <= range.start)];
        !before.last().is_some_and(|known| known.contains(&range.start))
    };
    // Discarded functions claim address 0 too, so only a symbol tells what is there.
    let new: Vec<_> = more
        .into_iter()
        .filter(|range| range.start.0 != 0 || range.end.0 == u64::MAX)
        .filter(is_new)
        .collect();
    if !new.is_empty() {
        ranges.extend(new);
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by_key(|range| range.start);
    }
}

/// Gives each `name.cold` to the function `name`: the one in the same source file, or else the only one.
fn join_cold_parts(code: &CodeMap, list: &mut Vec<Listed>) {
    let is_function = |symbol: &&Symbol| symbol.kind == SymbolKind::Function;
    let mut wholes: HashMap<&str, (Vec<&Symbol>, Vec<&Symbol>)> = HashMap::default();
    for part in code.symbols.iter().filter(is_function) {
        if let Some(name) = part.name.strip_suffix(".cold") {
            wholes.entry(name).or_default().0.push(part);
        }
    }
    if wholes.is_empty() {
        return;
    }
    for symbol in code.symbols.iter().filter(is_function) {
        if let Some((_, namesakes)) = wholes.get_mut(&*symbol.name) {
            namesakes.push(symbol);
        }
    }
    let mut joined = vec![false; list.len()];
    for (parts, namesakes) in wholes.values() {
        for part in parts {
            let only = |fits: &dyn Fn(&Symbol) -> bool| {
                let mut fitting = namesakes.iter().filter(|whole| fits(whole));
                fitting.next().filter(|_| fitting.next().is_none())
            };
            let place =
                |symbol: &Symbol| list.binary_search_by_key(&symbol.address, |each| each.code.start).ok();
            let whole =
                only(&|whole| whole.file == part.file).or_else(|| only(&|whole| whole.file.is_none()));
            if let (Some(whole), Some(part)) = (whole.and_then(|whole| place(whole)), place(part))
                && whole != part
            {
                list[whole].cold = Some(list[part].code.clone());
                joined[part] = true;
            }
        }
    }
    let mut joined = joined.into_iter();
    list.retain(|_| joined.next() != Some(true));
}

/// Gives each function the first unit that covers it: the linker keeps the first copy of a template.
fn assign_units(list: &mut [Listed], debug: &dyn DebugInfo, mut ranges: Vec<(Range<Address>, UnitId)>) {
    ranges.sort_unstable_by_key(|(range, unit)| (range.start.0 == 0, *unit));
    let reader = debug.reader();
    for (range, unit) in ranges {
        let first = list.partition_point(|each| each.code.start < range.start);
        let covered = list[first..].iter_mut().take_while(|each| each.code.start < range.end);
        for function in covered.filter(|function| function.unit.is_none()) {
            // A range from address 0 may be that of a discarded function.
            if range.start.0 != 0
                || reader.functions(unit).iter().any(|entry| entry.ranges[0] == function.code)
            {
                function.unit = Some(unit);
            }
        }
    }
}
