//! Split DWARF: the `.dwo` files and `.dwp` packages that skeleton units point at.

use std::path::{Path, PathBuf};

use gimli::{DwarfPackage, DwoId, Reader, Section, SectionId, UnitType};
use memlens_image::{Error, Image};
use rayon::prelude::*;

use super::load::Sections;
use super::unit::Unit;
use super::{Dwarf, Slice};

/// A unit that only says where its entries are.
struct Skeleton {
    unit: usize,
    id: DwoId,
    /// The file's name as the compiler wrote it, and the folder that the compiler ran in.
    name: PathBuf,
    folder: PathBuf,
}

impl<'s> Dwarf<'s> {
    /// Adds the split units of the file `main`. One that cannot be found is reported, and hides no other.
    pub(super) fn add_split_units(&mut self, main: usize, program: &Image<'s>, holder: &Image<'s>) {
        let skeletons = self.skeletons(main);
        if skeletons.is_empty() {
            return;
        }
        let package = [program, holder].into_iter().find_map(|image| self.package_beside(image));
        let parent = &self.files[main].sections;
        let locate = |skeleton: &Skeleton| {
            let packaged = package.as_ref().and_then(|package| package.find_cu(skeleton.id, parent).ok()?);
            packaged.map_or_else(|| skeleton.open(program, &self.program, parent), Ok)
        };
        let found: Vec<_> = skeletons.par_iter().map(locate).collect();
        let type_units: Vec<_> =
            package.iter().flat_map(|package| packaged_type_units(package, parent)).collect();
        for (skeleton, sections) in skeletons.iter().zip(found) {
            match sections {
                Ok(sections) => self.add_split_file(skeleton, sections),
                Err(cause) => self.report(skeleton.name.display().to_string(), cause),
            }
        }
        for sections in type_units {
            self.add_file(sections, false, None);
        }
    }

    /// Adds a `.dwo` or `.dwp` file that was given without its program.
    pub(super) fn add_lone_split_file(&mut self, image: &Image<'s>) -> Result<(), Error> {
        let sections = Sections::load(image, true)?;
        let no_parent = Sections::load(image, false)?.dwarf();
        if !image.has_section(".debug_cu_index") {
            let mut split = sections.dwarf();
            split.make_dwo(&no_parent);
            self.add_file(split, false, None);
        } else if let Some(package) = self.package(&sections, image.path()) {
            let rows = 1..=package.cu_index.unit_count();
            let units = rows.filter_map(|row| package.cu_sections(row, &no_parent).ok());
            for split in units.chain(packaged_type_units(&package, &no_parent)) {
                self.add_file(split, false, None);
            }
        }
        Ok(())
    }

    fn skeletons(&self, file: usize) -> Vec<Skeleton> {
        // Before DWARF 5 only the root entry tells, but split units always need a table of addresses.
        let has_addresses = !self.files[file].sections.debug_addr.reader().is_empty();
        let skeleton = |index: usize| {
            let header = self.units[index].header;
            let possible = matches!(header.type_(), UnitType::Skeleton(_))
                || header.version() < 5 && (has_addresses || header.length_including_self() < 128);
            let unit = possible.then(|| Unit::open(self, index))??;
            let root = unit.root()?;
            let name = root.text(gimli::DW_AT_dwo_name).or_else(|| root.text(gimli::DW_AT_GNU_dwo_name))?;
            let folder = root.text(gimli::DW_AT_comp_dir).unwrap_or_default();
            Some(Skeleton {
                unit: index,
                id: unit.raw.dwo_id?,
                name: (*name).into(),
                folder: (*folder).into(),
            })
        };
        self.files[file].units.clone().into_par_iter().filter_map(skeleton).collect()
    }

    fn package_beside(&self, image: &Image<'s>) -> Option<DwarfPackage<Slice<'s>>> {
        let path = image.path().with_added_extension("dwp");
        if !image.store().has(&path) {
            return None;
        }
        let sections = Image::open(image.store(), &path).and_then(|package| Sections::load(&package, true));
        self.package(&sections.map_err(|error| self.report(path.display().to_string(), error)).ok()?, &path)
    }

    fn package(&self, sections: &Sections<'s>, path: &Path) -> Option<DwarfPackage<Slice<'s>>> {
        let empty = sections.get(SectionId::DebugInfo).range(0..0);
        let package = DwarfPackage::load(|id| Ok::<_, gimli::Error>(sections.get(id)), empty);
        package.map_err(|error| self.report(path.display().to_string(), error)).ok()
    }

    fn add_split_file(&mut self, skeleton: &Skeleton, sections: gimli::Dwarf<Slice<'s>>) {
        let first = self.units.len();
        self.add_file(sections, false, Some(skeleton.unit));
        let id = |index| Unit::open(self, index).and_then(|unit| unit.raw.dwo_id);
        if (first..self.units.len()).rev().any(|index| id(index) == Some(skeleton.id)) {
            self.units[skeleton.unit].listed = false;
            return;
        }
        self.report(skeleton.name.display().to_string(), "it is from another build than the program");
        self.units.truncate(first);
        self.files.pop();
        self.signatures.retain(|_, die| (die.unit as usize) < first);
    }
}

impl Skeleton {
    /// Opens its `.dwo` file: in the same rlib, beside the program, which may have been moved, or where it was compiled.
    fn open<'s>(
        &self,
        program: &Image<'s>,
        whole: &Image<'s>,
        parent: &gimli::Dwarf<Slice<'s>>,
    ) -> Result<gimli::Dwarf<Slice<'s>>, String> {
        let beside = program.path().parent().unwrap_or(Path::new(""));
        let bare_name = self.name.file_name().unwrap_or_default();
        let places = [self.folder.join(&self.name), beside.join(&self.name), beside.join(bare_name)];
        let mut members = whole.members().into_iter().flat_map(|members| &members.usable);
        let packed = members.find(|member| *member.name == *bare_name).map(|member| Ok(member.image.clone()));
        let store = program.store();
        let image = packed.or_else(|| Some(Image::open(store, places.iter().find(|path| store.has(path))?)));
        let image = image.ok_or_else(|| {
            format!(
                "this split debug file is missing: it is neither at {} nor beside the program",
                places[0].display()
            )
        })?;
        let sections = image.and_then(|image| Sections::load(&image, true));
        let mut split = sections.map_err(|error| error.to_string())?.dwarf();
        split.make_dwo(parent);
        Ok(split)
    }
}

fn packaged_type_units<'s>(
    package: &DwarfPackage<Slice<'s>>,
    parent: &gimli::Dwarf<Slice<'s>>,
) -> impl Iterator<Item = gimli::Dwarf<Slice<'s>>> {
    (1..=package.tu_index.unit_count()).filter_map(|row| package.tu_sections(row, parent).ok())
}
