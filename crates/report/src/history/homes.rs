//! Where each of a run's own things lived.

use std::ops::ControlFlow;

use memlens_analysis::running::{Area, Moment};
use memlens_history::replay::{Allocation, HeapChange};
use memlens_history::{Error, Run};
use memlens_model::{Block, BlockSource, RunAddress};

use super::origin;

/// A variable, a function or a block.
pub(super) struct Home {
    pub area: Area,
    pub name: String,
    pub address: RunAddress,
    /// The address that the linker gave it, if it is in the program's file.
    pub linked: Option<u64>,
}

/// The program's own blocks over a whole recording.
#[derive(Default)]
pub(super) struct Census {
    /// The first block of each call that allocated.
    firsts: Vec<Block>,
    /// How many blocks the allocator gave and how many bytes, and then the same of `mmap`.
    totals: [(u64, u64); 2],
    /// The first moment that has the last of them.
    pub last_born: Option<u64>,
}

impl Census {
    pub fn new(run: &Run) -> Result<Self, Error> {
        let (recording, mut census, mut sites) =
            (run.recording, Self::default(), foldhash::HashSet::default());
        let mut add = |each: &Allocation| {
            if is_users(run, each) {
                let (count, bytes) =
                    &mut census.totals[usize::from(each.block.source == BlockSource::Mapping)];
                (*count, *bytes) = (*count + 1, bytes.saturating_add(each.block.size));
                census.firsts.extend(
                    sites.insert(each.block.allocated.map(|call| call.pc)).then(|| each.block.clone()),
                );
                census.last_born = Some(each.born);
            }
        };
        recording
            .allocations_at(recording.first())?
            .iter()
            .filter(|each| each.died.is_none())
            .for_each(&mut add);
        recording.heap_changes(recording.first()..=recording.steps(), |change| {
            if let HeapChange::Allocated(new) = change {
                add(new);
            }
            ControlFlow::<()>::Continue(())
        })?;
        Ok(census)
    }

    /// How many blocks and bytes came from a source.
    pub fn total(&self, source: BlockSource) -> (u64, u64) {
        self.totals[usize::from(source == BlockSource::Mapping)]
    }
}

/// The outermost own call and its variables, the statics, and the first block of each call that allocated.
pub(super) fn homes(run: &Run, end: &Moment, census: &Census) -> Vec<Home> {
    let mut homes = Vec::new();
    let mut add = |name: &str, address: RunAddress, area: Option<Area>| {
        let program = end.snapshot.modules.first().filter(|module| module.range.contains(&address));
        let linked = program.map(|module| module.at_link_time(address).0);
        homes.extend(area.or_else(|| end.site_without_block(address).area).map(|area| Home {
            area,
            name: name.into(),
            address,
            linked,
        }));
    };
    if let Some(id) = (0..end.snapshot.threads.len().min(1))
        .flat_map(|thread| end.frames(thread))
        .filter(|id| end.is_own(*id))
        .last()
    {
        let (call, function) = (end.activation(id), end.frame(id).function.as_deref().unwrap_or_default());
        let entry = end
            .file_at(call.place)
            .and_then(|file| Some(file.module.at_run_time(file.routine(call.place)?.listed.code.start)));
        entry.into_iter().for_each(|entry| add(function, entry, Some(Area::Text)));
        let variables: Vec<_> = end
            .variables(id)
            .iter()
            .filter_map(|each| Some((&each.object.path, each.object.address()?)))
            .collect();
        variables.iter().for_each(|(name, address)| add(name, *address, None));
        call.return_slot
            .filter(|_| variables.is_empty())
            .into_iter()
            .for_each(|slot| add(&format!("the frame of {function}"), slot, Some(Area::Stack)));
    }
    for (_, object) in end.statics(0) {
        object.address().into_iter().for_each(|address| add(&object.path, address, None));
    }
    for block in &census.firsts {
        let Some(call) = block.allocated else { continue };
        let area = if block.source == BlockSource::Mapping { Area::Mapping } else { Area::Heap };
        let name = origin(run, call.pc)
            .1
            .map_or_else(|| "a block".into(), |place| format!("a block from {}", place.short()));
        add(&name, block.address, Some(area));
    }
    homes.sort_by_key(|home| (home.area, home.address));
    homes
}

/// Whether a block is the program's own, rather than something that the C library or a panic keeps for itself.
pub(crate) fn is_users(run: &Run, allocation: &Allocation) -> bool {
    let is_of_a_container = allocation.family != memlens_history::replay::Family::Malloc
        && allocation.block.source != BlockSource::Mapping;
    let is_copy =
        |name: std::rc::Rc<str>| ["strdup", "strndup", "getline", "getdelim", "asprintf"].contains(&&*name);
    let is_of_own_call = |call: memlens_model::BlockEvent| {
        run.instruction(call.pc).is_some_and(|each| each.control != memlens_isa::Control::Return)
    };
    !run.is_of_panic(allocation)
        && allocation.block.allocated.is_some_and(|call| {
            allocation.direct
                || is_of_a_container && is_of_own_call(call)
                || run.library_callee(call.pc).is_some_and(is_copy)
        })
}
