//! The strays among the writes to one object, found by replaying the steps that lead up to those that may be one.

use std::ops::Range;

use foldhash::HashMap;
use memlens_model::RunAddress;

use crate::replay::{Origin, Write};
use crate::{Error, Run, Stray};

/// How many steps before a suspect write are replayed to see where the run of writes began.
const LEAD_IN: u64 = 50_000;

/// Stretches that are nearer than this are replayed as one.
const MIN_GAP: u64 = 200_000;

/// What the search for strays may cost, in plain steps, before only some of the writes are checked; and for how
/// many instructions the first and the last then are.
const BUDGET: u64 = 10_000_000;
const MAX_SUSPECTS: usize = 64;

/// The writes to an object that may be strays.
pub struct Suspects {
    /// Whether the object is a variable or a static, which a store to a fixed place cannot hit by mistake.
    is_plain_variable: bool,
    stretches: Vec<Range<u64>>,
    /// For each instruction that is suspect, the moments of its first and its last write.
    writers: HashMap<Option<RunAddress>, Option<[u64; 2]>>,
    /// The last one that was not suspect.
    innocent: Option<Option<RunAddress>>,
}

impl Suspects {
    pub(crate) fn new(is_plain_variable: bool) -> Self {
        Self { is_plain_variable, stretches: Vec::new(), writers: HashMap::default(), innocent: None }
    }

    /// Takes note of the next write.
    pub fn add(&mut self, run: &Run, write: &Write) {
        let pc = write.by.map(|by| by.pc);
        if self.innocent == Some(pc) {
            return;
        }
        let is_suspect = || {
            !self.is_plain_variable
                || write.origin == Origin::Library
                || pc.and_then(|pc| run.instruction(pc)).is_some_and(|each| each.roaming_store.is_some())
        };
        if let Some([_, last]) =
            self.writers.entry(pc).or_insert_with(|| is_suspect().then_some([write.moment; 2]))
        {
            *last = write.moment;
            lead_up_to(write.moment, &mut self.stretches);
        } else {
            self.innocent = Some(pc);
        }
    }

    /// The strays that lead up to those writes; and unless `is_thorough`, maybe a step from which only the first and
    /// the last write of each instruction was checked.
    pub fn strays(self, run: &Run, is_thorough: bool) -> Result<(Vec<Stray>, Option<u64>), Error> {
        let Self { stretches, writers, .. } = self;
        let (mut found, mut budget, mut sampled_from) =
            (Vec::new(), if is_thorough { u64::MAX } else { BUDGET }, None);
        for steps in stretches {
            let strays = run.strays(steps.clone(), budget)?;
            found.extend(strays.list);
            budget = budget.saturating_sub(strays.cost + MIN_GAP);
            sampled_from = strays.unchecked_from;
            if sampled_from.is_some() {
                break;
            }
        }
        // An instruction that strays here seldom has any other business here.
        let mut ends: Vec<_> =
            writers.into_values().flatten().flatten().filter(|end| Some(*end) > sampled_from).collect();
        ends.sort_unstable();
        ends.dedup();
        let mut stretches = Vec::new();
        ends.into_iter()
            .rev()
            .take(sampled_from.map_or(0, |_| 2 * MAX_SUSPECTS))
            .rev()
            .for_each(|end| lead_up_to(end, &mut stretches));
        for steps in stretches {
            let is_new = |stray: &Stray| stray.writes.last().map(|(by, _)| by.step) >= sampled_from;
            found.extend(run.strays(steps, u64::MAX)?.list.into_iter().filter(is_new));
        }
        Ok((found, sampled_from))
    }
}

/// Adds the steps that lead up to a moment to some rising stretches.
fn lead_up_to(moment: u64, stretches: &mut Vec<Range<u64>>) {
    let start = moment.saturating_sub(LEAD_IN);
    match stretches.last_mut() {
        Some(last) if start <= last.end + MIN_GAP => last.end = moment,
        _ => stretches.push(start..moment),
    }
}
