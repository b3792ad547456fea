//! The moments of a film in turn, each with the step that led to it.

use std::ops::{ControlFlow, RangeInclusive};

use memlens_analysis::running::{Heritage, Moment};
use memlens_history::replay::{Allocation, Ending, Step};
use memlens_history::{Error, Run};

use super::since::Since;

/// Telling which variables have not been written yet searches the recording at each moment, so it is done only
/// for a run of up to so many steps.
const MAX_STEPS_WITH_LIFETIMES: u64 = 2_000;

/// Each moment goes through every frame, and a change to the heap may move every block in its list. A film ends
/// once it has passed so many of them.
const MAX_WORK: usize = 2_000_000_000;
const WORK_OF_A_FRAME: usize = 1024;

/// How many of the nearest blocks a step's writes name by their paths. No more are drawn.
const NAMED_BLOCKS: usize = 24;

/// One moment.
pub(super) struct Scene<'s, 'm, 'a> {
    pub moment: &'s Moment<'m, 'a>,
    pub allocations: &'s [Allocation],
    /// The step before it, unless it is the first.
    pub step: Option<&'s Step>,
    pub since: &'s Since,
    /// Whether the program exits after that step.
    pub is_exit: bool,
    pub is_last: bool,
}

/// Whether a run is short enough for each of its moments to be worked out anew, with lifetimes.
pub(super) fn is_short(run: &Run) -> bool {
    run.recording.steps() <= MAX_STEPS_WITH_LIFETIMES
}

/// Hands `visit` each of some moments, until it has had enough or they have taken too much work.
pub(super) fn replay(
    run: &Run,
    moments: &RangeInclusive<u64>,
    mut visit: impl FnMut(&Scene) -> Result<ControlFlow<()>, Error>,
) -> Result<(), Error> {
    let (recording, is_short) = (run.recording, is_short(run));
    let exit = matches!(recording.ending(), Ending::Exited(_)).then(|| recording.end());
    let mut state = recording.moment(*moments.start())?;
    let (mut step, mut since, mut heritage, mut work) =
        (None::<Step>, Since::default(), Heritage::default(), 0);
    loop {
        let (allocations, step_before) = (state.allocations(), step.as_ref());
        let mut moment = if is_short { run.view_with_lifetimes(&state)? } else { run.view(&state) };
        moment.limit_paths(NAMED_BLOCKS);
        since.advance(&mut moment, step_before.filter(|_| !is_short), heritage);
        work += WORK_OF_A_FRAME * moment.snapshot.threads.first().map_or(0, |_| moment.stack(0).frames.len());
        work += step_before.filter(|step| !step.blocks.is_empty()).map_or(0, |_| allocations.len());
        let is_last = state.number() >= *moments.end() || work > MAX_WORK;
        let is_exit = step_before.is_some_and(|step| Some(step.number) == exit);
        let scene =
            Scene { moment: &moment, allocations, step: step_before, since: &since, is_exit, is_last };
        if visit(&scene)?.is_break() || is_last {
            return Ok(());
        }
        heritage = moment.into_heritage();
        step = state.advance()?;
    }
}
