//! How full each region of a linker script's `MEMORY` is.
//!
//! The script gives the regions and says which one each section goes to; the linked file gives the
//! addresses. As in ld's `--print-memory-usage`, a region is used from its origin to the end of the last
//! thing in it. A section that is copied at start-up counts both where it runs and where it is stored.

mod cursor;
mod expression;
mod script;

use memlens_model::{Address, Binary, Role, SectionId};

use self::expression::Evaluator;
pub use self::expression::{Symbols, number};
pub use self::script::{Script, Sources};

/// One region of `MEMORY`.
#[derive(Clone, Debug)]
pub struct Region {
    /// Its name.
    pub name: String,
    /// The other names that `REGION_ALIAS` gives it.
    pub aliases: Vec<String>,
    /// Its first byte.
    pub origin: Address,
    /// Its length.
    pub size: u64,
    /// The bytes from its origin to the end of its last section, which may be more than it has.
    pub used: u64,
    /// The sections in it, each with whether only its initial values are there.
    pub sections: Vec<(SectionId, bool)>,
}

/// The regions of a script, filled with the sections of the file that was linked by it.
pub fn regions(script: &Script, symbols: &Symbols, binary: &Binary) -> Result<Vec<Region>, String> {
    let path = &script.path;
    if script.regions.is_empty() {
        return Err(format!("{path}: it has no MEMORY command, so there are no regions"));
    }
    let evaluator = Evaluator::new(script, symbols);
    let mut regions = Vec::new();
    for stated in &script.regions {
        let (name, place) = (stated.name.clone(), &stated.place);
        let value = |what, text| {
            evaluator
                .value(text)
                .map_err(|cause| format!("{place}: the {what} of {name} cannot be resolved: {cause}"))
        };
        let (origin, size) = (Address(value("ORIGIN", &stated.origin)?), value("LENGTH", &stated.length)?);
        let aliases = script.aliases_of(regions.len());
        regions.push(Region { name, aliases, origin, size, used: 0, sections: Vec::new() });
    }
    for (id, section) in binary.each_section().filter(|(_, section)| section.role != Role::ThreadZeroed) {
        let placement = script.placements.get(&*section.name);
        let runs = (section.address, placement.and_then(|each| each.runs.as_ref()), false);
        let stored =
            binary.load_address(id).map(|at| (at, placement.and_then(|each| each.stored.as_ref()), true));
        for (address, stated, is_copy) in std::iter::once(runs).chain(stored).filter(|_| section.size > 0) {
            let holds =
                |region: &Region| address.offset_from(region.origin).is_some_and(|at| at < region.size);
            let holder = regions.iter().position(holds);
            let stated = stated.and_then(|name| script.region(name));
            // A section that starts past its region's end has overflowed it, unless another one has it.
            let fits = |&index: &usize| {
                holds(&regions[index]) || holder.is_none() && address >= regions[index].origin
            };
            let Some(index) = stated.filter(fits).or(holder) else {
                let Some(stated) = stated else { continue };
                let (section, region, place) =
                    (&section.name, &regions[stated].name, &script.regions[stated].place);
                return Err(format!(
                    "{place}: {section} is at {address}, outside {region}; was the file linked with this script?"
                ));
            };
            let region = &mut regions[index];
            region.used = region.used.max((address.0 - region.origin.0).saturating_add(section.size));
            region.sections.push((id, is_copy));
        }
    }
    if regions.iter().all(|region| region.sections.is_empty()) {
        return Err(format!(
            "{path}: no section lies in any of its regions; was the file linked with this script?"
        ));
    }
    Ok(regions)
}
