//! A type for each heap block that is the same at every moment.
//!
//! The type is what the pointers say at a few moments that the block's own life fixes, whatever moment is being
//! looked at. Two things keep that cheap. The first moment tried is the roundest number in the block's life, which
//! most blocks that are alive together share. And blocks of one size from one call share the type of the first,
//! unless that call is in a wrapper that returns `void *`. A pointer that was stored before its block was born
//! dangles from an earlier block at that address, and says nothing.
//!
//! Where that would take too many moments or too large a heap, the type is the one that the code gives the block's
//! address as soon as it has it (`first_uses`).

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use foldhash::HashMap;
use memlens_analysis::running::{BlockType, BlockTypes, Moment, Pointer, Typed};
use memlens_isa::Control;
use memlens_model::{Block, BlockEvent, RunAddress, TypeId, TypeKind};

use crate::replay::{self, Allocation, HeapChange};
use crate::{Error, Run, first_uses};

/// How many steps of a block's life count, and how many are searched at a time for the first block of a sort.
const HORIZON: u64 = 1 << 20;

/// After a survey of so many parts of objects, a block is looked for at no further moment.
const COSTLY_PARTS: usize = 50_000;

/// From this number on, a block may be one of so many that a survey is slow.
const MANY_BLOCKS: u64 = 5000;

/// How many steps after its birth a block is looked for, where its roundest moment does not tell.
const DELAYS: [u64; 5] = [16, 6, 2, 64, 512];

/// Only so many sorts of block are worth those moments of their own; a wrapper's, only if there are no more blocks.
const MAX_THOROUGH: usize = 64;

/// How many pointers to reused addresses one survey finds the age of, which takes a search of the writes.
const MAX_DATED: usize = 64;

#[derive(Default)]
pub(crate) struct Known {
    firsts: RefCell<Firsts>,
    are_few: OnceCell<bool>,
    /// By the blocks' numbers.
    types: RefCell<HashMap<u64, Option<BlockType>>>,
    surveyed: RefCell<HashMap<u64, Option<BlockType>>>,
    surveys: RefCell<HashMap<u64, Rc<Survey>>>,
    /// How many more parts of objects surveys may look at, if there is a limit.
    allowance: Cell<Option<usize>>,
}

/// The types that the pointers of a moment give, by the blocks' numbers.
#[derive(Default)]
struct Survey {
    types: HashMap<u64, BlockType>,
    is_costly: bool,
}

/// The first block of each sort, and how many sorts came before it, as far as the run has been searched.
#[derive(Default)]
struct Firsts {
    found: HashMap<Sort, (Allocation, usize)>,
    searched: Option<u64>,
    newest: Option<Block>,
}

/// A call, a size, and whether the call had allocated before: `make_shared` and `format!` allocate several things.
type Sort = (RunAddress, u64, bool);

fn sort_of(Allocation { block, follows, .. }: &Allocation) -> Option<Sort> {
    Some((block.allocated?.pc, block.size, *follows))
}

impl Firsts {
    fn add(&mut self, new: Allocation) {
        let rank = self.found.len();
        self.newest = Some(new.block.clone());
        if let Some(sort) = sort_of(&new) {
            self.found.entry(sort).or_insert((new, rank));
        }
    }

    fn of(
        &mut self,
        recording: &replay::Recording,
        sort: Sort,
    ) -> Result<Option<(Allocation, usize)>, Error> {
        while !self.found.contains_key(&sort) && self.searched < Some(recording.steps()) {
            let Some(from) = self.searched else {
                recording.allocations_at(recording.first())?.into_iter().for_each(|each| self.add(each));
                self.searched = Some(recording.first());
                continue;
            };
            self.searched = Some(from + HORIZON);
            recording.heap_changes(from..=from + HORIZON, |change| {
                if let HeapChange::Allocated(mut new) = change.clone() {
                    new.follow(self.newest.as_ref());
                    self.add(new);
                }
                ControlFlow::<()>::Continue(())
            })?;
        }
        Ok(self.found.get(&sort).cloned())
    }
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

/// Gives types to the blocks of one state.
pub(crate) struct Typist<'m, 'r, 'a> {
    pub run: &'m Run<'r, 'a>,
    pub state: &'m replay::Moment<'m>,
}

impl BlockTypes for Typist<'_, '_, '_> {
    fn of(&self, moment: &Moment, block: &Block) -> Option<BlockType> {
        let all = self.state.allocations();
        let own = &all[all.binary_search_by_key(&block.number, |each| each.block.number).ok()?];
        // A damaged chunk is reported by whatever replays it.
        let infer = || self.run.infer(moment, own).ok().flatten();
        *self.run.block_types.types.borrow_mut().entry(block.number).or_insert_with(infer)
    }

    fn predate(&self, bytes: Range<RunAddress>, block: &Block) -> bool {
        let written =
            |call: BlockEvent| self.run.recording.written(bytes, call.step..=self.state.number()).ok();
        block.allocated.and_then(written).is_some_and(|written| !written.contains(&true))
    }

    fn former(&self, pointer: Range<RunAddress>, block: &Block) -> Option<Block> {
        let (all, now) = (self.state.allocations(), self.state.number());
        let place = all.binary_search_by_key(&block.number, |each| each.block.number).ok()?;
        let call =
            block.allocated.filter(|call| all[place].direct && now.saturating_sub(call.step) <= HORIZON)?;
        self.predate(pointer.clone(), block).then_some(())?;
        // A block that is resized in place keeps its pointers.
        let mut earlier =
            all[..place].iter().rev().filter(|each| each.block.address == block.address).peekable();
        let mut start = call;
        while let Some(resized) = earlier.next_if(|each| each.block.freed == Some(start)) {
            start = resized.block.allocated?;
        }
        // `posix_memalign` may store the same address again unseen.
        let mut is_argument = false;
        let look = |_, words: &[u64; _]| {
            is_argument = words.contains(&pointer.start.0);
            ControlFlow::Continue(())
        };
        self.run.recording.trace(start.step..start.step + 1, look).ok()?;
        let stored =
            self.run.own_last_store(pointer, now).filter(|step| *step < start.step && !is_argument)?;
        earlier.find(|each| each.born <= stored).map(|each| each.block.clone())
    }
}

impl Run<'_, '_> {
    /// Leaves blocks without a type once inferring others has taken some time, for a report that must be quick.
    pub fn hurry_block_types(&self) {
        self.block_types.allowance.set(Some(COSTLY_PARTS));
    }

    fn infer(&self, moment: &Moment, own: &Allocation) -> Result<Option<BlockType>, Error> {
        let known = &self.block_types;
        let are_few = *known
            .are_few
            .get_or_init(|| self.recording.allocates_at_most(MAX_THOROUGH as u64).unwrap_or(false));
        let is_wrapped = own.block.allocated.is_some_and(|call| self.is_in_wrapper(call.pc) == Some(true));
        let is_costly = if is_wrapped { !are_few } else { own.direct && own.block.number > MANY_BLOCKS };
        if is_costly && own.born >= self.recording.first() {
            let found = moment.best_block_type(&self.early_targets(own)?, &own.block);
            if found.is_some() || is_wrapped {
                return Ok(found);
            }
        }
        let shared = sort_of(own)
            .filter(|_| !is_wrapped)
            .map(|sort| known.firsts.borrow_mut().of(self.recording, sort));
        let (model, is_thorough) = match shared.transpose()?.flatten() {
            Some((first, rank)) => (first, rank < MAX_THOROUGH),
            None => (own.clone(), are_few),
        };
        if let Some(found) = known.surveyed.borrow().get(&model.block.number) {
            return Ok(*found);
        }
        let mut surveys = self.moments_of(&model, is_thorough)?.map(|moment| self.survey(moment));
        let last = surveys.find(|survey| survey.is_costly || survey.types.contains_key(&model.block.number));
        let mut found = last.and_then(|survey| survey.types.get(&model.block.number).copied());
        // A block can be gone before any variable that points at it counts as declared.
        if found.is_none()
            && is_thorough
            && model.direct
            && model.born >= self.recording.first()
            && let only @ [_] = &self.early_targets(&model)?[..]
        {
            found = moment.best_block_type(only, &model.block);
        }
        Ok(*known.surveyed.borrow_mut().entry(model.block.number).or_insert(found))
    }

    fn early_targets(&self, block: &Allocation) -> Result<Vec<Typed>, Error> {
        self.first_uses(block, self.end_of(block, block.born + first_uses::STEPS)?)
    }

    /// The moment at which a block is freed, or else `limit` if that is sooner.
    fn end_of(&self, block: &Allocation, limit: u64) -> Result<u64, Error> {
        let is_its_end = |change: &HeapChange| match change {
            HeapChange::Released { address, moment, .. } if *address == block.block.address => {
                ControlFlow::Break(*moment)
            }
            _ => ControlFlow::Continue(()),
        };
        let died = match block.died {
            None => self.recording.heap_changes(block.born..=limit, is_its_end)?,
            died => died,
        };
        Ok(died.map_or(limit, |died| died.min(limit)))
    }

    fn is_in_wrapper(&self, pc: RunAddress) -> Option<bool> {
        let file = self.file_at(pc)?;
        let result = file.reader.types()?.peel(file.routine(pc)?.heading.prototype.as_ref()?.result).1;
        Some(matches!(result.kind, TypeKind::Pointer { target: TypeId::VOID, .. }))
    }

    fn moments_of(
        &self,
        block: &Allocation,
        is_thorough: bool,
    ) -> Result<impl Iterator<Item = u64> + use<>, Error> {
        let first = block.born.max(self.recording.first());
        let last =
            self.end_of(block, first + HORIZON)?.saturating_sub(1).min(self.recording.end()).max(first);
        let roundest = (first ^ last).checked_ilog2().map_or(first, |bit| last >> bit << bit);
        let own = DELAYS
            .map(|delay| first + delay)
            .into_iter()
            .chain([last])
            .filter(move |&moment| is_thorough && moment <= last);
        Ok([roundest].into_iter().chain(own))
    }

    /// The step that last wrote some bytes, if it is own code's. A library may store the same value again unseen.
    fn own_last_store(&self, bytes: Range<RunAddress>, moment: u64) -> Option<u64> {
        let write = self.recording.last_write(bytes, moment).ok()??;
        (self.instruction(write.pc)?.control == Control::Next).then_some(write.step)
    }

    fn survey(&self, moment: u64) -> Rc<Survey> {
        let take = || {
            let allowance = Some(&self.block_types.allowance).filter(|left| left.get() != Some(0))?;
            let state = self.recording.moment(moment).ok()?;
            let (all, mut dated) = (state.allocations(), 0);
            let reused = reuses(all);
            let mut is_stale = |pointer: &Pointer, index: usize| {
                reused.get(&index).filter(|_| pointer.handle.is_none()).is_some_and(|&step| {
                    dated += 1;
                    let bytes = pointer.holder.range().filter(|_| dated <= MAX_DATED);
                    bytes
                        .and_then(|bytes| self.own_last_store(bytes, moment))
                        .is_some_and(|stored| stored < step)
                })
            };
            let (types, parts) = Moment::new(self.program, &state).surveyed_types(&mut is_stale);
            allowance.update(|left| left.map(|left| left.saturating_sub(parts + all.len())));
            let types = types.into_iter().map(|(index, found)| (all[index].block.number, found)).collect();
            Some(Survey { types, is_costly: parts >= COSTLY_PARTS })
        };
        Rc::clone(
            self.block_types
                .surveys
                .borrow_mut()
                .entry(moment)
                .or_insert_with(|| Rc::new(take().unwrap_or_default())),
        )
    }
}
