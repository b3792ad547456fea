//! What became of the program's own blocks over a whole run.

use std::ops::ControlFlow;
use std::rc::Rc;

use foldhash::HashSet;
use memlens_analysis::running::{Moment, Reach};
use memlens_isa::Control;
use memlens_model::{Block, BlockEvent, BlockSource};

use crate::replay::{Allocation, Family, HeapChange};
use crate::{Error, Run};

/// The C library's functions whose blocks are the caller's to free.
const COPIERS: [&str; 5] = ["strdup", "strndup", "getline", "getdelim", "asprintf"];

/// The program's own blocks over a whole recording.
#[derive(Default)]
pub struct Census {
    /// The first block of each call that allocated.
    pub firsts: Vec<Block>,
    /// The first moment that has the last of them.
    pub last_born: Option<u64>,
    /// Those of the allocator, and of `mmap`.
    tallies: [Tally; 2],
    /// The numbers of all blocks that are never freed, but for those of panics and from before the first step.
    kept: Vec<u64>,
}

/// The blocks from one source.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// How many there were.
    pub blocks: u64,
    /// How many bytes they had.
    pub bytes: u64,
    /// How many of them were not given back.
    pub left: u64,
}

impl Census {
    /// The blocks from a source.
    pub fn of(&self, source: BlockSource) -> Tally {
        self.tallies[usize::from(source == BlockSource::Mapping)]
    }

    fn tally(&mut self, block: &Block) -> &mut Tally {
        &mut self.tallies[usize::from(block.source == BlockSource::Mapping)]
    }

    /// The blocks that nothing points to at the `end` of the program's own code, by their places in its heap.
    /// Destructors of statics and the runtime may free one after that, and then it is not among them.
    pub fn leaks(&self, end: &Moment) -> Vec<usize> {
        let kept = self.kept.iter().filter_map(|number| end.heap()?.numbered(*number));
        let reach = kept.clone().next().and_then(|_| end.reach(true)).unwrap_or_default();
        kept.filter(|index| reach.get(*index) == Some(&Reach::Lost)).collect()
    }
}

impl Run<'_, '_> {
    /// Counts the program's own blocks.
    pub fn census(&self) -> Result<Census, Error> {
        let (recording, mut census, mut sites) = (self.recording, Census::default(), HashSet::default());
        let mut add = |each: &Allocation| {
            if self.is_users(each) {
                let tally = census.tally(&each.block);
                (tally.blocks, tally.bytes) = (tally.blocks + 1, tally.bytes.saturating_add(each.block.size));
                census.firsts.extend(
                    sites.insert(each.block.allocated.map(|call| call.pc)).then(|| each.block.clone()),
                );
                census.last_born = Some(each.born);
            }
        };
        self.live_at(recording.first())?.for_each(|each| add(&each));
        recording.heap_changes(recording.first()..=recording.steps(), |change| {
            if let HeapChange::Allocated(new) = change {
                add(new);
            }
            ControlFlow::<()>::Continue(())
        })?;
        for each in self.live_at(recording.steps())? {
            census.tally(&each.block).left += u64::from(self.is_users(&each));
            census.kept.extend(
                (each.block.allocated.is_some() && !self.is_of_panic(&each)).then_some(each.block.number),
            );
        }
        Ok(census)
    }

    fn live_at(&self, moment: u64) -> Result<impl Iterator<Item = Allocation>, Error> {
        Ok(self.recording.allocations_at(moment)?.into_iter().filter(|each| each.died.is_none()))
    }

    /// Whether a block is the program's own, rather than something that the C library or a panic keeps for itself.
    pub fn is_users(&self, allocation: &Allocation) -> bool {
        let is_of_a_container =
            allocation.family != Family::Malloc && allocation.block.source != BlockSource::Mapping;
        let is_copy = |name: Rc<str>| COPIERS.contains(&&*name);
        let is_of_own_call =
            |call: BlockEvent| self.instruction(call.pc).is_some_and(|each| each.control != Control::Return);
        !self.is_of_panic(allocation)
            && allocation.block.allocated.is_some_and(|call| {
                allocation.direct
                    || is_of_a_container && is_of_own_call(call)
                    || self.library_callee(call.pc).is_some_and(is_copy)
            })
    }

    /// The first call that gives back one of the program's own blocks that are live at a moment.
    pub fn first_release_after(&self, moment: u64) -> Result<Option<BlockEvent>, Error> {
        let (recording, live) = (self.recording, std::cell::OnceCell::new());
        let from = moment.max(recording.first());
        let addresses = || {
            Ok(self
                .live_at(from)?
                .filter(|each| self.is_users(each))
                .map(|each| each.block.address)
                .collect())
        };
        let first = recording.heap_changes(from..=recording.steps(), |change| match change {
            HeapChange::Released { address, by: Some(call), .. } => match live.get_or_init(addresses) {
                Ok::<HashSet<_>, Error>(live) if !live.contains(address) => ControlFlow::Continue(()),
                _ => ControlFlow::Break(*call),
            },
            _ => ControlFlow::Continue(()),
        })?;
        live.into_inner().transpose()?;
        Ok(first.filter(|call| call.step >= recording.first()))
    }
}
