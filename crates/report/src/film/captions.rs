//! What is said at each moment: what its step did, and what the registers now mean.
//!
//! That is about half of the work of a film, and needs nothing of the other half, which draws memory. So for a long
//! run a second thread replays the same moments, and hands the captions over in order.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::mpsc::{self, SyncSender};

use foldhash::HashMap;
use memlens_history::{Error, Run};
use memlens_model::{RunAddress, STACK_SIZE};
use rayon::ThreadPoolBuilder;

use super::registers::{News, Watch};
use super::scenes::{self, Scene};
use crate::history::{Change, Fixed, changes};

/// How many captions are handed over at once, and by how many such batches their thread may be ahead.
const BATCH: usize = 128;
const LEAD: usize = 64;

/// A thing that a step did: its kind, its name and its text.
pub(super) type Deed = (&'static str, Option<String>, String);

pub(super) struct Caption {
    /// None for a film's first moment.
    pub did: Option<Vec<Deed>>,
    pub registers: Vec<News>,
}

/// Writes the captions of consecutive moments.
#[derive(Default)]
pub(super) struct Narrator {
    fixed: HashMap<RunAddress, Fixed>,
    registers: Watch,
}

impl Narrator {
    pub fn caption(&mut self, run: &Run, scene: &Scene) -> Result<Caption, Error> {
        let &Scene { moment, allocations, step, since, is_exit, .. } = scene;
        let did = step.map(|step| {
            let fixed = self.fixed.entry(step.pc).or_insert_with(|| Fixed::new(run, step.pc));
            let did = changes(run, (allocations, moment), step, fixed)?.into_iter();
            Ok(did.map(|Change { kind, name, text, .. }| (kind, name, text)).collect())
        });
        let did = did.transpose()?;
        let registers = match step.filter(|_| is_exit) {
            Some(last) => News::of_last(last),
            None => self.registers.news(moment, since, |register| {
                step.is_some_and(|step| step.registers.iter().any(|change| change.register == register))
            }),
        };
        Ok(Caption { did, registers })
    }
}

/// The captions that their thread has written, in order. It stops once they are dropped.
pub(super) type Handed = std::iter::Flatten<mpsc::IntoIter<Vec<Result<Caption, Error>>>>;

/// Lends `take` the captions of some moments from a second thread, unless the run is short or none can be started.
pub(super) fn beside<T>(
    run: &Run,
    moments: &RangeInclusive<u64>,
    take: impl FnOnce(Option<Handed>) -> T,
) -> T {
    // In a pool of its own, it never needs a thread that is waiting for its captions.
    let start = || ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_SIZE).build().ok();
    let Some(pool) = (!scenes::is_short(run)).then(start).flatten() else { return take(None) };
    let (recording, program, (sender, receiver)) =
        (run.recording, run.program.sibling(), mpsc::sync_channel(LEAD));
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| {
            if let Err(error) =
                Run::new(recording, &program()).and_then(|run| narrate(&run, moments, &sender))
            {
                _ = sender.send(vec![Err(error)]);
            }
        });
        take(Some(receiver.into_iter().flatten()))
    })
}

fn narrate(
    run: &Run,
    moments: &RangeInclusive<u64>,
    sender: &SyncSender<Vec<Result<Caption, Error>>>,
) -> Result<(), Error> {
    let (mut narrator, mut batch) = (Narrator::default(), Vec::new());
    let result = scenes::replay(run, moments, |scene| {
        batch.push(Ok(narrator.caption(run, scene)?));
        let is_unwanted = batch.len() == BATCH && sender.send(std::mem::take(&mut batch)).is_err();
        Ok(if is_unwanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    _ = sender.send(batch);
    result
}
