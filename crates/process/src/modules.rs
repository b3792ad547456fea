//! The programs and libraries in an address space, known by the ELF headers at the starts of their mappings.

use memlens_model::{Backing, Memory, Module, Region, RunAddress};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};

use crate::format::PAGE_SIZE;
use crate::kernel;

/// The name that the kernel's own library goes by.
pub const VDSO: &str = "[vdso]";

/// Among how many of a module's first mappings its code is looked for.
const MAX_REGIONS: usize = 64;

/// The modules, by address. `first_page` gives the start of a region's file, where the memory lacks it.
pub(crate) fn find(
    regions: &[Region],
    memory: &dyn Memory,
    first_page: impl Fn(&Region) -> Option<Vec<u8>>,
) -> Vec<Module> {
    let mut modules: Vec<Module> = Vec::new();
    for (place, region) in regions.iter().enumerate() {
        let path = match &region.backing {
            _ if modules.last().is_some_and(|last| last.range.contains(&region.range.start)) => continue,
            Backing::File { path, offset: 0 } if !kernel::is_device(path) => path,
            Backing::Kernel(name) if name == "vdso" => VDSO,
            _ => continue,
        };
        let mut page = vec![0; PAGE_SIZE as usize];
        let is_saved = memory.read(region.range.start.0, &mut page);
        let module = is_saved
            .then_some(page)
            .or_else(|| first_page(region))
            .and_then(|page| from_header(path, region.range.start, &page));
        // A program may also map a library just to read it.
        let has_code = |module: &Module| {
            let mut inside = regions[place..]
                .iter()
                .take(MAX_REGIONS)
                .take_while(|each| module.range.contains(&each.range.start));
            inside.any(|each| each.permissions.is_none_or(|allowed| allowed.execute))
        };
        modules.extend(
            module
                .filter(has_code)
                .map(|module| Module { build_id: module.build_id.filter(|_| is_saved), ..module }),
        );
    }
    modules
}

/// The module whose first page is mapped at `start`.
pub(crate) fn from_header(path: &str, start: RunAddress, page: &[u8]) -> Option<Module> {
    let header = elf::FileHeader64::<Endianness>::parse(page).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, page).ok()?;
    let loads = || segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
    let first = loads().next().filter(|_| header.e_type(endian) != elf::ET_CORE)?;
    let bias = start.0.wrapping_sub(first.p_vaddr(endian).wrapping_sub(first.p_offset(endian)));
    let end =
        loads().filter_map(|segment| segment.p_vaddr(endian).checked_add(segment.p_memsz(endian))).max()?;
    let notes = segments.iter().filter_map(|segment| segment.notes(endian, page).ok().flatten());
    let build_id = notes
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID);
    Some(Module {
        path: path.to_owned(),
        build_id: build_id.map(|note| note.desc().to_vec()),
        bias,
        range: start..RunAddress(end.wrapping_add(bias)),
    })
}

/// Puts the module that has the program's entry first.
pub(crate) fn put_program_first(modules: &mut [Module], entry: RunAddress) -> Option<()> {
    let place = modules.iter().position(|module| module.range.contains(&entry))?;
    modules[..=place].rotate_right(1);
    Some(())
}

/// The file of the kernel's own library, which is only in memory.
pub fn vdso(process: &dyn memlens_model::Process) -> Option<Vec<u8>> {
    const MAX_SIZE: u64 = 1 << 20;
    let region =
        process.snapshot().regions.iter().find(|region| region.backing == Backing::Kernel("vdso".into()))?;
    let mut bytes = vec![0; region.range.end.offset_from(region.range.start)?.min(MAX_SIZE) as usize];
    process.read(region.range.start.0, &mut bytes).then_some(bytes)
}
