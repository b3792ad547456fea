//! One build, reduced to what is compared.

use foldhash::{HashMap, HashSet};
use memlens_model::{DebugInfo, Language, TypeId, TypeKind, TypeQuery};

use super::shape::{Shape, record_key};
use crate::catalog::map_types;
use crate::frame::Frame;
use crate::functions::Functions;
use crate::ownership::{Owner, Owners};
use crate::statics::{Statics, with_types};
use crate::{Types, names};

/// The types, sections, statics and frames of a build, by name.
#[derive(Debug, Default)]
pub struct Build {
    pub(super) types: Vec<Shape>,
    pub(super) sections: HashMap<String, Sized>,
    pub(super) statics: HashMap<String, Sized>,
    pub(super) frames: HashMap<String, Sized>,
    /// The functions that have variables, and those in units that describe none.
    described: HashSet<String>,
    undescribed: Vec<String>,
}

/// A section, a static or a frame.
#[derive(Clone, Debug, Default)]
pub struct Sized {
    /// Its bytes. Statics of one name are added up; of frames, the largest counts.
    pub size: u64,
    /// A static's section.
    pub section: Option<String>,
    /// The keys of the records that it holds.
    pub(super) records: Vec<String>,
}

impl Build {
    /// Reads the types.
    pub fn new(debug: &dyn DebugInfo, is_hidden: fn(&str) -> bool) -> Self {
        let entries = debug.types(TypeQuery::Definitions);
        let has_rust = entries.iter().any(|entry| entry.language == Language::Rust);
        let owners = if has_rust { Owners::new(debug) } else { Owners::default() };
        let shape = |types: &Types<'_>, entry: memlens_model::TypeEntry| {
            Shape::new(types, entry.id, &owners).filter(|shape| !is_hidden(&shape.name))
        };
        let mut build = Self { types: map_types(debug, &entries, shape), ..Self::default() };
        let alias = |types: &Types<'_>, entry: memlens_model::TypeEntry| {
            let name = types.name(entry.id).filter(|name| !name.contains('<'))?;
            let TypeKind::Alias(target) = types.get(entry.id).kind else { return None };
            Some((record_key(types, target)?, names::key(&name)))
        };
        let mut aliases = HashMap::<String, Vec<String>>::default();
        for (key, alias) in map_types(debug, &debug.types(TypeQuery::Everything), alias) {
            aliases.entry(key).or_default().push(alias);
        }
        for shape in &mut build.types {
            shape.aliases = aliases.get(&shape.key).cloned().unwrap_or_default();
        }
        build
    }

    /// Adds the sections and statics.
    pub fn add_statics(
        &mut self,
        statics: &Statics<'_, '_>,
        debug: &dyn DebugInfo,
        is_hidden: fn(&str) -> bool,
    ) {
        for section in &statics.binary.sections {
            let size = &mut self.sections.entry(section_family(&section.name).into()).or_default().size;
            *size = size.saturating_add(section.size);
        }
        let named: Vec<_> =
            statics.all().iter().filter(|each| !each.is_literal() && !is_hidden(&each.path())).collect();
        let records = with_types(Some(debug), &named, |each| each.ty, |types, each| held(types?, each.ty?));
        for (each, record) in named.iter().zip(records) {
            let total = self.statics.entry(without_numbers(&each.path())).or_default();
            let section = section_family(&statics.binary.section(each.extent.section).name).to_owned();
            total.size = total.size.saturating_add(each.extent.size);
            total.section = total.section.take().into_iter().chain([section]).min();
            total.records.extend(record);
        }
        self.statics.values_mut().for_each(|each| each.records.sort_unstable());
    }

    /// Adds the frames of the functions that are not the standard library's.
    pub fn add_frames(&mut self, functions: &Functions<'_>, is_hidden: fn(&str) -> bool) {
        let all: Vec<_> = functions.all().iter().collect();
        let frames = functions.collect(&all, |reader, function| {
            let heading = reader.heading(function);
            let name = without_numbers(&heading.name);
            let Some(declared) = heading.prototype.and_then(|prototype| prototype.declared) else {
                return function.unit.is_none().then_some((name, None, false, None));
            };
            if Owner::of_file(&declared.file) == Owner::Standard || is_hidden(&name) {
                return None;
            }
            let analysed = reader.analyse(function).filter(|analysed| !analysed.is_fragment())?;
            let (frame, body, types) =
                (Frame::of(reader, &analysed), analysed.body.as_ref()?, reader.types()?);
            let stays = frame.slots.iter().filter_map(|slot| slot.stay());
            let records = stays.filter_map(|stay| held(types, body.variables[stay.variable].ty)).collect();
            let size = frame.size.saturating_add(frame.red_zone);
            Some((
                name,
                function.unit,
                !body.variables.is_empty(),
                Some(Sized { size, section: None, records }),
            ))
        });
        let with_variables: HashSet<_> =
            frames.iter().filter(|(_, _, has, _)| *has).map(|(_, unit, ..)| *unit).collect();
        for (name, unit, has_variables, frame) in frames {
            self.described.extend(has_variables.then(|| name.clone()));
            self.undescribed.extend((!with_variables.contains(&unit)).then(|| name.clone()));
            let Some(frame) = frame else { continue };
            let largest = self.frames.entry(name).or_default();
            if (frame.size, &frame.records) > (largest.size, &largest.records) {
                *largest = frame;
            }
        }
    }

    /// A function whose variables debug info describes in another build, but not here.
    pub fn lacks_debug_info_for(&self, other: &Self) -> Option<&str> {
        let is_lost = |name: &&String| other.described.contains(*name) && !self.described.contains(*name);
        self.undescribed.iter().filter(is_lost).map(String::as_str).min()
    }

    /// Whether it describes any record or enum.
    pub fn has_types(&self) -> bool {
        !self.types.is_empty()
    }
}

fn held(types: &Types<'_>, ty: TypeId) -> Option<String> {
    record_key(types, types.innermost_element(ty))
}

/// An object has a section for each function and variable, whose names carry hashes.
fn section_family(name: &str) -> &str {
    const FAMILIES: [&str; 8] =
        [".text", ".rodata", ".data.rel.ro", ".data", ".bss", ".tdata", ".tbss", ".gcc_except_table"];
    let is_of = |family: &&str| {
        name.strip_prefix(family).is_some_and(|rest| rest.starts_with('.') && !rest.starts_with(".."))
    };
    FAMILIES.into_iter().find(|family| name == *family || is_of(family)).unwrap_or(name)
}

/// rustc numbers closures and `impl` blocks, so one more renames all that follow.
fn without_numbers(name: &str) -> String {
    let mut parts = name.split('#');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |name, part| name + part.trim_start_matches(|letter: char| letter.is_ascii_digit()))
}

/// The first of some types that a build lacks the definition of, but still declares.
pub fn only_declared<'b>(debug: &dyn DebugInfo, missing: &[&'b Shape]) -> Option<&'b str> {
    let patterns: Vec<_> = missing.iter().map(|shape| names::Pattern::new(&shape.name)).collect();
    let stems: Vec<_> = patterns.iter().filter_map(names::Pattern::stem).collect();
    let entries = if stems.is_empty() { Vec::new() } else { debug.types(TypeQuery::Declared(&stems)) };
    let key = |types: &Types<'_>, entry: memlens_model::TypeEntry| {
        types.size(entry.id).is_none().then(|| Some(names::key(&types.name(entry.id)?)))?
    };
    let declared: HashSet<String> = map_types(debug, &entries, key).into_iter().collect();
    missing.iter().find(|shape| declared.contains(&shape.key)).map(|shape| shape.name.as_str())
}
