//! How much work an input is.

use object::{Object, ObjectSection, Section, SectionKind};

type Cache = object::ReadCache<std::fs::File>;

/// The size of a file's DWARF sections, once inflated.
pub fn debug_megabytes(path: &str) -> f64 {
    megabytes(path, |section| section.name().is_ok_and(|name| name.starts_with(".debug_")))
}

pub fn code_megabytes(path: &str) -> f64 {
    megabytes(path, |section| section.kind() == SectionKind::Text)
}

pub fn file_megabytes(path: &str) -> f64 {
    std::fs::metadata(path).unwrap().len() as f64 / 1e6
}

fn megabytes(path: &str, counts: fn(&Section<'_, '_, &Cache>) -> bool) -> f64 {
    // A command starts with this process's peak of memory, so the file is not read whole.
    let cache = Cache::new(std::fs::File::open(path).unwrap());
    let file = object::File::parse(&cache).unwrap();
    let sizes =
        file.sections().filter(counts).map(|each| each.compressed_file_range().unwrap().uncompressed_size);
    sizes.sum::<u64>() as f64 / 1e6
}
