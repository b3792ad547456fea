//! Where each of a run's own things lived.

use memlens_analysis::running::{Area, Moment};
use memlens_history::{Census, Run};
use memlens_model::{BlockSource, RunAddress};

use super::origin;

/// A variable, a function or a block.
pub(super) struct Home {
    pub area: Area,
    pub name: String,
    pub address: RunAddress,
    /// The address that the linker gave it, if it is in the program's file.
    pub linked: Option<u64>,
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
