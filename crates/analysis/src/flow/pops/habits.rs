//! How compilers set up calls. Each habit narrows the limits, unless the function's code contradicts it.

use memlens_model::Platform;

use super::limits::{FAR, Limit, Limits};
use super::survey::{Site, Survey};
use crate::flow::{Flow, Surroundings};

/// How many doubtful limits are tried one by one, if they cannot all hold.
const MAX_TRIES: usize = 64;

/// Returns the level at which the function rests between calls, if a habit shows it.
pub(super) fn apply(
    limits: &mut Limits,
    survey: &Survey,
    flow: &Flow,
    surroundings: &dyn Surroundings,
) -> Option<i64> {
    let open = || survey.calls.iter().filter(|call| call.is_open());
    let may_nest = may_nest_calls(flow, surroundings);
    if !may_nest {
        limits.adopt(open().map(|call| Limit::Rise(call.before, call.after, 0, call.arguments.most())));
    }
    let first = survey.calls.first().filter(|_| !survey.allocates)?;
    // A function that realigns to less than the ABI's unit was compiled for less.
    let unit = i64::from(flow.machine.stack_alignment);
    let alignment = survey.realigned_to.map_or(unit, |own| if own < unit { 4 } else { unit });
    let resting = if survey.calls.iter().any(|call| call.arguments.pushed() > 0) || survey.frees_arguments {
        free_no_more_than_set_up(limits, survey, first, alignment)
    } else {
        share_one_level(limits, survey, first, alignment)
    };
    if !limits.adopt(survey.likely.iter().copied()) {
        survey.likely.iter().take(MAX_TRIES).for_each(|&limit| _ = limits.adopt([limit]));
    }
    if flow.values.target.platform == Platform::Windows && !may_nest && !survey.returns.is_empty() {
        start_at_one_level(limits, survey);
    }
    resting
}

/// clang frees one call's arguments before it pushes the next one's. What a return demands is the check on that.
fn start_at_one_level(limits: &mut Limits, survey: &Survey) {
    let pushing =
        survey.calls.iter().filter(|call| call.arguments.pushed() > 0 || call.arguments.most() == 0);
    let starts: Vec<_> = pushing.map(|call| call.before.plus(call.arguments.pushed())).collect();
    limits.adopt(starts.windows(2).map(|pair| Limit::equal(pair[0], pair[1])));
}

/// Microsoft's compiler makes a call while arguments of a later one are pushed already. It shows by its encodings: gcc
/// and clang write a `mov` or an `xor` between registers in the other direction.
fn may_nest_calls(flow: &Flow, surroundings: &dyn Surroundings) -> bool {
    flow.values.target.platform == Platform::Windows
        && flow
            .instructions()
            .iter()
            .any(|each| matches!(surroundings.bytes_at(each.address), [0x8b | 0x33, 0xc0..=0xff, ..]))
}

/// A function that pushes no argument has room for all of them, and takes back at once what a callee pops.
fn share_one_level(limits: &mut Limits, survey: &Survey, first: &Site, alignment: i64) -> Option<i64> {
    // Whole units of the alignment may as well be room for the next call.
    let most = if alignment > 4 && !survey.moves_arguments { alignment - 1 } else { FAR };
    let at_calls = survey.calls.iter().flat_map(|call| {
        let popped = Limit::Rise(call.before, call.after, 0, if call.is_open() { most } else { FAR });
        [Limit::equal(first.before, call.before), popped]
    });
    let between = survey.deepest().into_iter().skip(1).map(|level| Limit::Rise(first.before, level, 0, FAR));
    limits.adopt(at_calls.chain(between)).then_some(first.before.offset)
}

/// The stack pointer never comes back above where the first call's arguments end. If those are padded to the ABI's
/// alignment, then so are those of each callee that the compiler does not see.
fn free_no_more_than_set_up(
    limits: &mut Limits,
    survey: &Survey,
    first: &Site,
    alignment: i64,
) -> Option<i64> {
    let bottom = first.before.offset;
    let occupied = survey.occupied.iter().copied().filter(|&place| place >= bottom).min().unwrap_or(0);
    // The prologue may make room for arguments too.
    let end = (bottom + first.arguments.likely()).max(survey.reserved.unwrap_or(bottom)).min(occupied);
    let padded = end + (-end).rem_euclid(alignment);
    let below = |top: i64| survey.peaks.iter().map(move |&peak| Limit::at_most(peak, top));
    let open = survey.calls.iter().filter(|call| call.is_open());
    let aligned = open.map(|call| Limit::Multiple(call.before, alignment));
    if alignment > 4 && padded <= occupied && limits.adopt(below(padded).chain(aligned)) {
        return Some(padded);
    }
    limits.adopt(below(padded.min(occupied)));
    None
}
