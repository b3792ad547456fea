//! A type for each heap block that is the same at every moment.
//!
//! The type is what the pointers say at a few moments that the block's own life fixes, whatever moment is being
//! looked at. Two things keep that cheap. The first moment tried is the roundest number in the block's life, which
//! most blocks that are alive together share. And blocks of one size from one call share the type of the first,
//! unless that call is in a wrapper that returns `void *`. A pointer that was stored before its block was born
//! dangles from an earlier block at that address, and says nothing.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use memlens_analysis::running::{BlockType, BlockTypes, Moment, Pointer};
use memlens_isa::Control;
use memlens_model::{RunAddress, TypeId, TypeKind};

use crate::Run;
use crate::replay::Allocation;

/// How many steps after its birth a block is looked for, where its roundest moment does not tell.
const DELAYS: [u64; 5] = [16, 6, 2, 64, 512];

/// Only so many sorts of block are worth those moments of their own; a wrapper's, only if there are no more blocks.
const MAX_THOROUGH: usize = 64;

/// How many pointers to reused addresses one survey finds the age of, which takes a search of the writes.
const MAX_DATED: usize = 64;

#[derive(Default)]
pub(crate) struct Known {
    /// The first block of each sort, and how many sorts came before it.
    firsts: OnceCell<HashMap<Sort, (usize, usize)>>,
    /// For each block at an address that an earlier one had, the step that gave the address out again.
    reused: OnceCell<HashMap<usize, u64>>,
    types: RefCell<HashMap<usize, Option<BlockType>>>,
    surveys: RefCell<HashMap<u64, Rc<HashMap<usize, BlockType>>>>,
}

/// A call, a size, and whether the call had allocated before: `make_shared` and `format!` allocate several things.
type Sort = (RunAddress, u64, bool);

fn sort_of(all: &[Allocation], index: usize) -> Option<Sort> {
    let (block, before) = (&all[index].block, index.checked_sub(1).map(|index| &all[index].block));
    Some((block.allocated?.pc, block.size, before.is_some_and(|before| before.allocated == block.allocated)))
}

/// A block that is resized in place keeps its pointers, and so its age.
fn reuses(all: &[Allocation]) -> HashMap<usize, u64> {
    let (mut latest, mut reused) = (HashMap::default(), HashMap::default());
    for (index, Allocation { block, .. }) in all.iter().enumerate() {
        let Some((before, call)) = latest.insert(block.address, index).zip(block.allocated) else { continue };
        let is_resized = all[before].block.freed == Some(call);
        let step = if is_resized { reused.get(&before).copied() } else { Some(call.step) };
        reused.extend(step.map(|step| (index, step)));
    }
    reused
}

impl BlockTypes for Run<'_, '_> {
    fn of(&self, index: usize) -> Option<BlockType> {
        let all = self.recording.allocations().ok().filter(|all| index < all.len())?;
        let firsts = self.block_types.firsts.get_or_init(|| {
            let mut firsts = HashMap::default();
            for (index, sort) in (0..all.len()).filter_map(|index| Some((index, sort_of(all, index)?))) {
                let before = firsts.len();
                firsts.entry(sort).or_insert((index, before));
            }
            firsts
        });
        let shared = sort_of(all, index).filter(|(pc, ..)| self.is_in_wrapper(*pc) != Some(true));
        let own_rank = if all.len() <= MAX_THOROUGH { index } else { usize::MAX };
        let (index, rank) = shared.map_or((index, own_rank), |sort| firsts[&sort]);
        let infer = || {
            self.moments_of(&all[index], rank < MAX_THOROUGH)
                .find_map(|moment| self.survey(moment).get(&index).copied())
        };
        *self.block_types.types.borrow_mut().entry(index).or_insert_with(infer)
    }
}

impl Run<'_, '_> {
    fn is_in_wrapper(&self, pc: RunAddress) -> Option<bool> {
        let file = self.file_at(pc)?;
        let result = file.reader.types()?.peel(file.routine(pc)?.heading.prototype.as_ref()?.result).1;
        Some(matches!(result.kind, TypeKind::Pointer { target: TypeId::VOID, .. }))
    }

    fn moments_of(&self, allocation: &Allocation, is_thorough: bool) -> impl Iterator<Item = u64> {
        let first = allocation.born.max(self.recording.first());
        let last = allocation
            .died
            .map_or(u64::MAX, |died| died.saturating_sub(1))
            .min(self.recording.end())
            .max(first);
        let roundest = (first ^ last).checked_ilog2().map_or(first, |bit| last >> bit << bit);
        let own = DELAYS
            .map(|delay| first + delay)
            .into_iter()
            .chain([last])
            .filter(move |&moment| is_thorough && moment <= last);
        [roundest].into_iter().chain(own)
    }

    /// Whether own code last stored a pointer before a step. A library may store the same value again unseen.
    fn was_stored_before(&self, pointer: &Pointer, step: u64, moment: u64) -> Option<bool> {
        let write = self.recording.last_write(pointer.holder.range()?, moment).ok()??;
        Some(write.step < step && self.instruction(write.pc)?.control == Control::Next)
    }

    fn survey(&self, moment: u64) -> Rc<HashMap<usize, BlockType>> {
        let take = || {
            let all = self.recording.allocations().unwrap_or_default();
            let (reused, mut dated) = (self.block_types.reused.get_or_init(|| reuses(all)), 0);
            let mut is_stale = |pointer: &Pointer, index: usize| {
                reused.get(&index).filter(|_| pointer.handle.is_none()).is_some_and(|&step| {
                    dated += 1;
                    dated <= MAX_DATED && self.was_stored_before(pointer, step, moment) == Some(true)
                })
            };
            let state = self.recording.moment(moment).ok();
            Rc::new(
                state
                    .map(|state| Moment::new(self.program, &state).surveyed_types(&mut is_stale))
                    .unwrap_or_default(),
            )
        };
        Rc::clone(self.block_types.surveys.borrow_mut().entry(moment).or_insert_with(take))
    }
}
