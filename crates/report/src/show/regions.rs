//! The address space.

use memlens_analysis::running::Moment;
use memlens_model::{Backing, BlockSource, Region, Role, RunAddress};
use schemars::JsonSchema;
use serde::Serialize;

/// A range of the address space.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct RegionReport {
    pub address: String,
    pub size: u64,
    pub permissions: Option<String>,
    /// Its file's name, or what it is for.
    pub name: String,
    /// For the program, its main sections here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sections: Vec<String>,
    #[serde(skip)]
    pub is_library: bool,
}

pub(super) fn report(moment: &Moment) -> Vec<RegionReport> {
    let program = moment.snapshot.modules.first();
    let report = |region: &Region| {
        let module = moment.module_at(region.range.start);
        let is_program = module.is_some() && module == program;
        RegionReport {
            address: region.range.start.to_string(),
            size: region.range.end.offset_from(region.range.start).unwrap_or(0),
            permissions: region.permissions.map(|allowed| allowed.to_string()),
            name: module.map_or_else(
                || purpose(moment, region),
                |module| moment.module_name(&module.path).to_owned(),
            ),
            sections: if is_program { sections(moment, region) } else { Vec::new() },
            is_library: module.is_some() && !is_program,
        }
    };
    moment.snapshot.regions.iter().map(report).collect()
}

fn sections(moment: &Moment, region: &Region) -> Vec<String> {
    let Some(file) = moment.file_at(region.range.start) else { return Vec::new() };
    let is_main =
        |role| matches!(role, Role::Code | Role::Constants | Role::Strings | Role::Data | Role::Zeroed);
    let here = file.functions.code.binary.sections.iter().filter(|section| {
        let (start, end) = (file.module.at_run_time(section.address), file.module.at_run_time(section.end()));
        is_main(section.role)
            && start < region.range.end
            && region.range.start < end
            && !matches!(&*section.name, ".init" | ".fini")
    });
    here.map(|section| section.name.to_string()).collect()
}

fn purpose(moment: &Moment, region: &Region) -> String {
    let threads = &moment.snapshot.threads;
    let has = |address: Option<RunAddress>| address.is_some_and(|address| region.range.contains(&address));
    let stack = moment
        .threads_near(region.range.start)
        .find(|&thread| moment.is_in_stack(thread, region.range.start));
    let blocks = moment.heap().and_then(|heap| {
        let first = heap.live().partition_point(|&index| heap.blocks[index].address < region.range.start);
        let index = *heap.live().get(first).filter(|&&index| has(Some(heap.blocks[index].address)))?;
        Some(if heap.blocks[index].source == BlockSource::Mapping {
            format!("mapping ({})", heap.name(index))
        } else {
            "heap".into()
        })
    });
    match (&region.backing, stack) {
        (Backing::File { path, .. }, _) => path.clone(),
        (Backing::Kernel(name), _) => format!("[{name}]"),
        (Backing::Heap, _) => "heap".into(),
        (_, Some(thread)) if threads.len() > 1 => format!("stack of thread {}", threads[thread].id),
        (Backing::Stack, _) | (_, Some(_)) => "stack".into(),
        _ => {
            let locals = moment
                .threads_near(region.range.start)
                .any(|thread| has(threads[thread].thread_pointer))
                .then(|| "thread-locals".to_owned());
            let uses: Vec<_> = blocks.into_iter().chain(locals).collect();
            if uses.is_empty() { "anonymous".into() } else { uses.join(", ") }
        }
    }
}
